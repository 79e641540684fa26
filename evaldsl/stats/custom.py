"""A user's own function of whole columns, as a measure."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from evaldsl.stats.intervals import Undefined
from evaldsl.stats.measure import Array, Measure
from evaldsl.stats.selection import Observations

# A call is taken to cost this much for each row and once more, which allows 1,000 calls on 1,000 rows or fewer.
_EFFORT_A_ROW = 40
_LEAST_EFFORT = 40_000


def custom(selection: Observations, function: Callable[..., Any]) -> Measure:
    """The table holds how often each entry is drawn. A resample lists them by unit, whatever the order of the rows."""
    order = np.array(sorted(range(len(selection.units)), key=selection.units.__getitem__))
    weights = np.array(selection.weights) if selection.weights else 1.0

    def attempt(counts: Array) -> float:
        entries = np.repeat(order, np.rint(counts[order]).astype(int)).tolist()
        try:
            return call(selection, function, [[cells[entry] for entry in entries] for cells in selection.columns])
        except Undefined:
            return math.nan

    return Measure(
        len(order),
        [(np.arange(len(order)), 1 / weights)],
        lambda table: np.array([attempt(counts) for counts in table.T]),
        effort=max(_EFFORT_A_ROW * len(order), _LEAST_EFFORT) - len(order),
    )


def call(selection: Observations, function: Callable[..., Any], columns: list[list[Any]]) -> float:
    aggregate = selection.aggregate
    try:
        result = function(*map(list, columns[: len(aggregate.columns)]), **aggregate.options)
    except (Exception, SystemExit) as error:
        raise Undefined(f"`{aggregate.function}` raised {type(error).__name__}: {error}") from error
    if not isinstance(result, Real | np.bool_):
        raise Undefined(f"`{aggregate.function}` returned {type(result).__name__}, not a number")
    if not math.isfinite(result):
        raise Undefined(f"`{aggregate.function}` returned {float(result)}, not a finite number")
    return float(result)
