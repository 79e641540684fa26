"""A judge's mean corrected by people's labels: prediction-powered inference (PPI++, Angelopoulos, Duchi and Zrnic).

docs/methods.md has the formulas. With clusters, the errors are summed for each cluster, and n in the allowances for
few labels is the number of labelled clusters. If the judge's value is constant, or every row has a label, the result
is the mean of the labels.
"""

import math
from dataclasses import dataclass
from itertools import compress

import numpy as np

from evaldsl.stats.inference.bootstrap import weights_of
from evaldsl.stats.inference.distributions import t_critical
from evaldsl.stats.inference.intervals import ROUNDING, Ends, Estimate, Undefined, cluster_degrees, cut
from evaldsl.stats.inference.measure import Array, Measure, Term, numbers
from evaldsl.stats.inference.observations import Observations

ENOUGH_LABELS = 50


@dataclass(frozen=True)
class Fit:
    """The estimate as published, before any allowance for few labels."""

    value: float
    labelled: Array  # whether each row has a person's label
    influence: Array  # each row's part in the error; their squares add up to its variance


def fit(observations: Observations) -> Fit:
    judged, human, labelled = _columns(observations)
    table = measure(observations).table(weights_of(observations))
    with np.errstate(all="ignore"):
        influence = _trust(table) * judged
    influence[labelled] = human[labelled] - influence[labelled]
    value = 0.0
    for rows in (labelled, ~labelled):
        if rows.any():
            centre = float(influence[rows].mean())
            value += centre
            influence[rows] = (influence[rows] - centre) / rows.sum()
    return Fit(value, labelled, influence)


@np.errstate(all="ignore")
def estimate(observations: Observations) -> Estimate:
    found = fit(observations)
    ends = _ends(observations)
    value = cut(found.value, ends)
    units = len(set(compress(observations.units, found.labelled)))
    if units < 3:
        noun = "clusters" if observations.clustered else "rows"
        return Estimate(None, note=f"it needs labels on 3 {noun}")
    if observations.clustered:
        influence, degrees = _by_cluster(found, observations)
    else:
        influence = found.influence * np.where(found.labelled, math.sqrt(units / (units - 2)), 1)
        degrees = units - 2.0
    # The last term allows for errors of the judge so rare that the labels hold none.
    variance = float(influence @ influence) + 2 * (_range(observations) / units) ** 2
    if variance < (ROUNDING * value) ** 2 or not variance:
        return Estimate(value, note="the values do not vary, so there is no interval")
    reach = t_critical(degrees) * math.sqrt(variance)
    labels = int(found.labelled.sum())
    note = None
    if labels < ENOUGH_LABELS:
        note = f"only {labels} rows have a human label; aim for {ENOUGH_LABELS}"
    return Estimate(value, cut(value - reach, ends), cut(value + reach, ends), "ppi", note)


def _by_cluster(found: Fit, observations: Observations) -> tuple[Array, float]:
    """Each cluster's part in the error, and the degrees of freedom, both as for the mean of clusters."""
    places = {unit: place for place, unit in enumerate(dict.fromkeys(observations.units))}
    clusters = np.array([places[unit] for unit in observations.units])
    influence = found.influence.copy()
    for rows in (found.labelled, ~found.labelled):
        counts = np.bincount(clusters[rows])
        present = np.count_nonzero(counts)
        if present > 1:
            influence[rows] *= math.sqrt((present - 1) / present) / (1 - counts[clusters[rows]] / rows.sum())
    sizes = [size for size in np.bincount(clusters[found.labelled]).tolist() if size]
    # Fitting the trust in the judge costs one more degree of freedom.
    fitted = (len(sizes) - 1) / (len(sizes) - 2)
    influence[found.labelled] *= math.sqrt(fitted)
    degrees = min(cluster_degrees(sizes) / fitted, cluster_degrees(np.bincount(clusters).tolist()))
    return np.bincount(clusters, influence), max(degrees, 1.0)


def measure(observations: Observations) -> Measure:
    """The corrected mean. Two phantoms, wrong either way by the whole range, stand for the judge's unseen errors."""
    judged, human, labelled = _columns(observations)
    centre = float(human[labelled].mean())
    miss = _range(observations)
    judged = np.append(judged - judged.mean(), [0, 0])
    human = np.append(np.where(labelled, human - centre, 0), [-miss, miss])
    labelled = np.append(labelled, [True, True])
    amounts = [labelled, human, judged * labelled, human * judged, ~labelled, judged * ~labelled, judged * judged]
    terms: list[Term] = list(enumerate(amounts))
    ends = _ends(observations)

    def finish(table: Array) -> Array:
        labels, human, judged, _, others, judged_others, _ = table
        shift = np.where(others > 0, judged_others / others - judged / labels, 0)
        value: Array = centre + human / labels + _trust(table) * shift
        return value

    return Measure(len(terms), terms, finish, [0.5, 0.5], ends=ends)


def _trust(table: Array) -> Array:
    """How far to lean on the judge, from 0 to 1: not at all on one that is constant or has no further rows."""
    labels, human, judged, product, others, judged_others, squares = table
    rows = labels + others
    covariance = product / labels - human * judged / labels**2
    variance = (squares - (judged + judged_others) ** 2 / rows) / (rows - 1)
    usable = (others > 0) & (variance > ROUNDING * squares / rows)
    return np.where(usable, np.clip(covariance / ((1 + labels / others) * variance), 0, 1), 0)


def _columns(observations: Observations) -> tuple[Array, Array, Array]:
    judged, human = map(numbers, observations.columns)
    labelled = ~np.isnan(human)
    if not labelled.any():
        raise Undefined("no scored row has a human label")
    return judged, human, labelled


def _ends(observations: Observations) -> Ends:
    """The ends of the people's scale or, where only the judge's is declared and the labels lie on it, of that."""
    judged, human = observations.aggregate.columns
    labels = [label for label in observations.columns[1] if label is not None]
    for low, high in ((human.low, human.high), (judged.low, judged.high)):
        if low is not None and high is not None and low <= min(labels) <= max(labels) <= high:
            return low, high
    return None, None


def _range(observations: Observations) -> float:
    low, high = _ends(observations)
    if low is not None and high is not None:
        return high - low
    judged, human, labelled = _columns(observations)
    return float(np.ptp(human[labelled]) or np.ptp(judged))
