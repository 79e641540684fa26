"""Where recorded outputs only grow, the new rows are all that can show a loss."""

import pytest

from tests.support.reports import jsonl

AGAINST = "--against", "main.jsonl"
LOGS = {
    "recorded": "target bot { output: said }\neval e { dataset: d, targets: [bot], score right = output == gold,",
    "without targets": "eval e { dataset: d, score right = said == gold,",
}


def run_log(project, answers, *flags, kind="recorded", gate="no_regression()", key=", key: id", is_newest_first=False):
    rows = []
    for n, said in enumerate(answers):
        rows.append({"id": n, "question": f"q{n % 200}", "gold": "yes", "said": said, "usd": 1 if n < 200 else 2})
    project.write("d.jsonl", jsonl(rows[::-1] if is_newest_first else rows))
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


def test_a_limit_takes_a_logs_first_rows_as_well_as_the_earlier_ones(project):
    run_log(project, GOOD * 20, "--baseline", "--out", "main.jsonl", "--limit", 50, is_newest_first=True)
    ran = run_log(project, GOOD * 20 + BAD * 5, *AGAINST, "--limit", 50, is_newest_first=True)
    assert (ran.notices("blocker"), ran.metrics()["right"]["n"]) == ({"appended-loss"}, 100)


def test_appended_rows_that_failed_count_at_their_worst(project):
    gate = "no_regression(), tolerate: 0.05"
    run_log(project, GOOD * 60, "--baseline", "--out", "main.jsonl", gate=gate)
    assert run_log(project, GOOD * 60 + [None] * 31, *AGAINST, gate=gate).notices("blocker") == {"appended-loss"}


def test_rows_without_a_key_keep_their_partners_when_others_are_put_before_them(project):
    def run(answers, *flags):
        project.write("d.jsonl", jsonl({"question": f"q{n % 5}", "gold": "yes", "said": said} for n, said in answers))
        return project.run(f'dataset d {{ from: "d.jsonl" }}\n{LOGS["recorded"]} }}', *flags)

    old = list(enumerate(["yes"] * 40 + ["no"] * 10))
    run(old, "--out", "main.jsonl")
    change = run([*enumerate(["no"] * 10), *old], *AGAINST).metrics()["right"]["change"]
    assert (change["n"], change["rose"], change["fell"]) == (50, 0, 0)
