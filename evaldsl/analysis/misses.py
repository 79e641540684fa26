"""Counts the scored rows on which extraction found nothing, and warns where that may have moved a figure."""

from collections.abc import Iterator, Mapping

from evaldsl.analysis.tally import Tally
from evaldsl.core.errors import counted, listing
from evaldsl.records.summary import EvalResult
from evaldsl.stats.figures import Figure
from evaldsl.stats.formula import parts_of
from evaldsl.stats.frames import slices_of
from evaldsl.stats.metric import Metric
from evaldsl.stats.selection import states_of
from evaldsl.stats.states import SCORED

COMMON = 0.05  # as a share of the scored outputs
UNEVEN = 0.02  # the gap between two targets' shares


def count_misses(figure: Figure, metric: Metric, tally: Tally) -> None:
    """Set `missed` on a figure and on each of its slices."""
    keys = tally.frame.keys
    missed: set[int] = set()
    if tally.misses:
        missed, _ = missed_entries(metric, tally)
    figure.missed = len({keys[entry] for entry in missed})
    if not metric.by:
        return
    for part in figure.by.values():
        part.missed = 0
    if not missed:
        return
    for name, entries in slices_of(tally.frame, metric.by).items():
        if name in figure.by:
            figure.by[name].missed = len({keys[entry] for entry in entries if entry in missed})


def miss_warnings(result: EvalResult, tallies: Mapping[str, Tally]) -> Iterator[str]:
    """The messages about misses. Scores that read one extraction share one, and a metric of scores has none."""
    scores = {metric.name for metric in result.definitions.values() if metric.is_score}
    with_misses: set[str] = set()
    for tally in tallies.values():
        with_misses.update(tally.misses)
    names_of: dict[str, list[str]] = {}
    for metric in result.definitions.values():
        columns = with_misses.intersection(metric.columns)
        if not metric.is_score:
            columns -= scores
        if not columns:
            continue
        if message := _warning(metric, tallies):
            names_of.setdefault(message, []).append(metric.name)
    for message, names in names_of.items():
        yield f"in {listing(names, most=3)}, {message}"


def _warning(metric: Metric, tallies: Mapping[str, Tally]) -> str | None:
    missed: dict[str, set[int]] = {}
    scored: dict[str, int] = {}
    for target, tally in tallies.items():
        missed[target], scored[target] = missed_entries(metric, tally)
    shares = {target: len(missed[target]) / scored[target] for target in tallies if scored[target]}
    if not any(shares.values()):
        return None
    most, least = max(shares, key=shares.__getitem__), min(shares, key=shares.__getitem__)
    is_uneven = shares[most] - shares[least] >= UNEVEN - 1e-9 and len(missed[most]) > 1
    if not is_uneven and shares[most] < COMMON:
        return None
    amounts = []
    for target, share in shares.items():
        if share >= COMMON or (is_uneven and target in (most, least)):
            amounts.append(f"{len(missed[target]):,} of {counted(scored[target], 'output')} of `{target}`")
    example = _example(metric, tallies[most], min(missed[most]))
    effect = "correct answers may be counted as wrong"
    if is_uneven:
        effect = "the targets may differ in output format rather than in correctness"
    return f"extraction found nothing in {' and '.join(amounts)}, such as {example}: {effect}"


def _example(metric: Metric, tally: Tally, entry: int) -> str:
    column = next(name for name in metric.columns if entry in tally.misses.get(name, ()))
    return f"`{tally.misses[column][entry]}` on row {tally.frame.keys[entry]}"


def missed_entries(metric: Metric, tally: Tally) -> tuple[set[int], int]:
    """The scored entries with a miss, and how many are scored."""
    missed: set[int] = set()
    scored = 0
    for part in parts_of(metric.formula).values():
        states = states_of(part, tally.frame)
        scored = max(scored, states.count(SCORED))
        for column in part.columns:
            missed.update(entry for entry in tally.misses.get(column.name, ()) if states[entry] == SCORED)
    return missed, scored
