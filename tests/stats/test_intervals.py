"""Intervals of bounded scores and of unequal clusters, and the one-sided tests that are read from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter
from pytest import approx
from scipy import optimize, stats
from statsmodels.stats.proportion import proportion_confint

from evaldsl.core.values import Point, Scale
from evaldsl.stats import compare, estimate
from evaldsl.stats.calibration.judges import calibrate
from evaldsl.stats.comparison import p_beyond, p_within
from evaldsl.stats.figures import Change
from evaldsl.stats.formula import Arithmetic, Column, Stopping
from evaldsl.stats.inference.distributions import Z
from tests.stats.frames import STARS, frame, of, span

FRACTION = Column("x", "number", 0, 1)
SCORE, MEAN = of("mean", FRACTION), of("mean", "x")
SQUARE = Arithmetic("*", SCORE, SCORE)
ONE_LARGE = np.array([0] * 100 + [1 + row // 2 for row in range(98)])
SCORES = st.integers(0, 100).map(lambda points: points / 100)


def near_top(random, rows, zeros=0.0):
    """Scores with a mean of 0.9, of which a share are then set to 0."""
    scores = random.uniform(0.85, 0.95, rows)
    return np.where(random.random(rows) >= zeros, scores, 0.0)


def coverage(results, truth):
    return np.mean([found.low <= truth <= found.high for found in results])


def by_cluster(random, clusters):
    """Normal values with a mean of 0, half of whose variance is shared within a cluster."""
    return random.normal(size=clusters.max() + 1)[clusters] + random.normal(size=len(clusters))


def test_the_ends_are_the_extreme_means_that_the_chi_squared_test_accepts():
    counts, points = np.array([0, 2, 5, 13, 0]), np.array([1, 2, 3, 4, 5])

    def room(shares):
        return Z**2 - ((counts - 20 * shares) ** 2 / (20 * shares)).sum()

    def extreme(sign):
        rules = [{"type": "ineq", "fun": room}, {"type": "eq", "fun": lambda shares: shares.sum() - 1}]
        start, bounds = (counts + 0.1) / 20.5, [(1e-9, 1)] * 5
        return (
            sign * optimize.minimize(lambda shares: sign * shares @ points, start, bounds=bounds, constraints=rules).fun
        )

    found = estimate(of("mean", STARS), frame(x=points.repeat(counts)))
    assert span(found) == approx((extreme(1), extreme(-1)), abs=1e-4)


@given(st.lists(st.booleans(), min_size=2, max_size=60))
def test_scores_at_the_two_ends_get_wilsons_interval(tops):
    found = estimate(of("mean", STARS), frame(x=[5 if top else 1 for top in tops]))
    low, high = proportion_confint(sum(tops), len(tops), method="wilson")
    assert span(found) == approx((1 + 4 * low, 1 + 4 * high))


@given(st.lists(st.tuples(SCORES, SCORES), min_size=4, max_size=40), st.booleans())
def test_a_target_that_is_worse_on_every_row_has_no_higher_end(pairs, clustered):
    pairs = pairs[: len(pairs) // 2 * 2]
    clusters = np.arange(len(pairs)) // 2 if clustered else None
    worse, better = (estimate(SCORE, frame(x=[*map(pick, pairs)], clusters=clusters)) for pick in (min, max))
    assert worse.low <= better.low + 1e-6
    assert worse.high <= better.high + 1e-6


@pytest.mark.parametrize("column", [FRACTION, Column("x"), Column("x", "share"), Column("x", "number", 0)])
def test_one_slip_lowers_the_interval_however_the_score_is_declared(column):
    perfect, slipped = ([0] + [1] * 28 + [last] for last in (1, 0.9))
    lows = [estimate(of("mean", column), frame(x=values)).low for values in (perfect, slipped)]
    assert lows == approx([0.8333, 0.8302], abs=2e-4)


@pytest.mark.parametrize(
    ("column", "values"), [(Column("x"), [0.002, 0.003, 0.004]), (Column("x", "number", 0), [0.6, 0.7, 0.8])]
)
def test_small_costs_and_times_are_not_taken_for_scores(column, values):
    assert estimate(of("mean", column), frame(x=values)).method == "t"


def test_many_rows_give_the_width_of_the_t_interval():
    values = np.random.default_rng(0).beta(4, 2, 2000)
    assert span(estimate(SCORE, frame(x=values))) == approx(
        stats.ttest_1samp(values, 0).confidence_interval(), abs=5e-4
    )


def test_repeats_and_equal_clusters_count_as_their_means():
    values = np.random.default_rng(0).random(60)
    expected = span(estimate(SCORE, frame(x=values.reshape(20, 3).mean(1))))
    assert span(estimate(SCORE, frame(x=values, repeats=3))) == approx(expected)
    assert span(estimate(SCORE, frame(x=values, clusters=np.arange(60) // 3))) == approx(expected)


def test_calibration_gives_likelihoods_the_interval_of_a_run():
    likelihoods = np.random.default_rng(0).beta(5, 1, 40).tolist()
    scale = Scale("pass_fail", "labels", 0, 1, (Point("fail", 0), Point("pass", 1)))
    in_a_run = estimate(of("mean", Column("x", "number", 0, 1, (0, 1))), frame(x=likelihoods))
    assert calibrate(likelihoods, [1, 0] * 20, scale).judge_mean == in_a_run


@pytest.mark.parametrize(("formula", "truth"), [(SCORE, 0.864), (MEAN, 0.864), (SQUARE, 0.864**2)])
def test_a_figure_allows_for_rare_zeros(formula, truth):
    random = np.random.default_rng(0)
    assert coverage([estimate(formula, frame(x=near_top(random, 30, 0.04))) for _ in range(200)], truth) >= 0.92


@pytest.mark.parametrize(
    ("formula", "truth"), [(SCORE, -0.036), (of("sum", FRACTION), -0.036 * 30), (SQUARE, 0.864**2 - 0.81)]
)
def test_a_change_allows_for_rare_zeros(formula, truth):
    random = np.random.default_rng(0)
    pairs = ((frame(x=near_top(random, 30, 0.04)), frame(x=near_top(random, 30))) for _ in range(200))
    assert coverage([compare(formula, *pair) for pair in pairs], truth) >= 0.92


@pytest.mark.parametrize("sign", [1, -1])
def test_widening_leaves_a_small_steady_change_clear(sign):
    random = np.random.default_rng(0)
    before = near_top(random, 30)
    after = before + sign * random.uniform(0.01, 0.03, 30)
    change = compare(SCORE, frame(x=after), frame(x=before))
    assert change.p == approx(stats.ttest_rel(after, before).pvalue)
    assert change.direction == compare(SQUARE, frame(x=after), frame(x=before)).direction
    assert change.direction == ("higher" if sign > 0 else "lower")
    assert change.high - change.low > 0.1


def test_widening_does_not_raise_the_rows_needed():
    after, before = np.random.default_rng(0).uniform(0.85, 0.95, (2, 30))
    bounded = compare(SCORE, frame(x=after), frame(x=before))
    assert bounded.rows_needed == approx(compare(MEAN, frame(x=after + 5), frame(x=before + 5)).rows_needed, abs=1)


def test_unequal_clusters_get_the_jackknife_error_and_bell_and_mccaffreys_degrees():
    random = np.random.default_rng(0)
    clusters = np.arange(8).repeat([30, 12, 5, 5, 3, 2, 2, 1])
    values = by_cluster(random, clusters)
    left_out = np.array([values[clusters != cluster].mean() for cluster in range(8)])
    error = np.sqrt(7 / 8 * ((left_out - values.mean()) ** 2).sum())
    members = np.eye(8)[clusters]
    residuals = (np.eye(60) - 1 / 60) @ members / np.sqrt(1 - members.mean(0))
    eigenvalues = np.linalg.eigvalsh(residuals.T @ residuals)
    degrees = eigenvalues.sum() ** 2 / (eigenvalues**2).sum()

    rows = frame(x=values, clusters=clusters)
    change = compare(MEAN, rows, frame(x=[0] * 60))
    assert span(estimate(MEAN, rows)) == approx(stats.t.interval(0.95, degrees, values.mean(), error))
    assert (change.degrees_of_freedom, change.p) == approx(
        (degrees, 2 * stats.t.sf(abs(values.mean()) / error, degrees))
    )
    assert p_beyond(change, 0.1) == approx(stats.t.sf((abs(values.mean()) - 0.1) / error, degrees))
    assert p_within(change, 2, 1) == approx(stats.t.sf((2 - values.mean()) / error, degrees))


@pytest.mark.parametrize("formula", [MEAN, of("count", "x"), of("sum", "x"), Arithmetic("*", MEAN, MEAN)])
def test_three_changed_clusters_of_fifty_are_no_clear_change(formula):
    after = frame(x=np.arange(198) >= 104, clusters=ONE_LARGE)
    change = compare(formula, after, frame(x=[True] * 198))
    assert change.direction is None
    assert p_beyond(change, 0) > 0.025


@pytest.mark.parametrize("kind", ["number", "share", "median", "corrected"])
def test_a_figure_allows_for_one_large_cluster(kind):
    random = np.random.default_rng(0)

    def trial():
        values = by_cluster(random, ONE_LARGE)
        if kind == "corrected":
            human = np.where(np.arange(198) % 2, values > 0, None)
            return estimate(of("corrected", "x", "y"), frame(x=values > -0.5, y=human, clusters=ONE_LARGE))
        rows = frame(x=values > 0 if kind == "share" else values + 0.5, clusters=ONE_LARGE)
        return estimate(of("median" if kind == "median" else "mean", "x"), rows)

    results = [trial() for _ in range(200)]
    missed = [found for found in results if (found.low or 0) > 0.5 or (found.high is not None and found.high < 0.5)]
    assert len(missed) <= 0.08 * len(results)


def test_one_large_cluster_gives_few_false_alarms():
    random = np.random.default_rng(0)
    sides = ([frame(x=by_cluster(random, ONE_LARGE) > 0, clusters=ONE_LARGE) for _ in range(2)] for _ in range(300))
    assert np.mean([compare(MEAN, *pair).direction is not None for pair in sides]) <= 0.06


def test_a_total_that_rose_in_every_cluster_is_clear_despite_a_large_one():
    before = np.random.default_rng(0).normal(size=198)
    after = before + np.random.default_rng(1).normal(1, 0.5, 198)
    assert compare(of("sum", "x"), frame(x=after, clusters=ONE_LARGE), frame(x=before)).direction == "higher"


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("limit", [0.01, 0.3, 1])
def test_p_within_is_the_one_sided_t_test(limit, sign):
    after, before = np.random.default_rng(0).normal(size=(2, 25))
    expected = stats.ttest_1samp(sign * (after - before), limit, alternative="less").pvalue
    assert p_within(compare(MEAN, frame(x=after), frame(x=before)), limit, sign) == approx(expected)


@pytest.mark.parametrize("values", [[True, False], [1.0, 0.9], [0.0, 0.5]])
def test_identical_targets_rule_out_a_loss_once_there_are_enough_rows(values):
    few, enough = (frame(x=values * pairs) for pairs in (2, 15))
    assert p_within(compare(SCORE, few, few), 0.2, -1) > 0.05
    assert p_within(compare(SCORE, enough, enough), 0.2, -1) < 0.01


def test_p_within_reads_the_side_of_the_interval_that_it_is_asked_about():
    change = Change(value=0.0, low=-0.4, high=0.1, n=50, method="widened t")
    assert (p_within(change, 0.4, -1), p_within(change, 0.1, 1)) == approx((0.025, 0.025))
    assert p_within(Change(value=0.1, n=1), 0.2, -1) is None


def test_p_within_after_an_early_stop_follows_the_interval():
    rows = frame(x=[True, False] * 20)
    rows.stopping = Stopping(early=True)
    change = compare(MEAN, rows, rows)
    assert change.method == "betting"
    assert [p_within(change, -change.low * factor, -1) for factor in (0.99, 1.01)] == [1, 0]


def test_degrees_of_freedom_are_stored_only_with_clusters():
    stored = TypeAdapter(Change)
    assert "degrees_of_freedom" not in stored.dump_python(Change(n=5))
    assert stored.validate_python({"n": 5}).degrees_of_freedom is None
    assert stored.validate_json(stored.dump_json(Change(degrees_of_freedom=3.5))).degrees_of_freedom == 3.5
