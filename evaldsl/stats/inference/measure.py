"""A statistic written as a table of sums and a function of that table, so that a resample is one matrix product."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# The slot of the table that each observation adds to, and the amount that it adds.
Term: TypeAlias = tuple[Array | int, Array | float]


@dataclass(frozen=True)
class Measure:
    """A statistic that can be resampled. Its terms cover the observations and then the phantoms.

    A phantom is an observation that could occur: a miss, say, where all rows were hits. It plays no part in the value,
    and gets a small random weight in each resample, so that the interval allows for what a small sample did not show.
    """

    size: int
    terms: Sequence[Term]
    finish: Callable[[Array], Array]  # from a table with a column for each resample to a value for each
    phantoms: Sequence[float] = ()  # their mean weights, in rows
    effort: int = 0  # about how many operations `finish` spends on one resample, beyond reading the table
    ends: tuple[float | None, float | None] = (None, None)
    undefined: str = "the metric is undefined on these rows"  # the note where the value is not a number
    note: str | None = None
    names: tuple[str, ...] = ()  # where `finish` gives a row of values for each of several names
    obstacle: str | None = None  # why resampling these observations would give no honest interval
    steps: Array | None = None  # the values that it moves between, where ties can hold it at one of them
    # Makes the same measure with phantoms at the ends of its range, unless it has those or no such ends.
    with_rare_units: "Callable[[], Measure | None]" = lambda: None

    def table(self, weights: Array) -> Array:
        """The table of the observations alone."""
        weights = np.concatenate([weights, np.zeros(len(self.phantoms))])
        table = np.zeros(self.size)
        for slots, amounts in self.terms:
            table += np.bincount(np.broadcast_to(slots, weights.shape), amounts * weights, self.size)
        return table[:, None]


def numbers(cells: Sequence[Any], phantoms: Sequence[float] = ()) -> Array:
    return np.concatenate([np.array(cells, dtype=float), phantoms])


def ranked(values: Array) -> tuple[Array, Array]:
    """The distinct values in order, and each value's place among them."""
    distinct, places = np.unique(values, return_inverse=True)
    return distinct, places


def sums(places: Array, rows: Array, size: int) -> Array:
    """Adds up the rows that share a place."""
    width = rows.shape[1]
    flat = (places[:, None] * width + np.arange(width)).ravel()
    return np.bincount(flat, rows.ravel(), size * width).reshape(size, width)


def midranks(counts: Array) -> Array:
    """The middle of each value's run in the sorted sample, given how often each occurs."""
    ranks: Array = counts.cumsum(0) - counts / 2
    return ranks


def spread(values: Array, weights: Array) -> Array:
    """The weighted sum of squares about the mean."""
    centred = values - (values * weights).sum(0) / weights.sum(0)
    total: Array = (weights * centred * centred).sum(0)
    return total
