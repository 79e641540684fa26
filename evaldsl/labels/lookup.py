"""Labels inside a run: `labelled.SCORE`, and where their sample is no longer whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evaldsl.core.checklists import earned_share, share_met
from evaldsl.core.errors import EvaldslError, counted, suggest
from evaldsl.core.values import Point, Scale, Value, Verdict, preview
from evaldsl.labels.label import Label
from evaldsl.labels.outputs import Output, gaps_in, labelled_outputs, labels_of
from evaldsl.labels.scores import RunScore, point_of, scale_of, scores_of
from evaldsl.labels.votes import votes_of
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.stats.metric import Metric


class LabelLookup:
    """One eval's labels, read and checked."""

    def __init__(self, path: Path, eval_: str, metrics: Sequence[Metric]) -> None:
        scales = {metric.name: scale_of(metric) for metric in metrics if metric.is_score}
        self._scores = [
            RunScore(eval_, metric, scales[metric.name], (), None, (path,)) for metric in metrics if metric.is_score
        ]
        self._labels = labels_of(self._scores)
        self._keys = {subject.key for subject in self._labels}
        ranges = {score.name: score.range for score in self._scores}
        for subject, labels in self._labels.items():
            for label in labels:
                if label.range in (None, ranges[subject.score]):
                    _check_on_scale(label, scales[subject.score])

    def has_row(self, record: RowRecord) -> bool:
        return record["key"] in self._keys and "failure" not in record

    def look_up(self, record: RowRecord, baseline: Value) -> tuple[dict[str, Value], set[str]]:
        """The label that counts for each score that has one, and the scores on which the raters are tied.

        The record must have the judges' calls, since they say what a rater is shown.
        """
        values = {}
        tied = set()
        for score in self._scores:
            output = Output(score, record, baseline if score.metric.needs_baseline else None)
            if score.name not in record["scores"] and score.metric.checklist:  # it reads labels itself
                continue
            votes = {part.criterion: votes_of(part.labels_in(self._labels), score.scale) for part in output.parts}
            points = {criterion: own.point for criterion, own in votes.items() if own.point}
            if any(own.is_tie for own in votes.values()):
                tied.add(score.name)
            elif points and len(points) == len(votes):
                values[score.name] = _value(points, output)
        return values, tied


def _check_on_scale(label: Label, scale: Scale) -> None:
    if not point_of(label.given, scale):
        names = [known.label for known in scale.points] if scale.kind == "labels" else []
        hint = suggest(str(label.given), names, "labels") or "fix or delete the line"
        message = f"{label.place}: {preview(label.given)} is not on the scale of `{label.subject.score}`"
        raise EvaldslError(message, hint)


def _value(points: Mapping[str | None, Point], output: Output) -> Value:
    """What people's labels make of a score. Those of a checklist are by criterion, and weighted as the judge's are."""
    score = output.score
    if score.metric.checklist:
        items = output.record["scores"][score.name]["items"]
        met = []
        for item in items:
            value = points[item["criterion"]].value
            if value is None:
                return None
            met.append(share_met(value, score.scale))
        return float(earned_share([item["points"] for item in items], met))
    point = points[None]
    if score.metric.scale and point.value is not None:
        # As a verdict, it can be compared with the scale's labels.
        return Verdict(point.value, point.label, "", score.scale, ())
    return point.value


@dataclass
class LabelGaps:
    """Why an eval's labels may not be the random sample that `corrected` takes them for."""

    unmatched: list[str] = field(default_factory=list)  # the scores none of whose labels is of this run's outputs
    unlabelled: dict[str, dict[str, set[str]]] = field(default_factory=dict)  # by target and score, the rows' keys


def label_gaps(run: Run, eval_: str) -> LabelGaps:
    scores = scores_of(run.summary, [eval_])
    labels = labels_of(scores)
    labelled = labelled_outputs(run, scores, labels)
    matched_scores = {each.output.score.name for each in labelled}
    unmatched = [subject for subject in labels if subject.score not in matched_scores]
    gaps = LabelGaps()
    if unmatched:
        # A row without an output says nothing of whether its output has changed.
        failed = {record["key"] for record in run.rows() if record["eval"] == eval_ and "failure" in record}
        gaps.unmatched = sorted({subject.score for subject in unmatched if subject.key not in failed})
    for (score, target), keys in gaps_in(run, labelled).items():
        gaps.unlabelled.setdefault(target, {})[score.name] = keys
    return gaps


def gap_warning(count: int) -> str:
    return (
        f"the random sample has no label for {counted(count, 'row')} (skipped, left open, new or changed), so the "
        "labels may be biased; `evaldsl label` asks for those first"
    )
