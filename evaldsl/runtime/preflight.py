"""What is checked after the spec and before any call: keys, packages, the user's code and prices."""

from collections.abc import Callable, Sequence
from functools import partial

from evaldsl.compiler.spec import LocalFunction, Similarity
from evaldsl.core.errors import EvaldslError, counted
from evaldsl.records.summary import Summary
from evaldsl.runtime.callees.pricing import check_priced
from evaldsl.runtime.stack import Caller
from evaldsl.runtime.wiring import WiredEval
from evaldsl.store import Batches, Database, History


def check_ready(evals: Sequence[WiredEval], caller: Caller) -> None:
    with caller.context.redactor.errors():
        _check_all_present(evals, caller)
    for wired in evals:
        for runner in wired.runners.values():
            runner.load(wired.plan.table.columns)
        for called in wired.plan.callees:
            if isinstance(called, LocalFunction):
                caller.function(called).load()
        for function in wired.plan.eval.functions.values():
            function.load()
    if caller.budget:
        _check_prices(evals, caller)


def _check_prices(evals: Sequence[WiredEval], caller: Caller) -> None:
    all_called = [called for wired in evals for called in wired.plan.callees]
    for model, client in caller.models.items():
        only_embeds = all(isinstance(called, Similarity) for called in all_called if model in called.models)
        check_priced(model, client.pricing, only_embeds)


def check_no_batches_left(summary: Summary, database: Database) -> None:
    """Refuse a run without `--batch` that follows an unfinished one with it, and so would pay a second time."""
    batches = Batches(database)
    batches.load()
    count = batches.uncollected(set(summary.models.values()))
    if not count:
        return
    history = History(database)
    for run in history.summaries():
        if run.spec == summary.spec and not run.has_all_results and history.setup(run.run).options.get("batch"):
            message = f"run {run.run} left {counted(count, 'request')} in batches, which this run would pay for again"
            hint = f"to collect them, add `--batch`; to give them up, first run `evaldsl runs delete {run.run}`"
            raise EvaldslError(message, hint)


def _check_all_present(evals: Sequence[WiredEval], caller: Caller) -> None:
    """Raise one EvaldslError that names every batch API, key, package, program and sandbox that is missing."""
    checks = _batch_checks(caller)
    if not caller.context.options.offline:
        checks += [client.check for client in caller.models.values()]
    for wired in evals:
        checks += [runner.check for runner in wired.runners.values()]
        checks += [caller.function(called).check for called in wired.plan.callees if isinstance(called, LocalFunction)]
    _check_each(checks)


def check_batch_apis(caller: Caller) -> None:
    _check_each(_batch_checks(caller))


def _batch_checks(caller: Caller) -> list[Callable[[], object]]:
    return [partial(getattr, client, "batch_api") for client in caller.models.values() if client.is_batched]


def _check_each(checks: Sequence[Callable[[], object]]) -> None:
    problems: dict[str, EvaldslError] = {}
    for check in checks:
        try:
            check()
        except EvaldslError as error:
            problems[str(error)] = error
    if problems:
        *others, last = problems.values()
        raise EvaldslError("\nerror: ".join([*map(str, others), last.message]), last.hint)
