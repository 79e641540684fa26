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

PRESENT: Value = object()
NOT_TEXT = 'an image or a PDF cannot be inserted into text: use a list, such as `["Describe this.", image]`'
VERDICT_FIELDS = ("value", "label", "reasoning", "values", "unit", "flipped")


def absence(*values: Value) -> Value:
    """What these operands make of a result if one is not an ordinary value, and otherwise PRESENT."""
    found = PRESENT
    for value in values:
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
    if isinstance(value, Grade):
        return value.passed
    return not isinstance(value, Missing) and bool(value.value if isinstance(value, Verdict) else listed(value))


def _calculation(calculate: Callable[[float, float], float]) -> Operation:
    def operate(left: Value, right: Value, names: Names) -> Value:
        left, right = as_number(left, names[0]), as_number(right, names[1])
        if (absent := absence(left, right)) is not PRESENT:
            return absent
        try:
            if math.isfinite(result := calculate(left, right)):
                return result
        except ZeroDivisionError:
            return Unscored(f"division by zero: {names[1]} is 0", "division by zero")
        except OverflowError:
            pass
        return Unscored(f"the result of {names[0]} and {names[1]} is too large a number", "not a number")

    return operate


_sum = _calculation(operator.add)


def _may_be_numbers(left: str, right: str, names: Names) -> Unscored | None:
    if read_number(left) is None or read_number(right) is None:
        return None
    return Unscored(f"{names[0]} and {names[1]} are numbers stored as text: wrap them in `number()`", "not a number")


def add(left: Value, right: Value, names: Names) -> Value:
    if isinstance(left, list | ListCell) and isinstance(right, list | ListCell):
        left, right = listed(left), listed(right)
    if isinstance(left, str) and isinstance(right, str):
        return _may_be_numbers(left, right, names) or left + right
    if isinstance(left, str | list) or isinstance(right, str | list):
        if (absent := absence(left, right)) is not PRESENT:
            return absent
        if isinstance(left, list) and isinstance(right, list):
            joined = items_of(left, names[0]) + items_of(right, names[1])
            return joined or (left if isinstance(left, TargetList) else right)
    return _sum(left, right, names)


def join(left: Value, right: Value, _: Names) -> Value:
    absent = absence(left, right)
    if absent is not PRESENT:
        return absent
    if any(attachments_in([left, right])):
        return Unscored(NOT_TEXT, "attachment")
    return to_text(text_if_parts(left, others=())) + to_text(text_if_parts(right, others=()))


def _comparable(value: Value, other: Value, name: str) -> Value:
    """A value as it compares with `other`: text that meets a verdict may be one of its labels."""
    if isinstance(value, str) and isinstance(other, Verdict) and (point := other.scale.point_named(value)):
        return point.value
    return as_number(value, name)


def _same_label(verdict: Value, other: Value, name: str) -> bool | Unscored | None:
    """Whether a verdict has the label that `other` spells or carries. None where their values must decide."""
    if not (isinstance(verdict, Verdict) and verdict.scale.kind == "labels"):
        return None
    if isinstance(other, Verdict) and other.scale.points == verdict.scale.points:
        other = other.label
    if not (isinstance(other, str) and (point := verdict.scale.point_named(other))):
        return None
    if point.value is not None and verdict.value is None:
        return None
    if verdict.label is None and verdict.value == point.value and len(verdict.scale.labels_of(point.value or 0)) > 1:
        return no_single_label(name)
    return None if verdict.label is None and point.value is not None else verdict.label == point.label


def no_single_label(name: str) -> Unscored:
    return Unscored(f'the samples of {name} disagree on its label: use `combine: "majority"`', "no majority")


def _as_held(left: Value, right: Value, ordering: bool) -> tuple[Value, Value]:
    """Two texts as they compare, where one is a cell that holds a list, or a number other than it shows."""
    if isinstance(left, str) and isinstance(right, str):
        if isinstance(left, SheetNumber) or isinstance(right, SheetNumber):
            numbers = read_number(left), read_number(right)
            return (left, right) if None in numbers else numbers
        if not ordering and left != right and (isinstance(left, ListCell) or isinstance(right, ListCell)):
            return structured(left), structured(right)
    return left, right


def _comparison(compare: Callable[[Value, Value], bool], of_missing: bool = False) -> Operation:
    ordering = compare not in (operator.eq, operator.ne)

    def operate(left: Value, right: Value, names: Names) -> Value:
        if isinstance(left, str) != isinstance(right, str):
            left, right = text_if_parts(left), text_if_parts(right)
        if type(left) is not str or type(right) is not str:
            left, right = _as_held(left, right, ordering)
        if isinstance(left, str) and isinstance(right, str):
            return (ordering and _may_be_numbers(left, right, names)) or compare(left, right)
        if not ordering and (isinstance(left, Verdict) or isinstance(right, Verdict)):
            sides = (left, right, names[0]), (right, left, names[1])
            abstained = isinstance(left, Verdict) and isinstance(right, Verdict) and None in (left.value, right.value)
            for same in (_same_label(*side) for side in sides if not abstained):
                if same is not None:
                    return same if isinstance(same, Unscored) else compare(same, True)
        if isinstance(left, dict) != isinstance(right, dict):
            left, right = (side.passed if isinstance(side, Grade) else side for side in (left, right))
        if (absent := absence(left, right)) is PRESENT:
            if not ordering and (isinstance(left, list | dict) or isinstance(right, list | dict)):
                left, right = (structured(it) if isinstance(it, str) else it for it in (left, right))
            if not ordering and isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
                return compare(
                    all(a == b or equals(a, b, names) is True for a, b in zip(left, right, strict=True)), True
                )
            if not ordering and (isinstance(left, list | dict) or isinstance(right, list | dict)):
                return compare(left, right)
            left, right = _comparable(left, right, names[0]), _comparable(right, left, names[1])
            if (absent := absence(left, right)) is PRESENT:
                return compare(left, right)
        return absent.in_check(of_missing) if isinstance(absent, Missing) else absent

    return operate


equals: Operation = _comparison(operator.eq)


def is_in(item: Value, whole: Value, names: Names) -> Value:
    if (absent := absence(item, whole := listed(whole))) is not PRESENT:
        return absent.in_check() if isinstance(absent, Missing) else absent
    item = item if isinstance(item, dict) else text_if_parts(item)
    if isinstance(item, str) and isinstance(whole, list):
        whole = text_if_parts(whole)
    if isinstance(whole, str | dict):
        return to_text(item) in whole
    if not isinstance(whole, list):
        return Unscored(f"{names[1]} is {preview(whole)}, but `in` needs a list, a record or text", "wrong type")
    matches = [equals(item, other, (names[0], f"an item of {names[1]}")) for other in whole]
    return True in matches or next((match for match in matches if isinstance(match, Unscored)), False)


def is_not_in(item: Value, whole: Value, names: Names) -> Value:
    found = is_in(item, whole, names)
    return not found if isinstance(found, bool) else found


def look_up(whole: Value, key: Value, names: Names) -> Value:
    """`a.b`, `a["b"]` and `a[0]`."""
    found = _part_of(whole, key, names)
    if found is None and isinstance(whole, TargetList | TargetRecord) and not is_none(key):
        return Missing(f"`{to_text(key)}` of {names[0]} is null", "null")
    return found


def _part_of(whole: Value, key: Value, names: Names) -> Value:
    if isinstance(whole, Verdict) and key in VERDICT_FIELDS:
        return getattr(whole, key)
    if (absent := absence(whole := listed(whole), key)) is not PRESENT:
        return absent
    if isinstance(whole, dict):
        return field_of(whole, to_text(key), names[0])
    index = read_number(key) if isinstance(key, str) else as_number(key, names[1])
    if isinstance(whole, list | str) and isinstance(index, int | float) and index == int(index):
        if -len(whole) <= index < len(whole):
            return whole[int(index)]
        return Missing(f"{names[0]} has no item {int(index)}, since its length is {len(whole)}")
    return Missing(f"{names[0]} is {preview(whole)}, which has no field `{to_text(key)}`")


def slice_of(whole: Value, start: Value, stop: Value, name: str) -> Value:
    """`a[start:stop]`. A bound past either end stands for that end."""
    if (absent := absence(whole := listed(whole), start, stop)) is not PRESENT:
        return absent
    bounds = []
    for bound in (start, stop):
        number = read_number(bound) if isinstance(bound, str) else as_number(bound, name)
        if not (isinstance(number, int | float) and number % 1 == 0):
            return Unscored(f"a slice of {name} needs whole numbers, not {preview(bound)}", "not a number")
        bounds.append(int(number))
    if not isinstance(whole, list | str):
        return Missing(f"{name} is {preview(whole)}, but a slice needs a list or text")
    part = whole[bounds[0] : bounds[1]]
    return TargetList(part) if isinstance(whole, TargetList) else part


def field_of(record: dict[str, Value], key: str, name: str) -> Value:
    if key in record:
        return record[key]
    wanted = plain_name(key)
    alike = (value for other, value in record.items() if plain_name(other) == wanted)
    return next(alike, Missing(f"{name} has no field `{key}`"))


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
