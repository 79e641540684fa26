import pytest

from tests.support.results import judged, paired, write_spec

JUDGED = "judge: grader\nscore s = sound(output)\nscore brief = len(output) < 9\ntolerate: 0.5"


def run_as(project, name, outputs, head):
    rows = [{"id": key, "question": f"What of {key}?", "bot": it} for key, it in outputs.items()]
    write_spec(project, JUDGED, rows, ["bot"], head=head)
    return project.run(None, "--name", name, "--out", f"{name}.jsonl")


@pytest.fixture
def two_runs(project, provider):
    run_as(
        project, "a", {"up": "BAD1", "same": "GOOD", "down": "GOOD2", "lost": "GOOD", "gone": "BAD"}, judged(provider)
    )
    later = {"added": "BAD", "up": "GOOD1", "lost": "BROKEN", "down": "BAD2", "same": "GOOD"}
    run_as(project, "b", later, judged(provider))


@pytest.mark.parametrize("runs", [["a", "b"], ["a"], ["a.jsonl", "b.jsonl", "--store", "nowhere"]])
def test_the_rows_that_changed_come_worst_first(project, two_runs, runs):
    ran = project.cli("compare", *runs, "--json")
    moves = [(it["after"]["key"], it["before"]["output"], it["moves"]) for it in ran.json["rows"]]
    assert moves == [("lost", "GOOD", {"s": "status"}), ("down", "GOOD2", {"s": "fell"}), ("up", "BAD1", {"s": "rose"})]
    change = ran.metrics()["s"]["change"]
    assert (ran.code, change["n"], change["rose"], change["fell"], change["unmatched"]) == (0, 3, 1, 1, 2)
    assert ran.json["against"] == ran.json["before"]["run"]


def test_a_changed_row_has_both_outputs_and_both_reasons(project, two_runs):
    said = project.cli("compare", "a", "b").said
    assert "metric before after change 95% interval p" in said
    assert (
        "row down question: What of down? output before: GOOD2 output after: BAD2 "
        "s: yes (1) -> no (0) before: It reads GOOD2. after: It reads BAD2."
    ) in said
    assert "s: 0 rows unscored before and 1 after; the change is of the 3 scored in both" in said


def test_narrowing(project, two_runs):
    assert "These are 1 of 3 changed rows" in project.cli("compare", "a", "b", "--limit", "1").out
    ran = project.cli("compare", "a", "b", "--score", "brief", "--json")
    assert (list(ran.metrics()), ran.json["rows"]) == (["brief"], [])


def test_it_agrees_with_run_against(project):
    body = "repeats: 2\nscore ok = output == 1\nmetric m = mean(ok) / count() by number(id) > 9"
    for column, flags in (("old", ["--name", "a"]), ("new", ["--against", "a"])):
        write_spec(project, body, [row | {"bot": row[column]} for row in paired(5, 9, 2, 4)], ["bot"])
        ran = project.run(None, *flags)
    assert project.cli("compare", "a", "last", "--json").metrics() == ran.metrics()


def test_changes_from_a_baseline_give_way(project):
    write_spec(project, "score ok = output == 1", paired(rose=9), ["old", "new"])
    project.run()
    assert project.cli("compare", "last", "last", "--json").metrics()["ok"]["change"]["value"] == 0


def test_lone_targets_pair_whatever_their_names(project):
    for name in ("old", "new"):
        write_spec(project, "score ok = output == 1", paired(both=2, rose=9), [name])
        project.run(None, "--name", name)
    said = project.cli("compare", "old", "new").said
    assert "`new` is paired with `old`" in said
    assert "ok is higher by 0.818" in said
    assert said.count("ok: false -> true") == 9


def test_a_changed_rubric_is_named_and_its_rows_are_not_listed(project, provider):
    run_as(project, "a", {"1": "GOOD"}, judged(provider))
    run_as(project, "b", {"1": "BAD"}, judged(provider, "Is it apt?"))
    ran = project.cli("compare", "a", "b", "--json")
    assert (ran.metrics()["s"]["change"], ran.json["rows"]) == (None, [])
    assert "the rubric `sound` changed" in project.cli("compare", "a", "b").said


def test_no_code_of_the_users_is_run(project):
    project.write("own.py", "def top(x):\n    return max(x)")
    write_spec(project, "metric m = top(new)", paired(rose=3), head='function top { python: "own.py:top" }')
    project.run()
    project.write("own.py", "raise SystemExit")
    ran = project.cli("compare", "last", "last")
    assert (ran.code, "`own.py:top` is not run for stored runs" in ran.said) == (0, True)


def test_runs_with_nothing_in_common_are_refused(project):
    write_spec(project, "score ok = output == 1", paired(both=2), ["old"])
    project.run(None, "--name", "a")
    spec = (project.folder / "spec.eval").read_text().replace("eval main", "eval other")
    project.run(spec)
    assert "`other` is paired with `main` of run" in project.cli("compare", "a").said
    project.run(spec.replace("score ok", "score fine") + "eval third { dataset: data, score s = old }")
    ran = project.cli("compare", "a")
    assert (ran.code, "no eval and target in common" in ran.err) == (2, True)
