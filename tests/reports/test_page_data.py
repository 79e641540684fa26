"""What the page is given. tests/browser/ has what it draws."""

import base64
import gzip
import json
import re
import tempfile

import pytest

from evaldsl.reports.model.listing import rereading, selection
from tests.support.reports import jsonl, write_hostile, write_pair


def written(project, *arguments):
    assert project.cli("report", *arguments, "--out", "out.html").code == 0
    text = (project.folder / "out.html").read_text(encoding="utf-8")
    page, *blocks = map(json.loads, re.findall(r'<script type="application/json"[^>]*>([^<]*)</script>', text))
    return page["evals"][0], [entry for block in blocks for entry in block["entries"]], text


def bar_counts(score):
    return [[bar["outputs"] for bar in bars] for bars in score["bars"]]


def test_past_its_limit_a_page_keeps_the_rows_that_most_need_reading_and_says_so(project, monkeypatch):
    monkeypatch.setattr(selection, "MOST_ROWS", 5)
    write_pair(project)
    project.run()
    evaluation, entries, _ = written(project)
    # Row 20 is unscored, 12 rose, 0 to 9 fell, and both targets get 10 wrong.
    assert [entry["key"] for entry in entries] == [f"r{it}" for it in (0, 1, 10, 12, 20) for _ in range(2)]
    assert "only 5 of the 40 rows" in evaluation["rowNotes"][0]
    assert bar_counts(evaluation["scores"][0]) == [[3, 37, 0, 0], [12, 27, 0, 1]]
    fell = evaluation["sets"]["named"]["new:share:fell"]
    assert (fell["size"], evaluation["sets"]["lists"][fell["rows"]]) == (10, [0, 1])


def test_long_rows_reach_a_limit_sooner(project, monkeypatch):
    monkeypatch.setattr(selection, "MOST_RECORDED", 5_000)
    write_pair(project)
    project.run()
    evaluation, entries, _ = written(project)
    assert 2 < len(entries) < 30
    assert "r20" in [entry["key"] for entry in entries]
    assert "contains only" in evaluation["rowNotes"][0]


def test_the_rows_that_moved_are_those_that_the_change_counts_also_with_repeats(project):
    project.write(
        "app.py", "import random\nchance = random.Random(1)\ndef roll(id):\n    return chance.randint(0, 9)\n"
    )
    project.write("data.jsonl", jsonl({"id": number} for number in range(40)))
    spec = """
        dataset d { from: "data.jsonl" }
        target a { python: "app.py:roll" }
        target b { python: "app.py:roll" }
        eval e { dataset: d, targets: [a, b], repeats: 3, tolerate: 1, score s = 6 / output }
    """
    change = project.run(spec).metrics()["s"]["change"]
    moves = {entry["key"]: entry["scores"][0].get("move", 0) for entry in written(project)[1] if entry["side"] == 1}
    assert [sum(it > 0 for it in moves.values()), sum(it < 0 for it in moves.values())] == [
        change["rose"],
        change["fell"],
    ]


def test_the_earlier_run_is_taken_from_the_store_or_its_file_and_else_is_missed_aloud(project):
    write_pair(project)
    project.cli("run", "spec.eval", "--set", "second=a", "--out", "main.jsonl")
    project.run(None, "--against", "main.jsonl", "--out", "at_once.html")
    assert (project.folder / "at_once.html").read_text(encoding="utf-8").count('"move":-1') == 10
    for arguments in ([], ["rows.jsonl", "--store", "empty", "--against", "main.jsonl"]):
        evaluation, _, text = written(project, *arguments)
        assert (text.count('"move":-1'), text.count('"move":1'), evaluation["rowNotes"]) == (10, 1, [])
    evaluation, _, text = written(project, "rows.jsonl", "--store", "empty")
    assert '"move":' not in text
    assert "is not in the store" in evaluation["rowNotes"][0]


@pytest.mark.parametrize(
    ("values", "first", "last"),
    [
        (range(3), "0", "2"),
        (range(5, 48), "5 to 9", "45 to 47"),
        (range(101), "0 to 9", "90 to 100"),
        ([it / 40 for it in range(-3, 38)], "-0.1 to 0", "0.9 to 1"),
    ],
)
def test_every_value_is_in_one_bin(project, values, first, last):
    project.write("data.jsonl", jsonl({"x": it} for it in values))
    project.run('dataset d { from: "data.jsonl" }\neval e { dataset: d, score s = x }')
    evaluation, entries, _ = written(project)
    [score] = evaluation["scores"]
    assert (score["bins"][0], score["bins"][-3]) == (first, last)
    bins = [entry["scores"][0]["bin"] for entry in entries]
    assert bar_counts(score) == [[bins.count(place) for place in range(len(score["bins"]))]]


def test_a_page_names_no_folder_and_data_opens_no_element(project, provider):
    write_hostile(project, provider)
    project.run(None, "--name", "</title><b>")
    text = written(project)[2]
    assert str(project.folder) not in text
    assert text.count("<script") == text.count("</script") == 3
    assert text.count("</title>") == 1
    assert "<!--" not in text


def test_a_damaged_labels_file_costs_only_the_calibration(project):
    write_pair(project, extra='labels: "labels.jsonl"\nscore short = words(output) < 9')
    project.run()
    project.write("labels.jsonl", "not labels")
    _, entries, text = written(project)
    assert "labels could not be read" in text
    assert len(entries) == 80
    assert str(project.folder) not in text


def test_scores_computed_for_one_earlier_run_are_not_shown_for_another(project):
    project.write("data.jsonl", jsonl([{"id": 1, "first": 1, "second": 0, "third": 0}]))
    spec = 'dataset d {{ from: "data.jsonl", key: id }}\ntarget t {{ output: {} }}\n'
    spec += "eval e {{ dataset: d, targets: [t], score s = output {} }}"
    project.run(spec.format("first", "== 1"), "--name", "first")
    project.run(spec.format("second", "== 1"), "--name", "second")
    project.run(spec.format("third", ">= 1"), "--against", "second")
    _, entries, _ = written(project, "--against", "first")
    assert [(it["scores"][0]["value"], it["scores"][0].get("move")) for it in entries] == [(False, -1), (True, None)]


@pytest.mark.parametrize("obstacle", ["the run is too large", "there is no temporary folder"])
def test_a_page_is_the_same_where_the_rows_cannot_be_copied(project, monkeypatch, obstacle):
    write_pair(project)
    project.run()
    expected = written(project)[2]
    if obstacle == "the run is too large":
        monkeypatch.setattr(rereading, "MOST_COPIED", 5_000)
    else:
        monkeypatch.setattr(rereading, "MOST_IN_MEMORY", 5_000)
        monkeypatch.setattr(tempfile, "tempdir", str(project.folder / "absent"))
    assert written(project)[2] == expected


def test_half_of_a_surrogate_pair_in_a_row_file_is_kept(project):
    write_pair(project)
    project.run()
    rows = project.rows()
    rows[0]["output"] = "half \ud83d"
    project.write("rows.jsonl", jsonl(rows))
    [packed] = re.findall(r'"packed":"([^"]*)"', written(project, "rows.jsonl")[2])
    assert json.loads(gzip.decompress(base64.b64decode(packed)))["records"][0]["output"] == {"text": "half \ud83d"}
