"""What each target's changes are measured from: the baseline's tally, or a tally of an earlier run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from evaldsl.analysis.tally import Tally, empty_tally
from evaldsl.comparison.pair import RunPair
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult
from evaldsl.stats.formula import Frame
from evaldsl.stats.metric import Metric


@dataclass(frozen=True)
class Partner:
    """What a target's changes are measured from: the baseline, or the same target in an earlier run."""

    tally: Tally  # with the later run's scores
    # The rest is only of an earlier run.
    original: Tally | None = None  # with the scores that it gave itself
    definitions: Mapping[str, Metric] = field(default_factory=dict)  # its own, by the later names
    gated: Collection[str] = ()  # the figures that its requirements read, by its own names
    removed: Sequence[str] = ()  # the keys of its rows that the later dataset lacks
    rows: int = 0  # all that it ran, with the removed ones
    run: str | None = None  # its id

    @property
    def frame(self) -> Frame:
        return self.tally.frame

    @property
    def kept(self) -> int:
        """How many of the earlier run's rows the later dataset still has."""
        return self.rows - len(self.removed)

    def extent_of(self, keys: Collection[str]) -> object:
        """What the id of a loss covers, where the outputs caused it on these rows.

        A noisy target loses other rows each time, so against an earlier run the id covers that run instead.
        """
        return self.run or sorted(keys)


def baseline_partners(result: EvalResult, tallies: Mapping[str, Tally]) -> dict[str, Partner]:
    if result.baseline is None:
        return {}
    return {target: Partner(tallies[result.baseline]) for target in tallies if target != result.baseline}


def earlier_partners(pair: RunPair, after: Run, name: str) -> dict[str, Partner]:
    """Tally the earlier run, for each target of one of `after`'s evals that has a partner in it."""
    old = pair.renamed.summary.evals.get(name)
    if old is None:
        return {}
    result = after.summary.evals[name]
    originals = {target: empty_tally(old) for target in result.targets if target in old.targets}
    rescored = {}
    if pair.was_rescored_by(after):
        rescored = {target: empty_tally(old, result.definitions.values()) for target in originals}
    compared = rescored or originals

    rescore = pair.rescorer(after)
    for record in pair.renamed.rows():
        if record["eval"] == name and record["target"] in originals:
            if rescored:
                originals[record["target"]].add(record)
            compared[record["target"]].add(rescore(record))
    for target, tally in (*originals.items(), *rescored.items()):
        tally.frame.stopping = old.stopping_of(target)
        tally.finish()

    definitions = pair.earlier_definitions(name)
    later_keys = pair.later_keys(name)
    partners = {}
    for target, original in originals.items():
        partners[target] = Partner(
            tally=compared[target],
            original=original,
            definitions=definitions,
            gated=old.targets[target].gated,
            removed=sorted(set(original.frame.keys) - later_keys[target]),
            rows=original.rows,
            run=pair.before.summary.run,
        )
    return partners
