"""What a total would be on all the earlier run's rows, where `--limit` or `--sample` has left some of them out."""

from evaldsl.analysis.facts import TargetFacts
from evaldsl.analysis.gates.bounds import part_of
from evaldsl.compiler.clauses import Clause, Reference
from evaldsl.records.summary import EvalResult
from evaldsl.stats import estimate
from evaldsl.stats.algebra import growth
from evaldsl.stats.catalog import user_functions_in
from evaldsl.stats.frames import aligned
from evaldsl.stats.metric import Metric


def projected_values(
    result: EvalResult, target: TargetFacts, clause: Clause, values: dict[str, float]
) -> dict[str, float]:
    """The values that a clause reads, with each total scaled up to the earlier rows that the dataset still has."""
    kept = target.partner.kept if target.partner else 0
    if kept <= target.result.rows:
        return values
    projected = dict(values)
    for text, reference in clause.references.items():
        metric = result.definitions[reference.metric]
        power = growth(metric.formula)
        if not power or reference.part not in ("value", "low", "high"):
            continue
        projected[text] *= (kept / target.result.rows) ** power
        has_earlier_total = target.figures[metric.name].change and set(result.rescored).isdisjoint(metric.columns)
        if has_earlier_total and not reference.change:
            projected[text] += _earlier_error(metric, reference, target, kept)
    return projected


def _earlier_error(metric: Metric, reference: Reference, target: TargetFacts, rows: int) -> float:
    """How far the earlier total lies above what the same scaling would make of it.

    With that added, only the change is estimated, and not what the earlier run measured on the other rows.
    """
    assert target.partner
    _, shared, _ = aligned(target.frame, target.partner.frame)
    if not shared.keys or user_functions_in(metric.formula):
        return 0
    whole = part_of(estimate(metric.formula, target.partner.frame, metric.by), reference).value or 0
    part = part_of(estimate(metric.formula, shared, metric.by), reference).value or 0
    scale: float = (rows / len(set(shared.keys))) ** growth(metric.formula)
    return whole - scale * part
