"""Scoring an earlier run's outputs again, with `--outputs-from` and `--against`."""

import pytest

import evaldsl
from tests.support.results import judged, write_rows, write_spec

BODY = "judge: grader\nscore s = sound(output)\nrequire s.change.high >= 0"
APP = """
def answer(question):
    with open(__file__ + ".calls", "a") as calls:
        calls.write(".")
    return {"text": question.upper(), "raw": question}
"""
FUNCTION = """
dataset data {{ from: "data.jsonl", key: id }}
target bot {{ python: "app.py:answer", extract: reply.text }}
eval main {{ dataset: data, targets: [bot], {body} }}
"""


def answers(bad):
    return [{"bot": f"{'BAD' if i < bad else 'GOOD'}{i}"} for i in range(20)]


def edit(project, old, new, name="spec.eval"):
    text = (project.folder / name).read_text()
    assert old in text
    project.write(name, text.replace(old, new).encode())


@pytest.fixture
def fallen(project, provider):
    """main.jsonl has 18 good answers of 20, and the dataset now has 8. The store is empty, as in CI."""
    write_spec(project, BODY, answers(2), ["bot"], head=judged(provider))
    project.run(None, "--out", "main.jsonl", "--store", "elsewhere")
    write_rows(project, answers(12))
    provider.requests.clear()


@pytest.mark.parametrize(
    ("old", "new", "calls"),
    [
        ("sound?", "sound?", 20),
        ("sound?", "sound ?", 30),
        ("openai/one", "openai/two", 30),
        ("score s = sound(output)\nrequire s.", "score t = sound(output)\nrequire t.", 30),
        ("= sound(output)", "= sound(output) > 0.5", 30),
        ("eval main", "eval other", 20),
        ("scale: yes_no", 'scale: yes_no, better: "higher"', 20),
    ],
)
def test_a_fall_is_caught_whatever_else_was_edited(project, provider, fallen, old, new, calls):
    edit(project, old, new)
    planned = project.cli("plan", "spec.eval", "--against", "main.jsonl", "--json").json["models"]["grader"]["calls"]
    ran = project.run(None, "--against", "main.jsonl")
    [figure] = ran.metrics().values()
    assert (ran.code, figure["change"]["value"], figure["change"]["fell"]) == (1, -0.5, 10)
    assert len(provider.requests) == planned["high"] == calls


def test_a_new_score_costs_no_call_of_one_that_it_reads(project, provider, fallen):
    edit(project, "require", 'score t = s == "yes"\nmetric m = median(s.unit)\nrequire')
    ran = project.run(None, "--against", "main.jsonl")
    assert [it["change"]["value"] for it in ran.metrics().values()] == [-0.5, -0.5, -1]
    assert len(provider.requests) == 20


def test_the_budget_counts_scoring_again(project, provider, fallen):
    edit(project, "retries: 0", "retries: 0, max_tokens: 10, concurrency: 1, price: { input: 1000, output: 1000 }")
    edit(project, "sound?", "sound ?")
    alone = project.run(None, "--no-cache").json["usage"]["cost"]
    ran = project.run(None, "--no-cache", "--against", "main.jsonl", "--budget", str(alone * 1.4))
    assert (ran.code, "budget" in ran.json["stopped"]) == (3, True)


def test_earlier_outputs_that_cannot_be_scored_again_count_at_their_best(project, provider):
    head = judged(provider)
    write_spec(project, BODY, answers(0), ["bot"], head=head)
    project.run(None, "--baseline", "--out", "main.jsonl")
    for number in range(9):
        edit(project, f'"GOOD{number}"', '"BROKEN"', "main.jsonl")
    write_spec(project, BODY, answers(9), ["bot"], head=head.replace("sound?", "sound ?"))
    ran = project.run(None, "--against", "main.jsonl")
    assert (ran.code, ran.metrics()["s"]["change"]["fell"], ran.notices("blocker")) == (3, 0, {"not-rescored"})
    write_rows(project, answers(0))
    assert project.run(None, "--against", "main.jsonl").code == 0


def test_reports_and_compare_show_the_scores_of_the_one_yardstick(project):
    write_spec(project, "score s = output == gold", [{"bot": "y", "gold": "x"}] * 5, ["bot"])
    project.run(None, "--name", "a")
    write_rows(project, [{"bot": "y", "gold": "y"}] * 4 + [{"bot": "z", "gold": "y"}])
    ran = project.run(None, "--against", "a")
    assert (ran.metrics()["s"]["change"]["rose"], ran.metrics()["s"]["change"]["fell"]) == (0, 1)
    assert "`gold` changed on 5 rows" in ran.said
    compared = project.cli("compare", "a", "--json").json
    assert [row["moves"] for row in compared["rows"]] == [{"s": "fell"}]
    assert compared["before"]["evals"]["main"]["targets"]["bot"]["metrics"]["s"]["value"] == 1


def test_compare_alone_does_not_pair_the_scores_of_two_rubrics(project, fallen):
    edit(project, "sound?", "sound ?")
    project.run()
    assert "the rubric `sound` changed" in project.cli("compare", "main.jsonl").said


@pytest.mark.parametrize("file", ["checks.py", "helper.py"])
def test_an_edited_python_function_scores_both_sides(project, file):
    project.write("helper.py", "def also(text): return False")
    project.write("checks.py", "import helper\ndef ok(text): return 'GOOD' in text or helper.also(text) or False")
    write_spec(project, "score s = ok(output)", answers(10), ["bot"], head='function ok { python: "checks.py:ok" }')
    project.process("run", "spec.eval")
    edit(project, "False", "bool(1)", file)
    figure = project.process("run", "spec.eval", "--json", "--against", "last").metrics()["s"]
    assert (figure["value"], figure["change"]["value"]) == (1, 0)


def test_an_earlier_output_keeps_its_row_where_the_input_was_edited(project):
    project.write("app.py", APP)
    write_rows(project, [{"question": "a", "gold": "A"}, {"question": "b", "gold": "wrong"}])
    project.run(FUNCTION.format(body="score s = output == gold"))
    write_rows(project, [{"question": "c", "gold": "C"}, {"question": "b", "gold": "B"}])
    ran = project.run(None, "--against", "last")
    assert [ran.metrics()["s"]["change"][part] for part in ("n", "rose", "fell")] == [2, 0, 0]
    assert "the input `question` has been edited on 1 row" in ran.said


def test_without_targets_the_earlier_rows_are_the_earlier_outputs(project):
    write_spec(project, "score s = bot == 1", [{"bot": 1}] * 4)
    project.run()
    write_spec(project, "score s = bot > 0", [{"bot": 0}] * 4)
    assert project.run(None, "--against", "last").metrics()["s"]["change"]["value"] == -1


def test_decimal_commas_are_read_as_they_were(project):
    project.write("data.csv", "id;said;other\n1;1,250;0,5\n2;2,5;0,25\n")
    spec = 'dataset d { from: "data.csv", key: id }\ntarget bot { output: said }\neval e { dataset: d, targets: [bot]\n'
    project.run(spec + "score s = number(output) }")
    assert (
        project.run(spec + "score s = number(output) * 2 }", "--outputs-from", "last").metrics()["s"]["value"] == 3.75
    )


@pytest.mark.parametrize("earlier", ["last", "first.jsonl"])
def test_outputs_from_calls_no_target(project, earlier):
    project.write("app.py", APP)
    write_rows(project, [{"question": "a"}, {"question": "b"}])
    first = project.run(FUNCTION.format(body='score s = output == "A"'), "--out", "first.jsonl")
    (project.folder / "app.py").write_text("raise RuntimeError\ndef answer(question): ...")
    body = 'score s = output == "B", score raw = reply.raw == question, score timed = latency >= 0'
    ran = project.run(FUNCTION.format(body=body), "--outputs-from", earlier)
    assert (ran.code, ran.json["outputs_from"]) == (0, first.json["run"])
    assert [figure["value"] for figure in ran.metrics().values()] == [0.5, 1, 1]
    assert (project.folder / "app.py.calls").read_text() == ".."
    assert project.cli("plan", "spec.eval", "--json", "--outputs-from", earlier).json["runs"] == {}


def test_a_models_results_need_no_key_the_second_time(project, hosted, monkeypatch):
    project.write(
        "spec.eval",
        """model m { id: "openai/gpt-6-sol", backend: "direct" }
        dataset d { rows: [{ q: "a" }] }
        target bot { model: m, turns: [q, q] }
        eval e { dataset: d, targets: [bot], score s = len(replies) + len(tool_calls), score t = tokens }""",
    )
    first = evaldsl.run(project.folder / "spec.eval")
    monkeypatch.delenv("OPENAI_API_KEY")
    again = evaldsl.run(project.folder / "spec.eval", outputs_from=first, no_cache=True)
    assert (again.rows(), len(hosted.requests)) == (first.rows(), 2)


def test_labels_keep_counting(project, provider):
    project.write("app.py", "import uuid\ndef answer(question): return {'text': f'GOOD {uuid.uuid4()}'}")
    write_rows(project, [{"question": str(i)} for i in range(4)])
    body = 'judge: grader, labels: "labels.jsonl", score s = sound(output), metric people = mean(labelled.s)'
    project.run(judged(provider) + FUNCTION.format(body=body), "--name", "first")
    assert "--outputs-from" in project.cli("label", input="ynyn").said
    edit(project, "sound?", "really sound?")
    people = project.run(None, "--outputs-from", "first").metrics()["people"]
    assert (people["n"], people["value"]) == (4, 0.5)


def test_what_the_earlier_run_lacks_is_unscored_or_refused(project):
    write_spec(project, "score s = output", [{"old": 1, "new": 1}] * 4, ["old"])
    project.run(None, "--limit", "3", "--name", "part")
    ran = project.run(None, "--outputs-from", "part")
    assert (ran.code, ran.metrics()["s"]["unscored"], "for 1 of 4 rows" in ran.err) == (3, 1, True)
    write_spec(project, "score s = output", None, ["old", "new"])
    ran = project.run(None, "--outputs-from", "part")
    assert (ran.code, "no outputs of the target `new`" in ran.err) == (2, True)
