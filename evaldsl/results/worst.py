"""The rows that most need reading."""

from collections import defaultdict
from collections.abc import Mapping

from evaldsl.results.rows import RowRecord, ScoreRecord
from evaldsl.results.summary import Summary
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


def falls_short(score: ScoreRecord, metric: Metric) -> bool:
    """A verdict with the best label does not, though its likelihood keeps its value from the scale's end."""
    point = metric.scale.point_named(label) if metric.scale and (label := score.get("label")) else None
    values = (score["value"], point.value if point else score["value"])
    return all(value is not None and score_shortfall(value, metric) > 0 for value in values)


def is_bad(scores: Mapping[str, ScoreRecord], definitions: Mapping[str, Metric]) -> bool:
    """Without a score's definition, only a false one is known to fall short."""
    return any(
        falls_short(it, definitions[name]) if name in definitions else it["value"] is False
        for name, it in scores.items()
    )


class WorstRows:
    """Keeps the few worst rows of each target as they go by, and of a row's repeats the worst."""

    def __init__(self, most: int) -> None:
        self._most, self._seen = most, 0
        self._kept: dict[tuple[str, str], dict[str, tuple[float, int, RowRecord]]] = defaultdict(dict)
        self._bars: dict[tuple[str, str], float] = {}  # what a row must exceed, once the places are taken

    def add(self, record: RowRecord, definitions: Mapping[str, Metric]) -> None:
        self._seen += 1
        place, short = (record["eval"], record["target"]), shortfall(record, definitions)
        if short <= self._bars.get(place, 0) or not is_bad(record["scores"], definitions):
            return
        kept, entry = self._kept[place], (-short, self._seen, record)
        kept[record["key"]] = min(entry, kept.get(record["key"], entry))
        if len(kept) > self._most:
            del kept[max(kept, key=kept.__getitem__)]
            self._bars[place] = -max(kept.values())[0]

    def records(self, summary: Summary | None = None) -> list[RowRecord]:
        """Each eval's worst. Given the summary, a baseline's rows give way to those of the targets measured from it."""
        entries: dict[str, list[tuple[float, int, RowRecord]]] = defaultdict(list)
        for (name, target), kept in self._kept.items():
            if not (summary and is_only_baseline(summary, name, target)):
                entries[name] += kept.values()
        return [record for own in entries.values() for *_, record in sorted(own)[: self._most]]


def is_only_baseline(summary: Summary, eval_name: str, target: str) -> bool:
    """Whether a target is there only for the others to be measured from."""
    result = summary.evals.get(eval_name)
    return bool(result and not summary.against and result.baseline == target and len(result.targets) > 1)
