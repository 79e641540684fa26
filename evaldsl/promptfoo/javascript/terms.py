"""A JavaScript value as an expression of the spec, and the operators on such terms.

Where JavaScript throws, the check fails. An expression here gives a missing value instead, and `not` or `or` could turn
that into a pass. So each term carries the conditions under which JavaScript does not throw.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Literal

from evaldsl.promptfoo.draft import to_source

MAX_LENGTH = 4000

TermKind = Literal["text", "number", "truth", "list", "record", "any", "null", "pattern", "match", "type"]

# Values that mark a term which is no literal.
PIECES = "pieces"  # of a split at a pattern, whose code lists the separators
ALL_MATCHES = "all"  # of a match with the flag `g`

_JSON_TYPES = {
    "string": "string",
    "number": "number",
    "boolean": "boolean",
    "array": "array",
    "object": ["object", "array"],
}
_MAY_READ_AS_NUMBER = re.compile(r"(?i)\d|^\W*(true|false|yes|no|pass|fail|)\W*$")


class Unsupported(Exception):
    """The code has no expression that is sure to give the same result."""


class Level(IntEnum):
    """How tightly an expression binds."""

    CHOICE, OR, AND, NOT, TEST, SUM, PRODUCT, SIGN, ATOM = range(9)


@dataclass(frozen=True)
class Term:
    code: str
    kind: TermKind
    level: Level = Level.ATOM
    needs: tuple[str, ...] = ()  # conditions that must be tested beside the code
    implies: tuple[str, ...] = ()  # conditions without which the code is already false or missing
    value: Any = None  # of a literal
    items: TermKind = "any"  # of a list
    opposite: str | None = None  # of a comparison: a shorter way to write its negation
    may_be_record: bool = False  # so that a method of text needs a test

    def __post_init__(self) -> None:
        if len(self.code) + sum(map(len, self.needs + self.implies)) > MAX_LENGTH:
            raise Unsupported

    def code_at(self, level: int) -> str:
        """The code, in parentheses if it binds less tightly than this."""
        return self.code if self.level >= level else f"({self.code})"

    def require(self, *kinds: TermKind) -> "Term":
        if self.kind not in kinds:
            raise Unsupported
        return self

    def tested(self) -> "Term":
        """The term with all its conditions tested, for a place where false could lead to a pass."""
        return replace(self, needs=_unique(self.needs + self.implies), implies=())

    def present(self) -> "Term":
        """The term as the value before a dot, where null throws."""
        if self.kind != "any" or self.code.isidentifier():
            return self
        return replace(self, implies=(*self.implies, f"{self.code_at(Level.SUM)} != none"))


def _unique(conditions: tuple[str, ...]) -> tuple[str, ...]:
    """The conditions without repeats, and without `a != none` beside `a.b != none`."""
    parents = set()
    for condition in conditions:
        if re.search(r"\.\w+ != none$", condition):
            parents.add(condition.rpartition(".")[0] + " != none")
    return tuple(condition for condition in dict.fromkeys(conditions) if condition not in parents)


def _not_needed_by(term: Term, conditions: Iterable[str]) -> list[str]:
    return [condition for condition in conditions if condition not in term.needs]


def combined(code: str, kind: TermKind, *parts: Term, level: Level = Level.ATOM, items: TermKind = "any") -> Term:
    """A term that evaluates all of its parts, and so has all their conditions."""
    needs = _unique(tuple(condition for part in parts for condition in part.needs))
    implies = _unique(tuple(condition for part in parts for condition in part.implies))
    return Term(code, kind, level, needs, implies, items=items)


def comparison(left: str, sign: Literal["==", "in"], right: str, *parts: Term) -> Term:
    opposite_sign = "!=" if sign == "==" else "not in"
    term = combined(f"{left} {sign} {right}", "truth", *parts, level=Level.TEST)
    return replace(term, opposite=f"{left} {opposite_sign} {right}")


def literal(value: str | float | bool) -> Term:
    code = to_source(value, on_one_line=True)
    if isinstance(value, str):
        return Term(code, "text", value=value)
    if isinstance(value, bool):
        return Term(code, "truth", value=value)
    return Term(code, "number", value=value)


def as_json(term: Term) -> str:
    """The code for a term's JSON. It is put in a list, where text keeps its quotes, so that `"1"` and `1` differ."""
    return f"text([{term.code}])"


def truth(term: Term) -> Term:
    """Whether JavaScript takes a value for true."""
    code = term.code_at(Level.SUM)
    match term.kind:
        case "truth":
            return term
        case "text":
            return combined(f'{code} != ""', "truth", term.tested(), level=Level.TEST)
        case "number":
            return combined(f"{code} != 0", "truth", term.tested(), level=Level.TEST)
        case "match":
            return combined(f"len({term.code}) > 0", "truth", term, level=Level.TEST)
        case "any":
            test = f"""{code} != none and {as_json(term)} not in ["[false]", "[0]", '[""]']"""
            return combined(test, "truth", term, level=Level.AND)
    raise Unsupported


def negation(term: Term) -> Term:
    term = truth(term).tested()
    return combined(term.opposite or f"not {term.code_at(Level.SUM)}", "truth", term, level=Level.NOT)


def both(left: Term, right: Term) -> Term:
    left = truth(left)
    right = truth(right)
    further = _not_needed_by(left, right.needs)
    code = " and ".join([left.code_at(Level.AND), *further, right.code_at(Level.AND)])
    implies = [f"(not {left.code_at(Level.SUM)} or {condition})" for condition in (*further, *right.implies)]
    return Term(code, "truth", Level.AND, left.needs, (*left.implies, *implies))


def either(left: Term, right: Term) -> Term:
    left = truth(left).tested()
    right = truth(right)
    further = _not_needed_by(left, right.needs)
    code = f"{left.code_at(Level.OR)} or " + " and ".join([*further, right.code_at(Level.AND)])
    of_right = [*further, *_not_needed_by(left, right.implies)]
    implies = tuple(f"({left.code_at(Level.OR)} or {condition})" for condition in of_right)
    return Term(code, "truth", Level.OR, left.needs, implies)


def choice(test: Term, then: Term, otherwise: Term) -> Term:
    test = truth(test).tested()
    then = then.tested()
    otherwise = otherwise.tested()
    for branch in (then, otherwise):
        branch.require("text", "number", "truth", "list", "record", "any")
    needs = list(test.needs)
    needs += [f"(not {test.code_at(Level.SUM)} or {condition})" for condition in _not_needed_by(test, then.needs)]
    needs += [f"({test.code_at(Level.OR)} or {condition})" for condition in _not_needed_by(test, otherwise.needs)]
    code = f"{then.code_at(Level.OR)} if {test.code_at(Level.OR)} else {otherwise.code}"
    kind = then.kind if then.kind == otherwise.kind else "any"
    return Term(code, kind, Level.CHOICE, tuple(needs))


def equality(left: Term, right: Term, is_strict: bool) -> Term:
    """The term for `==` or `===`. The language reads text that meets a number as one, which `===` does not."""
    if left.value is not None or left.kind == "null":  # a literal goes on the right
        left, right = right, left
    if left.kind == "type":
        return has_type(replace(left, kind=left.items), right.value)
    if right.kind == "null":
        return _is_null(left, is_strict)
    kinds = {left.kind, right.kind}
    if kinds - {"text", "number", "truth", "any"}:
        raise Unsupported
    left_code = left.code_at(Level.SUM)
    right_code = right.code_at(Level.SUM)
    if len(kinds) == 1 and "any" not in kinds:
        return comparison(left_code, "==", right_code, left, right)
    is_word = isinstance(right.value, str) and not _MAY_READ_AS_NUMBER.search(right.value)
    if is_word or (not is_strict and right.kind == "number"):  # `==` would leave a number beside a word unscored
        return comparison(left_code, "in", f"[{right_code}]", left, right)
    if not is_strict:
        raise Unsupported
    if right.kind == "number" and right.value is not None:
        return combined(f"is_json({as_json(left)}, {{ const: [{right_code}] }})", "truth", left, right)
    return comparison(as_json(left), "==", as_json(right), left, right)


def _is_null(term: Term, is_strict: bool) -> Term:
    if term.kind == "match":
        return negation(term)
    if is_strict:  # null and undefined are alike here
        raise Unsupported
    return negation(combined(f"{term.code} != none", "truth", term, level=Level.TEST))


def has_type(term: Term, name: Any) -> Term:
    if name not in _JSON_TYPES:
        raise Unsupported
    if term.require("text", "any").kind == "text":
        return combined(to_source(name == "string"), "truth", term.tested())
    schema = to_source({"items": {"type": _JSON_TYPES[name]}})
    return combined(f"is_json({as_json(term)}, {schema})", "truth", term)
