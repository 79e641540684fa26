"""Text for a terminal. What users and models wrote can neither style it nor move its cursor."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from evaldsl.core.content import display_text, without_base64
from evaldsl.core.values import Value

_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BLANK = "\u2800"  # tabulate strips a cell's leading spaces, but not this
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_DIFF_STYLES = {"-": "red", "+": "green", "@": "cyan"}


def harmless(text: str) -> str:
    """Spell out each control character, and put the size of a file in place of its base64."""
    text = without_base64(text)
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def styled(text: str, style: str) -> str:
    """Style a text that is already harmless. Whoever prints it strips styles where colour is off."""
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"


def unstyled(text: str) -> str:
    return re.sub(r"\x1b\[\d+m", "", text)


def one_line(value: Value, width: int = 1000) -> str:
    text = harmless(" ".join(display_text(value)[: width * 4].split()))
    if len(text) > width:
        return text[: width - 1] + "…"
    return text


def wrapped(text: str, width: int, first: str = "  ", rest: str | None = None) -> Iterator[str]:
    """Wrap a paragraph. Its `first` line has a prefix that may be styled, and the `rest` line up with that."""
    indent = len(unstyled(first))
    if rest is None:
        rest = " " * indent
    elif indent > width - 20:  # the prefix leaves no room on its line
        return iter([first.rstrip(), *wrapped(text, width, rest[: width - 20])])
    lines = textwrap.wrap(
        harmless(text),
        max(width, indent + 20),
        initial_indent=" " * indent,
        subsequent_indent=rest,
        break_on_hyphens=False,
    )
    if not lines:
        return iter([first.rstrip()])
    return iter([first + lines[0][indent:], *lines[1:]])


def block(text: str, indent: str) -> Iterator[str]:
    """Indent a text, and keep its own line ends."""
    return ((indent + line).rstrip() for line in harmless(text).split("\n"))


def diff_lines(diff: str) -> Iterator[str]:
    for line in harmless(diff).removesuffix("\n").split("\n"):
        if line[:1] in _DIFF_STYLES:
            yield styled(line, _DIFF_STYLES[line[0]])
        else:
            yield line


def table(headers: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[str] = ()) -> list[str]:
    """Lay out a header, a rule, and a line for each row. A column that is empty throughout is left out."""
    from tabulate import tabulate

    kept = [index for index in range(len(headers)) if any(row[index] for row in rows)]
    # The headers go in as a row, since tabulate's own header would widen each column.
    cells = [[_table_cell(row[index]) for index in kept] for row in (headers, *rows)]
    aligns = ["right" if headers[index] in numeric else "left" for index in kept]
    text = tabulate(cells, tablefmt="simple", disable_numparse=True, colalign=aligns)
    rule, head, *body, _ = text.replace(_BLANK, " ").split("\n")
    return [styled(head, "bold"), styled(rule, "dim"), *body]


def _table_cell(text: str) -> str:
    if text.startswith("  "):
        text = 2 * _BLANK + text[2:]
    return text.replace("\t", " ")
