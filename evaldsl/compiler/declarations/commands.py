"""Programs that run in the sandbox: a target with a `workspace`, and a `function` with a `command`."""

import os
from dataclasses import replace
from pathlib import Path

from evaldsl.compiler.declarations.prompts import compile_field
from evaldsl.compiler.declarations.schemas import FunctionFields, SandboxFields, TargetFields, Written
from evaldsl.compiler.declarations.secrets import SecretReader
from evaldsl.compiler.expressions.arguments import check_kind
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Dependencies
from evaldsl.compiler.expressions.nodes import compile_expression
from evaldsl.compiler.expressions.sandboxed_calls import refuse_untrusted
from evaldsl.compiler.sandboxed import (
    CommandOutline,
    SandboxChoice,
    SandboxSettings,
    WorkspaceProgram,
)
from evaldsl.core.errors import EvaldslError
from evaldsl.core.signatures import Kind
from evaldsl.core.values import Value, to_text
from evaldsl.data.folders import hash_of_file, hash_of_folder
from evaldsl.records.workspace import check_file_name
from evaldsl.syntax import tree

FOLDER_FIELDS = ("workspace", "files")


def compile_command(field: Written, context: Context) -> tuple[Code, list[str]]:
    """Compile a `command`, and also return its first items as far as they are the same for every row."""
    command = compile_field(field, context)
    words = _leading_texts(field, context)
    if isinstance(command.value, list):
        words = command.value
    if command is not BROKEN and not (words and isinstance(words[0], str)):
        hint = (
            'write it like ["./bot", "--ask", question]; it runs without a shell, and the program\'s name cannot '
            "come from a row"
        )
        context.error(field.node.span, "`command` must be a list that starts with the program's name", hint)
    return command, [to_text(word) for word in words] or [""]


def _leading_texts(field: Written, context: Context) -> list[Value]:
    if not isinstance(field.node, tree.ListOf):
        return []
    words = []
    for item in field.node.items:
        code = compile_field(replace(field, node=item), replace(context, trace=Dependencies()))
        if not code.constant:
            break
        words.append(code.value)
    return words


def sandbox_choice(written: bool | list[str] | None) -> SandboxChoice | None:
    return tuple(written) if isinstance(written, list) else written


def compile_workspace_program(
    fields: TargetFields, written: dict[str, Written], folder: Path, context: Context
) -> tuple[WorkspaceProgram, dict[str, Code]]:
    """`folder` is that of the file which names the program."""
    inputs, command = compile_program(fields, written, folder, context)
    secrets = SecretReader()
    env = {}
    if fields.env:
        env = secrets.variables(fields.env.node, Context(fields.env.module, "`env`", varied=context.varied))
    context.trace.written.append({name: value for name, value in env.items() if name not in secrets.secret_names})
    if user := fields.simulated_user:
        user.module.error(user.name.span, "a target with a `workspace` cannot have a simulated user", "delete it")
    settings = sandbox_settings(fields, written)
    if settings.choice is None:
        settings = replace(settings, choice=context.sandbox)
    folders = {name: (written[name].node.span, inputs[name].run) for name in FOLDER_FIELDS if name in inputs}
    return WorkspaceProgram(command, settings, folders, tuple(fields.ignore or ()), secrets.found(), env), inputs


def compile_program(
    fields: TargetFields | FunctionFields, written: dict[str, Written], folder: Path, context: Context
) -> tuple[dict[str, Code], CommandOutline]:
    """Compile the inputs of a program that runs in the sandbox."""
    assert fields.command
    constants_before = len(context.trace.written)
    command, words = compile_command(fields.command, context)
    inputs = {"command": command}
    constants = [*words, *_texts_in(context.trace.written[constants_before:])]
    if fields.stdin:
        inputs["stdin"] = compile_field(fields.stdin, context)
    own_names = [name for name in constants if _is_own_file(name, words[0], folder)]
    own_files = {name: Path(os.path.normpath(folder / name)) for name in own_names}
    context.trace.written += map(hash_of_file, own_files.values())
    for name in FOLDER_FIELDS:
        if name in written:
            inputs[name] = _compile_folder_field(written[name], context)
    refuse_untrusted(fields.command.node, context)
    return inputs, CommandOutline(tuple(words), own_files)


def _texts_in(values: list[Value]) -> list[str]:
    texts = []
    for value in values:
        if isinstance(value, list):
            texts += _texts_in(value)
        elif isinstance(value, str):
            texts.append(value)
    return texts


def _is_own_file(name: str, program: str, folder: Path) -> bool:
    """A program without a folder is looked up on PATH, and an absolute path needs `reads`."""
    if name.startswith("/") or (name == program and "/" not in name):
        return False
    return os.path.isfile(folder / name) and os.access(folder / name, os.R_OK)  # noqa: PTH113


def _compile_folder_field(field: Written, context: Context) -> Code:
    """Compile `workspace` or `files`. A file's text is data, and so no template."""
    name = field.name.text
    is_record = isinstance(field.node, tree.RecordOf)
    if name == "workspace" and is_record:
        return context.error(field.node.span, "`workspace` must be a folder's path", "to add files to it, use `files`")
    context = replace(context, module=field.module, place=f"`{name}`", calls=(), plain_text=True)
    code = compile_expression(field.node, context)
    context.trace.written.append(code.value)
    if code.type.kind is not Kind.RECORD and not check_kind(code, Kind.TEXT, field.node, context, f"`{name}`"):
        return BROKEN
    try:
        for path in code.type.fields or ():
            check_file_name(path)
        if isinstance(code.value, str):
            folder = field.module.compilation.project_paths.folder_at(code.value)
            if name == "files":  # such as a skill, which is part of the target
                context.trace.written.append(hash_of_folder(folder))
    except EvaldslError as error:
        return context.error(field.node.span, error.message, error.hint)
    except OSError as error:
        return context.error(field.node.span, f"`{name}` cannot be read: {error}")
    return code


def sandbox_settings(fields: SandboxFields, written: dict[str, Written]) -> SandboxSettings:
    reads = []
    for path in fields.reads or ():
        field = written["reads"]
        found = Path(os.path.abspath(field.module.path.parent / os.path.expanduser(path)))  # noqa: PTH100, PTH111
        if not os.path.exists(found):  # noqa: PTH110
            field.error(f"`{path}` in `reads` does not exist", "a path is relative to the spec, or starts with / or ~")
        reads.append(found)
    paths = written["command"].module.compilation.project_paths
    return SandboxSettings(sandbox_choice(fields.sandbox), paths, fields.memory, tuple(reads))
