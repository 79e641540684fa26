"""An eval's figures, changes and ranking: each number beside its words."""

from typing import Literal, NamedTuple, TypeAlias

from evaldsl.analysis import wording
from evaldsl.records.summary import EvalResult, Ranked
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.metric import Metric

# "moved" is a clear change of a figure that has no better direction.
Tone: TypeAlias = Literal["better", "worse", "moved", "unclear"]

_MOST_SLICES = 100  # of one metric


class WordedValue(NamedTuple):
    """The value of a figure or of a change, with its 95% interval."""

    value: float | None
    low: float | None
    high: float | None
    text: str
    interval: str
    method: str | None


class ChangeReport(NamedTuple):
    size: WordedValue
    p: str
    direction: Literal["higher", "lower"] | None  # where it is clear
    tone: Tone
    finding: str
    conclusion: str  # the finding, with the rows that are needed
    pairs: int
    rose: int | None
    fell: int | None
    rows_needed: int | None  # to detect a change of this size


class FigureLine(NamedTuple):
    """One target's figure for a metric, or for one of its slices."""

    metric: str
    slice: str | None
    target: str
    level: WordedValue
    scored: str  # as in "38 of 40 scored"
    counts: str  # the same, with the rows that were missed and skipped
    missed: int
    unscored: int
    skipped: int
    change: ChangeReport | None
    pairs: str  # what the change rests on, where that is not the figure's own rows


class MetricReport(NamedTuple):
    name: str
    text: str  # as the spec wrote it
    lines: list[FigureLine]
    slices: dict[str, list[FigureLine]]  # the first ones, by name
    slice_count: int


class RankedLine(NamedTuple):
    target: str
    level: WordedValue
    counts: str
    may_be_best: bool
    is_recommended: bool
    cost: float | None
    cost_text: str
    latency: float | None
    latency_text: str


class RankingReport(NamedTuple):
    metric: str
    better: str | None
    advice: str | None
    is_narrowed: bool  # to the rows that the targets share, so that a value may differ from the target's own
    lines: list[RankedLine]  # best first
    effects: dict[str, list[tuple[str, ChangeReport]]]  # for each varied name, the effect of each of its values


def worded_value(part: Figure | Change, whole: bool = False) -> WordedValue:
    """With `whole`, a whole number has no decimals."""
    signed = isinstance(part, Change)
    text = "-" if part.value is None else wording.number(part.value, signed, whole)
    return WordedValue(part.value, part.low, part.high, text, wording.interval(part, signed, whole), part.method)


def change_report(change: Change, better: str | None, whole: bool) -> ChangeReport:
    return ChangeReport(
        size=worded_value(change, whole),
        p=wording.p_value(change),
        direction=change.direction,
        tone=_tone(change, better),
        finding=wording.finding(change, better),
        conclusion=wording.conclusion(change, better),
        pairs=change.n,
        rose=change.rose,
        fell=change.fell,
        rows_needed=wording.rounded_up(change.rows_needed) if change.rows_needed else None,
    )


def _tone(change: Change, better: str | None) -> Tone:
    if not change.direction:
        return "unclear"
    if better is None:
        return "moved"
    if better == change.direction:
        return "better"
    return "worse"


def metric_reports(result: EvalResult) -> list[MetricReport]:
    return [_metric_report(metric, result) for metric in result.definitions.values()]


def figures_by_target(metric: Metric, result: EvalResult) -> dict[str, Figure]:
    """Return each target's figure. A metric that compares with the baseline has none for the baseline itself."""
    figures = {target: target_result.metrics[metric.name] for target, target_result in result.targets.items()}
    if metric.needs_baseline and result.baseline in figures and len(figures) > 1:
        del figures[result.baseline]
    return figures


def _metric_report(metric: Metric, result: EvalResult) -> MetricReport:
    whole = wording.is_whole(metric)
    figures = figures_by_target(metric, result)
    lines = [_figure_line(metric, None, target, figure, whole) for target, figure in figures.items()]
    names = list(dict.fromkeys(name for figure in figures.values() for name in figure.by))
    slices: dict[str, list[FigureLine]] = {name: [] for name in names[:_MOST_SLICES]}
    for target, figure in figures.items():
        for name, slice_figure in figure.by.items():
            if name in slices:
                slices[name].append(_figure_line(metric, name, target, slice_figure, whole))
    return MetricReport(metric.name, metric.text, lines, slices, len(names))


def _figure_line(metric: Metric, slice_name: str | None, target: str, figure: Figure, whole: bool) -> FigureLine:
    return FigureLine(
        metric=metric.name,
        slice=slice_name,
        target=target,
        level=worded_value(figure, whole),
        scored=wording.scored(figure),
        counts=wording.counts(figure),
        missed=figure.missed or 0,
        unscored=figure.unscored,
        skipped=figure.skipped,
        change=change_report(figure.change, metric.better_of(slice_name), whole) if figure.change else None,
        pairs=wording.pairs(figure),
    )


def ranking_report(result: EvalResult) -> RankingReport | None:
    if not result.rank:
        return None
    metric = result.definitions[result.rank]
    whole = wording.is_whole(metric)

    lines = []
    is_narrowed = False
    for ranked in result.ranking:
        own = result.targets[ranked.target].metrics[metric.name]
        level = worded_value(own, whole)
        counts = wording.counts(own)
        if _rests_on_fewer_rows(ranked, own):
            is_narrowed = True
            level = worded_value(Figure(ranked.value, ranked.low, ranked.high), whole)
            shared = "shared rows" if ranked.n is None else f"{ranked.n:,} shared"
            counts = f"{shared}; {counts}"
        line = RankedLine(
            target=ranked.target,
            level=level,
            counts=counts,
            may_be_best=ranked.may_be_best,
            is_recommended=ranked.target == result.recommended,
            cost=ranked.cost,
            cost_text=wording.money(ranked.cost),
            latency=ranked.latency,
            latency_text=wording.seconds(ranked.latency),
        )
        lines.append(line)

    effects: dict[str, list[tuple[str, ChangeReport]]] = {}
    varied_targets = {effect.target for effect in result.effects}
    for effect in result.effects:
        name = effect.name
        if len(varied_targets) > 1:
            name += f" of {effect.target}"
        effects.setdefault(name, []).append((effect.label, change_report(effect.change, metric.better, whole)))
    return RankingReport(metric.name, metric.better, result.advice, is_narrowed, lines, effects)


def _rests_on_fewer_rows(ranked: Ranked, own: Figure) -> bool:
    """Whether a target was ranked without some of the rows that it scored, because another target lacks them."""
    if ranked.n is None:
        return (ranked.value, ranked.low, ranked.high) != (own.value, own.low, own.high)
    return ranked.n < own.n
