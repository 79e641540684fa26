"""The temporary folders that programs run in."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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


def copy_folder(original: Path, copy: Path) -> None:
    """Copy into an empty folder. The copies can be written, even if the originals cannot."""
    for path, entry in list_to_copy(original).items():
        if entry.kind == "folder":
            (copy / path).mkdir()
        elif entry.kind == "link":
            (copy / path).symlink_to(entry.link)
        else:
            shutil.copyfile(original / path, copy / path, follow_symlinks=False)
            set_mode(copy / path, entry.is_executable)


def set_mode(file: Path, is_executable: bool) -> None:
    file.chmod(0o755 if is_executable else 0o644)
