"""A first pass over a run's records. Of each row it keeps a few numbers, the key and any failure."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from evaldsl.analysis.worst import Shortfalls
from evaldsl.core.values import size_of, to_text
from evaldsl.records.rows import Failure, RowRecord, failed_measures
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult
from evaldsl.records.tally import Tally
from evaldsl.stats.rowwise import row_changes

SKIPPED, UNSCORED = -math.inf, math.inf

ByRepeat: TypeAlias = dict[int, "array[float]"]  # for each repeat, a number for each row; NaN where it has no record
StatusChange: TypeAlias = Literal["recovered", "lost"]


class RowFailure(NamedTuple):
    reason: str
    names: set[str]  # the scores and measures that it left unscored


@dataclass(slots=True)
class PageTarget:
    """A target of the run, or of the earlier run that it is measured against: one column of the page."""

    place: int
    target: str
    earlier: bool
    tally: Tally
    reference: "PageTarget | None" = None  # the side that its changes are measured from
    values: dict[str, ByRepeat] = field(default_factory=lambda: defaultdict(dict))  # by score
    outputs: ByRepeat = field(default_factory=dict)  # as hashes
    moves: dict[str, dict[str, float]] = field(default_factory=dict)  # by score and key, where it rose or fell
    failures: dict[str, dict[str, RowFailure]] = field(default_factory=dict)  # by key and cause

    def scored(self, score: str) -> Iterator[float]:
        return (it for column in self.values.get(score, {}).values() for it in column if math.isfinite(it))

    def moves_of(self, key: str) -> dict[str, float]:
        return {score: moves[key] for score, moves in self.moves.items() if key in moves}

    def status_changes(self, row: int) -> dict[str, StatusChange]:
        """The scores that are unscored in only one of two runs. One unscored repeat leaves the whole row unscored."""
        changes: dict[str, StatusChange] = {}
        for score, (ours, theirs) in self._both_runs(row).items():
            if UNSCORED in ours and UNSCORED not in theirs:
                changes[score] = "lost"
            elif UNSCORED in theirs and UNSCORED not in ours:
                changes[score] = "recovered"
        return changes

    def is_reworded(self, row: int) -> bool:
        """Whether its output differs from the earlier run's, while every score is the same."""
        if not (self.reference and self.reference.earlier):
            return False
        ours, theirs = _paired(self.outputs, self.reference.outputs, row)
        scores = self._both_runs(row).values()
        return ours != theirs and all(sorted(now) == sorted(then) and UNSCORED not in now for now, then in scores)

    def _both_runs(self, row: int) -> dict[str, tuple[list[float], list[float]]]:
        earlier = self.reference.values if self.reference and self.reference.earlier else {}
        return {score: _paired(self.values[score], earlier[score], row) for score in self.values if score in earlier}


@dataclass(slots=True)
class Facts:
    """Of one row, over all its sides and repeats."""

    place: int
    size: int = 0  # characters of its records
    unscored: int = 0
    shortfall: float = 0


class EvalSurvey:
    """One eval. It has no result if the run has not made its figures."""

    def __init__(self, result: EvalResult | None) -> None:
        self.result = result
        self.definitions = result.definitions if result else {}
        self.sides: dict[tuple[str, bool], PageTarget] = {}
        self.rows: dict[str, Facts] = {}
        self.scores = dict.fromkeys(name for name, metric in self.definitions.items() if metric.is_score)
        self.truths: set[str] = set()  # the scores that are true or false
        self._shortfalls = Shortfalls()

    def arrange(self, references: dict[str, str], earlier: EvalResult | None) -> None:
        """Give each target its side, after the one that it is measured from."""
        for target in self.result.targets if self.result else ():
            reference = self._side(references[target], earlier) if target in references else None
            self._side(target).reference = reference

    def add(self, record: RowRecord, earlier: bool) -> None:
        key, target = record["key"], record["target"]
        if earlier and not (key in self.rows and (target, True) in self.sides):
            return
        side = self.sides[target, True] if earlier else self._side(target)
        facts = self.rows.setdefault(key, Facts(len(self.rows)))
        facts.size += size_of(record)
        side.tally.add(record)
        _put(side.outputs, record["repeat"], facts.place, hash(to_text(record["output"])) % 2**52)
        for name, score in record["scores"].items():
            if earlier and name not in self.scores:
                continue
            self.scores[name] = None
            if (value := score["value"]) is None:
                value = UNSCORED if score["status"] == "unscored" else SKIPPED
            elif isinstance(value, bool):
                self.truths.add(name)
            _put(side.values[name], record["repeat"], facts.place, value)
        if not earlier:
            self._shortfalls.see(record, self.definitions)
            facts.shortfall += self._shortfalls.total(record, self.definitions)
            for name, failure in failures_in(record).items():
                facts.unscored += 1
                causes = side.failures.setdefault(key, {})
                causes.setdefault(failure["cause"], RowFailure(failure["reason"], set())).names.add(name)

    def finish(self) -> None:
        for side in self.sides.values():
            side.tally.finish()
        for side in self.sides.values():
            if not (self.result and side.reference):
                continue
            frames = side.tally.frame, side.reference.tally.frame
            for score, figure in self.result.targets[side.target].metrics.items():
                if score in self.scores and figure.change:
                    side.moves[score] = row_changes(self.definitions[score].formula, *frames).moves

    def _side(self, target: str, earlier: EvalResult | None = None) -> PageTarget:
        if (place := (target, earlier is not None)) not in self.sides:
            own = earlier or self.result
            tally = Tally(self.definitions.values(), own.repeats if own else 1, bool(own and own.clustered))
            self.sides[place] = PageTarget(len(self.sides), *place, tally)
        return self.sides[place]


def surveys_of(run: Run, earlier: Run | None) -> dict[str, EvalSurvey]:
    surveys = {}
    for name, result in run.summary.evals.items():
        survey = surveys[name] = EvalSurvey(result)
        if run.summary.against:
            before = earlier.summary.evals.get(name) if earlier else None
            survey.arrange({target: target for target in before.targets} if before else {}, before)
        else:
            baseline = result.baseline
            survey.arrange({it: baseline for it in result.targets if baseline and it != baseline}, None)
    for record, is_earlier in records_of_both(run, earlier):
        if record["eval"] not in surveys and not is_earlier:
            surveys[record["eval"]] = EvalSurvey(None)
        if found := surveys.get(record["eval"]):
            found.add(record, is_earlier)
    for survey in surveys.values():
        survey.finish()
    return surveys


def records_of_both(run: Run, earlier: Run | None) -> Iterator[tuple[RowRecord, bool]]:
    yield from ((record, False) for record in run.rows())
    yield from ((record, True) for record in (earlier.rows() if earlier else ()))


def failures_in(record: RowRecord) -> dict[str, Failure]:
    """The scores that are unscored, and whatever else a metric failed to read."""
    failures = {
        name: Failure(cause=score.get("cause", "error"), reason=score.get("reason", ""))
        for name, score in record["scores"].items()
        if score["status"] == "unscored"
    }
    for name, reason in failed_measures(record).items():
        failures[name] = Failure(cause=record.get("failure", {"cause": "error"})["cause"], reason=reason)
    return failures


def _put(columns: ByRepeat, repeat: int, row: int, value: float) -> None:
    column = columns.setdefault(repeat, array("d"))
    column.extend([math.nan] * (row + 1 - len(column)))
    column[row] = value


def _paired(ours: ByRepeat, theirs: ByRepeat, row: int) -> tuple[list[float], list[float]]:
    """A row's numbers in the repeats that both sides have."""
    pairs = [(ours[it][row], theirs[it][row]) for it in ours if row < min(len(ours[it]), len(theirs.get(it, ())))]
    pairs = [pair for pair in pairs if not any(map(math.isnan, pair))]
    return [now for now, _ in pairs], [then for _, then in pairs]
