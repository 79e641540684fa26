"""`run --against`: rows pair on their identity, and both runs' outputs are scored in one way."""

import json
import random

import pytest

from tests.support.results import paired, requirements, write_rows, write_spec

ROWS = paired(both=10, rose=9, fell=1, neither=10)
KEYLESS = """
dataset data {{ from: "data.csv" }}
target bot {{ output: number(n) < {below} }}
eval main {{ dataset: data, targets: [bot], repeats: {repeats}, score ok = output == true }}
"""


def record(project, column, body="", rows=ROWS):
    """The one target, `bot`, gives this column's outputs."""
    write_spec(project, f"score ok = output == 1\n{body}", [row | {"bot": row[column]} for row in rows], ["bot"])


@pytest.mark.parametrize("earlier", ["base", "last", "base.jsonl"])
def test_a_target_is_measured_from_itself_in_an_earlier_run(project, earlier):
    record(project, "old")
    first = project.run(None, "--name", "base", "--out", "base.jsonl").json["run"]
    record(project, "new", "require ok.change.low > 0")
    ran = project.run(None, "--against", earlier)
    change = ran.metrics()["ok"]["change"]
    assert (ran.code, ran.json["against"], requirements(ran)[0]["passed"]) == (0, first, True)
    assert (change["rose"], change["fell"], change["n"], change["value"]) == (9, 1, 30, pytest.approx(8 / 30))


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("earlier", ["last", "base.jsonl"])
def test_inserted_and_reordered_rows_mispair_nothing(project, earlier, repeats):
    project.write("data.csv", "n\n" + "\n".join(map(str, range(20))))
    project.run(KEYLESS.format(below=10, repeats=repeats), "--out", "base.jsonl")
    lines = (project.folder / "base.jsonl").read_text().splitlines()
    project.write("base.jsonl", "\r\n".join(random.Random(1).sample(lines, len(lines))))
    project.write("data.csv", "n\n" + "\n".join(map(str, [-1, *range(19, -1, -1), 50])))
    change = project.run(KEYLESS.format(below=12, repeats=repeats), "--against", earlier).metrics()["ok"]["change"]
    assert (change["n"], change["rose"], change["fell"], change["unmatched"]) == (20, 2, 0, 2)
    assert "2 rows could not be paired" in project.cli("show").said


def test_a_gate_with_no_rows_in_common_does_not_pass(project):
    record(project, "old", "require ok.change >= 0")
    project.run()
    write_rows(project, [{"id": f"other {i}", "bot": 1} for i in range(5)])
    ran = project.run(None, "--against", "last")
    assert (ran.code, requirements(ran)[0]["passed"]) == (3, None)


def test_a_new_metric_is_measured_on_the_earlier_outputs_too(project):
    record(project, "old")
    project.run()
    record(project, "new", "metric right = count(ok)\nmetric wrong = count(output != 1)\nrequire wrong.change < 0")
    ran = project.run(None, "--against", "last")
    assert [ran.metrics()[name]["change"]["value"] for name in ("right", "wrong")] == [8, -8]
    assert requirements(ran)[0]["passed"] is True


def test_a_target_that_the_earlier_run_lacks_is_named(project):
    write_spec(project, "score ok = output == 1\nrequire ok.change >= 0", ROWS, ["old"])
    project.run()
    write_spec(project, "score ok = output == 1\nrequire ok.change >= 0", None, ["old", "new"])
    old, new = requirements(project.run(None, "--against", "last"))
    assert (old["passed"], new["passed"], "no target `new`" in new["reason"]) == (True, None, True)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lines: lines[1:], "lacks the line that describes its run"),
        (lambda lines: [], "lacks the line that describes its run"),
        (lambda lines: [*lines[:3], lines[3][:40]], "base.jsonl:4: this line is not a row of a run"),
        (lambda lines: [line.replace('"value": true', '"value": "yes"') for line in lines], "not a row of a run"),
        (lambda lines: lines + lines, "contains more than one run"),
        (lambda lines: [json.dumps(json.loads(lines[0]) | {"format": 2})], "format 2, from a newer evaldsl"),
    ],
)
def test_a_spoilt_row_file_is_refused_before_the_run(project, spoil, message):
    record(project, "old")
    project.run()
    project.write("base.jsonl", "\n".join(spoil((project.folder / "rows.jsonl").read_text().splitlines())))
    ran = project.run(None, "--against", "base.jsonl")
    assert (ran.code, message in ran.err) == (2, True), ran.err
    assert len(project.cli("runs", "--json").json) == 1
