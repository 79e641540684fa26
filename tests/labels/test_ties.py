"""A pair whose two orders disagree agrees with neither side."""

import re

import pytest
from sklearn.metrics import cohen_kappa_score

TWO = "{ first = 1, second = 0 }"
THREE = "{ first = 1, tie = 0.5, second = 0 }"
STATEMENTS = """
score s = better(output, before)
metric k = kappa(s, human)
metric linear = kappa(s, human, weights: "linear")
metric quadratic = kappa(s, human, weights: "quadratic")
"""


def judged(study, cases, scale):
    """Each case has the judge's reply in each order, and a person's label."""
    rows = [
        {**row, "after": f"{row['id']} say [{forward}]", "before": f"{row['id']} say [{backward}]", "human": human}
        for row, (forward, backward, human) in zip(study.rows(len(cases)), cases, strict=True)
    ]
    ran = study.run(rows, statements=STATEMENTS, scale=scale, verdict=lambda text: re.search(r"say \[(.*?)\]", text)[1])
    return ran.metrics(), study.calibrated("--column", "human")["s"]


@pytest.mark.parametrize(("common", "rare", "ties"), [("second", "first", [18, 2]), ("first", "second", [2, 18])])
def test_a_judge_that_always_says_first_agrees_with_nobody(study, common, rare, ties):
    metrics, found = judged(study, [("first", "first", common)] * 18 + [("first", "first", rare)] * 2, TWO)
    assert (found["n"], found["ties"], found["disagreements"], found["cut"]) == (20, 20, 20, None)
    assert (found["confusion"]["counts"], found["confusion"]["ties"]) == ([[0, 0], [0, 0]], ties)
    for figure in ("agreement", "kappa", "true_positive_rate", "true_negative_rate"):
        assert found[figure]["value"] == pytest.approx(0)
    assert metrics["k"]["value"] == pytest.approx(0)
    said = study.project.cli("calibrate", "--column", "human").said
    assert "20 outputs rated by both (20 ties)" in said
    assert "judge second first (tie)" in said
    assert f"second 0 0 {ties[0]} first 0 0 {ties[1]}" in said


def test_a_scale_with_a_middle_point_takes_the_ties(study):
    cases = [("first", "second", "first"), ("second", "first", "second"), ("first", "first", "tie")] * 3
    cases += [("second", "tie", "second"), ("first", "tie", "first")]
    metrics, found = judged(study, cases, THREE)
    assert found["ties"] == 5
    assert (found["confusion"]["counts"], found["confusion"]["ties"]) == ([[3, 1, 0], [0, 3, 0], [0, 1, 3]], [])
    judge, people = [2, 0, 1] * 3 + [1, 1], [2, 0, 1] * 3 + [0, 2]
    assert found["kappa"]["value"] == pytest.approx(cohen_kappa_score(judge, people))
    assert metrics["k"]["value"] == pytest.approx(found["kappa"]["value"])
    assert metrics["linear"]["value"] == pytest.approx(cohen_kappa_score(judge, people, weights="linear"))


def test_a_tie_is_not_the_point_at_its_mean_and_adds_no_step_to_the_scale(study):
    metrics, found = judged(study, [(5, 3, 4), (5, 2, 5), (5, 1, 5), (1, 5, 1), (2, 4, 4)], "1..5")
    assert (found["ties"], found["agreement"]["value"], found["confusion"]["ties"]) == (2, 0.4, [0, 0, 0, 1, 1])
    assert metrics["k"]["value"] == pytest.approx(cohen_kappa_score([-1, -1, 5, 1, 2], [4, 5, 5, 1, 4]))
    in_half_steps = {"y1": [8, 9, 10, 2, 4], "y2": [8, 10, 10, 2, 8], "labels": range(2, 11)}
    for weights in ("linear", "quadratic"):
        assert metrics[weights]["value"] == pytest.approx(cohen_kappa_score(**in_half_steps, weights=weights))
    assert found["weighted_kappa"]["value"] == pytest.approx(metrics["quadratic"]["value"])


def test_turning_ties_into_right_verdicts_fixes_their_rows(study):
    rows = [{**row, "human": "second"} for row in study.rows(4)]
    study.run(rows, statements="score s = better(output, before)", scale=TWO, verdict="first")
    before = study.project.cli("show", "--json").json["run"]
    study.run(rows, statements="score s = good(question, output)", scale=TWO, verdict="second")
    change = study.calibrated("--column", "human", "--against", before)["s"]["change"]
    assert (len(change["mended"]), change["figures"]["agreement"]["before"]["value"]) == (4, 0)
