"""Intervals for a run that looked at its results as they came in, and may have stopped because of them."""

from dataclasses import replace

from evaldsl.stats import plain
from evaldsl.stats.algebra import is_rescaling, parts_of
from evaldsl.stats.distributions import ALPHA, LAST_ALPHA
from evaldsl.stats.formula import Aggregate, Formula, Frame
from evaldsl.stats.intervals import Estimate
from evaldsl.stats.selection import Observations
from evaldsl.stats.states import TRIES

_NO_INTERVAL = "there is no interval: after an early stop, only the mean of a bounded score has one"


def range_of(aggregate: Aggregate) -> tuple[float, float] | None:
    """Of a mean whose values have known ends."""
    if aggregate.function in TRIES or (
        aggregate.function == "mean" and aggregate.columns[0].kind in ("truth", "share")
    ):
        return 0, 1
    if aggregate.function != "mean":
        return None
    low, high = aggregate.columns[0].low, aggregate.columns[0].high
    return (low, high) if low is not None and high is not None and low < high else None


def can_stop_early(formula: Formula) -> bool:
    return is_rescaling(formula) and all(map(range_of, parts_of(formula).values()))


def estimate_mean(selection: Observations) -> Estimate:
    if not (selection.stopping and (ends := range_of(selection.aggregate))):
        return plain.estimate_mean(selection)
    if not selection.stopping.early:
        return plain.estimate_mean(selection, LAST_ALPHA)
    from evaldsl.stats import betting

    return betting.estimate_mean(selection, *ends)


def compare_means(ours: Observations, theirs: Observations) -> Estimate:
    if not (ours.stopping and (ends := range_of(ours.aggregate))):
        return plain.compare_means(ours, theirs)
    if not ours.stopping.early:
        found = plain.compare_means(ours, theirs, LAST_ALPHA)
        return replace(found, p=found.p and min(1.0, found.p * ALPHA / LAST_ALPHA))
    from evaldsl.stats import betting

    return betting.compare_means(ours, theirs, ends[1] - ends[0])


def valid_part(found: Estimate, frame: Frame) -> Estimate:
    """After an early stop, any other method's interval and p would claim too much."""
    if not (frame.stopping and frame.stopping.early) or found.method == "betting":
        return found
    if found.value is None and not found.by:
        return found
    return Estimate(found.value, note=_NO_INTERVAL, by={name: valid_part(it, frame) for name, it in found.by.items()})
