"""Two runs' judges beside the same labels, on the outputs that both runs have."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from evaldsl.comparison.pair import RunPair
from evaldsl.core.errors import EvaldslError, counted
from evaldsl.core.values import Point, Value
from evaldsl.labels.calibrations import Rated, judged_value
from evaldsl.labels.outputs import Output, outputs_of
from evaldsl.labels.scores import Score, point_of, scores_of
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.stats.calibration.ratings import PairedFigure, Ratings, errors_of, on_scale, paired_figures
from evaldsl.stats.comparison import adjust

TUNING_WARNING = (
    "a rubric looks better than it is on the labels that were used to tune it. If you changed the judge after reading "
    "these disagreements, confirm the improvement on newly labelled outputs"
)


@dataclass(frozen=True)
class MovedRow:
    before: RowRecord
    after: RowRecord
    human: Point


@dataclass(frozen=True)
class JudgeChange:
    """How one score's agreement with people changed, on one target's outputs."""

    eval: str
    target: str
    score: str
    n: int = 0
    unmatched: int = 0  # labelled outputs that the earlier run does not have
    unrated: int = 0  # those that both runs have, but that lack a verdict in one, or a label on its scale
    figures: dict[str, PairedFigure] = field(default_factory=dict)
    mended: Sequence[MovedRow] = ()
    broken: Sequence[MovedRow] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class _Rating:
    """One output in one run, with the judge's value and people's point on that run's scale."""

    record: RowRecord
    value: float
    human: Point


def judge_changes(before: Run, after: Run, rated: Sequence[Rated]) -> list[JudgeChange]:
    """One for each of `rated`, whose labels serve both runs. It is an error if none can be compared."""
    if before.summary.run == after.summary.run:
        raise EvaldslError(f"both runs are {after.summary.run}", "give `--against` the run from before the change")
    before = RunPair.of(before, after).renamed
    earlier = {(score.eval, score.name): score for score in scores_of(before.summary)}
    found = []
    for it in rated:
        name = it.score.eval
        score = earlier.get((name, it.score.name))
        if score and it.target in before.summary.evals[name].targets:
            found.append(_change(before, replace(score, targets=(it.target,)), it))
        else:
            lacking = f"target `{it.target}`" if score else f"score `{it.score.name}` in `{name}`"
            found.append(JudgeChange(name, it.target, it.score.name, notes=[f"run {before.address} has no {lacking}"]))
    if not any(it.figures for it in found):
        hint = f"to score that run's outputs with the current judge, run with `--outputs-from {before.address}`"
        raise EvaldslError(f"the judges cannot be compared: {found[0].notes[0]}", hint)
    _adjust_for_targets(found)
    return [replace(change, notes=[*change.notes, *it.notes]) for change, it in zip(found, rated, strict=True)]


def _change(before: Run, score: Score, rated: Rated) -> JudgeChange:
    wanted = {output.record["key"] for output, _ in rated.pairs}
    earlier: dict[object, Output] = {}
    for output in outputs_of(before, [score]):
        if output.record["key"] in wanted:
            earlier.setdefault(output.subject, output)
    both = [
        (_rating(old, given), _rating(new, given)) for new, given in rated.pairs if (old := earlier.get(new.subject))
    ]
    pairs = [(old, new) for old, new in both if old and new]
    found = JudgeChange(
        score.eval, rated.target, score.name, len(pairs), len(rated.pairs) - len(both), len(both) - len(pairs)
    )
    notes = _left_out(found, before, lost=sum(bool(old and not new) for old, new in both))
    if not _are_comparable(score, rated.score):
        return replace(found, n=0, notes=[f"`{score.name}` has a different kind or range of scale in each run"])
    if not pairs:
        return replace(found, notes=notes)
    if _made_with(score) == _made_with(rated.score):
        notes.append(f"`{score.name}` has the same rubric, judge and expression in both runs")
    first, second = _ratings([old for old, _ in pairs], score), _ratings([new for _, new in pairs], rated.score)
    units = [new.record.get("cluster", new.record["key"]) for _, new in pairs]
    gains = [old - new for old, new in zip(errors_of(*first), errors_of(*second), strict=True)]
    rows = [(gain, MovedRow(old.record, new.record, new.human)) for gain, (old, new) in zip(gains, pairs, strict=True)]
    rows.sort(key=lambda row: -abs(row[0]))
    mended, broken = [row for gain, row in rows if gain > 0], [row for gain, row in rows if gain < 0]
    return replace(found, figures=paired_figures(first, second, units), mended=mended, broken=broken, notes=notes)


def _rating(output: Output, given: Value) -> _Rating | None:
    scale = output.score.scale
    value = on_scale(judged_value(output.record["scores"][output.score.name], scale), scale)
    human = point_of(given, scale)
    return (
        _Rating(output.record, value, human) if isinstance(value, float) and human and human.value is not None else None
    )


def _ratings(ratings: list[_Rating], score: Score) -> tuple[Ratings, Ratings]:
    verdicts = [rating.record["scores"][score.name] for rating in ratings]
    labels = [verdict.get("label") for verdict in verdicts]
    flipped = [verdict.get("flipped", False) for verdict in verdicts]
    return (
        Ratings.of([rating.value for rating in ratings], labels, score.scale, flipped),
        Ratings.of([float(it.human.value or 0) for it in ratings], [it.human.label for it in ratings], score.scale),
    )


def _are_comparable(before: Score, after: Score) -> bool:
    """Agreement on labels outlasts a change of their values. A number means something else on another range."""
    old, new = before.scale, after.scale
    return old.kind == new.kind == "labels" or (old.kind, old.low, old.high) == (new.kind, new.low, new.high)


def _made_with(score: Score) -> object:
    return score.metric.expression, score.metric.rubrics, score.metric.judges


def _left_out(found: JudgeChange, before: Run, lost: int) -> list[str]:
    notes = []
    if found.unmatched:
        total = counted(found.n + found.unmatched + found.unrated, "labelled output")
        notes.append(f"the outputs differ: run {before.address} does not have {found.unmatched:,} of the {total}")
    if found.unrated:
        note = (
            f"left out {counted(found.unrated, 'output')} with no verdict in one of the runs, or no label on the scale"
        )
        notes.append(note + f". The earlier judge rated {lost:,} of them, and this one did not" * bool(lost))
    return notes


def _adjust_for_targets(found: Sequence[JudgeChange]) -> None:
    """As in a run, each figure's p allows for the number of targets."""
    figures = [((it.eval, it.score, name), part.change) for it in found for name, part in it.figures.items()]
    for group in {group for group, _ in figures}:
        adjust([change for own, change in figures if own == group])
