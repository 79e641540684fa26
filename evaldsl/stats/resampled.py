"""Figures and changes that have no closed form. Importing this loads numpy.

If every resample gives the same change, the interval allows for an unseen share of rows that vary independently. For a
tied percentile, it allows for half the smallest gap between values.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from evaldsl.stats.catalog import definition_of
from evaldsl.stats.formula import Aggregate, Formula, evaluate
from evaldsl.stats.inference.bootstrap import observed_values, percentile_interval, resample
from evaldsl.stats.inference.intervals import Ends, Estimate, Undefined, cut, minus, unseen_share, widened
from evaldsl.stats.inference.measure import Array, Measure
from evaldsl.stats.inference.observations import Observations, ObservationsByPart


@dataclass(frozen=True)
class _Part:
    """One aggregate of one target."""

    observations: Observations
    value: float
    measure: Measure


@np.errstate(all="ignore")
def value(formula: Formula, side: ObservationsByPart) -> float:
    values = {}
    for key, observations in side.items():
        own_value = definition_of(observations.aggregate).value
        values[key] = own_value(observations) if own_value else _part(observations).value
    return float(evaluate(formula, values))


@np.errstate(all="ignore")
def level(formula: Formula, side: ObservationsByPart) -> Estimate:
    parts = _parts(side)
    point = _value(formula, parts)
    if obstacle := _obstacle(parts):
        return Estimate(point, note=obstacle)
    [draws] = _draws(formula, _with_rare_units(parts) or parts)
    found = percentile_interval(point, draws, _degrees(side))
    if isinstance(formula, Aggregate):
        return _within(found, parts[repr(formula)].measure.ends)
    return found


@np.errstate(all="ignore")
def difference(formula: Formula, ours: ObservationsByPart, theirs: ObservationsByPart) -> Estimate:
    after, before = _parts(ours), _parts(theirs)
    point = minus(_value(formula, after), _value(formula, before))
    if obstacle := _obstacle(after) or _obstacle(before):
        return Estimate(point, note=obstacle)
    degrees = min(_degrees(ours), _degrees(theirs))
    found = _change(formula, point, after, before, degrees)
    rare_after, rare_before = _with_rare_units(after), _with_rare_units(before)
    if rare_after or rare_before:
        wider = _change(formula, point, rare_after or after, rare_before or before, degrees)
        found = widened(found, (wider.low, wider.high)) if found.method else replace(wider, p=found.p)
    if any(observations.clustered for observations in ours.values()):
        return replace(found, degrees=degrees)
    return found


def _change(
    formula: Formula, point: float, after: dict[str, _Part], before: dict[str, _Part], degrees: float
) -> Estimate:
    after_draws, before_draws = _draws(formula, after, before)
    found = percentile_interval(point, after_draws - before_draws, degrees)
    if found.method or found.p is None:
        return found
    # Each resample gave the same change. Allow for a few rows, of kinds not seen, on which the sides vary apart.
    units = min(part.observations.unit_count for part in (*after.values(), *before.values()))
    apart = math.sqrt(unseen_share(units)) * (after_draws - np.roll(after_draws, 1))
    varied = percentile_interval(point, point + apart, degrees)
    if not varied.method:
        step = _least_step(formula, after, before)
        if step:
            varied = Estimate(point, point - step / 2, point + step / 2, "bootstrap")
    return replace(varied, p=found.p)


def _with_rare_units(parts: dict[str, _Part]) -> dict[str, _Part] | None:
    """The parts, with each bounded mean or total allowing for rare units at its ends. None if that changes nothing."""
    changed = {}
    for key, part in parts.items():
        if measure := part.measure.with_rare_units():
            changed[key] = replace(part, measure=measure)
    if not changed:
        return None
    return parts | changed


def _parts(side: ObservationsByPart) -> dict[str, _Part]:
    return {key: _part(observations) for key, observations in side.items()}


def _part(observations: Observations) -> _Part:
    definition = definition_of(observations.aggregate)
    assert definition.measure
    if definition.value:
        return _Part(observations, definition.value(observations), definition.measure(observations))
    measure = definition.measure(observations)
    if definition.is_by_name:
        raise Undefined(f"`{definition.name}` gives a value for each name, so it cannot be part of a calculation")
    [point] = observed_values(measure, observations)
    if not math.isfinite(point):
        raise Undefined(measure.undefined)
    return _Part(observations, cut(point, measure.ends), measure)


def _value(formula: Formula, parts: dict[str, _Part]) -> float:
    return float(evaluate(formula, {key: part.value for key, part in parts.items()}))


def _obstacle(parts: dict[str, _Part]) -> str | None:
    """Why resampling would give no honest interval."""
    for part in parts.values():
        if part.measure.obstacle:
            return part.measure.obstacle
    for part in parts.values():
        if part.observations.too_few:
            return part.observations.too_few
    return None


def _draws(formula: Formula, *sides: dict[str, _Part]) -> list[Array]:
    """The formula's value in each resample, for each side."""
    measures = []
    for side in sides:
        measures += [(part.measure, part.observations) for part in side.values()]
    draws = iter(resample(measures))
    return [evaluate(formula, {key: next(draws) for key in side}) for side in sides]


def _degrees(side: ObservationsByPart) -> float:
    return min(observations.bootstrap_degrees for observations in side.values())


def _within(found: Estimate, ends: Ends) -> Estimate:
    if found.low is None or found.high is None:
        return found
    return replace(found, low=cut(found.low, ends), high=cut(found.high, ends))


def _least_step(formula: Formula, after: dict[str, _Part], before: dict[str, _Part]) -> float:
    """The least gap between values, for an aggregate that ties hold in one place: it cannot move by less."""
    if not isinstance(formula, Aggregate):
        return 0.0
    ours, theirs = after[repr(formula)].measure.steps, before[repr(formula)].measure.steps
    if ours is None or theirs is None:
        return 0.0
    gaps = np.diff(np.union1d(ours, theirs))
    return float(gaps.min()) if len(gaps) else 0.0
