"""The t and binomial tails. They are written out because importing scipy would take longer than a cached run."""

import math
from functools import lru_cache
from statistics import NormalDist

ALPHA = 0.05
NORMAL = NormalDist()
Z = NORMAL.inv_cdf(1 - ALPHA / 2)


def binomial_cdf(k: int, n: int, p: float) -> float:
    """The chance of at most k successes in n tries."""
    if k < 0 or k >= n:
        return float(k >= n)
    return _incomplete_beta(n - k, k + 1, 1 - p)


def t_p_value(t: float, degrees: int) -> float:
    """The chance of a t statistic at least this far from zero, on either side."""
    return _incomplete_beta(degrees / 2, 0.5, degrees / (degrees + t * t))


@lru_cache(maxsize=4096)
def t_critical(degrees: int) -> float:
    """How many standard errors a 95% interval reaches to each side."""
    log_peak = math.lgamma((degrees + 1) / 2) - math.lgamma(degrees / 2) - math.log(degrees * math.pi) / 2
    t = Z
    for _ in range(20):  # Newton's method; the tail is convex, so it never overshoots
        density = math.exp(log_peak - (degrees + 1) / 2 * math.log1p(t * t / degrees))
        step = (t_p_value(t, degrees) - ALPHA) / (2 * density)
        t += step
        if step < 1e-10:
            break
    return t


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularised incomplete beta function, from its continued fraction (DLMF 8.17.22) by Lentz's method."""
    if x <= 0 or x >= 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(b, a, 1 - x)
    fraction, above, below = 1.0, 1.0, 0.0
    for index in range(1, 100_000):
        m = index // 2
        term = x * (-(a + m) * (a + b + m) if index % 2 else m * (b - m)) / ((a + index - 1) * (a + index))
        below = 1 / (1 + term * below or 1e-300)
        above = 1 + term / above or 1e-300
        fraction *= above * below
        if abs(above * below - 1) < 1e-15:
            break
    log_front = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log1p(-x)
    return math.exp(log_front) / (a * fraction)
