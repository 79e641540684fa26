"""Compares a record with the expected one, field by field."""

from collections.abc import Iterator

from evaldsl.core.content import text_if_parts
from evaldsl.core.values import FieldShare, Missing, Value, missing_in, plain_name, preview, read_truth
from evaldsl.functions.declaring import CannotCompute, Group, plain
from evaldsl.functions.extraction import json
from evaldsl.functions.spelling import folded
from evaldsl.functions.text import number

group = Group("likeness")


@group.declare
def fields_match(output: Value, expected: Value) -> float | Missing | None:
    """The share of the expected fields that match. `fields_match({"a": "X", "b": 2}, {"a": "x", "b": 3})` is `0.5`.

    Either argument may be JSON text. Case, spacing and extra fields are ignored, and an output with none of the
    expected fields scores 0. When it is used as a score, the report also has a figure for each field.
    """
    from evaldsl.data import structured

    wanted = expected
    if isinstance(expected, str):
        wanted = structured(expected)
    if not isinstance(wanted, dict):
        raise CannotCompute(f"`expected` of `fields_match` is {preview(expected)}, which is not a record", "bad data")
    if missing := missing_in(wanted):
        return missing
    found = record_in(output)
    is_attempt = isinstance(found, dict) and (bool(found) or not _expects_something(wanted))
    fields = {name: matched and is_attempt for name, matched in _compared(found, wanted)}
    if not fields:
        return None
    return FieldShare(fields)


def record_in(output: Value) -> dict[str, Value] | Missing:
    """Return the record that an output is, or that it holds as JSON."""
    if isinstance(output, dict):
        return output
    found = text_if_parts(output)
    if isinstance(found, str):
        found = json(found)
    if isinstance(found, dict | Missing):
        return found
    return Missing(f"{preview(output)} is not a record")


def _compared(found: Value, wanted: dict[str, Value]) -> Iterator[tuple[str, bool]]:
    """Yield whether each wanted field matches. Those of a nested record count one by one, as `address.city`."""
    record = found if isinstance(found, dict) else {}
    alike = {plain_name(name): value for name, value in record.items()}
    # Something else, such as an error, earns nothing for lacking the fields that are expected to be blank.
    is_unrelated = not (_is_blank(found) or found == {}) and alike.keys().isdisjoint(map(plain_name, wanted))
    for name, value in wanted.items():
        given = record.get(name, alike.get(plain_name(name)))
        if isinstance(value, dict) and value:
            for inner, matched in _compared(given, value):
                yield f"{name}.{inner}", matched and not is_unrelated
        else:
            yield name, not is_unrelated and _matches(plain(given), plain(value))


def _expects_something(wanted: Value) -> bool:
    if isinstance(wanted, dict):
        return any(map(_expects_something, wanted.values()))
    return not _is_blank(wanted)


def _matches(given: Value, wanted: Value) -> bool:
    if _is_blank(given) or _is_blank(wanted):
        return _is_blank(given) and _is_blank(wanted)
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(matched for _, matched in _compared(given, wanted))
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(_matches, given, wanted))
    if isinstance(given, str) and isinstance(wanted, str):
        return folded(given, True).split() == folded(wanted, True).split()
    if isinstance(given, bool) or isinstance(wanted, bool):
        return bool(_as_truth(given) == _as_truth(wanted))
    read = number(given)
    return not isinstance(read, Missing) and read == number(wanted)


def _as_truth(value: Value) -> Value:
    return read_truth(value) if isinstance(value, str) else value


def _is_blank(value: Value) -> bool:
    return value is None or isinstance(value, Missing) or (isinstance(value, str) and not value.strip())
