"""`each`: a row for each nested item, with the fields of its parents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from evaldsl.core.errors import suggest
from evaldsl.core.values import Value, preview
from evaldsl.data.lists import read_list
from evaldsl.data.source import DataError, DatasetPart, Record, header_key

Lineage: TypeAlias = tuple[dict[str, Value], ...]  # the fields of a row's parents, outermost first, and then its own


def unnested(part: DatasetPart, each: str) -> DatasetPart:
    """Return a part whose rows are the items at the path `each`.

    A parent's `id` is `parent_id` if any item below it has an `id`, so that a column has one meaning in all rows.
    """
    steps = each.split(".")

    def lineages() -> Iterator[tuple[int, Lineage] | DataError]:
        for record in part.records():
            if isinstance(record, DataError):
                yield record
                continue
            line, names, cells = record
            try:
                for lineage in _descend(dict(zip(names, cells, strict=True)), steps):
                    yield line, lineage
            except DataError as error:
                yield DataError(error.message, error.hint, part.path, line, "each")

    levels: list[dict[str, None]] = [{} for _ in range(len(steps) + 1)]
    fault = None
    for found in lineages():
        if isinstance(found, DataError):
            fault = fault or found
        else:
            for level, fields in zip(levels, found[1], strict=True):
                level.update(dict.fromkeys(fields))
    if not any(levels):
        raise fault or DataError(f"there are no items under `{each}`", None, part.path, field="each")
    columns = _column_names(levels)

    def records() -> Iterator[Record]:
        for found in lineages():
            if isinstance(found, DataError):
                yield found
                continue
            line, lineage = found
            row = {}
            for names, fields in zip(columns, lineage, strict=True):
                for name, cell in fields.items():
                    row[names[name]] = cell
            yield line, tuple(row), list(row.values())

    first_line = part.headers[0][0]
    headers = []
    for names in columns:
        headers += [(first_line, (name,)) for name in names.values()]
    return replace(part, headers=headers, complete=True, records=records)


def _descend(record: dict[str, Value], steps: Sequence[str]) -> Iterator[Lineage]:
    if not steps:
        yield (record,)
        return
    name = field_named(record, steps[0])
    if name is None:
        raise DataError(f"there is no field `{steps[0]}` for `each`", suggest(steps[0], record, "available fields"))
    value = record[name]
    items = value
    if isinstance(value, str):
        items = read_list(value)
    elif isinstance(value, dict):
        items = [value]
    if value is not None and not isinstance(items, list):
        raise DataError(f"`{name}` is {preview(value)}, but `each` needs a list")
    others = {other: cell for other, cell in record.items() if other != name}
    for item in items or ():
        fields = item if isinstance(item, dict) else {name: item}
        for lineage in _descend(fields, steps[1:]):
            yield others, *lineage


def field_named(record: dict[str, Value], step: str) -> str | None:
    """Return a record's own spelling of a field's name."""
    if step in record:
        return step
    plain = header_key(step)
    for name in record:
        if header_key(name) == plain:
            return name
    return None


def _column_names(levels: list[dict[str, None]]) -> list[dict[str, str]]:
    """Return the column of each field, for each level. Where names clash, the inner level keeps its own."""
    columns: list[dict[str, str]] = []
    taken: set[str] = set()
    for level in reversed(levels):
        names = {}
        for field in level:
            name = field
            while header_key(name) in taken:
                name = f"parent_{name}"
            names[field] = name
            if name != field:
                taken.add(header_key(name))
        taken.update(map(header_key, names.values()))
        columns.insert(0, names)
    return columns


def path_to(value: Value, name: str) -> str | None:
    """Return the steps from a row to the items of a nested list that have a field `name`, if there are such."""
    if not isinstance(value, dict):
        return None
    for step, items in value.items():
        if isinstance(items, list) and items and isinstance(items[0], dict):
            if field_named(items[0], name):
                return str(step)
            if below := path_to(items[0], name):
                return f"{step}.{below}"
    return None
