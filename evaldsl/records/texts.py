"""Cutting long texts into pieces, so that what they share is kept only once.

A row's context comes back inside each prompt that quotes it, and a system prompt comes back in every row.
"""

from collections.abc import Iterable, Iterator, Sequence
from zlib import crc32

LONG = 200  # characters; a shorter text costs less than a reference to it would save
_MOST_SOUGHT = 16  # texts that are looked for inside each other one, which keeps the time linear
_PIECE = 2000  # the average length of the pieces that a text of many lines is cut into


def pieces_of(texts: Iterable[str], line_end: str = "\n") -> dict[str, list[str]]:
    """Each long text, as pieces that join to it. A text that holds another has that one's pieces among its own."""
    found: dict[str, list[str]] = {}
    innermost: list[str] = []  # those that hold no other, the longest last

    for text in sorted(dict.fromkeys(text for text in texts if len(text) >= LONG), key=len):
        held = [inner for inner in reversed(innermost[-_MOST_SOUGHT:]) if inner in text]
        found[text] = list(filter(None, _cut(text, [(inner, found[inner]) for inner in held], line_end)))
        innermost += [] if held else [text]
    return found


def _cut(text: str, sought: Sequence[tuple[str, list[str]]], line_end: str) -> Iterator[str]:
    """`sought` has the texts to cut around, each with its own pieces."""
    for at, (inner, pieces) in enumerate(sought):
        if inner in text:
            for number, part in enumerate(text.split(inner)):
                yield from pieces if number else ()
                yield from _cut(part, sought[at + 1 :], line_end)
            return
    yield from _cut_between_lines(text, line_end)


def _cut_between_lines(text: str, line_end: str) -> Iterator[str]:
    """A line's own hash decides whether a piece ends after it, so an edit changes only the piece that it is in."""
    start = end = 0
    for line in text.split(line_end)[:-1] if len(text) > _PIECE else ():
        end += len(line) + len(line_end)
        if crc32(line.encode(errors="replace")) % _PIECE < len(line):
            yield text[start:end]
            start = end
    yield text[start:]
