"""What both network backends must do, in every wire format that they speak."""

import copy
import json
import math
import threading
import time
from email.utils import formatdate

import pytest
from evaldsl_backends.direct import DirectBackend
from evaldsl_backends.litellm import LiteLLMBackend

from evaldsl.backend import BackendError, Endpoint, Fault, Reply, Request
from tests.support.backends import ask, send, send_all
from tests.support.provider import Answer, closed_port_url

KEY = "sk-test-0123456789abcdef"
ROUTES = {
    "direct": (DirectBackend, "openai/qwen3", "/v1", "OPENAI"),
    "openai": (LiteLLMBackend, "openai/gpt-4o-mini", "/v1", "OPENAI"),
    "azure": (LiteLLMBackend, "azure/grader", "", "AZURE"),
    "vllm": (LiteLLMBackend, "hosted_vllm/qwen3", "/v1", "HOSTED_VLLM"),
    "anthropic": (LiteLLMBackend, "anthropic/claude-haiku-4-5", "", "ANTHROPIC"),
    "gemini": (LiteLLMBackend, "gemini/gemini-2.5-flash", "", "GEMINI"),
    "ollama": (LiteLLMBackend, "ollama_chat/llama3.2:1b", "", "OLLAMA"),
}
OPENAI_SHAPED = ["direct", "openai", "azure", "vllm"]
SCHEMA = {
    "type": "object",
    "properties": {"verdict": {"type": "string", "enum": ["yes", "no"]}},
    "required": ["verdict"],
    "additionalProperties": False,
}


def only(*routes):
    return pytest.mark.parametrize("route", routes)


@pytest.fixture(params=ROUTES)
def route(request):
    return request.param


@pytest.fixture
def backend(route, provider):
    kind, model, path, _ = ROUTES[route]
    return kind(Endpoint(model, provider.root + path, KEY))


def outcomes(backend, provider, answers, **fields):
    """What the backend makes of each answer, having asked for each exactly once."""
    provider.answer = lambda seen: answers[int(seen.prompt)]
    results = send_all(backend, [ask(str(number), **fields) for number in range(len(answers))])
    assert len(provider.requests) == len(answers)
    return results


def test_a_conversation_arrives_whole_and_the_reply_comes_back(backend, provider):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": 'Ça va? {{ x }} a < b "q" 🙂'},
        {"role": "assistant", "content": "Oui."},
        {"role": "user", "content": "Sûr?"},
    ]
    provider.answer = Answer("Très sûr", usage=(12, 3), thinking="Hm.")
    reply = send(backend, Request(messages=messages))
    assert (reply.text, reply.finish, reply.thinking) == ("Très sûr", "stop", "Hm.")
    assert (reply.input_tokens, reply.output_tokens) == (12, 3)
    [seen] = provider.requests
    assert seen.messages == messages
    assert KEY in str(seen.headers)
    assert provider.lookups == 0


@only(*OPENAI_SHAPED)
def test_only_what_is_set_is_sent(backend, provider):
    send(backend)
    assert set(provider.requests[0].body) == {"model", "messages"}


def test_settings_and_extra_reach_the_provider(backend, provider):
    settings = {"temperature": 0, "max_tokens": 77, "stop": ["END"]}
    send(backend, ask(settings=settings, extra={"house_rule": 5}))
    body = json.dumps(provider.requests[0].body)
    assert all(part in body for part in ('"temperature": 0', ": 77", '["END"]', '"house_rule": 5')), body
    assert "extra_body" not in body


def test_extra_cannot_turn_on_streaming(backend, provider):
    error = send(backend, ask(extra={"stream": True}))
    assert (error.fault, provider.requests) == (Fault.UNSUPPORTED, [])
    assert "`stream`" in error.message


def test_tools_and_schemas_go_out_unharmed_and_calls_come_back(backend, provider):
    tools = [{"type": "function", "function": {"name": "weather", "description": "Looks up", "parameters": SCHEMA}}]
    requests = [ask("tools", tools=copy.deepcopy(tools)), ask("schema", schema=copy.deepcopy(SCHEMA))]
    calls = Answer(tool_calls=[{"name": "weather", "arguments": {"city": "Köln"}}])
    provider.answer = lambda seen: calls if seen.prompt == "tools" else '{"verdict": "yes"}'
    called, structured = send_all(backend, requests)
    [call] = called.tool_calls
    assert (call["name"], json.loads(call["arguments"]), called.finish) == ("weather", {"city": "Köln"}, "stop")
    assert structured.text == '{"verdict": "yes"}'
    assert all('"verdict"' in json.dumps(seen.body) for seen in provider.requests)
    assert (requests[0].tools, requests[1].schema) == (tools, SCHEMA)


@only("direct", "openai")
def test_a_schema_is_strict_only_where_openai_allows_it(backend, provider):
    loose = {"type": "object", "properties": {"inner": {"type": "object"}}, "required": ["inner"]}
    send_all(backend, [ask("closed", schema=SCHEMA), ask("loose", schema=loose | {"additionalProperties": False})])
    strict = {seen.prompt: seen.body["response_format"]["json_schema"]["strict"] for seen in provider.requests}
    assert strict == {"closed": True, "loose": False}


def test_a_reply_that_is_cut_off_says_so(backend, provider):
    provider.answer = Answer("SCORE: 1", finish="length")
    assert send(backend).finish == "length"


@only(*OPENAI_SHAPED, "anthropic", "gemini")
def test_filtered_replies_and_cached_tokens(backend, provider):
    filtered, cached = outcomes(backend, provider, [Answer("", "content_filter"), Answer("a", usage=(100, 1, 60))])
    assert filtered.finish == "filtered"
    assert (cached.input_tokens, cached.cached_tokens) == (100, 60)


@only(*OPENAI_SHAPED, "ollama")
def test_usage_that_is_not_given_is_unknown(backend, provider):
    for reply in outcomes(backend, provider, [Answer("yes", usage=None), Answer("yes", usage=(0, 0))]):
        assert reply == Reply("yes")


@only(*OPENAI_SHAPED)
def test_empty_replies_and_refusals_are_replies_but_no_choices_is_a_fault(backend, provider):
    refusal = {"index": 0, "message": {"role": "assistant", "content": None, "refusal": "No."}, "finish_reason": "stop"}
    answers = [Answer(None), Answer(body={"choices": []}), Answer(body={"choices": [refusal]})]
    null, no_choices, refused = outcomes(backend, provider, answers)
    assert (null.text, refused.text, refused.refused) == (None, "No.", True)
    assert isinstance(no_choices, BackendError)


FAULTS = [
    (Answer(status=400), Fault.REJECTED),
    (Answer(status=401), Fault.KEY_REFUSED),
    (Answer(status=402), Fault.QUOTA_SPENT),
    (Answer(status=403), Fault.KEY_REFUSED),
    (Answer(status=404), Fault.UNKNOWN_MODEL),
    (Answer(status=408), Fault.TIMEOUT),
    (Answer(status=413), Fault.TOO_LONG),
    (Answer(status=422), Fault.REJECTED),
    (Answer(status=429), Fault.RATE_LIMITED),
    (Answer(status=500), Fault.SERVER),
    (Answer(status=503), Fault.SERVER),
    (Answer(status=529), Fault.SERVER),
    (Answer(status=502, body="<html>Bad Gateway</html>"), Fault.SERVER),
    (Answer(status=429, body={"error": {"message": "Check billing", "code": "insufficient_quota"}}), Fault.QUOTA_SPENT),
    (Answer("This model's maximum context length is 8192 tokens", status=400), Fault.TOO_LONG),
    (Answer("Output blocked by content filtering policy", status=400), Fault.FILTERED),
    (Answer(drop=True), Fault.SERVER),
    (Answer(body="<html>Sign in</html>"), Fault.SERVER),
    (Answer(body=""), Fault.SERVER),
    (Answer(body=[1]), Fault.SERVER),
    (Answer(body={"error": {"message": "upstream fell over"}}), Fault.SERVER),
    (Answer(body={"error": {"message": "slow down", "code": 429}}), Fault.RATE_LIMITED),
    (Answer("half a rep", finish="error"), Fault.SERVER),
]


def test_each_failure_is_classified_after_one_request(backend, provider, capfd):
    results = outcomes(backend, provider, [answer for answer, _ in FAULTS])
    wrong = [(case, got) for case, got in zip(FAULTS, results, strict=True) if getattr(got, "fault", 0) != case[1]]
    assert not wrong
    assert not any("Traceback" in error.message for error in results)
    assert capfd.readouterr() == ("", "")


def test_retry_after_is_read_in_each_form(backend, provider):
    forms = [
        {"Retry-After": "7"},
        {"retry-after-ms": "250"},
        {"Retry-After": formatdate(time.time() + 600, usegmt=True)},
    ]
    errors = outcomes(backend, provider, [Answer(status=429, headers=headers) for headers in [*forms, {}]])
    assert [error.retry_after for error in errors] == [7, 0.25, pytest.approx(570, abs=30), None]


def test_a_field_that_the_server_refuses_is_named(backend, provider):
    refusals = {
        "temperature": "Unsupported value: 'temperature' does not support 0.0 with this model.",
        "response_format": "'json_schema' is not supported with this model.",
    }
    answers = [Answer(text, status=400) for text in refusals.values()]
    errors = outcomes(backend, provider, answers, settings={"temperature": 0}, schema=SCHEMA)
    for name, error in zip(refusals, errors, strict=True):
        assert error.fault is Fault.UNSUPPORTED
        assert error.message.startswith(f"the model does not accept `{name}`:")


def test_an_echoed_key_is_blotted_out(backend, provider):
    echoes = [Answer(f"Bad key {KEY}.", status=401), Answer(body=f"<p>{KEY}</p>"), Answer(body={"error": KEY})]
    for error in outcomes(backend, provider, echoes):
        assert isinstance(error, BackendError)
        assert KEY not in repr(error)
        assert error.__cause__ is None


def test_a_server_that_is_down_is_unreachable(route):
    kind, model, *_ = ROUTES[route]
    with closed_port_url() as url:
        error = send(kind(Endpoint(model, url, KEY)))
    assert error.fault is Fault.UNREACHABLE
    assert error.message == f"cannot connect to {url}: connection refused"


def test_the_environment_gives_the_key_and_the_address(route, provider):
    kind, model, path, name = ROUTES[route]
    environment = {f"{name}_API_KEY": f" {KEY}\n", f"{name}_API_BASE": provider.root + path}
    backend = kind(Endpoint(model, environment=environment))
    assert (backend.address, list(backend.secrets)) == (provider.root + path, [KEY])
    assert send(backend).text == "ok"
    assert KEY in str(provider.requests[0].headers)


def test_a_base_url_gets_no_key_from_the_environment(route, provider, monkeypatch):
    kind, model, path, name = ROUTES[route]
    variables = [f"{name}_API_KEY", "OPENAI_API_KEY", "GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AZURE_AD_TOKEN"]
    for variable in [*variables, "AZURE_OPENAI_AD_TOKEN"]:
        monkeypatch.setenv(variable, KEY)
    backend = kind(Endpoint(model, provider.root + path, environment=dict.fromkeys(variables, KEY)))
    assert send(backend).text == "ok"
    assert KEY not in repr(provider.requests)


def test_the_models_headers_are_sent(route, provider):
    kind, model, path, _ = ROUTES[route]
    backend = kind(Endpoint(model, provider.root + path, headers={"Authorization": f"Bearer {KEY}", "X-Team": "evals"}))
    send(backend)
    headers = provider.requests[0].headers
    assert (headers["authorization"], headers["x-team"], list(backend.secrets)) == (f"Bearer {KEY}", "evals", [KEY])


@only(*OPENAI_SHAPED)
def test_likelihoods_come_from_logprobs_or_not_at_all(backend, provider):
    chances = {"Yes": 0.6, " yes": 0.1, "no": 0.2, "Maybe": 0.1}
    answers = [Answer(logprobs={token: math.log(chance) for token, chance in chances.items()}), Answer("Yes")]
    weighed, without = outcomes(backend, provider, answers, kind="likelihood", choices=["yes", "no"])
    assert weighed.likelihoods == pytest.approx([0.7, 0.2])
    assert without.fault is Fault.UNSUPPORTED
    assert "`logprobs`" in without.message


@only(*OPENAI_SHAPED)
def test_embeddings(backend, provider):
    provider.answer = Answer(embedding=[0.5, -1], usage=(2, 0))
    reply = send(backend, Request("embedding", text="two words"))
    assert reply == Reply(embedding=[0.5, -1], input_tokens=2, output_tokens=0)
    assert provider.requests[0].prompt == "two words"


@only("direct", "openai")
def test_no_connection_limit_holds_calls_back(backend, provider):
    together = threading.Barrier(150, timeout=60)
    provider.answer = lambda seen: str(together.wait())
    assert len({reply.text for reply in send_all(backend, [ask()] * together.parties)}) == together.parties
