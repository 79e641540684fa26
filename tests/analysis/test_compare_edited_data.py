"""Two runs that were made apart: an edit of the data is not a change of the system."""

import pytest

from tests.support.reports import jsonl

SPEC = """
dataset d {{ from: "d.jsonl", key: id }}
target bot {{ {target} }}
eval e {{ dataset: d, targets: [bot]
  score right = output == gold
  score short = len(output) < 2
  metric by_topic = mean(right) by topic
  metric agreed = f1(output, gold)
}}
"""
CALLED = 'python: "app.py:answer"'
RECORDED = "output: said"


def compared(project, target, edit):
    """Forty rows, of which the first twenty are wrong until `edit` gives them other cells."""
    project.write("app.py", "def answer(said):\n    return said")
    rows = [{"id": n, "said": "a", "gold": "b" if n < 20 else "a", "topic": "x", "note": ""} for n in range(40)]
    project.write("d.jsonl", jsonl(rows))
    first = project.run(SPEC.format(target=target), "--out", "main.jsonl")
    assert first.code == 0, first.said
    project.write("d.jsonl", jsonl(row | edit if row["id"] < 20 else row for row in rows))
    project.run()
    return project.cli("compare", "main.jsonl", "--json")


def change_of(ran, name):
    change = ran.metrics()[name]["change"]
    return change["value"], change["n"]


@pytest.mark.parametrize("target", [CALLED, RECORDED])
def test_a_row_with_another_expected_value_is_no_pair(project, target):
    ran = compared(project, target, {"gold": "a"})
    assert [change_of(ran, name) for name in ("right", "by_topic")] == [(0, 20)] * 2
    assert ran.metrics()["agreed"]["change"]["n"] == 20
    assert (change_of(ran, "short"), ran.json["rows"]) == ((0, 40), [])
    assert "`gold` differs on 20 rows, so changes leave those out" in ran.json["warnings"][0]


def test_a_run_against_the_earlier_one_compares_every_row(project):
    compared(project, CALLED, {"gold": "a"})
    project.run(None, "--against", "main.jsonl")
    ran = project.cli("compare", "main.jsonl", "--json")
    assert (change_of(ran, "right"), "cells-differ" in ran.notices("warning")) == ((0, 40), False)


@pytest.mark.parametrize("target", [CALLED, RECORDED])
def test_other_cells_may_differ(project, target):
    ran = compared(project, target, {"said": "b", "topic": "y", "note": "checked"})
    assert change_of(ran, "right") == (0.5, 40)


def test_a_column_beside_a_new_recorded_output_may_be_part_of_the_system(project):
    ran = compared(project, RECORDED, {"said": "c", "gold": "c"})
    assert change_of(ran, "right") == (0.5, 40)
    assert "`gold` differs on 20 rows, which may be the cause of a change" in ran.json["warnings"][0]


@pytest.mark.parametrize(("header", "name"), [("Gold", "gold"), ("truth", "truth")])
def test_the_column_may_have_another_header(project, header, name):
    compared(project, CALLED, {})
    rows = [{"id": n, "said": "a", header: "a", "topic": "x"} for n in range(40)]
    project.write("d.jsonl", jsonl(rows))
    project.run(SPEC.format(target=CALLED).replace("gold", name))
    assert change_of(project.cli("compare", "main.jsonl", "--json"), "right") == (0, 20)
    assert "the data was edited" in " ".join(project.cli("compare", "main.jsonl").out.split())


@pytest.mark.parametrize(
    "lines",
    [
        'score right = output == gold and topic == "x"',
        'score right = false if contains(topic, "y") else output == gold',
        'let is_up = topic == "x", let both = is_up and output == gold, score right = both',
    ],
)
@pytest.mark.parametrize(("target", "change"), [(RECORDED, (-0.5, 40)), (CALLED, (0, 20))])
def test_a_column_that_is_tested_apart_from_a_recorded_output_may_be_part_of_the_system(project, lines, target, change):
    project.write("app.py", "def answer(said):\n    return said")
    spec = SPEC.format(target=target).replace("score right = output == gold", lines)
    for topics, name in (("xx", "main.jsonl"), ("xy", "new.jsonl")):
        project.write("d.jsonl", jsonl({"id": n, "said": "a", "gold": "a", "topic": topics[n % 2]} for n in range(40)))
        project.run(spec, "--out", name)
    ran = project.cli("compare", "main.jsonl", "new.jsonl", "--json")
    assert (change_of(ran, "right"), "cells-differ" in ran.notices("warning")) == (change, True)
