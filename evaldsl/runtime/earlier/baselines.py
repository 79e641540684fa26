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
    is_imported_name = run.summary.is_imported and _is_named(run, wanted)
    if is_imported_name:
        run = history.run_of(next(_imported_with_name(history, wanted, plan), run.summary))
    # A second try, ours or a teammate's, would otherwise be compared with the first, and pass.
    if (wanted in ("last", options.name) or is_imported_name) and not _may_be_baseline(run.summary):
        run = _latest_baseline(history, wanted, run, plan)
    if wanted in ("last", options.name) and not run.summary.is_imported:
        run = _standing_baseline(history, wanted, run, options)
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


def _standing_baseline(history: History, wanted: str, latest: Run, options: Options) -> Run:
    """The latest candidate that is no smaller than today's run, or was made with `--baseline`. Or else the latest."""
    candidates = _candidates(history, None if wanted == "last" else wanted, latest.summary.spec)
    today = _Extent.of(options.to_resume())
    for summary, extent in candidates:
        has_stopped_early = any(result.stopped_early for result in summary.evals.values())
        has_enough_rows = extent.is_as_large_as(today) and (options.until_decided or not has_stopped_early)
        if has_enough_rows or (extent.is_baseline and extent.has_names_of(today)):
            return history.run_of(summary)
    return history.run_of(candidates[0][0]) if candidates else latest


def _candidates(history: History, name: str | None, spec: str) -> list[tuple[Summary, _Extent]]:
    """The runs that may serve as a baseline, the latest first.

    After a failed comparison, other runs may be of the same worse system. None counts until one has passed a
    comparison on the same rows, or was made with `--baseline`.
    """
    recent = (summary for summary in history.summaries(name) if summary.spec == spec and summary.is_finished)
    candidates = []
    failures: list[_Extent] = []
    for summary in reversed(list(islice(recent, _RECENT_RUNS))):
        extent = _Extent.of(history.setup(summary.run).options)
        if not _may_be_baseline(summary):
            if summary.against:
                failures.append(extent)
            continue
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
