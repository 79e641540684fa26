"""The page of one run."""

from collections.abc import Iterator
from pathlib import PureWindowsPath

from evaldsl.analysis.notes import shows_changes
from evaldsl.comparison.pair import RunPair
from evaldsl.core.errors import EvaldslError, counted
from evaldsl.labels import Calibrated, calibrations_of
from evaldsl.records.notices import notice
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult, Summary
from evaldsl.reports.digest import size_of
from evaldsl.reports.html.comparison import row_changes_of, slices_of_note, spec_changes_of
from evaldsl.reports.html.counts import RowSets
from evaldsl.reports.html.distributions import bins_of, distribution
from evaldsl.reports.html.figures import metrics_of, slicing_name, slicings_of
from evaldsl.reports.html.health import health_of, latencies_of, usage_of
from evaldsl.reports.html.page import Data, Page, html_of
from evaldsl.reports.html.ranking import ranking_of
from evaldsl.reports.html.records import Listing, record_blocks
from evaldsl.reports.html.selection import kept_rows
from evaldsl.reports.html.survey import records_of_both, surveys_of
from evaldsl.reports.notices import accept_lines, accepted_of, blockers_of, notes_of, status_in_words, warnings_of
from evaldsl.reports.text import one_line


def report_page(run: Run, earlier: Run | None = None) -> Iterator[str]:
    return html_of(report_of(run, earlier))


def report_of(run: Run, earlier: Run | None = None, is_running: bool = False) -> Page:
    """`earlier` is the run that this one's changes are measured from."""
    earlier = earlier and RunPair.of(earlier, run).rescored(run)
    summary, surveys = run.summary, surveys_of(run, earlier)
    kept = kept_rows(surveys)
    listings = {
        name: Listing(place, it, kept[name], {score: bins_of(it, score) for score in it.scores}, slicings_of(it.result))
        for place, (name, it) in enumerate(surveys.items())
    }
    try:
        calibrations = calibrations_of(run)
    except EvaldslError:
        message = "people's labels could not be read, so the judge is not compared with them"
        calibrations, summary = [], summary.model_copy(deep=True)
        summary.add_notices([notice("warning", "unread-labels", message, "`evaldsl calibrate` says why")])
    data = {
        "page": "report",
        "run": run_data(summary),
        "against": earlier and run_data(earlier.summary),
        "specChanges": earlier and spec_changes_of(earlier, run),
        "blockers": [line.text for line in blockers_of(summary)],
        "acceptLines": list(accept_lines(summary)),
        "accepted": [line.text for line in accepted_of(summary)],
        "warnings": [line.text for line in warnings_of(summary)],
        "notes": notes_of(summary, None),
        "usage": usage_of(summary.usage) if summary.has_ended else None,
        "sources": list(run.sources.items()),
        "evals": [_eval(name, listing, summary, earlier, calibrations) for name, listing in listings.items()],
    }
    status = "Running" if is_running else summary.status.capitalize()
    title = f"{status}: {one_line(summary.name or ', '.join(surveys) or summary.run, 80)}"
    return Page(title, data, record_blocks(records_of_both(run, earlier), listings))


def run_data(summary: Summary) -> Data:
    return {
        "id": summary.run,
        "name": summary.name,
        "status": summary.status,
        "reason": status_in_words(summary),
        "stopped": None if summary.stopped == "interrupted" else summary.stopped,
        "tags": [f"{key}={value}" for key, value in summary.tags.items()],
        "spec": PureWindowsPath(summary.spec).name,  # which parts at either slash; its folder is nobody else's business
        "started": summary.started,
        "seconds": summary.seconds,
        "commit": summary.commit and summary.commit[:7],
    }


def _eval(name: str, listing: Listing, summary: Summary, earlier: Run | None, calibrations: list[Calibrated]) -> Data:
    survey, result = listing.survey, listing.survey.result
    sets = RowSets(key for key in survey.rows if key in listing.kept)
    sides = [
        {
            "target": it.target,
            "earlier": it.earlier,
            "reference": it.reference.place if it.reference else None,
            "description": result.targets[it.target].description if result and not it.earlier else "",
        }
        for it in survey.sides.values()
    ]
    return {
        "name": name,
        "description": result.description if result else "",
        "size": size_of(result) if result else f"{counted(len(survey.rows), 'row')} finished",
        "source": f"run {summary.against}"
        if summary.against and result
        else result.baseline
        if result and len(sides) > 1
        else None,
        "sides": sides,
        "requirements": _requirements(result) if result else [],
        "ranking": ranking_of(result) if result else None,
        "leadsWithChanges": result is not None and shows_changes(summary, result),
        "metrics": metrics_of(survey, sets),
        "worseSlices": slices_of_note(result) if result else [],
        "rowChanges": row_changes_of(survey, sets),
        "slicings": [slicing_name(by) for by in listing.slicings],
        "scores": [distribution(survey, score, bins, sets) for score, bins in listing.bins.items()],
        "health": health_of(survey, sets, notes_of(summary, name), (own for own in calibrations if own.eval == name)),
        "latencies": latencies_of(survey),
        "rowNotes": list(_row_notes(listing, summary, earlier)),
        "sets": sets.data(),
    }


def _requirements(result: EvalResult) -> list[Data]:
    return [
        {"text": checked.text, "target": checked.target, "outcome": checked.outcome, "reason": checked.reason}
        for checked in result.requirements
        if checked.applies
    ]


def _row_notes(listing: Listing, summary: Summary, earlier: Run | None) -> Iterator[str]:
    if len(listing.kept) < len(listing.survey.rows):
        yield (
            f"this page contains only {len(listing.kept):,} of the {len(listing.survey.rows):,} rows, chosen first "
            "from those that are unscored, fell, rose or score lowest. The figures and counts cover all rows, but "
            "search and filters cover only these. `--out rows.csv` writes all of them"
        )
    if summary.against and listing.survey.result and not earlier:
        yield (
            f"run {summary.against} is not in the store, so the list cannot show which rows rose or fell. "
            f"To show them, run `evaldsl report {summary.run} --against FILE.jsonl --out report.html`"
        )
