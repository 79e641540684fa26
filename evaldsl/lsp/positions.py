"""Offsets in a text, as an editor counts them: in UTF-16 code units, unless it asked for others."""

from lsprotocol import types

from evaldsl.syntax.source import SourceFile, SourceSpan

_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Positions:
    """Converts between offsets and an editor's positions.

    pygls has such a codec, but it also ends lines at form feeds and U+2028, which no editor does.
    """

    def __init__(self, encoding: str | None) -> None:
        self._codec, self._size = _UNITS[encoding or "utf-16"]

    def offset(self, file: SourceFile, position: types.Position) -> int:
        lines = file.text.split("\n", position.line + 1)
        if position.line >= len(lines):
            return len(file.text)
        before = self._encoded(lines[position.line])[: position.character * self._size]
        line_start = sum(len(line) + 1 for line in lines[: position.line])
        return line_start + len(before.decode(self._codec, "ignore"))

    def range(self, span: SourceSpan) -> types.Range:
        return types.Range(self._position(span.file, span.start), self._position(span.file, span.end))

    def _position(self, file: SourceFile, offset: int) -> types.Position:
        line, column = file.position(offset)
        before = self._encoded(file.line(line)[: column - 1])
        return types.Position(line - 1, len(before) // self._size)

    def _encoded(self, text: str) -> bytes:
        return text.encode(self._codec, "replace")
