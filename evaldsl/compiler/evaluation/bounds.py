"""Limits on what a template or an expression may build, and on how long it may loop."""

import re
from collections.abc import Callable, Sized
from time import thread_time
from typing import Any

from evaldsl.core.values import Unscored, Value, listed, to_text

MAX_SIZE = 10_000_000  # characters and items in one value
MAX_BUILT = 10 * MAX_SIZE  # in all the values on the way to a result
MAX_TURNS = 100_000  # of all the loops in one template, or in one comprehension
MAX_SECONDS = 2.0  # of processor time, for the few slow steps that the others let through
OVER_THE_LIMIT = "over the limit"

_MAX_BITS = 10_000
_FIELD = re.compile(r"[%)]([-+ #.*0-9]*)")  # the flags, width and precision of `%5.2f` or `%(name)5s`


class OverLimit(Exception):
    def failure(self, what: str) -> Unscored:
        return Unscored(f"{what} {self}", OVER_THE_LIMIT)


def size_of(value: Value, known: dict[int, int] | None = None) -> int:
    """The characters and items in a value. A part that it holds many times over is gone through once."""
    if not isinstance(value, list | tuple | dict):
        return len(value) + 8 if isinstance(value, str) else 2
    known = {} if known is None else known
    if id(value) not in known:
        size = 8
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            size += size_of(item, known)
        known[id(value)] = size
    return known[id(value)]


def allow(size: int) -> int:
    if size > MAX_SIZE:
        raise OverLimit(f"exceeds the limit of {MAX_SIZE:,} characters")
    return size


class Meter:
    """Counts what one rendering, or one comprehension with those inside it, has done."""

    __slots__ = ("_built", "_deadline", "_turns")

    def __init__(self, timed: bool = True) -> None:
        self._turns = self._built = 0
        self._deadline = thread_time() + MAX_SECONDS if timed else None

    def turn(self) -> None:
        self._turns += 1
        if self._turns > MAX_TURNS:
            raise OverLimit(f"exceeds the limit of {MAX_TURNS:,} loop iterations")
        self._check_time()

    def built(self, value: Value) -> int:
        """Count a value that was just built, and give its size."""
        size = allow(size_of(value))
        self._built += size
        if self._built > MAX_BUILT:
            raise OverLimit(f"exceeds the limit of {MAX_BUILT:,} characters of intermediate results")
        self._check_time()
        return size

    def _check_time(self) -> None:
        if self._deadline is not None and thread_time() > self._deadline:
            raise OverLimit(f"exceeds the limit of {MAX_SECONDS:g} seconds")


# One step can outgrow any memory, so the size of what these would build is worked out before they run.


def replaced_size(text: Value, old: Value, new: Value, count: Value = None) -> int:
    whole, part = to_text(text), to_text(old)
    return len(whole) + whole.count(part) * (len(to_text(new)) - len(part))


def joined_size(items: Value, separator: Value) -> int:
    items = listed(items)
    return size_of(items) + len(items) * len(to_text(separator)) if isinstance(items, Sized) else 0


def formatted_size(text: Value, *values: Value, **named: Value) -> int:
    """`text % values`, in which any number may be a width."""
    if not isinstance(text, str):
        return 0
    widths = [
        int(digits.lstrip("0")[:20] or 0) for field in _FIELD.findall(text) for digits in re.findall("[0-9]+", field)
    ]
    given = [item for value in values for item in (value if isinstance(value, tuple) else (value,))]
    widths += [abs(item) for item in given if isinstance(item, int) and "*" in text]
    return len(text) + sum(widths) + text.count("%") * size_of([given, named])


def calculated_size(operator: str, left: Value, right: Value) -> int:
    if isinstance(left, int) and isinstance(right, int):
        bits = left.bit_length() * right if operator == "**" and abs(left) > 1 else left.bit_length()
        if bits > _MAX_BITS:
            raise OverLimit(f"produces a number larger than the limit of {_MAX_BITS:,} bits")
    if operator == "*":
        return _repeated(left, right) + _repeated(right, left)
    return formatted_size(left, right) if operator == "%" else 0


def _repeated(value: Value, times: Value) -> int:
    return (size_of(value) - size_of([])) * int(times) if isinstance(value, Sized) and isinstance(times, int) else 0


_GROWING: dict[str, Callable[..., int]] = {
    "replace": lambda text, old, new: replaced_size(text, old, new) if old != "" else 0,
    "join": joined_size,
}


def bounded(name: str, function: Callable[..., Value]) -> Callable[..., Value]:
    """A row function that fails, rather than build a text past the limit."""
    if (forecast := _GROWING.get(name)) is None:
        return function

    def call(*values: Any) -> Value:
        try:
            allow(forecast(*values))
        except OverLimit as over:
            return over.failure(f"the result of `{name}`")
        return function(*values)

    return call
