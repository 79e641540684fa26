"""The slices of a total, where two sides have different rows in them, as with `count() by output`.

A mean is compared on the rows that both sides have in a slice. A total is not: a row that joins the slice adds to it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice

from evaldsl.core.values import Unscored
from evaldsl.stats.formula import Aggregate, Arithmetic, Cell, Formula, Frame, parts_of
from evaldsl.stats.frames import aligned, narrowed, slice_key, slices_of, take

# For each row of a slice, how many others are taken as zeros. More would hardly widen its interval, and to take all of
# them for each of many slices would need quadratic time.
_ZEROS_PER_ROW = 20


def slices_as_conditions(
    formula: Formula, frame: Frame, baseline: Frame, by: Sequence[str]
) -> Iterator[tuple[str, Formula, Frame, Frame]]:
    """Yield the name of each such slice, a formula that has it as a `where`, and each side's frame for that."""
    ours, theirs, _ = aligned(frame, baseline)
    if all(ours.columns[name] == theirs.columns[name] for name in by):
        return
    our_slices = {slice_key(name): set(entries) for name, entries in slices_of(ours, by).items()}
    their_slices = {slice_key(name): set(entries) for name, entries in slices_of(theirs, by).items()}
    names = {slice_key(name): name for name in (*slices_of(theirs, by), *slices_of(frame, by))}
    rows = defaultdict[str, list[int]](list)
    for entry, row in enumerate(ours.keys):
        rows[row].append(entry)
    as_where = _with_slice_condition(formula)
    for key, name in names.items():
        our_entries, their_entries = our_slices.get(key, set()), their_slices.get(key, set())
        if our_entries == their_entries:
            continue
        entries = _with_zeros({ours.keys[entry] for entry in our_entries | their_entries}, rows)
        our_part = _part_of(formula, ours, by, entries, our_entries)
        yield name, as_where, our_part, _part_of(formula, theirs, by, entries, their_entries)


def _with_zeros(keys: set[str], rows: Mapping[str, list[int]]) -> list[int]:
    """The entries of these rows, and of some others."""
    others = islice((key for key in rows if key not in keys), _ZEROS_PER_ROW * len(keys))
    return sorted(chain.from_iterable(rows[key] for key in (*keys, *others)))


def _condition_column(part: Aggregate) -> str:
    """The column of a part's own `where`, joined with the slice's. No expression has such a name."""
    return f"\0{part.where or ''}"


def _with_slice_condition(formula: Formula) -> Formula:
    if isinstance(formula, Arithmetic):
        return replace(formula, left=_with_slice_condition(formula.left), right=_with_slice_condition(formula.right))
    if isinstance(formula, Aggregate):
        return replace(formula, where=_condition_column(formula))
    return formula


def _part_of(formula: Formula, frame: Frame, by: Sequence[str], entries: list[int], members: set[int]) -> Frame:
    part = take(narrowed(frame, formula), entries)
    for aggregate in parts_of(formula).values():
        tests: list[Cell] = []
        for entry in entries:
            if entry in members:
                tests.append(frame.columns[aggregate.where][entry] if aggregate.where else True)
            else:  # where `by` failed, nobody knows that the row is not in the slice
                cells = (frame.columns[name][entry] for name in by)
                tests.append(next((cell for cell in cells if isinstance(cell, Unscored)), False))
        part.columns[_condition_column(aggregate)] = tests
    return part
