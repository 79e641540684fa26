"""How each score's values are spread, over all rows, in bins that the list of rows can be filtered by."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from evaldsl.analysis import wording
from evaldsl.records.rows import ScoreRecord
from evaldsl.reports.html.counts import RowSets
from evaldsl.reports.html.page import Data
from evaldsl.reports.html.survey import SKIPPED, UNSCORED, EvalSurvey, PageTarget

_MOST_POINTS = 11  # more distinct values than this are gathered into ranges
_ABSENT = ("skipped", "unscored")


@dataclass(frozen=True)
class Bins:
    starts: list[float]
    labels: list[str]  # one for each start, then those of _ABSENT

    def place_of(self, score: ScoreRecord) -> int:
        absent = UNSCORED if score["status"] == "unscored" else SKIPPED
        return self.place_of_value(absent if score["value"] is None else score["value"])

    def place_of_value(self, value: float) -> int:
        if math.isinf(value):
            return len(self.starts) + (value == UNSCORED)
        return max(0, bisect_right(self.starts, round(value, 9)) - 1)


def bins_of(survey: EvalSurvey, score: str) -> Bins:
    if score in survey.truths:
        return Bins([0, 1], ["false", "true", *_ABSENT])
    scale = survey.definitions[score].scale if score in survey.definitions else None
    values = {round(value, 9) for side in survey.sides.values() for value in side.scored(score)}
    if scale and scale.kind != "real":
        values.update(round(value, 9) for value in scale.values)
    if len(values) <= _MOST_POINTS:
        points = sorted(values)
        return Bins(
            points, [*(_point(it, ", ".join(scale.labels_of(it)) if scale else None) for it in points), *_ABSENT]
        )
    edges = _edges(min(values), max(values))
    if all(value == int(value) for value in values):  # so each range can name its own last value
        ranges = [(low, high - 1 if high < edges[-1] else max(values)) for low, high in pairwise(edges)]
    else:
        ranges = list(pairwise(edges))
    return Bins(edges[:-1], [*(f"{low:,.12g} to {high:,.12g}" for low, high in ranges), *_ABSENT])


def distribution(survey: EvalSurvey, score: str, bins: Bins, sets: RowSets) -> Data:
    def bars(side: PageTarget) -> Iterator[Data]:
        found: list[list[str]] = [[] for _ in bins.labels]  # each bin's keys, once for each repeat
        for column in side.values.get(score, {}).values():
            for key, value in zip(survey.rows, column, strict=False):
                if not math.isnan(value):
                    found[bins.place_of_value(value)].append(key)
        for label, keys in zip(bins.labels, found, strict=True):
            count = sets.count(
                f"{len(keys):,}", len(keys), set(keys), side, [score, "is", label], f"{score} is {label}"
            )
            yield count | {"outputs": len(keys)}

    metric = survey.definitions.get(score)
    return {
        "name": score,
        "text": metric.text if metric else "",
        "better": metric.better if metric else None,
        "bins": bins.labels,
        "bars": [list(bars(side)) for side in survey.sides.values()],
    }


def _point(value: float, label: str | None) -> str:
    shown = wording.number(value, whole=True)
    return f"{label} ({shown})" if label and label != shown else shown


def _edges(low: float, high: float) -> list[float]:
    """Round numbers that cut a range into at most eleven parts."""
    rough = high / 10 - low / 10
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(it * power for it in (1, 2, 5, 10) if it * power >= rough * (1 - 1e-9))
    return [round(it * step, 9) for it in range(math.floor(low / step), math.ceil(high / step) + 1)]
