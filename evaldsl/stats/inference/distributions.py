"""The normal, t and binomial distributions, as the intervals and tests need them."""

from statistics import NormalDist

ALPHA = 0.05
NORMAL = NormalDist()

# A run that may stop early divides ALPHA between all of its early looks and the usual test at the last row.
EARLY_ALPHA = 0.025
LAST_ALPHA = ALPHA - EARLY_ALPHA


def z_critical(alpha: float = ALPHA) -> float:
    return NORMAL.inv_cdf(1 - alpha / 2)


Z = z_critical()


def binomial_cdf(k: int, n: int, p: float) -> float:
    """The chance of at most k successes in n tries."""
    from scipy.special import betainc

    if k >= n:
        return 1.0
    if k < 0:
        return 0.0
    return float(betainc(n - k, k + 1, 1 - p))


def t_p_value(t: float, degrees: float) -> float:
    """The chance of a t statistic at least this far from zero, on either side."""
    from scipy.special import stdtr

    return float(2 * stdtr(degrees, -abs(t)))


def t_critical(degrees: float, alpha: float = ALPHA) -> float:
    """How many standard errors an interval reaches to each side."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 1 - alpha / 2))
