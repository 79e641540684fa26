"""The one style. Only spaces, line breaks and commas ever change, and the result is checked to say the same."""

from evaldsl.core.errors import EvaldslError, shown_path
from evaldsl.syntax import tree
from evaldsl.syntax.builder import string_value
from evaldsl.syntax.diagnostics import Diagnostics, SpecError, display_width
from evaldsl.syntax.outline import Piece, outline
from evaldsl.syntax.parser import parse
from evaldsl.syntax.source import SourceFile
from evaldsl.syntax.tokens import scan

WIDTH = 120
INDENT = "  "


def format_source(file: SourceFile) -> str:
    """The formatted text, with `\\n` for every line end. Raises SpecError if the file does not parse."""
    diagnostics = Diagnostics()
    document = parse(file, diagnostics)
    if diagnostics.failed:
        raise SpecError(diagnostics)
    page = _Page()
    page.items(outline(document), "")
    text = page.text()
    if text != file.text and not _says_the_same(document, text):
        raise EvaldslError(f"{shown_path(file.path)} was not changed, because formatting would change its meaning")
    return text


def _says_the_same(document: tree.Document, text: str) -> bool:
    diagnostics = Diagnostics()
    same_tree = parse(SourceFile(document.file.path, text), diagnostics) == document
    return same_tree and not diagnostics.failed and _comments(text) == _comments(document.file.text)


def _comments(text: str) -> list[str]:
    return [token.text.rstrip() for token in scan(text, comments=True) if token.kind == "comment"]


class _Page:
    def __init__(self) -> None:
        self._parts: list[str] = []
        self._column = 0
        self._indent = ""  # of the current line
        self._lines = 0
        self._comment = ""  # waits for the end of the line, so that a comma can come before it

    def text(self) -> str:
        self._new_line("")
        return "".join(self._parts).lstrip("\n")

    def _write(self, text: str) -> None:
        self._parts.append(text)
        _, newline, last = text.rpartition("\n")
        self._column = display_width(last) + (0 if newline else self._column)
        self._lines += bool(newline)

    def _new_line(self, indent: str) -> None:
        self._write(f"  {self._comment}\n{indent}" if self._comment else f"\n{indent}")
        self._indent, self._comment = indent, ""

    def _own_lines(self, lines: list[str], indent: str) -> None:
        for line in lines:
            self._new_line(indent if line else "")
            self._write(line)

    def _fits(self, text: str | None) -> bool:
        return text is not None and self._column + display_width(text) <= WIDTH

    def items(self, bracket: Piece, indent: str, are_points: bool = False) -> None:
        """A bracket's items on lines of their own. In ( ) and [ ], those that the author put on one line share it."""
        comma = "," if _is_series(bracket) else ""
        shares_lines = bool(comma) and _is_broken(bracket)
        # With no other item to tell it from, an expression needs no hanging indent.
        hanging = indent if bracket.text in ("(", "[") and not comma else indent + INDENT
        columns = _columns(bracket.items) if are_points else []
        started_on = -1
        for number, item in enumerate(bracket.items):
            may_share = shares_lines and not item[0].starts_line and self._lines == started_on
            if may_share and (flat := _flat_item(item)) is not None and self._fits(f" {flat},"):
                self._write(" ")
            else:
                self._own_lines(item[0].above if number else _stripped(item[0].above, 0), indent)
                self._new_line(indent)
            started_on = self._lines
            if are_points:
                self._point(item, columns)
            else:
                self._item(item, hanging, comma, not bracket.text and item[0].text == "scale")
            self._write(comma)
        last_lines = _stripped(bracket.last.above, -1)
        self._own_lines(last_lines if bracket.items else _stripped(last_lines, 0), indent)

    def _item(self, item: list[Piece], hanging: str, following: str = "", is_scale: bool = False) -> None:
        for number, piece in enumerate(item):
            if number and piece.starts_line:
                self._own_lines([line for line in piece.above if line], hanging)
                self._new_line(hanging)
            elif number and not piece.glued:
                self._write(" ")
            self._piece(piece, following if piece is item[-1] else "", is_scale)

    def _piece(self, piece: Piece, following: str = "", holds_points: bool = False) -> None:
        indent = self._indent
        self._write(_reindented(piece.text, indent))
        self._comment = piece.comment
        if not piece.closer:
            return
        flat = _flat(piece)
        if flat is not None and (self._fits(flat[1:] + following) or not piece.items):
            self._write(flat[1:-1])
        elif piece.text == "{" or _is_broken(piece) or (flat and piece.text == "[" and _is_series(piece)):
            self.items(piece, indent + INDENT, holds_points)
            self._new_line(indent)
        else:  # these brackets hug the long or tall things in them
            for number, item in enumerate(piece.items):
                self._write(", " if number else "")
                self._item(item, indent + INDENT, piece.closer.text + following)
        self._piece(piece.closer)

    def _point(self, point: list[Piece], columns: list[int]) -> None:
        *cells, last = _cells(point)
        padded = (cell + " " * (width - display_width(cell) + 1) for cell, width in zip(cells, columns, strict=False))
        self._write("".join(padded) + _reindented(last, self._indent))
        self._comment = point[-1].comment


def _is_series(bracket: Piece) -> bool:
    """Whether commas part its items, as in a call or a list but not in a group, an index or a comprehension."""
    if bracket.text == "[" and not bracket.is_suffix:
        return not any(piece.text == "for" and not piece.glued for item in bracket.items for piece in item)
    return bracket.text == "(" and bracket.is_suffix


def _is_broken(bracket: Piece) -> bool:
    """Whether the author ended a line directly inside it."""
    if not bracket.items:
        return bool(bracket.comment) or any(bracket.last.above)
    return bracket.last.starts_line or any(piece.starts_line for item in bracket.items for piece in item)


def _flat(piece: Piece) -> str | None:
    """A piece on one line, however long; None if the author broke a line in it."""
    if not piece.closer:
        return None if "\n" in piece.text else piece.text
    if _is_broken(piece):
        return None
    items = [flat for item in piece.items if (flat := _flat_item(item)) is not None]
    if len(items) < len(piece.items):
        return None
    space = " " if piece.text == "{" and items else ""
    return f"{piece.text}{space}{', '.join(items)}{space}{piece.closer.text}"


def _flat_item(item: list[Piece]) -> str | None:
    parts = []
    for number, piece in enumerate(item):
        if (flat := _flat(piece)) is None or (number and piece.starts_line):
            return None
        parts.append(f" {flat}" if number and not piece.glued else flat)
    return "".join(parts)


def _cells(point: list[Piece]) -> list[str]:
    """A scale's point as those of its label, its value and its meaning that it has."""
    cells: list[str] = []
    for piece in point:
        if piece.glued or cells[-1:] == ["="]:
            cells[-1] += piece.text if piece.glued else f" {piece.text}"
        else:
            cells.append(piece.text)
    return cells


def _columns(points: list[list[Piece]]) -> list[int]:
    rows = [_cells(point)[:-1] for point in points]
    return [max((display_width(row[column]) for row in rows if column < len(row)), default=0) for column in (0, 1)]


def _stripped(lines: list[str], end: int) -> list[str]:
    """Lines without a blank one at their start (0) or their end (-1)."""
    if not lines or lines[end]:
        return lines
    return lines[:-1] if end else lines[1:]


def _reindented(token: str, indent: str) -> str:
    """A token as it is, except that a string which starts below its quotes moves with them if its value allows."""
    first, newline, _ = token.partition("\n")
    if not newline or first.rstrip() != '"""':
        return token
    value = string_value(token)
    body = "\n".join(line and indent + INDENT + line for line in value.split("\n"))
    moved = f'"""\n{body}\n{indent}"""'
    return moved if string_value(moved) == value else token
