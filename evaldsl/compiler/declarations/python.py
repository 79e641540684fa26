"""References to the user's Python functions, checked by reading their source and never by running it."""

import ast
import re
import warnings
from dataclasses import dataclass

from evaldsl.compiler.declarations.fields import read_fields
from evaldsl.compiler.declarations.schemas import FunctionFields, Written
from evaldsl.compiler.loading.modules import Declared
from evaldsl.compiler.spec import UserFunction
from evaldsl.core.errors import backslash_hint, escaped, suggest
from evaldsl.core.signatures import REQUIRED, Kind, Parameter, Signature
from evaldsl.core.usercode import Function

_REFERENCE = re.compile(r"(.+\.py|[\w.]+):[^\W\d][\w.]*")


@dataclass(frozen=True)
class Inspected:
    function: Function
    parameters: tuple[Parameter, ...] | None = None  # None where the source does not settle them
    returns: Kind = Kind.ANY


def inspect_reference(reference: str, field: Written) -> Inspected | None:
    module, span = field.module, field.node.span
    if not _REFERENCE.fullmatch(reference):
        module.error(
            span, f"`{reference}` does not name a function", 'write the file and the function: "app.py:answer"'
        )
        return None
    function = Function(reference, module.path.parent)
    if (file := function.file) is None:
        return Inspected(function)
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = ast.parse(file.read_bytes(), file)
    except OSError:
        hint = backslash_hint(reference) or suggest(file.name, (other.name for other in file.parent.glob("*.py")))
        module.error(
            span,
            f"there is no file {escaped(reference.rpartition(':')[0])}",
            hint or "the path is relative to the spec",
        )
        return None
    except (SyntaxError, ValueError, RecursionError) as error:
        line = f":{error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        module.error(span, f"{file.name}{line} is not valid Python: {error.args[0]}", "fix that file")
        return None
    defined = {it.name: it for it in parsed.body if isinstance(it, ast.FunctionDef | ast.AsyncFunctionDef)}
    if definition := defined.get(function.name):
        returns = Kind.TRUTH if getattr(definition.returns, "id", None) == "bool" else Kind.ANY
        return Inspected(function, None if definition.decorator_list else _parameters(definition.args), returns)
    if {function.name.split(".")[0], "*", "__getattr__"}.isdisjoint(_bound_names(parsed)):
        module.error(
            span, f"{file.name} has no function `{function.name}`", suggest(function.name, defined, "functions")
        )
        return None
    return Inspected(function)


def _parameters(arguments: ast.arguments) -> tuple[Parameter, ...] | None:
    if arguments.vararg or arguments.kwarg:
        return None
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + [*arguments.defaults, *arguments.kw_defaults]
    return tuple(
        Parameter(
            argument.arg,
            default=REQUIRED
            if default is None
            else getattr(default, "value", None)
            if isinstance(default, ast.Constant)
            else None,
        )
        for argument, default in zip([*positional, *arguments.kwonlyargs], defaults, strict=True)
    )


def _bound_names(parsed: ast.Module) -> set[str]:
    names = set()
    for node in ast.walk(parsed):
        if isinstance(node, ast.alias):
            names.add((node.asname or node.name).split(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
    return names


def compile_function(declared: Declared) -> UserFunction | None:
    fields, written = read_fields(declared, FunctionFields)
    if not (fields.python and (found := inspect_reference(fields.python, written["python"]))):
        return None
    signature = Signature(declared.name, found.parameters or (), found.returns, declared.node.span.comment_above())
    concurrency = declared.module.compilation.overrides.concurrency or fields.concurrency
    return UserFunction(signature, found.function, found.parameters is not None, concurrency, fields.timeout)
