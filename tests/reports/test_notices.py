"""What must not be missed in any report: few pairs, blockers, what was accepted, and what to do about unscored rows."""

import re

import pytest

from tests.support.provider import Answer
from tests.support.results import judged, paired, write_spec

KEYLESS = """
dataset data { from: "data.csv" }
eval main { dataset: data, score ok = n > 1, require ok.change.high >= 0 }
"""


def reports(project, *flags):
    """The terminal's, the Markdown, the page and the JUnit file."""
    names = ["out.md", "out.html", "out.xml"]
    ran = project.cli("run", "spec.eval", *flags, *(f"--out={name}" for name in names))
    return [ran.said, *((project.folder / name).read_text(encoding="utf-8") for name in names)]


def write_numbers(project, edited):
    project.write("data.csv", "n,note\n" + "".join(f"{n},{'new' if n < edited else 'old'}\n" for n in range(60)))


@pytest.fixture
def main(project):
    write_numbers(project, 0)
    project.run(KEYLESS, "--baseline", "--out", "main.jsonl")


def test_few_pairs_are_warned_of_and_counted_beside_the_change(project, main):
    write_numbers(project, 57)
    terminal, markdown, page, junit = reports(project, "--against", "main.jsonl")
    assert all("only 3 of 60 rows of `main` can be paired with run" in it for it in (terminal, markdown, page, junit))
    assert "without a `key`, a row whose input was edited" in terminal
    assert re.search(r" pairs .* 3 0/0 no change .*no change; this is based on only 3 pairs", terminal)
    assert "without a `key`" in markdown.partition("<details>")[0]
    assert "), 3 pairs |" in markdown
    assert re.search(r'"pairs": ?\{[^{}]*"text": ?"3 pairs"', page)


def test_a_limit_and_a_few_edited_rows_are_no_cause_for_a_warning(project, main):
    assert "only some of the other's rows" in reports(project, "--against", "main.jsonl", "--limit", "10")[0]
    write_numbers(project, 3)
    assert project.run(None, "--against", "main.jsonl").json["warnings"] == []


def test_every_report_has_the_blocker_and_the_line_that_accepts_it_and_then_the_reason(project, main):
    project.write("data.csv", "n,note\n" + "".join(f"{n},old\n" for n in range(30)))
    found = reports(project, "--against", "main.jsonl")
    [line] = re.findall(r"accept: \{.*?\}", found[0])
    assert all("the dataset no longer has 30 rows" in report and "rows-removed:" in report for report in found)
    assert found[1].startswith("## ⚠️ Incomplete")

    line = line.replace("Why this is acceptable.", "They were retired.")
    project.write("spec.eval", KEYLESS.replace("score ok", f"{line}, score ok"))
    found = reports(project, "--against", "main.jsonl")
    assert all("They were retired." in report for report in found)
    assert "Passed: 1 of 1 requirement met, with 1 accepted blocker." in found[0]
    assert found[1].startswith("## ✅ Passed")


@pytest.mark.parametrize(
    ("trouble", "hint", "other"),
    [(Answer(status=500), "tries the failed calls again", "reasks"), ("Hm.", "raise `reasks`", "failed calls")],
)
def test_an_incomplete_run_says_why_once_and_how_to_go_on(project, provider, trouble, hint, other):
    head, rows = judged(provider), [{"old": f"GOOD{n}", "new": f"GOOD{n}" if n > 2 else f"BAD{n}"} for n in range(40)]
    provider.answer = lambda seen: trouble if "BAD" in seen.prompt else "<verdict>yes</verdict>"
    body = "judge: grader\nscore ok = sound(output)\nmetric m = sum(ok)\nrequire ok > 0 and m.change > -9\n"
    write_spec(project, body, rows, ["old", "new"], head=head)
    found = reports(project)
    assert "blocker: `ok` has 37 of 40 scored (new) help:" in found[0]
    assert found[0].endswith("--unscored")
    assert all(hint in it and other not in it and "`tolerate: 0.1`" in it for it in found)
    write_spec(project, body + "tolerate: 0.1", rows, ["old", "new"], head=head)
    assert project.run().code == 0


def test_a_metric_that_slices_a_score_leaves_it_the_headlines(project):
    rows = [row | {"topic": "a"} for row in paired(both=10, rose=20)]
    write_spec(project, "score ok = output == 1\nmetric by_topic = mean(ok) by topic", rows, ["old", "new"])
    terminal, _, page, _ = reports(project)
    assert "new against old: ok is higher" in terminal
    assert re.search(r'"name": ?"by_topic".*"headline": ?"ok"', page)
    assert project.cli("runs").said.endswith("main: ok 1.000")
