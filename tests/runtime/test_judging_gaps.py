"""What only looks like a verdict, or like something to judge."""

import pytest

from tests.support.provider import Answer


def score_of(project, provider, call, reply="tags()"):
    project.run(
        f"""
        model m {{ id: "openai/x", base_url: "{provider.url}", backend: "direct" }}
        dataset d {{ rows: [{{ docs: [{{ text: "A" }}, {{ title: "B" }}] }}] }}
        rubric r(a) {{ scale: yes_no, criteria: "Good?", reply: {reply} }}
        eval e {{ dataset: d, judge: m, score s = {call} }}
        """
    )
    return project.rows()[0]["scores"]["s"]


@pytest.mark.parametrize("argument", ["[doc.text for doc in docs]", "{ a: [docs[2]] }"])
def test_a_missing_value_is_not_judged_however_deep_it_stands(project, provider, argument):
    score = score_of(project, provider, f"r({argument})")
    assert (score["status"], score["cause"], provider.requests) == ("unscored", "missing", [])


@pytest.mark.parametrize(("yes", "value"), [(-12, None), (-1, 1)])
def test_labels_with_hardly_any_probability_are_no_verdict(project, provider, yes, value):
    provider.answer = Answer("Sorry", logprobs={"Sorry": -0.5, "yes": yes})
    assert score_of(project, provider, "r(docs)", "likelihood()")["value"] == value
