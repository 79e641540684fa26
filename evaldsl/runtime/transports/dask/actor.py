"""A run's part on one worker, as a Dask actor. Dask runs its async methods side by side."""

import asyncio
import os
import pickle
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from evaldsl.backend import Backend, BackendError, Endpoint, Request
from evaldsl.core.errors import EvaldslError
from evaldsl.runtime.callees.models import make_backend, send_to_backend
from evaldsl.runtime.calls.call import Answer
from evaldsl.runtime.transports.dask.function_process import TIME_TO_EXIT, FunctionProcess, ProcessLost
from evaldsl.runtime.transports.local import timed

T = TypeVar("T")

_POLL_EVERY = 0.5  # seconds


@dataclass(frozen=True)
class Connection:
    """What a worker needs to make a backend. The endpoint's environment holds only the variables that it reads."""

    backend: str
    endpoint: Endpoint


class WorkerActor:
    def __init__(self, connections: bytes, functions: bytes) -> None:
        self._connections: Sequence[Connection] = pickle.loads(connections)
        self._backends: dict[int, Backend] = {}
        self._functions = FunctionProcess(functions)
        self._running: set[asyncio.Task[Any]] = set()
        self._watching: asyncio.Task[None] | None = None

    async def start(self, position: int) -> None:
        connection = self._connections[position]
        endpoint = replace(connection.endpoint, environment={**os.environ, **connection.endpoint.environment})
        try:
            backend = make_backend(connection.backend, endpoint)
            self._backends[position] = backend
            await self._run(backend.start())
        except (BackendError, ProcessLost):
            raise
        except EvaldslError as error:  # a subclass may not survive pickling
            raise EvaldslError(error.message, error.hint) from None
        except Exception as error:
            raise EvaldslError(f"{type(error).__name__}: {error}") from None

    async def send(self, position: int, request: Request, timeout: float) -> Answer:
        return await self._run(timed(send_to_backend(self._backends[position], request), timeout))

    async def load(self) -> None:
        await self._run(self._functions.start())

    async def call(self, position: int, arguments: bytes, timeout: float) -> Answer:
        return await self._run(self._functions.call(position, arguments, timeout))

    async def close(self, patience: float) -> None:
        for task in self._running:
            task.cancel()
        await self._functions.close(patience)
        while self._backends:
            await self._backends.popitem()[1].close()

    async def _run(self, work: Coroutine[Any, Any, T]) -> T:
        if self._watching is None:
            self._watching = asyncio.create_task(self._close_when_dropped())
        task = asyncio.create_task(work)
        self._running.add(task)
        try:
            return await task
        except asyncio.CancelledError:
            raise ProcessLost from None
        finally:
            self._running.discard(task)

    async def _close_when_dropped(self) -> None:
        """Close once Dask has dropped this actor. It does that when the driver is killed, but lets the calls go on."""
        from distributed import get_worker

        while self in get_worker().state.actors.values():
            await asyncio.sleep(_POLL_EVERY)
        await self.close(TIME_TO_EXIT)
