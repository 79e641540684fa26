"""What delimited files and sheets share: finding the header, and turning the rows below it into records."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import zip_longest
from pathlib import Path
from typing import TypeAlias

from evaldsl.core.errors import counted
from evaldsl.core.values import preview, read_number
from evaldsl.data.source import DataError, Record, Source, clean_header, count_sought, header_key

HEAD_ROWS = 100  # the header is among the first so many

Line: TypeAlias = tuple[int, list[str]]


@dataclass(frozen=True)
class Header:
    line: int
    cells: list[str]
    matches: int  # how many of its names the spec looks for
    unnamed: dict[int, str] = field(default_factory=dict)  # by position, what the spec calls a column without a name
    given: bool = False  # by the spec, in which case `line` is the one before the first row
    doubt: tuple[str, str] | None = None  # a warning and its hint

    @property
    def positions(self) -> list[int]:
        """The columns to read. One without a name, such as the index that pandas writes, only if the spec asks."""
        return [position for position, cell in enumerate(self.cells) if clean_header(cell) or position in self.unnamed]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.unnamed.get(position, self.cells[position]) for position in self.positions)

    def warnings(self, path: Path) -> tuple[DataError, ...]:
        if not self.doubt:
            return ()
        message, hint = self.doubt
        line = self.line + 1 if self.given else self.line
        return (DataError(message, hint, path, line, "from"),)


def find_header(head: Sequence[Line], source: Source) -> Header | None:
    """Return the header that the spec gives, or else the one in the first rows. None if all are blank."""
    rows = [row for row in head if any(map(clean_header, row[1]))]
    if rows and source.header:
        return _given_header(rows, source)
    header = _likeliest_header(head, source.sought)
    if header is None:
        return None
    below = [cells for line, cells in rows if line > header.line and cells != header.cells]
    columns = list(zip_longest(*below, fillvalue=""))
    header = replace(header, unnamed=_unnamed(header.cells, columns, source.sought))
    if not _is_data(header.cells, columns, source.sought):
        return header
    message = f"the file seems to have no header: its columns are named {preview(header.cells)}"
    hint = (
        'name them in the dataset, as in `header: ["question", "answer"]`; if these are the names, list them in '
        "`header`"
    )
    return replace(header, doubt=(message, hint))


def _given_header(rows: Sequence[Line], source: Source) -> Header:
    """Make a header of the names that the spec gives. A first row that only repeats them is no data."""
    line, first = rows[0]
    names = list(source.header)
    # A sheet's table may not start in column A.
    margin = min(_first_filled(cells) for _, cells in rows)
    margin = max(0, min(margin, len(first) - len(names)))
    cells = [""] * margin + names
    header = Header(line, cells, count_sought(cells, source.sought))
    if [header_key(cell) for cell in first if cell] == [header_key(name) for name in names]:
        return header
    header = replace(header, line=line - 1, given=True)
    for top, *below in zip_longest(*(cells for _, cells in rows), fillvalue=""):
        if clean_header(top) and not _is_number(top) and len(below) > 1 and all(map(_is_number, below)):
            message = f"the first row is read as data, but it seems to be a header: {preview(first)}"
            return replace(header, doubt=(message, "if it is one, remove `header` and rename columns with `columns`"))
    filled = [_count_filled(cells) for _, cells in rows]
    if filled[0] == 1 < filled[-1] and (filled[1] == 1 or rows[1][0] > line + 1):
        message = f"the first row is read as data, but it seems to be a title: {preview(first)}"
        return replace(header, doubt=(message, "with `header`, the file must contain only rows of data"))
    return header


def _first_filled(cells: list[str]) -> int:
    return next(position for position, cell in enumerate(cells) if clean_header(cell))


def _count_filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if clean_header(cell))


def _unnamed(cells: list[str], columns: Sequence[Sequence[str]], sought: frozenset[str]) -> dict[int, str]:
    """Return the names by which the spec asks for unnamed columns, by position.

    `""` is the first unnamed column that has values, and `"Unnamed: 2"` the third column, as in pandas.
    """
    blank = [position for position, cell in enumerate(cells) if not clean_header(cell)]
    with_values = [position for position in blank if position < len(columns) and any(columns[position])]
    names = {}
    if with_values and "" in sought:
        names[with_values[0]] = ""
    for position in blank:
        name = f"Unnamed: {position}"
        if header_key(name) in sought:
            names[position] = name
    return names


def _is_data(cells: list[str], columns: Sequence[Sequence[str]], sought: frozenset[str]) -> bool:
    """Whether a header looks like the rows below it. A real name that the spec uses speaks against that."""
    if cells == list(map(str, range(len(cells)))) or cells == ["", *map(str, range(len(cells) - 1))]:
        return False  # as pandas numbers its columns
    alike = set()
    for cell, column in zip(cells, columns, strict=False):
        if not clean_header(cell):
            continue
        if cell in column or (_is_number(cell) and any(map(_is_number, column))):
            alike.add(cell)
    if count_sought((cell for cell in cells if cell not in alike), sought):
        return False
    return bool(alike) or any(cell.count(" ") > 2 and cell.rstrip().endswith(("?", ".")) for cell in cells)


def _is_number(cell: str) -> bool:
    return read_number(cell) is not None


def _likeliest_header(head: Sequence[Line], sought: frozenset[str]) -> Header | None:
    """Return the row with most of the names sought, else the first that is no title. None if all are blank."""
    filled = [_count_filled(cells) for _, cells in head]
    if not any(filled):
        return None
    by_shape = _first_after_titles(head, filled)
    if not sought:
        return Header(*head[by_shape], matches=0)
    matches = [count_sought(cells, sought) for _, cells in head]

    def merit(index: int) -> tuple[int, bool, bool, int]:
        # A misspelt name still speaks for the likely header, against a cell of data that happens to equal a name.
        found = matches[index]
        if index == by_shape:
            found = _count_near(head[index][1], sought)
        return found, index == by_shape, filled[index] >= filled[by_shape], -index

    # An empty row has the name "", which a spec may seek for an unnamed column.
    rivals = [index for index, count in enumerate(matches) if count and filled[index]]
    best = max([by_shape, *rivals], key=merit)
    return Header(*head[best], matches[best])


def _first_after_titles(head: Sequence[Line], filled: list[int]) -> int:
    """Return the index of the first row that is no title.

    Titles are narrower than the table: lone cells, comments, or a block with an empty row under it.
    """
    widths = Counter(filter(None, filled))
    width = max(widths, key=lambda count: (widths[count], count))
    rows = [index for index, count in enumerate(filled) if count]
    rows = [index for index in rows if not head[index][1][0].startswith("# ")] or rows
    full = next((index for index in rows if filled[index] >= width), rows[0])
    gap = max((index for index in range(full) if not filled[index]), default=-1)
    return next((index for index in rows if gap < index < full and filled[index] > 1), full)


def _count_near(cells: list[str], sought: frozenset[str]) -> int:
    names = {header_key(cell) for cell in cells[:200] if len(cell) < 200}
    near = sum(1 for name in sought if get_close_matches(name, names, n=1, cutoff=0.8))
    return max(near, count_sought(cells, sought))


def records_below(header: Header, lines: Iterable[Line | DataError], path: Path, hint: str) -> Iterator[Record]:
    """Yield the rows below a header, without empty ones and its repeats. `hint` says how to mend a misfit."""
    names = header.names
    positions = header.positions
    top = header.line
    width = positions[-1] + 1
    has_gaps = len(positions) < width
    repeated = header.cells if len(names) > 1 else None
    last_line = 0
    last_cells: list[str] = []
    count = 0
    for item in lines:
        if isinstance(item, DataError):
            if (item.line or 0) >= top:
                yield item
            continue
        line, cells = item
        if line <= top or cells == repeated or not cells:
            continue
        if not cells[0].strip() and not "".join(cells).strip():  # the first cell alone settles most rows
            continue
        if len(cells) != width:
            if len(cells) < width or "".join(cells[width:]).strip():
                yield DataError(_misfit(cells, width, header), hint, path, line)
                continue
            cells = cells[:width]
        if has_gaps:
            cells = [cells[position] for position in positions]
        last_line = line
        last_cells = cells
        count += 1
        if "" in cells:
            yield line, names, [cell or None for cell in cells]
        else:
            yield line, names, cells
    if count and _is_totals(last_cells, count - 1):
        yield DataError(
            "the last row looks like totals, not data", "delete it or, if it is data, move it up", path, last_line
        )


def _is_totals(cells: list[str], above: int) -> bool:
    """Whether a row is a total of those above it.

    That is a label such as "Total", then only numbers, with an empty cell or a count of those rows ("80 tickets").
    """
    filled = [cell.strip() for cell in cells if cell.strip()]
    if not filled:
        return False
    label, *rest = filled
    if label.rstrip(":").lower() not in ("total", "totals", "grand total", "sum", "average"):
        return False
    figures = [cell for cell in rest if not re.fullmatch(rf"({above}|{above:,})( [^\W\d]+){{1,2}}", cell)]
    has_count = len(figures) < len(rest)
    has_empty_cell = 0 < len(rest) < len(cells) - 1
    if not (has_count or has_empty_cell):
        return False
    return all(_is_number(figure.strip("$€£% ").replace(".", "").replace(",", "")) for figure in figures)


def _misfit(cells: list[str], width: int, header: Header) -> str:
    extra = [position for position in range(width, len(cells)) if cells[position].strip()]
    count = extra[-1] + 1 if extra else len(cells)
    place = "`header`" if header.given else f"the header on line {header.line}"
    message = f"the row has {counted(count, 'cell')}, but {place} has {width}"
    if extra:
        message += f": {preview(cells[extra[0]], 40)} has no column"
    return message
