"""An expression's call to a function on this machine: the user's Python, or one that runs in the sandbox."""

from contextlib import ExitStack
from functools import partial

from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.sandboxed import CommandFunction
from evaldsl.compiler.spec import LocalFunction, UserFunction
from evaldsl.core.usercode import with_scoring_advice
from evaldsl.core.values import Unscored, Value, failure_in
from evaldsl.data.folders import hash_of_folder
from evaldsl.data.paths import project_paths
from evaldsl.records.workspace import Workspace, folder_key
from evaldsl.runtime.account import Purpose
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.callees.sandboxed import in_thread
from evaldsl.runtime.sandbox.folders import temporary_folder
from evaldsl.runtime.sandbox.workspaces import restore_outside_sandbox
from evaldsl.runtime.stack import RowCaller
from evaldsl.runtime.targets.base import missing_input


async def call_local_function(calls: RowCaller, function: LocalFunction, arguments: Inputs, step: str) -> Value:
    if isinstance(function, UserFunction):
        return await _python(calls, function, arguments, step)
    if isinstance(function, CommandFunction):
        return await _command(calls, function, arguments, step)
    return await _call(calls, function, arguments, step)


async def _python(calls: RowCaller, function: UserFunction, arguments: Inputs, step: str) -> Value:
    """A workspace is passed as the path of a copy."""
    workspaces = {name: value for name, value in arguments.items() if isinstance(value, Workspace)}
    context = calls.caller.context
    with ExitStack() as folders:
        for name, workspace in workspaces.items():
            folder = folders.enter_context(temporary_folder())
            paths = project_paths(context.spec_folder)
            if failure := await in_thread(context, partial(restore_outside_sandbox, workspace, folder, paths)):
                return failure
            arguments = arguments | {name: str(folder)}
        inputs = {"args": arguments, "positional": [name for name in arguments if name.isdigit()]}
        result = await _call(calls, function, inputs, step)
    if isinstance(result, Unscored):
        return with_scoring_advice(result)
    return result


async def _command(calls: RowCaller, function: CommandFunction, arguments: Inputs, step: str) -> Value:
    scope = Scope({}, function.signature.defaults | arguments)
    inputs = {name: evaluate(scope) for name, evaluate in function.inputs.items()}
    if failure := failure_in(inputs) or missing_input(inputs):
        return failure
    added = inputs.get("files")
    if isinstance(added, str) and "files" not in function.from_results:  # `--against` asks whether it has been edited
        found = await in_thread(calls.caller.context, lambda: hash_of_folder(function.sandbox.paths.folder_at(added)))
        if isinstance(found, Unscored):
            return found
        calls.files[folder_key(added)] = found
    return await _call(calls, function, inputs, step)


async def _call(calls: RowCaller, function: LocalFunction, inputs: Inputs, step: str) -> Value:
    purpose = Purpose("function", function.signature.name)
    answer = await calls.call(calls.caller.function(function), inputs, purpose, step)
    if isinstance(answer, Unscored):
        return answer
    return answer.value
