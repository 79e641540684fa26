"""Stops a run whose data is rewritten under it. Rows are read as they are needed, so they could be of two versions."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from evaldsl.core.errors import EvaldslError, shown_path
from evaldsl.data import Table
from evaldsl.runtime.context import StopSignal


class DataWatch:
    def __init__(self, tables: Iterable[Table], stop: StopSignal) -> None:
        self._fingerprints = {table: table.fingerprint() for table in tables if table.files}
        self._stop = stop
        self._touched: dict[Table, Path] = {}
        self._changed: set[Table] = set()

    def check(self) -> None:
        for table in self._fingerprints:
            self.changed(table)

    def changed(self, table: Table, misread: bool = False) -> bool:
        """A file that was only touched has not changed, unless its rows were `misread` meanwhile."""
        if path := table.touched():
            self._touched[table] = path
        if (misread and table in self._touched) or (path and not self._is_as_it_was(table)):
            self._changed.add(table)
            message = f"{shown_path(self._touched[table])} was changed while the run was reading it"
            self._stop.set(message, "do not change the file until the run ends", resumable=False)
        return table in self._changed

    def _is_as_it_was(self, table: Table) -> bool:
        with suppress(EvaldslError):
            return table.fingerprint() == self._fingerprints[table]
        return False
