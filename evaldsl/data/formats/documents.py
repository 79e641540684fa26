"""What JSON and YAML share: finding the rows in a document that was read whole."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from evaldsl.core.errors import listing
from evaldsl.core.values import Value, preview
from evaldsl.data.nested import field_named
from evaldsl.data.source import DataError, DatasetPart, Record, Source, count_sought, header_key

_USUAL_NAMES = {"data", "rows", "records", "items", "examples", "cases", "tests", "samples"}


@dataclass
class ParsedFile:
    """A file's top-level values. `lines` holds, by a list's id, the line on which each of its items starts."""

    values: list[Value] = field(default_factory=list)
    lines: dict[int, list[int]] = field(default_factory=dict)


def as_record(value: Value, path: Path, line: int) -> Record:
    if isinstance(value, dict):
        return line, tuple(value), list(value.values())
    message = f"the row is {preview(value)}, not a record of named fields"
    return DataError(message, 'write each row like {"question": "…"}', path, line)


def read_document(document: ParsedFile, path: Path, source: Source) -> DatasetPart:
    if not document.values:
        raise DataError("the file is empty", None, path, 1, "from")
    rows = _parents(document, source) or _find_rows(document, path, source.sought)
    if not rows:
        raise DataError("the file has no rows", None, path, 1, "from")
    lines = document.lines[id(rows)]

    def records() -> Iterator[Record]:
        return (as_record(row, path, line) for row, line in zip(rows, lines, strict=True))

    headers = first_headers(records())
    return DatasetPart(path, headers, True, records)


def first_headers(records: Iterator[Record]) -> list[tuple[int, tuple[str, ...]]]:
    """Return each set of names, with the first line that has it. If there is none, raise the first fault."""
    lines: dict[tuple[str, ...], int] = {}
    fault = None
    for record in records:
        if isinstance(record, DataError):
            fault = fault or record
        else:
            lines.setdefault(record[1], record[0])
    if fault and not lines:
        raise fault
    return [(line, names) for names, line in lines.items()]


def _parents(document: ParsedFile, source: Source) -> list[Value]:
    """Where `each` starts at the top of the file, repeat that record for each of its items, so that rows have lines.

    Its other lists of records, such as another split, are left out unless the spec uses them.
    """
    top = document.values[0]
    if not (source.each and len(document.values) == 1 and isinstance(top, dict)):
        return []
    name = field_named(top, source.each.partition(".")[0])
    if name is None:
        return []
    unused = {other for other, items in _lists_in(top, "") if items and header_key(other) not in source.sought}
    kept = {other: value for other, value in top.items() if other not in unused}
    lines = document.lines.get(id(top[name]))
    values = [top[name]]
    if lines:
        values = [[item] for item in top[name]]
    rows = [kept | {name: value} for value in values]
    document.lines[id(rows)] = lines or [1]
    return rows


def _find_rows(document: ParsedFile, path: Path, sought: frozenset[str]) -> list[Value]:
    """Find the list of a file's rows.

    Several top-level values are rows. One is a list of rows, holds such a list or columns, or is the only row.
    """
    if len(document.values) != 1:
        return document.values
    (top,) = document.values
    if isinstance(top, list):
        return top
    if not isinstance(top, dict):
        return document.values
    lists = dict(_lists_in(top, ""))
    matches = {name: count_sought(_field_names(rows[:100]), sought) for name, rows in lists.items()}
    most = max(matches.values(), default=0)
    if not lists or count_sought(top, sought) > most:
        return _from_columns(top, document) or document.values
    best = [name for name in lists if matches[name] == most]
    best = [name for name in best if lists[name]] or best
    if not most:
        best = [name for name in best if name.lower() in _USUAL_NAMES] or best
    if len(best) > 1:
        message = f"the rows could be in more than one list: {listing(best, 'or')}"
        hint = "keep one list in the file, or pick one in a function and name it with `python:`"
        raise DataError(message, hint, path, next(iter(document.lines[id(lists[best[1]])]), 1), "from")
    return lists[best[0]]


def _field_names(rows: list[Value]) -> set[str]:
    names: set[str] = set()
    for row in rows:
        if isinstance(row, dict):
            names.update(row)
    return names


def _from_columns(top: dict[str, Value], document: ParsedFile) -> list[Value]:
    """Return rows from a list for each column, or from the numbered cells that pandas writes unless told otherwise."""
    columns = list(top.values())
    first = next(iter(columns), None)
    if isinstance(first, dict) and all(map(str.isdigit, first)):
        columns = [list(cells.values()) for cells in columns if isinstance(cells, dict) and list(cells) == list(first)]
    if len(columns) < len(top) or not all(isinstance(cells, list) for cells in columns):
        return []
    if len(set(map(len, columns))) != 1:
        return []
    rows: list[Value] = [dict(zip(top, cells, strict=True)) for cells in zip(*columns, strict=True)]
    if isinstance(first, list):
        document.lines[id(rows)] = document.lines[id(first)]
    else:
        document.lines[id(rows)] = [1] * len(rows)
    return rows


def _lists_in(record: dict[str, Value], prefix: str) -> Iterator[tuple[str, list[Value]]]:
    """Yield the lists in a record that could be rows, each with its dotted path."""
    for name, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < 3:
            yield from _lists_in(value, f"{prefix}{name}.")
        elif isinstance(value, list) and (not value or any(isinstance(item, dict) for item in value)):
            yield prefix + name, value
