"""Which columns of a table file write 1.234,5 for 1234.5.

"1,5" and "1.5" speak for themselves. "1,234" and "1.234" follow their column, then the file, or else are an error.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from evaldsl.core.values import DecimalComma, preview
from evaldsl.data.source import DataError, Record, Source, header_key

_GROUPS = r"[1-9]\d{0,2}(?:MARK\d{3})+"
_SPACED = _GROUPS.replace("MARK", "[ \u00a0\u202f'’]")
_EITHER = r"[1-9]\d{0,2}MARK\d{3} *(?:\0|\Z)"
_SIGN = " *[+\\-\u2212]?"


def _decimal(mark: str, thousands: str) -> str:
    return rf"(?:\d+|{_GROUPS.replace('MARK', thousands)}|{_SPACED}){mark}\d+(?:[eE][+-]?\d+)?"


_COMMA = _decimal(",", r"\.")
_POINT = _decimal(r"\.", ",")
_EITHER_COMMA = _EITHER.replace("MARK", ",")
_EITHER_POINT = _EITHER.replace("MARK", r"\.")
_COMMA_NUMBER = re.compile(rf"{_SIGN}(?:{_COMMA}|{_GROUPS.replace('MARK', '[.]')}) *", re.ASCII)
# These search a column's cells, joined by NUL.
_SIGNS = {
    "comma": rf"\0{_SIGN}(?!{_EITHER_COMMA}){_COMMA} *\0",
    "point": rf"\0{_SIGN}(?!{_EITHER_POINT})(?:{_POINT}|[1-9]\d{{0,2}}(?:,\d{{3}}){{2,}}) *\0",
    "list": r"\0 *\d+,\d{1,2}(?:,\d+)+ *\0",
    "either comma": rf"\0{_SIGN}{_EITHER_COMMA}",
    "either point": rf"\0{_SIGN}{_EITHER_POINT}",
}


def comma_columns(records: Callable[[], Iterator[Record]], delimiter: str, path: Path, source: Source) -> list[int]:
    """Find the positions of the columns that have decimal commas. Only cells of plain `str` count."""
    if source.decimal == ".":
        return []
    signs = _gather_signs(records())
    if source.decimal == ",":
        return list(signs)
    own = {position: _marks_shown(found) for position, found in signs.items()}
    in_file = set[str]().union(*own.values())
    if delimiter == ",":
        # Here "1,2" in one column may be a list: enough to doubt "2,125" in another, too little to decide it.
        in_file.add("point")
    columns = []
    for position, found in signs.items():
        marks = own[position] or in_file
        if marks == {"comma"} or "comma" in own[position]:
            columns.append(position)
        if len(marks) == 1:
            continue
        if "either comma" in found:
            _refuse_if_used(position, "either comma", path, records(), source)
        elif "either point" in found and (marks or delimiter == ";"):
            _refuse_if_used(position, "either point", path, records(), source)
    return columns


def may_have_commas(blocks: Iterable[str], delimiter: str, source: Source) -> bool:
    """Whether a file's text may have decimal commas. This quick look spares most files the pass over their cells."""
    end = rf'(?:[eE][+-]?\d+)? *(?:["\n{re.escape(delimiter)}]|\Z)'
    patterns = []
    if delimiter == ",":
        patterns.append(r'"[\d .+\-\u2212\u00a0\u202f\'’]++,\d')
    else:
        patterns.append(rf",(?<=\d,)\d++{end}")
    if delimiter == ";" or source.decimal == ",":
        patterns.append(rf"\.(?<=\d\.)\d{{3}}{end}")
    return any(re.search(pattern, block) for block in blocks for pattern in patterns)


def _gather_signs(records: Iterator[Record]) -> dict[int, set[str]]:
    """Return which of `_SIGNS` each column shows, by its position."""
    signs: dict[int, set[str]] = defaultdict(set)
    rows = (record[2] for record in records if not isinstance(record, DataError))
    while batch := list(islice(rows, 500)):
        for position, cells in enumerate(zip(*batch, strict=True)):
            numerals = {cell for cell in cells if type(cell) is str and cell[-1] in "0123456789 " and len(cell) < 60}
            text = "\0".join(["", *numerals, ""])
            if "," in text or "." in text:
                found = signs[position]
                for sign, pattern in _SIGNS.items():
                    if sign not in found and re.search(pattern, text, re.ASCII):
                        found.add(sign)
    return signs


def _marks_shown(signs: set[str]) -> set[str]:
    if "list" in signs:
        return set()
    return signs & {"comma", "point"}


def _refuse_if_used(position: int, sign: str, path: Path, records: Iterator[Record], source: Source) -> None:
    """Raise at a column's first number that could be read in two ways, unless the spec does not use the column."""
    for record in records:
        if isinstance(record, DataError):
            continue
        line, names, cells = record
        name, cell = names[position], cells[position]
        if source.wanted and header_key(name) not in source.sought:
            return
        if type(cell) is str and re.fullmatch(_SIGNS[sign], f"\0{cell}\0", re.ASCII):
            whole = re.sub("[.,]", "", cell.strip())
            fraction = cell.strip().replace(",", ".")
            message = f"{preview(cell)} in `{name.strip()}` could be {whole} or {fraction}"
            hint = 'name the file\'s decimal mark in the dataset: `decimal: ","` or `decimal: "."`'
            raise DataError(message, hint, path, line, "decimal")


def mark_commas(records: Iterator[Record], columns: Iterable[int]) -> Iterator[Record]:
    for record in records:
        if not isinstance(record, DataError):
            line, names, cells = record
            cells = list(cells)
            for position in columns:
                cell = cells[position]
                if type(cell) is str and _COMMA_NUMBER.fullmatch(cell):
                    cells[position] = DecimalComma(cell)
            record = line, names, cells
        yield record
