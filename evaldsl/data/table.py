"""A dataset as one stream of rows with one set of columns, whatever it is read from."""

import hashlib
from collections import deque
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
from evaldsl.data.textfile import blaming


@dataclass(frozen=True)
class Origin:
    """The file that a row comes from, or else the name of its records."""

    number: int
    name: str
    path: Path | None

    def place(self, line: int) -> str:
        return f"{self.name}:{line}" if self.path else f"row {line} of {self.name}"

    def fault(self, line: int, message: str, hint: str | None = None, field: str | None = None) -> DataError:
        if self.path:
            return DataError(message, hint, self.path, line, field)
        return DataError(f"{self.place(line)}: {message}", hint, field=field)


@dataclass(slots=True)
class Row:
    values: dict[str, Value]
    key: str
    origin: Origin
    line: int

    @property
    def place(self) -> str:
        return self.origin.place(self.line)


def open_table(source: Source) -> "Table":
    """Finds a dataset's columns. Of the formats that stream, it parses only the head."""
    if source.decimal not in (None, ".", ","):
        raise DataError('`decimal` must be "." or ","', field="decimal")
    return Table(source, parts_of(source))


def parts_of(source: Source) -> list[DatasetPart]:
    if source.records is not None:
        return [read_records(source.records, source.name)]
    if source.is_traces:
        from evaldsl.data.traces.dataset import read_traces

        return read_traces(source)
    return read_parts(source)


class Table:
    def __init__(self, source: Source, parts: list[DatasetPart]) -> None:
        self.source = source
        self.files = tuple(part.path for part in parts if part.path)
        self.warnings = [warning for part in parts for warning in part.warnings]
        self.complete = all(part.complete for part in parts)  # whether `columns` can no longer grow
        self.origins = [
            Origin(number, short_name(part.path, source.folder) if part.path else source.name, part.path)
            for number, part in enumerate(parts)
        ]
        self.key_column: str | None = None
        self._parts, self._sought = parts, source.sought
        self._stamps = {path: file_stamp(path) for path in self.files}
        self._columns = Columns(source.rename)
        for origin, part in zip(self.origins, parts, strict=True):
            for line, fields in part.headers:
                try:
                    self._columns.layout(fields)
                except DataError as error:
                    raise origin.fault(line, error.message, error.hint, error.field) from None
        if not self.complete and self._columns.absence(source.key):
            deque(self._scan(), maxlen=0)  # a later row may have the column that the head lacks
        if absence := self._columns.absence(source.key):
            absence.path = self.files[0] if len(self.files) == 1 else None
            raise absence
        if source.key is not None:
            self.key_column = self._columns.find(source.key)

    @property
    def columns(self) -> tuple[str, ...]:
        return self._columns.names

    def column(self, name: str) -> str | None:
        """By its name, or by the one that it had before it was renamed."""
        return self._columns.find(name)

    @cached_property
    def list_columns(self) -> frozenset[str]:
        def sound_rows() -> Iterator[dict[str, Value]]:
            with suppress(DataError):  # faults are reported when the rows are checked
                yield from (row.values for row in self._scan() if isinstance(row, Row))

        return list_columns(sound_rows(), filter(None, map(self._columns.find, self._sought)))

    def fingerprint(self) -> str:
        """A hash of the files' bytes, or of the records."""
        digest = hashlib.sha256()
        for part in self._parts:
            if part.path:
                with blaming(part.path), open_bytes(part.path) as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            elif part.content_hash:
                digest.update(part.content_hash())
        return digest.hexdigest()[:32]

    def touched(self) -> Path | None:
        """A file that has been written to since it was opened, or since this last said so."""
        for path, stamp in self._stamps.items():
            if (now := file_stamp(path)) != stamp:
                self._stamps[path] = now
                return path
        return None

    def rows(self) -> Iterator[Row]:
        """Raises the first fault that it meets. `survey` finds them all beforehand."""
        for row in self.scan(ContentKeys()):
            if isinstance(row, DataError):
                raise row
            yield row

    def scan(self, content_keys: ContentKeys | None = None) -> Iterator[Row | DataError]:
        """Rows and faults as they come. Without a key column or `content_keys`, the keys are empty."""
        return map(self._with_lists, self._scan(content_keys)) if self.list_columns else self._scan(content_keys)

    def _with_lists(self, row: Row | DataError) -> Row | DataError:
        if isinstance(row, Row):
            for name in self.list_columns.intersection(row.values):
                row.values[name] = list_cell(row.values[name])
        return row

    def _scan(self, content_keys: ContentKeys | None = None) -> Iterator[Row | DataError]:
        key_column, key, last_fields = self.key_column, "", None
        for origin, part in zip(self.origins, self._parts, strict=True):
            for record in part.records():
                if isinstance(record, DataError):
                    yield record
                    continue
                line, fields, cells = record
                if fields != last_fields:
                    try:
                        layout, last_fields = self._columns.layout(fields), fields
                    except DataError as error:
                        yield origin.fault(line, error.message, error.hint, error.field)
                        continue
                values = dict(zip(layout.names, cells))  # noqa: B905 (the readers see to the length; this is hot)
                if key_column is not None:
                    key = to_text(values.get(key_column)).strip()
                elif content_keys:
                    key = content_keys.next_key(layout, cells)
                yield Row(values, key, origin, line)
        self.complete = True
