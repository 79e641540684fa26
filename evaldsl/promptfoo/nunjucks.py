"""Renders a template as promptfoo's Nunjucks does, to show whether a converted one gives the same text.

Jinja parses it, and only the forms and filters below are evaluated. Any other is an error.
"""

import json
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import jinja2
from jinja2 import nodes

from evaldsl.core.errors import EvaldslError
from evaldsl.promptfoo.document import compact_json

MAX_STEPS = 200_000
MAX_TEXT = 16_000_000

UNDEFINED: Any = jinja2.Undefined()
TAG = re.compile(r"\{\{(?:(?!\{\{|\}\}).)*+\}\}|\{%(?:(?!\{%|%\}).)*+%\}", re.DOTALL)
_RETURN = "\uf8fe"  # stands for a carriage return, which Jinja's lexer would drop
_HINT = "rewrite it with variables, `if`, `for` and plain filters"
_SPELLINGS = {"===": "==", "!==": "!=", "elseif": "elif"}


def js_text(value: Any) -> str:
    """What JavaScript makes of a value where it needs text."""
    if isinstance(value, str) or value is None or value is UNDEFINED:
        return value or ""
    if isinstance(value, list):
        return ",".join(map(js_text, value))
    if isinstance(value, float):
        is_plain = value == 0 or 1e-6 <= abs(value) < 1e21
        return format(Decimal(repr(value)), "f").removesuffix(".0") if is_plain else repr(value).replace("e-0", "e-")
    return "[object Object]" if isinstance(value, dict) else json.dumps(value)


def _is_true(value: Any) -> bool:
    return isinstance(value, list | dict) or bool(value)


def _field(value: Any, key: Any) -> Any:
    if isinstance(value, dict):
        return value.get(js_text(key), UNDEFINED)
    if isinstance(value, list | str) and key == "length":
        return len(value)
    is_item = isinstance(value, list | str) and isinstance(key, int) and 0 <= key < len(value)
    return value[key] if is_item else UNDEFINED


def _compare(name: str, left: Any, right: Any) -> bool:
    if name in ("in", "notin"):
        return (left in right) == (name == "in")
    left, right = (None if side is UNDEFINED else side for side in (left, right))
    if left is None or right is None:
        return name in ("eq", "ne") and (left is right) == (name == "eq")
    if isinstance(left, str) != isinstance(right, str):
        left, right = (
            float(it or 0) if re.fullmatch(r"[-+\d.]*|true|false", js_text(it)) else "" for it in (left, right)
        )
    return bool(getattr(operator, name.replace("teq", "e"))(left, right))


def _dump(value: Any, spaces: int = 0) -> Any:
    if value is UNDEFINED:
        return value
    return json.dumps(value, ensure_ascii=False, indent=min(spaces, 10)) if spaces else compact_json(value)


def _replace(value: Any, old: str, new: str, most: int = -1) -> str:
    if (text := js_text(value)).count(old) * len(new) > MAX_TEXT:
        raise ValueError
    return text.replace(old, new, most)


def _joined(pieces: Iterable[str], separator: str = "") -> str:
    kept, size = [], 0
    for piece in pieces:
        kept.append(piece)
        if (size := size + len(piece) + len(separator)) > MAX_TEXT:
            raise EvaldslError(f"this template produces more than the limit of {MAX_TEXT // 10**6} million characters")
    return separator.join(kept)


_FILTERS: dict[str, Callable[..., Any]] = {
    "capitalize": lambda value: js_text(value).capitalize(),
    "default": lambda value, other, loose=False: (
        other if value is UNDEFINED or (loose and not _is_true(value)) else value
    ),
    "dump": _dump,
    "first": lambda value: _field(value, 0),
    "join": lambda items, between="", key=None: _joined(
        (js_text(_field(it, key) if key else it) for it in items), between
    ),
    "last": lambda value: _field(value, len(value) - 1),
    "length": lambda value: len(value or ""),
    "load": json.loads,
    "lower": lambda value: js_text(value).lower(),
    "replace": _replace,
    "safe": lambda value: js_text(value),
    "string": js_text,
    "title": lambda value: " ".join(word.capitalize() for word in js_text(value).split(" ")),
    "trim": lambda value: js_text(value).strip(),
    "upper": lambda value: js_text(value).upper(),
    "urlencode": lambda value: quote(js_text(value), safe="!*'()"),
}


def in_jinja(template: str) -> str:
    """The template with Jinja's spelling of the operators and tags that both have."""
    for line in template.split("\n"):
        if any(line.rfind(opener) >= 0 and closer not in line.rpartition(opener)[2] for opener, closer in _PAIRS):
            # promptfoo takes a text with a tag that its line does not close for plain text.
            return template if "endraw" in template else f"{{% raw %}}{template}{{% endraw %}}"
    spelling = re.compile(r"""[=!]==|\belseif\b|"[^"]*"|'[^']*'""")
    return TAG.sub(lambda tag: spelling.sub(lambda it: _SPELLINGS.get(it[0], it[0]), tag[0]), template)


_PAIRS = (("{{", "}"), ("{%", "%"), ("{#", "#"))


@lru_cache(maxsize=256)
def _parsed(template: str) -> nodes.Template:
    try:
        source = in_jinja(template).replace("\r\n", _RETURN + "\n").replace("\r", _RETURN)
        return jinja2.Environment(keep_trailing_newline=True).parse(source)
    except (jinja2.TemplateSyntaxError, RecursionError) as error:
        raise EvaldslError(f"this template cannot be read: {str(error).rstrip('.')}", _HINT) from None


def is_template(text: str) -> bool:
    return any(opener in text for opener, _ in _PAIRS)


def names_in(template: str) -> set[str]:
    """The variables that a template reads and does not set."""
    found = list(_parsed(template).find_all(nodes.Name)) if is_template(template) else []
    return {it.name for it in found} - {it.name for it in found if it.ctx != "load"} - {"loop", "null", "range"}


def render(template: str, variables: Mapping[str, Any]) -> str:
    if not is_template(template):
        return template
    try:
        return _joined(_Renderer(variables).pieces(_parsed(template).body))
    except (TypeError, ValueError, ArithmeticError, AttributeError, RecursionError):
        raise EvaldslError("this template fails on the variables of a test", _HINT) from None


class _Renderer:
    def __init__(self, variables: Mapping[str, Any]) -> None:
        self._variables, self._steps = dict(variables), 0

    def pieces(self, body: list[nodes.Node]) -> Iterator[str]:
        for node in body:
            match node:
                case nodes.Output():
                    yield from (js_text(self._value(part)) for part in node.nodes)
                case nodes.If():
                    chosen = (it.body for it in (node, *node.elif_) if _is_true(self._value(it.test)))
                    yield from self.pieces(next(chosen, node.else_))
                case nodes.For(test=None):
                    yield from self._loop(node)
                case nodes.Assign(target=nodes.Name(name=name)):
                    self._variables[name] = self._value(node.node)
                case _:
                    raise EvaldslError(f"a template's `{type(node).__name__.lower()}` is not carried over", _HINT)

    def _loop(self, node: nodes.For) -> Iterator[str]:
        items, names = self._value(node.iter) or [], [it.name for it in node.target.find_all(nodes.Name)]
        items = list(items.items()) if isinstance(items, dict) and names else [] if isinstance(items, dict) else items
        outer = dict(self._variables)
        for at, item in enumerate(items):
            self._step()
            ends = {"first": at == 0, "last": at == len(items) - 1, "revindex": len(items) - at}
            self._variables["loop"] = {"index": at + 1, "index0": at, "length": len(items), **ends}
            self._variables |= zip(names, item, strict=False) if names else {node.target.name: item}  # type: ignore[attr-defined]
            yield from self.pieces(node.body)
        for name in ("loop", *(names or [node.target.name])):  # type: ignore[attr-defined]
            self._variables[name] = outer.get(name, UNDEFINED)
        yield from self.pieces([] if items else node.else_)

    def _step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise EvaldslError(f"this template takes more than the limit of {MAX_STEPS:,} steps")

    def _value(self, node: nodes.Node | None) -> Any:
        self._step()
        value = self._value
        match node:
            case None:
                return UNDEFINED
            case nodes.TemplateData():
                return node.data.replace(_RETURN, "\r")
            case nodes.Const():
                return node.value
            case nodes.Name(name="env" | "_conversation") if node.name not in self._variables:
                raise EvaldslError(f"this use of `{node.name}` in a template is not carried over", _ONLY[node.name])
            case nodes.Name():
                return self._variables.get(node.name, UNDEFINED)
            case nodes.List():
                return list(map(value, node.items))
            case nodes.Getattr() | nodes.Getitem():
                return _field(value(node.node), node.attr if isinstance(node, nodes.Getattr) else value(node.arg))
            case nodes.CondExpr():
                return value(node.expr1 if _is_true(value(node.test)) else node.expr2)
            case nodes.And() | nodes.Or():
                return left if _is_true(left := value(node.left)) == isinstance(node, nodes.Or) else value(node.right)
            case nodes.Not():
                return not _is_true(value(node.node))
            case nodes.Compare(ops=[operand]):
                return _compare(operand.op, value(node.expr), value(operand.expr))
            case nodes.Test(name="defined" | "undefined"):
                return (value(node.node) is UNDEFINED) == (node.name == "undefined")
            case nodes.Concat():
                return _joined(js_text(value(part)) for part in node.nodes)
            case nodes.Add() | nodes.Sub():
                sides = value(node.left), value(node.right)
                if isinstance(node, nodes.Add) and any(isinstance(side, str | list) for side in sides):
                    return _joined(map(js_text, sides))
                return float(sides[0]) + float(sides[1]) * (1 if isinstance(node, nodes.Add) else -1)
            case nodes.Filter(kwargs=[]) if node.name in _FILTERS:
                return _FILTERS[node.name](value(node.node), *map(value, node.args))
        what = f"filter `{node.name}`" if isinstance(node, nodes.Filter) else f"`{type(node).__name__.lower()}`"
        raise EvaldslError(f"a template's {what} is not carried over", _HINT)


_ONLY = {
    "env": 'declare a constant with `env("NAME")`, and name that in the template',
    "_conversation": "put a conversation's messages into one row, and give the target `turns`",
}
