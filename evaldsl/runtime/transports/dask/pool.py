"""The driver's side of a Dask cluster: an actor on each worker, and each call to the least busy one.

Calls are actors' methods and not tasks, because Dask would repeat a lost task without the budget or the limits knowing.
"""

import asyncio
import logging
import sys
from contextlib import AsyncExitStack, nullcontext, suppress
from importlib import import_module
from typing import Any

from evaldsl.core.errors import EvaldslError, MissingExtra
from evaldsl.core.usercode import Function
from evaldsl.runtime.calls.call import Answer
from evaldsl.runtime.transports.dask.actor import Connection, WorkerActor
from evaldsl.runtime.transports.dask.function_process import TIME_TO_EXIT, ProcessLost
from evaldsl.runtime.transports.dask.remote_worker import RemoteWorker

_POLL_EVERY = 0.25  # seconds
_CONNECTING = 5  # seconds
_CLOSING = 0.5  # seconds
_PATIENCE = 30  # seconds without a worker, or without a word from the scheduler


class ClusterDown(EvaldslError):
    pass


def _most_connections() -> int:
    """Each call holds a connection, so calls may take half of the files that a process may open."""
    if sys.platform == "win32":  # which has no such limit on sockets
        return sys.maxsize
    import resource

    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2


class WorkerPool:
    def __init__(self, local: int | None, address: str | None) -> None:
        self._local = local
        self.address = address
        self._name = f"the cluster at {address}" if address else "the local cluster"
        self._known: dict[str, RemoteWorker] = {}
        self._ready: list[RemoteWorker] = []
        self._joining: dict[str, asyncio.Task[None]] = {}
        self._preparations: list[tuple[Any, ...]] = []
        self._changed = asyncio.Event()
        self._had_no_worker = False
        self._scheduler_lost = False
        self._connections = asyncio.Semaphore(_most_connections())
        self._exits = AsyncExitStack()

    async def open(self, connections: list[Connection], functions: list[Function]) -> None:
        # In a task of its own, Ctrl-C comes as a cancellation, and not as an exception in the midst of Dask's code.
        opening = asyncio.create_task(self._open(connections, functions))
        try:
            await asyncio.shield(opening)
        except asyncio.CancelledError:  # it must reach the caller, even if Dask drops it
            opening.cancel()
            await asyncio.gather(opening, return_exceptions=True)
            raise

    async def close(self) -> None:
        await self._exits.aclose()

    async def on_every_worker(self, method: str, *arguments: Any) -> None:
        """Call a method of each worker's actor, and of each that joins later."""
        self._preparations.append((method, *arguments))
        calls = (worker.call(method, *arguments) for worker in self._ready)
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(outcome, Exception) and not isinstance(outcome, ProcessLost):
                raise outcome

    async def call(self, method: str, position: int, request: Any, timeout: float, alone: bool = False) -> Answer:
        """With `alone`, no other function call runs on the same worker meanwhile."""
        while True:
            worker = await self._least_busy()
            worker.load += 1
            try:
                turn = worker.turn(alone) if method == "call" else nullcontext()
                async with turn, self._connections:
                    if not worker.lost:
                        # The worker keeps to the timeout itself, unless it hangs.
                        async with asyncio.timeout(timeout + _PATIENCE):
                            answer: Answer = await worker.call(method, position, request, timeout)
                            return answer
            except ProcessLost:
                self._check_scheduler()
                raise
            finally:
                worker.load -= 1

    async def _least_busy(self) -> RemoteWorker:
        while not self._available():
            self._check_scheduler()
            self._changed.clear()
            try:
                async with asyncio.timeout(0 if self._had_no_worker else _PATIENCE):
                    await self._changed.wait()
            except TimeoutError:
                self._had_no_worker = True
                message = f"{self._name} has had no worker for {_PATIENCE} s"
                raise ClusterDown(message, "resume when it has workers again") from None
        return min(self._available(), key=lambda worker: worker.load)

    def _available(self) -> list[RemoteWorker]:
        return [worker for worker in self._ready if not worker.lost]

    def _check_scheduler(self) -> None:
        if self._scheduler_lost or self._client.status != "running":
            raise ClusterDown(
                f"{self._name} is unreachable: its scheduler does not answer",
                "resume when the cluster is available again",
            )

    async def _open(self, connections: list[Connection], functions: list[Function]) -> None:
        try:
            await asyncio.to_thread(import_module, "distributed")
        except ImportError:
            raise MissingExtra("`--workers`" if self._local else "`--cluster`", "cluster") from None
        import cloudpickle

        try:
            self._pickled = [cloudpickle.dumps(connections), cloudpickle.dumps(functions)]
        except Exception as error:
            message = f"a target cannot be sent to the workers: {error}"
            raise EvaldslError(message, 'name it in the spec, as in `python: "app.py:answer"`') from None
        if functions:
            self._preparations.append(("load",))
        log = logging.getLogger("distributed")  # it would print a traceback for each lost worker
        self._exits.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        try:
            await self._connect(self.address or await self._start_local())
            await self._client.wait_for_workers(self._local or 1, _PATIENCE)
            addresses = await self._client.nthreads()
        except (OSError, ValueError, RuntimeError) as error:
            raise self._unavailable(error) from None
        self._exits.push_async_callback(self._close_actors)
        for outcome in await asyncio.gather(*map(self._join, addresses), return_exceptions=True):
            if isinstance(outcome, BaseException):
                self._check_scheduler()
                reason = outcome.message if isinstance(outcome, EvaldslError) else repr(outcome)
                hint = "each worker needs the same evaldsl, and your code at the same path or as an installed package"
                raise EvaldslError(f"a worker cannot be used: {reason}", hint)
        self._exits.callback(asyncio.create_task(self._follow_workers()).cancel)

    async def _connect(self, address: str) -> None:
        from distributed import Client

        # Only `_connections` limits the calls. With a limit in Dask, questions to the scheduler would wait for them.
        self._client = Client(
            address,
            asynchronous=True,
            timeout=_PATIENCE,  # for each connection, which a busy worker accepts slowly
            direct_to_workers=bool(self._local),
            connection_limit=sys.maxsize,
        )
        self._exits.push_async_callback(self._disconnect)
        try:
            async with asyncio.timeout(_CONNECTING):
                await self._client
        except TimeoutError:
            raise OSError(f"its scheduler did not answer in {_CONNECTING} s") from None

    async def _start_local(self) -> str:
        from evaldsl.runtime.transports.dask.local_cluster import local_cluster

        return await self._exits.enter_async_context(local_cluster(self._local or 1))

    def _unavailable(self, error: Exception) -> EvaldslError:
        if self._local:
            return EvaldslError(f"the workers did not start: {error}", "try fewer workers, or run without `--workers`")
        hint = "check that a scheduler with workers is running at that address, as in `--cluster tcp://host:8786`"
        return EvaldslError(f"cannot use {self._name}: {error}", hint)

    async def _join(self, address: str) -> None:
        placed = self._client.submit(WorkerActor, *self._pickled, actor=True, pure=False, workers=[address])
        worker = RemoteWorker(await placed)
        self._known[address] = worker
        worker.keep_busy(self._client, address)
        for preparation in self._preparations:  # the list may grow meanwhile
            await worker.call(*preparation)
        self._ready = [*self._available(), worker]
        self._had_no_worker = False
        self._changed.set()

    async def _join_if_able(self, address: str) -> None:
        with suppress(Exception):
            await self._join(address)

    async def _follow_workers(self) -> None:
        """Follow the workers as they come and go. One that cannot take part is left out."""
        while True:
            present = await self._present()
            if present is None:
                break
            for address in self._known.keys() - present:
                self._known.pop(address).drop()
            for address in present - self._known.keys() - self._joining.keys():
                self._joining[address] = asyncio.create_task(self._join_if_able(address))
            await asyncio.sleep(_POLL_EVERY)
        self._scheduler_lost = True  # for good: Dask drops the actors of a client that it has lost
        for worker in self._known.values():
            worker.drop()
        self._changed.set()

    async def _present(self) -> set[str] | None:
        """The workers' addresses, or None if the scheduler is lost."""

        async def ask() -> set[str] | None:
            with suppress(Exception):
                return set(await self._client.nthreads())
            return None

        asked = asyncio.create_task(ask())
        try:
            for _ in range(int(_PATIENCE / _POLL_EVERY)):  # not by the clock, which runs on if we are held up
                await asyncio.wait([asked], timeout=_POLL_EVERY)
                if self._client.status != "running":
                    break
                if asked.done():
                    return asked.result()
            return None
        finally:
            asked.cancel()

    async def _close_actors(self) -> None:
        task = asyncio.current_task()
        interrupted = task is not None and task.cancelling() > 0
        patience = _CLOSING if interrupted else TIME_TO_EXIT

        async def close(worker: RemoteWorker) -> None:
            worker.drop()
            async with asyncio.timeout(patience + _CLOSING):
                await worker.actor.close(patience)

        for joining in self._joining.values():
            joining.cancel()
        closings = [close(worker) for worker in self._known.values() if not worker.lost]
        await asyncio.gather(*closings, return_exceptions=True)

    async def _disconnect(self) -> None:
        with suppress(TimeoutError):
            await self._client.close(_CLOSING)
