import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from evaldsl.stats import estimate
from evaldsl.stats.formula import Arithmetic, Column
from evaldsl.stats.inference.distributions import binomial_cdf, t_critical, t_p_value
from tests.stats.frames import STARS, figure, frame, of, span

NUMBERS = st.lists(st.integers(-50, 50).map(lambda n: n / 4), min_size=2, max_size=60)


@pytest.mark.parametrize("degrees", [1, 2, 3, 9, 49, 1000, 999_999])
def test_t_distribution_matches_scipy(degrees):
    assert t_critical(degrees) == approx(stats.t.ppf(0.975, degrees), rel=1e-7)
    for t in (0, 0.3, 2, -7, 30):
        assert t_p_value(t, degrees) == approx(2 * stats.t.sf(abs(t), degrees), rel=1e-6)


@given(st.integers(1, 10**6), st.floats(0, 1), st.floats(-4, 4))
def test_binomial_tail_matches_scipy(n, p, deviations):
    k = round(n * p + deviations * (n * p * (1 - p)) ** 0.5)
    assert binomial_cdf(k, n, p) == approx(stats.binom.cdf(k, n, p), abs=1e-7)


def test_seven_of_ten():
    found = figure("mean", [True] * 7 + [False] * 3)
    assert (found.value, found.method, found.n) == (0.7, "wilson", 10)
    assert span(found) == approx((0.3968, 0.8922), abs=5e-5)


@given(st.lists(st.booleans(), min_size=2, max_size=80))
def test_wilson_matches_statsmodels(hits):
    assert span(figure("mean", hits)) == approx(proportion_confint(sum(hits), len(hits), method="wilson"))


def test_the_declared_kind_chooses_the_method():
    ones = frame(x=[1, 0, 1, 1])
    assert estimate(of("mean", "x"), ones).method == "wilson"
    assert estimate(of("mean", Column("x", "number", 0, 5)), ones).high > 1
    assert estimate(of("mean", Column("x", "truth")), ones).method == "wilson"
    assert estimate(of("mean", Column("x", "number", 0)), frame(x=[1, 0, 1, 2])).method == "t"


@given(NUMBERS.filter(lambda values: len(set(values)) > 1 and max(map(abs, values)) > 1))
def test_t_interval_matches_scipy(values):
    assert span(figure("mean", values)) == approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()), abs=1e-8)


def test_t_interval_is_cut_to_a_declared_end():
    assert estimate(of("mean", Column("x", "number", 0)), frame(x=[0.1, 0.1, 0.1, 9])).low == 0


def test_the_mean_of_equal_clusters_matches_statsmodels():
    random = np.random.default_rng(0)
    clusters = np.arange(120) % 15
    values = random.normal(size=120) + random.normal(size=15)[clusters]
    fit = sm.OLS(values, np.ones(120)).fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)
    found = estimate(of("mean", "x"), frame(x=values, clusters=clusters))
    assert (found.method, found.n) == ("clustered t", 120)
    assert span(found) == approx(tuple(fit.conf_int()[0]))


def test_a_clustered_share_near_one_reaches_further_towards_the_middle():
    found = estimate(of("mean", "x"), frame(x=[False] * 2 + [True] * 38, clusters=np.arange(40) // 2))
    assert found.method == "clustered wilson"
    assert span(found) == approx(proportion_confint(19, 20, method="wilson"))


@given(NUMBERS, st.sampled_from([5, 25, 50, 90, 95]))
def test_percentile_matches_numpy_and_scipy(values, rank):
    found = figure("percentile", values, rank=rank)
    expected = stats.quantile_test(values, p=rank / 100).confidence_interval()
    assert found.value == approx(np.percentile(values, rank))
    assert span(found) == tuple(None if np.isnan(end) else end for end in expected)


@pytest.mark.parametrize(("rank", "value"), [(0, 1), (100, 9)])
def test_the_outermost_percentiles(rank, value):
    found = figure("percentile", [4, 1, 9], rank=rank)
    assert found.value == value
    assert None in span(found)


def test_copies_within_a_cluster_do_not_narrow_a_median():
    values = np.random.default_rng(0).normal(size=40)
    alone = figure("median", values)
    copied = estimate(of("median", "x"), frame(x=values.repeat(10), clusters=np.arange(400) // 10))
    assert copied.low <= alone.low < alone.high <= copied.high


@given(NUMBERS)
def test_totals_extremes_and_spread(values):
    for function, expected in {"sum": sum(values), "min": min(values), "max": max(values)}.items():
        found = figure(function, values)
        assert (found.value, found.low, found.high) == (expected, None, None)
    assert figure("stdev", values).value == approx(np.std(values, ddof=1))


def test_count():
    rows = frame(x=[True, False, True, None], never=[False] * 4)
    assert estimate(of("count", "x"), rows).value == 2
    assert estimate(of("count"), rows).value == 4
    assert estimate(of("count", where="never"), rows).value == 0
    assert estimate(Arithmetic("*", of("count"), 2.0), rows).method is None


def test_a_sum_of_unknown_values_is_unknown():
    assert figure("sum", [None, None]).value is None


@pytest.mark.parametrize("function", ["mean", "median", "stdev"])
def test_one_row_or_cluster_has_no_interval(function):
    for rows in (frame(x=[3.0]), frame(x=[3.0, 4.0], clusters="aa")):
        found = estimate(of(function, "x"), rows)
        assert span(found) == (None, None)
        assert "more than one" in found.note


def test_equal_values_never_give_a_zero_width():
    unbounded = figure("mean", [0.1] * 3)
    assert (unbounded.value, *span(unbounded)) == (0.1, None, None)
    assert "do not vary" in unbounded.note
    on_a_scale = estimate(of("mean", STARS), frame(x=[5] * 20))
    assert span(on_a_scale) == approx((1 + 4 * proportion_confint(20, 20, method="wilson")[0], 5))
    assert span(figure("stdev", [2.0] * 9)) == (None, None)


def test_one_slip_among_top_marks_does_not_raise_the_lower_end():
    perfect, slipped = (estimate(of("mean", STARS), frame(x=[5] * 19 + [last])) for last in (5, 4))
    assert slipped.low < perfect.low


def test_what_is_not_a_finite_number_is_unscored():
    found = figure("median", [float("nan"), 1.0, float("inf"), 2, -float("inf"), None])
    assert (found.value, found.n, found.unscored) == (1.5, 2, 3)


def test_rescaling_keeps_the_exact_interval():
    errors = Arithmetic("*", 100.0, Arithmetic("-", 1.0, of("mean", "x")))
    found = estimate(errors, frame(x=[True] * 7 + [False] * 3))
    assert (found.value, *span(found)) == approx((30, 10.78, 60.32), abs=5e-3)
    assert found.method == "wilson"


def test_zero_is_a_weight_and_no_divisor():
    rows = frame(a=[True, False], b=[False, False])
    assert estimate(Arithmetic("*", 0.0, of("mean", "a")), rows).value == 0
    undefined = estimate(Arithmetic("/", of("mean", "a"), of("mean", "b")), rows)
    assert (undefined.value, undefined.note) == (None, "the metric divides by zero")


@pytest.mark.parametrize("function", ["mean", "sum", "stdev"])
@pytest.mark.parametrize("values", [[1e308, 1.7e308], [10**400, 1]])
def test_numbers_beyond_range_are_undefined(function, values):
    found = figure(function, values)
    assert found.value is None
    assert found.note
