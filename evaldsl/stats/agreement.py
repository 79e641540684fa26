"""Agreement beyond chance: Cohen's kappa and Krippendorff's alpha."""

from itertools import combinations

import numpy as np

from evaldsl.stats.labels import GAP, coded, require_order, with_phantoms
from evaldsl.stats.measure import Array, Measure, Term, midranks, ranked, spread
from evaldsl.stats.selection import Observations

_ONE_LABEL = "only one label was given, so agreement beyond chance is undefined"


def kappa(selection: Observations) -> Measure:
    """Distances are counted in steps of the scale, so a point that nobody used still lies between its neighbours."""
    weights = selection.aggregate.options.get("weights")
    labels, (a, b) = coded(selection.columns, _points(selection))
    if weights:
        require_order(labels, "weights")
    size = max(len(labels), 2)
    a, b, phantoms = with_phantoms(a, b, size)
    steps = _steps(labels, _points(selection)) if weights and len(labels) > 1 else np.arange(size)
    distance = abs(steps[a] - steps[b]) ** (2 if weights == "quadratic" else 1) if weights else a != b

    def finish(table: Array) -> Array:
        shares = table / table[:size].sum(0)
        beyond_chance: Array = 1 - shares[-1] / _chance_distance(
            shares[:size], shares[size:-1], steps[:, None], weights
        )
        return beyond_chance

    terms: list[Term] = [(a, 1.0), (size + b, 1.0), (2 * size, distance)]
    return Measure(2 * size + 1, terms, finish, phantoms, ends=(-1, 1), undefined=_ONE_LABEL)


def _steps(labels: list[float | str], points: list[float]) -> Array:
    """Each label's place on the scale. A value between two points, such as a tie, does not push them apart."""
    values, on_offer = np.array(labels, dtype=float), sorted(set(points))
    if not on_offer or values[0] < on_offer[0] or values[-1] > on_offer[-1]:
        return np.arange(len(labels))
    return np.asarray(np.interp(values, on_offer, np.arange(len(on_offer))))


def _chance_distance(a: Array, b: Array, steps: Array, weights: str | None) -> Array:
    """The mean distance between labels drawn apart from each rater's shares."""
    if weights == "quadratic":
        distance = spread(steps, a) + spread(steps, b) + (steps * (a - b)).sum(0) ** 2
    elif weights == "linear":
        a, b = a.cumsum(0)[:-1], b.cumsum(0)[:-1]
        distance = (np.diff(steps, axis=0) * (a * (1 - b) + b * (1 - a))).sum(0)
    else:
        distance = (a * (1 - b) + b * (1 - a)).sum(0) / 2
    return np.asarray(distance)


def alpha(selection: Observations) -> Measure:
    """The table holds each label's count, and then the coincidences of each pair of labels that occurs."""
    level = selection.aggregate.options.get("level", "nominal")
    labels, raters = coded(selection.columns, _points(selection))
    if level != "nominal":
        require_order(labels, "level")
    size = len(labels)
    raters[0], raters[1], phantoms = with_phantoms(raters[0], raters[1], size)
    raters[2:] = [np.concatenate([codes, [GAP] * len(phantoms)]) for codes in raters[2:]]
    share = 2 / (sum(codes != GAP for codes in raters) - 1)
    coincidences = [
        (np.maximum(np.minimum(a, b), 0) * size + np.maximum(np.maximum(a, b), 0), share * (a != GAP) * (b != GAP))
        for a, b in combinations(raters, 2)
    ]
    pairs = np.unique(np.concatenate([ranked(pair)[0] for pair, _ in coincidences]))
    first, second = np.divmod(pairs, size)

    def finish(table: Array) -> Array:
        counts, together = table[:size], table[size:]
        ratings = counts.sum(0)
        if level == "nominal":
            observed, expected = together[first != second].sum(0), (counts * (ratings - counts)).sum(0)
        else:
            places = midranks(counts) if level == "ordinal" else np.array(labels)[:, None]
            observed = (together * (places[first] - places[second]) ** 2).sum(0)
            expected = 2 * ratings * spread(places, counts)
        return np.where((counts > 0).sum(0) > 1, 1 - (ratings - 1) * observed / expected, np.nan)

    terms: list[Term] = [(np.maximum(codes, 0), codes != GAP) for codes in raters]
    terms += [(size + np.searchsorted(pairs, pair), amounts) for pair, amounts in coincidences]
    return Measure(size + len(pairs), terms, finish, phantoms, ends=(-1, 1), undefined=_ONE_LABEL)


def _points(selection: Observations) -> list[float]:
    return [float(point) for column in selection.aggregate.columns for point in column.points]
