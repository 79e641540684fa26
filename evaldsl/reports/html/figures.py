"""An eval's figures for the page: the numbers to plot, beside the words that every report uses."""

from evaldsl.analysis import wording
from evaldsl.analysis.notes import headline_metrics
from evaldsl.records.summary import EvalResult
from evaldsl.reports.digest import distinct_metrics
from evaldsl.reports.html.counts import FigureCounts, RowSets
from evaldsl.reports.html.page import Data
from evaldsl.reports.html.survey import EvalSurvey
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Aggregate
from evaldsl.stats.metric import Metric

MOST_SLICES = 100  # of one metric


def slicings_of(result: EvalResult | None) -> list[tuple[str, ...]]:
    return list(dict.fromkeys(metric.by for metric in result.definitions.values() if metric.by)) if result else []


def slicing_name(by: tuple[str, ...]) -> str:
    return " / ".join(column.removeprefix("by ") for column in by)


def metrics_of(survey: EvalSurvey, sets: RowSets) -> list[Data]:
    """Of the metrics with one formula, the first carries the name that it has in headlines."""
    if not (result := survey.result):
        return []
    names = {repr(it.formula): it.name for it in headline_metrics(result)}
    return [
        {**_metric(it, result, survey, sets), "headline": names.pop(repr(it.formula), None)}
        for it in distinct_metrics(result)
    ]


def _metric(metric: Metric, result: EvalResult, survey: EvalSurvey, sets: RowSets) -> Data:
    absent = result.baseline if metric.needs_baseline and len(result.targets) > 1 else None
    figures = {target: part.metrics[metric.name] for target, part in result.targets.items() if target != absent}
    slices = list(dict.fromkeys(name for figure in figures.values() for name in figure.by))
    lines: dict[str | None, list[Data]] = {name: [] for name in [None, *slices[:MOST_SLICES]]}
    for target, whole in figures.items():
        counts = FigureCounts(metric, survey.sides[target, False], sets)
        for name, figure in [(None, whole), *whole.by.items()]:
            if name in lines:
                lines[name].append({"target": target, **_figure(figure, metric), **counts.of(figure, name)})
    return {
        "name": metric.name,
        "text": metric.text,
        "lines": lines.pop(None),
        "span": _span(metric),
        "slicing": slicings_of(result).index(metric.by) if metric.by else None,
        "slices": [{"name": name, "lines": own} for name, own in lines.items()],
        "moreSlices": max(0, len(slices) - MOST_SLICES),
    }


def _span(metric: Metric) -> list[float]:
    """What a lone interval is plotted against: the ends of a mean's scale, or else zero."""
    if isinstance(metric.formula, Aggregate) and metric.formula.function == "mean":
        column = metric.formula.columns[0]
        if column.low is not None and column.high is not None:
            return [column.low, column.high]
    return [0]


def _figure(figure: Figure, metric: Metric) -> Data:
    return {
        **plotted(figure, wording.is_whole(metric)),
        "scored": wording.counts(figure),
        "change": plotted_change(figure.change, metric) if figure.change else None,
    }


def plotted(part: Figure | Change, whole: bool = False) -> Data:
    signed = isinstance(part, Change)
    return {
        "value": part.value,
        "low": part.low,
        "high": part.high,
        "text": "-" if part.value is None else wording.number(part.value, signed, whole),
        "interval": wording.interval(part, signed, whole),
        "method": part.method,
    }


def plotted_change(change: Change, metric: Metric) -> Data:
    return {
        **plotted(change, wording.is_whole(metric)),
        "p": wording.p_value(change),
        "direction": change.direction,
        "tone": _tone(change, metric.better),
        "conclusion": wording.conclusion(change, metric.better),
    }


def _tone(change: Change, better: str | None) -> str:
    if not change.direction:
        return "unclear"
    return "moved" if better is None else "better" if better == change.direction else "worse"
