"""How a typed Python function becomes one of the language, with its signature and the rules for absent values."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NewType, TypeVar, get_args, get_origin

from evaldsl.core.content import text_if_parts
from evaldsl.core.signatures import REQUIRED, Kind, Parameter, Signature
from evaldsl.core.values import (
    TargetList,
    Unscored,
    Value,
    Verdict,
    as_number,
    failure_in,
    first_missing,
    items_of,
    listed,
    preview,
    to_text,
)

Pattern = NewType("Pattern", str)
Implementation = TypeVar("Implementation", bound=Callable[..., Value])

_KINDS: dict[Any, Kind] = {
    Any: Kind.ANY,
    str: Kind.TEXT,
    Literal: Kind.TEXT,
    Pattern: Kind.PATTERN,
    int: Kind.NUMBER,
    float: Kind.NUMBER,
    bool: Kind.TRUTH,
    list: Kind.LIST,
}

# The exact types that can be passed on as they are, without a second look.
_READY: dict[Kind, set[type]] = {
    Kind.ANY: {str, int, float, bool},
    Kind.TEXT: {str},
    Kind.PATTERN: {str},
    Kind.NUMBER: {int, float},
    Kind.TRUTH: {bool},
    Kind.LIST: set(),
}


@dataclass(frozen=True)
class Builtin:
    """A row function. `call` takes a value for every parameter, by position."""

    signature: Signature
    call: Callable[..., Value]


class CannotCompute(Exception):
    """Raised inside a function to leave the row unscored."""

    def __init__(self, reason: str, cause: str) -> None:
        super().__init__(reason, cause)
        self.failure = Unscored(reason, cause)


@dataclass(frozen=True)
class Group:
    """The functions under one heading of the reference."""

    name: str
    functions: list[Builtin] = field(default_factory=list)

    def declare(self, function: Implementation) -> Implementation:
        """Add a function to the language, less any trailing `_` in its name. One that returns `bool` is a check."""
        declared = inspect.signature(function)
        signature = Signature(
            function.__name__.rstrip("_"),
            tuple(map(_parameter, declared.parameters.values())),
            _kind(declared.return_annotation),
            inspect.getdoc(function) or "",
            self.name,
        )
        self.functions.append(Builtin(signature, _guarded(function, signature)))
        return function


def _parameter(declared: inspect.Parameter) -> Parameter:
    annotation = declared.annotation
    default = REQUIRED if declared.default is declared.empty else declared.default
    choices = ()
    if get_origin(annotation) is Literal:
        choices = get_args(annotation)
    or_record = dict[str, Value] in get_args(annotation)
    return Parameter(
        declared.name, _kind(annotation), default, option=bool(choices), choices=choices, or_record=or_record
    )


def _kind(annotation: Any) -> Kind:
    """Return the kind of `str`, of `list[str]`, or of the first member of `str | Missing`."""
    return _KINDS.get(get_origin(annotation) or annotation) or _kind(get_args(annotation)[0])


def _ready_types(parameter: Parameter) -> set[type]:
    if parameter.default is None:
        return _READY[parameter.kind] | {type(None)}
    return _READY[parameter.kind]


def _guarded(function: Callable[..., Value], signature: Signature) -> Callable[..., Value]:
    """Wrap a function so that it gets its arguments converted, and gives a failure where it cannot compute."""
    ready = [_ready_types(parameter) for parameter in signature.parameters]
    seen_ready: set[tuple[type, ...]] = set()  # the arguments' types that are known to need no conversion

    def call(*values: Value) -> Value:
        try:
            types = tuple(map(type, values))
            if types in seen_ready:
                return function(*values)
            if all(map(set.__contains__, ready, types)):
                seen_ready.add(types)
            return _call_converted(function, signature, values)
        except CannotCompute as error:
            return error.failure
        except OverflowError:
            return Unscored(f"`{signature.name}` got a number that is too large", "too large")

    return call


def _call_converted(function: Callable[..., Value], signature: Signature, given: Sequence[Value]) -> Value:
    """Call a function with its arguments converted, unless one of them is no ordinary value.

    Of those, a failure decides first, then `none`, then what is missing.
    """
    for value in given:
        if failure := failure_in(value):
            return failure
    pairs = list(zip(signature.parameters, map(plain, given), strict=True))
    if any(value is None and parameter.default is not None for parameter, value in pairs):
        return None
    if missing := first_missing(value for _, value in pairs):
        if signature.returns is Kind.TRUTH:
            return missing.in_check()
        return missing
    return function(*[_converted(value, parameter, signature.name) for parameter, value in pairs])


def _converted(value: Value, parameter: Parameter, function: str) -> Value:
    kind = parameter.kind
    if kind is Kind.ANY or value is None or (parameter.or_record and isinstance(value, dict)):
        return value
    if kind in (Kind.TEXT, Kind.PATTERN):
        return to_text(text_if_parts(value))
    name = f"the argument `{parameter.name}` of `{function}`"
    if kind is Kind.LIST:
        return _as_items(value, name)
    number = needed_number(value, name)
    return bool(number) if kind is Kind.TRUTH else number


def _as_items(value: Value, name: str) -> list[Value]:
    value = needed_list(value)
    if isinstance(value, TargetList) and not value:
        return value  # it stays marked as a target's, for the functions that refuse an empty one
    if isinstance(value, list):
        return [plain(item) for item in items_of(value)]
    reason = f"{name} is {preview(value)}, which is not a list"
    if isinstance(value, str):
        reason += "; `split`, `lines` or `json` converts text to a list"
    raise CannotCompute(reason, "not a list")


def plain(value: Value) -> Value:
    """Return a verdict's value, or any other value as it is."""
    return value.value if isinstance(value, Verdict) else value


def needed_list(value: Value) -> Value:
    """Return a list cell's list, and raise CannotCompute if it holds none. Any other value stays as it is."""
    value = listed(value)
    if isinstance(value, Unscored):
        raise CannotCompute(value.reason, value.cause)
    return value


def needed_number(value: Value, name: str) -> Value:
    """Return a value as a number, and raise CannotCompute if it is not one."""
    number = as_number(value, name)
    if isinstance(number, Unscored):
        raise CannotCompute(number.reason, number.cause)
    if isinstance(number, float) and not math.isfinite(number):
        raise CannotCompute(f"{name} is {number}, which is not a finite number", "not a number")
    return number
