"""What a program has changed in a folder: finding that, and doing the same to another copy."""

import os
import shutil
from collections.abc import Iterable, Sequence
from glob import escape
from pathlib import Path

from evaldsl.core.errors import EvaldslError
from evaldsl.data.folders import (
    FolderEntry,
    FolderListing,
    hash_of_file,
    hashes_of_files,
    list_changeable,
)
from evaldsl.records.workspace import FileState, FileStates, check_file_name
from evaldsl.runtime.sandbox.folders import set_mode

MAX_CHANGED_FILES = 2000
MAX_CHANGED_SIZE = 10_000_000  # bytes, of the changed files; the same again for what they were before


class FolderSnapshot:
    """A folder as it is before a program runs in it."""

    def __init__(self, folder: Path, ignored: Sequence[str]) -> None:
        self._folder = folder
        self._ignored = ignored
        self.listing = list_changeable(folder, ignored)
        self._hashes = hashes_of_files(folder, self.listing)

    def changes(self) -> tuple[FileStates, dict[str, float]]:
        """Return the changes, and the time of each file that was written. Raises EvaldslError past the limit."""
        ignored = [*self._ignored, *self._new_environments()]
        now = list_changeable(self._folder, ignored, len(self.listing) + MAX_CHANGED_FILES)
        changed = {path: entry for path, entry in now.items() if self._differs(path, entry)}
        changes = states_of(self._folder, changed)
        changes |= {path: FileState(deleted=True) for path in self.listing.keys() - now.keys()}
        _check_size(list(changes), [self.listing[path] for path in changes if path in self.listing])
        written = {path: entry for path, entry in sorted(now.items()) if entry != self.listing.get(path)}
        times = {path: entry.modified for path, entry in written.items() if entry.kind == "file"}
        return dict(sorted(changes.items())), times

    def _new_environments(self) -> list[str]:
        """Return patterns for the Python environments that the program made. Even an empty one is past the limit."""
        with os.scandir(self._folder) as found:
            names = [item.name for item in found if item.is_dir(follow_symlinks=False)]
        new = [name for name in names if name not in self.listing]
        return [escape(name) for name in new if os.path.lexists(self._folder / name / "pyvenv.cfg")]

    def _differs(self, path: str, entry: FolderEntry) -> bool:
        before = self.listing.get(path)
        if before is None or entry != before._replace(modified=entry.modified):
            return True
        return entry.kind == "file" and hash_of_file(self._folder / path) != self._hashes[path]


def states_of(folder: Path, listing: FolderListing) -> FileStates:
    """Read the entries of a folder. Raises EvaldslError if they are past the limit."""
    _check_size(list(listing), listing.values())
    return {path: _state_of(folder / path, entry) for path, entry in sorted(listing.items())}


def _check_size(paths: list[str], entries: Iterable[FolderEntry]) -> None:
    if len(paths) > MAX_CHANGED_FILES or sum(entry.size for entry in entries) > MAX_CHANGED_SIZE:
        message = f"the files exceed the limit of {MAX_CHANGED_FILES:,} files or {MAX_CHANGED_SIZE // 10**6} MB"
        raise EvaldslError(message)


def _state_of(path: Path, entry: FolderEntry) -> FileState:
    if entry.kind == "folder":
        return FileState(folder=True)
    if entry.kind == "link":
        return FileState(link=entry.link)
    data = path.read_bytes()
    try:
        state = FileState(text=data.decode())
    except UnicodeDecodeError:
        state = FileState(bytes=data.decode("latin-1"))
    if entry.is_executable:
        state["executable"] = True
    return state


def apply_changes(folder: Path, changes: FileStates) -> None:
    """Make the changes, which may come from a row file. A link that is in the way is replaced, and never followed."""
    for name, state in sorted(changes.items()):
        check_file_name(name)
        path = folder / name
        parents = [folder / parent for parent in reversed(Path(name).parents)]
        if "deleted" in state:
            if all(map(_is_real_folder, parents)):
                _remove(path)
            continue
        for parent in parents:
            _make_folder(parent)
        _write(path, state)


def _write(path: Path, state: FileState) -> None:
    if "folder" in state:
        _make_folder(path)
        return
    _remove(path)
    if "link" in state:
        path.symlink_to(state["link"])
        return
    if "bytes" in state:
        path.write_bytes(state["bytes"].encode("latin-1", errors="replace"))
    else:
        path.write_bytes(state.get("text", "").encode(errors="replace"))
    set_mode(path, state.get("executable", False))


def _is_real_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def _make_folder(path: Path) -> None:
    if not _is_real_folder(path):
        _remove(path)
        path.mkdir()


def _remove(path: Path) -> None:
    if _is_real_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
