"""What a run would send and cost: the real evaluator runs over the cache, with the dry run as its transport."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar

from evaldsl.compiler.evaluation.scope import Placeholder, Site
from evaldsl.compiler.plan import EvalPlan, Plan
from evaldsl.compiler.spec import Attach, Judgement, LocalFunction, Model, PromptCall, Step, Target
from evaldsl.core.errors import EvaldslError, suggest
from evaldsl.core.messages import text_of
from evaldsl.core.values import Unscored, Value, size_of
from evaldsl.records.rows import RowRecord
from evaldsl.records.target_output import TargetOutput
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
from evaldsl.runtime.stack import Caller
from evaldsl.runtime.targets.base import TargetRunner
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

    async def run_target(self, work: RowWork, inputs: Inputs) -> TargetOutput | Unscored:
        target = work.target
        open_ended = bool(target.user or target.kind.most_steps)
        output = await _unless_missed(self.inner.run_target(work, inputs), Misses(open_ended=open_ended))
        if open_ended and isinstance(output, Placeholder):
            self._allow_for_the_rest(work)
        return output

    def _allow_for_the_rest(self, work: RowWork) -> None:
        """An episode that the cache does not hold whole may go on to its limits."""
        target = work.target
        size = size_of(work.calls.conversation or [])
        turns = target.user.max_turns if target.user else 0
        for model in target.kind.models:
            size_with_tools = size + self.runners[target].size_of_tools
            self._allow_for(work, "target", model, target.kind.most_steps or turns, size_with_tools)
        if target.user:
            self._allow_for(work, "simulated_user", target.user.model, turns, size)
        self._note(
            f"`{target.name}` may continue until it reaches its limits, with up to {ASSUMED_REPLY:,} tokens added "
            "after each reply; `plan` runs no tools, so later steps may turn out to be cached"
        )

    def _allow_for(self, work: RowWork, role: str, model: Model, most_calls: int, size: int) -> None:
        made = sum(event.role == role for event in work.calls.transcript)
        self.transport.allow_for(work.calls.caller.models[model], most_calls - made, size, made)

    def _note(self, unknown: str) -> None:
        self.transport.estimate.unknowns[unknown] = None

    async def perform(self, work: RowWork, site: Site, arguments: dict[str, Value]) -> Value:
        misses = Misses(round=len(work.scope.answers))
        return await _unless_missed(self.inner.perform(work, site, arguments), misses)

    async def evaluated(self, work: RowWork, steps: Sequence[Step]) -> None:
        """Count the calls that stand behind a test, or in a list, whose value is not known yet."""
        reached = {site for site, _ in work.scope.answers}
        owners = [("output", work.target.sites), *((step.name, step.sites) for step in steps)]
        unknown: list[Site] = []
        for name, sites in owners:
            if isinstance(work.scope.names.get(name), Placeholder):
                unknown.extend(sites)
        for site in unknown:
            if site not in reached and (site.conditional or site.looped):
                await self._count_possible_call(work, site)

    async def _count_possible_call(self, work: RowWork, site: Site) -> None:
        if isinstance(site.effect, LocalFunction):
            return
        if isinstance(site.effect, Attach):
            self._note(f"`{site.step}` may attach a file after a call has answered, and its tokens are not counted")
            return
        if site.looped:
            self._note(
                f"`{site.step}` makes a call for each item of a list of unknown length; the estimate assumes one "
                "item per row"
            )
        else:
            self._note(f"`{site.step}` makes its call only if a condition is true")
        arguments: dict[str, Value] = {name: f"‹{name}›" for name in _parameters_of(site)}
        await _unless_missed(self.inner.perform(work, site, arguments), Misses(certain=False))


async def _unless_missed(work: Awaitable[T], misses: Misses) -> T | Placeholder:
    token = MISSES.set(misses)
    try:
        result = await work
    finally:
        MISSES.reset(token)
    if misses.placeholders:
        return Placeholder(misses.placeholders[0], "planned")
    return result


def _parameters_of(site: Site) -> list[str]:
    if isinstance(site.effect, Judgement):
        return [parameter.name for parameter in site.effect.rubric.signature.parameters]
    if isinstance(site.effect, PromptCall):
        return [parameter.name for parameter in site.effect.prompt.signature.parameters]
    return ["a", "b"]


class DryRun:
    def __init__(self, plan: Plan, options: Options, database: Database) -> None:
        context = RunContext.of_spec(plan.spec, options, database, Progress("plan"))
        earlier = EarlierRuns.find(History(database), options, plan)
        self.plan = plan = earlier.with_same_rows(plan)
        self._transport = DryRunTransport(context.batches)
        self._wiring = Wiring(context, self._transport)
        self._estimate = self._transport.estimate
        self._evals = [planned(self._wiring.wire(part, earlier, None), self._transport) for part in plan.evals]
        if options.until_decided:
            for wired in self._evals:
                name = wired.plan.eval.name
                may_stop = f"`{name}` stops as soon as the result is clear, so it may need far fewer calls than these"
                self._note(wired.why_all_rows() or may_stop)
        if options.batch:
            check_batch_apis(self._wiring.caller)
            self._note("costs are at batch prices")
            for notice in batch_latency_notices(plan):
                self._note(notice.text)

    async def estimate(self) -> RunEstimate:
        async with self._wiring.opened():
            for wired in self._evals:
                if wired.outputs:
                    for notice in wired.outputs.check():
                        self._note(notice.text)
                await wired.run(lambda _: None)
                if wired.evaluator.rescoring and wired.evaluator.rescoring.rescored:
                    self._note("this includes scoring the earlier run's outputs again, where a score has changed")
        add_costs(self._estimate, self._wiring.caller)
        if any(found.calls.high for found in self._estimate.models.values()):
            self._note("tokens are estimated from the length of the text")
            self._note(
                "asking a judge again after an unreadable reply adds calls, and identical prompts share one call"
            )
        return self._estimate

    async def prompts_of_row(self, key: str) -> list[RowRecord]:
        """Return a row's prompts, for each target. What is not known until the run stands as ‹a placeholder›."""
        records: list[RowRecord] = []
        async with self._wiring.opened():
            for wired in self._evals:
                if found := _key_in(wired.plan, key):
                    await replace(wired, plan=replace(wired.plan, keys=frozenset([found]))).run(records.append)
        if not records:
            keys = [row.key for row, _ in islice(self._evals[0].plan.rows(), 1000)]
            hint = suggest(key, keys) or f"the first row's key is `{keys[0]}`"
            raise EvaldslError(f"no row has the key `{key}`", hint)
        return [_with_prompts_only(record) for record in records if record["repeat"] == 1]

    def _note(self, unknown: str) -> None:
        self._estimate.unknowns[unknown] = None


def planned(wired: WiredEval, transport: DryRunTransport) -> WiredEval:
    """Return the eval as a dry run evaluates it."""
    actions = _PlannedActions(wired.evaluator.actions, transport, wired.runners)
    return replace(wired, evaluator=replace(wired.evaluator, actions=actions))


def add_costs(estimate: RunEstimate, caller: Caller) -> None:
    accounts = caller.context.progress.accounts
    for model, client in caller.models.items():
        found = estimate.models[model.name]
        found.cached = sum(account.cached for (owner, _), account in accounts.items() if owner is model)
        if not found.calls.high:
            found.cost = EstimateRange(0, 0)
            continue
        low = client.pricing.price(found.input_tokens.low, found.output_tokens.low)
        high = client.pricing.price(found.input_tokens.high, found.output_tokens.high)
        if low is None or high is None:
            estimate.unknowns[f"the price of {model.id} is unknown: give `{model.name}` a `price`"] = None
        else:
            per_call = client.pricing.per_call
            found.cost = EstimateRange(low + found.calls.low * per_call, high + found.calls.high * per_call)


def _with_prompts_only(record: RowRecord) -> RowRecord:
    """Take the placeholders out of a record's replies."""
    events = model_events(record)
    for event in events:
        if not event.reply:
            continue
        if placeholder := PLACEHOLDER.fullmatch(text_of(event.reply).strip('"')):
            event.reason = placeholder[0]
            event.reply = None
    record["transcript"] = transcript_record(events)
    return record


def _key_in(part: EvalPlan, wanted: str) -> str | None:
    """Find a row's key. Where keys are hashes, a row may also be asked for by its number."""
    wanted_number = None
    if wanted.isdecimal() and len(wanted) < 10 and not part.eval.dataset.key:
        wanted_number = int(wanted)
    for number, (row, _) in enumerate(part.rows(), 1):
        if row.key == wanted or number == wanted_number:
            return row.key
    return None
