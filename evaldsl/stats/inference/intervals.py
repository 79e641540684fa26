"""Intervals and tests that have a closed form, over plain lists."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from evaldsl.stats.inference.distributions import ALPHA, Z, binomial_cdf, t_critical, t_p_value, z_critical

ROUNDING = 1e-12  # numbers that differ by less than this share of their size are equal
KEPT_FROM_ZERO = 0.1  # the share of its distance from zero that a clear change's interval keeps when it is widened
NO_SPREAD = "the values do not vary; the interval allows for rare values that were not seen"

Ends = tuple[float | None, float | None]
Bounds = tuple[float, float]


class Undefined(Exception):
    """A figure has no value. The message says why, and becomes its note."""


@dataclass(frozen=True)
class Estimate:
    """What a method found. `p` tests a difference against zero."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    method: str | None = None
    note: str | None = None
    p: float | None = None
    by: Mapping[str, "Estimate"] = field(default_factory=dict)  # where there is a value for each of several names
    degrees: float | None = None  # of freedom, where clusters decide them


def mean(values: Sequence[float]) -> float:
    """The mean, which is the same in any order, and exact where all values are equal."""
    if values.count(values[0]) == len(values):
        return float(values[0])
    return math.fsum(values) / len(values)


def minus(after: float, before: float) -> float:
    """The difference of two values, which is zero where only rounding sets them apart."""
    if math.isclose(after, before, rel_tol=ROUNDING):
        return 0.0
    return after - before


def percentile(ordered: Sequence[float], share: float) -> float:
    whole, part = divmod((len(ordered) - 1) * share, 1)
    below = ordered[int(whole)]
    if not part:
        return float(below)
    above = ordered[int(whole) + 1]
    return float(below + part * (above - below))


def wilson(share: float, n: float, alpha: float = ALPHA) -> tuple[float, float]:
    z = z_critical(alpha)
    centre = share + z * z / (2 * n)
    reach = z * math.sqrt(share * (1 - share) / n + z * z / (4 * n * n))
    shrink = 1 + z * z / n
    low = 0.0 if share == 0 else (centre - reach) / shrink
    high = 1.0 if share == 1 else (centre + reach) / shrink
    return low, high


def unseen_share(units: float, alpha: float = ALPHA) -> float:
    """How common a kind of unit may be although none of these is of that kind."""
    return wilson(0, units, alpha)[1]


def totals_by(names: Iterable[str], values: Iterable[float]) -> defaultdict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for name, value in zip(names, values, strict=True):
        totals[name] += value
    return totals


def standard_error(values: Sequence[float], clusters: Sequence[str] | None) -> float:
    """The standard error of the mean of at least two rows or clusters. With clusters it is the jackknife's (CR3)."""
    centre = mean(values)
    rows = len(values)
    deviations = (value - centre for value in values)
    if clusters is None:
        return math.sqrt(rows / (rows - 1) * math.fsum(d * d for d in deviations)) / rows
    # A large cluster pulls the mean towards itself, so measure how far the mean shifts when each is left out.
    sizes = Counter(clusters)
    totals = totals_by(clusters, deviations)
    shifts = [total / (rows - sizes[name]) for name, total in totals.items()]
    return math.sqrt((len(sizes) - 1) / len(sizes) * math.fsum(shift * shift for shift in shifts))


def cluster_degrees(sizes: Collection[float]) -> float:
    """Bell and McCaffrey's degrees of freedom for a mean: the clusters less one, or fewer if sizes differ."""
    if min(sizes) == max(sizes):
        return len(sizes) - 1
    rows = math.fsum(sizes)
    shares = [size / rows for size in sizes]
    pulls = [share * share / (1 - share) for share in shares]
    total_pull = math.fsum(pulls)
    within = math.fsum(share * share for share in shares)
    between = math.fsum(pull * (total_pull - pull) for pull in pulls)
    return max(1 / (within + between), 1.0)


def effective_clusters(sizes: Collection[float]) -> float:
    """How many equal clusters these are worth to a method that already allows for the largest being unlike the rest."""
    *others, _ = sorted(sizes)
    return cluster_degrees([*others, others[-1]]) + 1


def effective_rows(values: Sequence[float], clusters: Sequence[str]) -> float:
    """How many independent rows would say as much about a share as these clustered ones (Korn and Graubard)."""
    share = mean(values)
    error = standard_error(values, clusters)
    sizes = Counter(clusters).values()
    if share * (1 - share) == 0:
        return len(sizes)
    rows: float = len(values)
    if error:
        rows = min(share * (1 - share) / error**2, rows)
    return rows * (Z / t_critical(cluster_degrees(sizes))) ** 2


def t_interval(
    values: Sequence[float], clusters: Sequence[str] | None, units: int, ends: Ends, alpha: float = ALPHA
) -> Estimate:
    """The mean of at least two units, with its interval cut to the ends that it cannot pass."""
    value = mean(values)
    error = standard_error(values, clusters)
    if error <= ROUNDING * max(abs(min(values)), abs(max(values))):
        return without_spread(value, units, ends, alpha)
    if clusters is None:
        method = "t"
        degrees: float = units - 1
    else:
        method = "clustered t"
        degrees = cluster_degrees(Counter(clusters).values())
    reach = t_critical(degrees, alpha) * error
    low, high = cut(value - reach, ends), cut(value + reach, ends)
    return Estimate(value, min(low, value), max(high, value), method, p=t_p_value(value / error, degrees))


def widened(change: Estimate, ends: Ends, alpha: float = ALPHA) -> Estimate:
    """Extend a change's interval to ends that allow for rare rows, but not across zero if the change is clear.

    Rows that were not seen could outweigh any small change, so allowing for them in full would leave none clear.
    """
    low, high = ends
    if change.low is None or change.high is None or low is None or high is None:
        return change
    is_clear = change.p is not None and change.p < alpha
    if is_clear and change.low > 0:
        low = max(low, KEPT_FROM_ZERO * change.low)
    if is_clear and change.high < 0:
        high = min(high, KEPT_FROM_ZERO * change.high)
    return replace(change, low=min(change.low, low), high=max(change.high, high))


def without_spread(value: float, units: int, ends: Ends, alpha: float = ALPHA) -> Estimate:
    """The interval where all units agree. They say nothing of the spread, but limit how many others can differ."""
    low, high = ends
    p = sign_test(units, 0) if value else 1.0
    if low is None or high is None or low == high:
        return Estimate(value, note="the values do not vary, so there is no interval", p=p)
    share = unseen_share(units, alpha)
    below, above = share * max(value - low, 0), share * max(high - value, 0)
    return Estimate(value, value - below, value + above, "wilson", NO_SPREAD, p)


def cut(value: float, ends: Ends) -> float:
    """The value, moved to the nearer end if it lies beyond it."""
    low, high = ends
    if low is not None:
        value = max(value, low)
    if high is not None:
        value = min(value, high)
    return float(value)


def sign_test(rose: int, fell: int) -> float:
    """The exact two-sided p, which for pairs of truth values is McNemar's."""
    if abs(rose - fell) <= 1:
        return 1.0
    return 2 * binomial_cdf(min(rose, fell), rose + fell, 0.5)


def mcnemar(rose: int, fell: int, n: int, alpha: float = ALPHA) -> Estimate:
    """The change in a share, with Bonett and Price's interval."""
    up, down = (rose + 1) / (n + 2), (fell + 1) / (n + 2)
    reach = z_critical(alpha) * math.sqrt((up + down - (up - down) ** 2) / (n + 2))
    low, high = max(up - down - reach, -1.0), min(up - down + reach, 1.0)
    return Estimate((rose - fell) / n, low, high, "mcnemar", p=sign_test(rose, fell))
