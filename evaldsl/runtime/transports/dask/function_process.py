"""The process in which a worker calls one run's Python functions.

A worker outlives a run and may serve several at once, but a process has only one module of each name. So each run
gets a new process. A function that crashes or holds the interpreter then also leaves the worker's model calls alone.
"""

import asyncio
import os
import pickle
import signal
import struct
import threading
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any, BinaryIO

from evaldsl.core.errors import EvaldslError
from evaldsl.core.usercode import Function, failure_of, ignore_bytecode
from evaldsl.runtime.callees.function_calls import call_function
from evaldsl.runtime.calls.call import Answer
from evaldsl.runtime.process.exits import UnawaitedThreads
from evaldsl.runtime.process.spawning import spawn
from evaldsl.runtime.transports.local import timed

_SIZE = struct.Struct("!Q")  # goes before each pickle
TIME_TO_EXIT = 5  # seconds in which the user's code may flush its files and run its exit handlers


class ProcessLost(Exception):
    """A worker or its function process ended during a call, which it may or may not have made."""


class FunctionProcess:
    """The worker's side. It starts the process when it is first needed, and again when it has ended."""

    def __init__(self, functions: bytes) -> None:
        self._functions = functions  # unpickling them may import the user's code
        self._process: Process | None = None
        self._reading: asyncio.Task[None] | None = None
        self._starting = asyncio.Lock()
        self._numbers = count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}

    async def start(self) -> None:
        async with self._starting:
            if self._process and self._reading and not self._reading.done():
                return
            await self.close(0)
            self._process = await spawn(_serve, stdout=PIPE)
            self._reading = asyncio.create_task(self._read(self._process))
            try:
                await self._ask("load", self._functions)
            except (ProcessLost, EvaldslError) as error:
                await self.close(0)
                if isinstance(error, EvaldslError):
                    raise
                raise EvaldslError("the process ended while it imported your code") from None

    async def call(self, position: int, arguments: bytes, timeout: float) -> Answer:
        await self.start()
        answer: Answer = await self._ask("call", position, arguments, timeout)
        return answer

    async def close(self, patience: float) -> None:
        """Let the process exit as any program does. Then end whatever is left of it, and of those that it started."""
        import psutil  # comes with Dask

        process = self._process
        self._process = None
        if not (process and process.stdin and process.returncode is None):
            return
        family = []
        try:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                family = [parent, *parent.children(recursive=True)]
            process.stdin.close()
            deadline = time.monotonic() + patience
            while process.returncode is None and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
            if len(family) > 1:  # the process of `multiprocessing` that frees shared memory has yet to do so
                await asyncio.sleep(min(patience, 0.2))
        finally:
            for member in family:
                with suppress(psutil.Error):
                    member.kill()

    async def _ask(self, method: str, *arguments: Any) -> Any:
        assert self._process and self._process.stdin
        number = next(self._numbers)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        self._process.stdin.write(_framed((number, method, arguments)))
        try:
            result = await self._waiting[number]
        finally:
            del self._waiting[number]
        if isinstance(result, Exception):
            raise result
        return result

    async def _read(self, process: Process) -> None:
        assert process.stdout
        with suppress(asyncio.IncompleteReadError, OSError):
            while True:
                (size,) = _SIZE.unpack(await process.stdout.readexactly(_SIZE.size))
                number, result = pickle.loads(await process.stdout.readexactly(size))
                future = self._waiting.get(number)
                if future and not future.done():
                    future.set_result(result)
        if self._process not in (process, None):  # the calls that wait are its successor's
            return
        for future in self._waiting.values():
            if not future.done():
                future.set_result(ProcessLost())


class _Functions:
    """The process's own side."""

    _loaded: list[tuple[Callable[..., Any], str]]

    async def load(self, pickled: bytes) -> None:
        try:
            functions: list[Function] = pickle.loads(pickled)
        except Exception as error:
            raise EvaldslError(failure_of(error, "unpickling a function").reason) from None
        folders = {function.file.parent if function.file else function.folder for function in functions}
        for folder in folders:
            ignore_bytecode(folder)
        self._loaded = [(function.load(), f"`{function.reference}`") for function in functions]

    async def call(self, position: int, arguments: bytes, timeout: float) -> Answer:
        return await timed(call_function(*self._loaded[position], pickle.loads(arguments)), timeout)


async def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C on the worker ends this without a traceback
    functions = _Functions()
    loop = asyncio.get_running_loop()
    inbox, outbox = _private_pipes()
    closed = asyncio.Event()

    async def answer(number: int, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            result = await getattr(functions, method)(*arguments)
        except (EvaldslError, TimeoutError) as error:
            result = error
        try:
            outbox.write(_framed((number, result)))
            outbox.flush()
        except OSError:
            os._exit(1)

    def listen() -> None:
        while header := inbox.read(_SIZE.size):
            (size,) = _SIZE.unpack(header)
            number, method, arguments = pickle.loads(inbox.read(size))
            asyncio.run_coroutine_threadsafe(answer(number, method, arguments), loop)
        with suppress(RuntimeError):  # the loop has ended already
            loop.call_soon_threadsafe(closed.set)
        time.sleep(TIME_TO_EXIT)
        os._exit(1)  # a worker that was killed cannot end this process

    loop.set_default_executor(UnawaitedThreads())
    threading.Thread(target=listen, daemon=True).start()
    await closed.wait()


def _framed(message: object) -> bytes:
    data = pickle.dumps(message)
    return _SIZE.pack(len(data)) + data


def _private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Take standard input and output out of the reach of the user's code. What that prints goes to standard error."""
    inbox = os.dup(0)
    outbox = os.dup(1)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):  # a fork that kept the pipe open would hide this process's end
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, outbox))
    return os.fdopen(inbox, "rb"), os.fdopen(outbox, "wb")
