"""A requirement must also hold on the data as the earlier run had it."""

import json

import pytest

from tests.support.reports import jsonl

AGAINST = "--against", "main.jsonl"
RIGHT = "score right = contains(output, gold), higher_is_better: [right]"


def row(number, **cells):
    return {"id": number, "said": "yes, in full", "gold": "yes, in full", "area": "vip", "topic": number} | cells


def run(project, rows, body, *flags, dataset=""):
    project.write("d.jsonl", jsonl(rows))
    spec = f"""
        dataset d {{ from: "d.jsonl", key: id, {dataset} }}
        target bot {{ output: said }}
        eval e {{ dataset: d, targets: [bot]
          {body}
        }}
    """
    return project.run(spec, *flags)


def outcome(project, before, after, body, dataset=""):
    run(project, before, body, "--baseline", "--out", "main.jsonl", dataset=dataset)
    ran = run(project, after, body, *AGAINST, dataset=dataset)
    return ran.code, ran.notices("blocker")


def broken(count, rows=100, **edits):
    """Rows of which the first have become worse, and have these edits."""
    return [row(number, said="yes", **edits) if number < count else row(number) for number in range(rows)]


BLOCKED = 3, {"data-edited"}
PASSED = 0, set()


@pytest.mark.parametrize("gate", ["no_regression()", "right >= 0.9", "right.change >= -0.05"])
def test_looser_expected_values_do_not_hide_a_fall(project, gate):
    assert outcome(project, broken(0), broken(30, gold="yes"), f"{RIGHT}, require {gate}") == BLOCKED


@pytest.mark.parametrize(("old", "new"), [("right", "fine"), ("gold", "expected"), ("contains(", "true and contains(")])
@pytest.mark.parametrize(("after", "expected"), [(broken(30, gold="yes"), BLOCKED), (broken(0), PASSED)])
def test_an_edit_of_the_spec_changes_nothing_about_that(project, old, new, after, expected):
    before = [cells | {"gold": "yse"} if cells["id"] >= 80 else cells for cells in broken(0)]
    body = f"{RIGHT}, require no_regression()"
    run(project, before, body, "--baseline", "--out", "main.jsonl")
    after = json.loads(json.dumps(after).replace(f'"{old}"', f'"{new}"'))
    ran = run(project, after, body.replace(old, new), *AGAINST)
    assert (ran.code, ran.notices("blocker")) == expected


def test_an_accepted_input_covers_no_edit_of_an_expected_value(project):
    project.write("app.py", "def answer(said):\n    return said")
    spec = f"""
        dataset d {{ from: "d.jsonl", key: id }}
        target bot {{ python: "app.py:answer" }}
        eval e {{ dataset: d, targets: [bot], accept: {{ "input-edited:said": "It is retrieved." }}
          {RIGHT}, require no_regression()
        }}
    """
    project.write("d.jsonl", jsonl(broken(0)))
    project.run(spec, "--baseline", "--out", "main.jsonl")
    project.write("d.jsonl", jsonl(broken(30, gold="yes")))
    assert project.run(None, *AGAINST).notices("blocker") == {"data-edited"}


@pytest.mark.parametrize(
    ("after", "blocker"), [(broken(30, topic=0), "data-edited"), (broken(0, 10), "rows-removed")], ids=["merged", "cut"]
)
def test_accepting_too_few_rows_covers_no_clear_loss(project, after, blocker):
    body = f'{RIGHT}, require no_regression(), accept: {{ "inconclusive:right": "We have few rows." }}'
    assert outcome(project, broken(0), after, body, "cluster: topic") == (3, {blocker})


def test_expected_values_that_are_copied_from_the_new_outputs_do_not_hide_a_fall(project):
    before = [row(number, said="no" if number < 30 else "yes", gold="yes") for number in range(100)]
    after = [row(number, said="no", gold="no") if number < 60 else before[number] for number in range(100)]
    assert outcome(project, before, after, "score right = output == gold, require no_regression()") == BLOCKED


def test_a_check_cannot_be_taken_from_the_rows_that_fail_it(project):
    short, whole = {"type": "contains", "value": "yes"}, {"type": "equals", "value": "yes, in full"}
    before = [cells | {"checks": [short, whole]} for cells in broken(0)]
    after = [{"checks": [short, whole]} | cells for cells in broken(30, checks=[short])]
    assert outcome(project, before, after, "score ok = expect(output, checks), require no_regression()") == BLOCKED


@pytest.mark.parametrize(
    "body",
    [
        'metric m = mean(right) by area, require m["vip"] >= 0.9',
        "metric m = mean(right) by area, require no_regression(margin: 0.2)",
    ],
)
def test_failing_rows_cannot_leave_a_slice(project, body):
    def with_others(rows):
        return rows + [row(number, area="other") for number in range(100, 400)]

    before, after = with_others(broken(0, 40)), with_others(broken(20, 40, area="other"))
    assert outcome(project, before, after, f"{RIGHT}, {body}") == BLOCKED


def test_passing_rows_cannot_be_moved_into_a_condition(project):
    before = broken(0, 20) + [row(number, area="other") for number in range(20, 200)]
    body = f'{RIGHT}, metric m = mean(right) where area == "vip", require m >= 0.9'
    assert outcome(project, before, broken(10, 200), body) == BLOCKED


def test_failing_rows_cannot_be_merged_into_one_cluster(project):
    body = f"{RIGHT}, require right.change.high >= 0"
    assert outcome(project, broken(0), broken(30, topic=0), body, "cluster: topic") == BLOCKED


def test_easy_rows_cannot_be_added_to_reach_a_minimum(project):
    assert outcome(project, broken(0), broken(30, 400), f"{RIGHT}, require right >= 0.9") == BLOCKED


@pytest.mark.parametrize("gate", ["no_regression()", "right >= 0.9"])
def test_corrected_expected_values_pass(project, gate):
    before = [row(number, gold="yse") if number < 30 else row(number) for number in range(100)]
    assert outcome(project, before, broken(0), f"{RIGHT}, require {gate}") == PASSED


def test_rows_can_be_added_to_narrow_an_interval(project):
    assert outcome(project, broken(1, 20), broken(2, 400), f"{RIGHT}, require right.low >= 0.9") == PASSED


def test_a_sample_as_the_earlier_run_is_no_edit(project):
    assert outcome(project, broken(0, 10), broken(3), f"{RIGHT}, require right >= 0.9") == PASSED


def test_the_blocker_can_be_accepted_for_one_earlier_run(project):
    body = f"{RIGHT}, require no_regression()"
    run(project, broken(0), body, "--baseline", "--out", "main.jsonl")
    ran = run(project, broken(30, gold="yes"), body, *AGAINST)
    assert "`right` is lower by 0.300" in ran.said
    [blocker] = [notice["id"] for notice in ran.json["notices"] if notice["severity"] == "blocker"]
    body += f', accept: {{ "{blocker}": "Short answers are fine now." }}'
    assert run(project, broken(30, gold="yes"), body, *AGAINST).code == 0
    assert outcome(project, broken(0), broken(30, gold="yes"), body) == BLOCKED


@pytest.mark.parametrize(("gate", "calls"), [("require no_regression()", 70), ("", 50)])
def test_a_judge_is_asked_again_only_about_edited_rows_of_a_gate(project, hosted, gate, calls):
    hosted.answer = lambda seen: json.dumps({"reasoning": "Fine.", "verdict": "yes"})

    def write(prefix, edited):
        rows = [row(n, said=f"{prefix} {n}", gold="edited" if n < edited else "as it was") for n in range(30)]
        project.write("d.jsonl", jsonl(rows))

    spec = f"""
        dataset d {{ from: "d.jsonl", key: id }}
        target bot {{ output: said }}
        model grader {{ id: "openai/grader", backend: "direct" }}
        scale verdict {{ no = 0, yes = 1 }}
        rubric agrees(answer, reference) {{ scale: verdict, criteria: "Do they agree?" }}
        eval e {{ dataset: d, targets: [bot], judge: grader, score right = agrees(output, gold)
          {gate}
        }}
    """
    write("old", 0)
    project.run(spec, "--baseline", "--out", "main.jsonl")
    write("new", 20)
    assert f" {calls} calls" in project.cli("plan", "spec.eval", *AGAINST).said
    ran = project.run(None, *AGAINST)
    assert (ran.code, ran.json["usage"]["calls"]) == (0, calls)


@pytest.mark.parametrize("key", ["key: id", ""])
def test_a_logged_measure_is_compared_with_the_earlier_one(project, key):
    def write(is_slow):
        rows = [row(n, ms=5000 if is_slow(n) else 100, area="vip" if n < 30 else "other") for n in range(100)]
        project.write("d.jsonl", jsonl(rows))

    spec = f"""
        dataset d {{ from: "d.jsonl", {key} }}
        target bot {{ output: said }}
        eval e {{ dataset: d, targets: [bot], {RIGHT}
          score fast = ms < 1000, metric m = mean(fast) by area, require no_regression([m])
        }}
    """
    write(lambda number: number >= 70)
    project.run(spec, "--baseline")
    write(lambda number: number < 30)
    ran = project.run(None, "--against", "last")
    assert (ran.code, ran.metrics()["m"]["by"]["vip"]["change"]["value"]) == (1, -1)


def test_a_label_that_is_renamed_on_both_sides_is_no_gain_and_covers_no_possible_loss(project):
    def renamed(wrong):
        return [row(number, said="no" if number < wrong else "sure", gold="sure") for number in range(25)]

    body = f"{RIGHT}, require no_regression()"
    run(project, broken(0, 25), body, "--baseline", "--out", "main.jsonl")
    ran = run(project, renamed(0), body, *AGAINST)
    change = ran.metrics()["right"]["change"]
    assert (change["value"], change["direction"]) == (1, None)
    assert "they first scored, the change is 0" in change["note"]
    [blocker] = [notice["id"] for notice in ran.json["notices"] if notice["severity"] == "blocker"]
    body += f', accept: {{ "{blocker}": "It was renamed." }}'
    assert run(project, renamed(0), body, *AGAINST).code == 0
    assert run(project, renamed(4), body, *AGAINST).notices("blocker") == {"rescored-worse"}


@pytest.mark.parametrize("metric", ["max(ms) where right", "mean(ms) where right", "count() where ms > 350"])
def test_a_condition_does_not_hide_a_logged_measure(project, metric):
    body = f"{RIGHT}, metric m = {metric}, require m.change <= 0"
    before, after = ([row(number, ms=ms) for number in range(30)] for ms in (100, 900))
    assert outcome(project, before, after, body) == (1, set())


@pytest.mark.parametrize("is_new", [False, True])
def test_a_logged_column_keeps_its_values_in_its_own_figure_though_a_score_reads_it(project, is_new):
    body = f"{RIGHT}, score fast = right and ms < 1000"
    figure = ", metric m = median(ms)"
    run(project, [row(n, ms=100) for n in range(30)], body if is_new else body + figure, "--out", "main.jsonl")
    ran = run(project, [row(n, ms=900) for n in range(30)], body + figure, *AGAINST)
    assert ran.metrics()["m"]["change"]["value"] == 800


def test_edited_weights_apply_to_all_of_a_ratio(project):
    body = f"{RIGHT}, metric total = sum(w), metric m = sum(right * w) / sum(w)"
    run(project, [row(n, w=1) for n in range(30)], body, "--out", "main.jsonl")
    assert run(project, [row(n, w=3) for n in range(30)], body, *AGAINST).metrics()["m"]["change"]["value"] == 0


def test_a_logged_column_under_a_new_name_is_not_compared_with_itself(project):
    body = f"{RIGHT}, metric m = median(ms), require m.change <= 0"
    run(project, [row(n, ms=100) for n in range(30)], body, "--baseline", "--out", "main.jsonl")
    ran = run(project, [row(n, took=900) for n in range(30)], body.replace("(ms)", "(took)"), *AGAINST)
    assert ran.notices("blocker") == {"not-compared"}


@pytest.mark.parametrize(("before", "after", "code"), [(0, 0, 0), (9, 9, 0), (9, 30, 1)])
def test_a_count_of_failures_is_tested_on_all_rows(project, before, after, code):
    body = f"{RIGHT}, metric m = count() where not right, lower_is_better: [m], require no_regression([m])"
    assert outcome(project, broken(before), broken(after), body) == (code, set())
