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
from evaldsl.core.values import Point, Scale, Value, to_plain
from evaldsl.labels.file import Label, Subject, read_labels
from evaldsl.labels.scores import RunScore
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run

SAMPLE_SIZE = 50  # rows for each score and target, by default

_EXCERPT = 80


@dataclass(frozen=True)
class Output:
    """One output, as one score sees it."""

    score: RunScore
    record: RowRecord
    baseline: Value  # the output that the score compares it with, if it does

    @property
    def subject(self) -> Subject:
        return subject_of(self.record, self.score.name, self.baseline)

    @property
    def group(self) -> tuple[RunScore, str]:
        """Its score and its target. Each such pair has a sample of its own."""
        return self.score, self.record["target"]

    def label_in(self, labels: Mapping[Subject, Label]) -> Label | None:
        label = labels.get(self.subject)
        if label and is_current(label, self.record):
            return label
        return None

    def label(self, point: Point, seed: int, columns: Iterable[str]) -> Label:
        """A new label for this output. `columns` are those that the person was shown."""
        excerpt = " ".join(display_text(_judged(self.record)).split())
        if len(excerpt) > _EXCERPT:
            excerpt = excerpt[: _EXCERPT - 1] + "…"
        notes: dict[str, Value] = {"excerpt": excerpt}
        if hashes := {name: _cell_hash(self.record["row"][name]) for name in columns}:
            notes["columns"] = hashes
        return Label(_as_stored(point, self.score.scale), seed, notes)


def _as_stored(point: Point, scale: Scale) -> str | float:
    """A point as the labels file has it: by its name, or on a scale of numbers by its value."""
    if scale.kind == "labels" or point.value is None:
        return point.label
    if point.value % 1:
        return point.value
    return int(point.value)


def is_current(label: Label, record: RowRecord) -> bool:
    """Whether the columns that the person was shown are unchanged. The same answer may be wrong in another context."""
    hashes = label.notes.get("columns")
    if not isinstance(hashes, dict):
        return True
    row = record["row"]
    return all(_cell_hash(row[name]) == hashes[name] for name in hashes if name in row)


def _cell_hash(cell: Value) -> str:
    """A hash that is the same in every file format, and whatever the line ends."""
    return digest(display_text(cell).split())[:8]


def subject_of(record: RowRecord, score: str, baseline: Value) -> Subject:
    """What a label of this record is of. A score that compares two outputs has a label of the pair."""
    judged = [_judged(record)]
    if baseline is not None:
        judged.append(baseline)
    return Subject(record["eval"], score, record["key"], digest(*to_plain(judged)))


def _judged(record: RowRecord) -> Value:
    """The output or, without a target, the row itself."""
    if record.get("output") is None:
        return record["row"]
    return record["output"]


def digest(*parts: Value) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def labels_of(scores: Sequence[RunScore]) -> dict[Subject, Label]:
    """The labels of these scores, from their files."""
    paths = {score.path for score in scores if score.path}
    files = {path: read_labels(path) for path in paths}
    labels = {}
    for score in scores:
        if not score.path:
            continue
        for subject, label in files[score.path].items():
            if subject.eval == score.eval and subject.score == score.name:
                labels[subject] = label
    return labels


def usual_seed(labels: Mapping[Subject, Label]) -> int:
    """The seed of most labels so far, so that labelling goes on in the same sample."""
    seeds = Counter(label.seed for label in labels.values() if label.seed is not None)
    return max(seeds, key=lambda seed: seeds[seed], default=0)


def outputs_of(run: Run, scores: Sequence[RunScore]) -> Iterator[Output]:
    """Every output that the targets gave, once for each score."""
    if not scores:
        return
    baselines = _baseline_outputs(run, scores)
    for record in run.rows():
        if "failure" in record:
            continue
        for score in scores:
            if record["eval"] != score.eval or record["target"] not in score.targets:
                continue
            baseline = None
            if score.baseline not in (None, record["target"]):
                baseline = baselines.get((score.eval, record["key"], record["repeat"]))
            yield Output(score, record, baseline)


def _baseline_outputs(run: Run, scores: Sequence[RunScore]) -> dict[tuple[str, str, int], Value]:
    """The outputs that these scores compare others with, by eval, key and repeat."""
    wanted = {(score.eval, score.baseline) for score in scores if score.baseline}
    if not wanted:
        return {}
    outputs = {}
    for record in run.rows():
        if (record["eval"], record["target"]) in wanted:
            outputs[record["eval"], record["key"], record["repeat"]] = record.get("output")
    return outputs


def _scored_outputs(run: Run, scores: Sequence[RunScore]) -> Iterator[Output]:
    """What a sample is drawn from: the outputs that a score's mean is taken over."""
    for output in outputs_of(run, scores):
        if output.record["scores"][output.score.name]["status"] == "ok":
            yield output


def draw(run: Run, scores: Sequence[RunScore], size: int, seed: int) -> list[Output]:
    """Draws one repeat each of `size` rows for each score and target.

    They come a row at a time, so that stopping early leaves the sample random.
    """
    samples: dict[tuple[RunScore, str], dict[str, Output]] = defaultdict(dict)  # each by its rows' ranks
    for output in _scored_outputs(run, scores):
        sample = samples[output.group]
        rank = digest(seed, output.record["key"])
        kept = sample.get(rank)
        if kept is None or digest(rank, output.record["repeat"]) < digest(rank, kept.record["repeat"]):
            sample[rank] = output
        if len(sample) > 2 * size:
            samples[output.group] = _first_ranks(sample, size)
    drawn = {}
    for sample in samples.values():
        for rank, output in _first_ranks(sample, size).items():
            # Within a row the order is by hash, so that it does not tell which target an output is from.
            drawn[rank, digest(rank, output.record.get("output")), output.subject] = output
    if not drawn:
        raise EvaldslError("no output of this run was scored, so there is none to label")
    return [drawn[place] for place in sorted(drawn)]


def _first_ranks(sample: dict[str, Output], size: int) -> dict[str, Output]:
    return {rank: sample[rank] for rank in sorted(sample)[:size]}


def gaps_in(run: Run, labelled: Sequence[tuple[Output, Label]]) -> Mapping[tuple[RunScore, str], set[str]]:
    """The rows of each sample that were drawn before its last labelled one, and have no label themselves."""
    last_ranks: dict[tuple[RunScore, str], dict[int, str]] = defaultdict(dict)  # by score and target, then by seed
    for output, label in labelled:
        if label.seed is not None:
            by_seed = last_ranks[output.group]
            by_seed[label.seed] = max(by_seed.get(label.seed, ""), digest(label.seed, output.record["key"]))
    done = {(output.group, output.record["key"]) for output, _ in labelled}
    gaps: dict[tuple[RunScore, str], set[str]] = defaultdict(set)
    for output in _scored_outputs(run, list({score for score, _ in last_ranks})):
        key = output.record["key"]
        if (output.group, key) in done:
            continue
        if any(digest(seed, key) < last for seed, last in last_ranks.get(output.group, {}).items()):
            gaps[output.group].add(key)
    return gaps


def labelled_outputs(
    run: Run, scores: Sequence[RunScore], labels: Mapping[Subject, Label]
) -> list[tuple[Output, Label]]:
    keys = {subject.key for subject in labels}
    with_labels = {(subject.eval, subject.score) for subject in labels}
    labelled = []
    for output in outputs_of(run, [score for score in scores if (score.eval, score.name) in with_labels]):
        if output.record["key"] not in keys:  # which spares hashing its output
            continue
        if label := output.label_in(labels):
            labelled.append((output, label))
    return labelled
