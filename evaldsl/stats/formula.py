"""What a metric computes, and the table that it is computed over."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from evaldsl.core.checklists import Checklist

# A number, a truth value or a label; None where the row is skipped; Unscored where it failed.
Cell: TypeAlias = Any

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


@dataclass(frozen=True)
class Column:
    """An aggregate's argument, with what the spec declares about its values."""

    name: str  # its key in Frame.columns
    # truth: 0 or 1. share: an average of such values. number: any other. label: categories, as numbers or text.
    # open: undeclared, so `truth` if its cells are all 0 or 1 and `number` if not.
    kind: Literal["truth", "share", "number", "label", "open"] = "open"
    low: float | None = None
    high: float | None = None
    points: tuple[float, ...] = ()  # the values of its scale, used or not
    # Whose value it holds, for all items or for one tag.
    checklist: Annotated[Checklist | None, Field(exclude_if=lambda checklist: checklist is None)] = field(
        default=None, compare=False, repr=False
    )
    # If there are any, a cell counts as whether it is one of these spellings of a label.
    spellings: Annotated[tuple[Cell, ...] | None, Field(exclude=True)] = field(default=None, repr=False)
    # Of a column without declared ends, what all its cells show. `frames.declared` sets it.
    seen: Annotated[Literal["", "zeros and ones", "beyond 0 to 1"], Field(exclude=True)] = field(
        default="", compare=False, repr=False
    )

    @property
    def has_penalties(self) -> bool:
        """Whether it is a checklist's value that can fall below 0, even if all those seen lie in 0..1."""
        return self.checklist is not None and self.low != 0

    def of_field(self, name: str) -> "Column":
        """The column of one of its fields, checks or tags."""
        own_name = field_column(self.name, name)
        if self.checklist:
            return Column(own_name, "number", self.checklist.lowest.get(name), 1, checklist=self.checklist)
        return Column(own_name, "truth", 0, 1)

    def end(self, sign: int) -> float | None:
        """Its highest possible value for a positive sign, and otherwise its lowest."""
        return self.high if sign > 0 else self.low


@dataclass(frozen=True)
class Aggregate:
    """A call of an aggregate, as a summary stores it. `catalog.definition_of` gives what its name stands for."""

    function: str  # a name in the catalogue, or a user function's "file.py:name"
    columns: tuple[Column, ...]  # the row arguments in order; a list argument gives one column an item
    options: dict[str, Any] = field(default_factory=dict)  # every option of the signature, defaults included
    where: str | None = None  # a column of True, False or Unscored; rows where it is False are not counted at all


@dataclass(frozen=True)
class Arithmetic:
    operator: Literal["+", "-", "*", "/"]
    left: "Formula"
    right: "Formula"


Formula: TypeAlias = Aggregate | Arithmetic | float
Functions: TypeAlias = Mapping[str, Callable[..., Any]]  # the user's own aggregates, by reference


@dataclass(frozen=True)
class Stopping:
    """Says that the results were looked at as they came in, which the usual intervals do not allow for."""

    early: bool  # whether they stopped before the last row
    largest_cluster: int = 1  # in rows


@dataclass(slots=True)
class Frame:
    """One target's results, an entry for each row and repeat. The repeats of a row are adjacent and share its key."""

    keys: list[str] = field(default_factory=list)
    repeats: list[int] | None = None  # each entry's repeat, from 1; None where the eval has no repeats
    clusters: list[str] | None = None  # None where the dataset declares no cluster
    columns: dict[str, list[Cell]] = field(default_factory=dict)
    stopping: Stopping | None = None


def field_column(score: str, name: str) -> str:
    """The column with the result of one field, check or tag of a score. No expression has such a name."""
    return f"{score}\0{name}"


def parts_of(formula: Formula) -> dict[str, Aggregate]:
    """The formula's aggregates by their repr, so that one that stands twice is computed and resampled once."""
    if isinstance(formula, Arithmetic):
        return parts_of(formula.left) | parts_of(formula.right)
    if isinstance(formula, Aggregate):
        return {repr(formula): formula}
    return {}


def evaluate(formula: Formula, values: Mapping[str, Any]) -> Any:
    """The formula's result, given a number or an array for each of its parts."""
    if isinstance(formula, Arithmetic):
        return _OPERATORS[formula.operator](evaluate(formula.left, values), evaluate(formula.right, values))
    if isinstance(formula, Aggregate):
        return values[repr(formula)]
    return formula


def is_rescaling(formula: Formula) -> bool:
    """Whether it only shifts and scales one aggregate, as `100 * (1 - mean(x))` does, whose interval it can keep."""
    if not isinstance(formula, Arithmetic):
        return isinstance(formula, Aggregate)
    if not _is_linear(formula):
        return False
    try:
        scale_factor(formula)
    except ZeroDivisionError:
        return False
    return True


def _is_linear(formula: Formula) -> bool:
    """Whether it has one aggregate, which stands once and is no divisor."""
    if not isinstance(formula, Arithmetic):
        return isinstance(formula, Aggregate)
    if not parts_of(formula.right):
        return _is_linear(formula.left)
    return formula.operator != "/" and not parts_of(formula.left) and _is_linear(formula.right)


def scale_factor(rescaling: Formula) -> float:
    """The number by which a formula that rescales one aggregate multiplies it."""
    [part] = parts_of(rescaling)
    factor: float = evaluate(rescaling, {part: 1}) - evaluate(rescaling, {part: 0})
    return factor
