"""`--against`: which of today's scores must be computed afresh on the earlier outputs, so that both sides are alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from evaldsl.analysis.dataset_form import measured_steps
from evaldsl.analysis.facts import Edits
from evaldsl.analysis.tally import Tally
from evaldsl.comparison.names import kept_columns
from evaldsl.comparison.pair import RunPair, with_scores
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.sandboxed import CommandFunction
from evaldsl.compiler.spec import WHOLE_ROW, Attach, Effect, Eval, LocalFunction, Step, Target, UserFunction
from evaldsl.core.values import Value
from evaldsl.data import Row
from evaldsl.records.rows import Rescored, RowRecord, ScoreRecord, restored_score, stored_value
from evaldsl.records.summary import RULES, EvalResult
from evaldsl.runtime.earlier.results import StoredResults
from evaldsl.runtime.earlier.rows import edited_columns
from evaldsl.runtime.earlier.unreadable import EarlierMisses
from evaldsl.runtime.scores import StepValues, gap_of_step, record_of_score


@dataclass(frozen=True)
class SecondScoring:
    """What it takes to score one output again."""

    record: RowRecord
    scope: Scope
    baseline: Value
    steps: list[Step]
    kept: StepValues  # those of the steps whose stored scores still hold


class Rescoring:
    def __init__(self, eval_: Eval, pair: RunPair, stored: StoredResults) -> None:
        self.pair = pair
        self.rescored: dict[str, None] = {}  # the names of the scores and measures that were computed afresh
        self._eval = eval_
        self._stored = stored
        self._needs = _needs_of(eval_)
        self._figured = {step for step in eval_.steps if step.kind != "let"}
        earlier = pair.renamed.summary.evals[eval_.name]
        kept = kept_columns(earlier, eval_.metrics)
        self._redefined = {step for step in self._figured if step.name not in kept}
        self._unsure = self._unsure_steps() & self._figured
        # The spec and the record show all that these rest on, so their stored scores hold if those are unchanged.
        self._checking_workspace = {step for step in self._steps_not_calling(UserFunction) if "workspace" in step.reads}
        self._reading_files = self._steps_reading_files() & self._figured
        self._logged = measured_steps(eval_, is_only_use=True)
        self._misses = EarlierMisses(eval_, earlier, self._redefined)

    @property
    def edits(self) -> Edits:
        return self._stored.edits

    def _unsure_steps(self) -> set[Step]:
        """Return the steps that may have changed although the spec does not show it.

        A function may read a file, so what calls one is always computed again. Labels, prices and the rules of
        scoring change too, which counts where computing again is free.
        """
        free = self._steps_without(lambda step: bool(step.sites))
        storable = self._steps_without(lambda step: False)
        built_in = self._steps_not_calling(LocalFunction)
        has_older_rules = self.pair.before.summary.rules < RULES
        outdated = {step for step in free if has_older_rules or step.reads & {"labelled", "cost"}}
        return outdated | (storable - built_in)

    def _steps_not_calling(self, kind: type[LocalFunction]) -> set[Step]:
        return self._steps_without(lambda step: any(isinstance(site.effect, kind) for site in step.sites))

    def _steps_reading_files(self) -> set[Step]:
        found: set[Step] = set()
        for step in self._eval.steps:
            if self._needs[step] & found or any(_reads_files(site.effect) for site in step.sites):
                found.add(step)
        return found

    def _steps_without(self, is_costly: Callable[[Step], bool]) -> set[Step]:
        """Return those that need no costly step, and nothing that an earlier run may not have stored."""
        found: set[Step] = set()
        for step in self._eval.steps:
            if not (is_costly(step) or step.needs & {"reply", "replies"}) and self._needs[step] <= found:
                found.add(step)
        return found

    def partner_of(self, record: RowRecord) -> RowRecord | None:
        return self._stored.find(record["target"], record["key"], record["repeat"])

    def work_for(self, record: RowRecord, row: Row, target: Target) -> list[SecondScoring]:
        """Return the work on an earlier output, for those of its scores that must be computed again."""
        cells = self._stored.rows.row_for(record, row.values, target)
        own_cells = self._stored.rows.cells_of(record)
        edited = edited_columns(own_cells, cells)
        reading_edits = self._steps_reading(edited)
        edited_files = self._stored.rows.edited_files(record.get("score_files", {}))
        stale = self._redefined | reading_edits
        if edited_files:
            stale |= self._reading_files
        if self._stored.rows.has_edited_workspace(record):  # so it cannot be made again
            stale |= self._unsure - self._checking_workspace
        else:
            stale |= self._unsure
        if not stale:
            return []
        if record["repeat"] == 1:
            self._note_edits(target, edited_files | self._read_by_scores(edited, reading_edits))
        scorings = [self._of_earlier_output(stale, record, cells, target)]
        # A figure of a logged column alone keeps each run's values, even if a score takes today's as expected ones.
        if target.kind.is_recorded and (logged := reading_edits & self._logged):
            scorings.append(self._of_earlier_output(logged, record, own_cells, target))
        return scorings

    def unedited_work(
        self, earlier: RowRecord, record: RowRecord, scope: Scope, target: Target
    ) -> tuple[SecondScoring, SecondScoring] | None:
        """Return the work to score today's output and the earlier one by the row as it was, if a gate needs that.

        `record` is today's, and `scope` has its row and its results.
        """
        if not (self._eval.requirements and self._eval.has_targets):
            return None
        unedited = self._stored.rows.unedited_cells(earlier, scope.row, target)
        figured = self._steps_reading(set(unedited))
        if not figured:
            return None
        steps, kept = self._steps_for(figured, record)
        ours = SecondScoring(record, Scope(scope.row | unedited, scope.names), scope.names["baseline"], steps, kept)
        cells = self._stored.rows.row_for(earlier, scope.row, target) | unedited
        return ours, self._of_earlier_output(figured & (self._redefined | self._unsure), earlier, cells, target)

    def _of_earlier_output(
        self, stale: set[Step], record: RowRecord, cells: dict[str, Value], target: Target
    ) -> SecondScoring:
        steps, kept = self._steps_for(stale, record)
        scope = Scope(cells, self._stored.output_of(record, target).to_names({}))
        for step in kept:
            if gap := record["scores"][step.name].get("gap"):
                scope.step_marks[step.name] = (gap,)
        return SecondScoring(record, scope, self._baseline_for(record, target), steps, kept)

    def _steps_reading(self, columns: set[str]) -> set[Step]:
        if not columns:
            return set()
        return {step for step in self._figured if WHOLE_ROW in step.columns or columns & step.columns}

    def _read_by_scores(self, columns: set[str], steps: set[Step]) -> set[str]:
        """Return those of the columns that one of these steps reads, if it is a score that was not redefined."""
        read: set[str] = set()
        for step in steps - self._redefined:
            if step.kind == "score":
                read |= step.columns
        return columns if WHOLE_ROW in read else columns & read

    def _note_edits(self, target: Target, columns_and_files: set[str]) -> None:
        self.edits.expected.update((name, target.name) for name in sorted(columns_and_files))

    def _steps_for(self, stale: set[Step], record: RowRecord) -> tuple[list[Step], StepValues]:
        """Return the stale steps with all that they need, and the stored values of the needed scores that hold."""
        needed = set(stale)
        kept: StepValues = {}
        for step in reversed(self._eval.steps):
            if step not in needed:
                continue
            is_stale = step in stale or step in self._redefined
            if not is_stale and step.kind == "score" and step.name in record["scores"]:
                kept[step] = (restored_score(record["scores"][step.name], step.scale), 0)
            else:
                needed |= self._needs[step]
        return [step for step in self._eval.steps if step in needed], kept

    def _baseline_for(self, earlier: RowRecord, target: Target) -> Value:
        first = self._eval.targets[0]
        if target is first or "baseline" not in self._eval.reads:
            return None
        record = self._stored.find(first.name, earlier["key"], earlier["repeat"])
        if record is None:
            return None
        return self._stored.output_of(record, first).to_names({})

    def note(self, done: list[tuple[SecondScoring, StepValues]]) -> Rescored | None:
        """Count an output that was scored again. Return the scores and measures that differ from the stored ones."""
        (work, values), *others = done
        stored = work.record
        self._misses.add(stored, work.scope)
        computed = self.scores_of(work, values)
        for other in others:
            own = self.scores_of(*other)
            computed["scores"] |= own["scores"]
            computed["measures"] |= own["measures"]
        redefined = {step.name for step in self._redefined}
        fresh = Rescored(scores={}, measures={})
        for name, score in computed["scores"].items():
            if name in redefined or _differs(score, stored["scores"].get(name)):
                fresh["scores"][name] = score
        for name, cell in computed["measures"].items():
            gap = computed.get("gaps", {}).get(name)
            old_cell, old_gap = stored.get("measures", {}).get(name), stored.get("gaps", {}).get(name)
            if name in redefined or cell != old_cell or gap != old_gap:
                fresh["measures"][name] = cell
                if gap:
                    fresh.setdefault("gaps", {})[name] = gap
        self.rescored |= dict.fromkeys([*fresh["scores"], *fresh["measures"]])
        if fresh["scores"] or fresh["measures"]:
            return fresh
        return None

    def scores_of(self, work: SecondScoring, values: StepValues) -> Rescored:
        """Return all the scores and measures that were computed."""
        computed = Rescored(scores={}, measures={})
        for step in work.steps:
            if step.kind == "let" or step in work.kept:
                continue
            value, _ = values[step]
            if step.kind == "score":
                computed["scores"][step.name] = record_of_score(self._eval, step, value, work.scope)
                continue
            computed["measures"][step.name] = stored_value(value)
            if gap := gap_of_step(step, value, work.scope):
                computed.setdefault("gaps", {})[step.name] = gap.value
        return computed

    def describe(self, result: EvalResult, tallies: Mapping[str, Tally]) -> Edits:
        """Note in the result what was scored again, and return what had been edited."""
        result.rescored = list(self.rescored)
        result.unreadable = dict(sorted((self._misses.unreadable(tallies) | self._lacking_columns()).items()))
        scores = [score.name for score in self._eval.scores if score in self._redefined]
        self.edits.scores = [name for name in scores if name in self.rescored]
        return self.edits

    def _lacking_columns(self) -> dict[str, str]:
        """Return, by step, the logged column that it measures, if the earlier dataset lacks that."""
        if not self._eval.has_recorded_targets:
            return {}
        return {step.name: min(step.columns) for step in self._logged if step.columns <= self._stored.rows.added}

    def earlier_record(self, record: RowRecord) -> RowRecord | None:
        """Return the partner of one of today's records, with the scores that it was given today."""
        earlier = self.partner_of(record)
        if earlier is None:
            return None
        return with_scores(earlier, record.get("against"))


def _differs(new: ScoreRecord, old: ScoreRecord | None) -> bool:
    parts = ("status", "value", "gap", "fields", "checks", "items")
    return old is None or any(new.get(part) != old.get(part) for part in parts)


def _reads_files(effect: Effect) -> bool:
    """Whether it reads a file or a folder whose hash a row's record keeps."""
    return isinstance(effect, Attach) or (isinstance(effect, CommandFunction) and "files" in effect.folder_parameters)


def _needs_of(eval_: Eval) -> dict[Step, set[Step]]:
    """Return the steps that each step names. A name means a step only after that step."""
    before: dict[str, Step] = {}
    needs = {}
    for step in eval_.steps:
        needs[step] = {before[name] for name in step.needs if name in before}
        if step.kind != "measure":
            before[step.name] = step
    return needs
