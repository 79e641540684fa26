"""A change is called better or worse only where the spec shows which way is wanted."""

import pytest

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
        ("score m = latency < 2\nrequire m > 0", "higher"),
        ("metric m = pearson(latency, output)", None),
        ("metric m = count() / sum(latency)\nrequire m > 0", "higher"),
    ],
)
def test_which_way_is_wanted(project, body, better):
    write_spec(project, body, ROWS, ["old", "new"])
    assert project.run().json["evals"]["main"]["definitions"]["m"]["better"] == better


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
