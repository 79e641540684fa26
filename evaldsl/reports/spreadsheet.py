"""A run's rows as CSV that a spreadsheet opens rightly: numbers stay numbers, and no text becomes a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from evaldsl.core.content import display_text
from evaldsl.core.values import Value
from evaldsl.records.rows import RowRecord, flat_record
from evaldsl.records.run import Run
from evaldsl.reports.text import harmless

LONGEST_CELL = 32_767  # in UTF-16 units; Excel spills a longer one into the rows below

_FORMULA = re.compile(r"[\s\u200b\ufeff]*[=+\-@＝＋－＠]|[\t\n]")
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_CUT = "… [cut]"


def csv_lines(run: Run) -> Iterator[str]:
    """Write a run as CSV. It reads the rows twice, since the header needs them all."""
    titles = _titles(map(_flat, run.rows()))
    yield "\ufeff" + _line(titles)  # without the mark, Excel assumes a local encoding
    for cells in map(_flat, run.rows()):
        yield _line(map(cells.get, titles))


def _flat(record: RowRecord) -> dict[str, Value]:
    for score in record["scores"].values():
        if isinstance(score["value"], bool):  # a spreadsheet's AVERAGE passes over TRUE and FALSE
            score["value"] = int(score["value"])
    return flat_record(record)


def _titles(records: Iterable[dict[str, Value]]) -> list[str]:
    """List the columns. One that only some rows have stands after the one that it follows in them."""
    titles = ["eval", "target", "key", "repeat"]
    known = set(titles)
    for cells in records:
        if cells.keys() <= known:
            continue
        for before, title in pairwise(cells):
            if title not in known:
                titles.insert(titles.index(before) + 1, title)
                known.add(title)
    return titles


def _line(values: Iterable[Value]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(_cell, values))
    return line.getvalue()


def _cell(value: Value) -> str:
    if value is None:
        return ""
    if type(value) in (int, float):
        return repr(value)
    text = harmless(display_text(value))
    if _FORMULA.match(text) and not (len(text) < 400 and _NUMBER.fullmatch(text)):
        text = "'" + text
    if len(text) > LONGEST_CELL // 2:
        units = text.encode("utf-16-le")
        if len(units) > 2 * LONGEST_CELL:
            return units[: 2 * (LONGEST_CELL - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
    return text
