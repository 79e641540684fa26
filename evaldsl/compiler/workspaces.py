"""Checks, before any call, that an eval may run code and that each row's workspace is there."""

from collections.abc import Iterable, Sequence

from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.sandboxed import SandboxedFunction, WorkspaceProgram
from evaldsl.compiler.spec import Called, Eval, Target
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Missing, Unscored, Value
from evaldsl.data import Row
from evaldsl.data.folders import list_to_copy
from evaldsl.data.paths import ProjectPaths
from evaldsl.syntax.diagnostics import Diagnostics

MAX_REPORTED = 10


def check_workspaces(
    eval_: Eval, callees: Sequence[Called], rows: Iterable[tuple[Row, list[Target]]], diagnostics: Diagnostics
) -> None:
    dataset = eval_.dataset
    if dataset.has_untrusted_rows and any(isinstance(each, SandboxedFunction | WorkspaceProgram) for each in callees):
        message = f"the dataset `{dataset.name}` is from a library that is not trusted, so no code may be run for it"
        diagnostics.error(dataset.span, message, "copy its rows, or set `trusted = true` in evaldsl.toml")
        return
    if not any(isinstance(callee, WorkspaceProgram) for callee in callees):
        return
    checked: set[str] = set()
    errors = 0
    for row, targets in rows:
        for kind in (target.kind for target in targets if isinstance(target.kind, WorkspaceProgram)):
            for name, (span, evaluate) in kind.folders.items():
                value = evaluate(Scope(row.values, {}))
                if repr(value) in checked or (name == "files" and (value is None or isinstance(value, dict))):
                    continue
                checked.add(repr(value))
                if error := _problem_with(value, kind.sandbox.paths):
                    errors += 1
                    diagnostics.error(span, f"{row.place}: {error.message}", error.hint)
        if errors >= MAX_REPORTED:
            return


def _problem_with(folder: Value, paths: ProjectPaths) -> EvaldslError | None:
    if isinstance(folder, Missing | Unscored):
        return EvaldslError(folder.reason)
    try:
        list_to_copy(paths.folder_at(folder))
    except EvaldslError as error:
        return error
    except OSError as error:
        return EvaldslError(f"the folder cannot be read: {error}")
    return None
