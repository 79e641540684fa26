"""`function` declarations: the user's Python, or a command that runs in the sandbox."""

import re
from dataclasses import replace

from evaldsl.compiler.declarations.commands import FOLDER_FIELDS, compile_program, sandbox_settings
from evaldsl.compiler.declarations.fields import read_fields
from evaldsl.compiler.declarations.parameters import parameter_context, signature_of
from evaldsl.compiler.declarations.python import inspect_reference
from evaldsl.compiler.declarations.schemas import FunctionFields, Written
from evaldsl.compiler.loading.modules import Declared
from evaldsl.compiler.sandboxed import DEFAULT_CONCURRENCY, CommandFunction, CommandOutline
from evaldsl.compiler.spec import LocalFunction, UserFunction, digest
from evaldsl.core.signatures import Kind, Signature
from evaldsl.syntax import tree

_PYTHON_CONCURRENCY = 8


def compile_function(declared: Declared) -> LocalFunction | None:
    fields, written = read_fields(declared, FunctionFields)
    if fields.command:
        return _command_function(declared, fields, written)
    if not fields.python:
        return None
    if declared.block.parameters:
        hint = "they are read from its source; delete them"
        declared.module.error(declared.block.parameters[0].span, "a Python function does not list its parameters", hint)
    inspected = inspect_reference(fields.python, written["python"])
    if inspected is None:
        return None
    doc = declared.node.span.comment_above()
    signature = Signature(declared.name, inspected.parameters or (), inspected.returns, doc)
    concurrency = declared.module.compilation.overrides.concurrency or fields.concurrency or _PYTHON_CONCURRENCY
    return UserFunction(signature, concurrency, fields.timeout, inspected.function, inspected.parameters is not None)


def _command_function(declared: Declared, fields: FunctionFields, written: dict[str, Written]) -> CommandFunction:
    signature = signature_of(declared, Kind.RECORD)
    context = parameter_context(declared)
    inputs, command = compile_program(fields, written, declared.module.path.parent, context)
    if fields.workspace:
        command = _with_workspace_files(command, fields, written["command"])
    _refuse_unused_parameters(declared, written)
    folder_parameters = {}
    for name in FOLDER_FIELDS:
        if name in inputs and inputs[name].type.kind is not Kind.RECORD:
            words = {part.text for part in written[name].node.walk() if isinstance(part, tree.Name)}
            folder_parameters[name] = frozenset(words & context.names.keys())
    concurrency = fields.concurrency or DEFAULT_CONCURRENCY
    expressions = {name: repr(field.node) for name, field in sorted(written.items()) if name != "concurrency"}
    return CommandFunction(
        signature,
        concurrency=min(concurrency, declared.module.compilation.overrides.concurrency or concurrency),
        timeout=fields.timeout,
        sandbox=sandbox_settings(fields, written),
        command=command,
        inputs={name: code.run for name, code in inputs.items()},
        fingerprint=digest(expressions, str(signature), *context.trace.written),
        folder_parameters=folder_parameters,
    )


def _refuse_unused_parameters(declared: Declared, written: dict[str, Written]) -> None:
    """The program would never see what it is meant to check. A name may also stand inside a template."""
    words = set(re.findall(r"\w+", " ".join(field.node.span.text for field in written.values())))
    for parameter in declared.block.parameters or ():
        name = parameter.name.text
        if name not in words:
            hint = f"use it in `command`, `stdin` or `files`; if it is a workspace, add `workspace: {name}`"
            declared.module.error(parameter.span, f"the program is never given `{name}`", hint)


def _with_workspace_files(command: CommandOutline, fields: FunctionFields, field: Written) -> CommandOutline:
    """Leave only the program among the spec's own files. A check must not depend on which files an agent has made."""
    added = fields.files.node if fields.files else None
    added_names = {entry.name.text for entry in added.fields} if isinstance(added, tree.RecordOf) else set()
    for name in command.own_files:
        if name != command.program and name not in added_names and not name.startswith("./"):
            hint = f'add `files: {{ "{name}": file("{name}") }}`; for the workspace\'s own file, write "./{name}"'
            field.error(f"`{name}` is beside the spec, but the command runs in the workspace", hint)
    own_files = {name: path for name, path in command.own_files.items() if name == command.program}
    return replace(command, own_files=own_files)
