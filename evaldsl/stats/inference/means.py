"""The interval of a mean, and the change in a mean or a total. None of them needs resampling.

After n units, a kind of result that was never seen may still have a share of q = z² / (n + z²), where z is the normal
critical value. At n = 20, q is 16%. That gives the interval where the units show no spread:

- If all values are equal, it extends as far as the mean would move if a share q of rows were at either end of the
  range. Without a known range, there is no interval.
- If no row moved in a change, it allows for a share q of rows that move to an end of the range, or across the values
  if there is none. p is 1.
- If every row moved by d, it is at least d ± 2qd, and p comes from the sign test.

In the change of a total, a row that `where` excludes on one side counts as 0 on that side.
"""

import math
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from evaldsl.stats.formula import Column
from evaldsl.stats.inference import intervals
from evaldsl.stats.inference.distributions import ALPHA
from evaldsl.stats.inference.intervals import Bounds, Ends, Estimate
from evaldsl.stats.inference.observations import Observations

WIDENED_T = "widened t"


def bounds_of(column: Column, *sides: Sequence[float]) -> Bounds | None:
    """The ends that a column's values lie between, if the spec declares them or the values look like a 0..1 score."""
    lowest, highest = min(map(min, sides)), max(map(max, sides))
    if column.low is not None and column.high is not None:
        if column.low >= column.high:
            return None
        return min(column.low, lowest), max(column.high, highest)
    if lowest < 0 or highest > 1 or column.has_penalties or column.seen == "beyond 0 to 1":
        return None
    # Costs and times may lie in 0..1 too. But costs are far below 1, and a time is declared as an amount from 0.
    if highest == 1 or (column.low is None and highest > 0.5):
        return 0, 1
    return None


def estimate_mean(observations: Observations, alpha: float = ALPHA) -> Estimate:
    values = observations.values
    column = observations.aggregate.columns[0]
    value = intervals.mean(values)
    if observations.too_few:
        return Estimate(value, note=observations.too_few)
    bounds = bounds_of(column, values)
    if bounds is None:
        ends = column.low, column.high
        return intervals.t_interval(values, observations.clusters, observations.unit_count, ends, alpha)
    if bounds == (0, 1) and not observations.clustered and all(each in (0, 1) for each in values):
        return Estimate(value, *intervals.wilson(value, len(values), alpha), "wilson")
    from evaldsl.stats.inference import bounded

    method = "clustered wilson" if observations.clustered else "wilson"
    note = intervals.NO_SPREAD if min(values) == max(values) else None
    return Estimate(value, *bounded.interval(values, observations.clusters, bounds, alpha), method, note)


def compare_means(ours: Observations, theirs: Observations, alpha: float = ALPHA) -> Estimate:
    after, before = ours.values, theirs.values
    if ours.too_few:
        return Estimate(intervals.mean(after) - intervals.mean(before), note=ours.too_few)
    column = ours.aggregate.columns[0]
    may_be_share = not column.has_penalties and column.low in (None, 0) and column.high in (None, 1)
    if may_be_share and not ours.clustered and {*after, *before} <= {0, 1}:
        return intervals.mcnemar(*rose_and_fell(ours, theirs), len(after), alpha)
    differences = list(map(operator.sub, after, before))
    bounds = bounds_of(column, after, before)
    if bounds is None:
        spread = max(after) - min(after)
        found = _paired_t(differences, ours, (None, None), (-spread, spread), alpha)
    else:
        found = _bounded_change(differences, ours, theirs, bounds, alpha)
    if not ours.clustered:
        return found
    return replace(found, degrees=intervals.cluster_degrees(Counter(ours.units).values()))


def _bounded_change(
    differences: list[float], ours: Observations, theirs: Observations, bounds: Bounds, alpha: float
) -> Estimate:
    """The paired t test, with its interval widened for rare units that move to an end of the range."""
    from evaldsl.stats.inference import bounded

    span = bounds[1] - bounds[0]
    moves = _possible_moves(_unit_means(ours), _unit_means(theirs), bounds)
    found = _paired_t(differences, ours, (-span, span), moves, alpha)
    found = intervals.widened(found, bounded.interval(differences, ours.clusters, moves, alpha), alpha)
    if found.method == "wilson":
        return found
    return replace(found, method=WIDENED_T)


def _paired_t(differences: list[float], ours: Observations, ends: Ends, moves: Bounds, alpha: float) -> Estimate:
    """The t test and its interval within the ends. `moves` is how far a rare unit might move if none was seen to."""
    rounding = intervals.ROUNDING * max(map(abs, ours.values))
    if max(differences) - min(differences) > rounding:
        return intervals.t_interval(differences, ours.clusters, ours.unit_count, ends, alpha)
    shift, limits = 0.0, moves
    if abs(differences[0]) > rounding:  # every row moved alike, and a rare one might move as far the other way
        shift = intervals.mean(differences)
        limits = intervals.cut(shift - 2 * abs(shift), ends), intervals.cut(shift + 2 * abs(shift), ends)
    found = intervals.without_spread(shift, ours.unit_count, limits, alpha)
    return replace(found, note=f"in the change, {found.note}")


def _unit_means(observations: Observations) -> list[float]:
    """Each row's value or, with clusters, the mean of its cluster."""
    if not observations.clustered:
        return observations.values
    sizes = Counter(observations.units)
    totals = intervals.totals_by(observations.units, observations.values)
    return [totals[unit] / sizes[unit] for unit in observations.units]


def _possible_moves(after: list[float], before: list[float], bounds: Bounds) -> Bounds:
    """How far a rare unit could fall and rise, if one side were at an end of the range and the other as usual."""
    differences = list(map(operator.sub, after, before))
    low, high = bounds
    fall = max(_usual_distance(before, low), _usual_distance(after, high), -min(differences))
    rise = max(_usual_distance(after, low), _usual_distance(before, high), max(differences))
    return -fall, rise


def _usual_distance(values: list[float], end: float) -> float:
    """The mean distance from an end, weighted by itself so that rows already at that end do not shorten it."""
    distances = [abs(value - end) for value in values]
    total = math.fsum(distances)
    if not total:
        return 0.0
    return math.fsum(map(operator.mul, distances, distances)) / total


def compare_totals(
    ours: Observations, theirs: Observations, total: Callable[[Observations], float], column: Column
) -> Estimate:
    """The change in a total: the mean change of a row, or of a cluster, times their number.

    `column` says what one row may add to the total.
    """
    value = total(ours) - total(theirs)
    if not (ours.units or theirs.units):
        return Estimate(value, note="neither side has a row to count")
    after, before = _declared_as(column, ours), _declared_as(column, theirs)
    if ours.aggregate.where:
        after, before = _unit_totals(after, before)
    found = compare_means(after, before)
    if found.low is None or found.high is None:
        return replace(found, value=value)
    units = len(after.units)
    return replace(found, value=value, low=found.low * units, high=found.high * units)


def _declared_as(column: Column, observations: Observations) -> Observations:
    return replace(observations, aggregate=replace(observations.aggregate, columns=(column,)))


def _unit_totals(ours: Observations, theirs: Observations) -> tuple[Observations, Observations]:
    """Each row's or cluster's total on both sides, where `where` may have left out different rows.

    One that it leaves out on both is a zero. Without those, the interval would not allow for how many it lets in.
    """
    units = list(dict.fromkeys(ours.units + theirs.units))
    column = Column("total", "number")
    if bounds := bounds_of(ours.aggregate.columns[0], ours.values + theirs.values):
        size = max(len(ours.units), len(theirs.units), len(units)) / len(units)
        column = replace(column, low=size * min(bounds[0], 0), high=size * max(bounds[1], 0))
    units += [f"\0{number}" for number in range(min(ours.all_units, theirs.all_units) - len(units))]

    def totalled(side: Observations) -> Observations:
        totals = intervals.totals_by(side.units, side.values)
        cells = [totals[unit] for unit in units]
        return replace(_declared_as(column, side), columns=[cells], units=units)

    return totalled(ours), totalled(theirs)


def rose_and_fell(ours: Observations, theirs: Observations) -> tuple[int, int]:
    after, before = ours.values, theirs.values
    return sum(map(operator.gt, after, before)), sum(map(operator.lt, after, before))
