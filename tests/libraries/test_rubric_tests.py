from xml.etree import ElementTree

import pytest

from tests.support.libraries import NO, YES
from tests.support.provider import Answer

RUBRIC = """
rubric polite(answer) {
  scale: yes_no
  criteria: "Is it polite?"
  tests: [
    { answer: "good 1", verdict: "yes" }, { answer: "good 2", verdict: "yes" }, { answer: "good 3", verdict: "yes" },
    { answer: "bad", verdict: "no", because: "It is curt." },
  ]
}
rubric bare(answer) { scale: yes_no, criteria: "?" }
"""


def right(seen):
    return YES if "good" in seen.prompt else NO


@pytest.fixture
def testing(project, provider):
    def run(*flags, text=RUBRIC):
        model = f'model grader {{ id: "openai/judge", backend: "direct", base_url: "{provider.url}", retries: 0 }}'
        project.write("tone.eval", f'{model}\nmodel other extends grader {{ id: "openai/other" }}\n{text}')
        return project.cli("test", "tone.eval", *flags)

    return run


def test_a_judge_that_agrees_passes_and_is_paid_once(testing, provider):
    provider.answer = right
    ran = testing("--model", "grader")
    assert ran.code == 0
    assert "tone.polite 4 of 4 passed" in ran.said
    assert "Without tests: bare" in ran.said
    assert not any("curt" in seen.prompt for seen in provider.requests)
    assert testing("--model", "grader", "--json").json["usage"]["cached"] == 4
    assert len(provider.requests) == 4


def test_a_miss_is_shown_with_the_judges_reasoning(testing, provider, project):
    provider.answer = "<reasoning>It seems \x1b[31mfine & <nice>.</reasoning><verdict>yes</verdict>"
    ran = testing("--model", "grader", "--out", "tests.xml")
    assert ran.code == 1
    assert "missed tone.polite, test 4, judged by grader expected no, got yes answer: bad" in ran.said
    assert r"the test's reason: It is curt. the judge's reasoning: It seems \x1b[31mfine" in ran.said
    suites = ElementTree.parse(project.folder / "tests.xml").getroot()
    assert (suites.get("tests"), suites.get("failures"), suites.get("errors")) == ("4", "1", "0")
    assert "fine & <nice>" in suites.find(".//failure").text


@pytest.mark.parametrize(("rate", "code"), [("0.75", 0), ("0.76", 1), ("80", 2), ("nan", 2)])
def test_the_pass_rate(testing, provider, rate, code):
    provider.answer = YES
    assert testing("--model", "grader", "--min-pass", rate).code == code


def test_a_good_rubric_does_not_hide_a_bad_one(testing, provider):
    provider.answer = right
    bad = 'rubric bad extends polite { tests: [{ answer: "good", verdict: "no" }] }'
    assert testing("--model", "grader", "--min-pass", "0.5", text=RUBRIC + bad).code == 1


@pytest.mark.parametrize("failure", ["I cannot say.", Answer(status=500)])
def test_an_unscored_test_is_no_pass(testing, provider, project, failure):
    provider.answer = lambda seen: YES if "good" in seen.prompt else failure
    ran = testing("--model", "grader", "--min-pass", "0", "--json", "--out", "tests.xml")
    assert (ran.code, ran.json["status"]) == (3, "incomplete")
    tally = ran.json["rubrics"]["tone.polite"]["grader"]
    assert (tally["passed"], tally["missed"], tally["unscored"]) == (3, 0, 1)
    assert tally["tests"][3]["value"] is None
    assert ElementTree.parse(project.folder / "tests.xml").getroot().get("errors") == "1"


def test_two_judges_are_compared_on_paired_tests(testing, provider):
    provider.answer = lambda seen: YES if seen.body["model"] == "judge" else NO
    cases = ", ".join(f'{{ answer: "{n}", verdict: "{"yes" if n else "no"}" }}' for n in range(10))
    text = f'rubric r(answer) {{ scale: yes_no, criteria: "?", tests: [{cases}] }}'
    judges = testing("--model", "grader", "--model", "other", "--json", text=text).json["judges"]
    change = judges["other"]["change"]
    assert (judges["grader"]["value"], judges["other"]["value"]) == (0.9, 0.1)
    assert (change["rose"], change["fell"], change["method"]) == (1, 9, "mcnemar")
    assert change["p"] == pytest.approx(2 * 11 / 1024)
    assert "lower (worse)" in testing("--model", "grader", "--model", "other", text=text).said


@pytest.mark.parametrize(
    "judge", ["openai/named", "cheap=openai/named", "grader.provider=openai/named", "grader.id=openai/named"]
)
def test_a_judge_by_its_id(testing, provider, project, judge):
    provider.answer = right
    project.write(".env", f"OPENAI_BASE_URL={provider.url}\nOPENAI_API_KEY=sk-for-this-test")
    ran = testing("--model", judge, "--backend", "direct", "--store", "kept")
    assert ran.code == 0, ran.said
    assert {seen.body["model"] for seen in provider.requests} == {"named"}
    assert (project.folder / "kept").is_dir()
    assert not (project.folder / ".evaldsl").exists()


@pytest.mark.parametrize(
    ("scale", "expected", "said", "code"),
    [
        ("1..5", "4", "4", 0),
        ("1..5", "4", "5", 1),
        ("0.0..1.0", "0.8", "0.7", 0),
        ("0.0..1.0", "0.8", "0.69", 1),
        ("{ a = 1, b = 0, unsure = none }", '"unsure"', "unsure", 0),
        ("{ a = 1, b = 0, unsure = none }", '"b"', "unsure", 1),
    ],
)
def test_what_passes_on_each_kind_of_scale(testing, provider, scale, expected, said, code):
    provider.answer = f"<reasoning>So.</reasoning><verdict>{said}</verdict>"
    text = f'scale s {scale}\nrubric r(x) {{ scale: s, criteria: "?", tests: [{{ x: "x", verdict: {expected} }}] }}'
    assert testing("--model", "grader", text=text).code == code


def test_a_library_is_tested_with_a_model_from_another_file(testing, provider):
    provider.answer = "<reasoning>It comes first.</reasoning><verdict>first</verdict>"
    ran = testing("std/pairwise", "--model", "grader", text="")
    assert ran.code == 1
    assert "expected first, got tie (the two orders disagreed)" in ran.said


@pytest.mark.parametrize(
    ("flags", "text", "said"),
    [
        ((), RUBRIC, "no judge was given"),
        (("--model", "grader=openai/named"), RUBRIC, "discards the `base_url`"),
        (("--model", "x="), RUBRIC, "does not name a model"),
        (("--model", "grader"), "", "no rubric with tests was found"),
        (("--model", "grader", "--out", "a.csv"), RUBRIC, "must end in `.xml`"),
        (("--model", "grader", "--out", "absent/a.xml"), RUBRIC, "cannot be written"),
        (("--model", "x", "--backend", "dirct"), RUBRIC, "did you mean `direct`?"),
        (("--model", "grader"), RUBRIC.replace('"no"', '"never"'), "is not on the scale"),
        (("--model", "k"), RUBRIC + 'model k extends grader { api_key: secret("UNSET") }', "needs `UNSET`"),
        (("--model", "grader", "absent.eval"), RUBRIC, "absent.eval"),
    ],
)
def test_mistakes_are_found_before_any_call(testing, provider, flags, text, said):
    ran = testing(*flags, text=text)
    assert (ran.code, provider.requests) == (2, [])
    assert said in ran.said
