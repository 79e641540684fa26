"""What a dataset is read from, what each format's reader hands back, and the limits they share."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Value, plain_name

MAX_CELL = 16_000_000  # characters in a cell, or in a line of a streamed file
MAX_COLUMNS = 20_000
MAX_DEPTH = 100  # lists and records inside one another
MAX_DOCUMENT = 500_000_000  # the size of what is read whole, after unpacking


class DataError(EvaldslError):
    """A fault in a dataset. `field` is the dataset's field that is at fault, or that settles the matter."""

    def __init__(
        self,
        message: str,
        hint: str | None = None,
        path: Path | None = None,
        line: int | None = None,
        field: str | None = None,
    ) -> None:
        super().__init__(message, hint)
        self.path = path
        self.line = line
        self.field = field

    def __str__(self) -> str:
        if self.path is None:
            return super().__str__()
        place = str(self.path)
        if self.line:
            place += f":{self.line}"
        return f"{place}: {super().__str__()}"


@dataclass(frozen=True)
class Source:
    """A dataset's declaration, as far as reading goes: `paths` or `records`, and how to take them."""

    paths: tuple[str, ...] = ()  # files or globs
    folder: Path = Path()
    records: Callable[[], Iterable[Mapping[str, Any]]] | None = None
    name: str = "the dataset"  # what messages call a source of records
    key: str | None = None
    rename: Mapping[str, str] = field(default_factory=dict)  # the new name, to the file's
    delimiter: str | None = None
    encoding: str | None = None
    encoding_errors: str = "strict"  # the codec's error handler
    sheet: str | None = None
    wanted: frozenset[str] = frozenset()  # the plain names that the spec looks for; some may be misspelt
    decimal: str | None = None  # "." or ","
    header: tuple[str, ...] = ()  # the columns of a file that does not name them
    each: str | None = None  # the path to the nested items that are the rows
    join: "Join | None" = None
    # What the files hold: rows; spans, of which a row is a trace; or prose, of which a row is a file or a section.
    content: Literal["rows", "spans", "prose"] = "rows"
    split: str | None = None  # how prose is divided into rows

    @property
    def sought(self) -> frozenset[str]:
        """The plain names that the file itself is expected to have."""
        named = list(self.rename.values())
        if self.key:
            named.append(self.key)
        if self.join:
            named.append(self.join.on)
        if self.each:
            named.append(self.each.partition(".")[0])
        return self.wanted | {header_key(name) for name in named}


@dataclass(frozen=True)
class Join:
    source: Source
    on: str


# A line, the names of its fields as the file spells them, and their values. A fault is yielded, so reading goes on.
Record: TypeAlias = tuple[int, tuple[str, ...], Sequence[Value]] | DataError


@dataclass(frozen=True)
class DatasetPart:
    """One file of a dataset, or its records."""

    path: Path | None
    headers: Sequence[tuple[int, tuple[str, ...]]]  # the line and names of the header, or of the first records
    complete: bool  # whether later records have no other names
    records: Callable[[], Iterator[Record]]
    content_hash: Callable[[], bytes] | None = None  # for a part that is no file
    warnings: tuple[DataError, ...] = ()
    is_grid: bool = False  # if True, a blank cell is `none`, and no cell is an empty text


def clean_header(name: str) -> str:
    """Remove a name's outer spaces and zero-width marks, and join accents to their letters."""
    if not name.isascii():
        name = unicodedata.normalize("NFC", re.sub("[\ufeff\u200b\u200e\u200f\u2060]", "", name))
    return name.strip()


def header_key(name: str) -> str:
    return plain_name(clean_header(name))


def count_sought(names: Iterable[str], sought: frozenset[str]) -> int:
    return len(sought.intersection(header_key(name) for name in names if len(name) < 1000))


def short_name(path: Path, folder: Path) -> str:
    """Return a file as the spec names it."""
    if path.is_relative_to(folder):
        path = path.relative_to(folder)
    return os.fspath(path)


def too_large(what: str, limit: int, path: Path) -> DataError:
    hint = "split it, or save it as JSONL or CSV, which are read one row at a time"
    return DataError(f"{what} is larger than the limit of {limit // 10**6} MB", hint, path)
