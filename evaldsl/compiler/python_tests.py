"""Reading the tests of `passes_tests`, without running them, for what would let any code pass."""

import ast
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
    uncalled_parts = [part for node in uncalled for part in ast.walk(node)]
    if not any(map(_can_fail, _reached([*statements, *uncalled_parts], definitions))):
        raise EvaldslError("the tests check nothing, so any code would pass", _how_to_check(definitions.values()))
    return ParsedTests(source, tuple(node.name for node in uncalled), module.body[-1].lineno)


def _source_of(tests: Value) -> str:
    if isinstance(tests, list) and all(isinstance(statement, str) for statement in tests):
        tests = "\n".join(tests)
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
            hint = "call it in the tests; for pytest's fixtures and parameters, use a `function` with a `command`"
            raise EvaldslError(f"the test `{function.name}` takes arguments, and nothing calls it", hint)


def _can_fail(node: ast.AST) -> bool:
    if isinstance(node, ast.Assert | ast.Raise):
        return True
    if not isinstance(node, ast.Call):
        return False
    name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
    if name == "exit":
        return any(not isinstance(status, ast.Constant) or status.value for status in node.args)
    return name.startswith(_CHECKING)


def _how_to_check(definitions: Iterable[_Definition]) -> str:
    for node in definitions:
        if any(map(_can_fail, ast.walk(node))):
            return f'nothing calls `{node.name}`: add the call, as in `tests + "\\n{node.name}(" + entry_point + ")"`'
    return "write each check as an `assert`"
