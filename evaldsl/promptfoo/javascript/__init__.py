"""JavaScript checks and transforms as expressions. The code is parsed, and never run.

`output.toLowerCase().includes("oslo") && output.length < 80` becomes `"oslo" in lower(output) and len(output) < 80`.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import lark

from evaldsl.core.errors import EvaldslError
from evaldsl.promptfoo.findings import excerpt
from evaldsl.promptfoo.javascript import terms
from evaldsl.promptfoo.javascript.terms import MAX_LENGTH, PIECES, Level, Term, Unsupported
from evaldsl.promptfoo.javascript.translator import Translator, parsed

_EXPORTED = re.compile(r"(?:\s|//.*|/\*[\s\S]*?\*/)*+(?:module\.exports\s*=|export default)\s*")
_FUNCTION = re.compile(
    r"(?:async )?(?:function\s*\w*\s*\((?P<own>[\w\s,:]*)\)|\((?P<arrow>[\w\s,:]*)\)\s*=>)\s*+"
    r"(?:\{(?P<body>.+)\};?\s*|(?P<result>.+))",
    re.DOTALL,
)
_STATEMENTS = re.compile(r"""(?:const|let|var)\s(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|[^"'])*;""")


def check(code: str, output: Term, variables: Mapping[str, Any], negated: bool) -> Term:
    """A check as a truth value, a number, or a record with `pass`. It is false wherever the code throws."""
    source = code.rstrip()
    if "\n" not in source and not _EXPORTED.match(source):
        source = _with_return(source)
    remedy = "write it as a `let` or a Python `function`, and name that as the check's `type`"
    with _unsupported_as_error(code, remedy):
        term = _translated(source, {"output": output}, variables, is_transform=False)
        term.require("truth", "number", "record")
        if negated:
            term = terms.negation(term.require("truth"))
        if term.kind == "record" and not term.code.startswith("{ pass: "):
            raise Unsupported
        if not term.needs:
            return term
        if term.kind == "truth":
            return Term(" and ".join([*term.needs, term.code_at(Level.AND)]), "truth")
        failed = "0" if term.kind == "number" else "{ pass: false }"
        return Term(f"{term.code_at(Level.OR)} if {' and '.join(term.needs)} else {failed}", term.kind)


def _with_return(line: str) -> str:
    """A check of one line as a function's body: it returns what follows any declarations."""
    line = line.strip().rstrip(";")
    declarations = _STATEMENTS.match(line)
    end = declarations.end() if declarations else 0
    return f"{line[:end]} return {line[end:]}"


def transform(code: str, names: Mapping[str, Term], variables: Mapping[str, Any]) -> Term:
    """The value that a transform gives. It is missing wherever the code throws."""
    source = code
    if "\n" not in code and not _EXPORTED.match(code):
        source = f"return {code}"
    with _unsupported_as_error(code, "write it as a target's `extract`, or as a `let`"):
        term = _translated(source, names, variables, is_transform=True)
        term.require("text", "number", "truth", "list", "record", "any")
        if term.value == PIECES:
            raise Unsupported
        if term.kind == "truth":
            term = term.tested()
        if not term.needs:
            return term
        # An index past the end of a list gives a missing value.
        return Term(f"[{term.code}][0 if {' and '.join(term.needs)} else 1]", "any")


def response_transform(code: str, names: Mapping[str, Term]) -> Term:
    """The value that an HTTP provider's transform gives. It is a function, or an expression even on several lines."""
    if _EXPORTED.match(code):
        return transform(code, names, {})
    if _FUNCTION.fullmatch(code):
        return transform(f"export default {code}", names, {})
    return transform(code.replace("\n", " "), names, {})


def _translated(source: str, names: Mapping[str, Term], variables: Mapping[str, Any], is_transform: bool) -> Term:
    """Translates a function's body, or a file that holds one function and exports it."""
    export = _EXPORTED.match(source)
    function = _FUNCTION.fullmatch(source, export.end()) if export else None
    if function:
        written = function["own"] or function["arrow"] or ""
        parameters = [parameter.partition(":")[0].strip() for parameter in written.split(",")]
        names = dict(zip(parameters, names.values(), strict=False))
        source = function["body"] or f"return {function['result']}"
    return Translator(names, variables, is_transform).term(parsed(source))


@contextmanager
def _unsupported_as_error(code: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (Unsupported, lark.LarkError, RecursionError):
        shown = re.sub(r"(?m)^\s*//.*", "", code[:MAX_LENGTH])
        raise EvaldslError(f"the JavaScript {excerpt(shown)} cannot be converted automatically", remedy) from None
