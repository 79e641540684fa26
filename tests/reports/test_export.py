import json
import os
import re
import shlex
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider

import evaldsl
from tests.support.collector import Collector, Reply
from tests.support.provider import Answer, closed_port_url

KEY = "otlp-key-0123456789abcdef"
AGENT = """
model m {{ id: "openai/bot", backend: "direct", base_url: "{url}", retries: 0 }}
dataset d {{ key: id, rows: [{{ id: 1, day: "Monday" }}, {{ id: 2, day: none }}, {{ id: 3, day: "Monday" }}] }}
tool look_up {{ python: "shop.py:look_up" }}
target agent {{ model: m, user: "Where is order {{{{ id }}}}?", tools: [look_up] }}
rubric helpful(answer) {{ scale: yes_no, criteria: "Is it helpful?" }}
eval e {{ dataset: d, targets: [agent], judge: m, tolerate: 0.9
  score right = contains(output, day), score help = helpful(output) }}
"""


@pytest.fixture
def collector(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with Collector() as running:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", running.url)
        yield running


@pytest.fixture
def agent(project, provider):
    """Three rows: one scored, one with a skipped score, and one whose target fails."""

    def answer(seen):
        if "Is it helpful?" in seen.prompt:
            return "<reasoning>It names a day.</reasoning><verdict>yes</verdict>"
        if "order 3" in seen.prompt:
            return Answer("overloaded", status=500)
        called = seen.body["messages"][-1]["role"] == "tool"
        return "On Monday." if called else Answer(tool_calls=[{"name": "look_up", "arguments": {"order": 7}}])

    provider.answer = answer
    project.write("shop.py", 'def look_up(order: int):\n    "Find an order."\n    return "Monday"\n')
    project.write("spec.eval", AGENT.format(url=provider.url))


def plain(project, rows, *flags):
    """A run without calls, of these rows or of so many."""
    rows = [{"n": n} for n in range(rows)] if isinstance(rows, int) else rows
    project.write("data.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    return project.run('dataset d { from: "data.jsonl" }\neval e { dataset: d, score low = n < 2 }', *flags)


def results(span):
    assert {name for name, _ in span.events} == {"gen_ai.evaluation.result"}
    return {attributes.pop("gen_ai.evaluation.name"): attributes for _, attributes in span.events}


def test_a_row_is_a_trace(project, collector, agent):
    ran = project.run(None, "--export", "otlp", "--name", "trial", "--tag", "branch=main")
    assert f"Sent 3 rows to {collector.url}/v1/traces" in ran.err
    scored, skipped, failed = collector.roots
    about = [scored.attributes[f"evaldsl.{name}"] for name in ("run.id", "run.name", "run.tags.branch", "key")]
    assert (about, scored.resource["service.name"]) == ([ran.json["run"], "trial", "main", "1"], "evaldsl")
    assert results(scored)["help"] == {
        "gen_ai.evaluation.score.value": 1.0,
        "gen_ai.evaluation.score.label": "yes",
        "gen_ai.evaluation.explanation": "It names a day.",
        "evaldsl.status": "ok",
    }
    assert results(skipped)["right"] == {"evaldsl.status": "skipped"}
    assert results(failed)["right"].keys() == {"evaldsl.status", "error.type", "gen_ai.evaluation.explanation"}
    assert "overloaded" in failed.error
    assert [name for name in failed.attributes if ".score." in name] == []

    first, tool, second, judge = (it for it in collector.spans if it.parent == scored.id and it.trace == scored.trace)
    assert [it.name for it in (first, tool, judge)] == ["chat bot", "execute_tool look_up", "chat bot"]
    assert (first.attributes["gen_ai.provider.name"], judge.attributes["evaldsl.step"]) == ("openai", "help")
    assert json.loads(tool.attributes["gen_ai.tool.call.arguments"]) == {"order": 7}
    asked, called, returned = (it["parts"][0] for it in json.loads(second.attributes["gen_ai.input.messages"]))
    assert (asked["content"], called["arguments"], returned["id"]) == ("Where is order 1?", {"order": 7}, called["id"])
    for span, call in zip((first, second, judge), project.rows()[0]["calls"], strict=True):
        assert (span.start, span.end - span.start) == pytest.approx((call["started"], call["seconds"]), abs=1e-5)
    assert (scored.start, scored.end) == (first.start, max(it.end for it in (first, tool, second, judge)))


def test_sending_again_gives_the_same_spans(project, collector, agent):
    project.run()
    assert collector.requests == []
    sent = []
    for run in ("last", "rows.jsonl"):
        assert project.cli("report", run, "--export", "otlp").code == 0
        sent.append({span.id: span for span in collector.spans})
        collector.spans = []
    assert sent[0] == sent[1]
    project.run(None, "--export", "otlp")
    assert not {span.id for span in collector.spans} & sent[0].keys()


def test_an_imported_trace_is_linked(project, collector):
    ids = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
    rows = [{"n": 1, "trace_id": ids[0], "span_id": ids[1]}, {"n": 2, "trace_id": "T-1", "span_id": ids[1]}]
    plain(project, rows, "--export", "otlp")
    assert [span.links for span in collector.roots] == [[ids], []]


def test_keys_stay_out(project, collector, monkeypatch):
    project.write(
        ".env",
        f"OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20{KEY},x-project-name=support-bot-of-the-shop,x-stage=production",
    )
    monkeypatch.setenv("OTHER_API_KEY", "other-0123456789abcdef")
    project.write("app.py", "import os\ndef echo():\n    return os.environ['OTEL_EXPORTER_OTLP_HEADERS']")
    spec = """
        dataset d { rows: [{ note: "other-0123456789abcdef" }] }
        target t { python: "app.py:echo" }
        eval e { dataset: d, targets: [t], score s = len(output) > 0 }
    """
    project.run(spec, "--export", "otlp")
    [request] = collector.requests
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert b"0123456789" not in request.body
    assert b"=support-bot-of-the-shop,x-stage=production" in request.body
    assert KEY not in project.cli("show", "--all", "--json").out
    collector.reply = lambda request: Reply(401, f"bad key {request.headers['authorization']}".encode())
    ran = project.cli("report", "--export", "otlp")
    assert (ran.code, "401 Unauthorized: bad key Bearer [secret]" in ran.err) == (3, True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"127.0.0.1?{KEY}"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "{url}/v1/traces"),
        ("OTEL_EXPORTER_OTLP_HEADERS", f"Authorization: Bearer {KEY}"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "soon"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zip"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "nowhere.pem"),
        ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "long"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team"),
        ("OTEL_SDK_DISABLED", "true"),
    ],
)
def test_a_bad_setting_is_found_before_any_call(project, collector, provider, agent, monkeypatch, name, value):
    monkeypatch.setenv(name, value.format(url=collector.url))
    ran = project.run(None, "--export", "otlp")
    assert (ran.code, name in ran.err, KEY in ran.err) == (2, True, False)
    assert provider.requests == collector.requests == []


def test_a_missing_extra_is_found_before_any_call(project, collector, provider, agent):
    hidden = "import sys; sys.modules['opentelemetry.sdk'] = None; from evaldsl.cli import main; main()"
    command = [sys.executable, "-c", hidden, "run", project.folder / "spec.eval", "--export", "otlp"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "needs the `otel` extra" in done.stderr, provider.requests) == (2, True, [])


REJECTED = ExportTraceServiceResponse(partial_success={"rejected_spans": 1, "error_message": "too old"})


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (None, "the collector cannot be reached"),
        (Reply(delay=None), "the collector did not answer in 0.3 s"),
        (Reply(503), "it answered 503"),
        (Reply(302, headers={"location": "/login"}), "it answered 302"),
        (Reply(200, b"<html>", {"content-type": "text/html"}), "it answered with a web page"),
        (Reply(200, REJECTED.SerializeToString()), "it rejected 1 of a request's spans: too old"),
    ],
)
def test_a_failing_collector_costs_no_result(project, collector, monkeypatch, caplog, reply, said):
    with closed_port_url() as down, monkeypatch.context() as failing:
        failing.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.3")
        failing.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url if reply else down)
        failing.setattr(collector, "reply", lambda request: reply)
        ran = plain(project, 3, "--export", "otlp", "--store", "else where")
    assert (ran.code, len(project.rows()), caplog.records) == (0, 3, [])
    assert re.search(f"warning: 3 of 3 rows were not sent to .*: {said}", ran.err)
    collector.spans = []
    assert project.cli(*shlex.split(re.search("evaldsl (report .*)", ran.err)[1])).code == 0
    assert len(collector.roots) == 3


def test_a_large_run_arrives_whole_or_is_counted(project, collector, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "10")
    plain(project, 550, "--export", "otlp")
    assert len({span.trace for span in collector.roots}) == 550
    replies = iter([Reply(), Reply(413), Reply(), Reply(403)])
    collector.reply = lambda request: next(replies)
    assert "350 of 550 rows were not sent" in project.cli("report", "--export", "otlp").err


def test_a_run_does_not_wait_for_a_slow_collector_to_the_end(project, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.2")
    collector.reply = lambda request: Reply(delay=0.12)
    ran = plain(project, 1200, "--export", "otlp")
    assert (ran.code, "rows were not sent" in ran.err) == (0, True)
    assert len(collector.requests) <= 10


def test_phoenix_gets_annotations(project, collector, agent):
    collector.reply = lambda request: Reply(headers={"x-phoenix-server-version": "20"})
    project.run(None, "--export", "otlp")
    assert collector.requests[1].path == "/v1/span_annotations"
    found = [(it["span_id"], it["name"], it["result"]["score"]) for it in collector.requests[1].json["data"]]
    first, second, third = (span.id for span in collector.roots)
    assert found == [
        (first, "right", 1),
        (first, "help", 1),
        (second, "help", 1),
        (third, "right", None),
        (third, "help", None),
    ]


def test_mlflow_gets_each_assessment_once(project, collector, agent, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-mlflow-experiment-id=0")
    held = {}

    def reply(request):
        if request.method == "GET":
            return Reply(200 if request.path.rpartition("/")[2] in held else 404)
        given = request.json and request.json["assessment"]
        return Reply(500 if given and held.setdefault(given["assessment_id"], given) is not given else 200)

    collector.reply = reply
    project.run(None, "--export", "otlp")
    assert "Sent 3 rows" in project.cli("report", "--export", "otlp").out
    assert [it["feedback"].get("value") for it in held.values()] == [True, 1, 1, None, None]
    collector.reply = lambda request: Reply(200 if request.path == "/v1/traces" else 403)
    assert "MLflow accepted some spans without their scores" in project.cli("report", "--export", "otlp").err


def test_from_python_inside_an_applications_span(project, collector):
    plain(project, 2)
    with TracerProvider(shutdown_on_exit=False).get_tracer("app").start_as_current_span("request"):
        before = trace.get_tracer_provider()
        assert evaldsl.run(project.folder / "spec.eval", export="otlp").passed
    assert (len(collector.roots), trace.get_tracer_provider()) == (2, before)
    collector.reply = lambda request: Reply(403)
    with pytest.warns(UserWarning, match="2 of 2 rows were not sent(?s:.*)evaldsl report"):
        assert evaldsl.run(project.folder / "spec.eval", export="otlp").passed
    with pytest.raises(evaldsl.EvaldslError, match='export="otlp"'):
        evaldsl.run(project.folder / "spec.eval", export="zipkin")
