"""Choosing the method for a formula, from what the spec declares."""

import math
from collections.abc import Callable
from dataclasses import replace

from evaldsl.stats import plain, sequential
from evaldsl.stats.algebra import TOTALS, evaluate, growth, is_rescaling
from evaldsl.stats.formula import Formula, Functions
from evaldsl.stats.intervals import Estimate, Undefined
from evaldsl.stats.selection import Observations, ObservationsByPart


def level(formula: Formula, side: ObservationsByPart, functions: Functions) -> Estimate:
    """A formula's value for one target."""
    if not side or growth(formula) or _has_extreme(side):
        return Estimate(_value(formula, side, functions))
    if is_rescaling(formula):
        [(part, selection)] = side.items()
        return _mapped(_single(selection, functions), lambda value: evaluate(formula, {part: value}))
    from evaldsl.stats import resampled

    return resampled.level(formula, side, functions)


def difference(
    formula: Formula, ours: ObservationsByPart, theirs: ObservationsByPart, functions: Functions
) -> Estimate:
    """A formula's value for one target less its value for another, on the same rows."""
    if not ours or _has_extreme(ours):
        return Estimate(_value(formula, ours, functions) - _value(formula, theirs, functions))
    if is_rescaling(formula):
        [part] = ours
        slope = slope_of(formula, part)
        return _mapped(_single_change(ours[part], theirs[part], functions), lambda value: slope * value)
    from evaldsl.stats import resampled

    return resampled.difference(formula, ours, theirs, functions)


def _single(selection: Observations, functions: Functions) -> Estimate:
    aggregate = selection.aggregate
    if aggregate.function == "mean":
        return sequential.estimate_mean(selection)
    if aggregate.function in plain.PERCENTILES:
        return plain.estimate_percentile(selection)
    from evaldsl.stats import resampled

    return resampled.level(aggregate, {repr(aggregate): selection}, functions)


def _single_change(ours: Observations, theirs: Observations, functions: Functions) -> Estimate:
    aggregate = ours.aggregate
    if aggregate.function == "mean":
        return sequential.compare_means(ours, theirs)
    if aggregate.function in TOTALS:
        return plain.compare_totals(ours, theirs)
    from evaldsl.stats import resampled

    return resampled.difference(aggregate, {repr(aggregate): ours}, {repr(aggregate): theirs}, functions)


def slope_of(rescaling: Formula, part: str) -> float:
    slope: float = evaluate(rescaling, {part: 1}) - evaluate(rescaling, {part: 0})
    return slope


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


def _has_extreme(side: ObservationsByPart) -> bool:
    return any(selection.aggregate.function in ("min", "max") for selection in side.values())


def _value(formula: Formula, side: ObservationsByPart, functions: Functions) -> float:
    if all(selection.aggregate.function in plain.VALUES for selection in side.values()):
        values = {key: plain.VALUES[selection.aggregate.function](selection) for key, selection in side.items()}
        value: float = evaluate(formula, values)
        return value
    from evaldsl.stats import resampled

    return resampled.value(formula, side, functions)


def _mapped(found: Estimate, rescale: Callable[[float], float]) -> Estimate:
    value, low, high = (None if x is None else rescale(x) + 0 for x in (found.value, found.low, found.high))
    if rescale(1) == rescale(0):
        return Estimate(value)
    if rescale(1) < rescale(0):
        low, high = high, low
    by = {name: _mapped(each, rescale) for name, each in found.by.items()}
    return replace(found, value=value, low=low, high=high, by=by)
