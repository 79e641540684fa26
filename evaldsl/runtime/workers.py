"""The driver's side of a Dask cluster: a desk on each worker, and each job to the least busy one.

Dask finds, starts and restarts the workers and carries the messages, but a job is no Dask task. A batch as a task
would wait for its slowest call, and Dask would repeat a lost one without the budget or the rate limits knowing.
"""

import asyncio
import logging
import pickle
from contextlib import AsyncExitStack, suppress
from itertools import count
from typing import Any

from evaldsl.errors import EvaldslError, MissingExtra
from evaldsl.runtime.desk import Desk, Job

_ROLL_CALL_EVERY = 0.25  # seconds
_CONNECTING, _CLOSING = 5, 0.5
_WITHOUT_WORKERS = 30  # seconds for which a job waits for one

# Nothing but the scheduler and the workers listens, and the user's code may start processes of its own.
_LOCAL_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.daemon": False,
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.worker-ttl": None,
    "distributed.nanny.pre-spawn-environ": {},
}
# A terminal signals the workers too, but it is for the driver to end them.
_DEAF_TO_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, lambda *_: None)"


class WorkerLost(Exception):
    """The worker ended with the job in hand, which it may or may not have done."""


class NoWorkers(Exception):
    pass


class _Link:
    """One worker's desk. Jobs that come while a batch is on its way form the next batch."""

    def __init__(self, desk: Any) -> None:
        self.desk, self.lost = desk, False
        self.pending: dict[int, asyncio.Future[Any]] = {}
        self._numbers = count()
        self._outbox: list[tuple[int, Job | None]] = []
        self._posted = asyncio.Event()
        self._carriers = [asyncio.create_task(self._carry(way)) for way in (self._send, self._receive)]

    async def do(self, job: Job) -> Any:
        if self.lost:
            raise WorkerLost
        number = next(self._numbers)
        future = self.pending[number] = asyncio.get_running_loop().create_future()
        self._post(number, job)
        try:
            result = await future
        finally:
            if self.pending.pop(number).cancelled():
                self._post(number, None)
        if isinstance(result, Exception):
            raise result
        return result

    def drop(self) -> None:
        self.lost = True
        for carrier in self._carriers:
            carrier.cancel()
        for future in self.pending.values():
            if not future.done():
                future.set_result(WorkerLost())

    def _post(self, number: int, job: Job | None) -> None:
        self._outbox.append((number, job))
        self._posted.set()

    async def _carry(self, way: Any) -> None:
        with suppress(Exception):  # Dask has many ways to say that a worker is gone
            while True:
                await way()
        self.drop()

    async def _send(self) -> None:
        await self._posted.wait()
        self._posted.clear()
        batch, self._outbox = self._outbox, []
        await self.desk.take(pickle.dumps(batch))

    async def _receive(self) -> None:
        for number, result in pickle.loads(await self.desk.hand_back()):
            if (future := self.pending.get(number)) and not future.done():
                future.set_result(result)


class Workers:
    def __init__(self, local: int | None, address: str | None) -> None:
        self._local, self._address = local, address
        self._links: dict[str, _Link] = {}
        self._ready: list[_Link] = []
        self._joining: dict[str, asyncio.Task[None]] = {}
        self._preparations: list[Job] = []
        self._joined = asyncio.Event()
        self._deserted = False
        self._exits = AsyncExitStack()

    async def open(self, tools: list[Any], preparations: list[Job]) -> None:
        try:
            import distributed
            from distributed.protocol.pickle import dumps
        except ImportError:
            raise MissingExtra("`--workers`" if self._local else "`--cluster`", "cluster") from None
        try:
            self._tools, self._preparations = dumps(tools), preparations
        except Exception as error:
            message = f"a target cannot be sent to the workers: {error}"
            raise EvaldslError(message, 'name it in the spec, as in `python: "app.py:answer"`') from None
        log = logging.getLogger("distributed")  # it would print a traceback for each lost worker
        self._exits.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        try:
            where = self._address or await self._start_local()
            self._client = distributed.Client(
                where, asynchronous=True, timeout=_CONNECTING, direct_to_workers=bool(self._local)
            )
            self._exits.push_async_callback(self._client.close)
            await self._client
            await self._client.wait_for_workers(self._local or 1, _WITHOUT_WORKERS)
            addresses = await self._client.nthreads()
        except (OSError, ValueError, RuntimeError) as error:
            raise self._unavailable(error) from None
        self._exits.push_async_callback(self._dismiss)
        for outcome in await asyncio.gather(*map(self._join, addresses), return_exceptions=True):
            if isinstance(outcome, Exception):
                said = outcome.message if isinstance(outcome, EvaldslError) else repr(outcome)
                hint = "each worker needs the same evaldsl, and your code at the same path or as an installed package"
                raise EvaldslError(f"a worker cannot take part: {said}", hint)
        self._exits.callback(asyncio.create_task(self._keep_roll()).cancel)

    async def close(self) -> None:
        await self._exits.aclose()

    async def prepare(self, job: Job) -> None:
        """Do a job on every worker, and on each that joins later."""
        self._preparations.append(job)
        for outcome in await asyncio.gather(*(link.do(job) for link in self._ready), return_exceptions=True):
            if isinstance(outcome, Exception) and not isinstance(outcome, WorkerLost):
                raise outcome

    async def do(self, job: Job) -> Any:
        while not (links := [link for link in self._ready if not link.lost]):
            self._joined.clear()
            try:
                await asyncio.wait_for(self._joined.wait(), 0 if self._deserted else _WITHOUT_WORKERS)
            except TimeoutError:
                self._deserted = True
                raise NoWorkers(f"the cluster has had no worker for {_WITHOUT_WORKERS} s") from None
        return await min(links, key=lambda link: len(link.pending)).do(job)

    async def _start_local(self) -> Any:
        import dask
        from distributed import LocalCluster

        self._exits.enter_context(dask.config.set(_LOCAL_SETTINGS))
        cluster = LocalCluster(
            n_workers=self._local,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={
                "dashboard_address": "127.0.0.1:0"
            },  # it always opens this port, if only to serve nothing
            memory_limit=0,
            preload=[_DEAF_TO_CTRL_C],
            silence_logs=logging.CRITICAL,
            asynchronous=True,
        )

        async def end_workers() -> None:
            """One that is deep in the user's code is killed, where Dask would wait."""
            await asyncio.gather(*(it.close(_CLOSING) for it in cluster.workers.values()), return_exceptions=True)

        self._exits.push_async_callback(cluster.close)
        self._exits.push_async_callback(end_workers)
        return await cluster

    def _unavailable(self, error: Exception) -> EvaldslError:
        if self._local:
            hint = 'a script that uses workers must start its run under `if __name__ == "__main__":`'
            return EvaldslError(f"the workers did not start: {error}", hint)
        hint = "check that a scheduler with workers is there, as in `--cluster tcp://host:8786`"
        return EvaldslError(f"cannot use the cluster at {self._address}: {error}", hint)

    async def _join(self, address: str) -> None:
        placed = self._client.submit(Desk, self._tools, actor=True, pure=False, workers=[address])
        link = self._links[address] = _Link(await placed)
        try:
            for job in self._preparations:  # the list may grow meanwhile
                await link.do(job)
        except BaseException:
            link.drop()
            raise
        self._ready = [it for it in self._ready if not it.lost] + [link]
        self._deserted = False
        self._joined.set()

    async def _keep_roll(self) -> None:
        """Workers may come and go. One that cannot take part is left out."""
        while True:
            await asyncio.sleep(_ROLL_CALL_EVERY)
            try:
                present = await self._client.nthreads()
            except Exception:
                continue  # without a scheduler, each link fails by itself
            for address in self._links.keys() - present.keys():
                self._links.pop(address).drop()
            for address in present.keys() - self._links.keys() - self._joining.keys():
                self._joining[address] = asyncio.create_task(self._join_if_able(address))

    async def _join_if_able(self, address: str) -> None:
        with suppress(Exception):
            await self._join(address)

    async def _dismiss(self) -> None:
        async def dismiss(link: _Link) -> None:
            link.drop()
            await asyncio.wait_for(link.desk.close(), _CLOSING)

        for task in self._joining.values():
            task.cancel()
        await asyncio.gather(*(dismiss(it) for it in self._links.values() if not it.lost), return_exceptions=True)
