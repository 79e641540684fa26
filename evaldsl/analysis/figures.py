"""From each target's tally to its figures, and which of those rest on too few rows."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from evaldsl.analysis.misses import count_misses
from evaldsl.analysis.tally import MOST_FIELDS, Tally
from evaldsl.core.errors import counted
from evaldsl.core.usercode import Function
from evaldsl.records.summary import EvalResult
from evaldsl.stats import estimate
from evaldsl.stats.catalog import definition_of, user_functions_in
from evaldsl.stats.figures import Figure, add_note
from evaldsl.stats.formula import Aggregate, Frame, Functions
from evaldsl.stats.metric import Metric
from evaldsl.stats.selection import states_of
from evaldsl.stats.states import SCORED


def set_figures(result: EvalResult, tallies: Mapping[str, Tally], functions: Functions) -> None:
    for target, tally in tallies.items():
        target_result = result.targets[target]
        target_result.rows = tally.rows
        target_result.health = dict(tally.health)
        target_result.metrics = {name: _figure(metric, tally, functions) for name, metric in result.definitions.items()}


def _figure(metric: Metric, tally: Tally, functions: Functions) -> Figure:
    formula = metric.formula
    figure = estimate(formula, tally.frame, metric.by, functions)
    count_misses(figure, metric, tally)
    if metric.name in tally.too_many_fields:
        add_note(figure, f"only the first {MOST_FIELDS} fields have a figure")
    # The rows that only the judge rated count as scored, so a note says how many of them people labelled.
    if isinstance(formula, Aggregate) and definition_of(formula).has_human_labels and not figure.note:
        labelled = _count_labelled(formula, tally.frame)
        figure.note = f"{labelled:,} of {counted(figure.n, 'scored row')} have a human label"
    return figure


def _count_labelled(aggregate: Aggregate, frame: Frame) -> int:
    labels = frame.columns[aggregate.columns[1].name]
    entries = zip(frame.keys, states_of(aggregate, frame), labels, strict=True)
    return len({key for key, state, label in entries if state == SCORED and label is not None})


def incomplete_figures(result: EvalResult, target: str, tally: Tally) -> dict[str, str]:
    """By metric, why its figure cannot be relied on. A comparison with the baseline counts for the other target."""
    reasons = {}
    for name, metric in result.definitions.items():
        if metric.needs_baseline and target == result.baseline:
            continue
        if reason := _why_incomplete(metric, result.targets[target].metrics[name], tally, result.tolerate):
            reasons[name] = reason
    return reasons


def _why_incomplete(metric: Metric, figure: Figure, tally: Tally, tolerate: float) -> str | None:
    if reason := too_many_unscored(metric.name, figure.n, figure.unscored, tolerate):
        return reason
    if figure.n and figure.value is None and user_functions_in(metric.formula):
        return f"`{metric.name}` has no value: {figure.note}"
    unsliced = tally.unsliced(metric)
    if not too_many_unscored(metric.name, tally.rows - unsliced, unsliced, tolerate):
        return None
    reason = f"the `by` of `{metric.name}` failed on {unsliced:,} of {counted(tally.rows, 'row')}"
    if tolerate:
        reason += ", more than `tolerate` allows"
    return reason


def too_many_unscored(name: str, scored: int, unscored: int, tolerate: float) -> str | None:
    """The message for more unscored rows than are tolerated. They are counted as they are beside the figure."""
    if unscored <= tolerate * (scored + unscored) + 1e-9:
        return None
    reason = f"`{name}` has {scored:,} of {scored + unscored:,} scored"
    if tolerate:
        reason += ", fewer than `tolerate` allows"
    return reason


@contextmanager
def loaded_functions(functions: Mapping[str, Function]) -> Iterator[Functions]:
    """The user's aggregates as plain functions. This thread's loop is busy, so async ones get another thread's."""
    runner = asyncio.Runner()

    async def awaited(result: Awaitable[Any]) -> Any:
        return await result

    def call(function: Callable[..., Any], /, *columns: Any, **options: Any) -> Any:
        result = function(*columns, **options)
        if inspect.isawaitable(result):
            return thread.submit(runner.run, awaited(result)).result()
        return result

    with ThreadPoolExecutor(1) as thread:
        try:
            yield {reference: partial(call, function.load()) for reference, function in functions.items()}
        finally:
            if functions:
                thread.submit(runner.close)
