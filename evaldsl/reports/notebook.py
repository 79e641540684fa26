"""A run's report as a fragment of HTML, which takes its looks from the notebook."""

from collections.abc import Iterator
from html import escape

from evaldsl.reports.model.evals import EvalReport
from evaldsl.reports.model.report import Report
from evaldsl.reports.model.tables import NUMERIC, ReportTable
from evaldsl.reports.text import harmless, one_line

_MARKS = {"passed": "pass", "failed": "FAIL", "not shown": "not shown", "not checked": "not checked"}


def notebook_html(report: Report) -> str:
    # The classes keep a notebook from reading dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(_parts(report))}</div>'


def _parts(report: Report) -> Iterator[str]:
    yield f"<p><b>{report.run.status.capitalize()}</b>: {_escaped(report.run.reason)}.</p>"
    for subject, text in report.findings:
        yield f"<p><b>{_escaped(subject)}</b>: {_escaped(text)}.</p>"
    notes = [*report.notices.labelled_lines(), *report.notices.notes]
    if report.run.stopped:
        notes.append(report.run.stopped)
    for evaluation in report.evals:
        for table in _tables(evaluation):
            if table.rows:
                yield _table_html(table)
        notes += evaluation.notes + evaluation.table_notes
    if notes:
        items = "".join(f"<li>{_escaped(note)}</li>" for note in notes)
        yield f"<ul>{items}</ul>"


def _tables(evaluation: EvalReport) -> Iterator[ReportTable]:
    if evaluation.ranking_table:
        yield evaluation.ranking_table
    yield evaluation.figure_table._replace(title=f"{one_line(evaluation.name)}: {evaluation.subtitle}")
    if evaluation.change_table:
        yield evaluation.change_table
    rows = [[line.text, line.target, _MARKS[line.outcome], line.reason or ""] for line in evaluation.requirements]
    yield ReportTable("Requirements", ["requirement", "target", "result", "reason"], rows)


def _table_html(table: ReportTable) -> str:
    head = _row_html("th", table.headers, table.headers)
    body = "".join(_row_html("td", cells, table.headers) for cells in table.rows)
    return f"<table><caption>{_escaped(table.title)}</caption><thead>{head}</thead><tbody>{body}</tbody></table>"


def _row_html(tag: str, cells: list[str], headers: list[str]) -> str:
    elements = []
    for header, cell in zip(headers, cells, strict=True):
        side = "right" if header in NUMERIC else "left"
        elements.append(f'<{tag} style="text-align: {side}; white-space: pre-wrap">{_escaped(cell)}</{tag}>')
    return f"<tr>{''.join(elements)}</tr>"


def _escaped(text: str) -> str:
    return escape(harmless(text))
