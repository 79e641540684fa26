"""The one place where a run's parts are put together, for `run`, `plan`, `test`, `audit` and `tune` alike."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from evaldsl.analysis.decisions import why_all_rows
from evaldsl.analysis.facts import GateSettings
from evaldsl.analysis.tally import Tally
from evaldsl.compiler.plan import EvalPlan
from evaldsl.compiler.shuffling import ShuffledRows
from evaldsl.compiler.spec import Chat, Eval, LocalFunction, Target
from evaldsl.compiler.tool_names import unoffered
from evaldsl.labels.lookup import LabelLookup
from evaldsl.records.rows import RowRecord
from evaldsl.records.summary import EarlyStop
from evaldsl.runtime.calls.call import Callee, Transport
from evaldsl.runtime.context import RunContext
from evaldsl.runtime.earlier.results import StoredResults
from evaldsl.runtime.earlier.runs import EarlierRuns
from evaldsl.runtime.evaluator import Evaluator, LiveActions
from evaldsl.runtime.scheduling.scheduler import Scheduler
from evaldsl.runtime.scheduling.waves import WaveScheduler
from evaldsl.runtime.stack import Caller
from evaldsl.runtime.targets import runner_for
from evaldsl.runtime.targets.base import TargetRunner
from evaldsl.runtime.transports.batch import BatchTransport
from evaldsl.runtime.transports.local import LocalTransport, OfflineTransport
from evaldsl.syntax.diagnostics import SpecError

_FLUSH_EVERY = 0.1  # seconds; at most this much finished work is lost if the process is killed


@dataclass(frozen=True)
class WiredEval:
    plan: EvalPlan
    evaluator: Evaluator
    runners: Mapping[Target, TargetRunner[Any]]
    callees: set[Callee]
    outputs: StoredResults | None  # of the run that `--outputs-from` names

    @property
    def _concurrency(self) -> int:
        by_group = {callee.limit_group: callee.limits.concurrency for callee in self.callees}
        return sum(by_group.values())

    def empty_tallies(self) -> dict[str, Tally]:
        """Return one for each target, to add its records to."""
        eval_ = self.plan.eval
        clustered = eval_.dataset.cluster is not None
        return {target.name: Tally(eval_.metrics, eval_.repeats, clustered) for target in self.plan.targets}

    def check_called_names(self) -> None:
        """Check `called` against the tools that the MCP servers have listed, if all of those are in this run."""
        if not self.plan.eval.server_tools:
            return
        offered: set[str] = set()
        for target in self.plan.eval.targets:
            assert isinstance(target.kind, Chat)
            listed = self.runners[target].tool_names if target in self.runners else None
            if listed is None and target.kind.has_servers:
                return
            offered |= target.kind.tool_names | (listed or set())
        if errors := unoffered(self.plan.eval.server_tools, offered):
            raise SpecError(errors)

    async def run(self, emit: Callable[[RowRecord], None]) -> None:
        transport = self.evaluator.caller.transport
        if isinstance(transport, BatchTransport) and any(callee.is_batched for callee in self.callees):
            await WaveScheduler(self.plan, self.evaluator, self._concurrency, emit, transport).run()
        else:
            await Scheduler(self.plan, self.evaluator, self._concurrency, emit).run()

    async def run_until_decided(
        self, emit: Callable[[RowRecord], None], tallies: Mapping[str, Tally], settings: GateSettings
    ) -> EarlyStop:
        from evaldsl.analysis.stopping import EarlierRecords, StoppingRule
        from evaldsl.runtime.scheduling.deciding import DecidingScheduler

        seed = self.evaluator.caller.context.options.seed
        rescoring = self.evaluator.rescoring
        rows = ShuffledRows(self.plan, seed)
        earlier = None
        if rescoring:
            earlier = EarlierRecords(rescoring.pair.row_overlaps(self.plan.eval.name), rescoring.earlier_record)
        edits = [stored.edits for stored in (self.outputs, rescoring) if stored]
        rule = StoppingRule(self.plan, tallies, rows.largest_cluster, settings, earlier, edits)
        await DecidingScheduler(self.plan, self.evaluator, self._concurrency, emit, rows, rule).run()
        return rule.finish(seed)

    def why_all_rows(self) -> str | None:
        """Why `--until-decided` cannot stop this eval early."""
        has_earlier = self.evaluator.rescoring is not None
        if self.evaluator.caller.context.options.against and not has_earlier:
            reason: str | None = "the earlier run has no figures for it"
        else:
            reason = why_all_rows(self.plan, has_earlier)
        if not reason:
            return None
        return f"all rows of `{self.plan.eval.name}` will run, despite `--until-decided`: {reason}"


class Wiring:
    def __init__(self, context: RunContext, transport: Transport | None = None) -> None:
        self.context = context
        self.caller = Caller(context, transport or _transport_for(context))
        self.unclosed: list[str] = []  # what went wrong in closing
        self._unprepared: list[WiredEval] = []

    def wire(
        self,
        plan: EvalPlan,
        earlier: EarlierRuns,
        labels: LabelLookup | None,
        own_runners: Sequence[TargetRunner[Any]] = (),
    ) -> WiredEval:
        """`own_runners` are for further targets, which are not of the spec."""
        caller = self.caller

        def columns_of(target: Target) -> frozenset[str]:
            return runner_for(target, caller).columns()

        outputs = earlier.outputs_for(plan, columns_of)
        runners = {target: runner_for(target, caller, outputs) for target in plan.targets}
        runners |= {runner.target: runner for runner in own_runners}
        sites = [*plan.sites, *(site for runner in own_runners for site in runner.target.sites)]
        effects = [site.effect for site in sites]
        callees: list[Callee] = [
            *(callee for runner in runners.values() for callee in runner.callees),
            *(caller.model(model) for called in (*plan.callees, *effects) for model in called.models),
            *(caller.function(effect) for effect in effects if isinstance(effect, LocalFunction)),
        ]
        for callee in callees:
            caller.add(callee)
        evaluator = Evaluator(plan.eval, caller, LiveActions(runners), labels, earlier.rescoring_for(plan, columns_of))
        wired = WiredEval(plan, evaluator, runners, set(callees), outputs)
        self._unprepared.append(wired)
        return wired

    async def prepare(self) -> None:
        """Get the evals' targets ready. `opened` does so for those that are wired before it."""
        while self._unprepared:
            wired = self._unprepared.pop(0)
            for runner in wired.runners.values():
                await runner.prepare()
            wired.check_called_names()

    @asynccontextmanager
    async def opened(self, tick: Callable[[], None] = lambda: None) -> AsyncIterator[None]:
        """Calls can be made within this. Several times a second the store is committed, and `tick` is called."""

        async def keep_ticking() -> None:
            while True:
                tick()
                await self.context.timed_calls.sleep(_FLUSH_EVERY)
                self.context.cache.flush(wait=False)

        async def close() -> None:
            self.unclosed += await self.caller.close()

        async with AsyncExitStack() as stack:
            stack.enter_context(self.context.redactor.errors())
            stack.callback(self.context.timed_calls.close)
            stack.push_async_callback(close)
            await self.caller.open()
            stack.callback(self.context.cache.flush)
            await self.prepare()
            stack.callback(asyncio.create_task(keep_ticking()).cancel)
            yield


def label_lookup(eval_: Eval) -> LabelLookup | None:
    if not eval_.labels:
        return None
    return LabelLookup(eval_.labels, eval_.name, eval_.metrics)


def _transport_for(context: RunContext) -> Transport:
    options = context.options
    transport: Transport = BatchTransport(context) if options.batch else LocalTransport()
    if options.workers or options.cluster:
        from evaldsl.runtime.transports.dask.transport import DaskTransport

        transport = DaskTransport(options.workers, options.cluster, context.stop)
    return OfflineTransport(transport) if options.offline else transport
