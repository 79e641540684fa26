"""`show --out`: a run's rows as its dataset gave them, ready to be written as a dataset again."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from evaldsl.core.errors import EvaldslError, listing
from evaldsl.core.values import DecimalComma, SheetNumber, Spelled, Value, read_number, to_json, to_text
from evaldsl.data.columns import Columns
from evaldsl.data.keys import ContentKeys
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import DatasetForm


def content_key(cells: dict[str, Value]) -> str:
    """The key of a row in a dataset without `key`, if no earlier row has the same content."""
    return ContentKeys().next_key(Columns({}).layout(tuple(cells)), list(cells.values()))


class ChosenRows:
    """The dataset's rows behind some of a run's records. Only their keys are held in memory."""

    def __init__(self, run: Run, records: Iterable[tuple[str, str]]) -> None:
        """`records` gives an eval and a key for each."""
        self._run, self._keys = run, defaultdict[str, set[str]](set)
        for name, key in records:
            self._keys[name].add(key)
        forms = [self._form_of(name) for name in self._keys]
        if len({form.name for form in forms}) > 1:
            message = f"these rows come from different datasets, in the evals {listing(self._keys)}"
            raise EvaldslError(message, "write one file for each, with `--eval NAME`")
        self.form = forms[0] if forms else None

    def __iter__(self) -> Iterator[tuple[str, dict[str, Value]]]:
        """Each row's key and cells, once, in the dataset's order.

        Where targets take different rows by `where`, a key has a row for each. All come, so that the targets pair.
        """
        seen = set[tuple[str, str]]()
        for record in self._run.rows():
            if record["key"] in self._keys.get(record["eval"], ()):
                cells = _cells(record)
                content = content_key(cells)
                key = record["key"] if self.form and self.form.key else record["key"][: len(content)]
                if (key, content) not in seen:
                    seen.add((key, content))
                    yield key, cells

    def _form_of(self, name: str) -> DatasetForm:
        """A run of an earlier release, or one that was interrupted, has only its rows to show the key's column."""
        if (result := self._run.summary.evals.get(name)) and result.dataset:
            return result.dataset
        columns: list[str] | None = None
        for record in (it for it in self._run.rows() if it["eval"] == name):
            row = _cells(record)
            columns = [
                it for it in (row if columns is None else columns) if to_text(row.get(it)).strip() == record["key"]
            ]
        return DatasetForm(name=name, key=next(iter(columns or ()), None))


def _cells(record: RowRecord) -> dict[str, Value]:
    """With what JSON does not keep of numbers."""
    cells = dict(record["row"])
    for name in record.get("spellings", cells if "decimal" in record else ()):
        if isinstance(cell := cells[name], str):
            cells[name] = cell if read_number(DecimalComma(cell)) is None else DecimalComma(cell)
        elif "spellings" in record:
            cells[name] = Spelled(record["spellings"][name])
    for name, number in record.get("numbers", {}).get("row", {}).items():
        if isinstance(cells[name], str):
            cells[name] = SheetNumber.of(cells[name], number)
    return cells


def how_to_read(run: Run, form: DatasetForm, path: Path) -> str:
    """What to change in the dataset's declaration. Paths there start from the spec's folder."""
    place = Path(os.path.relpath(path, Path(run.summary.spec).parent)).as_posix()
    key = f", key: {form.key if form.key.isidentifier() else to_json(form.key)}" if form.key else ""
    kept = ["header"] if path.suffix.lower() == ".csv" and form.shaped_by == ["header"] else []
    dropped = [name for name in form.shaped_by if name not in kept]
    without = f", without its {listing(dropped)}" if dropped else ""
    return f"To run them, give the dataset `from: {to_json(place)}{key}`{without}."
