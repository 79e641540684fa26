"""Confidence sequences by betting (Waudby-Smith and Ramdas), which stay valid however often they are looked at.

To test that the mean of values in 0..1 is m, start with a capital of 1 and, for each value x, multiply it by
1 + f * (x / m - 1). If the mean is at most m, the chance that the capital ever reaches 1 / a is at most a. The capital
is averaged over fixed fractions f, so it falls as m rises and does not depend on the order of the values.

A cluster is one bet, scaled down by its size against the largest. That tests the mean over rows, as other intervals do.

There are 20 fractions. The interval contains every m for which neither this capital, nor that of 1 - x against 1 - m,
has reached 80. A change uses the paired differences. A ranked target is beaten when the mean capital of all the others
against it reaches 40, or 80 if there are only two targets.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evaldsl.stats.inference import intervals
from evaldsl.stats.inference.distributions import ALPHA, EARLY_ALPHA
from evaldsl.stats.inference.intervals import Estimate
from evaldsl.stats.inference.measure import Array
from evaldsl.stats.inference.observations import Observations

METHOD = "betting"

# Small differences need small bets, so the fractions lie closer together near 0.
_FRACTIONS = ((np.arange(20) + 0.5) / 20) ** 1.5
_ENOUGH = math.log(2 / EARLY_ALPHA)  # for each end of an interval
_EDGE = 1e-12


def _log_mean(logs: Array) -> Array:
    """Along the last axis, the logarithm of the mean of the numbers that these are the logarithms of."""
    total: Array = np.logaddexp.reduce(logs, axis=-1)
    return total - math.log(logs.shape[-1])


@dataclass(frozen=True)
class _Bets:
    """The distinct units: each one's mean within 0..1, its size against the largest, and how often it occurs."""

    means: Array
    sizes: Array
    counts: Array

    @classmethod
    def of(cls, values: Sequence[float], observations: Observations, low: float, high: float) -> "_Bets":
        assert observations.stopping
        if observations.clustered:
            totals = intervals.totals_by(observations.units, values)
            rows = Counter(observations.units)
            largest = max(observations.stopping.largest_cluster, *rows.values())
            units = Counter((totals[name] / size, size / largest) for name, size in rows.items())
        else:
            units = Counter({(value, 1.0): count for value, count in Counter(values).items()})
        means, sizes = np.array(list(units), dtype=float).T
        return cls(((means - low) / (high - low)).clip(0, 1), sizes, np.array(list(units.values())))

    def mirrored(self) -> "_Bets":
        return _Bets(1 - self.means, self.sizes, self.counts)

    def log_capital(self, mean: float) -> float:
        """The logarithm of the capital after betting that the true mean is higher than this."""
        gains = self.sizes * (self.means / mean - 1)
        return float(_log_mean(self.counts @ np.log1p(gains[:, None] * _FRACTIONS)))

    def lowest(self) -> float:
        from scipy.optimize import brentq

        if self.log_capital(_EDGE) < _ENOUGH:
            return 0.0
        return float(brentq(lambda mean: self.log_capital(mean) - _ENOUGH, _EDGE, 1, xtol=1e-10))

    def ends(self, low: float, high: float) -> tuple[float, float]:
        return low + (high - low) * self.lowest(), high - (high - low) * self.mirrored().lowest()


def estimate_mean(observations: Observations, low: float, high: float) -> Estimate:
    values = observations.values
    return Estimate(intervals.mean(values), *_Bets.of(values, observations, low, high).ends(low, high), METHOD)


def compare_means(ours: Observations, theirs: Observations, span: float) -> Estimate:
    """The change in a mean. Its p is below ALPHA just when the interval excludes zero."""
    differences = [after - before for after, before in zip(ours.values, theirs.values, strict=True)]
    bets = _Bets.of(differences, ours, -span, span)
    capital = max(bets.log_capital(0.5), bets.mirrored().log_capital(0.5))
    p = min(1.0, ALPHA * math.exp(min(_ENOUGH - capital, 10)))
    return Estimate(intervals.mean(differences), *bets.ends(-span, span), METHOD, p=p)


class PairedBets:
    """For each two targets, the bet that the second is better than the first."""

    def __init__(self, targets: int) -> None:
        self._logs = np.zeros((targets, targets, len(_FRACTIONS)))

    def add(self, rows: Sequence[Sequence[float]], largest_cluster: int) -> None:
        """Bet on one unit. Each row has each target's value on a scale 1 long with higher better, or else NaN."""
        values = np.array(rows)
        present = np.flatnonzero(~np.isnan(values).all(0))
        values = values[:, present]
        gains = np.nansum(values[:, None, :] - values[:, :, None], axis=0) / largest_cluster
        self._logs[np.ix_(present, present)] += np.log1p(gains.clip(-1, 1)[:, :, None] * _FRACTIONS)

    def beaten(self) -> list[bool]:
        """Whether each target is beaten. Against the true best, the others' mean capital seldom grows."""
        targets = len(self._logs)
        against = _log_mean(self._logs)[~np.eye(targets, dtype=bool)].reshape(targets, targets - 1)
        enough = _ENOUGH if targets == 2 else -math.log(EARLY_ALPHA)  # of two, one is beaten when the change is clear
        found: list[bool] = (_log_mean(against) >= enough).tolist()
        return found
