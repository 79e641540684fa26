"""Labels that share a value are still different labels."""

import re

import pytest

from tests.support.results import write_spec

HEAD = """
model grader {{ id: "openai/x", backend: "direct", base_url: "{url}" }}
scale kind {{ ok = 1, false_success = 0, rude = 0 }}
rubric triage(said) {{ scale: kind, criteria: "What went wrong?" }}
"""
PAIRS = [("ok", "ok"), ("rude", "false_success"), ("false_success", "rude"), ("false_success", "rude")]


@pytest.fixture
def run(project, provider):
    provider.answer = lambda seen: f"<verdict>{re.search('SAYS ([a-z_]+)', seen.prompt)[1]}</verdict>"

    def run(body, pairs=PAIRS):
        rows = [{"said": f"SAYS {said}", "truth": truth} for said, truth in pairs]
        write_spec(project, f"judge: grader\n{body}", rows, head=HEAD.format(url=provider.url))
        return project.run()

    return run


@pytest.mark.parametrize(
    ("metric", "value"),
    [
        ('mean(v == "rude")', 0.25),
        ('mean("rude" != v)', 0.75),
        ('mean(v in ["ok", "rude"])', 0.5),
        ("mean(v == truth)", 0.25),
        ("mean(v == 0)", 0.75),
        ("kappa(v, truth)", -1 / 11),
        ("kappa(v.label, truth)", -1 / 11),
        ('f1(v, truth, positive: "rude")', 0),
        ('f1(v, truth, average: "macro")', 1 / 3),
        ("f1(v, truth)", 1),
    ],
)
def test_a_metric_tells_them_apart(run, metric, value):
    assert run(f"score v = triage(said)\nmetric m = {metric}").metrics()["m"]["value"] == pytest.approx(value)


def test_a_number_cannot_stand_for_one_of_them(run):
    ran = run("score v = triage(said)\nmetric m = kappa(v, truth)", [("ok", 1), ("rude", 0), ("rude", "rude")])
    assert (ran.metrics()["m"]["n"], ran.metrics()["m"]["unscored"]) == (2, 1)


def test_calibrate_tells_them_apart(run, project):
    run("score v = triage(said)")
    said = project.cli("calibrate", "--column", "truth").said
    assert "agreement 0.250" in said
    assert "false_success 0 1 0 rude 2 0 0 ok 0 0 1" in said


def test_they_make_no_majority_together(run, project, provider):
    answers = iter(["ok", "rude", "false_success"])
    provider.answer = lambda _: f"<verdict>{next(answers)}</verdict>"
    run('score v = triage(said, samples: 3, combine: "majority")', PAIRS[:1])
    assert project.rows()[0]["scores"]["v"]["cause"] == "no majority"
