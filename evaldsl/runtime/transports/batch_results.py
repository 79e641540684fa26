"""Waits for one batch, and answers its calls from its results."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import TypeVar

from evaldsl.backend import BackendError, BatchStatus, Fault, Request
from evaldsl.core.errors import counted
from evaldsl.runtime.callees.models import ModelClient
from evaldsl.runtime.calls.call import Answer, Response
from evaldsl.runtime.calls.record import log
from evaldsl.runtime.calls.retry import backoff
from evaldsl.runtime.context import RunContext
from evaldsl.store import Batch

T = TypeVar("T")

_SHORTEST_POLL, _LONGEST_POLL = 0.1, 60.0  # seconds. Between those, the pause is a fifth of the wait so far
_ADVICE = {
    Fault.KEY_REFUSED: "check its key, and resume",
    Fault.UNKNOWN_MODEL: (
        "resume with the API key that created the batch; if the batch is still not found, its requests are sent again"
    ),
}
_NOT_THERE = BackendError(Fault.SERVER, "the provider cannot find the batch")
_NO_RESULT = BackendError(Fault.SERVER, "the batch has no result for this request", billable=True)


@dataclass(slots=True)
class QueuedCall:
    request: Request
    answer: asyncio.Future[Answer]

    def resolve(self, answer: Answer) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)

    def fail(self, error: BackendError) -> None:
        """With a copy, because one error that thousands of calls raise would collect all their tracebacks."""
        if not self.answer.done():
            copy = BackendError(error.fault, error.message, error.retry_after)
            copy.billable = error.billable
            self.answer.set_exception(copy)


def custom_id(batch: Batch, key: bytes) -> str:
    """Anthropic allows 64 letters, digits, `-` and `_`. The label keeps another batch's results from passing."""
    return f"{batch.label}-{key.hex()}"


class _Stopped(Exception):
    pass


class BatchReader:
    def __init__(
        self,
        client: ModelClient,
        context: RunContext,
        batch: Batch,
        calls: dict[bytes, QueuedCall],
        failure: BackendError | None,
    ) -> None:
        """`failure` is what creating the batch gave, in this run, in place of an id."""
        self._client, self._api, self._context, self._stop = client, client.batch_api, context, context.stop
        self._batch, self._calls, self._failure = batch, calls, failure
        self._by_id = {custom_id(batch, key): call for key, call in calls.items()}
        self._errors: dict[str, BackendError] = {}
        self._began = monotonic()

    async def run(self) -> BackendError | None:
        """If the provider's queue had no room for the batch, this gives its refusal and leaves the calls to be sent."""
        batch, context = self._batch, self._context
        context.progress.batches[batch] = 0
        try:
            status = await self._collect(batch.id) if batch.id else await self._search()
        except _Stopped:
            return None
        except BackendError:
            status = BatchStatus(True, error=_NOT_THERE)
        del context.progress.batches[batch]
        if status.queue_full and batch.is_new:  # an earlier run's calls must pass the budget before they are sent again
            for key in self._calls:
                context.batches.remove(key)
            return status.error
        missing = status.error or _NO_RESULT
        if status.done:  # a result that cannot be read may have been billed
            missing = BackendError(missing.fault, missing.message, billable=True)
        for id, call in self._by_id.items():
            call.fail(self._errors.get(id, missing))
        return None

    async def _search(self) -> BatchStatus:
        """For a batch whose id was never stored."""
        batch, batches = self._batch, self._context.batches
        log.info("%s: looking for a batch whose id is not known", self._client.name)
        await self._stop.sleep(backoff(2, None) if self._failure else 0)  # the provider may still be creating it
        for id in await self._retried(partial(self._api.find, batch.label, batch.size, batch.created)):
            if id not in batches.ids and ((status := await self._collect(id)).error or batch.id):
                return status
        failure = self._failure or _NOT_THERE
        return BatchStatus(True, error=BackendError(Fault.SERVER, failure.message, failure.retry_after))

    async def _collect(self, id: str) -> BatchStatus:
        name, counts = self._client.name, self._context.progress.batches
        log.info("%s: waiting for batch %s", name, id)
        while not (status := await self._retried(partial(self._api.status, id))).ended:
            if status.done != counts[self._batch]:
                log.info("%s: batch %s has done %d of %d", name, id, status.done, self._batch.size)
            counts[self._batch] = status.done
            await self._stop.sleep(self._interval())
        counts[self._batch] = self._batch.size
        await self._retried(partial(self._download, id))
        replies = sum(call.answer.done() for call in self._calls.values())
        why = f": {self._context.redactor.message(status.error.message)}" if status.error else ""
        log.info(
            "%s: batch %s ended, and answered %d of %s%s", name, id, replies, counted(len(self._calls), "call"), why
        )
        return status

    async def _download(self, id: str) -> None:
        """Errors are held back, since a reply to the same request may follow."""
        async for name, result in self._api.results(id):
            if not self._batch.id and name.startswith(self._batch.label):
                self._context.batches.identify(self._batch, id)
            if (call := self._by_id.get(name)) and not call.answer.done():
                try:
                    call.resolve(Response(await self._api.decode(call.request, result), None, None))
                except BackendError as error:
                    self._errors[name] = error.with_traceback(None)
                await asyncio.sleep(0)  # decoding need not wait, and Ctrl-C needs its turn

    async def _retried(self, work: Callable[[], Awaitable[T]]) -> T:
        """If it keeps failing, the run stops, and the batch stays in the store for the next."""
        batch, attempt = self._batch, 0
        while not self._stop.failure:
            try:
                return await work()
            except BackendError as error:
                why = self._context.redactor.message(error.message)
                said = f"{self._client.name}: batch {batch.id or batch.label} cannot be read: {why}"
                if error.fault is Fault.KEY_REFUSED or attempt == self._client.limits.retries:
                    self._give_up(error, said)
                else:
                    seconds = max(backoff(attempt, error.retry_after), self._interval())
                    attempt += 1
                    log.info("%s; retry %d in %.2f s", said, attempt, seconds)
                    await self._stop.sleep(seconds)
        raise _Stopped

    def _give_up(self, error: BackendError, said: str) -> None:
        """Another account's key gets a 404 too, so a batch counts as lost only when a second run cannot find it."""
        if error.fault is Fault.UNKNOWN_MODEL:
            if self._batch.missing:
                raise error
            self._context.batches.note_missing(self._batch)
        self._stop.set(said, _ADVICE.get(error.fault, "resume when the provider is working again"))

    def _interval(self) -> float:
        return min(max((monotonic() - self._began) / 5, _SHORTEST_POLL), _LONGEST_POLL)
