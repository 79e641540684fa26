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
def test_a_limit_keeps_to_the_earlier_runs_first_rows(project, before, fails_on, code):
    rows, gate = rows_of(range(100)), "require no_regression()"
    make_baseline(project, rows, gate, *before)
    rows = rows_of(range(103, 110)) + sorted(rows, key=lambda row: "hard" in row["question"])
    assert run(project, rows, gate, *AGAINST, "--limit", 50, fails_on=fails_on).code == code
    assert {int(row["key"]) for row in project.rows()} == set(range(50))
    assert project.cli("plan", "spec.eval", *AGAINST, "--limit", 50, "--row", "104").code == 2


def test_a_limit_keeps_to_the_rows_whose_outputs_are_stored(project):
    make_baseline(project, rows_of(range(100)), "", "--limit", 50)
    ran = run(project, rows_of(range(99, -1, -1)), "", "--outputs-from", "main.jsonl", "--limit", 50)
    assert (ran.code, ran.metrics()["right"]["n"]) == (0, 50)


def test_a_sample_follows_rows_that_are_renumbered(project):
    rows, gate = rows_of(range(400)), "require no_regression()"
    make_baseline(project, rows, gate, "--sample", 40)
    ran = run(project, [row | {"id": row["id"] + 1000} for row in rows], gate, *AGAINST, "--sample", 40)
    assert (ran.code, ran.metrics()["right"]["change"]["n"]) == (0, 40)


def test_a_sample_gives_new_rows_their_chance(project):
    make_baseline(project, rows_of(range(200)), "", "--sample", 40)
    run(project, rows_of(range(400)), "", "--sample", 40)
    alone = [row["key"] for row in project.rows()]
    project.run(None, *AGAINST, "--sample", 40)
    assert [row["key"] for row in project.rows()] == alone


@pytest.mark.parametrize(("before", "limit", "code"), [((), 119, 3), ((), 120, 0), (("--limit", 40), 12, 0)], ids=str)
def test_a_total_of_some_rows_is_scaled_to_the_earlier_runs_size(project, before, limit, code):
    """12 of the first 40 rows fail, which makes 120 of 400."""
    rows, gate = rows_of(range(400)), f"metric wrong = count(not right), require wrong <= {limit}"
    make_baseline(project, rows, gate, *before)
    ran = run(project, rows, gate, *AGAINST, "--limit", 40, fails_on="hard")
    assert (ran.code, ran.notices("blocker")) == (code, {"partial-total"} if code else set())


@pytest.mark.parametrize("figure", ["mean(len(question)) by id < 10", "mean(len(question)) where id < 10"])
@pytest.mark.parametrize(("removed", "code"), [(range(1), 0), (range(5), 3), (range(50, 55), 0)], ids=str)
def test_a_figure_without_a_worst_value_may_lose_few_of_its_own_rows(project, figure, removed, code):
    def run_without(removed, *flags):
        project.write("d.jsonl", jsonl(row for row in rows_of(range(400)) if row["id"] not in removed))
        return project.run(spec, *flags)

    project.write("app.py", "def answer(question):\n    return True")
    spec = SPEC.format(gate=f"metric size = {figure}, require size <= 9")
    run_without((), "--baseline", "--out", "main.jsonl")
    assert run_without(removed, *AGAINST).code == code


LOGS = {
    "recorded": "target bot { output: said }\neval e { dataset: d, targets: [bot], score right = output == gold,",
    "without targets": "eval e { dataset: d, score right = said == gold,",
}


def run_log(project, answers, *flags, kind="recorded", gate="no_regression()", key=", key: id"):
    rows = []
    for n, said in enumerate(answers):
        rows.append({"id": n, "question": f"q{n % 200}", "gold": "yes", "said": said, "usd": 1 if n < 200 else 2})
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
    assert run_log(project, ["yes"] * 150 + GOOD * 5 + BAD * 6, *AGAINST, kind=kind).code == 0


@pytest.mark.parametrize("kind", LOGS)
def test_a_few_corrected_outputs_do_not_make_a_new_recording(project, kind):
    run_log(project, GOOD * 20, "--baseline", "--out", "main.jsonl", kind=kind)
    assert run_log(project, ["yes"] * 20 + GOOD * 18 + BAD * 6, *AGAINST, kind=kind).code == 3


@pytest.mark.parametrize("figure", ["count(not right)", "count() where not right", "count(not right) / count()"])
@pytest.mark.parametrize(("added", "code"), [(BAD * 6, 3), (GOOD * 60, 0)], ids=["worse", "more"])
def test_a_total_of_appended_rows_is_compared_by_the_row(project, figure, added, code):
    gate = f"no_regression([m]), lower_is_better: [m], metric m = {figure}"
    run_log(project, GOOD * 20, "--baseline", "--out", "main.jsonl", gate=gate)
    assert run_log(project, GOOD * 20 + added, *AGAINST, gate=gate).code == code


def test_a_flat_price_may_not_rise_on_appended_rows(project):
    gate = "no_regression([m]), lower_is_better: [m], metric m = mean(usd)"
    run_log(project, GOOD * 20, "--baseline", "--out", "main.jsonl", gate=gate)
    assert run_log(project, GOOD * 24, *AGAINST, gate=gate).notices("blocker") == {"appended-loss"}


def test_a_sample_of_many_appended_rows_is_tested(project):
    run_log(project, GOOD * 100, "--baseline", "--out", "main.jsonl")
    assert run_log(project, GOOD * 100 + ["no"] * 150, *AGAINST, "--sample", 100).code == 3
