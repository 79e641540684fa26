"""References to the user's Python functions, checked by reading their source and never by running it."""

import ast
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

from evaldsl.compiler.declarations.schemas import Written
from evaldsl.core.errors import backslash_hint, escaped, suggest
from evaldsl.core.signatures import REQUIRED, Kind, Parameter
from evaldsl.core.usercode import Function
from evaldsl.core.values import Value

_REFERENCE = re.compile(r"(.+\.py|[\w.]+):[^\W\d][\w.]*")
_BOOL = ("bool", "bool | None", "None | bool", "Optional[bool]", "typing.Optional[bool]")


@dataclass(frozen=True)
class Inspected:
    function: Function
    parameters: tuple[Parameter, ...] | None = None  # None where the source does not settle them
    returns: Kind = Kind.ANY


def inspect_reference(reference: str, field: Written) -> Inspected | None:
    """Find the function that a reference such as `app.py:answer` names. None after a mistake."""
    if not _REFERENCE.fullmatch(reference):
        field.error(f"`{reference}` does not name a function", 'write the file and the function: "app.py:answer"')
        return None
    function = Function(reference, field.module.path.parent)
    file = function.file
    if file is None:
        return Inspected(function)
    parsed = _parse(file, reference, field)
    if parsed is None:
        return None
    defined = {node.name: node for node in parsed.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    if definition := defined.get(function.name):
        returns = Kind.TRUTH if _is_bool(definition.returns) else Kind.ANY
        if definition.decorator_list:
            return Inspected(function, None, returns)
        return Inspected(function, _parameters(definition.args), returns)
    if {function.name.split(".")[0], "*", "__getattr__"}.isdisjoint(_bound_names(parsed)):
        field.error(f"{file.name} has no function `{function.name}`", suggest(function.name, defined, "functions"))
        return None
    return Inspected(function)


def _is_bool(annotation: ast.expr | None) -> bool:
    return annotation is not None and ast.unparse(annotation).strip("'") in _BOOL


def _parse(file: Path, reference: str, field: Written) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(file.read_bytes(), file)
    except OSError:
        written_path = reference.rpartition(":")[0]
        hint = backslash_hint(reference) or suggest(file.name, (other.name for other in file.parent.glob("*.py")))
        field.error(f"there is no file {escaped(written_path)}", hint or "the path is relative to the spec")
    except (SyntaxError, ValueError, RecursionError) as error:
        place = file.name
        if isinstance(error, SyntaxError) and error.lineno:
            place += f":{error.lineno}"
        field.error(f"{place} is not valid Python: {error.args[0]}", "fix that file")
    return None


def _parameters(arguments: ast.arguments) -> tuple[Parameter, ...] | None:
    if arguments.vararg or arguments.kwarg:
        return None
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + [*arguments.defaults, *arguments.kw_defaults]
    pairs = zip([*positional, *arguments.kwonlyargs], defaults, strict=True)
    return tuple(Parameter(argument.arg, default=_default_of(default)) for argument, default in pairs)


def _default_of(node: ast.expr | None) -> Value:
    """A parameter's default, which is None where only running the code would show it."""
    if node is None:
        return REQUIRED
    if isinstance(node, ast.Constant):
        return node.value
    return None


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
