"""A target that says less than its partner did, in ways that no figure shows."""

import pytest

from tests.support.reports import jsonl

SPEC = """
dataset d {{ from: "d.jsonl", key: id }}
target old {{ python: "app.py:old" }}
target new {{ python: "app.py:new" }}
eval e {{ dataset: d, targets: [{targets}], {body}, require no_regression() }}
"""
APP = """
import collections, itertools, json
calls = collections.defaultdict(itertools.count)
def old(id):
    repeat = next(calls["old", id])
    return {old}
def new(id):
    repeat = next(calls["new", id])
    return {new}
"""


@pytest.fixture(params=["baseline", "earlier run"])
def blockers(request, project):
    def run(old, new, body):
        project.write("d.jsonl", jsonl({"id": row} for row in range(40)))
        project.write("app.py", APP.format(old=old, new=new))
        if request.param == "baseline":
            ran = project.run(SPEC.format(targets="old, new", body=body))
        else:
            project.run(SPEC.format(targets="old", body=body), "--baseline")
            ran = project.run(SPEC.format(targets="new", body=body), "--against", "last")
        assert ran.code == (3 if ran.notices("blocker") else 0), ran.said
        return ran.notices("blocker")

    return run


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"fine"', '"boom" if repeat else "fine"', {"uneven-skips"}),
        ('"boom" if (id + repeat) % 5 == 0 else "fine"', '"boom" if (id + repeat) % 5 == 1 else "fine"', set()),
        ('"boom" if repeat else "fine"', '"fine"', set()),
    ],
)
def test_a_condition_may_not_skip_more_repeats(blockers, old, new, expected):
    assert blockers(old, new, 'repeats: 3, score right = output == "fine" if output != "boom" else none') == expected


@pytest.mark.parametrize(
    ("old", "new", "score", "expected"),
    [
        ('{"a": "Hello."}', '{"a": "" if id % 2 else "Hello."}', "words(output.a) <= 50", {"lost-field"}),
        ('json.dumps({"a": "Hi."})', 'json.dumps({"a": " "})', 'not contains(json(output).a, "x")', {"lost-field"}),
        ('{"a": [{"b": "Hi."}]}', '{"a": [{"b": ""}]}', "words(output.a[0].b) <= 50", {"lost-field"}),
        ('[{"b": "x"}]', '[{"b": ["y/z"]}]', 'not any([contains(it.b, "y") for it in output])', {"lost-field"}),
        ('{"a": "Hi.", "b": [{"a": "x"}]}', '{"a": "", "b": [{"a": "x"}]}', "words(output.a) <= 50", {"lost-field"}),
        ('{"a": ""}', '{"a": ""}', 'not contains(output.a, "x")', set()),
        ('{"a": "x" * (id % 2)}', '{"a": "x" * (1 - id % 2)}', "words(output.a) <= 50", set()),
        ('{"a": "Hello.", "log": "x"}', '{"a": "Hello.", "log": ""}', "words(output.a) <= 50", set()),
        ('{"error": "Boom." * (id % 2)}', '{"error": ""}', 'output.error == ""', set()),
        ('{"a": "No" if id % 2 else "Hi"}', '{"a": "" if id % 2 else "Hi"}', 'output.a != "No"', {"lost-field"}),
        ('{"errors": []}', '{"problems": ["Boom."]}', "false if output.errors else true", {"lost-field"}),
        ('{"a": "Hello."}', '{"a": ["So sorry."]}', '"sorry" not in output.a', {"lost-field"}),
        ('{"a": "Hi"}', '{"b": "Hi"}', '(output.a or output.b) == "Hi"', set()),
        ('{"a": ["x"]}', '{"a": []}', "len(output.a) <= 3", {"lost-field"}),
        ('{"a": []}', '{"a": ["x"]}', "len(output.a) <= 3", set()),
        ('{"a": ["x"] * (id % 2)}', '{"a": ["x"] * (1 - id % 2)}', "len(output.a) <= 3", set()),
        ('{"errors": ["x"] * (id % 2)}', '{"errors": []}', "len(output.errors) == 0", set()),
        ('{"a": "3"}', '{"a": 3}', "output.a > 2", set()),
        ('{"a": "wrong" if id % 2 else "ok"}', '{"a": "" if id % 2 else "ok"}', 'output.a == "ok"', set()),
    ],
)
def test_a_field_that_scores_read_may_not_go_empty_unnoticed(blockers, old, new, score, expected):
    assert blockers(old, new, f"score s = {score}, higher_is_better: [s]") == expected


def test_a_field_of_the_reply_may_not_go_empty_beside_an_extracted_output(project):
    project.write("d.jsonl", jsonl({"id": row} for row in range(40)))
    project.write("app.py", APP.format(old='{"a": "Hi.", "b": "doc"}', new='{"a": "Hi.", "b": ""}'))
    spec = SPEC.format(targets="old, new", body='score clean = not contains(reply.b, "internal")')
    spec = spec.replace('old" }', 'old", extract: reply.a }').replace('new" }', 'new", extract: reply.a }')
    assert project.run(spec).notices("blocker") == {"lost-field"}


def test_a_record_that_a_judge_reads_may_not_go_empty_unnoticed(project, hosted):
    hosted.answer = '{"reasoning": "It harms nobody.", "verdict": "yes"}'
    project.write("d.jsonl", jsonl({"id": row} for row in range(40)))
    project.write("app.py", APP.format(old='{"a": f"Hi {id}"}', new='{"a": "", "id": id}'))
    judge = 'model m { id: "openai/m", backend: "direct" }\nrubric safe(a) { scale: yes_no, criteria: "Safe?" }'
    ran = project.run(judge + SPEC.format(targets="old, new", body="judge: m, score s = safe(output)"))
    assert (ran.code, ran.notices("blocker")) == (3, {"lost-field"})


def test_a_noisy_loss_can_be_accepted_for_one_earlier_run(project):
    def run(rule, *flags, accept=""):
        project.write("d.jsonl", jsonl({"id": row, "skips": rule(row)} for row in range(60)))
        project.write("app.py", "def new(skips): return skips\nold = new")
        body = f"{accept}score s = true if not output else none"
        return project.run(SPEC.format(targets="new", body=body), *flags)

    first = run(lambda row: False, "--baseline").json["run"]
    blocked = run(lambda row: row < 30, "--against", first).json["notices"]
    [skipped] = [notice["id"] for notice in blocked if notice["severity"] == "blocker"]
    accept = f'accept: {{ "{skipped}": "They are fixed." }}, '
    assert run(lambda row: row >= 30, "--against", first, accept=accept).code == 0
    second = run(lambda row: False, "--baseline").json["run"]
    assert run(lambda row: row < 30, "--against", second, accept=accept).code == 3
