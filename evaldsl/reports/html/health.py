"""How far an eval's scores can be trusted, and what the run cost."""

import statistics
from collections.abc import Collection, Iterable
from dataclasses import asdict

from evaldsl.analysis import wording
from evaldsl.analysis.notes import usage_in_words
from evaldsl.core.errors import counted
from evaldsl.labels import Calibrated
from evaldsl.records.summary import TotalUsage
from evaldsl.reports.html.counts import RowSets
from evaldsl.reports.html.figures import plotted
from evaldsl.reports.html.page import Data
from evaldsl.reports.html.survey import EvalSurvey, PageTarget
from evaldsl.reports.terminal.calibration import conclusion, figures_of, size_in_words

_MOST_POINTS = 12  # of a confusion matrix
_MOST_DISAGREEMENTS = 8


def health_of(survey: EvalSurvey, sets: RowSets, notes: list[str], calibrations: Iterable[Calibrated]) -> Data:
    return {
        "unscored": [_unscored(side, survey.scores, sets) for side in survey.sides.values() if side.failures],
        "notes": notes,
        "calibrations": [*map(_calibration, calibrations)],
    }


def _unscored(side: PageTarget, scores: Collection[str], sets: RowSets) -> Data:
    """A row with several causes is counted once, under all of them together, so the counts add up to the total."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for key, causes in side.failures.items():
        groups.setdefault(tuple(sorted(causes)), []).append(key)

    def count(keys: Collection[str], *cause: str) -> Data:
        about = ["unscored", *cause]
        return sets.count(counted(len(keys), "row"), len(keys), keys, side, about, ": ".join(about))

    def names(keys: list[str]) -> list[str]:
        """What only a metric reads is named where no score is affected."""
        found = {name for key in keys for failure in side.failures[key].values() for name in failure.names}
        return [name for name in scores if name in found] or sorted(found)

    lines = [
        {
            "cause": " and ".join(causes),
            "count": count(keys, " and ".join(causes)),
            "scores": names(keys),
            "key": keys[0],
            "reasons": [side.failures[keys[0]][cause].reason for cause in causes],
        }
        for causes, keys in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]
    return {"target": side.target, "total": count(side.failures), "causes": lines}


def _calibration(found: Calibrated) -> Data:
    result = found.calibration
    small = result.n and result.confusion and len(result.confusion.labels) <= _MOST_POINTS
    return {
        "score": found.score,
        "target": found.target,
        "size": size_in_words(result),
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


def latencies_of(survey: EvalSurvey) -> list[Data]:
    """Each target's spread of seconds, which is not an interval."""
    spreads = []
    for side in survey.sides.values():
        if not side.earlier and len(latencies := side.tally.latencies) > 1:
            cuts = statistics.quantiles(latencies, n=20, method="inclusive")
            low, median, high = cuts[0], cuts[9], cuts[-1]
            cells = [wording.number(it) for it in (median, high, max(latencies))]
            spreads.append({"target": side.target, "low": low, "value": median, "high": high, "cells": cells})
    return spreads
