"""The resampled figures, against scipy, statsmodels and scikit-learn."""

import math
from itertools import permutations

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from sklearn import metrics

from evaldsl.stats import attach_change, compare, estimate
from evaldsl.stats.formula import Arithmetic, Column
from tests.stats.frames import FAILED, STARS, counts, figure, frame, of, span

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn", "ignore::scipy.stats.ConstantInputWarning")
quick = settings(max_examples=20)


def paired(first, second):
    return st.lists(st.tuples(first, second), min_size=2, max_size=40).map(
        lambda rows: [*map(list, zip(*rows, strict=True))]
    )


def agrees(found, expected):
    return found.value is None and found.note if math.isnan(expected) else found.value == approx(expected, abs=1e-9)


@quick
@given(paired(st.booleans(), st.booleans()), paired(st.sampled_from("abcd"), st.sampled_from("abc")))
@pytest.mark.parametrize("name", ["precision", "recall", "f1"])
def test_classifiers(name, truths, labels):
    score = getattr(metrics, f"{name}_score")
    assert agrees(figure(name, *truths), score(*truths[::-1], zero_division=np.nan))
    assert agrees(figure(name, *labels, average="macro"), score(*labels[::-1], average="macro", zero_division=0))
    one = score(*labels[::-1], labels=["b"], average=None, zero_division=np.nan)[0]
    assert agrees(figure(name, *labels, positive="b"), one)


def test_labels_are_read_as_the_language_reads_cells():
    assert figure("f1", [True, False, 1.0], ["Pass", "fail", "1"]).value == 1
    assert "`positive:`" in figure("f1", ["cat", "dog"], ["cat", "cat"]).note
    assert "never agree" in figure("kappa", [1, 0], ["good", "bad"]).note
    assert "needs numbers" in figure("kappa", ["a", "b"], ["a", "b"], weights="linear").note
    assert "not a list" in figure("kappa", [[1], [2]], [1, 2]).note


@quick
@given(paired(st.integers(0, 60), st.booleans()))
def test_auc(columns):
    expected = metrics.roc_auc_score(columns[1], columns[0]) if len(set(columns[1])) == 2 else math.nan
    assert agrees(figure("auc", *columns), expected)


@quick
@given(paired(st.sampled_from([1, 2, 5]), st.sampled_from([1, 4, 5])))
@pytest.mark.parametrize("weights", [None, "linear", "quadratic"])
def test_kappa_counts_unused_points(weights, columns):
    found = estimate(of("kappa", STARS, "y", weights=weights), frame(x=columns[0], y=columns[1]))
    assert agrees(found, metrics.cohen_kappa_score(*columns, labels=STARS.points, weights=weights))


@quick
@given(paired(st.integers(0, 40), st.integers(0, 3) | st.integers(-40, 40)))
@pytest.mark.parametrize(
    ("name", "reference"), [("pearson", stats.pearsonr), ("spearman", stats.spearmanr), ("kendall", stats.kendalltau)]
)
def test_correlations(name, reference, columns):
    assert agrees(figure(name, *columns), reference(*columns).statistic)


def alpha_by_definition(rows, level):
    rows = [given for row in rows if len(given := [rating for rating in row if rating is not None]) > 1]
    pooled = [rating for row in rows for rating in row]
    rank = dict(zip(pooled, stats.rankdata(pooled), strict=True))

    def distance(a, b):
        return {"nominal": a != b, "ordinal": (rank[a] - rank[b]) ** 2, "interval": (a - b) ** 2}[level]

    observed = sum(distance(*pair) / (len(row) - 1) for row in rows for pair in permutations(row, 2))
    expected = sum(distance(*pair) for pair in permutations(pooled, 2))
    return 1 - (len(pooled) - 1) * observed / expected if expected else math.nan


@quick
@given(st.lists(st.tuples(*[st.sampled_from([1, 2, 3, 7, None])] * 3), min_size=1, max_size=12))
@pytest.mark.parametrize("level", ["nominal", "ordinal", "interval"])
def test_alpha_with_gaps(level, rows):
    assert agrees(figure("alpha", *zip(*rows, strict=True), level=level), alpha_by_definition(rows, level))


@pytest.mark.parametrize("name", ["precision", "f1", "auc", "kappa", "alpha", "pearson", "spearman", "kendall"])
def test_perfect_agreement_on_few_rows_is_not_certain(name):
    found = figure(name, *[[True, False] * 10] * 2)
    assert (found.value, found.high) == approx((1, 1))
    assert 0.4 < found.low < 0.99


@pytest.mark.parametrize(
    ("formula", "statistic"),
    [
        (Arithmetic("/", of("mean", "a"), of("mean", "b")), lambda a, b, axis: a.mean(axis) / b.mean(axis)),
        (Arithmetic("-", of("median", "a"), of("mean", "b")), lambda a, b, axis: np.median(a, axis) - b.mean(axis)),
        (Arithmetic("/", of("sum", "a"), of("count")), lambda a, b, axis: a.mean(axis)),
        (of("pearson", "a", "b"), lambda a, b, axis: stats.pearsonr(a, b, axis=axis).statistic),
    ],
)
@pytest.mark.parametrize("rows", [500, 3000])
def test_bootstrap_matches_scipy_with_and_without_batches(formula, statistic, rows):
    random = np.random.default_rng(rows)
    a = random.normal(5, 1, rows)
    b = a + random.normal(2, 1, rows)
    low, high = stats.bootstrap(
        (a, b), statistic, paired=True, method="percentile", n_resamples=1500, random_state=0
    ).confidence_interval
    found = estimate(formula, frame(a=a, b=b))
    assert (found.value, found.method) == (approx(statistic(a, b, 0)), "bootstrap")
    assert span(found) == approx((low, high), abs=0.1 * (high - low))


def test_the_bootstrap_draws_whole_clusters():
    a, b = np.random.default_rng(0).normal(size=(2, 40))
    formula = Arithmetic("+", of("mean", "a"), of("mean", "b"))
    copied = frame(a=a.repeat(10), b=b.repeat(10), clusters=np.arange(400) // 10)
    assert span(estimate(formula, copied)) == approx(span(estimate(formula, frame(a=a, b=b))))


def test_a_formula_with_an_extreme_has_no_interval():
    found = estimate(Arithmetic("*", of("max", "a"), of("f1", "a", "a")), frame(a=[True, False]))
    assert (found.value, *span(found)) == (1, None, None)


def games(rows, seed=0):
    random = np.random.default_rng(seed)
    first = random.integers(4, size=rows)
    second = (first + random.integers(1, 4, size=rows)) % 4
    win = np.where(random.random(rows) < 0.2, 0.5, random.random(rows) < 1 / (1 + np.exp((second - first) / 2)))
    return win, first, second


def test_strength_matches_logistic_regression():
    win, first, second = games(600)
    fit = sm.GLM(win, (np.eye(4)[first] - np.eye(4)[second])[:, 1:], sm.families.Binomial()).fit(cov_type="HC0")
    centring = (np.eye(4) - 1 / 4)[:, 1:]
    errors = np.sqrt(np.diag(centring @ fit.cov_params() @ centring.T))
    found = figure("strength", win, first, second)
    assert (found.value, found.n, list(found.by)) == (None, 600, ["0", "1", "2", "3"])
    assert [each.value for each in found.by.values()] == approx(centring @ fit.params, abs=1e-6)
    assert [each.high - each.low for each in found.by.values()] == approx(2 * 1.96 * errors, rel=0.1)
    assert found.by["0"].n == ((first == 0) | (second == 0)).sum()
    assert found.by["0"].note is None


def test_strength_says_when_it_needs_a_prior():
    found = figure("strength", [1] * 9 + [FAILED], ["a"] * 10, ["b"] * 10)
    assert 0 < found.by["a"].value == approx(-found.by["b"].value)
    assert "prior" in found.by["a"].note
    assert counts(found.by["b"]) == (9, 1, 0)


def test_strength_has_slices_and_changes():
    win, first, second = games(800)
    ours, theirs = (frame(w=side, a=first, b=second, s=["x", "y"] * 400) for side in (win, 1 - win))
    formula = of("strength", Column("w", "number", 0, 1), "a", "b")
    found = estimate(formula, ours, ["s"])
    attach_change(found, formula, ours, theirs, ["s"])
    for name in ("3", "x / 3"):
        assert found.by[name].change.value == approx(2 * found.by[name].value)
        assert found.by[name].change.direction == "higher"


def test_a_users_function_gets_scored_columns_and_options():
    calls = []

    def longest(texts, weights, scale):
        calls.append((texts[:], weights[:]))
        texts.clear()
        return np.float32(scale * np.mean(weights))

    rows = frame(a=["x", None, ["y"], "z", "w"], b=[1, 2, 3, FAILED, 8])
    found = estimate(of("own.py:f", "a", "b", scale=2), rows, functions={"own.py:f": longest})
    assert calls[0] == (["x", ["y"], "w"], [1, 3, 8])
    assert (found.value, type(found.value), found.method, *counts(found)) == (8, float, "bootstrap", 3, 1, 1)
    assert len(calls) == 1001


@pytest.mark.parametrize(("rows", "calls"), [(400, 1001), (20_000, 51)])
def test_a_users_mean_has_about_the_t_interval_from_a_bounded_number_of_calls(rows, calls):
    values, sizes = np.random.default_rng(0).normal(size=rows), []
    functions = {"own": lambda cells: sizes.append(len(cells)) or sum(cells) / len(cells)}
    exact = figure("mean", values)
    found = estimate(of("own", "x"), frame(x=values), functions=functions)
    assert span(found) == approx(span(exact), abs=0.15 * (exact.high - exact.low))
    assert len(sizes) == calls
    assert compare(of("own", "x"), frame(x=values * 2 + 1), frame(x=values), functions=functions).direction == "higher"


@pytest.mark.parametrize(
    ("function", "note"),
    [
        (lambda cells: cells[9], "`own` raised IndexError: list index out of range"),
        (lambda cells: "3", "`own` returned str, not a number"),
        (lambda cells: math.nan, "`own` returned nan, not a finite number"),
    ],
)
def test_a_users_function_that_fails_leaves_the_figure_undefined(function, note):
    found = estimate(of("own", "x"), frame(x=[1, 2]), functions={"own": function})
    assert (found.value, found.note) == (None, note)
