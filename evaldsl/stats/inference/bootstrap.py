"""Resampling rows or clusters, with every part of a formula and both sides of a comparison drawn together.

The p-value comes from the same resamples, and is never below 0.001. A costly figure, such as a rank correlation of
many distinct values or a user's function, gets fewer resamples. With fewer than `ENOUGH_FOR_PERCENTILES`, the interval
is a t interval from their standard deviation.
"""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np

from evaldsl.stats.inference.distributions import NORMAL, t_critical, t_p_value
from evaldsl.stats.inference.intervals import ROUNDING, Estimate
from evaldsl.stats.inference.measure import Array, Measure
from evaldsl.stats.inference.observations import Observations

SEED = 1
RESAMPLES = 2000
FEWEST_RESAMPLES = 20
ENOUGH_FOR_PERCENTILES = 400
MOST_GROUPS = 1000  # more units than this are dealt into as many batches, and those are resampled
BUDGET = 40_000_000  # operations for one bootstrap; where a resample is costly, there are fewer
CHUNK = 200_000  # numbers in one array while resampling
DENSE_SLOTS = 64  # a larger table is filled through a sparse matrix


def weights_of(observations: Observations) -> Array:
    if observations.weights:
        return np.array(observations.weights)
    return np.ones(len(observations.units))


def observed_values(measure: Measure, observations: Observations) -> list[float]:
    """The measure's value on the observations as they are, or its value for each of its names."""
    values = measure.finish(measure.table(weights_of(observations)))
    return [float(value) for value in values.ravel()]


def resample(parts: Sequence[tuple[Measure, Observations]]) -> list[Array]:
    """Each measure's value in each of the same resamples."""
    group_count, groups = _groups([observations for _, observations in parts])
    costs = [measure.size + measure.effort for measure, _ in parts]
    resamples = min(max(BUDGET // sum(costs), FEWEST_RESAMPLES), RESAMPLES)
    random = np.random.default_rng(SEED)
    counts = _counts(group_count)[:, :resamples]
    draws = []
    for (measure, observations), members in zip(parts, groups, strict=True):
        matrix = _matrix(measure, members, weights_of(observations), group_count)
        shapes = np.array(measure.phantoms)[:, None]
        step = max(CHUNK // max(measure.size, group_count), 1)
        values = []
        for start in range(0, resamples, step):
            chunk = counts[:, start : start + step]
            weights = np.vstack([chunk, random.standard_gamma(shapes, (len(shapes), chunk.shape[1]))])
            values.append(measure.finish(matrix @ weights))
        draws.append(np.concatenate(values, axis=-1))
    return draws


def percentile_interval(value: float, draws: Array, degrees: float) -> Estimate:
    """A percentile interval, and the p that agrees with it. Both allow for few units as t does (Hesterberg)."""
    finite = draws[np.isfinite(draws)]
    if len(finite) < 0.9 * len(draws):
        return Estimate(value, note="the value is undefined in too many bootstrap resamples, so there is no interval")
    stretch = ((degrees + 1) / degrees) ** 0.5
    if len(draws) >= ENOUGH_FOR_PERCENTILES:
        tail = NORMAL.cdf(-stretch * t_critical(degrees))
        low, high = np.quantile(finite, [tail, 1 - tail]).tolist()
        across_zero = int(min((finite <= 0).sum(), (finite >= 0).sum()))
        beyond = (across_zero + 1) / (len(finite) + 2)
        score = -NORMAL.inv_cdf(min(beyond, 0.5)) / stretch
    else:
        error = stretch * float(finite.std(ddof=1))
        degrees = min(degrees, len(finite) - 1)
        low, high = value - t_critical(degrees) * error, value + t_critical(degrees) * error
        score = value / error if error else NORMAL.inv_cdf(1 / (len(finite) + 2))
    p = t_p_value(score, degrees) if value else 1.0
    if high - low <= ROUNDING * max(abs(low), abs(high), 1e-3):
        return Estimate(value, note="the bootstrap resamples do not vary, so there is no interval", p=p)
    return Estimate(value, min(low, value), max(high, value), "bootstrap", p=p)


def _groups(parts: Sequence[Observations]) -> tuple[int, list[Array]]:
    """The number of groups, and each observation's. That follows from its unit's name, whatever the rows' order."""
    lists = {id(part.units): part.units for part in parts}  # parts often share one list
    if max(part.unit_count for part in parts) > MOST_GROUPS:
        count = MOST_GROUPS
        groups = {key: _batches(units) for key, units in lists.items()}
    else:
        names = sorted(set().union(*lists.values()))
        places = {name: place for place, name in enumerate(names)}
        count = len(names)
        groups = {key: np.array([places[unit] for unit in units]) for key, units in lists.items()}
    return count, [groups[id(part.units)] for part in parts]


def _batches(units: list[str]) -> Array:
    encoded = map(str.encode, units, repeat("utf-8"), repeat("surrogatepass"))
    return np.fromiter(map(zlib.crc32, encoded), np.uint32, len(units)) % MOST_GROUPS


@lru_cache(maxsize=8)
def _counts(groups: int) -> Array:
    """How often each group is drawn, with a column for each resample."""
    drawn = np.random.default_rng([SEED, groups]).integers(groups, size=(RESAMPLES, groups))
    drawn += np.arange(RESAMPLES)[:, None] * groups
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.uint8).T.copy()


def _matrix(measure: Measure, members: Array, weights: Array, group_count: int) -> Any:
    """What each group, and then each phantom, adds to each slot of the table."""
    width = group_count + len(measure.phantoms)
    members = np.concatenate([members, np.arange(group_count, width)])
    weights = np.concatenate([weights, np.ones(len(measure.phantoms))])
    terms = ((np.broadcast_to(slots, members.shape), amounts * weights) for slots, amounts in measure.terms)
    if measure.size <= DENSE_SLOTS:
        flat = sum(np.bincount(slots * width + members, amounts, measure.size * width) for slots, amounts in terms)
        return np.reshape(flat, (measure.size, width))
    from scipy.sparse import csr_array

    return sum(csr_array((amounts, (slots, members)), (measure.size, width)) for slots, amounts in terms)
