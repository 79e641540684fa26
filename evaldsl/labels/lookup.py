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
    labels: dict[Subject, tuple[Label, Value]] = {
        subject: (label, _value(label, scores[subject.score], path))
        for subject, label in read_labels(path).items()
        if subject.eval == eval_ and subject.score in scores
    }
    keys = {subject.key for subject in labels}

    def look_up(record: RowRecord, baseline: Value) -> dict[str, Value]:
        if record["key"] not in keys or "failure" in record:
            return {}
        subjects = (subject_of(record, name, baseline if it.needs_baseline else None) for name, it in scores.items())
        return {it.score: labels[it][1] for it in subjects if it in labels and is_current(labels[it][0], record)}

    return look_up


def _value(label: Label, metric: Metric, path: Path) -> Value:
    scale = scale_of(metric)
    if (point := point_of(label.given, scale)) is None:
        names = [it.label for it in scale.points if scale.kind == "labels"]
        hint = suggest(str(label.given), names, "labels") or "fix or delete the line"
        raise EvaldslError(f"{path}:{label.line}: {preview(label.given)} is not on the scale of `{metric.name}`", hint)
    # As a verdict, it can be compared with the scale's labels.
    return Verdict(point.value, point.label, "", scale, ()) if metric.scale and point.value is not None else point.value


@dataclass
class LabelGaps:
    """Why an eval's labels may not be the random sample that `corrected` takes them for."""

    unmatched: list[str] = field(default_factory=list)  # the scores none of whose labels is of this run's outputs
    unlabelled: dict[str, dict[str, set[str]]] = field(default_factory=dict)  # by target and score, the rows' keys


def label_gaps(run: Run, eval_: str) -> LabelGaps:
    scores = scores_of(run.summary, [eval_])
    labelled = labelled_outputs(run, scores, labels := labels_of(scores))
    matched = {(output.score.eval, output.score.name) for output, _ in labelled}
    unmatched = [subject for subject in labels if (subject.eval, subject.score) not in matched]
    # A row without an output says nothing of whether its output has changed.
    failed = {(it["eval"], it["key"]) for it in (run.rows() if unmatched else ()) if "failure" in it}
    gaps = LabelGaps(
        sorted({subject.score for subject in unmatched if subject.eval == eval_ and (eval_, subject.key) not in failed})
    )
    for (score, target), keys in gaps_in(run, labelled).items():
        gaps.unlabelled.setdefault(target, {})[score.name] = keys
    return gaps


def gap_warning(count: int) -> str:
    return (
        f"the random sample has no label for {counted(count, 'row')} (skipped, new, or changed since), so the "
        "labels may be biased; `evaldsl label` asks for those first"
    )
