"""Rows that were appended to recorded outputs.

If the earlier rows still have the same outputs, their change is 0 whatever the system now does. Only the new rows can
show a loss, so they are compared with the earlier ones.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from evaldsl.analysis.regressions import Comparison, comparisons_of, find_regressions
from evaldsl.analysis.tally import Tally
from evaldsl.analysis.unpaired import STRICTNESS, attach_difference
from evaldsl.analysis.wording import FEW_ROWS, are_few
from evaldsl.comparison.pair import RunPair
from evaldsl.compiler.plan import EvalPlan
from evaldsl.records.run import Run
from evaldsl.stats import estimate
from evaldsl.stats.catalog import user_functions_in
from evaldsl.stats.formula import Frame
from evaldsl.stats.frames import take
from evaldsl.stats.metric import Metric
from evaldsl.stats.shares import with_labels


@dataclass(frozen=True)
class AppendedRows:
    """One target's results, divided into those of the new rows and of the rows that the earlier run has."""

    new: Frame
    old: Frame

    def losses(self, metric: Metric, margin: float | None, tests: int) -> list[Comparison]:
        """The figure and the slices that are clearly worse on the new rows. Totals of unlike sizes do not compare."""
        if metric.has_total or user_functions_in(metric.formula):
            return []
        frames = self.new, self.old
        formula = with_labels(metric.formula, *frames)
        new, old = (estimate(formula, frame, metric.by) for frame in frames)
        attach_difference(new, old)
        found = find_regressions(list(comparisons_of([metric], {metric.name: new}, margin, frames)), STRICTNESS * tests)
        return [*found.worse, *found.risen]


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
        keys = set(frame.keys)
        added = {key for key in keys if not pair.has(name, target.name, key, 1)}
        are_many = len(added) >= FEW_ROWS or are_few(len(keys - added), len(keys))
        if are_many and added != keys and _has_same_outputs(plan, target.name, run, pair):
            new = [entry for entry, key in enumerate(frame.keys) if key in added]
            old = [entry for entry, key in enumerate(frame.keys) if key not in added]
            found[target.name] = AppendedRows(take(frame, new), take(frame, old))
    return found


def _has_same_outputs(plan: EvalPlan, target: str, run: Run, pair: RunPair) -> bool:
    for earlier, record in pair.rows(run):
        if (record["eval"], record["target"]) != (plan.eval.name, target):
            continue
        if earlier["output"] != record["output"]:
            return False
        if not plan.eval.has_targets:  # any cell may be an output
            cells = record["row"]
            if any(cells.get(header, cell) != cell for header, cell in earlier["row"].items()):
                return False
    return True
