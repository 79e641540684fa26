"""`--against`: which of today's scores must be computed afresh on the earlier outputs, so that both sides are alike."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from evaldsl.analysis.facts import Edits
from evaldsl.comparison.names import kept_columns
from evaldsl.comparison.pair import RunPair, with_scores
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.spec import WHOLE_ROW, Attach, Eval, Step, Target, UserFunction
from evaldsl.core.values import Value
from evaldsl.data import Row
from evaldsl.records.rows import Rescored, RowRecord, ScoreRecord, restored_score, stored_value
from evaldsl.records.summary import RULES, EvalResult
from evaldsl.records.tally import Tally
from evaldsl.runtime.earlier.results import StoredResults, edited_columns
from evaldsl.runtime.scores import gap_of_step, record_of_score

# Each step's value, and how often `fallback` stood in.
Results: TypeAlias = dict[Step, tuple[Value, int]]


@dataclass(frozen=True)
class EarlierOutput:
    """What it takes to score one earlier output again."""

    record: RowRecord
    scope: Scope
    baseline: Value
    steps: list[Step]
    kept: Results  # those of the steps whose stored scores still hold


class Rescoring:
    def __init__(self, eval_: Eval, pair: RunPair, stored: StoredResults) -> None:
        self._eval, self.pair, self._stored = eval_, pair, stored
        earlier = pair.renamed.summary.evals[eval_.name]
        self._needs = _needs_of(eval_)
        self._figured = [step for step in eval_.steps if step.kind != "let"]
        kept = kept_columns(earlier, eval_.metrics)
        self._redefined = {step for step in self._figured if step.name not in kept}
        self._earlier_scores = {metric.name for metric in earlier.definitions.values() if metric.is_score}
        # A score may have changed without the spec's showing it. A function may read a file, so what calls one is
        # always computed again. Labels, prices and the rules of scoring change too, which counts where that is free.
        free = self._steps_without(lambda step: bool(step.sites))
        storable = self._steps_without(lambda step: False)
        built_in = self._steps_without(lambda step: any(isinstance(site.effect, UserFunction) for site in step.sites))
        has_older_rules = pair.before.summary.rules < RULES
        outdated = {step for step in free if has_older_rules or step.reads & {"labelled", "cost"}}
        self._unsure = (outdated | (storable - built_in)).intersection(self._figured)
        self._attaching: set[Step] = set()
        for step in eval_.steps:
            if self._needs[step] & self._attaching or any(isinstance(site.effect, Attach) for site in step.sites):
                self._attaching.add(step)
        self.rescored: dict[str, None] = {}
        self._outputs: Counter[str] = Counter()  # by target, those that were scored again
        self._missed: Counter[tuple[str, str]] = Counter()  # by target, the expressions that newly find nothing

    def _steps_without(self, is_costly: Callable[[Step], bool]) -> set[Step]:
        """Those that need no costly step, and nothing that an earlier run may not have stored."""
        found: set[Step] = set()
        for step in self._eval.steps:
            if not (is_costly(step) or step.needs & {"reply", "replies"}) and self._needs[step] <= found:
                found.add(step)
        return found

    def work_for(self, row: Row, target: Target, repeat: int) -> EarlierOutput | None:
        target, stored = target.original, self._stored
        if (record := stored.find(target.name, row.key, repeat)) is None:
            return None
        values = stored.row_for(record, row.values, target)
        edited = edited_columns(stored.stored_row(record, row.values), values)
        reading = {step for step in self._figured if edited and (WHOLE_ROW in step.columns or edited & step.columns)}
        files = stored.edited_files(record.get("score_files", {}))
        attaching = self._attaching.intersection(self._figured) if files else set()
        stale = self._redefined | self._unsure | reading | attaching
        if not stale:
            return None
        if repeat == 1:
            stored.edits.expected.update((path, target.name) for path in files)
            read = {column for step in reading - self._redefined if step.kind == "score" for column in step.columns}
            stored.edits.expected.update(
                (column, target.name) for column in edited if WHOLE_ROW in read or column in read
            )
        needed, kept = set(stale), Results()
        for step in reversed(self._eval.steps):
            if step in needed and step not in stale and step.kind == "score" and step.name in record["scores"]:
                kept[step] = restored_score(record["scores"][step.name], step.scale), 0
            elif step in needed:
                needed |= self._needs[step]
        first = self._eval.targets[0]
        other = (
            stored.find(first.name, row.key, repeat) if target is not first and "baseline" in self._eval.reads else None
        )
        scope = Scope(values, stored.results_of(record, row.values, target))
        scope.step_marks = {step.name: (gap,) for step in kept if (gap := record["scores"][step.name].get("gap"))}
        steps = [step for step in self._eval.steps if step in needed]
        baseline = other and stored.results_of(other, row.values, first)
        return EarlierOutput(record, scope, baseline, steps, kept)

    def note(self, work: EarlierOutput, values: Mapping[Step, Value]) -> Rescored | None:
        """The scores and measures that the earlier record lacks, or has otherwise."""
        fresh, stored = Rescored(scores={}, measures={}), work.record
        self._outputs[stored["target"]] += "failure" not in stored
        self._missed.update(
            (stored["target"], it) for it in set(work.scope.missed).difference(stored.get("missed", ()))
        )
        for step in work.steps:
            if step.kind == "let" or step in work.kept:
                continue
            if step.kind == "score":
                score = record_of_score(self._eval, step, values[step], work.scope)
                if step in self._redefined or _differs(score, stored["scores"].get(step.name)):
                    fresh["scores"][step.name], self.rescored[step.name] = score, None
                continue
            cell, gap = stored_value(values[step]), gap_of_step(step, values[step], work.scope)
            old = stored.get("measures", {}).get(step.name), stored.get("gaps", {}).get(step.name)
            if step in self._redefined or (cell, gap) != old:
                fresh["measures"][step.name], self.rescored[step.name] = cell, None
                if gap:
                    fresh.setdefault("gaps", {})[step.name] = gap.value
        return fresh if fresh["scores"] or fresh["measures"] else None

    def describe(self, result: EvalResult, tallies: Mapping[str, Tally]) -> Edits:
        """Note in the result what was scored again, and give what had been edited."""
        result.rescored = list(self.rescored)
        # Today's score may look for a field, or a pattern, that the earlier outputs were never meant to have.
        for (target, expression), count in self._missed.items():
            today = tallies[target]
            if 2 * count > self._outputs[target] and 2 * today.missed[expression] <= today.outputs:
                changed = (step.name for step in self._redefined if step.name in self._earlier_scores)
                result.unreadable |= dict.fromkeys(changed, expression)
        edits = self._stored.edits
        edits.scores = [
            step.name for step in self._eval.scores if step in self._redefined and step.name in self.rescored
        ]
        return edits

    def earlier_record(self, record: RowRecord) -> RowRecord | None:
        """The partner of one of today's records, with the scores that it was given today."""
        earlier = self._stored.find(record["target"], record["key"], record["repeat"])
        return earlier and with_scores(earlier, record.get("against"))


def _differs(new: ScoreRecord, old: ScoreRecord | None) -> bool:
    return old is None or any(new.get(part) != old.get(part) for part in ("status", "value", "gap", "fields", "checks"))


def _needs_of(eval_: Eval) -> dict[Step, set[Step]]:
    """A name means a step only after that step."""
    before: dict[str, Step] = {}
    needs = {}
    for step in eval_.steps:
        needs[step] = {before[name] for name in step.needs if name in before}
        if step.kind != "measure":
            before[step.name] = step
    return needs
