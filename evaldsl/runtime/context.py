"""What all the calls of one run have in common."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Self, TypeVar

from evaldsl.compiler.spec import Spec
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

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self.reason: str | None = None
        self.failure: Unscored | None = None  # what each call that is no longer made gives
        self.resumable = True
        self._is_set = asyncio.Event()

    def set(self, reason: str, advice: str | None, resumable: bool = True) -> Unscored:
        if self.failure is None:
            self.resumable = resumable
            reason = self._redactor.text(reason)
            self.reason = f"{reason}; {self._redactor.text(advice)}" if advice else reason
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
        self.in_progress = 0
        self.changes = 0
        self._working = _Counted(self, 1)
        self._waiting = _Counted(self, -1)

    def working(self) -> AbstractContextManager[None]:
        """Use around a call, and around anything else that a row awaits."""
        return self._working

    def waiting(self) -> AbstractContextManager[None]:
        """Use within `working`, around a wait that only a batch or another call can end."""
        return self._waiting

    async def settled(self) -> None:
        seen = None
        while self.in_progress or seen != self.changes:
            seen = self.changes
            await asyncio.sleep(0.01 if self.in_progress else 0)
            for _ in range(_HANDOVER_TURNS):
                await asyncio.sleep(0)


class _Counted:
    """Every call enters one several times, so it is a class and not a generator."""

    def __init__(self, activity: Activity, step: int) -> None:
        self._activity = activity
        self._step = step

    def __enter__(self) -> None:
        self._activity.in_progress += self._step
        self._activity.changes += 1

    def __exit__(self, *_: object) -> None:
        self._activity.in_progress -= self._step
        self._activity.changes += 1


class RunContext:
    """Without a database nothing is cached, and the context has no `cache` or `batches`."""

    def __init__(
        self,
        options: Options,
        environment: Mapping[str, str],
        secrets: Iterable[str],
        database: Database | None,
        progress: Progress,
    ) -> None:
        self.options = options
        self.environment = environment
        self.progress = progress
        self.process_name = os.urandom(4).hex()  # unlike the run's id, it is new after `--resume`
        self.redactor = Redactor(secrets, environment)
        self.stop = StopSignal(self.redactor)
        self.has_store = database is not None
        if database is not None:
            self.cache = Cache(database, progress.run, not options.no_cache, self.redactor, self._store_failed)
            self.batches = Batches(database)
        if options.batch:
            self.batches.load()
        self.timed_calls = TimedCalls()
        self.activity = Activity()
        self.malformed: Counter[str] = Counter()  # by callee, the malformed replies that were asked for again
        self.uses_untrusted = False  # whether a library that is not trusted may have written what a target sends
        self.read_by_spec: frozenset[str] = frozenset()  # the values of `env()`, which a spec may send to a model
        self.spec_folder = Path()

    @classmethod
    def of_spec(cls, spec: Spec, options: Options, database: Database, progress: Progress) -> Self:
        context = cls(options, spec.environment, spec.secrets, database, progress)
        context.uses_untrusted = bool(spec.untrusted)
        context.read_by_spec = spec.variables_read
        context.spec_folder = spec.path.parent
        return context

    async def compute(self, work: Callable[[], T]) -> T:
        """Evaluate expressions, which may take long, without adding to any call's latency."""
        with self.activity.working():
            return await self.timed_calls.compute(work)

    def _store_failed(self, error: StoreError) -> None:
        self.stop.set(error.message, error.hint, error.resumable)
