"""How values are spread over all rows: each score's, in bins that the rows can be filtered by, and the latency."""

import math
import statistics
from bisect import bisect_right
from itertools import pairwise
from typing import NamedTuple

from evaldsl.analysis import wording
from evaldsl.reports.model.listing.counts import RowSets
from evaldsl.reports.model.listing.parts import DistributionBar, LatencySpread, ScoreDistribution
from evaldsl.reports.model.listing.survey import SKIPPED, UNSCORED, EvalSurvey, SurveySide
from evaldsl.reports.model.rows import value_in_words

_MOST_POINTS = 11  # more distinct values than this are gathered into ranges
_ABSENT = ("skipped", "unscored")


class ScoreBins(NamedTuple):
    starts: list[float]
    labels: list[str]  # one for each start, then those of _ABSENT

    def place_of(self, value: float) -> int:
        if value == SKIPPED:
            return len(self.starts)
        if value == UNSCORED:
            return len(self.starts) + 1
        return max(0, bisect_right(self.starts, round(value, 9)) - 1)


def bins_of(survey: EvalSurvey, score: str) -> ScoreBins:
    if score in survey.truths:
        return ScoreBins([0, 1], ["false", "true", *_ABSENT])
    scale = survey.definitions[score].scale if score in survey.definitions else None
    values = {round(value, 9) for side in survey.sides.values() for value in side.scored(score)}
    if scale and scale.kind != "real":
        values.update(round(value, 9) for value in scale.values)
    if len(values) > _MOST_POINTS:
        return _ranges(values)
    points = sorted(values)
    labels = []
    for point in points:
        label = ", ".join(scale.labels_of(point)) if scale else None
        labels.append(value_in_words(point, label, "ok"))
    return ScoreBins(points, [*labels, *_ABSENT])


def _ranges(values: set[float]) -> ScoreBins:
    highest = max(values)
    edges = _edges(min(values), highest)
    are_whole = all(value == int(value) for value in values)
    labels = []
    for low, high in pairwise(edges):
        if are_whole:  # so each range can name its own last value
            high = high - 1 if high < edges[-1] else highest
        labels.append(f"{low:,.12g} to {high:,.12g}")
    return ScoreBins(edges[:-1], [*labels, *_ABSENT])


def _edges(low: float, high: float) -> list[float]:
    """Find round numbers that cut a range into at most eleven parts."""
    rough = high / 10 - low / 10
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough * (1 - 1e-9))
    return [round(number * step, 9) for number in range(math.floor(low / step), math.ceil(high / step) + 1)]


def score_distribution(survey: EvalSurvey, score: str, bins: ScoreBins, sets: RowSets) -> ScoreDistribution:
    bars = [_bars(survey, side, score, bins, sets) for side in survey.sides.values()]
    distribution = ScoreDistribution(name=score, text="", better=None, bins=bins.labels, bars=bars)
    if metric := survey.definitions.get(score):
        distribution["text"] = metric.text
        distribution["better"] = metric.better
    return distribution


def _bars(survey: EvalSurvey, side: SurveySide, score: str, bins: ScoreBins, sets: RowSets) -> list[DistributionBar]:
    keys_by_bin: list[list[str]] = [[] for _ in bins.labels]  # a key comes once for each repeat
    for column in side.values.get(score, {}).values():
        for key, value in zip(survey.rows, column, strict=False):
            if not math.isnan(value):
                keys_by_bin[bins.place_of(value)].append(key)
    bars: list[DistributionBar] = []
    for label, keys in zip(bins.labels, keys_by_bin, strict=True):
        count = sets.count(f"{len(keys):,}", len(keys), set(keys), side, [score, "is", label], f"{score} is {label}")
        bars.append({**count, "outputs": len(keys)})
    return bars


def latency_spreads(survey: EvalSurvey) -> list[LatencySpread]:
    spreads = []
    for side in survey.sides.values():
        latencies = side.tally.latencies
        if side.earlier or len(latencies) < 2:
            continue
        cuts = statistics.quantiles(latencies, n=20, method="inclusive")
        median = cuts[9]
        cells = [wording.number(seconds) for seconds in (median, cuts[-1], max(latencies))]
        spreads.append(LatencySpread(target=side.target, low=cuts[0], value=median, high=cuts[-1], cells=cells))
    return spreads
