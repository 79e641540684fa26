"""A metric's figure for one target, with its slices."""

from collections.abc import Sequence
from types import MappingProxyType

from evaldsl.core.values import Unscored
from evaldsl.stats import methods
from evaldsl.stats.aggregates.share import MOST_LABELS
from evaldsl.stats.algebra import field_formulas
from evaldsl.stats.figures import Figure, add_note
from evaldsl.stats.formula import Formula, Frame, Functions, parts_of
from evaldsl.stats.frames import declared, entries_by_name, narrowed, slices_of, take
from evaldsl.stats.inference.intervals import Estimate
from evaldsl.stats.inference.sequential import valid_part
from evaldsl.stats.selection import select, states_of_parts
from evaldsl.stats.shares import label_formulas, with_labels
from evaldsl.stats.states import SKIPPED, count_rows, mask
from evaldsl.stats.totals import SliceConditions

NO_FUNCTIONS: Functions = MappingProxyType({})


def estimate(formula: Formula, frame: Frame, by: Sequence[str] = (), functions: Functions = NO_FUNCTIONS) -> Figure:
    """The formula over the frame, and over each slice that the columns in `by` name, or else each field."""
    formula = with_labels(declared(formula, frame), frame)
    needed = narrowed(frame, formula)
    figure = _figure(formula, needed, functions)
    if not by:
        for name, of_field in field_formulas(formula, frame).items():
            figure.by[name] = _figure(of_field, frame, functions)
    conditions = SliceConditions(formula, frame, by)
    for name, entries in slices_of(frame, by).items():
        if conditions.divides_a_row(entries):
            part = _figure(conditions.formula, conditions.frame_of(entries, conditions.whole_rows(entries)), functions)
        else:
            part = _figure(formula, take(needed, entries), functions)
        if part.by:
            figure.by.update({f"{name} / {inner}": named for inner, named in part.by.items()})
        elif part.n or part.unscored or part.skipped:
            figure.by[name] = part
    if any(Unscored in set(map(type, frame.columns[name])) for name in by):
        add_note(figure, "some rows are in no slice, because `by` failed on them")
    return figure


def _figure(formula: Formula, frame: Frame, functions: Functions) -> Figure:
    parts = parts_of(formula)
    states = dict(zip(parts, states_of_parts(formula, frame), strict=True))

    def compute() -> Estimate:
        side = {key: select(part, frame, states[key], functions) for key, part in parts.items()}
        return methods.level(formula, side)

    found = valid_part(methods.guarded(compute), frame)
    figure = _counted(found, frame, list(states.values()))
    if len({mask(of_part, SKIPPED) for of_part in states.values()}) > 1:
        add_note(figure, "its aggregates cover different rows, since some lack a value; a `where` can leave those out")
    for label, of_label in label_formulas(formula, frame).items():
        figure.by[label] = _figure(of_label, frame, functions)
    if figure.by and figure.n:
        figure.note = None  # nothing is wrong with a share that has no value of its own
        if len(figure.by) >= MOST_LABELS:
            figure.note = f"only the {MOST_LABELS} most common labels have a share"
    if not found.by:
        return figure
    for name, entries in entries_by_name(formula, frame).items():
        if name in found.by:
            own_states = [bytes(map(of_part.__getitem__, entries)) for of_part in states.values()]
            figure.by[name] = _counted(found.by[name], take(frame, entries), own_states)
    return figure


def _counted(found: Estimate, frame: Frame, states: list[bytes]) -> Figure:
    scored, unscored, skipped = count_rows(frame, states)
    return Figure(found.value, found.low, found.high, found.method, scored, unscored, skipped, found.note)
