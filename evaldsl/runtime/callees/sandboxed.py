"""What runs in the sandbox, as callees: the base of them all, and the functions that a score calls."""

import asyncio
import os
import re
import threading
from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import TypeVar

from evaldsl.compiler.sandboxed import (
    CommandFunction,
    CommandOutline,
    PythonTests,
    SandboxedFunction,
    SandboxSettings,
)
from evaldsl.compiler.spec import Target
from evaldsl.core.errors import EvaldslError
from evaldsl.core.redaction import LONGEST_DETAIL
from evaldsl.core.values import Grade, Unscored, Value, preview, to_text
from evaldsl.records.transcript import ApplicationEvent, Event
from evaldsl.records.workspace import Workspace
from evaldsl.runtime.callees.applications import Application, Inputs
from evaldsl.runtime.context import RunContext
from evaldsl.runtime.sandbox.bubblewrap import Bubblewrap
from evaldsl.runtime.sandbox.changes import apply_changes
from evaldsl.runtime.sandbox.checks import CHECK_VARIABLES, passes_tests, same_rows
from evaldsl.runtime.sandbox.folders import copy_folder, temporary_folder
from evaldsl.runtime.sandbox.jobs import Job, Limit, SandboxFailure
from evaldsl.runtime.sandbox.readiness import check_finds, check_works
from evaldsl.runtime.sandbox.sandboxes import NoSandbox, Sandbox, Wrapper
from evaldsl.runtime.sandbox.workspaces import added_files, restore

T = TypeVar("T")

# The closing lines with which test runners exit with 0, although they found no test or skipped them all.
_NO_TEST_PASSED = (
    r"Ran 0 tests in \S+\n\nOK(?: \(skipped=\d+\))?",  # unittest
    r"Ran (\d+) tests? in \S+\n\nOK \(skipped=\1\)",
    r"=* ?\d+ skipped(?:, \d+ (?:deselected|warnings?))* in \d.*",  # pytest
    r"[#ℹ] pass 0(?:\n[#ℹ] .*){5}",  # Node.js
)
_RAN_NO_TEST = re.compile(rf"^(?:{'|'.join(_NO_TEST_PASSED)})\n\Z", re.MULTILINE)


class SandboxedClient(Application):
    """Each call has a thread and a folder of its own. Only the program is timed, and not the copying of files."""

    def __init__(
        self, name: str, declared: Target | SandboxedFunction, settings: SandboxSettings, context: RunContext
    ) -> None:
        super().__init__(name, name, declared)
        self.limits = replace(self.limits, timeout=inf)
        self.settings = settings
        self.sandbox = _sandbox_for(settings, context)
        self.context = context
        self._timeout = declared.timeout

    @abstractmethod
    def run(self, request: Inputs, job: Job) -> Value:
        """Fill the job's folder and run the program. It may raise SandboxFailure or EvaldslError."""

    def new_job(self, folder: Path, stop: threading.Event) -> Job:
        """Return a job that still has no command."""
        settings = self.settings
        return Job((), folder, self._timeout, settings.memory, stop, env=CHECK_VARIABLES, reads=settings.reads)

    def check(self) -> None:
        with temporary_folder() as folder:
            job = self.new_job(folder, threading.Event())
            check_works(self.sandbox, job)
            self.check_programs(job)

    def check_programs(self, job: Job) -> None:
        check_finds(self.sandbox, job, [self.sandbox.python], (), self.name)

    async def send(self, request: Inputs) -> Value:
        stop = threading.Event()
        with ThreadPoolExecutor(1, "evaldsl-sandbox") as thread:
            running = asyncio.get_running_loop().run_in_executor(thread, self._run_in_folder, request, stop)
            try:
                return await asyncio.shield(running)
            except asyncio.CancelledError:
                stop.set()
                await asyncio.wait([running])  # until its processes and its folder are gone
                raise

    def _run_in_folder(self, request: Inputs, stop: threading.Event) -> Value:
        try:
            with temporary_folder() as folder:
                return self.run(request, self.new_job(folder, stop))
        except SandboxFailure as failure:
            return Unscored(f"the sandbox failed: {failure}", "sandbox")
        except (EvaldslError, OSError, ValueError) as error:
            return _failure_to_prepare(error)

    def identity(self, inputs: Inputs) -> list[Value]:
        return [inputs]

    def shortened(self, text: str) -> str:
        """What the transcript keeps of a program's output."""
        return self.context.redactor.message(text, LONGEST_DETAIL, keep_end=True)


async def in_thread(context: RunContext, work: Callable[[], T]) -> T | Unscored:
    """Read or copy a folder, without holding up the other calls."""
    try:
        with context.activity.working():
            return await asyncio.to_thread(work)
    except (EvaldslError, OSError, ValueError) as error:
        return _failure_to_prepare(error)


def _failure_to_prepare(error: Exception) -> Unscored:
    if isinstance(error, EvaldslError):
        return Unscored("; ".join(filter(None, [error.message, error.hint])), "bad data")
    return Unscored(f"the files for the sandbox could not be copied: {error}", "sandbox")


def _sandbox_for(settings: SandboxSettings, context: RunContext) -> Sandbox:
    if isinstance(settings.choice, tuple):
        return Wrapper(context.environment, settings.choice, settings.paths.folder)
    if settings.choice is False:
        return NoSandbox(context.environment)
    return Bubblewrap(context.environment, settings.paths.project)


def with_command(job: Job, request: Inputs, outline: CommandOutline) -> Job:
    """Give a job its command. An item that names a file beside the spec, and none in the folder, becomes that file."""
    command = [to_text(item) for item in request["command"]]
    own = {}
    for name, path in outline.own_files.items():
        if name == outline.program or not os.path.lexists(job.folder / name):
            own[name] = path
    command = [str(own.get(item, item)) for item in command]
    return replace(job, command=command, stdin=to_text(request.get("stdin")), reads=[*job.reads, *own.values()])


def check_command(client: SandboxedClient, job: Job, outline: CommandOutline) -> None:
    job = with_command(job, {"command": outline.words}, outline)
    check_finds(client.sandbox, job, job.command, list(outline.own_files.values()), client.name)


def shown_inputs(inputs: Inputs) -> Inputs:
    """Name the files among a command's inputs, without their content. The row's record has that."""
    shown = dict(inputs)
    if isinstance(shown.get("workspace"), Workspace):
        shown["workspace"] = shown["workspace"]["folder"]
    if isinstance(shown.get("files"), dict):
        shown["files"] = list(shown["files"])
    return shown


class CodeCheckClient(SandboxedClient):
    """`passes_tests` or `same_rows`."""

    def __init__(self, declared: SandboxedFunction, context: RunContext) -> None:
        super().__init__(declared.signature.name, declared, declared.sandbox, context)
        self.declared = declared

    @property
    def limit_group(self) -> object:
        """All checks share the processors."""
        return SandboxedFunction, self.limits.concurrency

    def run(self, request: Inputs, job: Job) -> Value:
        if isinstance(self.declared, PythonTests):
            return passes_tests(to_text(request["code"]), request["tests"], self.sandbox, job)
        database = self.settings.paths.file_at(request["db"])
        return same_rows(to_text(request["query"]), to_text(request["expected"]), database, self.sandbox, job)


class CommandResult(Grade):
    """What a function with a `command` gives. As a truth value, it is its `ok`."""

    __slots__ = ("failure",)
    failure: str

    @property
    def passed(self) -> bool:
        return bool(self["ok"])

    @property
    def reason(self) -> str:
        return self.failure


class CommandClient(CodeCheckClient):
    declared: CommandFunction

    def check_programs(self, job: Job) -> None:
        check_command(self, job, self.declared.command)

    def run(self, request: Inputs, job: Job) -> Value:
        paths = self.settings.paths
        for name in self.declared.from_results:
            if not isinstance(request[name], Workspace if name == "workspace" else dict):
                message = f"`{name}` of {self.name} is {preview(request[name])}"
                raise EvaldslError(message, "a folder's path must come from the row or the spec")
        if isinstance(request.get("workspace"), Workspace):
            restore(request["workspace"], job.folder, paths)
        elif "workspace" in request:
            copy_folder(paths.folder_at(request["workspace"]), job.folder)
        apply_changes(job.folder, added_files(request.get("files"), paths))
        job = with_command(job, request, self.declared.command)
        ran = self.sandbox.run(job)
        failure = ""
        if not ran.ok:
            failure = f"{self.name} {ran.how_it_failed(job)}"
        elif _RAN_NO_TEST.search(ran.stderr) or _RAN_NO_TEST.search(ran.stdout):
            failure = f"{self.name} ran no test"
        timed_out = ran.exceeded is Limit.TIME
        result = CommandResult(ok=not failure, exit=ran.exit, stdout=ran.stdout, stderr=ran.stderr, timed_out=timed_out)
        result.failure = self.context.redactor.message(failure, LONGEST_DETAIL)
        return result

    def arguments(self, inputs: Inputs) -> Value:
        return shown_inputs(inputs)

    def note_answer(self, event: Event, value: Value) -> None:
        assert isinstance(event, ApplicationEvent)
        event.result = value | {name: self.shortened(value[name]) for name in ("stdout", "stderr")}


def client_for(declared: SandboxedFunction, context: RunContext) -> SandboxedClient:
    if isinstance(declared, CommandFunction):
        return CommandClient(declared, context)
    return CodeCheckClient(declared, context)
