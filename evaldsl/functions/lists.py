"""Functions that sum up one row's list."""

import math
from collections.abc import Callable

from evaldsl.functions.declaring import Group, needed_number
from evaldsl.values import Missing, Value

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
    return sum(numbers) if all(isinstance(number, int) for number in numbers) else math.fsum(numbers)


@group.declare
def min_(items: list[Value]) -> float | Missing | None:
    """The least of the items, leaving out `none`. `min([3, 2])` is `2`, and `min([])` is `none`."""
    return _reduced("min", items, min)


@group.declare
def max_(items: list[Value]) -> float | Missing | None:
    """The greatest of the items, leaving out `none`. `max([3, 2])` is `3`, and `max([])` is `none`."""
    return _reduced("max", items, max)


@group.declare
def any_(items: list[Value]) -> bool | None:
    """Whether at least one item is true. `any([false, true])` is `true`, and `any([])` is `false`.

    A missing item is false, and an item that is `none` makes the result `none`.
    """
    return None if None in items else any(_truths("any", items))


@group.declare
def all_(items: list[Value]) -> bool | None:
    """Whether every item is true. `all([false, true])` is `false`, and `all([])` is `true`.

    A missing item is false, and an item that is `none` makes the result `none`.
    """
    return None if None in items else all(_truths("all", items))


def _numbers(function: str, items: list[Value]) -> list[Value]:
    name = f"an item given to `{function}`"
    return [needed_number(item, name) for item in items if item is not None]


def _truths(function: str, items: list[Value]) -> list[bool]:
    return [not isinstance(number, Missing) and bool(number) for number in _numbers(function, items)]


def _reduced(
    function: str, items: list[Value], reduce: Callable[[list[float]], float], empty: float | None = None
) -> float | Missing | None:
    numbers = _numbers(function, items)
    if missing := next((number for number in numbers if isinstance(number, Missing)), None):
        return missing
    return reduce(numbers) if numbers else empty
