"""The transport of `--batch`. A batched call waits here for the next wave, and other calls are made locally.

A wave is sent when the run's `Activity` shows that no other work is in progress.
"""

import asyncio
from collections.abc import Sequence

from evaldsl.backend import BackendError
from evaldsl.core.values import size_of
from evaldsl.runtime.account import Account
from evaldsl.runtime.callees.models import ModelClient
from evaldsl.runtime.calls.call import Answer, Call, Callee, Response
from evaldsl.runtime.context import RunContext
from evaldsl.runtime.transports.batch_queue import BatchQueue
from evaldsl.runtime.transports.local import LocalTransport


class BatchTransport(LocalTransport):
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._queues: dict[Callee, BatchQueue] = {}
        self.size = 0  # characters of the requests that wait

    async def open(self, callees: Sequence[Callee]) -> None:
        self._context.batches.remove_expired()
        models = [callee for callee in callees if isinstance(callee, ModelClient) and callee.is_batched]
        self._queues = {model: BatchQueue(model, self._context) for model in models}

    async def send(self, callee: Callee, call: Call) -> Answer:
        if callee not in self._queues:
            return await super().send(callee, call)
        assert call.key
        self.size += size_of([*call.request.messages, call.request.text])
        self._context.progress.to_submit += 1
        queued = self._queues[callee].add(call)
        try:
            with self._context.activity.waiting():
                answer = await queued.answer
        except BackendError:
            self._context.batches.remove(call.key)
            raise
        if isinstance(answer, Response):  # the cache gets it in this turn of the loop, so one commit holds both
            self._context.batches.remove(call.key)
            if queued.is_reported:
                call.account.cached += 1
                call.account = Account()  # the layers above charge this one, which no report includes
        return answer

    async def send_wave(self) -> None:
        """Send the calls that wait, and return when all of them are answered or the run has stopped."""
        self.size = 0
        self._context.progress.to_submit = 0  # each queue counts anew those that are in no batch yet
        tasks = [asyncio.create_task(queue.answer_all()) for queue in self._queues.values()]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
