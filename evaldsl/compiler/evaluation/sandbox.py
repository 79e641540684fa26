"""The Jinja environment that templates run in: it shows them values and no Python, and meters what they build."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any
from urllib.parse import quote

import jinja2
from jinja2.runtime import LoopContext
from jinja2.sandbox import SandboxedEnvironment

from evaldsl.compiler.evaluation.bounds import Meter, allow, calculated_size, formatted_size, replaced_size, size_of
from evaldsl.compiler.evaluation.operators import NOT_TEXT, OPERATIONS, look_up
from evaldsl.core.content import attachments_in, text_if_parts
from evaldsl.core.values import Missing, Unscored, listed, read_number, to_json, to_text

METER: ContextVar[Meter] = ContextVar("meter")
LEFT_EMPTY: ContextVar[list[str]] = ContextVar("left_empty")  # the names that were printed and not found
# Filters that are put into a template once it is parsed. No template can spell them.
EACH_TURN, JUST_BUILT, COMPARED, LISTED = "@turn", "@built", "@compared", "@listed"

_TEXT_FILTERS = (
    "capitalize", "center", "indent", "lower", "replace", "string", "striptags", "title", "trim", "truncate",
    "upper", "wordcount", "wordwrap",
)  # fmt: skip
LIST_FILTERS = (
    "batch", "count", "first", "groupby", "join", "last", "length", "list", "map", "max", "min", "reject",
    "rejectattr", "reverse", "select", "selectattr", "slice", "sort", "sum", "unique",
)  # fmt: skip

# The size, or the work, that a filter's arguments would lead to. The parameters are named as Jinja's are.
_FORECASTS: dict[str, Callable[..., int]] = {
    "center": lambda value, width=80: width,
    "indent": lambda s, width=4, first=False, blank=False: (
        len(_text(s).splitlines() or " ") * (len(width) if isinstance(width, str) else width)
    ),
    "replace": replaced_size,
    "format": lambda value, *values, **named: formatted_size(str(value), *values, **named),
    "batch": lambda value, linecount, fill_with=None: linecount * size_of(fill_with),
    "slice": lambda value, slices, fill_with=None: slices * (8 + size_of(fill_with)),
    "round": lambda value, precision=0, method="common": precision**2,
    "trim": lambda value, chars=None: size_of(value) * len(chars or "") // 100,
    "wordwrap": lambda s, width=79, break_long_words=True, wrapstring=None, break_on_hyphens=True: (
        size_of(s) * 20 // width * (1 + len(wrapstring or ""))
    ),
}


class Verbatim(str):
    """A constant's text. It is the author's own, so in a URL it may hold more than one value."""

    __slots__ = ()


def concatenated(pieces: Iterable[str]) -> str:
    kept, size = [], 0
    for piece in pieces:
        size = allow(size + len(piece))
        kept.append(piece)
    return "".join(kept)


class _Environment(SandboxedEnvironment):
    intercepted_binops = frozenset(("+", "-", "*", "/", "//", "**", "%"))
    concat = staticmethod(concatenated)

    def getattr(self, obj: Any, attribute: str) -> Any:
        return super().getattr(obj, attribute) if isinstance(obj, LoopContext) else self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        """A field or an item, and never a Python attribute."""
        if isinstance(obj, jinja2.Undefined):
            return obj
        if isinstance(argument, slice):
            return obj[argument]
        found = look_up(list(obj) if isinstance(obj, tuple) else obj, argument, ("a value", "its index"))
        return self.undefined(found.reason, name=f"….{argument}") if isinstance(found, Missing | Unscored) else found

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        left, right = _beside(left, right), _beside(right, left)
        right = _formattable(right) if operator == "%" and isinstance(left, str) else right
        allow(calculated_size(operator, left, right))
        return _just_built(super().call_binop(context, operator, left, right))


class _Unprintable(jinja2.ChainableUndefined):
    """An absent field in a rubric. It can be tested, but a judge is never shown a gap."""

    __slots__ = ()
    __str__ = jinja2.Undefined._fail_with_undefined_error


def _text(value: Any) -> str:
    if isinstance(value, str | jinja2.Undefined):
        return str(value)
    value = list(value) if isinstance(value, Iterable) and not isinstance(value, dict) else value
    if any(attachments_in(value)):
        raise ValueError(f"{NOT_TEXT}, or write `| tojson`")
    return to_text(text_if_parts(value, others=()))


def _beside(value: Any, other: Any) -> Any:
    """Text that meets a number is read as one, if it spells one."""
    number = read_number(value) if isinstance(value, str) and isinstance(other, int | float) else None
    return value if number is None else number


def _formattable(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_formattable, value))
    return _text(value) if value is None or isinstance(value, list | dict | bool) else value


def _compared(left: Any, operator: str, right: Any) -> bool:
    """As an expression compares, with none and missing false."""
    sides = (
        Missing("") if isinstance(it, jinja2.Undefined) else list(it) if isinstance(it, tuple) else it
        for it in (left, right)
    )
    result = OPERATIONS[operator](next(sides), next(sides), ("a value", "a value"))
    if isinstance(result, Unscored):
        raise ValueError(result.reason)
    return operator in ("!=", "not in") if result is None else bool(result)


def _listed(value: Any, or_text: bool = False) -> Any:
    if isinstance(value := listed(value, or_text), Unscored):
        raise ValueError(value.reason)
    return value


def _each_turn(items: Iterable[Any]) -> Iterator[Any]:
    meter = METER.get()
    for item in _listed(items):
        meter.turn()
        yield item


def _just_built(value: Any) -> Any:
    if isinstance(value, Iterator) and not isinstance(value, LoopContext):
        value = list(map(_just_built, value))
    METER.get().built(value)
    return value


def _metered(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    """A filter that reads lists and records as JSON where it takes text, and keeps within the limits."""
    skipped, forecast = int(hasattr(original, "jinja_pass_arg")), _FORECASTS.get(name)

    @wraps(original)
    def filtered(*arguments: Any, **options: Any) -> Any:
        value, *others = arguments[skipped:]
        value = _text(value) if name in _TEXT_FILTERS else value
        if name == "format":
            others, options = list(map(_formattable, others)), {key: _formattable(it) for key, it in options.items()}
        if forecast:
            allow(forecast(value, *others, **options))
        return _just_built(original(*arguments[:skipped], value, *others, **options))

    return filtered


@cache
def environment_for(strict: bool, in_url: bool) -> jinja2.Environment:
    # Taking the context keeps Jinja from passing the template's own text through this too.
    @jinja2.pass_context
    def finalize(_: Any, value: Any) -> str:
        if isinstance(value, jinja2.Undefined) and value._undefined_name:
            LEFT_EMPTY.get().append(value._undefined_name)
        return quote(_text(value), safe="") if in_url and not isinstance(value, Verbatim) else _text(value)

    undefined = _Unprintable if strict else jinja2.ChainableUndefined
    environment = _Environment(undefined=undefined, finalize=finalize, keep_trailing_newline=True, optimized=False)
    environment.globals.clear()
    filters: dict[str, Any] = environment.filters

    def join(items: Any, separator: str = "", attribute: str | None = None) -> str:
        texts = (_text(environment.getitem(item, attribute) if attribute else item) for item in items or ())
        return concatenated(piece for index, text in enumerate(texts) for piece in (separator if index else "", text))

    def default(value: Any, otherwise: Any = "", boolean: bool = False) -> Any:
        return otherwise if value is None or isinstance(value, jinja2.Undefined) or (boolean and not value) else value

    filters.update(join=join, default=default, d=default, tojson=lambda value, indent=None: to_json(value))
    for name in ("random", "pprint", "attr", "urlize"):
        del filters[name]
    filters.update({name: _metered(name, it) for name, it in filters.items() if name not in ("length", "count")})
    filters.update({COMPARED: _compared, EACH_TURN: _each_turn, JUST_BUILT: _just_built, LISTED: _listed})
    # Jinja's own take `%` of anything, and on text that formats it, to any width.
    tests: dict[str, Any] = environment.tests
    tests.update(
        divisibleby=lambda value, num: abs(value) % num == 0,
        odd=lambda value: abs(value) % 2 == 1,
        even=lambda value: abs(value) % 2 == 0,
    )
    return environment
