"""The values that flow through a row: plain JSON values, verdicts, and the marks for what is absent."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias, TypeVar

T = TypeVar("T")

# Text, a number, a truth value, None, a list or a dict of values, a Verdict, Missing or Unscored.
Value: TypeAlias = Any


@dataclass(frozen=True)
class Missing:
    """Looked for, not found. It equals nothing, and every check of it is false.

    A `null` one stood in a target's result as a null, so `== none` detects it. An `unreadable` one was looked for in
    the data alone, so a check of it is unscored: the target is not to blame.
    """

    reason: str
    kind: Literal["absent", "null", "unreadable"] = "absent"

    def in_check(self, result: bool = False) -> "bool | Unscored":
        if self.kind == "unreadable":
            return Unscored(f"the data cannot be read: {self.reason}", "bad data")
        return result


@dataclass(frozen=True)
class Unscored:
    """A failure. It spreads through every expression and never becomes a score."""

    reason: str
    cause: str = "error"  # a word or two to count by: "unreadable", "truncated", "call failed"
    detail: str | None = None  # a traceback, or a program's standard error
    is_assertion: bool = False  # the user's code raised AssertionError


class Grade(dict[str, Value]):
    """A function's record with `pass`, and perhaps `score` and `reason`. As a truth value, it is its `pass`."""

    __slots__ = ()

    @classmethod
    def marked(cls, value: Value) -> Value:
        """Such a record as a Grade, and any other value as it is."""
        if isinstance(value, dict) and isinstance(value.get("pass", value.get("pass_")), bool):
            return cls(value)
        return value

    @property
    def passed(self) -> bool:
        return bool(self.get("pass", self.get("pass_")))

    @property
    def reason(self) -> str:
        return to_text(self.get("reason"))


class TargetList(list[Value]):
    """A list that a target gave. A null in it is missing, where one in the data would skip the row."""

    __slots__ = ()


class TargetRecord(dict[str, Value]):
    """A record that a target gave. A null in it is missing, where one in the data would skip the row."""

    __slots__ = ()


class DecimalComma(str):
    """A cell that holds a number, from a file that writes 1.234,5 for 1234.5."""

    __slots__ = ()


class ListCell(str):
    """A cell of a column of lists. It is a list wherever one can stand, and reaches a prompt as it is written."""

    parsed: Value  # the list, or Unscored if this cell holds none


class NominalVerdict(str):
    """A verdict on a scale without values. It is its label, so that it cannot be taken for a number."""

    FIELDS = ("label", "reasoning")
    reasoning: str

    @property
    def label(self) -> str:
        return str(self)


class SheetNumber(str):
    """A workbook's cell whose text is not its number, as when 0.456 is shown as `0.5` or `46%`."""

    number: float

    @classmethod
    def of(cls, text: str, number: float) -> Self:
        cell = cls(text)
        cell.number = number
        return cell


class Spelled(float):
    """A number that reaches a prompt as its file wrote it: 1.50 stays 1.50."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __getnewargs__(self) -> tuple[str]:  # type: ignore[override]
        return (self.text,)


class FieldShare(float):
    """The share of a record's fields that match, with whether each one does."""

    __slots__ = ("fields",)
    fields: dict[str, bool]

    def __new__(cls, fields: dict[str, bool]) -> Self:
        share = super().__new__(cls, sum(fields.values()) / len(fields))
        share.fields = fields
        return share

    def __getnewargs__(self) -> tuple[dict[str, bool]]:  # type: ignore[override]
        return (self.fields,)


NO_ANSWER = "(no answer)"  # the label under which `share` counts a row that has no answer, or only an empty text
ROW_THRESHOLD = "row threshold"  # the type of the result that weighs all of a row's checks


@dataclass(frozen=True)
class CheckResult:
    """What one of a row's own checks found. Without a result, `passed` and `score` are None."""

    type: str
    metric: str | None
    weight: float
    passed: bool | None
    score: float | None
    reason: str
    failure: Unscored | None = None


@dataclass(frozen=True)
class Point:
    """A place on a scale. A value of None is the judge's way to abstain."""

    label: str
    value: float | None
    meaning: str = ""


@dataclass(frozen=True)
class Scale:
    """What a judge may answer. A `whole` scale has a point for each number; a `real` one only those with meanings."""

    name: str
    kind: Literal["labels", "whole", "real"]
    low: float
    high: float
    points: tuple[Point, ...]
    is_nominal: bool = False  # its labels have no values. Each point's is then its place, only to tell them apart.

    @property
    def values(self) -> tuple[float, ...]:
        return tuple(sorted({point.value for point in self.points if point.value is not None}))

    @property
    def shares_values(self) -> bool:
        """Whether two labels have one value, so that the value does not tell which was given."""
        return len(self.values) < sum(point.value is not None for point in self.points)

    def labels_of(self, value: float) -> list[str]:
        return [point.label for point in self.points if point.value == value]

    def label_of(self, value: float) -> str | None:
        return next(iter(self.labels_of(value)), None)

    def only_label_of(self, value: float) -> str | None:
        labels = self.labels_of(value)
        return labels[0] if len(labels) == 1 else None

    def tie_near(self, value: float) -> float:
        """What a verdict counts as when its two orders disagree, so that it never equals a label that takes a side.

        That is the scale's middle point if no other point is nearer, and otherwise a value that is no point.
        """
        if self.kind == "real":
            return value
        middle = (self.low + self.high) / 2
        least = min(round(abs(point - value), 12) for point in self.values)
        for point in self.values:
            if math.isclose(point, middle, abs_tol=1e-12) and round(abs(point - value), 12) == least:
                return point
        return math.nextafter(value, middle) if value in self.values else value

    def point_named(self, label: str) -> Point | None:
        for point in self.points:
            if point.label == label:
                return point
        wanted = plain_name(label)
        for point in self.points:
            if plain_name(point.label) == wanted:
                return point
        return None


YES_NO = Scale("yes_no", "labels", 0, 1, (Point("yes", 1), Point("no", 0)))


@dataclass(frozen=True)
class Sample:
    """One answer of one judge. `value` is None when the judge abstained, or when `failure` says why there is none."""

    value: float | None
    label: str | None = None
    reasoning: str = ""
    failure: Unscored | None = None
    judge: str = ""
    swapped: bool = False  # asked in the second order; the value and the label are already mirrored back
    probability: float | None = None  # of the likeliest point, where the judge gave likelihoods
    passed_on: bool | None = None  # in a cascade, whether this is the second judge's

    def by(self, judge: str) -> "Sample":
        return Sample(self.value, self.label, self.reasoning, self.failure, judge, self.swapped, self.probability)


@dataclass(frozen=True)
class Verdict:
    """A rubric's combined samples. It acts as its value, which is None when the judge abstained."""

    value: float | None
    label: str | None
    reasoning: str
    scale: Scale
    samples: tuple[Sample, ...]
    flipped: bool | None = None  # whether the two orders disagreed; None without `swap`

    @property
    def values(self) -> list[float | None]:
        return [sample.value for sample in self.samples if sample.failure is None]

    @property
    def unit(self) -> float | None:
        if self.value is None:
            return None
        return (self.value - self.scale.low) / (self.scale.high - self.scale.low)


def plain_name(name: str) -> str:
    """A column's or label's name as it is matched: `Golden Answer` is `golden_answer`."""
    return re.sub(r"[\s\-_]+", "_", name.strip()).casefold()


def listed(value: Value, or_text: bool = False) -> Value:
    """The list that a list cell holds, or any other value as it is.

    A cell that holds no list gives a failure, unless `or_text` lets it stay text.
    """
    if not isinstance(value, ListCell) or (or_text and isinstance(value.parsed, Unscored)):
        return value
    return value.parsed


def to_text(value: Value) -> str:
    """A value as it reads in a prompt: lists and records are JSON, and what is absent is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, Verdict):
        return to_text(value.value)
    if value is None or isinstance(value, Missing):
        return ""
    return to_json(value)


def to_json(value: Value) -> str:
    """A value as JSON, with each number spelt as it was read."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_json(str(key))}: {to_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(to_json, value)) + "]"
    if isinstance(value, Spelled):
        return value.text
    return json.dumps(to_plain(value), ensure_ascii=False)


def to_plain(value: Value) -> Value:
    """A value with nothing in it that JSON lacks: verdicts become their values, and what is absent None."""
    if isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return value.value if isinstance(value, Verdict) else None


_TRUTHS = {"true": True, "false": False, "yes": True, "no": False, "pass": True, "fail": False}
_NUMBER = re.compile(r"[+-]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_SPACED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?:[ \u00a0\u202f'’]\d{3})+(?:[.,]\d+)?")
_TO_DECIMAL_POINT = str.maketrans(",.", ".,")


def read_number(text: str) -> float | None:
    """The number that a text spells, if it is one: "2,125" is 2125 unless its file has decimal commas."""
    if isinstance(text, SheetNumber):
        return text.number
    digits = text.strip().replace("\u2212", "-")
    if len(digits) > 400:
        return None
    if _SPACED_THOUSANDS.fullmatch(digits):
        digits = re.sub(r"[^\d+\-.,]", "", digits)
    if isinstance(text, DecimalComma):
        digits = digits.translate(_TO_DECIMAL_POINT)
    if not _NUMBER.fullmatch(digits):
        return None
    digits = digits.replace(",", "")
    number = float(digits)
    if not math.isfinite(number):
        return None
    return int(digits) if digits.lstrip("+-").isdigit() else number


def read_truth(text: str) -> bool | None:
    return _TRUTHS.get(text.strip().lower())


def is_blank(value: Value) -> bool:
    return value is None or is_blank_text(value)


def is_blank_text(value: Value) -> bool:
    return isinstance(value, str) and not value.strip()


def as_number(value: Value, name: str) -> Value:
    """A value where a number is needed; truth values count as 1 and 0. `name` is what a reason calls the value."""
    if isinstance(value, int | float | Missing | Unscored) or value is None:
        return value
    if isinstance(value, Verdict):
        return value.value
    if isinstance(value, Grade):
        return value.passed
    if isinstance(value, str):
        number = read_number(value)
        if number is not None:
            return number
        truth = read_truth(value)
        if truth is not None:
            return truth
    return Unscored(f"{name} is {preview(value)}, which is not a number or a truth value", "not a number")


def failure_in(value: Value) -> Unscored | None:
    """Return the first failure in a value, however deep in lists and records."""
    return _first_of_type(value, Unscored)


def missing_in(value: Value) -> Missing | None:
    return _first_of_type(value, Missing)


def _first_of_type(value: Value, wanted: type[T]) -> T | None:
    if isinstance(value, wanted):
        return value
    if isinstance(value, dict):
        items: Iterable[Value] = value.values()
    elif isinstance(value, list):
        items = value
    else:
        return None
    for item in items:
        if found := _first_of_type(item, wanted):
            return found
    return None


def first_missing(values: Iterable[Value]) -> Missing | None:
    """A fault in the data comes before one of the target's."""
    missing = (value for value in values if isinstance(value, Missing))
    return min(missing, key=lambda value: value.kind != "unreadable", default=None)


def from_target(value: Value) -> Value:
    """Mark each list and record in a value as a target's."""
    if isinstance(value, list) and not isinstance(value, TargetList):
        return TargetList(map(_part_from_target, value))
    if isinstance(value, dict) and not isinstance(value, TargetRecord):
        return TargetRecord({name: _part_from_target(part) for name, part in value.items()})
    if isinstance(value, ListCell):
        cell = ListCell(value)
        cell.parsed = from_target(value.parsed)
        return cell
    return value


def _part_from_target(part: Value) -> Value:
    if type(part) is str:  # most are
        return part
    if isinstance(part, Missing) and part.kind == "null":
        return None
    return from_target(part)


def items_of(items: list[Value], name: str = "the target's list") -> list[Value]:
    """A list's items, in which a target's nulls are missing."""
    if not (isinstance(items, TargetList) and None in items):
        return items
    return [Missing(f"an item of {name} is null", "null") if item is None else item for item in items]


def preview(value: Value, width: int = 60) -> str:
    """A value, short enough for a message."""
    if isinstance(value, str):
        value = value[: width + 1]
    text = to_json(value)
    if len(text) <= width:
        return text
    return text[: width - 1] + "…"


def size_of(value: Value) -> int:
    """Roughly how many characters a plain value takes as JSON."""
    if isinstance(value, str):
        return len(value)
    if isinstance(value, dict):
        return sum(map(size_of, value)) + sum(map(size_of, value.values()))
    if isinstance(value, list):
        return len(value) + sum(map(size_of, value))
    return 8
