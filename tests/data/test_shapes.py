"""Files that are not one plain table: without a header, in two parts, nested, packed, or with unnamed columns."""

import gzip
import io
import json
import tarfile

import pytest

from evaldsl.data import Join, Source, textfile
from tests.data.test_workbook import workbook

SUMS = [{"question": "3 plus 4", "answer": "7"}, {"question": "half of 10", "answer": "5"}]
HEADER = ("question", "answer")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.tsv", "3 plus 4\t7\nhalf of 10\t5\n"),
        ("t.csv", "\ufeff\r\n3 plus 4;7\r\n\r\nhalf of 10;5"),
        ("t.csv", "sep=|\n3 plus 4|7\nhalf of 10|5\n"),
        ("t.csv", "3 plus 4, 7\nhalf of 10, 5\n"),
        ("t.csv", "3 plus 4,7,\nhalf of 10,5,\n"),
        ("t.csv", "Question,Answer\n3 plus 4,7\nhalf of 10,5\n"),
        ("t.xlsx", workbook(data=[[], [None, "3 plus 4", 7], [None, "half of 10", 5]])),
    ],
    ids=range(7),
)
def test_header_names_the_columns(files, name, content):
    assert files.values(content, name, header=HEADER) == SUMS
    assert files.open(name, header=HEADER).warnings == []


def test_a_header_that_does_not_fit_is_reported(files):
    assert "3 cells, but `header` has 2" in files.problem("a,b,c\n", header=HEADER).message
    assert "already names its columns" in files.problem('{"a": 1}', "t.jsonl", header=HEADER).message
    (warning,) = files.table("q,n\na,1\nb,2\n", header=HEADER).warnings
    assert "seems to be a header" in warning.message
    (warning,) = files.table("Sums,\n,\na,1\nb,2\n", header=HEADER).warnings
    assert "seems to be a title" in warning.message


@pytest.mark.parametrize(
    ("content", "used", "warns"),
    [
        ("3 plus 4,7\nhalf of 10,5\n", "7", True),
        ("Loved it,good\nDull,bad\nFine,good\n", "good", True),
        ("Where is the old mill?,Here\nWhy?,So\n", "question", True),
        ("model,2024\nalder,7\n", "model", False),
        ("0,1\n5,7\n", "1", False),
        ("How did we do today?,name\nWell,Ann\n", "name", False),
    ],
)
def test_a_file_that_seems_to_have_no_header_says_so(files, content, used, warns):
    warnings = files.table(content, wanted=[used]).warnings
    assert ["seems to have no header" in warning.message for warning in warnings] == [True] * warns


def test_an_empty_row_is_not_the_header_of_an_unnamed_column(files):
    problem = files.problem("a,b\n1,2\n,\n3,4\n", rename={"id": ""})
    assert problem.message == "there is no column `` to rename"


def test_an_unnamed_column_is_reached_only_when_named(files):
    board = ",,rate\nalder,7b,0.4\nbirch,13b,0.6\n"
    assert files.values(board, wanted=["rate"])[0] == {"rate": "0.4"}
    named = files.values(board, wanted=["rate"], rename={"model": "", "size": "Unnamed: 1"}, key="model")
    assert named[0] == {"model": "alder", "size": "7b", "rate": "0.4"}
    sheet = workbook(data=[[None, None, "rate"], [None, "alder", 0.4], [None, "birch", 0.6]])
    assert files.values(sheet, "t.xlsx", wanted=["rate"], rename={"model": ""})[0] == {"model": "alder", "rate": "0.4"}


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("t.csv", "q;n\nCafé;1,5\n", "utf-16"),
        ("t.tsv", "q\nCafé, or tea\n", "utf-8"),
        ("t.jsonl", '{"q": "Café"}\n', "utf-8-sig"),
        ("t.json", '[{"q": "Café"}]', "utf-8"),
        ("t.yaml", "- q: Café\n", "utf-8"),
    ],
)
def test_a_gzip_file_reads_as_its_content(files, name, text, encoding):
    data = text.encode(encoding)
    assert list(map(dict, files.values(gzip.compress(data), f"{name}.gz"))) == files.values(data, name)


def test_a_gzip_file_that_cannot_be_read_is_refused(files, monkeypatch):
    packed = gzip.compress(b"q\n" + b"some text\n" * 200_000)
    assert "cut off" in files.problem(packed[:-20], "t.csv.gz").message
    assert "damaged" in files.problem(packed[:40] + b"\xff" * 40 + packed[80:], "t.csv.gz").message
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        tar.add(files.write("a.csv", "q\n1\n"), "a.csv")
    assert "tar archive" in files.problem(archive.getvalue(), "t.tar.gz").message
    monkeypatch.setattr(textfile, "MAX_DOCUMENT", 1_000_000)
    assert "unpacked, the file is larger than the limit of 1 MB" in files.problem(packed, "t.csv.gz").message


SQUAD = {
    "version": "1",
    "held_out": [{"title": "Bank"}],
    "data": [
        {"id": "s", "paragraphs": [{"context": "At 9.", "qas": [{"id": 1, "q": "When?"}, {"q": "Why?"}]}]},
        {"id": "t", "paragraphs": [{"context": "None.", "qas": []}]},
    ],
}


def test_each_makes_a_row_of_each_item_with_its_parents_fields(files):
    parents = {"parent_id": "s", "context": "At 9."}
    rows = [parents | {"id": 1, "q": "When?"}, parents | {"q": "Why?"}]
    assert files.values(json.dumps(SQUAD), "t.json", each="data.paragraphs.qas") == [
        {"version": "1"} | it for it in rows
    ]
    assert files.values("\n".join(map(json.dumps, SQUAD["data"])), "t.jsonl", each="paragraphs.qas") == rows
    assert files.values(json.dumps({"data": SQUAD["data"]}), "t.json", each="paragraphs.qas") == rows
    assert files.values("n,tags\n1,\"['a', 'b']\"\n", each="tags") == [{"n": "1", "tags": "a"}, {"n": "1", "tags": "b"}]


def test_each_names_the_parent_that_has_no_such_list(files):
    problem = files.problem('{"data": [\n{"qas": [{"q": 1}]},\n{"qa": []}]}', "t.json", each="data.qas")
    assert (problem.line, problem.message) == (3, "there is no field `qas` for `each`")
    assert "needs a list" in files.problem('{"qas": 3}', "t.jsonl", each="qas").message
    assert "no items" in files.problem('{"qas": []}', "t.jsonl", each="qas").message


def join_to(files, content, **options):
    files.write("b.csv", content)
    return {"join": Join(Source(("b.csv",), files.folder, **options), "id")}


def test_join_adds_columns_by_key(files):
    join = join_to(files, "Number,q,gold\n2,b,B\n 1,a,A\n", rename={"id": "Number"})
    lines = '{"ID": 1, "q": "a"}\n{"ID": 2, "q": null}\n{"ID": 1, "q": "a"}\n'
    first = {"ID": 1, "q": "a", "gold": "A"}
    assert files.values(lines, "a.jsonl", **join) == [first, {"ID": 2, "q": "b", "gold": "B"}, first]
    renamed = files.values("n\n1\n2\n", rename={"id": "n", "answer": "gold"}, key="answer", **join)
    assert renamed[1] == {"id": "2", "q": "b", "answer": "B"}


@pytest.mark.parametrize(
    ("other", "place", "message"),
    [
        ("id,g\n1,A\n", "t.csv:3", 'the key `id` is "2", but no row of `b.csv` has'),
        ("id,g\n1,A\n2,B\n3,C\n4,D\n", "b.csv:4", "but no row of the dataset's `from` has this key"),
        ("id,g\n1,A\n2,B\n1,C\n", "b.csv:4", "both here and on line 2"),
        ("id,g\n1,A\n2,B\n,C\n", "b.csv:4", "is blank"),
        ("id,q\n1,a\n2,c\n", "t.csv:3", '`q` is "b" here, but "c" in `b.csv`'),
        ("n,g\n1,A\n", "b.csv", "there is no column `id` to join on"),
    ],
)
def test_rows_that_do_not_join_are_errors(files, other, place, message):
    problem = str(files.problem("id,q\n1,a\n2,b\n", **join_to(files, other)))
    assert f"{place}: " in problem
    assert message in problem


def test_a_joined_file_is_fingerprinted_and_watched(files):
    table = files.table("id\n1\n", **join_to(files, "id,g\n1,A\n"))
    before = table.fingerprint()
    changed = files.write("b.csv", "id,g\n1,AB\n")
    assert table.touched() == changed
    assert table.fingerprint() != before


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ('join: { from: "b.csv", on: id, header: ["id", "gold"] }', None),
        ('join: "b.csv"', "`join` needs `from` and `on`"),
        ('join: { from: "b.csv", key: id }', "`join` has no field `key`"),
        ("join: { from: none, on: id }", "must name a file"),
        ("join: { from: 3, on: id }", "`from` must be"),
        ('join: { from: "b.csv", on: 3 }', "`on` must name one column"),
        ('join: { from: "c.csv", on: id }', "there is no file `c.csv`"),
        ("header: []", "`header` needs a name for each column"),
    ],
)
def test_the_fields_in_a_spec(project, fields, said):
    project.write("a.csv", "id,said\n1,Oslo\n2,Quito\n")
    project.write("b.csv", "2,Lima\n1,Oslo\n")
    ran = project.run(f'dataset d {{ from: "a.csv", {fields} }}\neval e {{ dataset: d, score right = said == gold }}')
    assert said in ran.said if said else ran.metrics()["right"]["value"] == 0.5


def test_rows_with_a_to_dict_of_their_own_are_iterated(project):
    """As those of a Hugging Face dataset must be."""
    project.write(
        "data.py",
        """
        class Rows(list):
            def to_dict(self, batch_size=None):
                return {"n": [1, 3]}

        def rows():
            return Rows([{"n": 1}, {"n": 3}])
        """,
    )
    ran = project.run('dataset d { python: "data.py:rows" }\neval e { dataset: d, score s = n }')
    assert ran.metrics()["s"]["value"] == 2
