"""The project's files that the user's code reads, so that editing one makes its cached results miss."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from evaldsl.data.folders import hash_of_file

_watched: ContextVar[Path | None] = ContextVar("watched_folder", default=None)
# By folder, for the life of the process, since a module reads a file once and may serve many runs.
_read: dict[Path, set[Path]] = {}


class FileHashes:
    """Each file is hashed once in a run."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._hashes: dict[str, str | None] = {}

    def of(self, names: Iterable[str]) -> dict[str, str]:
        """Return the hash of each name that is a file's."""
        hashes = {}
        for name in names:
            if file_hash := self._hash_of(name):
                hashes[name] = file_hash
        return hashes

    def of_files_read(self) -> dict[str, str]:
        paths = sorted(_read.get(self._folder, set()).copy())
        return self.of(str(path.relative_to(self._folder)) for path in paths)

    def are_unchanged(self, hashes: Mapping[str, str]) -> bool:
        return self.of(hashes) == hashes

    def _hash_of(self, name: str) -> str | None:
        if name not in self._hashes:
            self._hashes[name] = _short_hash(self._folder / name)
        return self._hashes[name]


@contextmanager
def noting_reads(folder: Path) -> Iterator[None]:
    """Within this, each file in the folder that is opened only for reading is noted."""
    _install_hook()
    token = _watched.set(folder)
    try:
        yield
    finally:
        _watched.reset(token)


@cache
def _install_hook() -> None:
    sys.addaudithook(_note_open)


def _note_open(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open":
        return
    folder = _watched.get()
    if folder is None:
        return
    name, _, flags = arguments
    if isinstance(name, int) or flags & (os.O_WRONLY | os.O_RDWR):
        return
    path = Path(os.fsdecode(name)).absolute()
    # Code has a fingerprint of its own, which ignores comments.
    if path.is_relative_to(folder) and path.suffix not in (".py", ".pyc") and "site-packages" not in path.parts:
        _read.setdefault(folder, set()).add(path)


def _short_hash(path: Path) -> str | None:
    try:
        if not path.is_file():
            return None
        return hash_of_file(path)[:12]
    except (OSError, ValueError):  # a command's argument may be any text
        return None
