"""The folder that a target worked in, as a value: where it started from, and what was changed.

Each function that gets a workspace builds a copy from this value. So the cache, the store and `--outputs-from` need
nothing of their own for it.
"""

from typing import NotRequired, TypeAlias

from typing_extensions import TypedDict  # which pydantic needs before Python 3.12

from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import TargetRecord, preview


class FileState(TypedDict, total=False):
    """What is at a path. It has one of these keys, and a file may also be `executable`."""

    text: str
    bytes: str  # of a file that is not UTF-8, as Latin-1, so that a key in it is still found and redacted
    link: str
    folder: bool
    deleted: bool
    executable: bool


FileStates: TypeAlias = dict[str, FileState]  # by relative path


class StoredWorkspace(TypedDict):
    folder: str  # the original, relative to the spec
    hash: str  # of the original's content
    changes: FileStates
    times: NotRequired[dict[str, float]]  # when the target last wrote each file, even if to the same content


class Workspace(TargetRecord):
    """A `StoredWorkspace` that a run made. A record in a reply cannot pass for one."""

    __slots__ = ()


def folder_key(written: str) -> str:
    """A folder's name among the hashes of the files that a row has read."""
    return written.rstrip("/") + "/"


def check_file_name(path: str) -> None:
    """Raise EvaldslError unless a path names something inside a workspace."""
    if "\0" in path or any(part in ("", ".", "..") for part in path.split("/")):
        raise EvaldslError(f"{preview(path, 200)} is not a path inside the workspace", 'write it like "tests/a.py"')
