"""An eval's figures, changes and ranking as tables of text."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from evaldsl.analysis import wording
from evaldsl.records.summary import EvalResult, TargetResult
from evaldsl.reports.model.figures import ChangeReport, FigureLine, MetricReport, RankingReport, worded_value
from evaldsl.reports.text import one_line

# The headers of the columns that hold numbers.
NUMERIC = (
    *("value", "rows", "missed", "unscored", "skipped"),
    *("before", "after", "change", "p", "pairs", "rose/fell"),
    *("cost per row", "latency", "accepted", "changed"),
)
_MOST_SLICES = 25
_MOST_RANKED = 25
_NAME_WIDTH = 48


class ReportTable(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[str]]  # harmless text; a slice's label is indented
    remark: str = ""

    def without(self, header: str) -> "ReportTable":
        if header not in self.headers:
            return self
        column = self.headers.index(header)
        headers = self.headers[:column] + self.headers[column + 1 :]
        rows = [row[:column] + row[column + 1 :] for row in self.rows]
        return self._replace(headers=headers, rows=rows)


def tabled_lines(metrics: Sequence[MetricReport]) -> list[FigureLine]:
    """Return the lines of each metric, followed by those of its first slices."""
    lines = []
    for metric in metrics:
        lines += metric.lines
        for slice_lines in islice(metric.slices.values(), _MOST_SLICES):
            lines += slice_lines
    return lines


def hidden_slice_notes(metrics: Sequence[MetricReport]) -> list[str]:
    return [
        f"{metric.name}: {_MOST_SLICES} of {metric.slice_count:,} slices are shown, and `--json` has them all"
        for metric in metrics
        if metric.slice_count > _MOST_SLICES
    ]


def ranking_table(ranking: RankingReport, result: EvalResult) -> ReportTable:
    title = f"Ranked by {one_line(ranking.metric)}, {ranking.better} is better"
    if ranking.is_narrowed:
        title += ", on the rows that the targets share"
    if len(ranking.lines) > _MOST_RANKED:
        title += f" (`--json` has the other {len(ranking.lines) - _MOST_RANKED:,})"
    rows = []
    for line in ranking.lines[:_MOST_RANKED]:
        name = one_line(line.target, 2 * _NAME_WIDTH)  # variants differ at the ends of their names
        numbers = [line.level.text, line.level.interval, line.counts, line.cost_text, line.latency_text]
        rows.append([name, *numbers, "yes" if line.may_be_best else "no"])
    headers = ["target", "value", "95% interval", "rows", "cost per row", "latency", "may be best"]
    table = _filled_table(title, headers, rows)

    most_rows = max(target.rows for target in result.targets.values())
    counts = {wording.counts(target.metrics[ranking.metric]) for target in result.targets.values()}
    if counts == {f"{most_rows:,} scored"} and not ranking.is_narrowed:
        table = table.without("rows")
    if all(line.cost is None for line in ranking.lines):
        table = table.without("cost per row")
    if all(line.latency is None for line in ranking.lines):
        table = table.without("latency")
    return table


def figure_table(lines: Sequence[FigureLine], result: EvalResult, ranking: RankingReport | None) -> ReportTable:
    """Tabulate the figures. Those that the ranking shows are left out, unless they head their slices."""
    has_slices = any(line.metric == result.rank and line.slice is not None for line in lines)
    if ranking and not (ranking.is_narrowed or has_slices):
        lines = [line for line in lines if line.metric != result.rank]
    rows = []
    for line, label in zip(lines, _labels(lines), strict=True):
        counts = [line.scored, _unless_zero(line.missed), f"{line.unscored:,}", _unless_zero(line.skipped)]
        rows.append([label, one_line(line.target, _NAME_WIDTH), line.level.text, line.level.interval, *counts])
    headers = ["metric", "target", "value", "95% interval", "rows", "missed", "unscored", "skipped"]
    table = _filled_table("", headers, rows)
    if len(result.targets) == 1:
        return table.without("target")
    return table


def change_table(
    lines: Sequence[FigureLine],
    result: EvalResult,
    against: str | None,
    before: Mapping[str, TargetResult] | None = None,
) -> ReportTable | None:
    """Tabulate the changes, if there are any.

    With `before`, the results that each target is measured from, both values stand beside their change.
    """
    lines = [line for line in lines if _has_change(line)]
    if not lines:
        return None
    targets = list(dict.fromkeys(line.target for line in lines))
    rows = []
    for line, label in zip(lines, _labels(lines), strict=True):
        assert line.change
        values = ["", ""]
        if before:
            values = [_earlier_value(line, before[line.target], result), line.level.text]
        rows.append([label, one_line(line.target, _NAME_WIDTH), *values, *_change_cells(line, line.change)])
    headers = ["metric", "target", "before", "after", "change", "95% interval", "p", "pairs", "rose/fell", "finding"]
    table = _filled_table(_change_title(targets, result, against), headers, rows)
    if len(targets) == 1:
        table = table.without("target")
    remark = _rows_needed(lines, names_targets=len(targets) > 1)
    if len(targets) > 1:
        remark = f"p is adjusted for the {len(targets)} targets. {remark}".strip()
    return table._replace(remark=remark)


def _has_change(line: FigureLine) -> bool:
    return line.change is not None and (line.change.size.value is not None or line.level.value is not None)


def _change_cells(line: FigureLine, change: ChangeReport) -> list[str]:
    pairs = f"{change.pairs:,}" if line.pairs else ""
    moved = "" if change.rose is None else f"{change.rose:,}/{change.fell:,}"
    return [change.size.text, change.size.interval, change.p, pairs, moved, change.finding]


def _earlier_value(line: FigureLine, earlier: TargetResult, result: EvalResult) -> str:
    figure = earlier.metrics.get(line.metric)
    if figure and line.slice is not None:
        figure = figure.by.get(line.slice)
    if figure is None:
        return "-"
    return worded_value(figure, wording.is_whole(result.definitions[line.metric])).text


def _change_title(targets: Sequence[str], result: EvalResult, against: str | None) -> str:
    if against and len(targets) == 1:
        return f"Change of {targets[0]} from run {against}"
    if against:
        return f"Change from run {against}"
    if len(targets) == 1:
        return f"Change from {result.baseline} to {targets[0]}"
    return f"Change from {result.baseline}"


def _rows_needed(lines: Sequence[FigureLine], names_targets: bool) -> str:
    amounts = []
    for line in lines:
        if line.change and line.change.rows_needed and line.slice is None:
            amount = f"{line.change.rows_needed:,} for {line.metric}"
            if names_targets:
                amount += f" ({line.target})"
            amounts.append(amount)
    if not amounts:
        return ""
    return f"Rows needed to detect a change of this size: about {', '.join(amounts)}."


def _labels(lines: Sequence[FigureLine]) -> Iterator[str]:
    """Name each metric and each slice on its first row only. A slice is indented under its metric, if that is shown."""
    wholes = {line.metric for line in lines if line.slice is None}
    above = None
    for line in lines:
        if (line.metric, line.slice) == above:
            yield ""
        elif line.slice is None:
            yield one_line(line.metric, _NAME_WIDTH)
        elif line.metric in wholes:
            yield f"  {one_line(line.slice, 30)}"
        else:
            yield f"{one_line(line.metric, _NAME_WIDTH)}: {one_line(line.slice, 30)}"
        above = line.metric, line.slice


def _unless_zero(count: int) -> str:
    return f"{count:,}" if count else ""


def _filled_table(title: str, headers: list[str], rows: list[list[str]]) -> ReportTable:
    """Make a table without the columns that are empty throughout."""
    table = ReportTable(title, headers, rows)
    for column, header in enumerate(headers):
        if not any(row[column] for row in rows):
            table = table.without(header)
    return table
