"""Each kind of `require`, and what it says when it does not hold."""

import pytest

from tests.support.results import judged, paired, requirements, write_spec

BODY = "score ok = output == 1\nmetric right = count(ok)\nmetric by_half = mean(ok) by number(id) > 20\n"
BETTER = paired(both=20, rose=6, fell=2, neither=12)  # 0.55, then 0.65
WORSE = paired(both=10, fell=25, neither=5)  # 0.875, then 0.25
TOO_FEW = "the estimate itself passes, so the cause is too few rows"
WORSE_RESULT = "the result is worse than required"


@pytest.mark.parametrize(
    "text",
    [
        "ok >= 0.65",
        "0.6 < ok and ok < 0.7",
        "ok > 0.9 or right == 26",
        "not ok < 0.5",
        "ok.low > 0.49 and ok.high < 0.78",
        "ok.n == 40 and ok.skipped == 0 and ok.unscored == 0",
        'by_half["false"] == 1 and by_half["true"].n == 20',
        'by_half["true"].change > 0',
        "ok.change >= 0.1",
        "ok.change.high >= 0 and ok.change.p > 0.05 and ok.change.n == 40",
        "right / ok.n == ok",
    ],
)
def test_a_requirement_that_holds(project, text):
    write_spec(project, f"{BODY}require {text}", BETTER, ["old", "new"])
    checked = requirements(project.run())[-1]
    assert checked.pop("compares", False) == ("change" in text)
    assert checked == {"text": text, "target": "new", "passed": True, "reason": None, "applies": True}


@pytest.mark.parametrize(
    ("rows", "text", "reason"),
    [
        (BETTER, "ok >= 0.9", f"ok is 0.650, which misses the limit by 0.250: {WORSE_RESULT}"),
        (BETTER, "0.9 <= ok", f"ok is 0.650, which misses the limit by 0.250: {WORSE_RESULT}"),
        (
            BETTER,
            "ok >= 0.7",
            f"ok is 0.650, which misses the limit by 0.050: {WORSE_RESULT}, "
            "though with 40 rows that may be due to chance",
        ),
        (BETTER, "ok.low >= 0.6", f"ok.low is 0.495, which misses the limit by 0.105: {TOO_FEW}"),
        (BETTER, "ok.n >= 100", "ok.n is 40, which misses the limit by 60: too few rows"),
        (BETTER, "ok.n <= 10", "ok.n is 40, which misses the limit by 30"),
        (BETTER, "right >= 30", f"right is 26, which misses the limit by 4: {WORSE_RESULT}"),
        (
            BETTER,
            'by_half["true"] >= 0.8',
            f'by_half["true"] is 0.300, which misses the limit by 0.500: {WORSE_RESULT}',
        ),
        (BETTER, "ok.change.low > 0", f"ok.change.low is -0.049, which misses the limit by 0.049: {TOO_FEW}"),
        (
            BETTER,
            "ok.change.p < 0.05",
            "ok.change.p is 0.289, which misses the limit by 0.239: "
            "there are too few rows to show that this difference is not due to chance",
        ),
        (
            WORSE,
            "ok.change.p > 0.05",
            "ok.change.p is 5.96e-08, which misses the limit by 0.050: the difference is clear",
        ),
        (WORSE, "ok.change >= 0", f"ok.change is -0.625, which misses the limit by 0.625: {WORSE_RESULT}"),
        (WORSE, "ok.change.high >= 0", f"ok.change.high is -0.433, which misses the limit by 0.433: {WORSE_RESULT}"),
        (
            WORSE,
            "ok > 0.5 and ok.n > 50",
            f"ok is 0.250, which misses the limit by 0.250: {WORSE_RESULT}; "
            "ok.n is 40, which misses the limit by 10: too few rows",
        ),
    ],
)
def test_a_failure_says_by_how_much_and_why(project, rows, text, reason):
    write_spec(project, f"{BODY}require {text}", rows, ["old", "new"])
    ran = project.run()
    assert (ran.code, requirements(ran)[-1]["passed"], requirements(ran)[-1]["reason"]) == (1, False, reason)


def test_rounding_noise_fails_nothing(project):
    write_spec(project, "metric m = mean(x) + mean(y)\nrequire m <= 0.3\nrequire m == 0.3", [{"x": 0.1, "y": 0.2}] * 3)
    assert project.run().code == 0


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('metric m = mean(x) by topic\nrequire m["refund"] > 0', "`m` has no slice `refund`; did you mean `refunds`?"),
        ("metric m = mean(x) where x > 5\nrequire m > 0", "`m` is undefined: no row is scored"),
        ("metric m = mean(x)\nrequire m.low > 0", "`m.low` is undefined: an interval needs more than one row"),
    ],
)
def test_an_undefined_figure_leaves_the_run_incomplete(project, body, reason):
    write_spec(project, body, [{"x": 1, "topic": "refunds"}])
    ran = project.run()
    assert (ran.code, requirements(ran)[0]["reason"]) == (3, reason)
    sentence = reason if reason.endswith("?") else f"{reason}."
    assert f"Incomplete: {sentence} " in project.cli("show").said


def test_a_slice_must_itself_be_scored_well_enough(project):
    rows = [{"x": "1", "topic": "a"}] * 18 + [{"x": "1", "topic": "b"}, {"x": "oops", "topic": "b"}]
    write_spec(project, 'tolerate: 0.1\nmetric m = mean(x) by topic\nrequire m["a"] > 0\nrequire m["b"] > 0', rows)
    ran = project.run()
    assert (ran.code, [checked["passed"] for checked in requirements(ran)]) == (3, [True, None])
    assert "1 of 2 scored" in requirements(ran)[1]["reason"]


def test_no_change_passes_on_a_baseline_that_is_half_unscored(project, provider):
    rows = [{"old": "BROKEN" if i % 2 else "BAD", "new": "GOOD"} for i in range(6)]
    body = "judge: grader\nscore s = sound(output)\nrequire s.change >= 0"
    write_spec(project, body, rows, ["old", "new"], head=judged(provider))
    last = requirements(project.run())[-1]
    assert last["passed"] is None
    assert "in the baseline, `s` has 3 of 6 scored" in last["reason"]


def test_one_target_brings_the_baseline_that_it_needs(project):
    rows = [row | {"other": 1} for row in WORSE]
    write_spec(project, f"{BODY}require ok.change >= 0", rows, ["old", "other", "new"])
    ran = project.run(None, "--target", "new")
    assert (ran.code, list(ran.json["evals"]["main"]["targets"])) == (1, ["old", "new"])
    write_spec(project, BODY, None, ["old", "other", "new"])
    ran = project.run(None, "--target", "new")
    assert (list(ran.json["evals"]["main"]["targets"]), ran.metrics()["ok"]["change"]) == (["new"], None)
