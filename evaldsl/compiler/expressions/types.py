"""What the checker knows about a value before the run."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Literal, TypeAlias, get_args, get_origin, get_type_hints, is_typeddict

from evaldsl.core.checklists import Checklist
from evaldsl.core.content import attachment_of
from evaldsl.core.messages import ToolUse
from evaldsl.core.signatures import Kind
from evaldsl.core.values import Scale, Unscored, Value, read_number, read_truth
from evaldsl.records.workspace import Workspace

Level: TypeAlias = Literal["truth", "share", "number", "open"]


@dataclass(frozen=True)
class Type:
    kind: Kind
    item: "Type | None" = None  # of a list
    fields: "Mapping[str, Type] | None" = None  # of a record, where all are known
    scale: Scale | None = None
    choices: tuple[str, ...] = ()  # of a text, all that it can be
    # Of a text that is always one of several constants, those. Unlike its `choices`, `--set` may change them.
    constants: tuple[str, ...] = field(default=(), compare=False)
    cell: bool = False  # text straight from a table, which may spell a number
    # What the spec declares about the value as a number. It decides the method of its interval.
    level: Level = "open"
    low: float | None = None
    high: float | None = None
    better: int = 0  # 1 where a higher value is better, and -1 where a lower one is
    attaches: bool = field(default=False, compare=False)  # it may be an attachment, or a list with one
    checklist: Checklist | None = None  # whose value it is, unchanged

    def __str__(self) -> str:
        if self.is_nominal:
            return "a label that has no value"
        return self.kind.value

    @property
    def is_nominal(self) -> bool:
        return self.scale is not None and self.scale.is_nominal


ANY = Type(Kind.ANY)
NONE = Type(Kind.NONE)
TEXT = Type(Kind.TEXT)
CELL = Type(Kind.TEXT, cell=True)
NUMBER = Type(Kind.NUMBER, level="number")
AMOUNT = Type(Kind.NUMBER, level="number", low=0)
RESOURCE = replace(AMOUNT, better=-1)
FRACTION = Type(Kind.NUMBER, level="number", low=0, high=1)
TRUTH = Type(Kind.TRUTH, level="truth", low=0, high=1)
ATTACHMENT = Type(Kind.RECORD, attaches=True)

_NUMERIC = (Kind.NUMBER, Kind.TRUTH, Kind.VERDICT)
_OF_CLASSES = {str: TEXT, bool: TRUTH, int: AMOUNT, float: AMOUNT, Workspace: Type(Kind.RECORD)}


def list_of(item: Type) -> Type:
    return Type(Kind.LIST, item=item, attaches=item.attaches)


def of_annotation(annotation: Any) -> Type:
    """Translate the Python annotation of a target's result."""
    arguments = get_args(annotation)
    if Unscored in arguments:
        return of_annotation(arguments[0])
    if get_origin(annotation) is Literal:
        return replace(TEXT, choices=arguments)
    if get_origin(annotation) is list:
        return list_of(of_annotation(arguments[0]))
    if is_typeddict(annotation):
        hints = get_type_hints(annotation)
        return Type(Kind.RECORD, fields={name: of_annotation(hint) for name, hint in hints.items()})
    return _OF_CLASSES.get(annotation, ANY)


TOOL_CALLS = of_annotation(list[ToolUse])


def of_kind(kind: Kind) -> Type:
    if kind is Kind.NUMBER:
        return NUMBER
    if kind is Kind.TRUTH:
        return TRUTH
    return Type(kind)


def of_value(value: Value) -> Type:
    return _of_value(value, {})


def _of_value(value: Value, known: dict[int, Type]) -> Type:
    """`known` has the types of the lists and records seen so far, since a value may contain one many times over."""
    if value is None:
        return NONE
    if isinstance(value, str):
        return replace(TEXT, constants=(value,))
    if isinstance(value, bool):
        return TRUTH
    if isinstance(value, int | float):
        return Type(Kind.NUMBER, level="truth" if value in (0, 1) else "number", low=value, high=value)
    if id(value) in known:
        return known[id(value)]
    if isinstance(value, list):
        type_ = list_of(either(*[_of_value(item, known) for item in value[:100]]))
    elif isinstance(value, dict):
        fields = {name: _of_value(item, known) for name, item in value.items()}
        type_ = Type(Kind.RECORD, fields=fields, attaches=attachment_of(value) is not None)
    else:
        return ANY
    known[id(value)] = type_
    return type_


def of_verdict(scale: Scale, averaged: bool, weighted: bool, better: int = 0) -> Type:
    """The type of a verdict.

    One that is `averaged` over samples or orders, or `weighted` by likelihood, falls between the scale's points.
    """
    level: Level
    if weighted or scale.kind == "real" or scale.values != (0, 1):
        level = "number"
    elif averaged:
        level = "share"
    else:
        level = "truth"
    return Type(Kind.VERDICT, scale=scale, level=level, low=scale.low, high=scale.high, better=better)


def either(*types: Type) -> Type:
    """The type of a value that is any one of these, or none."""
    present = [type_ for type_ in types if type_.kind is not Kind.NONE]
    constants: list[str] = []
    if all(type_.constants for type_ in present):
        constants = [text for type_ in present for text in type_.constants]
    attaches = any(type_.attaches for type_ in types)
    return replace(_common(types), attaches=attaches, constants=tuple(dict.fromkeys(constants)))


def _common(types: tuple[Type, ...]) -> Type:
    if not types:
        return ANY
    present = [type_ for type_ in types if type_.kind is not Kind.NONE]
    if not present:
        return NONE
    first = present[0]
    if all(type_ == first for type_ in present):
        return first
    if all(is_numeric(type_) for type_ in present):
        return _common_number(present)
    if all(type_.kind is first.kind for type_ in present):
        return Type(first.kind)
    return ANY


def _common_number(types: list[Type]) -> Type:
    levels = {type_.level for type_ in types}
    level: Level
    if levels == {"truth"}:
        level = "truth"
    elif levels <= {"truth", "share"}:
        level = "share"
    else:
        level = "number"
    lows, highs = zip(*map(_range, types), strict=True)
    scale = next((type_.scale for type_ in types if type_.scale), None)
    return Type(
        Kind.VERDICT if scale else Kind.NUMBER,
        scale=scale,
        level=level,
        low=_bound(min(lows)),
        high=_bound(max(highs)),
        better=agreed(type_.better for type_ in types if not _is_fixed(type_)),
    )


def _range(type_: Type) -> tuple[float, float]:
    """A number's lowest and highest value, which are infinite where they are not known."""
    low = -math.inf if type_.low is None else type_.low
    high = math.inf if type_.high is None else type_.high
    return low, high


def _bound(end: float) -> float | None:
    """One end of a range as a type holds it."""
    return end if -math.inf < end < math.inf else None


def as_measured(type_: Type) -> Type:
    """The type of a number taken from values of this type, such as their mean."""
    return replace(NUMBER, low=type_.low, high=type_.high, better=type_.better)


def calculated(operator: str, left: Type, right: Type) -> Type:
    """The type of a sum, difference, product or quotient, with the range that its operands' ranges give it."""
    left_low, left_high = _range(left)
    right_low, right_high = _range(right)
    # A slope is 1 where the result rises with that operand, -1 where it falls, and 0 where that is not known.
    if operator == "+":
        ends = [left_low + right_low, left_high + right_high]
        slopes = (1, 1)
    elif operator == "-":
        ends = [left_low - right_high, left_high - right_low]
        slopes = (1, -1)
    elif operator == "*":
        ends = _products((left_low, left_high), (right_low, right_high))
        slopes = (_sign(right_low, right_high), _sign(left_low, left_high))
    elif right_low < 0 < right_high or right_low == right_high == 0:
        return NUMBER
    else:
        reciprocal = _reciprocal(right_low, right_high)
        ends = _products((left_low, left_high), reciprocal)
        slopes = (_sign(*reciprocal), -_sign(left_low, left_high))
    sides = zip((left, right), slopes, strict=True)
    better = agreed(side.better * slope for side, slope in sides if not _is_fixed(side))
    return replace(NUMBER, low=_bound(round(min(ends), 12)), high=_bound(round(max(ends), 12)), better=better)


def _products(left: tuple[float, float], right: tuple[float, float]) -> list[float]:
    """The products of the ends of two ranges. Zero times an infinite end is zero."""
    return [x * y if x and y else 0 for x, y in product(left, right)]


def _reciprocal(low: float, high: float) -> tuple[float, float]:
    """The range of 1 / x, for a range that has zero at most as one of its ends."""
    if high == 0:
        return -math.inf, 1 / low
    if low == 0:
        return 1 / high, math.inf
    return 1 / high, 1 / low


def _sign(low: float, high: float) -> int:
    """The sign of the values in a range, or 0 if they have both signs or none."""
    if low >= 0 and high > 0:
        return 1
    if low < 0 and high <= 0:
        return -1
    return 0


def absolute(type_: Type) -> Type:
    """The type of `abs`. A value that may have either sign loses its direction."""
    if type_.low is not None and type_.low >= 0:
        return as_measured(type_)
    negated = calculated("-", of_value(0), type_)
    if type_.high is not None and type_.high <= 0:
        return negated
    if type_.high is None or negated.high is None:
        return AMOUNT
    return replace(AMOUNT, high=max(type_.high, negated.high))


def agreed(directions: Iterable[int]) -> int:
    """The direction that all parts of a value have, or else 0."""
    found = set(directions)
    return found.pop() if len(found) == 1 else 0


def _is_fixed(type_: Type) -> bool:
    return type_.low is not None and type_.low == type_.high


def is_numeric(type_: Type) -> bool:
    return type_.kind in _NUMERIC


def fits(type_: Type, wanted: Kind, constant: Value = None) -> bool:
    """Whether such a value can stand where `wanted` is needed. Text fits a number unless it is known not to be one."""
    if wanted is Kind.ANY or type_.kind in (Kind.ANY, Kind.NONE, wanted):
        return True
    if wanted in (Kind.NUMBER, Kind.TRUTH):
        if isinstance(constant, str):
            return read_number(constant) is not None or read_truth(constant) is not None
        return is_numeric(type_) or (type_.kind is Kind.TEXT and not type_.is_nominal)
    if wanted is Kind.TEXT:
        return type_.kind is not Kind.VERDICT
    return wanted is Kind.PATTERN and type_.kind is Kind.TEXT
