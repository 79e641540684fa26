"""The slices that got worse, which a figure for all rows can hide."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter

from evaldsl.records.summary import EvalResult, TargetResult
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.inference.distributions import ALPHA
from evaldsl.stats.metric import Metric


@dataclass(frozen=True)
class WorseSlice:
    metric: Metric
    name: str
    change: Change
    is_clear: bool  # even after allowing for the number of slices, among which some differ by chance


def worse_slices(result: EvalResult, part: TargetResult) -> list[WorseSlice]:
    """The slices that got worse, the clearest first, by Holm's method. A fall is worse unless lower is better."""
    tested = []
    for metric, name, change in distinct_changes(list(result.definitions.values()), part.metrics):
        if name and change.p_adjusted is not None and not metric.is_share:
            tested.append((change.p_adjusted, metric, name, change))
    tested.sort(key=itemgetter(0))
    found = []
    is_clear = True
    for rank, (p, metric, name, change) in enumerate(tested):
        if p * (len(tested) - rank) >= ALPHA:
            is_clear = False
        worse = "higher" if metric.better == "lower" else "lower"
        if change.direction == worse:
            found.append(WorseSlice(metric, name, change, is_clear))
    return found


def worse_changes(metrics: Sequence[Metric], figures: Mapping[str, Figure]) -> Iterator[Change]:
    """The clear changes of figures and slices, other than those that are known to be for the better."""
    for metric, name, change in distinct_changes(metrics, figures):
        if change.direction not in (None, metric.better_of(name)):
            yield change


def distinct_changes(
    metrics: Sequence[Metric], figures: Mapping[str, Figure]
) -> Iterator[tuple[Metric, str | None, Change]]:
    """Each change of a figure or a slice. A metric that slices a score's mean has the same whole as the score."""
    seen = set()
    for metric in metrics:
        figure = figures[metric.name]
        for name, part in [(None, figure), *figure.by.items()]:
            by = metric.by if name else ()
            identity = repr(metric.formula), metric.better, by, name
            if part.change and part.change.value is not None and identity not in seen:
                seen.add(identity)
                yield metric, name, part.change
