"""A figure and its change, as `run --json` shows them. What is undefined is None, never 0 or NaN."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field


@dataclass(slots=True)
class Change:
    """The paired difference from a baseline, over the rows scored on both sides."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_adjusted: float | None = None
    n: int = 0
    method: str | None = None
    rose: int | None = None  # rows whose own value went up; None where a row has no value of its own
    fell: int | None = None
    unmatched: int = 0  # rows that only one side has
    direction: Literal["higher", "lower"] | None = None  # set only when `p_adjusted` and the interval agree
    rows_needed: int | None = None  # with no clear change: about how many rows would show one of this size
    note: str | None = None
    # Set with clusters. Without them, and in older runs, it is left out and taken to be n - 1.
    degrees_of_freedom: Annotated[float | None, Field(exclude_if=lambda degrees: degrees is None)] = None


@dataclass(slots=True)
class Figure:
    """A metric's value with its 95% interval. The counts are of rows, whatever their repeats."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    method: str | None = None
    n: int = 0
    unscored: int = 0
    skipped: int = 0
    note: str | None = None  # a caveat, or why something is undefined
    change: Change | None = None
    by: dict[str, "Figure"] = field(default_factory=dict)
    # The scored rows on which extraction found nothing. It is left out where they were not counted, as in older runs.
    missed: Annotated[int | None, Field(exclude_if=lambda count: count is None)] = None


def add_note(part: Figure | Change, note: str) -> None:
    if part.note:
        note = f"{part.note}; {note}"
    part.note = note
