"""`join`: the columns of a second file, added to the rows that have the same key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from evaldsl.core.errors import listing, suggest
from evaldsl.core.values import Value, preview, size_of, to_text
from evaldsl.data.columns import Columns
from evaldsl.data.source import MAX_DOCUMENT, DataError, DatasetPart, Join, Record, header_key


def joined(parts: list[DatasetPart], others: list[DatasetPart], join: Join, on: set[str]) -> list[DatasetPart]:
    """Add the columns of the `others` to a dataset's parts. `on` holds the plain names that the key may have.

    The joined files stay parts of the dataset, so they are fingerprinted and watched. They give only their faults.
    """
    joining = _Joining(parts, others, join, on)
    added = []
    for part in others:
        added += [(0, joining.columns.layout(names).names) for _, names in part.headers]
    watched = [replace(part, headers=[], records=partial(joining.faults, part.path)) for part in others]
    merged = [replace(part, headers=[*part.headers, *added], records=partial(joining.records, part)) for part in parts]
    return watched + merged


@dataclass(slots=True)
class _Entry:
    path: Path | None
    line: int
    values: dict[str, Value]


class _Index(NamedTuple):
    entries: dict[str, _Entry]  # the joined rows, by their keys
    faults: list[DataError]  # of their files


class _Joining:
    def __init__(self, parts: list[DatasetPart], others: list[DatasetPart], join: Join, on: set[str]) -> None:
        self._parts = parts
        self._others = others
        self._join = join
        self._on = sorted(on)
        self._other_name = listing(join.source.paths, "or")
        self.columns = Columns(join.source.rename)
        for part in others:
            for line, names in part.headers:
                try:
                    self.columns.layout(names)
                except DataError as error:
                    raise DataError(error.message, error.hint, part.path, line, "join") from None
        if fault := self.columns.missing_column(None):
            raise DataError(fault.message, fault.hint, others[0].path, field="join")
        for part in parts:
            self._check_key([name for _, names in part.headers for name in names], part)
        self._check_key(list(self.columns.names), others[0])

    def _check_key(self, names: list[str], part: DatasetPart) -> None:
        if not any(header_key(name) in self._on for name in names):
            hint = suggest(self._join.on, dict.fromkeys(names), "columns")
            raise DataError(f"there is no column `{self._join.on}` to join on", hint, part.path, field="join")

    def faults(self, path: Path | None) -> Iterator[Record]:
        return (fault for fault in self._index.faults if fault.path == path)

    def records(self, part: DatasetPart) -> Iterator[Record]:
        for record in part.records():
            if isinstance(record, DataError):
                yield record
                continue
            line, names, cells = record
            try:
                row = self._merged(names, cells)
            except DataError as error:
                yield DataError(error.message, error.hint, part.path, line, "join")
            else:
                yield line, tuple(row), list(row.values())

    def _merged(self, names: tuple[str, ...], cells: Sequence[Value]) -> dict[str, Value]:
        key = self._key(names, cells)
        entry = self._index.entries.get(key)
        if entry is None:
            hint = "every key must be in both files"
            raise DataError(f"{self._shown(key)}, but no row of {self._other_name} has this key", hint)
        row = dict(zip(names, cells, strict=True))
        own = _by_plain_name(names)
        for (name, cell), plain in zip(entry.values.items(), _by_plain_name(tuple(entry.values)), strict=True):
            if plain in self._on:
                continue
            column = own.get(plain, name)
            kept = row.get(column)
            if kept is None:
                row[column] = cell
            elif cell is not None and kept != cell and to_text(kept) != to_text(cell):
                message = f"`{name}` is {preview(kept, 30)} here, but {preview(cell, 30)} in {self._other_name}"
                raise DataError(message, f'to keep both, add `columns: {{ other_{plain}: "{name}" }}` inside `join`')
        return row

    @cached_property
    def _index(self) -> _Index:
        entries: dict[str, _Entry] = {}
        faults: list[DataError] = []
        size = 0
        for part in self._others:
            for record in part.records():
                if isinstance(record, DataError):
                    faults.append(record)
                    continue
                line, fields, cells = record
                size += size_of(list(cells))
                if size > MAX_DOCUMENT:
                    message = f"the joined rows are larger than the limit of {MAX_DOCUMENT // 10**6} MB"
                    raise DataError(message, "make the larger file the dataset's `from`", part.path, field="join")
                try:
                    values = dict(zip(self.columns.layout(fields).names, cells, strict=True))
                    self._add(entries, _Entry(part.path, line, values))
                except DataError as error:
                    faults.append(DataError(error.message, error.hint, part.path, line, "join"))
        return _Index(entries, faults + self._unmatched(entries))

    def _add(self, entries: dict[str, _Entry], entry: _Entry) -> None:
        key = self._key(tuple(entry.values), list(entry.values.values()))
        if not key:
            raise DataError(self._shown(key), "fill in the key")
        first = entries.setdefault(key, entry)
        if first is not entry:
            place = f"line {first.line}"
            if first.path and first.path != entry.path:
                place += f" of `{first.path.name}`"
            hint = "keys may repeat only in the dataset's `from`, so remove one row or swap the two files"
            raise DataError(f"{self._shown(key)} both here and on {place}", hint)

    def _unmatched(self, entries: dict[str, _Entry]) -> list[DataError]:
        left = dict(entries)
        for part in self._parts:
            for record in part.records():
                if isinstance(record, DataError):
                    return []  # its key is unknown, and its own fault says more
                left.pop(self._key(record[1], record[2]), None)
        if not left:
            return []
        key, entry = next(iter(left.items()))
        message = f"{self._shown(key)}, but no row of the dataset's `from` has this key"
        if len(left) > 1:
            message += f", and {len(left) - 1:,} more keys here are unmatched"
        return [DataError(message, "every key must be in both files", entry.path, entry.line, "join")]

    def _key(self, names: tuple[str, ...], cells: Sequence[Value]) -> str:
        own = _by_plain_name(names)
        for plain in self._on:
            if plain in own:
                return to_text(cells[names.index(own[plain])]).strip()
        return ""

    def _shown(self, key: str) -> str:
        return f"the key `{self._join.on}` is {preview(key) if key else 'blank'}"


@lru_cache(maxsize=256)
def _by_plain_name(names: tuple[str, ...]) -> dict[str, str]:
    return {header_key(name): name for name in names}
