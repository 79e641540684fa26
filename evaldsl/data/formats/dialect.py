"""How a delimited file is written: its separator, its header, its padding and whether quotes are syntax."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from evaldsl.data.formats.grid import HEAD_ROWS, Header, Line, find_header, records_below
from evaldsl.data.source import MAX_CELL, DataError, Source
from evaldsl.data.textfile import TextFile, lines_of

_DELIMITERS = (",", "\t", ";", "|")
_SPELT_OUT = {"\\t": "\t", "tab": "\t"}
_SEP_LINE = re.compile(r'\s*+"?sep=(.)"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
_QUOTED_CELL = re.compile(r'"(?:[^"]++|"")*+"')


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool = True
    spaced: bool = False  # spaces follow each separator
    padded: bool = False  # spaces end each line

    def split(self, blocks: Iterable[str], path: Path, strict: bool = True) -> Iterator[Line | DataError]:
        """Yield each row's first line and its cells."""
        csv.field_size_limit(MAX_CELL)
        lines = lines_of(blocks)
        if self.padded:
            lines = (line.rstrip(" \n") + "\n" for line in lines)
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )
        line = 1
        while True:
            try:
                for cells in reader:
                    yield line, cells
                    line = reader.line_num + 1
                return
            except csv.Error as error:
                if "field limit" in str(error):
                    message = f"a cell is longer than the limit of {MAX_CELL:,} characters"
                    raise DataError(message, "look for a quote that is never closed", path, line) from None
                yield _quoting_fault(str(error), path, line, reader.line_num)
                line = reader.line_num + 1


def _quoting_fault(error: str, path: Path, line: int, last: int) -> DataError:
    if "end of data" in error:
        message = "a quote opens a cell and is never closed"
    else:
        message = "a quoted cell continues after its closing quote"
        if last > line:
            message += f" on line {last}"
    return DataError(message, 'put the whole cell in quotes and double any quotes inside it: "a 12"" pipe"', path, line)


class _HeadReading(NamedTuple):
    """A file's head as it reads under one separator."""

    fit: tuple[int, ...]  # greater is better
    dialect: Dialect
    header: Header


def detect_dialect(file: TextFile, source: Source) -> tuple[Dialect, Header]:
    """Choose the separator under which the head shows most of the names sought, and then most rows of one width."""
    head = file.head()
    usual = "\t" if file.suffix in (".tsv", ".tab") else ","
    candidates = [mark for mark in dict.fromkeys((usual, *_DELIMITERS)) if mark == usual or mark in head]
    if declared := _SEP_LINE.match(head):
        head = "\n" * declared[0].count("\n") + head[declared.end() :]
        candidates = [checked_delimiter(declared[1], file.path)]
    if source.delimiter is not None:
        candidates = [checked_delimiter(source.delimiter, file.path)]
    readings = []
    for mark in candidates:
        if reading := _reading(head, mark, file.path, source):
            readings.append(reading)
    if not readings:
        raise DataError("the file is empty", None, file.path, 1, "from")
    best_fit, dialect, header = max(readings, key=lambda reading: reading.fit)
    rivals = [reading.dialect.delimiter for reading in readings if reading.fit == best_fit]
    if len(rivals) > 1 and len(header.names) > 1 and rivals[0] != "\t":
        first, second = (mark.replace("\t", "\\t") for mark in rivals[:2])
        message = f"the cells could be separated by `{first}` or by `{second}`"
        hint = f'say which in the dataset, as in `delimiter: "{second}"`'
        raise DataError(message, hint, file.path, header.line, "delimiter")
    if len(header.cells) == 1 and len(candidates) > 1:
        dialect = replace(dialect, delimiter=usual)
    return dialect, header


def checked_delimiter(delimiter: str, path: Path) -> str:
    delimiter = _SPELT_OUT.get(delimiter.lower(), delimiter)
    if len(delimiter) != 1 or delimiter in '"\r\n\0':
        message = "the delimiter must be one character, and not a quote or a line break"
        raise DataError(message, 'write it like `delimiter: ";"` or `delimiter: "\\t"`', path, field="delimiter")
    return delimiter


def _reading(head: str, delimiter: str, path: Path, source: Source) -> _HeadReading | None:

    def first_rows(dialect: Dialect) -> list[Line]:
        rows = islice(dialect.split([head.lstrip("\n")], path, strict=False), HEAD_ROWS)
        skipped = len(head) - len(head.lstrip("\n"))
        return [(row[0] + skipped, row[1]) for row in rows if not isinstance(row, DataError)]

    lines = [line for line in head.split("\n", HEAD_ROWS)[:HEAD_ROWS] if line]
    dialect = Dialect(delimiter, padded=len(lines) > 1 and all(line.endswith(" ") for line in lines))
    rows = first_rows(dialect)
    header = find_header(rows, source)
    if header is None:
        return None
    if delimiter != " " and _is_spaced(header, rows):
        dialect = replace(dialect, spaced=True)
        rows = first_rows(dialect)
        header = find_header(rows, source) or header
    width = len(header.cells)
    fits = [len(cells) == width for line, cells in rows if line >= header.line and "".join(cells).strip()]
    return _HeadReading((header.matches, width > 1, all(fits), sum(fits), width), dialect, header)


def _is_spaced(header: Header, rows: list[Line]) -> bool:
    """Whether a space follows at least half of the separators, both in the header and below it."""

    def starts_with_space(cells: list[str]) -> list[bool]:
        return [cell.startswith(" ") for cell in cells[1:] if cell]

    names = next(cells for line, cells in rows if line >= header.line)
    in_header = starts_with_space(names)
    below = []
    for line, cells in rows:
        if line > header.line:
            below += starts_with_space(cells)
    return bool(in_header) and 2 * sum(in_header) >= len(in_header) and 2 * sum(below) >= len(below)


def quotes_are_syntax(file: TextFile, header: Header) -> bool:
    """Whether a tab-separated file quotes its cells, as spreadsheets do, or holds quotes as mere text.

    If every line is a whole row, the quotes themselves must show it.
    """
    if not any('\t"' in block or '\n"' in block or '\t "' in block or block[:1] == '"' for block in file.blocks()):
        return False
    tabs = header.positions[-1]
    broken = False  # a cell starts with a quote, but is no whole quoted cell
    escaped = False  # a quoted cell has a doubled quote inside, or is empty
    needless = False  # a cell has quotes that a spreadsheet would not have written
    doubled = False  # a cell that is not quoted has a doubled quote
    indented = False  # a line after a broken cell starts with a tab
    for number, line in enumerate(lines_of(file.blocks()), 1):
        if number < header.line or line.isspace():
            continue
        if not line.rstrip().count("\t") <= tabs <= line.count("\t"):
            return True
        indented |= broken and line[0] == "\t"
        if '"' not in line:
            continue
        for written in line.split("\t"):
            if '"' not in written:
                continue
            cell = written.strip(" \n")
            if not _QUOTED_CELL.fullmatch(cell):
                broken |= cell[0] == '"'
                needless = True
                doubled |= '""' in cell
            elif number == header.line:
                return True
            else:
                escaped |= '"' in cell[1:-1] or cell == '""'
                needless |= "," not in cell and ";" not in cell
    if not broken:
        return escaped or not needless
    # The lines of one long cell can pass for whole rows: with a single column, or when they are indented code.
    if not (tabs == 0 or indented or doubled or escaped):
        return False
    as_quoted = records_below(header, Dialect("\t").split(file.blocks(), file.path), file.path, "")
    return not any(isinstance(record, DataError) for record in as_quoted)
