"""Keeps the time spent on scoring out of the targets' latencies.

A reply is timed when the event loop gets to it. So while a target's call is in flight, expressions that may take long
are evaluated in another thread, and the loop stays free.
"""

import asyncio
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

_SWITCH_INTERVAL = 0.0003  # seconds that the loop may wait for a computing thread, after each read or write
_USUAL_SWITCH_INTERVAL = sys.getswitchinterval()
# A warning takes all three: seconds of lag in all, seconds of mean lag, and the mean lag's share of the mean latency.
_LEAST_TOTAL_LAG = 0.3
_LEAST_LAG = 0.02
_LEAST_SHARE = 0.1


class TimedCalls:
    def __init__(self) -> None:
        self._in_flight = 0
        self._thread = ThreadPoolExecutor(1, "evaldsl-scoring")
        self._calls = 0
        self._seconds = 0.0
        self._samples = 0
        self._lag = 0.0

    @contextmanager
    def one_call(self) -> Iterator[None]:
        if not self._in_flight and sys.getswitchinterval() == _USUAL_SWITCH_INTERVAL:
            sys.setswitchinterval(_SWITCH_INTERVAL)
        self._in_flight += 1
        started = monotonic()
        try:
            yield
        finally:
            self._in_flight -= 1
            self._calls += 1
            self._seconds += monotonic() - started
            # Ctrl-C sets a shorter one still, which must last.
            if not self._in_flight and sys.getswitchinterval() > _SWITCH_INTERVAL / 2:
                sys.setswitchinterval(_USUAL_SWITCH_INTERVAL)

    async def compute(self, work: Callable[[], T]) -> T:
        if not self._in_flight:
            return work()
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def sleep(self, seconds: float) -> None:
        """Sleep, and note how late the loop wakes. A reply that came at that moment was noticed as late."""
        due = monotonic() + seconds
        was_timing = self._in_flight
        await asyncio.sleep(seconds)
        if was_timing or self._in_flight:
            self._samples += 1
            self._lag += monotonic() - due

    def warning(self) -> str | None:
        """Warn of lag from what cannot leave the loop, such as a backend's work or a busy async function."""
        if self._lag < _LEAST_TOTAL_LAG or not self._calls:
            return None
        lag = self._lag / self._samples
        if lag < max(_LEAST_LAG, _LEAST_SHARE * self._seconds / self._calls):
            return None
        return (
            f"`latency` is too high, because this process was busy and noticed replies about {lag:.2f} s late; to "
            "measure it again, run with `--no-cache` and a lower `--concurrency`"
        )

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
