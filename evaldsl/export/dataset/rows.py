"""`show --out`: a run's rows as its dataset gave them, ready to be written as a dataset again."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from evaldsl.analysis.browsing import Focus
from evaldsl.core.errors import EvaldslError, listing
from evaldsl.core.values import Value, to_json, to_text
from evaldsl.data.columns import Columns
from evaldsl.data.keys import ContentKeys
from evaldsl.export.dataset.kept import KeptValues, Lack
from evaldsl.records.numbers import restored_cells
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import DatasetForm


def content_key(cells: dict[str, Value]) -> str:
    """The key of a row in a dataset without `key`, if no earlier row has the same content."""
    return ContentKeys().next_key(Columns({}).layout(tuple(cells)), list(cells.values()))


class ChosenRows:
    """The dataset's rows behind some of a run's records. Only their keys are held in memory."""

    def __init__(self, run: Run, records: Iterable[tuple[str, str]], focus: Focus, kept: KeptValues) -> None:
        """`records` gives an eval and a key for each. The kept values are those of the target in `focus`."""
        self._run = run
        self._focus = focus
        self.kept = kept
        self.left_out: dict[str, Lack] = {}  # by key; known once the rows have been gone through
        self._keys = defaultdict[str, set[str]](set)
        for name, key in records:
            self._keys[name].add(key)
        forms = [self._form_of(name) for name in self._keys]
        if len({form.name for form in forms}) > 1:
            message = f"these rows come from different datasets, in the evals {listing(self._keys)}"
            raise EvaldslError(message, "write one file for each, with `--eval NAME`")
        self.form = forms[0] if forms else None
        if kept.names:
            kept.check(self._records())

    def __iter__(self) -> Iterator[tuple[str, dict[str, Value]]]:
        """Each row's key and cells, once, in the dataset's order.

        Where targets take different rows by `where`, a key has a row for each. All come, so that the targets pair.
        """
        has_key = bool(self.form and self.form.key)
        seen = set[tuple[str, str]]()
        for record, kept_cells in self._with_kept_cells():
            cells = restored_cells(record) | kept_cells
            content = content_key(cells)
            key = record["key"]
            if kept_cells and not has_key:
                key = content
            elif not has_key:
                key = key[: len(content)]  # without the number that tells equal rows apart
            if (key, content) not in seen:
                seen.add((key, content))
                yield key, cells

    def _records(self) -> Iterator[RowRecord]:
        for record in self._run.rows():
            is_chosen = record["key"] in self._keys.get(record["eval"], ())
            if is_chosen and (not self.kept.names or self._focus.has(record)):
                yield record

    def _with_kept_cells(self) -> Iterator[tuple[RowRecord, dict[str, Value]]]:
        """Of a row's repeats, the first that has all the kept values gives them."""
        done: set[str] = set()
        for record in self._records():
            key = record["key"]
            if key in done:
                continue
            cells = self.kept.cells(record, self._run.summary.evals.get(record["eval"]))
            if isinstance(cells, Lack):
                self.left_out.setdefault(key, cells)
                continue
            if cells:
                done.add(key)
                self.left_out.pop(key, None)
            yield record, cells

    def _form_of(self, name: str) -> DatasetForm:
        result = self._run.summary.evals.get(name)
        if result and result.dataset:
            return result.dataset
        return DatasetForm(name=name, key=self._key_column(name))

    def _key_column(self, name: str) -> str | None:
        """Find the column that holds every row's key, where the summary does not say, as in an interrupted run."""
        columns: list[str] | None = None
        for record in self._run.rows():
            if record["eval"] != name:
                continue
            cells = restored_cells(record)
            if columns is None:
                columns = list(cells)
            columns = [column for column in columns if to_text(cells.get(column)).strip() == record["key"]]
        return columns[0] if columns else None


def how_to_read(run: Run, form: DatasetForm, path: Path) -> str:
    """Say what to change in the dataset's declaration. Paths there start from the spec's folder."""
    place = Path(os.path.relpath(path, run.summary.spec_folder)).as_posix()
    fields = f"from: {to_json(place)}"
    for field, column in (("key", form.key), ("cluster", form.cluster)):
        if column:
            fields += f", {field}: {column if column.isidentifier() else to_json(column)}"
    keeps_header = path.suffix.lower() == ".csv" and form.shaped_by == ["header"]
    if form.shaped_by and not keeps_header:
        return f"To run them, give the dataset `{fields}`, without its {listing(form.shaped_by)}."
    return f"To run them, give the dataset `{fields}`."
