"""The parts of a compiled spec that run in the sandbox."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from evaldsl.compiler.evaluation.scope import Closure
from evaldsl.compiler.spec import LocalFunction, Secrets, TargetKind
from evaldsl.data.folders import hash_of_program
from evaldsl.data.paths import ProjectPaths
from evaldsl.records.target_output import Feature
from evaldsl.syntax.source import SourceSpan

SandboxChoice: TypeAlias = bool | tuple[str, ...]  # bubblewrap, no sandbox, or the command of a wrapper

DEFAULT_MEMORY = 2048  # megabytes
# More at once would slow each other down, and right code could then run out of time.
DEFAULT_CONCURRENCY = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class SandboxSettings:
    choice: SandboxChoice | None  # None in a function that leaves it to the eval
    paths: ProjectPaths
    memory: int = DEFAULT_MEMORY
    reads: tuple[Path, ...] = ()  # what else it can read


@dataclass(frozen=True)
class CommandOutline:
    """What the spec shows of a command, whatever the row."""

    words: tuple[str, ...]  # its first items, as far as they are the same for every row
    own_files: Mapping[str, Path]  # the items that name a file beside the spec

    @property
    def program(self) -> str:
        return self.words[0]


@dataclass(frozen=True, eq=False)
class WorkspaceProgram(TargetKind):
    """A program that works in a copy of a folder. Its inputs are `command`, `stdin`, `workspace` and `files`."""

    features = Feature.APPLICATION | Feature.WORKSPACE

    command: CommandOutline
    sandbox: SandboxSettings
    folders: Mapping[str, tuple[SourceSpan, Closure]]  # the fields that may name a folder for a row
    ignore: tuple[str, ...]
    secrets: Secrets
    env: Mapping[str, str] = field(repr=False)

    def code_fingerprints(self) -> list[tuple[str, str]]:
        return self._hashes

    @cached_property
    def _hashes(self) -> list[tuple[str, str]]:
        paths = [*self.command.own_files.values(), *self.sandbox.reads]
        return [(os.path.relpath(path, self.sandbox.paths.folder), hash_of_program(path)[:16]) for path in paths]


@dataclass(frozen=True, eq=False)
class SandboxedFunction(LocalFunction):
    sandbox: SandboxSettings


class PythonTests(SandboxedFunction):
    """A call of `passes_tests`."""


class QueryComparison(SandboxedFunction):
    """A call of `same_rows`."""


@dataclass(frozen=True, eq=False)
class CommandFunction(SandboxedFunction):
    """A `function` with a `command`. Its inputs, from its parameters, are those of a `WorkspaceProgram`."""

    command: CommandOutline
    inputs: Mapping[str, Closure]
    fingerprint: str
    folder_parameters: Mapping[str, frozenset[str]]  # for `workspace` and `files`, the parameters that each reads
    # Those of these fields that, in one call, read a result. A text there is no path: a model may have chosen it.
    from_results: frozenset[str] = frozenset()
