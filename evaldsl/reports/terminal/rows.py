"""A row in brief, for the terminal."""

from collections.abc import Iterable, Iterator

from evaldsl.reports.model.rows import BriefRow, NamedText, RowAnswer, RowTitle
from evaldsl.reports.text import one_line, styled, wrapped


def brief_row_lines(row: BriefRow, width: int) -> Iterator[str]:
    yield title_line(row.title)
    yield from input_lines(row.inputs, width)
    yield from answer_lines("output", row.answer, width)
    if row.episode:
        yield from labelled("episode", row.episode, width, 2 * width - 24)
    if row.changes:
        yield from labelled("changes", row.changes, width, 2 * width - 24)
    for name, text in row.scores:
        yield from labelled(name, text, width, 3 * width, "cyan")


def title_line(title: RowTitle) -> str:
    line = "  " + styled(f"row {one_line(title.key, 60)}", "bold")
    if title.target is not None:
        line += f", {one_line(title.target)}"
    if title.repeat is not None:
        line += f", repeat {title.repeat}"
    return line


def input_lines(inputs: Iterable[NamedText], width: int) -> Iterator[str]:
    for name, text in inputs:
        yield from labelled(name, text, width, width - 6 - len(name))


def answer_lines(label: str, answer: RowAnswer, width: int) -> Iterator[str]:
    if answer.failure is not None:
        yield from labelled(label, f"unscored: {answer.failure}", width, 3 * width, "yellow")
    elif answer.text is not None:
        yield from labelled(label, _both_ends(answer.text, 2 * width - 24), width, 2 * width)


def labelled(name: str, text: str, width: int, most: int, style: str = "dim") -> Iterator[str]:
    """Wrap a text after its name, cut to at `most` so many characters."""
    label = styled(one_line(name, 30) + ":", style)
    return wrapped(one_line(text, max(most, 20)), width, f"    {label} ", "      ")


def _both_ends(text: str, most: int) -> str:
    """Shorten a text in its middle, since an answer often comes last."""
    words = " ".join(text.split())
    if len(words) <= most:
        return words
    return f"{words[: most * 2 // 3].rstrip()} … {words[-most // 3 :].lstrip()}"
