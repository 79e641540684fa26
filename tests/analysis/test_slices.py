"""Which slices are named as worse."""

from evaldsl.analysis.slices import worse_slices
from evaldsl.records.summary import Summary
from tests.support.reports import jsonl

SPEC = """
    dataset d { from: "d.jsonl" }
    target old { output: a }
    target new { output: b }
    eval e { dataset: d, targets: [old, new], score s = output == 1, metric m = mean(s) by topic, MORE }
"""


def run(project, more="tolerate: 0"):
    """Six rows that all fall have a p of 0.03, which ten slices explain; twelve have 0.0005."""
    groups = [
        ("large", 12, 1, 0),
        ("small", 6, 1, 0),
        ("better", 18, 0, 1),
        *((f"t{number}", 2, 1, 1) for number in range(7)),
    ]
    rows = [{"topic": name, "n": n, "a": a, "b": b} for name, size, a, b in groups for n in range(size)]
    project.write("d.jsonl", jsonl(rows))
    result = Summary.model_validate(project.run(SPEC.replace("MORE", more)).json).evals["e"]
    return [(worse.name, worse.is_clear) for worse in worse_slices(result, result.targets["new"])]


def test_a_fall_is_clear_only_beyond_what_the_number_of_slices_explains(project):
    assert run(project) == [("large", True), ("small", False)]


def test_a_rise_is_worse_where_lower_is_better(project):
    assert run(project, "lower_is_better: [s]") == [("better", True)]


def test_the_closing_line_names_a_slice_that_the_whole_hides(project):
    run(project)
    said = project.cli("run", "spec.eval").said
    assert 'new against old: no clear change; in the slice "large", m is lower by 1.000' in said
    assert 'slice "small"' not in said


def test_a_list_gives_a_slice_for_each_item(project):
    ran = project.run("""
        dataset d { key: id, rows: [
          { id: 1, ok: true, tags: ["safety"] },
          { id: 2, ok: false, tags: ["safety", "dose"] },
          { id: 3, ok: false, tags: ["dose", "Safety", "safety"] },
          { id: 4, ok: true, tags: [] } ] }
        eval e { dataset: d, score good = ok, metric share = mean(good) by tags }
    """)
    share = ran.metrics()["share"]
    found = {name: (part["n"], round(part["value"], 3)) for name, part in share["by"].items()}
    assert found == {"dose": (2, 0), "Safety": (3, 0.333), "(none)": (1, 1)}
    assert (share["n"], share["note"]) == (4, None)


def test_spellings_of_one_value_are_one_slice(project):
    project.write("d.csv", "topic,ok\nCafé,1\nCafé,1\nCafe\u0301,0\nFines,1\n fines ,0\nｆｉｎｅｓ,0\n")
    ran = project.run("""
        dataset d { from: "d.csv" }
        eval e { dataset: d, score good = ok == 1, metric share = mean(good) by topic, require share["fines"] >= 0.9 }
    """)
    assert {name: part["n"] for name, part in ran.metrics()["share"]["by"].items()} == {"Café": 3, "Fines": 3}
    assert ran.code == 1
