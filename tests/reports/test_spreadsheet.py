import csv

import pytest

import evaldsl
from tests.support.reports import HOSTILE, interrupt, jsonl, write_hostile, write_pair


def read(project):
    with (project.folder / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def table_of(project, rows, scores="score yes = true"):
    project.write("data.jsonl", jsonl(rows))
    project.run(f'dataset d {{ from: "data.jsonl" }}\neval e {{\ndataset: d\n{scores}\n}}', "--out", "out.csv")
    return read(project)


def test_it_has_a_line_for_each_record_and_a_failure_is_no_number(project):
    write_pair(project)
    project.run(None, "--out", "out.csv")
    assert (project.folder / "out.csv").read_bytes().startswith(b"\xef\xbb\xbfeval,target,key,repeat,")
    rows = read(project)
    assert [(it["key"], it["target"]) for it in rows] == [(it["key"], it["target"]) for it in project.rows()]
    [failed] = [it for it in rows if it["right.status"] == "unscored"]
    assert (failed["key"], failed["right"]) == ("r20", "")
    assert "oops" in failed["right.reason"]
    assert list(failed)[-3:] == ["right", "right.status", "right.reason"]


def test_data_stays_text(project, provider):
    write_hostile(project, provider)
    project.run(None, "--out", "out.csv")
    changed = {it: "'" + it for it in HOSTILE if it[0] in "=@-"}
    changed[HOSTILE[11]] = r"\x1b[31mred\x1b[0m \x00\x07 \u202eback " + "\uffff"
    assert [it["output"] for it in read(project)] == [changed.get(it, it) for it in HOSTILE]
    assert not [cell for row in read(project) for cell in row.values() if cell.startswith(("=", "@", "-", "+"))]
    assert [it["output"] for it in project.rows()] == HOSTILE


@pytest.mark.parametrize("text", ["=1", "+A1", " =1", "\t=1", "\n=1", "＝1", "-1-1", "+1 555 0100", "- item"])
def test_a_formula_is_defused_in_cells_and_in_the_header(project, text):
    assert table_of(project, [{"=name": text}])[0]["'=name"] == "'" + text


def test_numbers_stay_numbers(project):
    [row] = table_of(project, [{"a": -3, "b": "-0.25", "c": "+1e3", "d": [1, "x"]}], "score s = a / 2\nscore t = a < 0")
    assert [row[name] for name in "abcdst"] == ["-3", "-0.25", "+1e3", '[1, "x"]', "-1.5", "1"]


def test_columns_keep_apart_and_late_ones_are_not_lost(project):
    rows = table_of(project, [{"target": "mine", "yes": "also"}, {"target": "", "yes": "", "late": "here"}])
    assert [rows[0][name] for name in ("target", "row.target", "yes", "row.yes")] == ["data", "mine", "1", "also"]
    assert rows[1]["late"] == "here"


def test_a_cell_is_cut_to_what_excel_holds(project):
    [row] = table_of(project, [{"long": "🙂" * 20_000, "fits": "x" * 32_767}])
    assert row["long"].endswith("🙂… [cut]")
    assert len(row["long"].encode("utf-16-le")) <= 2 * 32_767
    assert row["fits"] == "x" * 32_767


def test_an_interrupted_run_gives_the_rows_that_it_finished(project):
    write_pair(project)
    project.run()
    interrupt(project)
    project.cli("report", "--out", "out.csv")
    assert len(read(project)) == 80


WRITER = """
def write(doc):
    if doc == "b":
        raise RuntimeError("model down")
    return {"question": "How long is the warranty?"}
"""
WRITING = """
dataset docs { key: doc, rows: [{ doc: "a" }, { doc: "b" }] }
target writer { python: "writer.py:write" }
eval writing { dataset: docs, targets: [writer], let question = output.question, score usable = len(question) > 0 }
"""


def test_a_let_that_failed_is_no_value_in_any_file(project):
    project.write("writer.py", WRITER)
    project.run(WRITING, "--out", "out.csv")
    assert [(row["question"], row["question.status"]) for row in read(project)] == [
        ("How long is the warranty?", "ok"),
        ("", "unscored"),
    ]
    assert "model down" in read(project)[1]["question.reason"]
    failed = project.rows()[1]
    assert failed["lets"] == {"question": None}
    assert "model down" in failed["unscored_lets"]["question"]
    assert (
        project.cli("show", "rows.jsonl", "--all", "--json").json["rows"][1]["unscored_lets"] == failed["unscored_lets"]
    )
    flat = evaldsl.run(project.folder / "spec.eval").rows()[1]
    assert (flat["question"], flat["question.status"]) == (None, "unscored")

    for file, question in (("out.csv", "question"), ("rows.jsonl", "lets.question")):
        project.write(
            "use.eval", f'dataset d {{ from: "{file}" }}\neval e {{ dataset: d, score s = len({question}) > 2 }}'
        )
        figure = project.cli("run", "use.eval", "--json").metrics()["s"]
        assert (figure["n"], figure["skipped"]) == (1, 1)
