"""Questions about a formula, which the definitions of its aggregates answer."""

import math
from dataclasses import replace

from evaldsl.stats.catalog import definition_of
from evaldsl.stats.formula import Aggregate, Arithmetic, Column, Formula, Frame, evaluate, field_column, parts_of


def is_plain_mean(formula: Formula) -> bool:
    """Whether it is the mean of one column over the rows, and nothing more."""
    if not isinstance(formula, Aggregate):
        return False
    definition = definition_of(formula)
    return definition.is_mean and not definition.counting.has_tries


def field_formulas(formula: Formula, frame: Frame) -> dict[str, Formula]:
    """For the mean of a score that has fields, the mean of each field."""
    if not (isinstance(formula, Aggregate) and is_plain_mean(formula)):
        return {}
    whole = formula.columns[0]
    prefix = field_column(whole.name, "")
    formulas: dict[str, Formula] = {}
    for name in frame.columns:
        if name.startswith(prefix):
            field = name.removeprefix(prefix)
            formulas[field] = replace(formula, columns=(whole.of_field(field),))
    return formulas


def has_total(formula: Formula) -> bool:
    return any(definition_of(part).is_total for part in parts_of(formula).values())


def is_constant(formula: Formula) -> bool:
    """Whether its aggregates cancel out, as in `count() / count()`."""
    parts = parts_of(formula)
    try:
        # Unrelated values, on which only a formula that ignores them can agree.
        first, second = (
            evaluate(formula, {key: math.log(start + place) for place, key in enumerate(parts)}) for start in (2, 7.5)
        )
    except (ZeroDivisionError, OverflowError):
        return False
    return bool(math.isclose(first, second, rel_tol=1e-14))


def growth(formula: Formula) -> int:
    """The power of the number of rows that the result grows with: 1 for a total, 0 for a ratio of totals."""
    if not isinstance(formula, Arithmetic):
        return int(isinstance(formula, Aggregate) and definition_of(formula).is_total)
    left, right = growth(formula.left), growth(formula.right)
    if formula.operator == "*":
        return left + right
    if formula.operator == "/":
        return left - right
    return max(left, right)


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
    if not definition_of(aggregate).rises:
        return None
    if aggregate.columns:
        return {aggregate.columns[0]: 1}
    if aggregate.where:  # one that reads no column counts the rows, and so rises with its `where`
        return {Column(aggregate.where, "truth", 0, 1): 1}
    return {}


def _sign_of(factor: Formula) -> int:
    """The sign of a formula that reads no column, and so is made of numbers and `count()`."""
    try:
        value = evaluate(factor, dict.fromkeys(parts_of(factor), 1e9))
    except ZeroDivisionError:
        return 1
    return -1 if value < 0 else 1


def _scaled(slopes: dict[Column, int], sign: int) -> dict[Column, int]:
    return {column: slope * sign for column, slope in slopes.items()}


def _joined(left: dict[Column, int], right: dict[Column, int]) -> dict[Column, int] | None:
    if any(left[column] != right[column] for column in left.keys() & right.keys()):
        return None
    return left | right
