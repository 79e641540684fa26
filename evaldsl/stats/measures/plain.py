"""The plain aggregates as measures, for when they must be resampled."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from evaldsl.stats.formula import Column
from evaldsl.stats.inference.means import bounds_of
from evaldsl.stats.inference.measure import Array, Measure, numbers, ranked
from evaldsl.stats.inference.observations import Observations
from evaldsl.stats.inference.percentiles import TOO_FEW_ROWS, rank_bounds

PHANTOM = 0.5  # the mean weight of each end of a range, in rows


def mean(observations: Observations) -> Measure:
    measure = _mean(observations, _discrete_ends(observations.aggregate.columns[0]), PHANTOM)
    return replace(measure, with_rare_units=partial(_with_rare_units, _mean, observations))


def total(observations: Observations) -> Measure:
    if not observations.aggregate.columns:
        return _total(observations, (), PHANTOM)
    column, values = observations.aggregate.columns[0], observations.values
    if len(set(values)) > 1 and bounds_of(column, values) is None:
        # In a weighted share, one heavy row that fails matters most, and a sample may well have none.
        ends = min(*values, 0), max(*values, 0)
        return _total(observations, ends, PHANTOM * len(values) / observations.unit_count)
    measure = _total(observations, _discrete_ends(column), PHANTOM)
    return replace(measure, with_rare_units=partial(_with_rare_units, _total, observations))


def _with_rare_units(
    measure_with: Callable[[Observations, tuple[float, ...], float], Measure], observations: Observations
) -> Measure | None:
    """A bounded mean or total with half a row or cluster at each end. None if its usual measure has that already."""
    values = observations.values
    if not values:
        return None
    column = observations.aggregate.columns[0]
    bounds = bounds_of(column, values)
    if bounds is None or (_discrete_ends(column) and not observations.clustered):
        return None
    return measure_with(observations, bounds, PHANTOM * len(values) / observations.unit_count)


def _mean(observations: Observations, ends: tuple[float, ...], weight: float) -> Measure:
    values = numbers(observations.values, ends)
    return Measure(2, [(0, values), (1, 1.0)], lambda table: table[0] / table[1], [weight] * len(ends))


def _total(observations: Observations, ends: tuple[float, ...], weight: float) -> Measure:
    """The number of real rows times the mean, so that phantoms cannot make a count exceed the rows."""
    values = numbers(observations.values, ends)
    real = np.arange(len(values)) < len(observations.units)

    def finish(table: Array) -> Array:
        return np.where(table[2] > 0, table[2] * table[0] / table[1], 0)

    return Measure(3, [(0, values), (1, 1.0), (2, real)], finish, [weight] * len(ends))


def stdev(observations: Observations) -> Measure:
    values = numbers(observations.values)
    centre = float(values.mean())
    ends = _discrete_ends(observations.aggregate.columns[0])
    if not ends:
        # A sample seldom holds the far values that a spread depends on, so phantoms lie twice as far out as any seen.
        ends = 2 * values.min() - centre, 2 * values.max() - centre
    values = np.concatenate([values, ends]) - centre

    def finish(table: Array) -> Array:
        rows, first, second = table
        deviation: Array = np.sqrt(np.maximum(second - first * first / rows, 0) / (rows - 1))
        return deviation

    return Measure(3, [(0, 1.0), (1, values), (2, values * values)], finish, [0.15, 0.15], ends=(0, None))


def percentile(observations: Observations, share: float) -> Measure:
    distinct, places = ranked(numbers(observations.values))

    def finish(counts: Array) -> Array:
        reached = counts.cumsum(0)
        whole, part = np.divmod((reached[-1] - 1) * share, 1)
        below = distinct[(reached > whole).argmax(0)]
        above = distinct[(reached > whole + np.ceil(part)).argmax(0)]
        return np.where(reached[-1] > 0, below + part * (above - below), np.nan)

    obstacle = None
    if None in rank_bounds(len(observations.rows.units), share):
        obstacle = TOO_FEW_ROWS
    return Measure(len(distinct), [(places, 1.0)], finish, obstacle=obstacle, steps=distinct)


def _discrete_ends(column: Column) -> tuple[float, ...]:
    """The ends of a scale of points. Any row may land on one, which cannot be said of a range of real numbers."""
    if column.low is None or column.high is None or not (column.points or column.kind in ("truth", "share")):
        return ()
    return column.low, column.high
