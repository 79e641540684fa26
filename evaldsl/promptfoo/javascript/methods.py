"""JavaScript's methods of text, lists and patterns, as the language's functions."""

import re
from collections.abc import Callable
from dataclasses import replace

from evaldsl.assertions.text import from_javascript
from evaldsl.functions.patterns import pattern_problem
from evaldsl.promptfoo.javascript.terms import (
    ALL_MATCHES,
    PIECES,
    Level,
    Term,
    TermKind,
    Unsupported,
    as_json,
    combined,
    comparison,
    has_type,
    literal,
    truth,
)

Arrow = Callable[[TermKind], tuple[str, Term]]  # given the kind of its parameter: that parameter's name, and its result

_OF_TEXT = {"toLowerCase": "lower", "toUpperCase": "upper", "trim": "trim"}
_TESTS_OF_TEXT = {"startsWith": "starts_with", "endsWith": "ends_with"}
_DOT_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\.")
_SIMPLE_SEPARATOR = re.compile(r"""['"](\\s|\\n|\[[^\]]*\])\+?['"]""")  # one class of characters


def pattern(source: str) -> Term:
    """The term for a literal such as `/a+/i`. Its `value` is its flags."""
    body, _, flags = source[1:].rpartition("/")
    if set(flags) - set("gisu") or ("i" in flags and not body.isascii()):
        raise Unsupported
    if "s" in flags:  # a dot matches a line end too
        body = _DOT_ESCAPE_OR_CLASS.sub(lambda match: "[^]" if match[0] == "." else match[0], body)
    text = from_javascript(body.replace(r"\/", "/"))
    if not re.search(r"\\[dDwWbB]", text):
        text = text.removeprefix("(?a)").replace(r"(?u:\s)", r"\s").replace(r"(?u:\S)", r"\S")
    if "i" in flags:
        text = "(?i)" + text
    if pattern_problem(text):
        raise Unsupported
    return replace(literal(text), kind="pattern", value=flags)


def length(term: Term) -> Term:
    if term.kind == "match" and term.value == ALL_MATCHES:  # no match is null, which throws
        term = replace(term, needs=(*term.needs, f"len({term.code}) > 0"), kind="list")
    if term.require("text", "list", "any").value == PIECES:
        return combined(f"len({term.code}) + 1", "number", term, level=Level.SUM)
    return combined(f"len({term.code})", "number", _as_text_or_list(term))


def _as_text_or_list(term: Term) -> Term:
    if term.may_be_record:
        return replace(term, needs=(*term.needs, f'not is_json({as_json(term)}, {{ items: {{ type: "object" }} }})'))
    return term.present()


def as_text(term: Term) -> Term:
    if term.require("text", "any").may_be_record:
        return replace(term, needs=(*term.needs, has_type(term, "string").code))
    return term.present()


def of_math(name: str, arguments: list[Term]) -> Term:
    codes = ", ".join(argument.require("number").code for argument in arguments)
    if name in ("min", "max") and arguments:
        return combined(f"{name}([{codes}])", "number", *arguments)
    if name == "abs" and len(arguments) == 1:
        return combined(f"abs({codes})", "number", *arguments)
    raise Unsupported


def method(subject: Term, name: str, arguments: list[Term]) -> Term:
    if subject.value == PIECES:
        raise Unsupported
    match name, arguments:
        case _, [] if name in _OF_TEXT:
            return combined(f"{_OF_TEXT[name]}({subject.code})", "text", as_text(subject))
        case _, [part] if name in _TESTS_OF_TEXT:
            return combined(
                f"{_TESTS_OF_TEXT[name]}({subject.code}, {part.require('text').code})", "truth", as_text(subject), part
            )
        case "includes", [part]:
            whole = _as_text_or_list(subject.require("text", "list", "any"))
            return comparison(
                part.require("text", "any").code_at(Level.SUM), "in", whole.code_at(Level.SUM), whole, part
            )
        case "test", [text] if "g" not in subject.require("pattern").value:
            return combined(f"matches({text.require('text', 'any').code}, {subject.code})", "truth", text)
        case "match", [Term(kind="pattern") as found]:
            matches = combined(f"find_all({subject.code}, {found.code})", "match", as_text(subject))
            return replace(matches, value=ALL_MATCHES if "g" in found.value else None)
        case "split", [Term(kind="pattern") as found] if _SIMPLE_SEPARATOR.fullmatch(found.code):
            # Only the pieces' number can be had, from that of the separators.
            return replace(combined(f"find_all({subject.code}, {found.code})", "list", as_text(subject)), value=PIECES)
        case "split", [Term(kind="text", value=str()) as between] if between.value:
            return combined(f"split({subject.code}, {between.code})", "list", as_text(subject), items="text")
        case "join", [Term(kind="text") as between] if subject.items == "text":
            return combined(f"join({subject.code}, {between.code})", "text", subject, between)
        case "replaceAll", [Term(kind="text", value=str()) as old, Term(kind="text", value=str()) as new]:
            if old.value and "$" not in new.value:
                return combined(f"replace({subject.code}, {old.code}, {new.code})", "text", as_text(subject))
        case "slice" | "substring", [_] | [_, _]:
            return _sliced(subject, arguments)
    raise Unsupported


def _sliced(subject: Term, arguments: list[Term]) -> Term:
    bounds = [bound.require("number").value for bound in arguments]
    if not all(isinstance(bound, int) for bound in bounds) or bounds != sorted(bounds):
        raise Unsupported
    start = bounds[0] or ""
    end = bounds[1] if len(bounds) == 2 else ""
    whole = subject.require("text", "list", "any").code_at(Level.ATOM)
    return combined(f"{whole}[{start}:{end}]", subject.kind, subject.present(), items=subject.items)


def over_items(subject: Term, name: str, arrow: Arrow) -> Term:
    """The term for a call of `some`, `every`, `filter` or `map`."""
    if subject.value == PIECES:
        raise Unsupported
    parameter, result = arrow(subject.require("list", "any").items)
    if name == "map":
        result.require("text", "number", "truth", "any")
    else:
        result = truth(result)
    if any(re.search(rf"\b{parameter}\b", condition) for condition in result.needs):
        raise Unsupported
    parts = (subject.present(), replace(result, implies=()))
    loop = f"for {parameter} in {subject.code_at(Level.OR)}"
    if name == "some":
        return combined(f"any([{result.code} {loop}])", "truth", *parts)
    if name == "every":
        return combined(f"all([{result.code} {loop}])", "truth", *parts)
    if name == "filter":
        return combined(f"[{parameter} {loop} if {result.code_at(Level.OR)}]", "list", *parts, items=subject.items)
    if name == "map":
        return combined(f"[{result.code} {loop}]", "list", *parts, items=result.kind)
    raise Unsupported
