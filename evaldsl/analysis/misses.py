"""Counts the scored rows on which extraction found nothing, and warns where that may have moved a figure."""

from collections.abc import Iterator, Mapping

from evaldsl.core.errors import counted, listing
from evaldsl.records.summary import EvalResult
from evaldsl.records.tally import Tally
from evaldsl.stats.algebra import parts_of
from evaldsl.stats.figures import Figure
from evaldsl.stats.frames import slices_of
from evaldsl.stats.metric import Metric
from evaldsl.stats.states import SCORED, mask, states_of

COMMON = 0.05  # as a share of the scored outputs
UNEVEN = 0.02  # the gap between two targets' shares


def count_misses(figure: Figure, metric: Metric, tally: Tally) -> None:
    keys, missed = tally.frame.keys, missed_entries(metric, tally)[0] if tally.misses else set()
    figure.missed = len({keys[entry] for entry in missed})
    for part in figure.by.values() if metric.by else ():
        part.missed = 0
    for name, entries in slices_of(tally.frame, metric.by).items() if metric.by and missed else ():
        if name in figure.by:
            figure.by[name].missed = len({keys[entry] for entry in entries if entry in missed})


def miss_warnings(result: EvalResult, tallies: Mapping[str, Tally]) -> Iterator[str]:
    """Scores that read one extraction share a warning, and a metric of scores leaves it to them."""
    scores = {it.name for it in result.definitions.values() if it.is_score}
    names_of: dict[str, list[str]] = {}
    for metric in result.definitions.values():
        missed = {name for tally in tallies.values() for name in metric.columns if name in tally.misses}
        if missed and (metric.is_score or missed - scores) and (said := _warning(metric, tallies)):
            names_of.setdefault(said, []).append(metric.name)
    return (f"in {listing(names, most=3)}, {said}" for said, names in names_of.items())


def _warning(metric: Metric, tallies: Mapping[str, Tally]) -> str | None:
    counts = {target: found for target, tally in tallies.items() if (found := missed_entries(metric, tally))[1]}
    shares = {target: len(missed) / scored for target, (missed, scored) in counts.items()}
    if not any(shares.values()):
        return None
    most, least = max(shares, key=shares.__getitem__), min(shares, key=shares.__getitem__)
    uneven = shares[most] - shares[least] >= UNEVEN - 1e-9 and len(counts[most][0]) > 1
    if not uneven and shares[most] < COMMON:
        return None
    amounts = [
        f"{len(counts[it][0]):,} of {counted(counts[it][1], 'output')} of `{it}`"
        for it in counts
        if shares[it] >= COMMON or (uneven and it in (most, least))
    ]
    first, tally = min(counts[most][0]), tallies[most]
    expression = next(tally.misses[it][first] for it in metric.columns if first in tally.misses.get(it, ()))
    effect = (
        "the targets may differ in output format rather than in correctness"
        if uneven
        else "correct answers may be counted as wrong"
    )
    example = f"`{expression}` on row {tally.frame.keys[first]}"
    return f"extraction found nothing in {' and '.join(amounts)}, such as {example}: {effect}"


def missed_entries(metric: Metric, tally: Tally) -> tuple[set[int], int]:
    """The scored entries with a miss, and how many are scored."""
    missed: set[int] = set()
    parts = parts_of(metric.formula).values()
    states = [mask(states_of(part, tally.frame), SCORED) for part in parts]
    for part, chosen in zip(parts, states, strict=True):
        missed.update(entry for it in part.columns for entry in tally.misses.get(it.name, ()) if chosen[entry])
    return missed, max((chosen.count(1) for chosen in states), default=0)
