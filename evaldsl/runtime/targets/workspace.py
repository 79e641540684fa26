"""A program that works in a copy of a folder, such as a coding agent, as a target."""

import re
import shutil
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.sandboxed import WorkspaceProgram
from evaldsl.compiler.spec import Target
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Unscored, Value, to_json
from evaldsl.data import parse_json, structured
from evaldsl.records.target_output import TargetOutput
from evaldsl.records.transcript import ApplicationEvent, Event
from evaldsl.records.workspace import Workspace, folder_key
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.callees.file_reads import FileHashes
from evaldsl.runtime.callees.models import check_secrets
from evaldsl.runtime.callees.sandboxed import (
    SandboxedClient,
    check_command,
    in_thread,
    shown_inputs,
    with_command,
)
from evaldsl.runtime.calls.call import Call, Entry, Response
from evaldsl.runtime.context import RunContext
from evaldsl.runtime.sandbox.jobs import Job, Limit
from evaldsl.runtime.sandbox.workspaces import WorkingCopy, untouched
from evaldsl.runtime.stack import RowCaller
from evaldsl.runtime.targets.base import TargetRunner

_HOW_TO_RAISE = {Limit.TIME: ": raise its `timeout`", Limit.MEMORY: ": raise its `memory`"}
_NOT_FOUND = re.compile("ModuleNotFoundError|Cannot find (module|package)|No such file or directory")


class WorkspaceRunner(TargetRunner[WorkspaceProgram]):
    @cached_property
    def callees(self) -> Sequence["WorkspaceClient"]:
        return [WorkspaceClient(self.target, self.kind, self.caller.context)]

    def check(self) -> None:
        check_secrets(self.kind.secrets, f"the target `{self.target.name}`")
        self.callees[0].check()

    async def run(self, inputs: Inputs, scope: Scope, calls: RowCaller) -> TargetOutput | Unscored:
        start = await in_thread(self.caller.context, lambda: untouched(inputs, self.kind.sandbox.paths))
        if isinstance(start, Unscored):
            return start
        calls.files[folder_key(start["folder"])] = start["hash"]
        output = await self.call_once(self.callees[0], inputs | {"workspace": start}, calls)
        if isinstance(output, Unscored):
            return output
        results = output.reply
        output = TargetOutput(reply=results["reply"], latency=results["latency"])
        if "unreadable" in results:
            output.workspace = output.diff = output.files = Unscored(results["unreadable"], "too large")
        else:
            output.workspace = Workspace(results["workspace"])
            output.diff = results["diff"]
            output.files = results["files"]
        return output


class WorkspaceClient(SandboxedClient):
    """Its result is a record of the target's results."""

    def __init__(self, target: Target, kind: WorkspaceProgram, context: RunContext) -> None:
        super().__init__(target.name, target, kind.sandbox, context)
        self.label = target.summary
        self._kind = kind
        self._files = FileHashes(kind.sandbox.paths.folder)
        # An agent is often installed in the home folder, which the sandbox hides.
        self._installed = []
        program = kind.command.program
        found = shutil.which(program, path=context.environment.get("PATH"))
        if found and ("/" not in program or program.startswith("/")):
            self._installed.append(Path(found).absolute())

    def new_job(self, folder: Path, stop: threading.Event) -> Job:
        job = super().new_job(folder, stop)
        return replace(job, env=self._kind.env, reads=[*job.reads, *self._installed], has_network=True)

    def check_programs(self, job: Job) -> None:
        check_command(self, job, self._kind.command)

    def run(self, request: Inputs, job: Job) -> Value:
        copy = WorkingCopy(request["workspace"], job.folder, self.settings.paths, self._kind.ignore)
        job = with_command(job, request, self._kind.command)
        ran = self.sandbox.run(job)
        if not ran.ok:
            reason = f"`{self.label}` {ran.how_it_failed(job)}"
            if ran.exceeded:
                reason += _HOW_TO_RAISE.get(ran.exceeded, "")
            elif _NOT_FOUND.search(ran.stderr) and self.settings.choice is True:
                reason += "; the sandbox shows a program's other files only if `reads` names them"
            return Unscored(reason, "timed out" if ran.exceeded is Limit.TIME else "crashed", ran.stderr or None)
        printed = ran.stdout.removeprefix("\ufeff").replace("\r\n", "\n").removesuffix("\n")
        results = {"reply": structured(printed), "latency": ran.seconds}
        try:
            return results | copy.results()
        except EvaldslError as error:
            why = f"{error.message}; name what need not be kept in `ignore`"
        except OSError as error:
            why = error.strerror or str(error)
        return results | {"unreadable": f"the changes of {self.name} were not kept: {why}"}

    def size_of(self, value: Value) -> int:
        """The output and the changes have limits of their own."""
        return 0

    def identity(self, inputs: Inputs) -> list[Value]:
        kind = self._kind
        env = {name: value for name, value in kind.env.items() if name not in kind.secrets.names}
        identity: list[Value] = [str(kind.sandbox.paths.folder), to_json(inputs), env, kind.ignore]
        if self.shares_cache:
            identity += [kind.code_fingerprints(), self._files.of(map(str, self._installed))]
        return identity

    def to_cache(self, call: Call, response: Response) -> Entry:
        """The changes are not turned into a text of JSON, so that the store keeps one copy for this and the row."""
        results = response.value | {"reply": to_json(response.value["reply"])}
        return {"results": results, "started": response.started, "latency": response.seconds}

    def from_cache(self, call: Call, entry: Entry) -> Response:
        results = entry["results"] | {"reply": parse_json(entry["results"]["reply"])}
        return Response(results, entry["started"], entry["latency"])

    def arguments(self, inputs: Inputs) -> Value:
        return shown_inputs(inputs)

    def note_answer(self, event: Event, value: Value) -> None:
        assert isinstance(event, ApplicationEvent)
        event.result = value["reply"]
