"""Calling the user's Python function, whether it is plain, async or a generator.

A worker starts a process for this in each run, so it does not import the compiler.
"""

import asyncio
import contextvars
import inspect
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evaldsl.backend import MAX_REPLY
from evaldsl.core.errors import EvaldslError
from evaldsl.core.usercode import failure_of
from evaldsl.core.values import Unscored, Value, size_of
from evaldsl.data import from_python
from evaldsl.runtime.calls.call import TOO_LARGE
from evaldsl.runtime.process.blocking import interrupted_if_blocking
from evaldsl.runtime.process.exits import guarding_tasks


async def call_function(
    function: Callable[..., Any], name: str, arguments: tuple[list[Value], dict[str, Value]]
) -> Value:
    """Return the function's result as a plain value, or why there is none."""
    try:
        with guarding_tasks():
            result = await _result_of(function, *arguments)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        return failure_of(error, name)
    if isinstance(result, _Raised):
        return failure_of(result.error, name)
    if isinstance(result, float) and not math.isfinite(result):
        return Unscored(f"{name} returned {result}", "not a number")
    try:
        return from_python(result)
    except EvaldslError as error:
        return Unscored(f"{name} returned an unsupported value: {error.message}", "wrong type")


async def _result_of(function: Callable[..., Any], positional: list[Value], named: dict[str, Value]) -> Any:
    if inspect.iscoroutinefunction(function):
        result = function(*positional, **named)
    else:
        result = await _in_thread(lambda: _collected(function(*positional, **named)))
    if not (inspect.isawaitable(result) or inspect.isasyncgen(result)):
        return result
    with interrupted_if_blocking():
        return await _awaited(result)


async def _awaited(result: Any) -> Any:
    if inspect.isawaitable(result):
        result = await result
    if not inspect.isasyncgen(result):
        return result
    stream = _Stream()
    async for part in result:
        if not stream.add(part):
            break
    return stream.result()


def _collected(result: Any) -> Any:
    if not inspect.isgenerator(result):
        return result
    stream = _Stream()
    for part in result:
        if not stream.add(part):
            break
    return stream.result()


class _Stream:
    """What a function yields. If it is all text, the result is the whole of it. SDKs give None for an empty piece."""

    def __init__(self) -> None:
        self._parts: list[Any] = []
        self._size = 0

    def add(self, part: Any) -> bool:
        """Keep a part, and return whether there is room for more."""
        self._parts.append(part)
        self._size += size_of(part) or 1
        return self._size <= MAX_REPLY

    def result(self) -> Any:
        if self._size > MAX_REPLY:
            return TOO_LARGE
        given = [part for part in self._parts if part is not None]
        if not self._parts or not all(isinstance(part, str) for part in given):
            return self._parts
        if not given:
            return None
        return "".join(given)


@dataclass
class _Raised:
    """An exception on its way out of a thread. A future would refuse StopIteration, and act on SystemExit."""

    error: BaseException


async def _in_thread(work: Callable[[], Any]) -> Any:
    """Run in a daemon thread of its own, so that a function that hangs holds up neither other calls nor the exit."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[Any] = loop.create_future()

    def finish(result: Any) -> None:
        if not done.done():
            done.set_result(result)

    def run() -> None:
        try:
            result = work()
        except BaseException as error:
            result = _Raised(error)
        with suppress(RuntimeError):  # the run has ended without it
            loop.call_soon_threadsafe(finish, result)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await done
