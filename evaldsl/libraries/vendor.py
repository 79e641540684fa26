"""The copies of a project's libraries that are committed with it, and the index of the files that were written.

A copy is checked against the lock alone. The index only says which files were written, so that no other file is
replaced.
"""

import json
import os
import shutil
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from evaldsl.core.decoding import read_text
from evaldsl.core.errors import EvaldslError, shown_path
from evaldsl.libraries.content import Content
from evaldsl.libraries.formats import LOCK, Pin, errors_at
from evaldsl.libraries.sources import check_name

INDEX = "index.json"
FORMAT = 1

# These outrank the project's own rules, which could leave a file out of a commit or change its content.
_GIT_FILES = {
    ".gitignore": "!*\n.*\n__pycache__/\n!/.gitignore\n!/.gitattributes\n",
    ".gitattributes": "* -text !eol !filter !ident !working-tree-encoding !export-ignore !export-subst\n",
}
_RESTORE = "`evaldsl lib vendor` restores it"


@dataclass(frozen=True)
class _IndexEntry:
    """What was written for one library."""

    hash: str
    files: frozenset[str]


@dataclass(frozen=True)
class Replacement:
    """A copy that must change. Its `new` content is empty if the library is no longer locked."""

    name: str
    old: Content
    new: Content
    is_edited: bool


@dataclass(frozen=True)
class VendorFolder:
    path: Path

    def is_in_use(self, pins: Mapping[str, Pin]) -> bool:
        return any((self.path / name).exists() for name in (INDEX, *pins))

    def content_of(self, name: str) -> Content:
        copy = self.path / name
        if self.path.is_symlink() or copy.is_symlink() or copy.is_file():
            raise _not_written(self.path if self.path.is_symlink() else copy)
        if not copy.exists():
            return Content()
        return Content.of(copy)

    def checked(self, name: str, pin: Pin) -> Content:
        """The content of a copy that is what the lock pins."""
        content = self.content_of(name)
        if content.hash() == pin.hash:
            return content
        entry = self._index().get(name)
        if entry and content.hash() != entry.hash:
            raise self._damage(name, content, entry)
        message = f"{shown_path(self.path)} does not have the version of the library `{name}` that {LOCK} pins"
        raise EvaldslError(message, "run `evaldsl lib vendor`, and commit the folder")

    def check_intact(self, pins: Mapping[str, Pin]) -> None:
        """Raise if a copy is neither as it was written nor as it is pinned. Only `lib vendor` replaces such a copy."""
        for name, entry in self._index().items():
            content = self.content_of(name)
            pinned = pins[name].hash if name in pins else Content().hash()
            if content.hash() not in (entry.hash, pinned):
                raise self._damage(name, content, entry)

    def replacements(self, contents: Mapping[str, Content]) -> list[Replacement]:
        """What must change for the folder to have these libraries. Raises if that would touch someone else's file."""
        index = self._index()
        found = []
        for name in dict.fromkeys([*contents, *index]):
            old = self.content_of(name)
            new = contents.get(name, Content())
            if old.hash() == new.hash():
                continue
            entry = index.get(name, _IndexEntry("", frozenset()))
            differing = old.files_unlike(new)
            for file in differing:
                if _normalized(file) not in entry.files:
                    raise _not_written(self.path / name / file)
            found.append(Replacement(name, old, new, is_edited=bool(differing) and old.hash() != entry.hash))
        return found

    @contextmanager
    def replaced(self, replacements: list[Replacement], contents: Mapping[str, Content]) -> Iterator[None]:
        """Put the new files in place. If that or the block fails, every file is moved back."""
        draft = self.path.with_name(f".evaldsl-{os.urandom(4).hex()}.part")
        try:
            with ExitStack() as undoing:
                for source, target in self._drafted(draft, replacements, contents):
                    os.renames(source, target)
                    undoing.callback(os.renames, target, source)
                yield
                undoing.pop_all()
        except OSError as error:
            message = f"{shown_path(self.path)} cannot be written: {error.strerror}"
            raise EvaldslError(message, "check the folder's permissions, and the disk") from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _drafted(
        self, draft: Path, replacements: list[Replacement], contents: Mapping[str, Content]
    ) -> list[tuple[Path, Path]]:
        """Write the new files in a draft, and list the moves that exchange them for the old ones."""
        outgoing = []
        files = {name: text.encode() for name, text in _GIT_FILES.items() if not os.path.lexists(self.path / name)}
        incoming = Content(files)
        entries = {name: _entry_of(content) for name, content in contents.items()}
        has_index = (self.path / INDEX).exists()
        if not has_index or entries != self._index():
            files[INDEX] = _index_text(entries).encode()
            if has_index:
                outgoing.append(INDEX)
        for replacement in replacements:
            outgoing += [f"{replacement.name}/{file}" for file in replacement.old.names()]
            incoming.include(replacement.new, f"{replacement.name}/")
        if incoming.names():
            incoming.write(draft / "new")
        moves = [(self.path / file, draft / "old" / file) for file in outgoing]
        return moves + [(draft / "new" / file, self.path / file) for file in incoming.names()]

    def _index(self) -> dict[str, _IndexEntry]:
        path = self.path / INDEX
        if not path.exists():
            return {}
        file = shown_path(path)
        hint = f"restore it from version control, or delete {shown_path(self.path)} and run `evaldsl lib vendor`"
        try:
            document = json.loads(read_text(path))
            if document["format"] > FORMAT:
                message = f"{file} has format {document['format']}, and this evaldsl reads up to {FORMAT}"
                raise EvaldslError(message, "upgrade evaldsl")
            entries = {}
            for name, entry in document["libraries"].items():
                with errors_at(file, hint):
                    check_name(name)
                entries[name] = _IndexEntry(entry["hash"], frozenset(map(_normalized, entry["files"])))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise EvaldslError(f"{file} is damaged, or has a merge conflict", hint) from None
        return entries

    def _damage(self, name: str, content: Content, entry: _IndexEntry) -> EvaldslError:
        copy = self.path / name
        present = {_normalized(file) for file in content.names()}
        if added := sorted(present - entry.files):
            return _not_written(copy / added[0])
        if absent := sorted(entry.files - present):
            message = f"the copy of the library `{name}` is incomplete: {shown_path(copy / absent[0])} is missing"
            return EvaldslError(message, f"{_RESTORE}; then commit the whole folder")
        message = f"the copy of the library `{name}` in {shown_path(copy)} was edited, so it does not match {LOCK}"
        return EvaldslError(message, f"{_RESTORE}; to adapt a rubric, use `extends` and `inherited`")


def _not_written(path: Path) -> EvaldslError:
    message = f"{shown_path(path)} stands among the copies of libraries, but `evaldsl lib vendor` did not write it"
    return EvaldslError(message, "move it elsewhere, or delete it")


def _normalized(file: str) -> str:
    return unicodedata.normalize("NFC", file)


def _entry_of(content: Content) -> _IndexEntry:
    return _IndexEntry(content.hash(), frozenset(map(_normalized, content.names())))


def _index_text(entries: Mapping[str, _IndexEntry]) -> str:
    libraries = {name: {"hash": entries[name].hash, "files": sorted(entries[name].files)} for name in sorted(entries)}
    return json.dumps({"format": FORMAT, "libraries": libraries}, indent=2) + "\n"
