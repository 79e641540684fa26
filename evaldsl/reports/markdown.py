"""A run's report as Markdown for a pull request's comment or a job's summary.

What users and models wrote is set as code, the one place where GitHub makes no mention, link, emoji or HTML.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from evaldsl.reports.model.diffs import DiffReport
from evaldsl.reports.model.evals import EvalReport, TargetFailure
from evaldsl.reports.model.figures import FigureLine
from evaldsl.reports.model.notices import RunNotices
from evaldsl.reports.model.report import Report
from evaldsl.reports.model.rows import RowExcerpt
from evaldsl.reports.model.tables import NUMERIC, ReportTable
from evaldsl.reports.text import harmless, one_line

if TYPE_CHECKING:
    from evaldsl.reports.model.audit import AuditReport, EvalAuditReport

MOST_BYTES = 60_000  # GitHub refuses a comment of more than 65,536 characters

_MOST_TAGS = 8
_MOST_DIFF_FILES = 10
_DIFF_WIDTH = 160
_LEFT = ":--"
_RIGHT = "--:"
_SIGNS = {"passed": "✅", "failed": "❌", "incomplete": "⚠️"}
_AUDIT_SIGNS = _SIGNS | {"passed": "➖"}  # an audit never calls an eval good
_MARKS = {"failed": "❌ **fail**", "not shown": "⚠️ **not shown**", "not checked": "➖ not checked", "passed": "✅ pass"}
_ARROWS = {"higher": "▲", "lower": "▼"}
_CUT_SHORT = "*This report was shortened to fit in a comment. The HTML report has the rest.*"
_QUOTE_OR_WORD = re.compile(r"(?<!\S)`([^`]+)`([.,;:]?)(?!\S)|(\S+)")
_PLAIN_WORD = re.compile(r"\(?(?:[^\W\d_]+(?:['_-][^\W\d_]+)*|[+-]?\d[\d,]*(?:\.\d+)?%?)[).,;:?]*")


class _MarkdownBlock(NamedTuple):
    """A table or a list, which may lose lines from its end. Without any lines, it is left out."""

    opening: str
    lines: Iterable[str]
    closing: str = ""


def markdown_of(report: Report, worst: Mapping[str, Sequence[RowExcerpt]]) -> str:
    """`worst` has each eval's worst rows."""
    run = report.run
    heading = f"## {_SIGNS[run.status]} {run.status.capitalize()}: {prose(run.reason)}"
    body = _fitted(_blocks(report, worst), MOST_BYTES)
    return "\n\n".join([heading, *body, _footer(report)]) + "\n"


def audit_markdown(report: "AuditReport") -> str:
    heading = f"## {_AUDIT_SIGNS[report.status]} {report.heading}: {prose(report.reason)}"
    blocks = (block for evaluation in report.evals for block in _audit_blocks(evaluation))
    footer = [prose(report.usage)] if report.usage else []
    return "\n\n".join([heading, *_fitted(blocks, MOST_BYTES), *footer]) + "\n"


def _audit_blocks(evaluation: "EvalAuditReport") -> Iterator[_MarkdownBlock]:
    yield _MarkdownBlock("", [f"### {code(evaluation.name)}: {prose(evaluation.subtitle)}"])
    for table in (evaluation.probes, evaluation.stability):
        alignments = {header.capitalize(): _RIGHT if header in NUMERIC else _LEFT for header in table.headers}
        title = f"{table.title}:\n\n" if table.title else ""
        yield _table(title, alignments, ([code(name), *cells] for name, *cells in table.rows))
    for weakness in evaluation.weaknesses:
        lines = []
        for key, texts in weakness.rows:
            lines.append(f"- **Row** {code(key, 40)}")
            lines += [f"  - {code(name, 40)}: {code(text, 400)}" for name, text in texts]
        yield _MarkdownBlock("", [f"**Weakness: {code(weakness.probe)}.** {prose(weakness.message)}"])
        yield _MarkdownBlock("", lines)
        yield _MarkdownBlock("", [weakness.advice])
    yield _bullets(evaluation.not_made, "Not made:\n\n")
    yield _bullets(evaluation.notes, "Notes:\n\n")


def code(text: str | None, width: int = 200) -> str:
    """Make a code span on one line."""
    text = one_line(text, width)
    if not text:
        return ""
    fence = _fence_for(text)
    if text.startswith("`") or text.endswith("`"):
        text = f" {text} "
    return f"{fence}{text}{fence}"


def _fence_for(text: str) -> str:
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))


def prose(sentence: str) -> str:
    """Write a sentence of ours that may quote data. Whatever in it is more than a plain word or number becomes code."""
    words = []
    for quoted, mark, word in _QUOTE_OR_WORD.findall(one_line(sentence, 600)):
        if quoted:
            words.append(code(quoted) + mark)
        elif _PLAIN_WORD.fullmatch(word):
            words.append(word)
        elif len(word) > 1 and word[-1] in ",;:":
            words.append(code(word[:-1]) + word[-1])
        else:
            words.append(code(word))
    return " ".join(words)


def _blocks(report: Report, worst: Mapping[str, Sequence[RowExcerpt]]) -> Iterator[_MarkdownBlock]:
    """Give what matters most first, since the end may be cut."""
    if report.run.stopped:
        yield _MarkdownBlock("", [f"**Stopped:** {prose(report.run.stopped)}"])
    yield _MarkdownBlock("", (f"- **{prose(subject)}:** {prose(text)}" for subject, text in report.findings))
    yield from _notice_blocks(report.notices)
    for evaluation in report.evals:
        if evaluation.ranking_table:
            yield _ranking(evaluation, evaluation.ranking_table)
    yield _requirements(report.evals)

    for evaluation in report.evals:
        lines, _ = _main_lines_and_slices(evaluation)
        if evaluation.shows_changes:
            yield _figures(_heading(evaluation), lines, evaluation, report)
        else:
            yield _folded("All figures", _figures("", lines, evaluation, report), _owner(evaluation, report))
        yield _MarkdownBlock("**Unscored**\n\n", map(_failure_line, evaluation.failures))
    yield _bullets((line.text for line in report.notices.warnings), "**Warnings**\n\n")

    for evaluation in report.evals:
        owner = _owner(evaluation, report)
        rows = (line for row in worst[evaluation.name] for line in _row_lines(row))
        _, slices = _main_lines_and_slices(evaluation)
        yield _folded("Notes", _bullets(evaluation.notes + evaluation.table_notes), owner)
        yield _folded("Worst rows", _MarkdownBlock("", rows), owner)
        yield _folded("Slices", _figures("", slices, evaluation, report), owner)
    yield _folded("Usage", _bullets(report.usage.shares))


def _main_lines_and_slices(evaluation: EvalReport) -> tuple[list[FigureLine], list[FigureLine]]:
    """A share or a strength has no value of its own, so its slices stand in its place."""
    with_value = {line.metric for line in evaluation.figures if line.slice is None and line.level.value is not None}
    only_sliced = {line.metric for line in evaluation.figures if line.slice is not None} - with_value
    main, slices = [], []
    for line in evaluation.figures:
        is_slice = line.slice is not None
        if is_slice == (line.metric in only_sliced):
            main.append(line)
        elif is_slice:
            slices.append(line)
    return main, slices


def _notice_blocks(notices: RunNotices) -> Iterator[_MarkdownBlock]:
    yield _bullets(note[0].upper() + note[1:] for note in notices.notes)
    yield _bullets((line.text for line in notices.blockers), "**Blockers**\n\n")
    for advice, line in notices.accept_lines:
        yield _MarkdownBlock(f"{prose(advice)}\n\n", [code(line, len(line))])
    yield _bullets((line.text for line in notices.accepted), "**Accepted**\n\n")


def _fitted(blocks: Iterable[_MarkdownBlock], room: int) -> Iterator[str]:
    for block in blocks:
        room -= len((block.opening + block.closing).encode()) + 2
        kept = []
        for line in block.lines:
            room -= len(line.encode()) + 1
            if room < 0:
                break
            kept.append(line)
        if kept:
            yield block.opening + "\n".join(kept) + block.closing
        if room < 0:
            yield _CUT_SHORT
            return


def _bullets(sentences: Iterable[str], opening: str = "") -> _MarkdownBlock:
    return _MarkdownBlock(opening, (f"- {prose(sentence)}" for sentence in sentences))


def _heading(evaluation: EvalReport) -> str:
    return f"### {code(evaluation.name)}: {evaluation.size}\n\n"


def _owner(evaluation: EvalReport, report: Report) -> str | None:
    """Return an eval's name, if the report has others."""
    return evaluation.name if len(report.evals) > 1 else None


def _folded(title: str, block: _MarkdownBlock, owner: str | None = None) -> _MarkdownBlock:
    opening = f"<details><summary>{title}</summary>\n\n"
    if owner:
        opening += f"{title} of {code(owner)}:\n\n"
    return _MarkdownBlock(opening + block.opening, block.lines, "\n\n</details>")


def _table(title: str, alignments: dict[str, str], rows: Iterable[Sequence[str]]) -> _MarkdownBlock:
    """`alignments` has each column's header and alignment."""
    head = f"{_table_row(alignments)}\n{_table_row(alignments.values())}\n"
    return _MarkdownBlock(title + head, map(_table_row, rows))


def _table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _requirements(evals: Sequence[EvalReport]) -> _MarkdownBlock:
    rows: dict[str, list[list[str]]] = {outcome: [] for outcome in _MARKS}
    for evaluation in evals:
        for text, target, outcome, reason in evaluation.requirements:
            if len(evals) > 1:
                target = f"{evaluation.name}.{target}"
            rows[outcome].append([_MARKS[outcome], code(text), code(target), prose(reason or "")])
    alignments = dict.fromkeys(["Result", "Requirement", "Target", "Why"], _LEFT)
    return _table("", alignments, (row for group in rows.values() for row in group))


def _ranking(evaluation: EvalReport, table: ReportTable) -> _MarkdownBlock:
    alignments = {header.capitalize(): _RIGHT if header in NUMERIC else _LEFT for header in table.headers}
    rows = []
    for target, *cells in table.rows:
        # GitHub reads text between dollar signs as mathematics.
        rows.append([code(target), *(cell.replace("$", r"\$") for cell in cells)])
    return _table(f"{_heading(evaluation)}{prose(table.title)}.\n\n", alignments, rows)


def _figures(title: str, lines: Sequence[FigureLine], evaluation: EvalReport, report: Report) -> _MarkdownBlock:
    alignments = {"Metric": _LEFT, "Target": _LEFT, "Value": _RIGHT, "95% interval": _LEFT, "Rows": _LEFT}
    has_changes = any(line.change for line in lines)
    if has_changes:
        source = f"run {code(report.run.against)}" if report.run.against else code(evaluation.baseline)
        alignments |= {f"Change from {source}": _LEFT, "Finding": _LEFT}
    rows = []
    above = ""
    for line in lines:
        label = f"{code(line.metric)} {code(line.slice, 60)}".rstrip()
        row = ["" if label == above else label, code(line.target), line.level.text, line.level.interval, line.counts]
        if has_changes:
            row += _change_cells(line)
        rows.append(row)
        above = label
    return _table(title, alignments, rows)


def _change_cells(line: FigureLine) -> list[str]:
    change = line.change
    if not change:
        return ["", ""]
    size = change.size.text
    if change.size.value is not None:
        size += f" ({change.size.interval})"
        if line.pairs:
            size += f", {line.pairs}"
    if change.direction:
        return [size, f"{_ARROWS[change.direction]} **{change.finding}**"]
    return [size, change.finding]


def _failure_line(failure: TargetFailure) -> str:
    example = f"row {code(failure.key, 40)}"
    if failure.rows > 1:
        example = f"such as {example}"
    scores = ", ".join(map(code, failure.scores))
    return f"- {scores} of {code(failure.target)}: {failure.amount}, {example}: {code(failure.reason, 300)}"


def _row_lines(row: RowExcerpt) -> Iterator[str]:
    title = f"- **Row** {code(row.title.key, 40)}, {code(row.title.target)}"
    if row.title.repeat is not None:
        title += f", repeat {row.title.repeat}"
    yield title
    for name, text in row.inputs:
        yield f"  - {code(name, 40)}: {code(text)}"
    if row.output is not None:
        yield f"  - output: {code(row.output, 400)}"
    for name, text in row.scores:
        yield f"  - {code(name)}: {code(text, 400)}"
    if row.diff:
        yield _diff_item(row.diff)


def _diff_item(diff: DiffReport) -> str:
    """One text of several lines, so that shortening the report cannot leave its fence open."""
    item = f"  - changes: {code(diff.summary, 400)}"
    lines = []
    for file in diff.files[:_MOST_DIFF_FILES]:
        lines += [f"# {file.title}", *file.lines]
    if not lines:
        return item
    if diff.omitted:
        lines.append(f"… {diff.omitted}")
    text = "\n".join(line[:_DIFF_WIDTH] for line in harmless("\n".join(lines)).splitlines())
    fence = "``" + _fence_for(text)
    return "\n".join([item, textwrap.indent(f"{fence}diff\n{text}\n{fence}", "    ")])


def _footer(report: Report) -> str:
    run = report.run
    title = f"Run {code(run.id)}"
    if run.name:
        title += f" named {code(run.name, 60)}"
    parts = [title]
    if run.commit:
        parts.append(f"commit {code(run.commit[:7])}")
    parts += [code(tag, 60) for tag in run.tags[:_MOST_TAGS]]
    if report.usage.lines:
        parts.append(prose(report.usage.total))
    return " · ".join(parts)
