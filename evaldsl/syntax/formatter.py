"""Formats a spec in the one style.

Only spaces, line breaks and commas ever change, and the result is checked to say the same.
"""

from itertools import chain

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
    printer = _Printer()
    printer.write_items(outline(document), "")
    text = printer.finish()
    if text != file.text and not _says_the_same(document, text):
        raise EvaldslError(f"{shown_path(file.path)} was not changed, because formatting would change its meaning")
    return text


def _says_the_same(document: tree.Document, text: str) -> bool:
    diagnostics = Diagnostics()
    same_tree = parse(SourceFile(document.file.path, text), diagnostics) == document
    return same_tree and not diagnostics.failed and _comments(text) == _comments(document.file.text)


def _comments(text: str) -> list[str]:
    return [token.text.rstrip() for token in scan(text, comments=True) if token.kind == "comment"]


class _Printer:
    """Writes pieces as lines, and keeps track of the column."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._column = 0
        self._indent = ""  # of the current line
        self._lines = 0
        self._comment = ""  # waits for the end of the line, so that a comma can come before it

    def finish(self) -> str:
        """End the last line, and return all that was written."""
        self._new_line("")
        return "".join(self._parts).lstrip("\n")

    def _write(self, text: str) -> None:
        self._parts.append(text)
        _, newline, last_line = text.rpartition("\n")
        if newline:
            self._column = 0
            self._lines += 1
        self._column += display_width(last_line)

    def _new_line(self, indent: str) -> None:
        if self._comment:
            self._write(f"  {self._comment}")
            self._comment = ""
        self._write(f"\n{indent}")
        self._indent = indent

    def _write_lines(self, lines: list[str], indent: str) -> None:
        for line in lines:
            self._new_line(indent if line else "")
            self._write(line)

    def _fits(self, text: str) -> bool:
        return self._column + display_width(text) <= WIDTH

    def _fits_on_this_line(self, item: list[Piece]) -> bool:
        flat = _flat_item(item)
        return flat is not None and self._fits(f" {flat},")

    def write_items(self, bracket: Piece, indent: str, are_points: bool = False) -> None:
        """Write a bracket's items, one a line. In ( ) and [ ], those that the author put on one line share it."""
        comma = "," if _is_series(bracket) else ""
        shares_lines = bool(comma) and _is_broken(bracket)
        hanging = indent + INDENT
        if bracket.text in ("(", "[") and not comma:
            hanging = indent  # with no other item to tell it from, an expression needs no hanging indent
        columns = _column_widths(bracket.items) if are_points else []
        started_on = -1  # the line on which the previous item started
        for number, item in enumerate(bracket.items):
            first = item[0]
            may_share = shares_lines and not first.starts_line and self._lines == started_on
            if may_share and self._fits_on_this_line(item):
                self._write(" ")
            else:
                above = first.above
                if number == 0:
                    above = _without_leading_blank(above)
                self._write_lines(above, indent)
                self._new_line(indent)
            started_on = self._lines
            if are_points:
                self._write_point(item, columns)
            else:
                self._write_item(item, hanging, comma, is_scale=not bracket.text and first.text == "scale")
            self._write(comma)
        last_lines = _without_trailing_blank(bracket.last.above)
        if not bracket.items:
            last_lines = _without_leading_blank(last_lines)
        self._write_lines(last_lines, indent)

    def _write_item(self, item: list[Piece], hanging: str, following: str = "", is_scale: bool = False) -> None:
        """Write one item. `following` is the text that must fit on the line after it."""
        for number, piece in enumerate(item):
            if number > 0 and piece.starts_line:
                self._write_lines([line for line in piece.above if line], hanging)
                self._new_line(hanging)
            elif number > 0 and not piece.glued:
                self._write(" ")
            self._write_piece(piece, following if piece is item[-1] else "", is_scale)

    def _write_piece(self, piece: Piece, following: str = "", holds_points: bool = False) -> None:
        indent = self._indent
        self._write(_reindented(piece.text, indent))
        self._comment = piece.comment
        if not piece.closer:
            return
        flat = _flat(piece)
        if flat is not None and (self._fits(flat[1:] + following) or not piece.items):
            self._write(flat[1:-1])
        elif piece.text == "{" or _is_broken(piece) or (flat and piece.text == "[" and _is_series(piece)):
            self.write_items(piece, indent + INDENT, holds_points)
            self._new_line(indent)
        else:  # these brackets stay on the first and last lines of what they hold
            for number, item in enumerate(piece.items):
                if number > 0:
                    self._write(", ")
                self._write_item(item, indent + INDENT, piece.closer.text + following)
        self._write_piece(piece.closer)

    def _write_point(self, point: list[Piece], columns: list[int]) -> None:
        """Write a scale's point, with its cells aligned in columns."""
        *cells, last = _cells(point)
        for cell, width in zip(cells, columns, strict=False):
            self._write(cell + " " * (width - display_width(cell) + 1))
        self._write(_reindented(last, self._indent))
        self._comment = point[-1].comment


def _is_series(bracket: Piece) -> bool:
    """Whether commas separate its items, as in a call or a list but not in a group, an index or a comprehension."""
    if bracket.text == "[" and not bracket.is_suffix:
        return not any(piece.text == "for" and not piece.glued for piece in chain.from_iterable(bracket.items))
    return bracket.text == "(" and bracket.is_suffix


def _is_broken(bracket: Piece) -> bool:
    """Whether the author ended a line directly inside it."""
    if not bracket.items:
        return bool(bracket.comment) or any(bracket.last.above)
    return bracket.last.starts_line or any(piece.starts_line for piece in chain.from_iterable(bracket.items))


def _flat(piece: Piece) -> str | None:
    """A piece on one line, however long; None if the author broke a line in it."""
    if not piece.closer:
        return None if "\n" in piece.text else piece.text
    if _is_broken(piece):
        return None
    items = []
    for item in piece.items:
        flat = _flat_item(item)
        if flat is None:
            return None
        items.append(flat)
    inside = ", ".join(items)
    if piece.text == "{" and items:
        inside = f" {inside} "
    return piece.text + inside + piece.closer.text


def _flat_item(item: list[Piece]) -> str | None:
    parts = []
    for number, piece in enumerate(item):
        flat = _flat(piece)
        if flat is None or (number > 0 and piece.starts_line):
            return None
        if number > 0 and not piece.glued:
            parts.append(" ")
        parts.append(flat)
    return "".join(parts)


def _cells(point: list[Piece]) -> list[str]:
    """Split a scale's point into its label, its value and its meaning, as far as it has them."""
    cells: list[str] = []
    for piece in point:
        if piece.glued:
            cells[-1] += piece.text
        elif cells and cells[-1] == "=":
            cells[-1] += f" {piece.text}"
        else:
            cells.append(piece.text)
    return cells


def _column_widths(points: list[list[Piece]]) -> list[int]:
    """The widths of the first two columns of a scale. The last cell of a point is not padded, so it does not count."""
    widths = [0, 0]
    for point in points:
        padded = _cells(point)[:-1]
        for column, cell in enumerate(padded[:2]):
            widths[column] = max(widths[column], display_width(cell))
    return widths


def _without_leading_blank(lines: list[str]) -> list[str]:
    if lines and not lines[0]:
        return lines[1:]
    return lines


def _without_trailing_blank(lines: list[str]) -> list[str]:
    if lines and not lines[-1]:
        return lines[:-1]
    return lines


def _reindented(token: str, indent: str) -> str:
    """Indent a string that starts below its quotes, if that keeps its value. Any other token stays as it is."""
    first, newline, _ = token.partition("\n")
    if not newline or first.rstrip() != '"""':
        return token
    value = string_value(token)
    body = "\n".join(indent + INDENT + line if line else "" for line in value.split("\n"))
    moved = f'"""\n{body}\n{indent}"""'
    if string_value(moved) != value:
        return token
    return moved
