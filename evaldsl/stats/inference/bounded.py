"""Wilson's interval, extended to the mean of any values that lie between two ends. Importing this loads numpy.

Wilson's interval contains each share that Pearson's chi-squared test does not reject. This one contains the mean of
each distribution that the same test does not reject, among those on the values that were seen and on the two ends.
So it allows for rare rows at an end, and raising a value never lowers either end of the interval.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from evaldsl.stats.inference import intervals
from evaldsl.stats.inference.distributions import ALPHA, t_critical, z_critical
from evaldsl.stats.inference.intervals import Bounds
from evaldsl.stats.inference.measure import Array

_SMALLEST_OFFSET = 1e-30
_HALVINGS = 26  # the search ends at a flat maximum, so these give about twelve digits


def interval(values: Sequence[float], clusters: Sequence[str] | None, bounds: Bounds, alpha: float = ALPHA) -> Bounds:
    """The interval of the mean of at least two rows or clusters, whose values lie within the bounds."""
    value = intervals.mean(values)
    if clusters is None:
        distinct, rows = np.unique(np.array(values, dtype=float), return_counts=True)
        below, above = _reaches(value, distinct, rows / len(values), len(values), bounds, alpha)
        return intervals.cut(value - below, bounds), intervals.cut(value + above, bounds)

    sizes = Counter(clusters)
    totals = intervals.totals_by(clusters, values)
    means, rows = np.array(sorted((totals[name] / size, size) for name, size in sizes.items())).T
    shares = rows / len(values)
    units = len(sizes)
    below, above = _reaches(value, means, shares, units, bounds, alpha)
    # That took the clusters to be equally informative. Add what the robust error shows beyond it.
    as_if_equal = t_critical(units - 1, alpha) ** 2 * float(shares @ (means - value) ** 2) / (units - 1)
    degrees = intervals.cluster_degrees(sizes.values())
    robust = (t_critical(degrees, alpha) * intervals.standard_error(values, clusters)) ** 2
    excess = math.sqrt(max(robust - as_if_equal, 0))
    # Where a few clusters hold most of the rows, it is easy for none of them to be of a rare kind.
    unseen = intervals.unseen_share(intervals.effective_clusters(sizes.values()), alpha)
    low = value - max(math.hypot(below, excess), unseen * (value - bounds[0]))
    high = value + max(math.hypot(above, excess), unseen * (bounds[1] - value))
    return intervals.cut(low, bounds), intervals.cut(high, bounds)


def _reaches(value: float, means: Array, shares: Array, units: int, bounds: Bounds, alpha: float) -> Bounds:
    """How far the interval reaches below and above the value."""
    low, high = bounds
    span = high - low
    tolerance = z_critical(alpha) ** 2 / units
    scaled = ((means - low) / span).clip(0, 1)
    lowest = low + span * _lowest_mean(scaled, shares, tolerance)
    highest = high - span * _lowest_mean(1 - scaled, shares, tolerance)
    return max(value - lowest, 0), max(highest - value, 0)


def _lowest_mean(values: Array, shares: Array, tolerance: float) -> float:
    """The lowest mean of a distribution on these values in 0..1 and on 0, within a chi-squared distance of the shares.

    By duality it is the maximum, over offsets d >= 0, of mean(sqrt(x + d))² / (1 + tolerance) - d, which is concave.
    """
    below, above = _SMALLEST_OFFSET, 1 / math.sqrt(tolerance)
    for _ in range(_HALVINGS):
        offset = math.sqrt(below * above)
        roots = np.sqrt(values + offset)
        is_rising = (shares @ roots) * (shares @ (1 / roots)) > 1 + tolerance
        if is_rising:
            below = offset
        else:
            above = offset
    return max(float(shares @ roots) ** 2 / (1 + tolerance) - offset, 0.0)
