"""A plan for the terminal and as JSON: the steps of each eval, and what is still to be paid for."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from evaldsl.analysis.wording import money
from evaldsl.compiler.evaluation.scope import Site
from evaldsl.compiler.plan import EvalPlan, Plan
from evaldsl.compiler.spec import Attach, Judgement, PromptCall, Similarity
from evaldsl.core.errors import counted
from evaldsl.records.summary import FORMAT
from evaldsl.reports.text import one_line, styled, table, wrapped
from evaldsl.runtime.transports.dry_run import EstimateRange, RunEstimate


def plan_as_json(plan: Plan, estimate: RunEstimate) -> dict[str, Any]:
    evals = {
        part.eval.name: {
            "rows": dict(zip((target.name for target in part.targets), part.counts, strict=True)),
            "repeats": part.eval.repeats,
            "steps": [{"kind": kind, "name": name, "text": text} for kind, name, text in _steps(part)],
        }
        for part in plan.evals
    }
    models = {name: asdict(found) for name, found in estimate.models.items()}
    return {
        "format": FORMAT,
        "evals": evals,
        "models": models,
        "runs": dict(estimate.runs),
        "unknown": list(estimate.unknowns),
    }


def plan_lines(plan: Plan, estimate: RunEstimate, width: int) -> Iterator[str]:
    for part in plan.evals:
        repeats = f", {part.eval.repeats} repeats each" if part.eval.repeats > 1 else ""
        size = counted(max(part.counts), "row")
        yield f"{styled(part.eval.name, 'bold')}: {size} of {part.eval.dataset.name}{repeats}"
        for kind, name, text in _steps(part):
            yield from wrapped(
                f"{name}: {text}" if name else text, width, f"  {styled(kind.ljust(7), 'dim')} ", " " * 12
            )
        yield ""
    rows = [
        [
            one_line(it.name),
            _span(it.calls),
            f"{it.cached:,}",
            _span(it.input_tokens),
            _span(it.output_tokens),
            _cost(it.cost),
        ]
        for it in estimate.models.values()
    ]
    headers = ["model", "calls", "cached", "tokens in", "tokens out", "cost"]
    yield from [*table(headers, rows, headers[1:]), ""] if rows else []
    for name, runs in estimate.runs.items():
        yield f"{name} runs {counted(runs, 'time')}."
    models = list(estimate.models.values())
    calls = EstimateRange(sum(it.calls.low for it in models), sum(it.calls.high for it in models))
    costs = [it.cost for it in models if it.cost]
    total = (
        EstimateRange(sum(it.low for it in costs), sum(it.high for it in costs)) if len(costs) == len(models) else None
    )
    yield styled(f"{_span(calls)} call{'' if calls.high == 1 else 's'} to make, cost {_cost(total)}.", "bold")
    for unknown in estimate.unknowns:
        yield from wrapped(unknown, width, styled("note: ", "dim"), "  ")


def _steps(part: EvalPlan) -> Iterator[tuple[str, str, str]]:
    for target, count in zip(part.targets, part.counts, strict=True):
        facts = [target.summary or "the dataset's rows (no target)", *map(_calls_of, target.sites)]
        facts += [counted(count, "row")] if len(set(part.counts)) > 1 else []
        facts += (
            ["the baseline"] if len(part.eval.targets) > 1 and part.has_baseline and target is part.targets[0] else []
        )
        yield "target", target.name, ", ".join(facts)
    for step in part.eval.steps:
        if step.kind != "measure":
            calls = f" [{'; '.join(map(_calls_of, step.sites))}]" if step.sites else ""
            yield step.kind, step.name, step.text + calls
    yield from (("metric", metric.name, metric.text) for metric in part.eval.metrics if not metric.is_score)
    yield from (("require", "", requirement.text) for requirement in part.eval.requirements)


def _calls_of(site: Site) -> str:
    effect = site.effect
    if isinstance(effect, Judgement):
        count = effect.samples * len(effect.judges) * (2 if effect.rubric.swap else 1)
        said = f"{counted(count, 'call')} to {', '.join(judge.id for judge in effect.judges)}"
    elif isinstance(effect, PromptCall | Similarity):
        said = f"{counted(1 + isinstance(effect, Similarity), 'call')} to {effect.model.id}"
    elif isinstance(effect, Attach):
        said = "attaches a file"
    else:
        said = f"runs {effect.function.reference}"
    return said + (" for each item" if site.looped else " if needed" if site.conditional else "")


def _span(found: EstimateRange) -> str:
    low, high = f"{found.low:,.0f}", f"{found.high:,.0f}"
    return low if low == high else f"{low} to {high}"


def _cost(cost: EstimateRange | None) -> str:
    if cost is None:
        return money(None)
    return money(cost.low) if cost.low == cost.high else f"{money(cost.low)} to {money(cost.high)}"
