"""Which stored run `--against` means, where `last` or a name fits several."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Self

from evaldsl.compiler.plan import Plan
from evaldsl.core.errors import EvaldslError
from evaldsl.records.notices import Notice, notice
from evaldsl.records.run import Run, check_whole
from evaldsl.records.summary import Summary
from evaldsl.runtime.options import Options
from evaldsl.store import History

_RECENT_RUNS = 200  # of a spec, which are looked through for its baseline


def find_baseline(history: History, wanted: str, options: Options, plan: Plan) -> Run:
    """Find the run that `--against` names. Raises EvaldslError if it cannot serve as a baseline."""
    run = history.find(wanted)
    if run.summary.is_imported and wanted == "last":
        message = "`--against last` means the latest run that was made here, and this store has only imported runs"
        raise EvaldslError(message, f"name the baseline, as in `--against {run.address}`")
    # A second try, ours or a teammate's, would otherwise be compared with the first, and pass.
    if wanted == "last":
        run = _latest_baseline(history, None, run, options, plan)
    elif _is_named(run, wanted) and (wanted == options.name or run.summary.is_imported):
        run = _latest_baseline(history, wanted, run, options, plan)
    if not run.summary.is_finished:
        hint = f"finish it with `--resume {run.summary.run}`, or name another run"
        raise EvaldslError(f"run {run.address} stopped before its end, so it is no baseline", hint)
    check_whole(run)
    return run


def _latest_baseline(history: History, name: str | None, latest: Run, options: Options, plan: Plan) -> Run:
    made_here = (run for run in history.summaries(name) if run.spec == latest.summary.spec and run.is_finished)
    recent = list(islice(made_here, _RECENT_RUNS))
    candidates = _candidates(history, recent)
    large_enough = (summary for summary, extent in candidates if _is_large_enough(summary, extent, options))
    smaller = (summary for summary, _ in candidates)
    imported = _imported_with_name(history, name, plan) if name else ()
    its_baseline = (run for run in history.summaries(name) if run.run == latest.summary.against)
    for summary in chain(large_enough, smaller, recent, made_here, imported, [latest.summary], its_baseline):
        if _may_be_baseline(summary):
            return history.run_of(summary)
    message = f"run {latest.address} did not finish or did not pass its comparison, and no other run can stand in"
    hint = f"to compare with a run that did not pass, name it by its id: `--against {latest.address}`"
    raise EvaldslError(message, hint)


@dataclass(frozen=True)
class _Extent:
    """What a run's flags chose of the spec and the data."""

    evals: frozenset[str]  # empty for all, like the next
    targets: frozenset[str]
    limit: float
    sample: float
    seed: int
    is_baseline: bool

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> Self:
        evals, targets = (frozenset(flags.get(flag) or ()) for flag in ("eval", "target"))
        limit, sample = (flags.get(flag) or math.inf for flag in ("limit", "sample"))
        return cls(evals, targets, limit, sample, flags.get("seed", 0), flags.get("baseline", False))

    def is_as_large_as(self, other: Self) -> bool:
        return self.has_names_of(other) and min(self.limit, self.sample) >= min(other.limit, other.sample)

    def has_names_of(self, other: Self) -> bool:
        """Whether it has all the other's evals and targets."""
        for ours, theirs in ((self.evals, other.evals), (self.targets, other.targets)):
            if ours and not (theirs and theirs <= ours):
                return False
        return True

    def includes(self, other: Self) -> bool:
        """Whether it has the very rows that the other has."""
        has_all_rows = self.limit == self.sample == math.inf
        has_same_draw = self.sample == other.sample and (self.sample == math.inf or self.seed == other.seed)
        return self.is_as_large_as(other) and (has_all_rows or has_same_draw)


def _is_large_enough(summary: Summary, extent: _Extent, options: Options) -> bool:
    """Whether a run is no smaller than today's, or has its evals and targets and was made with `--baseline`."""
    today = _Extent.of(options.to_resume())
    if extent.is_baseline:
        return extent.has_names_of(today)
    has_stopped_early = any(result.stopped_early for result in summary.evals.values())
    return extent.is_as_large_as(today) and (options.until_decided or not has_stopped_early)


def _candidates(history: History, recent: list[Summary]) -> list[tuple[Summary, _Extent]]:
    """The runs that may serve as a baseline, the latest first.

    After a failed comparison, other runs may be of the same worse system. None counts until one has passed a
    comparison on the same rows, or was made with `--baseline`.
    """
    candidates = []
    failures: list[_Extent] = []
    for summary in reversed(recent):
        extent = _Extent.of(history.setup(summary.run).options)
        if not _may_be_baseline(summary):
            if summary.against:
                failures.append(extent)
            continue
        if not summary.against and any(notice.code == "no-baseline" for notice in summary.notices):
            continue  # `--against` was forgotten, so nothing is known of this system
        if extent.is_baseline:
            failures = []
        elif summary.against:
            failures = [failed for failed in failures if not extent.includes(failed)]
        if not failures:
            candidates.append((summary, extent))
    return candidates[::-1]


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
