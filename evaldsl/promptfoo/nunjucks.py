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
_SPELLING_OR_STRING = re.compile(r"""[=!]==|\belseif\b|"[^"]*"|'[^']*'""")  # so that a string is passed over whole
_DELIMITERS = (("{{", "}"), ("{%", "%"), ("{#", "#"))  # each opener, with the first character of its closer
_ORDERINGS = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "lteq": operator.le,
    "gt": operator.gt,
    "gteq": operator.ge,
}
_REMEDIES_FOR_GLOBALS = {
    "env": 'declare a constant with `env("NAME")`, and name that in the template',
    "_conversation": "put a conversation's messages into one row, and give the target `turns`",
}


def js_text(value: Any) -> str:
    """What JavaScript makes of a value where it needs text."""
    if isinstance(value, str) or value is None or value is UNDEFINED:
        return value or ""
    if isinstance(value, list):
        return ",".join(map(js_text, value))
    if isinstance(value, dict):
        return "[object Object]"
    if not isinstance(value, float):
        return json.dumps(value)
    if value == 0 or 1e-6 <= abs(value) < 1e21:
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    return repr(value).replace("e-0", "e-")


def _is_true(value: Any) -> bool:
    return isinstance(value, list | dict) or bool(value)


def _field(value: Any, key: Any) -> Any:
    if isinstance(value, dict):
        return value.get(js_text(key), UNDEFINED)
    if isinstance(value, list | str):
        if key == "length":
            return len(value)
        if isinstance(key, int) and 0 <= key < len(value):
            return value[key]
    return UNDEFINED


def _compare(name: str, left: Any, right: Any) -> bool:
    """Compares as JavaScript's loose operators do. `name` is Jinja's for the operator."""
    if name == "in":
        return left in right
    if name == "notin":
        return left not in right
    if _is_null(left) or _is_null(right):
        are_equal = _is_null(left) and _is_null(right)
        return (name == "eq" and are_equal) or (name == "ne" and not are_equal)
    if isinstance(left, str) != isinstance(right, str):
        left, right = _coerced(left), _coerced(right)
    return bool(_ORDERINGS[name](left, right))


def _is_null(value: Any) -> bool:
    return value is None or value is UNDEFINED


def _coerced(value: Any) -> float | str:
    """One side of a comparison between a text and something else: its number, or "" if it has none."""
    if re.fullmatch(r"[-+\d.]*|true|false", js_text(value)):
        return float(value or 0)
    return ""


def _default(value: Any, other: Any, loose: Any = False) -> Any:
    if value is UNDEFINED or (loose and not _is_true(value)):
        return other
    return value


def _dump(value: Any, spaces: int = 0) -> Any:
    if value is UNDEFINED:
        return value
    if spaces:
        return json.dumps(value, ensure_ascii=False, indent=min(spaces, 10))
    return compact_json(value)


def _join(items: Iterable[Any], separator: str = "", key: Any = None) -> str:
    if key:
        items = (_field(item, key) for item in items)
    return _joined(map(js_text, items), separator)


def _replace(value: Any, old: str, new: str, most: int = -1) -> str:
    text = js_text(value)
    if text.count(old) * len(new) > MAX_TEXT:
        raise ValueError
    return text.replace(old, new, most)


def _joined(pieces: Iterable[str], separator: str = "") -> str:
    """Joins texts, and stops as soon as they pass the limit."""
    kept = []
    size = 0
    for piece in pieces:
        kept.append(piece)
        size += len(piece) + len(separator)
        if size > MAX_TEXT:
            raise EvaldslError(f"this template produces more than the limit of {MAX_TEXT // 10**6} million characters")
    return separator.join(kept)


_FILTERS: dict[str, Callable[..., Any]] = {
    "capitalize": lambda value: js_text(value).capitalize(),
    "default": _default,
    "dump": _dump,
    "first": lambda value: _field(value, 0),
    "join": _join,
    "last": lambda value: _field(value, len(value) - 1),
    "length": lambda value: len(value or ""),
    "load": json.loads,
    "lower": lambda value: js_text(value).lower(),
    "replace": _replace,
    "safe": js_text,
    "string": js_text,
    "title": lambda value: " ".join(word.capitalize() for word in js_text(value).split(" ")),
    "trim": lambda value: js_text(value).strip(),
    "upper": lambda value: js_text(value).upper(),
    "urlencode": lambda value: quote(js_text(value), safe="!*'()"),
}


def in_jinja(template: str) -> str:
    """The template with Jinja's spelling of the operators and tags that both have."""
    # promptfoo takes a text with a tag that its line does not close for plain text.
    if any(map(_has_open_tag, template.split("\n"))):
        if "endraw" in template:
            return template
        return "{% raw %}" + template + "{% endraw %}"
    return TAG.sub(_tag_in_jinja, template)


def _has_open_tag(line: str) -> bool:
    return any(opener in line and closer not in line.rpartition(opener)[2] for opener, closer in _DELIMITERS)


def _tag_in_jinja(tag: re.Match[str]) -> str:
    return _SPELLING_OR_STRING.sub(lambda match: _SPELLINGS.get(match[0], match[0]), tag[0])


@lru_cache(maxsize=256)
def _parsed(template: str) -> nodes.Template:
    try:
        source = in_jinja(template).replace("\r\n", _RETURN + "\n").replace("\r", _RETURN)
        return jinja2.Environment(keep_trailing_newline=True).parse(source)
    except (jinja2.TemplateSyntaxError, RecursionError) as error:
        raise EvaldslError(f"this template cannot be read: {str(error).rstrip('.')}", _HINT) from None


def is_template(text: str) -> bool:
    return any(opener in text for opener, _ in _DELIMITERS)


def names_in(template: str) -> set[str]:
    """The variables that a template reads and does not set."""
    if not is_template(template):
        return set()
    names = list(_parsed(template).find_all(nodes.Name))
    assigned = {node.name for node in names if node.ctx != "load"}
    return {node.name for node in names} - assigned - {"loop", "null", "range"}


def render(template: str, variables: Mapping[str, Any]) -> str:
    if not is_template(template):
        return template
    try:
        return _joined(_Renderer(variables).pieces(_parsed(template).body))
    except (TypeError, ValueError, ArithmeticError, AttributeError, RecursionError):
        raise EvaldslError("this template fails on the variables of a test", _HINT) from None


class _Renderer:
    def __init__(self, variables: Mapping[str, Any]) -> None:
        self._variables = dict(variables)
        self._steps = 0

    def pieces(self, body: list[nodes.Node]) -> Iterator[str]:
        for node in body:
            match node:
                case nodes.Output():
                    yield from (js_text(self._value(part)) for part in node.nodes)
                case nodes.If():
                    yield from self.pieces(self._branch(node))
                case nodes.For(test=None):
                    yield from self._loop(node)
                case nodes.Assign(target=nodes.Name(name=name)):
                    self._variables[name] = self._value(node.node)
                case _:
                    raise EvaldslError(f"a template's `{type(node).__name__.lower()}` is not carried over", _HINT)

    def _branch(self, node: nodes.If) -> list[nodes.Node]:
        for branch in (node, *node.elif_):
            if _is_true(self._value(branch.test)):
                return branch.body
        return node.else_

    def _loop(self, node: nodes.For) -> Iterator[str]:
        items = self._value(node.iter) or []
        unpacked = [name.name for name in node.target.find_all(nodes.Name)]  # `key` and `value` of `for key, value in`
        names = unpacked or [node.target.name]  # type: ignore[attr-defined]
        if isinstance(items, dict):
            items = list(items.items()) if unpacked else []
        outer = dict(self._variables)
        for index, item in enumerate(items):
            self._step()
            self._variables["loop"] = {
                "index": index + 1,
                "index0": index,
                "length": len(items),
                "first": index == 0,
                "last": index == len(items) - 1,
                "revindex": len(items) - index,
            }
            values = item if unpacked else [item]
            self._variables.update(zip(names, values, strict=False))
            yield from self.pieces(node.body)
        for name in ("loop", *names):
            self._variables[name] = outer.get(name, UNDEFINED)
        if not items:
            yield from self.pieces(node.else_)

    def _step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise EvaldslError(f"this template takes more than the limit of {MAX_STEPS:,} steps")

    def _value(self, node: nodes.Node | None) -> Any:
        self._step()
        match node:
            case None:
                return UNDEFINED
            case nodes.TemplateData():
                return node.data.replace(_RETURN, "\r")
            case nodes.Const():
                return node.value
            case nodes.Name() if node.name in _REMEDIES_FOR_GLOBALS and node.name not in self._variables:
                remedy = _REMEDIES_FOR_GLOBALS[node.name]
                raise EvaldslError(f"this use of `{node.name}` in a template is not carried over", remedy)
            case nodes.Name():
                return self._variables.get(node.name, UNDEFINED)
            case nodes.List():
                return list(map(self._value, node.items))
            case nodes.Getattr():
                return _field(self._value(node.node), node.attr)
            case nodes.Getitem():
                return _field(self._value(node.node), self._value(node.arg))
            case nodes.CondExpr():
                return self._value(node.expr1 if _is_true(self._value(node.test)) else node.expr2)
            case nodes.And():
                left = self._value(node.left)
                return self._value(node.right) if _is_true(left) else left
            case nodes.Or():
                left = self._value(node.left)
                return left if _is_true(left) else self._value(node.right)
            case nodes.Not():
                return not _is_true(self._value(node.node))
            case nodes.Compare(ops=[operand]):
                return _compare(operand.op, self._value(node.expr), self._value(operand.expr))
            case nodes.Test(name="defined"):
                return self._value(node.node) is not UNDEFINED
            case nodes.Test(name="undefined"):
                return self._value(node.node) is UNDEFINED
            case nodes.Concat():
                return _joined(js_text(self._value(part)) for part in node.nodes)
            case nodes.Add():
                left, right = self._value(node.left), self._value(node.right)
                if isinstance(left, str | list) or isinstance(right, str | list):
                    return _joined([js_text(left), js_text(right)])
                return float(left) + float(right)
            case nodes.Sub():
                left, right = self._value(node.left), self._value(node.right)
                return float(left) - float(right)
            case nodes.Filter(kwargs=[]) if node.name in _FILTERS:
                return _FILTERS[node.name](self._value(node.node), *map(self._value, node.args))
            case nodes.Filter():
                raise EvaldslError(f"a template's filter `{node.name}` is not carried over", _HINT)
        raise EvaldslError(f"a template's `{type(node).__name__.lower()}` is not carried over", _HINT)
