"""Scales whose labels have no values, and `share`."""

import json
import re

import pytest

import evaldsl

HEAD = """
scale kinds { late "It came late", lost, fine, unsure = none }
rubric kind_of(message) { scale: kinds, criteria: "What went wrong?" }
model grader { id: "openai/grader", backend: "direct" }
dataset d { from: "d.jsonl", key: id }
target old { output: before }
target new { output: after }
"""


def write(project, before, after):
    pairs = enumerate(zip(before, after, strict=True))
    rows = [{"id": n, "before": f"{old} {n}", "after": f"{new} {n}", "area": "ab"[n % 2]} for n, (old, new) in pairs]
    project.write("d.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def spec(body, targets="old, new"):
    return f"{HEAD}eval e {{ dataset: d, targets: [{targets}], judge: grader\n{body} }}"


@pytest.fixture
def judge(hosted):
    def answer(seen):
        verdict = re.search(r"<message>\s*(\w+)", seen.prompt)[1]
        return json.dumps({"reasoning": f"It says {verdict}.", "verdict": verdict})

    hosted.answer = answer
    return hosted


@pytest.mark.parametrize("keyword", ["let", "score"])
def test_each_label_has_the_figure_and_the_change_of_its_own_mean(project, judge, keyword):
    write(project, ["late"] * 14 + ["fine"] * 6, ["late"] * 3 + ["fine"] * 16 + ["unsure"])
    ran = project.run(
        spec(f"""
            {keyword} kind = kind_of(output)
            let why = kind.reasoning
            metric kinds_of = share(kind)
            metric late = mean(kind == "late")
            metric areas = share(kind) by area
            metric late_areas = mean(kind.label == "late") by area
        """)
    )
    assert ran.code == 0, ran.said
    figures = ran.metrics()
    shares = figures["kinds_of"]["by"]
    assert {label: share["value"] for label, share in shares.items()} == {"late": 3 / 19, "lost": 0, "fine": 16 / 19}
    assert shares["late"] | {"missed": 0} == figures["late"]
    assert figures["areas"]["by"]["b / late"] | {"missed": 0} == figures["late_areas"]["by"]["b"]
    assert (shares["late"]["change"]["fell"], shares["late"]["change"]["direction"]) == (11, "lower")
    assert (figures["kinds_of"]["value"], figures["kinds_of"]["n"], figures["kinds_of"]["skipped"]) == (None, 19, 1)
    assert ran.notices("warning") <= {"abstained", "different-rows"}
    assert ("kind" in figures) == (keyword == "score")
    assert project.rows()[0]["lets"] == {"kind": "late", "why": "It says late."}
    assert "- late: It came late" in judge.requests[0].prompt
    assert figures["kinds_of"]["note"] is figures["kinds_of"]["change"]["note"] is None
    assert "kinds_of: late -0.579" in project.cli("show").said
    assert project.cli("show", "--json").json["evals"] == ran.json["evals"]


def test_any_text_has_shares_and_a_label_that_is_gone_falls_to_zero(project):
    write(project, ["Spam", "spam", "ham", "eggs"], ["spam"] * 3 + ["ham"])
    shares = project.run(spec('metric m = share(split(output, " ")[0])')).metrics()["m"]["by"]
    assert {label: (share["value"], share["change"]["value"]) for label, share in shares.items()} == {
        "eggs": (0, -0.25),
        "ham": (0.25, 0),
        "spam": (0.75, 0.25),
    }


def test_a_label_that_the_spec_writes_has_a_share_without_any_row(project):
    write(project, ["x"], ["x"])
    body = 'let kind = "sorry" if "sorry" in output else "fine"\nmetric m = share(kind)\nrequire m["{}"] <= 0.1'
    assert project.run(spec(body.format("sorry"), "new")).code == 0
    assert "did you mean `sorry`?" in project.run(spec(body.format("sory"), "new")).said


def test_only_the_most_common_of_many_labels_have_a_share(project):
    write(project, ["x"] * 150, ["x"] * 150)
    figure = project.run(spec("metric m = share(output)", "new")).metrics()["m"]
    assert (len(figure["by"]), figure["note"]) == (100, "only the 100 most common labels have a share")


def test_samples_are_combined_by_majority_and_never_averaged(project, hosted):
    write(project, ["x"], ["x"])
    verdicts = iter(["late", "fine", "late", "late", "fine"])
    hosted.answer = lambda seen: json.dumps({"reasoning": "So.", "verdict": next(verdicts)})
    project.run(spec("score kind = kind_of(output, samples: 3)", "new"))
    assert project.rows()[0]["lets"] == {"kind": "late"}
    ran = project.run(spec("score kind = kind_of(output, samples: 2)", "old"), "--no-cache")
    assert (ran.code, "no verdict has a majority (1 for late, 1 for fine)" in ran.said) == (3, True)


@pytest.mark.parametrize(
    ("gap", "requirement", "code"),
    [
        ("fine", 'kind["late"] <= 0.15', 0),
        ("late", 'kind["late"] <= 0.15', 1),
        ("unsure", 'kind["late"] <= 0.15', 3),
        ("unsure", 'kind["late"] <= 0.25', 0),
        ("unreadable", 'kind["late"] <= 0.15', 3),
        ("unreadable", 'kind["late"] <= 0.25', 0),
        ("unreadable", 'kind["fine"] >= 0.85', 3),
        ("unreadable", 'kind["fine"] >= 0.75', 0),
        ("unsure", 'kind["lost"] <= 0.05', 3),
        ("unsure", 'kind["late"].change <= 0.05', 3),
    ],
)
def test_a_gate_on_a_share_must_hold_with_its_gaps_at_their_worst(project, judge, gap, requirement, code):
    write(project, ["late"] * 2 + ["fine"] * 18, ["late"] * 2 + ["fine"] * 16 + [gap] * 2)
    ran = project.run(spec(f"tolerate: 0.2\nscore kind = kind_of(output)\nrequire {requirement} for new"))
    assert ran.code == code, ran.said


def test_an_empty_answer_does_not_lower_a_gated_share(project, hosted):
    hosted.answer = json.dumps({"reasoning": "No complaint.", "verdict": "fine"})
    project.write("d.jsonl", "".join(json.dumps({"id": n, "before": "x", "after": ""}) + "\n" for n in range(5)))
    ran = project.run(spec("score kind = kind_of(output)", "new"))
    shares = {label: share["value"] for label, share in ran.metrics()["kind"]["by"].items()}
    assert (ran.code, shares) == (0, {"late": 0, "lost": 0, "fine": 0, "(no answer)": 1})
    assert project.run(spec('metric m = share(output)\nrequire m["x"] >= 0.9')).code == 1
    assert project.run(spec('score kind = kind_of(output)\nrequire kind["late"] <= 0.1', "new")).code == 3


BEFORE = ["late"] * 20 + ["fine"] * 60
KIND = 'metric m = share(split(output, " ")[0])\nrequire no_regression()\n'


@pytest.mark.parametrize(
    ("after", "requirement", "code"),
    [
        (BEFORE, "", 0),
        (["late"] * 21 + ["fine"] * 59, "", 0),
        (["late"] * 50 + ["fine"] * 30, "", 3),
        (["late"] * 50 + ["fine"] * 30, 'require m["late"] <= 0.9', 1),
        (["fine"] * 80, "", 3),
        (["fine"] * 80, 'require m["late"] <= 0.9', 0),
        (["fine"] * 80, 'require m["fine"] >= 0.1', 0),
        (["late"] * 20 + ["lost"] * 30 + ["fine"] * 30, 'require m["late"] <= 0.9', 3),
        (["fine"] * 60 + ["lost"] * 20, 'require m["late"] <= 0.9', 3),
        (["lost"] * 60 + ["fine"] * 20, 'require m["late"] <= 0.9', 3),
    ],
)
def test_no_regression_takes_each_labels_direction_from_a_requirement(project, after, requirement, code):
    write(project, BEFORE, after)
    ran = project.run(spec(KIND + requirement))
    assert (ran.code, ran.notices("blocker")) == (code, {"no-direction"} if code == 3 else set()), ran.said


def test_accepting_a_change_of_a_label_does_not_accept_its_opposite(project):
    write(project, BEFORE, ["fine"] * 80)
    ids = [notice["id"] for notice in project.run(spec(KIND)).json["notices"] if notice["severity"] == "blocker"]
    accepting = spec(f"{KIND}accept: {json.dumps(dict.fromkeys(ids, 'It is a gain.'))}")
    assert project.run(accepting).code == 0
    write(project, BEFORE, ["late"] * 80)
    assert project.run(accepting).code == 3


def test_judging_the_earlier_outputs_against_other_questions_cannot_hide_a_rise(project):
    def write_week(week, answered):
        questions = [f"order {week}-{n}." for n in range(60)]
        rows = [{"id": n, "q": q, "after": q if n < answered else "Sorry"} for n, q in enumerate(questions)]
        project.write("d.jsonl", "".join(json.dumps(row | {"before": ""}) + "\n" for row in rows))

    body = 'metric m = share("fine" if output == q else "off")\nrequire m["off"].change <= 0.02'
    write_week(1, 57)
    project.run(spec(body, "new"), "--baseline")
    write_week(2, 30)
    ran = project.run(None, "--against", "last")
    assert (ran.code, ran.notices("blocker")) == (3, {"rescored-worse"})


def test_a_label_cannot_lose_its_requirement_as_it_gets_worse(project):
    write(project, BEFORE, BEFORE)
    body = 'metric m = share(split(output, " ")[0])\n'
    project.run(spec(body + 'require m["late"] <= 0.3', "new"))
    write(project, BEFORE, ["late"] * 80)
    assert project.run(spec(body, "new"), "--against", "last").notices("blocker") == {"requirement-removed"}


@pytest.mark.parametrize(("deleted", "code"), [(3, 0), (30, 3)])
def test_deleted_rows_block_a_share_only_if_they_could_hide_a_change(project, deleted, code):
    write(project, BEFORE, BEFORE)
    project.run(spec(KIND, "new"), "--baseline")
    write(project, BEFORE[:-deleted], BEFORE[:-deleted])
    assert project.run(None, "--against", "last").code == code


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("metric m = mean(kind)", "needs a number, not a label that has no value"),
        ("score s = kind + 1", "count the labels with `share(x)`"),
        ('score s = kind == "lat"', "the scale `kinds` has no label `lat`"),
        ('score s = kind not in ["late", "lots"]', "the scale `kinds` has no label `lots`"),
        ("score s = kind.value", "has no field"),
        ('let k = kind_of(output, combine: "mean")', "always combined by majority"),
        ("metric m = 100 * share(kind)", "cannot be part of a calculation"),
        ("metric m = share([kind])", "one label for each row"),
        ("require kind >= 0.5", 'name one, as in `kind["late"]`'),
        ('require kind["lat"] <= 0.5', "did you mean `late`?"),
        ('require kind["(no answer)"] <= 0.1', 'declare `score answered = output != ""`'),
        ('require kind["late"] <= 10', "cannot fail"),
        ("rank: kind", "cannot be ranked"),
        ("lower_is_better: [kind]", "no direction is better"),
        ("}\nscale mixed { good = 1, bad = 0, other", "`other` has no value, but other labels of this scale do"),
        ("}\nscale one { only", "at least two labels"),
        ('}\nrubric r(a, b) { scale: kinds, criteria: "?", swap: [a, b]', "`swap` needs a scale with values"),
    ],
)
def test_a_label_is_never_taken_for_a_number(project, body, message):
    write(project, ["x"], ["x"])
    ran = project.cli("check", project.write("spec.eval", spec(f"score kind = kind_of(output)\n{body}")))
    assert (ran.code, message in ran.said) == (2, True), ran.said


def test_a_rubric_function_gives_only_the_label(project, judge):
    library = project.write("lib.eval", HEAD.partition("dataset")[0])
    verdict = evaldsl.rubric(f"{library}:kind_of", "grader")(message="fine")
    assert (verdict.label, verdict.value) == ("fine", None)
