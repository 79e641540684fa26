"""What kind of value each field of a target's output has, so that a comparison can tell when one is lost."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from typing import Literal, TypeAlias

from evaldsl.core.values import Value, is_blank, is_blank_text
from evaldsl.records.rows import RowRecord
from evaldsl.stats.metric import Metric

Shape: TypeAlias = Literal["empty", "an empty list", "a single value", "a list", "a record"]

EMPTY: Shape = "empty"
EMPTY_LIST: Shape = "an empty list"
WHOLE_RECORD = ""  # stands for the output itself among the names of its fields


def fields_read_by(metric: Metric) -> tuple[str, ...]:
    """A judge that is given the output itself reads it as a whole."""
    if metric.reads_output and metric.rubrics and not metric.fields:
        return (WHOLE_RECORD,)
    return metric.fields


def shapes_of(record: RowRecord, names: Collection[str]) -> dict[str, Shape]:
    """The shapes of these fields, however deep in the output or in the reply that it was taken from.

    A name means its outermost field, which is empty if it is absent or is empty in every item of a list.
    """
    shapes = present_shapes(record, names)
    return {name: shapes.get(name, EMPTY) for name in names}


def present_shapes(record: RowRecord, names: Collection[str]) -> dict[str, Shape]:
    """The same, without the fields that are absent."""
    output = _parsed(record["output"])
    shapes: dict[str, Shape] = {}
    if WHOLE_RECORD in names:
        shapes[WHOLE_RECORD] = EMPTY if _is_silent(output) else "a single value"
    shapes |= _outermost_shapes(output, set(names) - shapes.keys())
    if absent := set(names) - shapes.keys():
        shapes |= _outermost_shapes(_parsed(record.get("reply")), absent)
    return shapes


def _outermost_shapes(output: Value, names: set[str]) -> dict[str, Shape]:
    """The shapes of those of these fields that it has. It is read no deeper than they are."""
    shapes: dict[str, Shape] = {}
    for fields in _fields_by_depth(output):
        wanted = names - shapes.keys()
        for name, value in fields:
            known = shapes.get(name, EMPTY)
            if name in wanted and (known == EMPTY or (known == EMPTY_LIST and value)):
                shapes[name] = _shape_of(value)
        if names <= shapes.keys():
            break
    return shapes


def _is_silent(output: Value) -> bool:
    """Whether it has fields of text, and all of those are blank."""
    texts = [value for _, value in chain.from_iterable(_fields_by_depth(output)) if isinstance(value, str)]
    return bool(texts) and all(map(is_blank_text, texts))


def _parsed(value: Value) -> Value:
    """A record or a list may still be JSON."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _fields_by_depth(output: Value) -> Iterator[list[tuple[str, Value]]]:
    """Yield the outermost first."""
    values = [output]
    while values:
        fields: list[tuple[str, Value]] = []
        items: list[Value] = []
        for value in values:
            if isinstance(value, dict):
                fields += value.items()
            elif isinstance(value, list):
                items += value
        yield fields
        values = items + [value for _, value in fields]


def _shape_of(value: Value) -> Shape:
    if is_blank(value):
        return EMPTY
    if isinstance(value, list):
        return "a list" if value else EMPTY_LIST
    if isinstance(value, dict):
        return "a record"
    return "a single value"
