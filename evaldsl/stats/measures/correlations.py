"""Pearson's, Spearman's and Kendall's correlations, of weighted observations."""

from collections.abc import Callable, Sequence

import numpy as np

from evaldsl.stats.inference.intervals import Undefined
from evaldsl.stats.inference.measure import Array, Measure, Term, midranks, numbers, ranked, spread, sums
from evaldsl.stats.inference.observations import Observations

_CORNER_WEIGHT = 0.15


def pearson(observations: Observations) -> Measure:
    a, b = (values - values.mean() for values in _with_corners(observations))

    def finish(table: Array) -> Array:
        _, a, b, aa, bb, ab = table / table[0]
        correlation: Array = (ab - a * b) / np.sqrt(aa - a * a) / np.sqrt(bb - b * b)
        return correlation

    return _measure(6, list(enumerate([1.0, a, b, a * a, b * b, a * b])), finish)


def spearman(observations: Observations) -> Measure:
    a, b, cells = _cells(observations)

    def finish(counts: Array) -> Array:
        a_counts, b_counts = _margin(a, counts), _margin(b, counts)
        a_ranks, b_ranks = (midranks(margin) - counts.sum(0) / 2 for margin in (a_counts, b_counts))
        together = (counts * a_ranks[a] * b_ranks[b]).sum(0)
        correlation: Array = together / np.sqrt(spread(a_ranks, a_counts) * spread(b_ranks, b_counts))
        return correlation

    return _measure(len(a), [(cells, 1.0)], finish, effort=10 * len(a))


def kendall(observations: Observations) -> Measure:
    a, b, cells = _cells(observations)

    def finish(counts: Array) -> Array:
        pairs = counts.sum(0) ** 2 / 2
        tied_a, tied_b, tied_both = ((x * x).sum(0) / 2 for x in (_margin(a, counts), _margin(b, counts), counts))
        untied = pairs - tied_a - tied_b + tied_both
        correlation: Array = (untied - 2 * _inversions(b, counts)) / np.sqrt((pairs - tied_a) * (pairs - tied_b))
        return correlation

    return _measure(len(a), [(cells, 1.0)], finish, effort=4 * len(a) * int(b.max()).bit_length())


def _inversions(places: Array, counts: Array) -> Array:
    """The weight of the pairs that stand in falling order, each found at the highest bit in which it differs."""
    total = np.zeros(counts.shape[1])
    order = np.arange(len(places))
    for bit in reversed(range(int(places.max()).bit_length())):
        prefixes = places[order] >> bit
        is_set = prefixes & 1 == 1
        set_so_far = np.vstack([np.zeros_like(total), counts[order[is_set]].cumsum(0)])
        set_before = is_set.cumsum() - is_set
        run_start = np.searchsorted(prefixes >> 1, prefixes[~is_set] >> 1)
        higher = set_so_far[set_before[~is_set]] - set_so_far[set_before[run_start]]
        total += np.einsum("ij,ij->j", counts[order[~is_set]], higher)
        order = order[np.argsort(prefixes, kind="stable")]
    return total


def _measure(size: int, terms: Sequence[Term], finish: Callable[[Array], Array], effort: int = 0) -> Measure:
    return Measure(size, terms, finish, [_CORNER_WEIGHT] * 4, effort, ends=(-1, 1))


def _with_corners(observations: Observations) -> tuple[Array, Array]:
    """Both columns, with a phantom at each pairing of a high or low value of one with one of the other."""
    a, b = map(numbers, observations.columns)
    if a.min() == a.max() or b.min() == b.max():
        raise Undefined("a correlation needs both sides to vary")
    return np.append(a, np.repeat(_low_and_high(a), 2)), np.append(b, np.tile(_low_and_high(b), 2))


def _low_and_high(values: Array) -> Array:
    """A low and a high value, ordinary ones if possible: a phantom at the extremes outweighs hundreds of rows."""
    ordinary = np.quantile(values, [1 / 6, 5 / 6], method="nearest")
    if ordinary[0] < ordinary[1]:
        return ordinary
    return np.array([values.min(), values.max()])


def _cells(observations: Observations) -> tuple[Array, Array, Array]:
    """The distinct pairs in order, as places among each side's values, and the pair of each observation."""
    first, second = _with_corners(observations)
    _, a = ranked(first)
    b_values, b = ranked(second)
    pairs, cells = ranked(a * len(b_values) + b)
    return pairs // len(b_values), pairs % len(b_values), cells


def _margin(places: Array, counts: Array) -> Array:
    return sums(places, counts, int(places.max()) + 1)
