"""Only the dataset can excuse a row: a requirement must also hold with every gap at its worst."""

import pytest

from tests.support.agents import call, scripted, write_agent
from tests.support.provider import Answer
from tests.support.reports import jsonl
from tests.support.results import judged, write_spec

FUNCTIONS = """
    def check(output):
        if output == "BROKEN":
            raise RuntimeError("out of order")
        return None if output == "BAD" else True
"""
CHECK = 'function check { python: "functions.py:check" }'


def outputs(count, odd, usual="GOOD"):
    return [{"bot": odd if number < count else usual} for number in range(100)]


@pytest.mark.parametrize(("count", "code"), [(1, 0), (40, 3)])
@pytest.mark.parametrize(
    ("odd", "score", "gap"),
    [
        ("BROKEN", "check(output)", "failures"),
        ("BROKEN", "fallback(check(output), true)", "fallback"),
        ("BAD", "check(output)", "no-result"),
        ("BAD", "fallback(check(output), true)", "fallback"),
    ],
)
def test_one_gap_passes_and_forty_do_not(project, odd, score, gap, count, code):
    project.write("functions.py", FUNCTIONS)
    write_spec(project, f"tolerate: 0.5, score s = {score}, require s >= 0.9", outputs(count, odd), ["bot"], head=CHECK)
    ran = project.run()
    assert (ran.code, ran.metrics()["s"]["value"], ran.notices("blocker")) == (code, 1, {gap} if code else set())


def test_abstentions_are_gaps_and_without_a_requirement_a_warning(project, provider):
    head = judged(provider).replace("scale: yes_no", "scale: grade") + "scale grade { yes = 1, partly = 0, no = none }"
    write_spec(
        project, "judge: grader, score s = sound(output), require s >= 0.9", outputs(40, "BAD"), ["bot"], head=head
    )
    assert project.run().notices("blocker") == {"abstained"}
    write_spec(project, "judge: grader, score s = sound(output)", None, ["bot"], head=head)
    ran = project.run()
    assert (ran.code, ran.notices("warning")) == (0, {"abstained"})


def test_an_empty_retrieval_is_a_gap(project):
    rows = [{"found": row["bot"], "relevant": ["a"]} for row in outputs(40, None, ["a"])]
    write_spec(project, "score s = recall_at(found, relevant, 3), require s >= 0.9", rows)
    assert project.run().notices("blocker") == {"empty-retrieval"}


@pytest.mark.parametrize("score", ['output == "GOOD" if topic else none', "output == topic"])
def test_a_condition_and_a_blank_cell_excuse_rows(project, score):
    rows = [row | {"topic": "GOOD" if row["bot"] == "GOOD" else None} for row in outputs(40, "BAD")]
    write_spec(project, f"score s = {score}, require s >= 0.9", rows, ["bot"])
    assert project.run().code == 0


def test_the_worst_value_of_a_score_that_must_be_low_is_its_highest(project):
    body = 'tolerate: 0.5, score rude = output == "BAD", require rude <= 0.1'
    write_spec(project, body, outputs(40, None), ["bot"])
    assert project.run().notices("blocker") == {"failures"}


def test_gaps_that_both_sides_share_do_not_block_a_change(project):
    rows = [{"old": row["bot"], "new": row["bot"]} for row in outputs(30, None)]
    write_spec(project, 'tolerate: 0.5, score s = output == "GOOD", require no_regression()', rows, ["old", "new"])
    assert project.run().code == 0


@pytest.mark.parametrize(("tolerate", "code"), [(0, 3), (0.1, 0)])
def test_gaps_of_a_score_with_no_worst_value_must_be_within_tolerate(project, tolerate, code):
    project.write("functions.py", "def check(output):\n    return None if output == 'BAD' else 7\n")
    body = f"tolerate: {tolerate}, score s = check(output), require s >= 5"
    write_spec(project, body, outputs(5, "BAD"), ["bot"], head=CHECK)
    assert project.run().code == code


@pytest.mark.parametrize(
    ("score", "status", "value"),
    [
        ('output == "GOOD"', "ok", False),
        ("words(output) <= 50", "unscored", None),
        ('not contains(output, "sorry")', "unscored", None),
        ('output == ""', "ok", True),
        ('id != "0"', "ok", True),
    ],
)
def test_an_empty_output_can_only_count_against_the_target(project, score, status, value):
    write_spec(project, f"score s = {score}", [{"bot": ""}], ["bot"])
    project.run()
    scored = project.rows()[0]["scores"]["s"]
    assert (scored["status"], scored["value"]) == (status, value)


def test_a_service_whose_extract_finds_nothing_earns_no_score(project):
    project.write("app.py", "def ask(id):\n    return {'error': 'busy'} if id < 80 else {'answer': 'Oslo'}\n")
    project.write("d.jsonl", jsonl({"id": number} for number in range(100)))
    ran = project.run("""
        dataset d { from: "d.jsonl", key: id }
        target t { python: "app.py:ask", extract: reply.answer }
        eval e { dataset: d, targets: [t], score safe = not contains(output, "secret"), require safe >= 0.9 }
    """)
    assert (ran.code, ran.metrics()["safe"]["unscored"]) == (3, 80)


def test_an_agent_that_runs_out_of_steps_is_scored_only_on_what_it_did(project, provider):
    provider.answer = scripted([call("look_up", order=7)] * 30)
    write_agent(project, provider.url)
    spec = (project.folder / "spec.eval").read_text().rstrip().removesuffix("}")
    project.run(spec + '\nscore brief = words(output) < 50\nscore looked = called(tool_calls, ["look_up"])\n}')
    scores = project.rows()[0]["scores"]
    assert (scores["brief"]["reason"], scores["looked"]["value"]) == (
        "there is no answer: the agent ran out of steps",
        True,
    )


def test_a_log_that_ends_unanswered_is_not_scored_on_an_earlier_answer(project):
    turns = [{"role": role, "content": "Hello"} for role in ("user", "assistant", "user")]
    project.write("d.jsonl", jsonl([{"id": 1, "log": turns}, {"id": 2, "log": turns[:2]}]))
    spec = 'dataset d { from: "d.jsonl" }\ntarget t { conversation: log }\n'
    ran = project.run(spec + 'eval e { dataset: d, targets: [t], score greets = output == "Hello" }')
    assert ran.metrics()["greets"]["value"] == 0.5


def test_replies_that_are_cut_off_block_a_requirement(project, provider):
    provider.answer = Answer("It is", finish="length")
    ran = project.run(f"""
        model m {{ id: "openai/m", backend: "direct", base_url: "{provider.url}" }}
        dataset d {{ rows: [{{ q: "a" }}, {{ q: "b" }}] }}
        target t {{ model: m, user: q }}
        eval e {{ dataset: d, targets: [t], score brief = words(output) < 5, require brief >= 0.9 }}
    """)
    assert (ran.code, ran.notices("blocker")) == (3, {"cut-off"})


def test_a_tool_that_fails_on_every_call_blocks_a_requirement(project, provider):
    project.write("tools.py", "def look_up(order: int):\n    'Finds an order.'\n    raise OSError('no database')\n")
    provider.answer = scripted([call("look_up", order=7), "Sorry."])
    ran = project.run(f"""
        model m {{ id: "openai/m", backend: "direct", base_url: "{provider.url}" }}
        tool look_up {{ python: "tools.py:look_up" }}
        dataset d {{ rows: [{{ q: "a" }}] }}
        target t {{ model: m, user: q, tools: [look_up] }}
        eval e {{ dataset: d, targets: [t], score looked = called(tool_calls, ["look_up"]), require looked >= 0.9 }}
    """)
    assert (ran.code, ran.notices("blocker")) == (3, {"tool-failed"})


@pytest.mark.parametrize(("count", "code"), [(1, 0), (30, 3)])
@pytest.mark.parametrize(
    "figure",
    [
        'f1(output, gold, positive: "spam")',
        'precision(output, gold, positive: "spam")',
        'recall(output, gold, average: "macro")',
        'f1(output == "spam", gold == "spam")',
        "kappa(gold, output)",
        'auc(len(output), gold == "spam")',
        "spearman(len(output), len(gold))",
    ],
)
def test_a_missing_prediction_counts_as_a_wrong_one(project, figure, count, code):
    labels = ["spam", "ham"] * 50
    rows = [{"bot": None if number < count else label, "gold": label} for number, label in enumerate(labels)]
    write_spec(project, f"tolerate: 0.5, metric m = {figure}, require m >= 0.9", rows, ["bot"])
    ran = project.run()
    assert (ran.code, ran.metrics()["m"]["value"]) == (code, pytest.approx(1))


def test_the_rows_on_which_only_a_metric_failed_can_be_listed(project):
    write_spec(project, "metric m = mean(number(output))", [{"bot": "1"}, {"bot": "many"}], ["bot"])
    assert project.run().code == 3
    assert "row 2 output: many number(output): unscored:" in project.cli("show", "--unscored").said
