"""JavaScript's methods of text, lists and patterns, as the language's functions."""

import re
from collections.abc import Callable
from dataclasses import replace

from evaldsl.assertions.text import from_javascript
from evaldsl.functions.patterns import pattern_problem
from evaldsl.promptfoo.javascript.terms import (
    Level,
    Term,
    TermKind,
    Unsupported,
    as_json,
    comparison,
    has_type,
    literal,
    made,
    truth,
)

Arrow = Callable[[TermKind], tuple[str, Term]]  # given the kind of its parameter: that parameter's name, and its result

_OF_TEXT = {"toLowerCase": "lower", "toUpperCase": "upper", "trim": "trim"}
_TESTS_OF_TEXT = {"startsWith": "starts_with", "endsWith": "ends_with"}


def pattern(source: str) -> Term:
    """Of a literal such as `/a+/i`. Its `value` is its flags."""
    body, _, flags = source[1:].rpartition("/")
    if set(flags) - set("gisu") or ("i" in flags and not body.isascii()):
        raise Unsupported
    body = re.sub(r"\\.|\[(?:\\.|[^\]\\])*\]|\.", lambda it: "[^]" if it[0] == "." and "s" in flags else it[0], body)
    text = from_javascript(body.replace(r"\/", "/"))
    if not re.search(r"\\[dDwWbB]", text):
        text = text.removeprefix("(?a)").replace(r"(?u:\s)", r"\s").replace(r"(?u:\S)", r"\S")
    if pattern_problem(text := "(?i)" * ("i" in flags) + text):
        raise Unsupported
    return replace(literal(text), kind="pattern", value=flags)


def length(term: Term) -> Term:
    if term.kind == "match" and term.value == "all":  # no match is null, which throws
        term = replace(term, needs=(*term.needs, f"len({term.code}) > 0"), kind="list")
    if term.of("text", "list", "any").value == "pieces":
        return made(f"len({term.code}) + 1", "number", term, level=Level.SUM)
    return made(f"len({term.code})", "number", _as_text_or_list(term))


def _as_text_or_list(term: Term) -> Term:
    if term.may_be_record:
        return replace(term, needs=(*term.needs, f'not is_json({as_json(term)}, {{ items: {{ type: "object" }} }})'))
    return term.present()


def as_text(term: Term) -> Term:
    if term.of("text", "any").may_be_record:
        return replace(term, needs=(*term.needs, has_type(term, "string").code))
    return term.present()


def of_math(name: str, arguments: list[Term]) -> Term:
    codes = ", ".join(argument.of("number").code for argument in arguments)
    if name in ("min", "max") and arguments:
        return made(f"{name}([{codes}])", "number", *arguments)
    if name == "abs" and len(arguments) == 1:
        return made(f"abs({codes})", "number", *arguments)
    raise Unsupported


def method(subject: Term, name: str, arguments: list[Term]) -> Term:
    if subject.value == "pieces":
        raise Unsupported
    match name, arguments:
        case _, [] if name in _OF_TEXT:
            return made(f"{_OF_TEXT[name]}({subject.code})", "text", as_text(subject))
        case _, [part] if name in _TESTS_OF_TEXT:
            return made(
                f"{_TESTS_OF_TEXT[name]}({subject.code}, {part.of('text').code})", "truth", as_text(subject), part
            )
        case "includes", [part]:
            whole = _as_text_or_list(subject.of("text", "list", "any"))
            return comparison(part.of("text", "any").at(Level.SUM), "in", whole.at(Level.SUM), whole, part)
        case "test", [text] if "g" not in subject.of("pattern").value:
            return made(f"matches({text.of('text', 'any').code}, {subject.code})", "truth", text)
        case "match", [Term(kind="pattern") as found]:
            matches = made(f"find_all({subject.code}, {found.code})", "match", as_text(subject))
            return replace(matches, value="all" if "g" in found.value else None)
        case "split", [Term(kind="pattern") as found] if re.fullmatch(
            r"""['"](\\s|\\n|\[[^\]]*\])\+?['"]""", found.code
        ):
            # Only the pieces' number can be had, from that of the separators.
            return replace(made(f"find_all({subject.code}, {found.code})", "list", as_text(subject)), value="pieces")
        case "split", [Term(kind="text", value=str()) as between] if between.value:
            return made(f"split({subject.code}, {between.code})", "list", as_text(subject), items="text")
        case "join", [Term(kind="text") as between] if subject.items == "text":
            return made(f"join({subject.code}, {between.code})", "text", subject, between)
        case "replaceAll", [Term(kind="text", value=str()) as old, Term(kind="text", value=str()) as new] if (
            old.value and "$" not in new.value
        ):
            return made(f"replace({subject.code}, {old.code}, {new.code})", "text", as_text(subject))
        case "slice" | "substring", [Term(kind="number", value=int()), *_] if len(arguments) <= 2:
            bounds = [bound.of("number").value for bound in arguments]
            if not all(isinstance(bound, int) for bound in bounds) or bounds != sorted(bounds):
                raise Unsupported
            code = (
                f"{subject.of('text', 'list', 'any').at(Level.ATOM)}[{bounds[0] or ''}:{''.join(map(str, bounds[1:]))}]"
            )
            return made(code, subject.kind, subject.present(), items=subject.items)
    raise Unsupported


def over_items(subject: Term, name: str, arrow: Arrow) -> Term:
    """`some`, `every`, `filter` and `map`."""
    if subject.value == "pieces":
        raise Unsupported
    parameter, result = arrow(subject.of("list", "any").items)
    result = result.of("text", "number", "truth", "any") if name == "map" else truth(result)
    if any(re.search(rf"\b{parameter}\b", condition) for condition in result.needs):
        raise Unsupported
    parts, loop = (subject.present(), replace(result, implies=())), f"for {parameter} in {subject.at(Level.OR)}"
    if name in ("some", "every"):
        return made(f"{'any' if name == 'some' else 'all'}([{result.code} {loop}])", "truth", *parts)
    if name == "filter":
        return made(f"[{parameter} {loop} if {result.at(Level.OR)}]", "list", *parts, items=subject.items)
    if name == "map":
        return made(f"[{result.code} {loop}]", "list", *parts, items=result.kind)
    raise Unsupported
