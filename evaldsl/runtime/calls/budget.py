"""The layer that counts what is spent, and the budget that is never passed."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from evaldsl.analysis.wording import money
from evaldsl.backend import BackendError
from evaldsl.runtime.calls.call import Answer, Call, Callee, Handler, Response
from evaldsl.runtime.calls.record import log
from evaldsl.runtime.context import RunContext, StopSignal


class Budget:
    """Each call sets its worst case aside before it is sent, and gives back what it did not use."""

    def __init__(self, dollars: float, stop: StopSignal) -> None:
        self._dollars, self._stop = dollars, stop
        self._spent, self._held, self._holders = 0.0, 0.0, 0
        self._assumed = 0.0  # the part of what is spent that no reply accounts for
        self._costliest, self._exhausted = 0.0, False
        self._turn, self._settled = asyncio.Lock(), asyncio.Event()

    @property
    def to_go_on(self) -> float | None:
        """The budget with which to resume: what is left, or as much again once it is spent. None if no call fits."""
        dollars = self._dollars if self._exhausted else self._dollars - self._spent - self._held
        return dollars if dollars >= self._costliest else None

    async def reserve(self, worst: float) -> bool:
        self._costliest = max(self._costliest, worst)
        async with self._turn:
            while not self._stop.failure and self._spent + self._held + worst > self._dollars:
                if not self._holders:
                    self._give_up(worst)
                    break
                log.info("waiting for running calls, which have reserved the rest of the budget")
                self._settled.clear()
                await self._settled.wait()
            if not self._stop.failure:
                self._held, self._holders = self._held + worst, self._holders + 1
            return not self._stop.failure

    def settle(self, worst: float, cost: float | None) -> None:
        """A call whose cost is unknown counts at its worst."""
        if cost is None:
            cost, self._assumed = worst, self._assumed + worst
        self._spent, self._holders = self._spent + cost, self._holders - 1
        self._held = self._held - worst if self._holders else 0.0
        self._settled.set()

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """Within this, a call that does not fit waits, as it does while others are in flight."""
        self._holders += 1
        try:
            yield
        finally:
            self.settle(0, 0)

    def _give_up(self, worst: float) -> None:
        self._exhausted = True
        budget, could = f"the budget of {money(self._dollars)}", f"could cost {money(worst)}"
        if worst > self._dollars:
            self._stop.set(f"{budget} is too small: one call {could}", "raise `--budget`, or lower `max_tokens`")
        else:
            assumed = f" (counting {money(self._assumed)} for calls of unknown cost)" if self._assumed else ""
            reason = f"{budget} is spent: {money(self._spent)} is used{assumed}, and the next call {could}"
            self._stop.set(reason, "resume, with a `--budget` for the remaining calls")


@dataclass(frozen=True)
class BudgetLayer:
    inner: Handler
    callee: Callee
    budget: Budget | None
    context: RunContext

    async def send(self, call: Call) -> Answer:
        # A call that is already in a batch was counted by the command that sent it.
        worst = self.callee.worst_cost(call.request) if self.budget and not self.context.batches.of(call.key) else 0
        if not (self.budget and worst and await self._reserve(self.budget, worst)):  # if refused, the run has stopped
            return self._counted(call, await self.inner.send(call))
        cost: float | None = None
        try:
            answer = self._counted(call, await self.inner.send(call))
            cost = answer.cost if isinstance(answer, Response) else None
            return answer
        except BackendError as error:
            cost = None if error.billable else 0.0
            raise
        finally:
            self.budget.settle(worst, cost)

    async def _reserve(self, budget: Budget, worst: float) -> bool:
        self.context.progress.over_budget += 1
        with self.context.activity.waiting():
            is_reserved = await budget.reserve(worst)
        self.context.progress.over_budget -= 1
        return is_reserved

    def _counted(self, call: Call, answer: Answer) -> Answer:
        if isinstance(answer, Response):
            answer.cost = self.callee.cost(answer.value)
            call.account.charge(*self.callee.used_tokens(answer.value), answer.cost)
        return answer
