"""Matching a call's arguments to a signature, and checking their types."""

from collections.abc import Callable
from typing import TypeAlias

from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, constant
from evaldsl.core.errors import counted, listing, suggest
from evaldsl.core.signatures import REQUIRED, Kind, Parameter, Signature
from evaldsl.core.values import preview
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


def expect(code: Code, wanted: Kind, node: tree.Node, context: Context, what: str) -> bool:
    if types.fits(code.type, wanted, code.value):
        return True
    found = f"the text {preview(code.value)}" if isinstance(code.value, str) else str(code.type)
    hint = _CONVERSIONS.get((code.type.kind, wanted), f"give {wanted.value} here")
    context.error(node.span, f"{what} needs {wanted.value}, not {found}", hint)
    return False


def bind(
    call: tree.Call, signature: Signature, context: Context, options: Signature | None = None
) -> dict[str, tree.Expression] | None:
    """Each given argument by its parameter's name. `options` may only be given by name. None after a mistake."""
    names = [parameter.name for parameter in signature.parameters]
    known = names + [option.name for option in (options.parameters if options else ())]
    usage, sound = f"the signature is `{signature}`", True
    bound: dict[str, tree.Expression] = {}
    for position, argument in enumerate(call.arguments):
        name = argument.name.text if argument.name else names[position] if position < len(names) else None
        if argument.name and name not in known:
            hint = suggest(argument.name.text, known) or usage
            context.error(argument.name.span, f"`{signature.name}` has no parameter `{name}`", hint)
        elif not argument.name and position and call.arguments[position - 1].name:
            context.error(argument.span, "an argument without a name follows one with a name", "move it, or name it")
        elif name is None:
            given = sum(not other.name for other in call.arguments)
            context.error(
                argument.span, f"`{signature.name}` takes {counted(len(names), 'argument')}, not {given}", usage
            )
            return None
        elif name in bound:
            context.error(argument.span, f"`{name}` is given twice", usage)
        else:
            bound[name] = argument.value
            continue
        sound = False
    lacking = [p.name for p in signature.parameters if p.default is REQUIRED and p.name not in bound]
    if lacking and sound:
        context.error(call.span, f"`{signature.name}` needs {listing(lacking)}", usage)
    return bound if sound and not lacking else None


def compile_argument(
    node: tree.Expression | None, parameter: Parameter, function: str, context: Context, compile_node: Compile
) -> Code:
    if node is None:
        return constant(parameter.default)
    code, what = compile_node(node), f"`{parameter.name}` of `{function}`"
    if parameter.or_record and code.type.kind is Kind.RECORD:
        return code
    if code is BROKEN or not expect(code, parameter.kind, node, context, what):
        return BROKEN
    if parameter.option and not code.constant:
        return context.error(node.span, f"{what} must be the same for every row", "give a value or a constant")
    if not code.constant or (code.value is None and parameter.default is None):
        return code
    if parameter.kind is Kind.PATTERN and isinstance(code.value, str) and (problem := pattern_problem(code.value)):
        return context.error(
            node.span, problem, "write it in single quotes, with `\\` before a literal ( ) [ ] . * + ?"
        )
    if parameter.choices and code.value not in parameter.choices:
        hint = suggest(str(code.value), parameter.choices, "choices")
        return context.error(node.span, f"{what} cannot be {preview(code.value)}", hint)
    if parameter.bounds:
        low, high = parameter.bounds
        whole = isinstance(low, int) and high == float("inf")
        if type(code.value) not in ((int,) if whole else (int, float)) or not low <= code.value <= high:
            wanted = f"a whole number, {low} or more" if whole else f"a number from {low:g} to {high:g}"
            return context.error(node.span, f"{what} cannot be {preview(code.value)}", f"give {wanted}")
    return code


def check_arguments(call: tree.Call, context: Context, compile_node: Compile) -> Code:
    """The arguments of a call that is wrong may have mistakes of their own."""
    for argument in call.arguments:
        if not (argument.name and argument.name.text in ("judge", "model", "embedder")) and not _names_a_model(
            argument, context
        ):
            compile_node(argument.value)
    return BROKEN


def _names_a_model(argument: tree.Argument, context: Context) -> bool:
    return argument.value.span.text in context.module.names("model")
