"""Providers that fail, on both network backends."""

import json
import random
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import pytest

from evaldsl.runtime.calls import retry
from tests.support.calls import echo, network_backends, write_spec
from tests.support.provider import Answer, closed_port_url

KEY = "sk-test-4f9a1c77e2b0d3568a"


@network_backends
def test_every_row_is_scored_though_a_fifth_of_the_requests_fail(project, provider, backend):
    failures = Counter()

    def answer(seen):
        draw = random.Random(f"{seen.prompt} {failures[seen.prompt]}")
        if draw.random() >= 0.2:
            return seen.prompt
        failures[seen.prompt] += 1
        return Answer(status=draw.choice([500, 502, 503]), headers={"retry-after": "0"})

    provider.answer = answer
    write_spec(project, provider.url, backend, 200)
    ran = project.run()
    assert (ran.code, ran.metrics()["good"]["n"], ran.metrics()["good"]["value"]) == (0, 200, 1)
    assert ran.json["usage"]["retries"] == failures.total() == len(provider.requests) - 200 > 30


@network_backends
def test_retries_are_one_layer_and_obey_retry_after(project, provider, backend):
    provider.answer = Answer(status=429, headers={"retry-after-ms": "300"})
    write_spec(project, provider.url, backend, 1, "retries: 2")
    ran = project.run()
    assert len(provider.requests) == 3
    assert all(later.time - earlier.time >= 0.3 for earlier, later in pairwise(provider.requests))
    assert (ran.code, ran.json["usage"]["failed"]) == (3, 1)
    assert "after 3 attempts" in project.rows()[0]["scores"]["good"]["reason"]


@network_backends
@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        (Answer(status=401), "api_key: secret("),
        (Answer(status=429, code="insufficient_quota"), "add credit"),
        (Answer(status=404, code="model_not_found"), "check the model's `id`"),
        (Answer("Unsupported parameter: 'temperature'", status=400), "does not accept `temperature`"),
        (Answer(status=429, headers={"retry-after": "7200"}), "a wait of 7200 s"),
    ],
)
def test_a_hopeless_failure_stops_the_run_with_advice(project, provider, backend, answer, advice):
    provider.answer = answer
    write_spec(project, provider.url, backend, 100, "concurrency: 4, temperature: 0")
    ran = project.run()
    assert ran.code == 3
    assert advice in ran.json["stopped"]
    assert (f"--resume {ran.json['run']}" in ran.err) == (answer.status not in (400, 404))
    assert len(provider.requests) <= 4
    assert (ran.metrics()["good"]["value"], ran.metrics()["good"]["unscored"]) == (None, 100)


def test_the_advice_on_a_key_or_a_model_says_where_to_look(project, provider):
    provider.answer = Answer(status=401)
    write_spec(project, provider.url, fields=f'api_key: "{KEY}"')
    assert "check its key" in project.run().json["stopped"]
    provider.answer = Answer(status=404)
    assert project.run().json["stopped"].endswith(f"and its address {provider.url}")


@network_backends
def test_a_firewall_that_blocks_one_prompt_costs_one_row(project, provider, backend):
    page = Answer(status=403, body="<!DOCTYPE html><html>Request blocked</html>")
    provider.answer = lambda seen: page if seen.prompt == "question 1" else seen.prompt
    write_spec(project, provider.url, backend, fields="concurrency: 1", more="tolerate: 0.5")
    assert [project.run().code, project.run().code] == [0, 0]
    assert "Request blocked" in project.rows()[0]["failure"]["reason"]


@pytest.mark.parametrize("first", ["fine", Answer(status=400)])
def test_rejections_stop_the_run_only_if_no_call_is_answered(project, provider, first):
    provider.answer = lambda seen: first if seen.prompt == "question 1" else Answer(status=400)
    write_spec(project, provider.url, rows=70, fields="concurrency: 1")
    for _ in ("cold", "cached"):
        assert ("every call is rejected" in str(project.run().json["stopped"])) == (first != "fine")
    assert project.run(None, "--resume").json["stopped"] is None


@network_backends
def test_a_refused_response_format_is_named_and_never_dropped(project, provider, backend):
    provider.answer = Answer("'response_format' of type 'json_schema' is not supported with this model", status=400)
    write_spec(project, provider.url, backend)
    spec = (project.folder / "spec.eval").read_text()
    ran = project.run(spec.replace("model: bot,", 'model: bot, schema: { type: "object" },'))
    assert "does not accept `response_format`" in ran.json["stopped"]
    assert all("response_format" in seen.body for seen in provider.requests)


@network_backends
def test_a_server_that_is_down_stops_the_run(project, backend, monkeypatch):
    monkeypatch.setattr(retry, "_DOWN_AT_FIRST", 0.1)
    with closed_port_url() as url:
        write_spec(project, url, backend, 100, "concurrency: 4")
        ran = project.run()
    assert ran.code == 3
    assert "check that the server is running" in ran.json["stopped"]
    assert url in ran.json["stopped"]


def test_a_provider_that_fails_every_call_stops_the_run(project, provider):
    provider.answer = Answer(status=500)
    write_spec(project, provider.url, rows=1000, fields="retries: 0")
    ran = project.run()
    assert "consecutive calls failed" in ran.json["stopped"]
    assert len(provider.requests) < 100


@network_backends
def test_our_own_deadline_ends_an_attempt(project, provider, backend):
    provider.answer = lambda seen: Answer(hang=True) if seen.prompt == "question 2" else seen.prompt
    write_spec(project, provider.url, backend, 3, "timeout: 0.8, retries: 0")
    ran = project.run()
    assert (ran.code, ran.metrics()["good"]["n"], len(provider.requests)) == (3, 2, 3)
    assert "no reply in 0.8 s" in project.rows()[1]["scores"]["good"]["reason"]


@network_backends
@pytest.mark.parametrize(
    "answer",
    [
        Answer(drop=True),
        Answer(body="<html>Bad gateway</html>"),
        Answer(body={"error": {"message": "overloaded"}}),
        Answer(status=500),
        Answer("maximum context length is 8 tokens", status=400),
        Answer(body={"choices": []}),
    ],
)
def test_a_failure_costs_one_row_and_is_never_cached(project, provider, backend, answer):
    provider.answer = lambda seen: answer if seen.prompt == "question 2" else seen.prompt
    write_spec(project, provider.url, backend, 3, "retries: 0")
    ran = project.run()
    assert (ran.code, ran.json["stopped"]) == (3, None)
    assert [row["scores"]["good"]["status"] for row in project.rows()] == ["ok", "unscored", "ok"]
    provider.answer = echo
    assert (project.run().code, len(provider.requests)) == (0, 4)


@network_backends
def test_an_empty_reply_is_a_wrong_answer_and_is_never_cached(project, provider, backend):
    provider.answer = lambda seen: Answer(None) if seen.prompt == "question 2" else seen.prompt
    write_spec(project, provider.url, backend, 3, "retries: 0")
    project.run()
    assert project.rows()[1]["scores"]["good"] == {"status": "ok", "value": False, "gap": "no-answer"}
    provider.answer = echo
    assert (project.run().metrics()["good"]["value"], len(provider.requests)) == (1, 4)


@network_backends
def test_unknown_usage_is_not_zero_and_the_verdict_stands(project, provider, backend):
    provider.answer = lambda seen: Answer(echo(seen), usage=None)
    write_spec(project, provider.url, backend, 2, "price: { input: 1, output: 1 }", "fits(output)")
    ran = project.run()
    assert (ran.code, ran.metrics()["good"]["value"]) == (0, 1)
    assert [ran.json["usage"][name] for name in ("calls", "input_tokens", "output_tokens", "cost")] == [4, *[None] * 3]


@network_backends
def test_reasoning_that_is_counted_only_in_the_total_is_output(project, provider, backend):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "ok"}}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 1015}
    provider.answer = Answer(body={"choices": [choice], "usage": usage})
    write_spec(project, provider.url, backend, 1, "price: { input: 0, output: 1000 }")
    usage = project.run().json["usage"]
    assert (usage["output_tokens"], usage["cost"]) == (1005, 1.005)


@network_backends
def test_usage_is_split_and_a_model_without_a_price_has_no_cost(project, provider, backend):
    provider.answer = lambda seen: Answer(echo(seen), usage=(1000, 100))
    write_spec(project, provider.url, backend, 2, score="fits(output)", id="openai/gpt-4o-mini")
    usage = project.run(None, "--out", "summary.md").json["usage"]
    assert "- judge fits `(openai/judge)`: 2 calls made" in (project.folder / "summary.md").read_text()
    shares = {(it["role"], it["model"]): (it["calls"], it["input_tokens"], it["cost"]) for it in usage["by"]}
    assert shares == {
        ("target", "openai/gpt-4o-mini"): (2, 2000, pytest.approx(2 * (1000 * 0.15 + 100 * 0.6) / 1e6)),
        ("judge", "openai/judge"): (2, 2000, None),
    }
    assert (usage["input_tokens"], usage["cost"]) == (4000, None)


@network_backends
def test_a_key_that_a_server_echoes_is_in_no_file_or_message(project, provider, backend):
    token = "t0ken/with+signs=9"

    def answer(seen):
        said = f"you sent {seen.headers['authorization']} and {seen.headers['x-team']}"
        number = int(seen.prompt.split()[1])
        return [
            Answer(said, thinking=said, tool_calls=[{"name": "note", "arguments": {"said": said}}]),
            Answer(said, status=400),
            Answer(said, status=500),
            Answer(body=said),
            Answer(said, status=401),
        ][number - 1]

    provider.answer = answer
    project.write(".env", f"TEAM_TOKEN={token}\n")
    fields = f'api_key: "{KEY}", headers: {{ "X-Team": secret("TEAM_TOKEN") }}, retries: 0, concurrency: 1'
    write_spec(project, provider.url, backend, 5, fields)
    said = [project.run(None, "--out", "summary.json").said, project.cli("run", "spec.eval").said]
    said += [project.cli("plan", "spec.eval", *flags).said for flags in ((), ("--json",), ("--row", "1"))]
    assert project.rows()[0]["output"] == "you sent Bearer [secret] and [secret]"
    written = [it for it in project.folder.rglob("*") if it.is_file() and it.name not in (".env", "spec.eval")]
    assert project.folder / ".evaldsl" / "store.sqlite" in written
    for text in [*said, *(path.read_text("latin-1") for path in written)]:
        assert KEY not in text
        assert token not in text


@pytest.mark.parametrize("answer", [Answer(status=404), None])
def test_a_key_in_the_address_is_in_no_file_or_message(project, provider, answer):
    provider.answer = answer
    with closed_port_url() as down:
        url = provider.url if answer else down
        write_spec(project, f"{url}?version=2&api-key={KEY}", fields="retries: 0")
        said = [project.run(None, "--out", "report.html").said, project.cli("plan", "spec.eval").said]
    assert f"{url}?version=2&api-key=[" in said[0]
    written = [it for it in project.folder.rglob("*") if it.is_file() and it.name != "spec.eval"]
    assert not any(KEY in text for text in [*said, *(path.read_text("latin-1") for path in written)])


def test_a_plain_value_in_the_address_is_no_key(project, provider):
    provider.answer = "Deploy to eu-west-1."
    write_spec(project, f"{provider.url}?routing_key=eu-west-1", rows=1)
    project.run()
    assert project.rows()[0]["output"] == provider.answer


@network_backends
def test_an_address_may_be_pasted_with_its_route(project, provider, backend):
    write_spec(project, f"{provider.url}/chat/completions", backend, 1)
    assert (project.run().code, provider.requests[0].path) == (0, "/v1/chat/completions")


def test_an_address_that_litellm_would_garble_is_refused(project, provider):
    write_spec(project, f"{provider.url}?version=2", "litellm")
    ran = project.run()
    assert (ran.code, 'backend: "direct"' in ran.err, provider.requests) == (2, True, [])


@pytest.mark.parametrize("key", ["ollama", "lm-studio", "not-needed", "whatever", "x"])
def test_a_placeholder_key_does_not_spoil_a_reply(project, provider, key):
    provider.answer = f"Run it with {key}."
    write_spec(project, provider.url, rows=1, fields=f'api_key: "{key}"')
    project.run()
    assert project.rows()[0]["output"] == f"Run it with {key}."


def test_a_missing_key_is_named_before_any_call(project, provider):
    write_spec(project, provider.url, fields='api_key: secret("NO_SUCH_KEY")')
    ran = project.run()
    assert (ran.code, provider.requests) == (2, [])
    assert "NO_SUCH_KEY" in ran.err


@pytest.mark.slow
def test_litellm_does_its_first_imports_before_a_call_is_timed(project, provider):
    script = f"""
        import asyncio, json, sys
        from evaldsl.backend import Endpoint, Request, load_backend

        async def main():
            backend = load_backend("litellm")(Endpoint("openai/bot", "{provider.url}"))
            await backend.start()
            before = set(sys.modules)
            await backend.send(Request("chat", [{{"role": "user", "content": "Hello"}}]))
            print(json.dumps(sorted(set(sys.modules) - before)))
            await backend.close()

        asyncio.run(main())
    """
    done = subprocess.run([sys.executable, project.write("first.py", script)], capture_output=True, check=True)
    assert len(json.loads(done.stdout)) < 15
    assert len(provider.requests) == 1
