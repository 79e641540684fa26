"""What a run would send and cost: the real evaluator runs over the cache, with the dry run as its transport."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from evaldsl.compiler.evaluation.scope import Placeholder, Site
from evaldsl.compiler.plan import EvalPlan, Plan
from evaldsl.compiler.spec import Attach, Judgement, PromptCall, Step, Target, UserFunction
from evaldsl.core.errors import EvaldslError, suggest
from evaldsl.core.messages import text_of
from evaldsl.core.values import Unscored, Value, size_of
from evaldsl.records.rows import RowRecord
from evaldsl.records.transcript import model_events, transcript_record
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.context import RunContext
from evaldsl.runtime.earlier.runs import EarlierRuns
from evaldsl.runtime.evaluator import Actions
from evaldsl.runtime.notices import batch_latency_notices
from evaldsl.runtime.options import Options
from evaldsl.runtime.preflight import check_batch_apis
from evaldsl.runtime.progress import Progress
from evaldsl.runtime.records import RowWork
from evaldsl.runtime.targets.base import Outcome, TargetRunner
from evaldsl.runtime.transports.dry_run import (
    ASSUMED_REPLY,
    MISSES,
    PLACEHOLDER,
    DryRunTransport,
    EstimateRange,
    Misses,
    RunEstimate,
)
from evaldsl.runtime.wiring import WiredEval, Wiring
from evaldsl.store import Database, History

T = TypeVar("T")


@dataclass(frozen=True)
class _PlannedActions:
    """Whatever rests on a call that was not made becomes a placeholder, so that no test is decided by it."""

    inner: Actions
    transport: DryRunTransport
    runners: Mapping[Target, TargetRunner[Any]]

    async def run_target(self, work: RowWork, inputs: Inputs) -> Outcome | Unscored:
        target = work.target
        open_ended = bool(target.user or target.kind.most_steps)
        outcome = await _unless_missed(self.inner.run_target(work, inputs), Misses(open_ended=open_ended))
        if open_ended and isinstance(outcome, Placeholder):
            self._allow_for_the_rest(work)
        return outcome

    def _allow_for_the_rest(self, work: RowWork) -> None:
        """An episode that the cache does not hold whole may go on to its limits."""
        target, user, size = work.target, work.target.user, size_of(work.calls.conversation or [])
        turns = user.max_turns if user else 0
        limits = [("target", model, target.kind.most_steps or turns) for model in target.kind.models]
        for role, model, most in limits + ([("simulated_user", user.model, turns)] if user else []):
            made = sum(event.role == role for event in work.calls.transcript)
            sent = size + self.runners[target].size_of_tools * (role == "target")
            self.transport.allow_for(work.calls.caller.models[model], most - made, sent, made)
        note = (
            f"`{target.name}` may continue until it reaches its limits, with up to {ASSUMED_REPLY:,} tokens added "
            "after each reply"
        )
        self.transport.estimate.unknowns[f"{note}; `plan` runs no tools, so later steps may turn out to be cached"] = (
            None
        )

    async def perform(self, work: RowWork, site: Site, arguments: dict[str, Value]) -> Value:
        return await _unless_missed(self.inner.perform(work, site, arguments), Misses())

    async def evaluated(self, work: RowWork, steps: Sequence[Step]) -> None:
        """Count the calls that stand behind a test, or in a list, whose value is not known yet."""
        reached = {site for site, _ in work.scope.answers}
        owners = [("output", work.target.sites), *((step.name, step.sites) for step in steps)]
        unknown = (it for name, sites in owners if isinstance(work.scope.names.get(name), Placeholder) for it in sites)
        for site in unknown:
            if site in reached or not (site.conditional or site.looped) or isinstance(site.effect, UserFunction):
                continue
            if isinstance(site.effect, Attach):
                note = f"`{site.step}` may attach a file after a call has answered, and its tokens are not counted"
                self.transport.estimate.unknowns[note] = None
                continue
            if site.looped:
                note = (
                    f"`{site.step}` makes a call for each item of a list of unknown length; the estimate assumes one "
                    "item per row"
                )
            else:
                note = f"`{site.step}` makes its call only if a condition is true"
            self.transport.estimate.unknowns[note] = None
            arguments: dict[str, Value] = {name: f"‹{name}›" for name in _parameters_of(site)}
            await _unless_missed(self.inner.perform(work, site, arguments), Misses(certain=False))


async def _unless_missed(work: Awaitable[T], misses: Misses) -> T | Placeholder:
    token = MISSES.set(misses)
    try:
        result = await work
    finally:
        MISSES.reset(token)
    return Placeholder(misses.placeholders[0], "planned") if misses.placeholders else result


def _parameters_of(site: Site) -> list[str]:
    if isinstance(site.effect, Judgement):
        return [it.name for it in site.effect.rubric.signature.parameters]
    if isinstance(site.effect, PromptCall):
        return [it.name for it in site.effect.prompt.signature.parameters]
    return ["a", "b"]


class DryRun:
    def __init__(self, plan: Plan, options: Options, database: Database) -> None:
        context = RunContext(options, plan.spec.environment, plan.spec.secrets, database, Progress("plan"))
        earlier, transport = EarlierRuns.find(History(database), options, plan), DryRunTransport(context.batches)
        context.uses_untrusted = bool(plan.spec.untrusted)
        self._wiring, self._transport, self._estimate = Wiring(context, transport), transport, transport.estimate
        self._evals = [self._planned(self._wiring.wire(part, earlier, lambda *_: {})) for part in plan.evals]
        for wired in self._evals if options.until_decided else ():
            may_stop = (
                f"`{wired.plan.eval.name}` stops as soon as the result is clear, so it may need far fewer calls than "
                "these"
            )
            self._estimate.unknowns[wired.why_all_rows() or may_stop] = None
        if options.batch:
            check_batch_apis(self._wiring.caller)
            self._estimate.unknowns["costs are at batch prices"] = None
            self._estimate.unknowns |= dict.fromkeys(notice.text for notice in batch_latency_notices(plan))

    async def estimate(self) -> RunEstimate:
        estimate = self._estimate
        async with self._wiring.opened():
            for wired in self._evals:
                estimate.unknowns |= dict.fromkeys(
                    notice.text for notice in (wired.outputs.check() if wired.outputs else ())
                )
                await wired.run(lambda _: None)
                if wired.evaluator.rescoring and wired.evaluator.rescoring.rescored:
                    note = "this includes scoring the earlier run's outputs again, where a score has changed"
                    estimate.unknowns[note] = None
        self._add_costs()
        if any(found.calls.high for found in estimate.models.values()):
            estimate.unknowns["tokens are estimated from the length of the text"] = None
            estimate.unknowns[
                "asking a judge again after an unreadable reply adds calls, and identical prompts share one call"
            ] = None
        return estimate

    async def prompts_of_row(self, key: str) -> list[RowRecord]:
        """A row's prompts, for each target. What is not known until the run stands as ‹a placeholder›."""
        records: list[RowRecord] = []
        async with self._wiring.opened():
            for wired in self._evals:
                if found := _key_in(wired.plan, key):
                    await replace(wired, plan=replace(wired.plan, keys=frozenset([found]))).run(records.append)
        if not records:
            keys = [row.key for _, (row, _) in zip(range(1000), self._evals[0].plan.rows(), strict=False)]
            hint = suggest(key, keys) or f"the first row's key is `{keys[0]}`"
            raise EvaldslError(f"no row has the key `{key}`", hint)
        return [_with_prompts_only(record) for record in records if record["repeat"] == 1]

    def _planned(self, wired: WiredEval) -> WiredEval:
        actions = _PlannedActions(wired.evaluator.actions, self._transport, wired.runners)
        return replace(wired, evaluator=replace(wired.evaluator, actions=actions))

    def _add_costs(self) -> None:
        accounts = self._wiring.context.progress.accounts
        for model, client in self._wiring.caller.models.items():
            found = self._estimate.models[model.name]
            found.cached = sum(it.cached for (owner, _), it in accounts.items() if owner is model)
            low = client.pricing.price(found.input_tokens.low, found.output_tokens.low) if found.calls.high else 0
            high = client.pricing.price(found.input_tokens.high, found.output_tokens.high) if found.calls.high else 0
            if low is None or high is None:
                self._estimate.unknowns[f"the price of {model.id} is unknown: give `{model.name}` a `price`"] = None
            else:
                found.cost = EstimateRange(low, high)


def _with_prompts_only(record: RowRecord) -> RowRecord:
    """A placeholder is no reply."""
    events = model_events(record)
    for event in events:
        if event.reply and (placeholder := PLACEHOLDER.fullmatch(text_of(event.reply).strip('"'))):
            event.reason, event.reply = placeholder[0], None
    record["transcript"] = transcript_record(events)
    return record


def _key_in(part: EvalPlan, wanted: str) -> str | None:
    """Where keys are hashes, a row may also be asked for by its number."""
    numbered = int(wanted) if wanted.isdecimal() and not part.eval.dataset.key and len(wanted) < 10 else None
    return next(
        (row.key for number, (row, _) in enumerate(part.rows(), 1) if row.key == wanted or number == numbered), None
    )
