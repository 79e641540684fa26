"""What the operators do to values, with the rules for none, missing and unscored.

`names` are the operands as the spec wrote them, for the reason of a row that cannot be scored.
"""

import math
import operator
from collections.abc import Callable
from typing import TypeAlias

from evaldsl.core.content import attachments_in, text_if_parts
from evaldsl.core.values import (
    Grade,
    ListCell,
    Missing,
    NominalVerdict,
    SheetNumber,
    TargetList,
    TargetRecord,
    Unscored,
    Value,
    Verdict,
    as_number,
    first_missing,
    items_of,
    listed,
    plain_name,
    preview,
    read_number,
    to_text,
)
from evaldsl.data import structured

Names: TypeAlias = tuple[str, str]
Operation: TypeAlias = Callable[[Value, Value, Names], Value]
Compare: TypeAlias = Callable[[Value, Value], bool]

PRESENT: Value = object()
NOT_TEXT = 'an image or a PDF cannot be inserted into text: use a list, such as `["Describe this.", image]`'
VERDICT_FIELDS = ("value", "label", "reasoning", "values", "unit", "flipped")

# Most operands have exactly one of these types, and need none of the rules for special values.
_PLAIN_NUMBERS = frozenset({int, float, bool})
_PLAIN_TYPES = _PLAIN_NUMBERS | {str, list, dict}


def absence(*values: Value) -> Value:
    """What these operands make of a result if one is not an ordinary value, and otherwise PRESENT."""
    found = PRESENT
    for value in values:
        if type(value) in _PLAIN_TYPES:
            continue
        if isinstance(value, Unscored):
            return value
        if is_none(value):
            found = None
        elif isinstance(value, Missing) and found is not None:
            found = first_missing((found, value))
    return found


def is_none(value: Value) -> bool:
    return value is None or (isinstance(value, Verdict) and value.value is None)


def holds(value: Value) -> bool:
    """Whether `or` keeps a value: it is there, and neither empty nor zero."""
    if type(value) in _PLAIN_TYPES:
        return bool(value)
    if isinstance(value, Grade):
        return value.passed
    if isinstance(value, Verdict):
        return bool(value.value)
    if isinstance(value, Missing):
        return False
    return bool(listed(value))


def _calculation(calculate: Callable[[float, float], float]) -> Operation:
    def operate(left: Value, right: Value, names: Names) -> Value:
        left = as_number(left, names[0])
        right = as_number(right, names[1])
        absent = absence(left, right)
        if absent is not PRESENT:
            return absent
        try:
            result = calculate(left, right)
            if math.isfinite(result):
                return result
        except ZeroDivisionError:
            return Unscored(f"division by zero: {names[1]} is 0", "division by zero")
        except OverflowError:
            pass
        return Unscored(f"the result of {names[0]} and {names[1]} is too large a number", "not a number")

    return operate


def _numbers_as_text(left: str, right: str, names: Names) -> Unscored | None:
    """The failure for two texts that both spell numbers, since either reading of them may be meant."""
    if read_number(left) is None or read_number(right) is None:
        return None
    return Unscored(f"{names[0]} and {names[1]} are numbers stored as text: wrap them in `number()`", "not a number")


_sum = _calculation(operator.add)


def add(left: Value, right: Value, names: Names) -> Value:
    """`+` between values of any type: it joins texts, joins lists and adds numbers."""
    if isinstance(left, list | ListCell) and isinstance(right, list | ListCell):
        left, right = listed(left), listed(right)
    if isinstance(left, str) and isinstance(right, str):
        return _numbers_as_text(left, right, names) or left + right
    if isinstance(left, list) and isinstance(right, list):
        joined = items_of(left, names[0]) + items_of(right, names[1])
        if joined:
            return joined
        return left if isinstance(left, TargetList) else right  # a target's empty list stays the target's
    if isinstance(left, str | list) or isinstance(right, str | list):
        absent = absence(left, right)
        if absent is not PRESENT:
            return absent
    return _sum(left, right, names)


def join(left: Value, right: Value, _: Names) -> Value:
    """`+` where the spec shows that text is meant."""
    if type(left) is str and type(right) is str:
        return left + right
    absent = absence(left, right)
    if absent is not PRESENT:
        return absent
    if any(attachments_in([left, right])):
        return Unscored(NOT_TEXT, "attachment")
    return to_text(text_if_parts(left, others=())) + to_text(text_if_parts(right, others=()))


def merge(left: Value, right: Value, names: Names) -> Value:
    """`+` where the spec shows that records are meant. A field of the right one replaces that of the left."""
    absent = absence(left, right)
    if absent is not PRESENT:
        return absent
    merged: dict[str, Value] = {}
    for value, name in zip((left, right), names, strict=True):
        record = structured(value) if isinstance(value, str) else value
        if not isinstance(record, dict):
            return Unscored(f"{name} is {preview(value)}, not a record", "wrong type")
        merged |= record
    return merged


def _comparable(value: Value, other: Value, name: str) -> Value:
    """A value as the number that it compares as. Text that meets a verdict may be one of its labels."""
    if isinstance(value, str) and isinstance(other, Verdict):
        point = other.scale.point_named(value)
        if point:
            return point.value
    return as_number(value, name)


def _same_labels(left: Value, right: Value, names: Names) -> bool | Unscored | None:
    """Whether two operands, one of them a verdict, have the same label. None where their values must decide."""
    if isinstance(left, Verdict) and isinstance(right, Verdict) and None in (left.value, right.value):
        return None
    same = _has_label(left, right, names[0])
    if same is None:
        return _has_label(right, left, names[1])
    return same


def _has_label(verdict: Value, other: Value, name: str) -> bool | Unscored | None:
    """Whether a verdict has the label that `other` spells or carries. None where their values must decide."""
    if not (isinstance(verdict, Verdict) and verdict.scale.kind == "labels"):
        return None
    if isinstance(other, Verdict) and other.scale.points == verdict.scale.points:
        other = other.label
    if not isinstance(other, str):
        return None
    point = verdict.scale.point_named(other)
    if point is None or (point.value is not None and verdict.value is None):
        return None
    if verdict.label is None:
        if verdict.value == point.value and len(verdict.scale.labels_of(point.value or 0)) > 1:
            return no_single_label(name)
        if point.value is not None:
            return None
    return verdict.label == point.label


def no_single_label(name: str) -> Unscored:
    return Unscored(f'the samples of {name} disagree on its label: use `combine: "majority"`', "no majority")


def _as_compared(left: Value, right: Value, ordering: bool) -> tuple[Value, Value]:
    """Two operands as they compare. Beside text, content parts are their text, and a cell is what it holds."""
    if isinstance(left, str) != isinstance(right, str):
        left, right = text_if_parts(left), text_if_parts(right)
    if not (isinstance(left, str) and isinstance(right, str)):
        return left, right
    if isinstance(left, SheetNumber) or isinstance(right, SheetNumber):
        numbers = read_number(left), read_number(right)
        if None not in numbers:
            return numbers
    elif not ordering and left != right and (isinstance(left, ListCell) or isinstance(right, ListCell)):
        return structured(left), structured(right)
    return left, right


def _compare_values(compare: Compare, left: Value, right: Value, names: Names, ordering: bool) -> Value:
    """Compare two operands that are not both text. The result is missing if one of them is."""
    if not ordering and (isinstance(left, Verdict) or isinstance(right, Verdict)):
        same = _same_labels(left, right, names)
        if isinstance(same, Unscored):
            return same
        if same is not None:
            return compare(same, True)
    if isinstance(left, Grade) and not isinstance(right, dict):
        left = left.passed
    elif isinstance(right, Grade) and not isinstance(left, dict):
        right = right.passed
    absent = absence(left, right)
    if absent is not PRESENT:
        return absent
    if not ordering and (isinstance(left, list | dict) or isinstance(right, list | dict)):
        return compare(_same_structure(left, right, names), True)
    left, right = _comparable(left, right, names[0]), _comparable(right, left, names[1])
    absent = absence(left, right)
    if absent is not PRESENT:
        return absent
    return compare(left, right)


def _same_structure(left: Value, right: Value, names: Names) -> bool:
    """Whether a list or a record equals another value. Text is read as JSON, and items compare as `==` does."""
    if isinstance(left, str):
        left = structured(left)
    if isinstance(right, str):
        right = structured(right)
    if isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        return all(a == b or equals(a, b, names) is True for a, b in zip(left, right, strict=True))
    return bool(left == right)


def _comparison(compare: Compare, of_missing: bool = False) -> Operation:
    """Make a comparison operator. `of_missing` is its result where an operand is missing."""
    ordering = compare not in (operator.eq, operator.ne)

    def operate(left: Value, right: Value, names: Names) -> Value:
        if type(left) in _PLAIN_NUMBERS and type(right) in _PLAIN_NUMBERS:
            return compare(left, right)
        if type(left) is not str or type(right) is not str:
            left, right = _as_compared(left, right, ordering)
        if isinstance(left, str) and isinstance(right, str):
            if ordering:
                return _numbers_as_text(left, right, names) or compare(left, right)
            return compare(left, right)
        result = _compare_values(compare, left, right, names, ordering)
        if isinstance(result, Missing):
            return result.in_check(of_missing)
        return result

    return operate


equals: Operation = _comparison(operator.eq)


def is_in(item: Value, whole: Value, names: Names) -> Value:
    whole = listed(whole)
    absent = absence(item, whole)
    if isinstance(absent, Missing):
        return absent.in_check()
    if absent is not PRESENT:
        return absent
    if not isinstance(item, str | dict):
        item = text_if_parts(item)
    if isinstance(item, str) and isinstance(whole, list):
        whole = text_if_parts(whole)
    if isinstance(whole, str | dict):
        return to_text(item) in whole
    if not isinstance(whole, list):
        return Unscored(f"{names[1]} is {preview(whole)}, but `in` needs a list, a record or text", "wrong type")
    return _is_among(item, whole, (names[0], f"an item of {names[1]}"))


def _is_among(item: Value, items: list[Value], names: Names) -> bool | Unscored:
    """Whether any of the items equals this one. If none does, the first failure to compare is the result."""
    failure = None
    for other in items:
        same = equals(item, other, names)
        if same is True:
            return True
        if failure is None and isinstance(same, Unscored):
            failure = same
    return failure or False


def is_not_in(item: Value, whole: Value, names: Names) -> Value:
    found = is_in(item, whole, names)
    if isinstance(found, bool):
        return not found
    return found


def look_up(whole: Value, key: Value, names: Names) -> Value:
    """`a.b`, `a["b"]` and `a[0]`."""
    found = _part_of(whole, key, names)
    if found is None and isinstance(whole, TargetList | TargetRecord) and not is_none(key):
        return Missing(f"`{to_text(key)}` of {names[0]} is null", "null")
    return found


def _part_of(whole: Value, key: Value, names: Names) -> Value:
    if isinstance(whole, Verdict) and key in VERDICT_FIELDS:
        return getattr(whole, key)
    if isinstance(whole, NominalVerdict) and key in NominalVerdict.FIELDS:
        return getattr(whole, key)
    whole = listed(whole)
    absent = absence(whole, key)
    if absent is not PRESENT:
        return absent
    if isinstance(whole, dict):
        return field_of(whole, to_text(key), names[0])
    index = _whole_number(key)
    if index is None or not isinstance(whole, list | str):
        return Missing(f"{names[0]} is {preview(whole)}, which has no field `{to_text(key)}`")
    if -len(whole) <= index < len(whole):
        return whole[index]
    return Missing(f"{names[0]} has no item {index}, since its length is {len(whole)}")


def _whole_number(value: Value) -> int | None:
    """The whole number that an index or a slice's bound stands for, if any."""
    number = read_number(value) if isinstance(value, str) else as_number(value, "")
    if isinstance(number, int | float) and number % 1 == 0:
        return int(number)
    return None


def slice_of(whole: Value, start: Value, stop: Value, name: str) -> Value:
    """`a[start:stop]`. A bound past either end stands for that end."""
    whole = listed(whole)
    absent = absence(whole, start, stop)
    if absent is not PRESENT:
        return absent
    bounds = []
    for bound in (start, stop):
        number = _whole_number(bound)
        if number is None:
            return Unscored(f"a slice of {name} needs whole numbers, not {preview(bound)}", "not a number")
        bounds.append(number)
    if not isinstance(whole, list | str):
        return Missing(f"{name} is {preview(whole)}, but a slice needs a list or text")
    part = whole[bounds[0] : bounds[1]]
    if isinstance(whole, TargetList):
        return TargetList(part)
    return part


def field_of(record: dict[str, Value], key: str, name: str) -> Value:
    """A record's field, by its exact name or else as column names are matched."""
    if key in record:
        return record[key]
    wanted = plain_name(key)
    for other, value in record.items():
        if plain_name(other) == wanted:
            return value
    return Missing(f"{name} has no field `{key}`")


OPERATIONS: dict[str, Operation] = {
    "+": add,
    "-": _calculation(operator.sub),
    "*": _calculation(operator.mul),
    "/": _calculation(operator.truediv),
    "==": equals,
    "!=": _comparison(operator.ne, of_missing=True),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "in": is_in,
    "not in": is_not_in,
}
