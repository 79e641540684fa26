import numpy as np
from pytest import approx
from scipy import stats
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from evaldsl.core.values import YES_NO, Point, Scale
from evaldsl.stats.calibration.judges import Confusion, calibrate
from tests.stats.frames import FAILED, span

FLUENCY = Scale("fluency", "whole", 1, 5, tuple(Point(str(value), value) for value in range(1, 6)))


def test_a_yes_or_no_judge():
    judged, human = [1] * 18 + [0] * 2 + [1] * 4 + [0] * 6, ["Pass"] * 20 + ["no"] * 10
    found = calibrate(judged, human, YES_NO)
    assert found.confusion == Confusion(("no", "yes"), ((6, 4), (2, 18)))
    assert found.agreement.value == 0.8
    assert found.kappa.value == approx(metrics.cohen_kappa_score(judged, [1] * 20 + [0] * 10))
    assert span(found.true_positive_rate) == approx(proportion_confint(18, 20, method="wilson"))
    assert span(found.true_negative_rate) == approx(proportion_confint(6, 10, method="wilson"))
    assert (found.bias.value, found.bias.method) == (approx(2 / 30), "mcnemar")
    assert (found.auc, found.cut, found.pearson) == (None, None, None)


def test_blanks_failures_and_labels_off_the_scale_are_counted():
    found = calibrate([1, None, FAILED, 1, 0, 0, 0.4], [None, 1, 1, "maybe", 7, 1, 1], YES_NO)
    assert (found.n, found.unscored, found.skipped, found.disagreements) == (2, 3, 2, (5, 6))
    assert found.true_negative_rate.value is None
    assert calibrate([], [], YES_NO).kappa.value is None


def test_a_cut_mends_a_lenient_likelihood():
    random = np.random.default_rng(0)
    human = random.random(200) < 0.5
    judged = np.clip(random.normal(np.where(human, 0.9, 0.7), 0.05), 0, 1)
    found = calibrate(judged.tolist(), human.tolist(), YES_NO)
    assert found.auc.value == approx(metrics.roc_auc_score(human, judged))
    assert ((judged > found.cut.value) == human).mean() == max(((judged > cut) == human).mean() for cut in judged)
    assert found.agreement.value < 0.6 < 0.93 < found.cut.agreement.value


def test_a_cut_is_scored_on_rows_that_did_not_choose_it():
    judged, human = np.random.default_rng(1).random((2, 40))
    found = calibrate(judged.tolist(), (human < 0.5).tolist(), YES_NO)
    assert found.cut.agreement.value < ((judged > found.cut.value) == (human < 0.5)).mean()


def test_numeric_scales_get_correlations():
    judged, human = [1, 2, 2.4, 4, 5, 5, 4.6, 1], [1, 2, 2, 5, 5, 4, 5, 4]
    found = calibrate(judged, human, FLUENCY)
    nearest = [1, 2, 2, 4, 5, 5, 5, 1]
    assert np.array_equal(found.confusion.counts, metrics.confusion_matrix(human, nearest, labels=range(1, 6)))
    expected = metrics.cohen_kappa_score(human, nearest, labels=range(1, 6), weights="quadratic")
    assert found.weighted_kappa.value == approx(expected)
    assert found.spearman.value == approx(stats.spearmanr(judged, human).statistic)
    assert (found.true_positive_rate, found.disagreements[0]) == (None, 7)
    real = calibrate(judged, human, Scale("quality", "real", 1, 5, ()))
    assert (real.confusion, real.kappa, real.pearson) == (None, None, found.pearson)


def test_clusters_widen_the_intervals():
    judged, human = [1] * 40, [1] * 24 + [0] * 16
    clustered = calibrate(judged, human, YES_NO, [str(place // 4) for place in range(40)])
    assert clustered.agreement.low < calibrate(judged, human, YES_NO).agreement.low


def test_a_value_halfway_between_two_points_agrees_with_neither():
    found = calibrate([2.5, 2.5, 2.4, 2.6], [2, 3, 2, 3], FLUENCY)
    assert (found.ties, found.agreement.value, found.confusion.ties) == (2, 0.5, (0, 1, 1, 0, 0))
