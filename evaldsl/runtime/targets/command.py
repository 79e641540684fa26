"""A program as a target."""

import asyncio
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from evaldsl.compiler.declarations.targets import Program
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.spec import Target
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Unscored, Value, to_json, to_text
from evaldsl.data import structured
from evaldsl.records.target_output import TargetOutput
from evaldsl.runtime.callees.applications import Application, Inputs, read_reply
from evaldsl.runtime.callees.file_reads import FileHashes
from evaldsl.runtime.calls.call import TOO_LARGE, Callee
from evaldsl.runtime.process.spawning import LOG_TAIL, kill_group
from evaldsl.runtime.stack import RowCaller
from evaldsl.runtime.targets.base import TargetRunner


class ProgramRunner(TargetRunner[Program]):
    @cached_property
    def callees(self) -> Sequence[Callee]:
        return [ProgramClient(self.target, self.kind.folder, self.caller.context.environment)]

    def check(self) -> None:
        name = self.target.summary
        program = self.kind.folder / name if "/" in name else name
        if shutil.which(program) is None:
            message = f"the target `{self.target.name}` runs `{name}`, which does not exist or is not executable"
            raise EvaldslError(message, "a path is relative to the spec; a name without a folder is looked up on PATH")

    async def run(self, inputs: Inputs, scope: Scope, calls: RowCaller) -> TargetOutput | Unscored:
        return await self.call_once(self.callees[0], inputs, calls)


class ProgramClient(Application):
    def __init__(self, target: Target, folder: Path, environment: Mapping[str, str]) -> None:
        super().__init__(target.name, target.summary, target)
        self._folder = folder
        self._environment = environment
        self._files = FileHashes(folder)

    def identity(self, inputs: Inputs) -> list[Value]:
        """It includes the files that the command names, such as its script, so that an edit misses the cache."""
        identity: list[Value] = [str(self._folder), to_json(inputs)]
        if self.shares_cache:
            files = self._files.of(map(to_text, inputs["command"]))
            if files:
                identity.append(files)
        return identity

    async def send(self, request: Inputs) -> Value:
        command = [to_text(part) for part in request["command"]]
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=self._folder,
                env=self._environment,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            return Unscored(f"`{command[0]}` could not be started: {reason}", "crashed")
        assert process.stdin and process.stdout and process.stderr
        errors = asyncio.ensure_future(_tail(process.stderr))
        try:
            process.stdin.write(to_text(request.get("stdin")).encode(errors="replace"))
            process.stdin.close()
            printed = await read_reply(process.stdout)
            if printed is None:
                return TOO_LARGE
            if status := await process.wait():
                detail = await errors
                reason = f"`{command[0]}` exited with status {status}"
                if detail:
                    reason += f": {detail.splitlines()[-1]}"
                return Unscored(reason, "crashed", detail or None)
        finally:
            errors.cancel()
            await _end(process)
        return _value_of(printed)


def _value_of(printed: bytes) -> Value:
    """A record or a list if it is JSON, and otherwise text."""
    try:
        text = printed.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n")
    except UnicodeDecodeError as error:
        return Unscored(
            f"the program's output is not UTF-8, at byte {error.start + 1}: make the program print UTF-8",
            "bad encoding",
        )
    return structured(text)


async def _end(process: asyncio.subprocess.Process) -> None:
    """End a program that still runs, with all that it started."""
    if process.returncode is None or (process.stdout and not process.stdout.at_eof()):
        kill_group(process.pid)
        with suppress(TimeoutError, RuntimeError):
            async with asyncio.timeout(1):
                await process.communicate()


async def _tail(stream: asyncio.StreamReader) -> str:
    kept = b""
    while chunk := await stream.read(1 << 16):
        kept = (kept + chunk)[-LOG_TAIL:]
    return kept.decode(errors="replace").strip()
