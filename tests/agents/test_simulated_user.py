import json

import pytest

from tests.support.agents import AGENT, REFUNDED, REFUNDING, scripted, write_agent
from tests.support.provider import Answer

USER = 'simulated_user: { model: customer, goal: "You want this: {{ wish }}", max_turns: 3 }'
SIMULATED = AGENT.replace("user: wish", USER)


def said_to(provider, model):
    return [seen for seen in provider.requests if model in seen.model]


def test_it_opens_sees_only_what_a_customer_would_and_ends(project, provider):
    provider.answer = scripted(["Which order?", *REFUNDING], ["I want a refund.", "Seven.", "###STOP###"])
    write_agent(project, provider.url, SIMULATED, model="price: { input: 0, output: 1000000 }")
    ran = project.run()
    (row,) = project.rows()
    assert (ran.metrics()["solved"]["value"], row["ended"], row["replies"]) == (
        1,
        "user",
        ["Which order?", "It is refunded."],
    )
    system, _, *heard = said_to(provider, "customer")[-1].messages
    assert "You want this: Refund order 7" in system["content"]
    assert [it["content"] for it in heard] == ["I want a refund.", "Which order?", "Seven.", "It is refunded."]
    assert not any("You want" in seen.prompt for seen in said_to(provider, "bot"))
    costs = {share["role"]: share["cost"] for share in ran.json["usage"]["by"]}
    assert (costs, row["cost"]) == ({"simulated_user": 6, "target": 7}, 7)
    assert project.run().json["usage"]["calls"] == 0


@pytest.mark.parametrize("stop", ["###STOP###", "### STOP ###", "**###stop###**"])
def test_its_last_words_reach_the_agent(project, provider, stop):
    provider.answer = scripted(["Shall I?", *REFUNDING], ["I want a refund.", f"Yes, go ahead. {stop}", "Hello?"])
    write_agent(project, provider.url, SIMULATED)
    assert project.run().metrics()["solved"]["value"] == 1
    (row,) = project.rows()
    said = [message["content"] for message in row["transcript"] if message["role"] == "user"]
    assert said == ["I want a refund.", "Yes, go ahead.", "###STOP###"]
    assert (row["ended"], row["output"]) == ("user", "It is refunded.")


def test_a_written_opening_counts_among_its_turns(project, provider):
    provider.answer = scripted(["Go on."], ["More."])
    write_agent(project, provider.url, f"{AGENT}, {USER}")
    planned = project.cli("plan", "spec.eval", "--json").json["models"]
    project.run()
    (row,) = project.rows()
    assert [it["content"] for it in row["transcript"] if it["role"] == "user"] == ["Refund order 7", "More.", "More."]
    assert (row["ended"], planned["bot"]["calls"], planned["customer"]["calls"]["low"]) == (
        "max_turns",
        {"low": 1, "high": 30},
        0,
    )


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (["Hi", Answer(status=500)], "the simulated user failed"),
        (["Hi", " "], "is empty"),
        ([Answer("I wan", finish="length")], "cut off"),
        (["###STOP###"], "before its first message"),
    ],
)
def test_its_failure_is_not_the_agents(project, provider, script, reason):
    provider.answer = scripted(["Go on."], script)
    write_agent(project, provider.url, SIMULATED, REFUNDED)
    assert project.run().code == 3
    assert reason in project.rows()[0]["scores"]["solved"]["reason"]


APP = """
    import json, sys

    def answer(messages, session):
        return {"text": f"{len(messages)} {messages[-1]['content']}", "session": session, "usd": 0.5}

    if __name__ == "__main__":
        print(json.dumps(answer(json.load(sys.stdin), sys.argv[1])))
"""


@pytest.mark.parametrize(
    "kind", ['python: "app.py:answer"', 'command: ["python3", "app.py", session], stdin: messages']
)
def test_it_talks_to_an_application(project, provider, kind):
    provider.answer = scripted([], ["Yes.", "Yes.", "###STOP###"])
    project.write("app.py", APP)
    target = f"{kind}, extract: reply.text, cost: reply.usd, {USER}"
    write_agent(project, provider.url, target, "repeats: 2, score n = len(transcript)")
    assert project.run().metrics()["n"]["value"] == 5
    rows = project.rows()
    assert [(row["output"], row["cost"], row["steps"]) for row in rows] == [("3 Yes.", 1, 2)] * 2
    sessions = [{reply["session"] for reply in row["replies"]} for row in rows]
    assert (list(map(len, sessions)), sessions[0] == sessions[1]) == ([1, 1], False)


def test_a_service_that_keeps_its_own_history_is_asked_every_turn(project, provider):
    customer = scripted([], ["Yes.", "Yes.", "###STOP###"])
    provider.answer = lambda seen: (
        customer(seen) if seen.model else Answer(body={"text": f"Heard {len(provider.requests)}"})
    )
    target = f'http: "{provider.url}/app", body: {{ id: session, text: messages[-1].content }}, extract: reply.text'
    write_agent(project, provider.url, f"{target}, {USER}", "score n = steps")
    project.run()
    assert [it["content"] for it in project.rows()[0]["transcript"][1::2]] == ["Heard 2", "Heard 4"]
    assert len({json.dumps(seen.body) for seen in provider.requests if not seen.model}) == 1


@pytest.mark.parametrize("history", ["messages", "SEEN.get(session, []) + messages[-1:]"])
def test_the_calls_of_every_turn_count_once(project, provider, history):
    provider.answer = scripted([], ["look", "look", "Thanks."])
    app = f"""
        SEEN = {{}}
        def answer(messages, session):
            said, new = messages[-1]["content"], []
            if said.islower():
                call = {{"id": "1", "type": "function", "function": {{"name": said, "arguments": "{{}}"}}}}
                new = [{{"role": "assistant", "tool_calls": [call]}}]
                new += [{{"role": "tool", "tool_call_id": "1", "content": "ok"}}]
            SEEN[session] = {history} + new + [{{"role": "assistant", "content": "So."}}]
            return SEEN[session]
    """
    project.write("app.py", app)
    target = f'python: "app.py:answer", extract: reply[-1].content, conversation: reply, {USER}'
    write_agent(project, provider.url, target, "score n = len(tool_calls)")
    project.run()
    [row] = project.rows()
    assert [call["name"] for call in row["tool_calls"]] == ["look", "look"]
    assert sum(message["role"] == "user" for message in row["transcript"]) == 3


def test_a_misspelt_ending_is_a_mistake(project, provider):
    write_agent(project, provider.url, f'python: "app.py:answer", {USER}', 'score ok = ended != "max_step"')
    project.write("app.py", "def answer(messages): return 'So.'")
    assert "did you mean `max_steps`?" in project.cli("check", "spec.eval").said


@pytest.mark.parametrize(("kept", "calls"), [("messages", 0), ("messages[-1:]", None)])
def test_an_applications_own_conversation_must_hold_every_turn(project, provider, kept, calls):
    provider.answer = scripted([], ["Hi.", "More.", "###STOP###"])
    project.write(
        "app.py", f"def answer(messages): return {{'all': {kept} + [{{'role': 'assistant', 'content': 'So.'}}]}}"
    )
    target = f'python: "app.py:answer", extract: reply.all[-1].content, conversation: reply.all, {USER}'
    write_agent(project, provider.url, target, "score n = len(tool_calls)")
    assert project.run().metrics()["n"]["value"] == calls
