"""`join`: the columns of a second file, added to the rows that have the same key."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

from evaldsl.core.errors import listing, suggest
from evaldsl.core.values import Value, preview, size_of, to_text
from evaldsl.data.columns import Columns
from evaldsl.data.source import MAX_DOCUMENT, DataError, DatasetPart, Join, Record, header_key


def joined(parts: list[DatasetPart], others: list[DatasetPart], join: Join, on: set[str]) -> list[DatasetPart]:
    """`on` holds the plain names that the key may have.

    The joined files stay parts of the dataset, so they are fingerprinted and watched. They give only their faults.
    """
    joining = _Joining(parts, others, join, on)
    added = [(0, joining.columns.layout(names).names) for part in others for _, names in part.headers]
    return [
        *(replace(part, headers=[], records=partial(joining.faults, part.path)) for part in others),
        *(replace(part, headers=[*part.headers, *added], records=partial(joining.records, part)) for part in parts),
    ]


@dataclass(slots=True)
class _Entry:
    path: Path | None
    line: int
    values: dict[str, Value]


class _Joining:
    def __init__(self, parts: list[DatasetPart], others: list[DatasetPart], join: Join, on: set[str]) -> None:
        self._parts, self._others, self._join, self._on = parts, others, join, on
        self._other_name = listing(join.source.paths, "or")
        self.columns = Columns(join.source.rename)
        for part in others:
            for line, names in part.headers:
                try:
                    self.columns.layout(names)
                except DataError as error:
                    raise DataError(error.message, error.hint, part.path, line, "join") from None
        if absence := self.columns.absence(None):
            raise DataError(absence.message, absence.hint, others[0].path, field="join")
        for part in parts:
            self._check_key([name for _, names in part.headers for name in names], part)
        self._check_key(list(self.columns.names), others[0])

    def _check_key(self, names: list[str], part: DatasetPart) -> None:
        if self._on.isdisjoint(map(header_key, names)):
            hint = suggest(self._join.on, dict.fromkeys(names), "columns")
            raise DataError(f"there is no column `{self._join.on}` to join on", hint, part.path, field="join")

    def faults(self, path: Path | None) -> Iterator[Record]:
        return (fault for fault in self._index[1] if fault.path == path)

    def records(self, part: DatasetPart) -> Iterator[Record]:
        for record in part.records():
            try:
                yield record if isinstance(record, DataError) else (record[0], *self._merged(record[1], record[2]))
            except DataError as error:
                line = None if isinstance(record, DataError) else record[0]
                yield DataError(error.message, error.hint, part.path, line, "join")

    def _merged(self, names: tuple[str, ...], cells: Value) -> tuple[tuple[str, ...], list[Value]]:
        key = self._key(names, cells)
        if (entry := self._index[0].get(key)) is None:
            hint = "every key must be in both files"
            raise DataError(f"{self._shown(key)}, but no row of {self._other_name} has this key", hint)
        row, own = dict(zip(names, cells, strict=True)), _by_plain_name(names)
        for (name, cell), plain in zip(entry.values.items(), _by_plain_name(tuple(entry.values)), strict=True):
            if plain in self._on:
                continue
            if (kept := row.get(column := own.get(plain, name))) is None:
                row[column] = cell
            elif cell is not None and kept != cell and to_text(kept) != to_text(cell):
                message = f"`{name}` is {preview(kept, 30)} here, but {preview(cell, 30)} in {self._other_name}"
                raise DataError(message, f'to keep both, add `columns: {{ other_{plain}: "{name}" }}` inside `join`')
        return tuple(row), list(row.values())

    @cached_property
    def _index(self) -> tuple[dict[str, _Entry], list[DataError]]:
        """The joined rows by their keys, and the faults of their files."""
        entries: dict[str, _Entry] = {}
        faults: list[DataError] = []
        size = 0
        for part in self._others:
            for record in part.records():
                if isinstance(record, DataError):
                    faults.append(record)
                    continue
                line, fields, cells = record
                if (size := size + size_of(list(cells))) > MAX_DOCUMENT:
                    message = f"the joined rows are larger than the limit of {MAX_DOCUMENT // 10**6} MB"
                    raise DataError(message, "make the larger file the dataset's `from`", part.path, field="join")
                try:
                    self._add(
                        entries,
                        _Entry(part.path, line, dict(zip(self.columns.layout(fields).names, cells, strict=True))),
                    )
                except DataError as error:
                    faults.append(DataError(error.message, error.hint, part.path, line, "join"))
        return entries, faults + self._unmatched(entries)

    def _add(self, entries: dict[str, _Entry], entry: _Entry) -> None:
        if not (key := self._key(tuple(entry.values), list(entry.values.values()))):
            raise DataError(self._shown(key), "fill in the key")
        if (first := entries.setdefault(key, entry)) is not entry:
            place = f"line {first.line}" + (
                f" of `{first.path.name}`" if first.path and first.path != entry.path else ""
            )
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
        more = f", and {len(left) - 1:,} more keys here are unmatched" if len(left) > 1 else ""
        message = f"{self._shown(key)}, but no row of the dataset's `from` has this key{more}"
        return [DataError(message, "every key must be in both files", entry.path, entry.line, "join")]

    def _key(self, names: tuple[str, ...], cells: Value) -> str:
        own = _by_plain_name(names)
        return next((to_text(cells[names.index(own[on])]).strip() for on in sorted(self._on) if on in own), "")

    def _shown(self, key: str) -> str:
        return f"the key `{self._join.on}` is {preview(key) if key else 'blank'}"


@lru_cache(maxsize=256)
def _by_plain_name(names: tuple[str, ...]) -> dict[str, str]:
    return {header_key(name): name for name in names}
