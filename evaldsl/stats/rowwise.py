"""A figure as the rows behind it: each one's value or change, and which of them a count stands for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evaldsl.stats.algebra import field_formulas
from evaldsl.stats.catalog import definition_of, definitions_in
from evaldsl.stats.comparison import own_values
from evaldsl.stats.formula import Aggregate, Formula, Frame, evaluate, is_rescaling, parts_of
from evaldsl.stats.frames import aligned, entries_by_name, narrowed, slices_of, take
from evaldsl.stats.inference.intervals import Bounds, Undefined
from evaldsl.stats.inference.sequential import declared_bounds
from evaldsl.stats.selection import PairedSelection, select, states_of, states_of_parts
from evaldsl.stats.shares import label_formulas
from evaldsl.stats.states import rows_by_state


@dataclass(frozen=True)
class RowChanges:
    """The rows behind a change."""

    paired: set[str]
    moves: dict[str, float]  # by row or task, its difference where that is not zero
    tasks: dict[str, list[str]]  # where a cluster's rows are tries at one task, their keys

    def moved(self, sign: int) -> list[str]:
        return [unit for unit, move in self.moves.items() if move * sign > 0]

    def keys_of(self, units: Sequence[str]) -> set[str]:
        keys: set[str] = set()
        for unit in units:
            keys.update(self.tasks.get(unit, [unit]))
        return keys


def is_mean(formula: Formula) -> bool:
    """Whether it is a mean, perhaps shifted and scaled."""
    return is_rescaling(formula) and all(definition.is_mean for definition in definitions_in(formula))


def can_stop_early(formula: Formula) -> bool:
    """Whether it has an interval that allows for an early stop, as a mean of values with known ends does."""
    return is_rescaling(formula) and all(map(_row_bounds, parts_of(formula).values()))


def row_values(formula: Formula, frame: Frame) -> dict[str, float]:
    """By key, what each scored row adds to a mean. Where a cluster's rows are tries at one task, it counts as one."""
    [(part, aggregate)] = parts_of(formula).items()
    by_row = _by_row(formula, frame)
    try:
        observations = select(aggregate, by_row, states_of(aggregate, by_row))
    except Undefined:
        return {}
    rescaled = {value: evaluate(formula, {part: value}) for value in set(observations.values)}
    return dict(zip(observations.units, map(rescaled.__getitem__, observations.values), strict=True))


def ends_of(formula: Formula) -> list[float] | None:
    """The least and the most that a row's value can be."""
    [(part, aggregate)] = parts_of(formula).items()
    bounds = _row_bounds(aggregate)
    if bounds is None:
        return None
    return sorted(evaluate(formula, {part: end}) for end in bounds)


def counted_rows(formula: Formula, frame: Frame) -> tuple[set[str], set[str], set[str]]:
    """The keys behind a figure's `n`, `unscored` and `skipped`."""
    return rows_by_state(frame, states_of_parts(formula, frame))


def row_changes(formula: Formula, frame: Frame, baseline: Frame) -> RowChanges:
    """The keys behind a change's `n`, `rose` and `fell`."""
    frame, baseline, _ = aligned(narrowed(frame, formula), narrowed(baseline, formula))
    frame, baseline = _by_row(formula, frame), _by_row(formula, baseline)
    selection = PairedSelection(formula, frame, baseline)
    paired, _, _ = rows_by_state(frame, selection.states)
    try:
        ours, theirs = selection.observations()
    except Undefined:
        return RowChanges(paired, {}, {})
    moves = {}
    if sides := own_values(formula, ours, theirs):
        later, earlier = sides
        for unit, after, before in zip(later.units, later.values, earlier.values, strict=True):
            if after != before:
                moves[unit] = after - before
    return RowChanges(paired, moves, _keys_by_task(frame, paired))


def sliced(
    formula: Formula, frame: Frame, by: Sequence[str], compared: Sequence[Frame]
) -> dict[str, tuple[Formula, Frame]]:
    """By the names in a figure's `by`, the formula and the entries that each slice or field is computed from.

    A share's labels are those of the `compared` frames, which include this one, so that one formula reads them all.
    """
    needed = narrowed(frame, formula)
    parts: dict[str, tuple[Formula, Frame]] = {}
    groups: dict[str, Frame] = {}  # by what the names within each begin with
    if by:
        for name, entries in slices_of(frame, by).items():
            group = take(needed, entries)
            parts[name] = formula, group
            groups[f"{name} / "] = group
    else:
        for name, of_field in field_formulas(formula, frame).items():
            parts[name] = of_field, frame
        groups[""] = needed
    if any(definition.is_by_name for definition in definitions_in(formula)):
        for prefix, group in groups.items():
            for name, own_entries in entries_by_name(formula, group).items():
                parts[prefix + name] = formula, take(group, own_entries)
    for label, of_label in label_formulas(formula, *compared).items():
        for prefix, group in groups.items():
            parts[prefix + label] = of_label, group
    return parts


def _row_bounds(aggregate: Aggregate) -> Bounds | None:
    """The ends of the values that a mean is taken of, if both are known."""
    definition = definition_of(aggregate)
    if not definition.is_mean:
        return None
    low, high = definition.range(aggregate)
    return declared_bounds(replace(aggregate.columns[0], low=low, high=high))


def _keys_by_task(frame: Frame, paired: set[str]) -> dict[str, list[str]]:
    if not frame.clusters:
        return {}
    tasks: dict[str, list[str]] = {}
    for task, key in zip(frame.clusters, frame.keys, strict=True):
        keys = tasks.setdefault(task, [])
        if key in paired:
            keys.append(key)
    return tasks


def _by_row(formula: Formula, frame: Frame) -> Frame:
    """The frame without its clusters, unless they are tasks."""
    if not frame.repeats and any(definition.counting.has_tries for definition in definitions_in(formula)):
        return frame
    return replace(frame, clusters=None)
