"""A slice of a total as a `where`, for which the entries outside it are zeros.

A mean needs only the entries in its slice. A total needs the others too where the output decides the slice, as in
`count() by output`: a row may be in it on only one side of a change, or with only some of its repeats.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice

from evaldsl.core.values import Unscored
from evaldsl.stats.algebra import has_total
from evaldsl.stats.formula import Aggregate, Arithmetic, Cell, Formula, Frame, parts_of
from evaldsl.stats.frames import aligned, entries_by_key, narrowed, slice_key, slices_of, take

# For each row of a slice, how many others a change takes as zeros. More would hardly widen its interval, and to take
# all of them for each of many slices would need quadratic time.
_ZEROS_PER_ROW = 20


class SliceConditions:
    """One side's slices. `formula` has a slice as its `where`, and `frame_of` gives the frame for that."""

    def __init__(self, formula: Formula, frame: Frame, by: Sequence[str]) -> None:
        self.formula = _with_slice_condition(formula)
        self._original = formula
        self._frame = frame
        self._by = by

    @cached_property
    def _rows(self) -> dict[str, list[int]]:
        return entries_by_key(self._frame)

    def divides_a_row(self, members: Collection[int]) -> bool:
        """Whether a total's slice has only some of a row's repeats."""
        if not (self._frame.repeats and has_total(self._original)):
            return False
        return len(self.whole_rows(members)) > len(members)

    def whole_rows(self, members: Collection[int], others_per_row: int = 0) -> list[int]:
        """All the entries of these entries' rows, and of some other rows."""
        keys = {self._frame.keys[entry] for entry in members}
        others = islice((key for key in self._rows if key not in keys), others_per_row * len(keys))
        return sorted(chain.from_iterable(self._rows[key] for key in (*keys, *others)))

    def frame_of(self, members: Collection[int], entries: list[int]) -> Frame:
        """The frame of these entries, of which the `members` are in the slice."""
        members = set(members)
        columns = self._frame.columns
        part = take(narrowed(self._frame, self._original), entries)
        for aggregate in parts_of(self._original).values():
            tests: list[Cell] = []
            for entry in entries:
                if entry in members:
                    tests.append(columns[aggregate.where][entry] if aggregate.where else True)
                else:  # where `by` failed, nobody knows that the entry is not in the slice
                    cells = (columns[name][entry] for name in self._by)
                    tests.append(next((cell for cell in cells if isinstance(cell, Unscored)), False))
            part.columns[_condition_column(aggregate)] = tests
        return part


def paired_slices(
    formula: Formula, frame: Frame, baseline: Frame, by: Sequence[str]
) -> Iterator[tuple[str, Formula, Frame, Frame]]:
    """Yield the name of each slice whose change needs a condition, the formula with that, and each side's frame."""
    after, before, _ = aligned(frame, baseline)
    if not after.repeats and all(after.columns[name] == before.columns[name] for name in by):
        return
    ours, theirs = SliceConditions(formula, after, by), SliceConditions(formula, before, by)
    earlier_slices = slices_of(before, by)
    our_slices = {slice_key(name): set(entries) for name, entries in slices_of(after, by).items()}
    their_slices = {slice_key(name): set(entries) for name, entries in earlier_slices.items()}
    names = {slice_key(name): name for name in (*earlier_slices, *slices_of(frame, by))}
    for key, name in names.items():
        our_members, their_members = our_slices.get(key, set()), their_slices.get(key, set())
        if our_members != their_members or ours.divides_a_row(our_members):
            entries = ours.whole_rows(our_members | their_members, _ZEROS_PER_ROW)
            yield name, ours.formula, ours.frame_of(our_members, entries), theirs.frame_of(their_members, entries)


def _condition_column(part: Aggregate) -> str:
    """The column of a part's own `where`, joined with the slice's. No expression has such a name."""
    return f"\0{part.where or ''}"


def _with_slice_condition(formula: Formula) -> Formula:
    if isinstance(formula, Arithmetic):
        return replace(formula, left=_with_slice_condition(formula.left), right=_with_slice_condition(formula.right))
    if isinstance(formula, Aggregate):
        return replace(formula, where=_condition_column(formula))
    return formula
