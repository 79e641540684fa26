"""What all the scoring functions of a process share: an event loop, and each model's connections and limits.

Connections and limits belong to one loop. So all calls are made on a loop of our own, in a background thread, whichever
thread or loop they come from.
"""

import asyncio
import atexit
import os
import threading
from collections.abc import Coroutine, Hashable
from concurrent.futures import Future, wait
from contextlib import suppress
from copy import copy
from dataclasses import fields
from typing import Any, TypeVar

from evaldsl.compiler.spec import LocalFunction, Model
from evaldsl.core.values import Unscored
from evaldsl.runtime.callees.applications import Application
from evaldsl.runtime.callees.functions import FunctionClient
from evaldsl.runtime.callees.models import ModelClient
from evaldsl.runtime.calls.call import Answer, Call, Callee, Handler
from evaldsl.runtime.context import RunContext, StopSignal
from evaldsl.runtime.process.exits import new_loop
from evaldsl.runtime.stack import Caller
from evaldsl.runtime.transports.local import LocalTransport

T = TypeVar("T")

_TO_CLOSE = 2  # seconds that closing the connections may delay the exit


class ScoringProcess:
    def __init__(self) -> None:
        self.models: dict[Hashable, tuple[ModelClient, Handler]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    @property
    def is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop or self._start())

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Await work from another loop. Wrapping the future of `submit` would add a fifth to the CPU of a call."""
        own_loop = self._loop or self._start()
        their_loop = asyncio.get_running_loop()
        finished = asyncio.Event()
        tasks: list[asyncio.Task[T]] = []

        def wake() -> None:
            with suppress(RuntimeError):  # their loop has been closed
                their_loop.call_soon_threadsafe(finished.set)

        def start() -> None:
            tasks.append(own_loop.create_task(work))
            tasks[0].add_done_callback(lambda _: wake())

        own_loop.call_soon_threadsafe(start)
        try:
            await finished.wait()
        except asyncio.CancelledError:
            own_loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            raise
        return tasks[0].result()

    def close(self) -> None:
        if self._loop:
            wait([self.submit(self._close_models())], _TO_CLOSE)

    def _start(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                loop = new_loop()
                self._thread = threading.Thread(target=self._run, args=(loop,), name="evaldsl", daemon=True)
                self._thread.start()
                self._loop = loop
            return self._loop

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        """A method, so that this frame keeps the connections from being closed by a forked process as it exits."""
        while True:
            # The user's function may raise these, and the other calls must go on.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    async def _close_models(self) -> None:
        closing = [client.close() for client, _ in list(self.models.values())]
        await asyncio.gather(*closing, return_exceptions=True)


# A forked process has no thread, and its parent's sockets. It keeps the parent's objects untouched, and makes its own.
_processes = [ScoringProcess()]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _processes.append(ScoringProcess()))


def this_process() -> ScoringProcess:
    return _processes[-1]


atexit.register(lambda: this_process().close())


class _StopOneCall(StopSignal):
    """A fault that would stop a run fails only its own call, so that an application recovers when the provider does."""

    def set(self, reason: str, advice: str | None, resumable: bool = True) -> Unscored:
        message = "; ".join(filter(None, [reason, advice]))
        return Unscored(self._redactor.text(message), "stopped")


class SharedCaller(Caller):
    """The callees of one scoring function. Models that are declared alike have one stack in the whole process."""

    def __init__(self, context: RunContext) -> None:
        context.stop = _StopOneCall(context.redactor)
        super().__init__(context, LocalTransport())
        self.process = this_process()
        self._answers: dict[str, asyncio.Future[Answer]] | None = None

    def for_one_row(self) -> "SharedCaller":
        """Return a caller whose equal calls share one answer, as they do through the cache of a run."""
        caller = copy(self)
        caller._answers = {}
        return caller

    async def send(self, callee: Callee, call: Call) -> Answer:
        if self._answers is None or (identity := callee.cache_identity(call)) is None:
            return await super().send(callee, call)
        key = repr(identity)
        if key in self._answers:
            call.event = callee.event(call)
        else:
            self._answers[key] = asyncio.create_task(super().send(callee, call))
        return await self._answers[key]

    def model(self, model: Model) -> ModelClient:
        if model not in self.models:
            own = super().model(model)
            client, stack = self.process.models.setdefault(_identity_of(own), (own, self._stacks.pop(own)))
            self.models[model] = client
            self._stacks[client] = stack
        return self.models[model]

    def _client_for(self, declared: LocalFunction) -> Application:
        client = super()._client_for(declared)
        if isinstance(client, FunctionClient):
            client.function = client.function.in_running_program()
        return client


def _identity_of(client: ModelClient) -> Hashable:
    declared = [getattr(client.model, field.name) for field in fields(Model)]
    return repr(declared), client.backend.address, tuple(client.backend.secrets)
