"""Writing a user's file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evaldsl.core.errors import EvaldslError, shown_path


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Make an empty file beside this one, to fill and `put_in_place`. Whatever fails, no draft is left behind."""
    draft = path.resolve().with_name(f".evaldsl-{os.urandom(4).hex()}.part")
    try:
        draft.touch(exist_ok=False)
        if path.exists():
            status = path.stat()
            shutil.copymode(path, draft)
            with suppress(OSError, LookupError):
                shutil.chown(draft, status.st_uid, status.st_gid)
        yield draft
    except OSError as error:
        message = f"{shown_path(path)} cannot be written: {error.strerror}"
        raise EvaldslError(message, "check the file, its folder and the disk") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def put_in_place(draft: Path, path: Path) -> None:
    """Replace the file, or the one that it links to, once the draft is safely on disk."""
    with draft.open("ab") as file:
        os.fsync(file.fileno())
    draft.replace(path.resolve())
