"""The earlier runs that `--outputs-from` and `--against` name, as each eval's evaluator needs them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

from evaldsl.analysis.outline import pair_with_plan
from evaldsl.comparison.pair import RunPair
from evaldsl.compiler.plan import EvalPlan, Plan, Selection, make_plan
from evaldsl.compiler.spec import Target
from evaldsl.core.errors import EvaldslError
from evaldsl.records.notices import Notice, notice
from evaldsl.records.run import Run, check_whole
from evaldsl.records.summary import EvalResult, Summary, TargetResult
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
            run = _baseline(history, options.against, options.name, plan)
            notices += _newer_imported(history, options.against, run, plan)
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
            keys = _earlier_choice(pair, part.eval.name, plan.selection)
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


def _earlier_choice(pair: RunPair, name: str, selection: Selection) -> set[str]:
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
            # The others are drawn again by themselves, and new rows must have their chance too.
            chosen.update(pair.moved_rows(name).intersection(keys))
    return chosen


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


def _baseline(history: History, wanted: str, own_name: str | None, plan: Plan) -> Run:
    """Find the run that `--against` names. Raises EvaldslError if it cannot serve as a baseline."""
    run = history.find(wanted)
    if run.summary.is_imported and wanted == "last":
        message = "`--against last` means the latest run that was made here, and this store has only imported runs"
        raise EvaldslError(message, f"name the baseline, as in `--against {run.address}`")
    is_imported_name = run.summary.is_imported and _is_named(run, wanted)
    if is_imported_name:
        run = history.run_of(next(_imported_with_name(history, wanted, plan), run.summary))
    # A second try, ours or a teammate's, would otherwise be compared with the first, and pass.
    if (wanted in ("last", own_name) or is_imported_name) and not _may_be_baseline(run.summary):
        run = _latest_baseline(history, wanted, run, plan)
    if not run.summary.is_finished:
        hint = f"finish it with `--resume {run.summary.run}`, or name another run"
        raise EvaldslError(f"run {run.address} stopped before its end, so it is no baseline", hint)
    check_whole(run)
    return run


def _latest_baseline(history: History, wanted: str, latest: Run, plan: Plan) -> Run:
    name = None if wanted == "last" else wanted
    made_here = (summary for summary in history.summaries(name) if summary.spec == latest.summary.spec)
    imported = _imported_with_name(history, name, plan) if name else ()
    for summary in chain(made_here, imported):
        if _may_be_baseline(summary):
            return history.run_of(summary)
    message = f"run {latest.address} did not finish or did not pass its comparison, and no other run can stand in"
    hint = f"to compare with a run that did not pass, name it by its id: `--against {latest.address}`"
    raise EvaldslError(message, hint)


def _is_named(run: Run, wanted: str) -> bool:
    """Whether a run was found by its name, and not by its id or its file."""
    return run.address == run.summary.run and wanted == run.summary.name and wanted != run.address


def _imported_with_name(history: History, name: str, plan: Plan) -> Iterator[Summary]:
    """Yield the complete runs that have one of today's evals. A team may call a run of each of its specs `main`."""
    for summary in history.imported_summaries(name):
        if summary.has_all_results and not summary.evals.keys().isdisjoint(plan.spec.evals):
            yield summary


def _newer_imported(history: History, wanted: str, run: Run, plan: Plan) -> Iterator[Notice]:
    baseline = run.summary
    if baseline.is_imported or not _is_named(run, wanted):
        return
    newest = next(_imported_with_name(history, wanted, plan), None)
    if newest and newest.start_time > baseline.start_time:
        message = f"`{wanted}` means run {baseline.run}, which was made here, and not the newer imported {newest.run}"
        yield notice("warning", "newer-import", message, f"to compare with that one, give `--against {newest.run}`")


def _may_be_baseline(summary: Summary) -> bool:
    if not summary.is_finished:
        return False
    if any(checked.compares and checked.passed is False for checked in summary.requirements):
        return False
    return summary.against is None or not any(notice.blocks for notice in summary.notices)
