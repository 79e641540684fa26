"""What the page, Markdown and JUnit all draw from a summary."""

from dataclasses import dataclass

from evaldsl.core.errors import counted
from evaldsl.records.summary import EvalResult, Trouble
from evaldsl.stats.metric import Metric


@dataclass(frozen=True)
class Loss:
    """One kind of failure of one target, with the scores that it cost."""

    target: str
    scores: list[str]
    trouble: Trouble
    amount: str  # "3 rows"


def size_of(result: EvalResult) -> str:
    used = max(target.rows for target in result.targets.values())
    planned = max(result.until_decided.planned.values()) if result.until_decided else used
    rows = f"{used:,} of {counted(planned, 'row')}" if used < planned else counted(used, "row")
    return f"{rows}, {result.repeats} repeats each" if result.repeats > 1 else rows


def distinct_metrics(result: EvalResult) -> list[Metric]:
    """The metrics, then the means of the scores that no metric already gives under a name of its own."""
    named = [metric for metric in result.definitions.values() if not metric.is_score]
    with_fields = {
        repr(it.formula)
        for it in result.definitions.values()
        if it.is_score and any(it.name in part.metrics and part.metrics[it.name].by for part in result.targets.values())
    }
    # A metric with `by` has slices in place of its score's fields.
    formulas = [metric.formula for metric in named if not (metric.by and repr(metric.formula) in with_fields)]
    return named + [it for it in result.definitions.values() if it.is_score and it.formula not in formulas]


def losses_of(result: EvalResult) -> list[Loss]:
    losses: dict[tuple[str, int, str, str], Loss] = {}
    for target, part in result.targets.items():
        for name, health in part.health.items():
            for it in health.unscored:
                amount = counted(it.rows, "row") + (f" ({it.count:,} of their repeats)" if it.count > it.rows else "")
                loss = losses.setdefault((target, it.count, it.key, it.reason), Loss(target, [], it, amount))
                loss.scores.append(name)
    return list(losses.values())
