"""Calls that run code in the sandbox: `passes_tests`, `same_rows`, and a function with a `command`."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evaldsl.compiler.evaluation.gaps import mark_check
from evaldsl.compiler.evaluation.scope import Closure, Scope
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import Compile, bind, check_arguments
from evaldsl.compiler.expressions.authors import untrusted_author
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Origin
from evaldsl.compiler.expressions.effects import call_out
from evaldsl.compiler.loading.guards import refusal
from evaldsl.compiler.python_tests import parse_tests
from evaldsl.compiler.sandboxed import (
    DEFAULT_CONCURRENCY,
    DEFAULT_MEMORY,
    CommandFunction,
    PythonTests,
    QueryComparison,
    SandboxedFunction,
    SandboxSettings,
)
from evaldsl.core.errors import EvaldslError, counted
from evaldsl.core.signatures import Kind, Parameter, Signature
from evaldsl.core.values import Grade, Missing, Unscored, Value, is_blank
from evaldsl.syntax import tree

_LIMITS = (
    Parameter("timeout", Kind.NUMBER, 30, option=True, bounds=(0.1, 86_400)),
    Parameter("memory", Kind.NUMBER, DEFAULT_MEMORY, option=True, bounds=(64, math.inf)),
)
PASSES_TESTS = Signature(
    "passes_tests",
    (Parameter("code", Kind.TEXT), Parameter("tests", Kind.TEXT), *_LIMITS),
    Kind.TRUTH,
    "Runs Python code and then its tests in [the sandbox](checks.md#the-sandbox), and is true if the tests ran to "
    "their end. `timeout` is in seconds, and `memory` in megabytes.",
    "running code",
)
SAME_ROWS = Signature(
    "same_rows",
    (Parameter("query", Kind.TEXT), Parameter("expected", Kind.TEXT), Parameter("db", Kind.TEXT), *_LIMITS),
    Kind.TRUTH,
    "Whether two SQLite queries give the same rows, in [the sandbox](checks.md#the-sandbox). `db` is a database, or "
    "a `.sql` script that makes one. Order matters only if `expected` has an `ORDER BY`.",
    "running code",
)
_PASSED = replace(types.TRUTH, better=1)
_COMMAND_RESULT = types.Type(
    Kind.RECORD,
    fields={
        "ok": _PASSED,
        "exit": types.AMOUNT,
        "stdout": types.TEXT,
        "stderr": types.TEXT,
        "timed_out": replace(types.TRUTH, better=-1),
    },
)


def compile_code_check(
    call: tree.Call, signature: Signature, bound: dict[str, tree.Expression], codes: dict[str, Code], context: Context
) -> Code:
    """Compile `passes_tests` or `same_rows`."""
    if refuse_untrusted(call, context):
        return BROKEN
    _refuse_blank_parts(call, context)
    paths = context.module.compilation.project_paths
    timeout = codes.pop("timeout").value
    settings = SandboxSettings(context.sandbox, paths, codes.pop("memory").value)
    concurrency = min(DEFAULT_CONCURRENCY, context.module.compilation.overrides.concurrency or DEFAULT_CONCURRENCY)
    function: SandboxedFunction
    if signature is PASSES_TESTS:
        function = PythonTests(signature, concurrency, timeout, settings)
        _check_values(parse_tests, codes["tests"], bound["tests"], context, may_fail_on_some=True)
    elif codes["db"].source > Origin.DATA:
        return context.error(bound["db"].span, "`db` must come from the row or the spec", "give the file's path")
    else:
        function = QueryComparison(signature, concurrency, timeout, settings)
        _check_values(paths.file_at, codes["db"], bound["db"], context)
    code = call_out(call, function, codes, _PASSED, context)
    if code is BROKEN:
        return code
    return replace(code, run=_as_check(code.run))


def _refuse_blank_parts(call: tree.Call, context: Context) -> None:
    """In `setup + tests`, a blank `setup` makes the whole text blank. That would skip a row that has tests."""
    if context.conditional or not context.rows:
        return
    joins = [sides for sides in context.trace.joins.values() if not any(side.constant for side in sides)]
    if not joins:
        return
    for row, scope in context.rows():
        if any(_is_none(left, scope) != _is_none(right, scope) for left, right in joins):
            message = f"{row.place}: a blank cell is joined to a text with `+`, so this row would be skipped"
            hint = 'write `fallback(column, "")` for a part that may be blank, or skip such rows with a condition'
            context.error(call.span, message, hint)
            return


def _is_none(code: Code, scope: Scope) -> bool:
    with suppress(KeyError):  # a let that attaches a file has no value before the run
        return code.source <= Origin.DATA and code.run(scope) is None
    return False


def _as_check(evaluate: Closure) -> Closure:
    """Give a truth value. As in any check, code that is missing fails."""

    def run(scope: Scope) -> Value:
        result = evaluate(scope)
        if isinstance(result, Missing):
            mark_check(scope, [result], is_equality=False)
            return result.in_check()
        if isinstance(result, Grade):
            return result.passed
        return result

    return run


def compile_command_call(call: tree.Call, function: CommandFunction, context: Context, compile_node: Compile) -> Code:
    bound = bind(call, function.signature, context)
    if bound is None:
        return check_arguments(call, context, compile_node)
    arguments = {name: compile_node(node) for name, node in bound.items()}
    if refuse_untrusted(call, context):
        return BROKEN
    results = {name for name, code in arguments.items() if code.source > Origin.DATA}
    from_results = {field for field, names in function.folder_parameters.items() if names & results}
    for name in results & function.folder_parameters.get("workspace", frozenset()):
        if arguments[name].type.kind not in (Kind.RECORD, Kind.ANY):
            hint = "pass `workspace`, or a folder's path from the row; to write a result to a file, use `files`"
            context.error(bound[name].span, f"`{function.signature.name}` uses `{name}` as its workspace", hint)
    for field in function.folder_parameters.keys() - from_results:
        _check_folders(function, field, arguments, call, context)
    sandbox = function.sandbox
    if sandbox.choice is None:
        sandbox = replace(sandbox, choice=context.sandbox)
    context.trace.written.append(function.fingerprint)
    called = replace(function, sandbox=sandbox, from_results=frozenset(from_results))
    return call_out(call, called, arguments, _COMMAND_RESULT, context)


def _check_folders(
    function: CommandFunction, field: str, arguments: dict[str, Code], call: tree.Call, context: Context
) -> None:
    """Check the folder that one of a function's fields names on each row."""
    read = {name: code for name, code in arguments.items() if name in function.folder_parameters[field]}

    def run(scope: Scope) -> Value:
        names = function.signature.defaults | {name: code.run(scope) for name, code in read.items()}
        return function.inputs[field](Scope({}, names))

    def check(value: Value) -> None:
        if not isinstance(value, dict):
            function.sandbox.paths.folder_at(value)

    source = max((code.source for code in read.values()), default=Origin.SPEC)
    _check_values(check, Code(run, source=source), call, context)


def refuse_untrusted(node: tree.Node, context: Context) -> bool:
    """Report, and say, whether a library that is not trusted wrote this or a constant that it has read."""
    library = untrusted_author(context.trace.origins, context.module)
    if library:
        error = refusal(library, "supply anything that is run")
        context.error(node.span, error.message, error.hint)
    return library is not None


def _check_values(
    check: Callable[[Value], Any], code: Code, node: tree.Node, context: Context, may_fail_on_some: bool = False
) -> None:
    """Report an argument that `check` refuses, on any row where it is known before the run."""
    problems = []
    count = 0
    for place, value in _known_values(code, context):
        count += 1
        try:
            check(value)
        except EvaldslError as error:
            problems.append((place, error))
    if not problems:
        return
    place, first = problems[0]
    message = f"{place}: {first.message}" if place else first.message
    if len(problems) > 1:
        message += f" (and so on {counted(len(problems) - 1, 'more row')})"
    is_certain = not context.conditional and (len(problems) == count or not may_fail_on_some)
    if is_certain or not place:
        context.error(node.span, message, first.hint)
    elif len(problems) == count or not context.conditional:
        context.module.warning(node.span, message, first.hint)


def _known_values(code: Code, context: Context) -> Iterator[tuple[str, Value]]:
    """Yield an argument's values, each with its row's place. A blank one only skips its row."""
    if code.constant:
        yield "", code.value
    elif code.source <= Origin.DATA and context.rows and not context.looped:
        for row, scope in context.rows():
            with suppress(KeyError):  # a let that attaches a file has no value before the run
                value = code.run(scope)
                if not (is_blank(value) or isinstance(value, Missing | Unscored)):
                    yield row.place, value
