"""A folder with an `evaldsl.toml`, and the libraries that its lock pins."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from evaldsl.core.decoding import decode, read_text
from evaldsl.core.errors import EvaldslError, shown_path, suggest
from evaldsl.libraries import git
from evaldsl.libraries.content import Content
from evaldsl.libraries.formats import LOCK, MANIFEST, Pin, errors_at, parse_lock, parse_manifest
from evaldsl.libraries.library import Library
from evaldsl.libraries.sources import LibrarySource, Need

COPIES = Path(".evaldsl", "libraries")


def project_folder(start: Path) -> Path:
    """The nearest folder with an `evaldsl.toml`, at or above `start`; without one, `start`."""
    start = start.resolve()
    for folder in (start, *start.parents):
        if os.path.isfile(folder / MANIFEST):  # noqa: PTH113 (it answers False where pathlib would raise)
            return folder
    return start


def text_of(path: Path) -> str:
    return read_text(path) if path.exists() else ""


@dataclass(eq=False)
class Project:
    folder: Path
    needs: Mapping[str, Need]
    pins: Mapping[str, Pin]
    fetches: bool = True
    superseded: bool = False  # its pins have moved on, so even a folder is read from the copy that was kept
    _opened: dict[str, Library] = field(default_factory=dict, init=False)

    @classmethod
    def at(cls, folder: Path, fetches: bool = True) -> "Project":
        manifest = folder / MANIFEST
        lock = folder / LOCK
        needs = parse_manifest(text_of(manifest), shown_path(manifest))
        return cls(folder, needs, parse_lock(text_of(lock), shown_path(lock)), fetches)

    def named(self, name: str, user: Library | None = None) -> Library:
        """The library that a name means to the project or, given a `user`, in that library's files."""
        needs = user.needs if user else self.needs
        if name not in needs:
            raise _unknown(name, needs, user)
        source = needs[name].source
        pin = self.pins.get(name)
        if not (pin and pin.source.is_same(source, self.folder)):
            pinned = f"has it from {pin.source}" if pin else "does not have it"
            message = f"{needs[name].place} takes `{name}` from {source}, but {LOCK} {pinned}"
            raise EvaldslError(message, "run `evaldsl lib lock`")
        library = self.locked(name)
        if user and not user.trusted:
            # Or a library could reach, through a trusted one, what it may not reach itself.
            return replace(library, trusted=False)
        return library

    def locked(self, name: str) -> Library:
        """A library whose content is what the lock pins."""
        if name not in self._opened:
            self._opened[name] = self._open(name, self.pins[name])
        return self._opened[name]

    def _open(self, name: str, pin: Pin) -> Library:
        copy = self.copy_of(name, pin)
        if pin.commit and not copy.exists():
            self.keep(name, pin, self.fetch(name, pin))
        is_copy = pin.commit or self.superseded
        root = copy.resolve() if is_copy else pin.source.folder(self.folder)
        content = Content.of(root)
        if content.hash() != pin.hash:
            raise _changed(name, root, pin)
        return Library(name, root, self.trusts(name), self.folder, self.needs_of(name, pin.source, content))

    def trusts(self, name: str) -> bool:
        return name in self.needs and self.needs[name].trusted

    def needs_of(self, name: str, source: LibrarySource, content: Content) -> dict[str, Need]:
        """The libraries that a library's own `evaldsl.toml` names. Whom it trusts counts for nothing here."""
        file = f"{name}/{MANIFEST}"
        manifest = decode(content.files.get(MANIFEST, b""), file)
        needs = {}
        for inner, need in parse_manifest(manifest, file).items():
            with errors_at(need.place):
                needs[inner] = Need(need.source.seen_from(source), place=need.place)
                if not (self.trusts(name) or self._may_name(source, inner, needs[inner].source)):
                    hint = f"to allow this, first add {needs[inner].source} yourself, under the same name"
                    raise EvaldslError(f"the library `{name}` cannot use `{inner}`, a folder outside itself", hint)
        return needs

    def _may_name(self, user: LibrarySource, name: str, source: LibrarySource) -> bool:
        """Whether `user` may name a source. A place on this machine must be its own, or named by the project too."""
        if not source.is_local or (name in self.needs and self.needs[name].source.is_same(source, self.folder)):
            return True
        if source.kind == "git":
            return user.is_local
        return user.kind != "git" and Library(name, user.folder(self.folder)).holds(source.folder(self.folder))

    def copy_of(self, name: str, pin: Pin) -> Path:
        return self.folder / COPIES / f"{name}-{pin.hash.partition(':')[2][:16]}"

    def fetch(self, name: str, pin: Pin) -> Content:
        if not self.fetches:
            raise EvaldslError(f"the library `{name}` has not been fetched yet", "run `evaldsl lib lock`")
        content, _ = git.fetch(pin.source, self.folder, pin.commit)
        if content.hash() != pin.hash:
            message = f"the fetched copy of the library `{name}` does not match its hash in {LOCK}"
            raise EvaldslError(
                message, f"restore the lock file from version control, or run `evaldsl lib update {name}`"
            )
        return content

    def keep(self, name: str, pin: Pin, content: Content) -> None:
        content.write(self.copy_of(name, pin))
        with suppress(OSError), (self.folder / COPIES.parent / ".gitignore").open("x") as ignored:
            ignored.write("*\n")


def _unknown(name: str, needs: Mapping[str, Need], user: Library | None) -> EvaldslError:
    message = f"there is no library `{name}`"
    remedy = f"add it: `evaldsl lib add {name} SOURCE`"
    if user:
        message += f" in the {MANIFEST} of `{user.name}`"
        remedy = "that library's authors must add it"
    return EvaldslError(message, suggest(name, [*needs, "std"]) or f"{remedy}; a file's path starts with `./`")


def _changed(name: str, root: Path, pin: Pin) -> EvaldslError:
    message = f"the library `{name}` in {shown_path(root)} no longer matches its hash in {LOCK}"
    if pin.commit:
        return EvaldslError(message, "`evaldsl lib lock` fetches it again; to adapt a rubric, use `extends`")
    return EvaldslError(message, f"undo the change, or accept it with `evaldsl lib update {name}`")
