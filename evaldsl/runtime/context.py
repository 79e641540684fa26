"""What all the calls of one run have in common."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeVar

from evaldsl.core.redaction import Redactor
from evaldsl.core.values import Unscored
from evaldsl.runtime.options import Options
from evaldsl.runtime.progress import Progress
from evaldsl.runtime.timing import TimedCalls
from evaldsl.store import Batches, Cache, Database, StoreError

T = TypeVar("T")

_HANDOVER_TURNS = 20  # of the event loop, in which a row gets from one piece of work to its next


class StopSignal:
    """Once it is set, nothing new is sent or started. The rows that remain are scored as far as the cache allows."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self.failure: Unscored | None = None  # what each call that is no longer made gives
        self.resumable = True
        self._is_set = asyncio.Event()

    def set(self, reason: str, advice: str | None, resumable: bool = True) -> Unscored:
        if self.failure is None:
            self.resumable = resumable
            self.reason = f"{reason}; {advice}" if advice else reason
            self.failure = Unscored(f"the run stopped: {reason}", "stopped")
            self._is_set.set()
        return self.failure

    async def sleep(self, seconds: float) -> None:
        """Sleep, but no longer than the run goes on."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._is_set.wait()


class Activity:
    """Counts the work in progress, to tell when the rows can go no further until a batch is sent."""

    def __init__(self) -> None:
        self._working = self._changes = 0

    def working(self) -> AbstractContextManager[None]:
        """Around a call, and around anything else that a row awaits."""
        return self._counted(1)

    def waiting(self) -> AbstractContextManager[None]:
        """Within `working`, around a wait that only a batch or another call can end."""
        return self._counted(-1)

    async def settled(self) -> None:
        seen = None
        while self._working or seen != self._changes:
            seen = self._changes
            await asyncio.sleep(0.01 if self._working else 0)
            for _ in range(_HANDOVER_TURNS):
                await asyncio.sleep(0)

    @contextmanager
    def _counted(self, step: int) -> Iterator[None]:
        self._working, self._changes = self._working + step, self._changes + 1
        try:
            yield
        finally:
            self._working, self._changes = self._working - step, self._changes + 1


class RunContext:
    def __init__(
        self,
        options: Options,
        environment: Mapping[str, str],
        secrets: Iterable[str],
        database: Database,
        progress: Progress,
    ) -> None:
        self.options, self.environment, self.progress = options, environment, progress
        self.stop = StopSignal()
        self.redactor = Redactor(secrets, environment)
        self.cache = Cache(database, progress.run, not options.no_cache, self._store_failed)
        self.batches = Batches(database)
        if options.batch:
            self.batches.load()
        self.timed_calls, self.activity = TimedCalls(), Activity()
        self.uses_untrusted = False  # whether a library that is not trusted may have written what a target sends

    async def compute(self, work: Callable[[], T]) -> T:
        """Evaluate expressions, which may take long, without adding to any call's latency."""
        with self.activity.working():
            return await self.timed_calls.compute(work)

    def _store_failed(self, error: StoreError) -> None:
        self.stop.set(error.message, error.hint, error.resumable)
