"""Bradley–Terry strengths from pairwise verdicts, by maximum likelihood.

A tie counts as half a win. If no finite fit exists, a normal prior with a standard deviation of 2 is used.
"""

from dataclasses import replace

import numpy as np

from evaldsl.core.values import to_text
from evaldsl.stats.frames import natural_order
from evaldsl.stats.inference.bootstrap import observed_values, percentile_interval, resample
from evaldsl.stats.inference.intervals import Estimate, Undefined, minus
from evaldsl.stats.inference.measure import Array, Measure, numbers
from evaldsl.stats.inference.observations import Observations

MOST_NAMES = 200
PRIOR = 0.25  # the precision of a normal prior on each strength, where the games alone give no finite fit
_PRIOR_NOTE = (
    "some names never won or never lost against the rest, so a small prior was added to keep the strengths finite"
)


@np.errstate(all="ignore")
def estimate(observations: Observations) -> Estimate:
    strengths = measure(observations)
    [draws] = resample([(strengths, observations)])
    values = observed_values(strengths, observations)
    by_name = {}
    for place, name in enumerate(strengths.names):
        by_name[name] = _with_interval(values[place], draws[place], observations, strengths.note)
    return Estimate(by=by_name)


@np.errstate(all="ignore")
def compare(ours: Observations, theirs: Observations) -> Estimate:
    after, before = measure(ours), measure(theirs)
    if after.names != before.names:
        raise Undefined("the two sides rank different names")
    after_draws, before_draws = resample([(after, ours), (before, theirs)])
    draws = after_draws - before_draws
    changes = list(map(minus, observed_values(after, ours), observed_values(before, theirs)))
    by_name = {}
    for place, name in enumerate(after.names):
        by_name[name] = _with_interval(changes[place], draws[place], ours, after.note or before.note)
    return Estimate(by=by_name)


def _with_interval(point: float, draws: Array, observations: Observations, note: str | None) -> Estimate:
    if observations.too_few:
        return Estimate(point, note=observations.too_few)
    degrees = observations.bootstrap_degrees
    found = percentile_interval(point, draws, degrees)
    return replace(found, note=found.note or note, degrees=degrees if observations.clustered else None)


def measure(observations: Observations) -> Measure:
    """Each name's strength. The table holds how often each name beat each other one."""
    firsts, seconds = (list(map(to_text, cells)) for cells in observations.columns[1:])
    names = sorted({*firsts, *seconds}, key=natural_order)
    size = len(names)
    if not 2 <= size <= MOST_NAMES:
        raise Undefined(f"`strength` ranks 2 to {MOST_NAMES} names, but found {size}")
    places = {name: place for place, name in enumerate(names)}
    first, second = (np.array([places[name] for name in side]) for side in (firsts, seconds))
    won = _wins(observations)
    beat = np.zeros((size, size), dtype=bool)
    beat[first[won > 0], second[won > 0]] = True
    beat[second[won < 1], first[won < 1]] = True
    prior = 0.0
    note = None
    if not (_reaches_all(beat) and _reaches_all(beat.T)):
        prior = PRIOR
        note = _PRIOR_NOTE
    # Phantom wins both ways between any two that met: half a win and half a loss for each name.
    winners, losers = np.nonzero((beat | beat.T) & ~np.eye(size, dtype=bool))
    phantoms = [size / (2 * len(winners)) for _ in winners]
    first, second = np.append(first, winners), np.append(second, losers)
    won = np.append(won, np.ones(len(winners)))
    return Measure(
        size * size,
        [(first * size + second, won), (second * size + first, 1 - won)],
        lambda table: _fit(table.T.reshape(-1, size, size), prior).T,
        phantoms,
        effort=20 * size * size,
        note=note,
        names=tuple(names),
    )


def _wins(observations: Observations) -> Array:
    won = numbers(observations.values)
    column = observations.aggregate.columns[0]
    if column.low is not None and column.high is not None and column.low < column.high:
        won = (won - column.low) / (column.high - column.low)
    if won.min() < 0 or won.max() > 1:
        raise Undefined("`win` must lie between 0 and 1")
    return won


def _reaches_all(beat: Array) -> bool:
    """Whether a chain of wins leads from the first name to every other."""
    reached = np.arange(len(beat)) == 0
    for _ in beat:
        reached |= beat[reached].any(0)
    return bool(reached.all())


def _fit(wins: Array, prior: float) -> Array:
    """Newton's method on a stack of tables at once."""
    games = wins + wins.transpose(0, 2, 1)
    identity = np.eye(wins.shape[1])
    strengths = np.zeros(wins.shape[:2])
    for _ in range(50):
        chance = (1 + np.tanh((strengths[:, :, None] - strengths[:, None, :]) / 2)) / 2
        slope = (wins - games * chance).sum(2) - prior * strengths
        information = games * chance * (1 - chance)
        # Adding 1 everywhere fixes the mean at zero; the tiny ridge keeps a resample without some games solvable.
        curvature = identity * (information.sum(2, keepdims=True) + prior + 1e-9) - information + 1
        step = np.linalg.solve(curvature, slope[:, :, None])[:, :, 0]
        longest = abs(step).max(1, keepdims=True)
        strengths += step / np.maximum(longest, 1)
        if longest.max() < 1e-6:
            break
    centred: Array = strengths - strengths.mean(1, keepdims=True)
    return centred
