"""Every field of `TargetOutput` reaches the compiler and survives a record."""

from dataclasses import fields

import pytest

from evaldsl.compiler.declarations.results import RESULT_TYPES
from evaldsl.core.values import Unscored
from evaldsl.records.target_output import RECORDABLE, RESULTS, WORKSPACE_RESULTS, Kept, StoredOutput, TargetOutput
from tests.support.calls import echo
from tests.support.wire import Answer

NAMED = [name for name, info in RESULTS.items() if info.is_named]


def test_every_field_but_the_output_says_what_kind_of_result_it_is():
    assert [field.name for field in fields(TargetOutput)] == ["output", *RESULTS]
    assert list(RESULT_TYPES) == NAMED


def test_only_the_first_results_keep_their_names_against_a_column():
    assert RECORDABLE == ("reply", "replies", "tool_calls", "latency", "tokens", "cost")


def test_results_come_back_from_their_record():
    values = {name: True if info.kept is Kept.IF_TRUE else [name, 1] for name, info in RESULTS.items()}
    values["workspace"] = {"folder": "repo", "hash": "0", "changes": {}}
    record = TargetOutput(**values).to_record(is_agent=True, is_extracted=True, read=RESULTS)
    assert record.keys() >= StoredOutput.__annotations__.keys()
    restored = TargetOutput.from_record(record | {"output": "x"}, Unscored)
    for name, info in RESULTS.items():
        assert getattr(restored, name) == (Unscored(name) if info.kept is Kept.IN_TRANSCRIPT else values[name])


@pytest.mark.parametrize("name", [name for name in NAMED if name not in ("final_state", *WORKSPACE_RESULTS)])
def test_a_model_reports_each_result_live_and_from_a_stored_run(project, provider, name):
    provider.answer = echo
    spec = f"""
        model m {{ id: "openai/m", backend: "direct", base_url: "{provider.url}", price: {{ input: 1, output: 1 }} }}
        dataset d {{ rows: [{{ q: "a" }}] }}
        target t {{ model: m, user: q }}
        eval e {{ dataset: d, targets: [t], let result = {name}, score s = 1 }}
    """
    project.run(spec)
    [live] = project.rows()
    project.run(None, "--outputs-from", "last")
    [stored] = project.rows()
    assert "unscored_lets" not in live
    assert stored["lets"] == live["lets"]


def test_a_stored_reply_is_not_read_with_the_datasets_decimal_comma(project):
    project.write("app.py", "def answer(id): return '1.250'")
    project.write("data.csv", "id;size\n1;0,5\n2;2,25\n")
    spec = """
        dataset d { from: "data.csv", key: id }
        target t { python: "app.py:answer" }
        eval e { dataset: d, targets: [t], score s = number(output) }
    """
    assert project.run(spec).metrics()["s"]["value"] == 1.25
    assert project.run(None, "--outputs-from", "last").metrics()["s"]["value"] == 1.25


def test_a_stored_call_of_an_offered_tool_is_still_an_answer(project, provider):
    provider.answer = Answer(tool_calls=[{"name": "look", "arguments": {}}])
    spec = f"""
        model m {{ id: "openai/m", backend: "direct", base_url: "{provider.url}" }}
        dataset d {{ rows: [{{ q: "a" }}] }}
        target t {{ model: m, user: q, tools: [{{ name: "look" }}] }}
        eval e {{ dataset: d, targets: [t], score polite = not contains(output, "idiot") }}
    """
    assert project.run(spec).metrics()["polite"]["value"] == 1
    assert project.run(None, "--outputs-from", "last").metrics()["polite"]["value"] == 1
