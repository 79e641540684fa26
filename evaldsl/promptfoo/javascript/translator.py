"""From the syntax tree of some JavaScript to a term."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import lark

from evaldsl.promptfoo.draft import column, is_free_name, is_name, to_source
from evaldsl.promptfoo.javascript import methods, terms
from evaldsl.promptfoo.javascript.terms import MAX_LENGTH, PIECES, Level, Term, TermKind, Unsupported, combined, literal

ParseNode = Any  # lark's trees and tokens

_WORDS = {
    "true": literal(True),
    "false": literal(False),
    "null": Term("none", "null"),
    "undefined": Term("none", "null"),
}
_INTERPOLATION = re.compile(r"(?<!\\)\$\{([^{}]*)\}")
_KINDS: dict[type, TermKind] = {str: "text", int: "number", float: "number", bool: "truth"}


@cache
def _parser() -> lark.Lark:
    return lark.Lark.open("grammar.lark", rel_to=__file__, parser="lalr")


@lru_cache(maxsize=256)
def parsed(source: str) -> ParseNode:
    if len(source) > MAX_LENGTH or re.search(r"\breturn[ \t]*\n", source):  # a line end there ends the statement
        raise Unsupported
    return _parser().parse(source)


@dataclass(frozen=True)
class Translator:
    """Translates a syntax tree into a term. It has a method for each rule of the grammar."""

    names: Mapping[str, Term]
    variables: Mapping[str, Any]
    is_transform: bool = False

    def term(self, node: ParseNode, as_test: bool = False) -> Term:
        """The term for a node. `as_test` says that only its truth matters."""
        if node.data in ("both", "either"):
            return self._logical(node, as_test)
        found: Term = getattr(self, f"_{node.data}")(*node.children)
        return found

    def _logical(self, node: ParseNode, as_test: bool) -> Term:
        left = self.term(node.children[0], as_test=True)
        right = self.term(node.children[1], as_test)
        # `&&` and `||` give one of their sides, which matters unless the result is only tested.
        if not as_test:
            right.require("truth")
        if node.data == "both":
            return terms.both(left, right)
        if not as_test:
            left.require("truth")
        return terms.either(left, right)

    def _with_name(self, name: str, term: Term) -> "Translator":
        return replace(self, names={**self.names, name: term})

    def _declare(self, name: str, value: ParseNode, body: ParseNode) -> Term:
        declared = self.term(value).tested()
        result = self._with_name(str(name), replace(declared, needs=())).term(body)
        return replace(result, needs=tuple(dict.fromkeys(declared.needs + result.needs)))

    def _choose(self, test: ParseNode, then: ParseNode, otherwise: ParseNode) -> Term:
        return terms.choice(self.term(test, as_test=True), self.term(then), self.term(otherwise))

    def _negate(self, node: ParseNode) -> Term:
        if node.data == "negate":
            return terms.truth(self.term(node.children[0], as_test=True))
        return terms.negation(self.term(node, as_test=True))

    def _equals(self, left: ParseNode, sign: str, right: ParseNode) -> Term:
        equal = terms.equality(self.term(left), self.term(right), is_strict=len(sign) == 3)
        if sign.startswith("!"):
            return terms.negation(equal)
        return equal

    def _order(self, left: ParseNode, sign: str, right: ParseNode) -> Term:
        sides = [self.term(side).require("number", "any") for side in (left, right)]
        if all(side.kind == "any" for side in sides):
            raise Unsupported
        return combined(f" {sign} ".join(side.code_at(Level.SUM) for side in sides), "truth", *sides, level=Level.TEST)

    def _compute(self, left: ParseNode, sign: str, right: ParseNode) -> Term:
        first, second = self.term(left), self.term(right)
        level = Level.SUM if sign in "+-" else Level.PRODUCT
        if sign == "+" and "text" in (first.kind, second.kind):
            return self._joined([first, second])
        kinds: tuple[TermKind, ...] = ("number",) if sign == "+" else ("number", "any")
        code = f"{first.require(*kinds).code_at(level)} {sign} {second.require(*kinds).code_at(level + 1)}"
        return combined(code, "number", first, second, level=level)

    def _joined(self, parts: list[Term]) -> Term:
        codes = (part.require("text", "number", "truth", "any").code for part in parts if part.value != "")
        return combined(f'join([{", ".join(codes)}], "")', "text", *parts)

    def _minus(self, node: ParseNode) -> Term:
        number = self.term(node).require("number")
        return combined(f"-{number.code_at(Level.ATOM)}", "number", number, level=Level.SIGN)

    def _type_of(self, node: ParseNode) -> Term:
        term = self.term(node)
        return replace(term, kind="type", items=term.kind)

    def _field(self, node: ParseNode, name: str) -> Term:
        if node == lark.Tree("field", [lark.Tree("name", ["context"]), "vars"]) and "context" not in self.names:
            if self.variables.get(name) is None:
                raise Unsupported
            return Term(column(str(name)), _KINDS.get(type(self.variables[name]), "any"))
        term = self.term(node)
        if name == "length":
            return methods.length(term)
        owner = term.require("any").code_at(Level.ATOM)
        if is_name(name):
            return combined(f"{owner}.{name}", "any", term.present())
        return combined(f"{owner}[{to_source(str(name), on_one_line=True)}]", "any", term.present())

    def _optional_field(self, node: ParseNode, name: str) -> Term:
        return replace(self._field(node, name), implies=self.term(node).implies)

    def _item(self, node: ParseNode, key: ParseNode) -> Term:
        position = self.term(key).value
        if isinstance(position, str):
            return self._field(node, position)
        term = self.term(node).require("text", "list", "any")
        if type(position) is not int or term.value == PIECES:
            raise Unsupported
        return combined(f"{term.code_at(Level.ATOM)}[{position}]", "any", term.present())

    def _method(self, node: ParseNode, name: str, *arguments: ParseNode) -> Term:
        if len(arguments) == 1 and arguments[0].data == "arrow":
            return methods.over_items(self.term(node), name, lambda kind: self._function(arguments[0], kind, name))
        given = [self.term(argument) for argument in arguments]
        owner = node.children[0] if node.data == "name" else None
        match owner, name, given:
            case "Math", _, _:
                return methods.of_math(name, given)
            case "Array", "isArray", [value]:
                return terms.has_type(value, "array")
            case "JSON", "parse", [value]:
                return self._parsed_json(value)
        return methods.method(self.term(node), name, given)

    def _parsed_json(self, value: Term) -> Term:
        text = methods.as_text(value)
        test = f"is_json({value.code})"  # `json` alone would also find JSON among other words
        if self.is_transform:
            return combined(f'json({text.code_at(Level.OR)} if {test} else "")', "any", text)
        return combined(f"json({text.code})", "any", replace(text, needs=(*text.needs, test), implies=()))

    def _function(self, arrow: ParseNode, kind: TermKind, method: str) -> tuple[str, Term]:
        """The name that an arrow function's parameter has in the spec, and the function's result."""
        parameter, body = arrow.children
        written = parameter.strip("()=> \t\n")
        taken = set(self.variables)
        for term in self.names.values():
            taken.update(re.findall(r"\w+", term.code))
        name = written
        while name in taken or not is_free_name(name):
            name = f"each_{name}" if is_name(name) else "item"
        return name, self._with_name(written, Term(name, kind)).term(body, as_test=method != "map")

    def _arrow(self, *_: ParseNode) -> Term:
        raise Unsupported

    def _name(self, name: str) -> Term:
        term = self.names.get(name) or _WORDS.get(name)
        if not term:
            raise Unsupported
        return term

    def _number(self, text: str) -> Term:
        return literal(float(text) if "." in text else int(text))

    def _string(self, text: str) -> Term:
        content = text[1:-1]
        if text[0] == "`" and _INTERPOLATION.search(content):
            return self._interpolated(content)
        return _text_literal(content)

    def _interpolated(self, content: str) -> Term:
        pieces = []
        for index, part in enumerate(_INTERPOLATION.split(content)):
            if index % 2:  # every other part is an expression
                pieces.append(self.term(parsed(f"return {part}")))
            else:
                pieces.append(_text_literal(part))
        return self._joined(pieces)

    def _pattern(self, text: str) -> Term:
        return methods.pattern(str(text))

    def _list(self, *nodes: ParseNode) -> Term:
        items = [self.term(node).require("text", "number", "truth", "any").tested() for node in nodes]
        kind = items[0].kind if len({item.kind for item in items}) == 1 else "any"
        return combined(f"[{', '.join(item.code for item in items)}]", "list", *items, items=kind)

    def _record(self, *entries: ParseNode) -> Term:
        fields = {}
        for entry in entries:
            name, value = entry.children
            fields[str(name)] = self._name(name) if value is None else self.term(value)
        if not all(map(is_name, fields)):
            raise Unsupported
        if "pass" in fields:
            fields["pass"].require("truth")
        codes = []
        for name in sorted(fields, key=lambda name: name != "pass"):
            term = fields[name].require("text", "number", "truth", "list", "any")
            codes.append(f"{name}: {term.code}")
        record = combined("{ " + ", ".join(codes) + " }", "record", *(term.tested() for term in fields.values()))
        return replace(record, value=fields)


def _text_literal(content: str) -> Term:
    """The term for what stands between a string's quotes."""
    escaped = re.sub(r'\\(.)|"', _in_json, content)
    try:
        return literal(json.loads(f'"{escaped}"', strict=False))
    except ValueError:
        raise Unsupported from None


def _in_json(match: re.Match[str]) -> str:
    """An escape, or a bare double quote, as JSON writes it."""
    if match[0] == '"':
        return '\\"'
    if match[1] in "'`$":
        return match[1]
    return match[0]
