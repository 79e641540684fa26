import datetime
import io
import sys
from decimal import Decimal

import pytest

from evaldsl.core.errors import MissingExtra
from evaldsl.core.values import to_json

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


def parquet(**columns):
    pq.write_table(pa.table(columns), data := io.BytesIO(), row_group_size=1500)
    return data.getvalue()


def test_values_keep_their_spelling(files):
    data = parquet(
        text=["007"],
        small=pa.array([0.1], pa.float32()),
        scores=pa.array([[{"p": 0.3}]], pa.list_(pa.struct([("p", pa.float32())]))),
        price=[Decimal("1.10")],
        blank=[float("nan")],
        day=[datetime.date(2024, 3, 5)],
        at=pa.array([datetime.datetime(2024, 3, 5, 14, 7)], pa.timestamp("ns")),
        tags=pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        __index_level_0__=[9],
    )
    assert to_json(files.values(data, "t.parquet")) == (
        '[{"text": "007", "small": 0.1, "scores": [{"p": 0.3}], "price": 1.10, "blank": null, '
        '"day": "2024-03-05", "at": "2024-03-05T14:07:00", "tags": {"a": 1}}]'
    )


def test_rows_are_numbered_across_groups(files):
    rows = list(files.table(parquet(n=range(1, 4001)), "t.parquet").rows())
    assert [row.place for row in rows] == [f"t.parquet:{row.values['n']}" for row in rows]
    assert len(rows) == 4000


def test_binary_data_is_an_error_only_where_it_is_used(files):
    data = parquet(q=["a"], image=[{"bytes": b"\xff\xd8"}])
    assert files.values(data, "t.parquet", wanted=["q"]) == [{"q": "a"}]
    assert "in `image`, binary data" in files.problem(data, "t.parquet", wanted=["image"]).message


def test_a_file_that_is_cut_off_is_an_error(files):
    assert "not valid Parquet" in files.problem(parquet(q=["a"])[:-9], "t.parquet").message


def test_without_pyarrow_the_error_names_the_extra(files, monkeypatch):
    data = parquet(q=["a"])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(MissingExtra, match="`parquet` extra"):
        files.table(data, "t.parquet")
