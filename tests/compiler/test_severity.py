"""A mistake that would give a wrong figure is an error, and there is a way to write what was meant."""

import json

import pytest

from evaldsl.compiler.plan import check_spec

SPEC = """
model m {{ id: "openai/m", base_url: "http://127.0.0.1:1/v1" }}
model seeded extends m {{ seed: 1 }}
model pinned extends m {{ extra: {{ seed: 1 }} }}
dataset d {{ from: "data.jsonl"{dataset} }}
let tone = "kind"
let forbidden = ["{{{{ secret }}}}"]
tool look_up {{ description: "Finds it.", returns: "found" }}
tool issue_refund {{ description: "Refunds it.", returns: "done" }}
target recorded {{ output: said }}
target bare {{ model: m, user: said }}
target agent {{ model: m, user: said, tools: [look_up, issue_refund] }}
target offering {{ model: m, user: said, tools: [{{ name: "refund" }}] }}
target open {{ model: m, user: said, tools: tools }}
rubric good(answer) {{ scale: yes_no, criteria: "Is it good?" }}
{more}
eval e {{ dataset: d, targets: [{targets}], judge: m, {body} }}
"""
ROW = {"said": "it is hunter2", "secret": "hunter2", "checks": "icontains: it", "wanted": ["refund"], "tools": []}
LEAK = {"assert": [{"type": "not-contains", "value": "hunter2"}]}


@pytest.fixture
def found(project):
    def severities(body="score s = true", targets="recorded", more="", dataset="", **cells):
        project.write("data.jsonl", json.dumps(ROW | cells))
        spec = project.write("spec.eval", SPEC.format(body=body, targets=targets, more=more, dataset=dataset))
        return " ".join(diagnostic.severity for diagnostic in check_spec(spec))

    return severities


@pytest.mark.parametrize(
    ("body", "severity"),
    [
        ('score s = not contains(output, "{{ secret }}")', "error"),
        ('score s = not contains(output, "{{ other }} {{ tone }}")', "warning error"),
        ("score s = not any([contains(output, word) for word in forbidden])", "error"),
        ('score s = not contains(output, "{{ name }}")', "warning"),
        ('score s = not contains(output, text("{{ secret }}"))', ""),
        ('score s = not contains(text(output), "{{ secret }}")', "error"),
        ('score s = expect(output, "not-contains: {{ secret }}")', ""),
        ('let one = "not-contains: {{ secret }}", let both = [one, checks], score s = expect(output, both)', ""),
    ],
)
def test_braces_outside_a_template(found, body, severity):
    assert found(body) == severity


@pytest.mark.parametrize(
    ("template", "severity"),
    [
        ("Answer {said}", "error"),
        ("Answer {% raw %}{said}{% endraw %}", ""),
        ("{{ said }} Reply as {secret}", "warning"),
        ("End with \\boxed{secret}", "warning"),
    ],
)
def test_single_braces_in_a_template(found, template, severity):
    assert found(targets="t", more=f"target t {{ model: m, user: '{template}' }}") == severity


@pytest.mark.parametrize(("model", "severity"), [("seeded", "error"), ("pinned", "")])
def test_a_seed_with_several_tries(found, model, severity):
    assert found("repeats: 3, score s = true", "t", f"target t {{ model: {model}, user: said }}") == severity
    assert found(f"score s = good(output, judge: {model}, samples: 3)") == severity


@pytest.mark.parametrize(("comment", "severity"), [("", "error"), ("{# policy #}", "")])
def test_a_parameter_that_the_judge_never_sees(found, comment, severity):
    assert found(more=f'rubric r(answer, policy) {{ scale: yes_no, user: "{{{{ answer }}}}{comment}" }}') == severity


def test_checks_that_no_expect_reads(found):
    own = "score s = expect(output, checks)"
    assert found(own, **LEAK) == "error"
    assert found(own, _expected="tea") == "error"
    assert found(own, threshold=0.5) == "warning"
    assert found(f"{own}, score t = expect(output, row)", **LEAK) == ""
    assert found(own, dataset=', columns: { unused: "assert" }', **LEAK) == ""
    assert found("score s = expect(output, row)", options={"transform": "output.trim()"}, **LEAK) == "error"


@pytest.mark.parametrize(
    ("checks", "severity"),
    [
        ("icontain: it", "error"),
        ("equals: icontain: it", ""),
        ("not-regex: /hunter/i", "error"),
        ("not-regex: [/]hunter/", ""),
        ("regex: /api/users/", "warning"),
        ("not-bleu(75): it is", "error"),
        ('not-contains: "hunter2"', "error"),
        ('contains: "name"', "warning"),
        ("contains: it\nnot-contains: hunter2", "error"),
        ('{"type": "not-contains", "value": "\\"hunter2\\""}', ""),
        ({"type": "contains", "value": "it", "provider": "openai:m"}, "warning"),
    ],
)
def test_checks_that_are_hardly_meant(found, checks, severity):
    assert found("score s = expect(output, checks)", checks=checks) == severity


@pytest.mark.parametrize(
    ("body", "targets", "severity"),
    [
        ('score s = not called(tool_calls, ["refund"])', "agent", "error"),
        ('score s = called(tool_calls, { name: "refund", arguments: { to: secret } })', "agent", "error"),
        ("score s = not called(tool_calls, wanted)", "agent", "error"),
        ('let done = [c for c in tool_calls if not c.error], score s = called(done, "refund")', "agent", "error"),
        ('metric s = mean(called(tool_calls, "refund"))', "bare, agent", "error"),
        ('score s = called(tool_calls, "look_up")', "offering", "error"),
        ('score s = called(tool_calls, ["look_up", "issue_refund"])', "bare, agent", ""),
        ('score s = called(tool_calls, "refund")', "agent, offering", ""),
        ('score s = called(tool_calls, "refund")', "agent, open", ""),
        ('score s = called(tool_calls, "refund")', "bare", ""),
        ('score s = called([upper(c.name) for c in tool_calls], "LOOK_UP")', "agent", ""),
        ('score s = "refund" not in [c.name for c in tool_calls]', "agent", ""),
    ],
)
def test_called_names_a_tool_that_is_offered(found, body, targets, severity):
    assert found(body, targets) == severity
