"""What every sandbox does, and the two that are not bubblewrap: a wrapper's, and none."""

import os
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from evaldsl.runtime.sandbox.jobs import Job, JobResult
from evaldsl.runtime.sandbox.processes import run_job

BASE_VARIABLES = {
    "LANG": "C.UTF-8",
    "PYTHONDONTWRITEBYTECODE": "1",
    # Without an identity, `git commit` fails.
    "GIT_AUTHOR_NAME": "evaldsl",
    "GIT_COMMITTER_NAME": "evaldsl",
    "EMAIL": "evaldsl@localhost",
}
# What a program needs to find its own settings, and a wrapper its daemon.
_PASSED_ON = ("PATH", "HOME", "USER", "XDG_RUNTIME_DIR", "DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG")
_FOLDER = "{folder}"


class Sandbox(ABC):
    python = sys.executable
    how_to_start: str  # the hint if it does not start
    how_to_show: str  # the hint if a program or a file is not found in it

    @abstractmethod
    def run(self, job: Job) -> JobResult:
        """Raises SandboxFailure."""


class NoSandbox(Sandbox):
    """The program still has a folder of its own, the limits, and none of the run's keys."""

    how_to_start = "running code needs `sh`"
    how_to_show = "install it, or add its folder to PATH"

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._variables = BASE_VARIABLES | {name: environment[name] for name in _PASSED_ON if name in environment}
        self._variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment.get("PATH", "")])

    def run(self, job: Job) -> JobResult:
        for name, path in job.given_files.items():
            shutil.copyfile(path, job.folder / name)
        return run_job(job, self._command_line(job), self._variables | dict(job.env))

    def _command_line(self, job: Job) -> list[str]:
        return []


class Wrapper(NoSandbox):
    """A command of the user's, such as `docker run …`, which is given the program as its last arguments."""

    python = "python3"
    how_to_start = f"the wrapper must run its further arguments in `{_FOLDER}`, with their standard input and output"
    how_to_show = "add it to the wrapper's image, or mount it there"

    def __init__(self, environment: Mapping[str, str], command: Sequence[str], spec_folder: Path) -> None:
        super().__init__(environment)
        program, *self._arguments = command
        self._program = str(spec_folder / program) if "/" in program else program

    def _command_line(self, job: Job) -> list[str]:
        return [self._program, *(argument.replace(_FOLDER, str(job.folder)) for argument in self._arguments)]
