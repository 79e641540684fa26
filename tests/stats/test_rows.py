"""What counts as a row: failures, blanks, repeats, filters and slices."""

import math
from dataclasses import asdict, replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from evaldsl.stats import attach_change, estimate
from evaldsl.stats.catalog import AGGREGATES
from evaldsl.stats.formula import Arithmetic, Column
from tests.stats.frames import FAILED, called, counts, figure, frame, of, span


def test_failures_are_counted_and_never_scored():
    found = figure("mean", [True] * 4 + [FAILED] * 6)
    assert (found.value, *counts(found)) == (1, 4, 6, 0)
    nothing = figure("mean", [FAILED] * 3)
    assert (nothing.value, nothing.unscored, nothing.note) == (None, 3, "no row is scored")


def test_blank_labels_are_skipped():
    found = figure("mean", [True] * 45 + [False] * 15 + [None] * 740)
    assert (found.value, *counts(found)) == (0.75, 60, 0, 740)


def test_a_failed_repeat_leaves_its_row_unscored_and_a_skipped_one_does_not():
    found = estimate(of("mean", "x"), frame(repeats=2, x=[True, FAILED, True, False, None, False, None, None]))
    assert (found.value, *counts(found)) == (0.25, 2, 1, 1)


def test_where_leaves_rows_out_uncounted_unless_it_fails():
    rows = frame(x=[True, False, FAILED, True, None], w=[True, False, False, FAILED, False])
    assert counts(estimate(of("mean", "x", where="w"), rows)) == (1, 1, 0)


def test_counting_by_where_or_by_test_is_the_same_under_repeats():
    rows = frame(repeats=2, x=[True, False, True, True, False, False])
    assert estimate(of("count", where="x"), rows).value == estimate(of("count", "x"), rows).value == 1.5


def test_extremes_and_percentiles_are_those_of_single_repeats():
    """A third of the calls are slow, though no row is on average."""
    slow, even = frame(repeats=3, x=[1.0, 1.0, 10.0] * 40), frame(repeats=3, x=[3.0, 4.0, 4.0] * 40)
    formulas = of("min", "x"), of("median", "x"), of("percentile", "x", rank=90), of("max", "x"), of("stdev", "x")
    figures = [estimate(formula, slow) for formula in formulas]
    assert [found.value for found in figures] == approx([1, 1, 10, 10, np.std([1, 1, 10] * 40, ddof=1)])
    assert {found.n for found in figures} == {40}
    attach_change(figures[3], of("max", "x"), slow, even)
    assert (figures[3].change.value, figures[3].change.n, figures[3].change.rose) == (6, 40, 40)


@pytest.mark.parametrize(("kind", "lowest"), [("truth", 0.5), ("number", 0), ("open", 0)])
def test_only_declared_truth_values_have_a_pass_rate_in_each_row(kind, lowest):
    assert estimate(of("min", Column("x", kind)), frame(repeats=2, x=[1, 0, 1, 1])).value == lowest


@pytest.mark.parametrize("repeats", [None, 2])
def test_a_number_is_counted_once_unless_it_is_zero(repeats):
    rows, none = frame(repeats=repeats, x=[5, 0, 0.25, -2]), frame(repeats=repeats, x=[0] * 4)
    found = estimate(of("count", "x"), rows)
    attach_change(found, of("count", "x"), rows, none)
    assert found.value == found.change.value == estimate(of("count", where="x"), rows).value == 3 / (repeats or 1)


def test_a_slice_of_ones_is_no_share_if_other_rows_have_more():
    found = estimate(of("mean", "x"), frame(x=[1] * 20 + [2] * 20, s=["a"] * 20 + ["b"] * 20), ["s"])
    assert span(found.by["a"]) == span(found.by["b"]) == (None, None)


def test_a_derived_metric_counts_a_failure_in_any_part():
    rows = frame(a=[1.0, FAILED, None, None, 3.0], b=[1.0, 2.0, 6.0, None, 3.0])
    found = estimate(Arithmetic("+", of("mean", "a"), of("mean", "b")), rows)
    assert (found.value, *counts(found)) == (approx(2 + 10 / 3), 3, 1, 1)


@given(st.lists(st.sampled_from([0, 1, 1, 1 / 3]), min_size=5, max_size=5), st.integers(1, 5))
def test_pass_at_k_averages_over_every_choice_of_tries(tries, k):
    choices = list(combinations(tries, k))
    for rows in (frame(x=tries, repeats=5), frame(x=tries, clusters="aaaaa")):
        assert estimate(of("pass_all", "x", k=k), rows).value == approx(np.mean([math.prod(c) for c in choices]))
        none = np.mean([math.prod(1 - each for each in choice) for choice in choices])
        assert estimate(of("pass_any", "x", k=k), rows).value == approx(1 - none)


def test_pass_at_k_is_undefined_for_a_task_without_k_scored_tries():
    cells = [True, FAILED, FAILED, False, False, False]
    by_repeat = estimate(of("pass_any", "x", k=3), frame(x=cells, repeats=3))
    assert (by_repeat.value, *counts(by_repeat)) == (0, 1, 1, 0)
    by_cluster = estimate(of("pass_any", "x", k=3), frame(x=cells, clusters="aaabbb"))
    assert (by_cluster.value, *counts(by_cluster)) == (0, 3, 2, 1)
    assert figure("pass_any", [True, False], k=2).note == "no task has 2 scored tries"


def test_slices_sort_naturally_and_leave_out_failed_names():
    names = ["v10", None, "V2", FAILED, "v10", "gone"]
    rows = frame(x=[True, True, False, True, False, True], s=names, w=[name != "gone" for name in names])
    found = estimate(of("mean", "x", where="w"), rows, ["s"])
    assert [(name, part.value, part.n) for name, part in found.by.items()] == [
        ("V2", 0, 1),
        ("v10", 0.5, 2),
        ("(none)", 1, 1),
    ]
    assert found.n == 5
    assert "in no slice" in found.note


def test_slices_by_several_columns():
    rows = frame(x=[1, 2, 3, 4], a=["0.5", "-1", "0.25", "0.25"], b=["p", "p", "q", "p"])
    assert list(estimate(of("sum", "x"), rows, ["a", "b"]).by) == ["-1 / p", "0.25 / p", "0.25 / q", "0.5 / p"]


def everything(found):
    return [found, *found.by.values()]


@pytest.mark.parametrize("name", AGGREGATES)
def test_identical_repeats_and_the_order_of_rows_change_nothing(name):
    cells = np.random.default_rng(3).random((3, 30)) < 0.6
    formula = called(name)
    formula = replace(formula, columns=tuple(replace(column, kind="truth") for column in formula.columns))
    once = estimate(formula, frame(a=cells[0], b=cells[1], c=cells[2]))
    repeated = frame(repeats=20, **dict(zip("abc", cells.repeat(20, axis=1), strict=True)))
    backwards = frame(keys=map(str, range(29, -1, -1)), **dict(zip("abc", cells[:, ::-1], strict=True)))
    for other in (repeated, backwards):
        for ours, theirs in zip(everything(once), everything(estimate(formula, other)), strict=True):
            assert (theirs.value, *span(theirs), theirs.n) == approx((ours.value, *span(ours), ours.n))
    assert once.n == 30


CELLS = st.sampled_from([True, False, True, False, 0.5, None, FAILED])
TABLES = st.sampled_from([0, 2, 4, 12]).flatmap(
    lambda rows: st.lists(st.lists(CELLS, min_size=rows, max_size=rows), min_size=6, max_size=6)
)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", AGGREGATES)
@given(TABLES, st.sampled_from([None, 2]), st.booleans(), st.booleans())
def test_any_small_table_gives_plain_ordered_figures(name, columns, repeats, clustered, derived):
    clusters = [entry // 4 for entry in range(len(columns[0]))] if clustered else None
    ours, theirs = (frame(None, repeats, clusters, **dict(zip("abc", columns[i:], strict=False))) for i in (0, 3))
    formula = Arithmetic("+", called(name), of("mean", "c")) if derived else called(name)
    found = estimate(formula, ours)
    attach_change(found, formula, ours, theirs)
    assert sum(counts(found)) == len(set(ours.keys))
    for each in (*everything(found), *(part.change for part in everything(found))):
        numbers = [value for value in asdict(each).values() if not isinstance(value, str | dict | None)]
        assert all(type(number) in (int, float) and math.isfinite(number) for number in numbers)
        assert each.value is not None or each.note or found.by
        if each.low is not None and each.high is not None:
            assert each.low <= each.value <= each.high
            assert each.low < each.high or each.method == "order statistics"
