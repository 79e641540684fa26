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
from evaldsl.libraries.formats import LOCK, MANIFEST, Pin, parse_lock, parse_manifest, placed
from evaldsl.libraries.library import Library
from evaldsl.libraries.sources import LibrarySource, Need

COPIES = Path(".evaldsl", "libraries")


def project_folder(start: Path) -> Path:
    """The nearest folder with an `evaldsl.toml`, at or above `start`; without one, `start`."""
    start = start.resolve()
    return next((it for it in (start, *start.parents) if os.path.isfile(it / MANIFEST)), start)  # noqa: PTH113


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
        manifest, lock = folder / MANIFEST, folder / LOCK
        needs = parse_manifest(text_of(manifest), shown_path(manifest))
        return cls(folder, needs, parse_lock(text_of(lock), shown_path(lock)), fetches)

    def named(self, name: str, user: Library | None = None) -> Library:
        """The library that a name means to the project or, given a `user`, in that library's files."""
        needs = user.needs if user else self.needs
        if name not in needs:
            message = f"there is no library `{name}`" + (f" in the {MANIFEST} of `{user.name}`" if user else "")
            how = "that library's authors must add it" if user else f"add it: `evaldsl lib add {name} SOURCE`"
            raise EvaldslError(message, suggest(name, [*needs, "std"]) or f"{how}; a file's path starts with `./`")
        source, pin = needs[name].source, self.pins.get(name)
        if not (pin and pin.source.is_same(source, self.folder)):
            pinned = f"has it from {pin.source}" if pin else "does not have it"
            message = f"{needs[name].place} takes `{name}` from {source}, but {LOCK} {pinned}"
            raise EvaldslError(message, "run `evaldsl lib lock`")
        library = self.locked(name)
        # Or a library could reach, through a trusted one, what it may not reach itself.
        return replace(library, trusted=False) if user and not user.trusted else library

    def locked(self, name: str) -> Library:
        """A library whose content is what the lock pins."""
        if name not in self._opened:
            pin = self.pins[name]
            if pin.commit and not self.copy_of(name, pin).exists():
                self.keep(name, pin, self.fetch(name, pin))
            is_copy = pin.commit or self.superseded
            root = self.copy_of(name, pin).resolve() if is_copy else pin.source.folder(self.folder)
            if (content := Content.of(root)).hash() != pin.hash:
                raise _changed(name, root, pin)
            needs = self.needs_of(name, pin.source, content)
            self._opened[name] = Library(name, root, self.trusts(name), self.folder, needs)
        return self._opened[name]

    def trusts(self, name: str) -> bool:
        return name in self.needs and self.needs[name].trusted

    def needs_of(self, name: str, source: LibrarySource, content: Content) -> dict[str, Need]:
        """The libraries that a library's own `evaldsl.toml` names. Whom it trusts counts for nothing here."""
        file, needs = f"{name}/{MANIFEST}", {}
        for inner, need in parse_manifest(decode(content.files.get(MANIFEST, b""), file), file).items():
            with placed(need.place):
                needs[inner] = Need(need.source.seen_from(source), place=need.place)
                if not (self.trusts(name) or self._may_name(source, inner, needs[inner].source)):
                    hint = f"to allow this, first add {needs[inner].source} yourself, under the same name"
                    raise EvaldslError(f"the library `{name}` cannot use `{inner}`, a folder outside itself", hint)
        return needs

    def _may_name(self, user: LibrarySource, name: str, source: LibrarySource) -> bool:
        """A library reaches a place on this machine only if it is its own, or the project names it too."""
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


def _changed(name: str, root: Path, pin: Pin) -> EvaldslError:
    message = f"the library `{name}` in {shown_path(root)} no longer matches its hash in {LOCK}"
    if pin.commit:
        return EvaldslError(message, "`evaldsl lib lock` fetches it again; to adapt a rubric, use `extends`")
    return EvaldslError(message, f"undo the change, or accept it with `evaldsl lib update {name}`")
