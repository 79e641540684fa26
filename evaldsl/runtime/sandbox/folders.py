"""The temporary folders that programs run in."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path

from evaldsl.data.folders import list_to_copy


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Give an empty folder. A sandbox may put its own files beside it."""
    root = Path(tempfile.mkdtemp(prefix="evaldsl-")).resolve()
    try:
        (root / "work").mkdir()
        yield root / "work"
    finally:
        try:
            shutil.rmtree(root)
        except (OSError, RecursionError):  # the program has locked a folder, or nested them too deeply for Python
            unlock(root)
            subprocess.run(["rm", "-rf", root], capture_output=True, check=False)


def unlock(folder: Path) -> None:
    """Undo what a program has done to keep us out of its folder. `chmod -R` follows no link in it."""
    subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True, check=False)


def copy_folder(original: Path, copy: Path, before: float = inf) -> None:
    """Copy into an empty folder. The copies can be written, even if the originals cannot.

    Build tools compare files' times, so those are kept. If need be, all are moved back to `before` together.
    """
    listing = list_to_copy(original)
    newest = max((entry.modified for entry in listing.values()), default=0)
    shift = newest - before + 1 if newest >= before else 0
    for path, entry in listing.items():
        if entry.kind == "folder":
            (copy / path).mkdir()
        elif entry.kind == "link":
            (copy / path).symlink_to(entry.link)
        else:
            shutil.copyfile(original / path, copy / path, follow_symlinks=False)
            set_mode(copy / path, entry.is_executable)
            set_time(copy / path, entry.modified - shift)


def set_time(file: Path, modified: float) -> None:
    os.utime(file, (modified, modified), follow_symlinks=False)


def set_mode(file: Path, is_executable: bool) -> None:
    file.chmod(0o755 if is_executable else 0o644)
