"""The page that lists a store's runs, with each metric over time."""

from collections.abc import Iterable, Iterator
from itertools import islice

from evaldsl.reports.html.figures import plotted
from evaldsl.reports.html.page import Data, page
from evaldsl.reports.html.report import run_data
from evaldsl.results import wording
from evaldsl.results.notes import headline_metrics
from evaldsl.results.summary import Summary

MOST_RUNS = 500


def history_page(summaries: Iterable[Summary]) -> Iterator[str]:
    """The summaries come latest first."""
    runs = [_run(summary) for summary in islice(summaries, MOST_RUNS + 1)]
    return page("Runs", {"page": "history", "runs": runs[:MOST_RUNS], "more": len(runs) > MOST_RUNS})


def problem_page(message: str, hint: str | None = None) -> Iterator[str]:
    return page("Nothing to show", {"page": "problem", "message": message, "hint": hint})


def _run(summary: Summary) -> Data:
    points = [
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
    return {**run_data(summary), "cost": wording.money(summary.usage.cost), "points": points}
