"""Rows that only one of two runs has must not hide a loss, whether a flag left them out or they were added."""

import pytest

from tests.support.reports import jsonl

AGAINST = "--against", "main.jsonl"
SPEC = """
dataset d {{ from: "d.jsonl", key: id }}
target bot {{ python: "app.py:answer" }}
eval e {{ dataset: d, targets: [bot], higher_is_better: [right], score right = output == true if is_due else none
  {gate}
}}
"""
EDITS = {
    "rows-removed": lambda row: None,
    "rows-skipped": lambda row: row | {"is_due": False},
    "input-edited": lambda row: row | {"question": f"simple {row['id']}"},
}
PARTS = [("--until-decided",), ("--sample", 40), ("--limit", 40)]


def rows_of(ids):
    """Three in ten are hard."""
    return [{"id": n, "question": f"{'hard' if n % 10 < 3 else 'easy'} {n}", "is_due": True} for n in ids]


def run(project, rows, gate, *flags, fails_on="nothing"):
    project.write("app.py", f"def answer(question):\n    return {fails_on!r} not in question")
    project.write("d.jsonl", jsonl(row for row in rows if row))
    return project.run(SPEC.format(gate=gate), *flags)


def make_baseline(project, rows, gate, *flags):
    assert run(project, rows, gate, "--baseline", "--out", "main.jsonl", *flags).code == 0


@pytest.mark.parametrize("blocker", EDITS)
@pytest.mark.parametrize(
    ("before", "after"), [*((part, ()) for part in PARTS), *((part, part) for part in PARTS[:2])], ids=str
)
def test_losses_keep_the_share_that_they_have_in_a_partial_earlier_run(project, blocker, before, after):
    rows, gate = rows_of(range(400)), "require right >= 0.85"
    make_baseline(project, rows, gate, *before)
    edited = [EDITS[blocker](row) if "hard" in row["question"] else row for row in rows]
    ran = run(project, edited, gate, *AGAINST, *after, fails_on="hard")
    assert (ran.code, blocker in ran.notices("blocker")) == (3, True)


@pytest.mark.parametrize("blocker", EDITS)
def test_one_loss_in_a_partial_earlier_run_passes(project, blocker):
    rows, gate = rows_of(range(400)), "require right >= 0.95"
    make_baseline(project, rows, gate, "--limit", 40)
    assert run(project, [EDITS[blocker](rows[0]), *rows[1:]], gate, *AGAINST).code == 0


@pytest.mark.parametrize(("limit", "code"), [(0.70, 0), (0.71, 3)])
def test_added_rows_do_not_make_up_for_removed_ones(project, limit, code):
    """70 of 100 rows are left, so the figure is at worst 0.7 however many are added."""
    gate = f"require right >= {limit}"
    make_baseline(project, rows_of(range(100)), gate)
    easy = [row for row in rows_of(range(1000)) if "easy" in row["question"]]
    assert run(project, easy, gate, *AGAINST, fails_on="hard").code == code


def test_rows_that_were_removed_within_the_limit_all_count(project):
    rows, gate = rows_of(range(1000)), "require no_regression()"
    make_baseline(project, rows, gate, "--limit", 50)
    kept = [row for row in rows if row["id"] >= 50 or "easy" in row["question"]]
    assert run(project, kept, gate, *AGAINST, "--limit", 50).notices("blocker") == {"rows-removed"}


@pytest.mark.parametrize("before", [(), ("--limit", 50)], ids=str)
@pytest.mark.parametrize(("fails_on", "code"), [("hard", 1), ("nothing", 0)])
def test_rows_that_are_pushed_beyond_the_limit_are_still_run(project, before, fails_on, code):
    rows, gate = rows_of(range(100)), "require no_regression()"
    make_baseline(project, rows, gate, *before)
    rows.sort(key=lambda row: "hard" in row["question"])
    ran = run(project, rows, gate, *AGAINST, "--limit", 50, fails_on=fails_on)
    right = ran.metrics()["right"]
    assert (ran.code, right["n"], "beyond-limit" in ran.notices("note")) == (code, 65, True)
    assert "65 rows" in project.cli("plan", "spec.eval", *AGAINST, "--limit", 50).out


@pytest.mark.parametrize(("gate", "ids"), [("", range(99, -1, -1)), ("require no_regression()", range(100))])
def test_the_limit_is_exact_without_a_gate_or_a_move(project, gate, ids):
    make_baseline(project, rows_of(range(100)), gate)
    ran = run(project, rows_of(ids), gate, *AGAINST, "--limit", 50)
    assert (ran.metrics()["right"]["n"], "beyond-limit" in ran.notices("note")) == (50, False)


LOGS = {
    "recorded": "target bot { output: said }\neval e { dataset: d, targets: [bot], score right = output == gold,",
    "without targets": "eval e { dataset: d, score right = said == gold,",
}


def run_log(project, answers, *flags, kind="recorded", gate="no_regression()", key=", key: id"):
    rows = ({"id": n, "question": f"q{n % 200}", "gold": "yes", "said": said} for n, said in enumerate(answers))
    project.write("d.jsonl", jsonl(rows))
    return project.run(f'dataset d {{ from: "d.jsonl"{key} }}\n{LOGS[kind]} require {gate} }}', *flags)


GOOD = ["yes"] * 9 + ["no"]
BAD = ["yes", "no"] * 5


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("key", ["", ", key: id"])
@pytest.mark.parametrize(("added", "blockers"), [(BAD * 4, {"appended-loss"}), (GOOD * 4, set()), (["no"] * 9, set())])
def test_many_appended_outputs_may_not_be_clearly_worse(project, kind, key, added, blockers):
    run_log(project, GOOD * 20, "--baseline", "--out", "main.jsonl", kind=kind, key=key)
    ran = run_log(project, GOOD * 20 + added, *AGAINST, kind=kind, key=key)
    assert (ran.code, ran.notices("blocker")) == (3 if blockers else 0, blockers)


@pytest.mark.parametrize("flags", [(), ("--until-decided",)], ids=str)
@pytest.mark.parametrize(
    ("gate", "code"),
    [("right.change >= -0.1", 3), ("no_regression(margin: 0.1)", 3), ("no_regression(margin: 0.5)", 0)],
)
def test_appended_outputs_are_held_to_the_requirement(project, gate, code, flags):
    run_log(project, GOOD * 50, "--baseline", "--out", "main.jsonl", gate=gate)
    assert run_log(project, GOOD * 50 + BAD * 6, *AGAINST, *flags, gate=gate).code == code


def test_appended_rows_that_are_harder_can_be_accepted(project):
    run_log(project, GOOD * 20, "--baseline", "--out", "main.jsonl")
    ran = run_log(project, GOOD * 20 + BAD * 4, *AGAINST)
    [blocker] = ran.json["evals"]["e"]["requirements"][0]["blockers"]
    gate = f'no_regression(), accept: {{ "{blocker}": "They are harder." }}'
    assert run_log(project, GOOD * 20 + BAD * 4, *AGAINST, gate=gate).code == 0


@pytest.mark.parametrize("kind", LOGS)
def test_harder_rows_may_be_added_to_outputs_that_were_recorded_anew(project, kind):
    run_log(project, GOOD * 20, "--baseline", "--out", "main.jsonl", kind=kind)
    assert run_log(project, ["yes"] * 10 + GOOD * 19 + BAD * 6, *AGAINST, kind=kind).code == 0
