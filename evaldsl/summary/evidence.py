"""The gaps behind a figure, and what the figure would be with each of them at its worst value."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from evaldsl.comparison.pair import Partner
from evaldsl.results.gaps import Gap
from evaldsl.results.notices import hash_of_loss
from evaldsl.results.tally import Tally
from evaldsl.stats import attach_change, estimate
from evaldsl.stats.algebra import parts_of, slopes_of
from evaldsl.stats.distributions import ALPHA
from evaldsl.stats.figures import Figure
from evaldsl.stats.formula import Cell, Frame, field_column
from evaldsl.stats.frames import declared
from evaldsl.stats.intervals import sign_test
from evaldsl.stats.metric import Metric
from evaldsl.values import Unscored

LOSSES = (Gap.ROWS_REMOVED, Gap.ROWS_SKIPPED)


@dataclass(frozen=True)
class Gaps:
    """A figure's gaps of one kind."""

    kind: Gap
    subject: str  # of their id: a score, or the hash of a loss
    keys: Collection[str]
    entries: Collection[int] = ()  # of the frame. Gaps of the earlier run's rows have none.

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.subject}"


@dataclass(frozen=True)
class Evidence:
    """One target's results for one metric."""

    eval_name: str
    metric: Metric
    scores: Collection[str]  # the names of the eval's scores
    tally: Tally
    partner: Partner | None
    accepted: Collection[str] = ()  # ids
    unlabelled: Mapping[str, Collection[str]] = field(default_factory=dict)  # by score, sampled rows without a label

    @cached_property
    def gaps(self) -> list[Gaps]:
        found = list(self._own_gaps(self.tally, self.unlabelled.get(self._subject, ())))
        explained = {key for gaps in found for key in gaps.keys}
        if skipped := self._newly_skipped(explained):
            entries = [entry for entry, key in enumerate(self.tally.frame.keys) if key in skipped]
            found.append(Gaps(Gap.ROWS_SKIPPED, hash_of_loss(self.eval_name, sorted(skipped)), skipped, entries))
        if self.partner and (failed := self._not_rescored(self.partner)):
            found.append(Gaps(Gap.NOT_RESCORED, self._subject, failed))
        if self.partner and (removed := self._removed(self.partner)):
            found.append(Gaps(Gap.ROWS_REMOVED, hash_of_loss(self.eval_name, self.partner.removed), removed))
        return found

    @property
    def open_gaps(self) -> list[Gaps]:
        """Those that the spec does not accept."""
        return [gaps for gaps in self.gaps if gaps.id not in self.accepted]

    def worst_values(self, sign: int) -> dict[str, float] | None:
        """By column, the value that moves the figure furthest against `sign`. None if there is no such value."""
        frames = [self.tally.frame, *([self.partner.tally.frame] if self.partner else [])]
        slopes = slopes_of(declared(self.metric.formula, *frames))
        if slopes is None:
            return None
        values = {}
        for column, slope in slopes.items():
            if (value := column.end(-slope * sign)) is None:
                return None
            values[column.name] = value
        return values

    def harmful_gaps(self, sign: int) -> list[Gaps]:
        """The open gaps that do not have the worst value already."""
        worst, columns = self.worst_values(sign) or {}, self.tally.frame.columns

        def is_at_worst(gaps: Gaps) -> bool:
            if gaps.kind in (*LOSSES, Gap.UNLABELLED, Gap.NOT_RESCORED) or not worst:
                return False
            names = self.metric.columns
            return all(columns[name][entry] == worst.get(name, True) for name in names for entry in gaps.entries)

        return [gaps for gaps in self.open_gaps if not is_at_worst(gaps)]

    def worst_case(self, sign: int, reference: Frame | None = None) -> Figure:
        """The figure and its change, with every open gap at its worst on both sides. There must be worst values.

        `reference` is what to measure the change from, where that is not the partner.
        """
        worst = self.worst_values(sign)
        assert worst is not None
        removed = [key for gaps in self.open_gaps if gaps.kind is Gap.ROWS_REMOVED for key in gaps.keys]
        source = self.partner.tally.frame if self.partner else None
        ours = self._with_rows(self._filled(self.tally, self.open_gaps, worst), removed, worst, source)
        if reference is None and self.partner:
            reference = self._worst_of_partner(self.partner, worst, sign, removed)
        figure = estimate(self.metric.formula, ours, self.metric.by)
        if reference:
            attach_change(figure, self.metric.formula, ours, reference, self.metric.by)
        return figure

    def _worst_of_partner(self, partner: Partner, worst: Mapping[str, float], sign: int, removed: list[str]) -> Frame:
        """A row that it once scored, and now cannot, is taken to have been at its best."""
        own_gaps = [gaps for gaps in self._own_gaps(partner.tally) if gaps.id not in self.accepted]
        frame = self._filled(partner.tally, own_gaps, worst)
        best = self.worst_values(-sign) or worst
        lost = {key for gaps in self.open_gaps for key in gaps.keys} & (self._scored_before or set())
        lost -= partner.tally.scored_keys(self.metric) if lost else set()
        for entry, key in enumerate(frame.keys):
            if key in lost:
                self._fill(frame, entry, best, includes_row=True)
        present = set(frame.keys)
        return self._with_rows(frame, [key for key in removed if key not in present], best, None)

    @cached_property
    def _subject(self) -> str:
        """A metric's gaps are those of the score that it sums up."""
        return next((column for column in self.metric.columns if column in self.scores), self.metric.name)

    @cached_property
    def _wheres(self) -> set[str]:
        return {part.where for part in parts_of(self.metric.formula).values() if part.where}

    @cached_property
    def _label_columns(self) -> dict[str, str]:
        """For each corrected mean, its column of people's labels and that of the judge's values."""
        parts = parts_of(self.metric.formula).values()
        return {part.columns[1].name: part.columns[0].name for part in parts if part.function == "corrected"}

    def _own_gaps(self, tally: Tally, unlabelled: Collection[str] = ()) -> Iterator[Gaps]:
        frame, entries = tally.frame, defaultdict[Gap, set[int]](set)
        for name in self.metric.columns:
            if name in tally.health and tally.health[name].unscored:
                cells = frame.columns[name]
                entries[Gap.FAILURE].update(entry for entry, cell in enumerate(cells) if isinstance(cell, Unscored))
            for entry, kind in tally.gaps.get(name, {}).items():
                entries[kind].add(entry)
        if self.metric.reads_output:
            first = frame.columns[self.metric.columns[0]]
            entries[Gap.CUT_OFF] = {entry for entry in tally.cut_off if first[entry] is not None}
        if unlabelled and self._label_columns:
            entries[Gap.UNLABELLED] = {entry for entry, key in enumerate(frame.keys) if key in unlabelled}
        for kind, own in entries.items():
            if counted := [entry for entry in sorted(own) if not self._is_left_out(tally, entry)]:
                yield Gaps(kind, self._subject, {frame.keys[entry] for entry in counted}, counted)

    def _is_left_out(self, tally: Tally, entry: int) -> bool:
        """Whether a `where` that is itself sound leaves the entry out of every part of the formula."""
        for part in parts_of(self.metric.formula).values():
            if not part.where or tally.frame.columns[part.where][entry] or entry in tally.gaps.get(part.where, ()):
                return False
        return True

    @cached_property
    def _scored_before(self) -> set[str] | None:
        """The rows that the earlier run scored when it was made. None where that is not known."""
        if not (self.partner and self.partner.original):
            return None
        old = self.partner.definitions.get(self.metric.name)
        return self.partner.original.scored_keys(old) if old else set()

    def _not_rescored(self, partner: Partner) -> set[str]:
        """The rows that both runs scored, but on whose earlier output today's score gives nothing."""
        if partner.tally is partner.original or not self._scored_before:
            return set()
        lacking = {key for gaps in self._own_gaps(partner.tally) for key in gaps.keys} & self._scored_before
        if not lacking:
            return lacking
        return (lacking - partner.tally.scored_keys(self.metric)) & self.tally.scored_keys(self.metric)

    def _removed(self, partner: Partner) -> list[str]:
        """A run of a part of the dataset answers for as large a part of the removed rows."""
        if not partner.removed:
            return []
        removed = [key for key in partner.removed if self._scored_before is None or key in self._scored_before]
        return removed[: math.ceil(len(removed) * self.tally.rows / max(partner.rows, 1))]

    def _newly_skipped(self, explained: set[str]) -> set[str]:
        """The rows that the earlier run scored, and that this one has but leaves out."""
        if self.metric.is_total or not (self.partner and self._scored_before):
            return set()
        scored = self.tally.scored_keys(self.metric)
        skipped = self._scored_before.intersection(self.tally.frame.keys) - scored - explained
        if not skipped:
            return skipped
        # A condition on the output leaves out other rows in each run. That is a loss only if it is one-sided.
        still_scored = self.partner.tally.scored_keys(self.metric)
        by_output = skipped & still_scored
        gained = scored.intersection(self.partner.tally.frame.keys) - still_scored
        if len(by_output) > len(gained) and sign_test(len(gained), len(by_output)) < ALPHA:
            return skipped
        return skipped - by_output

    def _filled(self, tally: Tally, all_gaps: Iterable[Gaps], values: Mapping[str, float]) -> Frame:
        """A copy of the metric's part of the frame, in which these gaps have these values."""
        prefixes = tuple(field_column(name, "") for name in self.metric.columns)
        needed = {*self.metric.columns, *self.metric.by}
        names = [name for name in tally.frame.columns if name in needed or name.startswith(prefixes)]
        frame = replace(tally.frame, columns={name: list(tally.frame.columns[name]) for name in names})
        for gaps in all_gaps:
            for entry in gaps.entries:
                if gaps.kind is not Gap.UNLABELLED:
                    is_doubted = any(entry in tally.gaps.get(where, ()) for where in self._wheres)
                    self._fill(frame, entry, values, includes_row=is_doubted or gaps.kind is Gap.ROWS_SKIPPED)
                    continue
                for labels, judged in self._label_columns.items():
                    frame.columns[labels][entry] = values[judged]
        return frame

    def _fill(self, frame: Frame, entry: int, values: Mapping[str, float], includes_row: bool) -> None:
        """With `includes_row`, the entry counts even if a `where` left it out."""
        for name, cells in frame.columns.items():
            has_failed = isinstance(cells[entry], Unscored)
            if name in values:
                cells[entry] = values[name]
            elif name in self._wheres:
                cells[entry] = includes_row or has_failed or cells[entry]
            elif name in self._label_columns:
                cells[entry] = None if has_failed else cells[entry]
            elif name not in self.metric.by and cells[entry] is not None:  # one field or check of the score
                cells[entry] = values[self.metric.columns[0]]

    def _with_rows(self, frame: Frame, keys: Sequence[str], values: Mapping[str, float], source: Frame | None) -> Frame:
        """The frame after further rows that have these values. `source` may know their slices and clusters.

        They come first, since an interval that allows for an early stop never widens again.
        """
        if not keys:
            return frame
        repeats = range(1, max(frame.repeats or [1]) + 1)
        added = [key for key in keys for _ in repeats]
        places = {key: entry for entry, key in enumerate(source.keys)} if source else {}

        def cell_of(name: str, key: str) -> Cell:
            if name in values:
                return values[name]
            if name in self.metric.by and source and key in places:
                return source.columns[name][places[key]]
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
