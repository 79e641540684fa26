"""Python's objects and JSON's text as the language's plain values.

pydantic is not used for this, because its conversion respells decimals.
"""

import dataclasses
import datetime
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any, NoReturn

from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import DecimalComma, ListCell, Missing, Spelled, Unscored, Value, Verdict, to_text
from evaldsl.data.source import MAX_DEPTH

TOO_DEEP = f"lists and records are nested more than {MAX_DEPTH} deep"
JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")

_MAX_DIGITS = 4000  # Python refuses to spell much longer whole numbers
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_KEPT = frozenset({type(None), bool, Spelled, DecimalComma, Missing, Unscored, Verdict})


def from_python(value: Any) -> Value:
    """Convert an object to text, numbers, truth values, lists and records. NaN and its like are `none`."""
    return _plain(value, MAX_DEPTH)


def is_frame(rows: Any) -> bool:
    """Whether this is a DataFrame, which iterates over its names. A Hugging Face dataset has `to_dict` too."""
    return hasattr(type(rows), "columns") and hasattr(rows, "to_dict")


def _plain(value: Any, depth_left: int) -> Value:
    kind = type(value)
    if kind is str:
        return whole_characters(value)
    if kind in _KEPT:
        return value
    if kind is int:
        if value.bit_length() > _MAX_DIGITS * math.log2(10):
            raise EvaldslError(f"a number has more than {_MAX_DIGITS:,} digits")
        return value
    if kind is float:
        return None if math.isnan(value) else value
    if kind is not dict and kind is not list:
        simpler = _simpler(value)
        if type(simpler) is kind:
            raise _not_a_value(value)
        return _plain(simpler, depth_left)
    if not depth_left:
        raise EvaldslError(TOO_DEEP, "look for a list or record that contains itself")
    if kind is list:
        return [_plain(item, depth_left - 1) for item in value]
    record = {to_text(_plain(name, depth_left - 1)): _plain(item, depth_left - 1) for name, item in value.items()}
    if len(record) < len(value):
        raise EvaldslError("a record has two keys that are equal when converted to text")
    return record


def _simpler(value: Any) -> Any:
    """Take an object one step towards a plain value.

    numpy, pandas and pydantic are known by their methods, and never imported.
    """
    kind = type(value)
    if isinstance(value, type):
        raise _not_a_value(value)
    if kind.__name__ in ("NaTType", "NAType"):
        return None
    if isinstance(value, Enum):
        return value.value
    if kind.__module__ == "numpy":
        return _from_numpy(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise EvaldslError(
                "binary data cannot be used as a value", "turn it into text, for example with base64"
            ) from None
    if isinstance(value, Number):
        return _from_number(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta | PurePath) or kind.__name__ == "UUID":
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(kind, "model_dump"):
        return value.model_dump()
    if hasattr(kind, "_asdict"):
        return value._asdict()
    if is_frame(value):
        return value.to_dict("records")
    if hasattr(kind, "tolist"):
        return value.tolist()
    if isinstance(value, set | frozenset):  # their own order differs from run to run
        try:
            return sorted(value)
        except TypeError:
            return sorted(value, key=repr)
    if isinstance(value, Sequence | Set | ValuesView):
        return list(value)
    raise _not_a_value(value)


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "dtype") or not hasattr(value, "ndim"):
        raise _not_a_value(value)
    if value.ndim:
        if value.dtype.kind in "fMm" and value.dtype != "float64":
            return list(value)  # `tolist` would widen small floats, and turn some times into numbers
        return value.tolist()
    if value.dtype.kind in "Mm":
        text = str(value)
        return None if text == "NaT" else text
    if value.dtype.kind == "f":
        return float(str(value))  # through its text, since a float32 of 0.1 widens to 0.10000000149
    return value.item()


def _from_number(value: Any) -> Value:
    if isinstance(value, int):
        return int(value)
    if isinstance(value, complex):
        raise _not_a_value(value)
    if not isinstance(value, float) and JSON_NUMBER.fullmatch(str(value)):  # a Decimal keeps its zeros
        return spelled_number(str(value))
    if str(value).endswith("NaN"):
        return None
    return float(value)


def _not_a_value(value: Any) -> EvaldslError:
    return EvaldslError(
        f"a Python `{type(value).__name__}` cannot be used as a value",
        "use text, numbers, booleans, lists, dicts, dataclasses or pydantic models",
    )


def whole_characters(text: str) -> str:
    """Replace half a surrogate pair, as left by cutting an emoji in two, with U+FFFD. It cannot be stored or sent."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def spelled_number(text: str) -> Value:
    """Return the number for a JSON numeral."""
    if text.lstrip("-").isdigit():
        return _whole(text)
    return _real(text)


def _whole(text: str) -> int | Spelled:
    if text == "-0" or len(text) > _MAX_DIGITS:
        return Spelled(text)
    return int(text)


def _real(text: str) -> float:
    number = float(text)
    if repr(number) == text:
        return number
    return Spelled(text)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"`{name}` is not JSON")


def json_decoder(
    constant: Callable[[str], Value], record: Callable[[list[tuple[str, Value]]], Value] | None = None
) -> json.JSONDecoder:
    return json.JSONDecoder(parse_float=_real, parse_int=_whole, parse_constant=constant, object_pairs_hook=record)


_STRICT = json_decoder(_refuse_constant)


def parse_json(text: str) -> Value:
    """Parse strict JSON, with each number's spelling kept. Raises ValueError."""
    try:
        return checked_json(_STRICT.decode(whole_characters(text)), text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def structured(text: str) -> Value:
    """Return the record or the list that a text holds as JSON, or else the text."""
    if isinstance(text, ListCell) and isinstance(text.parsed, list):
        return text.parsed
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return parse_json(text)
    return text


def checked_json(value: Value, text: str) -> Value:
    """Hold a value parsed from `text` to the nesting limit, and rid it of lone surrogates. Most need no walk."""
    may_be_deep = len(text) > 2 * MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH
    if may_be_deep or ("\\u" in text and _ESCAPED_SURROGATE.search(text)):
        try:
            return from_python(value)
        except EvaldslError as error:
            raise ValueError(error.message) from None
    return value
