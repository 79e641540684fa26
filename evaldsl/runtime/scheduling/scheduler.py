"""Streams an eval's rows through a bounded pool, and hands on their records in the dataset's order."""

import asyncio
from collections.abc import Callable

from evaldsl.compiler.plan import EvalPlan
from evaldsl.core.values import size_of
from evaldsl.data import Row
from evaldsl.records.rows import RowRecord
from evaldsl.runtime.evaluator import Evaluator
from evaldsl.runtime.stack import together

# Finished rows wait for any slow one before them. Past this many characters of them, no further row is begun.
_MOST_WAITING = 32_000_000
_ROWS_BETWEEN_PAUSES = 64  # rows that need no call never wait, and the rest of the loop needs its turn
_ROWS_BETWEEN_PAUSES_WITH_CALLS = 4  # nor do those that the cache answers


class Scheduler:
    def __init__(
        self, plan: EvalPlan, evaluator: Evaluator, concurrency: int, emit: Callable[[RowRecord], None]
    ) -> None:
        """`concurrency` is the number of calls that can be in flight at once, or 0 if the rows make none."""
        self._plan = plan
        self._evaluator = evaluator
        self._emit = emit
        self._progress = evaluator.caller.context.progress
        self._width = 2 * concurrency  # some rows are to spare, for those that wait
        self._finished: dict[int, tuple[list[RowRecord], int]] = {}  # by position, with their size
        self._next = 0  # the position of the row to hand on next
        self._waiting = 0  # the size of the finished rows
        self._room = asyncio.Event()
        self._rows = enumerate(plan.rows())
        self._compares = "baseline" in plan.eval.reads
        self._baseline_rows: dict[str, Row] = {}
        if self._compares and any(target.where for target in plan.targets):
            # The baseline's output for a key then comes from another row of the file.
            self._baseline_rows = {row.key: row for row, indexes in plan.rows() if 0 in indexes}

    async def run(self) -> None:
        workers = self._start(min(max(1, self._width), sum(self._plan.counts)))
        try:
            await self._until_done(workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    def _start(self, count: int) -> list[asyncio.Task[None]]:
        return [asyncio.create_task(self._work()) for _ in range(count)]

    async def _until_done(self, workers: list[asyncio.Task[None]]) -> None:
        await asyncio.gather(*workers)

    async def _work(self) -> None:
        rows_between_pauses = _ROWS_BETWEEN_PAUSES_WITH_CALLS if self._width else _ROWS_BETWEEN_PAUSES
        for count, (position, (row, indexes)) in enumerate(self._rows, 1):
            records = await self._records_of(row, indexes)
            self._progress.done += len(records)
            size = 0 if position == self._next else size_of(records)
            self._finished[position] = (records, size)
            self._waiting += size
            self._emit_in_order()
            while self._waiting > _MOST_WAITING:
                self._room.clear()
                await self._room.wait()
            if count % rows_between_pauses == 0:
                await asyncio.sleep(0)

    def _emit_in_order(self) -> None:
        while self._next in self._finished:
            records, size = self._finished.pop(self._next)
            for record in records:
                self._emit(record)
            self._next += 1
            self._waiting -= size
            self._room.set()

    async def _records_of(self, row: Row, indexes: list[int]) -> list[RowRecord]:
        if len(indexes) == self._plan.eval.repeats == 1 and not self._compares:
            return [await self._record(row, indexes[0], 1)]
        wanted = [(index, repeat) for index in indexes for repeat in range(1, self._plan.eval.repeats + 1)]
        if self._compares:
            return await self._beside_baseline(row, wanted)
        if not self._width:
            return [await self._record(row, index, repeat) for index, repeat in wanted]
        return await together([self._record(row, index, repeat) for index, repeat in wanted])

    async def _record(self, row: Row, index: int, repeat: int) -> RowRecord:
        work = await self._evaluator.answer(row, self._plan.targets[index], repeat)
        return await self._evaluator.score(work, None)

    async def _beside_baseline(self, row: Row, wanted: list[tuple[int, int]]) -> list[RowRecord]:
        """Run all of a row's targets before any is scored, since the scores read the first one's results."""
        rows = dict.fromkeys(wanted, row)
        if row.key in self._baseline_rows:
            rows |= {(0, repeat): self._baseline_rows[row.key] for _, repeat in wanted}
        answers = []
        for (index, repeat), own_row in rows.items():
            answers.append(self._evaluator.answer(own_row, self._plan.targets[index], repeat))
        works = dict(zip(rows, await together(answers), strict=True))

        baselines = {repeat: dict(work.scope.names) for (index, repeat), work in works.items() if index == 0}
        records = []
        for index, repeat in wanted:
            baseline = baselines.get(repeat) if index else None
            records.append(self._evaluator.score(works[index, repeat], baseline))
        return await together(records)
