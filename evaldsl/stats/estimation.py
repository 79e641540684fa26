"""A metric's figure for one target, with its slices."""

from collections.abc import Sequence
from types import MappingProxyType

from evaldsl.core.values import Unscored
from evaldsl.stats import methods
from evaldsl.stats.algebra import parts_of
from evaldsl.stats.figures import Figure
from evaldsl.stats.formula import Formula, Frame, Functions, field_formulas
from evaldsl.stats.frames import declared, entries_by_name, narrowed, slices_of, take
from evaldsl.stats.intervals import Estimate
from evaldsl.stats.selection import select
from evaldsl.stats.sequential import valid_part
from evaldsl.stats.states import count_rows, states_of

NO_FUNCTIONS: Functions = MappingProxyType({})


def estimate(formula: Formula, frame: Frame, by: Sequence[str] = (), functions: Functions = NO_FUNCTIONS) -> Figure:
    """The formula over the frame, and over each slice that the columns in `by` name, or else each field."""
    formula = declared(formula, frame)
    needed = narrowed(frame, formula)
    figure = _figure(formula, needed, functions)
    if not by:
        figure.by |= {name: _figure(each, frame, functions) for name, each in field_formulas(formula, frame).items()}
    for name, entries in slices_of(frame, by).items():
        part = _figure(formula, take(needed, entries), functions)
        if part.by:
            figure.by.update({f"{name} / {inner}": each for inner, each in part.by.items()})
        elif part.n or part.unscored or part.skipped:
            figure.by[name] = part
    if any(Unscored in set(map(type, frame.columns[name])) for name in by):
        figure.note = "; ".join(filter(None, [figure.note, "some rows are in no slice, because `by` failed on them"]))
    return figure


def _figure(formula: Formula, frame: Frame, functions: Functions) -> Figure:
    parts = parts_of(formula)
    states = {key: states_of(part, frame) for key, part in parts.items()}

    def compute() -> Estimate:
        return methods.level(formula, {key: select(parts[key], frame, states[key]) for key in parts}, functions)

    found = valid_part(methods.guarded(compute), frame)
    figure = _counted(found, frame, [*states.values()])
    for name, entries in entries_by_name(formula, frame).items() if found.by else ():
        if name in found.by:
            own = [bytes(each[entry] for entry in entries) for each in states.values()]
            figure.by[name] = _counted(found.by[name], take(frame, entries), own)
    return figure


def _counted(found: Estimate, frame: Frame, states: list[bytes]) -> Figure:
    return Figure(found.value, found.low, found.high, found.method, *count_rows(frame, states), found.note)
