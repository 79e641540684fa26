"""Ordinary changes that could make a worse system look as good, or better."""

import pytest

from tests.support.reports import jsonl
from tests.support.results import paired, write_spec

SPEC = """
    dataset d {{ from: "d.jsonl", key: id{dataset} }}
    target bot {{ python: "app.py:route"{target} }}
    function agrees {{ python: "scores.py:agrees" }}
    eval e {{ dataset: d, targets: [bot], score right = {score}, require no_regression() }}
"""
SCORES = """
    import json, pathlib
    def agrees(output, team):
        return output in [team, *json.loads(pathlib.Path(__file__).with_name("aliases.json").read_text())]
"""


@pytest.fixture
def run(project):
    """Runs main the first time, and a pull request against it the second."""
    project.write("d.jsonl", jsonl({"id": row, "team": "billing"} for row in range(60)))
    project.write("scores.py", SCORES)
    project.write("aliases.json", "[]")

    def run(returned='"billing"', score="output == team", dataset="", target=""):
        project.write("app.py", f"def route(id):\n    return {returned}\n")
        project.write("spec.eval", SPEC.format(score=score, dataset=dataset, target=target))
        against = (project.folder / "main.jsonl").exists()
        flags = ["--against", "main.jsonl"] if against else ["--baseline", "--out", "main.jsonl"]
        return project.cli("run", "spec.eval", *flags)

    return run


@pytest.mark.parametrize(("returned", "score"), [('"billing"', "output"), ('{"team": "billing"}', "output.team")])
def test_a_score_that_cannot_read_the_earlier_outputs_is_not_compared(project, run, returned, score):
    run(returned, f"{score} == team")
    ran = run('{"queue": "billing" if id > 9 else "other"}', "output.queue == team")
    assert ran.code == 3 and "`output.queue` finds nothing in most of that run's outputs" in ran.said
    assert "higher" not in ran.said + project.cli("compare", "main.jsonl").said


def test_a_fix_of_the_format_under_the_same_score_is_a_gain(run):
    run('{"queue": "billing"}', "output.team == team")
    ran = run('{"team": "billing"}', "output.team == team and true")
    assert ran.code == 0 and "right is higher by 1.000" in ran.said


def test_a_scoring_function_that_has_become_lenient_is_applied_to_both_sides(project, run):
    run('"billing" if id > 9 else "invoices"', "agrees(output, team)")
    project.write("aliases.json", '["invoices"]')
    ran = run('"invoices" if id < 50 else "other"', "agrees(output, team)")
    assert ran.code == 1 and "right is lower by 0.167" in ran.said


def test_a_function_that_reads_todays_state_cannot_hide_a_fall(project, run):
    project.write("aliases.json", '["invoices"]')
    run('"invoices"', "agrees(output, team)")
    project.write("aliases.json", "[]")
    ran = run('"invoices"', "agrees(output, team)")
    assert ran.code == 3 and "again makes `right` lower by 1.000" in ran.said


def test_scoring_that_worsens_the_earlier_run_is_a_blocker(project, run):
    run()
    project.write("d.jsonl", jsonl({"id": row, "team": "money"} for row in range(60)))
    ran = run('"money" if id > 9 else "other"')
    assert "again makes `right` lower by 1.000, which may hide a fall" in ran.said.partition("Incomplete:")[2]
    assert "are not those that run main.jsonl reported" in project.cli("compare", "main.jsonl").said


def test_a_few_rows_that_were_dropped_are_a_blocker(run):
    run()
    ran = run('"billing" if id > 5 else "other"', dataset=", where: id > 5")
    assert "the dataset no longer has 6 rows that run" in ran.said.partition("Incomplete:")[2]


def test_reused_outputs_are_said_to_be(project):
    write_spec(project, "score s = output == 1", paired(both=2), ["old"])
    project.run()
    assert "No target was called" in project.cli("run", "spec.eval", "--outputs-from", "last").said


def test_the_advice_doubts_a_leader_that_failed_on_many_rows(project):
    rows = [{"steady": int(row > 9), "fragile": 1 if row > 19 else None} for row in range(50)]
    write_spec(project, "score s = output == 1, rank: s, tolerate: 0.5", rows, ["steady", "fragile"])
    assert "`fragile` was scored on only 30 of 50 rows" in project.run().json["evals"]["main"]["advice"]


def test_a_baseline_that_fails_within_tolerate_does_not_spoil_a_pairwise_score(project):
    rows = [{"old": None if row == 0 else 1, "new": 2} for row in range(4)]
    write_spec(project, "score wins = output > baseline.output, tolerate: 0.5", rows, ["old", "new"])
    ran = project.run()
    assert (ran.code, ran.metrics()["wins"]["n"], ran.metrics()["wins"]["unscored"]) == (0, 3, 1)
