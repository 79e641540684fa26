"""JavaScript checks and transforms as expressions. The code is parsed, and never run.

`output.toLowerCase().includes("oslo") && output.length < 80` becomes `"oslo" in lower(output) and len(output) < 80`.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

import lark

from evaldsl.core.errors import EvaldslError
from evaldsl.promptfoo.findings import excerpt
from evaldsl.promptfoo.javascript import terms
from evaldsl.promptfoo.javascript.terms import MAX_LENGTH, Level, Term, Unsupported
from evaldsl.promptfoo.javascript.translator import Translator, parsed

_EXPORTED = re.compile(r"(?:\s|//.*|/\*[\s\S]*?\*/)*+(?:module\.exports\s*=|export default)\s*")
_FUNCTION = re.compile(
    r"(?:async )?(?:function\s*\w*\s*\((?P<own>[\w\s,:]*)\)|\((?P<arrow>[\w\s,:]*)\)\s*=>)\s*+"
    r"(?:\{(?P<body>.+)\};?\s*|(?P<result>.+))",
    re.DOTALL,
)
_STATEMENTS = re.compile(r"""(?:const|let|var)\s(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|[^"'])*;""")


def check(code: str, output: Term, variables: Mapping[str, Any], negated: bool) -> Term:
    """A truth value, a number, or a record with `pass`. It is false wherever the code throws."""
    source = code.rstrip()
    if "\n" not in source and not _EXPORTED.match(source):
        declarations = _STATEMENTS.match(source := source.strip().rstrip(";"))
        source = f"{source[: (end := declarations.end() if declarations else 0)]} return {source[end:]}"

    def translate() -> Term:
        term = _translated(source, {"output": output}, variables, is_transform=False).of("truth", "number", "record")
        term = terms.negation(term.of("truth")) if negated else term
        if term.kind == "record" and not term.code.startswith("{ pass: "):
            raise Unsupported
        if not term.needs:
            return term
        if term.kind == "truth":
            return Term(" and ".join([*term.needs, term.at(Level.AND)]), "truth")
        failed = "0" if term.kind == "number" else "{ pass: false }"
        return Term(f"{term.at(Level.OR)} if {' and '.join(term.needs)} else {failed}", term.kind)

    return _attempt(translate, code, "write it as a `let` or a Python `function`, and name that as the check's `type`")


def transform(code: str, names: Mapping[str, Term], variables: Mapping[str, Any]) -> Term:
    """The value that a transform gives. It is missing wherever the code throws."""
    source = code if "\n" in code or _EXPORTED.match(code) else f"return {code}"

    def translate() -> Term:
        term = _translated(source, names, variables, is_transform=True)
        if term.of("text", "number", "truth", "list", "record", "any").value == "pieces":
            raise Unsupported
        term = term.tested() if term.kind == "truth" else term
        return Term(f"[{term.code}][0 if {' and '.join(term.needs)} else 1]", "any") if term.needs else term

    return _attempt(translate, code, "write it as a target's `extract`, or as a `let`")


def response_transform(code: str, names: Mapping[str, Term]) -> Term:
    """An HTTP provider's is a function, or an expression even on several lines."""
    is_function = _EXPORTED.match(code) or _FUNCTION.fullmatch(code)
    return transform(
        code if _EXPORTED.match(code) else f"export default {code}" if is_function else " ".join(code.split("\n")),
        names,
        {},
    )


def _translated(source: str, names: Mapping[str, Term], variables: Mapping[str, Any], is_transform: bool) -> Term:
    """Of a function's body, or of a file that holds one function and exports it."""
    if (start := _EXPORTED.match(source)) and (function := _FUNCTION.fullmatch(source, start.end())):
        parameters = [it.partition(":")[0].strip() for it in (function["own"] or function["arrow"] or "").split(",")]
        names = dict(zip(parameters, names.values(), strict=False))
        source = function["body"] or f"return {function['result']}"
    return Translator(names, variables, is_transform).term(parsed(source))


def _attempt(translate: Callable[[], Term], code: str, remedy: str) -> Term:
    try:
        return translate()
    except (Unsupported, lark.LarkError, RecursionError):
        shown = re.sub(r"(?m)^\s*//.*", "", code[:MAX_LENGTH])
        raise EvaldslError(f"the JavaScript {excerpt(shown)} cannot be converted automatically", remedy) from None
