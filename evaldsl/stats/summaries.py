"""The plain aggregates as measures, for when they must be resampled."""

import numpy as np

from evaldsl.stats.formula import Column
from evaldsl.stats.measure import Array, Measure, numbers, ranked
from evaldsl.stats.plain import bounds_of, share_below
from evaldsl.stats.selection import Observations

PHANTOM = 0.5  # the mean weight of each end of a range, in rows


def mean(selection: Observations) -> Measure:
    return _mean(selection, _discrete_ends(selection.aggregate.columns[0]), PHANTOM)


def total(selection: Observations) -> Measure:
    columns = selection.aggregate.columns
    return _total(selection, _discrete_ends(columns[0]) if columns else (), PHANTOM)


def with_rare_units(selection: Observations) -> Measure | None:
    """A bounded mean or total with half a row or cluster at each end. None if its usual measure has that already."""
    aggregate, values = selection.aggregate, selection.columns[0]
    if aggregate.function not in ("mean", "sum", "count") or not aggregate.columns or not values:
        return None
    bounds = bounds_of(aggregate.columns[0], values)
    if bounds is None or (_discrete_ends(aggregate.columns[0]) and not selection.clustered):
        return None
    measure = _mean if aggregate.function == "mean" else _total
    return measure(selection, bounds, PHANTOM * len(values) / selection.unit_count)


def _mean(selection: Observations, ends: tuple[float, ...], weight: float) -> Measure:
    values = numbers(selection.columns[0], ends)
    return Measure(2, [(0, values), (1, 1.0)], lambda table: table[0] / table[1], [weight] * len(ends))


def _total(selection: Observations, ends: tuple[float, ...], weight: float) -> Measure:
    """The number of real rows times the mean, so that phantoms cannot make a count exceed the rows."""
    values = numbers(selection.columns[0], ends)
    real = np.arange(len(values)) < len(selection.units)

    def finish(table: Array) -> Array:
        return np.where(table[2] > 0, table[2] * table[0] / table[1], 0)

    return Measure(3, [(0, values), (1, 1.0), (2, real)], finish, [weight] * len(ends))


def stdev(selection: Observations) -> Measure:
    values = numbers(selection.columns[0])
    centre = float(values.mean())
    # A sample seldom holds the far values that a spread depends on, so the phantoms lie twice as far out as any seen.
    ends = _discrete_ends(selection.aggregate.columns[0]) or (2 * values.min() - centre, 2 * values.max() - centre)
    values = np.concatenate([values, ends]) - centre

    def finish(table: Array) -> Array:
        rows, first, second = table
        deviation: Array = np.sqrt(np.maximum(second - first * first / rows, 0) / (rows - 1))
        return deviation

    return Measure(3, [(0, 1.0), (1, values), (2, values * values)], finish, [0.15, 0.15], ends=(0, None))


def percentile(selection: Observations) -> Measure:
    distinct, places = ranked(numbers(selection.columns[0]))
    share = share_below(selection.aggregate)

    def finish(counts: Array) -> Array:
        reached = counts.cumsum(0)
        whole, part = np.divmod((reached[-1] - 1) * share, 1)
        below, above = (distinct[(reached > rank).argmax(0)] for rank in (whole, whole + (part > 0)))
        return np.where(reached[-1] > 0, below + part * (above - below), np.nan)

    return Measure(len(distinct), [(places, 1.0)], finish)


def _discrete_ends(column: Column) -> tuple[float, ...]:
    """The ends of a scale of points. Any row may land on one, which cannot be said of a range of real numbers."""
    if column.low is None or column.high is None or not (column.points or column.kind in ("truth", "share")):
        return ()
    return column.low, column.high
