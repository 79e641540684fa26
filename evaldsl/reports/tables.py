"""An eval's figures and changes as rows of text, which a terminal and a notebook each lay out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from evaldsl.analysis import wording
from evaldsl.records.summary import EvalResult, Summary, TargetResult
from evaldsl.reports.text import one_line
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.metric import Metric

NUMERIC: tuple[str, ...] = (
    "value",
    "rows",
    "missed",
    "unscored",
    "skipped",
    "before",
    "after",
    "change",
    "p",
    "pairs",
    "rose/fell",
)
NUMERIC += ("cost per row", "latency")
_MOST_SLICES = 25
_MOST_RANKED = 25
_NAME_WIDTH = 48


@dataclass(frozen=True)
class Entry:
    metric: Metric
    slice: str | None
    target: str
    figure: Figure


@dataclass(frozen=True)
class Grid:
    headers: list[str]
    rows: list[list[str]]  # harmless text; a slice's label is indented

    def without(self, header: str) -> "Grid":
        kept = [index for index, it in enumerate(self.headers) if it != header]
        return Grid([self.headers[i] for i in kept], [[row[i] for i in kept] for row in self.rows])


def entries_of(result: EvalResult) -> Iterator[Entry]:
    """Each metric, then its first slices, for each target that has it."""
    for metric in result.definitions.values():
        figures = {
            target: part.metrics[metric.name]
            for target, part in result.targets.items()
            if not (metric.needs_baseline and target == result.baseline and len(result.targets) > 1)
        }
        yield from (Entry(metric, None, target, figure) for target, figure in figures.items())
        for name in _slices(result, metric)[:_MOST_SLICES]:
            yield from (Entry(metric, name, target, it.by[name]) for target, it in figures.items() if name in it.by)


def hidden_slices(result: EvalResult) -> Iterator[str]:
    for metric in result.definitions.values():
        if (count := len(_slices(result, metric))) > _MOST_SLICES:
            yield f"{metric.name}: {_MOST_SLICES} of {count:,} slices are shown, and `--json` has them all"


def changes_of(result: EvalResult) -> list[tuple[Entry, Change]]:
    changes = [(entry, entry.figure.change) for entry in entries_of(result)]
    return [(it, change) for it, change in changes if change and (change.value, it.figure.value) != (None, None)]


def unranked_entries(result: EvalResult) -> list[Entry]:
    """Without the figures that the ranking shows, unless they head their slices."""
    entries = list(entries_of(result))
    is_sliced = any(it.metric.name == result.rank and it.slice is not None for it in entries)
    return [it for it in entries if is_sliced or it.metric.name != result.rank]


def ranking_title(result: EvalResult) -> str:
    assert result.rank
    hidden = len(result.ranking) - _MOST_RANKED
    title = f"Ranked by {one_line(result.rank)}, {result.definitions[result.rank].better} is better"
    return title + f" (`--json` has the other {hidden:,})" * (hidden > 0)


def ranking_grid(result: EvalResult) -> Grid:
    assert result.rank
    whole, rows = wording.is_whole(result.definitions[result.rank]), []
    figures = {target: part.metrics[result.rank] for target, part in result.targets.items()}
    counts = {target: wording.counts(figure) for target, figure in figures.items()}
    is_plain = set(counts.values()) == {f"{max(it.rows for it in result.targets.values()):,} scored"}
    priced, timed = (any(getattr(it, name) is not None for it in result.ranking) for name in ("cost", "latency"))
    for it in result.ranking[:_MOST_RANKED]:
        numbers = [_value(it.value, whole), wording.interval(figures[it.target], whole=whole)]
        spent = [wording.money(it.cost) * priced, wording.seconds(it.latency) * timed]
        name = one_line(it.target, 2 * _NAME_WIDTH)  # variants differ at the ends of their names
        rows.append([name, *numbers, counts[it.target] * (not is_plain), *spent, "yes" if it.may_be_best else "no"])
    return _filled(["target", "value", "95% interval", "rows", "cost per row", "latency", "may be best"], rows)


def figure_grid(result: EvalResult) -> Grid:
    entries, rows = unranked_entries(result), []
    for entry, label in zip(entries, _labels(entries), strict=True):
        figure, whole = entry.figure, wording.is_whole(entry.metric)
        target = one_line(entry.target, _NAME_WIDTH) if len(result.targets) > 1 else ""
        numbers = [_value(figure.value, whole), wording.interval(figure, whole=whole), wording.scored(figure)]
        missed, skipped = (f"{count:,}" if count else "" for count in (figure.missed, figure.skipped))
        rows.append([label, target, *numbers, missed, f"{figure.unscored:,}", skipped])
    return _filled(["metric", "target", "value", "95% interval", "rows", "missed", "unscored", "skipped"], rows)


def change_grid(result: EvalResult, before: Mapping[str, TargetResult] | None = None) -> Grid:
    """With `before`, the results that each target is measured from, both values stand beside their change."""
    changes, rows = changes_of(result), []
    several = len({entry.target for entry, _ in changes}) > 1
    for (entry, change), label in zip(changes, _labels([entry for entry, _ in changes]), strict=True):
        whole, values = wording.is_whole(entry.metric), ["", ""]
        if before:
            old = before[entry.target].metrics.get(entry.metric.name)
            old = old.by.get(entry.slice) if old and entry.slice is not None else old
            values = [_value(old.value if old else None, whole), _value(entry.figure.value, whole)]
        numbers = [_value(change.value, whole, True), wording.interval(change, True, whole), wording.p_value(change)]
        moved = "" if change.rose is None else f"{change.rose:,}/{change.fell:,}"
        target = one_line(entry.target, _NAME_WIDTH) if several else ""
        pairs = f"{change.n:,}" if wording.pairs(entry.figure) else ""
        rows.append([label, target, *values, *numbers, pairs, moved, wording.finding(change, entry.metric.better)])
    headers = ["metric", "target", "before", "after", "change", "95% interval", "p", "pairs", "rose/fell", "finding"]
    return _filled(headers, rows)


def change_title(summary: Summary, result: EvalResult) -> str:
    targets = list(dict.fromkeys(entry.target for entry, _ in changes_of(result)))
    if summary.against:
        return f"Change{f' of {targets[0]}' if len(targets) == 1 else ''} from run {summary.against}"
    return f"Change from {result.baseline}" + (f" to {targets[0]}" if len(targets) == 1 else "")


def _slices(result: EvalResult, metric: Metric) -> list[str]:
    return list(dict.fromkeys(name for part in result.targets.values() for name in part.metrics[metric.name].by))


def _labels(entries: list[Entry]) -> Iterator[str]:
    """A metric or a slice is named on its first row only."""
    last = None
    for entry in entries:
        place = entry.metric.name, entry.slice
        name = one_line(entry.metric.name, _NAME_WIDTH) if entry.slice is None else f"  {one_line(entry.slice, 30)}"
        yield "" if place == last else name
        last = place


def _value(value: float | None, whole: bool, signed: bool = False) -> str:
    return "-" if value is None else wording.number(value, signed, whole)


def _filled(headers: list[str], rows: list[list[str]]) -> Grid:
    """Without the columns that are empty throughout."""
    grid = Grid(headers, rows)
    for index, header in enumerate(headers):
        grid = grid if any(row[index] for row in rows) else grid.without(header)
    return grid
