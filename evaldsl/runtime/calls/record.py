"""The outermost layer: each call becomes an event in its row's transcript, and a line in the log."""

import logging
from dataclasses import dataclass
from time import time

from evaldsl.core.redaction import Redactor
from evaldsl.core.values import Unscored
from evaldsl.runtime.calls.call import Answer, Call, Callee, Handler

log = logging.getLogger("evaldsl.calls")


@dataclass(frozen=True)
class RecordLayer:
    inner: Handler
    callee: Callee
    redactor: Redactor

    async def send(self, call: Call) -> Answer:
        event = call.event = self.callee.event(call, self.redactor)
        call.transcript.append(event)
        began = time()
        answer = await self.inner.send(call)
        if isinstance(answer, Unscored):
            event.reason = answer.reason
            if call.first_sent and not self.callee.is_batched:
                event.started, event.seconds = round(began, 3), round(time() - began, 6)
            log_call(call, self.callee, "failed: %s", answer.reason)
        else:
            if answer.started:  # an old entry of the cache has no start
                event.started, event.seconds = answer.started, answer.seconds
            self.callee.note_answer(event, answer.value)
            if answer.seconds is None:
                log_call(call, self.callee, "answered in a batch" if call.first_sent else "cached, from a batch")
            else:
                said = "answered in %.3f s" if call.first_sent else "cached, first took %.3f s"
                log_call(call, self.callee, said, answer.seconds)
        return answer


def log_call(call: Call, callee: Callee, message: str, *values: object) -> None:
    """Requests and replies are never logged, and a failure's words have been redacted."""
    if log.isEnabledFor(logging.INFO):
        row = f"row {call.row[-1]}, " if call.row else ""
        log.info(f"%s%s, %s: {message}", row, call.step, callee.name, *values)
