"""`rank` orders the targets, and says which may be the best."""

import json
import random
import re

import pytest

import evaldsl


def write(project, columns, costs=None, statements="rank: right", fields=""):
    """A recorded target for each column."""
    rows = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
    project.write("d.jsonl", "".join(json.dumps(row | {"id": key}) + "\n" for key, row in enumerate(rows)))
    priced = {name: f", cost: {cost}" for name, cost in (costs or {}).items()}
    targets = "".join(f"target {name} {{ output: row.{name}{priced.get(name, '')} }}\n" for name in columns)
    head = f'dataset d {{ from: "d.jsonl", key: id }}\n{targets}eval e {{\ndataset: d, targets: [{", ".join(columns)}]'
    return project.write("spec.eval", f"{head}\n{fields}\n{statements}\nscore right = output == 1\n}}")


def ones(count, of=100):
    return [1] * count + [0] * (of - count)


def result(project):
    return project.run().json["evals"]["e"]


def test_the_ranking_is_paired_and_the_advice_is_the_cheapest(project):
    # The intervals of `poor` and `best` overlap, but `best` wins every row on which they differ.
    write(project, {"poor": ones(68), "best": ones(80), "near": ones(78)}, {"poor": 0.001, "best": 0.03, "near": 0.01})
    found = result(project)
    assert [(entry["target"], entry["value"], entry["may_be_best"]) for entry in found["ranking"]] == [
        ("best", 0.8, True),
        ("near", 0.78, True),
        ("poor", 0.68, False),
    ]
    low, high = (found["targets"]["best"]["metrics"]["right"][end] for end in ("low", "high"))
    assert found["ranking"][0] == {
        "target": "best",
        "value": 0.8,
        "low": low,
        "high": high,
        "n": 100,
        "may_be_best": True,
        "cost": pytest.approx(0.03),
        "latency": None,
    }
    assert found["advice"].startswith(
        "`near` is the cheapest of the 2 targets that are not clearly worse than the best"
    )
    assert "may be up to 0.058 worse than that of `best`" in found["advice"]


def test_an_unknown_cost_is_named_and_hides_no_known_one(project):
    write(project, dict.fromkeys(("dear", "cheap", "unknown"), ones(50)), {"dear": 0.1, "cheap": 0.001})
    advice = result(project)["advice"]
    assert advice.startswith("`cheap` is the cheapest")
    assert advice.endswith("the cost of `unknown` is unknown")


def test_the_set_allows_for_the_number_of_targets(project):
    pair = {"best": ones(80), "other": ones(74)}  # p is 0.031
    write(project, pair)
    assert [entry["may_be_best"] for entry in result(project)["ranking"]] == [True, False]
    write(project, pair | {f"poor{number}": ones(number) for number in range(8)})
    assert [entry["may_be_best"] for entry in result(project)["ranking"][:3]] == [True, True, False]


def test_the_set_holds_each_of_equal_targets_95_times_in_100(project):
    kept = []
    for seed in range(25):
        draw = random.Random(seed)
        path = write(project, {f"t{number}": draw.choices([0, 1], k=60) for number in range(6)})
        kept += [entry.may_be_best for entry in evaldsl.run(path).evals["e"].ranking]
    assert sum(kept) / len(kept) >= 0.95


def test_lower_may_be_better(project):
    write(project, {"a": ones(80), "b": ones(20)}, fields="lower_is_better: [right]")
    assert result(project)["advice"] == "`b` is the best: every other target is clearly worse in `right`"


def test_a_target_that_fails_a_requirement_is_not_advised(project):
    statements = "rank: right\nrequire right >= 0.8"
    write(project, {"dear": ones(80), "cheap": ones(79)}, {"dear": 0.1, "cheap": 0.01}, statements)
    assert result(project)["advice"] == "`dear` is the best target that meets the requirements"


def test_a_target_that_is_scored_only_on_easy_rows_rules_out_nobody(project):
    write(project, {"steady": ones(30), "picky": [1] * 50 + [None] * 50})
    found = result(project)
    assert [entry["may_be_best"] for entry in found["ranking"]] == [True, True]
    assert found["advice"] == "no target can be recommended, because `right` is not fully scored for `picky`"


def test_the_table_shows_the_values_that_were_ranked(project):
    path = write(project, {"whole": ones(60), "partial": ones(50, of=60) + [None] * 40}, fields="tolerate: 0.5")
    said = project.cli("run", path, "--out", "r.md").said
    assert re.search(r"whole 1.000 .* 60 shared; 100 scored .* partial 0.833 .* 60 of 100 scored", said)
    assert "right whole 0.600" in said
    assert re.search(r"`whole` \| 1.000 .* 60 shared; 100 scored", (project.folder / "r.md").read_text())


def test_a_metric_that_is_no_mean_ranks_too(project):
    write(project, {"a": list(range(100)), "b": list(range(50, 150))}, None, "rank: m\nmetric m = median(output)")
    assert [(entry["target"], entry["may_be_best"]) for entry in result(project)["ranking"]] == [
        ("b", True),
        ("a", False),
    ]


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("rank: rigth", "did you mean `right`?"),
        ("rank: [right]", "`rank` names one score or metric"),
        ("rank: m\nmetric m = max(output)", "because its change has no interval"),
        ("rank: s\nscore s = output > baseline.output", "the baseline has no value for `s`"),
    ],
)
def test_what_cannot_rank_is_refused(project, statements, message):
    ran = project.cli("check", write(project, {"a": [1], "b": [0]}, None, statements))
    assert (ran.code, message in ran.said) == (2, True), ran.said


VARIED = """
    dataset d { from: "d.csv", key: id }
    target t { output: id < k + bonus, cost: k / 1000, vary: { k: [20, 40, 80], bonus: [0, 2] } }
    eval e { dataset: d, targets: [t], score right = output, rank: right }
"""


@pytest.fixture
def varied(project):
    project.write("d.csv", "id\n" + "\n".join(map(str, range(100))))
    return project.write("spec.eval", VARIED)


def test_each_varied_name_has_its_average_effect(project, varied):
    effects = {(effect["name"], effect["label"]): effect["change"] for effect in result(project)["effects"]}
    assert {name: change["value"] for name, change in effects.items()} == pytest.approx(
        {("k", "20"): -0.8 / 3, ("k", "40"): -0.2 / 3, ("k", "80"): 1 / 3, ("bonus", "0"): -0.01, ("bonus", "2"): 0.01}
    )
    assert effects["k", "80"]["low"] > 0


def test_reports_lead_with_one_table_and_leave_out_the_pairs(project, varied):
    ran = project.cli("run", varied, "--out", "r.md")
    assert ran.said.startswith("e: 100 rows Ranked by right, higher is better target value 95% interval cost per row")
    assert "against" not in ran.said
    assert ran.said.count("Advice:") == 1
    markdown = (project.folder / "r.md").read_text()
    assert markdown.index("| `t.k=80,bonus=2` | 0.820 |") < markdown.index("<details>")
    assert "Ranked" not in project.cli("show", "last", "--target", "t.k=20,bonus=0").said
