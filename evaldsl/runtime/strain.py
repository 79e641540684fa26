"""Notices a run that litellm's work for each call holds back, rather than the provider."""

import asyncio
from time import monotonic, thread_time

from evaldsl.runtime.progress import Progress

_BUSY_TURN = 0.001  # seconds of CPU; a turn of an idle event loop takes far less
_LEAST_SECONDS, _LEAST_CALLS = 1.0, 200
_LEAST_SHARE = 0.7  # of the time, in which the loop was busy
_MOST_A_CALL = 0.03  # seconds of CPU; more than this is the work of something other than litellm


class Strain:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._seconds = self._busy = self._cpu = 0.0
        self._last = (monotonic(), thread_time())

    async def sample(self) -> None:
        """See whether other work is waiting for the loop, which does not depend on what else the machine runs."""
        before = thread_time()
        await asyncio.sleep(0)
        (then, cpu_then), (now, cpu) = self._last, (monotonic(), thread_time())
        self._last = (now, cpu)
        if not self._progress.starting:
            self._seconds += now - then
            self._busy += (now - then) * (cpu - before > _BUSY_TURN)
            self._cpu += cpu - cpu_then

    def warning(self) -> str | None:
        calls = sum(it.calls for (model, _), it in self._progress.accounts.items() if model.backend == "litellm")
        strained = self._busy >= max(_LEAST_SECONDS, _LEAST_SHARE * self._seconds)
        if not (strained and calls >= max(_LEAST_CALLS, self._cpu / _MOST_A_CALL)):
            return None
        return (
            f"litellm's CPU cost held this run to {calls / self._seconds:,.0f} calls a second; for a server that speaks"
            " OpenAI's format use `--backend direct`, and otherwise `--workers N`"
        )
