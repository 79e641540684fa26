from decimal import ROUND_HALF_UP, Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaldsl.core.values import Unscored, to_text
from tests.support.functions import call


@given(st.integers(-(10**6), 10**6), st.integers(-2, 3))
def test_round_takes_halves_away_from_zero(number, digits):
    written = Decimal(number * 5).scaleb(-digits - 1)
    assert call("round", float(written), digits) == float(written.quantize(Decimal(1).scaleb(-digits), ROUND_HALF_UP))


@pytest.mark.parametrize(("number", "text"), [(2.5, "3"), (-0.4, "0"), (0.49999999999999994, "0"), ("1,234.5", "1235")])
def test_round_gives_a_whole_number(number, text):
    assert to_text(call("round", number)) == text


@pytest.mark.parametrize("arguments", [(1, 0.5), (1, 10**9), (float("inf"), 0), ("many", 0)])
def test_what_cannot_be_rounded_is_unscored(arguments):
    assert isinstance(call("round", *arguments), Unscored)
