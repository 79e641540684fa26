"""What kind of value each field of a target's output has, so that a comparison can tell when one is lost."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Literal, TypeAlias

from evaldsl.core.values import Value, is_blank, is_blank_text
from evaldsl.stats.metric import Metric

Shape: TypeAlias = Literal["empty", "a single value", "a list", "a record"]

EMPTY: Shape = "empty"
WHOLE_RECORD = ""  # stands for the output itself among the names of its fields


def fields_read_by(metric: Metric) -> tuple[str, ...]:
    """A judge that is given the output itself reads it as a whole."""
    if metric.reads_output and metric.rubrics and not metric.fields:
        return (WHOLE_RECORD,)
    return metric.fields


def shapes_of(output: Value, names: Collection[str]) -> dict[str, Shape]:
    """The shapes of these fields, however deep in the output, which may still be JSON. An absent one is empty."""
    if isinstance(output, str) and output.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            output = json.loads(output)
    shapes: dict[str, Shape] = dict.fromkeys(names, EMPTY)
    is_silent = False
    if isinstance(output, dict):
        texts = []
        for name, value in _fields_in(output):
            if shapes.get(name) == EMPTY:
                shapes[name] = _shape_of(value)
            if isinstance(value, str):
                texts.append(value)
        is_silent = bool(texts) and all(map(is_blank_text, texts))
    if WHOLE_RECORD in shapes:
        shapes[WHOLE_RECORD] = EMPTY if is_silent else "a single value"
    return shapes


def _fields_in(output: dict[str, Value]) -> Iterator[tuple[str, Value]]:
    """Yield the outermost first."""
    records = [output]
    for record in records:
        yield from record.items()
        records += [value for value in record.values() if isinstance(value, dict)]


def _shape_of(value: Value) -> Shape:
    if is_blank(value):
        return EMPTY
    if isinstance(value, list):
        return "a list"
    if isinstance(value, dict):
        return "a record"
    return "a single value"
