"""What JSON would lose of a row's numbers: how its file spelt them, and the true values of a workbook's cells."""

from collections.abc import Mapping
from typing import Any

from evaldsl.core.values import DecimalComma, SheetNumber, Spelled, Value, read_number, to_text
from evaldsl.records.rows import RowRecord


def note_numbers(record: RowRecord) -> None:
    """Add `decimal`, `spellings` and `numbers` to a record whose row needs them."""
    cells = record["row"]
    kinds = set(map(type, cells.values()))
    if DecimalComma in kinds:
        record["decimal"] = ","
    if DecimalComma in kinds or Spelled in kinds:
        spelt = (DecimalComma, Spelled)
        record["spellings"] = {name: to_text(cell) for name, cell in cells.items() if isinstance(cell, spelt)}
    if SheetNumber in kinds:
        record["numbers"] = _true_numbers(record)


def _true_numbers(value: Value) -> Value:
    """Return the true numbers in a value by their places, such as `{"row": {"rating": 0.46}}`, or None."""
    if isinstance(value, SheetNumber):
        return value.number
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return None
    numbers = {}
    for place, part in value.items():
        found = _true_numbers(part)
        if found is not None:
            numbers[str(place)] = found
    return numbers or None


def restored_cells(record: RowRecord) -> dict[str, Value]:
    """Return the record's row as its dataset gave it."""
    cells: dict[str, Value] = dict(_with_true_numbers(record["row"], record.get("numbers", {}).get("row")))
    for name, spelling in record.get("spellings", {}).items():
        if isinstance(cells[name], str):
            cells[name] = with_decimal_comma(cells[name])
        else:
            cells[name] = Spelled(spelling)
    return cells


def restored_results(record: RowRecord) -> Mapping[str, Any]:
    """Return the record with the true value of each workbook cell that a target's results hold."""
    if "numbers" not in record:
        return record
    restored: dict[str, Any] = _with_true_numbers(record, record["numbers"])
    return restored


def with_decimal_comma(text: str) -> str:
    """Mark a text as a number with a decimal comma, if it can be read as one."""
    marked = DecimalComma(text)
    if read_number(marked) is None:
        return text
    return marked


def _with_true_numbers(value: Value, numbers: Value) -> Value:
    if numbers is None:
        return value
    if isinstance(value, str):
        return SheetNumber.of(value, numbers)
    if isinstance(value, dict):
        return {name: _with_true_numbers(part, numbers.get(name)) for name, part in value.items()}
    if isinstance(value, list):
        return [_with_true_numbers(part, numbers.get(str(place))) for place, part in enumerate(value)]
    return value
