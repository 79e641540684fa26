"""The gaps behind a figure, and what the figure would be with each of them at its worst value."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from evaldsl.analysis.filling import Filler, Gaps, InputEdit, Prediction, Worst
from evaldsl.analysis.lost_rows import LostRows, presumed_rows
from evaldsl.analysis.partners import Partner
from evaldsl.analysis.tally import Tally
from evaldsl.core.values import Unscored
from evaldsl.records.gaps import Gap
from evaldsl.stats import attach_change, estimate
from evaldsl.stats.algebra import slopes_of
from evaldsl.stats.catalog import definition_of
from evaldsl.stats.figures import Figure
from evaldsl.stats.formula import Aggregate, Frame, parts_of
from evaldsl.stats.frames import declared
from evaldsl.stats.metric import Metric
from evaldsl.stats.shares import NO_LABEL, label_formulas, label_in

LOSSES = (Gap.ROWS_REMOVED, Gap.ROWS_SKIPPED, Gap.INPUT_EDITED)


def keys_of(all_gaps: Iterable[Gaps]) -> set[str]:
    """The rows that have any of these gaps."""
    keys: set[str] = set()
    for gaps in all_gaps:
        keys.update(gaps.keys)
    return keys


def _ties_in(tally: Tally, column: str) -> list[int]:
    """The entries on which a column read a label that the raters are tied on."""
    return [entry for entry, kind in tally.gaps.get(column, {}).items() if kind is Gap.DISPUTED]


@dataclass(frozen=True)
class Evidence:
    """One target's results for one metric."""

    eval_name: str
    metric: Metric
    scores: Collection[str]  # the names of the eval's scores
    tally: Tally
    partner: Partner | None
    accepted: Collection[str] = ()  # ids
    input_edits: Sequence[InputEdit] = ()
    unlabelled: Mapping[str, Collection[str]] = field(default_factory=dict)  # by score, sampled rows without a label
    label_readers: Collection[str] = ()  # the eval's columns that read `labelled`
    noisy: int = 0  # the target's figures that have gained rows
    slice: str | None = None  # the one that a requirement reads

    @cached_property
    def gaps(self) -> list[Gaps]:
        found = list(self._own_gaps(self.tally, self._unlabelled_keys))
        if self.partner:
            found += self.lost.skipped(self._subject, self.noisy, explained=keys_of(found))
            if failed := self._not_rescored(self.partner):
                found.append(Gaps(Gap.NOT_RESCORED, self._subject, failed))
            found += self.lost.removed()
        return [*found, *self.lost.edited(self.input_edits, self.accepted)]

    @cached_property
    def lost(self) -> LostRows:
        return LostRows(self.eval_name, self.metric, self.tally, self.partner)

    @property
    def open_gaps(self) -> list[Gaps]:
        """The gaps that the spec does not accept."""
        return [gaps for gaps in self.gaps if gaps.id not in self.accepted]

    def worst_values(self, sign: int) -> Worst | None:
        """By column, the value that moves the figure furthest against `sign`. None if there is no such value."""
        if any(map(self._lacks_labels, self.metric.by)):  # such a row may be in any slice
            return None
        frames = [self.tally.frame]
        if self.partner:
            frames.append(self.partner.frame)
        if self.metric.is_share:
            return self._worst_label(frames, sign)
        formula = declared(self.metric.formula, *frames)
        if isinstance(formula, Aggregate) and definition_of(formula).is_prediction:
            return self._worst_predictions(formula, frames, sign)
        slopes = slopes_of(formula)
        if slopes is None:
            return None
        values = {}
        for column, slope in slopes.items():
            value = column.end(-slope * sign)
            if value is None:
                return None
            values[column.name] = value
        return values

    def _worst_label(self, frames: Sequence[Frame], sign: int) -> Worst | None:
        """A label's share is highest if each gap has that label, and lowest if none has."""
        if self.slice is None:
            return None
        column = self.metric.columns[0]
        if sign > 0:
            return {column: NO_LABEL}
        label = label_in(self.slice, label_formulas(self.metric.formula, *frames), bool(self.metric.by))
        return {column: label} if label else None

    def _worst_predictions(self, aggregate: Aggregate, frames: Sequence[Frame], sign: int) -> Worst | None:
        """The worst values of a figure of how well two columns agree. None if a gap's row lacks its true value too."""
        from evaldsl.stats.predictions import extreme_prediction

        predicted, truth = aggregate.columns
        if predicted.name == truth.name:
            return None
        if self._has_gaps(truth.name) and not self._has_gaps(predicted.name):
            predicted, truth = truth, predicted
        if self._lacks_labels(truth.name):
            return None
        truths = self.tally.frame.columns[truth.name]
        for gaps in self.open_gaps:
            if any(isinstance(truths[entry], Unscored) for entry in gaps.entries):
                return None
        extreme = extreme_prediction(aggregate, predicted, truth, frames, is_wrong=sign > 0)
        if extreme is None:
            return None
        return {predicted.name: Prediction(truth.name, extreme)}

    def _has_gaps(self, column: str) -> bool:
        return bool(self.tally.gaps.get(column)) or self.tally.has_failures(column) or self._lacks_labels(column)

    def _lacks_labels(self, column: str) -> bool:
        """Whether a column read a label that the raters are tied on, or that the sample should have."""
        return bool(_ties_in(self.tally, column) or (column in self.label_readers and self._unlabelled_keys))

    @cached_property
    def _unlabelled_keys(self) -> set[str]:
        """The sampled rows that lack a label which the figure may read."""
        if not self._filler.label_readers and set(self.metric.by).isdisjoint(self.label_readers):
            return set()
        if self._subject in self.scores and self._subject not in self.label_readers:
            return set(self.unlabelled.get(self._subject, ()))
        return set().union(*self.unlabelled.values())

    def harmful_gaps(self, sign: int) -> list[Gaps]:
        """The open gaps that do not have the worst value already."""
        worst = self.worst_values(sign)

        def is_at_worst(gaps: Gaps) -> bool:
            if gaps.kind in (*LOSSES, Gap.UNLABELLED, Gap.DISPUTED, Gap.NOT_RESCORED) or not worst:
                return False
            for name in self.metric.columns:
                cells = self.tally.frame.columns[name]
                if any(cells[entry] != worst.get(name, True) for entry in gaps.entries):
                    return False
            return True

        return [gaps for gaps in self.open_gaps if not is_at_worst(gaps)]

    def frame_at_worst(self, sign: int, entries: Collection[int]) -> Frame | None:
        """The frame with its open gaps at their worst. None if these entries have none, or there is no such value."""
        wanted = set(entries)
        worst = self.worst_values(sign)
        if worst is None or all(wanted.isdisjoint(gaps.entries) for gaps in self.open_gaps):
            return None
        return self._filler.filled(self.tally, self.open_gaps, worst)

    def worst_case(self, sign: int, reference: Frame | None = None) -> Figure:
        """The figure and its change, with every open gap at its worst on both sides. There must be worst values.

        `reference` is what to measure the change from, where that is not the partner.
        """
        worst = self.worst_values(sign)
        assert worst is not None
        removed: list[str] = []
        for gaps in self.open_gaps:
            if gaps.kind is Gap.ROWS_REMOVED:
                removed += gaps.keys
        source = self.partner.frame if self.partner else None
        ours = self._filler.filled(self.tally, self.open_gaps, worst)
        self._put_in_slices(ours)
        added = {key: key for key in removed} | presumed_rows(self.open_gaps)
        ours = self._filler.with_rows(ours, added, worst, source)
        if reference is None and self.partner:
            reference = self._worst_of_partner(self.partner, worst, sign, removed)
        figure = estimate(self.metric.formula, ours, self.metric.by)
        if reference:
            attach_change(figure, self.metric.formula, ours, reference, self.metric.by)
        return figure

    def _put_in_slices(self, frame: Frame) -> None:
        """Put each gap whose `by` failed in the slice that the partner has it in, or else in the one that is read."""
        parts = len(self.metric.by) + self.metric.is_share  # a share's label comes last
        named = self.slice.split(" / ", parts - 1) if self.slice else []
        for place, name in enumerate(self.metric.by):
            if not self.tally.has_failures(name):
                continue
            cells = frame.columns[name]
            theirs = {}
            if self.partner:
                theirs = dict(zip(self.partner.frame.keys, self.partner.frame.columns[name], strict=True))
            for entry in chain.from_iterable(gaps.entries for gaps in self.open_gaps):
                if not isinstance(cells[entry], Unscored):
                    continue
                cells[entry] = theirs.get(frame.keys[entry], cells[entry])
                if isinstance(cells[entry], Unscored) and place < len(named):
                    cells[entry] = named[place]

    def _worst_of_partner(self, partner: Partner, worst: Worst, sign: int, removed: list[str]) -> Frame:
        """The partner's frame with its gaps filled. A row that it once scored, and now cannot, is at its best."""
        own_gaps = [gaps for gaps in self._own_gaps(partner.tally) if gaps.id not in self.accepted]
        frame = self._filler.filled(partner.tally, own_gaps, worst)
        best = self.worst_values(-sign) or worst
        lost = keys_of(self.open_gaps).intersection(self.lost.scored_before or ())
        if lost:
            lost -= partner.tally.scored_keys(self.metric)
        for entry, key in enumerate(frame.keys):
            if key in lost:
                self._filler.fill(frame, entry, best, includes_row=True)
        present = set(frame.keys)
        return self._filler.with_rows(frame, {key: key for key in removed if key not in present}, best, None)

    @cached_property
    def _filler(self) -> Filler:
        return Filler(self.metric, self.label_readers)

    @cached_property
    def _subject(self) -> str:
        """The name in its gaps' ids: that of the score that the metric sums up, or else its own."""
        return next((column for column in self.metric.columns if column in self.scores), self.metric.name)

    def _own_gaps(self, tally: Tally, unlabelled: Collection[str] = ()) -> Iterator[Gaps]:
        frame = tally.frame
        entries: defaultdict[Gap, set[int]] = defaultdict(set)
        for name in self.metric.columns:
            if tally.has_failures(name):
                cells = frame.columns[name]
                entries[Gap.FAILURE].update(entry for entry, cell in enumerate(cells) if isinstance(cell, Unscored))
            for entry, kind in tally.gaps.get(name, {}).items():
                entries[kind].add(entry)
        for name in self.metric.by:
            entries[Gap.DISPUTED].update(_ties_in(tally, name))
        if self.metric.reads_output:
            first = frame.columns[self.metric.columns[0]]
            entries[Gap.CUT_OFF] = {entry for entry in tally.cut_off if first[entry] is not None}
        if unlabelled:
            entries[Gap.UNLABELLED] = {entry for entry, key in enumerate(frame.keys) if key in unlabelled}
        for kind, own in entries.items():
            counted = [entry for entry in sorted(own) if not self._is_left_out(tally, entry)]
            if counted:
                yield Gaps(kind, self._subject, {frame.keys[entry] for entry in counted}, counted)

    def _is_left_out(self, tally: Tally, entry: int) -> bool:
        """Whether a `where` that is itself sound leaves the entry out of every part of the formula."""
        for part in parts_of(self.metric.formula).values():
            if not part.where or tally.frame.columns[part.where][entry] or entry in tally.gaps.get(part.where, ()):
                return False
            if part.where in self.label_readers and tally.frame.keys[entry] in self._unlabelled_keys:
                return False
        return True

    def _not_rescored(self, partner: Partner) -> set[str]:
        """The rows that both runs scored, but on whose earlier output today's score gives nothing."""
        if partner.tally is partner.original or not self.lost.scored_before:
            return set()
        lacking = keys_of(self._own_gaps(partner.tally)) & self.lost.scored_before
        if not lacking:
            return lacking
        return (lacking - partner.tally.scored_keys(self.metric)) & self.tally.scored_keys(self.metric)
