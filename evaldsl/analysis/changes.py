"""From the targets' figures to their changes, and to the facts about each target that the later steps read."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from evaldsl.analysis import wording
from evaldsl.analysis.facts import Shift, TargetFacts
from evaldsl.analysis.figures import incomplete_figures
from evaldsl.analysis.partners import Partner, baseline_partners, earlier_partners
from evaldsl.analysis.tally import Tally
from evaldsl.comparison.changes import set_changes_from_baseline, set_changes_from_run
from evaldsl.comparison.names import has_same_shape
from evaldsl.comparison.pair import RunPair
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult
from evaldsl.stats import compare, estimate
from evaldsl.stats.figures import Change, Figure, add_note
from evaldsl.stats.formula import Frame, Functions, parts_of
from evaldsl.stats.metric import Metric
from evaldsl.stats.shares import label_formulas


def measure_changes(
    name: str, run: Run, tallies: Mapping[str, Tally], pair: RunPair | None, functions: Functions
) -> dict[str, TargetFacts]:
    """Set the changes of one of the run's evals, which has its figures, and give the facts about each target."""
    result = run.summary.evals[name]
    frames = {target: tally.frame for target, tally in tallies.items()}
    if pair is None:
        partners = baseline_partners(result, tallies)
        set_changes_from_baseline(result, frames, functions)
    else:
        partners = earlier_partners(pair, run, name)
        earlier_frames = {target: partner.frame for target, partner in partners.items()}
        set_changes_from_run(pair, run, name, frames, earlier_frames, functions)

    targets = {}
    for target, tally in tallies.items():
        partner = partners.get(target)
        shifts = list(_harmful_shifts(result, tally.frame, partner, functions))
        for shift in shifts:
            result.worsened[shift.metric.name] = len(shift.keys)
            _withdraw_gains(result.targets[target].metrics[shift.metric.name], shift)
        incomplete = incomplete_figures(result, target, tally)
        targets[target] = TargetFacts(target, result.targets[target], tally, partner, incomplete, shifts)
    return targets


def _withdraw_gains(figure: Figure, shift: Shift) -> None:
    """A gain is not clear if it is only one on earlier outputs that today's scoring has made worse."""
    gain = shift.metric.better_of(shift.label) or "higher"
    if gain in (shift.change.direction, shift.today.direction):
        return
    parts = [figure.by.get(shift.label, Figure())] if shift.label else [figure, *figure.by.values()]
    for part in parts:
        if part.change and part.change.direction == gain:
            part.change.direction = None
    if parts[0].change:
        size = wording.number(shift.today.value, signed=True)
        note = f"the earlier outputs now score worse; from what they first scored, the change is {size}"
        add_note(parts[0].change, note)


def _harmful_shifts(result: EvalResult, frame: Frame, partner: Partner | None, functions: Functions) -> Iterator[Shift]:
    """The earlier run's figures that scoring its outputs again has clearly moved, other than for the better."""
    if partner is None or partner.original is None:
        return
    for name, old in partner.definitions.items():
        metric = result.definitions[name]
        if metric.resource:  # a new price is no fault
            continue
        if result.unreadable.keys() & metric.columns or set(result.rescored).isdisjoint(metric.columns):
            continue
        if not has_same_shape(old, metric):
            continue
        cells = [partner.original.frame.columns[column] for column in old.columns]
        original = replace(partner.original.frame, columns=dict(zip(metric.columns, cells, strict=True)))
        if metric.is_share:
            yield from _shift_of_share(metric, frame, partner.frame, original)
            continue
        change = _change_from_original(metric, old, partner.frame, original, functions)
        if change.direction is None or change.direction == metric.better:
            continue
        today = _change_from_original(metric, old, frame, original, functions)
        yield Shift(metric, change, today, _differing_keys(partner.frame, original))


def _shift_of_share(metric: Metric, frame: Frame, rescored: Frame, original: Frame) -> Iterator[Shift]:
    """The label that moved most, of those that a requirement gives a direction and that moved against it."""
    formulas = label_formulas(metric.formula, frame, rescored, original)
    changes: dict[str, Change] = {}
    for label in filter(metric.sign_of, formulas):
        change = compare(formulas[label], rescored, original)
        if change.direction not in (None, metric.better_of(label)):
            changes[label] = change
    if not changes:
        return
    label = max(changes, key=lambda label: abs(changes[label].value or 0))
    today = compare(formulas[label], frame, original)
    yield Shift(metric, changes[label], today, _differing_keys(rescored, original), label)


def _change_from_original(metric: Metric, old: Metric, frame: Frame, original: Frame, functions: Functions) -> Change:
    """A frame's change from `original`, which has the earlier run's own scores under today's names."""
    if _options_of(metric) == _options_of(old):
        return compare(metric.formula, frame, original, functions=functions)
    # With another `positive` label, for one, no single formula reads both sides, so they cannot be paired.
    own_columns = dict(zip(old.columns, original.columns.values(), strict=True))
    before = estimate(old.formula, replace(original, columns=own_columns), functions=functions).value
    after = estimate(metric.formula, frame, functions=functions)
    if before is None or after.value is None or after.low is None or after.high is None:
        return Change()
    change = Change(value=after.value - before)
    if not after.low <= before <= after.high:
        change.direction = "higher" if after.value > before else "lower"
    return change


def _options_of(metric: Metric) -> list[dict[str, object]]:
    return [part.options for part in parts_of(metric.formula).values()]


def _differing_keys(rescored: Frame, original: Frame) -> list[str]:
    keys = set()
    for name, cells in original.columns.items():
        for key, old, new in zip(original.keys, cells, rescored.columns[name], strict=True):
            if old != new and new is not None:
                keys.add(key)
    return sorted(keys)
