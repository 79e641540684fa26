"""A figure's gaps, and copies of its frame in which they have given values."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from evaldsl.analysis.tally import Tally
from evaldsl.core.values import Unscored
from evaldsl.records.gaps import Gap
from evaldsl.stats.catalog import definition_of
from evaldsl.stats.formula import Aggregate, Cell, Column, Frame, field_column, parts_of
from evaldsl.stats.metric import Metric

FILES = "files"  # the name of all the files and folders that a target gets, as one input
_MAY_BE_LEFT_OUT = (Gap.ROWS_SKIPPED, Gap.INPUT_EDITED)  # the gaps that may be why a `where` leaves out their row


@dataclass(frozen=True)
class InputEdit:
    """The rows on which one of a target's inputs is no longer what an earlier run gave it."""

    name: str  # a column, or FILES
    is_new: bool  # whether that run's dataset lacked the column
    since: str  # the label of that run
    keys: Collection[str]
    digest: str  # of the rows and their new inputs


@dataclass(frozen=True)
class Gaps:
    """A figure's gaps of one kind."""

    kind: Gap
    subject: str  # of their id: a score, or the hash of a loss
    keys: Collection[str]
    entries: Collection[int] = ()  # of the frame. Gaps of the earlier run's rows have none.
    figure: str | None = None  # where the subject does not name it
    edit: InputEdit | None = None
    presumed: int = 0  # further rows that stand for the same share of losses among those that the earlier run lacks

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.subject}"


@dataclass(frozen=True)
class Prediction:
    """A worst value that depends on the row's cell in another column."""

    truth: str
    of: Callable[[Cell], Cell]

    def given(self, truth: Cell) -> Cell:
        """The prediction for a row. One without a true value stays out of the figure."""
        if not isinstance(truth, str | int | float):
            return None
        return self.of(truth)


Worst: TypeAlias = Mapping[str, float | str | Prediction]  # by column


@dataclass(frozen=True)
class Filler:
    metric: Metric
    reading_labels: Collection[str] = ()  # the eval's columns that read `labelled`

    @cached_property
    def label_readers(self) -> set[str]:
        """The figure's columns that rest on people's labels."""
        return set(self.metric.columns).intersection(self.reading_labels).union(self.label_columns)

    @cached_property
    def _wheres(self) -> set[str]:
        return {part.where for part in parts_of(self.metric.formula).values() if part.where}

    @cached_property
    def label_columns(self) -> dict[str, str]:
        """For each column of people's labels, that of the judge's values."""
        columns = {}
        for part in parts_of(self.metric.formula).values():
            if definition_of(part).has_human_labels:
                judged, human = part.columns
                columns[human.name] = judged.name
        return columns

    def filled(self, tally: Tally, all_gaps: Iterable[Gaps], values: Worst) -> Frame:
        """A copy of the metric's part of the frame, in which these gaps have these values."""
        prefixes = tuple(field_column(name, "") for name in self.metric.columns)
        needed = {*self.metric.columns, *self.metric.by}
        names = [name for name in tally.frame.columns if name in needed or name.startswith(prefixes)]
        frame = replace(tally.frame, columns={name: list(tally.frame.columns[name]) for name in names})
        for gaps in all_gaps:
            for entry in gaps.entries:
                is_doubted = any(entry in tally.gaps.get(where, ()) for where in self._wheres)
                if gaps.kind is Gap.UNLABELLED:
                    is_doubted = not self._wheres.isdisjoint(self.label_readers)
                    self._fill_labels(frame, entry, values, self.label_readers, is_doubted)
                elif gaps.kind is Gap.DISPUTED:
                    tied = {name for name in self.metric.columns if entry in tally.gaps.get(name, ())}
                    self._fill_labels(frame, entry, values, tied, is_doubted)
                else:
                    self.fill(frame, entry, values, includes_row=is_doubted or gaps.kind in _MAY_BE_LEFT_OUT)
        return frame

    def _fill_labels(self, frame: Frame, entry: int, values: Worst, lacking: set[str], is_doubted: bool) -> None:
        """Fill the columns that lack a label. The judge's value stays, as lowering it would raise a corrected mean."""
        own = {name: value for name, value in values.items() if name in lacking or is_doubted}
        for labels, judged in self.label_columns.items():
            if labels in lacking:
                own[labels] = values[judged]
                if judged not in lacking:
                    own.pop(judged, None)
        self.fill(frame, entry, own, includes_row=is_doubted)

    def fill(self, frame: Frame, entry: int, values: Worst, includes_row: bool) -> None:
        """Give one entry these values. With `includes_row`, it counts even if a `where` left it out."""
        score = values.get(self.metric.columns[0])
        # A row that was left out may have had any tag.
        has_any_tag = bool(self._checklist_column) and frame.columns[self.metric.columns[0]][entry] is None
        for name, cells in frame.columns.items():
            has_failed = isinstance(cells[entry], Unscored)
            value = values.get(name)
            if isinstance(value, Prediction):
                cells[entry] = value.given(frame.columns[value.truth][entry])
            elif name in values:
                cells[entry] = value
            elif name in self._wheres:
                if includes_row or has_failed:
                    cells[entry] = True
            elif name in self.label_columns:
                if has_failed:
                    cells[entry] = None
            elif name not in (*self.metric.columns, *self.metric.by) and (cells[entry] is not None or has_any_tag):
                cells[entry] = self._of_field(name, score)

    @cached_property
    def _checklist_column(self) -> Column | None:
        formula = self.metric.formula
        if isinstance(formula, Aggregate) and self.metric.is_plain_mean and formula.columns[0].checklist:
            return formula.columns[0]
        return None

    def _of_field(self, name: str, score: Cell) -> Cell:
        """The value of one field, check or tag where the score is at an end. Each tag has a lowest of its own."""
        whole = self._checklist_column
        if whole is None or score != whole.low:
            return score
        return whole.of_field(name.removeprefix(field_column(whole.name, ""))).low

    def with_rows(self, frame: Frame, keys: Mapping[str, str], values: Worst, source: Frame | None) -> Frame:
        """The frame after further rows that have these values. Each key maps to the row of `source` that it is like.

        They come first, since an interval that allows for an early stop never widens again.
        """
        if not keys:
            return frame
        repeats = range(1, max(frame.repeats or [1]) + 1)
        added = []
        for key in keys:
            added += [key] * len(repeats)
        known = _KnownRows(source)
        extended = replace(frame, keys=added + frame.keys, columns={})
        for name, cells in frame.columns.items():
            extended.columns[name] = [self._added_cell(name, keys[key], values, known) for key in added] + cells
        if frame.repeats:
            extended.repeats = [*repeats] * len(keys) + frame.repeats
        if frame.clusters:
            extended.clusters = [*map(known.cluster, added), *frame.clusters]
        return extended

    def _added_cell(self, name: str, key: str, values: Worst, known: "_KnownRows") -> Cell:
        if name in values:
            value = values[name]
            if isinstance(value, Prediction):
                return value.given(known.cell(value.truth, key))
            return value
        is_truth = any(isinstance(value, Prediction) and value.truth == name for value in values.values())
        if known.has(key) and (name in self.metric.by or is_truth):
            return known.cell(name, key)
        if name in self._wheres:
            return True
        if name not in self.metric.columns and known.cell(name, key) is not None:
            return self._of_field(name, values.get(self.metric.columns[0]))
        return None


class _KnownRows:
    """What another frame, if there is one, knows about the rows that are added."""

    def __init__(self, source: Frame | None) -> None:
        self._source = source or Frame()
        self._entries = {key: entry for entry, key in enumerate(self._source.keys)}

    def has(self, key: str) -> bool:
        return key in self._entries

    def cell(self, column: str, key: str) -> Cell:
        if key not in self._entries or column not in self._source.columns:
            return None
        return self._source.columns[column][self._entries[key]]

    def cluster(self, key: str) -> str:
        if self._source.clusters and key in self._entries:
            return self._source.clusters[self._entries[key]]
        return key
