"""Which real answers are good, and whether a row accepts a probe: every score is at its best, or as good as those."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median_high
from typing import TypeAlias

from evaldsl.audit.subject import AuditSubject
from evaldsl.compiler.spec import Step
from evaldsl.core.values import ROW_THRESHOLD, Scale, Unscored
from evaldsl.records.gaps import Gap
from evaldsl.records.rows import RowRecord, ScoreRecord
from evaldsl.records.transcript import EPISODE_ROLES, ApplicationEvent, ModelEvent, events_of
from evaldsl.stats.formula import Aggregate

ScoreRecords: TypeAlias = Mapping[str, ScoreRecord]

_LIMITING_CHECKS = ("latency", "cost", "word-count", ROW_THRESHOLD)


@dataclass(frozen=True)
class Standard:
    """What one score asks of an answer. Its levels are values with a sign, so that higher is always better."""

    name: str
    sign: int
    scale: Scale | None
    only_forbids: bool
    best: float | None = None
    usual: float | None = None  # the level of a typical good answer

    def level(self, score: ScoreRecord) -> float | None:
        """A likelihood keeps a verdict's value off the ends of its scale, so a label counts before a value."""
        value = score["value"]
        if self.scale and (point := self.scale.point_named(score.get("label") or "")):
            value = point.value
        if value is None:
            return None
        return self.sign * float(value)

    def reaches(self, level: float, bar: float | None) -> bool:
        return level == self.best or (bar is not None and level >= bar)

    def tells_right_from_wrong(self, score: ScoreRecord) -> bool:
        """Whether it does so on this row, to which it may not apply, or whose own checks may all be prohibitions."""
        if self.only_forbids or (score["status"] == "skipped" and "gap" not in score):
            return False
        types = [check["type"] for check in score.get("checks", ())]
        return not (types and all(name.startswith("not-") or name in _LIMITING_CHECKS for name in types))


class Grader:
    def __init__(self, subject: AuditSubject, real: Sequence[ScoreRecords]) -> None:
        """`real` has the scores of all the real answers."""
        found = (_standard_of(score, subject, real) for score in subject.eval.scores if subject.reads_answer(score))
        self.standards = [standard for standard in found if standard]

    @property
    def can_tell(self) -> bool:
        """Whether any score says that an answer is right."""
        return any(not standard.only_forbids for standard in self.standards)

    def is_good(self, scores: ScoreRecords) -> bool:
        """Whether a real answer is right, whatever faults it has. Where no score can tell, it is taken to be."""
        telling = self._telling(scores)
        for standard in telling:
            score = scores[standard.name]
            if score.get("cause") == "planned":  # an estimate must allow for the calls that would follow
                continue
            level = standard.level(score)
            if level is None or not standard.reaches(level, standard.usual):
                return False
        return bool(telling) or not self.can_tell

    def accepts(self, record: RowRecord, good: ScoreRecords | None) -> bool | Unscored | None:
        """None if nothing on the row tells right from wrong, and Unscored if it rests on a judge that failed."""
        scores = record["scores"]
        if not self._telling(scores):
            return None
        unknown = None
        for standard in self.standards:
            score = scores[standard.name]
            level = standard.level(score)
            if score["status"] == "unscored" and _is_beyond_the_answer(score["cause"], record):
                unknown = Unscored(score["reason"], score["cause"])
            elif score.get("gap") == Gap.FALLBACK and _has_failed_call(record):
                unknown = Unscored(f"`fallback` stood in for a verdict of `{standard.name}`")
            elif level is None:
                # A run gives no credit for a failure or a gap either.
                if score["status"] == "unscored" or "gap" in score:
                    return False
            elif not standard.reaches(level, _bar_of(standard, good)):
                return False
        return unknown or True

    def _telling(self, scores: ScoreRecords) -> list[Standard]:
        return [standard for standard in self.standards if standard.tells_right_from_wrong(scores[standard.name])]


def _bar_of(standard: Standard, good: ScoreRecords | None) -> float | None:
    own = standard.level(good[standard.name]) if good else None
    return standard.usual if own is None else own


def _is_beyond_the_answer(cause: str, record: RowRecord) -> bool:
    """Whether a score is unscored for a reason that says nothing about the answer."""
    return cause == "sandbox" or (cause != "no answer" and _has_failed_call(record))


def _has_failed_call(record: RowRecord) -> bool:
    """Whether a model's call failed or its verdict was unreadable, which says nothing about the answer."""
    for event in events_of(record):
        if isinstance(event, ApplicationEvent) or event.role in EPISODE_ROLES:
            continue
        if isinstance(event, ModelEvent) and event.is_passed_on:
            continue
        if event.reason or (isinstance(event, ModelEvent) and event.verdict and "reason" in event.verdict):
            return True
    return False


def _standard_of(score: Step, subject: AuditSubject, real: Sequence[ScoreRecords]) -> Standard | None:
    """None for a score that only describes an answer, such as its length, so that no value of it is better."""
    metric = subject.metrics[score.name]
    assert isinstance(metric.formula, Aggregate)
    column = metric.formula.columns[0]
    if column.checklist:  # however heavy its penalties, a good answer has earned most of its points
        column = replace(column, low=0)
    sign = metric.sign or 1
    only_forbids = subject.only_forbids(score)
    unrated = Standard(score.name, sign, score.scale, only_forbids)
    levels = [level for scores in real if (level := unrated.level(scores[score.name])) is not None]

    ends = [sign * end for end in (column.end(-sign), column.end(sign)) if end is not None]
    best = column.end(sign)
    is_truth = column.kind == "truth" or (column.kind == "open" and set(map(abs, levels)) <= {0, 1})
    if is_truth:
        best = max(sign, 0)
    if best is not None:
        best *= sign
    is_undirected = not (metric.sign or only_forbids or score.columns or metric.rubrics)
    if is_undirected and column.kind != "open" and not (is_truth and 2 * levels.count(1) >= len(levels)):
        return None

    if only_forbids:
        candidates = levels
    elif is_truth:
        candidates = []
    else:
        candidates = _above_the_floor(levels, ends, is_judged=bool(metric.rubrics))
    usual = median_high(candidates) if candidates else None
    return Standard(score.name, sign, score.scale, only_forbids, best, usual)


def _above_the_floor(levels: Sequence[float], ends: Sequence[float], is_judged: bool) -> list[float]:
    """Leave out the levels that cannot be good: the lower half of a judge's scale, or else the worst level."""
    floor = min(levels, default=-math.inf)
    if len(ends) == 2:
        floor = sum(ends) / 2 if is_judged else ends[0]
    return [level for level in levels if level > floor]
