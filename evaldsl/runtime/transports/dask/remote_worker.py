"""One worker as the driver sees it: the calls of its actor, and the task that shows Dask that it is in use.

Dask does not count an actor's calls as work. Without that task, a scheduler with an idle timeout would stop, and an
adaptive cluster would give up its workers.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from evaldsl.backend import BackendError
from evaldsl.core.errors import EvaldslError
from evaldsl.runtime.transports.dask.function_process import ProcessLost

_BUSY_FOR = 5  # seconds; the task ends by itself, so a driver that is killed keeps no cluster running


class RemoteWorker:
    def __init__(self, actor: Any) -> None:
        self.actor = actor
        self.load = 0  # calls in flight, or waiting for their turn
        self._lost = asyncio.get_running_loop().create_future()
        self._entry = asyncio.Lock()
        self._calls = 0
        self._empty = asyncio.Event()
        self._keeping_busy: asyncio.Task[None] | None = None

    @property
    def lost(self) -> bool:
        return self._lost.done()

    def drop(self) -> None:
        if not self.lost:
            self._lost.set_result(None)
        if self._keeping_busy:
            self._keeping_busy.cancel()

    def keep_busy(self, client: Any, address: str) -> None:
        """Keep a task on the worker until it is dropped.

        Dask does not count an actor's calls as work. It would close an idle scheduler, and retire an idle worker.
        """

        async def submit_tasks() -> None:
            with suppress(Exception):  # the pool notices a lost worker or scheduler
                while True:
                    await client.submit(_stay_busy, pure=False, workers=[address])

        self._keeping_busy = asyncio.create_task(submit_tasks())

    async def call(self, method: str, *arguments: Any) -> Any:
        """Dask may never answer a call whose worker has gone, so being dropped ends it too."""
        answered = asyncio.create_task(self._ask(method, arguments))
        try:
            await asyncio.wait([answered, self._lost], return_when=asyncio.FIRST_COMPLETED)
            if answered.done():
                return answered.result()
        finally:
            answered.cancel()
        raise ProcessLost

    async def _ask(self, method: str, arguments: tuple[Any, ...]) -> Any:
        try:
            return await getattr(self.actor, method)(*arguments)
        except (BackendError, EvaldslError, ProcessLost, TimeoutError):
            raise
        except Exception:  # Dask has many ways to say that a worker is gone
            self.drop()
            raise ProcessLost from None

    @asynccontextmanager
    async def turn(self, alone: bool) -> AsyncIterator[None]:
        """A function call that must be alone keeps new ones out until the others have left, and while it runs."""
        async with self._entry:
            if alone:
                if self._calls:
                    await self._empty.wait()
                yield
                return
            self._calls += 1
            self._empty.clear()
        try:
            yield
        finally:
            self._calls -= 1
            if not self._calls:
                self._empty.set()


def _stay_busy() -> None:
    from distributed import secede

    secede()  # the worker's thread is free for other clients' tasks
    time.sleep(_BUSY_FOR)
