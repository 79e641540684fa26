"""Agreement beyond chance: Cohen's kappa and Krippendorff's alpha."""

from itertools import combinations

import numpy as np

from evaldsl.stats.inference.measure import Array, Measure, Term, midranks, ranked, spread
from evaldsl.stats.inference.observations import Observations
from evaldsl.stats.measures.labels import GAP, coded, require_order, with_phantoms

_ONE_LABEL = "only one label was given, so agreement beyond chance is undefined"


def kappa(observations: Observations) -> Measure:
    """Cohen's kappa. Distances are in steps of the scale, so an unused point still lies between its neighbours."""
    weights = observations.aggregate.options.get("weights")
    labels, (a, b) = coded(observations.columns, _points(observations))
    if weights:
        require_order(labels, "weights")
    size = max(len(labels), 2)
    a, b, phantoms = with_phantoms(a, b, size)
    steps = np.arange(size)
    if weights and len(labels) > 1:
        steps = _steps(labels, _points(observations))
    if weights == "quadratic":
        distance = abs(steps[a] - steps[b]) ** 2
    elif weights:
        distance = abs(steps[a] - steps[b])
    else:
        distance = a != b

    def finish(table: Array) -> Array:
        shares = table / table[:size].sum(0)
        by_chance = _chance_distance(shares[:size], shares[size:-1], steps[:, None], weights)
        beyond_chance: Array = 1 - shares[-1] / by_chance
        return beyond_chance

    terms: list[Term] = [(a, 1.0), (size + b, 1.0), (2 * size, distance)]
    return Measure(2 * size + 1, terms, finish, phantoms, ends=(-1, 1), undefined=_ONE_LABEL)


def _steps(labels: list[float | str], points: list[float]) -> Array:
    """Each label's place on the scale. A value between two points, such as a tie, does not push them apart."""
    values = np.array(labels, dtype=float)
    on_offer = sorted(set(points))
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


def alpha(observations: Observations) -> Measure:
    """Krippendorff's alpha. The table holds each label's count, and then the coincidences of each pair that occurs."""
    level = observations.aggregate.options.get("level", "nominal")
    labels, raters = coded(observations.columns, _points(observations))
    if level != "nominal":
        require_order(labels, "level")
    size = len(labels)
    raters[0], raters[1], phantoms = with_phantoms(raters[0], raters[1], size)
    raters[2:] = [np.concatenate([codes, [GAP] * len(phantoms)]) for codes in raters[2:]]
    share = 2 / (sum(codes != GAP for codes in raters) - 1)
    coincidences = []
    for a, b in combinations(raters, 2):
        lower = np.maximum(np.minimum(a, b), 0)
        higher = np.maximum(np.maximum(a, b), 0)
        both_rated = (a != GAP) & (b != GAP)
        coincidences.append((lower * size + higher, np.where(both_rated, share, 0.0)))
    pairs = np.unique(np.concatenate([ranked(pair)[0] for pair, _ in coincidences]))
    first, second = np.divmod(pairs, size)

    def finish(table: Array) -> Array:
        counts, together = table[:size], table[size:]
        ratings = counts.sum(0)
        if level == "nominal":
            observed = together[first != second].sum(0)
            expected = (counts * (ratings - counts)).sum(0)
        else:
            places = midranks(counts) if level == "ordinal" else np.array(labels)[:, None]
            observed = (together * (places[first] - places[second]) ** 2).sum(0)
            expected = 2 * ratings * spread(places, counts)
        return np.where((counts > 0).sum(0) > 1, 1 - (ratings - 1) * observed / expected, np.nan)

    terms: list[Term] = [(np.maximum(codes, 0), codes != GAP) for codes in raters]
    terms += [(size + np.searchsorted(pairs, pair), amounts) for pair, amounts in coincidences]
    return Measure(size + len(pairs), terms, finish, phantoms, ends=(-1, 1), undefined=_ONE_LABEL)


def _points(observations: Observations) -> list[float]:
    points: list[float] = []
    for column in observations.aggregate.columns:
        points += map(float, column.points)
    return points
