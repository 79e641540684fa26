"""Thinking, refusals, costs and services' replies, from the spec to the row."""

import json
import sqlite3

import pytest

from evaldsl.backend import Reply
from evaldsl.runtime.callees.models import with_thinking_apart
from tests.support.agents import write_agent
from tests.support.provider import Answer

REFUSAL = Answer(body={"choices": [{"finish_reason": "stop", "message": {"content": None, "refusal": "No, I can't."}}]})
LETS = "let t = thinking\nlet r = refused\nscore s = output == 'Oslo'".replace("'", '"')
PROMPT = "model: m, user: q"


def run(project, provider, statements=LETS, target=PROMPT, rows='{ q: "a" }', more="", model="", flags=(), id="x"):
    spec = f"""
        model m {{ id: "openai/{id}", backend: "direct", base_url: "{provider.url}", {model} }}
        dataset d {{ rows: [{rows}] }}
        target t {{ {target} }}
        {more}
        eval e {{ dataset: d, targets: [t], judge: m, {statements} }}
    """
    ran = project.run(spec, *flags)
    assert ran.code in (0, 3), ran.err
    return project.rows()


@pytest.mark.parametrize(
    ("text", "thinking", "answer"),
    [
        ("<think>Bergen?</think>\n\nOslo", "Bergen?", "Oslo"),
        ("\n<think>\nBergen?\n</think>\nOslo", "Bergen?", "Oslo"),
        ("Bergen?\n</think>\n\nOslo", "Bergen?", "Oslo"),
        ("Bergen?</think>Oslo", "Bergen?", "Oslo"),
        ("<think>\n\n</think>\n\n    return 1", None, "    return 1"),
        ("<think>A</think><think>B</think> Oslo", "A\n\nB", "Oslo"),
        ("[THINK]Bergen?[/THINK]Oslo", "Bergen?", "Oslo"),
        ("Oslo\n<think>Or Bergen?</think>", "Or Bergen?", "Oslo"),
        ("<think>Bergen, or", "Bergen, or", ""),
        *(
            (text, None, text)
            for text in (
                "\n Oslo",
                "Close it with `</think>`.",
                "The </think> tag ends it.",
                "Write <think>this</think> first.",
                "```\n<think>x</think>\n```",
                '{"tag": "a</think>b"}',
            )
        ),
    ],
)
def test_thinking_is_told_from_the_answer(text, thinking, answer):
    assert with_thinking_apart(Reply(text)) == Reply(answer, thinking=thinking)


def test_thinking_and_refusals_are_results_that_later_runs_keep(project, provider):
    answers = {"a": "Bergen?</think>\nOslo", "b": REFUSAL, "c": Answer("\n\nOslo", thinking="Hm."), "d": "Oslo"}
    provider.answer, rows = lambda seen: answers[seen.prompt], ", ".join(f'{{ q: "{q}" }}' for q in answers)
    expected = [("Oslo", "Bergen?", False), ("No, I can't.", "", True), ("Oslo", "Hm.", False), ("Oslo", "", False)]
    for flags in [(), (), ("--outputs-from", "first.jsonl")]:
        found = run(project, provider, rows=rows, flags=flags)
        assert [(row["output"], row["lets"]["t"], row["lets"]["r"]) for row in found] == expected
        (project.folder / "rows.jsonl").replace(project.folder / "first.jsonl")
    found = run(project, provider, "score n = len(thinking) + refused", rows=rows, flags=("--against", "first.jsonl"))
    assert [row["against"]["scores"]["n"]["value"] for row in found] == [7, 1, 3, 0]
    assert len(provider.requests) == 8  # `--against` calls a model at one's own address afresh


def test_an_older_runs_output_loses_its_thinking(project, provider):
    [row] = run(project, provider)
    row["output"] = row["calls"][0]["reply"] = "<think>Bergen?</think>Oslo"
    row["about"]["rules"] = 1
    project.write("old.jsonl", json.dumps(row))
    [row] = run(project, provider, flags=("--outputs-from", "old.jsonl"))
    assert (row["output"], row["lets"]) == ("Oslo", {"t": "Bergen?", "r": False})


def test_a_refusal_that_was_cached_as_filtered_is_asked_for_again(project, provider):
    provider.answer = Answer("No, I can't.", "content_filter")
    for _ in range(2):
        assert run(project, provider)[0]["failure"]["cause"] == "filtered"
    assert len(provider.requests) == 1
    with sqlite3.connect(project.folder / ".evaldsl/store.sqlite") as store:
        store.execute("UPDATE replies SET body = json_remove(body, '$.version')")
    store.close()
    provider.answer = REFUSAL
    assert run(project, provider)[0]["refused"] is True


def test_the_new_names_yield_to_columns_and_declarations(project, provider):
    [row] = run(project, provider, rows='{ q: "a", refused: "label" }', more='let thinking = "mine"')
    assert row["lets"] == {"t": "mine", "r": "label"}


def test_a_target_that_is_no_model_has_neither(project, provider):
    [row] = run(project, provider, "score s = refused", "output: q")
    assert row["scores"]["s"]["status"] == "unscored"


def test_a_refusal_is_an_answer_under_a_schema_but_no_verdict_or_prompts_result(project, provider):
    provider.answer = REFUSAL
    more = "prompt p(x) { model: m, user: x }\nscale two { yes = 1, no = 0 }\n"
    more += 'rubric good(x) { scale: two, criteria: "Good?" }'
    statements = "score a = good(output)\nscore b = len(p(q))"
    [row] = run(project, provider, statements, PROMPT + ', schema: { type: "object" }', more=more)
    assert (row["output"], row["refused"], len(provider.requests)) == ("No, I can't.", True, 3)
    assert [score["cause"] for score in row["scores"].values()] == ["refused", "refused"]


def test_neither_side_of_a_conversation_sees_the_others_thinking(project, provider):
    def answer(seen):
        if seen.model == "bot":
            return "<think>bot's secret</think>Done."
        return "###STOP###" if "Done." in seen.prompt else "<think>user's secret: ###STOP###?</think>Help."

    provider.answer = answer
    write_agent(project, provider.url, "model: bot, simulated_user: { model: customer, goal: wish }", LETS)
    assert project.run().code == 0
    [row] = project.rows()
    assert [message["content"] for message in row["transcript"]] == ["Help.", "Done.", "###STOP###"]
    assert row["lets"]["t"] == "bot's secret"
    assert not any("secret" in seen.prompt for seen in provider.requests)


@pytest.mark.parametrize(
    ("sent", "details", "asked", "served", "dollars"),
    [
        (20_000, {"cache_write_tokens": 20_000}, None, None, 0.125 + 0.03),
        (20_000, {"cache_write_tokens": 10_000, "cached_tokens": 4000}, None, None, 0.0625 + 0.002 + 0.03 + 0.03),
        (20_000, {}, "priority", "priority", 0.2 + 0.06),
        (20_000, {}, "priority", "default", 0.1 + 0.03),
        (20_000, {}, "flex", None, 0.05 + 0.015),
        (300_000, {}, None, None, 3 + 0.045),
    ],
)
def test_costs_follow_the_cache_the_tier_and_the_length(project, provider, sent, details, asked, served, dollars):
    usage = {"prompt_tokens": sent, "completion_tokens": 1000, "prompt_tokens_details": details}
    provider.answer = Answer(body={"choices": [{"message": {"content": "a"}}], "usage": usage, "service_tier": served})
    [row] = run(project, provider, id="gpt-5.6", model=f'extra: {{ service_tier: "{asked}" }}' if asked else "")
    assert row["cost"] == pytest.approx(dollars)


def test_the_budget_sets_aside_the_price_of_the_tier(project, provider):
    for tier, requests in [("priority", 0), ("default", 1)]:  # 1,000 tokens out cost $0.06 and $0.03
        model = f'max_tokens: 1000, extra: {{ service_tier: "{tier}" }}'
        run(project, provider, id="gpt-5.6", model=model, flags=("--budget", "0.05"))
        assert len(provider.requests) == requests


def test_a_service_may_answer_in_text_or_with_a_stream(project, provider):
    cases = [
        ("text/plain", "Oslo\n", "Oslo"),
        ("text/html", "Oslo", "Oslo"),
        ("application/x-ndjson", '{"t": "Os"}\n', [{"t": "Os"}]),
        ("application/json", '{"t": "Os"}\n{"t": "lo"}\n', [{"t": "Os"}, {"t": "lo"}]),
        (
            "text/event-stream",
            ': hi\r\n\r\nevent: a\r\ndata: {"t":\r\ndata: 1}\r\n\r\ndata: [DONE]',
            [{"event": "a", "t": 1}],
        ),
        ("text/event-stream", "data: It is\n\ndata:  42\n\n", ["It is", " 42"]),
        ("text/event-stream", "data: Os\n\nevent: error\ndata: lost\n\n", None),
        ("text/event-stream", "", None),
        ("text/html", "<!DOCTYPE html><p>Sign in", None),
        ("application/json", '{"t": "Os', None),
    ]
    answers = [Answer(body=body, headers={"content-type": kind}) for kind, body, _ in cases]
    provider.answer = lambda seen: answers[seen.body["n"]]
    rows = ", ".join(f"{{ q: {number} }}" for number in range(len(cases)))
    found = run(project, provider, "score s = true", f'http: "{provider.url}", body: {{ n: q }}', rows)
    assert [row["output"] for row in found] == [value for *_, value in cases]


@pytest.mark.parametrize(
    ("failed", "retries", "output"),
    [
        (Answer(status=503), "", None),
        (Answer(status=503), "retries: 1", "Oslo"),
        (Answer(status=429, headers={"Retry-After": "0"}), "retries: 1", "Oslo"),
        (Answer(drop=True), "retries: 1", "Oslo"),
        (Answer(status=400), "retries: 1", None),
    ],
)
def test_a_service_is_retried_only_if_asked(project, provider, failed, retries, output):
    provider.answer = lambda _: failed if len(provider.requests) == 1 else Answer(body='"Oslo"')
    [row] = run(project, provider, "score s = true", f'http: "{provider.url}", body: {{ q: q }}, {retries}')
    assert (row["output"], len(provider.requests)) == (output, 2 if output else 1)


def test_empty_pieces_of_a_functions_stream_are_left_out(project, provider):
    project.write("app.py", 'def stream(q):\n    yield from [None, "Os", "", "lo", None]\n')
    assert run(project, provider, "score s = true", 'python: "app.py:stream"')[0]["output"] == "Oslo"
