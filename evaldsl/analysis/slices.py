"""The slices that got worse, which a figure for all rows can hide."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from evaldsl.records.summary import EvalResult, TargetResult
from evaldsl.stats.distributions import ALPHA
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.metric import Metric


@dataclass(frozen=True)
class WorseSlice:
    metric: Metric
    name: str
    change: Change
    is_clear: bool  # even after allowing for the number of slices, among which some differ by chance


def worse_slices(result: EvalResult, part: TargetResult) -> list[WorseSlice]:
    """The clearest first, by Holm's method. Unless the spec says that lower is better, a fall is worse."""
    compared = distinct_changes(list(result.definitions.values()), part.metrics)
    tested = [(it.p_adjusted, metric, name, it) for metric, name, it in compared if name and it.p_adjusted is not None]
    found, is_clear = [], True
    for rank, (p, metric, name, change) in enumerate(sorted(tested, key=lambda it: it[0])):
        is_clear = is_clear and p * (len(tested) - rank) < ALPHA
        if change.direction == ("higher" if metric.better == "lower" else "lower"):
            found.append(WorseSlice(metric, name, change, is_clear))
    return found


def distinct_changes(
    metrics: Sequence[Metric], figures: Mapping[str, Figure]
) -> Iterator[tuple[Metric, str | None, Change]]:
    """Each change of a figure or a slice. A metric that slices a score's mean has the same whole as the score."""
    seen = set()
    for metric in metrics:
        figure = figures[metric.name]
        for name, part in [(None, figure), *figure.by.items()]:
            identity = (repr(metric.formula), metric.better, name and (metric.by, name))
            if part.change and part.change.value is not None and identity not in seen:
                seen.add(identity)
                yield metric, name, part.change
