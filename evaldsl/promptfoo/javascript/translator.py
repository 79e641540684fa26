"""From the syntax tree of some JavaScript to a term."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import lark

from evaldsl.promptfoo.draft import column, is_free_name, is_name, spelt
from evaldsl.promptfoo.javascript import methods, terms
from evaldsl.promptfoo.javascript.terms import MAX_LENGTH, Level, Term, TermKind, Unsupported, literal, made

ParseNode = Any  # lark's trees and tokens

_WORDS = {
    "true": literal(True),
    "false": literal(False),
    "null": Term("none", "null"),
    "undefined": Term("none", "null"),
}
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
    """It has a method for each rule of the grammar."""

    names: Mapping[str, Term]
    variables: Mapping[str, Any]
    is_transform: bool = False

    def term(self, node: ParseNode, as_test: bool = False) -> Term:
        if node.data in ("both", "either"):
            left, right = self.term(node.children[0], True), self.term(node.children[1], as_test)
            # `&&` and `||` give one of their sides, which matters unless the result is only tested.
            if not as_test and (right.kind != "truth" or (node.data == "either" and left.kind != "truth")):
                raise Unsupported
            return terms.both(left, right) if node.data == "both" else terms.either(left, right)
        found: Term = getattr(self, f"_{node.data}")(*node.children)
        return found

    def _declare(self, name: str, value: ParseNode, body: ParseNode) -> Term:
        declared = self.term(value).tested()
        result = replace(self, names={**self.names, str(name): replace(declared, needs=())}).term(body)
        return replace(result, needs=tuple(dict.fromkeys(declared.needs + result.needs)))

    def _choose(self, test: ParseNode, then: ParseNode, otherwise: ParseNode) -> Term:
        return terms.choice(self.term(test, True), self.term(then), self.term(otherwise))

    def _negate(self, node: ParseNode) -> Term:
        if node.data == "negate":
            return terms.truth(self.term(node.children[0], True))
        return terms.negation(self.term(node, True))

    def _equals(self, left: ParseNode, sign: str, right: ParseNode) -> Term:
        equal = terms.equality(self.term(left), self.term(right), is_strict=len(sign) == 3)
        return terms.negation(equal) if sign.startswith("!") else equal

    def _order(self, left: ParseNode, sign: str, right: ParseNode) -> Term:
        sides = [self.term(side).of("number", "any") for side in (left, right)]
        if all(side.kind == "any" for side in sides):
            raise Unsupported
        return made(f" {sign} ".join(side.at(Level.SUM) for side in sides), "truth", *sides, level=Level.TEST)

    def _compute(self, left: ParseNode, sign: str, right: ParseNode) -> Term:
        first, second = self.term(left), self.term(right)
        level = Level.SUM if sign in "+-" else Level.PRODUCT
        if sign == "+" and "text" in (first.kind, second.kind):
            return self._joined([first, second])
        kinds: tuple[TermKind, ...] = ("number",) if sign == "+" else ("number", "any")
        code = f"{first.of(*kinds).at(level)} {sign} {second.of(*kinds).at(level + 1)}"
        return made(code, "number", first, second, level=level)

    def _joined(self, parts: list[Term]) -> Term:
        codes = (part.of("text", "number", "truth", "any").code for part in parts if part.value != "")
        return made(f'join([{", ".join(codes)}], "")', "text", *parts)

    def _minus(self, node: ParseNode) -> Term:
        number = self.term(node).of("number")
        return made(f"-{number.at(Level.ATOM)}", "number", number, level=Level.SIGN)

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
        part = f".{name}" if is_name(name) else f"[{spelt(str(name), on_one_line=True)}]"
        return made(term.of("any").at(Level.ATOM) + part, "any", term.present())

    def _optional_field(self, node: ParseNode, name: str) -> Term:
        return replace(self._field(node, name), implies=self.term(node).implies)

    def _item(self, node: ParseNode, key: ParseNode) -> Term:
        if isinstance(position := self.term(key).value, str):
            return self._field(node, position)
        term = self.term(node).of("text", "list", "any")
        if type(position) is not int or term.value == "pieces":
            raise Unsupported
        return made(f"{term.at(Level.ATOM)}[{position}]", "any", term.present())

    def _method(self, node: ParseNode, name: str, *arguments: ParseNode) -> Term:
        if len(arguments) == 1 and arguments[0].data == "arrow":
            return methods.over_items(self.term(node), name, lambda kind: self._function(arguments[0], kind, name))
        given = [self.term(argument) for argument in arguments]
        match node.children[0] if node.data == "name" else None, name, given:
            case "Math", _, _:
                return methods.of_math(name, given)
            case "Array", "isArray", [value]:
                return terms.has_type(value, "array")
            case "JSON", "parse", [value]:
                # `json` alone would also find JSON among other words.
                text, test = methods.as_text(value), f"is_json({value.code})"
                if self.is_transform:
                    return made(f'json({text.at(Level.OR)} if {test} else "")', "any", text)
                return made(f"json({text.code})", "any", replace(text, needs=(*text.needs, test), implies=()))
        return methods.method(self.term(node), name, given)

    def _function(self, arrow: ParseNode, kind: TermKind, method: str) -> tuple[str, Term]:
        parameter, body = arrow.children
        name = own = parameter.strip("()=> \t\n")
        taken = {*self.variables, *(word for term in self.names.values() for word in re.findall(r"\w+", term.code))}
        while own in taken or not is_free_name(own):
            own = f"each_{own}" if is_name(own) else "item"
        return own, replace(self, names={**self.names, name: Term(own, kind)}).term(body, as_test=method != "map")

    def _arrow(self, *_: ParseNode) -> Term:
        raise Unsupported

    def _name(self, name: str) -> Term:
        if not (term := self.names.get(name) or _WORDS.get(name)):
            raise Unsupported
        return term

    def _number(self, text: str) -> Term:
        return literal(float(text) if "." in text else int(text))

    def _string(self, text: str) -> Term:
        if text[0] == "`" and len(parts := re.split(r"(?<!\\)\$\{([^{}]*)\}", text[1:-1])) > 1:
            pieces = (
                self.term(parsed(f"return {it}")) if at % 2 else self._string(f'"{it}"') for at, it in enumerate(parts)
            )
            return self._joined(list(pieces))
        escaped = re.sub(
            r"""\\(.)|\"""", lambda it: it[1] if it[1] in tuple("'`$") else it[0] if it[1] else '\\"', text[1:-1]
        )
        try:
            return literal(json.loads(f'"{escaped}"', strict=False))
        except ValueError:
            raise Unsupported from None

    def _pattern(self, text: str) -> Term:
        return methods.pattern(str(text))

    def _list(self, *nodes: ParseNode) -> Term:
        items = [self.term(node).of("text", "number", "truth", "any").tested() for node in nodes]
        kind = items[0].kind if len({item.kind for item in items}) == 1 else "any"
        return made(f"[{', '.join(item.code for item in items)}]", "list", *items, items=kind)

    def _record(self, *entries: ParseNode) -> Term:
        fields = {
            str(name): self._name(name) if value is None else self.term(value)
            for name, value in (it.children for it in entries)
        }
        if not all(map(is_name, fields)) or fields.get("pass", _WORDS["true"]).kind != "truth":
            raise Unsupported
        ordered = sorted(fields.items(), key=lambda field: field[0] != "pass")
        code = ", ".join(f"{name}: {term.of('text', 'number', 'truth', 'list', 'any').code}" for name, term in ordered)
        return replace(made(f"{{ {code} }}", "record", *(term.tested() for term in fields.values())), value=fields)
