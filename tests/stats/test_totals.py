"""Ways of writing one figure with totals must agree, whatever fails, is left out or is repeated."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from evaldsl.stats import attach_change, compare, estimate
from evaldsl.stats.formula import Arithmetic, Column
from tests.stats.frames import FAILED, counts, frame, of, span

PER_ROW = Arithmetic("/", of("sum", "x"), of("count"))
AMOUNTS = st.lists(st.sampled_from([0.0, 2.0, 7.5, FAILED]), min_size=12, max_size=12)
TESTS = st.lists(st.booleans(), min_size=12, max_size=12)
REPEATS = st.sampled_from([None, 3])


@given(AMOUNTS, AMOUNTS, REPEATS)
def test_a_failed_row_is_no_zero_in_a_ratio(ours, theirs, repeats):
    after, before = frame(x=ours, repeats=repeats), frame(x=theirs, repeats=repeats)
    ratio, mean = estimate(PER_ROW, after), estimate(of("mean", "x"), after)
    assert (ratio.value, *counts(ratio)) == (approx(mean.value), *counts(mean))
    assert compare(PER_ROW, after, before).value == approx(compare(of("mean", "x"), after, before).value)


def test_a_row_that_one_part_cannot_pair_leaves_the_whole_change():
    def spent(oks):
        return frame(ok=oks, x=[2.0 if ok else None for ok in oks])

    each = Arithmetic("/", of("sum", "x"), of("count", "ok"))
    assert compare(each, spent([n >= 40 for n in range(100)]), spent([n < 90 for n in range(100)])).value == 0


@given(TESTS, TESTS, REPEATS)
def test_a_condition_a_slice_and_a_zero_give_one_sum(ours, theirs, repeats):
    def side(tests):
        amounts = [n + 2.0 for n in range(12)]
        zeroed = [amount * test for amount, test in zip(amounts, tests, strict=True)]
        return frame(x=amounts, test=tests, zeroed=zeroed, skipped=[cell or None for cell in zeroed], repeats=repeats)

    after, before = side([True, *ours[1:]]), side(theirs)
    sliced = estimate(of("sum", "x"), after, ["test"])
    attach_change(sliced, of("sum", "x"), after, before, ["test"])
    for formula in (of("sum", "x", where="test"), of("sum", "zeroed")):
        assert sliced.by["true"].value == approx(estimate(formula, after).value)
        assert sliced.by["true"].change.value == approx(compare(formula, after, before).value)
    assert sliced.by["true"].value == approx(estimate(of("sum", "skipped"), after).value)
    assert sum(part.value for part in sliced.by.values()) == approx(sliced.value)


@pytest.mark.parametrize("seed", range(5))
def test_a_count_has_one_interval_whether_its_test_is_a_condition_or_an_argument(seed):
    random = np.random.default_rng(seed)
    after, before = (frame(bad=random.random(200) < rate) for rate in (0.4, 0.02))
    as_where = compare(of("count", where="bad"), after, before)
    as_argument = compare(of("count", "bad"), after, before)
    assert span(as_where) == approx(span(as_argument))


def test_a_weighted_share_allows_for_a_heavy_row_that_fails():
    """Only 3 light rows of 100 fail. At a true rate of 0.95, a third of all samples have no heavy row that does."""
    weights = [10.0] * 20 + [1.0] * 80
    rows = frame(x=[*weights[:-3], 0.0, 0.0, 0.0], weight=weights)
    assert estimate(Arithmetic("/", of("sum", "x"), of("sum", "weight")), rows).low < 0.95


def test_zeros_on_a_wide_scale_are_no_share():
    zeros = frame(x=[0] * 100)
    assert compare(of("mean", Column("x", "number", 0, 100)), zeros, zeros).high > 2


@given(TESTS, TESTS, TESTS)
def test_a_ratio_of_totals_changes_alike_by_a_slice_and_by_a_condition(ours, theirs, rights):
    after, before = (frame(test=[True, *tests], right=[True, *rights]) for tests in (ours, theirs))
    by_slice, by_condition = (
        Arithmetic("/", of("count", "right", where=where), of("count", where=where)) for where in (None, "test")
    )
    sliced = estimate(by_slice, after, ["test"])
    attach_change(sliced, by_slice, after, before, ["test"])
    assert sliced.by["true"].change.value == approx(compare(by_condition, after, before).value)


def test_a_note_says_when_only_some_parts_skip_a_row():
    assert "different rows" in estimate(PER_ROW, frame(x=[1.0, 2.0, None] * 5)).note
