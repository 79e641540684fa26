"""What counts as a row: which cells an entry needs, and how a row's repeats become observations.

Repeats make a figure more precise, and do not change what it measures. So a total is for one pass over the rows, and a
percentile is one of single results.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress, groupby
from typing import TypeVar

from evaldsl.stats.formula import Aggregate, Cell, Column, Frame
from evaldsl.stats.inference.intervals import mean
from evaldsl.stats.inference.observations import Observations
from evaldsl.stats.states import SCORED, mask

T = TypeVar("T")


class ScoredEntries:
    """The entries of a frame that are scored under one aggregate."""

    def __init__(self, aggregate: Aggregate, frame: Frame, states: bytes) -> None:
        self.aggregate = aggregate
        self.frame = frame
        self.states = states  # of all the frame's entries
        self._is_scored = mask(states, SCORED)
        self.keys = self.kept(frame.keys)
        self.clustered = bool(frame.clusters)
        self.units = self.kept(frame.clusters) if frame.clusters else self.keys
        self.columns = [self._cells_of(column) for column in aggregate.columns]
        if not self.columns:
            self.columns = [[True] * len(self.keys)]

    def _cells_of(self, column: Column) -> list[Cell]:
        cells = self.kept(self.frame.columns[column.name])
        if column.spellings is None:
            return cells
        return [cell in column.spellings for cell in cells]

    def kept(self, cells: list[T]) -> list[T]:
        """The scored ones among the cells of all the frame's entries."""
        if 0 not in self._is_scored:
            return cells
        return list(compress(cells, self._is_scored))

    def rows(self) -> Iterator[slice]:
        """Where each row's repeats lie among these entries."""
        start = 0
        for _, repeats in groupby(self.keys):
            stop = start + len(list(repeats))
            yield slice(start, stop)
            start = stop

    def by_entry(self, weights: list[float] | None = None) -> Observations:
        return Observations(self.aggregate, self.columns, self.units, self.clustered, weights)

    def by_row(self, columns: list[list[Cell]]) -> Observations:
        """An observation for each row, from columns that have a cell for each."""
        units = [self.units[row.start] for row in self.rows()]
        return Observations(self.aggregate, columns, units, self.clustered)


@dataclass(frozen=True, kw_only=True)
class Counting:
    # From the states of each column, the states that must all be SCORED for an entry to count.
    needs: Callable[[list[bytes]], list[bytes]]
    observations: Callable[[ScoredEntries], Observations]
    # Whether an observation is a task with `k` tries, which are a row's repeats or else the rows of a cluster.
    has_tries: bool


def all_columns(states: list[bytes]) -> list[bytes]:
    return states


def averaged_repeats(entries: ScoredEntries) -> Observations:
    if not entries.frame.repeats:
        return entries.by_entry()
    columns = []
    for cells in entries.columns:
        columns.append([mean(cells[row]) for row in entries.rows()])
    return entries.by_row(columns)


def totalled_repeats(entries: ScoredEntries) -> Observations:
    return _totalled(entries, entries.columns[0])


def counted_repeats(entries: ScoredEntries) -> Observations:
    """A number counts once unless it is 0, as in a `where`. A verdict from 0 to 1 counts by its value."""
    cells = entries.columns[0]
    for column in entries.aggregate.columns:
        if column.kind == "number" and not (column.points and (column.low, column.high) == (0, 1)):
            cells = [cell != 0 for cell in cells]
    return _totalled(entries, cells)


def _totalled(entries: ScoredEntries, cells: list[Cell]) -> Observations:
    """Average a row's repeats, with one that is left out as a zero: `count() where x` must equal `count(x)`."""
    if not entries.frame.repeats:
        return replace(entries.by_entry(), columns=[cells])
    repeats = Counter(entries.frame.keys)
    return entries.by_row([[math.fsum(cells[row]) / repeats[entries.keys[row.start]] for row in entries.rows()]])


def separate_repeats(entries: ScoredEntries) -> Observations:
    """Keep each repeat, with its row as a cluster, since an average would hide the extremes.

    Declared truth values have no spread but that of the rows' pass rates, so those are averaged.
    """
    rows = averaged_repeats(entries)
    column = entries.aggregate.columns[0]
    if not entries.frame.repeats or (column.kind in ("truth", "share") and not column.seen):
        return rows
    return replace(entries.by_entry(), clustered=True, row_averages=rows)


def weighted_repeats(entries: ScoredEntries) -> Observations:
    """Give each of a row's r repeats the weight 1/r. This is for labels, which have no average."""
    if not entries.frame.repeats:
        return entries.by_entry()
    repeats = Counter(entries.keys)
    return entries.by_entry([1 / repeats[key] for key in entries.keys])


AVERAGED = Counting(needs=all_columns, observations=averaged_repeats, has_tries=False)
TOTALLED = Counting(needs=all_columns, observations=totalled_repeats, has_tries=False)
COUNTED = Counting(needs=all_columns, observations=counted_repeats, has_tries=False)
SEPARATE = Counting(needs=all_columns, observations=separate_repeats, has_tries=False)
WEIGHTED = Counting(needs=all_columns, observations=weighted_repeats, has_tries=False)
