"""The rules that give notices about a run as a whole. Those about an eval are in `analysis/rules/`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from evaldsl.analysis.notes import run_notes
from evaldsl.analysis.rules.losses import removed_evals
from evaldsl.compiler.declarations.targets import Service
from evaldsl.compiler.plan import Plan
from evaldsl.compiler.spec import PromptCall, Target
from evaldsl.core.errors import counted, listing
from evaldsl.records.notices import Notice, accepted, notice
from evaldsl.records.summary import Summary
from evaldsl.runtime.earlier.runs import EarlierRuns
from evaldsl.runtime.stack import Caller
from evaldsl.runtime.wiring import WiredEval


@dataclass(frozen=True)
class RunFacts:
    plan: Plan
    summary: Summary
    evals: Sequence[WiredEval]
    caller: Caller
    earlier: EarlierRuns


def missing_outputs(facts: RunFacts) -> Iterator[Notice]:
    for wired in facts.evals:
        if wired.outputs:
            yield from wired.outputs.check()


def latency_in_batches(facts: RunFacts) -> Iterator[Notice]:
    if facts.caller.context.options.batch:
        yield from batch_latency_notices(facts.plan)


def batch_latency_notices(plan: Plan) -> Iterator[Notice]:
    for part in plan.evals:
        names = [target.name for target in part.targets if target.kind.models]
        if names and "latency" in part.eval.reads:
            message = (
                f"a reply from a batch has no `latency`, so anything that uses `latency` in `{part.eval.name}` will "
                f"be unscored for {listing(names)}"
            )
            yield notice("warning", "batch-latency", message, subject=part.eval.name)


def no_early_stop(facts: RunFacts) -> Iterator[Notice]:
    if not facts.caller.context.options.until_decided:
        return
    for wired in facts.evals:
        if reason := wired.why_all_rows():
            yield notice("warning", "no-early-stop", reason, subject=wired.plan.eval.name)


def lost_evals(facts: RunFacts) -> Iterator[Notice]:
    """Tell of the earlier run's evals that are gone. Any eval that is left may accept the loss of another."""
    if not facts.earlier.against:
        return
    reasons: dict[str, str] = {}
    for eval_ in facts.plan.spec.evals.values():
        reasons.update(eval_.accepted)
    for found in removed_evals(facts.earlier.against, is_gating=True):
        if found.id in reasons:
            yield accepted(found, reasons[found.id])
        else:
            yield found


def called_afresh(facts: RunFacts) -> Iterator[Notice]:
    options = facts.caller.context.options
    if options.offline or options.no_cache:
        return
    for part in facts.plan.evals:
        if part.eval.requirements or options.against:
            for target in part.targets:
                yield from _called_afresh(target, facts.caller)


def _called_afresh(target: Target, caller: Caller) -> Iterator[Notice]:
    if target.cache and isinstance(target.kind, Service):
        message = f"`{target.name}` is a service that may have changed, so it was called afresh despite `cache: true`"
        yield notice("note", "called-afresh", message, "to reuse its replies, add `--offline`", subject=target.name)
    prompts = [site.effect for site in target.sites if isinstance(site.effect, PromptCall)]
    for called in (target.kind, *prompts):
        for model in called.models:
            if caller.models[model].may_change:
                message = f"`{model.name}` is served at your own address and may have changed, so it was called afresh"
                hint = "to cache its replies, give it a `version`"
                yield notice("note", "called-afresh", message, hint, subject=model.name)


def busy_process(facts: RunFacts) -> Iterator[Notice]:
    if not any("latency" in part.eval.reads for part in facts.plan.evals):
        return
    if message := facts.caller.context.timed_calls.warning():
        yield notice("warning", "busy-process", message)


def malformed_replies(facts: RunFacts) -> Iterator[Notice]:
    for name, count in facts.caller.context.malformed.items():
        message = f"{name} was asked again after {counted(count, 'malformed answer')}, which no score shows"
        hint = "to leave such rows unscored, give the model `retries: 0`"
        yield notice("warning", "malformed-replies", message, hint, subject=name)


def from_callees(facts: RunFacts) -> Iterator[Notice]:
    for callee in facts.caller.callees:
        yield from callee.notices()


def calls_avoided(facts: RunFacts) -> Iterator[Notice]:
    return run_notes(facts.summary)


RunRule = Callable[[RunFacts], Iterable[Notice]]

# The user is told of these at once, since they may want to stop the run.
BEFORE_CALLS: list[RunRule] = [missing_outputs, latency_in_batches, no_early_stop]
AFTER_CALLS: list[RunRule] = [lost_evals, called_afresh, busy_process, malformed_replies, from_callees, calls_avoided]
