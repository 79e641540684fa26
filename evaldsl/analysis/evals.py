"""From an eval's tallies to its figures, changes, requirements and notices."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from evaldsl.analysis.effects import effects_of
from evaldsl.analysis.facts import Edits, EvalFacts, GateSettings
from evaldsl.analysis.gates import check_requirements
from evaldsl.analysis.misses import count_misses
from evaldsl.analysis.notes import figure_notes
from evaldsl.analysis.ranking import Ranking
from evaldsl.analysis.rules import EVAL_RULES
from evaldsl.analysis.rules.gaps import remaining_gaps
from evaldsl.analysis.rules.scoring import incomplete_figures
from evaldsl.comparison.changes import changes_from_baseline, changes_from_run
from evaldsl.comparison.pair import Partner, RunPair
from evaldsl.compiler.plan import EvalPlan
from evaldsl.core.errors import counted
from evaldsl.core.usercode import Function
from evaldsl.labels.lookup import LabelGaps, label_gaps
from evaldsl.records.notices import Notice
from evaldsl.records.run import Run
from evaldsl.records.tally import MOST_FIELDS, Tally
from evaldsl.stats import estimate
from evaldsl.stats.figures import Figure
from evaldsl.stats.formula import Aggregate, Functions
from evaldsl.stats.metric import Metric
from evaldsl.stats.states import SCORED, states_of


def summarise(
    plan: EvalPlan,
    run: Run,
    tallies: Mapping[str, Tally],
    pair: RunPair | None,
    settings: GateSettings,
    edits: list[Edits],
) -> list[Notice]:
    """Fill in the eval's result, of which `run` has the outline and the records, and give its notices."""
    name = plan.eval.name
    result = run.summary.evals[name]
    result.baseline = plan.targets[0].name if plan.has_baseline else None
    with _callable_at_once(plan.eval.functions) as functions:
        for target, tally in tallies.items():
            target_result = result.targets[target]
            target_result.rows, target_result.health = tally.rows, dict(tally.health)
            target_result.metrics = {metric.name: _figure(metric, tally, functions) for metric in plan.eval.metrics}
        partners = measure_changes(name, run, tallies, pair, functions)
        facts = EvalFacts(
            name=name,
            result=result,
            tallies=tallies,
            partners=partners,
            pair=pair,
            functions=functions,
            plan=plan,
            settings=settings,
            edits=edits,
            labels=label_gaps(run, name) if "labelled" in plan.eval.reads else LabelGaps(),
        )
        notices = [facts.settled(notice) for rule in EVAL_RULES for notice in rule(facts)]
        notices += check_requirements(facts, notices)
        notices += remaining_gaps(facts, notices)
        if plan.eval.rank:
            _rank(facts, plan.eval.rank)
    return [*figure_notes(name, result, pair is not None), *without_repeats(notices)]


def measure_changes(
    name: str, run: Run, tallies: Mapping[str, Tally], pair: RunPair | None, functions: Functions
) -> dict[str, Partner]:
    """Set the changes of one of the run's evals, and give what each target's are measured from."""
    result = run.summary.evals[name]
    if pair is None:
        changes_from_baseline(result, tallies, functions)
        if result.baseline is None:
            return {}
        return {target: Partner(tallies[result.baseline]) for target in tallies if target != result.baseline}
    partners = pair.partners(name, run)
    for target, target_result in result.targets.items():
        if target not in partners:
            lack = f"no target `{target}` in `{name}`" if name in pair.evals else f"no figures for the eval `{name}`"
            target_result.uncompared = dict.fromkeys(result.definitions, f"{pair.label} has {lack}")
    if partners:
        changes_from_run(result, tallies, pair.rescored(run).summary.evals[name], partners, functions)
    return partners


def without_repeats(notices: list[Notice]) -> list[Notice]:
    """A rule's warning gives way to a gate's blocker, or to an accepted one, with the same id."""
    settled = {(notice.target, notice.id) for notice in notices if notice.blocks or notice.accepted}
    return [
        notice for notice in notices if notice.blocks or notice.accepted or (notice.target, notice.id) not in settled
    ]


def _rank(facts: EvalFacts, metric: str) -> None:
    result = facts.result
    result.rank = metric
    unreliable = [target for target in facts.tallies if metric in incomplete_figures(facts, target)]
    ranking = Ranking(result, facts.tallies, facts.functions, unreliable)
    result.ranking = ranking.entries()
    result.advice = ranking.advice(result.ranking)
    result.effects = list(effects_of(result, facts.plan.targets, facts.tallies))


def _figure(metric: Metric, tally: Tally, functions: Functions) -> Figure:
    """A corrected mean counts the judge's rows as scored, so a note says how many of them people labelled."""
    frame, formula = tally.frame, metric.formula
    figure = estimate(formula, frame, metric.by, functions)
    count_misses(figure, metric, tally)
    if metric.name in tally.too_many_fields:
        figure.note = "; ".join(filter(None, [figure.note, f"only the first {MOST_FIELDS} fields have a figure"]))
    if isinstance(formula, Aggregate) and formula.function == "corrected" and not figure.note:
        entries = zip(frame.keys, states_of(formula, frame), frame.columns[formula.columns[1].name], strict=True)
        labelled = {key for key, state, label in entries if state == SCORED and label is not None}
        figure.note = f"{len(labelled):,} of {counted(figure.n, 'scored row')} have a human label"
    return figure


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
