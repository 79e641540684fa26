"""The viewer's pages of runs: their list with each metric over time, one run, and two compared."""

from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path, PureWindowsPath

from evaldsl.analysis import wording
from evaldsl.analysis.comparing import comparable_pair, compared
from evaldsl.analysis.notes import headline_metrics
from evaldsl.core.errors import counted
from evaldsl.records.summary import Summary
from evaldsl.reports.html.figures import plotted
from evaldsl.reports.html.page import Data, Page
from evaldsl.reports.html.report import report_of, run_data
from evaldsl.store import History, RunProgress

MOST_RUNS = 500


def list_page(history: History) -> Page:
    summaries = list(islice(history.summaries(), MOST_RUNS + 1))
    specs = _short_names({summary.spec for summary in summaries})
    runs = [
        {
            **run_data(summary),
            **_state(summary, history.progress(summary)),
            "spec": specs[summary.spec],
            "cost": wording.money(summary.usage.cost if summary.has_ended else None),
            "hasFigures": bool(summary.evals),
            "points": _points(summary),
        }
        for summary in summaries[:MOST_RUNS]
    ]
    return Page("Runs", {"page": "history", "runs": runs, "more": len(summaries) > MOST_RUNS})


def run_page(history: History, wanted: str, store: Path) -> Page:
    summary = history.summary(wanted)
    if progress := history.progress(summary):
        run = history.run_of(summary)
        # The page reads the rows twice, and more may come in between.
        page = report_of(replace(run, rows=lambda: islice(run.rows(), progress.done)), is_running=True)
    else:
        summary = history.summary(summary.run)  # it may have ended just now
        run = history.run_of(summary)
        page = report_of(run, history.earlier_of(summary))
    page.data["run"] |= _state(summary, progress)
    return page


def comparison_page(history: History, first: str, second: str) -> Page:
    before, after = (history.run_of(history.summary(it)) for it in (first, second))
    page = report_of(compared(comparable_pair(before, after), after), before)
    page.data["run"] |= _state(after.summary, None)
    return page


def _state(summary: Summary, progress: RunProgress | None) -> Data:
    """What the store adds to a summary: whether the run is going on, and whether it can be labelled."""
    if progress:
        done = (
            f"{progress.done:,} of {progress.total:,} outputs" if progress.total else counted(progress.done, "output")
        )
        return {"status": "running", "reason": f"{done} so far", "progress": progress._asdict()}
    killed = {} if summary.has_ended else {"reason": "it was killed before it ended"}
    return {"keepsLabels": any(result.labels for result in summary.evals.values()), **killed}


def _short_names(paths: Collection[str]) -> dict[str, str]:
    """Each spec's name, with as many of its folders as tell it from the others."""
    parts = {path: PureWindowsPath(path).parts for path in paths}  # which splits at either slash

    def name(own: tuple[str, ...]) -> str:
        others = [other for other in parts.values() if other != own]
        enough = (size for size in range(1, len(own)) if all(other[-size:] != own[-size:] for other in others))
        return "/".join(own[-next(enough, len(own)) :])

    return {path: name(own) for path, own in parts.items()}


def _points(summary: Summary) -> list[Data]:
    return [
        {
            "eval": name,
            "metric": metric.name,
            "target": target,
            # A line joins only the runs that measured the same thing.
            "meaning": [metric.expression, *metric.rubrics.values(), *metric.judges],
            "scored": wording.scored(figure),
            **plotted(figure, wording.is_whole(metric)),
        }
        for name, result in summary.evals.items()
        for metric in headline_metrics(result)
        for target, part in result.targets.items()
        if (figure := part.metrics[metric.name]).value is not None
    ]
