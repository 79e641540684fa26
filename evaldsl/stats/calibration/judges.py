"""How well a judge agrees with people, on the outputs that both have rated.

On a scale of two points, the higher one is the positive class.
"""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

from evaldsl.core.values import Point, Scale, Unscored
from evaldsl.stats.calibration.ratings import Ratings, answers_of, clusters_among, on_scale
from evaldsl.stats.comparison import compare
from evaldsl.stats.estimation import estimate
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Aggregate, Cell, Column, Frame

T = TypeVar("T")

FOLDS = 5


@dataclass(frozen=True)
class Confusion:
    labels: tuple[str, ...]  # the scale's points, lowest first
    counts: tuple[tuple[int, ...], ...]  # a row for each label of people's, a column for each of the judge's
    ties: tuple[int, ...] = ()  # a further column, if the judge has ties that are no point of the scale


@dataclass(frozen=True)
class Cut:
    value: float  # a judge's value above this is best read as the higher point
    agreement: Figure  # with each row read by a cut that was chosen without it


@dataclass(frozen=True)
class Calibration:
    """What does not apply to the scale is None."""

    n: int
    unscored: int  # the judge failed, or the person's label is not on the scale
    skipped: int  # one of the two gave no value
    judge_mean: Figure
    human_mean: Figure
    bias: Change  # the judge's mean less people's
    disagreements: tuple[int, ...]  # places in the input, the widest gap first
    ties: int = 0  # of the `n` verdicts, those whose two orders disagree, or that lie halfway between two points
    # On a scale of points. A value between two points counts as the nearer, unless it is a tie.
    confusion: Confusion | None = None
    agreement: Figure | None = None
    kappa: Figure | None = None
    # On a scale of two points, where the higher is positive.
    true_positive_rate: Figure | None = None
    true_negative_rate: Figure | None = None
    # On a scale of two points, where the judge's values lie between them, as likelihoods do.
    auc: Figure | None = None
    cut: Cut | None = None
    # On any other scale.
    weighted_kappa: Figure | None = None  # quadratic; needs points
    pearson: Figure | None = None
    spearman: Figure | None = None
    kendall: Figure | None = None


def calibrate(
    judged: Sequence[Cell],
    human: Sequence[Cell],
    scale: Scale,
    clusters: Sequence[str] | None = None,
    judge_labels: Sequence[str | None] = (),
    human_labels: Sequence[str | None] = (),
    flipped: Sequence[bool] = (),
) -> Calibration:
    """Measure a judge against people. Values may be numbers, truth values, the scale's labels, None or Unscored.

    Equal `clusters` mark pairs that are not independent, such as several targets' outputs for one row.
    The labels say which was given where several share a value. `flipped` marks verdicts whose two orders disagree.
    """
    pairs = [(on_scale(a, scale), on_scale(b, scale)) for a, b in zip(judged, human, strict=True)]
    unscored = sum(Unscored in map(type, pair) for pair in pairs)
    places = [place for place, (a, b) in enumerate(pairs) if isinstance(a, float) and isinstance(b, float)]
    flips = _at(places, flipped, False)
    judge = Ratings.of([pairs[place][0] for place in places], _at(places, judge_labels, None), scale, flips)
    people = Ratings.of([pairs[place][1] for place in places], _at(places, human_labels, None), scale)

    points = () if scale.kind == "real" else scale.values
    table = _Table([str(place) for place in places], None, scale, points)
    if clusters:
        table = replace(table, clusters=clusters_among([clusters[place] for place in places]))
    found = Calibration(
        n=len(places),
        unscored=unscored,
        skipped=len(pairs) - len(places) - unscored,
        judge_mean=table.figure("mean", judge.values),
        human_mean=table.figure("mean", people.values),
        bias=table.change(judge.values, people.values),
        disagreements=tuple(places[index] for index in _disagreements(judge, people)),
        ties=judge.ties,
    )
    if points:
        found = _with_agreement(found, table, judge, people)
    if len(points) == 2:
        return _as_classifier(found, table, judge, [point == scale.high for point in people.points], flips)
    if points:
        found = replace(found, weighted_kappa=table.figure("kappa", judge.points, people.points, weights="quadratic"))
    return replace(
        found,
        pearson=table.figure("pearson", judge.values, people.values),
        spearman=table.figure("spearman", judge.values, people.values),
        kendall=table.figure("kendall", judge.values, people.values),
    )


def _at(places: list[int], items: Sequence[T], default: T) -> list[T]:
    """The items at these places, or the default for each if no items were given."""
    if not items:
        return [default] * len(places)
    return [items[place] for place in places]


def _disagreements(judge: Ratings, people: Ratings) -> list[int]:
    """Where the two gave different answers, the widest gap first."""
    differing = [index for index, answer in enumerate(judge.answers) if answer != people.answers[index]]
    return sorted(differing, key=lambda index: -abs(judge.values[index] - people.values[index]))


@dataclass(frozen=True)
class _Table:
    """The rated pairs, about which figures are asked by handing over columns."""

    keys: list[str]
    clusters: list[str] | None
    scale: Scale
    points: tuple[float, ...]

    def figure(self, function: str, *columns: list[Cell], **options: str) -> Figure:
        arguments = tuple(self._column(str(place)) for place in range(len(columns)))
        return estimate(Aggregate(function, arguments, options), self._frame(*columns))

    def share(self, hits: list[bool | None] | list[bool]) -> Figure:
        return replace(estimate(Aggregate("mean", (Column("0", "truth"),)), self._frame(hits)), skipped=0)

    def change(self, after: list[float], before: list[float]) -> Change:
        return compare(Aggregate("mean", (self._column("0"),)), self._frame(after), self._frame(before))

    def _column(self, name: str) -> Column:
        low = self.scale.low if math.isfinite(self.scale.low) else None
        high = self.scale.high if math.isfinite(self.scale.high) else None
        column = Column(name, "number", low, high, self.points)
        if self.points == (0, 1):
            return replace(column, kind="truth")
        return column

    def _frame(self, *columns: list[Cell]) -> Frame:
        return Frame(self.keys, None, self.clusters, {str(place): cells for place, cells in enumerate(columns)})


def _with_agreement(found: Calibration, table: _Table, judge: Ratings, people: Ratings) -> Calibration:
    answers = answers_of(table.scale)
    of_answers = replace(table, points=tuple(range(len(answers))))
    return replace(
        found,
        confusion=_confusion(judge.answers, people.answers, answers),
        agreement=table.share([a == b for a, b in zip(judge.answers, people.answers, strict=True)]),
        kappa=of_answers.figure("kappa", judge.answers, people.answers),
    )


def _as_classifier(
    found: Calibration, table: _Table, judge: Ratings, truth: list[bool], flipped: list[bool]
) -> Calibration:
    """Add the figures of a scale of two points. A tie is neither a true positive nor a true negative."""
    low, high = table.points
    pairs = list(zip(judge.points, truth, strict=True))
    found = replace(
        found,
        true_positive_rate=table.share([point == high if true else None for point, true in pairs]),
        true_negative_rate=table.share([None if true else point == low for point, true in pairs]),
    )
    if set(judge.values) <= {low, high}:
        return found
    found = replace(found, auc=table.figure("auc", judge.values, truth))
    decided = [None if is_flipped else value for value, is_flipped in zip(judge.values, flipped, strict=True)]
    if set(decided) <= {low, high, None}:
        return found
    return replace(found, cut=_cross_validated(table, list(zip(decided, truth, strict=True))))


def _cross_validated(table: _Table, pairs: list[tuple[float | None, bool]]) -> Cut | None:
    """The best cut, and how well cuts do on rows that they were not chosen by. No cut reads None rightly."""
    units = table.clusters or table.keys
    order = sorted(set(units))
    if len(order) < 2 * FOLDS or len({true for _, true in pairs}) < 2:
        return None
    random.Random(0).shuffle(order)
    fold_of = {unit: place % FOLDS for place, unit in enumerate(order)}
    folded = [(fold_of[unit], pair) for unit, pair in zip(units, pairs, strict=True)]
    cuts = []
    for held_out in range(FOLDS):
        cuts.append(_best_cut([pair for fold, pair in folded if fold != held_out], table.scale))
    hits = [value is not None and (value > cuts[fold]) == true for fold, (value, true) in folded]
    return Cut(_best_cut(pairs, table.scale), table.share(hits))


def _best_cut(pairs: list[tuple[float | None, bool]], scale: Scale) -> float:
    """The cut that reads most rows right; of equally good ones, the nearest to the scale's middle."""
    gains: Counter[float] = Counter()
    for value, true in pairs:
        if value is not None:
            gains[value] += -1 if true else 1
    values = sorted(gains)
    middle = (scale.low + scale.high) / 2
    if not values:
        return middle
    gain = 0
    candidates = []
    if values[0] > scale.low:
        candidates.append((gain, (scale.low + values[0]) / 2))
    for value, following in pairwise([*values, scale.high]):
        gain += gains[value]
        candidates.append((gain, (value + following) / 2))
    return max(candidates, key=lambda candidate: (candidate[0], -abs(candidate[1] - middle)))[1]


def _confusion(judge: list[float], people: list[float], answers: list[Point]) -> Confusion:
    counts = Counter(zip(people, judge, strict=True))
    places = range(len(answers))
    labels = tuple(point.label for point in answers)
    cells = tuple(tuple(counts[row, column] for column in places) for row in places)
    ties = tuple(counts[row, len(answers)] for row in places)
    if not any(ties):
        return Confusion(labels, cells)
    return Confusion(labels, cells, ties)
