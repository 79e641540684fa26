"""Questions about a formula's shape, and its arithmetic."""

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from evaldsl.stats.formula import Aggregate, Arithmetic, Column, Formula

TOTALS = ("sum", "count")
# The aggregates that rise with their first column.
_RISING = ("mean", "median", "percentile", "sum", "min", "max", "count", "pass_any", "pass_all", "corrected")

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


def parts_of(formula: Formula) -> dict[str, Aggregate]:
    """The formula's aggregates by their repr, so that one that stands twice is computed and resampled once."""
    if isinstance(formula, Arithmetic):
        return parts_of(formula.left) | parts_of(formula.right)
    return {repr(formula): formula} if isinstance(formula, Aggregate) else {}


def evaluate(formula: Formula, values: Mapping[str, Any]) -> Any:
    """The formula's result, given a number or an array for each of its parts."""
    if isinstance(formula, Arithmetic):
        return _OPERATORS[formula.operator](evaluate(formula.left, values), evaluate(formula.right, values))
    return values[repr(formula)] if isinstance(formula, Aggregate) else formula


def is_rescaling(formula: Formula) -> bool:
    """Whether it only shifts and scales one aggregate, as `100 * (1 - mean(x))` does, whose interval it can keep."""
    if not isinstance(formula, Arithmetic):
        return isinstance(formula, Aggregate)
    if not parts_of(formula.right):
        return is_rescaling(formula.left)
    return formula.operator != "/" and not parts_of(formula.left) and is_rescaling(formula.right)


def growth(formula: Formula) -> int:
    """The power of the number of rows that the result grows with: 1 for a total, 0 for a ratio of totals."""
    if not isinstance(formula, Arithmetic):
        return int(isinstance(formula, Aggregate) and formula.function in TOTALS)
    left, right = growth(formula.left), growth(formula.right)
    return {"*": left + right, "/": left - right}.get(formula.operator, max(left, right))


def slopes_of(formula: Formula) -> dict[Column, int] | None:
    """For each column, whether the formula rises (1) or falls (-1) with it. None if that depends on the values."""
    if isinstance(formula, Aggregate):
        return _aggregate_slopes(formula)
    if not isinstance(formula, Arithmetic):
        return {}
    left, right = slopes_of(formula.left), slopes_of(formula.right)
    if left is None or right is None:
        return None
    if formula.operator == "+":
        return _joined(left, right)
    if formula.operator == "-":
        return _joined(left, _scaled(right, -1))
    if not right:
        return _scaled(left, _sign_of(formula.right))
    if not left and formula.operator == "*":
        return _scaled(right, _sign_of(formula.left))
    return None


def _aggregate_slopes(aggregate: Aggregate) -> dict[Column, int] | None:
    if aggregate.function not in _RISING:
        return None
    if aggregate.columns:
        return {aggregate.columns[0]: 1}
    # This is `count()`, which rises with its `where` if it has one.
    return {Column(aggregate.where, "truth", 0, 1): 1} if aggregate.where else {}


def _sign_of(factor: Formula) -> int:
    """The sign of a formula that reads no column, and so is made of numbers and `count()`."""
    with suppress(ZeroDivisionError):
        if evaluate(factor, dict.fromkeys(parts_of(factor), 1e9)) < 0:
            return -1
    return 1


def _scaled(slopes: dict[Column, int], sign: int) -> dict[Column, int]:
    return {column: slope * sign for column, slope in slopes.items()}


def _joined(left: dict[Column, int], right: dict[Column, int]) -> dict[Column, int] | None:
    if any(left[column] != right[column] for column in left.keys() & right.keys()):
        return None
    return left | right
