import csv
import json

import openpyxl
import pytest

SPEC = """
dataset d {{ from: "{file}", {fields} }}
target a {{ output: answer }}
target b {{ output: question }}
eval e {{ dataset: d, targets: [a, b], repeats: 2, score right = output == gold, {more} }}
"""


def run(project, file, fields="", more="let n = 1"):
    ran = project.run(SPEC.format(file=file, fields=fields, more=more))
    assert ran.code == 0, ran.said
    return {(it["key"], it["target"]): (it["row"], it["scores"]) for it in project.rows()}


def write_rows(project, rows, name="data.jsonl"):
    project.write(name, "".join(json.dumps(row) + "\n" for row in rows))


def out(project, name, *flags):
    return project.cli("show", "--failed", "--out", name, *flags)


def simple(*ids):
    return [{"id": it, "question": f"q{it}", "answer": "x", "gold": "y"} for it in ids]


def text_of(project, name):
    return (project.folder / name).read_text(encoding="utf-8-sig")


@pytest.mark.parametrize("fields", ["", "key: id"])
@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_the_same_spec_reads_the_rows_back(project, name, fields):
    odd = ["=1+1", "- a list", 'say "hi",\nthen; go', "\u2060=x", "'=kept", "007", "Größe 😀", "-5"]
    rows = [
        {"id": n, "Asked": it, "answer": "x", "gold": "y", "tags": ["d12"], "meta": [{"k": n}]}
        for n, it in enumerate(odd)
    ]
    write_rows(project, [{**rows[0], "id": 99, "Asked": "y", "answer": "y"}, *rows])
    project.write("data.jsonl", text_of(project, "data.jsonl").replace('"gold"', '"price": 1.50, "gold"'))
    fields = f'columns: {{ question: "Asked" }}, {fields}'
    more = 'score listed = "d1" in tags, score k = meta[0].k * price, score spelt = len(text(price)) + len(question)'
    before = run(project, "data.jsonl", fields, more)
    ran = out(project, name, "--score", "right")
    assert f"Added 8 rows to {name}." in ran.out
    assert ("keeps the types" in ran.err) == (name == "out.csv")
    after = run(project, name, fields, more)
    assert len(after) == 16
    for place, (row, scores) in after.items():
        assert scores == before[place][1]
        assert row == before[place][0] or (name == "out.csv" and row["question"] == before[place][0]["question"])
    assert "Added 0 rows" in out(project, name).out


def test_records_need_jsonl(project):
    write_rows(project, [{**simple(1)[0], "meta": {"k": 1}}])
    run(project, "data.jsonl")
    assert "write a `.jsonl` file" in out(project, "out.csv").err
    out(project, "out.jsonl")
    assert text_of(project, "out.jsonl") == text_of(project, "data.jsonl")


def test_no_cell_is_a_formula(project):
    write_rows(project, [{**simple(n)[0], "question": it} for n, it in enumerate(["=A1", " @x", "+1 555", "-2.5"])])
    run(project, "data.jsonl")
    out(project, "out.csv")
    cells = [row["question"] for row in csv.DictReader(text_of(project, "out.csv").splitlines())]
    assert cells == ["\u2060=A1", "\u2060 @x", "\u2060+1 555", "-2.5"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("fields", ["", "key: id"])
def test_an_existing_sheet_keeps_its_bytes_and_columns(project, encoding, fields):
    old = "Regressions\r\n\r\nGold;note;ID;answer;question\r\ny;déjà vu, très célèbre;1;x;q1".encode(encoding)
    path = project.write("out.csv", old)
    write_rows(project, [*simple(1), {**simple(2)[0], "answer": "été"}])
    run(project, "data.jsonl", f'encoding: "cp1252", {fields}')
    assert "Added 1 row to out.csv; it already had 1 more." in out(project, "out.csv").out
    assert path.read_bytes().startswith(old)
    assert path.read_bytes().decode(encoding).endswith('q1\r\n"y";"";"2";"été";"q2"\r\n')


@pytest.mark.parametrize(
    ("name", "old", "said"),
    [
        ("out.csv", b"id,question\n1,a\n", "no column for these rows' `answer` and `gold`"),
        ("out.csv", b'id,question,answer,gold\n1,"a\n', "never closed"),
        ("out.csv", "id,question,answer,gold\n1,déjà vu très célèbre,x,y\n".encode("cp1252"), "2: the line is not"),
        ("out.jsonl", b'{"question": "a"}\n', "no column for these rows' `id`"),
        ("out.jsonl", b'[{"id": 1, "question": "a"}]\n', "would not be read back"),
        ("out.jsonl", b"\x89PNG\r\n", "binary"),
        ("rows.jsonl", None, "contains a run's results"),
        ("out.xlsx", b"x", "use the extension `.jsonl` or `.csv`"),
    ],
)
def test_a_file_that_cannot_take_the_rows_is_left_alone(project, name, old, said):
    write_rows(project, [{**simple(2)[0], "answer": "😀"}])
    run(project, "data.jsonl", "key: id")
    path = project.write(name, old) if old else project.folder / name
    old, ran = path.read_bytes(), out(project, name)
    assert (ran.code, path.read_bytes()) == (2, old)
    assert said in ran.err
    assert not list(project.folder.glob(".evaldsl-*"))


@pytest.mark.parametrize(
    ("fields", "message"), [("", "help: save the file as UTF-8\n"), ('encoding: "cp1252"', 'cannot represent "😀"')]
)
def test_only_the_datasets_encoding_opens_a_file_that_is_not_utf_8(project, fields, message):
    write_rows(project, [{**simple(2)[0], "answer": "😀"}])
    run(project, "data.jsonl", fields)
    old = "id,question,answer,gold\n1,déjà vu,x,y\n".encode("cp1252")
    path = project.write("out.csv", old)
    assert message in out(project, "out.csv").err
    assert path.read_bytes() == old


def test_numbers_keep_their_values(project):
    project.write("data.csv", "question;answer;gold;price;share\nq;x;y;1.234,50;0.125\nr;x;y;2,125;0.5\n")
    more = "score total = price * share"
    before = run(project, "data.csv", more=more)
    assert out(project, "out.csv").err == ""
    assert "`price` is written with decimal points" in out(project, "out.jsonl").err
    assert run(project, "out.csv", more=more) == before
    assert {at: it[1] for at, it in run(project, "out.jsonl", more=more).items()} == {
        at: it[1] for at, it in before.items()
    }
    run(project, "data.csv", more=more)
    project.write("commas.csv", "question,answer,gold,price,share\np,x,y,1.5,1\n")
    assert '"2,125" in `price`' in project.cli("show", "--row", 2, "--out", "commas.csv").err


def test_a_workbooks_number_is_written_at_its_true_value(project):
    book = openpyxl.Workbook()
    for row in (["question", "answer", "gold", "share"], ["q", "x", "y", 0.456]):
        book.active.append(row)
    book.active["D2"].number_format = "0%"
    book.save(project.folder / "data.xlsx")
    run(project, "data.xlsx")
    said = out(project, "out.jsonl").err
    assert ("unformatted numbers" in said, "changes the row's key" in said, project.rows("out.jsonl")[0]["share"]) == (
        True,
        True,
        0.456,
    )


def test_targets_with_rows_of_their_own_still_pair(project):
    project.write("data.csv", "id,model,answer\n1,a,y\n1,b,x\n2,a,y\n2,b,y\n")
    project.run("""
        dataset d { from: "data.csv", key: id }
        target a { output: answer, where: model == "a" }
        target b { output: answer, where: model == "b" }
        eval e { dataset: d, targets: [a, b], score right = output == "y" }
    """)
    out(project, "out.jsonl")
    assert [(row["id"], row["model"]) for row in project.rows("out.jsonl")] == [("1", "a"), ("1", "b")]


def test_choosing_the_rows(project):
    project.write("data.json", json.dumps({"cases": [{"id": 1, "n": 1}, {"id": 2, "n": 2}, {"id": 3, "n": 3}]}))
    project.run("""
        dataset d { from: "data.json", each: "cases", key: id }
        dataset other { rows: [{ m: 1 }, { m: 1 }] }
        eval e { dataset: d, score small = n < 2, score tiny = n < 3 }
        eval f { dataset: other, score big = m > 1, score fine = true }
    """)
    assert "different datasets" in out(project, "out.jsonl").err
    said = out(project, "out.jsonl", "--eval", "e", "--limit", 1).out
    assert 'give the dataset `from: "out.jsonl", key: id`, without its `each`' in said
    assert out(project, "out.jsonl", "--eval", "e", "--json").json["already_there"] == 1
    assert [row["id"] for row in project.rows("out.jsonl")] == [3, 2]
    assert "Added 1 row " in out(project, "same.jsonl", "--eval", "f").out
    assert "was not written" in out(project, "none.jsonl", "--score", "fine").out
    assert not (project.folder / "none.jsonl").exists()
    assert "needs to know which rows" in project.cli("show", "--out", "out.jsonl").err


def test_a_row_file_of_an_earlier_release_shows_its_key(project):
    write_rows(project, simple(1, 2))
    run(project, "data.jsonl", "key: id")
    first, *rest = project.rows()
    del first["about"]["evals"]["e"]["dataset"]
    write_rows(project, [first, *rest], "old.jsonl")
    write_rows(project, [{"id": 1, "question": "edited"}], "out.jsonl")
    assert "Added 1 row " in out(project, "out.jsonl", "old.jsonl").out
