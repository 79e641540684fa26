"""Confidence sequences hold at every look at once."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaldsl.stats import compare, estimate
from evaldsl.stats.formula import Aggregate, Column, Frame, Stopping

MEAN = Aggregate("mean", (Column("x", "number", 0, 1),))


def stopped(values, clusters=None, largest=1):
    return Frame(list(map(str, range(len(values)))), None, clusters, {"x": values}, Stopping(True, largest))


def test_the_interval_of_a_run_of_successes_is_where_the_capital_reaches_80():
    low = estimate(MEAN, stopped([1] * 30)).low
    fractions = [((place + 0.5) / 20) ** 1.5 for place in range(20)]
    assert sum((1 + bet * (1 / low - 1)) ** 30 for bet in fractions) / 20 == pytest.approx(2 / 0.025)


@pytest.mark.parametrize("rate", [0.05, 0.5])
def test_few_sequences_ever_miss_the_mean(rate):
    missed = 0
    for seed in range(60):
        draw = random.Random(seed)
        values = [draw.random() < rate for _ in range(200)]
        figures = (estimate(MEAN, stopped(values[:rows])) for rows in range(10, 201, 10))
        missed += any(not found.low <= rate <= found.high for found in figures)
    assert missed <= 3


def test_large_clusters_weigh_as_their_rows_do():
    sizes = [9, 1] * 300
    values = [size == 9 for size in sizes for _ in range(size)]
    figure = estimate(MEAN, stopped(values, [str(name) for name, size in enumerate(sizes) for _ in range(size)], 9))
    assert 0.8 < figure.low < 0.9 < figure.high


@given(st.lists(st.tuples(st.floats(0, 1), st.sampled_from([0, 0.1, 1])), min_size=1, max_size=60))
def test_an_interval_holds_its_value_and_agrees_with_its_p(pairs):
    change = compare(MEAN, *(stopped(list(side)) for side in zip(*pairs, strict=True)))
    assert -1 <= change.low <= change.value <= change.high <= 1
    assert (change.p < 0.05) == (change.low > 0 or change.high < 0)
