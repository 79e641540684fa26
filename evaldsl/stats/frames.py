"""Cutting frames into slices, and lining two of them up."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product, repeat
from typing import TypeVar

from evaldsl.core.values import Unscored, to_text
from evaldsl.stats.formula import Aggregate, Arithmetic, Cell, Column, Formula, Frame, parts_of

T = TypeVar("T")

NO_NAME = "(none)"


def declared(formula: Formula, *frames: Frame) -> Formula:
    """The formula with each open column's kind settled, once for all slices and both sides of a comparison."""
    if isinstance(formula, Arithmetic):
        return replace(formula, left=declared(formula.left, *frames), right=declared(formula.right, *frames))
    if isinstance(formula, Aggregate):
        return replace(formula, columns=tuple(_declared(column, frames) for column in formula.columns))
    return formula


def _declared(column: Column, frames: Sequence[Frame]) -> Column:
    """Settle a column's kind. Zeros and ones are truth values however they are typed, unless declared to be more."""
    if column.kind in ("truth", "share"):
        return replace(column, low=0, high=1)
    may_be_truth = column.kind == "number" and not column.low and column.high in (None, 1)
    if column.seen or not (column.kind == "open" or (may_be_truth and not column.has_penalties)):
        return column
    if _holds_truth_values(column, frames):
        return replace(column, kind="truth", low=0, high=1, seen="zeros and ones")
    cells = chain.from_iterable(frame.columns[column.name] for frame in frames)
    is_fraction = (column.low, column.high) == (0, 1)
    if not is_fraction and any(isinstance(cell, int | float) and not 0 <= cell <= 1 for cell in cells):
        return replace(column, kind="number", seen="beyond 0 to 1")
    return replace(column, kind="number")


def _holds_truth_values(column: Column, frames: Sequence[Frame]) -> bool:
    seen = set()
    for frame in frames:
        for cell in frame.columns[column.name]:
            if not isinstance(cell, (int, float)):
                continue
            if cell not in (0, 1):
                return False
            seen.add(cell)
    is_amount = column.kind == "number" and column.high is None
    return len(seen) == 2 or not is_amount  # such as a cost that is always 0


def narrowed(frame: Frame, formula: Formula) -> Frame:
    """The frame with only the columns that the formula reads."""
    parts = parts_of(formula).values()
    names = []
    for part in parts:
        names += [column.name for column in part.columns]
    names += [part.where for part in parts if part.where]
    return replace(frame, columns={name: frame.columns[name] for name in names})


def take(frame: Frame, entries: Sequence[int]) -> Frame:
    def picked(cells: list[Cell]) -> list[Cell]:
        return list(map(cells.__getitem__, entries))

    taken = replace(frame, keys=picked(frame.keys))
    taken.columns = {name: picked(cells) for name, cells in frame.columns.items()}
    if frame.repeats:
        taken.repeats = picked(frame.repeats)
    if frame.clusters:
        taken.clusters = picked(frame.clusters)
    return taken


def slices_of(frame: Frame, by: Sequence[str]) -> dict[str, Sequence[int]]:
    """Each slice's entries, in natural order of the names.

    An entry is in a slice for each item of a list, and in none if its name failed.
    """
    by_spelling: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
    for entry, cells in enumerate(zip(*(frame.columns[name] for name in by), strict=True)):
        for name in slice_names(cells):
            by_spelling[name].append(entry)
    spellings: defaultdict[str, list[str]] = defaultdict(list)
    for name in by_spelling:
        spellings[slice_key(name)].append(name)
    slices: dict[str, Sequence[int]] = {}
    for names in spellings.values():
        if len(names) == 1:
            slices[names[0]] = by_spelling[names[0]]
            continue
        # The name must not depend on the order of the rows.
        name = min(unicodedata.normalize("NFC", spelling) for spelling in names)
        slices[name] = sorted(set().union(*(by_spelling[spelling] for spelling in names)))
    return {name: slices[name] for name in sorted(slices, key=natural_order)}


def slice_names(cells: Sequence[Cell]) -> Sequence[str]:
    """The slices that one entry is in, as its `by` cells spell them."""
    if len(cells) == 1:
        return _names_in(cells[0])
    return [" / ".join(names) for names in product(*map(_names_in, cells))]


def slice_key(name: str) -> str:
    """What the spellings of one slice have in common, whatever their Unicode form, letter case and outer spaces."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def slice_named(slices: Mapping[str, T], name: str) -> T | None:
    """The slice with this name, in any spelling."""
    if name in slices:
        return slices[name]
    key = slice_key(name)
    return next((part for other, part in slices.items() if slice_key(other) == key), None)


def _names_in(cell: Cell) -> Sequence[str]:
    if type(cell) is str:
        return (cell or NO_NAME,)
    if isinstance(cell, Unscored):
        return ()
    if isinstance(cell, list):
        return list(dict.fromkeys(cell)) or [NO_NAME]
    return (to_text(cell) or NO_NAME,)


def entries_by_key(frame: Frame) -> dict[str, list[int]]:
    """The entries of each row, which are its repeats."""
    entries = defaultdict(list)
    for entry, key in enumerate(frame.keys):
        entries[key].append(entry)
    return entries


def entries_by_name(formula: Formula, frame: Frame) -> dict[str, list[int]]:
    """For a formula that ranks names, the entries in which each takes part."""
    entries: defaultdict[str, list[int]] = defaultdict(list)
    columns = []
    for part in parts_of(formula).values():
        columns += [frame.columns[column.name] for column in part.columns[1:]]
    for entry, names in enumerate(zip(*columns, strict=True)):
        for name in {to_text(name) for name in names if not isinstance(name, Unscored)}:
            entries[name].append(entry)
    return {name: entries[name] for name in sorted(entries, key=natural_order)}


def natural_order(name: str) -> list[tuple[bool, list[str | float], str]]:
    """A sort key under which `v2` precedes `v10`, case does not count, and what has no name comes last."""
    return [(part == NO_NAME, list(_text_and_numbers(part)), part) for part in name.split(" / ")]


def _text_and_numbers(name: str) -> Iterator[str | float]:
    pieces = re.split(r"(^-?[0-9]+\.[0-9]+$|^-[0-9]+$|[0-9]+)", name.casefold())
    return (float(piece) if index % 2 else piece for index, piece in enumerate(pieces))


def aligned(frame: Frame, baseline: Frame) -> tuple[Frame, Frame, int]:
    """Both frames cut to the entries that they share, in one order, and the number of rows that only one has."""
    unmatched = 0
    if frame.keys != baseline.keys or frame.repeats != baseline.repeats:
        repeated = bool(frame.repeats or baseline.repeats)
        places = {identity: entry for entry, identity in enumerate(_identities(baseline, repeated))}
        partners = array("q", map(places.get, _identities(frame, repeated), repeat(-1)))
        del places
        shared = array("q", (entry for entry, partner in enumerate(partners) if partner >= 0))
        unmatched = _count_rows(frame) + _count_rows(baseline)
        frame, baseline = take(frame, shared), take(baseline, array("q", map(partners.__getitem__, shared)))
        unmatched -= 2 * _count_rows(frame)
    clusters = frame.clusters or baseline.clusters
    stopping = frame.stopping
    if baseline.stopping and baseline.stopping.early:
        stopping = baseline.stopping
    frame = replace(frame, clusters=clusters, stopping=stopping)
    return frame, replace(frame, columns=baseline.columns), unmatched


def _identities(frame: Frame, repeated: bool) -> Iterator[object]:
    if not repeated:
        return iter(frame.keys)
    return zip(frame.keys, frame.repeats or repeat(1), strict=False)


def _count_rows(frame: Frame) -> int:
    if frame.repeats:
        return len(set(frame.keys))
    return len(frame.keys)
