"""Choosing the method for a formula, from what the spec declares."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from evaldsl.stats import plain
from evaldsl.stats.algebra import evaluate, growth, is_rescaling
from evaldsl.stats.formula import Formula
from evaldsl.stats.intervals import Estimate, Undefined
from evaldsl.stats.selection import Selection

Functions: TypeAlias = Mapping[str, Callable[..., Any]]
Side: TypeAlias = Mapping[str, Selection]  # one target's observations for each part of a formula

_CLOSED_FORMS: dict[str, Callable[[Selection], Estimate]] = {
    "mean": plain.estimate_mean,
    "median": plain.estimate_percentile,
    "percentile": plain.estimate_percentile,
}


def level(formula: Formula, side: Side, functions: Functions) -> Estimate:
    """A formula's value for one target."""
    if is_rescaling(formula):
        [(part, selection)] = side.items()
        if closed_form := _CLOSED_FORMS.get(selection.aggregate.function):
            return _mapped(closed_form(selection), lambda value: evaluate(formula, {part: value}))
    return Estimate(evaluate(formula, {k: plain.VALUES[s.aggregate.function](s) for k, s in side.items()}))


def difference(formula: Formula, ours: Side, theirs: Side, functions: Functions) -> Estimate:
    """A formula's value for one target less its value for another, on the same rows."""
    if is_rescaling(formula):
        [(part, selection)] = ours.items()
        if selection.aggregate.function == "mean":
            slope = slope_of(formula, part)
            return _mapped(plain.compare_means(selection, theirs[part]), lambda value: slope * value)
    return Estimate(level(formula, ours, functions).value - level(formula, theirs, functions).value)


def slope_of(rescaling: Formula, part: str) -> float:
    return float(evaluate(rescaling, {part: 1}) - evaluate(rescaling, {part: 0}))


def guarded(compute: Callable[[], Estimate]) -> Estimate:
    """The estimate or, where there is none, a note of why."""
    try:
        found = compute()
    except Undefined as reason:
        return Estimate(note=str(reason))
    except ZeroDivisionError:
        return Estimate(note="the metric divides by zero")
    except OverflowError:
        found = Estimate(math.inf)
    if all(math.isfinite(number or 0) for number in (found.value, found.low, found.high)):
        return found
    return Estimate(note="the values are too large to compute with")


def _mapped(found: Estimate, rescale: Callable[[float], float]) -> Estimate:
    value, low, high = (None if x is None else rescale(x) + 0 for x in (found.value, found.low, found.high))
    if rescale(1) == rescale(0):
        return Estimate(value)
    if rescale(1) < rescale(0):
        low, high = high, low
    return replace(found, value=value, low=low, high=high)
