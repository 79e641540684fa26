"""Cutting long texts into pieces, so that what they share is kept only once.

A row's context comes back inside each prompt that quotes it, and a system prompt comes back in every row.
"""

from collections.abc import Iterable, Iterator, Sequence
from zlib import crc32

LONG = 200  # characters; a shorter text costs less than a reference to it would save
_MOST_SOUGHT = 16  # texts that are looked for inside each other one, which keeps the time linear
_PIECE = 2000  # the average length of the pieces that a text of many lines is cut into


def pieces_of(texts: Iterable[str], line_end: str = "\n") -> dict[str, list[str]]:
    """Cut each long text into pieces that join to it. A text that holds another has that one's pieces among its own."""
    pieces: dict[str, list[str]] = {}
    innermost: list[str] = []  # those that hold no other, the longest last
    long_texts = dict.fromkeys(text for text in texts if len(text) >= LONG)
    for text in sorted(long_texts, key=len):
        held = [(inner, pieces[inner]) for inner in reversed(innermost[-_MOST_SOUGHT:]) if inner in text]
        pieces[text] = list(filter(None, _cut(text, held, line_end)))
        if not held:
            innermost.append(text)
    return pieces


def _cut(text: str, sought: Sequence[tuple[str, list[str]]], line_end: str) -> Iterator[str]:
    """Cut a text around those that are `sought`, each of which comes with its own pieces."""
    for place, (inner, inner_pieces) in enumerate(sought):
        if inner in text:
            others = sought[place + 1 :]
            first, *rest = text.split(inner)
            yield from _cut(first, others, line_end)
            for part in rest:
                yield from inner_pieces
                yield from _cut(part, others, line_end)
            return
    yield from _cut_between_lines(text, line_end)


def _cut_between_lines(text: str, line_end: str) -> Iterator[str]:
    """Cut after each line whose own hash says so. An edit then changes only the piece that it is in."""
    if len(text) <= _PIECE:
        yield text
        return
    start = end = 0
    for line in text.split(line_end)[:-1]:
        end += len(line) + len(line_end)
        if crc32(line.encode(errors="replace")) % _PIECE < len(line):
            yield text[start:end]
            start = end
    yield text[start:]
