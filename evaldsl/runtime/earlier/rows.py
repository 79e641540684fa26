"""An earlier run's rows beside today's: which of their cells and files have been edited since."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from evaldsl.analysis.dataset_form import measured_columns
from evaldsl.analysis.filling import FILES, InputEdit
from evaldsl.comparison.keys import cell_text
from evaldsl.comparison.pair import RunPair
from evaldsl.compiler.plan import EvalPlan
from evaldsl.compiler.sandboxed import SandboxedFunction, WorkspaceProgram
from evaldsl.compiler.spec import WHOLE_ROW, Attach, Target
from evaldsl.core.errors import EvaldslError
from evaldsl.core.redaction import is_redacted_form
from evaldsl.core.values import DecimalComma, ListCell, SheetNumber, Value, plain_name, read_number, to_text
from evaldsl.data.attachments import content_hash, read_attachment
from evaldsl.data.folders import hash_of_folder
from evaldsl.data.lists import list_cell
from evaldsl.data.paths import ProjectPaths
from evaldsl.records.notices import hash_of_loss
from evaldsl.records.numbers import restored_cells
from evaldsl.records.rows import RowRecord
from evaldsl.records.target_output import RECORDABLE
from evaldsl.records.workspace import folder_key

_SAMPLE_ROWS = 1000
_SAME_CELLS = 0.25  # the share of its cells that a renamed column keeps, although it may be edited too


class EarlierRows:
    def __init__(self, pair: RunPair, plan: EvalPlan, columns_of: Callable[[Target], frozenset[str]]) -> None:
        self._pair = pair
        self._plan = plan
        self._columns_of = columns_of
        self._given: dict[str, set[str]] = {}
        self._paths = _project_paths(plan)
        self._hashes: dict[str, str] = {}
        today = {plain_name(header): header for header in plan.table.columns}
        self._headers = {header: today.get(plain_name(header), header) for header in pair.headers(plan.eval.name)}
        self._headers |= self._renamed_headers()
        self.added = set(plan.table.columns).difference(self._headers.values())

    def _renamed_headers(self) -> dict[str, str]:
        """Return the new header of each column that is gone, if a new column has many of its cells."""
        added = [header for header in self._plan.table.columns if header not in self._headers.values()]
        gone = [header for header, today in self._headers.items() if today not in self._plan.table.columns]
        if not (added and gone and self._plan.eval.has_targets):
            return {}
        filled = Counter[str]()
        agreed = Counter[tuple[str, str]]()
        for row in islice(self._pair.later_rows(self._plan.eval.name), _SAMPLE_ROWS):
            records = (self._pair.find(self._plan.eval.name, target, row.key, 1) for target in row.targets)
            record = next(filter(None, records), None)
            cells = restored_cells(record) if record else {}
            for old in gone:
                if text := _meaning_of(cells.get(old)):
                    filled[old] += 1
                    agreed.update((old, new) for new in added if _meaning_of(row.cells.get(new)) == text)
        renamed: dict[str, str] = {}
        for (old, new), count in agreed.most_common():
            if count >= _SAME_CELLS * filled[old] and old not in renamed and new not in renamed.values():
                renamed[old] = new
        return renamed

    def cells_of(self, record: RowRecord) -> dict[str, Value]:
        """Return the record's row under today's headers, with its cells read as today's are."""
        row = {self._headers[header]: cell for header, cell in restored_cells(record).items()}
        for header in self._plan.table.list_columns.intersection(row):
            row[header] = list_cell(row[header])
        return row

    def given_to(self, target: Target) -> set[str]:
        """Return the columns that are a target's input or, if it is recorded, its results in the earlier dataset."""
        if target.name not in self._given:
            names = {plain_name(name) for name in self._columns_of(target)}
            headers = set(self._headers.values())
            if target.kind.is_recorded:
                names.update(RECORDABLE, map(plain_name, measured_columns(self._plan.eval)))
            else:
                headers |= self.added
                if self._plan.table.source.content == "prose":  # a target that gets only the path may read the file
                    names.add("text")
            if WHOLE_ROW not in names:
                headers = {header for header in headers if plain_name(header) in names}
            self._given[target.name] = headers
        return self._given[target.name]

    def row_for(self, record: RowRecord, row: dict[str, Value], target: Target) -> dict[str, Value]:
        """Return today's row with its expected values, unless the stored output answers another input than it has."""
        stored = self.cells_of(record)
        if not self._plan.eval.has_targets:
            return stored  # its outputs are among its cells
        if target.kind.is_recorded:
            return row | {header: stored.get(header) for header in self.given_to(target)}
        if not self._edited_inputs(record, stored, row, target):
            return row
        return stored | {header: row.get(header) for header in self.added}

    def unedited_cells(self, record: RowRecord, row: dict[str, Value], target: Target) -> dict[str, Value]:
        """Return the record's cells that differ from today's, other than the target's inputs or results."""
        stored = self.cells_of(record)
        edited = edited_columns(stored, row) - self.given_to(target) - self.added
        return {header: stored.get(header) for header in edited.intersection(self._plan.table.columns)}

    def input_edits(self, target: Target) -> list[InputEdit]:
        """Compare the whole dataset, so that an edit has one id whichever rows are run."""
        if target.kind.is_recorded:
            return []
        eval_name = self._plan.eval.name
        digests: dict[str, dict[str, str]] = defaultdict(dict)  # by input and row
        for row in self._pair.later_rows(eval_name):
            record = self._pair.find(eval_name, target.name, row.key, 1)
            if record is None or target.name not in row.targets:
                continue
            for name, text in self._edited_inputs(record, self.cells_of(record), row.cells, target).items():
                digests[name][row.key] = hash_of_loss(text)
        edits = []
        for name, by_key in sorted(digests.items()):
            digest = hash_of_loss(eval_name, name, sorted(by_key.items()))
            edits.append(InputEdit(name, name in self.added, self._pair.label, set(by_key), digest))
        return edits

    def _edited_inputs(
        self, record: RowRecord, stored: Mapping[str, Value], row: Mapping[str, Value], target: Target
    ) -> dict[str, str]:
        """Return the target's inputs that differ from the record's, each with what it is today."""
        edited = {}
        for header in self.given_to(target):
            old, new = stored.get(header), row.get(header)
            if _differ(old, new) and _meaning_of(old) != _meaning_of(new):
                edited[header] = _meaning_of(new)
        if paths := self.edited_files(record.get("input_files", {})):
            edited[FILES] = str([self._hashes.get(path) for path in sorted(paths)])
        return edited

    def edited_files(self, hashes: dict[str, str]) -> set[str]:
        """Return the paths whose files no longer have these hashes."""
        if not self._paths:
            return set()
        return {path for path, then in hashes.items() if self._hash_of(path, self._paths) != then}

    def has_edited_workspace(self, record: RowRecord) -> bool:
        workspace = record.get("workspace")
        return bool(workspace and self.edited_files({folder_key(workspace["folder"]): workspace["hash"]}))

    def _hash_of(self, path: str, paths: ProjectPaths) -> str | None:
        """None if the file or the folder is gone."""
        if path not in self._hashes:
            with suppress(EvaldslError, OSError):
                if path == folder_key(path):
                    self._hashes[path] = hash_of_folder(paths.folder_at(path))
                else:
                    self._hashes[path] = content_hash(read_attachment(path, paths))
        return self._hashes.get(path)


def _project_paths(plan: EvalPlan) -> ProjectPaths | None:
    """None if the eval reads no file or folder for its rows."""
    for called in replace(plan, targets=tuple(target.original for target in plan.targets)).callees:
        if isinstance(called, Attach):
            return called.paths
        if isinstance(called, WorkspaceProgram | SandboxedFunction):
            return called.sandbox.paths
    return None


def edited_columns(before: dict[str, Value], after: dict[str, Value]) -> set[str]:
    """Return the columns whose cells differ. A cell that has only moved between formats, as from 1 to "1", does not."""
    return {header for header in before.keys() | after.keys() if _differ(before.get(header), after.get(header))}


def _differ(old: Value, new: Value) -> bool:
    if isinstance(old, SheetNumber) or isinstance(new, SheetNumber):
        return to_text(old) != to_text(new) or read_number(to_text(old)) != read_number(to_text(new))
    if old == new:
        return False
    old_text = to_text(old)
    new_text = to_text(new)
    return old_text != new_text and not is_redacted_form(old_text, new_text)


def _meaning_of(cell: Value) -> str:
    """Return a text that is the same however a spreadsheet or another format has spelt the cell."""
    if isinstance(cell, ListCell) and isinstance(cell.parsed, list):
        return cell_text(cell.parsed)
    if isinstance(cell, DecimalComma):
        return cell_text(read_number(cell))
    return cell_text(cell)
