"""A plan for the terminal and as JSON: the steps of each eval, and what is still to be paid for."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from evaldsl.analysis.wording import money
from evaldsl.compiler.evaluation.scope import Site
from evaldsl.compiler.plan import EvalPlan, Plan
from evaldsl.compiler.sandboxed import CommandFunction, SandboxChoice, SandboxedFunction
from evaldsl.compiler.spec import Attach, Cascade, Judge, Judgement, PromptCall, Similarity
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
    models = {name: asdict(model) for name, model in estimate.models.items()}
    return {
        "format": FORMAT,
        "evals": evals,
        "models": models,
        "runs": dict(estimate.runs),
        "unknown": list(estimate.unknowns),
    }


_SANDBOXES: dict[SandboxChoice | None, str] = {True: "in the sandbox", False: "without a sandbox"}


def plan_lines(plan: Plan, estimate: RunEstimate, width: int) -> Iterator[str]:
    for part in plan.evals:
        yield from _eval_lines(part, width)
        yield ""
    if estimate.models:
        yield from _model_table(estimate)
        yield ""
    for name, runs in estimate.runs.items():
        yield f"{name} runs {counted(runs, 'time')}."
    yield styled(total_in_words(estimate), "bold")
    for unknown in estimate.unknowns:
        yield from wrapped(unknown, width, styled("note: ", "dim"), "  ")


def _eval_lines(part: EvalPlan, width: int) -> Iterator[str]:
    title = f"{styled(part.eval.name, 'bold')}: {counted(max(part.counts), 'row')} of {part.eval.dataset.name}"
    if part.eval.repeats > 1:
        title += f", {part.eval.repeats} repeats each"
    yield title
    for kind, name, text in _steps(part):
        if name:
            text = f"{name}: {text}"
        yield from wrapped(text, width, f"  {styled(kind.ljust(7), 'dim')} ", " " * 12)


def _model_table(estimate: RunEstimate) -> list[str]:
    rows = []
    for model in estimate.models.values():
        tokens = [_range_in_words(model.input_tokens), _range_in_words(model.output_tokens)]
        calls = _range_in_words(model.calls)
        rows.append([one_line(model.name), calls, f"{model.cached:,}", *tokens, _cost_in_words(model.cost)])
    headers = ["model", "calls", "cached", "tokens in", "tokens out", "cost"]
    return table(headers, rows, headers[1:])


def total_in_words(estimate: RunEstimate) -> str:
    models = estimate.models.values()
    calls = _sum([model.calls for model in models])
    costs = [model.cost for model in models if model.cost]
    cost = _sum(costs) if len(costs) == len(models) else None
    noun = "call" if calls.high == 1 else "calls"
    return f"{_range_in_words(calls)} {noun} to make, cost {_cost_in_words(cost)}."


def _sum(amounts: list[EstimateRange]) -> EstimateRange:
    return EstimateRange(sum(amount.low for amount in amounts), sum(amount.high for amount in amounts))


def _steps(part: EvalPlan) -> Iterator[tuple[str, str, str]]:
    """Give each step's kind, name and text."""
    for target, count in zip(part.targets, part.counts, strict=True):
        facts = [target.summary or "the dataset's rows (no target)", *map(_calls_in_words, target.sites)]
        if len(set(part.counts)) > 1:
            facts.append(counted(count, "row"))
        if len(part.eval.targets) > 1 and part.has_baseline and target is part.targets[0]:
            facts.append("the baseline")
        yield "target", target.name, ", ".join(facts)
    for step in part.eval.steps:
        if step.kind == "measure":
            continue
        text = step.text
        if step.sites:
            text += f" [{'; '.join(map(_calls_in_words, step.sites))}]"
        yield step.kind, step.name, text
    for metric in part.eval.metrics:
        if not metric.is_score:
            yield "metric", metric.name, metric.text
    for requirement in part.eval.requirements:
        yield "require", "", requirement.text


def _calls_in_words(site: Site) -> str:
    effect = site.effect
    if isinstance(effect, Judgement):
        orders = 2 if effect.rubric.swap else 1
        judges = ", ".join(map(_judge_in_words, effect.judges))
        noun = "question" if effect.models[0].decides else "call"
        words = f"{counted(effect.samples * len(effect.judges) * orders, noun)} to {judges}"
    elif isinstance(effect, PromptCall):
        words = f"1 call to {effect.model.id}"
    elif isinstance(effect, Similarity):
        words = f"2 calls to {effect.model.id}"
    elif isinstance(effect, Attach):
        words = "attaches a file"
    elif isinstance(effect, SandboxedFunction):
        program = effect.command.program if isinstance(effect, CommandFunction) else "code"
        words = f"runs {program} {_SANDBOXES.get(effect.sandbox.choice, 'in a wrapper')}"
    else:
        words = f"runs {effect.function.reference}"
    if site.looped:
        return f"{words} for each item"
    if site.conditional:
        return f"{words} if needed"
    return words


def _judge_in_words(judge: Judge) -> str:
    if isinstance(judge, Cascade):
        return f"{judge.first.id} (and to {judge.second.id} if it is less than {judge.sure:g} sure)"
    return judge.id


def _range_in_words(amount: EstimateRange) -> str:
    low = f"{amount.low:,.0f}"
    high = f"{amount.high:,.0f}"
    return low if low == high else f"{low} to {high}"


def _cost_in_words(cost: EstimateRange | None) -> str:
    if cost is None:
        return money(None)
    if cost.low == cost.high:
        return money(cost.low)
    return f"{money(cost.low)} to {money(cost.high)}"
