"""Each aggregate, from the spec's text to `--json`."""

import random
import statistics

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sklearn

from tests.support.project import Project
from tests.support.results import judged, paired, requirements, write_spec

_random = random.Random(4)
X = [_random.randint(1, 5) for _ in range(60)]
Y = [min(5, max(1, x + _random.choice([-1, 0, 0, 1]))) for x in X]
TOPICS = [("billing", "refunds", "shipping")[i % 3] for i in range(60)]
SAID, TRUE = [x >= 3 for x in X], [y >= 3 for y in Y]
ROWS = [{"x": x, "y": y, "topic": topic} for x, y, topic in zip(X, Y, TOPICS, strict=True)]

EXPECTED = {
    "mean(x)": statistics.mean(X),
    "median(x)": statistics.median(X),
    "percentile(x * y, 80)": np.percentile(np.multiply(X, Y), 80),
    "sum(x)": sum(X),
    "min(x)": min(X),
    "max(x)": max(X),
    "stdev(x)": statistics.stdev(X),
    "count()": 60,
    "count(x > 3)": sum(x > 3 for x in X),
    "precision(x >= 3, y >= 3)": sklearn.precision_score(TRUE, SAID),
    "recall(x >= 3, y >= 3)": sklearn.recall_score(TRUE, SAID),
    "f1(x >= 3, y >= 3)": sklearn.f1_score(TRUE, SAID),
    "f1(x, y, positive: 2)": sklearn.f1_score(Y, X, labels=[2], average="macro"),
    'f1(x, y, average: "macro")': sklearn.f1_score(Y, X, average="macro"),
    "auc(x, y >= 3)": sklearn.roc_auc_score(TRUE, X),
    "kappa(x, y)": sklearn.cohen_kappa_score(X, Y),
    'kappa(x, y, weights: "quadratic")': sklearn.cohen_kappa_score(X, Y, weights="quadratic"),
    "pearson(x, y)": stats.pearsonr(X, Y)[0],
    "spearman(x, y)": stats.spearmanr(X, Y)[0],
    "kendall(x, y)": stats.kendalltau(X, Y)[0],
    "alpha([x, x, x])": 1,
    "(mean(x) + mean(y)) / 2": statistics.mean(X + Y),
    "100 * (1 - mean(x > 3))": 100 * statistics.mean(x <= 3 for x in X),
    "-m0 + 1": 1 - statistics.mean(X),
    'mean(x) where topic == "refunds"': statistics.mean(X[1::3]),
    'count() where topic == "none of them"': 0,
}


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("figures"))
    write_spec(project, "\n".join(f"metric m{i} = {text}" for i, text in enumerate(EXPECTED)), ROWS)
    ran = project.run()
    return dict(zip(EXPECTED, ran.metrics().values(), strict=True)), project


@pytest.mark.parametrize("text", EXPECTED)
def test_an_aggregate_has_its_value_inside_its_interval(measured, text):
    figure = measured[0][text]
    assert figure["value"] == pytest.approx(EXPECTED[text])
    if text.startswith(("sum", "min", "max", "count")):
        assert figure["low"] is figure["high"] is None
    else:
        assert figure["low"] <= figure["value"] <= figure["high"]


def test_every_aggregate_can_be_compared_from_a_row_file(measured):
    changes = [
        figure["change"] for figure in measured[1].cli("compare", "rows.jsonl", "last", "--json").metrics().values()
    ]
    assert [change["value"] for change in changes] == [0] * len(EXPECTED)


def test_slices_stand_beside_the_whole(project):
    write_spec(project, "metric a = mean(x) by topic where y > 1\nmetric b = count() by [topic, x > 3]", ROWS)
    a, b = project.run().metrics().values()
    kept = [row for row in ROWS if row["y"] > 1]
    assert (a["n"], a["skipped"]) == (len(kept), 0)
    means = {topic: statistics.mean(row["x"] for row in kept if row["topic"] == topic) for topic in TOPICS}
    assert {name: part["value"] for name, part in a["by"].items()} == pytest.approx(means)
    assert b["by"]["billing / true"]["value"] == sum(x > 3 for x in X[::3])


def test_strength_ranks_names(project):
    rows = [{"a": "ann", "b": "bob", "won": won} for won in (1, 1, 1, 0)]
    write_spec(project, "metric rank = strength(won, a, b)", rows)
    by = project.run().metrics()["rank"]["by"]
    assert by["ann"]["value"] - by["bob"]["value"] == pytest.approx(np.log(3))


def test_clusters_widen_the_interval(project):
    rows = [{"doc": i // 10, "ok": i // 10 % 2 == 0} for i in range(100)]
    write_spec(project, "score s = ok", rows)
    alone = project.run().metrics()["s"]
    write_spec(project, "score s = ok", dataset=', cluster: "doc"')
    ran = project.run()
    assert ran.metrics()["s"]["high"] == pytest.approx(stats.binomtest(5, 10).proportion_ci(method="wilson").high)
    assert alone["high"] < 0.6
    assert "only 10 clusters" in ran.said


def test_holm_adjusts_across_the_targets(project):
    rows = [{"old": 0, "a": int(i < 6), "b": int(i < 6), "c": int(i < 12)} for i in range(40)]
    write_spec(project, "score ok = output == 1", rows, ["old", "a", "b", "c"])
    ran = project.run()
    a, c = (ran.metrics(name)["ok"]["change"] for name in "ac")
    assert (a["p"], a["p_adjusted"], a["direction"]) == (pytest.approx(2 / 2**6), pytest.approx(4 / 2**6), None)
    assert (c["p_adjusted"], c["direction"]) == (pytest.approx(6 / 2**12), "higher")
    assert ran.metrics("old")["ok"]["change"] is None


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_as_a_metric(project, kind):
    project.write("own.py", f"{kind} gap(a, b, scale=1):\n    return scale * (sum(a) - sum(b)) / len(a)")
    head = 'function gap { python: "own.py:gap" }'
    write_spec(project, "metric m = gap(output, y, scale: 10)", ROWS, ["y", "x"], head=head)
    figure = project.run().metrics()["m"]
    assert figure["value"] == figure["change"]["value"] == pytest.approx(10 * (sum(X) - sum(Y)) / 60)
    assert figure["low"] < figure["value"] < figure["high"]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_that_raises_gives_no_figure(project, kind):
    project.write("own.py", f"{kind} gap(a):\n    raise KeyError('lost')")
    write_spec(project, "metric m = gap(x)\nrequire m > 0", ROWS, head='function gap { python: "own.py:gap" }')
    ran = project.run()
    assert (ran.code, ran.metrics()["m"]["value"]) == (3, None)
    assert "raised KeyError" in requirements(ran)[0]["reason"]


def test_a_judge_that_fails_on_the_bad_answers_passes_nothing(project, provider):
    rows = [{"bot": f"GOOD{i}" if i < 4 else f"BROKEN{i}"} for i in range(10)]
    write_spec(
        project, "judge: grader\nscore s = sound(output)\nrequire s >= 0.9", rows, ["bot"], head=judged(provider)
    )
    ran = project.run()
    assert (ran.code, requirements(ran)[0]["passed"]) == (3, None)
    assert (ran.metrics()["s"]["n"], ran.metrics()["s"]["unscored"]) == (4, 6)
    assert any("1.000" in line and "4 of 10 scored" in line for line in project.cli("show").out.splitlines())


def test_when_every_call_fails_there_is_no_value(project, provider):
    write_spec(project, "judge: grader\nscore s = sound(output)", [{"bot": "BROKEN"}], ["bot"], head=judged(provider))
    ran = project.run()
    assert (ran.code, ran.metrics()["s"]["value"]) == (3, None)


def test_a_dataset_without_rows_is_a_mistake(project):
    write_spec(project, "score s = x", [])
    assert project.run().code == 2


def test_zero_is_a_real_threshold_and_a_real_weight(project):
    write_spec(project, "metric m = 0 * mean(x) + mean(y)\nrequire m > 0", [{"x": 5, "y": 0}] * 3)
    ran = project.run()
    assert (ran.code, ran.metrics()["m"]["value"]) == (1, 0)


def test_repeats_add_no_rows(project):
    write_spec(project, "repeats: 20\nscore ok = output == 1", paired(both=7, neither=3), ["new"])
    figure = project.run().metrics()["ok"]
    assert (figure["n"], figure["low"], figure["high"]) == pytest.approx((10, 0.3968, 0.8922), abs=0.0001)


def test_blank_labels_are_skipped(project):
    rows = [{"human": ("Pass", "Pass", "Fail")[i % 3] if i < 60 else ""} for i in range(800)]
    project.write("labels.csv", "n,human\n" + "".join(f"{i},{row['human']}\n" for i, row in enumerate(rows)))
    ran = project.run('dataset d { from: "labels.csv" }\neval e { dataset: d, metric m = mean(human) }')
    figure = ran.metrics()["m"]
    assert (ran.code, figure["value"], figure["n"], figure["skipped"]) == (0, pytest.approx(2 / 3), 60, 740)


FLAKY = """
from collections import Counter
tries = Counter()
def bot(id):
    tries[id] += 1
    if id == "1" and tries[id] % 3:
        raise OSError("down")
    return id != "2"
"""
REPEATED = """
dataset data {{ rows: [{{ id: "1" }}, {{ id: "2" }}, {{ id: "3" }}, {{ id: "4" }}], key: "id" }}
target bot {{ python: "app.py:bot", concurrency: 1 }}
eval main {{
  dataset: data, targets: [bot], repeats: 3, tolerate: {tolerate}
  score ok = output == true
  metric any = pass_any(ok, {k})
}}
"""


def test_a_row_with_unscored_repeats_is_unscored_everywhere(project):
    project.write("app.py", FLAKY)
    ran = project.run(REPEATED.format(tolerate=0.2, k=3))  # 2 of 12 tries, but 1 of 4 rows
    figure = ran.metrics()["any"]
    assert (ran.code, figure["value"], figure["n"], figure["unscored"]) == (3, pytest.approx(2 / 3), 3, 1)
    said = project.cli("show").said
    assert "`ok` has 3 of 4 scored" in said
    assert "ok: row 1 (2 repeats): " in said
    assert project.run(REPEATED.format(tolerate=0.25, k=3)).code == 0


def test_k_above_the_repeats_is_a_mistake(project):
    project.write("app.py", FLAKY)
    ran = project.run(REPEATED.format(tolerate=0, k=4))
    assert (ran.code, "only 3 repeats" in ran.err) == (2, True)


def test_tolerate_is_a_share_of_the_rows_that_apply(project):
    rows = [{"x": "1"}, {"x": "oops"}] + [{"x": None}] * 98
    write_spec(project, "tolerate: 0.1\nscore s = number(x)", rows)
    assert project.run().code == 3
    write_spec(project, "tolerate: 0.5\nscore s = number(x)")
    assert project.run().code == 0


def test_a_failure_outside_where_is_no_part_of_a_metric(project):
    write_spec(project, 'metric m = mean(x) where x != "oops"', [{"x": "1"}, {"x": "oops"}, {"x": "3"}])
    ran = project.run()
    assert (ran.code, ran.metrics()["m"]["value"], ran.metrics()["m"]["unscored"]) == (0, 2, 0)


def test_a_slice_that_cannot_be_named_leaves_the_run_incomplete(project):
    write_spec(project, "metric m = count() by 1 / x", [{"x": 1}, {"x": 0}])
    assert project.run().code == 3
    assert "the `by` of `m` failed on 1 of 2 rows" in project.cli("show").said


@pytest.mark.parametrize("formula", ["mean(output) / 0", "mean(output) + 1 / 0"])
def test_a_metric_that_divides_by_zero_is_undefined_in_the_page_too(project, formula):
    write_spec(project, f"metric m = {formula}", [{"old": 1, "new": 0}, {"old": 0, "new": 1}], ["old", "new"])
    ran = project.run(None, "--out", "page.html")
    assert (ran.code, ran.metrics("new")["m"]["note"]) == (0, "the metric divides by zero")
    assert "the metric divides by zero" in (project.folder / "page.html").read_text()
