"""Figures and changes that have no closed form. Importing this loads numpy."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from evaldsl.stats import agreement, classifiers, corrected, correlations, custom, plain, strength, summaries
from evaldsl.stats.algebra import evaluate
from evaldsl.stats.bootstrap import resample, summarise, weights_of
from evaldsl.stats.formula import Aggregate, Formula, Functions
from evaldsl.stats.intervals import ROUNDING, Ends, Estimate, Undefined, cut, rank_bounds, unseen_share, widened
from evaldsl.stats.measure import Array, Measure, numbers
from evaldsl.stats.selection import Observations, ObservationsByPart

_MEASURES: dict[str, Callable[[Observations], Measure]] = {
    "mean": summaries.mean,
    "median": summaries.percentile,
    "percentile": summaries.percentile,
    "sum": summaries.total,
    "count": summaries.total,
    "stdev": summaries.stdev,
    "precision": classifiers.classifier,
    "recall": classifiers.classifier,
    "f1": classifiers.classifier,
    "auc": classifiers.auc,
    "kappa": agreement.kappa,
    "alpha": agreement.alpha,
    "pearson": correlations.pearson,
    "spearman": correlations.spearman,
    "kendall": correlations.kendall,
    "corrected": corrected.measure,
    "strength": strength.strength,
}


@dataclass(frozen=True)
class _Part:
    """One aggregate of one target."""

    selection: Observations
    value: float
    measure: Measure | None  # None for `min` and `max`, which resampling cannot bound


@np.errstate(all="ignore")
def value(formula: Formula, side: ObservationsByPart, functions: Functions) -> float:
    return _value(formula, _parts(side, functions))


@np.errstate(all="ignore")
def level(formula: Formula, side: ObservationsByPart, functions: Functions) -> Estimate:
    if isinstance(formula, Aggregate) and formula.function == "corrected":
        return corrected.estimate_corrected(*side.values())
    if isinstance(formula, Aggregate) and formula.function == "strength":
        return Estimate(by=_strengths(*side.values()))
    parts = _parts(side, functions)
    point = _value(formula, parts)
    if obstacle := _obstacle(parts):
        return Estimate(point, note=obstacle)
    [draws] = _draws(formula, _with_rare_units(parts) or parts)
    found = summarise(point, draws, _degrees(side))
    measure = parts[repr(formula)].measure if isinstance(formula, Aggregate) else None
    return _within(found, measure.ends) if measure else found


@np.errstate(all="ignore")
def difference(
    formula: Formula, ours: ObservationsByPart, theirs: ObservationsByPart, functions: Functions
) -> Estimate:
    if isinstance(formula, Aggregate) and formula.function == "strength":
        return Estimate(by=_strength_changes(*ours.values(), *theirs.values()))
    after, before = _parts(ours, functions), _parts(theirs, functions)
    point = _minus(_value(formula, after), _value(formula, before))
    if obstacle := _obstacle(after) or _obstacle(before):
        return Estimate(point, note=obstacle)
    degrees = min(_degrees(ours), _degrees(theirs))
    found = _change(formula, point, after, before, degrees)
    rare_after, rare_before = _with_rare_units(after), _with_rare_units(before)
    if rare_after or rare_before:
        wider = _change(formula, point, rare_after or after, rare_before or before, degrees)
        found = widened(found, (wider.low, wider.high)) if found.method else replace(wider, p=found.p)
    is_clustered = any(selection.clustered for selection in ours.values())
    return replace(found, degrees=degrees) if is_clustered else found


def _change(
    formula: Formula, point: float, after: dict[str, _Part], before: dict[str, _Part], degrees: float
) -> Estimate:
    after_draws, before_draws = _draws(formula, after, before)
    found = summarise(point, after_draws - before_draws, degrees)
    if found.method or found.p is None:
        return found
    # Each resample gave the same change. Allow for a few rows, of kinds not seen, on which the sides vary apart.
    units = min(part.selection.unit_count for part in (*after.values(), *before.values()))
    apart = math.sqrt(unseen_share(units)) * (after_draws - np.roll(after_draws, 1))
    varied = summarise(point, point + apart, degrees)
    if not varied.method and (step := _step(formula, after, before)):
        varied = Estimate(point, point - step / 2, point + step / 2, "bootstrap")
    return replace(varied, p=found.p)


def _with_rare_units(parts: dict[str, _Part]) -> dict[str, _Part] | None:
    """The parts, with each bounded mean or total allowing for rare units at its ends. None if that changes nothing."""
    changed = {}
    for key, part in parts.items():
        if measure := summaries.with_rare_units(part.selection):
            changed[key] = replace(part, measure=measure)
    return parts | changed if changed else None


def _strengths(selection: Observations) -> dict[str, Estimate]:
    measure = strength.strength(selection)
    [draws] = resample([(measure, selection)])
    values = _values(measure, selection)
    return {name: _named(values[i], draws[i], selection, measure.note) for i, name in enumerate(measure.names)}


def _strength_changes(ours: Observations, theirs: Observations) -> dict[str, Estimate]:
    after, before = strength.strength(ours), strength.strength(theirs)
    if after.names != before.names:
        raise Undefined("the two sides rank different names")
    after_draws, before_draws = resample([(after, ours), (before, theirs)])
    values, draws = list(map(_minus, _values(after, ours), _values(before, theirs))), after_draws - before_draws
    return {name: _named(values[i], draws[i], ours, after.note or before.note) for i, name in enumerate(after.names)}


def _named(point: float, draws: Array, selection: Observations, note: str | None) -> Estimate:
    if selection.too_few:
        return Estimate(point, note=selection.too_few)
    degrees = selection.bootstrap_degrees
    found = summarise(point, draws, degrees)
    return replace(found, note=found.note or note, degrees=degrees if selection.clustered else None)


def _parts(side: ObservationsByPart, functions: Functions) -> dict[str, _Part]:
    return {key: _part(selection, functions) for key, selection in side.items()}


def _part(selection: Observations, functions: Functions) -> _Part:
    name = selection.aggregate.function
    if name in plain.VALUES:
        point = plain.VALUES[name](selection)
        return _Part(selection, point, _MEASURES[name](selection) if name in _MEASURES else None)
    if name not in _MEASURES:
        point = custom.call(selection, functions[name], selection.columns)
        return _Part(selection, point, custom.custom(selection, functions[name]))
    measure = _MEASURES[name](selection)
    if measure.names:
        raise Undefined(f"`{name}` gives a value for each name, so it cannot be part of a calculation")
    [point] = _values(measure, selection)
    if not math.isfinite(point):
        raise Undefined(measure.undefined)
    return _Part(selection, cut(point, measure.ends), measure)


def _values(measure: Measure, selection: Observations) -> list[float]:
    return [float(each) for each in measure.finish(measure.table(weights_of(selection))).ravel()]


def _value(formula: Formula, parts: dict[str, _Part]) -> float:
    return float(evaluate(formula, {key: part.value for key, part in parts.items()}))


def _minus(after: float, before: float) -> float:
    return 0.0 if math.isclose(after, before, rel_tol=ROUNDING) else after - before


def _obstacle(parts: dict[str, _Part]) -> str | None:
    """Why resampling would give no honest interval."""
    for part in parts.values():
        aggregate = part.selection.aggregate
        rows = len(part.selection.units)
        if aggregate.function in plain.PERCENTILES and None in rank_bounds(rows, plain.share_below(aggregate)):
            return "too few rows to give this percentile both a lower and an upper bound"
    return next((part.selection.too_few for part in parts.values() if part.selection.too_few), None)


def _draws(formula: Formula, *sides: dict[str, _Part]) -> list[Array]:
    """The formula's value in each resample, for each side."""
    draws = iter(resample([(part.measure, part.selection) for side in sides for part in side.values() if part.measure]))
    return [evaluate(formula, {key: next(draws) for key in side}) for side in sides]


def _degrees(side: ObservationsByPart) -> float:
    return min(selection.bootstrap_degrees for selection in side.values())


def _within(found: Estimate, ends: Ends) -> Estimate:
    if found.low is None or found.high is None:
        return found
    return replace(found, low=cut(found.low, ends), high=cut(found.high, ends))


def _step(formula: Formula, after: dict[str, _Part], before: dict[str, _Part]) -> float:
    """The least gap between values, for a percentile that ties hold in one place: it cannot move by less."""
    if not isinstance(formula, Aggregate) or formula.function not in plain.PERCENTILES:
        return 0.0
    values = [numbers(side[repr(formula)].selection.columns[0]) for side in (after, before)]
    gaps = np.diff(np.unique(np.concatenate(values)))
    return float(gaps.min()) if len(gaps) else 0.0
