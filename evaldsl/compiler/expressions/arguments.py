"""Matching a call's arguments to a signature, and checking their types."""

import math
from collections.abc import Callable
from typing import TypeAlias

from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, constant
from evaldsl.core.errors import counted, listing, suggest
from evaldsl.core.signatures import REQUIRED, Kind, Parameter, Signature
from evaldsl.core.values import Value, preview
from evaldsl.functions import pattern_problem
from evaldsl.syntax import tree

Compile: TypeAlias = Callable[[tree.Expression], Code]

_CONVERSIONS = {
    (Kind.TEXT, Kind.LIST): 'convert it to a list with `lines(x)`, `split(x, ",")` or `json(x)`, or write `[x]`',
    (Kind.TEXT, Kind.RECORD): "if it contains JSON, write `json(x)`",
    **dict.fromkeys(
        ((kind, Kind.LIST) for kind in (Kind.NUMBER, Kind.TRUTH, Kind.VERDICT)),
        "list one row's values as `[a, b]`; a figure over all rows belongs in a `metric`",
    ),
    (Kind.TEXT, Kind.NUMBER): 'write a number, or a test such as `output == "text"`',
    (Kind.LIST, Kind.NUMBER): "reduce it with `mean`, `sum`, `len`, `all` or `any`",
    (Kind.RECORD, Kind.NUMBER): "use one of its fields",
    (Kind.VERDICT, Kind.TEXT): "use its `.label` or its `.reasoning`",
}


def check_kind(code: Code, wanted: Kind, node: tree.Node, context: Context, what: str) -> bool:
    """Whether a value can stand where `what` needs one of this kind. If not, it reports that."""
    if types.fits(code.type, wanted, code.value):
        return True
    found = str(code.type)
    if isinstance(code.value, str):
        found = f"the text {preview(code.value)}"
    hint = _CONVERSIONS.get((code.type.kind, wanted), f"give {wanted.value} here")
    if code.type.is_nominal:
        hint = 'compare it with a label, as in `x == "label"`, or count the labels with `share(x)`'
    context.error(node.span, f"{what} needs {wanted.value}, not {found}", hint)
    return False


def bind(
    call: tree.Call, signature: Signature, context: Context, options: Signature | None = None
) -> dict[str, tree.Expression] | None:
    """Each given argument by its parameter's name. `options` may only be given by name. None after a mistake."""
    names = [parameter.name for parameter in signature.parameters]
    known = list(names)
    if options:
        known += [option.name for option in options.parameters]
    usage = f"the signature is `{signature}`"
    bound: dict[str, tree.Expression] = {}
    for position, argument in enumerate(call.arguments):
        if argument.name:
            name = argument.name.text
            if name not in known:
                hint = suggest(name, known) or usage
                context.error(argument.name.span, f"`{signature.name}` has no parameter `{name}`", hint)
                continue
        elif position > 0 and call.arguments[position - 1].name:
            context.error(argument.span, "an argument without a name follows one with a name", "move it, or name it")
            continue
        elif position >= len(names):
            given = sum(not other.name for other in call.arguments)
            message = f"`{signature.name}` takes {counted(len(names), 'argument')}, not {given}"
            context.error(argument.span, message, usage)
            return None
        else:
            name = names[position]
        if name in bound:
            context.error(argument.span, f"`{name}` is given twice", usage)
        else:
            bound[name] = argument.value
    if len(bound) < len(call.arguments):
        return None
    required = [parameter.name for parameter in signature.parameters if parameter.default is REQUIRED]
    absent = [name for name in required if name not in bound]
    if absent:
        context.error(call.span, f"`{signature.name}` needs {listing(absent)}", usage)
        return None
    return bound


def compile_argument(
    node: tree.Expression | None, parameter: Parameter, function: str, context: Context, compile_node: Compile
) -> Code:
    """Compile an argument and check it against its parameter. Without a node, it is the parameter's default."""
    if node is None:
        return constant(parameter.default)
    code = compile_node(node)
    what = f"`{parameter.name}` of `{function}`"
    if parameter.or_record and code.type.kind is Kind.RECORD:
        return code
    if code is BROKEN or not check_kind(code, parameter.kind, node, context, what):
        return BROKEN
    if parameter.option and not code.constant:
        return context.error(node.span, f"{what} must be the same for every row", "give a value or a constant")
    if not code.constant or (code.value is None and parameter.default is None):
        return code
    if problem := value_problem(code.value, parameter, what):
        return context.error(node.span, *problem)
    return code


def value_problem(value: Value, parameter: Parameter, what: str) -> tuple[str, str | None] | None:
    """The message and the hint for a constant that its parameter does not allow."""
    if parameter.kind is Kind.PATTERN and isinstance(value, str):
        problem = pattern_problem(value)
        if problem:
            return problem, "write it in single quotes, with `\\` before a literal ( ) [ ] . * + ?"
    if parameter.choices and value not in parameter.choices:
        return f"{what} cannot be {preview(value)}", suggest(str(value), parameter.choices, "choices")
    if not parameter.bounds:
        return None
    low, high = parameter.bounds
    if isinstance(low, int) and high == math.inf:
        has_type = type(value) is int
        hint = f"give a whole number, {low} or more"
    else:
        has_type = type(value) in (int, float)
        hint = f"give a number from {low:g} to {high:g}"
    if has_type and low <= value <= high:
        return None
    return f"{what} cannot be {preview(value)}", hint


def check_arguments(call: tree.Call, context: Context, compile_node: Compile) -> Code:
    """Check the arguments of a call that is wrong, since they may have mistakes of their own."""
    for argument in call.arguments:
        if not _names_a_model(argument, context):
            compile_node(argument.value)
    return BROKEN


def _names_a_model(argument: tree.Argument, context: Context) -> bool:
    if argument.name and argument.name.text in ("judge", "model", "embedder"):
        return True
    return argument.value.span.text in context.module.names("model")
