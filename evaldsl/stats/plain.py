"""The plain aggregates and the change in a mean, which need no resampling."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from evaldsl.stats import intervals
from evaldsl.stats.distributions import ALPHA
from evaldsl.stats.formula import Aggregate, Column
from evaldsl.stats.intervals import Bounds, Ends, Estimate, Undefined
from evaldsl.stats.selection import Observations

PERCENTILES = ("median", "percentile")
WIDENED_T = "widened t"


def share_below(aggregate: Aggregate) -> float:
    return float(aggregate.options["rank"] / 100) if aggregate.function == "percentile" else 0.5


def _stdev(selection: Observations) -> float:
    values = selection.columns[0]
    if len(values) < 2:
        raise Undefined("a standard deviation needs more than one row")
    return intervals.standard_error(values, None) * math.sqrt(len(values))


def _count(selection: Observations) -> float:
    total = math.fsum(selection.columns[0])
    return int(total) if total.is_integer() else total


def _percentile(selection: Observations) -> float:
    return intervals.percentile(sorted(selection.columns[0]), share_below(selection.aggregate))


VALUES: dict[str, Callable[[Observations], float]] = {
    "mean": lambda selection: intervals.mean(selection.columns[0]),
    "median": _percentile,
    "percentile": _percentile,
    "sum": lambda selection: math.fsum(selection.columns[0]),
    "min": lambda selection: float(min(selection.columns[0])),
    "max": lambda selection: float(max(selection.columns[0])),
    "stdev": _stdev,
    "count": _count,
}


def bounds_of(column: Column, *sides: Sequence[float]) -> Bounds | None:
    """The ends that a column's values lie between, if the spec declares them or the values look like a 0..1 score."""
    lowest, highest = min(map(min, sides)), max(map(max, sides))
    if column.low is not None and column.high is not None:
        return (min(column.low, lowest), max(column.high, highest)) if column.low < column.high else None
    if lowest < 0 or highest > 1:
        return None
    # Costs and times may lie in 0..1 too. But costs are far below 1, and a time is declared as an amount from 0.
    is_score = highest > 0.5 if column.low is None else highest == 1
    return (0, 1) if is_score else None


def estimate_mean(selection: Observations, alpha: float = ALPHA) -> Estimate:
    values, column = selection.columns[0], selection.aggregate.columns[0]
    value = intervals.mean(values)
    if selection.too_few:
        return Estimate(value, note=selection.too_few)
    bounds = bounds_of(column, values)
    if bounds is None:
        return intervals.t_interval(values, selection.clusters, selection.unit_count, (column.low, column.high), alpha)
    if bounds == (0, 1) and not selection.clustered and all(each in (0, 1) for each in values):
        return Estimate(value, *intervals.wilson(value, len(values), alpha), "wilson")
    from evaldsl.stats import bounded

    method = "clustered wilson" if selection.clustered else "wilson"
    note = intervals.NO_SPREAD if min(values) == max(values) else None
    return Estimate(value, *bounded.interval(values, selection.clusters, bounds, alpha), method, note)


def estimate_percentile(selection: Observations) -> Estimate:
    values, share = selection.columns[0], share_below(selection.aggregate)
    ordered = sorted(values)
    value, rows = intervals.percentile(ordered, share), len(values)
    if selection.too_few:
        return Estimate(value, note=selection.too_few)
    if selection.clustered:
        beyond = [each > value if share >= 0.5 else each < value for each in values]
        rows = max(1, int(intervals.effective_rows(beyond, selection.units)))
    low, high = (
        None if bound is None else float(ordered[int(bound * len(ordered))])
        for bound in intervals.rank_bounds(rows, share)
    )
    note = (
        "too few rows to give this percentile both a lower and an upper bound" if low is None or high is None else None
    )
    if low is not None and low == high:
        note = "so many rows have this value that both ends of the interval are equal to it"
    return Estimate(value, low, high, "order statistics", note)


def compare_means(ours: Observations, theirs: Observations, alpha: float = ALPHA) -> Estimate:
    after, before, column = ours.columns[0], theirs.columns[0], ours.aggregate.columns[0]
    if ours.too_few:
        return Estimate(intervals.mean(after) - intervals.mean(before), note=ours.too_few)
    if not ours.clustered and {*after, *before} <= {0, 1}:
        return intervals.mcnemar(*rose_and_fell(ours, theirs), len(after), alpha)
    differences = list(map(operator.sub, after, before))
    bounds = bounds_of(column, after, before)
    if bounds is None:
        found = _paired_t(differences, ours, (None, None), (min(after) - max(after), max(after) - min(after)), alpha)
    else:
        found = _bounded_change(differences, ours, theirs, bounds, alpha)
    if not ours.clustered:
        return found
    return replace(found, degrees=intervals.cluster_degrees(Counter(ours.units).values()))


def _bounded_change(
    differences: list[float], ours: Observations, theirs: Observations, bounds: Bounds, alpha: float
) -> Estimate:
    """The paired t test, with its interval widened for rare units that move to an end of the range."""
    from evaldsl.stats import bounded

    span = bounds[1] - bounds[0]
    moves = _possible_moves(_unit_means(ours), _unit_means(theirs), bounds)
    found = _paired_t(differences, ours, (-span, span), moves, alpha)
    found = intervals.widened(found, bounded.interval(differences, ours.clusters, moves, alpha), alpha)
    return found if found.method == "wilson" else replace(found, method=WIDENED_T)


def _paired_t(differences: list[float], ours: Observations, ends: Ends, moves: Bounds, alpha: float) -> Estimate:
    """The t test and its interval within the ends. `moves` is how far a rare unit might move if none was seen to."""
    rounding = intervals.ROUNDING * max(map(abs, ours.columns[0]))
    if max(differences) - min(differences) > rounding:
        return intervals.t_interval(differences, ours.clusters, ours.unit_count, ends, alpha)
    if abs(differences[0]) <= rounding:
        return intervals.without_spread(0.0, ours.unit_count, moves, alpha)
    # Every row moved alike. A rare one might move as far the other way.
    shift = intervals.mean(differences)
    limits = intervals.cut(shift - 2 * abs(shift), ends), intervals.cut(shift + 2 * abs(shift), ends)
    return intervals.without_spread(shift, ours.unit_count, limits, alpha)


def _unit_means(selection: Observations) -> list[float]:
    """Each row's value or, with clusters, the mean of its cluster."""
    if not selection.clustered:
        return selection.columns[0]
    sizes, totals = Counter(selection.units), intervals.totals_by(selection.units, selection.columns[0])
    return [totals[unit] / sizes[unit] for unit in selection.units]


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
    return math.fsum(map(operator.mul, distances, distances)) / total if total else 0.0


def compare_totals(ours: Observations, theirs: Observations) -> Estimate:
    """The change in a sum or a count: the mean change of a row, or of a cluster, times their number."""
    total = VALUES[ours.aggregate.function]
    value = total(ours) - total(theirs)
    if not (ours.units or theirs.units):
        return Estimate(value, note="neither side has a row to count")
    column = ours.aggregate.columns[0] if ours.aggregate.function == "sum" else Column("count", "truth", 0, 1)
    after, before = (replace(side, aggregate=Aggregate("mean", (column,))) for side in (ours, theirs))
    if ours.aggregate.where:
        after, before = _unit_totals(after, before)
    found = compare_means(after, before)
    low, high = (None if end is None else end * len(after.units) for end in (found.low, found.high))
    return replace(found, value=value, low=low, high=high)


def _unit_totals(ours: Observations, theirs: Observations) -> tuple[Observations, Observations]:
    """Each row's or cluster's total on both sides, where `where` may have left out different rows."""
    units = list(dict.fromkeys(ours.units + theirs.units))
    column = Column("total", "number")
    if bounds := bounds_of(ours.aggregate.columns[0], ours.columns[0] + theirs.columns[0]):
        size = max(len(ours.units), len(theirs.units), len(units)) / len(units)
        column = replace(column, low=size * min(bounds[0], 0), high=size * max(bounds[1], 0))

    def totalled(side: Observations) -> Observations:
        totals = intervals.totals_by(side.units, side.columns[0])
        cells = [totals[unit] for unit in units]
        return replace(side, aggregate=Aggregate("mean", (column,)), columns=[cells], units=units)

    return totalled(ours), totalled(theirs)


def rose_and_fell(ours: Observations, theirs: Observations) -> tuple[int, int]:
    after, before = ours.columns[0], theirs.columns[0]
    return sum(map(operator.gt, after, before)), sum(map(operator.lt, after, before))
