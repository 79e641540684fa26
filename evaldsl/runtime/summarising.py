"""From an eval's tallies to its figures, changes, requirements and warnings."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from evaldsl.compiler.plan import EvalPlan
from evaldsl.compiler.spec import Conversation, Eval, Judgement
from evaldsl.errors import counted, listing
from evaldsl.results.changes import Earlier, changes_from_baseline, changes_from_run
from evaldsl.results.summary import EvalResult, TargetResult
from evaldsl.results.tally import Tally
from evaldsl.runtime.gates import Gate, doubt_about
from evaldsl.stats import estimate
from evaldsl.stats.formula import Functions
from evaldsl.usercode import Function

FEW_ROWS = 30


@dataclass(frozen=True, slots=True)
class Summarised:
    result: EvalResult
    complete: bool
    warnings: list[str]


def summarise(plan: EvalPlan, tallies: Mapping[str, Tally], earlier: Earlier | None) -> Summarised:
    eval_, warnings = plan.eval, list(_warnings(plan, tallies))
    with _callable_at_once(eval_.functions) as functions:
        result = _figures(plan, tallies, functions)
        if earlier:
            warnings += changes_from_run(eval_.name, result, tallies, earlier, functions)
            others = earlier.partners(eval_.name, result)
        else:
            changes_from_baseline(result, tallies, functions)
            others = dict.fromkeys(tallies, tallies[result.baseline]) if result.baseline else {}
    for target, tally in tallies.items():
        doubts = dict(_doubts(eval_, result.targets[target], tally))
        lacks = list(doubts.values())
        if not (tally.outputs or tally.health):  # no score noticed, since none reads the output
            lacks.append("the target failed on every row")
        for requirement in eval_.requirements:
            checked, undefined = Gate(result, target, doubts, others.get(target)).check(requirement)
            result.requirements.append(checked)
            lacks += [checked.reason] if undefined and checked.reason else []
        result.targets[target].lacks = list(dict.fromkeys(lacks))
    return Summarised(result, not any(part.lacks for part in result.targets.values()), warnings)


def _figures(plan: EvalPlan, tallies: Mapping[str, Tally], functions: Functions) -> EvalResult:
    eval_ = plan.eval
    return EvalResult(
        targets={
            target.name: TargetResult(
                rows=tally.rows,
                metrics={it.name: estimate(it.formula, tally.frame, it.by, functions) for it in eval_.metrics},
                description=target.summary,
                health=dict(tally.health),
            )
            for target, tally in zip(plan.targets, tallies.values(), strict=True)
        },
        description=eval_.doc,
        baseline=plan.targets[0].name if plan.has_baseline else None,
        repeats=eval_.repeats,
        clustered=eval_.dataset.cluster is not None,
        tolerate=eval_.tolerate,
        labels=str(eval_.labels) if eval_.labels else None,
        definitions={metric.name: metric for metric in eval_.metrics},
    )


@contextmanager
def _callable_at_once(functions: Mapping[str, Function]) -> Iterator[Functions]:
    """The user's aggregates as plain functions. This thread's loop is busy, so async ones get another thread's."""
    runner = asyncio.Runner()

    async def awaited(result: Awaitable[Any]) -> Any:
        return await result

    def call(function: Callable[..., Any], /, *columns: Any, **options: Any) -> Any:
        result = function(*columns, **options)
        return thread.submit(runner.run, awaited(result)).result() if inspect.isawaitable(result) else result

    with ThreadPoolExecutor(1) as thread:
        try:
            yield {reference: partial(call, function.load()) for reference, function in functions.items()}
        finally:
            if functions:
                thread.submit(runner.close)


def _doubts(eval_: Eval, result: TargetResult, tally: Tally) -> Iterator[tuple[str, str]]:
    for metric in eval_.metrics:
        figure, unsliced = result.metrics[metric.name], tally.unsliced(metric)
        if doubt := doubt_about(metric.name, figure.n, figure.unscored, eval_.tolerate):
            yield metric.name, doubt
        elif figure.n and figure.value is None and any(it in (figure.note or "") for it in eval_.functions):
            yield metric.name, f"`{metric.name}` has no value: {figure.note}"
        elif doubt_about(metric.name, tally.rows - unsliced, unsliced, eval_.tolerate):
            rows = f"{unsliced:,} of {counted(tally.rows, 'row')}"
            yield metric.name, f"the `by` of `{metric.name}` failed on {rows}, more than `tolerate` allows"


def _warnings(plan: EvalPlan, tallies: Mapping[str, Tally]) -> Iterator[str]:
    for name, tally in tallies.items():
        for expression, count in tally.missed.items():
            if count >= tally.outputs:
                yield f"`{expression}` is missing on every row of `{name}`"
        if tally.truncated:
            yield f"a reply was cut off on {counted(tally.truncated, 'row')} of `{name}`: raise `max_tokens`"
    judges = {judge.id for site in plan.sites if isinstance(site.effect, Judgement) for judge in site.effect.judges}
    authors = {it.name: it.subject.model for it in plan.targets if isinstance(it.subject, Conversation)}
    for judge in sorted(judges):
        if own := [name for name, model in authors.items() if model and model.id == judge]:
            yield f"{judge} judges its own outputs in {listing(own)}, and may favour them"
    units = min(len(set(it.frame.clusters)) if it.frame.clusters else it.rows for it in tallies.values())
    if units < FEW_ROWS:
        noun = "cluster" if plan.eval.dataset.cluster else "row"
        yield f"`{plan.eval.name}` has only {counted(units, noun)}, too few to say much"
