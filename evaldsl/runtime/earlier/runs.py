"""The earlier runs that `--outputs-from` and `--against` name, as each eval's evaluator needs them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from evaldsl.analysis.outline import pair_with_plan
from evaldsl.comparison.pair import RunPair
from evaldsl.compiler.plan import EvalPlan, Plan, Selection, make_plan
from evaldsl.compiler.spec import Target
from evaldsl.records.notices import Notice
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult, Summary, TargetResult
from evaldsl.runtime.earlier.baselines import find_baseline, newer_imported
from evaldsl.runtime.earlier.rescoring import Rescoring
from evaldsl.runtime.earlier.results import StoredResults
from evaldsl.runtime.options import Options
from evaldsl.store import History
from evaldsl.store.upgrade import upgrade_for_scoring


@dataclass(frozen=True)
class EarlierRuns:
    outputs: RunPair | None = None
    against: RunPair | None = None
    notices: Sequence[Notice] = ()

    @classmethod
    def find(cls, history: History, options: Options, plan: Plan) -> Self:
        outputs = None
        against = None
        notices: list[Notice] = []
        if options.outputs_from is not None:
            run = _with_outline(history.find(options.outputs_from))
            outputs = pair_with_plan(upgrade_for_scoring(run, plan), plan)
        if options.against is not None:
            run = find_baseline(history, options.against, options, plan)
            notices += newer_imported(history, options.against, run, plan)
            against = pair_with_plan(upgrade_for_scoring(run, plan), plan)
        return cls(outputs, against, notices)

    @classmethod
    def with_outputs(cls, history: History, options: Options, plan: Plan) -> Self:
        """Like `find`, but without `--outputs-from` the outputs are those of the spec's last run."""
        source = options.outputs_from or _last_run(history, plan)
        return cls.find(history, replace(options, outputs_from=source), plan)

    def with_same_rows(self, plan: Plan) -> Plan:
        """The plan in which `--limit` and `--sample` keep to the rows that they chose for the earlier run.

        Otherwise to add rows at the top of the file, to sort it or to renumber it would leave few pairs.
        """
        pair = self.outputs or self.against
        if not pair:
            return plan
        preferred = {}
        for part in plan.evals:
            if part.keys is None or part.eval.name not in pair.evals:
                continue
            keys = _earlier_choice(pair, part.eval.name, plan.selection, has_outputs=pair is self.outputs)
            is_log = any(target.kind.is_recorded for target in part.targets)
            if is_log and plan.selection.sample is None:  # its new rows may be all that shows a change
                keys |= part.keys
            if not keys <= part.keys:
                preferred[part.eval.name] = keys
        if not preferred:
            return plan
        plan = make_plan(plan.spec, replace(plan.selection, preferred=preferred))
        return plan.with_stored_targets() if self.outputs else plan

    def note_in(self, summary: Summary) -> None:
        if self.outputs:
            summary.outputs_from = self.outputs.before.summary.run
        if self.against:
            summary.against = self.against.before.summary.run

    def pinned(self, options: Options) -> Options:
        """Name each run by its id, since `last` or a name will mean another when this run is resumed."""
        if self.outputs:
            options = replace(options, outputs_from=self.outputs.before.address)
        if self.against:
            options = replace(options, against=self.against.before.address)
        return options

    def outputs_for(self, part: EvalPlan, columns_of: Callable[[Target], frozenset[str]]) -> StoredResults | None:
        if not (self.outputs and part.eval.has_targets):
            return None
        return StoredResults(self.outputs, part, columns_of)

    def rescoring_for(self, part: EvalPlan, columns_of: Callable[[Target], frozenset[str]]) -> Rescoring | None:
        if not (self.against and part.eval.name in self.against.evals):
            return None
        return Rescoring(part.eval, self.against, StoredResults(self.against, part, columns_of))


def _earlier_choice(pair: RunPair, name: str, selection: Selection, has_outputs: bool) -> set[str]:
    """Return today's keys of the earlier rows that the flags would choose, had the data not been edited."""
    by_target: dict[str, list[str]] = defaultdict(list)
    for record in pair.renamed.rows():
        if record["eval"] == name and record["repeat"] == 1:
            by_target[record["target"]].append(record["key"])
    chosen: set[str] = set()
    for keys in by_target.values():
        if selection.sample is None:
            chosen.update(keys[: selection.limit])
        elif len(keys) <= selection.sample:
            chosen.update(keys)
    if selection.sample is None or has_outputs:
        return chosen
    # A row that kept its key is drawn again by itself, and new rows must have their chance too.
    return chosen & pair.moved_rows(name)


def _last_run(history: History, plan: Plan) -> str | None:
    """Find the spec's latest run with answers that are not recorded in the dataset."""
    if all(target.kind.is_recorded for part in plan.evals for target in part.targets):
        return None
    path = str(plan.spec.path.resolve())
    names = {part.eval.name for part in plan.evals}
    for summary in history.summaries():
        if summary.spec == path and summary.is_finished and names & summary.evals.keys():
            return summary.run
    return None


def _with_outline(run: Run) -> Run:
    """An unfinished run names its evals and targets only in its records, whose outputs can still be used."""
    if run.summary.seconds is not None:
        return run
    summary = run.summary.model_copy(deep=True)
    for record in run.rows():
        result = summary.evals.setdefault(record["eval"], EvalResult(targets={}))
        result.targets.setdefault(record["target"], TargetResult(rows=0, metrics={}))
    return replace(run, summary=summary)
