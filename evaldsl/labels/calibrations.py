"""A run's scores beside people's labels, from the labels file or from a column of the dataset."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from evaldsl.core.errors import EvaldslError, counted, listing, suggest
from evaldsl.core.values import Point, Scale, Unscored, Value, plain_name, preview, to_text
from evaldsl.labels.keys import spelt_out
from evaldsl.labels.lookup import gap_warning
from evaldsl.labels.outputs import Output, digest, gaps_in, labelled_outputs, labels_of, outputs_of
from evaldsl.labels.scores import Score, point_of, scores_of
from evaldsl.records.rows import RowRecord, ScoreRecord
from evaldsl.records.run import Run
from evaldsl.stats.calibration.judges import Calibration, calibrate

_OFF_SCALE, _FAILED = Unscored("not on the scale"), Unscored("unscored")


@dataclass(frozen=True)
class Disagreement:
    record: RowRecord  # its `scores` hold the judge's verdict and reasoning
    human: Point


@dataclass(frozen=True)
class Calibrated:
    """How one score compares with people's labels, on one target's outputs."""

    eval: str
    target: str
    score: str
    scale: Scale
    calibration: Calibration
    disagreements: tuple[Disagreement, ...]  # the widest gap first
    notes: tuple[str, ...]  # caveats about the labels


@dataclass(frozen=True)
class Rated:
    """One target's outputs that people labelled for one score, each with its label as it was given."""

    score: Score
    target: str
    pairs: list[tuple[Output, Value]]
    notes: Sequence[str] = ()  # caveats about the labels


def calibrations_of(run: Run, scores: Sequence[Score] | None = None) -> list[Calibrated]:
    """One for each score and target with a labelled output. A labels file that cannot be read is an EvaldslError."""
    return list(map(calibrated, rated_in_file(run, scores_of(run.summary) if scores is None else scores)))


def rated_in_file(run: Run, scores: Sequence[Score]) -> list[Rated]:
    labelled = labelled_outputs(run, scores, labels_of(scores))
    notes = {group: [gap_warning(len(keys))] for group, keys in gaps_in(run, labelled).items()}
    return list(_grouped(scores, ((output, label.given) for output, label in labelled), notes))


def rated_in_column(run: Run, scores: Sequence[Score], column: str, renamed: Mapping[str, str]) -> list[Rated]:
    """`renamed` gives the label that a cell's text stands for. Blank cells are rows that nobody labelled."""
    meanings = {plain_name(text): label for text, label in renamed.items()}
    columns: dict[str, str] = {}
    judged: dict[str, str] = {}  # for each row, the target that its label is taken to be about
    rated: list[tuple[Output, Value]] = []
    for output in outputs_of(run, scores):
        record = output.record
        columns |= {plain_name(name): name for name in record["row"]}
        text = to_text(record["row"].get(columns.get(plain_name(column), ""))).strip()
        if not text or record["target"] == output.score.baseline:
            continue
        if judged.setdefault(digest(record["eval"], record["row"]), record["target"]) != record["target"]:
            message = f"the column `{column}` has one label for the outputs of several targets"
            raise EvaldslError(message, "use `--target` to say which target's outputs the labels are for")
        rated.append((output, spelt_out(meanings.get(plain_name(text), text), output.score.scale)))
    if plain_name(column) not in columns:
        raise EvaldslError(f"this run's rows have no column `{column}`", suggest(column, columns.values(), "columns"))
    if not rated:
        raise EvaldslError(
            f"the column `{column}` is blank in every row", "name the column that contains the human labels"
        )
    fitting = {output.score for output, given in rated if point_of(given, output.score.scale)}
    if not fitting:
        score, held = rated[0][0].score, listing(dict.fromkeys(given[:40] for _, given in rated), most=6)
        message = f"`{score.name}` is {score.answers}, but the column `{column}` contains {held}"
        raise EvaldslError(message, "say which label each value means, with `--map TEXT=LABEL`")
    return list(_grouped([score for score in scores if score in fitting], rated, {}))


def _grouped(
    scores: Sequence[Score], rated: Iterable[tuple[Output, Value]], notes: Mapping[tuple[Score, str], list[str]]
) -> Iterator[Rated]:
    groups: dict[tuple[Score, str], dict[object, tuple[Output, Value]]] = defaultdict(dict)
    for output, given in rated:
        groups[output.group].setdefault(output.subject, (output, given))  # repeats with one output have one label
    for score in scores:
        for target in score.targets:
            if pairs := groups.get((score, target)):
                yield Rated(score, target, list(pairs.values()), notes.get((score, target), []))


def calibrated(rated: Rated) -> Calibrated:
    score, pairs, notes = rated.score, rated.pairs, rated.notes
    records = [output.record for output, _ in pairs]
    verdicts = [record["scores"][score.name] for record in records]
    points = [point_of(given, score.scale) for _, given in pairs]
    judged = [judged_value(verdict, score.scale) for verdict in verdicts]
    human = [point.value if point else _OFF_SCALE for point in points]
    scale = _bounded(score.scale, [value for value in (*judged, *human) if isinstance(value, int | float)])
    clusters = [record.get("cluster", record["key"]) for record in records]
    labels = [verdict.get("label") for verdict in verdicts], [point.label if point else None for point in points]
    flipped = [verdict.get("flipped", False) for verdict in verdicts]
    found = calibrate(judged, human, scale, clusters, *labels, flipped)
    if odd := Counter(preview(given, 40) for (_, given), point in zip(pairs, points, strict=True) if not point):
        examples = ", ".join(text for text, _ in odd.most_common(3))
        notes = [*notes, f"left out {counted(odd.total(), 'label')} not on the scale, such as {examples}"]
    disagreements = tuple(Disagreement(records[it], point) for it in found.disagreements if (point := points[it]))
    return Calibrated(score.eval, rated.target, score.name, scale, found, disagreements, tuple(notes))


def judged_value(verdict: ScoreRecord, scale: Scale) -> Value:
    """A value that several labels share says nothing without its label."""
    value = verdict["value"]
    unnamed = value is not None and not verdict.get("label") and len(scale.labels_of(value)) > 1
    return _FAILED if verdict["status"] == "unscored" or unnamed else value


def _bounded(scale: Scale, values: list[float]) -> Scale:
    """A score with no declared ends is given ends so far beyond its values that they cut no interval."""
    reach = 1000 * (1 + max(map(abs, values), default=0))
    return replace(
        scale, low=-reach if math.isinf(scale.low) else scale.low, high=reach if math.isinf(scale.high) else scale.high
    )
