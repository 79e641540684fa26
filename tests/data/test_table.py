import pickle
import subprocess
import sys

import pytest

from evaldsl.data import DataError, Source, open_table, survey


def keys(table):
    return [row.key for row in table.rows()]


def test_lists_and_globs_share_their_columns_and_read_each_file_once(files):
    files.write("logs/b.jsonl", '{"golden_answer": "b", "extra": 1}')
    files.write("logs/a [1].csv", "Golden Answer\na\n")
    files.write("logs/~$a.xlsx", b"\0\0\0")
    table = files.open("logs/a [1].csv", "logs/*")
    assert table.columns == ("Golden Answer", "extra")
    assert [(row.place, row.values) for row in table.rows()] == [
        ("logs/a [1].csv:2", {"Golden Answer": "a"}),
        ("logs/b.jsonl:1", {"Golden Answer": "b", "extra": 1}),
    ]


def test_renaming_finds_the_header_and_the_key_takes_either_name(files):
    for key in ("id", "ticket no"):
        options = {"rename": {"question": "customer wrote", "id": "Ticket No"}, "key": key}
        (row,) = files.table("Team,Support\nTicket No,Customer wrote\n 007 ,Why?\n", **options).rows()
        assert (row.key, row.values) == ("007", {"id": " 007 ", "question": "Why?"})


@pytest.mark.parametrize(
    ("path", "options", "field", "words"),
    [
        ("tikets.csv", {}, "from", "did you mean `tickets.csv`?"),
        ("*.tsv", {}, "from", "`tickets.csv`"),
        (".", {}, "from", "is a folder"),
        ("x" * 5000, {}, "from", "no file"),
        ("tickets.csv", {"key": "tiket"}, "key", "did you mean `ticket`?"),
        ("tickets.csv", {"rename": {"q": "Qestion"}}, "columns", "did you mean `Question`?"),
        ("tickets.csv", {"rename": {"ticket": "Question"}}, "columns", "are both `ticket`"),
        ("tickets.csv", {"rename": {"a": "Question", "b": "question"}}, "columns", "renamed twice"),
        ("tickets.csv", {"encoding": "utf-9"}, "encoding", "did you mean `utf-8`?"),
        ("tickets.csv", {"encoding": "base64"}, "encoding", "no encoding"),
        ("tickets.csv", {"sheet": "March"}, "sheet", "not a workbook"),
        ("tickets.csv", {"decimal": "comma"}, "decimal", '"." or ","'),
    ],
    ids=lambda case: repr(case)[:30],
)
def test_a_mistaken_field_is_named_with_a_fix(files, path, options, field, words):
    files.write("tickets.csv", "ticket,Question\n1,Why?\n")
    with pytest.raises(DataError) as caught:
        files.open(path, **options)
    assert caught.value.field == field
    assert words in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_rows_key_is_the_same_in_every_format_and_release(files):
    tables = [
        files.table("Q,n,price,ok,note\né,3,1.50,TRUE,\n", "a.csv"),
        files.table("price;q;ok;n\n1,50;é;true;3\n", "b.csv"),
        files.table('{"q": "é", "n": 3, "price": 1.50, "ok": true, "note": null}', "c.jsonl"),
        files.table("- {q: é, n: 3, price: 1.50, ok: True}", "d.yaml"),
        open_table(Source(records=lambda: [{"q": "é", "n": 3, "price": "1.50", "ok": True}])),
    ]
    assert [keys(table) for table in tables] == [["cb5a43baaa3b"]] * 5


def test_an_inserted_row_leaves_the_other_keys_alone(files):
    before = keys(files.table("a,b\nx,\n,x\nx,\nx,\n"))
    assert before == [before[0], before[1], f"{before[0]}-2", f"{before[0]}-3"]
    assert len(set(before)) == 4
    assert keys(files.table("a,b\nnew,\nx,\n,x\nx,\nx,\n"))[1:] == before


def test_the_fingerprint_follows_the_content(files):
    first = files.table("a\n1\n").fingerprint()
    assert files.table("a\n1\n", "other.csv").fingerprint() == first != files.table("a\n2\n").fingerprint()
    prints = [open_table(Source(records=lambda n=n: [{"a": n}])).fingerprint() for n in (1, 1, 2)]
    assert prints[0] == prints[1] != prints[2]


def test_a_generator_runs_once_though_its_rows_are_read_side_by_side():
    rows = ({"n": n, "text": f"{n:5000}"} for n in range(2000))
    table = open_table(Source(records=lambda: rows, key="n"))
    assert [(a.key, b.values["n"]) for a, b in zip(table.rows(), table.rows(), strict=True)] == [
        (str(n), n) for n in range(2000)
    ]


def failing():
    yield {"a": 1}
    raise KeyError("b")


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (failing, "`cases` failed after row 1: KeyError: 'b'"),
        (list, "`cases` has no rows"),
        (dict, "`cases` is a `dict`, not rows"),
        (lambda: None, "`cases` is a `NoneType`, not rows"),
        (lambda: [{"a": 1}, "b"], 'row 2 of `cases` is "b", not a record of named fields'),
        (lambda: [{"a": object()}], "row 1 of `cases`: a Python `object` cannot be used as a value"),
    ],
)
def test_faults_in_records_name_their_source(records, message):
    with pytest.raises(DataError) as caught:
        list(open_table(Source(records=records, name="`cases`")).rows())
    assert caught.value.message == message


def test_a_survey_collects_the_problems(files):
    problems = files.problems("id,q\n1,a\n,b\n2,c,d\n1,e\n", key="id")
    assert [(problem.line, problem.field) for problem in problems] == [(3, "key"), (4, None), (5, "key")]
    assert problems[2].message == 'the key `id` is "1" both here and at t.csv:2'
    assert len(files.problems("id\n" + "1\n" * 100, key="id")) == 20


def test_keys_need_be_unique_only_within_a_group(files):
    table = files.table("id,system\n1,a\n1,b\n2,ab\n,none\n", key="id")
    groups = {"a": [0], "b": [1], "ab": [0, 1], "none": []}
    found = survey(table, lambda row: groups[row.values["system"]])
    assert (found.rows, found.counts[0], found.counts[1], found.counts[2], found.problems) == (3, 2, 2, 0, [])
    groups["b"] = [1, 0]
    assert [problem.line for problem in survey(table, lambda row: groups[row.values["system"]]).problems] == [3]
    assert "`where` excludes all 4" in survey(table, lambda row: []).problems[0].message


def test_reading_a_csv_imports_nothing_heavy(files):
    path = files.write("t.csv", "a\né\n")
    script = (
        "import sys; from evaldsl.data import *; survey(open_table(Source(paths=(sys.argv[1],))));"
        "print({'yaml', 'numpy', 'pyarrow', 'python_calamine'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "set()\n"
