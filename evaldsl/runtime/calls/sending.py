"""The layers next to the transport: starting a callee, and making one attempt."""

import asyncio
from dataclasses import dataclass
from time import monotonic

from evaldsl.backend import MAX_REPLY, BackendError
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Unscored
from evaldsl.runtime.calls.call import TOO_LARGE, Answer, Call, Callee, Handler, Transport
from evaldsl.runtime.calls.record import log
from evaldsl.runtime.context import RunContext


class StartLayer:
    """Starts the callee at its first call, so that a run which the cache answers loads no backend."""

    def __init__(self, inner: Handler, transport: Transport, callee: Callee, context: RunContext) -> None:
        self._inner = inner
        self._transport = transport
        self._callee = callee
        self._context = context
        self._starting = asyncio.Lock()
        self._started = False

    async def send(self, call: Call) -> Answer:
        if self._starting.locked() or not self._is_ready:
            async with self._starting:
                if not (self._is_ready or self._context.stop.failure) and (failure := await self._start()):
                    return failure
        return await self._inner.send(call)

    @property
    def _is_ready(self) -> bool:
        return self._started and not self._callee.needs_restart

    async def _start(self) -> Unscored | None:
        context = self._context
        callee = self._callee
        began = monotonic()
        context.progress.starting = callee.label
        try:
            await self._transport.start(callee)
            self._started = True
            log.info("%s: started in %.2f s", callee.name, monotonic() - began)
            return None
        except Exception as error:
            reason = getattr(error, "message", None) or f"{type(error).__name__}: {error}"
            advice = error.hint if isinstance(error, EvaldslError) else None
            return context.stop.set(f"{callee.name} could not start: {reason}", advice)
        finally:
            context.progress.starting = None


@dataclass(frozen=True)
class TransportLayer:
    """Makes one attempt, and redacts its failure, whose author may have cut a key short."""

    transport: Transport
    callee: Callee
    context: RunContext

    async def send(self, call: Call) -> Answer:
        callee = self.callee
        context = self.context
        if context.stop.failure and not callee.works_after_stop:
            return context.stop.failure
        is_real = self.transport.reaches(callee)
        if is_real and not call.first_sent:
            call.first_sent = monotonic()
        try:
            if is_real and call.purpose.role == "target" and not callee.is_batched:
                with context.timed_calls.one_call():
                    answer = await self.transport.send(callee, call)
            else:
                answer = await self.transport.send(callee, call)
        except TimeoutError:
            return callee.timed_out()
        except BackendError as error:
            error.message = context.redactor.message(error.message)
            raise
        if isinstance(answer, Unscored):
            return context.redactor.failure(answer)
        if callee.size_of(answer.value) > MAX_REPLY:
            return TOO_LARGE
        answer.value = callee.with_error_redacted(answer.value, context.redactor)
        return answer
