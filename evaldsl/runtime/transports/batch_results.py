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

# Seconds. Between these, the pause is a fifth of the wait so far.
_SHORTEST_POLL = 0.1
_LONGEST_POLL = 60.0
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
        """Fail with a copy, because one error that thousands of calls raise would collect all their tracebacks."""
        if not self.answer.done():
            copy = BackendError(error.fault, error.message, error.retry_after)
            copy.billable = error.billable
            self.answer.set_exception(copy)


def custom_id(batch: Batch, key: bytes) -> str:
    """Name a request in at most the 64 characters that Anthropic allows. The label keeps other batches' results out."""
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
        self._client = client
        self._api = client.batch_api
        self._context = context
        self._stop = context.stop
        self._batch = batch
        self._calls = calls
        self._failure = failure
        self._by_id = {custom_id(batch, key): call for key, call in calls.items()}
        self._errors: dict[str, BackendError] = {}
        self._began = monotonic()

    async def run(self) -> BackendError | None:
        """Answer the calls. If the provider's queue had no room, return its refusal and leave them to be sent again."""
        batch = self._batch
        context = self._context
        context.progress.batches[batch] = 0
        try:
            if batch.id:
                status = await self._collect(batch.id)
            else:
                status = await self._search()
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
        for name, call in self._by_id.items():
            call.fail(self._errors.get(name, missing))
        return None

    async def _search(self) -> BatchStatus:
        """Look for a batch whose id was never stored, and collect it."""
        batch = self._batch
        log.info("%s: looking for a batch whose id is not known", self._client.name)
        await self._stop.sleep(backoff(2, None) if self._failure else 0)  # the provider may still be creating it
        candidates = await self._retried(partial(self._api.find, batch.label, batch.size, batch.created))
        for candidate in candidates:
            if candidate in self._context.batches.ids:
                continue
            status = await self._collect(candidate)
            if status.error or batch.id:
                return status
        failure = self._failure or _NOT_THERE
        return BatchStatus(True, error=BackendError(Fault.SERVER, failure.message, failure.retry_after))

    async def _collect(self, batch_id: str) -> BatchStatus:
        name = self._client.name
        counts = self._context.progress.batches
        log.info("%s: waiting for batch %s", name, batch_id)
        while True:
            status = await self._retried(partial(self._api.status, batch_id))
            if status.ended:
                break
            if status.done != counts[self._batch]:
                log.info("%s: batch %s has done %d of %d", name, batch_id, status.done, self._batch.size)
            counts[self._batch] = status.done
            await self._stop.sleep(self._interval())
        counts[self._batch] = self._batch.size
        await self._retried(partial(self._download, batch_id))
        replies = sum(call.answer.done() for call in self._calls.values())
        summary = f"{replies} of {counted(len(self._calls), 'call')}"
        if status.error:
            summary += f": {self._context.redactor.message(status.error.message)}"
        log.info("%s: batch %s ended, and answered %s", name, batch_id, summary)
        return status

    async def _download(self, batch_id: str) -> None:
        """Answer each call that has a reply. Errors are held back, since a reply to the same request may follow."""
        async for name, result in self._api.results(batch_id):
            if not self._batch.id and name.startswith(self._batch.label):
                self._context.batches.identify(self._batch, batch_id)
            call = self._by_id.get(name)
            if call and not call.answer.done():
                try:
                    call.resolve(Response(await self._api.decode(call.request, result), None, None))
                except BackendError as error:
                    self._errors[name] = error.with_traceback(None)
                await asyncio.sleep(0)  # decoding need not wait, and Ctrl-C needs its turn

    async def _retried(self, work: Callable[[], Awaitable[T]]) -> T:
        """Try until it works. If it keeps failing, the run stops, and the batch stays in the store for the next."""
        batch = self._batch
        attempt = 0
        while not self._stop.failure:
            try:
                return await work()
            except BackendError as error:
                why = self._context.redactor.message(error.message)
                reason = f"{self._client.name}: batch {batch.id or batch.label} cannot be read: {why}"
                if error.fault is Fault.KEY_REFUSED or attempt == self._client.limits.retries:
                    self._give_up(error, reason)
                else:
                    seconds = max(backoff(attempt, error.retry_after), self._interval())
                    attempt += 1
                    log.info("%s; retry %d in %.2f s", reason, attempt, seconds)
                    await self._stop.sleep(seconds)
        raise _Stopped

    def _give_up(self, error: BackendError, reason: str) -> None:
        """Stop the run. Another account's key gets a 404 too, so a batch is lost only when a second run misses it."""
        if error.fault is Fault.UNKNOWN_MODEL:
            if self._batch.missing:
                raise error
            self._context.batches.note_missing(self._batch)
        self._stop.set(reason, _ADVICE.get(error.fault, "resume when the provider is working again"))

    def _interval(self) -> float:
        return min(max((monotonic() - self._began) / 5, _SHORTEST_POLL), _LONGEST_POLL)
