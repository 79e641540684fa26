"""`--out`: a run written to a file, by its extension, whole or not at all."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evaldsl.errors import EvaldslError, listing
from evaldsl.results.run import Run, row_file_lines


def summary_json(run: Run) -> Iterable[str]:
    return [json.dumps(run.summary.model_dump(mode="json"), indent=2), "\n"]


WRITERS: dict[str, Callable[[Run], Iterable[str]]] = {
    ".jsonl": row_file_lines,
    ".json": summary_json,
}


def check_writable(path: Path) -> None:
    """Find out before any call, by trying."""
    if path.suffix.lower() not in WRITERS:
        raise EvaldslError(f"the name {path} does not say what to write", f"end it in {listing(WRITERS, 'or')}")
    if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        raise EvaldslError(
            f"{path} cannot be written: it is {'a folder' if path.is_dir() else 'read-only'}", "name another file"
        )
    with _draft(path, ()):
        pass


def write_file(path: Path, run: Run) -> None:
    write_text(path, WRITERS[path.suffix.lower()](run))


def write_text(path: Path, pieces: Iterable[str]) -> None:
    """The file gets all of the pieces, or stays as it was."""
    with _draft(path, pieces) as draft:
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path.resolve())


@contextmanager
def _draft(path: Path, pieces: Iterable[str]) -> Iterator[Path]:
    draft = path.resolve().with_name(f".evaldsl-{os.urandom(4).hex()}.part")
    try:
        with draft.open("x", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.writelines(pieces)
        yield draft
    except OSError as error:
        message = f"{path} cannot be written: {error.strerror}"
        raise EvaldslError(message, "check its folder, or name another") from error
    finally:
        with suppress(OSError):
            draft.unlink()
