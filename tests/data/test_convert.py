import dataclasses
import datetime
import enum
import json
from collections import namedtuple
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Spelled, to_json
from evaldsl.data import from_python, parse_json


class Tone(enum.StrEnum):
    WARM = "warm"


@dataclasses.dataclass
class Answer:
    tone: Tone
    sources: tuple


class Reply(pydantic.BaseModel):
    day: datetime.date


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Answer(Tone.WARM, (1, {10, 9})), '{"tone": "warm", "sources": [1, [9, 10]]}'),
        (Reply(day="2024-03-05"), '{"day": "2024-03-05"}'),
        (namedtuple("Pair", "a b")(1, b"x"), '{"a": 1, "b": "x"}'),
        ({1: Decimal("1.10"), Tone.WARM: Fraction(1, 2)}, '{"1": 1.10, "warm": 0.5}'),
        ([np.int64(3), np.float32(0.1), np.bool_(True), np.str_("a")], '[3, 0.1, true, "a"]'),
        (np.array([[0.1, np.nan]], "float32"), "[[0.1, null]]"),
        ([np.datetime64("2024-03-05"), pd.Timestamp("2024-03-05 14:07")], '["2024-03-05", "2024-03-05T14:07:00"]'),
        (pd.DataFrame({"a": [1, 2]}), '[{"a": 1}, {"a": 2}]'),
        ("cut \ud83d", '"cut �"'),
    ],
    ids=lambda case: type(case).__name__,
)
def test_python_objects_become_plain_values(value, text):
    assert to_json(from_python(value)) == text
    assert from_python(value) == json.loads(text)


def test_every_kind_of_blank_is_none():
    blanks = [float("nan"), np.nan, np.float32("nan"), pd.NaT, pd.NA, np.datetime64("NaT", "s"), Decimal("NaN")]
    assert from_python(blanks) == [None] * 7


def test_what_cannot_be_a_value_is_refused():
    loop = []
    loop.append(loop)
    for value in (loop, object(), Answer, 1j, b"\xff", {1: "a", "1": "b"}, 10**5000, iter([])):
        with pytest.raises(EvaldslError):
            from_python(value)


def test_only_numbers_that_python_would_respell_carry_their_text():
    assert [type(number) for number in parse_json("[1, 1.5, 1.50, 1e3]")] == [int, float, Spelled, Spelled]


@given(st.from_regex(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?", fullmatch=True))
def test_any_number_keeps_its_spelling(text):
    assert to_json(parse_json(text)) == text


@pytest.mark.parametrize("text", ["", "NaN", "[1,]", "{'a': 1}", "1 2", "[" * 101 + "]" * 101, "[" * 10**5], ids=len)
def test_what_is_not_strict_json_is_a_value_error(text):
    with pytest.raises(ValueError):
        parse_json(text)


def test_nesting_up_to_the_limit_is_read():
    text = "[" * 100 + "]" * 100
    assert to_json(from_python(parse_json(text))) == text
