"""`evaldsl.scorer` gives the values of a run, or an error."""

import asyncio
import csv
import json
import os
import pickle
import sys
import zlib
from types import ModuleType

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evaldsl
from tests.support.libraries import YES

SUPPORT = """
    use "./tone.eval" as tone
    let most = 3
    model bot {{ id: "openai/bot" }}
    model grader {{ id: "{id}", backend: "direct", base_url: "{base_url}" }}
    dataset tickets {{ from: "tickets.csv" }}
    target plain {{ model: bot, user: question }}
    eval support {{
      dataset: tickets, targets: [plain], judge: grader
      score correct = contains(output, answer)
      score brief = words(output) <= most
      let verdict = tone.polite(output)
      score polite = verdict
      metric wait = mean(latency)
    }}
"""


def spec(scores, target='model: bot, user: "Hello"', dataset='rows: [{ answer: "42" }]', more=""):
    return f"""
        model bot {{ id: "openai/bot" }}
        dataset d {{ {dataset} }}
        target t {{ {target} }}
        eval e {{ dataset: d, targets: [t], {scores} }}
        {more}
    """


def scorer_of(project, *parts, **named):
    return evaldsl.scorer(project.write("spec.eval", spec(*parts, **named)))


@pytest.fixture(params=["with its data", "without its data"])
def support(project, judge, request):
    if request.param == "with its data":
        project.write("tickets.csv", "Question,Answer\nWhere?,Oslo\n")
    return project.write("support.eval", SUPPORT.format(**judge))


def test_the_three_ways_to_call(support, provider):
    score = evaldsl.scorer("support.eval")
    good = {"correct": True, "brief": True, "polite": 1}
    bad = {"correct": False, "brief": False, "polite": 0}
    assert score({"answer": "Oslo"}, output="In Oslo.") == good
    assert asyncio.run(score.acall({"ANSWER": "Oslo", "photo": object()}, output="Go away, it is late.")) == bad
    rows = [{"answer": "Oslo"}] * 3
    assert score.map(rows, output=["In Oslo.", None, "Go away, it is late."]) == [good, None, bad]
    assert score.map([{"answer": "Oslo", "output": "In Oslo."}, {"answer": "Oslo"}]) == [good, None]
    assert score({"answer": "Oslo"}, "In Oslo.").details["polite"]["reasoning"] == "It is yes."
    assert len(provider.requests) == 6  # the target was never called, and needed no key


def test_only_the_chosen_scores_are_paid_for(support, provider):
    score = evaldsl.scorer(support, scores="brief", set={"most": 1})
    assert pickle.loads(pickle.dumps(score))(output="In Oslo.") == {"brief": False}
    assert provider.requests == []
    assert evaldsl.scorer(support, scores=["polite"])(output="Hello") == {"polite": 1}


def test_a_failure_is_never_a_zero(support, provider):
    score = evaldsl.scorer(support)
    with pytest.raises(evaldsl.ScoringError, match=r"the row has no `[Aa]nswer`; did you mean `answr`"):
        score({"answr": "Oslo"}, output="In Oslo.")
    with pytest.raises(evaldsl.ScoringError, match="replies with text, not with a list"):
        score({"answer": "Oslo"}, output=[{"role": "assistant", "content": "In Oslo."}])
    with pytest.raises(TypeError, match="a column goes in the row"):
        score(answer="Oslo", output="In Oslo.")
    with pytest.raises(TypeError, match="one value for each of the 2 rows"):
        score.map([{"answer": "Oslo"}] * 2, output="ab")
    assert provider.requests == []
    provider.answer = "Hard to say."
    with pytest.raises(evaldsl.ScoringError, match="`polite` has no result"):
        score({"answer": "Oslo"}, output="In Oslo.")
    provider.answer = YES
    assert score({"answer": None}, output="In Oslo.")["correct"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "has the evals `e` and `other`"),
        ({"eval": "othr"}, "did you mean `other`"),
        ({"eval": "e", "scores": ["rigth"]}, "did you mean `right`"),
        ({"eval": "e", "target": "u"}, "the targets are `t`"),
        ({"eval": "other"}, "OPENAI_API_KEY"),
    ],
)
def test_mistakes_are_found_at_once(project, judge, options, message):
    other = 'use "./tone.eval" as tone\neval other { dataset: d, judge: bot, score s = tone.polite(answer) }'
    project.write("spec.eval", spec("score right = output == answer", more=other))
    with pytest.raises(evaldsl.EvaldslError, match=message):
        evaldsl.scorer("spec.eval", **options)


TEXTS = st.sampled_from(["", " ", "42", "It is 42.", "1,500", '{"a": 42}', "7"])
ANSWERS = TEXTS | st.sampled_from(["['42', '7']", "[1, 2]", None])
SCORES = """
    score equal = same(output, answer)
    score among = output in answer
    score close = number(output) == answer
    score field = json(output).a == 42
    score safe = not contains(output, "7")
    score lenient = fallback(number(output) > 5, false)
"""


@settings(max_examples=12)
@given(rows=st.lists(st.fixed_dictionaries({"answer": ANSWERS, "said": TEXTS}), min_size=4, max_size=12))
def test_each_score_has_the_value_that_it_has_in_a_run(project, rows):
    project.write("d.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    project.write("spec.eval", spec(SCORES, "output: said", 'from: "d.jsonl"'))
    stored = evaldsl.run("spec.eval").rows()
    for name in ("equal", "among", "close", "field", "safe", "lenient"):
        score = evaldsl.scorer("spec.eval", scores=name)
        expected = [None if row[f"{name}.status"] == "unscored" else {name: row[name]} for row in stored]
        assert score.map(rows) == expected
        assert score.map(rows, output=[row["said"] for row in rows]) == expected


def test_a_row_is_read_as_its_file_is(project):
    project.write("d.csv", "Gold;Price;Said\n['a', 'b'];1,500;b\n['c'];2,25;[\n")
    scores = "score among = output in answers, score cheap = price < 2"
    score = scorer_of(project, scores, "output: said", 'from: "d.csv", columns: { answers: "Gold" }')
    with (project.folder / "d.csv").open() as file:
        rows = list(csv.DictReader(file, delimiter=";"))
    assert score.map(rows) == [{"among": True, "cheap": True}, {"among": False, "cheap": False}]

    (project.folder / "d.csv").unlink()
    with pytest.raises(evaldsl.ScoringError, match="a text or a list"):
        evaldsl.scorer("spec.eval", scores="among")(rows[1], output="[")
    assert evaldsl.scorer("spec.eval", scores="among", rows=rows)(rows[1], output="[") == {"among": False}


def test_a_column_that_some_rows_lack_is_optional(project):
    rows = 'rows: [{ answer: "a", hint: "b" }, { answer: "c" }]'
    score = scorer_of(project, "score hinted = contains(output, hint)", dataset=rows)
    assert score({}, output="b") == {"hinted": None}


def test_a_datasets_own_output_column_is_not_taken_for_the_output(project):
    score = scorer_of(project, "score right = output == row.output", dataset='rows: [{ output: "42" }]')
    with pytest.raises(evaldsl.ScoringError, match="pass `output=…`"):
        score({"output": "42"})
    assert score({"output": "42"}, output="7") == {"right": False}


def test_a_reply_is_read_as_the_targets_would_be(project):
    thinking = "<think>Perhaps A: 42</think>"
    plain = scorer_of(project, "score right = contains(output, answer)")
    assert plain({"answer": "42"}, output=thinking + "A: 7") == {"right": False}

    schema = 'model: bot, user: "Hello", schema: { type: "object" }'
    structured = scorer_of(project, "score right = output.a == answer", schema)
    assert structured.map([{"answer": 42}] * 3, output=['{"a": 42}', {"a": 7}, "a"]) == [
        {"right": True},
        {"right": False},
        None,
    ]

    extract = """model: bot, user: "Hello", extract: find_all(reply, 'A: (.*)')[-1]"""
    score = scorer_of(project, "score right = output == answer", extract)
    replies = [thinking + "So A: 42", "42", thinking]
    assert [scores["right"] for scores in score.map([{"answer": "42"}] * 3, reply=replies)] == [True, False, False]
    assert score({"answer": "42"}, output="42") == {"right": True}
    with pytest.raises(evaldsl.EvaldslError, match="pass it as `reply=…`"):
        score.map([{"answer": "42"}] * 3, output=replies)


def test_targets_that_extract_differently_must_be_told_apart(project):
    text = spec("score right = output == answer", more="target u extends t { extract: json(reply).a }")
    project.write("spec.eval", text.replace("[t]", "[t, u]"))
    score = evaldsl.scorer("spec.eval")
    assert score({"answer": "42"}, output="42") == {"right": True}
    with pytest.raises(evaldsl.EvaldslError, match="as `target`"):
        score({"answer": "42"}, reply='{"a": 42}')
    assert evaldsl.scorer("spec.eval", target="u")({"answer": "42"}, reply='{"a": 42}') == {"right": True}


@pytest.mark.parametrize("dataset", ['rows: [{ answer: "42" }]', 'from: "absent.csv"'])
def test_other_results_are_keywords(project, dataset):
    scores = """
        score fast = latency < 2, score looked = called(tool_calls, ["search"]), score short = steps < 3
        score shorter = len(output) < len(baseline.output)
    """
    text = spec(scores, dataset=dataset, more='target u extends t { user: "Hi" }')
    score = evaldsl.scorer(project.write("spec.eval", text.replace("[t]", "[t, u]")))
    call = {"id": "1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    messages = [{"role": "assistant", "content": None, "tool_calls": [call]}, {"role": "assistant", "content": "a"}]
    results = {"latency": 3, "transcript": messages, "baseline": "abc"}
    assert score(output="a", **results) == {"fast": False, "looked": True, "short": True, "shorter": True}
    for name, needed in [("latency", "latency"), ("transcript", "steps"), ("baseline", "baseline")]:
        with pytest.raises(TypeError, match=f"a score reads `{needed}`"):
            score(output="a", **{other: value for other, value in results.items() if other != name})


def test_a_rows_own_checks(project):
    score = scorer_of(project, "score ok = expect(output, checks)", dataset='rows: [{ checks: ["contains: a"] }]')
    assert score({"checks": ["icontains: B", "not-contains: c"]}, output="b") == {"ok": True}
    for check in ("llm-rubric: Is it kind?", {"type": "contans", "value": "b"}):
        with pytest.raises(evaldsl.ScoringError):
            score({"checks": [check]}, output="b")


def test_an_eval_without_targets_scores_the_row(project):
    project.write("spec.eval", 'dataset d { rows: [{ said: "a" }] }\neval e { dataset: d, score n = words(said) }')
    score = evaldsl.scorer("spec.eval")
    assert score({"said": "a b"}) == {"n": 2}
    with pytest.raises(TypeError, match="has no targets"):
        score({"said": "a b"}, output="c")


def test_the_users_functions(project, judge):
    project.write(".env", "SHOP_LIMIT=3\n")
    project.write(
        "checks.py",
        f"""
        import os
        import evaldsl

        AT_IMPORT = os.environ["SHOP_LIMIT"]
        polite = evaldsl.rubric("tone.eval:polite", judge={judge!r})

        def short(text):
            return 1 / len(text) > 1 / int(os.environ["SHOP_LIMIT"]) and polite(text).label == "yes"

        async def kind(text):
            return polite(text).value if text == "wait" else (await polite.acall(text)).value
        """,
    )
    functions = 'function short { python: "checks.py:short" }\nfunction kind { python: "checks.py:kind" }'
    score = scorer_of(project, "score s = short(output), score k = kind(output)", more=functions)
    assert score(output="Hi") == {"s": True, "k": 1}
    assert "SHOP_LIMIT" not in os.environ
    with pytest.raises(evaldsl.ScoringError, match="ZeroDivisionError") as raised:
        score(output="")
    assert "checks.py" in raised.value.__notes__[0]
    with pytest.raises(evaldsl.ScoringError, match="await its `acall`"):
        score(output="wait")


@pytest.fixture
def gsm8k(project, provider, public_data):
    systems = ["ft_6b", "ver_6b", "ft_175b", "ver_175b"]
    targets = "\n".join(f"target {system} {{ output: {system}_output }}" for system in systems)
    project.write(
        "spec.eval",
        f"""
        model grader {{ id: "openai/judge", backend: "direct", base_url: "{provider.url}" }}
        dataset problems {{ from: "{public_data}/gsm8k_four_systems.jsonl", key: id }}
        {targets}
        rubric clear(question, answer) {{ scale: 0..9, criteria: "How clear is the answer?" }}
        eval gsm8k {{
          dataset: problems, targets: [{", ".join(systems)}]
          score correct = replace(find_all(output, 'A: (.*)')[-1], ",", "") == replace(answer, ",", "")
        }}
        eval judged {{
          dataset: problems, targets: [{", ".join(systems)}], judge: grader
          score clarity = clear(question, output)
        }}
        """,
    )


def test_all_of_gsm8k(gsm8k):
    rows = evaldsl.run("spec.eval", eval="gsm8k").rows()
    scores = evaldsl.scorer("spec.eval", eval="gsm8k").map(rows)
    assert len(scores) == 5276
    assert scores == [{"correct": row[f"{row['target']}_correct"]} for row in rows]


def test_a_judge_gets_the_requests_that_it_gets_in_a_run(gsm8k, provider):
    """The judge's verdict is a hash of its whole request, so a value is equal only if the request is."""
    provider.answer = lambda seen: f"<verdict>{zlib.crc32(json.dumps(seen.body).encode()) % 10}</verdict>"
    rows = evaldsl.run("spec.eval", eval="judged", limit=150).rows()
    sent = {json.dumps(seen.body) for seen in provider.requests}
    provider.requests.clear()
    scores = evaldsl.scorer("spec.eval", eval="judged").map(rows)
    assert len(scores) == 600
    assert scores == [{"clarity": row["clarity"]} for row in rows]
    assert {json.dumps(seen.body) for seen in provider.requests} == sent
    provider.requests.clear()
    verdicts = evaldsl.rubric("spec.eval:clear").map(row | {"answer": row["output"]} for row in rows)
    assert [verdict.value for verdict in verdicts] == [row["clarity"] for row in rows]
    assert {json.dumps(seen.body) for seen in provider.requests} == sent


def test_equal_calls_in_one_row_are_made_once(project, provider, judge):
    grader = 'use "./tone.eval" as tone\nmodel grader {{ id: "{id}", backend: "direct", base_url: "{base_url}" }}'
    scores = 'judge: grader, score a = tone.polite(output), score b = a > 0 and tone.polite(output).label == "yes"'
    score = scorer_of(project, scores, more=grader.format(**judge))
    assert score.map([{}, {}], output=["Hello", "Hello"]) == [{"a": 1, "b": True}] * 2
    assert len(provider.requests) == 2


@pytest.mark.parametrize(
    ("file", "text", "expected"), [("d.csv", "id,answer\n1,\n", None), ("d.jsonl", '{"answer": ""}', False)]
)
def test_an_empty_text_means_what_it_does_in_the_dataset(project, file, text, expected):
    project.write(file, text)
    score = scorer_of(project, "score same = output == answer", dataset=f'from: "{file}"')
    assert score({"answer": ""}, output="42") == {"same": expected}


@pytest.mark.parametrize("neighbour", ["limits_of_checks.py", "limits_of_checks/__init__.py"])
def test_a_function_never_gets_another_module_in_place_of_its_neighbour(project, monkeypatch, neighbour):
    def scorer_in(folder, most):
        project.write(f"{folder}/{neighbour}", f"MOST = {most}")
        project.write(f"{folder}/short.py", "from limits_of_checks import MOST\ndef short(x): return len(x) <= MOST")
        more = 'function short { python: "short.py:short" }'
        return evaldsl.scorer(project.write(f"{folder}/spec.eval", spec("score ok = short(output)", more=more)))

    programs_own = ModuleType("limits_of_checks")
    programs_own.__file__ = str(project.write("limits_of_checks.py", "MOST = 100"))
    monkeypatch.setitem(sys.modules, "limits_of_checks", programs_own)
    with pytest.raises(evaldsl.EvaldslError, match="`import limits_of_checks` would not give"):
        scorer_in("a", 2)
    del sys.modules["limits_of_checks"]
    assert [scorer_in("b", 2)({}, output="hello"), scorer_in("c", 9)({}, output="hello")] == [
        {"ok": False},
        {"ok": True},
    ]
