"""`dataset { traces: … }`, from the command line."""

import pytest

from tests.support.spans import ANSWER, ASKED, CALL, RESULT, chat, jsonl, said, span, weather

LOGGED = 'dataset prod { traces: "spans/*.jsonl" }\ntarget logged { conversation: messages }\n'
HEALTH = 'eval health { dataset: prod, targets: [logged], score looked = called(tool_calls, ["weather"])\n%s }'
JUDGED = """
model grader { id: "openai/judge", backend: "direct", base_url: "%s" }
rubric apt(answer) { scale: yes_no, criteria: "Is it apt?" }
eval judged { dataset: prod, targets: [logged], judge: grader, score fits = apt(output) }
"""


def run(project, spans, spec, *flags):
    project.write("spans/a.jsonl", jsonl(spans))
    return project.run(LOGGED + spec, *flags)


def test_a_logged_target_has_the_figures_of_its_traces(project):
    plain = span(1, None, 1, 3, chat([ASKED], ANSWER), trace=2)
    spec = HEALTH % "metric slow = mean(latency), metric used = mean(tokens)"
    ran = run(project, [*weather(), plain, span(1, trace=3)], spec)
    assert ran.code == 0, ran.err
    assert {name: it["value"] for name, it in ran.metrics().items()} == {"looked": 0.5, "slow": 6, "used": 12}
    assert "left out 1 of 3 traces with no model call" in ran.said
    first = project.rows()[0]
    assert (first["key"], first["output"]) == (first["row"]["trace_id"], "Cold.")
    assert (first["latency"], first["tokens"], first["steps"]) == (10, 16, 2)


def test_a_request_that_failed_before_any_model_call_counts_against_the_target(project):
    spec = 'eval e { dataset: prod, targets: [logged], tolerate: 0.5, score ok = not contains(output, "sorry")'
    ran = run(project, [*weather(), span(1, trace=4, error="down")], spec + ", require ok >= 0.9 }")
    assert (ran.code, ran.metrics()["ok"]["unscored"], ran.notices("blocker")) == (3, 1, {"failures"})


def test_unknown_tokens_leave_the_row_unscored(project):
    uncounted = span(1, None, 1, 2, chat([ASKED], ANSWER, None), trace=2)
    ran = run(project, [*weather(), uncounted], HEALTH % "score cheap = tokens < 100")
    assert ran.code == 3
    assert "do not contain its `tokens`" in str(project.rows()[1]["scores"]["cheap"])


def test_calls_and_answers_of_earlier_turns_are_not_the_traces_own(project):
    history = [ASKED, CALL, RESULT, ANSWER, said("user", "Thanks.")]
    answered = span(1, attributes=chat(history, said("assistant", "Bye.")))
    failed = span(1, None, 1, 2, chat(history, tokens=None), trace=2, error="timeout")
    run(project, [answered, failed], HEALTH % "")
    first, second = project.rows()
    assert (first["row"]["input"], first["output"], first["steps"]) == ("Thanks.", "Bye.", 1)
    assert (first["scores"]["looked"]["value"], len(first["transcript"])) == (0, 6)
    assert second["output"] is None


@pytest.mark.parametrize("command", ["check", "plan", "run"])
def test_no_judge_is_paid_to_read_nothing(project, provider, command):
    project.write("spans/a.jsonl", jsonl([span(1, attributes=chat())]))
    project.write("spec.eval", LOGGED + JUDGED % provider.url)
    ran = project.cli(command, "spec.eval")
    assert (ran.code, provider.requests) == (2, [])
    assert "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY" in ran.said


def test_only_the_traces_with_text_reach_the_judge(project, provider):
    provider.answer = "<reasoning>It is.</reasoning><verdict>yes</verdict>"
    ran = run(project, [*weather(), span(1, attributes=chat(), trace=2)], JUDGED % provider.url)
    assert (ran.code, len(provider.requests)) == (3, 1)
    assert "1 of 2 traces has no `messages`" in ran.said


def test_traces_without_text_still_have_their_figures(project):
    ran = run(project, [span(1, attributes=chat())], "eval e { dataset: prod, metric used = sum(tokens) }")
    assert (ran.code, ran.metrics()["used"]["value"]) == (0, 8)


def test_a_new_version_is_compared_with_the_logs_on_their_inputs(project):
    project.write("app.py", "def answer(question):\n    return question.upper()")
    project.write(
        "spans/a.jsonl", jsonl([*weather(1), *weather(2), span(1, attributes=chat([ASKED], ANSWER), trace=3)])
    )
    ran = project.run("""
        dataset prod { traces: ["spans/a.jsonl"], where: attributes.plan == "free", columns: { question: "input" } }
        target logged { conversation: messages }
        target new { python: "app.py:answer" }
        eval e { dataset: prod, targets: [logged, new], score loud = "OSLO" in output, score quick = latency < 9 }
    """)
    assert (ran.code, "warning:" in ran.said) == (0, False), ran.said
    assert [[it["value"] for it in ran.metrics(name).values()] for name in ("logged", "new")] == [[0, 0], [1, 1]]
    assert len(project.rows()) == 4


def test_a_fault_is_shown_at_its_line_and_at_the_field(project):
    project.write("spans/a.jsonl", jsonl(weather())[:-9])
    ran = project.run(LOGGED + HEALTH % "")
    assert ran.code == 2
    assert "spec.eval:1:24: error: spans/a.jsonl:3: this is not valid JSON" in ran.said


def test_traces_that_cannot_be_read_get_one_message(project):
    ran = run(project, [span(1)], HEALTH % "metric slow = mean(latency), metric used = mean(tokens)")
    assert (ran.code, ran.said.count("error:"), ran.said.count("warning:")) == (2, 1, 0), ran.said


def test_a_renamed_column_still_gives_the_targets_result(project):
    project.write("spans/a.jsonl", jsonl(weather()))
    renamed = LOGGED.replace('.jsonl"', '.jsonl", columns: { seconds: "latency" }')
    ran = project.run(renamed + HEALTH % "metric slow = mean(latency)")
    assert (ran.code, ran.metrics()["slow"]["value"]) == (0, 10)


@pytest.mark.parametrize("column", ["error", "failure"])
@pytest.mark.parametrize(("of_call", "of_root"), [("rate limit", None), (None, "rate limit")])
def test_what_a_failed_request_said_on_the_way_is_no_answer(project, of_call, of_root, column):
    interim = said("assistant", "Let me look.")
    failed = [span(1, trace=2, error=of_root), span(2, 1, 1, 2, chat([ASKED], interim), trace=2)]
    if of_call:
        failed.append(span(3, 1, 3, 4, chat([ASKED, interim], tokens=None), trace=2, error=of_call))
    project.write("spans/a.jsonl", jsonl([*weather(), *failed]))
    logged = LOGGED.replace('.jsonl"', f'.jsonl", columns: {{ {column}: "error" }}')
    gate = 'eval e { dataset: prod, targets: [logged], score polite = "fool" not in output, require polite == 1 }'

    ran = project.run(logged + gate)
    assert ran.code == 3
    assert 'the logged request failed with "rate limit"' in str(project.rows())
    assert project.run(logged.replace("columns:", f"where: {column} == none, columns:") + gate).code == 0
    share = project.run(logged + f"eval e {{ dataset: prod, score failed = {column} != none }}")
    assert (share.code, share.metrics()["failed"]["value"]) == (0, 0.5)
