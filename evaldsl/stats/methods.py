"""Choosing the method for a formula, from the definitions of its aggregates.

A formula has no interval if it contains `min` or `max`, or if it grows with the number of rows. A ratio of totals does
have one.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from evaldsl.stats.aggregates.definition import Interval
from evaldsl.stats.algebra import growth
from evaldsl.stats.catalog import definition_of, definitions_in
from evaldsl.stats.formula import Formula, evaluate, is_rescaling, scale_factor
from evaldsl.stats.inference.intervals import Estimate, Undefined
from evaldsl.stats.inference.observations import Observations, ObservationsByPart


def level(formula: Formula, side: ObservationsByPart) -> Estimate:
    """A formula's value for one target."""
    if not side or growth(formula) or not _can_be_resampled(formula):
        return Estimate(_value(formula, side))
    if is_rescaling(formula):
        [(part, observations)] = side.items()
        return _rescaled(_aggregate_level(observations), lambda value: evaluate(formula, {part: value}))
    from evaldsl.stats import resampled

    return resampled.level(formula, side)


def difference(formula: Formula, ours: ObservationsByPart, theirs: ObservationsByPart) -> Estimate:
    """A formula's value for one target less its value for another, on the same rows."""
    if not ours or not _can_be_resampled(formula):
        return Estimate(_value(formula, ours) - _value(formula, theirs))
    if is_rescaling(formula):
        [part] = ours
        factor = scale_factor(formula)
        return _rescaled(_aggregate_change(ours[part], theirs[part]), lambda value: factor * value)
    from evaldsl.stats import resampled

    return resampled.difference(formula, ours, theirs)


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


def _can_be_resampled(formula: Formula) -> bool:
    return all(definition.measure for definition in definitions_in(formula))


def _aggregate_level(observations: Observations) -> Estimate:
    aggregate = observations.aggregate
    method = definition_of(aggregate).interval
    if not isinstance(method, Interval):
        return method(observations)
    side = {repr(aggregate): observations}
    if method is Interval.NONE:
        return Estimate(_value(aggregate, side))
    from evaldsl.stats import resampled

    return resampled.level(aggregate, side)


def _aggregate_change(ours: Observations, theirs: Observations) -> Estimate:
    aggregate = ours.aggregate
    method = definition_of(aggregate).change
    if not isinstance(method, Interval):
        return method(ours, theirs)
    from evaldsl.stats import resampled

    return resampled.difference(aggregate, {repr(aggregate): ours}, {repr(aggregate): theirs})


def _value(formula: Formula, side: ObservationsByPart) -> float:
    """The formula's value alone. It loads numpy only if a part has no `value` of its own."""
    functions = {key: definition_of(observations.aggregate).value for key, observations in side.items()}
    if None in functions.values():
        from evaldsl.stats import resampled

        return resampled.value(formula, side)
    values = {key: function(side[key]) for key, function in functions.items() if function}
    value: float = evaluate(formula, values)
    return value


def _rescaled(found: Estimate, rescale: Callable[[float], float]) -> Estimate:
    def apply(number: float | None) -> float | None:
        if number is None:
            return None
        return rescale(number) + 0  # which turns -0.0 into 0.0

    value, low, high = apply(found.value), apply(found.low), apply(found.high)
    if rescale(1) == rescale(0):
        return Estimate(value)
    if rescale(1) < rescale(0):
        low, high = high, low
    by = {name: _rescaled(named, rescale) for name, named in found.by.items()}
    return replace(found, value=value, low=low, high=high, by=by)
