"""A change is called better or worse only where the spec shows which way is wanted."""

import pytest

from evaldsl.compiler.program import compile_spec
from tests.support.results import write_spec

ROWS = [{"old": 1 + i % 2, "new": 5 + i % 3, "latency": 1} for i in range(30)]


@pytest.mark.parametrize(
    ("body", "better"),
    [
        ("metric m = mean(output)", None),
        ("metric m = mean(output)\nrequire m >= 0", "higher"),
        ("metric m = mean(output)\nrequire 9 >= m", "lower"),
        ("metric m = mean(output)\nrequire m.change.low <= 9", "lower"),
        ("metric m = mean(output)\nrequire m >= 0 and m <= 9", None),
        ("metric m = mean(output)\nrequire m.n >= 1", None),
        ("score m = output\nmetric k = median(m)\nrequire k <= 9", "lower"),
        ("score s = output\nmetric m = 1 - mean(s)\nrequire s >= 0", "lower"),
        ("score s = output\nmetric m = stdev(s)\nrequire s >= 0", None),
        ("metric m = percentile(latency, 95)", "lower"),
        ("metric m = 1000 * mean(latency)\nrequire m > 0", "lower"),
        ("metric m = mean(latency * 1000)\nrequire m > 0", "lower"),
        ("score t = latency\nmetric m = max(t) / 60\nrequire m > 0", "lower"),
        ("metric m = mean(round(latency, 1))", "lower"),
        ("score m = latency < 2\nrequire m > 0", "higher"),
        ("metric m = pearson(latency, output)", None),
        ("metric m = count() / sum(latency)\nrequire m > 0", "higher"),
    ],
)
def test_which_way_is_wanted(project, body, better):
    write_spec(project, body, ROWS, ["old", "new"])
    assert project.run().json["evals"]["main"]["definitions"]["m"]["better"] == better


@pytest.mark.parametrize(
    ("expression", "low", "high", "better"),
    [
        ("abs(r(output))", 1, 5, "higher"),
        ("abs(r(output) - 5)", 0, 4, "lower"),
        ("abs(r(output) - 2)", 0, 3, None),
        ("abs(output)", 0, None, None),
        ("round(r(output) / 2)", 1, 3, "higher"),
        ("round(-r(output) / 3, 1)", -1.7, -0.3, "lower"),
        ("round(r(output), output)", None, None, "higher"),
        ('index(output, "a")', 0, None, None),
        ("mean([r(x) for xs in output for x in xs][:2])", 1, 5, "higher"),
    ],
)
def test_a_range_and_a_direction_pass_through(project, expression, low, high, better):
    head = """
        model m { id: "openai/x" }
        scale five 1..5
        rubric r(a) { scale: five, criteria: "Good?", better: "higher" }
    """
    write_spec(project, f"judge: m, score s = {expression}", ROWS, ["old"], head=head)
    (metric,) = compile_spec(project.folder / "spec.eval").evals["main"].metrics
    (column,) = metric.formula.columns
    assert (column.low, column.high, metric.better) == (low, high, better)


def test_a_requirement_on_the_size_of_a_change_is_not_said_to_be_sure(project):
    write_spec(project, "score s = output > 1\nrequire abs(s.change) > 0.1", ROWS, ["old", "new"])
    ran = project.cli("check", "spec.eval")
    assert ran.code == 0
    assert "cannot fail" not in ran.said


def test_a_higher_latency_is_never_better(project):
    project.write("app.py", "import time\ndef quick(): return 1\ndef slow():\n    time.sleep(0.3)\n    return 1")
    project.write("data.csv", "id\n" + "\n".join(map(str, range(20))))
    project.write(
        "spec.eval",
        """
        dataset data { from: "data.csv" }
        target quick { python: "app.py:quick" }
        target slow { python: "app.py:slow", concurrency: 20 }
        eval main { dataset: data, targets: [quick, slow], metric wait = mean(latency), require wait > 0 }
        """,
    )
    said = project.cli("run", "spec.eval").said
    assert "higher (worse)" in said
    assert "better" not in said


def test_without_a_direction_a_change_is_only_higher(project):
    write_spec(project, "metric m = mean(output)", ROWS, ["old", "new"])
    said = project.cli("run", "spec.eval").said
    assert "new against old: m is higher by 4.500." in said
    assert "better" not in said
    assert "worse" not in said
