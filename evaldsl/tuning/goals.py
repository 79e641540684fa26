"""What a candidate should improve: a judge's agreement with people, or the score of a target's outputs.

A candidate gains nothing by giving no result: such an output counts at its worst.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from evaldsl.core.content import display_text
from evaldsl.functions.conversations import readable
from evaldsl.labels.costs import COST, FOR_1000_ROWS, cost_of
from evaldsl.labels.outputs import Output
from evaldsl.records.rows import RowRecord, ScoreRecord
from evaldsl.records.transcript import ModelEvent, events_of, model_events
from evaldsl.stats import compare, estimate
from evaldsl.stats.calibration.ratings import PairedFigure
from evaldsl.stats.figures import Figure
from evaldsl.stats.formula import Cell, Column, Frame
from evaldsl.tuning.labelled import run_score
from evaldsl.tuning.trials import OutputKey, Trial, Trials, Unfinished

Records = Sequence[RowRecord]

_MOST_FAILED = 0.2  # of the outputs


class Goal(ABC):
    figure_name: str
    sign: int  # 1 if a higher figure is better, and otherwise -1
    perfect: float  # the highest merit

    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self.score = trials.subject.score

    @abstractmethod
    def why_left_out(self, record: RowRecord) -> str | None:
        """Say why the present spec's record is not compared. A passing fault there must not look like a gain."""

    @abstractmethod
    def has_result(self, record: RowRecord) -> bool: ...

    @abstractmethod
    def figure(self, records: Records) -> Figure: ...

    @abstractmethod
    def compared(self, before: Records, after: Records) -> dict[str, PairedFigure]:
        """Compare the same outputs. The figure `figure_name` decides."""

    @abstractmethod
    def merits(self, records: Records) -> list[float]:
        """Return a number for each output, where higher is better."""

    @abstractmethod
    def example(self, record: RowRecord) -> dict[str, str]:
        """Describe an output for the writer."""

    def cost(self, trial: Trial, records: Records) -> Figure:
        """Return the dollars for 1,000 rows."""
        score = run_score(trial, self.score)
        return cost_of(Output(score, record, None) for record in records)

    def rank(self, figure: Figure) -> float:
        return -math.inf if figure.value is None else self.sign * figure.value


def failed_call(record: RowRecord) -> str | None:
    """Say why one of a record's calls failed, unless a cascade's second judge made up for it."""
    for event in events_of(record):
        if event.reason and not (isinstance(event, ModelEvent) and event.is_passed_on):
            return event.reason
    return None


def check_few_failed(trial: Trial, records: Records) -> None:
    """Raise Unfinished if so many calls failed that a figure would say more about the provider than about the spec."""
    reasons = [reason for reason in map(failed_call, records) if reason]
    if len(reasons) > _MOST_FAILED * len(records):
        raise Unfinished(
            f"with {trial.name}, calls failed on {len(reasons):,} of {len(records):,} outputs: {reasons[0]}"
        )


class ScoreGoal(Goal):
    def __init__(self, trials: Trials) -> None:
        super().__init__(trials)
        metric = trials.subject.metric
        self._formula = metric.formula
        self._column = trials.subject.column
        self.figure_name = self.score
        self.sign = metric.sign or 1
        best = self._column.end(self.sign)
        self.perfect = math.inf if best is None else self.sign * best

    def why_left_out(self, record: RowRecord) -> str | None:
        return None if self.has_result(record) else "the present spec has no result"

    def has_result(self, record: RowRecord) -> bool:
        score = record["scores"][self.score]
        return score["status"] == "ok" and "fallbacks" not in score

    def figure(self, records: Records) -> Figure:
        return estimate(self._formula, self._frame(records, self._column, self._values(records)))

    def compared(self, before: Records, after: Records) -> dict[str, PairedFigure]:
        old, new = (self._frame(records, self._column, self._values(records)) for records in (before, after))
        change = compare(self._formula, new, old)
        better = "higher" if self.sign > 0 else "lower"
        return {self.score: PairedFigure(estimate(self._formula, old), estimate(self._formula, new), change, better)}

    def merits(self, records: Records) -> list[float]:
        return [self.sign * value for value in self._values(records)]

    def example(self, record: RowRecord) -> dict[str, str]:
        sent = next((event.messages for event in model_events(record) if event.role == "target"), [])
        step = next(step for step in self.trials.subject.plan.eval.scores if step.name == self.score)
        direction = "higher" if self.sign > 0 else "lower"
        return {
            "The input": readable([message for message in sent if message["role"] != "system"]),
            "The output": display_text(record.get("output")),
            **{f"The row's {name}": display_text(record["row"].get(name)) for name in sorted(step.columns) if name},
            f"The score `{step.text}`, where {direction} is better": in_words(record["scores"][self.score]),
        }

    def cost(self, trial: Trial, records: Records) -> Figure:
        if self.trials.subject.target is None:
            return super().cost(trial, records)
        costs: list[Cell] = [record.get("cost") or 0.0 for record in records]
        if any(record.get("cost") is None for record in records if "failure" not in record):
            return Figure(note="the model has no known `price`, or did not report its tokens")
        return replace(estimate(FOR_1000_ROWS, self._frame(records, COST, costs)), note=None)

    def _values(self, records: Records) -> list[float]:
        values = [self._value(record) for record in records]
        worst = self._column.end(-self.sign)
        if worst is None:  # then the worst that has been seen
            present = map(self._value, self.trials.present.records.values())
            worst = min((value for value in (*values, *present) if value is not None), key=self._merit, default=0.0)
        return [worst if value is None else value for value in values]

    def _merit(self, value: float) -> float:
        return self.sign * value

    def _value(self, record: RowRecord) -> float | None:
        return record["scores"][self.score]["value"] if self.has_result(record) else None

    def _frame(self, records: Records, column: Column, cells: Sequence[Cell]) -> Frame:
        eval_ = self.trials.subject.plan.eval
        frame = Frame([record["key"] for record in records], columns={column.name: list(cells)})
        if eval_.repeats > 1:
            frame.repeats = [record["repeat"] for record in records]
        units = [self.trials.unit_of(OutputKey.of(record)) for record in records]
        if units != frame.keys:
            frame.clusters = units
        return frame


def in_words(score: ScoreRecord) -> str:
    if score["status"] == "unscored":
        return f"none, because {score['reason']}"
    reasons = [score.get("reasoning", ""), *(check["reason"] for check in score.get("checks", ()))]
    for item in score.get("items", ()):
        reasons.append(f"{item['criterion']} ({item['points']:+g} points): {in_words(item)}")
    return "\n".join(filter(None, [score.get("label") or display_text(score["value"]), *reasons]))
