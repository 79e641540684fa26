"""Where the output decides which rows a figure or a slice counts, a paired change does not show every loss."""

import pytest

from tests.support.reports import jsonl

SPEC = """
dataset d {{ from: "d.jsonl", key: id }}
target old {{ python: "app.py:old" }}
target new {{ python: "app.py:new" }}
eval e {{ dataset: d, targets: [{targets}], higher_is_better: [right], {body} }}
"""
APP = """
import random
def chance(*seed):
    return random.Random(str(seed)).random()
async def old(id):
    return dict(zip(["right", "kind"], ({old})))
async def new(id):
    return dict(zip(["right", "kind"], ({new})))
"""
IF_SURE = 'score right = output.right == true if output.kind == "sure" else none'
BY_KIND = "score right = output.right == true, metric m = mean(right) by output.kind"
HALF_SURE = 'True, "sure" if id % 2 else "unsure"'


@pytest.fixture(params=["baseline", "earlier run"])
def blockers(request, project):
    def run(old, new, body, *flags):
        project.write("d.jsonl", jsonl({"id": row} for row in range(200)))
        project.write("app.py", APP.format(old=old, new=new))
        if request.param == "baseline":
            ran = project.run(SPEC.format(targets="old, new", body=f"{body} for new"), *flags)
        else:
            project.run(SPEC.format(targets="old", body=body), "--baseline")
            ran = project.run(SPEC.format(targets="new", body=body), "--against", "last", *flags)
        assert ran.code == (3 if ran.notices("blocker") else 0), ran.said
        return ran.notices("blocker")

    return run


@pytest.mark.parametrize("gate", ["no_regression()", "right.change >= -0.05"])
@pytest.mark.parametrize(("new", "expected"), [('id % 2 == 1, "sure"', {"unpaired-loss"}), ('True, "sure"', set())])
def test_rows_that_only_the_target_scores_may_not_be_clearly_worse(blockers, gate, new, expected):
    assert blockers(HALF_SURE, new, f"{IF_SURE}, require {gate}") == expected


def test_a_large_loss_on_such_rows_need_not_be_clear(blockers):
    old, new = 'True, "sure" if id < 16 else "unsure"', 'id < 16, "sure" if id < 21 else "unsure"'
    assert blockers(old, new, f"{IF_SURE}, require no_regression()") == {"unpaired-loss"}


def test_a_margin_allows_such_a_loss(blockers):
    assert not blockers(HALF_SURE, 'id % 10 != 0, "sure"', f"{IF_SURE}, require no_regression(margin: 0.15)")


def test_equal_systems_that_score_random_rows_pass(blockers):
    old, new = (f'chance({side}, id) < 0.9, "sure" if chance(id, {side}, 0) < 0.8 else "unsure"' for side in (1, 2))
    assert not blockers(old, new, f"{IF_SURE}, require no_regression()")


@pytest.mark.parametrize(("others", "is_blocked"), [(0, True), (7, False)])
def test_uneven_skips_allow_for_the_number_of_figures_that_skip_by_chance(blockers, others, is_blocked):
    """Each side skips rows of its own in every figure. In the first, 20 against 6 has a p of 0.009."""
    metrics = [f'metric m{n} = mean(right) where "{n}" not in output.kind' for n in range(others + 1)]
    body = f"score right = output.right == true, {', '.join(metrics)}, require no_regression()"
    old, new = (
        'True, "-" + "0" * (id < 6) + "1234567" * (id == 50)',
        'True, "-" + "0" * (id >= 180) + "1234567" * (id == 51)',
    )
    assert bool(blockers(old, new, body)) == is_blocked


def test_rows_that_failed_before_are_not_a_loss(project):
    project.write("d.jsonl", jsonl({"id": row} for row in range(200)))
    project.write("app.py", APP.format(old='True, "sure" if id % 3 else 1 / 0', new='id % 6 != 0, "sure"'))
    body = f"{IF_SURE}, require no_regression()"
    project.run(SPEC.format(targets="old", body=body), "--baseline", "--out", "main.jsonl")
    assert project.run(SPEC.format(targets="new", body=body), "--against", "main.jsonl").code == 0


def test_a_slice_may_not_fall_by_gaining_failing_rows(blockers):
    old, new = 'id < 50, "a" if id < 50 else "b"', 'id < 50, "a"'
    assert blockers(old, new, f"{BY_KIND}, require no_regression()") == {"unpaired-loss"}


@pytest.mark.parametrize("gate", ['m["sure"] >= 0.9', 'm["sure"].change >= -0.02'])
@pytest.mark.parametrize(("is_right", "expected"), [("id < 20", {"rows-moved"}), ("True", set())])
def test_failing_rows_may_not_leave_a_required_slice(blockers, gate, is_right, expected):
    new = f'{is_right}, "sure" if id < 20 else "unsure"'
    assert blockers('True, "sure"', new, f"{BY_KIND}, require {gate}") == expected


@pytest.mark.parametrize(("is_right", "expected"), [("id >= 30", {"rows-moved"}), ("id < 170", set())])
def test_a_slice_may_not_hide_a_fall_under_a_new_name(blockers, is_right, expected):
    old, new = 'id < 170, "billing" if id < 30 else "other"', f'{is_right}, "payments" if id < 30 else "other"'
    assert blockers(old, new, f"{BY_KIND}, require no_regression()") == expected


@pytest.mark.parametrize(("later", "code"), [("no", 3), ("", 3), ("yes", 0)])
@pytest.mark.parametrize("gate", ["no_regression()", "wrong.change <= 0, metric wrong = count() where not right"])
def test_added_repeats_may_not_be_clearly_worse(project, later, code, gate):
    project.write("d.jsonl", jsonl({"id": row} for row in range(40)))
    new = f"def new(id):\n    answer = {later!r} if id in seen else 'yes'\n    seen.add(id)\n    return answer"
    project.write("app.py", f"seen = set()\ndef old(id):\n    return 'yes'\n{new}")
    body = f'score right = output == "yes", require {gate}'
    project.run(SPEC.format(targets="old", body=body), "--baseline")
    spec = SPEC.format(targets="new", body=f"{body}, repeats: 3")
    ran = project.run(spec, "--against", "last", "--concurrency", 1)
    assert (ran.code, ran.notices("blocker")) == (code, {"unpaired-loss"} if code else set())


def test_an_early_stop_does_not_come_before_uneven_skips(blockers):
    new = 'id % 5 != 0, "sure" if id % 5 else "unsure"'
    body = f"{IF_SURE}, require no_regression(margin: 0.2)"
    assert blockers('True, "sure"', new, body, "--until-decided")


def test_an_early_stop_does_not_come_before_a_lost_field(blockers):
    body = "score right = words(output.kind) < 5, require no_regression(margin: 0.2)"
    assert blockers('True, "sure"', 'True, "sure" * (id % 10 > 0)', body, "--until-decided") == {"lost-field"}


@pytest.mark.parametrize("figure", ['mean(right) where output.kind == "sure"', "mean(right) by output.kind"])
def test_a_few_wrong_rows_that_join_many_shared_ones_are_a_clear_loss(blockers, figure):
    """As with precision, which falls from 0.90 to 0.80. Two independent intervals would overlap."""
    old, new = (f'10 <= id < 100, "sure" if id < {count} else "unsure"' for count in (100, 113))
    body = f"score right = output.right == true, metric m = {figure}, require no_regression([m])"
    assert blockers(old, new, body) == {"unpaired-loss"}


@pytest.mark.parametrize(("crashes", "expected"), [("id < 10", {"failures"}), ("id >= 190", set())])
def test_a_row_that_fails_counts_in_the_slice_that_it_had(blockers, crashes, expected):
    old = 'True, "refund" if id < 20 else "other"'
    new = old.replace("True", f"1 / 0 if {crashes} else True")
    assert blockers(old, new, f'{BY_KIND}, tolerate: 0.05, require m["refund"] >= 0.9') == expected


def test_without_a_partner_a_row_that_fails_may_be_in_any_slice(project):
    project.write("d.jsonl", jsonl({"id": row} for row in range(200)))
    project.write("app.py", APP.format(old='True, ""', new='1 / 0 if id < 10 else True, "a / b" if id < 20 else ""'))
    body = f'{BY_KIND}, tolerate: 0.05, require m["a / b"] >= 0.9'
    assert project.run(SPEC.format(targets="new", body=body)).notices("blocker") == {"failures"}


@pytest.mark.parametrize(
    ("figure", "test"), [("max(output)", "m.change <= 50"), ("percentile(output, 95)", "no_regression()")]
)
@pytest.mark.parametrize(("later", "blockers"), [(300, set()), (5000, {"unpaired-loss"})])
def test_added_repeats_count_in_an_extreme(project, figure, test, later, blockers):
    def run(repeats, *flags):
        app = f"seen = set()\n\nasync def f(id):\n    return {later} if id in seen else seen.add(id) or 300"
        project.write("app.py", f"{app}\n# {repeats}")
        project.write("d.csv", "id\n" + "\n".join(map(str, range(100))))
        spec = f"""
            dataset d {{ from: "d.csv", key: id }}
            target t {{ python: "app.py:f", concurrency: 1 }}
            eval e {{ dataset: d, targets: [t], repeats: {repeats}, metric m = {figure}
                      lower_is_better: [m], require {test} }}
        """
        return project.run(spec, *flags)

    run(1, "--baseline")
    assert run(3, "--against", "last").notices("blocker") == blockers
