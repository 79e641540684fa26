"""XLSX. Every cell is text, as the sheet shows it, and a number also keeps its true value.

It is read with calamine, because openpyxl fails on Strict XLSX.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from evaldsl.core.errors import listing, suggest
from evaldsl.core.values import SheetNumber, read_number
from evaldsl.data.decimals import comma_columns, mark_commas
from evaldsl.data.formats.cellformats import shown
from evaldsl.data.formats.grid import HEAD_ROWS, Header, Line, find_header, records_below
from evaldsl.data.formats.sheetxml import Package
from evaldsl.data.source import DataError, DatasetPart, Record, Source, header_key


class _Number(str):
    """A cell that the sheet holds as a number, so that its decimal mark is not in doubt."""

    __slots__ = ()


@dataclass(frozen=True)
class _Sheet:
    name: str
    header: Header
    lines: list[Line]
    uncalculated: list[tuple[int, int]]


def read_workbook(path: Path, source: Source) -> DatasetPart:
    with _reporting_damage(path), ZipFile(path) as archive, path.open("rb") as file:
        package = Package(archive, path)
        workbook = CalamineWorkbook.from_filelike(file)
        sheets = (_read_sheet(workbook, package, name, source) for name in _candidates(workbook, path, source))
        sheet = _best([sheet for sheet in sheets if sheet], path, source)
    header = sheet.header
    _refuse_uncalculated(sheet, path, source)

    def as_shown() -> Iterator[Record]:
        return records_below(header, sheet.lines, path, "give that column a name in the header, or clear the cell")

    marked = mark_commas(as_shown(), comma_columns(as_shown, "", path, source))
    records = [_with_plain_text(record) for record in marked]
    names = tuple(map(str, header.names))
    warnings = header.warnings(path)
    return DatasetPart(path, [(header.line, names)], True, lambda: iter(records), warnings=warnings, is_grid=True)


def _refuse_uncalculated(sheet: _Sheet, path: Path, source: Source) -> None:
    header = sheet.header
    used = set(header.positions)
    if source.wanted:
        used = {position for position in used if header_key(header.cells[position]) in source.sought}
    for row, column in sheet.uncalculated:
        if row >= header.line and column in used:
            message = f"the formula in `{header.cells[column]}` has never been calculated"
            raise DataError(message, "open the workbook in a spreadsheet program and save it", path, row + 1)


def _with_plain_text(record: Record) -> Record:
    if isinstance(record, DataError):
        return record
    line, names, cells = record
    return line, names, [str(cell) if type(cell) is _Number else cell for cell in cells]


def _cell(value: object, code: str | None) -> str:
    text = shown(value, code)
    if not isinstance(value, float):
        return text
    if code:
        number = read_number(shown(value, None))
        if number is not None and number != read_number(text):
            return SheetNumber.of(text, number)
    return _Number(text)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (DataError, KeyboardInterrupt):
        raise
    except BaseException as error:  # zip, XML and calamine each have errors of their own, and a panic is no Exception
        message = f"the workbook is damaged: {error}"
        raise DataError(message, "open it in a spreadsheet program and save it again", path, field="from") from None


def _candidates(workbook: CalamineWorkbook, path: Path, source: Source) -> list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if source.sheet is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if source.sheet in names:
        return [source.sheet]
    if alike := [name for name in names if header_key(name) == header_key(source.sheet)]:
        return alike
    raise DataError(f"there is no sheet `{source.sheet}`", suggest(source.sheet, names, "sheets"), path, field="sheet")


def _read_sheet(workbook: CalamineWorkbook, package: Package, name: str, source: Source) -> _Sheet | None:
    notes = package.notes(name)
    lines: list[Line] = []
    for row, values in enumerate(workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)):
        cells = [_cell(value, notes.formats.get((row, column))) for column, value in enumerate(values)]
        lines.append((row + 1, cells))
    for (row, column), error in notes.errors.items():
        lines[row][1][column] = error
    first = next((index for index, (_, cells) in enumerate(lines) if any(cells)), 0)
    header = find_header(lines[first : first + HEAD_ROWS], source)
    if header is None:
        return None
    return _Sheet(name, header, lines, notes.uncalculated)


def _best(sheets: list[_Sheet], path: Path, source: Source) -> _Sheet:
    """Return the sheet with most of the columns sought. If none has any, the first."""
    if not sheets:
        if source.sheet is None:
            raise DataError("the workbook is empty", None, path, 1, "from")
        raise DataError(f"sheet `{source.sheet}` is empty", None, path, 1, "sheet")
    sheets = [sheet for sheet in sheets if len(sheet.lines) > sheet.header.line] or sheets
    most = max(sheet.header.matches for sheet in sheets)
    best = [sheet for sheet in sheets if sheet.header.matches == most]
    if most and len(best) > 1:
        message = f"the rows could be in more than one sheet: {listing((sheet.name for sheet in best), 'or')}"
        raise DataError(message, f'say which in the dataset, as in `sheet: "{best[0].name}"`', path, field="sheet")
    return best[0]
