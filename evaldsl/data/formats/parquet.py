"""Parquet, read a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evaldsl.core.errors import EvaldslError, MissingExtra
from evaldsl.core.values import Value
from evaldsl.data.convert import from_python
from evaldsl.data.source import DataError, DatasetPart, Record, Source, header_key

_BATCH_ROWS = 1024


def read_parquet(path: Path, source: Source) -> DatasetPart:
    with _opened(path) as file:
        fields = [field for field in file.schema_arrow if _is_column(field, source.sought)]
    names = tuple(field.name for field in fields)

    def records() -> Iterator[Record]:
        number = 0
        with _opened(path) as file:
            # A group at a time: given them all, pyarrow reads ahead and holds on to what it has read.
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(_BATCH_ROWS, [group], list(names), use_threads=False):
                    columns = [_values(batch.column(name), name, path, number) for name in names]
                    for cells in zip(*columns, strict=True):
                        number += 1
                        yield number, names, cells

    return DatasetPart(path, [(0, names)], True, records)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise MissingExtra("reading Parquet", "parquet") from None
    try:
        with path.open("rb") as raw, pyarrow.parquet.ParquetFile(raw, buffer_size=1 << 20) as file:
            yield file
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise DataError(f"the file is not valid Parquet: {reason}", None, path, field="from") from None


def _is_column(field: Any, sought: frozenset[str]) -> bool:
    """Whether to read a field. The index that pandas saves, and images or sound, are read only if the spec asks."""
    is_index = field.name.startswith("__index_level_")
    has_bytes = ": binary" in f": {field.type}".replace("large_", "")
    return not (is_index or has_bytes) or header_key(field.name) in sought


def _values(column: Any, name: str, path: Path, rows_before: int) -> list[Value]:
    from pyarrow import types

    kind = column.type
    if types.is_string(kind) or types.is_large_string(kind) or types.is_integer(kind) or types.is_boolean(kind):
        return list(column.to_pylist())
    values: list[Value] = []
    try:
        for item in _widened(column).to_pylist(maps_as_pydicts="lossy"):
            values.append(from_python(item))
    except EvaldslError as error:
        raise DataError(f"in `{name}`, {error.message}", error.hint, path, rows_before + len(values) + 1) from None
    return values


def _widened(column: Any) -> Any:
    """Widen 32-bit floats through their text, so that 0.1 is 0.1 and not 0.10000000149."""
    if _with_floats_as(column.type, "float64") == column.type:
        return column
    return column.cast(_with_floats_as(column.type, "string")).cast(_with_floats_as(column.type, "float64"))


def _with_floats_as(kind: Any, replacement: str) -> Any:
    import pyarrow
    from pyarrow import types

    if types.is_float32(kind):
        return pyarrow.type_for_alias(replacement)
    if types.is_struct(kind):
        return pyarrow.struct([field.with_type(_with_floats_as(field.type, replacement)) for field in kind])
    if types.is_list(kind):
        return pyarrow.list_(kind.value_field.with_type(_with_floats_as(kind.value_type, replacement)))
    return kind
