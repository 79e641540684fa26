"""How far an eval's scores can be trusted, and what the run cost."""

import statistics
from collections.abc import Iterable
from dataclasses import asdict

from evaldsl.errors import counted
from evaldsl.labels import Calibrated
from evaldsl.reports.calibration import conclusion, figures_of
from evaldsl.reports.digest import losses_of
from evaldsl.reports.html.figures import plotted
from evaldsl.reports.html.page import Data
from evaldsl.reports.html.survey import Survey
from evaldsl.results import wording
from evaldsl.results.notes import notes_on, usage_in_words
from evaldsl.results.summary import EvalResult, TotalUsage

_MOST_POINTS = 12  # of a confusion matrix
_MOST_DISAGREEMENTS = 8


def health_of(result: EvalResult, calibrations: Iterable[Calibrated]) -> Data:
    losses = [
        {"target": it.target, "scores": it.scores, "amount": it.amount, **it.trouble.model_dump(exclude={"detail"})}
        for it in losses_of(result)
    ]
    return {"losses": losses, "notes": list(notes_on(result)), "calibrations": [*map(_calibration, calibrations)]}


def _calibration(found: Calibrated) -> Data:
    result = found.calibration
    small = result.n and result.confusion and len(result.confusion.labels) <= _MOST_POINTS
    return {
        "score": found.score,
        "target": found.target,
        "size": f"{counted(result.n, 'output')} rated by both",
        "conclusion": conclusion(found),
        "notes": found.notes,
        "figures": [{"name": name, **plotted(part)} for name, part in figures_of(result)] if result.n else [],
        "confusion": asdict(result.confusion) if result.confusion and small else None,
        "disagreements": list(dict.fromkeys(it.record["key"] for it in found.disagreements))[:_MOST_DISAGREEMENTS],
    }


def usage_of(usage: TotalUsage) -> Data:
    def shown(count: int | None) -> str:
        return "unknown" if count is None else f"{count:,}"

    shares = [
        {
            "name": f"{it.role} {it.name}",
            "model": it.model,
            "cells": [wording.money(it.cost), *map(shown, (it.calls, it.cached, it.input_tokens, it.output_tokens))],
        }
        for it in usage.by
    ]
    return {"text": usage_in_words(usage), "shares": shares}


def latencies_of(survey: Survey) -> list[Data]:
    """Each target's spread of seconds, which is not an interval."""
    spreads = []
    for side in survey.sides.values():
        if len(side.latencies) > 1:
            cuts = statistics.quantiles(side.latencies, n=20, method="inclusive")
            low, median, high = cuts[0], cuts[9], cuts[-1]
            cells = [wording.number(it) for it in (median, high, max(side.latencies))]
            spreads.append({"target": side.target, "low": low, "value": median, "high": high, "cells": cells})
    return spreads
