"""Calls JavaScript checks and transforms in Node.js. `evaldsl import` copies this file next to `adapters.py`.

A Node.js process makes one call at a time and is then reused, so code that hangs or exits affects only its own row.
"""

import asyncio
import json
import os
import shutil
import signal
import sys
import uuid
from asyncio.subprocess import PIPE, STDOUT, Process
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from evaldsl import EvaldslError

_HERE = Path(__file__).resolve().parent
_MAX_BYTES = 64_000_000  # of a reply, and of what one call prints
_LOAD_SECONDS = 60
_WAIT_SECONDS = 0.1  # for a process to become free, before another is started
_IDLE_SECONDS = 5  # after which an unused process ends

Script = Callable[[Any, dict[str, Any]], Awaitable[Any]]


class NodeScripts:
    """The JavaScript of one spec. Each `code` is as in promptfoo: the code itself, or `file://path:function`."""

    def __init__(self, folder: str) -> None:
        """`folder` is that of the promptfoo config, relative to this file."""
        self._folder = (_HERE / folder).resolve()
        if not self._folder.is_dir():  # inline code does not need it
            self._folder = _HERE
        self._scripts: list[dict[str, Any]] = []

    def check(
        self, code: str, transform: str | None = None, threshold: float | None = None, negated: bool = False
    ) -> Script:
        """A check, which gives `pass`, `score` and `reason`. One that throws has failed, with or without `not-`."""
        return self._add(kind="check", code=code, transform=transform, threshold=threshold, negated=negated)

    def transform(self, code: str) -> Script:
        """A transform of an output. It gives `output`, or `error` if it throws."""
        return self._add(kind="transform", code=code)

    def response(self, code: str) -> Script:
        """The same for the reply of an HTTP provider."""
        return self._add(kind="response", code=code)

    def load(self) -> None:
        """Raises EvaldslError if Node.js is missing or cannot load a script. A run does this before any call."""
        if not shutil.which("node"):
            raise EvaldslError(
                "this spec runs JavaScript, but Node.js was not found",
                "install Node.js 20 or newer, so that `node` is on the PATH",
            )
        with ThreadPoolExecutor(1) as thread:  # this thread may have an event loop already
            thread.submit(asyncio.run, self._load_all()).result()

    def _add(self, **script: Any) -> Script:
        self._scripts.append(script)
        return partial(self._call, script)

    async def _call(self, script: dict[str, Any], value: Any, context: dict[str, Any]) -> Any:
        pool = _pool_of(asyncio.get_running_loop(), self._folder)
        return await pool.ask({"script": script, "value": value, "context": context})

    async def _load_all(self) -> None:
        pool = _NodePool(self._folder)
        for script in self._scripts:
            code = " ".join(script["code"].split())[:100]
            try:
                async with asyncio.timeout(_LOAD_SECONDS):
                    await pool.ask({"script": script})
            except TimeoutError:
                raise EvaldslError(f"Node.js did not load `{code}` in {_LOAD_SECONDS} s") from None
            except RuntimeError as error:
                hint = "fix the script or install its packages, and use Node.js 20 or newer (22.18 for TypeScript)"
                raise EvaldslError(f"Node.js cannot load `{code}`: {error}", hint) from None


class _NodeProcess:
    """It ends when it is killed, when it has been idle for a while, or with its event loop."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._idle_timer: asyncio.TimerHandle | None = None
        self._watcher = asyncio.create_task(self._watch())
        self.is_alive = True

    async def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        if self._idle_timer:
            self._idle_timer.cancel()
        try:
            reply = await self._exchange(request)
        except BaseException:  # such as the cancellation at the function's `timeout`
            self.kill()
            raise
        if reply.get("reusable"):
            self._idle_timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.kill)
        else:
            self.kill()
        return reply

    def kill(self) -> None:
        """Ends the process, and those that it has started."""
        if not self.is_alive:
            return
        self.is_alive = False
        with suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)
            else:
                self._process.kill()

    async def _exchange(self, request: dict[str, Any]) -> dict[str, Any]:
        assert self._process.stdin and self._process.stdout
        marker = uuid.uuid4().hex
        self._process.stdin.write(json.dumps(request | {"marker": marker}).encode() + b"\n")
        try:
            printed = await self._process.stdout.readuntil(marker.encode())
            reply: dict[str, Any] = json.loads(await self._process.stdout.readuntil(b"\n"))
        except asyncio.IncompleteReadError as error:
            last_printed = error.partial[-500:].decode(errors="replace")
            raise RuntimeError(f"Node.js exited before the JavaScript returned. {last_printed}".strip()) from None
        except asyncio.LimitOverrunError:
            raise RuntimeError(f"the JavaScript printed or returned more than {_MAX_BYTES // 10**6} MB") from None
        sys.stderr.write(printed[: -len(marker)].decode(errors="replace"))
        return reply

    async def _watch(self) -> None:
        try:
            await self._process.wait()
        finally:
            self.kill()
            with suppress(TimeoutError):  # a detached child may keep the pipe open
                async with asyncio.timeout(1):
                    await self._process.wait()


class _NodePool:
    """Has one process while calls are quick, and gains another whenever none becomes free."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._free: asyncio.LifoQueue[_NodeProcess] = asyncio.LifoQueue()
        self._turn = asyncio.Lock()

    async def ask(self, request: dict[str, Any]) -> Any:
        async with self._turn:
            process = await self._free_process() or await self._new_process()
        reply = await process.ask(request)
        if process.is_alive:
            self._free.put_nowait(process)
        if "problem" in reply:
            raise RuntimeError(reply["problem"])
        return reply.get("result")

    async def _free_process(self) -> _NodeProcess | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                while True:
                    process = await self._free.get()
                    if process.is_alive:
                        return process
        return None

    async def _new_process(self) -> _NodeProcess:
        started = await asyncio.create_subprocess_exec(
            "node",
            _HERE / "node_bridge.cjs",
            cwd=self._folder,
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            limit=_MAX_BYTES,
            start_new_session=True,
        )
        process = _NodeProcess(started)
        await process.ask({})  # waits until it is ready, so that a slow start does not cause more of them
        return process


@lru_cache(maxsize=8)
def _pool_of(loop: asyncio.AbstractEventLoop, folder: Path) -> _NodePool:
    """Each run has its own event loop, and so its own processes."""
    return _NodePool(folder)
