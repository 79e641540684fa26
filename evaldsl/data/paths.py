"""Paths that a row may give, and which therefore must stay inside the project."""

import os
from dataclasses import dataclass
from pathlib import Path

from evaldsl.core.errors import EvaldslError, backslash_hint, shown_path, suggest
from evaldsl.core.values import Value, is_blank, preview

MANIFEST = "evaldsl.toml"


@dataclass(frozen=True)
class ProjectPaths:
    """Finds the folders and files that a spec or its rows name. Each method raises EvaldslError for a bad path."""

    folder: Path  # the spec's, which paths are relative to
    project: Path  # which they may not leave

    def resolved(self, written: str) -> Path:
        path = Path(os.path.realpath(self.folder / written))
        if not path.is_relative_to(self.project):
            hint = (
                f"copy it into {shown_path(self.project)}, or put an evaldsl.toml in a folder that contains both it "
                "and the spec"
            )
            raise EvaldslError(f"{preview(written, 200)} is outside the project's folder", hint)
        return path

    def folder_at(self, written: Value) -> Path:
        path = self._existing(written, "folder")
        if not path.is_dir():
            raise EvaldslError(f"{preview(written, 200)} is not a folder", "name the folder that contains it")
        if self.folder.resolve().is_relative_to(path):
            message = f"{preview(written, 200)} contains the spec, so the sandbox would see its keys and its data"
            raise EvaldslError(message, "move the spec out of it, or name a folder inside it")
        return path

    def file_at(self, written: Value) -> Path:
        path = self._existing(written, "file")
        if not path.is_file():
            raise EvaldslError(f"{preview(written, 200)} is not a file")
        return path

    def _existing(self, written: Value, noun: str) -> Path:
        if is_blank(written):
            raise EvaldslError(f"the path of the {noun} is blank", "fill it in, or leave such rows out with `where`")
        if not isinstance(written, str | int) or "\0" in str(written):
            raise EvaldslError(f"{preview(written)} is not the path of a {noun}")
        path = self.resolved(str(written))
        if not os.path.exists(path):  # noqa: PTH110 (it answers False where pathlib would raise)
            siblings = os.listdir(path.parent) if os.path.isdir(path.parent) else []  # noqa: PTH112, PTH208
            hint = backslash_hint(str(written)) or suggest(path.name, siblings) or "a path is relative to the spec"
            raise EvaldslError(f"there is no {noun} {preview(written, 200)}", hint)
        return path


def project_paths(spec_folder: Path) -> ProjectPaths:
    return ProjectPaths(spec_folder, project_folder(spec_folder))


def project_folder(start: Path) -> Path:
    """The nearest folder with an `evaldsl.toml`, at or above `start`; without one, `start`."""
    start = start.resolve()
    for folder in (start, *start.parents):
        if os.path.isfile(folder / MANIFEST):  # noqa: PTH113 (it answers False where pathlib would raise)
            return folder
    return start
