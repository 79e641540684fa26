"""A user's own function of whole columns, as a measure."""

import math
from numbers import Real
from typing import Any

import numpy as np

from evaldsl.stats.inference.intervals import Undefined
from evaldsl.stats.inference.measure import Array, Measure
from evaldsl.stats.inference.observations import Observations

# A call is taken to cost this much for each row and once more, which allows 1,000 calls on 1,000 rows or fewer.
_EFFORT_A_ROW = 40
_LEAST_EFFORT = 40_000


@np.errstate(all="ignore")
def value(observations: Observations) -> float:
    return _call(observations, observations.columns)


def measure(observations: Observations) -> Measure:
    """Call the function on each resample, whose entries are listed by unit, whatever the order of the rows.

    The table holds how often each entry is drawn.
    """
    order = np.array(sorted(range(len(observations.units)), key=observations.units.__getitem__))
    weights = np.array(observations.weights) if observations.weights else 1.0

    def attempt(counts: Array) -> float:
        entries = np.repeat(order, np.rint(counts[order]).astype(int)).tolist()
        columns = [[cells[entry] for entry in entries] for cells in observations.columns]
        try:
            return _call(observations, columns)
        except Undefined:
            return math.nan

    return Measure(
        len(order),
        [(np.arange(len(order)), 1 / weights)],
        lambda table: np.array([attempt(counts) for counts in table.T]),
        effort=max(_EFFORT_A_ROW * len(order), _LEAST_EFFORT) - len(order),
    )


def _call(observations: Observations, columns: list[list[Any]]) -> float:
    assert observations.function
    aggregate = observations.aggregate
    try:
        result = observations.function(*map(list, columns[: len(aggregate.columns)]), **aggregate.options)
    except (Exception, SystemExit) as error:
        raise Undefined(f"`{aggregate.function}` raised {type(error).__name__}: {error}") from error
    if not isinstance(result, Real | np.bool_):
        raise Undefined(f"`{aggregate.function}` returned {type(result).__name__}, not a number")
    if not math.isfinite(result):
        raise Undefined(f"`{aggregate.function}` returned {float(result)}, not a finite number")
    return float(result)
