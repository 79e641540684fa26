"""Any bytes give rows or a DataError."""

import io
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaldsl.core.values import to_json
from evaldsl.data import DataError, survey

WORDS = r"""a b 1 1,5 1.234 é " ' , ; | { } [ ] : - # ``` sep= &x *x <<: ! ? --- \ud800"""
PIECES = [
    *WORDS.encode().split(),
    *(b" ", b"\t", b"\n", b"\r", b"\0", b"\xff\xfe", b"\xef\xbb\xbf", b"\xe9", b"\x81", b"PAR1", b"PK\x03\x04"),
]
SAMPLES = {
    "t.csv": b'a;b\n"x\ny";1,5\nz;1.234\n',
    "t.tsv": b'a\tb\n"x""y"\t1\nz\t2\n',
    "t.json": b'{"rows": [{"a": "x", "b": [1.50, null]}, {"a": {"c": true}}]}',
    "t.jsonl": b'{"a": "x", "b": [1.50, null]}\n{"a": "y"}\n',
    "t.yaml": b'- &x {a: "x", b: [1, ~]}\n- <<: *x\n  a: |\n    y\n',
}
NOISE = st.lists(st.sampled_from(PIECES), max_size=20).map(b"".join) | st.binary(max_size=20)
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.sampled_from([b"", *PIECES])), max_size=4)


def edited(data, edits):
    for where, length, piece in edits:
        at = int(where * len(data))
        data = data[:at] + piece + data[at + length :]
    return data


def read(files, data, name):
    try:
        table = files.table(data, name, wanted=["a"])
    except DataError as error:
        assert error.path
        return
    found = survey(table)
    if not found.problems:
        rows = list(table.rows())
        assert len({row.key for row in rows}) == found.rows > 0
        assert all(set(row.values) <= set(table.columns) and to_json(row.values).encode() for row in rows)


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=100)
@given(noise=NOISE, edits=EDITS)
def test_text_formats(session_files, name, noise, edits):
    read(session_files, noise, name)
    read(session_files, edited(SAMPLES[name], edits), name)


@pytest.fixture(scope="module")
def members():
    book = openpyxl.Workbook()
    book.active.append(["a", "b"])
    book.active.append([0.5, "x"])
    book.active["A2"].number_format = "0.0%"
    book.save(data := io.BytesIO())
    with zipfile.ZipFile(data) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@given(st.sampled_from(["xl/worksheets/sheet1.xml", "xl/styles.xml", "xl/workbook.xml", "xl/sharedStrings.xml"]), EDITS)
def test_workbooks(session_files, members, damaged, edits):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, edited(content, edits) if name == damaged else content)
    read(session_files, data.getvalue(), "t.xlsx")
    read(session_files, edited(data.getvalue(), edits), "t.xlsx")


@given(EDITS)
def test_parquet(session_files, edits):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pq.write_table(pa.table({"a": ["x", None], "b": [[1.5], []]}), data := io.BytesIO(), store_schema=False)
    in_place = [(where, len(piece), piece) for where, _, piece in edits]
    read(session_files, edited(data.getvalue(), in_place), "t.parquet")
