"""A run's summary as a fragment of HTML, which takes its looks from the notebook."""

from collections.abc import Iterator
from html import escape

from evaldsl.analysis.notes import findings_on, shows_changes
from evaldsl.records.summary import Summary
from evaldsl.reports.notices import labelled_lines, notes_of, status_in_words
from evaldsl.reports.tables import (
    NUMERIC,
    Grid,
    change_grid,
    change_title,
    figure_grid,
    hidden_slices,
    ranking_grid,
    ranking_title,
)
from evaldsl.reports.terminal.summary import eval_title
from evaldsl.reports.text import harmless, unstyled

_MARKS = {"passed": "pass", "failed": "FAIL", "not shown": "not shown", "not checked": "not checked"}


def summary_html(summary: Summary) -> str:
    # The classes keep a notebook from reading dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(_parts(summary))}</div>'


def _parts(summary: Summary) -> Iterator[str]:
    yield f"<p><b>{summary.status.capitalize()}</b>: {_text(status_in_words(summary))}.</p>"
    yield from (f"<p><b>{_text(subject)}</b>: {_text(finding)}.</p>" for subject, finding in findings_on(summary))
    notes = [*labelled_lines(summary), *notes_of(summary, None), *filter(None, [summary.stopped])]
    for name, result in summary.evals.items():
        yield _table(ranking_title(result), ranking_grid(result)) if result.rank else ""
        yield _table(unstyled(eval_title(name, result)), figure_grid(result))
        yield _table(change_title(summary, result), change_grid(result)) if shows_changes(summary, result) else ""
        applying = [checked for checked in result.requirements if checked.applies]
        rows = [[checked.text, checked.target, _MARKS[checked.outcome], checked.reason or ""] for checked in applying]
        yield _table("Requirements", Grid(["requirement", "target", "result", "reason"], rows))
        notes += [*notes_of(summary, name), *hidden_slices(result)]
    if notes:
        yield f"<ul>{''.join(f'<li>{_text(note)}</li>' for note in notes)}</ul>"


def _table(caption: str, grid: Grid) -> str:
    def row(tag: str, cells: list[str]) -> str:
        sides = ("right" if header in NUMERIC else "left" for header in grid.headers)
        return "".join(
            f'<{tag} style="text-align: {side}; white-space: pre-wrap">{_text(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )

    body = "".join(f"<tr>{row('td', cells)}</tr>" for cells in grid.rows)
    head = f"<caption>{_text(caption)}</caption><thead><tr>{row('th', grid.headers)}</tr></thead>"
    return f"<table>{head}<tbody>{body}</tbody></table>" if body else ""


def _text(text: str) -> str:
    return escape(harmless(text))
