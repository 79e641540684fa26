"""How well a judge agrees with people, on the outputs that both have rated."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from evaldsl.core.values import Point, Scale, Unscored
from evaldsl.stats.calibration.ratings import Ratings, answers_of, on_scale
from evaldsl.stats.comparison import compare
from evaldsl.stats.estimation import estimate
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Aggregate, Cell, Column, Frame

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
    """Values may be numbers, truth values, the scale's labels, None or Unscored.

    Equal `clusters` mark pairs that are not independent, such as several targets' outputs for one row.
    The labels say which was given where several share a value. `flipped` marks verdicts whose two orders disagree.
    """
    pairs = [(on_scale(a, scale), on_scale(b, scale)) for a, b in zip(judged, human, strict=True)]
    unscored = sum(Unscored in map(type, pair) for pair in pairs)
    places = [place for place, pair in enumerate(pairs) if all(isinstance(value, float) for value in pair)]
    flips = [bool(flipped) and flipped[place] for place in places]

    def ratings(side: int, labels: Sequence[str | None], flips: Sequence[bool] = ()) -> Ratings:
        own_labels = [labels[place] if labels else None for place in places]
        return Ratings.of([pairs[place][side] for place in places], own_labels, scale, flips)

    by_judge, by_people = ratings(0, judge_labels, flips), ratings(1, human_labels)
    judge, said, named = by_judge.values, by_judge.points, by_judge.answers
    people, meant, given = by_people.values, by_people.points, by_people.answers
    points, answers = () if scale.kind == "real" else scale.values, answers_of(scale)

    units = [clusters[place] for place in places] if clusters else []
    table = _Table([*map(str, places)], units if len(set(units)) < len(units) else None, scale, points)
    differing = (index for index in range(len(places)) if named[index] != given[index])
    found = Calibration(
        n=len(places),
        unscored=unscored,
        skipped=len(pairs) - len(places) - unscored,
        judge_mean=table.figure("mean", judge),
        human_mean=table.figure("mean", people),
        bias=table.change(judge, people),
        disagreements=tuple(places[i] for i in sorted(differing, key=lambda i: -abs(judge[i] - people[i]))),
        ties=by_judge.ties,
    )
    if points:
        agreement = table.share([a == b for a, b in zip(named, given, strict=True)])
        kappa = replace(table, points=tuple(range(len(answers)))).figure("kappa", named, given)
        found = replace(found, confusion=_confusion(named, given, answers), agreement=agreement, kappa=kappa)
    if len(points) == 2:
        return _as_classifier(found, table, by_judge, [value == scale.high for value in meant], flips)
    return replace(
        found,
        weighted_kappa=table.figure("kappa", said, meant, weights="quadratic") if points else None,
        pearson=table.figure("pearson", judge, people),
        spearman=table.figure("spearman", judge, people),
        kendall=table.figure("kendall", judge, people),
    )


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
        kind = "truth" if self.points == (0, 1) else "number"
        return Column(name, kind, self.scale.low, self.scale.high, self.points)  # type: ignore[arg-type]

    def _frame(self, *columns: list[Cell]) -> Frame:
        return Frame(self.keys, None, self.clusters, {str(place): cells for place, cells in enumerate(columns)})


def _as_classifier(
    found: Calibration, table: _Table, judge: Ratings, truth: list[bool], flipped: list[bool]
) -> Calibration:
    """A tie is neither a true positive nor a true negative."""
    (low, high), pairs = table.points, list(zip(judge.points, truth, strict=True))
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
    """No cut reads a value of None rightly."""
    units = table.clusters or table.keys
    order = sorted(set(units))
    if len(order) < 2 * FOLDS or len({true for _, true in pairs}) < 2:
        return None
    random.Random(0).shuffle(order)
    fold_of = {unit: place % FOLDS for place, unit in enumerate(order)}
    folded = [(fold_of[unit], pair) for unit, pair in zip(units, pairs, strict=True)]
    cuts = [_best_cut([pair for own, pair in folded if own != fold], table.scale) for fold in range(FOLDS)]
    hits = [value is not None and (value > cuts[fold]) == true for fold, (value, true) in folded]
    return Cut(_best_cut(pairs, table.scale), table.share(hits))


def _best_cut(pairs: list[tuple[float | None, bool]], scale: Scale) -> float:
    """The cut that reads most rows right; of equally good ones, the nearest to the scale's middle."""
    gains: Counter[float] = Counter()
    for value, true in pairs:
        if value is not None:
            gains[value] += -1 if true else 1
    values, middle = sorted(gains), (scale.low + scale.high) / 2
    if not values:
        return middle
    gain, candidates = 0, [(0, (scale.low + values[0]) / 2)] if values[0] > scale.low else []
    for value, following in pairwise([*values, scale.high]):
        gain += gains[value]
        candidates.append((gain, (value + following) / 2))
    return max(candidates, key=lambda candidate: (candidate[0], -abs(candidate[1] - middle)))[1]


def _confusion(said: list[float], meant: list[float], answers: list[Point]) -> Confusion:
    counts, places = Counter(zip(meant, said, strict=True)), range(len(answers))
    labels = tuple(point.label for point in answers)
    ties = tuple(counts[row, len(answers)] for row in places)
    cells = tuple(tuple(counts[row, column] for column in places) for row in places)
    return Confusion(labels, cells, ties if any(ties) else ())
