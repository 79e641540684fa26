"""Choosing among a run's figures and rows, as `show` and `compare` do."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from evaldsl.analysis.worst import Definitions, Shortfalls, is_open_ended
from evaldsl.core.errors import EvaldslError, listing, suggest
from evaldsl.data.keys import is_content_key
from evaldsl.records.notices import Notice
from evaldsl.records.rows import RowRecord, ScoreRecord, failed_measures
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult, Summary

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
        known = list(dict.fromkeys(_names_in(run)))
        for name in self.evals:
            _require(run, "eval", name, [names.eval for names in known])
        known = [names for names in known if not self.evals or names.eval in self.evals]
        targets = []
        for names in known:
            targets += [names.target, _declaration_of(names.target)]
        for name in self.targets:
            _require(run, "target", name, targets)
        for name in self.scores:
            _require(run, "score", name, [names.score for names in known])

    def has_target(self, eval_name: str, target: str) -> bool:
        """Whether a target is to be looked at. `bot` names each of `bot.a` and `bot.b`."""
        named = not self.targets or target in self.targets or _declaration_of(target) in self.targets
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
            self._narrow(name, result)
            if not (result.targets and result.definitions):
                del summary.evals[name]
        summary.set_notices(notice for notice in summary.notices if self._has_notice(notice, summary))
        return summary

    def _narrow(self, eval_name: str, result: EvalResult) -> None:
        result.targets = {name: part for name, part in result.targets.items() if self.has_target(eval_name, name)}
        result.requirements = [checked for checked in result.requirements if checked.target in result.targets]
        if self.scores:
            metrics = [metric for metric in result.definitions.values() if any(map(self.has_score, metric.columns))]
            result.definitions = {metric.name: metric for metric in metrics}
            for part in result.targets.values():
                part.metrics = {name: part.metrics[name] for name in result.definitions}
                part.health = {name: health for name, health in part.health.items() if self.has_score(name)}
        if self.targets or result.rank not in result.definitions:  # a ranking speaks of all the targets
            result.rank = None
            result.ranking = []
            result.advice = result.recommended = None
            result.effects = []

    def _has_notice(self, notice: Notice, narrowed: Summary) -> bool:
        if notice.eval is None:
            return True
        result = narrowed.evals.get(notice.eval)
        if result is None or notice.target not in (None, *result.targets):
            return False
        return not self.scores or notice.metric in (None, *result.definitions)

    def is_unscored(self, record: RowRecord) -> bool:
        if not self.scores and ("failure" in record or failed_measures(record)):
            return True
        return any(score["status"] == "unscored" for score in self.scores_of(record).values())


class RowRanking:
    """Which of a run's rows fall short, and how far, on the named scores or else on all."""

    def __init__(self, run: Run, scores: Sequence[str] = (), earlier: Run | None = None) -> None:
        """The rows of an `earlier` run are measured by this run's definitions."""
        self._summary = run.summary
        self._shortfalls = Shortfalls(scores)
        metrics = chain.from_iterable(result.definitions.values() for result in run.summary.evals.values())
        if not any(map(is_open_ended, metrics)):
            return
        for each in (run, earlier):
            if each:
                for record in each.rows():
                    self._shortfalls.see(record, self._definitions_of(record))

    def shortfall(self, record: RowRecord, scores: Collection[str] = ()) -> float:
        """How far a row falls short. If `scores` are given, on those alone."""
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
            order = -rank(item) if rank else 0
            yield order, count, item

    chosen = sorted(ranked()) if most is None else heapq.nsmallest(most, ranked())
    return [item for _, _, item in chosen], count


def rows_with_key(run: Run, focus: Focus, key: str) -> list[RowRecord]:
    """A row's records, for each target and repeat. Where keys are hashes, its number or its key's start will do."""
    found = [record for record in run.rows() if record["key"] == key and focus.has(record)]
    if found:
        return found
    keys: dict[str, dict[str, None]] = {}  # by eval
    for record in filter(focus.has, run.rows()):
        keys.setdefault(record["eval"], {})[record["key"]] = None
    hashed = {name: list(of_eval) for name, of_eval in keys.items() if all(map(is_content_key, of_eval))}
    meant = _by_number(hashed, key) or _by_start(hashed, key)
    if not meant:
        near = list(islice(chain.from_iterable(keys.values()), 1000))
        hint = suggest(key, near) or "`--all` lists the rows with their keys"
        raise EvaldslError(f"run {run.address} has no row `{key}`", hint)
    return [record for record in filter(focus.has, run.rows()) if (record["eval"], record["key"]) in meant]


def _by_number(keys: dict[str, list[str]], text: str) -> set[tuple[str, str]]:
    """The eval and the key of the row with this number, in each eval."""
    rows = set()
    for name, of_eval in keys.items():
        for number, key in enumerate(of_eval, 1):
            if str(number) == text:
                rows.add((name, key))
    return rows


def _by_start(keys: dict[str, list[str]], start: str) -> set[tuple[str, str]]:
    """The eval and the key of the row whose key starts so, in each eval."""
    # A short number that is past the last row is a slip, not the start of a hash.
    if not start or (start.isdecimal() and len(start) < 4):
        return set()
    rows: set[tuple[str, str]] = set()
    for name, of_eval in keys.items():
        rows.update((name, key) for key in of_eval if key.startswith(start))
    matching = sorted({key for _, key in rows})
    if len(matching) > 1:
        raise EvaldslError(f"several rows' keys start with `{start}`", f"say which: {listing(matching, 'or', most=5)}")
    return rows


class _ScoreNames(NamedTuple):
    eval: str
    target: str
    score: str  # empty where there is none


def _names_in(run: Run) -> Iterator[_ScoreNames]:
    for name, result in run.summary.evals.items():
        scores = [metric.name for metric in result.definitions.values() if metric.is_score]
        for target in result.targets:
            for score in scores or [""]:
                yield _ScoreNames(name, target, score)
    if run.summary.seconds is None:
        for record in run.rows():
            for score in record["scores"] or [""]:
                yield _ScoreNames(record["eval"], record["target"], score)


def _declaration_of(target: str) -> str:
    """The `bot` of `bot.a`."""
    return target.rpartition(".")[0]


def _require(run: Run, kind: str, name: str, known: list[str]) -> None:
    if not name or name not in known:
        raise EvaldslError(f"run {run.address} has no {kind} `{name}`", suggest(name, filter(None, known), f"{kind}s"))
