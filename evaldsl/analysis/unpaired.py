"""What a paired change cannot show: the rows that only one side counts in a figure or in a slice.

That happens where the output decides whether a row is scored, or which slice it is in, and where `repeats` rose.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from statistics import fmean

from evaldsl.analysis.lost_rows import is_one_sided
from evaldsl.analysis.regressions import Regressions, comparisons_of, find_regressions
from evaldsl.analysis.shapes import fields_read_by
from evaldsl.analysis.tally import Tally
from evaldsl.analysis.wording import FEW_ROWS
from evaldsl.stats import attach_change, estimate
from evaldsl.stats.algebra import has_total, is_plain_mean
from evaldsl.stats.catalog import user_functions_in
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Formula, Frame
from evaldsl.stats.frames import aligned, declared, entries_by_key, slice_named, slices_of, take
from evaldsl.stats.inference.distributions import NORMAL, Z, t_critical, t_p_value
from evaldsl.stats.metric import Metric
from evaldsl.stats.rowwise import counted_rows, row_values
from evaldsl.stats.selection import states_of_parts
from evaldsl.stats.shares import with_labels
from evaldsl.stats.states import NEEDS_ANY, merged

STRICTNESS = 5  # the test of unpaired rows adds only a fifth to the false alarms of the paired one


@dataclass(frozen=True)
class Sides:
    """One metric of a target and of its partner, on the rows that both ran. Gaps have their own rules."""

    metric: Metric
    tally: Tally
    partner: Tally

    @cached_property
    def _frames(self) -> tuple[Frame, Frame]:
        """Each side's entries of those rows, with all their repeats."""
        keys = set(self.tally.frame.keys).intersection(self.partner.frame.keys)
        keys -= self._gap_keys(self.tally) | self._gap_keys(self.partner)
        return self._part_of(self.tally.frame, keys), self._part_of(self.partner.frame, keys)

    @cached_property
    def _pairs(self) -> tuple[Frame, Frame]:
        ours, theirs, _ = aligned(*self._frames)
        return ours, theirs

    def _part_of(self, frame: Frame, keys: set[str]) -> Frame:
        frame = replace(frame, columns={name: frame.columns[name] for name in (*self.metric.columns, *self.metric.by)})
        if keys.issuperset(frame.keys):
            return frame
        return take(frame, [entry for entry, key in enumerate(frame.keys) if key in keys])

    def _gap_keys(self, tally: Tally) -> set[str]:
        """The rows that lack a value through a gap, and not through a condition."""
        _, keys, _ = counted_rows(self.metric.formula, tally.frame)
        for column in self.metric.columns:
            cells = tally.frame.columns[column]
            keys.update(tally.frame.keys[entry] for entry in tally.gaps.get(column, ()) if cells[entry] is None)
        return keys

    @cached_property
    def unpaired_keys(self) -> set[str]:
        """The rows that only one side scores, that the sides have in different slices, or that have more repeats."""
        if user_functions_in(self.metric.formula):
            return set()
        ours, theirs = self._pairs
        if self._has_more_repeats:
            return set(ours.keys)
        columns: list[tuple[Sequence[object], Sequence[object]]] = []
        if not self.metric.is_total:
            columns.append((self._states(ours), self._states(theirs)))
        columns += [(ours.columns[name], theirs.columns[name]) for name in self.metric.by]
        keys: set[str] = set()
        for our_cells, their_cells in columns:
            if our_cells != their_cells:
                cells = zip(ours.keys, our_cells, their_cells, strict=True)
                keys.update(key for key, our_cell, their_cell in cells if our_cell != their_cell)
        return keys

    @property
    def _has_more_repeats(self) -> bool:
        return len(self._frames[0].keys) > len(self._pairs[0].keys)

    @property
    def differ_in_fields(self) -> bool:
        """Whether a field that the metric reads is empty, or of another type, on some row of only one side."""
        for field in fields_read_by(self.metric):
            theirs = set(zip(self.partner.frame.keys, self.partner.shapes[field], strict=True))
            ours = set(zip(self.tally.frame.keys, self.tally.shapes[field], strict=True))
            if not {key for key, _ in ours - theirs}.isdisjoint(self.partner.frame.keys):
                return True
        return False

    def _states(self, frame: Frame) -> bytes:
        return merged(NEEDS_ANY, states_of_parts(self.metric.formula, frame))

    def losses(self, margin: float | None, tests: int) -> Regressions:
        """The figure and the slices that are clearly or much worse, when each side has all the rows that it counts."""
        if not self.unpaired_keys:
            return Regressions()
        formula = with_labels(self.metric.formula, *self._frames)
        ours, theirs = (estimate(formula, frame, self.metric.by) for frame in self._frames)
        if self._has_more_repeats and has_total(self.metric.formula):
            # A total has no interval of its own, but its change has.
            attach_change(ours, formula, self._frames[0], _with_repeats_of(*self._frames), self.metric.by)
        else:
            attach_difference(ours, theirs, is_exact=not self.metric.has_change_interval)
            self._allow_for_shared_rows(ours)
        comparisons = list(comparisons_of([self.metric], {self.metric.name: ours}, margin, self._frames))
        found = find_regressions(comparisons, STRICTNESS * tests)
        # To rule out a large loss here too would take far more rows, so only one that is seen counts.
        large = [comparison for comparison in found.inconclusive if comparison.loss >= comparison.large_loss > 0]
        return replace(found, inconclusive=large)

    def _allow_for_shared_rows(self, figure: Figure) -> None:
        """Narrow the differences of a mean, where many rows are in it on both sides."""
        formula = declared(self.metric.formula, *self._frames)
        if self.metric.is_share or not is_plain_mean(formula):
            return
        ours, theirs = self._frames
        figure.change = _overlapping_difference(formula, ours, theirs) or figure.change
        their_slices = slices_of(theirs, self.metric.by)
        for name, entries in slices_of(ours, self.metric.by).items():
            part = figure.by.get(name)
            if part and part.n >= FEW_ROWS:
                sides = take(ours, entries), take(theirs, slice_named(their_slices, name) or ())
                part.change = _overlapping_difference(formula, *sides) or part.change

    def with_partners_slices(self, name: str) -> Figure | None:
        """The figure with each row in the slice that the partner has it in.

        None unless clearly more rows left the slice with this name than joined it, or the other way round.
        """
        if not (self.metric.by and self.unpaired_keys):
            return None
        ours, theirs = self._pairs
        our_rows, their_rows = self._rows_in(name, ours), self._rows_in(name, theirs)
        fewer, more = sorted([len(our_rows - their_rows), len(their_rows - our_rows)])
        if not is_one_sided(more, fewer):
            return None
        return self._unmoved

    def emptied_slices(self, margin: float | None, tests: int) -> Regressions:
        """The partner's slices that have no rows now, and whose former rows are clearly worse."""
        if not (self.metric.by and self.unpaired_keys):
            return Regressions()
        ours, theirs = (slices_of(frame, self.metric.by) for frame in self._pairs)
        emptied = [name for name in theirs if slice_named(ours, name) is None]
        if not emptied:
            return Regressions()
        comparisons = comparisons_of([self.metric], {self.metric.name: self._unmoved}, margin, self._pairs)
        found = find_regressions([comparison for comparison in comparisons if comparison.slice in emptied], tests)
        return replace(found, inconclusive=[])

    @cached_property
    def _unmoved(self) -> Figure:
        ours, theirs = self._pairs
        unmoved = replace(ours, columns=ours.columns | {column: theirs.columns[column] for column in self.metric.by})
        figure = estimate(self.metric.formula, unmoved, self.metric.by)
        attach_change(figure, self.metric.formula, unmoved, theirs, self.metric.by)
        return figure

    def _rows_in(self, name: str, frame: Frame) -> Counter[str]:
        """How many repeats of each row are in a slice. The name may go on to one of that slice's labels."""
        slices = slices_of(frame, self.metric.by)
        entries = slice_named(slices, name) or slice_named(slices, name.rpartition(" / ")[0]) or ()
        return Counter(frame.keys[entry] for entry in entries)


def _with_repeats_of(ours: Frame, theirs: Frame) -> Frame:
    """Their frame with an entry for each of ours. A row's repeats are used again in turn."""
    turns = {key: cycle(entries) for key, entries in entries_by_key(theirs).items()}
    return replace(take(theirs, [next(turns[key]) for key in ours.keys]), repeats=ours.repeats)


def attach_difference(ours: Figure, theirs: Figure, is_exact: bool = False) -> None:
    """Give a figure and its slices their changes from another, which need not have the same rows.

    `is_exact` is for a `min` or a `max`, whose change has no interval.
    """
    ours.change = _difference(ours, theirs, is_exact)
    for name, part in ours.by.items():
        part.change = _difference(part, slice_named(theirs.by, name) or Figure(), is_exact)


def _difference(ours: Figure, theirs: Figure, is_exact: bool) -> Change | None:
    """The difference of two figures, as if they were independent (Newcombe). Shared rows only make that cautious."""
    if ours.value is None or theirs.value is None:
        return None
    value = ours.value - theirs.value
    our_below, our_above = _reaches(ours, ours.value)
    their_below, their_above = _reaches(theirs, theirs.value)
    below, above = math.hypot(our_below, their_above), math.hypot(our_above, their_below)
    reach = below if value > 0 else above
    if reach:
        p = 2 * NORMAL.cdf(-Z * abs(value) / reach)
    elif value and (is_exact or None not in (ours.low, ours.high, theirs.low, theirs.high)):
        p = 0  # tied values can leave a percentile's interval no width
    else:
        return None
    return Change(value, value - below, value + above, p, p, n=min(ours.n, theirs.n))


def _overlapping_difference(formula: Formula, ours: Frame, theirs: Frame) -> Change | None:
    """The difference of two means, with its standard error by the delta method. None unless they share many units.

    A row that has the same value on both sides then adds almost nothing to the error.
    """
    means = []
    units = []
    deviations = defaultdict[str, float](float)
    for sign, frame in ((1, ours), (-1, theirs)):
        values = row_values(formula, frame)
        if not values:
            return None
        unit_of = dict(zip(frame.keys, frame.clusters or frame.keys, strict=True))
        means.append(fmean(values.values()))
        units.append({unit_of[key] for key in values})
        for key, value in values.items():
            deviations[unit_of[key]] += sign * (value - means[-1]) / len(values)
    shared = len(units[0] & units[1])
    error = math.hypot(*deviations.values())
    if shared < FEW_ROWS or not error:
        return None
    value = means[0] - means[1]
    reach, p = t_critical(shared - 1) * error, t_p_value(value / error, shared - 1)
    return Change(value, value - reach, value + reach, p, p, n=min(map(len, units)))


def _reaches(figure: Figure, value: float) -> tuple[float, float]:
    """How far its interval goes below its value and above it. Values that never vary give no interval."""
    if figure.low is None or figure.high is None:
        return 0, 0
    return value - figure.low, figure.high - value
