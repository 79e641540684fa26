"""What real libraries wrote for one invented exchange against a loopback server, trimmed of fields that nothing reads.

The files in `captures/` come from anthropic 2.25, ai 5.0 and 7.0, google-genai 3.12, langchain-core 1.9, langfuse 5.4,
mlflow-tracing 3.19, openai-agents 0.28, pydantic-ai 2.84, smolagents, strands-agents and OpenInference's instrumentors.
"""

import json
from pathlib import Path

import pytest

from evaldsl.data import Source, open_table
from evaldsl.functions.conversations import count_steps, final_answer, read_conversation, tool_calls_of

CAPTURES = Path(__file__).with_name("captures")
CONVERSATIONS = json.loads((CAPTURES / "conversations.json").read_text())
QUESTION = "When does the library open?"


def rows_of(name):
    return [row.values for row in open_table(Source((f"{name}.jsonl",), CAPTURES, content="spans")).rows()]


def assert_is_the_exchange(logged):
    messages = read_conversation(logged)
    spoken = [message for message in messages if message["role"] != "system"]
    assert [message["role"] for message in spoken] == ["user", "assistant", "tool", "assistant"]
    assert (spoken[0]["content"], final_answer(messages), count_steps(messages)) == (QUESTION, "At nine.", 2)
    (call,) = tool_calls_of(messages)
    assert (call["name"], call["arguments"], call["error"]) == ("hours", {"day": "Monday"}, False)
    assert call["result"] in ("09:00", {"result": "09:00"})  # Gemini's results are records


@pytest.mark.parametrize("form", CONVERSATIONS)
def test_each_form_of_conversation_gives_the_same_exchange(form):
    assert_is_the_exchange(CONVERSATIONS[form])


@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("anthropic", [24]),
        ("vercel_5", [24, 24]),
        ("vercel_7", [24, 24]),
        ("vercel_7_legacy", [24, 24]),
        ("strands", [24]),
        ("langfuse", [24, 36, 24]),  # the second also asked for a title
        ("mlflow", [24, 36, 24, 24, 24]),
    ],
)
def test_each_instrumentor_gives_the_same_exchange(name, tokens):
    rows = rows_of(name)
    assert [row["tokens"] for row in rows] == tokens
    for row in rows:
        assert_is_the_exchange(row["messages"])
        assert (row["input"], row["messages"][0]["content"]) == (QUESTION, "Be brief.")
        assert row["model"] in ("gpt-4o", "claude-haiku-4-5", "gemini-2.5-flash")


def test_guardrails_and_output_tools_of_agent_frameworks():
    guarded, guarded_chat, stopped_at_a_tool, structured, plain = rows_of("agent_frameworks")
    for row in (guarded, guarded_chat, plain):
        assert_is_the_exchange(row["messages"])
    assert guarded["tokens"] == 48
    assert "answer_unknown" in stopped_at_a_tool["messages"][-1]
    assert json.loads(final_answer(structured["messages"])) == {"answer": "At nine."}


def test_langgraph_and_the_agents_of_smolagents():
    langgraph, calling, coding = rows_of("openinference")
    assert_is_the_exchange(langgraph["messages"])
    assert [final_answer(row["messages"]) for row in (calling, coding)] == ["At nine."] * 2


def test_the_answer_follows_a_search_that_the_provider_ran():
    read = [(final_answer(row["messages"]), len(tool_calls_of(row["messages"]))) for row in rows_of("web_search")]
    assert read == [("At nine.", 1)] * 2


def test_langfuse_and_mlflow_give_the_documents():
    found = [{"id": "d1", "content": "Open from 09:00.", "score": None}]
    assert [row["documents"] for row in rows_of("retrievers")] == [found, found]
