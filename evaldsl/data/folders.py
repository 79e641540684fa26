"""Listing and hashing the folders that become workspaces. Nothing here follows a link."""

import hashlib
import os
import stat
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from evaldsl.core.errors import EvaldslError, shown_path
from evaldsl.core.values import to_json

MAX_ENTRIES = 100_000  # of a folder that is copied
MAX_SIZE = 1_000_000_000  # bytes
_MOST_READ = 100_000_000  # bytes, to tell whether a program has been edited
# Running or checking code makes these, and a stale one could stand in for an edited file.
_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".DS_Store")
_HISTORY = ".git"  # it is copied, but even reading it changes it


class FolderEntry(NamedTuple):
    kind: Literal["file", "folder", "link"]
    size: int = 0
    is_executable: bool = False
    link: str = ""
    modified: float = 0  # of a file, in seconds since 1970


FolderListing: TypeAlias = dict[str, FolderEntry]  # by relative path, each folder before what is in it


def list_folder(folder: Path, ignored: Sequence[str] = (_HISTORY,), most: int = MAX_ENTRIES) -> FolderListing:
    """List all that a folder contains, apart from caches and special files. It stops at one more than `most`."""
    listing: FolderListing = {}
    waiting = [""]
    for prefix in waiting:
        with os.scandir(folder / prefix) as found:
            for item in found:
                path = prefix + item.name
                entry = None if _is_ignored(path, item.name, ignored) else _entry_of(item)
                if entry is None:
                    continue
                listing[path] = entry
                if len(listing) > most:
                    return listing
                if entry.kind == "folder":
                    waiting.append(path + "/")
    return listing


def list_changeable(folder: Path, ignored: Sequence[str], most: int = MAX_ENTRIES) -> FolderListing:
    """List those entries of a folder whose changes are kept."""
    return list_folder(folder, [_HISTORY, *(pattern.strip("/") for pattern in ignored)], most)


def _is_ignored(path: str, name: str, patterns: Sequence[str]) -> bool:
    return name in _CACHES or any(fnmatchcase(name, pattern) or fnmatchcase(path, pattern) for pattern in patterns)


def _entry_of(item: os.DirEntry[str]) -> FolderEntry | None:
    status = item.stat(follow_symlinks=False)
    if stat.S_ISLNK(status.st_mode):
        return FolderEntry("link", link=os.readlink(item))  # noqa: PTH115 (a path would be normalised)
    if stat.S_ISDIR(status.st_mode):
        return FolderEntry("folder")
    if stat.S_ISREG(status.st_mode):
        return FolderEntry("file", status.st_size, bool(status.st_mode & stat.S_IXUSR), modified=status.st_mtime)
    return None


def list_to_copy(folder: Path) -> FolderListing:
    """List all of a folder that is copied. Raises EvaldslError if that is past the limit."""
    listing = list_folder(folder, ignored=())
    if len(listing) > MAX_ENTRIES or sum(entry.size for entry in listing.values()) > MAX_SIZE:
        message = f"{shown_path(folder)} is larger than the limit of {MAX_ENTRIES:,} files or {MAX_SIZE // 10**9} GB"
        raise EvaldslError(message, "move what is only read out of it, and name that in `reads`")
    return listing


def hash_of_file(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def hashes_of_files(folder: Path, listing: FolderListing) -> dict[str, str]:
    return {path: hash_of_file(folder / path) for path, entry in listing.items() if entry.kind == "file"}


def hash_of_folder(folder: Path) -> str:
    """Hash a folder's content. Empty folders do not count, since git does not keep them."""
    listing = {path: entry for path, entry in list_to_copy(folder).items() if _HISTORY not in path.split("/")}
    return _hash_of_listing(listing, hashes_of_files(folder, listing))


def hash_of_program(path: Path) -> str:
    """Hash a file or a folder that a program is made of. A large one is known by its files' names and sizes."""
    try:
        if not path.is_dir():
            size = path.stat().st_size
            return hash_of_file(path) if path.is_file() and size <= _MOST_READ else str(size)
        listing = list_folder(path, ignored=(_HISTORY, ".evaldsl"))
        if sum(entry.size for entry in listing.values()) > _MOST_READ:
            return _hash_of_listing(listing, {name: str(entry.size) for name, entry in listing.items()})
        return _hash_of_listing(listing, hashes_of_files(path, listing))
    except OSError as error:
        message = f"{shown_path(Path(error.filename or path))} cannot be read: {error.strerror}"
        raise EvaldslError(message, "in `reads`, name only what the program needs") from None


def _hash_of_listing(listing: FolderListing, hashes: dict[str, str]) -> str:
    parts = [[path, entry.link, hashes.get(path)] for path, entry in sorted(listing.items()) if entry.kind != "folder"]
    return hashlib.sha256(to_json(parts).encode(errors="surrogatepass")).hexdigest()
