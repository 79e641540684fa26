"""The goal for a judge: to give the verdicts that people gave."""

from collections.abc import Container, Mapping, Sequence

from evaldsl.core.values import Point, Scale
from evaldsl.labels.calibrations import judged_value
from evaldsl.labels.rated import HumanRating
from evaldsl.records.rows import RowRecord, ScoreRecord
from evaldsl.stats.calibration.ratings import (
    PairedFigure,
    Ratings,
    agreement_figure,
    errors_of,
    on_scale,
    paired_figures,
)
from evaldsl.stats.calibration.thresholds import best_threshold
from evaldsl.stats.figures import Figure
from evaldsl.tuning.goals import Goal, Records, failed_call, in_words
from evaldsl.tuning.labelled import run_score
from evaldsl.tuning.trials import OutputKey, Trials

_NO_VERDICT: ScoreRecord = {"status": "unscored", "value": None}


def judge_ratings(verdicts: Sequence[ScoreRecord], fallbacks: Sequence[float], scale: Scale) -> Ratings:
    """Read verdicts on their scale. Each fallback stands for its verdict if that has no value."""
    values = []
    for verdict, fallback in zip(verdicts, fallbacks, strict=True):
        value = value_of(verdict, scale)
        values.append(fallback if value is None else value)
    labels = [verdict.get("label") for verdict in verdicts]
    return Ratings.of(values, labels, scale, [verdict.get("flipped", False) for verdict in verdicts])


def verdict_in(record: RowRecord, score: str, criterion: str | None) -> ScoreRecord:
    """Return a score's record, or that of one of its checklist's items."""
    whole = record["scores"][score]
    if criterion is None:
        return whole
    return next((item for item in whole.get("items", ()) if item["criterion"] == criterion), _NO_VERDICT)


def value_of(verdict: ScoreRecord, scale: Scale) -> float | None:
    value = on_scale(judged_value(verdict, scale), scale)
    return value if isinstance(value, float) else None


class AgreementGoal(Goal):
    sign = 1
    perfect = 1.0

    def __init__(
        self, trials: Trials, ratings: Mapping[OutputKey, Sequence[HumanRating]], tied: Container[OutputKey] = ()
    ) -> None:
        super().__init__(trials)
        self._ratings = ratings
        self._tied = tied
        self._scale = run_score(trials.present, self.score).scale
        self.figure_name = "spearman" if self._scale.kind == "real" else "kappa"

    def why_left_out(self, record: RowRecord) -> str | None:
        verdict = record["scores"][self.score]
        output = OutputKey.of(record)
        if verdict["status"] == "skipped" and "gap" not in verdict:
            return f"`{self.score}` does not apply"
        if failed_call(record):
            return "a call of the present spec failed"
        if output in self._ratings:
            return None
        if output in self._tied:
            return "the raters are tied"
        return "no label counts"

    def has_result(self, record: RowRecord) -> bool:
        return all(value_of(verdict, self._scale) is not None for verdict, _ in self._pairs([record]))

    def figure(self, records: Records) -> Figure:
        return agreement_figure(self.figure_name, *self._both(records), self._units(records))

    def compared(self, before: Records, after: Records) -> dict[str, PairedFigure]:
        return paired_figures(self._both(before), self._both(after), self._units(before))

    def merits(self, records: Records) -> list[float]:
        span = self._scale.high - self._scale.low if self._scale.kind == "real" else 1
        return [1 - error / span for error in errors_of(*self._both(records))]

    def example(self, record: RowRecord) -> dict[str, str]:
        [rating] = self._ratings[OutputKey.of(record)]
        return {
            **rating.output.question.material,
            "The judge's verdict": in_words(record["scores"][self.score]),
            "The right verdict, which people gave": _point_of(rating).label,
        }

    def threshold_for(self, records: Records) -> float | None:
        """Choose a threshold for a scale of two values. None if the middle does as well as any."""
        rated = [record for record in records if self.has_result(record)]
        judge, people = self._both(rated)
        truths = [value == self._scale.high for value in people.values]
        return best_threshold(judge.values, truths, (self._scale.low + self._scale.high) / 2)

    def _pairs(self, records: Records) -> list[tuple[ScoreRecord, HumanRating]]:
        pairs = []
        for record in records:
            for rating in self._ratings[OutputKey.of(record)]:
                pairs.append((verdict_in(record, self.score, rating.output.criterion), rating))
        return pairs

    def _both(self, records: Records) -> tuple[Ratings, Ratings]:
        """Return the judge's ratings and people's. No verdict counts as the end of the scale furthest from theirs."""
        scale = self._scale
        pairs = self._pairs(records)
        points = [_point_of(rating) for _, rating in pairs]
        people = Ratings.of([float(point.value or 0) for point in points], [point.label for point in points], scale)
        furthest = [scale.low if 2 * value > scale.low + scale.high else scale.high for value in people.values]
        return judge_ratings([verdict for verdict, _ in pairs], furthest, scale), people

    def _units(self, records: Records) -> list[str]:
        return [self.trials.unit_of(OutputKey.of(rating.output.record)) for _, rating in self._pairs(records)]


def _point_of(rating: HumanRating) -> Point:
    assert rating.votes.point
    return rating.votes.point
