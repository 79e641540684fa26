"""Declared directions, `require … for`, `no_regression`, and the warnings of a closing line."""

import random

import pytest

from tests.support.results import judged, paired, requirements, write_spec

BOTH = ["old", "new"]
FELL = paired(both=20, fell=15, neither=5)


def directions(ran):
    return {name: metric["better"] for name, metric in ran.json["evals"]["main"]["definitions"].items()}


def test_a_rubrics_direction_reaches_what_is_made_of_it(project, provider):
    body = """judge: grader
      score bad = sound(output)
      score good = 1 - bad
      score clean = bad == "no"
      score flagged = bad > 0.5
      score mixed = bad + words(output)
      score wordy = words(output)
      metric worst = max(bad.unit)
      metric longest = percentile(wordy, 90)
      lower_is_better: [wordy]"""
    head = judged(provider).replace("scale: yes_no", 'scale: yes_no, better: "lower"')
    write_spec(project, body, [{"bot": "GOOD"}, {"bot": "BAD"}], ["bot"], head=head)
    assert directions(project.run()) == {
        **dict.fromkeys(["bad", "flagged", "wordy", "worst", "longest"], "lower"),
        **dict.fromkeys(["good", "clean"], "higher"),
        "mixed": None,
    }
    assert [row["output"] for row in project.cli("show", "--json", "--failed", "--score=bad").json["rows"]] == ["GOOD"]


def test_a_rubric_with_another_scale_does_not_inherit_the_direction(project, provider):
    head = judged(provider).replace("scale: yes_no", 'scale: yes_no, better: "lower"')
    head += "rubric same_way extends sound { reasks: 2 }\nrubric other extends sound { scale: yes_no }"
    write_spec(project, "judge: grader\nscore a = same_way(x)\nscore b = other(x)", [{"x": "GOOD"}], head=head)
    assert directions(project.run()) == {"a": "lower", "b": None}


def test_a_requirement_applies_to_the_targets_that_it_names(project):
    write_spec(project, "score s = output\nrequire s >= 0.8 for old\nrequire s >= 0.4 for [old, new]", FELL, BOTH)
    ran = project.run()
    assert (ran.code, [checked["target"] for checked in requirements(ran)]) == (0, ["old", "old", "new"])
    ran = project.run(None, "--target", "new", "--strict")
    assert (ran.code, requirements(ran)[-1]["reason"]) == (3, "`old` was not run")
    assert project.cli("fmt", "spec.eval").code == 0
    assert "require s >= 0.4 for [old, new]\n" in (project.folder / "spec.eval").read_text()


def test_a_change_required_of_the_baseline_alone_is_not_checked(project):
    write_spec(project, "score s = output\nrequire s.change >= 0 for old", FELL, BOTH)
    assert project.run(None, "--strict").code == 3


@pytest.mark.parametrize(
    ("body", "passed"),
    [
        ("require no_regression()", False),
        ("require no_regression(margin: 0.02)", False),
        ("require no_regression(margin: 0.3)", None),
        ("require no_regression(margin: 0.6)", True),
        ("lower_is_better: [s]\nrequire no_regression()", True),
        ("score t = 1\nrequire no_regression([t])", True),
        ("score t = old\nrequire no_regression([t, s]) and t > 0.5 for new", False),
        ("metric m = f1(s, old)\nrequire no_regression([m])", False),
    ],
)
def test_no_regression(project, body, passed):
    write_spec(project, f"score s = output\n{body}", FELL, BOTH)
    ran = project.run()
    assert (ran.code, requirements(ran)[-1]["passed"]) == ({True: 0, False: 1, None: 3}[passed], passed)


def test_no_regression_sees_a_slice_that_the_whole_hides(project):
    rows = [row | {"topic": "a"} for row in paired(fell=20)] + [row | {"topic": "b"} for row in paired(rose=20)]
    write_spec(project, "score s = output\nmetric m = mean(s) by topic\nrequire no_regression()", rows, BOTH)
    assert requirements(project.run())[-1]["reason"].startswith('`m["a"]` is lower by 1.000')


def test_no_regression_says_why_it_passes_beside_a_finding(project):
    others = "\n".join(f"score t{i} = output + {i + 1}" for i in range(10))
    body = f"score s = output\n{others}\nhigher_is_better: [s]\nrequire no_regression()"
    write_spec(project, body, paired(both=200, fell=12, rose=3), BOTH)
    ran = project.run()
    assert (ran.code, ran.metrics()["s"]["change"]["direction"]) == (0, "lower")
    assert "not clearly worse, allowing for 11 comparisons" in requirements(ran)[-1]["reason"]


def test_no_regression_passes_on_nothing_that_it_could_not_compare(project):
    write_spec(project, "score s = output\nrequire no_regression()", FELL, ["new"])
    assert requirements(project.run())[0]["passed"] is None
    write_spec(project, "score s = output\nrequire no_regression()", [*paired(both=9), {"old": 1, "new": "x"}], BOTH)
    assert project.run().code == 3


def test_a_score_may_be_called_no_regression(project):
    write_spec(project, "score no_regression = output\nrequire no_regression > 0.1", FELL, BOTH)
    assert project.run().code == 0


def test_equal_systems_with_many_figures_seldom_fail(project):
    body = "".join(f"metric m{i} = mean(output[{i}]) by topic\n" for i in range(20)) + "require no_regression()"
    rng, failures = random.Random(0), 0
    for _ in range(10):
        marks = ([[int(rng.random() < 0.7) for _ in range(20)] for _ in BOTH] for _ in range(200))
        write_spec(project, body, [{"topic": i % 4, "old": a, "new": b} for i, (a, b) in enumerate(marks)], BOTH)
        failures += project.run().code == 1
    assert failures <= 1


@pytest.mark.parametrize("score", ["output == 1", "output", "mean([output])", "number(output) * 1"])
@pytest.mark.parametrize("repeats", [1, 4])
def test_zeros_and_ones_get_one_finding_and_the_gate_agrees(project, score, repeats):
    body = f"repeats: {repeats}\nscore s = {score}\nrequire s.change.low > 0"
    write_spec(project, body, paired(both=16, rose=7, fell=1), BOTH)
    ran = project.run()
    figure = ran.metrics()["s"]
    assert (figure["change"]["p"], figure["change"]["direction"], ran.code) == (pytest.approx(9 / 128), None, 1)
    assert (figure["method"], figure["high"] <= 1) == ("wilson", True)


def test_an_interval_stays_within_the_range_that_arithmetic_gives(project):
    write_spec(project, "score s = (2 * (old == 1) + (new == 1)) / 3", paired(both=9, fell=1))
    figure = project.run().metrics()["s"]
    assert (figure["method"], figure["value"] < figure["high"] <= 1) == ("wilson", True)


def test_a_gate_that_differs_from_the_finding_says_why(project):
    rows = [row | {"third": row["old"]} for row in paired(both=30, rose=6)]
    write_spec(project, "score s = output\nrequire s.change.low > 0 for new", rows, [*BOTH, "third"])
    ran = project.run()
    assert (ran.code, ran.metrics("new")["s"]["change"]["direction"]) == (0, None)
    assert "its p-value is adjusted for the other targets" in requirements(ran)[0]["reason"]


def test_without_the_baseline_the_first_target_takes_its_place(project):
    write_spec(project, "score s = output", [row | {"first": 0} for row in FELL], ["first", *BOTH])
    ran = project.run(None, "--target", "old", "--target", "new")
    assert (ran.metrics()["s"]["change"]["fell"], "measured from `old`" in ran.said) == (15, True)


def headlines(project, *flags):
    closing = project.cli("run", "spec.eval", "--out", "out.md", "--out", "out.html", *flags).said.partition("Passed")
    page = (project.folder / "out.html").read_text().partition('"reason":')[2][:500]
    return closing[2], (project.folder / "out.md").read_text().splitlines()[0], page


def test_every_headline_says_that_the_targets_skip_different_rows(project):
    write_spec(project, "score s = 1 if output else none", paired(both=2, fell=4), BOTH)
    for said in headlines(project):
        assert "leaves out 4 rows for" in said


def test_a_new_target_is_a_note_that_stays_out_of_the_headlines(project):
    write_spec(project, "score s = output", FELL, ["old"])
    project.run(None, "--name", "main")
    write_spec(project, "score s = output", None, BOTH)
    assert "no-partner" in project.run(None, "--against", "main").notices("note")
    assert not any("not compared" in said for said in headlines(project, "--against", "main"))


def test_many_duplicate_rows_are_noted(project):
    project.write("data.csv", "x\n" + "1\n0\n" * 50)
    ran = project.run('dataset d { from: "data.csv" }\neval e { dataset: d, score s = x }')
    assert "duplicate-rows" in ran.notices("note")
