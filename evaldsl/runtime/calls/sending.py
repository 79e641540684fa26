"""The layers next to the transport: starting a callee, and making one attempt."""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass
from time import monotonic

from evaldsl.backend import MAX_REPLY, BackendError
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Unscored
from evaldsl.runtime.calls.call import Answer, Call, Callee, Handler, Transport
from evaldsl.runtime.calls.record import log
from evaldsl.runtime.context import RunContext

TOO_LARGE = Unscored(f"the reply is larger than the limit of {MAX_REPLY // 10**6} MB", "too large")


class StartLayer:
    """Starts the callee at its first call, so that a run which the cache answers loads no backend."""

    def __init__(self, inner: Handler, transport: Transport, callee: Callee, context: RunContext) -> None:
        self._inner, self._transport, self._callee, self._context = inner, transport, callee, context
        self._starting, self._started = asyncio.Lock(), False

    async def send(self, call: Call) -> Answer:
        if not self._started:
            async with self._starting:
                if not (self._started or self._context.stop.failure):
                    await self._start()
        return await self._inner.send(call)

    async def _start(self) -> None:
        context, callee, began = self._context, self._callee, monotonic()
        context.progress.starting = callee.label
        try:
            await self._transport.start(callee)
            self._started = True
            log.info("%s: started in %.2f s", callee.name, monotonic() - began)
        except Exception as error:
            said = context.redactor.text(getattr(error, "message", None) or f"{type(error).__name__}: {error}")
            advice = error.hint if isinstance(error, EvaldslError) else None
            context.stop.set(f"{callee.name} could not start: {said}", advice)
        finally:
            context.progress.starting = None


@dataclass(frozen=True)
class TransportLayer:
    """All that comes back passes here, so no layer above it sees a key."""

    transport: Transport
    callee: Callee
    context: RunContext

    async def send(self, call: Call) -> Answer:
        callee, context = self.callee, self.context
        if context.stop.failure and not callee.works_after_stop:
            return context.stop.failure
        if is_real := self.transport.reaches(callee):
            call.first_sent = call.first_sent or monotonic()
        is_timed = is_real and call.purpose.role == "target" and not callee.is_batched
        try:
            with context.timed_calls.one_call() if is_timed else nullcontext():
                answer = await self.transport.send(callee, call)
        except TimeoutError:
            return callee.timed_out()
        except BackendError as error:
            error.message = context.redactor.message(error.message)
            raise
        if isinstance(answer, Unscored):
            redacted: Unscored = context.redactor.value(answer)
            return redacted
        if callee.size_of(answer.value) > MAX_REPLY:
            return TOO_LARGE
        answer.value = callee.redacted(answer.value, context.redactor)
        return answer
