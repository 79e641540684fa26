"""What the checker knows about a value before the run."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from evaldsl.core.content import attachment_of
from evaldsl.core.signatures import Kind
from evaldsl.core.values import Scale, Value, read_number, read_truth


@dataclass(frozen=True)
class Type:
    kind: Kind
    item: "Type | None" = None  # of a list
    fields: "Mapping[str, Type] | None" = None  # of a record, where all are known
    scale: Scale | None = None
    cell: bool = False  # text straight from a table, which may spell a number
    # What the spec declares about the value as a number. It decides the method of its interval.
    level: Literal["truth", "share", "number", "open"] = "open"
    low: float | None = None
    high: float | None = None
    better: int = 0  # 1 where a higher value is better, and -1 where a lower one is
    attaches: bool = field(default=False, compare=False)  # it may be an attachment, or a list with one

    def __str__(self) -> str:
        return self.kind.value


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
TOOL_CALLS = Type(
    Kind.LIST, item=Type(Kind.RECORD, fields={"name": TEXT, "arguments": ANY, "result": ANY, "error": TRUTH})
)

_NUMERIC = (Kind.NUMBER, Kind.TRUTH, Kind.VERDICT)


def list_of(item: Type) -> Type:
    return Type(Kind.LIST, item=item, attaches=item.attaches)


def of_kind(kind: Kind) -> Type:
    return {Kind.NUMBER: NUMBER, Kind.TRUTH: TRUTH}.get(kind) or Type(kind)


def of_value(value: Value) -> Type:
    if isinstance(value, bool):
        return TRUTH
    if isinstance(value, int | float):
        return Type(Kind.NUMBER, level="truth" if value in (0, 1) else "number", low=value, high=value)
    if isinstance(value, list):
        return list_of(either(*map(of_value, value[:100])))
    if isinstance(value, dict):
        fields = {name: of_value(item) for name, item in value.items()}
        return Type(Kind.RECORD, fields=fields, attaches=attachment_of(value) is not None)
    return TEXT if isinstance(value, str) else NONE if value is None else ANY


def of_verdict(scale: Scale, averaged: bool, weighted: bool, better: int = 0) -> Type:
    """`averaged` over samples or orders, or `weighted` by likelihood, a verdict falls between the scale's points."""
    binary = scale.kind != "real" and scale.values == (0, 1) and not weighted
    level: Literal["truth", "share", "number"] = "number" if not binary else "share" if averaged else "truth"
    return Type(Kind.VERDICT, scale=scale, level=level, low=scale.low, high=scale.high, better=better)


def either(*types: Type) -> Type:
    """The type of a value that is any one of these, or none."""
    return replace(_common(types), attaches=any(type_.attaches for type_ in types))


def _common(types: tuple[Type, ...]) -> Type:
    present = [type_ for type_ in types if type_.kind is not Kind.NONE]
    if not present or all(type_ == present[0] for type_ in present):
        return present[0] if present else NONE if types else ANY
    if all(type_.kind in _NUMERIC for type_ in present):
        levels = {type_.level for type_ in present}
        lows, highs = [type_.low for type_ in present], [type_.high for type_ in present]
        scale = next((type_.scale for type_ in present if type_.scale), None)
        return Type(
            Kind.VERDICT if scale else Kind.NUMBER,
            scale=scale,
            level="truth" if levels == {"truth"} else "share" if levels <= {"truth", "share"} else "number",
            low=None if None in lows else min(low for low in lows if low is not None),
            high=None if None in highs else max(high for high in highs if high is not None),
            better=agreed(type_.better for type_ in present if not _is_fixed(type_)),
        )
    return Type(present[0].kind) if all(type_.kind is present[0].kind for type_ in present) else ANY


def as_measured(type_: Type) -> Type:
    """The type of a number taken from values of this type, such as their mean."""
    return replace(NUMBER, low=type_.low, high=type_.high, better=type_.better)


def calculated(operator: str, left: Type, right: Type) -> Type:
    """The type of a sum, difference, product or quotient, with the range that its operands' ranges give it."""
    (a, b), (c, d) = (
        (-math.inf if it.low is None else it.low, math.inf if it.high is None else it.high) for it in (left, right)
    )
    if operator == "/":
        if c < 0 < d or c == d == 0:
            return NUMBER
        c, d = 1 / d if d else -math.inf, 1 / c if c else math.inf
    if operator in "*/":
        ends = [x * y if x and y else 0 for x in (a, b) for y in (c, d)]
    else:
        ends = [a + c, b + d] if operator == "+" else [a - d, b - c]
    low, high = (round(end, 12) if math.isfinite(end) else None for end in (min(ends), max(ends)))
    if operator in "+-":
        slopes = [1, 1 if operator == "+" else -1]
    else:  # each side raises the result where the other is never negative; a divisor lowers it
        slopes = [(c >= 0) - (d <= 0), ((a >= 0) - (b <= 0)) * (1 if operator == "*" else -1)]
    better = agreed(it.better * slope for it, slope in zip((left, right), slopes, strict=True) if not _is_fixed(it))
    return replace(NUMBER, low=low, high=high, better=better)


def absolute(type_: Type) -> Type:
    """The type of `abs`. A value that may have either sign loses its direction."""
    if type_.low is not None and type_.low >= 0:
        return as_measured(type_)
    negated = calculated("-", of_value(0), type_)
    if type_.high is not None and type_.high <= 0:
        return negated
    return replace(AMOUNT, high=None if type_.high is None or negated.high is None else max(type_.high, negated.high))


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
        return is_numeric(type_) or type_.kind is Kind.TEXT
    if wanted is Kind.TEXT:
        return type_.kind is not Kind.VERDICT
    return wanted is Kind.PATTERN and type_.kind is Kind.TEXT
