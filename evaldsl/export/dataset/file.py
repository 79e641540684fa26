"""Adding rows to a CSV or JSONL dataset. The file is replaced only once it has been read back with the right cells."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from pathlib import Path

from evaldsl.core.errors import EvaldslError, counted, listing
from evaldsl.core.saving import draft_of, put_in_place
from evaldsl.core.values import DecimalComma, Value, preview, read_number, to_text
from evaldsl.data import DataError, Source, open_table
from evaldsl.data.formats.delimited import TEXT_MARK
from evaldsl.data.source import header_key
from evaldsl.export.dataset.formats import FileFormat, format_of
from evaldsl.export.dataset.rows import ChosenRows, content_key
from evaldsl.records.summary import DatasetForm

Cells = dict[str, Value]


@dataclass
class Added:
    rows: int = 0
    known: int = 0  # those that the file already had
    warnings: list[str] = field(default_factory=list)


class DatasetFile:
    def __init__(self, path: Path, chosen: ChosenRows, form: DatasetForm) -> None:
        self._path = path
        self._chosen = chosen
        self._form = form
        self._exists = path.exists() and path.stat().st_size > 0
        names: dict[str, None] = {}
        has_commas = False
        for _, cells in chosen:
            names |= dict.fromkeys(cells)
            if DecimalComma in map(type, cells.values()):
                has_commas = True
        # The dataset's `columns` will rename them again.
        renamed = {header_key(new): old for new, old in form.columns.items()}
        self._titles = {name: renamed.get(header_key(name), name) for name in names}
        wanted = frozenset(map(header_key, [*names, *self._titles.values()]))
        self._source = Source((f"./{path.name}",), path.parent, wanted=wanted, decimal=form.decimal)
        self._format: FileFormat = format_of(path, self._source, form, list(self._titles.values()), has_commas)
        self._source = replace(self._source, encoding=self._format.encoding, delimiter=self._format.delimiter)
        self._match_columns()
        self._known = {self._identity(row) for row in self._old_rows()}

    def add(self) -> Added:
        added = Added()
        changed: defaultdict[str, dict[str, None]] = defaultdict(dict)  # the columns that each change affects
        rekeyed = 0
        for key, cells in self._chosen:
            identity = self._identity(self._written(cells))
            if identity in self._known:
                added.known += 1
                continue
            added.rows += 1
            if identity != key:
                rekeyed += 1
            for name, cell in cells.items():
                if change := self._format.change_in(cell):
                    changed[change][name] = None
        added.warnings = [change.format(listing(names, most=6)) for change, names in changed.items()]
        if rekeyed:
            rows = counted(rekeyed, "row")
            added.warnings.append(
                f"a cell is written differently in {rows}, which changes the row's key: set the dataset's `key`"
            )
        if added.rows:
            self._replace()
        return added

    def _match_columns(self) -> None:
        """Give each column that the file has the file's spelling, and refuse a file that cannot take the rows."""
        own = {header_key(title): title for title in self._format.columns}
        found = {name: own.get(header_key(title), own.get(header_key(name))) for name, title in self._titles.items()}
        lacking = [self._titles[name] for name, title in found.items() if title is None]
        result_columns = {"eval", "key"}
        if result_columns.issubset(own) and not result_columns.issubset(map(header_key, found)):
            raise EvaldslError(f"{self._path} contains a run's results or labels, not a dataset", "name another file")
        if self._exists and lacking:
            lacks_key = self._form.key in found and found[self._form.key] is None
            # A row that the file has already is never changed, so it would stay without its kept value.
            lacks_kept = any(found.get(column) is None for column in self._chosen.kept.names)
            if self._format.has_fixed_columns or lacks_key or lacks_kept or len(lacking) == len(found):
                message = f"{self._path} has no column for these rows' {listing(lacking, most=6)}"
                raise EvaldslError(message, "add the missing columns to the file, or name another file")
        self._titles |= {name: title for name, title in found.items() if title is not None}

    def _written(self, cells: Cells) -> Cells:
        return {self._titles[name]: self._format.value_of(cell) for name, cell in cells.items()}

    def _identity(self, row: Cells) -> str:
        """Return a row's key in the run's dataset. Columns that only the file has, such as notes, do not count."""
        if self._form.key:
            return to_text(row.get(self._titles[self._form.key])).strip()
        return content_key({name: row.get(title) for name, title in self._titles.items()})

    def _old_rows(self) -> Iterator[Cells]:
        if self._exists:
            for row in open_table(self._source).rows():
                yield row.values

    def _new_rows(self) -> Iterator[Cells]:
        rows = (self._written(cells) for _, cells in self._chosen)
        return (row for row in rows if self._identity(row) not in self._known)

    def _replace(self) -> None:
        # The copy has the file's name, by which the reader knows its format.
        with draft_of(self._path) as draft, tempfile.TemporaryDirectory() as folder:
            copy = Path(folder) / self._path.name
            if self._exists:
                shutil.copyfile(self._path, copy)
            with copy.open("a", encoding=self._format.encoding, newline="") as file:
                try:
                    file.write(self._format.opening)
                    file.writelines(map(self._format.line, self._new_rows()))
                except UnicodeEncodeError as error:
                    lacking = preview(error.object[error.start : error.end])
                    if TEXT_MARK in lacking:
                        lacking = "the invisible character that stops a spreadsheet from reading a cell as a formula"
                    message = f"{self._path} is encoded in {self._format.encoding}, which cannot represent {lacking}"
                    raise EvaldslError(message, "save it as UTF-8, or name another file") from None
            if fault := self._misreading(copy):
                hint = "name a new file that ends in `.jsonl`"
                raise EvaldslError(
                    f"nothing was written, because {self._path} would not be read back correctly: {fault}", hint
                )
            shutil.copyfile(copy, draft)
            put_in_place(draft, self._path)

    def _misreading(self, copy: Path) -> str | None:
        """Read the copy back, and say how it differs from what was meant.

        A reader settles some things from the whole file, such as its header and its decimal mark.
        """
        try:
            rows = (row.values for row in open_table(replace(self._source, folder=copy.parent)).rows())
            for meant, read in zip_longest(chain(self._old_rows(), self._new_rows()), rows):
                if meant is None or read is None:
                    return "it would have a different number of rows"
                for name, cell in meant.items():
                    text, value = _meaning(read.get(name))
                    if _meaning(cell) != (text, value):
                        return f"{preview(cell)} in `{name}` would be read as {preview(value)}"
        except DataError as error:
            return error.message
        return None


def _meaning(cell: Value) -> tuple[str, Value]:
    text = to_text(cell)
    number = read_number(text)
    if number is None:
        return text, text
    return text, number
