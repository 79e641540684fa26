"""A metric's change from a baseline, and what may be said of it.

If the unadjusted p is 0.05 or more, the interval is extended to include 0, so that the test and the interval agree.

The rows needed for a change of size d are (z1 + z2)² * variance / d². The variance of a row is what the interval's
width implies, z1 is the critical value for Holm's level, and z2 is the value for 80% power.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from evaldsl.stats import methods
from evaldsl.stats.algebra import field_formulas, growth
from evaldsl.stats.catalog import definition_of, definitions_in
from evaldsl.stats.estimation import NO_FUNCTIONS, estimate
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Formula, Frame, Functions, is_rescaling, scale_factor
from evaldsl.stats.frames import aligned, declared, narrowed, slice_key, slices_of, take
from evaldsl.stats.inference import means
from evaldsl.stats.inference.distributions import ALPHA, NORMAL, Z, t_critical, t_p_value
from evaldsl.stats.inference.intervals import ROUNDING, Estimate, Undefined
from evaldsl.stats.inference.observations import Observations, ObservationsByPart
from evaldsl.stats.inference.sequential import valid_part
from evaldsl.stats.selection import PairedSelection
from evaldsl.stats.shares import is_share, label_formulas, with_labels
from evaldsl.stats.states import count_rows
from evaldsl.stats.totals import paired_slices

POWER = 0.8
_FINEST_RESAMPLED = 0.005  # a smaller p rests on a handful of resamples, and cannot go below about 0.001


def compare(
    formula: Formula, frame: Frame, baseline: Frame, by: Sequence[str] = (), functions: Functions = NO_FUNCTIONS
) -> Change:
    """The overall change, which `by` does not alter. `attach_change` gives the slices theirs."""
    formula = declared(formula, frame, baseline)
    return _changes(formula, narrowed(frame, formula), narrowed(baseline, formula), functions)[0]


def attach_change(
    figure: Figure,
    formula: Formula,
    frame: Frame,
    baseline: Frame,
    by: Sequence[str] = (),
    functions: Functions = NO_FUNCTIONS,
) -> None:
    """Set the change of a figure and of each of its slices, as if this were the only target."""
    formula = with_labels(declared(formula, frame, baseline), frame, baseline)
    if is_share(formula):  # a label that only the baseline has fell to nothing
        figure.by = estimate(formula, frame, by).by
    ours, theirs = narrowed(frame, formula), narrowed(baseline, formula)
    figure.change, named = _changes(formula, ours, theirs, functions)
    changes: dict[str, Change] = {}
    if not by:
        their_fields = field_formulas(formula, baseline)
        for name in figure.by.keys() & their_fields.keys() & field_formulas(formula, frame).keys():
            changes[name] = compare(their_fields[name], frame, baseline)
    as_conditions: dict[str, Change] = {}
    if by and (growth(formula) or all(definition.is_total for definition in definitions_in(formula))):
        for name, as_where, our_part, their_part in paired_slices(formula, frame, baseline, by):
            if name not in figure.by and growth(formula):  # a slice that only the baseline has fell to nothing
                figure.by[name] = estimate(as_where, our_part)
            as_conditions[name], _ = _changes(as_where, our_part, their_part, functions)
    changes.update(as_conditions)
    their_slices = {slice_key(name): entries for name, entries in slices_of(baseline, by).items()}
    for name, entries in slices_of(frame, by).items():
        if name not in as_conditions and (name in figure.by or named):
            their_entries = their_slices.get(slice_key(name), ())
            changes[name], by_name = _changes(formula, take(ours, entries), take(theirs, their_entries), functions)
            changes.update({f"{name} / {inner}": change for inner, change in by_name.items()})
    for name, part in figure.by.items():
        part.change = named.get(name) or changes.get(name) or Change(note=figure.change.note)


def adjust(changes: Sequence[Change]) -> None:
    """Apply Holm's adjustment to several targets' changes in one metric, and say which are clear."""
    tested = [(change.p, change) for change in changes if change.p is not None]
    tested.sort(key=lambda pair: pair[0])
    adjusted = 0.0
    tests = 1
    for rank, (p, change) in enumerate(tested):
        if rank == 0 or p > tested[rank - 1][0]:
            tests = len(tested) - rank
        adjusted = min(1.0, max(adjusted, p * tests))
        change.p_adjusted = adjusted
        change.direction = change.rows_needed = None
        if not change.value or change.low is None or change.high is None:
            continue
        if adjusted < ALPHA and (change.low > 0 or change.high < 0):
            change.direction = "higher" if change.low > 0 else "lower"
        elif abs(change.value) > ROUNDING * (change.high - change.low):
            reach = _tested_reach(change, change.value, (change.high - change.low) / 2)
            variance = change.n * (reach / Z) ** 2
            change.rows_needed = max(rows_needed(variance, change.value, ALPHA / tests), change.n + 1)


def _tested_reach(change: Change, value: float, reach: float) -> float:
    """Half the width of a change's interval before it was widened, since the t test decides what is clear."""
    if change.method != means.WIDENED_T or not change.p or change.p >= 1:
        return reach
    degrees = _degrees(change)
    return min(reach, abs(value) * t_critical(degrees) / t_critical(degrees, change.p))


def _degrees(change: Change) -> float:
    return change.degrees_of_freedom or change.n - 1


def disagreement(change: Change) -> str | None:
    """Why a change is not called clear, although a requirement on its interval or on its p would take it to be."""
    if change.direction or not change.value or change.p is None or change.p >= ALPHA:
        return None
    if change.low is None or change.high is None or change.low <= 0 <= change.high:
        return "its p-value is below 0.05, but its interval does not exclude zero"
    return "its interval is for this comparison alone, while its p-value is adjusted for the other targets"


def p_beyond(change: Change, margin: float) -> float | None:
    """The one-sided p of a change being further from zero than the margin. None if it has no interval."""
    if change.value is None or change.low is None or change.high is None or change.p is None or change.n < 2:
        return None
    reach = change.value - change.low if change.value > 0 else change.high - change.value
    degrees = _degrees(change)
    error = reach / t_critical(degrees)
    from_interval = 0.0
    if error:
        from_interval = t_p_value((abs(change.value) - margin) / error, degrees) / 2
    if change.method == "bootstrap" and change.p < _FINEST_RESAMPLED:
        return from_interval
    if margin:
        return max(change.p / 2, from_interval)
    return change.p / 2


def p_within(change: Change, limit: float, sign: int) -> float | None:
    """The one-sided p of the true change being at least `limit` in the direction of `sign`, which is 1 or -1.

    A small p rules out such a change. None if the change has no interval.
    """
    if change.value is None or change.low is None or change.high is None:
        return None
    value = sign * change.value
    end = change.high if sign > 0 else -change.low
    if change.method == "betting" or end <= value:
        return 0.0 if end < limit else 1.0
    if change.n < 2:
        return None
    degrees = _degrees(change)
    reaches = (limit - value) / (end - value)
    tail = t_p_value(reaches * t_critical(degrees), degrees) / 2
    p = tail if reaches > 0 else 1 - tail
    if change.method in ("t", "clustered t"):
        return p
    # With few degrees of freedom, t puts too little just inside the end of an interval that it did not shape.
    return max(p, NORMAL.cdf(-reaches * Z))


def rows_needed(variance: float, difference: float, alpha: float = ALPHA) -> int:
    """How many rows show a difference of this size four times in five, given the variance of a row's difference."""
    z = NORMAL.inv_cdf(1 - alpha / 2) + NORMAL.inv_cdf(POWER)
    return math.ceil(z * z * variance / difference / difference)


def own_values(
    formula: Formula, ours: ObservationsByPart, theirs: ObservationsByPart
) -> tuple[Observations, Observations] | None:
    """Both sides, in the order in which the first is the greater on a row that rose. None if rows have no values."""
    if not is_rescaling(formula):
        return None
    [key] = ours
    after, before = ours[key].rows, theirs[key].rows
    if not definition_of(after.aggregate).has_row_values or after.units != before.units:
        return None
    if scale_factor(formula) >= 0:
        return after, before
    return before, after


def _changes(formula: Formula, frame: Frame, baseline: Frame, functions: Functions) -> tuple[Change, dict[str, Change]]:
    """The change, and that of each name or label where the formula has them."""
    frame, baseline, unmatched = aligned(frame, baseline)
    selection = PairedSelection(formula, frame, baseline)
    pairs, _, _ = count_rows(frame, selection.states)
    change = Change(n=pairs, unmatched=unmatched)

    def compute() -> Estimate:
        if unmatched and not frame.keys:
            raise Undefined("the two sides have no rows in common")
        ours, theirs = selection.observations(functions)
        if sides := own_values(formula, ours, theirs):
            change.rose, change.fell = means.rose_and_fell(*sides)
        return methods.difference(formula, ours, theirs)

    found = valid_part(methods.guarded(compute), frame)
    by_name = {name: filled(change, named) for name, named in found.by.items()}
    for label, of_label in label_formulas(formula, frame, baseline).items():
        by_name[label], _ = _changes(of_label, frame, baseline, functions)
        by_name[label].unmatched = unmatched
    if is_share(formula) and pairs:
        found = Estimate()  # nothing is wrong with a share that has no change of its own
    return filled(change, found), by_name


def filled(counts: Change, found: Estimate) -> Change:
    """The change that a method found, with these counts, and its direction if it is clear."""
    change = replace(
        counts,
        value=found.value,
        low=found.low,
        high=found.high,
        p=found.p,
        method=found.method,
        note=found.note,
        degrees_of_freedom=found.degrees,
    )
    if change.p is not None and change.p >= ALPHA and change.low is not None and change.high is not None:
        # An approximate interval may just exclude a zero that the exact test cannot, and a gate would pass on it.
        change.low, change.high = min(change.low, 0.0), max(change.high, 0.0)
    adjust([change])
    return change
