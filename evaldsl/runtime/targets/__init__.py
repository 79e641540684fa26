"""One module for each kind of target. A run imports only the kinds that it uses."""

from typing import Any

from evaldsl.compiler.declarations.targets import Program, PythonCall, Recorded, Service
from evaldsl.compiler.sandboxed import WorkspaceProgram
from evaldsl.compiler.spec import Chat, Stored, Target
from evaldsl.runtime.earlier.results import StoredResults
from evaldsl.runtime.stack import Caller
from evaldsl.runtime.targets.base import RecordedRunner, StoredRunner, TargetRunner


def runner_for(target: Target, caller: Caller, stored: StoredResults | None = None) -> TargetRunner[Any]:
    """`stored` has the results of the run that `--outputs-from` names."""
    match target.kind:
        case Recorded():
            return RecordedRunner(target, caller)
        case Stored() if stored:
            return StoredRunner(target, caller, stored)
        case Chat():
            from evaldsl.runtime.targets.chat import ChatRunner

            return ChatRunner(target, caller)
        case PythonCall():
            from evaldsl.runtime.targets.python import PythonRunner

            return PythonRunner(target, caller)
        case Service():
            from evaldsl.runtime.targets.http import ServiceRunner

            return ServiceRunner(target, caller)
        case Program():
            from evaldsl.runtime.targets.command import ProgramRunner

            return ProgramRunner(target, caller)
        case WorkspaceProgram():
            from evaldsl.runtime.targets.workspace import WorkspaceRunner

            return WorkspaceRunner(target, caller)
    raise AssertionError(f"nothing runs {target.kind}")
