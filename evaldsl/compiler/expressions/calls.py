"""A call in an expression: what its name stands for, and the built-in row functions."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from evaldsl.compiler.evaluation.bounds import bounded
from evaldsl.compiler.evaluation.gaps import mark_check
from evaldsl.compiler.evaluation.operators import holds
from evaldsl.compiler.evaluation.scope import Closure, Scope
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import Compile, bind, check_arguments, compile_argument
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Origin, source_of
from evaldsl.compiler.expressions.directions import direction_of_builtin
from evaldsl.compiler.expressions.effects import compile_function_call, compile_judgement, compile_prompt_call
from evaldsl.compiler.expressions.intrinsics import INTRINSICS, compile_intrinsic
from evaldsl.compiler.expressions.sandboxed_calls import compile_command_call
from evaldsl.compiler.sandboxed import CommandFunction
from evaldsl.compiler.spec import Prompt, Rubric, UserFunction
from evaldsl.compiler.tool_names import CalledName
from evaldsl.core.signatures import Kind, Signature
from evaldsl.core.values import Missing, Unscored, Value, from_target
from evaldsl.functions import FUNCTIONS, Builtin, schema_problem
from evaldsl.functions.records import record_in
from evaldsl.functions.tool_calls import names_of_calls
from evaldsl.records.gaps import Gap
from evaldsl.stats.catalog import AGGREGATES
from evaldsl.syntax import tree

_EXTRACTING = ("number", "tag", "find", "json", "choice", "code")
_SEARCHING = ("contains", "starts_with", "ends_with", "matches")


def compile_call(call: tree.Call, context: Context, compile_node: Compile) -> Code:
    callee, module = call.callee, context.module
    name = callee.text if isinstance(callee, tree.Name) else ""
    declared = module.declared.get(name)
    if not (declared and declared.kind in ("rubric", "prompt", "function")):
        if name in FUNCTIONS:
            return _builtin(call, FUNCTIONS[name], context, compile_node)
        if name in INTRINSICS:
            return compile_intrinsic(call, INTRINSICS[name], context, compile_node)
        if name in AGGREGATES:
            message = f"`{name}` aggregates over all rows, so it cannot be used in {context.place}"
            return context.error(callee.span, message, f"write it in a metric: `metric m = {name}(…)`")
        if isinstance(callee, tree.Attribute) and not module.is_qualified(callee) and callee.name.text in FUNCTIONS:
            hint = f"write `{callee.name.text}({callee.base.span.text})`"
            return context.error(callee.name.span, "values have no methods", hint)
    declared = module.find(callee, "function", "rubric", "prompt", also=(*FUNCTIONS, *INTRINSICS))
    compiled = declared.compiled(callee.span) if declared else None
    match compiled:
        case Rubric() as rubric:
            return compile_judgement(call, rubric, context, compile_node)
        case Prompt() as prompt:
            return compile_prompt_call(call, prompt, context, compile_node)
        case UserFunction() as function:
            return compile_function_call(call, function, context, compile_node)
        case CommandFunction() as command:
            return compile_command_call(call, command, context, compile_node)
    return check_arguments(call, context, compile_node)


def watched(
    node: tree.Node,
    arguments: Callable[[Scope], list[Value]],
    call: Callable[..., Value],
    context: Context,
    source: Origin,
    extracts: bool = False,
) -> Closure:
    """A call that notes when it finds nothing. If it `extracts` an answer, the report counts that beside the score."""
    written = node.span.folded
    text = () if context.looped else (written,)

    def run(scope: Scope) -> Value:
        values = arguments(scope)
        result = call(*values)
        if type(result) is Missing and not any(value is result for value in values):
            scope.missed += text
            if extracts and result.kind == "absent":
                scope.miss = scope.miss or written
            if source is Origin.DATA and result.kind == "absent":
                return replace(result, kind="unreadable")
        return result

    return run


def _builtin(call: tree.Call, builtin: Builtin, context: Context, compile_node: Compile) -> Code:
    signature = builtin.signature
    bound = bind(call, signature, context)
    if bound is None:
        return check_arguments(call, context, compile_node)
    codes = []
    for parameter in signature.parameters:
        codes.append(compile_argument(bound.get(parameter.name), parameter, signature.name, context, compile_node))
    if error := _refuse_bad_option(builtin, bound, codes, context):
        return error
    if signature.name in _SEARCHING:  # every text contains an empty one
        codes[1] = context.empty_as_none(codes[1])
    runs = [code.run for code in codes]
    compute = bounded(signature.name, builtin.call)
    source = source_of(codes)
    if source is Origin.DATA and signature.group == "extraction" and not context.has_targets:
        source = Origin.OTHER  # any column may hold the output, in which a search may rightly find nothing
    if source is Origin.TARGET and signature.returns in (Kind.LIST, Kind.ANY) and codes[0].source is source:
        compute = _of_target(compute, call.span.folded)
    has_expected = signature.name in ("called", "fields_match") or signature.group == "retrieval"
    if has_expected and codes[1].source is Origin.TARGET:
        compute = _of_target(compute, call.span.folded)  # a blank that a target gave as `expected` skips no row
    if signature.name == "called":
        _note_expected_names(codes[0], codes[1], bound["expected"], context)
        if codes[1].source is not Origin.TARGET:
            runs[1] = _expected_value(runs[1])
    if signature.name == "fields_match":
        runs[0] = _record_or_nothing(bound["output"], codes[0])
        context.trace.has_breakdown = True
    extracts = signature.name in _EXTRACTING and source > Origin.DATA
    run = watched(call, _arguments(signature, runs, source), compute, context, source, extracts)
    type_ = _result_type(signature, codes)
    type_ = replace(type_, better=type_.better or direction_of_builtin(signature, codes))
    code = context.build(call, run, type_, codes)
    if code is BROKEN:
        return code
    return replace(code, source=source)


def _refuse_bad_option(
    builtin: Builtin, bound: dict[str, tree.Expression], codes: list[Code], context: Context
) -> Code | None:
    """Report an option that would fail on every row."""
    if "schema" in bound and codes[-1].value is not None:
        problem = schema_problem(codes[-1].value)
        if problem:
            return context.error(bound["schema"].span, problem)
    if builtin.signature.name == "round":
        trial = builtin.call(0, codes[1].value)
        if isinstance(trial, Unscored):
            return context.error(bound["digits"].span, trial.reason)
    if builtin.signature.group == "retrieval":
        trial = builtin.call([], [], codes[2].value)
        if isinstance(trial, Unscored):
            return context.error(bound["k"].span, trial.reason)
    return None


def _note_expected_names(calls: Code, expected: Code, node: tree.Expression, context: Context) -> None:
    """Note the names that `called` expects among a target's calls, so that they can be checked against its tools.

    Calls that the spec has rebuilt, perhaps under other names, are of another type and are left alone.
    """
    if calls.source is not Origin.TARGET or calls.type != types.TOOL_CALLS:
        return
    if expected.constant:
        context.review.called.append(lambda: [CalledName(name, node.span) for name in names_of_calls(expected.value)])
        return
    rows = context.rows
    if expected.source > Origin.DATA or context.looped or not rows:
        return

    def in_rows() -> Iterator[CalledName]:
        seen = set()
        for row, scope in rows():
            with suppress(KeyError):  # a let that attaches a file has no value before the run
                for name in names_of_calls(expected.run(scope)):
                    if name not in seen:
                        seen.add(name)
                        yield CalledName(name, node.span, row.place)

    context.review.called.append(in_rows)


def _arguments(signature: Signature, runs: list[Closure], source: Origin) -> Callable[[Scope], list[Value]]:
    """A closure that evaluates a built-in function's arguments, and notes where they begin a gap."""
    is_check = signature.returns is Kind.TRUTH and source > Origin.DATA
    is_retrieval = signature.group == "retrieval"

    def evaluate(scope: Scope) -> list[Value]:
        values = [run(scope) for run in runs]
        if is_check:
            mark_check(scope, values, is_equality=signature.name == "same")
        elif is_retrieval and values[0] is None and holds(values[1]):
            scope.marks += (Gap.EMPTY_RETRIEVAL,)
        return values

    return evaluate


def _of_target(compute: Callable[..., Value], text: str) -> Callable[..., Value]:
    """Mark a function's result as the target's, since it is read out of a target's text."""

    def marked(*values: Value) -> Value:
        result = compute(*values)
        if result is None and None not in values:
            return Missing(f"`{text}` is null", "null")
        return from_target(result)

    return marked


def _record_or_nothing(node: tree.Node, output: Code) -> Closure:
    """Read the record in an output. One that holds no record is a miss, and matches no field."""
    evaluate = output.run
    written = node.span.folded

    def run(scope: Scope) -> Value:
        value = evaluate(scope)
        if value is None or isinstance(value, Unscored):
            return value
        found = record_in(value)
        if not isinstance(found, Missing) or found.kind == "unreadable":
            return found
        scope.miss = scope.miss or written
        return ""

    return run


def _expected_value(evaluate: Closure) -> Closure:
    """Take a missing expected value as one that could not be read, even in an eval without targets."""

    def run(scope: Scope) -> Value:
        value = evaluate(scope)
        if isinstance(value, Missing):
            return replace(value, kind="unreadable")
        return value

    return run


def _result_type(signature: Signature, arguments: list[Code]) -> types.Type:
    first = arguments[0].type
    if signature.name == "abs":
        return types.absolute(first)
    if signature.name == "round":
        return _rounded_type(first, arguments[1])
    if signature.group == "retrieval":
        return types.FRACTION
    if signature.name == "index":
        return types.AMOUNT
    if signature.name in ("mean", "min", "max") and first.item:
        measured = types.as_measured(first.item)
        if signature.name != "mean" and first.item.level == "truth":
            return replace(measured, level="truth")
        return replace(measured, level="number")
    if signature.name == "sum" and first.item and first.item.low is not None and first.item.low >= 0:
        return replace(types.AMOUNT, better=first.item.better)
    if signature.name in ("any", "all") and first.item:
        return replace(types.TRUTH, better=first.item.better)
    if signature.returns is Kind.NUMBER and signature.name != "number":
        if signature.group == "likeness":
            return types.FRACTION
        if signature.group == "text":
            return types.AMOUNT
    if signature.returns is Kind.LIST:
        return types.list_of(types.TEXT)
    return types.of_kind(signature.returns)


def _rounded_type(number: types.Type, digits: Code) -> types.Type:
    """The type of a rounded number. Rounding keeps order, so the ends are rounded too, and the direction stays."""
    ends = (FUNCTIONS["round"].call(end, digits.value) for end in (number.low, number.high))
    low, high = (end if isinstance(end, int | float) else None for end in ends)
    return replace(types.NUMBER, low=low, high=high, better=number.better)
