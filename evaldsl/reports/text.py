"""Text for a terminal. What users and models wrote can neither style it nor move its cursor."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from evaldsl.core.content import display_text, without_base64
from evaldsl.core.values import Value

_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def harmless(text: str) -> str:
    """Text with each control character spelt out, and with the size of a file in place of its base64."""
    text = without_base64(text)
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def styled(text: str, style: str) -> str:
    """Text that is already harmless, in a style. Whoever prints it strips styles where colour is off."""
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"


def unstyled(text: str) -> str:
    return re.sub(r"\x1b\[\d+m", "", text)


def one_line(value: Value, width: int = 1000) -> str:
    text = harmless(" ".join(display_text(value)[: width * 4].split()))
    return text if len(text) <= width else text[: width - 1] + "…"


def wrapped(text: str, width: int, first: str = "  ", rest: str | None = None) -> Iterator[str]:
    """A paragraph, after a prefix that may be styled."""
    indent = len(unstyled(first))
    if rest is not None and indent > width - 20:  # the prefix leaves no room on its line
        return iter([first.rstrip(), *wrapped(text, width, rest[: width - 20])])
    rest = " " * indent if rest is None else rest
    lines = textwrap.wrap(
        harmless(text),
        max(width, indent + 20),
        initial_indent=" " * indent,
        subsequent_indent=rest,
        break_on_hyphens=False,
    )
    return iter([first + lines[0][indent:], *lines[1:]] if lines else [first.rstrip()])


def block(text: str, indent: str) -> Iterator[str]:
    """Text with its own line ends kept."""
    return ((indent + line).rstrip() for line in harmless(text).split("\n"))


def table(headers: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[str] = ()) -> list[str]:
    """A header, a rule, and a line for each row. A column that is empty throughout is left out."""
    from tabulate import tabulate

    kept = [index for index in range(len(headers)) if any(row[index] for row in rows)]
    # tabulate strips a cell's leading spaces, but not this blank. Its own header would widen each column.
    cells = [
        [row[i].replace("\t", " ").replace("  ", "\u2800\u2800", row[i].startswith("  ")) for i in kept]
        for row in (headers, *rows)
    ]
    aligns = ["right" if headers[index] in numeric else "left" for index in kept]
    text = tabulate(cells, tablefmt="simple", disable_numparse=True, colalign=aligns)
    rule, head, *body, _ = text.replace("\u2800", " ").split("\n")
    return [styled(head, "bold"), styled(rule, "dim"), *body]
