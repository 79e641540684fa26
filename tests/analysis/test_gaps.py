"""Only the data can excuse a row. A target never can."""

import json
import tempfile
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.project import Project
from tests.support.provider import Answer
from tests.support.results import judged, write_spec

SKIPPED, UNSCORED = "skipped", "unscored"


def outcomes(project, name="s"):
    scores = (row["scores"][name] for row in project.rows())
    return [score["value"] if score["status"] == "ok" else score["status"] for score in scores]


def outcome(project, expression, row, targets=("bot",)):
    # The last row gives every column a value, so that none is unknown.
    write_spec(project, f"score s = {expression}", [row, {"bot": "x", "want": "x"}], targets)
    assert project.run().code in (0, 3)
    return outcomes(project)[0]


@pytest.mark.parametrize(
    ("expression", "output", "expected"),
    [
        ("output.v == want", {"v": None}, False),
        ("output.v != want", {"v": None}, True),
        ("contains(output.v, want)", {"v": None}, False),
        ("output.v == none", {"v": None}, True),
        ("output.v != none", {"v": None}, False),
        ("output.v == none", {}, False),
        ("output.v", {"v": None}, UNSCORED),
        ("output.v.w > 1", {"v": None}, False),
        ("output[0] in [want]", [None], False),
        ("json(output).v == want", '{"v": null}', False),
        ("json(output) == want", "null", False),
        ("all([it.ok for it in output])", [{"ok": True}, {"ok": None}], False),
        ("all(output)", [True, None], False),
        ("all(output + [true])", [None], False),
        ("mean(output)", [1, None], UNSCORED),
        ("mean(output)", [], UNSCORED),
        ("mean(output[1:])", [1], UNSCORED),
        ("mean([1, 2][:output])", 0, UNSCORED),
        ("all(output[:2])", [True, None], False),
        ("want in output[:2]", {"x": 1}, False),
        ("mean([y for x in [1] for y in output])", [], UNSCORED),
        ("want in [y for x in output for y in x.ys]", [{"ys": ["x"]}, {"ys": None}], False),
        ("index(output, want) < 5", ["y", None], False),
        ("called(output, want)", [], False),
        ("called(output, want)", [None, {"name": "x"}], True),
        ("called(output, want, only: true)", [None, {"name": "x"}], False),
        ("called(output.calls, want)", {"calls": None}, False),
        ("called(want, output)", " ", UNSCORED),
        ("called(want, output)", [{"name": "x"}, {"name": ""}], False),
        ("called([{ name: want, arguments: {} }], output)", [{"name": "x", "arguments": "{oops"}], False),
        ("max([len(it) for it in lines(output)])", " ", UNSCORED),
        ("mean(output) if output else none", [], SKIPPED),
        ("output == { v: none }", {"v": None}, True),
        ("fallback(output.v, 7)", {"v": None}, 7),
        ("len(output) > 0", None, UNSCORED),
    ],
)
def test_a_null_from_a_target_counts_against_it(project, expression, output, expected):
    assert outcome(project, expression, {"bot": output, "want": "x"}) == expected


@pytest.mark.parametrize(
    ("expression", "row", "expected"),
    [
        ("contains(output, want)", {}, SKIPPED),
        ("contains(output, want.text)", {"want": {}}, SKIPPED),
        ("mean([contains(output, it) for it in want])", {"want": []}, SKIPPED),
        ("all([contains(output, want), true])", {}, True),
        ("1 if not want else 0", {}, 1),
        ("number(output) == number(want)", {"want": "n/a"}, UNSCORED),
        ("close(number(output), number(want) * 2)", {"want": "n/a"}, UNSCORED),
        ("1 if number(output) == number(want) else 0", {"want": "n/a"}, UNSCORED),
        ("number(tag(output, 'a')) == number(want)", {"want": "n/a"}, UNSCORED),
        ("contains_all(output, [tag(want, 'a')])", {"want": "n/a"}, UNSCORED),
        ("contains(output, tag(want, 'a') or '7')", {"want": "n/a"}, True),
        ("number(tag(output, 'a')) == number(want)", {"want": "7"}, False),
    ],
)
def test_a_gap_in_the_data_never_counts_against_it(project, expression, row, expected):
    assert outcome(project, expression, {"bot": "7", **row}) == expected


def test_where_keeps_the_rows_that_lack_a_flag(project):
    write_spec(project, "score s = 1", [{"skip": True}, {}, {"skip": False}], dataset=", where: not skip")
    assert project.run().metrics()["s"]["n"] == 2


def test_a_blank_recorded_cell_is_unscored_and_the_advice_works(project):
    project.write("data.csv", "id,said\n1,yes\n2,\n")
    spec = """dataset d {{ from: "data.csv" }}
      target bot {{ output: said{where} }}
      eval e {{ dataset: d, targets: [bot], score s = output == "yes" }}"""
    ran = project.run(spec.format(where=""))
    assert (ran.code, "`where: said != none`" in project.rows()[1]["failure"]["reason"]) == (3, True)
    assert project.run(spec.format(where=", where: said != none")).code == 0


def test_a_rubric_is_not_given_a_null_but_is_given_a_record_that_holds_one(project, provider):
    body = "judge: grader\nscore s = sound(output.v)\nscore whole = sound(output)"
    write_spec(project, body, [{"bot": {"v": None, "w": "GOOD"}}], ["bot"], head=judged(provider))
    project.run()
    assert (outcomes(project), outcomes(project, "whole"), len(provider.requests)) == ([UNSCORED], [1], 1)


def test_and_and_or_give_one_result_in_either_order(project):
    operands = ["yes", "no", "blank", "output.absent", "(1 / zero > 0)"]
    pairs = list(product(operands, operands, ("and", "or")))
    body = "\n".join(f"score s{i} = {a} {operator} {b}" for i, (a, b, operator) in enumerate(pairs))
    write_spec(project, body, [{"bot": {}, "yes": True, "no": False, "blank": None, "zero": 0}], ["bot"])
    project.run()
    found = {pair: outcomes(project, f"s{i}")[0] for i, pair in enumerate(pairs)}
    assert found == {(a, b, operator): found[b, a, operator] for a, b, operator in pairs}
    assert [found["no", "blank", "and"], found["yes", "blank", "and"]] == [False, SKIPPED]
    assert [found["no", "blank", "or"], found["blank", "blank", "or"]] == [False, SKIPPED]


@pytest.mark.parametrize("result", ["len(tool_calls)", "tokens", "cost"])
def test_what_a_function_cannot_report_is_unscored(project, result):
    project.write("app.py", "def answer(q): return q")
    ran = project.run(
        f"""dataset d {{ rows: [{{ q: "a" }}] }}
        target bot {{ python: "app.py:answer" }}
        eval e {{ dataset: d, targets: [bot], score s = {result} == 0 }}"""
    )
    assert (ran.code, "warning: `bot` is not a model" in ran.err) == (3, True)
    assert "cannot report" in project.rows()[0]["scores"]["s"]["reason"]


def chat(provider, fields, backend="direct", rows='[{ q: "hi", log: "[oops", blank: none }]'):
    return f"""model m {{ id: "openai/x", base_url: "{provider.url}", backend: "{backend}", retries: 0 }}
      dataset d {{ rows: {rows} }}
      target bot {{ model: m, {fields} }}
      eval e {{ dataset: d, targets: [bot], score s = words(output) < 9 }}"""


@pytest.mark.parametrize(
    "fields",
    ["user: q, history: json(log)", "user: blank", "user: tag(q, 'a')", 'user: q, system: "You are " + blank'],
)
def test_an_input_that_comes_out_missing_is_not_left_out(project, provider, fields):
    assert (project.run(chat(provider, fields)).code, outcomes(project), provider.requests) == (3, [UNSCORED], [])


def test_a_blank_history_is_no_history(project, provider):
    assert project.run(chat(provider, "user: q, history: blank")).code == 0


BROKEN_OFF = {"message": {"role": "assistant", "content": "Par"}, "finish_reason": None, "error": {"code": 502}}


@pytest.mark.parametrize("backend", ["direct", "litellm"])
@pytest.mark.parametrize("answer", [Answer(""), Answer(" \n"), Answer(body={"choices": [BROKEN_OFF]})])
def test_an_empty_or_broken_reply_is_neither_scored_nor_cached(project, provider, backend, answer):
    provider.answer = answer
    assert (project.run(chat(provider, "user: q", backend)).code, outcomes(project)) == (3, [UNSCORED])
    provider.answer = "Paris"
    assert (project.run().code, project.rows()[0]["output"]) == (0, "Paris")


APP = """
import json

def answer(result):
    if result == "fail":
        raise RuntimeError("down")
    return json.loads(result)

def share(items):
    return len(items) / 3 if items else None
"""
TEXTS = st.sampled_from(["output.text", "json(output.raw).text", "output.items[0].name", "lower(output.text)"])
LISTS = st.sampled_from(["output.marks", "[it.mark for it in output.items]", "json(output.raw).marks"])
CHECKS = st.one_of(
    st.builds(str.format, st.sampled_from(["{} == want", "contains({}, want)", "want in {}", "len({}) > 2"]), TEXTS),
    st.builds(str.format, st.sampled_from(["all({})", "any({})", "mean({}) > 0.5"]), LISTS),
)
SCORES = st.one_of(
    st.recursive(
        CHECKS,
        lambda inner: st.one_of(
            st.builds("not ({})".format, inner),
            st.builds("({}) or gap".format, inner),
            st.builds(
                str.format, st.sampled_from(["({}) and ({})", "({}) or ({})", "all([{}, {}, gap])"]), inner, inner
            ),
        ),
        max_leaves=4,
    ),
    st.builds(str.format, st.sampled_from(["mean({})", "min({}) + 1", "sum({})", "share({})"]), LISTS),
    st.builds(str.format, st.sampled_from(["words({})", "len({}) / 2"]), TEXTS),
)
MARKS = st.lists(st.integers(0, 1), min_size=1, max_size=3)
RESULTS = st.builds(
    lambda text, marks: {
        "text": text,
        "marks": marks,
        "items": [{"name": text, "mark": mark} for mark in marks],
        "raw": {"text": text, "marks": marks},
    },
    st.sampled_from(["yes", "no"]),
    MARKS,
)


def spoilt(data, value):
    """The value with one part, or all of it, made null or empty."""
    if isinstance(value, dict | list) and data.draw(st.integers(0, 4)):
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        copy = value.copy()
        copy[key] = spoilt(data, value[key])
        return copy
    return data.draw(st.sampled_from([None, type(value)()]))


def as_cell(result):
    if isinstance(result, dict) and "raw" in result:
        result = result | {"raw": json.dumps(result["raw"])}
    return json.dumps(result)


@pytest.mark.slow
@settings(max_examples=40)
@given(st.lists(SCORES, min_size=3, max_size=8), st.lists(RESULTS, min_size=3, max_size=8), st.data())
def test_no_result_of_a_target_takes_a_row_out_of_a_figure_uncounted(scores, results, data):
    worse = [as_cell(spoilt(data, result)) if data.draw(st.integers(0, 5)) else "fail" for result in results]
    possible_wants = [{"want": "yes"}]
    # `true and none` is none and `false and none` is false, so there a blank makes a condition on the output.
    if not any(") and (" in score for score in scores):
        possible_wants += [{"want": None}, {}]
    wants = [data.draw(st.sampled_from(possible_wants)) for _ in results[1:]]
    rows = zip(results, worse, [{"want": "yes"}, *wants], strict=True)
    head = """function share { python: "app.py:share" }
      target good { python: "app.py:answer", args: { result: before } }
      target bad { python: "app.py:answer", args: { result: after } }"""
    body = "".join(
        f"score s{i} = {score}\nmetric m{i} = median({score.replace('share', 'len')})\n"
        for i, score in enumerate(scores)
    )
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.write("app.py", APP)
        cells = [{"before": as_cell(good), "after": bad, "gap": None, **want} for good, bad, want in rows]
        write_spec(project, f"targets: [good, bad]\n{body}", cells, head=head)
        ran = project.run()
        for name, figure in ran.metrics("good").items():
            spoilt_figure = ran.metrics("bad")[name]
            assert spoilt_figure["n"] + spoilt_figure["unscored"] >= figure["n"], name
        records = project.rows()
    for good, bad in zip(records[::2], records[1::2], strict=True):
        for name, score in good["scores"].items():
            assert score["status"] != "ok" or bad["scores"][name]["status"] != SKIPPED


def test_rows_that_the_output_leaves_to_a_blank_block_a_gate(project):
    rows = [{"want": "x", "good": "x", "bad": "x"}] * 50 + [{"want": None, "good": "x", "bad": "long"}] * 50
    body = "score s = not (output != want and len(output) > 2), higher_is_better: [s], require no_regression()"
    write_spec(project, body, [row | {"n": n} for n, row in enumerate(rows)], ("good", "bad"))
    ran = project.run()
    assert (ran.code, ran.notices("blocker")) == (3, {"uneven-skips"})


@pytest.mark.parametrize(
    "check",
    [
        "contains(output, gold)",
        "contains_any(output, [gold])",
        "starts_with(output, gold)",
        "ends_with(output, gold)",
        "matches(output, gold)",
        "gold in output",
    ],
)
def test_an_empty_text_to_look_for_skips_the_row_as_a_blank_cell_does(project, check):
    ran = project.run(f"""
        dataset d {{ rows: [{{ said: "no", gold: "yes" }}, {{ said: "no", gold: "" }}] }}
        target t {{ output: said }}
        eval e {{ dataset: d, targets: [t], score s = {check} }}
    """)
    assert [ran.metrics()["s"][part] for part in ("value", "n", "skipped")] == [0, 1, 1]


def test_the_targets_failures_are_listed_apart_from_the_scores_own(project):
    project.write("app.py", "def f(n, bad):\n    assert n not in bad\n    return n")
    ran = project.run("""
        dataset d { rows: [{ n: 1 }, { n: 2 }, { n: 3 }] }
        target t { python: "app.py:f", args: { n: n, bad: [2, 3] } }
        function check { python: "app.py:f" }
        eval e { dataset: d, targets: [t], score s = check(output, [1]) }
    """)
    troubles = ran.json["evals"]["e"]["targets"]["t"]["health"]["s"]["unscored"]
    assert [trouble["rows"] for trouble in troubles] == [1, 2]


@pytest.mark.parametrize("check", ["output.po == po", "same(output.po, po)"])
def test_a_null_where_nothing_is_expected_is_no_gap(project, check):
    ran = project.run(f"""
        dataset d {{ rows: [{{ said: {{ po: "a" }}, po: "a" }}, {{ said: {{ po: none }}, po: none }}] }}
        target t {{ output: said }}
        eval e {{ dataset: d, targets: [t], score s = {check}, require s >= 0.95 }}
    """)
    assert (ran.code, ran.metrics()["s"]["skipped"]) == (0, 1)


def test_an_empty_cell_equals_an_empty_text(project):
    project.write("d.csv", "id,error\n1,\n2,timeout\n3,\n4,\n")
    ran = project.run("""
        dataset d { from: "d.csv" }
        eval e { dataset: d, metric failed = mean(error != ""), metric fine = count() where "" == error }
    """)
    assert [ran.metrics()[name]["value"] for name in ("failed", "fine")] == [0.25, 3]
