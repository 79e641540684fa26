"""Files of spans as exporters write them and as people save them."""

import base64
import gzip
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaldsl.data import DataError, Source, open_table
from evaldsl.data.traces.spans import spans_in
from evaldsl.data.traces.trace import Trace
from evaldsl.functions.conversations import read_conversation, tool_calls_of
from tests.support.spans import ANSWER, ASKED, chat, jsonl, span, weather

EXPECTED = {
    "trace_id": "0000000000000000000000000000ab01",
    "span_id": "0000000000000001",
    "session": "s1",
    "started": "2027-01-15T08:00:00.000Z",
    "input": "Weather in Oslo?",
    "messages": [
        {"role": "user", "content": "Weather in Oslo?"},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [
                {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
            ],
        },
        {"role": "tool", "tool_call_id": "c1", "content": "3 C"},
        {"role": "assistant", "content": "Cold."},
    ],
    "documents": None,
    "model": "m",
    "latency": 10,
    "tokens": 16,
    "error": None,
    "attributes": {"session.id": "s1", "plan": "free"},
}
LINES = jsonl(weather())
RESOURCES = [document["resourceSpans"][0] for document in weather()]


def respelled_ids(respell, text):
    return re.sub(r'(Id": ")([0-9a-f]+)', lambda found: found[1] + respell(found[2]), text).encode()


def tempo(document):
    return respelled_ids(lambda id_: base64.b64encode(bytes.fromhex(id_)).decode(), json.dumps(document))


def jaeger(documents, **more):
    def converted(it):
        parent = {"refType": "CHILD_OF", "traceID": "ab01", "spanID": it["parentSpanId"].lstrip("0")}
        values = ((pair["key"], *pair["value"].popitem()) for pair in it["attributes"])
        return {
            "traceID": "ab01",
            "spanID": it["spanId"].lstrip("0"),
            "references": [parent] if it["parentSpanId"] else None,
            "startTime": int(it["startTimeUnixNano"]) // 1000,
            "duration": (int(it["endTimeUnixNano"]) - int(it["startTimeUnixNano"])) // 1000,
            "tags": [{"key": key, "value": int(value) if kind == "intValue" else value} for key, kind, value in values],
        } | more

    spans = [converted(document["resourceSpans"][0]["scopeSpans"][0]["spans"][0]) for document in documents]
    return json.dumps({"data": [{"traceID": "ab01", "spans": spans}], "errors": None}, indent=1).encode()


SAVED = {
    "lines": LINES,
    "gzip": gzip.compress(LINES),
    "BOM and CRLF": b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n"),
    "UTF-16": LINES.decode().encode("utf-16"),
    "no last line end": LINES.rstrip(),
    "joined with their BOMs": b"".join(b"\xef\xbb\xbf" + line for line in LINES.splitlines(keepends=True)),
    "joined without line ends": LINES.replace(b"\n", b""),
    "every span twice": LINES * 2,
    "among logs and metrics": b'{"resourceLogs":[]}\n{}\n' + LINES + b'{"resourceMetrics":[]}\n',
    "one pretty document": json.dumps({"resourceSpans": RESOURCES}, indent=2).encode(),
    "pretty documents": "\n".join(json.dumps(it, indent=2) for it in weather()).encode(),
    "an array": json.dumps(weather(), indent=2).encode(),
    "an array with an item a line": b"[" + LINES.rstrip().replace(b"\n", b",\n") + b"]",
    "upper-case ids": respelled_ids(str.upper, LINES.decode()),
    "Tempo": tempo({"batches": RESOURCES}),
    "Tempo 1": tempo({"batches": RESOURCES}).replace(b"scopeSpans", b"instrumentationLibrarySpans"),
    "Tempo's second API": tempo({"trace": {"resourceSpans": RESOURCES}, "metrics": {}}),
    "Jaeger": jaeger(weather()),
    "Jaeger's third API": jsonl([{"result": {"resourceSpans": RESOURCES}}]),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_to_save_a_trace_gives_the_same_row(table, name):
    opened = table(SAVED[name])
    assert [(row.key, row.values) for row in opened.rows()] == [(EXPECTED["trace_id"], EXPECTED)]
    assert opened.warnings == []


def test_spans_may_be_in_any_file_and_order(table):
    spans = [line for trace in range(1, 41) for line in weather(trace)]
    random.Random(1).shuffle(spans)
    rows = list(table(spans[:50], b"", spans[50:]).rows())
    assert len({row.key for row in rows}) == len(rows) == 40
    assert all(row.values == EXPECTED | {"trace_id": row.key} for row in rows)


def test_a_row_is_placed_at_its_root(table):
    first, second, root = weather()
    assert [row.place for row in table([first], [second, root]).rows()] == ["spans/1.json:2"]


def test_a_failure_in_jaeger_has_its_exception(table):
    fields = {"event": "exception", "exception.type": "KeyError", "exception.message": "city"}
    logs = [{"fields": [{"key": key, "value": value} for key, value in fields.items()]}]
    spans = [span(1, attributes=chat([ASKED]) | {"error": True})]
    assert [row.values["error"] for row in table(jaeger(spans, logs=logs)).rows()] == ["KeyError: city"]


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (LINES[:-40], 3, "cut off"),
        (LINES[:40] + b"\n" + LINES, 1, "not valid JSON"),
        (json.dumps({"batches": RESOURCES}, indent=1).encode()[:60], 6, "cut off"),
        (gzip.compress(LINES)[:-30], None, "damaged or cut off"),
        (LINES + b'{"question": "Why?"}\n', 4, "neither OTLP JSON nor Jaeger's"),
        (b'{\n "name": "chat",\n "context": {"trace_id": "0x1"}\n}', 1, "file exporter"),
        (b"question,answer\n", 1, "not JSON"),
        (LINES + b'{"name": "caf\xe9"}\n', 4, "save it as UTF-8"),
        (b"\n\xd2\x01\n\xfe\xff\x12protobuf", 1, "format: json"),
        (LINES + jsonl([span(9, traceId="not an id")]), 4, "is not 16 bytes in hex or base64"),
        (LINES + jsonl([span(9, spanId="")]), 4, "is empty"),
        (LINES.replace(b'"traceId"', b'"trace"'), 1, "has no `traceId`"),
        (jsonl([span(9, startTimeUnixNano="noon")]), 1, "whole number"),
        (jsonl([span(9, startTimeUnixNano="9" * 30)]), 1, "invalid timestamp"),
        (b'{"resourceSpans": [1]}', 1, "not have the structure of OTLP"),
        (b"[" * 100_000 + b"]" * 100_000, 1, "nested more than"),
        (b"", None, "no spans"),
        (jsonl([span(1)]), None, "no model call was found in the 1 trace"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_a_bad_file_is_refused_with_its_line(table, content, line, words):
    with pytest.raises(DataError, match=words) as raised:
        table(content)
    assert raised.value.line == line


def test_half_a_surrogate_pair_is_replaced(row):
    assert row(span(1, attributes=chat([ASKED], ANSWER) | {"note": "a\ud83d"}))["attributes"]["note"] == "a\ufffd"


def test_spans_that_are_each_others_parents_are_read(row):
    assert row(span(1, 2, attributes=chat([ASKED], ANSWER)), span(2, 1))["tokens"] == 8


WORDS = st.sampled_from(["role", "parts", "type", "content", "text", "tool_call", "name", "id", "user", "tool", ""])
ANY_JSON = st.recursive(
    st.none() | st.integers() | WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner)
)


@given(ANY_JSON, ANY_JSON)
def test_messages_of_any_shape_are_read_or_unknown(part, reply):
    attributes = chat([ASKED, {"role": "assistant", "parts": [part]}], reply or ANSWER)
    trace = Trace(spans_in(span(1, attributes=attributes)))
    assert trace.tokens == 8
    assert trace.no_text.hint if trace.messages is None else read_conversation(trace.messages)


def public_row(public_data, name):
    (row,) = open_table(Source((name,), public_data / "traces", content="spans")).rows()
    return row.values


@pytest.mark.parametrize("name", ["otel", "openinference", "openllmetry"])
def test_three_instrumentors_give_one_conversation(public_data, name):
    row = public_row(public_data, f"otlp_{name}.jsonl")
    assert [it["content"] for it in row["messages"]] == ["Be brief.", row["input"], None, "3 C", "Bonjour le monde"]
    assert (row["input"], row["tokens"]) == ("Weather in Oslo?", 16)
    expected = {"name": "weather", "arguments": {"city": "Oslo"}, "result": "3 C", "error": False}
    assert tool_calls_of(row["messages"]) == [expected]


def test_the_official_default_has_tokens_but_no_text(public_data):
    row = public_row(public_data, "otlp_otel_default.jsonl")
    assert (row["messages"], row["input"], row["tokens"]) == (None, None, 16)


@pytest.mark.parametrize(
    ("name", "tools", "tokens", "latency"),
    [("helm", ["helm_list_releases"], 1833 + 2073, 4.180457), ("k8s", [], 2342, 2.145579)],
)
def test_real_agents_that_two_instrumentors_recorded_count_once(public_data, name, tools, tokens, latency):
    row = public_row(public_data, f"jaeger_{name}.json")
    assert [call["name"] for call in tool_calls_of(row["messages"])] == tools
    assert len(row["messages"]) == 3 + 2 * len(tools)
    assert (row["input"], row["error"]) == ("list all Helm releases", None)
    assert (row["tokens"], row["latency"]) == (tokens, latency)
