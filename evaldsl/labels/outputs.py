"""A run's outputs as things to label, and the random sample of them.

A seed puts the rows in an order by a hash of their keys, and a sample is the start of that order. So it is the same
for every target and every run, a larger one holds a smaller one, and nothing in it depends on an output or a verdict.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from evaldsl.core.content import display_text
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Point, Value, to_plain
from evaldsl.labels.file import Label, Subject, read_labels
from evaldsl.labels.scores import Score
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run

SAMPLE_SIZE = 50  # rows for each score and target, by default

_EXCERPT = 80


@dataclass(frozen=True)
class Output:
    """One output, as one score sees it."""

    score: Score
    record: RowRecord
    baseline: Value  # the output that the score compares it with, if it does

    @property
    def subject(self) -> Subject:
        return subject_of(self.record, self.score.name, self.baseline)

    @property
    def group(self) -> tuple[Score, str]:
        """Each score and target has a sample of its own."""
        return self.score, self.record["target"]

    def label_in(self, labels: Mapping[Subject, Label]) -> Label | None:
        label = labels.get(self.subject)
        return label if label and is_current(label, self.record) else None

    def label(self, point: Point, seed: int, columns: Iterable[str]) -> Label:
        """`columns` are those that the person was shown."""
        excerpt = " ".join(display_text(_judged(self.record)).split())
        named = self.score.scale.kind == "labels"
        given = point.label if named or point.value is None else point.value if point.value % 1 else int(point.value)
        notes: dict[str, Value] = {"excerpt": excerpt if len(excerpt) <= _EXCERPT else excerpt[: _EXCERPT - 1] + "…"}
        if hashes := {name: _cell_hash(self.record["row"][name]) for name in columns}:
            notes["columns"] = hashes
        return Label(given, seed, notes)


def is_current(label: Label, record: RowRecord) -> bool:
    """Whether the columns that the person was shown are unchanged. The same answer may be wrong in another context."""
    row, hashes = record["row"], label.notes.get("columns")
    return not isinstance(hashes, dict) or all(_cell_hash(row[it]) == hashes[it] for it in hashes if it in row)


def _cell_hash(cell: Value) -> str:
    """The same in every file format, and whatever the line ends."""
    return digest(display_text(cell).split())[:8]


def subject_of(record: RowRecord, score: str, baseline: Value) -> Subject:
    """A score that compares two outputs has a label of the pair."""
    judged = [_judged(record)] if baseline is None else [_judged(record), baseline]
    return Subject(record["eval"], score, record["key"], digest(*to_plain(judged)))


def _judged(record: RowRecord) -> Value:
    """Without a target, it is the row itself."""
    return record["row"] if record.get("output") is None else record["output"]


def digest(*parts: Value) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def labels_of(scores: Sequence[Score]) -> dict[Subject, Label]:
    files = {path: read_labels(path) for path in {score.path for score in scores} if path}
    return {
        subject: label
        for score in scores
        if score.path
        for subject, label in files[score.path].items()
        if (subject.eval, subject.score) == (score.eval, score.name)
    }


def usual_seed(labels: Mapping[Subject, Label]) -> int:
    """That of most labels so far, so that labelling goes on in the same sample."""
    seeds = Counter(label.seed for label in labels.values() if label.seed is not None)
    return max(seeds, key=seeds.__getitem__, default=0)


def outputs_of(run: Run, scores: Sequence[Score]) -> Iterator[Output]:
    """Every output that the targets gave, once for each score."""
    wanted = {(score.eval, score.baseline) for score in scores if score.baseline}
    baselines = {
        (it["eval"], it["key"], it["repeat"]): it.get("output")
        for it in (run.rows() if wanted else ())
        if (it["eval"], it["target"]) in wanted
    }
    for record in run.rows() if scores else ():
        for score in scores:
            if record["eval"] == score.eval and record["target"] in score.targets and "failure" not in record:
                compared = score.baseline not in (None, record["target"])
                baseline = baselines.get((score.eval, record["key"], record["repeat"])) if compared else None
                yield Output(score, record, baseline)


def _scored_outputs(run: Run, scores: Sequence[Score]) -> Iterator[Output]:
    """What a sample is drawn from: the outputs that a score's mean is taken over."""
    return (it for it in outputs_of(run, scores) if it.record["scores"][it.score.name]["status"] == "ok")


def draw(run: Run, scores: Sequence[Score], size: int, seed: int) -> list[Output]:
    """One repeat each of `size` rows for each score and target, a row at a time: stopping early leaves it random."""
    samples: dict[tuple[Score, str], dict[str, Output]] = defaultdict(dict)
    for output in _scored_outputs(run, scores):
        sample, rank = samples[output.group], digest(seed, output.record["key"])
        sample[rank] = min(sample.get(rank, output), output, key=lambda it: digest(rank, it.record["repeat"]))
        if len(sample) > 2 * size:
            samples[output.group] = {it: sample[it] for it in sorted(sample)[:size]}
    # Within a row the order is by hash, so that it does not tell which target an output is from.
    drawn = {
        (rank, digest(rank, sample[rank].record.get("output")), sample[rank].subject): sample[rank]
        for sample in samples.values()
        for rank in sorted(sample)[:size]
    }
    if not drawn:
        raise EvaldslError("no output of this run was scored, so there is none to label")
    return [drawn[place] for place in sorted(drawn)]


def gaps_in(run: Run, labelled: Sequence[tuple[Output, Label]]) -> Mapping[tuple[Score, str], set[str]]:
    """The rows of each sample that were drawn before its last labelled one, and have no label themselves."""
    reach: dict[tuple[Score, str], dict[int, str]] = defaultdict(dict)
    done = {(output.group, output.record["key"]) for output, _ in labelled}
    for output, label in labelled:
        if label.seed is not None:
            ends = reach[output.group]
            ends[label.seed] = max(ends.get(label.seed, ""), digest(label.seed, output.record["key"]))
    gaps: dict[tuple[Score, str], set[str]] = defaultdict(set)
    for output in _scored_outputs(run, list({score for score, _ in reach})):
        key, ends = output.record["key"], reach.get(output.group, {})
        if (output.group, key) not in done and any(digest(seed, key) < end for seed, end in ends.items()):
            gaps[output.group].add(key)
    return gaps


def labelled_outputs(run: Run, scores: Sequence[Score], labels: Mapping[Subject, Label]) -> list[tuple[Output, Label]]:
    keys, named = {subject.key for subject in labels}, {(subject.eval, subject.score) for subject in labels}
    outputs = outputs_of(run, [score for score in scores if (score.eval, score.name) in named])
    return [(it, label) for it in outputs if it.record["key"] in keys and (label := it.label_in(labels))]
