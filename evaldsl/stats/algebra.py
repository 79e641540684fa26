"""Questions about a formula's shape, and its arithmetic."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from evaldsl.stats.formula import Aggregate, Arithmetic, Formula

TOTALS = ("sum", "count")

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
