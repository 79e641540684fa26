"""The cluster of `--workers`: a scheduler in this process, and workers that can be ended at any moment.

Dask's `LocalCluster` cannot be closed while it starts, and a terminal's Ctrl-C reaches its workers as they import.
"""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import dask
from distributed import Scheduler, Worker

from evaldsl.runtime.process.spawning import kill_group, spawn

_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.worker-ttl": None,
}
# Dask always opens the dashboard's port, if only to serve nothing.
_LOOPBACK = {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}


@asynccontextmanager
async def local_cluster(size: int) -> AsyncIterator[str]:
    """Start the cluster, and yield the scheduler's address. The workers join it as they come up."""
    async with AsyncExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS))
        scheduler = Scheduler(**_LOOPBACK)
        stack.push_async_callback(scheduler.close)
        await scheduler
        keepers = [asyncio.create_task(_keep_worker(scheduler.address)) for _ in range(size)]
        stack.push_async_callback(asyncio.wait, keepers)
        for keeper in keepers:
            stack.callback(keeper.cancel)
        yield scheduler.address


async def _keep_worker(scheduler: str) -> None:
    """Run a worker, and replace it if it is killed. One that exits by itself would only do so again."""
    while True:
        process = await spawn(_work, scheduler, start_new_session=True)  # out of the terminal's reach
        try:
            if await process.wait() >= 0:
                return
        finally:
            kill_group(process.pid)
            await process.wait()


async def _work(scheduler: str) -> None:
    def end_with_the_driver() -> None:
        os.read(0, 1)
        kill_group(os.getpid())

    threading.Thread(target=end_with_the_driver, daemon=True).start()
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    dask.config.set(_SETTINGS)
    async with Worker(scheduler, nthreads=1, memory_limit=0, **_LOOPBACK) as worker:
        await worker.finished()
