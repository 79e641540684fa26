"""Intervals for a run that looked at its results as they came in, and may have stopped because of them.

The method follows from the frame's `stopping`. So the stopping rule, the summary and a later `compare` all compute the
same interval, and a gate agrees with the decision to stop.
"""

from dataclasses import replace

from evaldsl.stats.formula import Column, Frame
from evaldsl.stats.inference import means
from evaldsl.stats.inference.distributions import ALPHA, LAST_ALPHA
from evaldsl.stats.inference.intervals import Bounds, Estimate
from evaldsl.stats.inference.observations import Observations

_NO_INTERVAL = "there is no interval: after an early stop, only the mean of a bounded score has one"


def declared_bounds(column: Column) -> Bounds | None:
    """The ends of a column's values, if the spec shows both."""
    if column.kind in ("truth", "share"):
        return 0, 1
    if column.low is None or column.high is None or column.low >= column.high:
        return None
    return column.low, column.high


def estimate_mean(observations: Observations) -> Estimate:
    bounds = declared_bounds(observations.aggregate.columns[0])
    if not (observations.stopping and bounds):
        return means.estimate_mean(observations)
    if not observations.stopping.early:
        return means.estimate_mean(observations, LAST_ALPHA)
    from evaldsl.stats.inference import betting

    return betting.estimate_mean(observations, *bounds)


def compare_means(ours: Observations, theirs: Observations) -> Estimate:
    bounds = declared_bounds(ours.aggregate.columns[0])
    if not (ours.stopping and bounds):
        return means.compare_means(ours, theirs)
    if not ours.stopping.early:
        found = means.compare_means(ours, theirs, LAST_ALPHA)
        if not found.p:
            return found
        return replace(found, p=min(1.0, found.p * ALPHA / LAST_ALPHA))
    from evaldsl.stats.inference import betting

    low, high = bounds
    return betting.compare_means(ours, theirs, high - low)


def valid_part(found: Estimate, frame: Frame) -> Estimate:
    """Drop the interval and p of any method but betting after an early stop, since they would claim too much."""
    if not (frame.stopping and frame.stopping.early) or found.method == "betting":
        return found
    if found.value is None and not found.by:
        return found
    by = {name: valid_part(named, frame) for name, named in found.by.items()}
    return Estimate(found.value, note=_NO_INTERVAL, by=by)
