"""Rows that were appended to recorded outputs.

If the earlier rows still have the same outputs, their change is 0 whatever the system now does. Only the new rows can
show a loss, so they are compared with the earlier ones.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evaldsl.analysis.regressions import Comparison, comparisons_of, find_regressions
from evaldsl.analysis.tally import Tally
from evaldsl.analysis.unpaired import STRICTNESS, attach_difference
from evaldsl.analysis.wording import FEW_ROWS, are_few
from evaldsl.comparison.expected import differing_cells
from evaldsl.comparison.pair import RunPair
from evaldsl.compiler.plan import EvalPlan
from evaldsl.compiler.spec import WHOLE_ROW
from evaldsl.records.run import Run
from evaldsl.stats import estimate
from evaldsl.stats.algebra import growth
from evaldsl.stats.catalog import user_functions_in
from evaldsl.stats.figures import Change
from evaldsl.stats.formula import Aggregate, Arithmetic, Frame
from evaldsl.stats.frames import take
from evaldsl.stats.metric import Metric
from evaldsl.stats.shares import with_labels

_FEW_CHANGED = 0.05  # of the earlier outputs. So many may be filled in or corrected when a log is exported again.


@dataclass(frozen=True)
class AppendedRows:
    """One target's entries, divided into those of the new rows and of the rows that the earlier run has."""

    new: Sequence[int]
    old: Sequence[int]

    def losses(self, metric: Metric, frame: Frame, margin: float | None, tests: int) -> list[Comparison]:
        """The figure and the slices that are clearly worse on the new rows."""
        power = growth(metric.formula)
        if power not in (0, 1) or user_functions_in(metric.formula):
            return []
        frames = take(frame, self.new), take(frame, self.old)
        if power:  # a total is taken over as many rows on both sides
            per_row = Arithmetic("/", metric.formula, Aggregate("count", ()))
            metric = replace(metric, formula=Arithmetic("*", per_row, len(set(frames[0].keys))), by=())
        formula = with_labels(metric.formula, *frames)
        new, old = (estimate(formula, side, metric.by) for side in frames)
        attach_difference(new, old)
        if new.value is not None and old.value is not None and not (new.change or _varies(metric, frames)):
            # Such as a flat price. By chance, each row would as likely have either value.
            value, rows = new.value - old.value, min(new.n, old.n)
            new.change = Change(value, value, value, p=min(2 * 0.5**rows, 1), n=rows)
        found = find_regressions(list(comparisons_of([metric], {metric.name: new}, margin, frames)), STRICTNESS * tests)
        return [*found.worse, *found.risen]


def _varies(metric: Metric, frames: Sequence[Frame]) -> bool:
    """Whether either side has several values in one of the figure's columns."""
    return any(len(set(frame.columns[name])) > 1 for frame in frames for name in metric.columns)


def appended_rows(plan: EvalPlan, run: Run, tallies: Mapping[str, Tally], pair: RunPair) -> dict[str, AppendedRows]:
    """By target, where many rows were appended. A few may well be failures that somebody kept as test cases."""
    name = plan.eval.name
    found: dict[str, AppendedRows] = {}
    if not any(requirement.compares for requirement in plan.eval.requirements):
        return found
    for target in plan.targets:
        if not target.original.kind.is_recorded:
            continue
        frame = tallies[target.name].frame
        new: list[int] = []
        old: list[int] = []
        for entry, key in enumerate(frame.keys):
            entries = old if pair.has(name, target.name, key, 1) else new
            entries.append(entry)
        if not (new and old and _has_many_new_rows(name, target.name, pair)):
            continue
        if _has_same_outputs(plan, target.name, run, pair):
            found[target.name] = AppendedRows(new, old)
    return found


def _has_many_new_rows(name: str, target: str, pair: RunPair) -> bool:
    """Count in the whole dataset, since this run may be a sample of it."""
    keys = pair.later_keys(name)[target]
    old = sum(pair.has(name, target, key, 1) for key in keys)
    return len(keys) - old >= FEW_ROWS or are_few(old, len(keys))


def _has_same_outputs(plan: EvalPlan, target: str, run: Run, pair: RunPair) -> bool:
    """Without targets, the outputs are the cells that the eval reads."""
    columns: set[str] = set()
    if not plan.eval.has_targets:
        columns = columns.union(*(step.columns for step in plan.eval.steps))
    if WHOLE_ROW in columns:
        columns.update(plan.table.columns)
    pairs = changed = 0
    for earlier, record in pair.rows(run):
        if (record["eval"], record["target"]) == (plan.eval.name, target):
            pairs += 1
            changed += earlier["output"] != record["output"] or bool(differing_cells(earlier, record["row"], columns))
    return changed <= max(1, _FEW_CHANGED * pairs)
