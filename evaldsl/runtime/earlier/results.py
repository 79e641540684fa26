"""Targets' results as an earlier run stored them, for `--outputs-from` and `--against`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from evaldsl.analysis.facts import Edits
from evaldsl.analysis.filling import FILES, InputEdit
from evaldsl.comparison.keys import cell_text
from evaldsl.comparison.pair import RunPair
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.plan import EvalPlan
from evaldsl.compiler.sandboxed import SandboxedFunction, WorkspaceProgram
from evaldsl.compiler.spec import WHOLE_ROW, Attach, Target
from evaldsl.core.errors import EvaldslError, counted
from evaldsl.core.redaction import is_redacted_form
from evaldsl.core.values import SheetNumber, Unscored, Value, plain_name, read_number, to_text
from evaldsl.data.attachments import content_hash, read_attachment
from evaldsl.data.folders import hash_of_folder
from evaldsl.data.lists import list_cell
from evaldsl.data.paths import ProjectPaths
from evaldsl.records.notices import Notice, hash_of_loss, notice
from evaldsl.records.numbers import restored_cells
from evaldsl.records.rows import RowRecord
from evaldsl.records.summary import EvalResult
from evaldsl.records.target_output import RECORDABLE, TargetOutput
from evaldsl.records.transcript import EPISODE_ROLES, events_of
from evaldsl.records.workspace import folder_key
from evaldsl.runtime.earlier.outputs import stored_output
from evaldsl.runtime.stack import RowCaller


class StoredResults:
    """One eval of an earlier run, looked up by the rows and targets of today's."""

    def __init__(self, pair: RunPair, plan: EvalPlan, columns_of: Callable[[Target], frozenset[str]]) -> None:
        self.label = pair.label
        self._pair = pair
        self._plan = plan
        self._columns_of = columns_of
        self._given: dict[str, set[str]] = {}
        self._paths = _project_paths(plan)
        self._hashes: dict[str, str] = {}
        today = {plain_name(header): header for header in plan.table.columns}
        self._headers = {header: today.get(plain_name(header), header) for header in pair.headers(plan.eval.name)}
        self._added = set(plan.table.columns).difference(self._headers.values())
        self._dropped = set(self._headers.values()).difference(plan.table.columns)

    @cached_property
    def edits(self) -> Edits:
        """What differs from the earlier run. The edits of inputs are known at once, and the rest as rows are run."""
        return Edits(self.label, {target.name: self._input_edits(target.original) for target in self._plan.targets})

    def find(self, target: str, key: str, repeat: int) -> RowRecord | None:
        return self._pair.find(self._plan.eval.name, target, key, repeat)

    def take(self, scope: Scope, target: Target, calls: RowCaller) -> TargetOutput:
        """Return the stored output. The scope gets the row to score it against, and `calls` the calls that made it."""
        record = self.find(target.name, calls.row[-1], calls.repeat)
        if record is None:
            return TargetOutput.failed(Unscored(f"{self.label} has no output for this row", "not stored"))
        scope.row = self.row_for(record, scope.row, target)
        calls.transcript += [event for event in events_of(record) if event.role in EPISODE_ROLES]
        calls.files = record.get("input_files", {})
        calls.reply_id = record.get("reply_id")
        return self.output_of(record, target)

    def output_of(self, record: RowRecord, target: Target) -> TargetOutput:
        cells = self.stored_row(record)
        given = [cells[header] for header in sorted(self._given_to(target)) if header in cells]
        return stored_output(record, given, target, self._plan.eval, self.label)

    def stored_row(self, record: RowRecord) -> dict[str, Value]:
        """Return the record's row under today's headers, with its cells read as today's are."""
        row = {self._headers[header]: cell for header, cell in restored_cells(record).items()}
        for header in self._plan.table.list_columns.intersection(row):
            row[header] = list_cell(row[header])
        return row

    def row_for(self, record: RowRecord, row: dict[str, Value], target: Target) -> dict[str, Value]:
        """Return today's row with its expected values, unless the stored output answers another input than it has."""
        stored = self.stored_row(record)
        if not self._plan.eval.has_targets:
            return stored  # its outputs are among its cells
        if target.kind.is_recorded:
            return row | {header: stored.get(header) for header in self._given_to(target)}
        if not self._edited_inputs(record, stored, row, target):
            return row
        if self._dropped:  # a new column may then be an input under another name
            return stored
        return stored | {header: row.get(header) for header in self._added}

    def _edited_inputs(
        self, record: RowRecord, stored: Mapping[str, Value], row: Mapping[str, Value], target: Target
    ) -> dict[str, str]:
        """Return the target's inputs that differ from the record's, each with what it is today."""
        edited = {}
        for header in self._given_to(target):
            old, new = stored.get(header), row.get(header)
            if header in self._added:  # it must be blank, or have the cell of a column that was renamed
                is_edited = cell_text(new) not in ([cell_text(stored.get(name)) for name in self._dropped] or [""])
            else:
                is_edited = _differ(old, new) and cell_text(old) != cell_text(new)
            if is_edited:
                edited[header] = cell_text(new)
        if paths := self.edited_files(record.get("input_files", {})):
            edited[FILES] = str([self._hashes.get(path) for path in sorted(paths)])
        return edited

    def _input_edits(self, target: Target) -> list[InputEdit]:
        """Compare the whole dataset, so that an edit has one id whichever rows are run."""
        if target.kind.is_recorded:
            return []
        name = self._plan.eval.name
        digests: dict[str, dict[str, str]] = defaultdict(dict)  # by input and row
        for row in self._pair.later_rows(name):
            record = self.find(target.name, row.key, 1) if target.name in row.targets else None
            if record is None:
                continue
            for edited, text in self._edited_inputs(record, self.stored_row(record), row.cells, target).items():
                digests[edited][row.key] = hash_of_loss(text)
        edits = []
        for edited, by_key in sorted(digests.items()):
            edits.append(InputEdit(edited, self.label, set(by_key), hash_of_loss(name, edited, sorted(by_key.items()))))
        return edits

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

    def check(self) -> Iterator[Notice]:
        """Raise EvaldslError if a target has no stored output at all, and warn of rows that have none."""
        name = self._plan.eval.name
        found: Counter[int] = Counter()
        for row, indexes in self._plan.rows():
            for index in indexes:
                if self._pair.has(name, self._plan.targets[index].name, row.key, self._plan.eval.repeats):
                    found[index] += 1
        for index, target in enumerate(self._plan.targets):
            if target.name not in self._pair.targets.get(name, ()):
                message = f"{self.label} has no outputs of the target `{target.name}` in the eval `{name}`"
                raise EvaldslError(message, "select the evals and targets that it has, with `--eval` and `--target`")
            rows = self._plan.counts[index]
            missing = rows - found[index]
            if not missing:
                continue
            message = f"{self.label} has no output of `{target.name}` for {missing:,} of {counted(rows, 'row')}"
            hint = "use that run's `--limit`, `--sample`, `--seed`, `--until-decided` and `repeats`"
            if not self._plan.eval.dataset.key:
                hint += ". Without a `key`, a row whose input was edited counts as a different row"
            if missing == rows:
                raise EvaldslError(message, hint)
            yield notice("warning", "outputs-missing", f"{message}, which will be unscored", hint, eval=name)

    def describe(self, result: EvalResult) -> Edits:
        """Give each target the fingerprints of what made its outputs, and say what has been edited since."""
        stored = self._pair.renamed.summary.evals[self._plan.eval.name]
        for name, today in result.targets.items():
            then = stored.targets[name]
            if then.fingerprint not in ("", today.fingerprint) or then.code not in ("", today.code):
                self.edits.targets.append(name)
                today.fingerprint = then.fingerprint
                today.code = then.code
        return self.edits

    def _given_to(self, target: Target) -> set[str]:
        """Return the columns that are a target's input or, if it is recorded, its results in the earlier dataset."""
        if target.name not in self._given:
            names = {plain_name(name) for name in self._columns_of(target)}
            headers = set(self._headers.values())
            if target.kind.is_recorded:
                names.update(RECORDABLE)
            else:
                headers |= self._added
                if self._plan.table.source.content == "prose":  # a target that gets only the path may read the file
                    names.add("text")
            if WHOLE_ROW not in names:
                headers = {header for header in headers if plain_name(header) in names}
            self._given[target.name] = headers
        return self._given[target.name]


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
