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
    project.write("app.py", f"async def answer(question):\n    return {fails_on!r} not in question")
    project.write("d.jsonl", jsonl(row for row in rows if row))
    return project.run(SPEC.format(gate=gate), *flags)


def make_baseline(project, rows, gate, *flags):
    assert run(project, rows, gate, "--baseline", "--out", "main.jsonl", *flags).code == 0


@pytest.mark.parametrize("blocker", EDITS)
@pytest.mark.parametrize(
    ("before", "after"), [*((part, ()) for part in PARTS), *((part, part) for part in PARTS[:2])], ids=str
)
def test_losses_keep_the_share_that_they_have_in_a_partial_earlier_run(project, blocker, before, after):
    rows, gate = rows_of(range(200)), "require right >= 0.85"
    make_baseline(project, rows, gate, *before)
    edited = [EDITS[blocker](row) if "hard" in row["question"] else row for row in rows]
    ran = run(project, edited, gate, *AGAINST, *after, fails_on="hard")
    assert (ran.code, blocker in ran.notices("blocker")) == (3, True)


@pytest.mark.parametrize("blocker", EDITS)
def test_one_loss_in_a_partial_earlier_run_passes(project, blocker):
    rows, gate = rows_of(range(160)), "require right >= 0.95"
    make_baseline(project, rows, gate, "--limit", 40)
    assert run(project, [EDITS[blocker](rows[0]), *rows[1:]], gate, *AGAINST).code == 0


@pytest.mark.parametrize(("limit", "code"), [(0.70, 0), (0.71, 3)])
@pytest.mark.parametrize("figure", ["require right", "metric rate = count(right) / count(), require rate"])
def test_added_rows_do_not_make_up_for_removed_ones(project, figure, limit, code):
    """70 of 100 rows are left, so the figure is at worst 0.7 however many are added."""
    gate = f"{figure} >= {limit}"
    make_baseline(project, rows_of(range(100)), gate)
    easy = [row for row in rows_of(range(300)) if "easy" in row["question"]]
    assert run(project, easy, gate, *AGAINST, fails_on="hard").code == code


def test_rows_that_were_removed_within_the_limit_all_count(project):
    rows, gate = rows_of(range(400)), "require no_regression()"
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


@pytest.mark.parametrize("flag", ["--limit", "--sample"])
def test_a_part_keeps_to_the_rows_whose_outputs_are_stored(project, flag):
    make_baseline(project, rows_of(range(100)), "", flag, 50)
    ran = run(project, rows_of(range(149, -1, -1)), "", "--outputs-from", "main.jsonl", flag, 50)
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


@pytest.mark.parametrize(("limit", "code"), [(33, 0), (32, 3)])
def test_a_total_of_some_rows_starts_from_the_earlier_total(project, limit, code):
    """The earlier run fails on 33 rows. Two are among the first 32, which alone would suggest 25."""
    rows, gate = rows_of(range(400)), f"metric wrong = count(not right), require wrong <= {limit}"
    run(project, rows, gate, "--baseline", "--out", "main.jsonl", fails_on="hard 3")
    assert run(project, rows, gate, *AGAINST, "--limit", 32, fails_on="hard 3").code == code


def test_a_minimum_that_all_rows_would_reach_does_not_fail(project):
    rows, gate = rows_of(range(100)), "metric good = count(right), require good >= 90"
    make_baseline(project, rows, gate)
    assert run(project, rows, gate, *AGAINST, "--sample", 50).notices("blocker") == {"partial-total"}
    assert run(project, rows, gate, *AGAINST, "--sample", 50, fails_on="hard").code == 1


@pytest.mark.parametrize("against", [("--against", "last"), ("--name", "main", "--against", "main")], ids=str)
@pytest.mark.parametrize("part", [("--limit", 20), ("--sample", 1), ("--eval", "other")], ids=str)
def test_a_trial_on_a_part_does_not_replace_the_baseline(project, against, part):
    rows, gate = rows_of(range(200)), "require right.change >= 0 }\neval other { dataset: d, score due = is_due == true"
    make_baseline(project, rows, gate, "--name", "main")
    assert run(project, rows, gate, *against, *part, fails_on="hard 5").code == 0
    assert run(project, rows, gate, *against, fails_on="hard 5").code == 1


@pytest.mark.parametrize(
    ("between", "code"), [((), 1), (("--against", "last", "--limit", 20), 1), (("--baseline",), 0)], ids=str
)
def test_after_a_failed_comparison_only_a_pass_or_the_flag_moves_the_baseline(project, between, code):
    rows, gate = rows_of(range(60)), "require right.change >= 0"
    make_baseline(project, rows, gate, "--limit", 40)
    assert run(project, rows, gate, "--against", "last", "--limit", 40, fails_on="hard 3").code == 1
    project.run(None, *between)
    assert project.run(None, "--against", "last").code == code


@pytest.mark.parametrize("part", [("--eval", "other"), ("--target", "old")], ids=str)
def test_what_the_earlier_runs_flags_left_out_is_not_new(project, part):
    project.write("d.jsonl", jsonl({"id": n, "a": True, "b": True} for n in range(20)))
    spec = """
        dataset d { from: "d.jsonl", key: id }
        target old { output: a }
        target bot { output: b }
        eval other { dataset: d, targets: [old], score right = output == true }
        eval e { dataset: d, targets: [old, bot], score right = output == true, require no_regression() for bot }
    """
    assert project.run(spec, "--baseline", *part).code == 0
    for _ in range(2):
        assert project.run(None, "--against", "last").notices("blocker") == {"no-baseline"}
    assert project.run(None, "--against", "last", "--baseline").code == 0
    assert project.run(None, "--against", "last").code == 0


def test_a_run_without_the_flag_does_not_replace_the_baseline(project):
    rows, gate = rows_of(range(60)), "require no_regression()"
    assert run(project, rows, gate).code == 3
    assert run(project, rows, gate, "--against", "last").code == 0
    assert run(project, rows, gate, fails_on="hard").code == 3
    assert project.run(None, "--against", "last").code == 1


def test_a_renamed_spec_keeps_its_baseline_after_a_failure(project):
    rows, gate = rows_of(range(60)), "require no_regression()"
    make_baseline(project, rows, gate)
    project.write("app.py", "def answer(question):\n    return False")
    (project.folder / "spec.eval").rename(project.folder / "renamed.eval")
    assert [project.cli("run", "renamed.eval", "--against", "last").code for _ in range(3)] == [1, 1, 1]


def test_a_repaired_system_becomes_the_baseline(project):
    rows, gate = rows_of(range(40)), "require right.change >= 0"
    make_baseline(project, rows, gate)
    run(project, rows, gate, "--against", "last", fails_on="hard")
    repaired = run(project, rows, gate, "--against", "last")
    assert project.run(None, "--against", "last").json["against"] == repaired.json["run"]


@pytest.mark.parametrize("is_marked", [False, True])
def test_a_part_is_the_baseline_if_it_is_the_only_run_or_is_marked_as_one(project, is_marked):
    rows, gate = rows_of(range(100)), "require right >= 0.9"
    if is_marked:
        make_baseline(project, rows, gate)
        make_baseline(project, rows, gate, "--limit", 50)
    else:
        run(project, rows, gate, "--limit", 50)
    assert run(project, rows, gate, "--against", "last").metrics()["right"]["change"]["n"] == 50


@pytest.mark.parametrize("figure", ["mean(len(question)) by id < 10", "mean(len(question)) where id < 10"])
@pytest.mark.parametrize(("removed", "code"), [(range(1), 0), (range(5), 3), (range(50, 55), 0)], ids=str)
def test_a_figure_without_a_worst_value_may_lose_few_of_its_own_rows(project, figure, removed, code):
    def run_without(removed, *flags):
        project.write("d.jsonl", jsonl(row for row in rows_of(range(260)) if row["id"] not in removed))
        return project.run(spec, *flags)

    project.write("app.py", "async def answer(question):\n    return True")
    spec = SPEC.format(gate=f"metric size = {figure}, require size <= 9")
    run_without((), "--baseline", "--out", "main.jsonl")
    assert run_without(removed, *AGAINST).code == code
