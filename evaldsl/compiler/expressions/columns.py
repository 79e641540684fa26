"""A dataset's columns, as the checker sees them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

from evaldsl.compiler.expressions import types
from evaldsl.core.content import attachment_of, is_parts
from evaldsl.core.errors import suggest
from evaldsl.core.values import Value, plain_name, read_truth
from evaldsl.data import DataError, Row, Table
from evaldsl.data.files import USE_FILES
from evaldsl.data.nested import path_to
from evaldsl.data.texts import FILE_COLUMNS

_ROWS_TO_GUESS_TYPES = 100


class KnownColumns:
    """Finds the columns that expressions name, and gathers those names in `wanted`.

    Without a table, every name is taken for a column.
    """

    def __init__(
        self, table: Table | None = None, dataset: str = "", reads_all_rows: bool = True, is_traces: bool = False
    ) -> None:
        self.table = table
        self.dataset = dataset
        self._reads_all_rows = reads_all_rows
        self.is_traces = is_traces  # known even if the files cannot be read
        self.wanted: set[str] = set()
        self._all_known = table is not None and table.complete

    def find(self, name: str) -> str | None:
        """The header that a name stands for."""
        wanted = plain_name(name)
        self.wanted.add(wanted)
        if self.table is None:
            return name
        for header in self.table.columns:
            if plain_name(header) == wanted:
                return header
        if self._all_known or self.table.complete:
            return None
        if not self._reads_all_rows:
            return name
        # A JSON file's later rows may bring columns of their own. A bad row is reported when the rows are checked.
        with suppress(DataError):
            for _ in self.table.rows():
                pass
        self._all_known = True
        return self.find(name)

    def has(self, name: str) -> bool:
        """Whether the data is known to have such a column."""
        header = self.find(name)
        return header is not None and header in self._headers

    def type_of(self, header: str) -> types.Type:
        """Guess a column's type from its first rows."""
        if self.table and header in self.table.list_columns:
            return types.ANY  # it stands for a list or for its text
        cells = [row.values[header] for row in self._first_rows if row.values.get(header) is not None]
        if any(attachment_of(cell) or is_parts(cell) for cell in cells):
            return replace(types.ANY, attaches=True)
        type_ = types.ANY
        if cells and all(isinstance(cell, str) for cell in cells):
            type_ = types.CELL
        if cells and all(map(_is_truth, cells)) and header in self._truth_columns:
            return replace(type_, level="truth", low=0, high=1)
        return type_

    def bare_names(self) -> list[str]:
        """Each column as an expression would name it."""
        return [_bare_name(header) for header in self._headers]

    def no_such(self, name: str) -> tuple[str, str | None]:
        """The message and the hint for a column that is not there."""
        hint = self.reading_hint(name) or suggest(name, self._headers, "columns")
        return f"the dataset `{self.dataset}` has no column `{name}`", hint

    def reading_hint(self, name: str) -> str | None:
        """The hint for a name that the files would have if they were read as documents, or by their nested items."""
        if self.table and name in FILE_COLUMNS and any(path.suffix == ".txt" for path in self.table.files):
            return USE_FILES
        if not self._first_rows:
            return None
        path = path_to(self._first_rows[0].values, name)
        if not path:
            return None
        return f"the items of `{path}` have this field; to make one row per item, put `{path}` in the dataset's `each`"

    @property
    def _headers(self) -> Sequence[str]:
        return self.table.columns if self.table else ()

    @cached_property
    def _truth_columns(self) -> set[str]:
        """The columns that hold only truth values. All rows are read, since stopping early relies on their range."""
        if self.table is None or not self._reads_all_rows:
            return set()
        headers = set(self.table.columns)
        with suppress(DataError):  # a bad row is reported when the rows are checked
            for row in self.table.scan():
                if isinstance(row, Row):
                    headers = {header for header in headers if _is_truth(row.values.get(header))}
                if not headers:
                    break
        return headers

    @cached_property
    def _first_rows(self) -> list[Row]:
        if self.table is None:
            return []
        try:
            return list(islice(self.table.rows(), _ROWS_TO_GUESS_TYPES))
        except DataError:
            return []


def _is_truth(cell: Value) -> bool:
    """Whether a cell is a truth value or blank. Zeros and ones may be counts, so they are not taken for one."""
    if isinstance(cell, str):
        return read_truth(cell) is not None
    return cell is None or isinstance(cell, bool)


def _bare_name(header: str) -> str:
    name = re.sub(r"[\s\-_]+", "_", header.strip()).lower()
    if name.isidentifier():
        return name
    return f'row["{header}"]'
