"""`--until-decided` in whole runs. benchmarks/deciding.py measures its error rates over many seeds."""

import json
import random

import pytest

ROWS = 600


def write(project, rates, statements, dataset="", rows=ROWS, cells=lambda key: {}, target="output: row.{name}"):
    draw = random.Random(1)
    records = ({"id": key, **{name: int(draw.random() < rate) for name, rate in rates.items()}} for key in range(rows))
    project.write("d.jsonl", "".join(json.dumps(record | cells(record["id"])) + "\n" for record in records))
    targets = "".join(f"target {name} {{ {target.format(name=name)} }}\n" for name in rates)
    head = f'dataset d {{ from: "d.jsonl", key: id\n{dataset} }}\n{targets}'
    body = f"dataset: d, targets: [{', '.join(rates)}]\nscore right = output == 1\n{statements}"
    return project.write("spec.eval", f"{head}eval e {{\n{body}\n}}")


def decide(project, *flags):
    ran = project.run(None, "--until-decided", *flags)
    return ran, {name: target["rows"] for name, target in ran.json["evals"]["e"]["targets"].items()}


@pytest.mark.parametrize(
    ("requirement", "code"),
    [
        ("right.change.low > 0", 0),
        ("right.change > 0 and right.change.p < 0.05", 0),
        ("0.5 <= right for new", 0),
        ("right.low > 0.5", 1),
        ("right.change.low > 0.9", 1),
        ("right.change.high < 0 and right.n >= 500 for new", 1),
        ("no_regression\nhigher_is_better: [right]", 0),
        ("no_regression", 3),
        ("no_regression\nlower_is_better: [right]", 1),
        ("percent.change.low > 10\nmetric percent = 100 * mean(right)", 0),
    ],
)
def test_it_stops_early_with_the_exit_code_of_a_full_run(project, requirement, code):
    write(project, {"old": 0.25, "new": 0.8}, f"require {requirement}")
    ran, rows = decide(project)
    assert (ran.code, project.run().code) == (code, code)
    assert rows["old"] == rows["new"] < 120
    figure = ran.metrics()["right"]
    assert figure["method"] == figure["change"]["method"] == "betting"
    assert figure["low"] < 0.8 < figure["high"]


def test_it_says_what_it_used_and_a_count_of_rows_is_waited_for(project):
    path = write(project, {"old": 0.2, "new": 0.9}, "require right.change.low > 0 and right.n >= 60")
    said = project.cli("run", path, "--until-decided", "--seed", 3, "--out", "r.md").said
    assert "The run used 60 of 600 rows (seed 3)" in said
    assert "No row was unscored, but up to 6% of the rows that were not run might have been" in said
    assert "warning" not in said
    assert "used 60 of 600 rows" in (project.folder / "r.md").read_text()


def test_a_common_failure_is_seen_before_any_stop(project):
    write(project, {"new": 1}, "require right > 0.2", cells=lambda key: {"new": None} if key % 5 == 0 else {})
    assert [decide(project, "--seed", seed)[0].code for seed in range(8)] == [3] * 8


def test_a_close_comparison_gets_the_usual_test_at_the_last_row(project):
    write(project, {"old": 0.5, "new": 0.5}, "require right.change.low > 0")
    (ran, rows), full = decide(project), project.run().metrics()["right"]["change"]
    change = ran.metrics()["right"]["change"]
    assert (ran.code, rows["new"], change["method"], change["value"]) == (1, ROWS, "mcnemar", full["value"])
    assert change["high"] - change["low"] == pytest.approx((full["high"] - full["low"]) * 2.2414 / 1.96, rel=1e-3)


def test_the_result_depends_on_the_seed_alone_and_few_calls_go_past_it(project):
    project.write(
        "app.py",
        """
        import asyncio, random
        async def answer(cell):
            await asyncio.sleep(random.random() / 200)
            return cell
        """,
    )
    target = 'python: "app.py:answer", args: {{ cell: row.{name} }}'
    write(project, {"old": 0.3, "new": 0.7}, "require right.change.low > 0", target=target)
    seen = []
    for flags in (["--concurrency", 1], ["--concurrency", 200], ["--seed", 5]):
        ran, rows = decide(project, *flags)
        seen.append(([(record["key"], record["target"]) for record in project.rows()], ran.metrics()))
        made = 2 * ROWS - ran.json["evals"]["e"]["until_decided"]["calls_saved"]
        assert 2 * rows["new"] < made <= 2 * (rows["new"] + max(8, rows["new"] // 8))
    assert seen[0] == seen[1] != seen[2]


@pytest.mark.parametrize("statement", ["rank: right", "require right.change.low > 0"])
def test_calls_for_rows_that_were_not_used_are_not_saved(project, statement):
    project.write(
        "app.py",
        """
        def answer(cell):
            with open(__file__ + ".log", "a") as log:
                log.write("x")
            return cell
        """,
    )
    target = 'python: "app.py:answer", args: {{ cell: row.{name} }}, cost: 0.01'
    write(project, {"poor": 0.3, "good": 0.9, "twin": 0.9}, statement, target=target)
    ran, rows = decide(project)
    made = len((project.folder / "app.py.log").read_text())
    assert made > sum(rows.values())
    saved = 3 * ROWS - made
    stop = ran.json["evals"]["e"]["until_decided"]
    assert (stop["calls_saved"], stop["cost_saved"]) == (saved, pytest.approx(0.01 * saved))
    assert f"saved about {saved:,} calls ({100 * saved // (3 * ROWS)}%)" in project.cli("show", "last").said


def test_a_sorted_file_does_not_mislead_it(project):
    easy_first = lambda key: {"new": int(key < 200)}  # noqa: E731
    write(project, {"new": 1}, "require right >= 0.7", cells=easy_first)
    assert decide(project)[0].code == 1


def test_whole_clusters_are_taken_and_count_as_one(project):
    def cells(key):
        return {"group": key // 10, "old": key // 10 % 4 == 0 and 1, "new": 1}

    write(project, {"old": 0, "new": 0}, "require right.change.low > 0", "cluster: group", cells=cells)
    _, rows = decide(project)
    assert rows["new"] == 10 * len({row["cluster"] for row in project.rows()})
    assert 80 <= rows["new"] < ROWS


def test_a_beaten_target_is_called_no_more(project):
    write(project, {"poor": 0.3, "fair": 0.7, "good": 0.9, "twin": 0.9}, "rank: right")
    ran, rows = decide(project)
    assert rows["poor"] < rows["fair"] < rows["good"] == rows["twin"] == ROWS
    found = ran.json["evals"]["e"]
    assert [entry["may_be_best"] for entry in found["ranking"]] == [True, True, False, False]
    assert (ran.code, "caveats" in found) == (0, False)


def test_a_beaten_baseline_goes_on_while_a_requirement_needs_it(project):
    write(project, {"old": 0.3, "new": 0.9}, "rank: right")
    _, beaten_at = decide(project)
    write(project, {"old": 0.3, "new": 0.9}, "rank: right\nrequire right.change.low > 0.45")
    ran, rows = decide(project)
    assert (ran.code, rows["old"]) == (0, rows["new"])
    assert beaten_at["old"] < rows["old"] < ROWS


@pytest.mark.parametrize(("one_in", "tolerate", "code"), [(4, 0, 3), (4, 0.15, 3), (8, 0.4, 0)])
def test_unscored_rows_count_against_tolerate(project, one_in, tolerate, code):
    def cells(key):
        return {"new": None} if key % one_in == 0 else {}

    write(project, {"old": 0.3, "new": 0.7}, f"tolerate: {tolerate}\nrequire right.change.low > 0", cells=cells)
    for seed in range(5):
        ran, rows = decide(project, "--seed", seed)
        assert (ran.code, rows["new"] < ROWS) == (code, True)


@pytest.mark.parametrize(
    ("statements", "reason"),
    [
        ("", "it has no `require` or `rank`, so there is nothing to decide"),
        ("metric m = median(right)\nrequire m.change >= 0", "`m` is not a mean"),
        ("score size = len(output)\nrequire size < 5", "`size` has no known minimum and maximum"),
        ("require abs(right.change) > 0.1", "is not of the form `figure >= number`"),
        ("metric m = mean(right) by old\nrequire no_regression", "tests each slice of `m`"),
    ],
)
def test_without_a_method_all_rows_run_and_plan_says_so(project, statements, reason):
    path = write(project, {"old": 0.1, "new": 0.9}, statements, rows=100)
    assert reason in project.cli("plan", path, "--until-decided").said
    ran, rows = decide(project)
    assert (rows["new"], ran.metrics()["right"]["method"]) == (100, "wilson")
    assert any(reason in warning for warning in ran.json["warnings"])


def test_a_figure_without_a_method_has_no_interval_after_a_stop(project):
    write(project, {"old": 0.1, "new": 0.9}, "metric m = median(id)\nrequire right.change.low > 0")
    figure = decide(project)[0].metrics()["m"]
    assert (figure["low"], figure["change"]["p"]) == (None, None)
    assert "after an early stop" in figure["note"]


def test_against_an_earlier_run_and_as_one(project):
    write(project, {"bot": 0.3}, "")
    project.run(None, "--name", "full")
    write(project, {"bot": 0.8}, "require right.change.low > 0")
    ran, rows = decide(project, "--against", "full", "--name", "short")
    assert (ran.code, rows["bot"] < 100, ran.json["warnings"]) == (0, True, [])
    compared = project.cli("compare", "full", "short", "--json")
    assert compared.metrics()["right"]["change"] == ran.metrics()["right"]["change"]
    later = project.run(None, "--against", "short")
    assert "earlier-stopped" in later.notices("warning")


def test_a_scores_text_does_not_decide_whether_it_can_stop(project):
    statements = (
        'score quiet = not contains(text(output), "expect(")\nrequire no_regression([right, quiet], margin: 0.2)'
    )
    write(project, {"old": 0.8, "new": 0.8}, statements)
    ran, rows = decide(project)
    assert (ran.code, rows["new"] < ROWS / 2) == (0, True)


TRUTHS = """
dataset d { from: "d.csv", key: id }
function is_right { python: "checks.py:is_right" }
target recorded { output: passed }
eval e { dataset: d, targets: [recorded], score right = SCORE, require right >= 0.5 }
"""


def write_truths(project, score, last="TRUE", annotation="bool", result="text == 'TRUE'"):
    cells = ["FALSE" if key % 10 == 0 else "TRUE" for key in range(ROWS - 1)] + [last]
    project.write("d.csv", "id,passed\n" + "".join(f"{key},{cell}\n" for key, cell in enumerate(cells)))
    project.write("checks.py", f"def is_right(text) -> {annotation}:\n    return {result}\n")
    project.write("spec.eval", TRUTHS.replace("SCORE", score))


@pytest.mark.parametrize(
    ("score", "annotation"),
    [("passed", "bool"), ("output", "bool"), *(("is_right(output)", it) for it in ("bool", '"bool"', "bool | None"))],
)
def test_truth_values_from_a_column_or_a_function_stop_early(project, score, annotation):
    write_truths(project, score, annotation=annotation)
    ran, rows = decide(project)
    assert (ran.code, rows["recorded"] < 100) == (0, True)


def test_a_column_with_one_other_value_takes_all_rows(project):
    write_truths(project, "passed", last="-500")
    ran, rows = decide(project)
    assert (ran.code, rows["recorded"]) == (1, ROWS)


def test_a_function_that_breaks_its_annotation_is_unscored(project):
    write_truths(project, "is_right(output)", result="7")
    ran, _ = decide(project)
    assert (ran.code, "is 7, but is declared to be true or false" in ran.said) == (3, True)
