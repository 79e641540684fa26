"""`--out`: a run written to a file, by its extension, whole or not at all."""

import json
import os
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

from evaldsl.core.errors import EvaldslError, listing
from evaldsl.core.saving import draft_of, put_in_place
from evaldsl.records.run import Run
from evaldsl.store.row_files import row_file_lines

# A run, and the one that it is measured against, if that is at hand.
Writer: TypeAlias = Callable[[Run, Run | None], Iterable[str]]


def _module(name: str) -> Any:
    """A format's code loads only for a run that writes it."""
    return import_module(f"evaldsl.reports.{name}")


WRITERS: dict[str, Writer] = {
    ".jsonl": lambda run, _: row_file_lines(run),
    ".json": lambda run, _: [json.dumps(run.summary.model_dump(mode="json"), indent=2), "\n"],
    ".csv": lambda run, _: _module("spreadsheet").csv_lines(run),
    ".html": lambda run, earlier: _module("html.report").report_page(run, earlier),
    ".md": lambda run, _: [_module("markdown").markdown_of(run)],
    ".xml": lambda run, _: [_module("junit").junit_of(run.summary)],
}


def check_writable(path: Path) -> None:
    """Find out before any call, by trying."""
    if path.suffix.lower() not in WRITERS:
        raise EvaldslError(
            f"the file format cannot be determined from the name {path}", f"use the extension {listing(WRITERS, 'or')}"
        )
    if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        raise EvaldslError(
            f"{path} cannot be written: it is {'a folder' if path.is_dir() else 'read-only'}", "name another file"
        )
    with draft_of(path):
        pass


def write_files(paths: Iterable[Path], run: Run, earlier: Run | None) -> None:
    """With `earlier`, the run that this one is against, the page shows how each row moved.

    Row files come last, since one may replace the file that `earlier` is read from.
    """
    for path in sorted(paths, key=lambda path: path.suffix.lower() == ".jsonl"):
        write_text(path, WRITERS[path.suffix.lower()](run, earlier))


def write_text(path: Path, pieces: Iterable[str]) -> None:
    """The file gets all of the pieces, or stays as it was."""
    with draft_of(path) as draft:
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.writelines(pieces)
        put_in_place(draft, path)
