import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from evaldsl.stats import compare, estimate
from evaldsl.stats.formula import Arithmetic, Column
from evaldsl.stats.inference.distributions import Z
from evaldsl.stats.measures.corrected import fit
from evaldsl.stats.selection import select, states_of
from tests.stats.frames import FAILED, counts, figure, frame, of, span

CORRECTED = of("corrected", Column("judged", "share"), "human")


def judged_rows(slope, rows=400, labels=60):
    """People pass three rows in five; `slope` sets how the judge's value follows theirs. Nothing is random."""
    human = [row * 7 % 5 < 3 for row in range(rows)]
    judged = [0.5 + slope * (passed - 0.5) + 0.1 * math.sin(row * row) for row, passed in enumerate(human)]
    return frame(judged=judged, human=human[:labels] + [None] * (rows - labels))


# ppi_py.ppi_mean_ci(Y, Yhat, Yhat_unlabeled, alpha=0.05) from ppi-python 0.2.3, on the rows above.
# The slopes make it trust the judge in full, in part and not at all.
PPI_PYTHON = {
    0.3: (0.515549226551, 0.69447805849),
    1.0: (0.553512878818, 0.654748227156),
    -0.5: (0.476040993539, 0.723959006461),
}


@pytest.mark.parametrize("slope", PPI_PYTHON)
def test_matches_ppi_python_before_the_small_sample_terms(slope):
    rows = judged_rows(slope)
    found = fit(select(CORRECTED, rows, states_of(CORRECTED, rows)))
    reach = Z * np.linalg.norm(found.influence)
    assert (found.value - reach, found.value + reach) == approx(PPI_PYTHON[slope], abs=1e-9)


def test_small_sample_terms():
    rows = judged_rows(0.3)
    judged, human = np.array(rows.columns["judged"]), np.array(rows.columns["human"][:60])
    residuals = human - judged[:60]
    variance = judged[60:].var() / 340 + residuals.var(ddof=2) / 60 + 2 / 60**2
    value = judged[60:].mean() + residuals.mean()
    found = estimate(CORRECTED, rows)
    assert span(found) == approx(stats.t.interval(0.95, 58, value, math.sqrt(variance)))
    assert (found.method, found.n, found.note) == ("ppi", 400, None)


@pytest.mark.filterwarnings("error")
def test_a_constant_judge_or_no_further_rows_leave_the_labels_mean():
    labels = [True, True, True, False] * 5
    assert figure("corrected", [0.1] * 50, labels + [None] * 30).value == 0.75
    assert figure("corrected", [True, False] * 10, labels).value == 0.75


def test_a_judge_without_a_seen_error_is_not_taken_as_perfect():
    found = figure("corrected", [True] * 500, [True] * 20 + [None] * 480)
    assert (found.value, found.high) == (1, 1)
    assert found.low < 0.9
    assert "only 20 rows" in found.note


def test_too_few_labels():
    assert figure("corrected", [True, False], [None, None]).note == "no scored row has a human label"
    found = figure("corrected", [True, False, True, None, FAILED], [True, False, None, True, True])
    assert (*span(found), *counts(found)) == (None, None, 3, 1, 1)


def test_clusters_of_copies_widen_the_interval():
    rows = judged_rows(0.3)
    copies = {name: np.repeat(cells, 5) for name, cells in rows.columns.items()}
    clustered = estimate(CORRECTED, frame(clusters=np.arange(2000) // 5, **copies))
    assert span(clustered) == approx(span(estimate(CORRECTED, rows)), abs=0.002)


def test_it_can_be_part_of_a_formula_and_compared():
    rows = judged_rows(0.7)
    alone, summed = estimate(CORRECTED, rows), estimate(Arithmetic("+", CORRECTED, CORRECTED), rows)
    assert summed.value == approx(2 * alone.value)
    assert span(summed) == approx((2 * alone.low, 2 * alone.high), abs=0.04)
    worse = frame(judged=[0] * 400, human=[None] * 340 + [False] * 60)
    change = compare(CORRECTED, rows, worse)
    assert (change.value, change.n, change.direction) == (approx(alone.value), 400, "higher")
