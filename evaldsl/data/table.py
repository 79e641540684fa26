"""A dataset as one stream of rows with one set of columns, whatever it is read from."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from evaldsl.core.decoding import open_bytes
from evaldsl.core.values import Value, to_text
from evaldsl.data.columns import Columns
from evaldsl.data.files import file_stamp, read_parts
from evaldsl.data.keys import ContentKeys
from evaldsl.data.lists import list_cell, list_columns
from evaldsl.data.records import read_records
from evaldsl.data.source import DataError, DatasetPart, Source, short_name
from evaldsl.data.textfile import as_data_error
from evaldsl.data.texts import read_texts


@dataclass(frozen=True)
class RowOrigin:
    """The file that a row comes from, or else the name of its records."""

    number: int
    name: str
    path: Path | None

    def place(self, line: int) -> str:
        if self.path:
            return f"{self.name}:{line}"
        return f"row {line} of {self.name}"

    def fault(self, line: int, message: str, hint: str | None = None, field: str | None = None) -> DataError:
        if self.path:
            return DataError(message, hint, self.path, line, field)
        return DataError(f"{self.place(line)}: {message}", hint, field=field)


@dataclass(slots=True)
class Row:
    values: dict[str, Value]
    key: str
    origin: RowOrigin
    line: int

    @property
    def place(self) -> str:
        return self.origin.place(self.line)


def open_table(source: Source) -> "Table":
    """Open a dataset and find its columns. Of the formats that stream, only the head is parsed."""
    if source.decimal not in (None, ".", ","):
        raise DataError('`decimal` must be "." or ","', field="decimal")
    return Table(source, dataset_parts(source))


def dataset_parts(source: Source) -> list[DatasetPart]:
    if source.records is not None:
        return [read_records(source.records, source.name)]
    if source.content == "prose":
        return read_texts(source)
    if source.content == "spans":
        from evaldsl.data.traces.dataset import read_traces

        return read_traces(source)
    return read_parts(source)


class Table:
    def __init__(self, source: Source, parts: list[DatasetPart]) -> None:
        self.source = source
        self.files = tuple(part.path for part in parts if part.path)
        self.warnings = [warning for part in parts for warning in part.warnings]
        self.complete = all(part.complete for part in parts)  # whether `columns` can no longer grow
        self.is_grid = all(part.is_grid for part in parts)
        self.origins = []
        for number, part in enumerate(parts):
            name = source.name
            if part.path:
                name = short_name(part.path, source.folder)
            self.origins.append(RowOrigin(number, name, part.path))
        self.key_column: str | None = None
        self._parts = parts
        self._sought = source.sought
        self._stamps = {path: file_stamp(path) for path in self.files}
        self._columns = Columns(source.rename)
        self._read_headers()
        self._check_named_columns()
        if source.key is not None:
            self.key_column = self._columns.find(source.key)

    def _read_headers(self) -> None:
        for origin, part in zip(self.origins, self._parts, strict=True):
            for line, fields in part.headers:
                try:
                    self._columns.layout(fields)
                except DataError as error:
                    raise origin.fault(line, error.message, error.hint, error.field) from None

    def _check_named_columns(self) -> None:
        if not self.complete and self._columns.missing_column(self.source.key):
            for _ in self._scan():  # a later row may have the column that the head lacks
                pass
        if fault := self._columns.missing_column(self.source.key):
            if len(self.files) == 1:
                fault.path = self.files[0]
            raise fault

    @property
    def columns(self) -> tuple[str, ...]:
        return self._columns.names

    def column(self, name: str) -> str | None:
        """Find a column by its name, or by the one that it had before it was renamed."""
        return self._columns.find(name)

    @cached_property
    def list_columns(self) -> frozenset[str]:
        def sound_rows() -> Iterator[dict[str, Value]]:
            with suppress(DataError):  # faults are reported when the rows are checked
                yield from (row.values for row in self._scan() if isinstance(row, Row))

        return list_columns(sound_rows(), filter(None, map(self._columns.find, self._sought)))

    def fingerprint(self) -> str:
        """Return a hash of the files' bytes, or of the records."""
        digest = hashlib.sha256()
        for part in self._parts:
            if part.path:
                with as_data_error(part.path), open_bytes(part.path) as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            elif part.content_hash:
                digest.update(part.content_hash())
        return digest.hexdigest()[:32]

    def touched(self) -> Path | None:
        """Return a file that has been written to since it was opened, or since this last said so."""
        for path, stamp in self._stamps.items():
            current = file_stamp(path)
            if current != stamp:
                self._stamps[path] = current
                return path
        return None

    def rows(self) -> Iterator[Row]:
        """Yield the rows with their keys, and raise at the first fault. `survey` finds them all beforehand."""
        for row in self.scan(ContentKeys()):
            if isinstance(row, DataError):
                raise row
            yield row

    def scan(self, content_keys: ContentKeys | None = None) -> Iterator[Row | DataError]:
        """Yield rows and faults as they come. Without a key column or `content_keys`, the keys are empty."""
        if self.list_columns:
            return map(self._with_lists, self._scan(content_keys))
        return self._scan(content_keys)

    def _with_lists(self, row: Row | DataError) -> Row | DataError:
        if isinstance(row, Row):
            for name in self.list_columns.intersection(row.values):
                row.values[name] = list_cell(row.values[name])
        return row

    def _scan(self, content_keys: ContentKeys | None = None) -> Iterator[Row | DataError]:
        key_column = self.key_column
        key = ""
        last_fields = None
        for origin, part in zip(self.origins, self._parts, strict=True):
            for record in part.records():
                if isinstance(record, DataError):
                    yield record
                    continue
                line, fields, cells = record
                if fields != last_fields:
                    try:
                        layout = self._columns.layout(fields)
                    except DataError as error:
                        yield origin.fault(line, error.message, error.hint, error.field)
                        continue
                    last_fields = fields
                values = dict(zip(layout.names, cells))  # noqa: B905 (the readers see to the length; this is hot)
                if key_column is not None:
                    key = to_text(values.get(key_column)).strip()
                elif content_keys:
                    key = content_keys.next_key(layout, cells)
                yield Row(values, key, origin, line)
        self.complete = True
