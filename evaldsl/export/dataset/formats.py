"""How a dataset's file spells a row: as an existing file already does, or as the run's dataset would read it."""

import csv
import io
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import DecimalComma, SheetNumber, Value, preview, read_number, to_json, to_text
from evaldsl.data import DataError, Source, open_table
from evaldsl.data.convert import JSON_NUMBER, spelled_number
from evaldsl.data.formats.delimited import FORMULA, TEXT_MARK
from evaldsl.data.formats.dialect import checked_delimiter, detect_dialect
from evaldsl.data.textfile import TextFile, outside_a_dataset
from evaldsl.records.summary import DatasetForm

_NUMBER = re.compile(r"-\d[\d.,]*", re.ASCII)
_WITH_POINT = str.maketrans({",": ".", ".": None})
_TRUE_NUMBER = "{} contains the workbook's unformatted numbers, so a prompt no longer gets them as the sheet shows them"


@dataclass(frozen=True)
class JsonLines:
    columns: tuple[str, ...] = ()  # that the file has
    encoding: str = "utf-8"
    newline: str = "\n"
    opening: str = ""  # what comes before the first new row
    delimiter: str | None = None
    has_fixed_columns = False

    def value_of(self, cell: Value) -> Value:
        """Return what the file holds for a cell."""
        if isinstance(cell, DecimalComma):
            numeral = cell.translate(_WITH_POINT)
            if JSON_NUMBER.fullmatch(numeral):
                return spelled_number(numeral)
            return read_number(cell)
        if isinstance(cell, SheetNumber):
            return cell.number
        return cell

    def change_in(self, cell: Value) -> str | None:
        """Say how a cell would differ when it is read back, with `{}` for its column."""
        if isinstance(cell, DecimalComma):
            return (
                "{} is written with decimal points, so prompts get decimal points too; a `.csv` file keeps the commas"
            )
        if isinstance(cell, SheetNumber):
            return _TRUE_NUMBER
        return None

    def line(self, row: dict[str, Value]) -> str:
        return to_json(row) + self.newline


@dataclass(frozen=True)
class Csv(JsonLines):
    has_fixed_columns = True
    layout: tuple[str | None, ...] = ()  # the column at each position, or None where the file has no name
    decimal: str | None = None  # where the dataset declares it

    def value_of(self, cell: Value) -> Value:
        if isinstance(cell, dict):
            raise EvaldslError(
                f"a spec would read the record {preview(cell)} from CSV as text", "write a `.jsonl` file"
            )
        if isinstance(cell, SheetNumber):
            text = to_text(cell.number)
            if self.decimal == ",":
                return DecimalComma(text.replace(".", ","))
            return text
        if isinstance(cell, DecimalComma):
            return cell
        return to_text(cell).replace("\r\n", "\n").replace("\r", "\n")

    def change_in(self, cell: Value) -> str | None:
        if not isinstance(cell, str | None):
            return (
                "CSV stores {} as text, which matters to `+` and to your Python code; a `.jsonl` file keeps the types"
            )
        if cell == "":
            return "an empty text in {} is read from CSV as `none`, which skips a score; a `.jsonl` file keeps it"
        if isinstance(cell, SheetNumber):
            return _TRUE_NUMBER
        return None

    def line(self, row: dict[str, Value]) -> str:
        line = io.StringIO()
        cells = ("" if title is None else row.get(title, "") for title in self.layout)
        # With quotes around each cell, a spreadsheet that splits at another separator finds no formula inside one.
        writer = csv.writer(line, delimiter=self.delimiter or ",", lineterminator=self.newline, quoting=csv.QUOTE_ALL)
        writer.writerow(map(_marked_as_text, cells))
        return line.getvalue()


FileFormat = JsonLines | Csv


def _marked_as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    if FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return TEXT_MARK + cell
    return cell


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".jsonl"):
        raise EvaldslError(
            f"the file format cannot be determined from the name {path}", "use the extension `.jsonl` or `.csv`"
        )
    if path.is_dir():
        raise EvaldslError(f"{path} is a folder", "name another file")
    if path.exists() and not os.access(path, os.W_OK):
        raise EvaldslError(f"{path} is read-only", "name another file")


def format_of(path: Path, source: Source, form: DatasetForm, titles: list[str], has_commas: bool) -> FileFormat:
    """Return the format of an existing file, or choose one for a new file.

    A new file has a byte order mark where one is needed: Excel knows UTF-8 by it, and it outranks `encoding`.
    """
    is_csv = path.suffix.lower() == ".csv"
    if path.exists() and path.stat().st_size:
        with outside_a_dataset():
            return _existing(path, source, form, is_csv)
    if not is_csv:
        return JsonLines(opening="\ufeff" if form.encoding else "")
    usual = ";" if has_commas else ","
    delimiter = checked_delimiter(form.delimiter or usual, path)
    made = Csv(delimiter=delimiter, layout=tuple(titles), decimal=form.decimal)
    return replace(made, opening="\ufeff" + made.line(dict(zip(titles, titles, strict=True))))


def _has_utf_8_beyond_ascii(path: Path) -> bool:
    try:
        blocks_beyond_ascii = sum(not block.isascii() for block in TextFile(path).blocks())
    except DataError:
        return False
    return blocks_beyond_ascii > 0


def _existing(path: Path, source: Source, form: DatasetForm, is_csv: bool) -> FileFormat:
    encoding = form.encoding
    if encoding and _has_utf_8_beyond_ascii(path):
        encoding = None  # rows in the dataset's encoding would leave the file in two
    file = TextFile(path, encoding)
    table = open_table(replace(source, encoding=file.encoding))
    for _ in table.rows():  # a later line of JSONL may have more columns
        pass
    first = last = ""
    with path.open(encoding=file.encoding, errors="replace", newline="") as lines:
        for last in lines:
            first = first or last
    newline = first[len(first.rstrip("\r\n")) :] or "\n"
    opening = "" if last.endswith(("\r", "\n")) else newline
    if not is_csv:
        return JsonLines(table.columns, file.encoding, newline, opening)
    dialect, header = detect_dialect(file, source)
    named = dict(zip(header.positions, table.columns, strict=False))
    layout = tuple(map(named.get, range(len(header.cells))))
    return Csv(table.columns, file.encoding, newline, opening, dialect.delimiter, layout, form.decimal)
