"""The interval of a percentile, from the order of the values alone.

The ranks come from the binomial distribution. With clusters, they are computed from the effective number of rows. Only
a percentile can have an interval of zero width, which happens when tied values fill the interval.
"""

from bisect import bisect_left

from evaldsl.stats.inference import intervals
from evaldsl.stats.inference.distributions import ALPHA, binomial_cdf
from evaldsl.stats.inference.intervals import Ends, Estimate
from evaldsl.stats.inference.observations import Observations

TOO_FEW_ROWS = "too few rows to give this percentile both a lower and an upper bound"


def estimate(observations: Observations, share: float) -> Estimate:
    """The value that this share of the observations lie below, with its interval."""
    ordered = sorted(observations.values)
    value = intervals.percentile(ordered, share)
    if observations.too_few:
        return Estimate(value, note=observations.too_few)
    low_share, high_share = rank_bounds(_effective_rows(observations, value, share), share)
    low, high = _value_at(ordered, low_share), _value_at(ordered, high_share)
    note = None
    if low is None or high is None:
        note = TOO_FEW_ROWS
    elif low == high:
        note = "so many rows have this value that both ends of the interval are equal to it"
    return Estimate(value, low, high, "order statistics", note)


def rank_bounds(n: int, share: float) -> Ends:
    """The shares of n ordered values between which a percentile lies; None where it may lie beyond them all."""
    below = bisect_left(range(n + 1), True, key=lambda k: binomial_cdf(k, n, share) >= ALPHA / 2) - 1
    above = bisect_left(range(n + 1), True, key=lambda k: binomial_cdf(k, n, share) >= 1 - ALPHA / 2)
    low = (below + 0.5) / n if below >= 0 else None
    high = (above + 0.5) / n if above < n else None
    return low, high


def _effective_rows(observations: Observations, value: float, share: float) -> int:
    if not observations.clustered:
        return len(observations.values)
    if share >= 0.5:
        beyond = [each > value for each in observations.values]
    else:
        beyond = [each < value for each in observations.values]
    return max(1, int(intervals.effective_rows(beyond, observations.units)))


def _value_at(ordered: list[float], share: float | None) -> float | None:
    if share is None:
        return None
    return float(ordered[int(share * len(ordered))])
