"""Which stored run `--against` means, where `last` or a name fits several."""

import math
from collections.abc import Iterator
from itertools import chain

from evaldsl.compiler.plan import Plan
from evaldsl.core.errors import EvaldslError
from evaldsl.records.notices import Notice, notice
from evaldsl.records.run import Run, check_whole
from evaldsl.records.summary import Summary
from evaldsl.runtime.options import Options
from evaldsl.store import History


def find_baseline(history: History, wanted: str, options: Options, plan: Plan) -> Run:
    """Find the run that `--against` names. Raises EvaldslError if it cannot serve as a baseline."""
    run = history.find(wanted)
    if run.summary.is_imported and wanted == "last":
        message = "`--against last` means the latest run that was made here, and this store has only imported runs"
        raise EvaldslError(message, f"name the baseline, as in `--against {run.address}`")
    is_imported_name = run.summary.is_imported and _is_named(run, wanted)
    if is_imported_name:
        run = history.run_of(next(_imported_with_name(history, wanted, plan), run.summary))
    # A second try, ours or a teammate's, would otherwise be compared with the first, and pass.
    if (wanted in ("last", options.name) or is_imported_name) and not _may_be_baseline(run.summary):
        run = _latest_baseline(history, wanted, run, plan)
    if wanted in ("last", options.name) and not run.summary.is_imported:
        run = _large_enough(history, wanted, run, options)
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


def _large_enough(history: History, wanted: str, latest: Run, options: Options) -> Run:
    """Pass over runs of a smaller part, if another can stand in. A trial on twenty rows must not replace a baseline."""
    if not _is_smaller(history, latest.summary, options):
        return latest
    for summary in history.summaries(None if wanted == "last" else wanted):
        is_usable = summary.spec == latest.summary.spec and _may_be_baseline(summary)
        if is_usable and not _is_smaller(history, summary, options):
            return history.run_of(summary)
    return latest


def _is_smaller(history: History, summary: Summary, options: Options) -> bool:
    """Whether its flags left out rows, evals or targets that today's do not."""
    if not options.until_decided and any(result.stopped_early for result in summary.evals.values()):
        return True
    flags = history.setup(summary.run).options
    for name, chosen in (("eval", options.eval), ("target", options.target)):
        if flags.get(name) and not (chosen and set(chosen) <= set(flags[name])):
            return True
    return _most_rows(flags.get("limit"), flags.get("sample")) < _most_rows(options.limit, options.sample)


def _most_rows(limit: int | None, sample: int | None) -> float:
    return min(limit or math.inf, sample or math.inf)


def _is_named(run: Run, wanted: str) -> bool:
    """Whether a run was found by its name, and not by its id or its file."""
    return run.address == run.summary.run and wanted == run.summary.name and wanted != run.address


def _imported_with_name(history: History, name: str, plan: Plan) -> Iterator[Summary]:
    """Yield the complete runs that have one of today's evals. A team may call a run of each of its specs `main`."""
    for summary in history.imported_summaries(name):
        if summary.has_all_results and not summary.evals.keys().isdisjoint(plan.spec.evals):
            yield summary


def newer_imported(history: History, wanted: str, run: Run, plan: Plan) -> Iterator[Notice]:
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
