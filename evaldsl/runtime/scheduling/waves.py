"""The scheduler of `--batch`. All rows go as far as they can, and the calls at which they then wait are one wave."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext

from evaldsl.compiler.plan import EvalPlan
from evaldsl.records.rows import RowRecord
from evaldsl.runtime.evaluator import Evaluator
from evaldsl.runtime.scheduling.scheduler import Scheduler
from evaldsl.runtime.transports.batch import BatchTransport

# A row stays in memory while it waits. Past either limit, further rows begin only as others finish.
MOST_ROWS = 100_000  # times targets and repeats
MOST_CHARACTERS = 500_000_000  # of requests, attachments included, and of finished rows


class WaveScheduler(Scheduler):
    def __init__(
        self,
        plan: EvalPlan,
        evaluator: Evaluator,
        concurrency: int,
        emit: Callable[[RowRecord], None],
        transport: BatchTransport,
    ) -> None:
        super().__init__(plan, evaluator, concurrency, emit)
        self._transport = transport
        self._activity = evaluator.caller.context.activity

    async def _until_done(self, workers: list[asyncio.Task[None]]) -> None:
        # The first wave collects the batches of earlier runs, so a spent budget must not stop the run before it.
        budget = self._evaluator.caller.budget
        with budget.kept_open() if budget else nullcontext():
            await self._widen(workers)
            await self._next_wave(workers)
        while await self._next_wave(workers):
            pass

    async def _next_wave(self, workers: list[asyncio.Task[None]]) -> bool:
        """False if all the rows are done. It raises what a worker has raised."""
        await self._activity.settled()
        for worker in workers:
            if worker.done():
                worker.result()
        await self._transport.send_wave()
        return not all(worker.done() for worker in workers)

    async def _widen(self, workers: list[asyncio.Task[None]]) -> None:
        """Add workers while all of them wait, a few at a time, since a row's size is known only once it has begun."""
        most = MOST_ROWS // (len(self._plan.targets) * self._plan.eval.repeats)
        while True:
            await self._activity.settled()
            is_full = len(workers) >= most or self._transport.size + self._waiting > MOST_CHARACTERS
            if is_full or any(worker.done() for worker in workers):  # one that is done found no further row
                return
            workers += self._start(min(len(workers) // 4 + 1, most - len(workers)))
