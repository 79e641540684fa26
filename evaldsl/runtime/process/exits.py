"""The user's code may call `sys.exit()`, or never return. Neither may decide how a run ends."""

import asyncio
import os
import sys
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from evaldsl.core.errors import RunAborted

_in_user_code = ContextVar("in_user_code", default=False)


def _aborted_by(call: str) -> RunAborted:
    hint = "with `--workers 1`, the run continues and only that row is unscored"
    return RunAborted(f"your code ended the run by calling {call}", hint)


def is_in_user_code() -> bool:
    return _in_user_code.get()


class ExitInTask(Exception):
    """Takes the place of a SystemExit in a task, which asyncio would let end the whole loop."""


class _TaskFactory:
    """Guards the tasks that the user's code starts, and leaves all others as they were."""

    def __init__(self, before: Any) -> None:
        self.before = before
        self.users = 0

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> Any:
        guarded = _guarded(work) if _in_user_code.get() else work
        if self.before:
            task = self.before(loop, guarded, **options)
        else:
            task = asyncio.Task(guarded, loop=loop, **options)
        if guarded is not work:
            task.add_done_callback(lambda _: work.close())  # in case it was cancelled before it began
        return task


async def _guarded(work: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await work
    except SystemExit as exit_:
        argument = "" if exit_.code is None else repr(exit_.code)
        raise ExitInTask(f"a task called sys.exit({argument})") from exit_


@contextmanager
def guarding_tasks() -> Iterator[None]:
    """Within this, a task that exits raises an ordinary exception where it is awaited."""
    loop = asyncio.get_running_loop()
    installed = loop.get_task_factory()
    factory = installed if isinstance(installed, _TaskFactory) else _TaskFactory(installed)
    loop.set_task_factory(factory)
    factory.users += 1
    token = _in_user_code.set(True)
    try:
        yield
    finally:
        _in_user_code.reset(token)
        factory.users -= 1
        if not factory.users and loop.get_task_factory() is factory:
            loop.set_task_factory(factory.before)


@contextmanager
def exit_as_error() -> Iterator[None]:
    """For an exit that no row can be blamed for, such as one in a callback of the loop."""
    try:
        yield
    except SystemExit:
        raise _aborted_by("sys.exit()") from None


@contextmanager
def no_silent_exit() -> Iterator[None]:
    """For the command line, which owns its process: even `os._exit(0)` then ends it as incomplete."""
    leave = os._exit
    process = os.getpid()

    def leave_incomplete(status: int) -> NoReturn:
        if os.getpid() == process:  # a fork ends this way as a matter of course
            print(f"error: {_aborted_by('os._exit()')}", file=sys.stderr, flush=True)
            status = RunAborted.exit_code
        leave(status)

    os._exit = leave_incomplete
    try:
        with exit_as_error():
            yield
    finally:
        os._exit = leave


class UnawaitedThreads(ThreadPoolExecutor):
    """A default executor for a loop of our own. Threads that hang in it hold up neither other rows nor the report."""

    def __init__(self) -> None:
        super().__init__(max_workers=10_000)  # a thread is started only when none is idle

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait=False, cancel_futures=True)


def new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(UnawaitedThreads())
    return loop
