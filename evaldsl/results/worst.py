"""The rows that most need reading."""

import heapq
from collections import defaultdict
from collections.abc import Mapping

from evaldsl.results.rows import RowRecord
from evaldsl.stats.metric import Metric


def shortfall(record: RowRecord, definitions: Mapping[str, Metric]) -> float:
    """How far a row's scores fall short, each from 0 to 1. A score with no known best end does not count."""
    total = 0.0
    for name, score in record["scores"].items():
        if (value := score["value"]) is not None and (metric := definitions.get(name)):
            total += score_shortfall(value, metric)
    return total


def score_shortfall(value: float, metric: Metric) -> float:
    column = metric.formula.columns[0] if hasattr(metric.formula, "columns") else None
    low, high = (0, 1) if isinstance(value, bool) or column is None else (column.low, column.high)
    if low is None or high is None or low == high:
        return 0.0
    share = (high - value) / (high - low)
    return 1 - share if metric.better == "lower" else share


class WorstRows:
    """Keeps the few worst records of each eval as they go by."""

    def __init__(self, most: int) -> None:
        self._most, self._seen = most, 0
        self._heaps: dict[str, list[tuple[float, int, RowRecord]]] = defaultdict(list)

    def add(self, record: RowRecord, definitions: Mapping[str, Metric]) -> None:
        self._seen += 1
        if (short := shortfall(record, definitions)) > 0:
            heap = self._heaps[record["eval"]]
            (heapq.heappush if len(heap) < self._most else heapq.heappushpop)(heap, (short, -self._seen, record))

    def records(self) -> list[RowRecord]:
        return [record for heap in self._heaps.values() for *_, record in sorted(heap, reverse=True)]
