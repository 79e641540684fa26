"""The config's providers, each with its settings read from any files that they name."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from evaldsl.core.errors import EvaldslError
from evaldsl.promptfoo.document import Record, place_of
from evaldsl.promptfoo.draft import Draft
from evaldsl.promptfoo.files import DATA_SUFFIXES, is_reference
from evaldsl.promptfoo.findings import Place, excerpt

_FIELDS = ("id", "label", "config", "prompts", "transform", "delay")
_REMEDIES = {"env": "set the model's `api_key` and `base_url`, or put the variables into `.env`"}


@dataclass(frozen=True, eq=False)
class ImportedProvider:
    id: str
    label: str
    config: Record
    fields: Record

    @property
    def place(self) -> Place:
        return self.fields.place

    @property
    def kind(self) -> Literal["echo", "http", "script", "python", "model"]:
        if self.id == "echo":
            return "echo"
        if self.id.partition(":")[0] in ("http", "https"):
            return "http"
        if self.id.startswith("exec:"):
            return "script"
        return "python" if self.id.startswith(("file://", "python:")) else "model"

    @property
    def name(self) -> str:
        """A wish for the name of what stands for it."""
        if self.label or self.kind in ("echo", "script"):
            return self.label or self.kind
        if self.kind == "python":
            return self.id.rpartition(".py")[0].replace(":", "/").rpartition("/")[2]
        if self.kind == "http":
            return "service"
        words = [word for word in self.id.replace("/", ":").split(":") if word[:1].isalpha() and word != "latest"]
        return words[-1] if words else "model"


def read_providers(value: Any, place: Place, draft: Draft, depth: int = 0) -> Iterator[ImportedProvider]:
    for item in value if isinstance(value, list) else [value]:
        with draft.findings.attempt(at := place_of(item, place)):
            if is_reference(item) and item.endswith(DATA_SUFFIXES) and depth < 3:
                for path in draft.files.matching(item):
                    yield from read_providers(draft.files.data(path, is_provider=True), at, draft, depth + 1)
            else:
                yield _provider(item if isinstance(item, Record) else Record(at, [("id", item)]), draft)


def _provider(fields: Record, draft: Draft) -> ImportedProvider:
    id_, label = fields.get("id"), fields.of("label", str)
    if id_ is None and len(fields) == 1 and isinstance(inner := next(iter(fields.values())), Record):
        id_, fields = next(iter(fields)), inner  # `- openai:name: { id: a label, config: … }`
        label = fields.of("label", str) or fields.of("id", str)
    if not isinstance(id_, str):
        raise EvaldslError(f"the provider {excerpt(id_ or '')} has no id", "give it one, such as `openai:gpt-4.1`")
    fields.report_others(draft.findings, "a provider", _FIELDS, remedies=_REMEDIES)
    loaded = draft.files.loaded(fields.of("config", dict, str), is_provider=True)
    return ImportedProvider(
        str(id_), label or "", Record(fields.at("config"), [("config", loaded)]).record("config"), fields
    )


def is_chosen(references: Iterable[str], choices: Any) -> bool:
    """Whether a list such as a test's `providers` names one of these. A choice may end in `*`, or before a `:`."""
    if not isinstance(choices, list):
        return True
    starts = tuple(it[:-1] if it.endswith("*") else f"{it}:" for it in map(str, choices))
    return any(reference in choices or reference.startswith(starts) for reference in references if reference)
