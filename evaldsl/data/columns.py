"""One name for each column, however its files and rows spell it."""

from collections.abc import Mapping
from dataclasses import dataclass

from evaldsl.core.errors import suggest
from evaldsl.data.source import MAX_COLUMNS, DataError, clean_header, header_key

_MAX_LAYOUTS = 4096


@dataclass(frozen=True)
class Layout:
    """The columns that a record's fields belong to."""

    names: tuple[str, ...]
    labels: tuple[tuple[str, int], ...]  # for the row's hash: each plain name and its field's position, sorted


class Columns:
    def __init__(self, rename: Mapping[str, str]) -> None:
        self._rename = rename
        self._new_names: dict[str, str] = {}
        for new, old in rename.items():
            other = self._new_names.setdefault(header_key(old), new)
            if other != new:
                raise DataError(f"`{old}` is renamed twice, to `{other}` and to `{new}`", field="columns")
        self._names: dict[str, str] = {}  # by plain name
        self._written: dict[str, str] = {}  # the same, before renaming
        self._layouts: dict[tuple[str, ...], Layout] = {}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._names.values())

    def layout(self, fields: tuple[str, ...]) -> Layout:
        """Return the layout of a record with these fields, and add the columns that are new.

        Raises a DataError without a place if two fields have one name.
        """
        if layout := self._layouts.get(fields):
            return layout
        positions: dict[str, int] = {}
        for position, field in enumerate(fields):
            written = header_key(field)
            name = self._new_names.get(written) or clean_header(field)
            plain = header_key(name)
            if positions.setdefault(plain, position) != position:
                raise _clash(fields[positions[plain]], field, name)
            if plain not in self._names and len(self._names) >= MAX_COLUMNS:
                raise DataError(f"there are more columns than the limit of {MAX_COLUMNS:,}")
            self._written.setdefault(written, clean_header(field))
            self._names.setdefault(plain, name)
        if len(self._layouts) >= _MAX_LAYOUTS:
            self._layouts.clear()
        labels = tuple((f"{plain}\x1f", position) for plain, position in sorted(positions.items()))
        names = tuple(self._names[plain] for plain in positions)
        layout = Layout(names, labels)
        self._layouts[fields] = layout
        return layout

    def find(self, name: str) -> str | None:
        """Find a column by its name, or by the one it had before it was renamed."""
        plain = header_key(name)
        if plain not in self._names and plain in self._new_names:
            plain = header_key(self._new_names[plain])
        return self._names.get(plain)

    def missing_column(self, key: str | None) -> DataError | None:
        """Return the fault if a renamed column or the key column has not been met."""
        for old in self._rename.values():
            if header_key(old) not in self._written:
                hint = suggest(old, self._written.values(), "columns")
                return DataError(f"there is no column `{old}` to rename", hint, field="columns")
        if key is not None and self.find(key) is None:
            hint = suggest(key, self.names, "columns")
            return DataError(f"there is no column `{key}` to use as the key", hint, field="key")
        return None


def _clash(first: str, second: str, name: str) -> DataError:
    first, second = clean_header(first), clean_header(second)
    if header_key(first) != header_key(second):
        message = f"after renaming, `{first}` and `{second}` are both `{name}`"
        return DataError(message, "rename the other one too in `columns`", field="columns")
    if first == second:
        return DataError(f"two columns are named `{first}`", "rename one of them")
    message = f"the columns `{first}` and `{second}` have the same name, because case and spacing are ignored"
    return DataError(message, "rename one of them")
