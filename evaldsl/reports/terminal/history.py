"""Stored runs for the terminal: their list, one run's heading, and two runs side by side."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from evaldsl.analysis import wording
from evaldsl.analysis.notes import headline_metrics
from evaldsl.comparison.rows import ChangedRow
from evaldsl.comparison.spec_changes import SpecChanges
from evaldsl.core.errors import counted, shown_path
from evaldsl.records.summary import EvalResult, Summary, TargetResult
from evaldsl.reports.notices import notes_of
from evaldsl.reports.tables import hidden_slices
from evaldsl.reports.terminal.rows import input_lines, labelled, output_lines, row_title, score_value
from evaldsl.reports.terminal.summary import (
    STATUS_STYLES,
    change_lines,
    eval_title,
    finding_lines,
    note_lines,
    run_note_lines,
    section,
    warning_lines,
)
from evaldsl.reports.text import harmless, one_line, styled, table, unstyled, wrapped

_LEAST_HEADLINE = 24  # columns; with fewer left, the figures get a line of their own
_MOST_DIFF_LINES = 60  # of one file
_DIFF_STYLES = {"-": "red", "+": "green", "@": "dim"}


def run_list_lines(summaries: Sequence[Summary], width: int) -> Iterator[str]:
    rows = [
        [it.run, one_line(it.name or "", 30), _started(it), styled(_state(it), STATUS_STYLES[it.status]), _tags(it, 40)]
        for it in summaries
    ]
    head, rule, *lines = table(["run", "name", "started", "status", "tags"], rows)
    used = len(unstyled(rule))
    if (room := width - used - 2) < _LEAST_HEADLINE:
        yield from (head, rule)
        for line, summary in zip(lines, summaries, strict=True):
            yield from [line, *(styled(f"  {it}", "dim") for it in [_headline(summary, width - 2)] if it)]
        return
    rows = [[*row, _headline(summary, room)] for row, summary in zip(rows, summaries, strict=True)]
    yield from table(["run", "name", "started", "status", "tags", "figures"], rows)


def heading_lines(summary: Summary, width: int, label: str = "Run") -> Iterator[str]:
    parts = [f"named {summary.name}" if summary.name else "", shown_path(Path(summary.spec)) if summary.spec else ""]
    parts += [_started(summary), f"commit {summary.commit[:8]}" if summary.commit else "", _tags(summary, 1000)]
    return wrapped(
        ", ".join(filter(None, parts)), width, styled(one_line(f"{label} {summary.run}"), "bold") + ": ", "  "
    )


def comparison_lines(before: Summary, compared: Summary, width: int) -> Iterator[str]:
    """The paired table of each eval."""
    yield from heading_lines(before, width, "From")
    yield from heading_lines(compared, width, "To")
    for name, result in compared.evals.items():
        partners = before.evals[name].targets if name in before.evals else {}
        if lines := list(change_lines(result, width, partners)):
            yield from ["", eval_title(name, result), "", *lines]
            yield from section(
                "Notes",
                note_lines([*notes_of(compared, name), *_unscored(result, partners), *hidden_slices(result)], width),
            )


def spec_change_lines(found: SpecChanges, width: int) -> Iterator[str]:
    for change in found.changes:
        yield from wrapped(change.title, width, "  ", "    ")
        for line in change.lines[:_MOST_DIFF_LINES]:
            text, style = harmless(line.expandtabs(4)), _DIFF_STYLES.get(line[:1])
            yield f"    {styled(text, style) if style else text}"
        if (more := len(change.lines) - _MOST_DIFF_LINES) > 0:
            yield f"    … and {counted(more, 'more line')}, which `--json` includes"
    if found.note:
        yield from wrapped(f"{found.note[0].upper()}{found.note[1:]}.", width, "  ", "  ")


def conclusion_lines(compared: Summary, width: int) -> list[str]:
    lines = [*warning_lines(compared, width), *run_note_lines(compared, width), *finding_lines(compared, width)]
    return ["", *lines] if lines else []


def changed_row_lines(row: ChangedRow, result: EvalResult, width: int) -> Iterator[str]:
    """Both outputs, and for each score that differs both values, with the judge's reasons."""
    yield f"  {row_title(row.after, result)}"
    yield from input_lines(row.after, result, list(row.moves), width)
    if (row.before["output"], row.before.get("failure")) == (row.after["output"], row.after.get("failure")):
        yield from output_lines("same output", row.after, width)
    else:
        yield from output_lines("output before", row.before, width)
        yield from output_lines("output after", row.after, width)
    for name in row.moves:
        old, new = row.before["scores"][name], row.after["scores"][name]
        yield from labelled(name, f"{score_value(old)} -> {score_value(new)}", width, width, "cyan")
        for side, score, record in (("before", old, row.before), ("after", new, row.after)):
            if (why := score.get("reason") or score.get("reasoning")) and "failure" not in record:
                yield from (f"  {line}" for line in labelled(side, why, width - 2, 3 * width))


def _unscored(result: EvalResult, before: Mapping[str, TargetResult]) -> Iterator[str]:
    for target, part in result.targets.items():
        for name, figure in part.metrics.items():
            old = before[target].metrics.get(name) if figure.change else None
            if figure.change and (counts := [old.unscored if old else 0, figure.unscored]) != [0, 0]:
                subject = name + (f" ({target})" if len(result.targets) > 1 else "")
                unscored = f"{counted(counts[0], 'row')} unscored before and {counts[1]:,} after"
                yield f"{subject}: {unscored}; the change is of the {figure.change.n:,} scored in both"


def _state(summary: Summary) -> str:
    if summary.stopped == "interrupted":
        return "interrupted"
    return "unfinished" if summary.seconds is None else summary.status


def _started(summary: Summary) -> str:
    """In local time."""
    try:
        return f"{datetime.fromisoformat(summary.started).astimezone():%Y-%m-%d %H:%M}"
    except ValueError:
        return one_line(summary.started, 16)


def _tags(summary: Summary, most: int) -> str:
    return one_line(" ".join(f"{name}={value}" for name, value in summary.tags.items()), most)


def _headline(summary: Summary, room: int) -> str:
    """As many figures as fit, of each eval's best or last target. Metrics come before the scores behind them."""
    said = ""
    for name, result in summary.evals.items():
        target = result.ranking[0].target if result.ranking else list(result.targets)[-1]
        figures, lead = (
            result.targets[target].metrics,
            f"{'; ' if said else ''}{name}{' (best)' * bool(result.ranking)}: ",
        )
        for metric in sorted(headline_metrics(result), key=lambda it: it.is_score):
            if (value := figures[metric.name].value) is not None:
                more = f"{lead}{metric.name} {wording.number(value, whole=wording.is_whole(metric))}"
                if said and len(said + more) > room:
                    return one_line(said, room)
                said, lead = said + more, ", "
    return one_line(said, room)
