"""Reading the tests of `passes_tests`, without running them, for what would let any code pass."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from textwrap import dedent

from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Value, listed, preview

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
# How the names of functions that can fail a test begin, such as `assertEqual`, `pytest.raises` and `check_call`.
_CHECKING = ("assert", "fail", "raises", "exit", "check_")
# Only pytest itself acts on these. Ignoring one would fail right code.
_PYTEST_FEATURES = re.compile(
    r"pytest\.(fixture|skip|xfail|importorskip|mark\.(skip|skipif|xfail|parametrize|usefixtures))"
    r"|setup_(module|class|function)|(setUp|tearDown)Module|teardown_(module|class|function|method)"
)
_USE_A_COMMAND = "to run the tests with pytest, use a `function` with a `command`"
_JOIN_THE_LIST = 'a list was turned into text: write `join(tests, "\\n")`, or `[setup] + tests`'


@dataclass(frozen=True)
class ParsedTests:
    source: str
    uncalled: tuple[str, ...]  # the test functions and classes that it defines, and leaves to a test runner
    last_statement: int  # its first line


def parse_tests(tests: Value) -> ParsedTests:
    """Read a text, or a list of statements. Raises EvaldslError if the tests cannot show that any code is right."""
    source = _source_of(listed(tests, or_text=True))
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise EvaldslError(f"the tests are not valid Python: {error}".replace("<unknown>, ", "")) from None
    definitions = {node.name: node for node in _outside_definitions(module.body) if isinstance(node, _Definition)}
    statements = [node for node in _outside_definitions(module.body) if not isinstance(node, _Definition)]
    called = _reached(statements, definitions)
    uncalled = [node for node in definitions.values() if _is_test(node) and not _is_called(node, called)]
    for node in uncalled:
        _refuse_fixtures(node)
    if uncalled:
        _refuse_pytest_features(module)
    uncalled_parts = [part for node in uncalled for part in ast.walk(node)]
    reached = _reached([*statements, *uncalled_parts], definitions)
    forgotten = _forgotten_check(definitions, reached)
    if not any(map(_can_fail, reached)):
        raise EvaldslError("the tests check nothing, so any code would pass", _how_to_check(forgotten, source))
    if forgotten and (forgotten.name == "check" or not forgotten.args.args):
        raise EvaldslError("a part of the tests would never run", _how_to_check(forgotten, source))
    _refuse_idle_statements(module, reached)
    return ParsedTests(source, tuple(node.name for node in uncalled), module.body[-1].lineno)


def _source_of(tests: Value) -> str:
    if isinstance(tests, list) and all(isinstance(statement, str | None) for statement in tests):
        tests = "\n".join(filter(None, tests))
    if not isinstance(tests, str):
        raise EvaldslError(f"the tests are {preview(tests)}", "give Python as a text, or as a list of texts")
    return dedent(tests.replace("\r\n", "\n"))


def _outside_definitions(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes and all their parts, but not the parts of a function or a class."""
    waiting = list(nodes)
    for node in waiting:
        yield node
        if not isinstance(node, _Definition):
            waiting.extend(ast.iter_child_nodes(node))


def _reached(nodes: list[ast.AST], definitions: dict[str, _Definition]) -> list[ast.AST]:
    """Return the nodes, with all the parts of each definition that they name, directly or through another."""
    reached = list(nodes)
    waiting = dict(definitions)
    for node in reached:
        if isinstance(node, ast.Name) and node.id in waiting:
            reached.extend(ast.walk(waiting.pop(node.id)))
    return reached


def _is_test(node: _Definition) -> bool:
    if isinstance(node, ast.ClassDef):
        return bool(node.bases or node.name.startswith("Test")) and any(_test_methods(node))
    return node.name.startswith("test")


def _is_called(node: _Definition, called: list[ast.AST]) -> bool:
    """A class is always left to the runner, since unittest's own runners fail without an exception."""
    return isinstance(node, _Function) and node in called


def _test_methods(node: ast.ClassDef) -> Iterator[_Function]:
    return (part for part in node.body if isinstance(part, _Function) and part.name.startswith("test"))


def _refuse_fixtures(node: _Definition) -> None:
    functions = list(_test_methods(node)) if isinstance(node, ast.ClassDef) else [node]
    for function in functions:
        arguments = function.args
        required = len(arguments.args) - len(arguments.defaults) - isinstance(node, ast.ClassDef)
        is_patched = any("patch" in ast.unparse(decorator) for decorator in function.decorator_list)
        if required > 0 and not is_patched:
            raise EvaldslError(f"the test `{function.name}` takes arguments, and nothing calls it", _USE_A_COMMAND)
        if any(isinstance(part, ast.Yield | ast.YieldFrom) for part in _outside_definitions(function.body)):
            raise EvaldslError(f"the test `{function.name}` yields, so it would never run", "remove the `yield`")


def _refuse_pytest_features(module: ast.Module) -> None:
    for node in ast.walk(module):
        name = ""
        if isinstance(node, _Function):
            name = node.name
        elif isinstance(node, ast.Attribute) and (isinstance(node.value, ast.Name) or _is_mark(node.value)):
            name = ast.unparse(node)
        if _PYTEST_FEATURES.fullmatch(name):
            raise EvaldslError(f"the tests use `{name}`, which needs a test runner", _USE_A_COMMAND)
        if isinstance(node, ast.ClassDef) and _has_test_class(node):
            raise EvaldslError(f"`{node.name}` has a test class in it, which needs a test runner", _USE_A_COMMAND)


def _has_test_class(node: ast.ClassDef) -> bool:
    return any(isinstance(part, ast.ClassDef) and _is_test(part) for part in node.body)


def _is_mark(node: ast.expr) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "mark"


def _refuse_idle_statements(module: ast.Module, reached: list[ast.AST]) -> None:
    """Refuse a statement that looks like a check, but that no code can fail."""
    statements = list(module.body)
    for node in reached:
        if isinstance(node, _Function):
            statements += node.body
        elif isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple) and node.test.elts:
            message = f"line {node.lineno} of the tests asserts a tuple, which is always true"
            raise EvaldslError(message, "remove the parentheses around the condition and its message")
    for node in statements:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Compare | ast.List):
            hint = _JOIN_THE_LIST if isinstance(node.value, ast.List) else "put `assert` before it"
            raise EvaldslError(f"line {node.lineno} of the tests checks nothing", hint)


def _can_fail(node: ast.AST) -> bool:
    if isinstance(node, ast.Assert | ast.Raise):
        return True
    if not isinstance(node, ast.Call):
        return False
    name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
    if name == "exit":
        return any(not isinstance(status, ast.Constant) or status.value for status in node.args)
    return name.startswith(_CHECKING)


def _forgotten_check(definitions: dict[str, _Definition], reached: list[ast.AST]) -> _Function | None:
    """Return the last function that could fail a test, but that nothing calls."""
    reached_ids = set(map(id, reached))
    for node in reversed(definitions.values()):
        if isinstance(node, _Function) and id(node) not in reached_ids and any(map(_can_fail, ast.walk(node))):
            return node
    return None


def _how_to_check(forgotten: _Function | None, source: str) -> str:
    if forgotten and forgotten.args.args:
        name = forgotten.name
        return f'nothing calls `{name}`: add the call, as in `tests + "\\n{name}(" + entry_point + ")"`'
    if forgotten:
        return f"nothing calls `{forgotten.name}`: add the call"
    if source.endswith(".py"):
        return f'to read the tests from a file, write `file("{source}")`'
    if source.endswith('"]'):
        return _JOIN_THE_LIST
    return "write each check as an `assert`"
