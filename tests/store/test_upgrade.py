"""`runs_of_releases/` has what each release stored for one spec. Never remake those files.

Each made the run `first` and its row file, took three model-labelled labels, and made `second` against `first` with an
edited rubric. The target wrote its thinking in tags.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.store.test_released import includes

RELEASES = Path(__file__).with_name("runs_of_releases")


@pytest.fixture(params=["store_1", "store_3"], autouse=True)
def release(request, project, provider, monkeypatch):
    monkeypatch.setenv("PROVIDER_URL", provider.url)
    provider.answer = "<reasoning>It fits.</reasoning><verdict>yes</verdict>"
    for path in [*RELEASES.glob("*.*"), *(RELEASES / request.param).glob("*.jsonl")]:
        shutil.copy(path, project.folder)
    script = (RELEASES / request.param / "store.sql").read_text(encoding="utf-8")
    (project.folder / ".evaldsl").mkdir()
    with closing(sqlite3.connect(project.folder / ".evaldsl" / "store.sqlite")) as store:
        store.executescript(script.replace("/project", str(project.folder)))
    return request.param


def rows_of(project, eval_name):
    return [row for row in project.rows() if row["eval"] == eval_name]


@pytest.mark.parametrize("run", ["first", "first.jsonl"])
def test_a_run_shows_what_it_stored(project, run):
    assert project.cli("report", run, "--out", "rows.jsonl").code == 0
    stored = project.rows("first.jsonl")
    about = stored[0].pop("about")
    assert includes(project.rows(), stored)
    for name, result in about["evals"].items():
        assert includes(project.rows()[0]["about"]["evals"][name]["targets"], result["targets"])


def test_labels_still_belong_to_their_outputs(project):
    ran = project.cli("calibrate", "first", "--score", "judged")
    assert "3 labels" in ran.said


@pytest.mark.parametrize("run", ["first", "first.jsonl"])
def test_outputs_are_scored_again_as_today_would_have_kept_them(project, run):
    spec = (project.folder / "spec.eval").read_text(encoding="utf-8")
    ran = project.run(spec.replace("score judged", "let thought = thinking, score judged"), "--outputs-from", run)
    assert ran.code == 0
    answers = [(row["output"], row["lets"]["thought"]) for row in rows_of(project, "answers")]
    assert answers == [("Where.", "Hm."), ("When.", "Hm."), ("Why.", "Hm.")]
    assert [row["scores"]["amount"]["value"] for row in rows_of(project, "commas")] == [1.25, 2.5, 0.75]
    assert [row["scores"]["amount"]["value"] for row in rows_of(project, "workbook")] == [0.4, 0.2]


def test_an_unchanged_workbook_shows_no_change(project):
    ran = project.run(None, "--eval", "workbook", "--against", "first")
    change = ran.metrics()["amount"]["change"]
    assert (change["n"], change["value"]) == (2, 0)


def test_a_price_that_has_been_edited_since_keeps_its_decimal_comma(project):
    project.write("prices.csv", "id;question;price\na;Where?;1,5\nb;When?;2,75\nc;Why?;1,0\n")
    ran = project.run(None, "--eval", "commas", "--against", "first")
    assert ran.metrics()["amount"]["change"]["value"] == 0.25


def test_two_rubrics_are_compared_only_if_the_later_run_scored_both_sides(project, release):
    said = project.cli("compare", "first", "second").said
    assert ("the rubric `sound` changed" in said) == (release == "store_1")
