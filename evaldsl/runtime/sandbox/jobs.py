"""A program to run in a sandbox, and what came of it."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

MAX_OUTPUT = 10_000_000  # bytes, of standard output and standard error together
MAX_PROCESSES = 256
MAX_FILE_SIZE = 2**30  # bytes
_LAST_LINES = 3  # of a failed program's output, in its reason


class Limit(Enum):
    TIME = auto()
    MEMORY = auto()
    OUTPUT = auto()
    PROCESSES = auto()


class SandboxFailure(Exception):
    """The program was not run. That says nothing about its code, so the row is unscored."""


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    folder: Path  # from `temporary_folder`: where it runs, and all that it can write
    timeout: float
    memory: int  # megabytes
    stop: threading.Event  # set when the run is interrupted
    stdin: str = ""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    reads: Sequence[Path] = ()  # what else it can read, each at its own path
    given_files: Mapping[str, Path] = field(default_factory=dict)  # by name, what it can read in its folder
    has_network: bool = False

    def describe(self, limit: Limit) -> str:
        match limit:
            case Limit.TIME:
                return f"did not finish in {self.timeout:g} s"
            case Limit.MEMORY:
                return f"used more than {self.memory:,} MB of memory"
            case Limit.OUTPUT:
                return f"printed more than {MAX_OUTPUT // 10**6} MB"
            case Limit.PROCESSES:
                return f"started more than {MAX_PROCESSES} processes"


@dataclass(frozen=True)
class JobResult:
    exit: int  # after a signal, 128 and its number
    stdout: str
    stderr: str
    seconds: float
    exceeded: Limit | None

    @property
    def ok(self) -> bool:
        return self.exit == 0 and self.exceeded is None

    def how_it_failed(self, job: Job) -> str:
        """Say what happened, after the program's name."""
        if self.exceeded:
            return job.describe(self.exceeded)
        reason = f"exited with status {self.exit}"
        printed = self.stderr.strip() or self.stdout.strip()
        # Test runners end with a failure, a count and a verdict, between lines that are only rules.
        lines = [line.strip("= ") for line in printed.rsplit("\n", 20)[-20:] if any(map(str.isalnum, line))]
        if lines:
            reason += ": " + "\n".join(lines[-_LAST_LINES:])
        return reason
