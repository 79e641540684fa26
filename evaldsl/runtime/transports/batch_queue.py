"""One model's calls in a wave: they are split into batches, and each batch is stored before it is created."""

import asyncio
from collections import defaultdict

from evaldsl.backend import BackendError, Fault, Request
from evaldsl.core.errors import counted
from evaldsl.runtime.callees.attachments import wire_request
from evaldsl.runtime.callees.models import ModelClient
from evaldsl.runtime.calls.call import Answer
from evaldsl.runtime.calls.record import log
from evaldsl.runtime.context import RunContext
from evaldsl.runtime.transports.batch_results import BatchReader, QueuedCall, custom_id
from evaldsl.store import Batch

_FRAMING = 200  # bytes around each body in a batch, at most
_QUEUE_ADVICE = "resume when your other batches have ended, or raise the limit with the provider"


class BatchQueue:
    def __init__(self, client: ModelClient, context: RunContext) -> None:
        self._client = client
        self._api = client.batch_api
        self._context = context
        self._stop = context.stop
        self._calls: dict[bytes, QueuedCall] = {}  # by their keys in the cache
        self._failures: dict[Batch, BackendError] = {}  # of creating a batch, which may exist all the same

    def add(self, key: bytes, request: Request) -> asyncio.Future[Answer]:
        answer = asyncio.get_running_loop().create_future()
        self._calls[key] = QueuedCall(wire_request(request, self._client.backend), answer)
        return answer

    async def answer_all(self) -> None:
        calls = self._calls
        self._calls = {}
        try:
            await self._answer(calls)
        except Exception as error:  # a backend may be anyone's
            reason = self._context.redactor.message(f"{type(error).__name__}: {error}")
            self._stop.set(f"{self._client.name}: its batches failed with {reason}", None)
        if self._stop.failure:
            for call in calls.values():
                call.resolve(self._stop.failure)

    async def _answer(self, calls: dict[bytes, QueuedCall]) -> None:
        """Send and collect the calls. If the provider's queue has no room for all, they go a part at a time."""
        most = len(calls)
        calls = _unanswered(calls)
        while calls and not self._stop.failure:
            unsent = [(key, call) for key, call in calls.items() if not self._context.batches.of(key)]
            await self._submit(dict(unsent[:most]))
            refusal = await self._collect(_unanswered(calls))
            if refusal is None:
                most *= 2
            else:
                most = min(most, len(calls)) // 2
                if not most:
                    reason = self._context.redactor.message(refusal.message)
                    self._stop.set(f"{self._client.name}: the provider's queue is full: {reason}", _QUEUE_ADVICE)
            calls = _unanswered(calls)

    async def _submit(self, calls: dict[bytes, QueuedCall]) -> None:
        api = self._api
        progress = self._context.progress
        groups: dict[str, dict[bytes, bytes]] = defaultdict(dict)
        sizes: dict[str, int] = defaultdict(int)
        progress.to_submit += len(calls)
        for key, call in calls.items():
            await asyncio.sleep(0)  # encoding need not wait, and Ctrl-C needs its turn
            progress.to_submit -= 1
            if self._stop.failure:
                continue
            encoded = await self._encode(call)
            if not encoded:
                continue
            group, body = encoded
            if len(groups[group]) == api.max_requests or sizes[group] + len(body) + _FRAMING > api.max_bytes:
                await self._create(group, groups.pop(group), calls)
                sizes[group] = 0
            groups[group][key] = body
            sizes[group] += len(body) + _FRAMING
        await asyncio.sleep(0)  # a request that could not be encoded may stop the run
        for group, bodies in groups.items():
            await self._create(group, bodies, calls)

    async def _encode(self, call: QueuedCall) -> tuple[str, bytes] | None:
        try:
            group, body = await self._api.encode(call.request)
            if len(body) + _FRAMING > self._api.max_bytes:
                raise BackendError(Fault.TOO_LONG, f"a batch may have {self._api.max_bytes:,} bytes at most")
        except BackendError as error:
            call.fail(error)
            return None
        return group, body

    async def _create(self, group: str, bodies: dict[bytes, bytes], calls: dict[bytes, QueuedCall]) -> None:
        context = self._context
        name = self._client.name
        if self._stop.failure:
            return
        batch = context.batches.add(self._client.label, bodies)
        context.cache.flush()
        if self._stop.failure:  # the store could not keep it
            return
        context.progress.batches[batch] = 0
        by_id = {custom_id(batch, key): body for key, body in bodies.items()}
        try:
            batch_id = await self._api.create(batch.label, group, by_id)
        except BackendError as error:
            reason = context.redactor.message(error.message)
            log.info("%s: a batch could not be created: %s", name, reason)
            if error.fault in (Fault.SERVER, Fault.TIMEOUT):
                self._failures[batch] = error
                return
            if error.fault is Fault.UNKNOWN_MODEL:
                self._stop.set(f"{name} has no batch API at its address: {reason}", "run without `--batch`", False)
            del context.progress.batches[batch]
            for key in bodies:
                calls[key].fail(error)
        else:
            context.batches.identify(batch, batch_id)
            context.cache.flush()
            log.info("%s: sent batch %s, with %s", name, batch_id, counted(batch.size, "request"))

    async def _collect(self, calls: dict[bytes, QueuedCall]) -> BackendError | None:
        """Answer the calls from their batches. Returns the provider's refusal, if its queue had no room for one."""
        parts: dict[Batch, dict[bytes, QueuedCall]] = defaultdict(dict)
        for key, call in calls.items():
            if batch := self._context.batches.of(key):
                parts[batch][key] = call
        readers = []
        for batch, part in parts.items():
            readers.append(BatchReader(self._client, self._context, batch, part, self._failures.pop(batch, None)))
        refusals = await asyncio.gather(*(reader.run() for reader in readers))
        return next(filter(None, refusals), None)


def _unanswered(calls: dict[bytes, QueuedCall]) -> dict[bytes, QueuedCall]:
    return {key: call for key, call in calls.items() if not call.answer.done()}
