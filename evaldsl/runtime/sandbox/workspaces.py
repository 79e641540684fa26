"""Filling a folder with a workspace and its added files, and reading back what a target did in it."""

import os
from collections.abc import Mapping, Sequence
from math import inf
from pathlib import Path

from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Value, to_text
from evaldsl.data.folders import hash_of_folder, list_folder
from evaldsl.data.paths import ProjectPaths
from evaldsl.records.workspace import FileState, FileStates, Workspace
from evaldsl.runtime.sandbox.changes import FolderSnapshot, apply_changes, states_of
from evaldsl.runtime.sandbox.diffs import changed_files, unified_diff
from evaldsl.runtime.sandbox.folders import copy_folder, set_time, unlock


def added_files(files: Value, paths: ProjectPaths) -> FileStates:
    """Read the value of `files`: a record of paths and texts, or a folder. A blank one adds nothing."""
    if files is None:
        return {}
    if isinstance(files, dict):
        return {name: FileState(text=to_text(text)) for name, text in files.items() if text is not None}
    folder = paths.folder_at(files)
    return states_of(folder, list_folder(folder))


def untouched(inputs: Mapping[str, Value], paths: ProjectPaths) -> Workspace:
    """Return the workspace that a target with these inputs starts from."""
    written = inputs["workspace"]
    content_hash = hash_of_folder(paths.folder_at(written))
    return Workspace(folder=to_text(written), hash=content_hash, changes=added_files(inputs.get("files"), paths))


def restore(workspace: Workspace, folder: Path, paths: ProjectPaths) -> None:
    """Make a workspace again, in an empty folder."""
    times = workspace.get("times", {})
    # A new checkout of the original is younger than the target's work, but must not seem so.
    copy_folder(paths.folder_at(workspace["folder"]), folder, before=min(times.values(), default=inf))
    if hash_of_folder(folder) != workspace["hash"]:
        message = f"the folder `{workspace['folder']}` has been edited since the target got its copy"
        raise EvaldslError(message, "undo the edit, or run the target again")
    apply_changes(folder, workspace["changes"])
    if times:
        for path in times.keys() & list_folder(folder):
            set_time(folder / path, times[path])


def restore_outside_sandbox(workspace: Workspace, folder: Path, paths: ProjectPaths) -> None:
    """Make a workspace again, without the links that would lead its reader out of it."""
    restore(workspace, folder, paths)
    links = [folder / path for path, entry in list_folder(folder, ignored=()).items() if entry.kind == "link"]
    outside = [link for link in links if not Path(os.path.realpath(link)).is_relative_to(folder)]
    for link in outside:
        link.unlink()


class WorkingCopy:
    """The folder that a target works in."""

    def __init__(self, start: Workspace, folder: Path, paths: ProjectPaths, ignored: Sequence[str]) -> None:
        restore(start, folder, paths)
        self._start = start
        self._folder = folder
        self._original = paths.folder_at(start["folder"])
        self._snapshot = FolderSnapshot(folder, ignored)

    def results(self) -> dict[str, Value]:
        """Return `workspace`, `diff` and `files`. Raises EvaldslError if the changes are past the limit."""
        try:
            changes, times = self._snapshot.changes()
        except PermissionError:
            unlock(self._folder)
            changes, times = self._snapshot.changes()
        added = self._start["changes"]
        listing = self._snapshot.listing
        edited = {path: listing[path] for path in changes if path in listing and path not in added}
        before = states_of(self._original, edited) | added
        files = changed_files(before, changes)
        return {
            "workspace": self._start | {"changes": added | changes, "times": times},
            "diff": unified_diff(before, files),
            "files": list(files),
        }
