"""Trying other judges, rubrics and thresholds against people's labels."""

import json
import re

import pytest
from sklearn.metrics import cohen_kappa_score

from evaldsl.tuning.halves import is_held_out
from tests.support.provider import Answer
from tests.tuning import specs
from tests.tuning.specs import RUBRIC, SCORE, asked_of, by_labels, is_good, number_in, tuned, write_spec

HELD_OUT = [number for number in range(specs.ROWS) if is_held_out(str(number))]
CAREFUL = '\nrubric careful extends grounded { criteria: "Read it carefully." }'


def test_the_winner_is_measured_on_the_half_that_the_search_never_saw(project, provider):
    spec = write_spec(project, provider)
    text = spec.read_text()
    ran = by_labels(project, "--judge", "twin", "--judge", "sharp")
    found = ran.json
    assert (ran.code, found["status"], found["chosen"], found["figure"]) == (0, "gain", "sharp", "kappa")
    truths = [is_good(number) for number in HELD_OUT]
    noisy = [is_good(number) != (specs.chance("noisy", number) < 0.35) for number in HELD_OUT]
    assert found["before"]["value"] == pytest.approx(cohen_kappa_score(truths, noisy))
    assert (found["after"]["value"], found["after"]["n"]) == (1, len(HELD_OUT))
    assert 0 < found["change"]["low"] < found["change"]["value"] == pytest.approx(1 - found["before"]["value"])
    assert {number_in(seen) for seen in asked_of(provider, "twin")} == set(range(specs.ROWS)) - set(HELD_OUT)
    assert found["cost_per_1000"]["after"]["value"] > 0
    assert "+  score supported = grounded(context, output, judge: sharp)\n" in found["diff"]
    assert (spec.read_text(), found["written"]) == (text, False)
    assert project.cli("runs", "--json").json == []


def test_write_applies_what_was_measured_and_pays_for_nothing_again(project, provider):
    spec = write_spec(project, provider, rubric=RUBRIC + CAREFUL)
    spec.write_bytes(b"\xef\xbb\xbf" + spec.read_bytes().replace(b"\n", b"\r\n"))
    before = spec.read_bytes()
    by_labels(project, "--rubric", "careful")
    calls = len(provider.requests)
    ran = project.cli("tune", "spec.eval", "--column", "human", "--rubric", "careful", "--write")
    assert "This half has been used 1 time." in ran.said
    assert "Clear gain: careful changes kappa by +0." in ran.said
    assert spec.read_bytes() == before.replace(b"= grounded(", b"= careful(")
    assert project.run().metrics()["supported"]["value"] == 0.6
    assert len(provider.requests) == calls


def test_an_equal_judge_is_no_gain_and_each_new_attempt_is_counted(project, provider):
    spec = write_spec(project, provider, rubric=RUBRIC + CAREFUL.replace("carefully", "twice"))
    text = spec.read_text()
    first = by_labels(project, "--judge", "twin", "--write").json
    assert (first["status"], first["diff"], spec.read_text()) == ("no clear gain", None, text)
    assert first["change"]["low"] < 0 < first["change"]["high"]
    second = by_labels(project, "--judge", "sharp").json
    assert second["held_out"] == {"outputs": len(HELD_OUT), "uses": 2, "attempt": 2}
    assert second["status"] == "gain"
    assert by_labels(project, "--judge", "twin").json["held_out"] == first["held_out"] | {"uses": 2}


def test_a_gain_that_only_just_shows_is_not_clear_after_other_attempts(project, provider):
    write_spec(project, provider)
    wrong = [number for number in HELD_OUT if specs.chance("noisy", number) < 0.35]

    def slightly_better(seen):
        if seen.model == "gullible":
            seen.model = "sharp" if number_in(seen) in wrong[:5] else "noisy"
        return specs.judges(seen)

    provider.answer = slightly_better
    assert by_labels(project, "--judge", "gullible", "--store", "other").json["status"] == "gain"
    by_labels(project, "--judge", "twin")
    by_labels(project, "--judge", "shy")
    found = by_labels(project, "--judge", "gullible").json
    assert found["status"] == "no clear gain"
    assert found["change"]["p_adjusted"] == pytest.approx(3 * found["change"]["p"])


def test_a_cluster_stays_in_one_half_and_new_rows_move_no_other(project, provider):
    searched = []
    for rows in (80, 120):
        write_spec(project, provider, dataset=", cluster: topic", rows=rows)
        provider.requests.clear()
        by_labels(project, "--judge", "twin", "--judge", "sharp", "--no-cache")
        searched.append({number_in(seen) for seen in asked_of(provider, "twin")})
    assert searched[0] == {number for number in searched[1] if number < 80}
    assert searched[1] == {number for number in range(120) if not is_held_out(str(number // 4))}


def test_a_judge_gains_nothing_by_giving_no_verdict_on_the_hard_rows(project, provider):
    write_spec(project, provider)
    found = by_labels(project, "--judge", "shy").json
    assert (found["status"], found["change"]["value"]) == ("no clear gain", 0)
    assert found["search"][1]["without_result"] > 0


def test_an_outage_of_the_present_judge_is_no_gain(project, provider):
    write_spec(project, provider, judge="sharp")
    down = set(HELD_OUT[:10])

    def with_outage(seen):
        if seen.model == "sharp" and number_in(seen) in down:
            return Answer("bad request", status=400)
        return specs.judges(seen)

    provider.answer = with_outage
    found = by_labels(project, "--judge", "gullible").json
    assert (found["status"], found["change"]["value"], found["change"]["n"]) == ("no clear gain", 0, len(HELD_OUT) - 10)
    down.update(HELD_OUT)
    ran = by_labels(project, "--judge", "gullible", "--no-cache")
    assert (ran.code, ran.json["status"], ran.json["change"]) == (3, "incomplete", None)


def test_a_judge_that_the_audit_fools_is_not_recommended(project, provider):
    spec = write_spec(project, provider, SCORE + '\nscore exact = output == answer and "claim" in output')
    text = spec.read_text()
    found = by_labels(project, "--judge", "gullible", "--write").json
    assert (found["status"], found["change"]["direction"], found["diff"]) == ("rejected", "higher", None)
    assert found["audit"]["probes"]["refusal"]["weakness"]
    assert spec.read_text() == text


def test_it_claims_only_the_probes_that_were_made(project, provider):
    write_spec(project, provider)
    command = ("tune", "spec.eval", "--column", "human", "--judge", "sharp")
    said = project.cli(*command).said
    assert "found no weakness to `empty`, `filler`, `refusal`, `shuffled`" in said
    assert re.search(r"did not try the probe `echo`.*`--input COLUMN`", said)
    said = project.cli(*command, "--input", "context").said
    assert "found no weakness to `empty`, `filler`, `refusal`, `echo`" in said
    assert "did not try" not in said


def test_it_says_that_outputs_were_left_out_for_a_tie(project, provider):
    write_spec(project, provider, 'labels: "labels.jsonl"\n' + SCORE)
    project.run()
    project.cli("label", "--sample", specs.ROWS, "--as", "ann", input="y\n" * specs.ROWS)
    file = project.folder / "labels.jsonl"
    labels = []
    for label in map(json.loads, file.read_text().splitlines()):
        number = int(label["key"])
        labels.append(label | {"label": "yes" if is_good(number) else "no"})
        if number in HELD_OUT[:2]:
            labels.append(label | {"label": "no" if is_good(number) else "yes", "rater": "bob"})
    file.write_text("".join(json.dumps(label) + "\n" for label in labels))
    assert "left out 2 outputs on which the raters are tied" in tuned(project, "--judge", "sharp").json["notes"]


def test_a_weakness_that_the_present_judge_shares_does_not_hide_a_gain(project, provider):
    write_spec(project, provider)
    caught = []

    def almost_as_gullible(seen):
        if seen.model == "noisy" and number_in(seen) is None:
            caught.append(seen)
            return specs.verdict(len(caught) > 2)
        return specs.judges(seen)

    provider.answer = almost_as_gullible
    found = by_labels(project, "--judge", "gullible").json
    assert (found["status"], found["audit"]["probes"]["shuffled"]["weakness"]) == ("gain", True)


def test_a_requirement_that_holds_must_still_hold(project, provider):
    write_spec(project, provider, SCORE + "\nrequire supported <= 0.58")
    assert project.run().code == 0
    found = by_labels(project, "--judge", "sharp").json
    assert (found["status"], found["diff"]) == ("rejected", None)
    assert "`require supported <= 0.58` would fail" in found["reasons"][0]
    write_spec(project, provider, SCORE + "\nrequire supported >= 0.99")
    assert by_labels(project, "--judge", "sharp").json["status"] == "gain"


def test_the_threshold_of_a_likelihood_judge_is_a_candidate(project, provider):
    rubric = RUBRIC.replace("scale:", "reply: likelihood(), scale:")
    spec = write_spec(project, provider, rubric=rubric, judge="biased")
    found = by_labels(project, "--write").json
    assert (found["chosen"], found["before"]["value"], found["after"]["value"]) == ("threshold 0.2", 0, 1)
    assert "grounded(context, output, threshold: 0.2)" in spec.read_text()
    assert project.run().metrics()["supported"]["value"] == 0.6
    assert by_labels(project).json["status"] == "no clear gain"


def test_labels_from_the_labels_file_apply_to_the_stored_outputs(project, provider):
    target = "target live { model: bot, user: answer }"
    write_spec(project, provider, 'labels: "labels.jsonl"\n' + SCORE, target=target)
    provider.answer = lambda seen: seen.prompt if seen.model == "bot" else specs.judges(seen)
    assert "there are no stored outputs of `live`" in tuned(project, "--judge", "sharp").said
    project.run()
    assert "has a label" in tuned(project, "--judge", "sharp").said
    project.cli("label", "--sample", 100, "--as", "rater", input="y\n" * 100)
    file = project.folder / "labels.jsonl"
    labels = [json.loads(line) for line in file.read_text().splitlines()]
    right = [label | {"label": "yes" if is_good(int(label["key"])) else "no"} for label in labels]
    file.write_text("".join(json.dumps(label) + "\n" for label in right))
    provider.requests.clear()
    found = tuned(project, "--judge", "sharp").json
    assert (found["status"], found["held_out"]["outputs"] + found["search_outputs"]) == ("gain", 100)
    assert not asked_of(provider, "bot")


def test_an_eval_without_targets_is_audited_in_the_column_of_the_answer(project, provider):
    write_spec(project, provider, "score supported = grounded(answer: answer, context: context)", target="")
    assert by_labels(project, "--judge", "sharp").json["status"] == "gain"
    assert by_labels(project, "--judge", "gullible").json["status"] == "rejected"


def test_the_judge_of_a_checklist_is_measured_item_by_item(project, provider):
    write_spec(project, provider, "score supported = checklist(output, items, context: context)", rows=0)
    rows = []
    for number in range(60):
        items = [f"It has point {2 * number}.", f"It has point {2 * number + 1}."]
        human = [is_good(2 * number), is_good(2 * number + 1)]
        rows.append({"id": number, "context": "c", "answer": f"real {number}.", "items": items, "human": human})
    project.write("facts.jsonl", "\n".join(map(json.dumps, rows)))

    def by_item(seen):
        number = int(re.search(r"has point (\d+)", seen.prompt)[1])
        if f"real {number // 2}." in seen.prompt:
            seen.messages = [{"content": f"fact {number}. claim {number} is"}]
        return specs.judges(seen)

    provider.answer = by_item
    found = by_labels(project, "--judge", "sharp", "--write").json
    assert (found["status"], found["after"]["value"]) == ("gain", 1)
    assert tuned(project, "--cascade", "quick").json["saved"] > 0.6
    assert "cannot change a checklist's rubric" in by_labels(project, "--writer", "writer").said


def test_a_judge_that_would_leave_a_run_incomplete_is_not_recommended(project, provider):
    write_spec(project, provider)
    failing = set(HELD_OUT[:2])

    def with_failures(seen):
        if seen.model == "sharp" and number_in(seen) in failing:
            return Answer("it is too odd", status=400)
        return specs.judges(seen)

    provider.answer = with_failures
    found = by_labels(project, "--judge", "sharp").json
    assert (found["status"], found["change"]["direction"]) == ("rejected", "higher")
    failing.update(set(range(specs.ROWS)) - set(HELD_OUT))
    ran = by_labels(project, "--judge", "sharp", "--judge", "gullible", "--no-cache")
    assert (ran.code, "it is too odd" in ran.json["reasons"][0]) == (3, True)


def test_inverted_labels_do_not_make_a_worse_judge_a_gain(project, provider):
    write_spec(project, provider, judge="sharp")
    found = by_labels(project, "--judge", "noisy", "--map", "yes=no", "--map", "no=yes").json
    assert (found["status"], found["change"]["direction"]) == ("rejected", "higher")


def test_copies_of_a_row_are_in_one_half_and_count_once(project, provider):
    write_spec(project, provider, rows=10)
    rows = [json.loads(line) for line in (project.folder / "facts.jsonl").read_text().splitlines()]
    project.write("facts.jsonl", "\n".join(json.dumps(row | {"id": place}) for place, row in enumerate(rows * 10)))
    found = by_labels(project, "--judge", "sharp").json
    assert (found["status"], found["search_outputs"] % 10) == ("no clear gain", 0)


def test_a_judge_that_compares_with_the_baseline_is_tuned_on_the_other_targets(project, provider):
    body = "score supported = grounded(baseline.output, output)"
    spec = write_spec(project, provider, body, rubric=RUBRIC + "\ntarget first { output: context }")
    spec.write_text(spec.read_text().replace("[recorded]", "[first, recorded]"))
    found = by_labels(project, "--judge", "sharp").json
    assert (found["after"]["value"], found["after"]["n"]) == (1, len(HELD_OUT))


def test_the_budget_stops_it_and_nothing_is_written(project, provider):
    spec = write_spec(project, provider)
    text = spec.read_text()
    ran = by_labels(project, "--judge", "sharp", "--budget", "0.05", "--write")
    assert (ran.code, ran.json["status"], spec.read_text()) == (3, "incomplete", text)
    assert 0 < ran.json["usage"]["cost"] <= 0.05


def test_a_spec_that_was_edited_meanwhile_is_not_replaced(project, provider):
    spec = write_spec(project, provider)
    edited = spec.read_text() + "# my edit\n"

    def editing(seen):
        spec.write_text(edited)
        return specs.judges(seen)

    provider.answer = editing
    ran = by_labels(project, "--judge", "sharp", "--write")
    assert (ran.code, ran.json["written"], spec.read_text()) == (2, False, edited)


OTHERS = """
rubric five extends grounded { scale: 1..5 }
rubric other(text) { scale: yes_no, criteria: "Is it?" }
rubric own(context, answer) { scale: yes_no, user: "{{ context }} {{ answer }}" }
rubric turned(answer, context) { scale: yes_no, criteria: "Is it?" }
rubric reversed extends grounded { better: "lower" }
model keyless { id: "openai/keyless" }
"""


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--judge sharq", "did you mean `sharp`?"),
        ("--judge noisy", "there is nothing to try"),
        ("--judge sharp --judge keyless", "OPENAI_API_KEY"),
        ("--writer keyless", "OPENAI_API_KEY"),
        ("--rubric five", "other verdicts"),
        ("--rubric other", "`other`"),
        ("--rubric own --writer writer", "no `criteria` to rewrite"),
        ("--judge sharp --column humen", "did you mean `human`?"),
        ("--judge sharp --column context", "--map"),
        ("--judge sharp --column topic", "many of the labels are"),
        ("--rubric reversed", "which verdict is better"),
        ("--rubric turned", "in another order"),
        ("--judge sharp --model sharp.id=openai/other --write", "would not be what was measured"),
        ("--judge sharp --limit 2", "cannot fill two halves"),
        ("--judge sharp --score plain", "calls no rubric"),
        ("--rubric own --score both", "can change only one"),
        ("--cascade quick --judge sharp", "cannot be combined"),
        ("--cascade noisy", "is the present judge"),
        ("--cascade quick --limit 44", "at least 45"),
    ],
)
def test_a_mistake_is_found_before_any_call(project, provider, flags, message):
    scores = '\nscore plain = output == ""\nscore both = grounded(context, output) and other(output)'
    write_spec(project, provider, SCORE + scores, rubric=RUBRIC + OTHERS)
    ran = by_labels(project, *flags.split())
    assert (ran.code, provider.requests) == (2, [])
    assert message in ran.said
