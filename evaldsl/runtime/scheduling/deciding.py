"""The scheduler of `--until-decided`. It takes the rows in a seeded order, and never runs far ahead of the results."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from evaldsl.analysis.stopping import StoppingRule
from evaldsl.compiler.plan import EvalPlan
from evaldsl.compiler.shuffling import ShuffledRows
from evaldsl.data import Row
from evaldsl.records.rows import RowRecord
from evaldsl.runtime.evaluator import Evaluator
from evaldsl.runtime.scheduling.scheduler import Scheduler

# The rows that may be begun beyond those that are counted: this many, or this share of those.
_FEWEST_AHEAD = 8
_SHARE_AHEAD = 1 / 8


@dataclass(frozen=True)
class _Begun:
    unit: str
    records: asyncio.Task[list[RowRecord]]


class DecidingScheduler(Scheduler):
    def __init__(
        self,
        plan: EvalPlan,
        evaluator: Evaluator,
        concurrency: int,
        emit: Callable[[RowRecord], None],
        rows: ShuffledRows,
        rule: StoppingRule,
    ) -> None:
        super().__init__(plan, evaluator, concurrency, emit)
        self._shuffled = rows
        self._rule = rule
        self._begun: deque[_Begun] = deque()

    async def run(self) -> None:
        try:
            await self._until_decided()
            # These rows count for nothing, but their calls are paid for, and so are counted and cached.
            for records in await asyncio.gather(*(begun.records for begun in self._begun)):
                for record in records:
                    self._rule.add_unused(record)
        finally:
            for begun in self._begun:
                begun.records.cancel()
            await asyncio.gather(*(begun.records for begun in self._begun), return_exceptions=True)

    async def _until_decided(self) -> None:
        rule = self._rule
        rows = iter(self._shuffled)
        counted = 0
        while rule.active:
            # The next row is always begun too, since it shows whether a cluster has ended.
            ahead = max(2, min(2 * self._width, max(_FEWEST_AHEAD, int(counted * _SHARE_AHEAD))))
            for row, indexes in islice(rows, ahead - len(self._begun)):
                self._begun.append(self._begin(row, indexes))
            if not self._begun:
                return
            records = await self._begun[0].records
            unit = self._begun.popleft().unit
            counted += 1
            for record in records:
                if record["target"] in rule.active:
                    self._emit(record)
                    rule.add(record)
                    self._progress.done += 1
                else:
                    rule.add_unused(record)
            if self._begun and self._begun[0].unit != unit and rule.is_time_to_look():
                await self._evaluator.caller.context.timed_calls.compute(rule.look)

    def _begin(self, row: Row, indexes: list[int]) -> _Begun:
        active = [index for index in indexes if self._plan.targets[index].name in self._rule.active]

        async def records() -> list[RowRecord]:
            return await self._records_of(row, active) if active else []

        return _Begun(self._shuffled.unit_of(row), asyncio.create_task(records()))
