"""Writes the manual's page of fields and functions from the declarations that the checker uses: `make reference`."""

import re
from collections.abc import Iterable, Iterator

from pydantic.fields import FieldInfo

from evaldsl.compiler.declarations.fields import field_infos
from evaldsl.compiler.declarations.references import NO_REGRESSION
from evaldsl.compiler.declarations.schemas import FIELDS
from evaldsl.compiler.expressions.intrinsics import INTRINSICS
from evaldsl.compiler.expressions.judges import CASCADE
from evaldsl.core.signatures import Signature
from evaldsl.core.values import to_json
from evaldsl.functions import FUNCTIONS
from evaldsl.judging import FORMATS
from evaldsl.stats.catalog import AGGREGATES

# An example that ends a description adds little to it, so only the editor shows it.
_CLOSING_EXAMPLE = re.compile(r"(?<=\.) `[^`]*` is `[^`]*`\.$")


def reference_page() -> str:
    lines = [
        "# Fields and functions",
        "",
        "`make reference` generates this page from the code.",
        "[The language](language.md#none-missing-and-unscored) explains none, missing and unscored values.",
        *_fields(),
        *_functions("Row functions", [*(builtin.signature for builtin in FUNCTIONS.values()), *INTRINSICS.values()]),
        *_functions("Aggregates", AGGREGATES.values()),
        *_functions("Requirements", [NO_REGRESSION]),
        *_functions("A `judge`", [CASCADE]),
        *_functions("A rubric's `reply`", FORMATS.values()),
    ]
    return "\n".join(lines) + "\n"


def _fields() -> Iterator[str]:
    yield from ("", "## Fields")
    first_kinds: dict[str, str] = {}  # for each entry, the kind of declaration that lists it
    for kind, schema in FIELDS.items():
        entries = []
        shared: dict[str, list[str]] = {}
        for name, info in field_infos(schema).items():
            entry = _field_entry(name, info)
            first_kind = first_kinds.setdefault(entry, kind)
            if first_kind == kind:
                entries.append(entry)
            else:
                shared.setdefault(first_kind, []).append(f"`{name}`")
        for first_kind, names in shared.items():
            entries.append(f"- {', '.join(names)}: As in a [{first_kind}](#{first_kind}).")
        yield from ("", f"### {kind}", "", *entries)


def _field_entry(name: str, info: FieldInfo) -> str:
    if info.default in (None, ""):
        return f"- `{name}`: {info.description}"
    return f"- `{name}` (default `{to_json(info.default)}`): {info.description}"


def _functions(title: str, signatures: Iterable[Signature]) -> Iterator[str]:
    groups: dict[str, list[Signature]] = {}
    for signature in signatures:
        groups.setdefault(signature.group.capitalize(), []).append(signature)
    yield from ("", f"## {title}")
    for group, members in groups.items():
        if len(groups) > 1:
            yield from ("", f"### {group}")
        yield ""
        for signature in members:
            meaning = _CLOSING_EXAMPLE.sub("", " ".join(signature.doc.split()))
            yield f"- `{signature}`: {meaning}"


if __name__ == "__main__":
    print(reference_page(), end="")
