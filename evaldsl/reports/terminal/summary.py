"""A run's summary for the terminal: figures, changes, troubles, the worst rows, and the verdict."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from evaldsl.analysis import wording
from evaldsl.analysis.notes import findings_on, shares_in_words, shows_changes, usage_in_words
from evaldsl.core.errors import counted
from evaldsl.records.rows import RowRecord
from evaldsl.records.summary import EvalResult, Summary, TargetResult
from evaldsl.reports.digest import size_of
from evaldsl.reports.notices import (
    NoticeLine,
    accept_lines,
    accepted_of,
    blockers_of,
    notes_of,
    status_in_words,
    warnings_of,
)
from evaldsl.reports.tables import (
    NUMERIC,
    Grid,
    change_grid,
    change_title,
    changes_of,
    figure_grid,
    hidden_slices,
    ranking_grid,
    ranking_title,
)
from evaldsl.reports.terminal.rows import row_lines
from evaldsl.reports.text import block, harmless, one_line, styled, table, unstyled, wrapped

STATUS_STYLES = {"passed": "green", "failed": "red", "incomplete": "yellow"}
# What needs attention comes last.
_MARKS = {
    "passed": ("pass", "green"),
    "not checked": ("not checked", "yellow"),
    "not shown": ("not shown", "yellow"),
    "failed": ("FAIL", "red"),
}
_FINDING_STYLES = {"(better)": "green", "(worse)": "red", "higher": "bold", "lower": "bold"}
_TRACEBACK_LINES = 12


def summary_lines(
    summary: Summary, worst: Sequence[RowRecord], width: int, whole: Summary | None = None
) -> Iterator[str]:
    """`whole` is the run's own summary, where only a part of it is shown."""
    whole = whole or summary
    for name, result in summary.evals.items():
        yield eval_title(name, result)
        if result.rank:
            yield from section(ranking_title(result), grid_lines(ranking_grid(result), width))
        if (figures := figure_grid(result)).rows:
            yield from ["", *grid_lines(figures, width)]
        if shows_changes(summary, result):
            yield from section(change_title(summary, result), change_lines(result, width))
        yield from section("Unscored", _troubles(result, width))
        yield from section("Notes", note_lines([*notes_of(summary, name), *hidden_slices(result)], width))
        own = (record for record in worst if record["eval"] == name)
        yield from section(
            "Worst rows", (line for it in own for line in row_lines(it, whole.evals[name], width, brief=True))
        )
        yield from section("Requirements", _requirements(result, width))
        yield ""
    yield from _notice_lines(accepted_of(summary), styled("accepted: ", "cyan"), width, "")
    yield from warning_lines(summary, width)
    yield from _blocker_lines(summary, width)
    if summary.stopped and summary.stopped != "interrupted":
        first, *rest = summary.stopped.split("\n")
        yield from wrapped(first, width, styled("stopped: ", "red"), "  ")
        yield from (line for it in rest for line in wrapped(it.strip(), width, rest="    "))
    yield from _usage(summary, width)
    yield from run_note_lines(summary, width)
    yield from finding_lines(summary, width)
    status = styled(styled(summary.status.capitalize(), STATUS_STYLES[summary.status]), "bold")
    yield from wrapped(re.sub(r"(?<!\?)$", ".", status_in_words(whole)), width, f"{status}: ", "  ")


def eval_title(name: str, result: EvalResult) -> str:
    parts = [size_of(result)]
    parts += [f"target {one_line(next(iter(result.targets)))}"] * (len(result.targets) == 1)
    return f"{styled(one_line(name), 'bold')}: {', '.join(parts)}"


def section(title: str, lines: Iterable[str]) -> list[str]:
    body = list(lines)
    return ["", styled(harmless(title), "bold"), *body] if body else []


def note_lines(notes: Iterable[str], width: int) -> Iterator[str]:
    return (line for note in notes for line in wrapped(note, width, rest="    "))


def warning_lines(summary: Summary, width: int) -> Iterator[str]:
    return _notice_lines(warnings_of(summary), styled("warning: ", "yellow"), width)


def run_note_lines(summary: Summary, width: int) -> Iterator[str]:
    for note in notes_of(summary, None):
        yield from wrapped(f"{note[0].upper()}{note[1:]}.", width, "", "  ")


def _blocker_lines(summary: Summary, width: int) -> Iterator[str]:
    yield from _notice_lines(blockers_of(summary), styled("blocker: ", "red"), width)
    for advice, line in accept_lines(summary):
        yield from wrapped(advice, width, "", "  ")
        yield f"  {harmless(line)}"  # unwrapped, so that it can be pasted


def _notice_lines(lines: Iterable[NoticeLine], label: str, width: int, help_label: str = "help: ") -> Iterator[str]:
    """A hint that several share in a row stands once, after the last of them."""
    for hint, group in groupby(lines, lambda line: line.hint):
        for line in group:
            yield from wrapped(line.message, width, label, "  ")
        if hint:
            yield from wrapped(hint, width, f"  {styled(help_label, 'cyan')}", "    ")


def finding_lines(summary: Summary, width: int) -> Iterator[str]:
    """The answer once more, at the end, where the eye is when a command has finished."""
    for subject, finding in findings_on(summary):
        yield from wrapped(finding + ".", width, styled(one_line(subject), "bold") + ": ", "  ")


def grid_lines(grid: Grid, width: int) -> list[str]:
    """Where a table is too wide, it loses `rose/fell`; then its labels get lines of their own; then it loses `p`."""
    narrower = grid.without("rose/fell")
    layouts = [(grid, 0), (narrower, 0), (narrower, 1), (narrower.without("p"), 1)]
    for layout, labels in [*layouts, (narrower, 2)] if "target" in grid.headers[1:] else layouts:
        lines = _laid_out(layout, labels)
        if len(unstyled(lines[1])) <= width:
            break
    return lines


def _laid_out(grid: Grid, labels: int) -> list[str]:
    """The first columns, as many as `labels`, stand on lines above their rows."""
    rows = [
        [_coloured(header, cell) for header, cell in zip(grid.headers[labels:], row[labels:], strict=True)]
        for row in grid.rows
    ]
    lines = table(grid.headers[labels:], rows, NUMERIC)
    if not labels:
        return lines
    indent = "  " * (labels + 1)
    laid = [indent + line for line in lines[:2]]
    for row, line in zip(grid.rows, lines[2:], strict=True):
        laid += ["    " * depth + label for depth, label in enumerate(row[:labels]) if label]
        laid.append(indent + line)
    return laid


def _coloured(header: str, cell: str) -> str:
    if header == "finding":
        return styled(cell, _FINDING_STYLES.get(cell.split()[-1], "dim"))
    if header == "may be best":
        return styled(cell, "green" if cell == "yes" else "dim")
    return styled(cell, "yellow") if header == "rows" and " of " in cell else cell


def change_lines(result: EvalResult, width: int, before: Mapping[str, TargetResult] | None = None) -> Iterator[str]:
    if not (changes := changes_of(result)):
        return
    yield from grid_lines(change_grid(result, before), width)
    several = len({entry.target for entry, _ in changes}) > 1
    needed = [
        f"{wording.rounded_up(change.rows_needed):,} for {entry.metric.name}"
        + (f" ({entry.target})" if several else "")
        for entry, change in changes
        if change.rows_needed and entry.slice is None
    ]
    if needed:
        said = f"Rows needed to detect a change of this size: about {', '.join(needed)}."
        yield from (styled(line, "dim") for line in wrapped(said, width, "", "  "))


def _troubles(result: EvalResult, width: int) -> Iterator[str]:
    """One failure often costs several scores, and several targets, which then share a line."""
    traced, shown = set(), dict[tuple[int, int, str, str, str | None, str], list[str]]()
    for target, part in result.targets.items():
        scores: dict[tuple[int, int, str, str, str | None], list[str]] = {}
        for name, health in part.health.items():
            for it in health.unscored:
                scores.setdefault((it.rows, it.count, it.key, it.reason, it.detail), []).append(name)
        for trouble, names in scores.items():
            shown.setdefault((*trouble, ", ".join(names)), []).append(target)
    for (rows, count, key, reason, detail, subject), targets in shown.items():
        if len(result.targets) > 1:
            subject += " (each target)" if len(targets) == len(result.targets) else f" ({', '.join(targets)})"
        repeats = f" ({counted(count, 'repeat')})" if result.repeats > 1 else ""
        where = (
            f"{rows:,} rows{repeats}, such as row {one_line(key, 40)}"
            if rows > 1
            else f"row {one_line(key, 40)}{repeats}"
        )
        yield from wrapped(f"{subject}: {where}: {one_line(reason, 500)}", width, rest="    ")
        if detail and detail not in traced:
            traced.add(detail)
            yield from (styled(line, "dim") for line in list(block(detail, "      "))[-_TRACEBACK_LINES:])


def _requirements(result: EvalResult, width: int) -> Iterator[str]:
    """Targets with the same outcome share a line. Why one is not shown follows among the blockers."""
    grouped: dict[tuple[str, str, str | None], list[str]] = {}
    for checked in sorted(result.requirements, key=lambda checked: list(_MARKS).index(checked.outcome)):
        if checked.applies:
            reason = None if checked.outcome == "not shown" else checked.reason
            grouped.setdefault((checked.outcome, checked.text, reason), []).append(checked.target)
    widest = max((len(_MARKS[outcome][0]) for outcome, *_ in grouped), default=0)
    for (outcome, text, reason), targets in grouped.items():
        word, style = _MARKS[outcome]
        said = text + (f"  ({', '.join(targets)})" if len(result.targets) > 1 else "")
        yield from wrapped(said, width, f"  {styled(word.ljust(widest), style)}  ")
        yield from wrapped(reason, width, " " * (widest + 6)) if reason else ()


def _usage(summary: Summary, width: int) -> Iterator[str]:
    usage = summary.usage
    if usage.by:
        yield from wrapped(usage_in_words(usage), width, "", "  ")
    for said in shares_in_words(usage):
        yield from (styled(line, "dim") for line in wrapped(said, width, rest="    "))
