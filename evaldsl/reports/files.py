"""`--out`: a run written to a file, by its extension, whole or not at all."""

import json
import os
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from evaldsl.core.errors import EvaldslError, listing
from evaldsl.core.saving import draft_of, put_in_place
from evaldsl.records.run import Run
from evaldsl.reports.model.report import Report, report_of
from evaldsl.reports.model.rows import worst_excerpts
from evaldsl.store.row_files import row_file_lines


class _RunFormats:
    """One run in each format. A format's code loads only if it is written, and the report is built at most once."""

    def __init__(self, run: Run, earlier: Run | None, report: Report | None) -> None:
        self._run = run
        self._earlier = earlier
        self._given_report = report

    @cached_property
    def _report(self) -> Report:
        return self._given_report or report_of(self._run.summary)

    def row_file(self) -> Iterable[str]:
        return row_file_lines(self._run)

    def summary(self) -> Iterable[str]:
        return [json.dumps(self._run.summary.model_dump(mode="json"), indent=2), "\n"]

    def spreadsheet(self) -> Iterable[str]:
        from evaldsl.reports.spreadsheet import csv_lines

        return csv_lines(self._run)

    def page(self) -> Iterable[str]:
        from evaldsl.reports.html.page import html_of
        from evaldsl.reports.html.report import report_page
        from evaldsl.reports.model.listing.run import listing_of

        return html_of(report_page(listing_of(self._report, self._run, self._earlier)))

    def markdown(self) -> Iterable[str]:
        from evaldsl.reports.markdown import markdown_of

        return [markdown_of(self._report, worst_excerpts(self._run))]

    def junit(self) -> Iterable[str]:
        from evaldsl.reports.junit import junit_of

        return [junit_of(self._report)]


WRITERS: dict[str, Callable[[_RunFormats], Iterable[str]]] = {
    ".jsonl": _RunFormats.row_file,
    ".json": _RunFormats.summary,
    ".csv": _RunFormats.spreadsheet,
    ".html": _RunFormats.page,
    ".md": _RunFormats.markdown,
    ".xml": _RunFormats.junit,
}


def check_writable(path: Path) -> None:
    """Refuse a file that cannot be written, before any call is made. It finds out by trying."""
    if path.suffix.lower() not in WRITERS:
        raise EvaldslError(
            f"the file format cannot be determined from the name {path}", f"use the extension {listing(WRITERS, 'or')}"
        )
    if path.is_dir():
        raise EvaldslError(f"{path} cannot be written: it is a folder", "name another file")
    if path.exists() and not os.access(path, os.W_OK):
        raise EvaldslError(f"{path} cannot be written: it is read-only", "name another file")
    with draft_of(path):
        pass


def write_files(paths: Iterable[Path], run: Run, earlier: Run | None, report: Report | None = None) -> None:
    """Write a run to each file. Give its `report` if that has been built already.

    With `earlier`, the run that this one is against, the page shows how each row moved. Row files come last, since one
    may replace the file that `earlier` is read from.
    """
    formats = _RunFormats(run, earlier, report)
    for path in sorted(paths, key=lambda path: path.suffix.lower() == ".jsonl"):
        write_text(path, WRITERS[path.suffix.lower()](formats))


def write_text(path: Path, pieces: Iterable[str]) -> None:
    """Write all of the pieces, or leave the file as it was."""
    with draft_of(path) as draft:
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.writelines(pieces)
        put_in_place(draft, path)
