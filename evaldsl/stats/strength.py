"""Bradley–Terry strengths from pairwise verdicts, by maximum likelihood."""

import numpy as np

from evaldsl.core.values import to_text
from evaldsl.stats.frames import natural_order
from evaldsl.stats.intervals import Undefined
from evaldsl.stats.measure import Array, Measure, numbers
from evaldsl.stats.selection import Observations

MOST_NAMES = 200
PRIOR = 0.25  # the precision of a normal prior on each strength, where the games alone give no finite fit


def strength(selection: Observations) -> Measure:
    """The table holds how often each name beat each other one."""
    firsts, seconds = (list(map(to_text, cells)) for cells in selection.columns[1:])
    names = sorted({*firsts, *seconds}, key=natural_order)
    size = len(names)
    if not 2 <= size <= MOST_NAMES:
        raise Undefined(f"`strength` ranks 2 to {MOST_NAMES} names, but found {size}")
    places = {name: place for place, name in enumerate(names)}
    first, second = (np.array([places[name] for name in side]) for side in (firsts, seconds))
    won = _wins(selection)
    beat = np.zeros((size, size), dtype=bool)
    beat[first[won > 0], second[won > 0]] = beat[second[won < 1], first[won < 1]] = True
    prior = 0.0 if _reaches_all(beat) and _reaches_all(beat.T) else PRIOR
    # Phantom wins both ways between any two that met: half a win and half a loss for each name.
    winners, losers = np.nonzero((beat | beat.T) & ~np.eye(size, dtype=bool))
    phantoms = [size / (2 * len(winners)) for _ in winners]
    first, second, won = np.append(first, winners), np.append(second, losers), np.append(won, np.ones(len(winners)))
    note = (
        "some names never won or never lost against the rest, so a small prior was added to keep the strengths finite"
        if prior
        else None
    )
    return Measure(
        size * size,
        [(first * size + second, won), (second * size + first, 1 - won)],
        lambda table: _fit(table.T.reshape(-1, size, size), prior).T,
        phantoms,
        effort=20 * size * size,
        note=note,
        names=tuple(names),
    )


def _wins(selection: Observations) -> Array:
    won, column = numbers(selection.columns[0]), selection.aggregate.columns[0]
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
    games, identity = wins + wins.transpose(0, 2, 1), np.eye(wins.shape[1])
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
    return strengths - strengths.mean(1, keepdims=True)  # type: ignore[no-any-return]
