"""The observations that an aggregate is computed from, with a row's repeats counted as one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import compress, groupby
from typing import TypeAlias, TypeVar

from evaldsl.stats.catalog import AGGREGATES
from evaldsl.stats.formula import Aggregate, Cell, Column, Frame, Stopping
from evaldsl.stats.intervals import Undefined, cluster_degrees, effective_clusters, mean
from evaldsl.stats.states import EXCLUDED, FAILED, SCORED, SKIPPED, TRIES, mask, tasks_of

T = TypeVar("T")

# Labels have no average, so under these each of a row's r repeats weighs 1/r.
_OF_LABELS = ("precision", "recall", "f1", "auc", "kappa", "alpha", "strength")


@dataclass(frozen=True)
class Observations:
    aggregate: Aggregate
    columns: list[list[Cell]]
    units: list[str]  # each observation's cluster or, without clusters, its row
    clustered: bool
    weights: list[float] | None = None
    stopping: Stopping | None = None

    @property
    def clusters(self) -> list[str] | None:
        return self.units if self.clustered else None

    @cached_property
    def unit_count(self) -> int:
        return len(set(self.units)) if self.clustered or self.weights else len(self.units)

    @cached_property
    def bootstrap_degrees(self) -> float:
        """The degrees of freedom of a bootstrap interval, given at least two units."""
        if not self.clustered:
            return self.unit_count - 1
        # Over a third of the resamples lack the largest cluster, which goes about halfway to allowing for it.
        sizes = Counter(self.units).values()
        return math.sqrt(cluster_degrees(sizes) * (effective_clusters(sizes) - 1))

    @property
    def too_few(self) -> str | None:
        """Why no method can give an interval."""
        unit = "cluster" if self.clustered else "row"
        return f"an interval needs more than one {unit}" if self.unit_count < 2 else None


ObservationsByPart: TypeAlias = Mapping[str, Observations]  # one target's observations for each part of a formula


def select(aggregate: Aggregate, frame: Frame, states: bytes) -> Observations:
    """The scored entries as observations. pass@k becomes the mean of each task's chance."""
    selection, stopping = _observations(aggregate, frame, states), frame.stopping
    if stopping and aggregate.function in TRIES and not frame.repeats:  # a cluster is then one task
        stopping = Stopping(stopping.early)
    return replace(selection, stopping=stopping)


def _observations(aggregate: Aggregate, frame: Frame, states: bytes) -> Observations:
    _refuse_if_empty(aggregate, states)
    scored = mask(states, SCORED)

    def kept(cells: list[T]) -> list[T]:
        return list(compress(cells, scored)) if 0 in scored else cells

    keys = kept(frame.keys)
    units = kept(frame.clusters) if frame.clusters else keys
    clustered = bool(frame.clusters)
    columns = [kept(frame.columns[column.name]) for column in aggregate.columns] or [[True] * len(keys)]
    if aggregate.function in TRIES:
        return _chances(aggregate, kept(tasks_of(frame)), units, columns[0], clustered)
    if not frame.repeats:
        return Observations(aggregate, columns, units, clustered)
    if aggregate.function in _OF_LABELS or aggregate.function not in AGGREGATES:
        repeats = Counter(keys)
        return Observations(aggregate, columns, units, clustered, weights=[1 / repeats[key] for key in keys])
    if aggregate.function == "corrected":
        rows = [_labelled_row(columns[0][row], columns[1][row]) for row in _rows(keys)]
        columns = [[judged for judged, _ in rows], [human for _, human in rows]]
    elif aggregate.function == "count" and aggregate.where:
        # `count() where x` must equal `count(x)`, so a repeat that is left out counts as false.
        tries = Counter(compress(frame.keys, (state != SKIPPED for state in states)))
        columns = [[sum(columns[0][row]) / tries[keys[row.start]] for row in _rows(keys)]]
    else:
        columns = [[mean(cells[row]) for row in _rows(keys)] for cells in columns]
    return Observations(aggregate, columns, [units[row.start] for row in _rows(keys)], clustered)


def _refuse_if_empty(aggregate: Aggregate, states: bytes) -> None:
    """A total over no rows is zero, but one over rows whose values are all unknown is not."""
    if SCORED in states or (aggregate.function in ("sum", "count") and states.count(EXCLUDED) == len(states)):
        return
    if aggregate.function in TRIES and FAILED not in states:
        raise Undefined(f"no task has {aggregate.options['k']:g} scored tries")
    raise Undefined("no row is scored")


def _rows(keys: Sequence[str]) -> Iterator[slice]:
    start = 0
    for _, repeats in groupby(keys):
        stop = start + len(list(repeats))
        yield slice(start, stop)
        start = stop


def _labelled_row(judged: list[float], human: list[float | None]) -> tuple[float, float | None]:
    """A label is of one output, so it is set against the judge's value for that repeat alone."""
    labelled = [label is not None for label in human]
    if not any(labelled):
        return mean(judged), None
    return mean(list(compress(judged, labelled))), mean([label for label in human if label is not None])


def _chances(
    aggregate: Aggregate, tasks: list[str], units: list[str], passes: list[float], clustered: bool
) -> Observations:
    if min(passes) < 0 or max(passes) > 1:
        raise Undefined(f"`{aggregate.function}` needs true or false values, but found numbers outside 0 to 1")
    k, needs_all = int(aggregate.options["k"]), aggregate.function == "pass_all"
    tries: defaultdict[str, list[float]] = defaultdict(list)
    for task, passed in zip(tasks, passes, strict=True):
        tries[task].append(passed if needs_all else 1 - passed)
    chances = [_chance_of_all(tuple(sorted(each)), k) for each in tries.values()]
    return Observations(
        Aggregate("mean", (Column(aggregate.columns[0].name, "share", 0, 1),)),
        [chances if needs_all else [1 - chance for chance in chances]],
        list(dict(zip(tasks, units, strict=True)).values()),
        clustered,
    )


@lru_cache(maxsize=1024)
def _chance_of_all(tries: tuple[float, ...], k: int) -> float:
    """That k tries drawn from these all hold. A try between 0 and 1, as a judge's samples give, holds that often."""
    if all(each in (0, 1) for each in tries):
        return math.comb(tries.count(1), k) / math.comb(len(tries), k)
    chance = [1.0] + [0.0] * k  # for each number of draws, from the tries seen so far
    for seen, holds in enumerate(tries, 1):
        for draws in range(min(seen, k), 0, -1):
            chance[draws] += draws / seen * (holds * chance[draws - 1] - chance[draws])
    return chance[k]
