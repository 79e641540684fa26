"""Copies of a metric's frame in which its gaps have given values."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from evaldsl.core.values import Unscored
from evaldsl.records.gaps import Gap, Gaps
from evaldsl.records.tally import Tally
from evaldsl.stats.algebra import parts_of
from evaldsl.stats.formula import Cell, Frame, field_column
from evaldsl.stats.metric import Metric


@dataclass(frozen=True)
class Prediction:
    """A worst value that depends on the row's cell in another column."""

    truth: str
    of: Callable[[Cell], Cell]


Worst: TypeAlias = Mapping[str, float | Prediction]  # by column


@dataclass(frozen=True)
class Filler:
    metric: Metric

    @cached_property
    def _wheres(self) -> set[str]:
        return {part.where for part in parts_of(self.metric.formula).values() if part.where}

    @cached_property
    def label_columns(self) -> dict[str, str]:
        """For each corrected mean, its column of people's labels and that of the judge's values."""
        parts = parts_of(self.metric.formula).values()
        return {part.columns[1].name: part.columns[0].name for part in parts if part.function == "corrected"}

    def filled(self, tally: Tally, all_gaps: Iterable[Gaps], values: Worst) -> Frame:
        """A copy of the metric's part of the frame, in which these gaps have these values."""
        prefixes = tuple(field_column(name, "") for name in self.metric.columns)
        needed = {*self.metric.columns, *self.metric.by}
        names = [name for name in tally.frame.columns if name in needed or name.startswith(prefixes)]
        frame = replace(tally.frame, columns={name: list(tally.frame.columns[name]) for name in names})
        for gaps in all_gaps:
            for entry in gaps.entries:
                if gaps.kind is not Gap.UNLABELLED:
                    is_doubted = any(entry in tally.gaps.get(where, ()) for where in self._wheres)
                    self.fill(frame, entry, values, includes_row=is_doubted or gaps.kind is Gap.ROWS_SKIPPED)
                    continue
                for labels, judged in self.label_columns.items():
                    frame.columns[labels][entry] = values[judged]
        return frame

    def fill(self, frame: Frame, entry: int, values: Worst, includes_row: bool) -> None:
        """With `includes_row`, the entry counts even if a `where` left it out."""
        score = values.get(self.metric.columns[0])
        for name, cells in frame.columns.items():
            has_failed = isinstance(cells[entry], Unscored)
            if name in values:
                cells[entry] = _cell_for(values[name], frame, entry)
            elif name in self._wheres:
                cells[entry] = includes_row or has_failed or cells[entry]
            elif name in self.label_columns:
                cells[entry] = None if has_failed else cells[entry]
            elif name not in (*self.metric.columns, *self.metric.by) and cells[entry] is not None:
                cells[entry] = score  # one field or check of it

    def with_rows(self, frame: Frame, keys: Sequence[str], values: Worst, source: Frame | None) -> Frame:
        """The frame after further rows that have these values. `source` may know their slices and clusters.

        They come first, since an interval that allows for an early stop never widens again.
        """
        if not keys:
            return frame
        repeats = range(1, max(frame.repeats or [1]) + 1)
        added = [key for key in keys for _ in repeats]
        places = {key: entry for entry, key in enumerate(source.keys)} if source else {}

        truths = [value.truth for value in values.values() if isinstance(value, Prediction)]

        def cell_of(name: str, key: str) -> Cell:
            known = source if key in places else None
            if name in values:
                return _cell_for(values[name], known, places.get(key, 0))
            if known and name in (*self.metric.by, *truths):
                return known.columns[name][places[key]]
            return True if name in self._wheres else None

        def cluster_of(key: str) -> str:
            return source.clusters[places[key]] if source and source.clusters and key in places else key

        return Frame(
            added + frame.keys,
            frame.repeats and [*repeats] * len(keys) + frame.repeats,
            frame.clusters and [*map(cluster_of, added), *frame.clusters],
            {name: [cell_of(name, key) for key in added] + cells for name, cells in frame.columns.items()},
            frame.stopping,
        )


def _cell_for(worst: float | Prediction, frame: Frame | None, entry: int) -> Cell:
    """A row without a true value stays out of the figure."""
    if not isinstance(worst, Prediction):
        return worst
    truth = frame.columns[worst.truth][entry] if frame else None
    return worst.of(truth) if isinstance(truth, str | int | float) else None
