import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from evaldsl.stats import adjust, attach_change, compare, estimate
from evaldsl.stats.comparison import rows_needed
from evaldsl.stats.figures import Change
from evaldsl.stats.formula import Arithmetic, Column
from tests.stats.frames import FAILED, STARS, frame, of, span

MEAN = of("mean", "x")


def discordant(rose, fell, rows, formula=MEAN):
    same = [True] * (rows - rose - fell)
    return compare(
        formula, frame(x=[True] * rose + [False] * fell + same), frame(x=[False] * rose + [True] * fell + same)
    )


def test_mcnemar_and_bonett_price():
    change = discordant(209, 152, 1319)
    assert span(change) == approx((0.0150, 0.0713), abs=5e-5)
    assert change.p == change.p_adjusted == approx(0.003151, abs=5e-7)
    assert (change.method, change.rose, change.fell, change.direction) == ("mcnemar", 209, 152, "higher")


@given(st.integers(0, 60), st.integers(0, 60))
def test_mcnemar_matches_statsmodels(rose, fell):
    assert discordant(rose, fell, 130).p == approx(mcnemar([[0, rose], [fell, 0]], exact=True).pvalue)


def test_mcnemar_is_for_independent_zeros_and_ones():
    after, before = [True, True, False, True], [False, True, False, False]
    assert compare(MEAN, frame(x=after, repeats=2), frame(x=before, repeats=2)).method != "mcnemar"
    assert compare(MEAN, frame(x=after, clusters="aabc"), frame(x=before)).method == "widened t"
    assert compare(of("mean", Column("x", "share")), frame(x=after), frame(x=before)).method == "mcnemar"


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=2).filter(
        lambda p: len({a - b for a, b in p}) > 1 and max(map(max, p)) > 1
    )
)
def test_paired_t_matches_scipy(pairs):
    after, before = zip(*pairs, strict=True)
    change, expected = compare(MEAN, frame(x=after), frame(x=before)), stats.ttest_rel(after, before)
    assert (*span(change), change.p) == approx((*expected.confidence_interval(), expected.pvalue), abs=1e-7)


def test_a_change_in_equal_clusters_matches_statsmodels():
    random = np.random.default_rng(0)
    clusters, (after, before) = np.arange(90) % 15, random.normal(size=(2, 90))
    fit = sm.OLS(after - before, np.ones(90)).fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)
    change = compare(MEAN, frame(x=after, clusters=clusters), frame(x=before, clusters=clusters))
    assert (*span(change), change.p) == approx((*fit.conf_int()[0], fit.pvalues[0]))


def test_paired_bootstrap_matches_scipy():
    random = np.random.default_rng(0)
    before = random.normal(size=400)
    after = before + random.normal(0.4, 0.5, 400)
    low, high = stats.bootstrap(
        (after, before),
        lambda a, b, axis: np.median(a, axis) - np.median(b, axis),
        paired=True,
        method="percentile",
        random_state=0,
    ).confidence_interval
    change = compare(of("median", "x"), frame(x=after), frame(x=before))
    assert span(change) == approx((low, high), abs=0.1 * (high - low))
    assert (change.method, change.direction) == ("bootstrap", "higher")


def test_inserted_and_reordered_rows_still_pair():
    change = compare(MEAN, frame(keys="dnabc", x=[4, 99, 1, 2, 5]), frame(keys="abcdo", x=[1, 2, 3, 4, -99]))
    assert (change.value, change.n, change.unmatched, change.rose, change.fell) == (0.5, 4, 2, 1, 0)
    apart = compare(MEAN, frame(keys="ab", x=[1, 2]), frame(keys="cd", x=[1, 2]))
    assert (apart.value, apart.unmatched, apart.note) == (None, 4, "the two sides have no rows in common")


def test_only_entries_scored_on_both_sides_count():
    change = compare(MEAN, frame(x=[2, FAILED, 9, 4]), frame(x=[1, 1, None, 1]))
    assert (change.value, change.n, change.unmatched) == (2, 2, 0)


def test_repeat_pairs_with_repeat():
    change = compare(MEAN, frame(repeats=3, x=[1, 5, 90, 2, 3, 90]), frame(repeats=2, x=[0, None, 1, 1]))
    assert (change.value, change.n, change.unmatched) == (1.25, 2, 0)
    assert compare(MEAN, frame(repeats=2, x=[1, 90, 2, 90]), frame(x=[0, 0])).value == 1.5


@pytest.mark.parametrize(
    "formula",
    [
        MEAN,
        of("mean", STARS),
        of("mean", "t"),
        of("median", "x"),
        of("sum", "x"),
        of("pearson", "x", "t"),
        of("f1", "t", "t"),
        Arithmetic("*", MEAN, MEAN),
    ],
)
def test_identical_targets_show_no_change_and_no_certainty(formula):
    rows = frame(x=[1, 3, 3, 3, 5] * 40, t=[True, False] * 100)
    change = compare(formula, rows, rows)
    assert (change.value, change.p, change.direction, change.rows_needed) == (0, 1, None, None)
    assert change.low < 0 < change.high


@pytest.mark.parametrize("formula", [MEAN, of("mean", STARS), of("median", "x")])
def test_every_row_rising_alike_is_a_clear_change(formula):
    before = np.array([1.1, 3, 3, 3, 3.7] * 8)
    change = compare(formula, frame(x=before + 1), frame(x=before))
    assert (change.value, change.direction, change.rose) == (approx(1), "higher", 40)
    assert change.high - change.low > 0.01


def test_one_moved_row_is_no_more_certain_than_none():
    before = frame(x=[4] * 50)
    same, moved = (compare(of("mean", STARS), frame(x=[4] * 49 + [last]), before) for last in (4, 3))
    assert moved.low < same.low


def test_a_negative_weight_turns_the_change_round():
    change = discordant(30, 5, 100, Arithmetic("-", 1.0, MEAN))
    assert (change.value, change.direction, change.rose, change.fell) == (-0.25, "lower", 5, 30)


def test_a_change_in_a_count_is_tested_as_that_of_the_share():
    share, count = discordant(30, 5, 100), discordant(30, 5, 100, of("count", "x"))
    assert (count.value, *span(count), count.p) == approx((25, 100 * share.low, 100 * share.high, share.p))
    filtered = discordant(30, 5, 100, of("count", where="x"))
    assert (filtered.value, filtered.p) == (25, share.p)


def test_slices_get_their_own_changes():
    ours, theirs = frame(x=[2, 3, 1, 1, 7], s="aabbc"), frame(x=[1, 1, 4, 2], s="aabb")
    found = estimate(MEAN, ours, ["s"])
    attach_change(found, MEAN, ours, theirs, ["s"])
    assert found.change == compare(MEAN, ours, theirs, ["s"])
    changes = {name: (part.change.value, part.change.unmatched) for name, part in found.by.items()}
    assert changes == {"a": (1.5, 0), "b": (-2, 0), "c": (None, 1)}


@pytest.mark.parametrize("ps", [[0.04], [0.03, 0.001, 0.02, 0.02, 0.9, 0.6], [0.5, 0, 1, 0.011, 0.01]])
def test_holm_matches_statsmodels(ps):
    changes = [Change(p=p) for p in ps]
    adjust([*changes, Change()])
    assert [change.p_adjusted for change in changes] == approx(multipletests(ps, method="holm")[1])


def test_holm_can_take_a_direction_away():
    marginal, flat = discordant(20, 8, 200), discordant(9, 8, 200)
    assert (marginal.direction, marginal.rows_needed) == ("higher", None)
    adjust([marginal, flat])
    assert marginal.direction is None
    assert 200 < marginal.rows_needed < flat.rows_needed


def test_rows_needed():
    assert rows_needed(1 / 9, 0.03) == 969
    variance = 0.13 - 0.01**2
    assert discordant(70, 60, 1000).rows_needed == approx(rows_needed(variance, 0.01), rel=0.02)
