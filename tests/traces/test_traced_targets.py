"""`trace: true`, with the real SDK. A process has one global tracer provider, so each run has a process of its own."""

import json
import os

import pytest

from evaldsl.core.model_table import model_table

CITIES = ["Oslo", "Lima", "Rome", "Bern"]
ROWS = f"dataset cities {{ rows: [{{ city: it }} for it in {json.dumps(CITIES)}], key: city }}\n"
SCORES = 'score looked = called(tool_calls, ["weather"]), score cheap = tokens < 100 and cost < 1'

# Spans as an instrumentor makes them. Every row waits for the others, so that they surely run at once.
APP = """
import asyncio, gc, json, os, threading
from concurrent.futures import ThreadPoolExecutor
from opentelemetry import context, trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.trace import set_tracer_provider

tracer, threads, tasks, once = trace.get_tracer("app"), threading.Barrier(4), asyncio.Barrier(4), threading.Lock()

def exporting():
    exporter = ConsoleSpanExporter(out=open("exported.txt", "a"), formatter=lambda span: span.name + "\\n")
    return SimpleSpanProcessor(exporter)

def provider(**options):
    made = TracerProvider(**options)
    made.add_span_processor(exporting())
    return made

def attributes(city, model="gpt-4o"):
    call = {"type": "tool_call", "id": "1", "name": "weather", "arguments": {"city": city}}
    return {
        "gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": 5, "gen_ai.usage.output_tokens": 3,
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": city}]}]),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [call]}]),
    }

def ask(city, own=None, parent=None, **more):
    with open("calls.txt", "a") as file:
        file.write("call\\n")
    (own or tracer).start_span("chat", parent, attributes=attributes(city, **more)).end()
    return city

def in_thread(city):
    with tracer.start_as_current_span("agent"):
        threads.wait(60)
        return ask(city)

async def in_task(city):
    with tracer.start_as_current_span("agent"):
        await tasks.wait()
        return await asyncio.to_thread(ask, city)
"""


def run(project, targets, *flags, statements=SCORES, more="", **variables):
    declared = "".join(f"target {name} {{ trace: true, {fields} }}\n" for name, fields in targets.items())
    eval_ = f"eval e {{ dataset: cities, targets: [{', '.join(targets)}], {statements} }}\n"
    project.write("spec.eval", ROWS + declared + eval_ + more)
    return project.process("run", "spec.eval", "--json", "--out", "rows.jsonl", *flags, env=os.environ | variables)


def functions(*names):
    return {name: f'python: "app.py:{name}"' for name in names}


def lines(project, name):
    return (project.folder / name).read_text().splitlines()


def assert_each_row_has_its_own_call(rows):
    prices = model_table()["gpt-4o"]
    assert rows
    for row in rows:
        assert row["tool_calls"] == [{"name": "weather", "arguments": {"city": row["key"]}}]
        assert (row["output"], row["tokens"], row["transcript"][0]["content"]) == (row["key"], 8, row["key"])
        assert row["cost"] == pytest.approx(5 * prices["input_cost_per_token"] + 3 * prices["output_cost_per_token"])


SETUPS = {
    "never": "",
    "at import": "set_tracer_provider(provider())",
    "by adding to the global one in the first call": """
done = []
def set_up(function):
    def first_sets_up(city):
        with once:
            if not done:
                done.append(trace.get_tracer_provider().add_span_processor(exporting()))
        return function(city)
    return first_sets_up
in_thread, in_task = set_up(in_thread), set_up(in_task)
""",
    "with a class that replaces its processor": """
class Replacing(TracerProvider):
    def add_span_processor(self, processor):
        self.shutdown()
        raise AssertionError("the exporter is gone")
made = Replacing()
TracerProvider.add_span_processor(made, exporting())
set_tracer_provider(made)
""",
    "without making it global": 'tracer = provider().get_tracer("app")',
}


@pytest.mark.slow
@pytest.mark.parametrize("setup", SETUPS)
def test_rows_have_their_own_spans_and_the_exporter_has_them_all(project, setup):
    project.write("app.py", APP + SETUPS[setup])
    ran = run(project, functions("in_thread", "in_task"))
    assert (ran.code, "warning:" in ran.said) == (0, False), ran.said
    assert_each_row_has_its_own_call(project.rows())
    if setup != "never":
        assert sorted(lines(project, "exported.txt")) == ["agent"] * 8 + ["chat"] * 8


GAPS = """
def silent(city):
    return city

def no_model(city):
    with tracer.start_as_current_span("agent"):
        return city

def unfinished(city):
    tracer.start_span("chat", attributes=attributes(city))
    return ask(city)

def sampled(city):
    ask(city, provider(sampler=sampling.ALWAYS_OFF).get_tracer("app"))
    return ask(city)

early_tracer = None

def unsampled_parent(city):
    remote = trace.SpanContext(1, 1, is_remote=True, trace_flags=trace.TraceFlags(0))
    with trace.use_span(trace.NonRecordingSpan(remote)):
        ask(city, early_tracer)
    return ask(city, early_tracer)

def freed_provider(city):
    ask(city, TracerProvider(shutdown_on_exit=False).get_tracer("app"))
    return ask(city)

late = []

def late_provider(city, collects=False):
    late[:] = late or [provider()]
    if collects:
        gc.collect()
    ask(city, late[0].get_tracer("app"))
    return ask(city)

def late_and_collected(city):
    return late_provider(city, collects=True)

def no_text(city):
    kept = {name: value for name, value in attributes(city).items() if "messages" not in name}
    tracer.start_span("chat", attributes=kept).end()
    return city

def unpriced(city):
    return ask(city, model="our-own")

def with_a_key(city):
    ask(os.environ["SHOP_API_KEY"])
    return city

def handed_over(city):
    with tracer.start_as_current_span("agent"), ThreadPoolExecutor() as pool:
        return pool.submit(ask, city, parent=context.get_current()).result()

def stray(city):
    with ThreadPoolExecutor() as pool:
        pool.submit(ask, city).result()
    return ask(city)

parents = []

async def one_parent(city):
    with tracer.start_as_current_span("agent"):
        parents.append(context.get_current())
        await tasks.wait()
        ask(city, parent=parents[0])
        await tasks.wait()
    return city
"""


def test_what_the_spans_do_not_say_is_unscored_now_and_in_later_runs(project):
    reasons = {
        "silent": "it produced no spans",
        "no_model": "none of its spans is a model call",
        "unfinished": "had not ended when the function returned",
        "no_text": "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY",
    }
    project.write("app.py", APP + GAPS)
    key, targets = "sk-0123456789abcdefghij", functions(*reasons, "unpriced", "with_a_key", "handed_over")
    ran = run(project, targets, "--limit", 1, statements=f"{SCORES}, score said = output == city", SHOP_API_KEY=key)
    assert ran.code == 3
    rows = {row["target"]: row for row in project.rows()}
    for name, reason in reasons.items():
        assert reason in rows[name]["scores"]["looked"]["reason"]
        assert rows[name]["scores"]["said"]["value"] == 1
        assert rows[name].get("tokens") == (8 if name == "no_text" else None)
    assert "the price of the model `our-own` is unknown" in rows["unpriced"]["scores"]["cheap"]["reason"]
    assert_each_row_has_its_own_call([rows["handed_over"]])
    assert rows["with_a_key"]["transcript"][0]["content"] == "[secret]"
    assert not [path for path in project.folder.rglob("*") if path.is_file() and key.encode() in path.read_bytes()]

    project.run(None, "--limit", 1, "--outputs-from", ran.json["run"])
    looked = {row["target"]: row["scores"]["looked"].get("value") for row in project.rows()}
    assert looked == {name: None if name in reasons else 1 for name in targets}


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("stray", "belongs to no row"),
        ("one_parent", "another row's"),
        ("sampled", "OTEL_TRACES_SAMPLER"),
        ("freed_provider", "was created while the function ran"),
    ],
)
def test_a_call_that_may_be_missing_is_not_left_out_in_silence(project, name, reason):
    project.write("app.py", APP + GAPS)
    assert run(project, functions(name)).code == 3
    assert [reason in row["scores"]["cheap"]["reason"] for row in project.rows()] == [True] * 4


def test_a_call_that_the_default_sampler_drops_leaves_its_row_unscored(project):
    project.write("app.py", APP + GAPS + 'early_tracer = provider().get_tracer("app")')
    assert run(project, functions("unsampled_parent")).code == 3
    assert ["its parent was not sampled" in row["scores"]["cheap"]["reason"] for row in project.rows()] == [True] * 4


@pytest.mark.parametrize("name", ["late_provider", "late_and_collected"])
def test_a_provider_made_in_a_call_leaves_that_row_unscored_and_is_seen_afterwards(project, name):
    project.write("app.py", APP + GAPS)
    assert run(project, {name: f'python: "app.py:{name}", concurrency: 1'}).code == 3
    first, *later = sorted(project.rows(), key=lambda row: "tokens" in row)
    assert "create it when the function's module is imported" in first["scores"]["cheap"]["reason"]
    assert [row["tokens"] for row in later] == [16] * 3


def test_the_samplers_variable_drops_nothing_when_the_application_has_no_provider(project):
    project.write("app.py", APP)
    assert run(project, functions("in_task"), OTEL_TRACES_SAMPLER="always_off").code == 0
    assert_each_row_has_its_own_call(project.rows())


@pytest.mark.slow
def test_workers_give_the_same_and_the_cache_keeps_it(project):
    project.write("app.py", APP + SETUPS["at import"])
    targets = {"cached": 'python: "app.py:in_task", cache: true'}
    for flags in (("--workers", 1), ()):
        ran = run(project, targets, *flags)
        assert ran.code == 0, ran.err
        assert_each_row_has_its_own_call(project.rows())
        assert (len(lines(project, "calls.txt")), len(lines(project, "exported.txt"))) == (4, 8)


def test_a_resumed_run_keeps_the_spans_of_its_finished_rows(project):
    flaky = "def flaky(city):\n    assert city != os.environ.get('DOWN')\n    return ask(city)"
    project.write("app.py", APP + flaky)
    assert run(project, functions("flaky"), DOWN="Rome").code == 3
    assert run(project, functions("flaky"), "--resume").code == 0
    assert_each_row_has_its_own_call(project.rows())
    assert len(lines(project, "calls.txt")) == 4


def test_a_simulated_users_turns_are_joined(project, provider):
    provider.answer = lambda _: ["Oslo", "Lima", "###STOP###"][len(provider.requests) - 1]
    project.write("app.py", APP + "def talk(messages):\n    return ask(messages[-1]['content'])")
    model = f'model customer {{ id: "openai/user", backend: "direct", base_url: "{provider.url}" }}'
    target = 'python: "app.py:talk", simulated_user: { model: customer, goal: city }'
    ran = run(project, {"talk": target}, "--limit", 1, more=model)
    assert ran.code == 0, ran.err
    (row,) = project.rows()
    assert [call["arguments"]["city"] for call in row["tool_calls"]] == ["Oslo", "Lima"]
    assert (row["tokens"], row["steps"], row["ended"]) == (16, 2, "user")


def test_trace_goes_with_a_function(project):
    ran = project.run(
        ROWS + "target t { output: city, trace: true }\neval e { dataset: cities, targets: [t], score s = 1 }"
    )
    assert ran.code == 2
    assert "`trace`" in ran.err
    assert "`python`" in ran.err
