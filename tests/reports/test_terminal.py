import re

import pytest

from evaldsl.analysis.wording import number
from tests.support.results import judged, paired, write_spec

HOSTILE = "\x1b[31m[red]x[/red]\x07\x08\r\u202e\x9b<script>"


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def test_a_comparison_at_a_glance(project):
    body = "score ok = output == 1\nmetric right = count(ok)\nrequire ok.change.low > 0"
    write_spec(project, body, paired(both=25, rose=14, fell=1), ["old", "new"])
    assert project.cli("run", "spec.eval").out.splitlines()[:-1] == [
        "main: 40 rows",
        "",
        "metric  target  value  95% interval         rows  unscored",
        "------  ------  -----  --------------  ---------  --------",
        "ok      old     0.650  0.495 to 0.779  40 scored         0",
        "        new     0.975  0.871 to 0.996  40 scored         0",
        "right   old        26  -               40 scored         0",
        "        new        39  -               40 scored         0",
        "",
        "Change from old to new",
        "metric  change  95% interval           p  rose/fell  finding",
        "------  ------  ----------------  ------  ---------  ---------------",
        "ok      +0.325  +0.141 to +0.478  <0.001       14/1  higher (better)",
        "right      +13  +5.7 to +19.1     <0.001       14/1  higher (better)",
        "",
        "Worst rows",
        "  row 40, new",
        "    question: Question 40?",
        "    output: 0",
        "    ok: false",
        "",
        "Requirements",
        "  pass  ok.change.low > 0  (new)",
        "",
        "new against old: ok is higher by 0.325 (better); right is higher by 13 (better).",
        "Passed: 1 of 1 requirement met.",
    ]


def test_a_worst_row_shows_an_expected_value_that_equals_its_key(project):
    write_spec(project, "score ok = output == gold", [{"bot": 7, "gold": 1}], ["bot"])
    said = project.cli("run", "spec.eval", "--out", "report.md").said
    assert "row 1 gold: 1 output: 7" in said
    assert "gold" in (project.folder / "report.md").read_text("utf-8").partition("Worst")[2]


def test_an_unclear_change_says_how_many_rows_it_would_take(project):
    write_spec(project, "score ok = output == 1", paired(both=10, rose=4, fell=2), ["old", "new"])
    said = project.cli("run", "spec.eval").said
    assert re.search(r"no clear change Rows needed to detect a change of this size: about \d+ for ok\.", said)
    assert "only 16 rows" in said


def test_long_names_fit_in_80_columns(project):
    names = ["the_prompt_of_last_spring", "a_warmer_prompt_with_examples", "a_colder_prompt_with_examples"]
    rows = [{**dict.fromkeys(names, i % 2), names[1]: 1, "topic": "a rather long topic " * 3} for i in range(40)]
    write_spec(project, "metric share_of_answers_that_follow = mean(output == 1) by topic", rows, names)
    lines = project.cli("run", "spec.eval").out.splitlines() + project.cli("compare", "last").out.splitlines()
    assert max(map(len, lines)) <= 80
    assert any(names[1] in line and "+0.500" in line for line in lines)


def test_a_note_on_many_figures_is_said_once(project):
    write_spec(project, "score a = output\nscore b = output + 1", paired(both=1), ["old", "new"])
    assert project.cli("run", "spec.eval").said.count("a, b: an interval needs more than one row") == 1


def test_only_the_first_slices_are_listed(project):
    write_spec(project, "metric m = count() by id", paired(both=40))
    assert "25 of 40 slices are shown" in project.cli("run", "spec.eval").said


def test_a_score_against_the_baseline_has_no_line_for_it(project):
    write_spec(project, "score wins = output > baseline.output\nrequire wins > 0", paired(rose=40), ["old", "new"])
    said = project.cli("run", "spec.eval").said
    assert "wins new 1.000" in said
    assert "old" not in said


def test_the_worst_rows_are_different_rows(project):
    write_spec(project, "repeats: 3\nscore ok = output == 1", paired(neither=5), ["new"])
    assert re.findall(r"row (\d), repeat", project.cli("run", "spec.eval").out) == ["1", "2", "3"]


def test_what_users_and_models_wrote_stays_text(project, provider):
    body = "judge: grader\nscore s = sound(output)\nmetric m = mean(s) by topic\nscore n = number(topic)"
    runs = []
    for word in ("GOOD", "BAD"):
        rows = [{"id": HOSTILE, "bot": word + HOSTILE, "topic": HOSTILE, HOSTILE: HOSTILE}]
        write_spec(project, body + f"  # {HOSTILE[:18]}", rows, ["bot"], head=judged(provider))
        runs.append(project.cli("run", "spec.eval", "--name", HOSTILE, "--tag", f"a={HOSTILE}"))
    first = project.cli("runs", "--json").json[1]["run"]
    for words in (["runs"], ["show"], ["show", "--row", HOSTILE], ["show", "--spec"], ["compare", first]):
        runs.append(project.cli(*words))
    for ran in runs:
        assert "\\x1b[31m[red]x" in ran.out
        assert all(line.isprintable() for line in ran.out.split("\n"))


@pytest.mark.parametrize(
    ("value", "options", "text"),
    [
        (0.84, {}, "0.840"),
        (0.00042, {}, "0.00042"),
        (1234.6, {}, "1,235"),
        (12.0, {"whole": True}, "12"),
        (12.5, {"whole": True, "signed": True}, "+12.50"),
        (-1e-17, {"signed": True}, "0.000"),
        (3e300, {}, "3.00e+300"),
    ],
)
def test_numbers(value, options, text):
    assert number(value, **options) == text
