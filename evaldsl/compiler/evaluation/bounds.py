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
_CONTAINERS = (list, tuple, dict)
_FIELD = re.compile(r"[%)]([-+ #.*0-9]*)")  # the flags, width and precision of `%5.2f` or `%(name)5s`


class OverLimit(Exception):
    def failure(self, what: str) -> Unscored:
        return Unscored(f"{what} {self}", OVER_THE_LIMIT)


def size_of(value: Value, known: dict[int, int] | None = None) -> int:
    """Count the characters and items in a value. A part that it holds many times over is gone through once."""
    if isinstance(value, str):
        return len(value) + 8
    if not isinstance(value, _CONTAINERS):
        return 2
    if known is None:
        known = {}
    if id(value) not in known:
        items = (*value, *value.values()) if isinstance(value, dict) else value
        size = 8
        for item in items:
            size += size_of(item, known)
        known[id(value)] = size
    return known[id(value)]


def allow(size: int) -> int:
    """Return a size, or raise OverLimit if no value may be that large."""
    if size > MAX_SIZE:
        raise OverLimit(f"exceeds the limit of {MAX_SIZE:,} characters")
    return size


class Meter:
    """Counts what one rendering, or one comprehension with those inside it, has done."""

    __slots__ = ("_built", "_deadline", "_turns")

    def __init__(self, timed: bool = True) -> None:
        self._turns = 0
        self._built = 0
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
    whole = to_text(text)
    part = to_text(old)
    return len(whole) + whole.count(part) * (len(to_text(new)) - len(part))


def joined_size(items: Value, separator: Value) -> int:
    items = listed(items)
    if not isinstance(items, Sized):
        return 0
    return size_of(items) + len(items) * len(to_text(separator))


def formatted_size(text: Value, *values: Value, **named: Value) -> int:
    """The greatest size of `text % values`, in which any number may be a width."""
    if not isinstance(text, str):
        return 0
    given: list[Value] = []
    for value in values:
        if isinstance(value, tuple):
            given.extend(value)
        else:
            given.append(value)
    widths = 0
    for field in _FIELD.findall(text):
        for digits in re.findall("[0-9]+", field):
            widths += int(digits.lstrip("0")[:20] or 0)
    if "*" in text:
        widths += sum(abs(item) for item in given if isinstance(item, int))
    return len(text) + widths + text.count("%") * size_of([given, named])


def calculated_size(operator: str, left: Value, right: Value) -> int:
    """The size of the text or list that a template's operator builds. Raises OverLimit for too large a number."""
    if isinstance(left, int) and isinstance(right, int):
        bits = left.bit_length()
        if operator == "**" and abs(left) > 1:
            bits *= right
        if bits > _MAX_BITS:
            raise OverLimit(f"produces a number larger than the limit of {_MAX_BITS:,} bits")
    if operator == "*":
        return _repeated_size(left, right) + _repeated_size(right, left)
    if operator == "%":
        return formatted_size(left, right)
    return 0


def _repeated_size(value: Value, times: Value) -> int:
    if not (isinstance(value, Sized) and isinstance(times, int)):
        return 0
    return (size_of(value) - size_of([])) * times


def _size_after_replace(text: Value, old: Value, new: Value) -> int:
    if old == "":
        return 0
    return replaced_size(text, old, new)


_FORECASTS: dict[str, Callable[..., int]] = {"replace": _size_after_replace, "join": joined_size}


def bounded(name: str, function: Callable[..., Value]) -> Callable[..., Value]:
    """Wrap a row function so that it fails, rather than build a text past the limit."""
    forecast = _FORECASTS.get(name)
    if forecast is None:
        return function

    def call(*values: Any) -> Value:
        try:
            allow(forecast(*values))
        except OverLimit as over:
            return over.failure(f"the result of `{name}`")
        return function(*values)

    return call
