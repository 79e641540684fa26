"""Functions that sum up one row's list."""

import math
from collections.abc import Callable

from evaldsl.core.values import Missing, TargetList, Unscored, Value, failure_in, first_missing
from evaldsl.functions.declaring import Group, needed_number

group = Group("lists")


@group.declare
def mean(items: list[Value]) -> float | Missing | None:
    """The mean of the items, leaving out `none`. `mean([1, none, 0])` is `0.5`, and `mean([])` is `none`."""
    return _reduced("mean", items, lambda numbers: math.fsum(numbers) / len(numbers))


@group.declare
def sum_(items: list[Value]) -> float | Missing | None:
    """The sum of the items, leaving out `none`. `sum([2, none, true])` is `3`, and `sum([])` is `0`."""
    return _reduced("sum", items, _total, empty=0)


def _total(numbers: list[float]) -> float:
    if all(isinstance(number, int) for number in numbers):
        return sum(numbers)
    return math.fsum(numbers)


@group.declare
def min_(items: list[Value]) -> float | Missing | None:
    """The smallest of the items, leaving out `none`. `min([3, 2])` is `2`, and `min([])` is `none`."""
    return _reduced("min", items, min)


@group.declare
def max_(items: list[Value]) -> float | Missing | None:
    """The largest of the items, leaving out `none`. `max([3, 2])` is `3`, and `max([])` is `none`."""
    return _reduced("max", items, max)


@group.declare
def any_(items: list[Value]) -> bool | Unscored | None:
    """Whether at least one item is true, leaving out `none`. `any([false, true])` is `true`, and `any([])` is `false`.

    A missing item counts as false. If every item is `none`, the result is `none`.
    """
    return decided(True, _numbers("any", items), items)


@group.declare
def all_(items: list[Value]) -> bool | Unscored | None:
    """Whether every item is true, leaving out `none`. `all([false, none])` is `false`, and `all([])` is `true`.

    A missing item counts as false. If every item is `none`, the result is `none`.
    """
    return decided(False, _numbers("all", items), items)


def decided(decisive: bool, truths: list[Value], items: list[Value]) -> bool | Unscored | None:
    """Compute `any` if a true item is `decisive`, and `all` if a false one is.

    `truths` are those of the items that are not `none`.
    """
    if items and not truths:
        return None
    checked = [truth.in_check() if isinstance(truth, Missing) else bool(truth) for truth in truths]
    if decisive in checked:
        return decisive
    if failure := failure_in(checked):
        return failure
    return not decisive


def _numbers(function: str, items: list[Value]) -> list[Value]:
    name = f"an item given to `{function}`"
    return [needed_number(item, name) for item in items if item is not None]


def _reduced(
    function: str, items: list[Value], reduce: Callable[[list[float]], float], empty: float | None = None
) -> float | Missing | None:
    numbers = _numbers(function, items)
    if missing := first_missing(numbers):
        return missing
    if empty is None and isinstance(items, TargetList):
        return Missing(
            f"`{function}` got an empty list from the target; to skip such rows, write `… if items else none`"
        )
    if not numbers:
        return empty
    return reduce(numbers)
