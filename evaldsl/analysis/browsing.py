"""Choosing among a run's figures and rows, as `show` and `compare` do."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeVar

from evaldsl.analysis.worst import Definitions, Shortfalls, is_open_ended
from evaldsl.core.errors import EvaldslError, listing, suggest
from evaldsl.data.keys import is_content_key
from evaldsl.records.notices import Notice
from evaldsl.records.rows import RowRecord, ScoreRecord, failed_measures
from evaldsl.records.run import Run
from evaldsl.records.summary import Summary

T = TypeVar("T")


@dataclass(frozen=True)
class Focus:
    """The evals, targets and scores to look at. Where none is named, all of them."""

    evals: Sequence[str] = ()
    targets: Sequence[str] = ()
    scores: Sequence[str] = ()

    def check(self, run: Run) -> None:
        """Refuse a name that the run does not have. One that did not finish has names only in its rows."""
        if not (self.evals or self.targets or self.scores):
            return
        known = dict.fromkeys(_names_in(run))
        for name in self.evals:
            _require(run, "eval", name, [it[0] for it in known])
        known = {it: None for it in known if not self.evals or it[0] in self.evals}
        for name in self.targets:
            _require(run, "target", name, [spelling for it in known for spelling in (it[1], it[1].rpartition(".")[0])])
        for name in self.scores:
            _require(run, "score", name, [it[2] for it in known])

    def has_target(self, eval_name: str, target: str) -> bool:
        """`bot` names each of `bot.a` and `bot.b`."""
        named = not self.targets or target in self.targets or target.rpartition(".")[0] in self.targets
        return named and (not self.evals or eval_name in self.evals)

    def has_score(self, name: str) -> bool:
        return not self.scores or name in self.scores

    def has(self, record: RowRecord) -> bool:
        scored = not self.scores or any(name in record["scores"] for name in self.scores)
        return scored and self.has_target(record["eval"], record["target"])

    def scores_of(self, record: RowRecord) -> dict[str, ScoreRecord]:
        return {name: score for name, score in record["scores"].items() if self.has_score(name)}

    def narrowed(self, summary: Summary) -> Summary:
        """A copy with only these figures. A score brings along the metrics that read it."""
        summary = summary.model_copy(deep=True)
        for name, result in list(summary.evals.items()):
            result.targets = {it: part for it, part in result.targets.items() if self.has_target(name, it)}
            result.requirements = [it for it in result.requirements if it.target in result.targets]
            if self.scores:
                result.definitions = {
                    it.name: it for it in result.definitions.values() if any(map(self.has_score, it.columns))
                }
                for part in result.targets.values():
                    part.metrics = {it: part.metrics[it] for it in result.definitions}
                    part.health = {it: health for it, health in part.health.items() if self.has_score(it)}
            if self.targets or result.rank not in result.definitions:  # a ranking speaks of all the targets
                result.rank, result.ranking, result.advice, result.effects = None, [], None, []
            if not (result.targets and result.definitions):
                del summary.evals[name]
        summary.set_notices(notice for notice in summary.notices if self._has_notice(notice, summary))
        return summary

    def _has_notice(self, notice: Notice, narrowed: Summary) -> bool:
        if notice.eval is None:
            return True
        result = narrowed.evals.get(notice.eval)
        if result is None or notice.target not in (None, *result.targets):
            return False
        return not self.scores or notice.metric in (None, *result.definitions)

    def is_unscored(self, record: RowRecord) -> bool:
        failed = not self.scores and bool("failure" in record or failed_measures(record))
        return failed or any(score["status"] == "unscored" for score in self.scores_of(record).values())


class RowRanking:
    """Which of a run's rows fall short, and how far, on the named scores or else on all."""

    def __init__(self, run: Run, scores: Sequence[str] = (), earlier: Run | None = None) -> None:
        """The rows of an `earlier` run are measured by this run's definitions."""
        self._summary, self._shortfalls = run.summary, Shortfalls(scores)
        metrics = (metric for result in run.summary.evals.values() for metric in result.definitions.values())
        if any(map(is_open_ended, metrics)):
            for record in chain(run.rows(), earlier.rows() if earlier else ()):
                self._shortfalls.see(record, self._definitions_of(record))

    def shortfall(self, record: RowRecord, scores: Collection[str] = ()) -> float:
        """If `scores` are given, on those alone."""
        shortfalls = self._shortfalls.on(scores) if scores else self._shortfalls
        return shortfalls.total(record, self._definitions_of(record))

    def is_bad(self, record: RowRecord) -> bool:
        return self._shortfalls.is_bad(record, self._definitions_of(record))

    def _definitions_of(self, record: RowRecord) -> Definitions:
        result = self._summary.evals.get(record["eval"])
        return result.definitions if result else {}


def first_of(items: Iterable[T], most: int | None, rank: Callable[[T], float] | None = None) -> tuple[list[T], int]:
    """The items of the highest rank, else the earliest, and how many there were. Only those are held in memory."""
    count = 0

    def ranked() -> Iterator[tuple[float, int, T]]:
        nonlocal count
        for count, item in enumerate(items, 1):
            yield -rank(item) if rank else 0, count, item

    chosen = sorted(ranked()) if most is None else heapq.nsmallest(most, ranked())
    return [item for *_, item in chosen], count


def rows_with_key(run: Run, focus: Focus, key: str) -> list[RowRecord]:
    """A row's records, for each target and repeat. Where keys are hashes, its number or its key's start will do."""
    if found := [it for it in run.rows() if it["key"] == key and focus.has(it)]:
        return found
    keys: dict[str, dict[str, None]] = {}
    for record in filter(focus.has, run.rows()):
        keys.setdefault(record["eval"], {})[record["key"]] = None
    hashed = {name: list(own) for name, own in keys.items() if all(map(is_content_key, own))}
    meant = {(name, it) for name, own in hashed.items() for number, it in enumerate(own, 1) if str(number) == key}
    # A short number that is past the last row is a slip, not the start of a hash.
    if not meant and key and not (key.isdecimal() and len(key) < 4):
        meant = {(name, it) for name, own in hashed.items() for it in own if it.startswith(key)}
        if len(several := sorted({it for _, it in meant})) > 1:
            raise EvaldslError(f"several rows' keys start with `{key}`", f"say which: {listing(several, 'or', most=5)}")
    if not meant:
        near = islice((it for own in keys.values() for it in own), 1000)
        hint = suggest(key, list(near)) or "`--all` lists the rows with their keys"
        raise EvaldslError(f"run {run.address} has no row `{key}`", hint)
    return [it for it in filter(focus.has, run.rows()) if (it["eval"], it["key"]) in meant]


def _names_in(run: Run) -> Iterator[tuple[str, str, str]]:
    for name, result in run.summary.evals.items():
        scores = [it.name for it in result.definitions.values() if it.is_score] or [""]
        yield from ((name, target, score) for target in result.targets for score in scores)
    for record in run.rows() if run.summary.seconds is None else ():
        yield from ((record["eval"], record["target"], score) for score in record["scores"] or [""])


def _require(run: Run, kind: str, name: str, known: list[str]) -> None:
    if not name or name not in known:
        raise EvaldslError(f"run {run.address} has no {kind} `{name}`", suggest(name, filter(None, known), f"{kind}s"))
