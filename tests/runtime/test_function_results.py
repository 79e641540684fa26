"""What a scoring function may return or raise."""

import pytest

CODE = """
def check(said):
    if said == "good":
        return {"pass": True, "score": 0.9, "reason": "it runs"}
    return {"pass": False, "score": 0.25, "reason": "no such column: name"}

def vague(said):
    return {"pass": "maybe"}

def strict(said):
    assert said == "good", "add(1, 2) is 2"
    return True

def broken(said):
    raise ValueError("no database")
"""
SPEC = """
function check {{ python: "code.py:check" }}
function vague {{ python: "code.py:vague" }}
function strict {{ python: "code.py:strict" }}
function broken {{ python: "code.py:broken" }}
dataset d {{ rows: [{{ said: "good" }}, {{ said: "bad" }}] }}
target recorded {{ output: said }}
eval e {{
  dataset: d, targets: [recorded]
  {statements}
  score other = len(output) > 0
}}
"""


def scores_of(project, statements):
    project.write("code.py", CODE)
    ran = project.run(SPEC.format(statements=statements))
    assert ran.code != 2, ran.err
    return [row["scores"]["s"] for row in project.rows()]


@pytest.mark.parametrize(
    ("statements", "values"),
    [
        ("score s = check(output)", [True, False]),
        ("score s = check(output).pass", [True, False]),
        ("score s = check(output).score", [0.9, 0.25]),
        ("let found = check(output), let ok = found.pass, score s = ok", [True, False]),
        ("score s = check(output) and len(output) > 0", [True, False]),
        ("score s = not check(output)", [False, True]),
        ("score s = check(output) == true", [True, False]),
        ("score s = 2 if check(output) else 0", [2, 0]),
        ("score s = fallback(check(output), false)", [True, False]),
        ("score s = all([check(line) for line in lines(output)])", [True, False]),
    ],
)
def test_a_score_takes_pass_and_keeps_the_reason(project, statements, values):
    scores = scores_of(project, statements)
    assert [score["value"] for score in scores] == values
    assert [score["reasoning"] for score in scores] == ["it runs", "no such column: name"]
    assert all("reasoning" not in row["scores"]["other"] for row in project.rows())


def test_the_reason_is_shown_with_the_failed_row(project):
    scores_of(project, "score s = check(output).pass")
    assert "s: false: no such column: name" in project.cli("show", "--failed").said


def test_a_record_whose_pass_is_no_truth_value_is_unscored(project):
    assert [score["status"] for score in scores_of(project, "score s = vague(output)")] == ["unscored"] * 2


def test_a_failed_assert_says_how_to_score_it_as_wrong(project):
    assert scores_of(project, "score s = strict(output)")[1]["reason"].endswith(
        "raised AssertionError (if this means a wrong answer, return false, or use `fallback(…, false)`): "
        "add(1, 2) is 2"
    )
    assert scores_of(project, "score s = broken(output)")[1]["reason"].endswith("raised ValueError: no database")
    assert [score["value"] for score in scores_of(project, "score s = fallback(strict(output), false)")] == [
        True,
        False,
    ]
