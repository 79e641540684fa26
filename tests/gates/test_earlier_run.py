"""A comparison covers what the earlier run showed, that run is a sound baseline, and a loss can be accepted."""

import re

import pytest

from evaldsl.store import Database, History
from evaldsl.store.row_files import read_row_file
from tests.support.reports import jsonl
from tests.support.results import requirements, write_spec

GATE = "score right = output == gold\nscore brief = words(output) < 5\nrequire no_regression()"


def rows(wrong=0, count=100):
    return [{"bot": "no" if number < wrong else "yes", "other": "yes", "gold": "yes"} for number in range(count)]


@pytest.fixture
def main(project):
    write_spec(project, GATE, rows(), ["bot"])
    assert project.run(None, "--baseline", "--name", "main", "--out", "main.jsonl").code == 0


def against(project, *flags):
    return project.run(None, "--against", "main.jsonl", *flags)


def blocker_ids(ran):
    return {notice["id"] for notice in ran.json["notices"] if notice["severity"] == "blocker"}


def accepting(ran):
    return "\naccept: { " + ", ".join(f'"{each}": "It is intended."' for each in blocker_ids(ran)) + " }"


def test_a_change_with_nothing_to_compare_with_passes_only_as_a_baseline(project):
    write_spec(project, GATE, rows(), ["bot"])
    ran = project.run()
    assert (ran.code, requirements(ran)[0]["passed"], requirements(ran)[0]["blockers"]) == (3, None, ["no-baseline"])
    assert ran.json["notices"][-1].keys() == {"id", "code", "severity", "eval", "target", "metric", "message", "hint"}
    assert ran.json["evals"]["main"]["targets"]["bot"]["lacks"] == [ran.json["notices"][-1]["message"]]
    ran = project.run(None, "--baseline")
    assert (ran.code, requirements(ran)[0]["passed"], ran.json["warnings"]) == (0, None, [])
    write_spec(project, GATE + "\nrequire right >= 0.9", rows(wrong=50), ["bot"])
    assert project.run(None, "--baseline").code == 1


def test_an_accepted_loss_covers_no_further_row(project, main):
    write_spec(project, GATE, rows(count=70), ["bot"])
    body = GATE + accepting(against(project))
    write_spec(project, body, None, ["bot"])
    ran = against(project)
    assert (ran.code, [notice["accepted"] for notice in ran.json["notices"] if "accepted" in notice]) == (
        0,
        ["It is intended."],
    )
    write_spec(project, body, rows(count=69), ["bot"])
    assert against(project).notices("blocker") == {"rows-removed"}
    write_spec(project, body, rows(wrong=30, count=70), ["bot"])
    assert against(project).code == 1


def test_a_flaky_row_is_not_blamed_along_with_many_deleted_ones(project, main):
    write_spec(project, f"tolerate: 0.1\n{GATE}", [{"bot": None, "gold": "yes"}, *rows(count=59)], ["bot"])
    assert against(project).notices("blocker") == {"rows-removed"}


@pytest.mark.parametrize(
    "entry", ['"*": "All."', '"rows-removed": "All."', '"no-baseline:x": "No."', '"fallback:right": ""']
)
def test_there_is_no_blanket_switch_and_a_reason_is_needed(project, entry):
    write_spec(project, f"{GATE}\naccept: {{ {entry} }}", rows(), ["bot"])
    assert project.cli("check", "spec.eval").code == 2


def test_a_gated_figure_that_is_gone_blocks_until_it_is_accepted(project, main):
    body = GATE.replace("score right = output == gold\n", "")
    write_spec(project, body, None, ["bot"])
    ran = against(project)
    assert (ran.code, ran.notices("blocker")) == (3, {"figure-removed"})
    write_spec(project, body + accepting(ran), None, ["bot"])
    assert against(project).code == 0


def test_a_gated_target_or_eval_that_is_gone_blocks_but_one_that_a_flag_leaves_out_does_not(project):
    second = "eval second { dataset: data, targets: [other], score s = output == gold, require s >= 0.9 }"
    write_spec(project, GATE, rows(), ["bot", "other"], head=second)
    project.run(None, "--out", "main.jsonl")
    assert against(project, "--eval", "main", "--target", "bot").code == 0
    write_spec(project, GATE, None, ["bot"])
    ran = against(project)
    assert (ran.code, ran.notices("blocker")) == (3, {"target-removed", "eval-removed"})
    write_spec(project, GATE + accepting(ran), None, ["bot"])
    assert against(project).code == 0


def test_a_new_target_is_a_note_except_with_strict(project, main):
    write_spec(project, GATE, None, ["bot", "other"])
    assert against(project).code == 0
    assert against(project, "--strict").notices("blocker") == {"new-figure"}


def test_without_a_key_rows_pair_by_their_inputs(project):
    spec = """
        dataset d { from: "d.jsonl" }
        target t { output: said }
        eval e { dataset: d, targets: [t], score s = output }
    """
    project.write("d.jsonl", jsonl({"question": f"Q{number}", "said": 1} for number in range(20)))
    project.run(spec, "--out", "main.jsonl")
    project.write("d.jsonl", jsonl({"question": f"Q{number}", "said": int(number > 7)} for number in range(19, -1, -1)))
    change = against(project).metrics()["s"]["change"]
    assert (change["n"], change["fell"], change["unmatched"]) == (20, 8, 0)
    compared = project.cli("compare", "main.jsonl", "--json").json["rows"]
    assert [row["before"]["row"]["question"] == row["after"]["row"]["question"] for row in compared] == [True] * 8


def test_variants_pair_by_their_values(project):
    spec = """
        dataset d {{ rows: [{{ id: 1 }}, {{ id: 2 }}] }}
        target t {{ output: len(ask), vary: {{ ask: [{}] }} }}
        eval e {{ dataset: d, targets: [t], score size = output }}
    """
    asks = ['"Answer, in brief!"', '"Answer at great length, please!"']
    project.run(spec.format(", ".join(asks)), "--out", "main.jsonl")
    project.write("spec.eval", spec.format(", ".join(reversed(asks))))
    ran = against(project)
    assert [ran.metrics(target)["size"]["change"]["value"] for target in ("t.ask=#1", "t.ask=#2")] == [0, 0]


def test_a_run_that_failed_its_comparison_does_not_become_the_baseline(project, main):
    write_spec(project, GATE, rows(wrong=40), ["bot"])
    first, second = (project.run(None, "--against", "last") for _ in range(2))
    assert (first.code, second.code, second.json["against"]) == (1, 1, first.json["against"])
    assert project.run(None, "--against", first.json["run"]).code == 0


def test_a_row_file_that_was_cut_is_no_baseline(project, main):
    file = project.folder / "main.jsonl"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:50]))
    ran = against(project)
    assert (ran.code, "50" in ran.err) == (2, True)


def test_out_never_overwrites_the_baseline(project, main):
    before = (project.folder / "main.jsonl").read_bytes()
    assert against(project, "--out", "./main.jsonl").code == 2
    assert (project.folder / "main.jsonl").read_bytes() == before


def test_only_the_very_run_that_it_was_made_against_is_a_runs_earlier_one(project, main):
    before = against(project).json["against"]
    summary = read_row_file(project.folder / "rows.jsonl").summary
    with Database(project.folder / ".evaldsl") as database:
        assert History(database).earlier_of(summary).summary.run == before
    with Database(project.folder / "empty") as database:
        history = History(database)
        assert history.earlier_of(summary, str(project.folder / "main.jsonl")).summary.run == before
        assert history.earlier_of(summary, str(project.folder / "rows.jsonl")) is None
        assert history.earlier_of(summary, str(project.folder / "gone.jsonl")) is None


@pytest.mark.parametrize(("kept", "code"), [(194, 0), (120, 3)])
def test_removed_rows_count_as_wrong_predictions(project, kept, code):
    labelled = [{"bot": label, "gold": label} for label in ["spam", "ham"] * 100]
    body = 'metric f = f1(output, gold, positive: "spam")\nrequire f >= 0.9 and f.change >= -0.1'
    write_spec(project, body, labelled, ["bot"])
    project.run(None, "--baseline", "--out", "main.jsonl")
    write_spec(project, body, labelled[:kept], ["bot"])
    assert against(project).code == code


def test_a_kind_of_check_that_is_gone_blocks(project):
    polite, greets = {"type": "not-contains", "value": "no", "metric": "tone"}, {"type": "contains", "value": "Hi"}
    body = "score ok = expect(output, checks)\nrequire no_regression()"
    write_spec(project, body, [{"bot": "Hi", "checks": [greets, polite]}] * 40, ["bot"])
    project.run(None, "--baseline", "--out", "main.jsonl")
    assert against(project).code == 0
    write_spec(project, body, [{"bot": "Hi", "checks": [greets]}] * 40, ["bot"])
    assert against(project).notices("blocker") == {"figure-removed"}


def test_accepting_a_relabelling_covers_no_fall(project, main):
    def relabelled(wrong):
        return [{"bot": "no" if number < wrong else "ok", "gold": "ok"} for number in range(100)]

    write_spec(project, GATE, relabelled(0), ["bot"])
    body = GATE + accepting(against(project))
    write_spec(project, body, None, ["bot"])
    assert against(project).code == 0
    write_spec(project, body, relabelled(30), ["bot"])
    ran = against(project)
    assert (ran.code, "now lower by 0.300 than that run reported" in ran.out) == (3, True)


def test_accepting_one_lost_comparison_covers_no_other(project):
    def write(field, more=""):
        body = f"score s = output.{field} == gold\nrequire no_regression(){more}"
        write_spec(project, body, [{"bot": {field: "yes"}, "gold": "yes"}] * 40, ["bot"])

    write("first")
    project.run(None, "--baseline", "--out", "main.jsonl")
    write("second")
    accepted = accepting(against(project))
    write("second", accepted)
    assert against(project).code == 0
    write("third", accepted)
    assert against(project).notices("blocker") == {"not-compared"}


def test_each_score_is_blamed_for_its_own_missing_field(project):
    def write(one, two):
        body = f"let own = {one}\nscore s = own == gold\nscore t = {two} == gold\nscore u = gold == output.kept"
        outputs = dict.fromkeys(["kept", *re.findall(r"output\.(\w+)", one)[:1], two.removeprefix("output.")], "yes")
        write_spec(project, f"{body}\nrequire no_regression()", [{"bot": outputs, "gold": "yes"}] * 40, ["bot"])

    write("output.a", "output.b")
    project.run(None, "--baseline", "--out", "main.jsonl")
    write("output.c", "output.d")
    [result] = against(project).json["evals"].values()
    assert result["unreadable"] == {"s": "output.c", "t": "output.d"}
    write("fallback(output.c, output.a)", "output.b")
    assert against(project).code == 0


@pytest.mark.parametrize(
    ("after", "blockers"),
    [
        ("metric errors = count(output.problem != none)", {"not-compared"}),
        ("metric errors = count(output.error != none)\nscore safe = output.problem == none", set()),
    ],
)
def test_a_field_that_the_earlier_outputs_lack_shows_no_change(project, after, blockers):
    def write(body, *fields):
        rows = [{"bot": {"text": "hi"} | dict.fromkeys(fields, None if n % 5 else "retry")} for n in range(60)]
        write_spec(project, f"{body}\nrequire no_regression()", rows, ["bot"])

    write("metric errors = count(output.error != none)", "error")
    project.run(None, "--baseline", "--out", "main.jsonl")
    write(after, "error", "problem")
    ran = against(project)
    assert (ran.code, ran.notices("blocker")) == (3 if blockers else 0, blockers)
    assert not any(figure["change"] and figure["change"]["value"] for figure in ran.metrics().values())


@pytest.mark.parametrize("figure", ["mean(status != 200)", "count(status != 200) / count()"])
def test_rows_that_a_rate_now_skips_are_gaps_however_it_is_written(project, figure):
    body = f"metric m = {figure}\nrequire m <= 0.05"
    write_spec(project, body, [{"bot": "hi", "status": 200}] * 60, ["bot"])
    project.run(None, "--out", "main.jsonl")
    write_spec(project, body, [{"bot": "hi", "status": 200 if n % 3 else None} for n in range(60)], ["bot"])
    assert against(project).notices("blocker") == {"rows-skipped"}


def test_the_last_line_gives_a_change_that_is_not_tested(project):
    write_spec(project, "metric most = max(len(output))", [{"old": "a", "new": "abcd"}] * 3, ["old", "new"])
    assert "most is higher by 3 (not tested)" in project.cli("run", "spec.eval").said


def test_a_new_positive_label_hides_no_fall(project):
    def write(label, missed):
        golds = [label, "ham"] * 50
        labelled = [{"bot": "ham" if number < missed else gold, "gold": gold} for number, gold in enumerate(golds)]
        write_spec(
            project, f'metric f = f1(output, gold, positive: "{label}"), require no_regression()', labelled, ["bot"]
        )

    write("spam", 0)
    project.run(None, "--baseline", "--out", "main.jsonl")
    write("junk", 50)
    ran = against(project)
    assert (ran.notices("blocker"), "now lower by 0.333 than" in ran.out) == ({"rescored-worse"}, True)


def test_a_target_that_replaces_others_can_be_accepted(project):
    body = "score s = output == 1\nrequire no_regression()"
    write_spec(project, body, [{"a": 1, "b": 1, "c": 1}] * 40, ["a", "b"])
    project.run(None, "--baseline", "--out", "main.jsonl")
    write_spec(project, body, None, ["c"])
    ran = against(project)
    assert (ran.code, ran.notices("blocker")) == (3, {"target-removed", "not-compared"})
    write_spec(project, body + accepting(ran), None, ["c"])
    assert against(project).code == 0


def test_accepting_a_comparison_without_pairs_covers_one_earlier_run(project):
    def write(first_id, more=""):
        rows = [{"id": first_id + number, "bot": 1} for number in range(40)]
        write_spec(project, f"score s = output == 1\nrequire no_regression(){more}", rows, ["bot"])

    write(100)
    project.run(None, "--baseline", "--out", "main.jsonl")
    write(200)
    accepted = accepting(against(project))
    write(200, accepted)
    assert against(project).code == 0
    project.run(None, "--baseline", "--out", "main.jsonl")
    write(300, accepted)
    assert "untested" in against(project).notices("blocker")
