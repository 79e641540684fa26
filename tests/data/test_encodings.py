"""The field `encoding`, and the error for a file that needs it."""

import encodings
import gzip
import pkgutil
import tracemalloc

import pytest

from evaldsl.data import DataError, Join, Source

PAID = "Déjà payé"
FORMATS = {
    "t.csv": "a\nplain\n{}\n",
    "t.tsv": "a\nplain\n{}\n",
    "t.csv.gz": "a\nplain\n{}\n",
    "t.jsonl": '{{"a": "plain"}}\n\n{{"a": "{}"}}\n',
    "t.json": '[\n{{"a": "plain"}},\n{{"a": "{}"}}]',
    "t.yaml": "- a: plain\n\n- a: {}\n",
}


@pytest.mark.parametrize("name", FORMATS)
def test_the_error_gives_the_line_and_the_encoding_that_reads_the_file(files, name):
    data = FORMATS[name].format(PAID).encode("cp1252")
    if name.endswith(".gz"):
        data = gzip.compress(data)
    problem = files.problem(data, name)
    assert (problem.line, problem.message) == (3, "the line is not valid UTF-8")
    assert 'to the dataset: usually `encoding: "cp1252"`' in problem.hint
    assert files.values(data, name, encoding="cp1252") == [{"a": "plain"}, {"a": PAID}]


def test_a_bad_header_is_not_reported_as_a_missing_column(files):
    problem = files.problem("Größe,b\n1,2\n".encode("cp1252"), key="Größe")
    assert (problem.line, problem.field) == (1, "encoding")


@pytest.mark.parametrize("rows_before", [0, 50_000])
def test_the_advice_for_a_joined_file_points_at_the_join(files, rows_before):
    rows = "".join(f"{number},plain\n" for number in range(rows_before))
    files.write("other.csv", f"id,note\n{rows}last,{PAID}\n".encode("cp1252"))
    data = f"id,a\n{rows}last,été\n"
    problem = files.problem(data, join=Join(Source(("other.csv",), files.folder), "id"))
    assert (problem.path.name, problem.line, problem.field) == ("other.csv", rows_before + 2, "join")
    assert 'to `join`: usually `encoding: "cp1252"`' in problem.hint
    declared = Join(Source(("other.csv",), files.folder, encoding="cp1252"), "id")
    assert files.values(data, join=declared)[-1] == {"id": "last", "a": "été", "note": PAID}


@pytest.mark.parametrize(
    ("encoding", "cell"),
    [
        ("windows-1251", "Привет"),
        ("latin-1", PAID),
        ("latin1", "a\x80b"),  # the web reads this byte as €
        ("cp437", "Größe ░"),
        ("mac-roman", "café"),
        ("shift_jis", "十時〜"),  # the web reads the last character as ～
        ("iso-2022-kr", "안녕"),  # the web refuses it
        ("gbk", "你好"),
        ("utf-8-sig", PAID),
        *((name, "é😀") for name in ["utf-16", "UTF-16LE", "utf-16-be", "utf-32", "utf_32_le", "utf-32-be"]),
    ],
)
def test_an_encoding_means_what_it_means_in_python(files, encoding, cell):
    assert files.values(f"a\n{cell}\n".encode(encoding), encoding=encoding) == [{"a": cell}]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_without_a_mark_the_byte_order_is_little_endian(files, encoding):
    data = f"a\n{PAID}\n".encode(f"{encoding}-le")
    problem = files.problem(data)
    assert "has zero bytes" in problem.message
    assert '`encoding: "utf-16-le"`' in problem.hint
    assert files.values(data, encoding=encoding) == [{"a": PAID}]


@pytest.mark.parametrize("declared", ["cp1251", "utf-16", "utf-32"])
@pytest.mark.parametrize("marked", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_outranks_the_field(files, marked, declared):
    assert files.values(f"\ufeffa\n{PAID}\n".encode(marked), encoding=declared) == [{"a": PAID}]


@pytest.mark.parametrize(
    ("data", "encoding", "line", "advice"),
    [
        (b"\xef\xbb\xbfa\ncaf\xe9\n", None, 2, "byte order mark"),
        (b"\xef\xbb\xbfa\ncaf\xe9\n", "cp1252", 2, "byte order mark"),
        (b"a\n\x81\n", "cp1252", 2, "correct `encoding`"),
        (b"a\n1\n", "cp1252x", None, "did you mean `cp1252`"),
        (b"a\n1\n", "base64", None, "common encodings"),
    ],
)
def test_the_advice_fits_the_cause(files, data, encoding, line, advice):
    problem = files.problem(data, encoding=encoding)
    assert (problem.line, problem.field) == (line, "encoding")
    assert advice in problem.hint


def test_every_codec_of_python_gives_rows_or_an_error(files):
    for codec in pkgutil.iter_modules(encodings.__path__):
        problems = files.problems(b"a\ncaf\xe9\n", encoding=codec.name)
        assert all(isinstance(problem, DataError) for problem in problems)


def test_a_large_file_streams_up_to_its_bad_line(files):
    files.write("t.csv", b"a\n" + (b"x" * 999 + b"\n") * 30_000 + PAID.encode("cp1252"))
    tracemalloc.start()
    try:
        with pytest.raises(DataError) as caught:
            sum(1 for _ in files.open("t.csv").scan())
        assert sum(1 for _ in files.open("t.csv", encoding="cp1252").scan()) == 30_001
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert caught.value.line == 30_002
    assert peak < 10_000_000
