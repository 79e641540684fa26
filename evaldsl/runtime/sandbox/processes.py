"""Running a sandbox's command line, and holding all that it starts to the job's limits.

The kernel's own limits would not do. That on processes does not bind root, and that on memory is for one process and
counts what Node.js and Java only reserve. So the processes are measured while they run.
"""

import os
import selectors
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic

from evaldsl.runtime.process.spawning import kill_group
from evaldsl.runtime.sandbox.jobs import (
    MAX_FILE_SIZE,
    MAX_OUTPUT,
    MAX_PROCESSES,
    Job,
    JobResult,
    Limit,
    SandboxFailure,
)

_TICK = 0.05  # seconds between two measurements
_TO_END = 3  # seconds in which a wrapper may stop its container
_STARTED = "evaldsl: the sandbox has started\n"
# The mark tells a failure of the sandbox from one of the program. The shell stays, to collect orphaned processes.
_SHELL_SCRIPT = f'printf "{_STARTED}" >&2; ulimit -c 0; ulimit -f {MAX_FILE_SIZE // 512} 2>&-; (exec "$@"); exit $?'


def run_job(job: Job, sandbox: Sequence[str], env: Mapping[str, str]) -> JobResult:
    """Run a job behind the command line of a sandbox. Raises SandboxFailure."""
    started = monotonic()
    with _start(job, sandbox, env) as process, _Output(process) as output:
        try:
            exceeded = _watch(job, process, output)
            seconds = monotonic() - started
        finally:
            _end(process, output)
    before, mark, stderr = _text_of(output.stderr).partition(_STARTED)
    if not mark:
        raise SandboxFailure(before.strip() or "it did not start the program")
    if output.size > MAX_OUTPUT:
        exceeded = Limit.OUTPUT
    status = process.returncode
    if exceeded:
        status = -signal.SIGKILL
    if status < 0:
        status = 128 - status
    return JobResult(status, _text_of(output.stdout), stderr, round(seconds, 6), exceeded)


def _start(job: Job, sandbox: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
    command = [*sandbox, "sh", "-c", _SHELL_SCRIPT, "sh", *job.command]
    pipe = subprocess.PIPE
    try:
        with tempfile.TemporaryFile() as stdin:
            stdin.write(job.stdin.encode(errors="replace"))
            stdin.seek(0)
            # In a session of its own, it has no terminal to type into.
            return subprocess.Popen(
                command, cwd=job.folder, env=env, stdin=stdin, stdout=pipe, stderr=pipe, start_new_session=True
            )
    except (OSError, ValueError) as error:
        raise SandboxFailure(f"`{command[0]}` could not be started: {getattr(error, 'strerror', error)}") from None


class _Output(selectors.DefaultSelector):
    """What a process has printed so far."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        super().__init__()
        assert process.stdout and process.stderr
        self.stdout = bytearray()
        self.stderr = bytearray()
        self.register(process.stdout, selectors.EVENT_READ, self.stdout)
        self.register(process.stderr, selectors.EVENT_READ, self.stderr)

    @property
    def size(self) -> int:
        return len(self.stdout) + len(self.stderr)

    @property
    def is_open(self) -> bool:
        return bool(self.get_map())

    def read(self) -> None:
        for key, _ in self.select(_TICK):
            chunk = os.read(key.fd, 1 << 16)
            if not chunk:
                self.unregister(key.fileobj)
            elif self.size <= MAX_OUTPUT or not key.data:
                key.data.extend(chunk)


def _watch(job: Job, process: subprocess.Popen[bytes], output: _Output) -> Limit | None:
    """Wait until the program ends or goes past a limit."""
    deadline = monotonic() + job.timeout
    next_measurement = monotonic() + _TICK
    while process.poll() is None:
        if output.is_open:
            output.read()
        else:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_TICK)
        if job.stop.is_set():
            raise SandboxFailure("the run was interrupted")
        if output.size > MAX_OUTPUT:
            return Limit.OUTPUT
        if monotonic() > deadline:
            return Limit.TIME
        if monotonic() > next_measurement:
            if exceeded := _measure(process.pid, job.memory):
                return exceeded
            next_measurement = monotonic() + _TICK
    return None


def _measure(pid: int, megabytes: int) -> Limit | None:
    pages = 0
    for count, descendant in enumerate(_descendants(pid)):
        if count > MAX_PROCESSES:
            return Limit.PROCESSES
        with suppress(OSError, ValueError):  # it has just ended
            _, resident, shared, *_ = Path(f"/proc/{descendant}/statm").read_text().split()
            pages += int(resident) - int(shared)
    if pages * os.sysconf("SC_PAGE_SIZE") > megabytes * 2**20:
        return Limit.MEMORY
    return None


def _descendants(pid: int) -> Iterator[str]:
    waiting = [str(pid)]
    for parent in waiting:
        yield parent
        with suppress(OSError):
            for thread in Path(f"/proc/{parent}/task").iterdir():
                waiting.extend((thread / "children").read_text().split())


def _end(process: subprocess.Popen[bytes], output: _Output) -> None:
    """End all that still runs, and read the rest of the output. Its pipes close when the last process is gone."""
    if process.poll() is None:
        process.terminate()  # a wrapper passes this on to its container
        with suppress(subprocess.TimeoutExpired):
            process.wait(_TO_END)
    kill_group(process.pid)
    deadline = monotonic() + _TO_END
    while output.is_open and monotonic() < deadline:
        output.read()


def _text_of(printed: bytearray) -> str:
    return printed[:MAX_OUTPUT].decode(errors="replace")
