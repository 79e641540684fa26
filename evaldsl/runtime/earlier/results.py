"""Targets' results as an earlier run stored them, for `--outputs-from` and `--against`."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

from evaldsl.analysis.facts import Edits
from evaldsl.comparison.pair import RunPair
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.plan import EvalPlan
from evaldsl.compiler.spec import Target
from evaldsl.core.errors import EvaldslError, counted
from evaldsl.core.values import Unscored
from evaldsl.records.notices import Notice, notice
from evaldsl.records.rows import RowRecord
from evaldsl.records.summary import EvalResult
from evaldsl.records.target_output import TargetOutput
from evaldsl.records.transcript import EPISODE_ROLES, events_of
from evaldsl.runtime.earlier.outputs import stored_output
from evaldsl.runtime.earlier.rows import EarlierRows
from evaldsl.runtime.stack import RowCaller


class StoredResults:
    """One eval of an earlier run, looked up by the rows and targets of today's."""

    def __init__(self, pair: RunPair, plan: EvalPlan, columns_of: Callable[[Target], frozenset[str]]) -> None:
        self.label = pair.label
        self.rows = EarlierRows(pair, plan, columns_of)
        self._pair = pair
        self._plan = plan

    @cached_property
    def edits(self) -> Edits:
        """What differs from the earlier run. The edits of inputs are known at once, and the rest as rows are run."""
        inputs = {target.name: self.rows.input_edits(target.original) for target in self._plan.targets}
        return Edits(self.label, inputs)

    def find(self, target: str, key: str, repeat: int) -> RowRecord | None:
        return self._pair.find(self._plan.eval.name, target, key, repeat)

    def take(self, scope: Scope, target: Target, calls: RowCaller) -> TargetOutput:
        """Return the stored output. The scope gets the row to score it against, and `calls` the calls that made it."""
        record = self.find(target.name, calls.row[-1], calls.repeat)
        if record is None:
            return TargetOutput.failed(Unscored(f"{self.label} has no output for this row", "not stored"))
        scope.row = self.rows.row_for(record, scope.row, target)
        calls.transcript += [event for event in events_of(record) if event.role in EPISODE_ROLES]
        calls.files = record.get("input_files", {})
        calls.reply_id = record.get("reply_id")
        return self.output_of(record, target)

    def output_of(self, record: RowRecord, target: Target) -> TargetOutput:
        cells = self.rows.cells_of(record)
        given = [cells[header] for header in sorted(self.rows.given_to(target)) if header in cells]
        return stored_output(record, given, target, self._plan.eval, self.label)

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
            hint = "to take only the rows that it has, give their number as `--limit`, and use its `repeats`"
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
