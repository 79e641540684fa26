"""A first pass over a run's records. Of each row it keeps a few numbers, the key and any failure."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from evaldsl.analysis.tally import Tally
from evaldsl.analysis.worst import Shortfalls
from evaldsl.core.values import to_text
from evaldsl.records.rows import Failure, RowRecord, ScoreRecord, failed_measures
from evaldsl.records.summary import EvalResult
from evaldsl.records.transcript import model_events
from evaldsl.reports.model.listing.parts import StatusChange
from evaldsl.reports.model.listing.rereading import TwiceReadRun
from evaldsl.stats.rowwise import row_changes

# What stands for a score without a value, among the numbers of a column.
SKIPPED = -math.inf
UNSCORED = math.inf

_CAUSES_OF_JUDGES = ("abstained", "no majority")  # where each of their calls succeeded

ByRepeat: TypeAlias = dict[int, "array[float]"]  # for each repeat, a number for each row; NaN where it has no record


class RowFailure(NamedTuple):
    reason: str
    names: set[str]  # the scores and measures that it left unscored


@dataclass(slots=True)
class SurveySide:
    """A target of the run, or of the earlier run that it is measured against."""

    place: int
    target: str
    earlier: bool
    tally: Tally
    reference: "SurveySide | None" = None  # the side that its changes are measured from
    values: dict[str, ByRepeat] = field(default_factory=lambda: defaultdict(dict))  # by score
    outputs: ByRepeat = field(default_factory=dict)  # as hashes, where two runs are compared
    moves: dict[str, dict[str, float]] = field(default_factory=dict)  # by score and key, where it rose or fell
    failures: dict[str, dict[str, RowFailure]] = field(default_factory=dict)  # by key and cause

    @property
    def earlier_side(self) -> "SurveySide | None":
        """The same target in the earlier run, if it is measured from that."""
        if self.reference and self.reference.earlier:
            return self.reference
        return None

    def scored(self, score: str) -> Iterator[float]:
        for column in self.values.get(score, {}).values():
            yield from filter(math.isfinite, column)

    def moves_of(self, key: str) -> dict[str, float]:
        return {score: moves[key] for score, moves in self.moves.items() if key in moves}

    def status_changes(self, row: int) -> dict[str, StatusChange]:
        """Find the scores that are unscored in only one of two runs. One unscored repeat leaves its row unscored."""
        changes: dict[str, StatusChange] = {}
        for score, (ours, theirs) in self._in_both_runs(row).items():
            if UNSCORED in ours and UNSCORED not in theirs:
                changes[score] = "lost"
            elif UNSCORED in theirs and UNSCORED not in ours:
                changes[score] = "recovered"
        return changes

    def is_reworded(self, row: int) -> bool:
        """Whether its output differs from the earlier run's, while every score is the same."""
        if not self.earlier_side:
            return False
        our_outputs, their_outputs = _paired(self.outputs, self.earlier_side.outputs, row)
        if our_outputs == their_outputs:
            return False
        scores = self._in_both_runs(row).values()
        return all(sorted(ours) == sorted(theirs) and UNSCORED not in ours for ours, theirs in scores)

    def _in_both_runs(self, row: int) -> dict[str, tuple[list[float], list[float]]]:
        if not self.earlier_side:
            return {}
        earlier = self.earlier_side.values
        return {score: _paired(self.values[score], earlier[score], row) for score in self.values if score in earlier}


@dataclass(slots=True)
class SurveyRow:
    """One row, over all its sides and repeats."""

    place: int
    size: int = 0  # characters of its records
    unscored: int = 0
    shortfall: float = 0


class EvalSurvey:
    """One eval. It has no result if the run has not made its figures."""

    def __init__(self, result: EvalResult | None) -> None:
        self.result = result
        self.definitions = result.definitions if result else {}
        self.sides: dict[tuple[str, bool], SurveySide] = {}  # by target, and whether it is of the earlier run
        self.rows: dict[str, SurveyRow] = {}
        self.scores = dict.fromkeys(name for name, metric in self.definitions.items() if metric.is_score)
        self.truths: set[str] = set()  # the scores that are true or false
        self._shortfalls = Shortfalls()

    def add_side(self, target: str, reference: str | None, earlier: EvalResult | None) -> None:
        """Give a target its side, after that of its `reference`, which is a target of `earlier` if that is given."""
        reference_side = None if reference is None else self._side(reference, earlier)
        self._side(target).reference = reference_side

    def add(self, record: RowRecord, size: int) -> None:
        key = record["key"]
        if key not in self.rows:
            self.rows[key] = SurveyRow(len(self.rows))
        row = self.rows[key]
        row.size += size
        side = self._side(record["target"])
        self.scores.update(dict.fromkeys(record["scores"]))
        self._add_values(record, side, row)
        self._shortfalls.see(record, self.definitions)
        row.shortfall += self.shortfall_of(record)
        for name, failure in failures_in(record).items():
            row.unscored += 1
            causes = side.failures.setdefault(key, {})
            cause = f"{_origin_of(failure, record)}: {failure['cause']}"
            causes.setdefault(cause, RowFailure(failure["reason"], set())).names.add(name)

    def shortfall_of(self, record: RowRecord) -> float:
        return self._shortfalls.total(record, self.definitions)

    def gains_of(self, key: str) -> Iterator[float]:
        """Give a row's moves, each positive if it is for the better. A score with no direction keeps its sign."""
        for side in self.sides.values():
            for score, move in side.moves_of(key).items():
                yield -move if self.definitions[score].better == "lower" else move

    def add_earlier(self, record: RowRecord, size: int) -> None:
        """Add a record of the earlier run, if the later one has its row and its target."""
        row = self.rows.get(record["key"])
        side = self.sides.get((record["target"], True))
        if row and side:
            row.size += size
            self._add_values(record, side, row)

    def finish(self) -> None:
        for side in self.sides.values():
            side.tally.finish()
        for side in self.sides.values():
            if not (self.result and side.reference):
                continue
            for score, figure in self.result.targets[side.target].metrics.items():
                if score in self.scores and figure.change:
                    formula = self.definitions[score].formula
                    side.moves[score] = row_changes(formula, side.tally.frame, side.reference.tally.frame).moves

    def _add_values(self, record: RowRecord, side: SurveySide, row: SurveyRow) -> None:
        side.tally.add(record)
        if side.earlier or side.earlier_side:
            _put(side.outputs, record["repeat"], row.place, hash(to_text(record["output"])) % 2**52)
        for name, score in record["scores"].items():
            if name in self.scores:
                _put(side.values[name], record["repeat"], row.place, number_of(score))
                if isinstance(score["value"], bool):
                    self.truths.add(name)

    def _side(self, target: str, earlier: EvalResult | None = None) -> SurveySide:
        is_earlier = earlier is not None
        if (target, is_earlier) not in self.sides:
            result = earlier or self.result
            if result:
                tally = Tally(self.definitions.values(), result.repeats, result.clustered)
            else:
                tally = Tally((), repeats=1, clustered=False)
            self.sides[target, is_earlier] = SurveySide(len(self.sides), target, is_earlier, tally)
        return self.sides[target, is_earlier]


def surveys_of(run: TwiceReadRun, earlier: TwiceReadRun | None) -> dict[str, EvalSurvey]:
    surveys = {name: _empty_survey(name, run, earlier) for name in run.summary.evals}
    for record, size in run.first_reading():
        if record["eval"] not in surveys:
            surveys[record["eval"]] = EvalSurvey(None)
        surveys[record["eval"]].add(record, size)
    if earlier:
        for record, size in earlier.first_reading():
            if record["eval"] in surveys:
                surveys[record["eval"]].add_earlier(record, size)
    for survey in surveys.values():
        survey.finish()
    return surveys


def _empty_survey(name: str, run: TwiceReadRun, earlier: TwiceReadRun | None) -> EvalSurvey:
    result = run.summary.evals[name]
    before = None
    references = {}  # the target that each one is measured from
    if run.summary.against:
        if earlier and name in earlier.summary.evals:
            before = earlier.summary.evals[name]
            references = {target: target for target in before.targets}
    elif result.baseline:
        references = {target: result.baseline for target in result.targets if target != result.baseline}
    survey = EvalSurvey(result)
    for target in result.targets:
        survey.add_side(target, references.get(target), before)
    return survey


def number_of(score: ScoreRecord) -> float:
    """Return a score's value, or else SKIPPED or UNSCORED."""
    if score["value"] is not None:
        return score["value"]
    return UNSCORED if score["status"] == "unscored" else SKIPPED


def failures_in(record: RowRecord) -> dict[str, Failure]:
    """Find the scores that are unscored, and whatever else a metric failed to read."""
    failures = {}
    for name, score in record["scores"].items():
        if score["status"] == "unscored":
            failures[name] = Failure(cause=score.get("cause", "error"), reason=score.get("reason", ""))
    cause = record["failure"]["cause"] if "failure" in record else "error"
    for name, reason in failed_measures(record).items():
        failures[name] = Failure(cause=cause, reason=reason)
    return failures


def _origin_of(failure: Failure, record: RowRecord) -> str:
    """Say what failed: the target, a judge, or another part of the scoring. Each has a remedy of its own."""
    if "failure" in record and record["failure"]["cause"] == failure["cause"]:
        return "target"
    if failure["cause"] in _CAUSES_OF_JUDGES:
        return "judge"
    for event in model_events(record):
        reason = event.verdict.get("reason") if event.verdict else event.reason
        if event.role == "judge" and reason and reason in failure["reason"]:
            return "judge"
    return "scoring"


def _put(columns: ByRepeat, repeat: int, row: int, value: float) -> None:
    if repeat not in columns:
        columns[repeat] = array("d")
    column = columns[repeat]
    if row >= len(column):
        column.extend([math.nan] * (row + 1 - len(column)))
    column[row] = value


def _paired(ours: ByRepeat, theirs: ByRepeat, row: int) -> tuple[list[float], list[float]]:
    """Return each side's numbers for a row, in the repeats that both have."""
    our_numbers = []
    their_numbers = []
    for repeat, our_column in ours.items():
        their_column = theirs.get(repeat, ())
        if row >= min(len(our_column), len(their_column)):
            continue
        if not (math.isnan(our_column[row]) or math.isnan(their_column[row])):
            our_numbers.append(our_column[row])
            their_numbers.append(their_column[row])
    return our_numbers, their_numbers
