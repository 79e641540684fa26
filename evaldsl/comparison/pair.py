"""`RunPair`: the one place that settles how an earlier run lines up with a later one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple, Self

from evaldsl.comparison.expected import same_data_scores
from evaldsl.comparison.index import RecordIndex
from evaldsl.comparison.keys import RunDataset, moved_keys, pair_keys
from evaldsl.comparison.names import kept_columns, pair_evals, pair_metrics, pair_targets
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Value
from evaldsl.records.rows import Rescored, RowRecord
from evaldsl.records.run import Run, check_whole
from evaldsl.records.summary import EvalResult
from evaldsl.stats.metric import Metric


class LaterRow(NamedTuple):
    key: str
    cells: Mapping[str, Value]
    targets: Sequence[str]  # those that it belongs to


@dataclass(frozen=True)
class RowOverlap:
    """How the later dataset of one target lines up with the rows of the earlier run."""

    removed: Sequence[str]  # the keys of the earlier rows that it lacks
    rows: int  # of the earlier run


class RunPair:
    """The earlier run's records get the later run's evals, targets and keys, so that equal ones are partners.

    The later run need not have begun: `evals` and `rows` then describe all of its spec and data.
    """

    def __init__(self, before: Run, evals: Mapping[str, EvalResult], rows: Callable[[str], Iterable[LaterRow]]) -> None:
        self.before = before
        self.later_evals = evals
        self.later_rows = rows
        self.label = f"run {before.address}"
        # The earlier names by the later ones.
        self.evals = pair_evals(before.summary.evals, evals)
        self.targets: dict[str, dict[str, str]] = {}
        for name, old in self.evals.items():
            self.targets[name] = pair_targets(before.summary.evals[old].targets, evals[name].targets)
        self._keys: dict[str, dict[str, str]] = {}

    @classmethod
    def of(cls, before: Run, after: Run) -> Self:
        """Pair two stored runs."""

        def rows(name: str) -> Iterator[LaterRow]:
            for record in after.rows():
                if record["eval"] == name and record["repeat"] == 1:
                    yield LaterRow(record["key"], record["row"], [record["target"]])

        pair = cls(before, after.summary.evals, rows)
        if after.summary.against == before.summary.run:
            # It paired by its whole spec, and so may have found no partner where one now seems to be.
            for name, targets in pair.targets.items():
                result = pair.later_evals[name]
                pair.targets[name] = {new: old for new, old in targets.items() if _was_paired(result, new)}
        return pair

    @property
    def has_partners(self) -> bool:
        """Whether the runs have any eval and target in common."""
        return any(self.targets.values())

    def earlier_result(self, name: str) -> EvalResult | None:
        """The partner of a later eval, as the earlier run stored it."""
        if name not in self.evals:
            return None
        return self.before.summary.evals[self.evals[name]]

    def earlier_definitions(self, name: str) -> dict[str, Metric]:
        """The earlier run's metrics, by their later names."""
        olds = self.before.summary.evals[self.evals[name]].definitions
        return {new: olds[old] for new, old in pair_metrics(olds, self.later_evals[name].definitions).items()}

    @cached_property
    def renamed(self) -> Run:
        """The earlier run under the later names and keys, with only the targets that have a partner."""
        summary = self.before.summary.model_copy(update={"evals": {}})
        for name, old in self.evals.items():
            result = self.before.summary.evals[old].model_copy()
            summary.evals[name] = result
            pairs = self.targets[name]
            result.targets = {new: result.targets[old_target] for new, old_target in pairs.items()}
            if stop := result.until_decided:
                planned = {new: stop.planned[old_target] for new, old_target in pairs.items()}
                result.until_decided = stop.model_copy(update={"planned": planned})
        return replace(self.before, summary=summary, rows=self._renamed_rows)

    def find(self, name: str, target: str, key: str, repeat: int) -> RowRecord | None:
        """The partner of a later record, with the scores that the earlier run gave it."""
        record: RowRecord | None = self._index.get(name, target, key, repeat)
        return record

    def has(self, name: str, target: str, key: str, repeat: int) -> bool:
        return self._index.has(name, target, key, repeat)

    def headers(self, name: str) -> set[str]:
        """The columns of the earlier run's rows."""
        return self._index.headers[name]

    def rescored(self, after: Run) -> Run:
        """`renamed`, with the scores to compare `after` with. If it was made against it, it has its metrics too."""
        summary = self.renamed.summary
        if self.was_rescored_by(after):
            summary = summary.model_copy(deep=True)
            for name, result in after.summary.evals.items():
                if old := summary.evals.get(name):
                    old.definitions, old.rescored = result.definitions, result.rescored
        rescorer = cache(partial(self.rescorer, after))  # it reads all of `after`, and most callers want no rows
        return replace(self.before, summary=summary, rows=lambda: map(rescorer(), self._renamed_rows()))

    def rows(self, after: Run) -> Iterator[tuple[RowRecord, RowRecord]]:
        """The pairs of records, as (earlier, later) in the later run's order."""
        rescore = self.rescorer(after)
        for record in after.rows():
            if partner := self.find(record["eval"], record["target"], record["key"], record["repeat"]):
                yield rescore(partner), record

    def row_overlaps(self, name: str) -> dict[str, RowOverlap]:
        """The targets that have a partner, for a run that looks up each earlier record as it comes to it."""
        later_keys = self.later_keys(name)
        overlaps = {}
        for target in self.targets.get(name, ()):
            keys = self._index.keys(name, target)
            overlaps[target] = RowOverlap(sorted(keys - later_keys[target]), len(keys))
        return overlaps

    @cached_property
    def _index(self) -> RecordIndex:
        index = RecordIndex()
        for record in self._renamed_rows():
            index.add(record, record)
        return index

    def later_keys(self, name: str) -> dict[str, set[str]]:
        """By target, the keys of all the rows of a later eval."""
        keys: dict[str, set[str]] = {target: set() for target in self.later_evals[name].targets}
        for row in self.later_rows(name):
            for target in row.targets:
                keys[target].add(row.key)
        return keys

    def _renamed_rows(self) -> Iterator[RowRecord]:
        later_names = {}
        for name, pairs in self.targets.items():
            for new, old in pairs.items():
                later_names[self.evals[name], old] = name, new
        for record in self.before.rows():
            if names := later_names.get((record["eval"], record["target"])):
                record["eval"], record["target"] = names
                record["key"] = self._key_pairs(record["eval"]).get(record["key"], record["key"])
                yield record

    def moved_rows(self, name: str) -> set[str]:
        """The later keys of the earlier rows that had others."""
        return {later for key, later in self._key_pairs(name).items() if key != later}

    def _key_pairs(self, name: str) -> dict[str, str]:
        if name not in self._keys:
            self._keys[name] = self._pair_keys(name)
        return self._keys[name]

    def _pair_keys(self, name: str) -> dict[str, str]:
        """The later key of each earlier row that may have another."""
        old = self.before.summary.evals[self.evals[name]].dataset
        new = self.later_evals[name].dataset
        before = RunDataset(old, partial(self._earlier_rows, self.evals[name]))
        after = RunDataset(new, lambda: ((row.key, row.cells) for row in self.later_rows(name)))
        if old and new and new.key and old.key == new.key:
            pairs = moved_keys(before, after)
        else:
            pairs = pair_keys(before, after)
        # A row that is left over keeps its key, unless another row now has it.
        return {key: f"{key} (earlier)" for key in pairs.values()} | pairs

    def _earlier_rows(self, old_name: str) -> Iterator[tuple[str, Mapping[str, Value]]]:
        return ((record["key"], record["row"]) for record in self.before.rows() if record["eval"] == old_name)

    def was_rescored_by(self, after: Run) -> bool:
        return after.summary.against == self.before.summary.run and after.summary.scores_earlier_outputs

    def rescorer(self, after: Run) -> Callable[[RowRecord], RowRecord]:
        """A function that gives an earlier record the scores to compare with: those that `after` gave its output."""
        if not self.was_rescored_by(after):
            return same_data_scores(self.renamed.summary, after)
        outdated: dict[str, set[str]] = {}  # by eval, the columns that no longer mean the same
        for name, result in after.summary.evals.items():
            old = self.earlier_result(name)
            if result.rescored and old:
                outdated[name] = set(result.rescored) - kept_columns(old, result.definitions.values())
        if not outdated:
            return lambda record: record
        fresh = RecordIndex()
        for record in after.rows():
            if "against" in record:
                fresh.add(record, record["against"])

        def rescore(record: RowRecord) -> RowRecord:
            for column in outdated.get(record["eval"], ()):
                record["scores"].pop(column, None)
                record.get("measures", {}).pop(column, None)
            return with_scores(record, fresh.get(record["eval"], record["target"], record["key"], record["repeat"]))

        return rescore


def comparable_pair(before: Run, after: Run) -> RunPair:
    """Pair two stored runs. Raises EvaldslError unless they have something to compare."""
    for run in (before, after):
        if not run.summary.evals:
            hint = f"if it is no longer running, finish it with `evaldsl run SPEC --resume {run.summary.run}`"
            raise EvaldslError(f"run {run.address} has not finished, so it has no figures to compare", hint)
        check_whole(run)
    pair = RunPair.of(before, after)
    if not pair.has_partners:
        raise EvaldslError("these runs have no eval and target in common", f"{_contents(before)}; {_contents(after)}")
    return pair


def _contents(run: Run) -> str:
    evals = [f"`{name}` of {', '.join(result.targets)}" for name, result in run.summary.evals.items()]
    return f"{run.address} has {', '.join(evals)}"


def with_scores(record: RowRecord, fresh: Rescored | None) -> RowRecord:
    """An earlier record, with the scores and measures that a later run computed for its output."""
    if fresh:
        record["scores"] |= fresh["scores"]
        record["measures"] = record.get("measures", {}) | fresh["measures"]
        kept = {name: gap for name, gap in record.get("gaps", {}).items() if name not in fresh["measures"]}
        record["gaps"] = kept | fresh.get("gaps", {})
    return record


def _was_paired(result: EvalResult, target: str) -> bool:
    return bool(result.unreadable) or len(result.targets[target].uncompared) < len(result.definitions)
