"""pass@k and pass^k: the mean, over tasks, of the chance that `k` tries at a task pass.

For a task with c passes in n tries, they are 1 - C(n - c, k) / C(n, k) and C(c, k) / C(n, k). A task with fewer than k
scored tries is left out.
"""

import math
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache, partial

from evaldsl.core.signatures import Kind, Parameter, Signature
from evaldsl.stats.aggregates.counting import Counting, ScoredEntries, all_columns
from evaldsl.stats.aggregates.definition import AggregateDefinition
from evaldsl.stats.aggregates.plain import MEAN
from evaldsl.stats.formula import Aggregate, Column, Frame
from evaldsl.stats.inference.intervals import Undefined
from evaldsl.stats.inference.observations import Observations

_PARAMETERS = (Parameter("x", Kind.TRUTH), Parameter("k", Kind.NUMBER, option=True, bounds=(1, math.inf)))


def tasks_of(frame: Frame) -> list[str]:
    """What each entry is a try at."""
    if frame.clusters and not frame.repeats:
        return frame.clusters
    return frame.keys


def tries_needed(aggregate: Aggregate) -> float:
    k: float = aggregate.options["k"]
    return k


def _chances(entries: ScoredEntries, needs_all: bool) -> Observations:
    """An observation for each task: the chance that all, or else any, of k of its tries pass."""
    aggregate = entries.aggregate
    tasks = entries.kept(tasks_of(entries.frame))
    passes = entries.columns[0]
    if min(passes) < 0 or max(passes) > 1:
        raise Undefined(f"`{aggregate.function}` needs true or false values, but found numbers outside 0 to 1")
    # Any try passes unless all of them fail.
    tries: defaultdict[str, list[float]] = defaultdict(list)
    for task, passed in zip(tasks, passes, strict=True):
        tries[task].append(passed if needs_all else 1 - passed)
    k = int(tries_needed(aggregate))
    chances = [_chance_of_all(tuple(sorted(of_task)), k) for of_task in tries.values()]
    if not needs_all:
        chances = [1 - chance for chance in chances]
    of_chances = replace(aggregate, columns=(Column(aggregate.columns[0].name, "share", 0, 1),))
    unit_of_task = dict(zip(tasks, entries.units, strict=True))
    return Observations(of_chances, [chances], list(unit_of_task.values()), entries.clustered)


@lru_cache(maxsize=1024)
def _chance_of_all(tries: tuple[float, ...], k: int) -> float:
    """The chance that k tries drawn from these all hold. One between 0 and 1, as from a judge, holds that often."""
    if all(holds in (0, 1) for holds in tries):
        return math.comb(tries.count(1), k) / math.comb(len(tries), k)
    chance = [1.0] + [0.0] * k  # for each number of draws, from the tries seen so far
    for seen, holds in enumerate(tries, 1):
        for draws in range(min(seen, k), 0, -1):
            chance[draws] += draws / seen * (holds * chance[draws - 1] - chance[draws])
    return chance[k]


def _of_tries(name: str, doc: str, needs_all: bool) -> AggregateDefinition:
    return AggregateDefinition(
        signature=Signature(name, _PARAMETERS, Kind.NUMBER, doc, "Several tries"),
        counting=Counting(needs=all_columns, observations=partial(_chances, needs_all=needs_all), has_tries=True),
        labels=None,
        value=MEAN.value,
        measure=MEAN.measure,
        interval=MEAN.interval,
        change=MEAN.change,
        range=lambda _: (0, 1),
        better=None,
        rises=True,
        is_prediction=False,
        is_mean=True,
        is_total=False,
        has_row_values=True,
        has_human_labels=False,
        is_by_name=False,
        is_by_label=False,
        is_whole=False,
        keeps_unit=False,
    )


PASS_ANY = _of_tries(
    "pass_any",
    "pass@k: the chance that at least one of `k` tries passes. The tries are a row's repeats or, if `repeats` is not "
    "set, the rows of a cluster.",
    needs_all=False,
)
PASS_ALL = _of_tries(
    "pass_all",
    "pass^k: the chance that all of `k` tries pass. The tries are a row's repeats or, if `repeats` is not set, the "
    "rows of a cluster.",
    needs_all=True,
)

DEFINITIONS = [PASS_ANY, PASS_ALL]
