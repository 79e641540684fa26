"""An agent's row in the terminal, and for a person who labels it."""

import json
from dataclasses import replace

import pytest

from evaldsl.reports.model.indenting import indented
from evaldsl.reports.model.whole_row import state_changes
from tests.support.agents import AGENT, REFUNDING, call, scripted, write_agent
from tests.support.provider import Answer


def asks(*calls):
    made = [{"id": id_, "function": {"name": name, "arguments": "{}"}} for id_, name in calls]
    return {"role": "assistant", "content": None, "tool_calls": made}


LOG = [
    {"role": "system", "content": "\n".join(f"Rule {n}." for n in range(40))},
    {"role": "user", "content": "Hello\x1b[2J\ncalls forged"},
    asks(("a", "first"), ("b", "second")),
    {"role": "tool", "tool_call_id": "b", "content": "of second", "error": True},
    {"role": "tool", "tool_call_id": "a", "content": "of first"},
    asks(("a", "third"), ("c", "fourth")),
    {"role": "tool", "tool_call_id": "a", "content": "of third"},
    {"role": "tool", "tool_call_id": "z", "content": "of nothing"},
    {"role": "assistant", "content": "Goodbye."},
]


def run_log(project, row, targets="target logged { conversation: log }", names="logged"):
    project.write("logs.jsonl", json.dumps({"id": 1, **row}))
    spec = f"""dataset logs {{ from: "logs.jsonl", key: id }}
        {targets}
        eval e {{ dataset: logs, targets: [{names}], score short = steps < 2 }}"""
    assert project.run(spec).code == 0


def test_a_row_shows_turns_thinking_errors_and_the_change_in_state(project, provider):
    provider.answer = scripted([replace(call("look_up", order=8), thinking="Perhaps 8."), *REFUNDING])
    write_agent(project, provider.url)
    project.run()
    line = "episode: 4 steps, 1 tool error, ended with an answer; called look_up (2), refund"
    assert line in project.cli("show", "--all").said
    turns, _ = project.cli("show", "--row", "1").said.split("exact requests:")
    assert f'state: 1 change ["7"].status: "paid" -> "refunded" {line} system | The policy. user |' in turns
    first, second = turns.split("assistant, step ")[1:3]
    assert "| thinking: Perhaps 8. calls look_up" in first
    assert """arguments: {"order": 8} error: Error: KeyError: '8' Traceback""" in first
    assert 'arguments: {"order": 7} result: {"status": "paid", "note": null}' in second


def test_an_episode_that_failed_shows_how_far_it_got(project, provider):
    provider.answer = scripted(["unused", replace(REFUNDING[0], thinking="Look."), Answer(status=500)])
    history = 'history: [{ role: "user", content: "Hi" }, { role: "assistant", content: "Welcome" }]'
    write_agent(project, provider.url, f"{AGENT}, {history}")
    project.run()
    turns, requests = project.cli("show", "--row", "1").said.split("exact requests:")
    assert "episode: 1 step, did not finish; called look_up" in turns and "state: unchanged" in turns
    assert "assistant | Welcome user | Refund order 7 assistant, step 1" in turns and "thinking: Look." in turns
    assert "[unscored]" in requests


def test_requests_do_not_repeat_the_history(project, provider):
    provider.answer = scripted([REFUNDING[0]])
    sizes = []
    for steps in (10, 40):
        write_agent(project, provider.url, f"{AGENT}, max_steps: {steps}")
        project.run()
        said = project.cli("show", "--row", "1").said
        sizes.append(len(said))
    assert sizes[1] < 4.2 * sizes[0]
    assert "40 steps, ran out of steps" in said and "(the 78 messages of the previous request)" in said
    assert said.count("The policy.") == 2
    assert len(project.cli("show", "--row", "1", "--json").json["rows"][0]["calls"][-1]["messages"]) == 80


def test_an_applications_calls_do_not_repeat_the_history(project, provider):
    provider.answer = scripted([], ["Opening words", "More"])
    project.write("app.py", "def run(messages): return f'Answer {len(messages)}'")
    user = 'simulated_user: { model: customer, goal: "Talk", max_turns: 8 }'
    write_agent(project, provider.url, f'python: "app.py:run", {user}', "score n = steps")
    project.run()
    said = project.cli("show", "--row", "1").said
    assert "8 steps, ran out of turns; called no tool" in said
    assert said.count('"content": "Answer 3"') == 1


def test_a_log_pairs_results_with_calls_and_keeps_its_text_as_text(project):
    run_log(project, {"log": LOG})
    ran = project.cli("show", "--row", "1")
    assert (
        "calls first arguments: {} result: of first calls second arguments: {} error: of second assistant, step 2 "
        "calls third arguments: {} result: of third calls fourth arguments: {} no result tool | of nothing"
    ) in ran.said
    assert "| Hello\\x1b[2J\n      | calls forged\n" in ran.out
    assert "Rule 5. | … 34 more lines" in ran.said


@pytest.mark.parametrize(
    ("cell", "path"), [(LOG, "log"), (json.dumps(LOG), "log"), ({"messages": LOG, "app": "kept"}, "log.messages")]
)
def test_a_log_is_not_printed_again_among_the_inputs(project, cell, path):
    targets = f"target a {{ conversation: {path} }}\ntarget b {{ conversation: other }}"
    expected = [{"role": "assistant", "content": "Only a reference."}]
    run_log(project, {"log": cell, "other": LOG[1:], "expected": expected}, targets, "a, b")
    said = project.cli("show", "--row", "1", "--target", "a").said
    assert "(a conversation of 9 messages)" in said and "other: (a conversation of 8 messages)" in said
    assert "tool_call_id" not in said and "Only a reference." in said
    assert ("kept" in said) == isinstance(cell, dict)


def test_a_person_labels_a_conversation_as_turns(project):
    run_log(project, {"log": LOG})
    said = project.cli("label", "last", "--score", "short", "--labels", "labels.jsonl", input="q").said
    assert "Assistant calls second: {} Error from second: of second" in said
    assert said.count("Goodbye.") == 1 and "tool_call_id" not in said


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        ({"a": {"b": 1, "c": 2}}, {"a": {"c": 2.0, "b": True}}, [("a.b", "1", "true")]),
        ({"a": None}, {"b c": None}, [("a", "null", None), ('["b c"]', None, "null")]),
        ([1, 2, 3], [0, 1, 2, 3], [("[0]", None, "0")]),
        ([1, 2, 3], [1, 3], [("[1]", "2", None)]),
        ({"a": [{"n": 1}]}, {"a": [{"n": 2}, 5]}, [("a[0].n", "1", "2"), ("a[1]", None, "5")]),
        ({"a": []}, {"a": {}}, [("a", "[]", "{}")]),
    ],
)
def test_the_change_in_state_is_the_paths_that_differ(before, after, changes):
    assert state_changes({"initial_state": before, "final_state": after}) == changes


def test_indenting_keeps_numbers_and_leaves_other_text_alone():
    text = '{"id":12345678901234567890123,"price":1.50,"tags":["a","b"],"none":{}}'
    assert indented(text).splitlines() == [
        "{",
        '  "id": 12345678901234567890123,',
        '  "price": 1.50,',
        '  "tags": ["a", "b"],',
        '  "none": {}',
        "}",
    ]
    for other in ('{"cut": ', "[" * 5000 + "]" * 5000):
        assert indented(other) == other
