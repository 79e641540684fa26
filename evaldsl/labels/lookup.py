"""Labels inside a run: `labelled.SCORE`, and where their sample is no longer whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evaldsl.core.errors import EvaldslError, counted, suggest
from evaldsl.core.values import Value, Verdict, preview
from evaldsl.labels.file import Label, Subject, read_labels
from evaldsl.labels.outputs import gaps_in, is_current, labelled_outputs, labels_of, subject_of
from evaldsl.labels.scores import point_of, scale_of, scores_of
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.stats.metric import Metric


def label_lookup(path: Path, eval_: str, metrics: Sequence[Metric]) -> Callable[[RowRecord, Value], dict[str, Value]]:
    """Reads and checks an eval's labels. The result gives a record's labels by score, given the baseline's output."""
    scores = {metric.name: metric for metric in metrics if metric.is_score}
    labels: dict[Subject, Label] = {}
    values: dict[Subject, Value] = {}
    for subject, label in read_labels(path).items():
        if subject.eval == eval_ and subject.score in scores:
            labels[subject] = label
            values[subject] = _value(label, scores[subject.score], path)
    keys = {subject.key for subject in labels}

    def look_up(record: RowRecord, baseline: Value) -> dict[str, Value]:
        if record["key"] not in keys or "failure" in record:
            return {}
        found = {}
        for name, metric in scores.items():
            subject = subject_of(record, name, baseline if metric.needs_baseline else None)
            if subject in labels and is_current(labels[subject], record):
                found[name] = values[subject]
        return found

    return look_up


def _value(label: Label, metric: Metric, path: Path) -> Value:
    scale = scale_of(metric)
    point = point_of(label.given, scale)
    if point is None:
        names = [known.label for known in scale.points] if scale.kind == "labels" else []
        hint = suggest(str(label.given), names, "labels") or "fix or delete the line"
        raise EvaldslError(f"{path}:{label.line}: {preview(label.given)} is not on the scale of `{metric.name}`", hint)
    if metric.scale and point.value is not None:
        # As a verdict, it can be compared with the scale's labels.
        return Verdict(point.value, point.label, "", scale, ())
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
    matched_scores = {output.score.name for output, _ in labelled}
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
        f"the random sample has no label for {counted(count, 'row')} (skipped, new, or changed since), so the "
        "labels may be biased; `evaldsl label` asks for those first"
    )
