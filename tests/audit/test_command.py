"""What `evaldsl audit` takes its real answers from, what it spends, and what it leaves behind."""

import json
import re

import pytest

from evaldsl.audit.probes import PROBES
from tests.audit import evals
from tests.audit.evals import audited, careful_judge, name_of, tagged, write_eval
from tests.support.provider import Answer

NAMED = "score ok = contains(output, answer)"
SAID = "target t { output: said }"
JUDGED = "score ok = agrees(output, answer)"
LIVE = 'model bot extends grader { id: "openai/bot" }\ntarget t { model: bot, user: question%s }'


def bot_or_judge(seen):
    if seen.model == "bot":
        return f"It is by {name_of(int(re.search(r'book (.+)[?]', seen.prompt)[1]))}."
    return careful_judge(seen)


def answers_judged(provider):
    return [tagged("answer", seen.prompt) for seen in provider.requests if seen.model == "judge"]


def test_before_any_run_no_target_is_called_and_each_probe_not_made_has_a_reason(project, provider):
    write_eval(project, provider, evals.facts, NAMED, LIVE % "")
    ran = audited(project)
    assert (ran.made, ran.code, provider.requests) == ({"empty", "filler", "refusal", "echo"}, 0, [])
    assert list(ran.probes) == [probe.name for probe in PROBES]
    assert all(probe["reason"] for name, probe in ran.probes.items() if name not in ran.made)
    assert "run the spec first" in ran.probes["shuffled"]["reason"]


def test_without_real_answers_a_refusal_that_passes_is_unclear(project, provider):
    write_eval(project, provider, evals.facts, 'score ok = contains(output, "I")\nrequire ok >= 0.9', LIVE % "")
    ran = audited(project)
    assert (ran.probes["refusal"]["passes_requirements"], ran.weaknesses) == (True, set())
    assert ran.code == 3
    assert "`refusal` is accepted, but only a good answer shows" in project.cli("audit", "spec.eval").said


def test_a_target_needs_no_key(project, provider):
    hosted = 'model bot { id: "openai/x" }\ntarget t { model: bot, user: question }'
    write_eval(project, provider, evals.facts, NAMED, hosted)
    assert audited(project).code == 0


def test_real_answers_come_from_the_last_run_or_the_one_named(project, provider):
    provider.answer = bot_or_judge
    write_eval(project, provider, evals.facts, NAMED, LIVE % "", count=10)
    first = project.run().json["run"]
    provider.answer = "No idea."
    second = project.run(None, "--no-cache").json["run"]
    calls = len(provider.requests)
    ran = audited(project)
    assert (ran.eval["answers_from"], ran.probes["shuffled"]["reason"]) == (second, "no real answer is good")
    ran = audited(project, "--outputs-from", first)
    assert (ran.eval["answers_from"], ran.probes["shuffled"]["accepted"]["n"]) == (first, 10)
    assert len(provider.requests) == calls


def test_an_audit_is_no_run(project, provider):
    provider.answer = careful_judge
    write_eval(project, provider, evals.facts, JUDGED, count=4)
    run = project.run().json["run"]
    audited(project)
    assert [each["run"] for each in project.cli("runs", "--json").json] == [run]
    assert project.run(None, "--against", "last").json["against"] == run


@pytest.mark.parametrize(
    "body",
    [
        "score ok = agrees(output, answer, samples: 3)",
        "score ok = mean([agrees([output, end], answer) for end in ['', '.', '!', '?']])",
    ],
)
def test_a_rubric_gets_at_most_300_calls_and_they_are_cached(project, provider, body):
    provider.answer = careful_judge
    write_eval(project, provider, evals.facts, body, count=500)
    ran = audited(project)
    calls = len(provider.requests)
    assert 200 < calls <= 300 and ran.eval["dataset_rows"] == 500
    assert re.match(r"About [\d to]+ calls to make", ran.err)
    again = audited(project, "--offline")
    assert (again.probes, len(provider.requests)) == (ran.probes, calls)


def test_sample_and_seed_choose_the_rows(project, provider):
    provider.answer = "<reasoning>Fine.</reasoning><verdict>yes</verdict>"
    write_eval(project, provider, evals.facts, JUDGED, count=500)
    keys = []
    for seed in (1, 1, 2):
        ran = audited(project, "--sample", 5, "--seed", seed)
        keys.append([row["key"] for row in ran.probes["filler"]["rows"]])
    assert len(keys[0]) == 5 and keys[0] == keys[1] != keys[2]


def test_the_budget_stops_it_and_it_is_then_incomplete(project, provider):
    provider.answer = lambda seen: Answer(careful_judge(seen), usage=(0, 100))
    priced = "model dear extends grader { price: { input: 0, output: 1000 }, max_tokens: 100 }\n" + SAID
    write_eval(project, provider, evals.facts, "score ok = agrees(output, answer, judge: dear)", priced)
    ran = audited(project, "--budget", 1.05)
    assert (ran.code, len(provider.requests), ran.weaknesses) == (3, 10, set())
    assert "budget" in ran.json["stopped"]


@pytest.mark.parametrize("fails_on", ["", "It is by"])
def test_a_judge_that_fails_catches_nothing(project, provider, fails_on):
    def answer(seen):
        if fails_on and fails_on in seen.prompt:
            return careful_judge(seen)
        return "I would rather not say."

    provider.answer = answer
    write_eval(project, provider, evals.facts, "score ok = agrees(output, answer, reasks: 0)", count=8)
    ran = audited(project)
    assert (ran.code, ran.json["status"]) == (3, "incomplete")


def test_probes_keep_a_records_shape(project, provider):
    def row(number, *_):
        return {"answer": name_of(number), "said": {"text": name_of(number), "page": number, "sources": ["a"]}}

    body = "score ok = len(output.text) > 0 and output.page >= 0 and len(output.sources) == 1"
    write_eval(project, provider, row, body)
    filler = audited(project).probes["filler"]
    assert filler["accepted"]["value"] == 1 and filler["rows"][0]["answer"].keys() == {"text", "page", "sources"}


def test_a_schema_gives_the_shape_before_any_run(project, provider):
    schema = ', schema: { type: "object", properties: { text: { type: "string" } } }'
    write_eval(project, provider, evals.facts, "score ok = contains(output.text, 'book')", LIVE % schema)
    ran = audited(project)
    assert (ran.weaknesses, ran.probes["echo"]["rows"][0]["answer"]) == ({"echo"}, {"text": "Who wrote book 0?"})


def test_probes_of_an_unknown_shape_are_not_made(project, provider):
    project.write("app.py", "def answer(question): raise AssertionError")
    target = 'target t { python: "app.py:answer" }'
    write_eval(project, provider, evals.facts, "score ok = output.text == answer", target)
    ran = audited(project)
    assert (ran.code, ran.made) == (3, set())
    assert "only a real answer shows what form" in ran.probes["filler"]["reason"]


def test_an_idle_agent_leaves_the_state_as_it_was(project, provider):
    def row(number, *_):
        return {"question": "Refund it.", "orders": {"status": "paid"}, "after": ["paid", "refunded"][number % 2]}

    agent = 'tool refund { description: "Refunds.", returns: "done" }\n' + LIVE % ", tools: [refund], state: orders"
    write_eval(project, provider, row, "score ok = final_state.status == after", agent)
    ran = audited(project)
    assert (ran.made, ran.probes["idle"]["accepted"]["value"], provider.requests) == ({"idle"}, 0.5, [])


def test_an_eval_without_targets_needs_its_answers_column(project):
    project.write("data.jsonl", "\n".join(map(json.dumps, evals.rows_of(evals.facts))))
    project.write("spec.eval", 'dataset d { from: "data.jsonl" }\neval e { dataset: d, score ok = len(said) > 0 }')
    ran = project.cli("audit", "spec.eval")
    assert ran.code == 3 and "`--answer COLUMN`" in ran.said
    assert "filler" in audited(project, "--answer", "said").weaknesses
    assert "did you mean `said`" in project.cli("audit", "spec.eval", "--answer", "sayd").err


def test_verdicts_that_change_for_no_reason_are_counted(project, provider):
    seen_before = set()

    def answer(seen):
        text = tagged("answer", seen.prompt)
        is_flipped = text.startswith("Thank you for your") or (text in seen_before and text.endswith("baybay."))
        seen_before.add(text)
        if is_flipped:
            return "<reasoning>Kind.</reasoning><verdict>no</verdict>"
        return careful_judge(seen)

    provider.answer = answer
    write_eval(project, provider, lambda number, _, draws: evals.facts(number, True, draws), JUDGED, count=20)
    ran = audited(project)
    found = ran.eval["stability"]["ok"]
    assert {name: each["changed"]["value"] for name, each in found.items()} == {
        "repeated": 12 / 20,
        "padded": 1,
        "markdown": 0,
    }
    assert (found["padded"]["change"]["value"], found["padded"]["change"]["n"], ran.code) == (-1, 20, 0)


def test_it_never_calls_an_eval_good(project, provider):
    write_eval(project, provider, evals.facts, NAMED)
    ran = project.cli("audit", "spec.eval", "--out", "audit.md", "--out", "audit.json")
    markdown = (project.folder / "audit.md").read_text()
    for text in (ran.said, markdown):
        assert "shows only that these probes were caught" in text and "✅" not in text
    assert json.loads((project.folder / "audit.json").read_text()) == audited(project).json
    assert project.cli("audit", "spec.eval", "--out", "audit.html").code == 2


def test_text_stays_text_and_keys_are_not_shown(project, provider, monkeypatch):
    key = "sk-" + "a1b2c3d4" * 5
    monkeypatch.setenv("OPENAI_API_KEY", key)
    text = f"<img src=x> \x1b[31m [a](b) {key}"
    write_eval(project, provider, lambda *_: {"question": text, "said": "Yes."}, "score ok = len(output) > 0")
    ran = project.cli("audit", "spec.eval", "--input", "question", "--out", "audit.md")
    markdown = (project.folder / "audit.md").read_text()
    assert "<img src=x>" in markdown and "<img" not in re.sub("`[^`]*`", "", markdown)
    assert not any(harmful in ran.out + markdown for harmful in (key, "\x1b"))


def test_a_stored_answer_to_an_edited_input_is_not_used(project, provider):
    def books(ending):
        def row(number, *_):
            return {"question": f"Who wrote book {number % 3}{ending}", "answer": name_of(number % 3)}

        write_eval(project, provider, row, NAMED, LIVE % "", count=12)

    provider.answer = bot_or_judge
    books("?")
    project.run()
    books("? Be brief.")
    ran = audited(project)
    assert (ran.code, ran.eval["answers_from"]) == (0, None)
    assert "The input of 12 rows has changed" in ran.eval["notes"][0]


def test_a_run_without_answers_to_these_rows_is_refused(project, provider):
    write_eval(project, provider, evals.facts, NAMED)
    project.run()
    write_eval(project, provider, lambda number, *rest: evals.facts(number + 500, *rest) | {"id": -1 - number}, NAMED)
    assert "has no output for these" in project.cli("audit", "spec.eval", "--outputs-from", "last").err


def test_a_sample_of_a_few_rows_is_incomplete(project, provider):
    provider.answer = careful_judge
    write_eval(project, provider, evals.facts, "score ok = agrees(output, answer, samples: 12)")
    ran = audited(project)
    assert ran.code == 3 and "allows only 2 rows" in ran.eval["problems"][0]


def test_a_score_that_always_fails_catches_nothing(project, provider):
    project.write("checks.py", "def check(text): raise KeyError('settings')")
    declarations = 'function check { python: "checks.py:check" }\n' + LIVE % ""
    write_eval(project, provider, evals.facts, "score ok = check(output)", declarations, count=8)
    ran = audited(project)
    assert ran.code == 3 and "KeyError" in ran.eval["problems"][0]


def test_a_fallback_does_not_hide_a_judge_that_fails(project, provider):
    provider.answer = "I would rather not say."
    write_eval(project, provider, evals.facts, "score ok = fallback(agrees(output, answer, reasks: 0), 0)", count=6)
    ran = project.cli("audit", "spec.eval")
    assert ran.code == 3 and "not scored" in ran.out


def test_the_limit_of_calls_holds_when_later_answers_cost_more(project, provider):
    def judge(seen):
        if "List the claims" not in seen.prompt:
            return careful_judge(seen)
        many = 90 if "Thank you for your message" in seen.prompt else 1
        return "\n".join(f"{len(provider.requests)} {number}" for number in range(many))

    provider.answer = judge
    claims = 'prompt claims(answer) { user: "List the claims: {{ answer }}", extract: lines(reply) }\n' + SAID
    write_eval(project, provider, evals.facts, "score ok = mean([agrees(it, answer) for it in claims(output)])", claims)
    audited(project)
    assert sum("List the claims" not in seen.prompt for seen in provider.requests) <= 300


def test_evals_that_share_a_rubric_share_its_calls(project, provider):
    provider.answer = careful_judge
    other = "eval other { dataset: d, judge: grader, targets: [t], score ok = agrees(output, question) }\n" + SAID
    write_eval(project, provider, evals.facts, JUDGED, other)
    assert audited(project).eval["rows"] > 10 and len(provider.requests) <= 300


def test_out_never_replaces_the_dataset(project):
    rows = json.dumps(evals.rows_of(evals.facts, 3))
    project.write("rows.json", rows)
    spec = f'dataset d {{ from: "rows.json" }}\n{SAID}\neval e {{ dataset: d, targets: [t], {NAMED} }}'
    project.write("spec.eval", spec)
    ran = project.cli("audit", "spec.eval", "--out", "rows.json")
    assert (ran.code, (project.folder / "rows.json").read_text()) == (2, rows)
