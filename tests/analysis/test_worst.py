import re

import pytest

from evaldsl.analysis.worst import WorstRows
from evaldsl.records.summary import Summary
from tests.support.results import judged, write_spec


def test_a_likely_best_label_is_not_among_the_worst_rows(project, provider):
    rows = [{"bot": "GOOD"}, {"bot": "BAD"}]
    write_spec(project, "judge: grader\nscore s = sound(output)", rows, ["bot"], head=judged(provider))
    definitions, worst = Summary.model_validate(project.run().json).evals["main"].definitions, WorstRows(5)
    for record, likelihood in zip(project.rows(), (0.924, 0.3), strict=True):
        record["scores"]["s"]["value"] = likelihood
        worst.add(record, definitions)
    assert [record["scores"]["s"]["label"] for record in worst.records()] == ["no"]


def listed(project, *flags):
    return [int(row["key"]) for row in project.cli("show", "--failed", "--json", *flags).json["rows"]]


@pytest.mark.parametrize(
    ("values", "more", "keys"),
    [
        ([0, 0], "require s >= 0.8", [1, 2]),
        ([0.5, 1, 0.2], "", [3, 1]),
        ([1, 1], "", []),
        ([7, 9, -2, 9], "", [3, 1]),
        ([3, 3], "require s >= 4", [1, 2]),
        ([7, 9, 2, 2], "lower_is_better: [s]", [2, 1]),
        ([7, 9, 2, 2], "require s <= 3", [2, 1]),
        ([0, 0.5], "require s <= 0.1", [2]),
    ],
)
def test_a_score_without_a_range_has_worst_rows(project, values, more, keys):
    write_spec(project, f"score s = points * 1\n{more}", [{"points": value} for value in values])
    said = project.cli("run", "spec.eval", "--out", "report.md").out
    assert listed(project) == keys
    assert [int(key) for key in re.findall(r"(?m)^  row (\d+)", said)] == keys
    assert [int(key) for key in re.findall(r"Row\*\* `(\d+)`", (project.folder / "report.md").read_text())] == keys
    project.cli("show", "--failed", "--out", "regressions.jsonl")
    assert not keys or [int(row["id"]) for row in project.rows("regressions.jsonl")] == sorted(keys)


def test_the_worst_of_many_rows_are_found_as_they_go_by(project):
    values = [(number * 37) % 211 + 5 for number in range(211)]
    write_spec(project, "score s = points * 1", [{"points": value} for value in values])
    keys = [values.index(value) + 1 for value in (5, 6, 7)]
    assert [int(key) for key in re.findall(r"(?m)^  row (\d+)", project.cli("run", "spec.eval").out)] == keys
    assert listed(project, "--limit", 3) == keys


def test_an_amount_with_no_direction_counts_only_when_it_is_named(project):
    rows = [{"said": "yes"}, {"said": "no, it is not"}, {"said": "yes it is"}]
    write_spec(project, 'score right = contains(said, "yes")\nscore length = words(said)', rows)
    project.run()
    assert listed(project) == [2]
    assert listed(project, "--score", "length") == [1, 3]
