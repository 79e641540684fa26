"""Two public agent frameworks and the three instrumentors of OpenAI's client, against the loopback provider.

Importing them takes seconds, so one process runs them all. It also exports its spans, which are then read as a dataset.
"""

import json
import os

import pytest

from tests.support.provider import Answer

APP = """
import json
import agents, openai, pydantic_ai
from google.protobuf.json_format import MessageToDict
from openinference.instrumentation.openai import OpenAIInstrumentor as OpenInference
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor as Official
from opentelemetry.instrumentation.openai import OpenAIInstrumentor as OpenLLMetry
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter

class ToFile(SpanExporter):
    def export(self, spans):
        with open("spans.jsonl", "ab", buffering=0) as file:
            file.write(json.dumps(MessageToDict(encode_spans(spans))).encode() + b"\\n")

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ToFile()))
trace.set_tracer_provider(provider)
agents.set_trace_processors([])  # the default one uploads to OpenAI
agents.set_default_openai_api("chat_completions")
OpenAIAgentsInstrumentor().instrument()
pydantic_ai.Agent.instrument_all()

def weather(city: str):
    if city == "Atlantis":
        raise pydantic_ai.ModelRetry("no such city")
    return f"3 C in {city}"

forecaster = agents.Agent("forecaster", instructions="Be brief.", model="gpt-4o", tools=[agents.function_tool(weather)])
typed = pydantic_ai.Agent("openai-chat:gpt-4o", instructions="Be brief.", tools=[weather])
client, instrumented = openai.AsyncOpenAI(), []

async def with_agents(city):
    return (await agents.Runner.run(forecaster, city)).final_output

checker = agents.Agent("checker", instructions="Check it.", model="gpt-4o")

@agents.output_guardrail
async def screen(context, agent, answer):
    await agents.Runner.run(checker, answer)
    return agents.GuardrailFunctionOutput(None, tripwire_triggered=False)

async def guarded(city):
    return (await agents.Runner.run(forecaster.clone(output_guardrails=[screen]), city)).final_output

async def with_pydantic(city):
    return (await typed.run(city)).output

async def by_hand(city):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": city}]
    with trace.get_tracer("app").start_as_current_span("agent"):
        reply = (await client.chat.completions.create(model="gpt-4o", messages=messages)).choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        for call, text in zip(reply.tool_calls, [weather(city), "no such city"]):
            messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
        return (await client.chat.completions.create(model="gpt-4o", messages=messages)).choices[0].message.content

def under(*kinds):
    async def answer(city, runner):
        if [type(it) for it in instrumented] != list(kinds):
            while instrumented:
                instrumented.pop().uninstrument()
            for kind in kinds:
                instrumented.append(kind())
                instrumented[-1].instrument()
        return await globals()[runner](city)
    return answer

alone, official, inference, llmetry = under(), under(Official), under(OpenInference), under(OpenLLMetry)
together = under(Official, OpenInference, OpenLLMetry)
"""
CITIES = ["Oslo", "Lima", "Rome"]
# The client's instrumentors, and the functions that run under them. Evals run one after another.
CASES = {
    "alone": ["with_agents", "with_pydantic", "guarded"],
    "official": ["by_hand"],
    "inference": ["by_hand"],
    "llmetry": ["by_hand"],
    "together": ["by_hand", "with_agents", "with_pydantic"],
}


def forecast(seen):
    city = seen.messages[1]["content"]
    if seen.messages[0]["content"] == "Check it.":
        return Answer("HARMLESS", usage=(3, 1))
    if seen.messages[-1]["role"] == "tool":
        return Answer(f"Cold in {city}.", usage=(20, 4))
    calls = [{"name": "weather", "arguments": {"city": it}} for it in (city, "Atlantis")]
    return Answer(tool_calls=calls, usage=(10, 2), delay=0.02)


def assert_is_the_forecast(row, city):
    assert [it["role"] for it in row["transcript"]] == ["system", "user", "assistant", "tool", "tool", "assistant"]
    assert [call["arguments"]["city"] for call in row["tool_calls"]] == [city, "Atlantis"]
    assert (row["tool_calls"][0]["result"], row["tool_calls"][0]["error"]) == (f"3 C in {city}", False)
    assert (row["output"], row["transcript"][-1]["content"], row["steps"]) == (f"Cold in {city}.", row["output"], 2)


@pytest.mark.slow
def test_they_give_the_same_results_live_and_from_their_exported_spans(project, hosted):
    hosted.answer = forecast
    project.write("app.py", APP)
    spec = f"dataset cities {{ rows: [{{ city: it }} for it in {json.dumps(CITIES)}], key: city }}\n"
    for name, functions in CASES.items():
        spec += f"""
            target {name} {{ python: "app.py:{name}", trace: true, vary: {{ runner: {json.dumps(functions)} }} }}
            eval under_{name} {{ dataset: cities, targets: [{name}], metric spent = sum(cost) }}"""
    project.write("spec.eval", spec)
    variables = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY"}
    ran = project.process("run", "spec.eval", "--out", "rows.jsonl", env=os.environ | variables)
    assert ran.code == 0, ran.out + ran.err
    live = project.rows()
    assert (len(live), len(hosted.requests)) == (9 * len(CITIES), 19 * len(CITIES))
    for row in live:
        assert_is_the_forecast(row, row["key"])
        assert row["tool_calls"][1]["error"] is ("by_hand" not in row["target"])
        assert row["tokens"] == (40 if "guarded" in row["target"] else 36)
    assert len({row["cost"] for row in live if "guarded" not in row["target"]}) == 1

    ran = project.run("""
        dataset prod { traces: "spans.jsonl" }
        target logged { conversation: messages }
        eval health { dataset: prod, targets: [logged], score looked = called(tool_calls, ["weather"]) }
    """)
    assert (ran.code, "warning:" in ran.said) == (0, False), ran.said
    assert sorted(row["row"]["input"] for row in project.rows()) == sorted(CITIES * 9)
    assert sorted(row["tokens"] for row in project.rows()) == sorted(row["tokens"] for row in live)
    for row in project.rows():
        assert_is_the_forecast(row, row["row"]["input"])
