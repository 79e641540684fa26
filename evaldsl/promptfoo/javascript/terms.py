"""A JavaScript value as an expression of the spec, and the operators on such terms.

Where JavaScript throws, the check fails. An expression here gives a missing value instead, and `not` or `or` could turn
that into a pass. So each term carries the conditions under which JavaScript does not throw.
"""

import re
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Literal

from evaldsl.promptfoo.draft import spelt

MAX_LENGTH = 4000

TermKind = Literal["text", "number", "truth", "list", "record", "any", "null", "pattern", "match", "type"]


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

    def at(self, level: int) -> str:
        return self.code if self.level >= level else f"({self.code})"

    def of(self, *kinds: TermKind) -> "Term":
        if self.kind not in kinds:
            raise Unsupported
        return self

    def tested(self) -> "Term":
        """With all its conditions tested, for a place where false could lead to a pass."""
        return replace(self, needs=_unique(self.needs + self.implies), implies=())

    def present(self) -> "Term":
        """As the value before a dot, where null throws."""
        is_sure = self.kind != "any" or self.code.isidentifier()
        return self if is_sure else replace(self, implies=(*self.implies, f"{self.at(Level.SUM)} != none"))


def _unique(conditions: tuple[str, ...]) -> tuple[str, ...]:
    """Without repeats, and without `a != none` beside `a.b != none`."""
    parents = {it.rpartition(".")[0] + " != none" for it in conditions if re.search(r"\.\w+ != none$", it)}
    return tuple(it for it in dict.fromkeys(conditions) if it not in parents)


def made(code: str, kind: TermKind, *parts: Term, level: Level = Level.ATOM, items: TermKind = "any") -> Term:
    """A term that evaluates all of its parts."""
    needs = _unique(tuple(it for part in parts for it in part.needs))
    return Term(code, kind, level, needs, _unique(tuple(it for part in parts for it in part.implies)), items=items)


def comparison(left: str, sign: Literal["==", "in"], right: str, *parts: Term) -> Term:
    opposite = f"{left} {'!=' if sign == '==' else 'not in'} {right}"
    return replace(made(f"{left} {sign} {right}", "truth", *parts, level=Level.TEST), opposite=opposite)


def literal(value: str | float | bool) -> Term:
    kind: TermKind = "text" if isinstance(value, str) else "truth" if isinstance(value, bool) else "number"
    return Term(spelt(value, on_one_line=True), kind, value=value)


def as_json(term: Term) -> str:
    """In a list, text keeps its quotes, so `"1"` and `1` differ."""
    return f"text([{term.code}])"


def truth(term: Term) -> Term:
    code = term.at(Level.SUM)
    tests = {
        "text": f'{code} != ""',
        "number": f"{code} != 0",
        "match": f"len({term.code}) > 0",
        "any": f"""{code} != none and {as_json(term)} not in ["[false]", "[0]", '[""]']""",
    }
    if term.of("truth", "text", "number", "match", "any").kind == "truth":
        return term
    term = term.tested() if term.kind in ("text", "number") else term
    return made(tests[term.kind], "truth", term, level=Level.AND if term.kind == "any" else Level.TEST)


def negation(term: Term) -> Term:
    term = truth(term).tested()
    return made(term.opposite or f"not {term.at(Level.SUM)}", "truth", term, level=Level.NOT)


def both(left: Term, right: Term) -> Term:
    left, right = truth(left), truth(right)
    further = [it for it in right.needs if it not in left.needs]
    code = " and ".join([left.at(Level.AND), *further, right.at(Level.AND)])
    implies = (f"(not {left.at(Level.SUM)} or {it})" for it in (*further, *right.implies))
    return Term(code, "truth", Level.AND, left.needs, (*left.implies, *implies))


def either(left: Term, right: Term) -> Term:
    left, right = truth(left).tested(), truth(right)
    further = [it for it in right.needs if it not in left.needs]
    code = f"{left.at(Level.OR)} or " + " and ".join([*further, right.at(Level.AND)])
    implies = (f"({left.at(Level.OR)} or {it})" for it in (*further, *right.implies) if it not in left.needs)
    return Term(code, "truth", Level.OR, left.needs, tuple(implies))


def choice(test: Term, then: Term, otherwise: Term) -> Term:
    test, then, otherwise = truth(test).tested(), then.tested(), otherwise.tested()
    for branch in (then, otherwise):
        branch.of("text", "number", "truth", "list", "record", "any")
    needs = [f"(not {test.at(Level.SUM)} or {it})" for it in then.needs if it not in test.needs]
    needs += [f"({test.at(Level.OR)} or {it})" for it in otherwise.needs if it not in test.needs]
    code = f"{then.at(Level.OR)} if {test.at(Level.OR)} else {otherwise.code}"
    return Term(code, then.kind if then.kind == otherwise.kind else "any", Level.CHOICE, (*test.needs, *needs))


def equality(left: Term, right: Term, is_strict: bool) -> Term:
    """The language reads text that meets a number as one. JavaScript's `===` does not."""
    left, right = (right, left) if left.value is not None or left.kind == "null" else (left, right)
    if left.kind == "type":
        return has_type(replace(left, kind=left.items), right.value)
    if right.kind == "null":
        if is_strict and left.kind != "match":  # null and undefined are alike here
            raise Unsupported
        return negation(
            truth(left) if left.kind == "match" else made(f"{left.code} != none", "truth", left, level=Level.TEST)
        )
    kinds, ours, theirs = {left.kind, right.kind}, left.at(Level.SUM), right.at(Level.SUM)
    if kinds - {"text", "number", "truth", "any"}:
        raise Unsupported
    is_word = isinstance(right.value, str) and not re.search(
        r"(?i)\d|^\W*(true|false|yes|no|pass|fail|)\W*$", right.value
    )
    if len(kinds) == 1 and "any" not in kinds:
        return comparison(ours, "==", theirs, left, right)
    if is_word or (not is_strict and right.kind == "number"):  # `==` would leave a number beside a word unscored
        return comparison(ours, "in", f"[{theirs}]", left, right)
    if not is_strict:
        raise Unsupported
    if right.kind == "number" and right.value is not None:
        return made(f"is_json({as_json(left)}, {{ const: [{theirs}] }})", "truth", left, right)
    return comparison(as_json(left), "==", as_json(right), left, right)


def has_type(term: Term, name: Any) -> Term:
    kinds = {
        "string": ["string"],
        "number": ["number"],
        "boolean": ["boolean"],
        "array": ["array"],
        "object": ["object", "array"],
    }
    if name not in kinds:
        raise Unsupported
    if term.of("text", "any").kind == "text":
        return made(spelt(name == "string"), "truth", term.tested())
    schema = spelt({"items": {"type": kinds[name] if name == "object" else name}})
    return made(f"is_json({as_json(term)}, {schema})", "truth", term)
