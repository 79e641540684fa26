"""A dataset's columns, as the checker sees them."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

from evaldsl.compiler.expressions import types
from evaldsl.core.content import attachment_of, is_parts
from evaldsl.core.errors import suggest
from evaldsl.core.values import plain_name
from evaldsl.data import DataError, Row, Table
from evaldsl.data.nested import path_to

_ROWS_TO_GUESS_TYPES = 100


class KnownColumns:
    """Without a table, every name is taken for a column. Either way, `wanted` gathers those asked for."""

    def __init__(
        self, table: Table | None = None, dataset: str = "", reads_all_rows: bool = True, is_traces: bool = False
    ) -> None:
        self.table, self.dataset, self._reads_all_rows = table, dataset, reads_all_rows
        self.is_traces = is_traces  # known even if the files cannot be read
        self.wanted: set[str] = set()
        self._all_known = table is not None and table.complete

    def find(self, name: str) -> str | None:
        """The header that a name stands for."""
        self.wanted.add(wanted := plain_name(name))
        if self.table is None:
            return name
        header = next((header for header in self.table.columns if plain_name(header) == wanted), None)
        if header is not None or self._all_known or self.table.complete:
            return header
        if not self._reads_all_rows:
            return name
        # A JSON file's later rows may bring columns of their own. A bad row is reported when the rows are checked.
        with suppress(DataError):
            for _ in self.table.rows():
                pass
        self._all_known = True
        return self.find(name)

    def type_of(self, header: str) -> types.Type:
        if self.table and header in self.table.list_columns:
            return types.ANY  # it stands for a list or for its text
        cells = [cell for row in self._first_rows if (cell := row.values.get(header)) is not None]
        if any(attachment_of(cell) or is_parts(cell) for cell in cells):
            return replace(types.ANY, attaches=True)
        return types.CELL if cells and all(isinstance(cell, str) for cell in cells) else types.ANY

    def bare_names(self) -> list[str]:
        """Each column as an expression would name it."""
        headers = self.table.columns if self.table else ()
        bare = {header: re.sub(r"[\s\-_]+", "_", header.strip()).lower() for header in headers}
        return [name if name.isidentifier() else f'row["{header}"]' for header, name in bare.items()]

    def no_such(self, name: str) -> tuple[str, str | None]:
        headers = self.table.columns if self.table else ()
        return f"the dataset `{self.dataset}` has no column `{name}`", self.way_to(name) or suggest(
            name, headers, "columns"
        )

    def way_to(self, name: str) -> str | None:
        """The hint for a name that is a field of nested items."""
        if not (self._first_rows and (path := path_to(self._first_rows[0].values, name))):
            return None
        return f"the items of `{path}` have this field; to make one row per item, put `{path}` in the dataset's `each`"

    @cached_property
    def _first_rows(self) -> list[Row]:
        with suppress(DataError):
            return list(islice(self.table.rows(), _ROWS_TO_GUESS_TYPES)) if self.table else []
        return []
