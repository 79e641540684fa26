"""Pinning what `evaldsl.toml` names, and what that names in turn. Nothing is written until all of it is fetched."""

import codecs
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from evaldsl.core.errors import EvaldslError
from evaldsl.core.saving import draft_of, put_in_place
from evaldsl.core.vendored import vendor_folder_of
from evaldsl.data.paths import MANIFEST
from evaldsl.libraries import git
from evaldsl.libraries.content import Content
from evaldsl.libraries.formats import LOCK, Pin, errors_at, lock_text, manifest_with
from evaldsl.libraries.project import Project, text_of
from evaldsl.libraries.sources import LibrarySource, Need
from evaldsl.libraries.vendor import Replacement

MAX_LIBRARIES = 100


@dataclass(frozen=True)
class Relocked:
    project: Project
    copies: list[Replacement]  # the vendored ones that changed
    edits: dict[str, Path]  # by library, where a copy that had been edited is kept


def relock(
    project: Project, changed: Mapping[str, Need], moving: Collection[str] = (), vendors: bool = False
) -> Relocked:
    """Locks the project with the `changed` entries. A pin stays if its source does, unless its name is in `moving`.

    Vendored copies are kept in step. With `vendors` they are made if there are none, and restored if they are damaged.
    """
    if project.is_vendored and not vendors:
        project.vendor.check_intact(project.pins)
    has_copies = vendors or project.is_vendored
    needs = {**project.needs, **changed}
    locker = _Locker(Project(project.folder, needs, project.pins), moving)
    for name, need in needs.items():
        locker.visit(name, need, ())
    copies = []
    if has_copies:
        for name, pin in locker.pins.items():
            project.check_source(name, pin, locker.contents[name])
        copies = project.vendor.replacements(locker.contents)
    for name, content in locker.contents.items():
        if content.hash() == locker.pins[name].hash:
            project.keep(name, content)
    edits = _keep_outgoing(project, copies)
    manifest = text_of(project.folder / MANIFEST)
    for name, need in changed.items():
        manifest = manifest_with(manifest, name, need)
    with ExitStack() as stack:
        if has_copies:
            stack.enter_context(project.vendor.replaced(copies, locker.contents))
        _write_together({project.folder / LOCK: lock_text(locker.pins), project.folder / MANIFEST: manifest})
    return Relocked(Project.at(project.folder), copies, edits)


def _keep_outgoing(project: Project, copies: list[Replacement]) -> dict[str, Path]:
    """Keeps each copy that is replaced, to compare versions and to lose no edit. Returns where the edited ones are."""
    edits = {}
    for copy in copies:
        if not copy.old.names():
            continue
        kept = project.keep(copy.name, copy.old)
        if copy.is_edited:
            edits[copy.name] = kept
    return edits


@dataclass
class _Locker:
    project: Project
    moving: Collection[str]
    pins: dict[str, Pin] = field(default_factory=dict)
    contents: dict[str, Content] = field(default_factory=dict)
    _wanted: dict[str, Need] = field(default_factory=dict)

    def visit(self, name: str, need: Need, users: tuple[str, ...]) -> None:
        """Pins a library and all that it needs. `users` are the libraries that led to it, the nearest last."""
        if name in users:
            cycle = " → ".join([*users[users.index(name) :], name])
            message = f"{need.place}: these libraries use each other: {cycle}"
            raise EvaldslError(message, "their authors must move what they share into a third library")
        first = self._wanted.setdefault(name, self.project.needs.get(name, need))
        if not first.source.is_same(need.source, self.project.folder):
            message = f"{need.place} takes `{name}` from {need.source}, but {first.place} takes it from {first.source}"
            hint = (
                "a project can have only one version of each library name: use the same source in both places, or add "
                "yours under another name"
            )
            raise EvaldslError(message, hint)
        if name in self.pins:
            return
        if len(self._wanted) > MAX_LIBRARIES:
            raise EvaldslError(
                f"{need.place}: a project may have at most {MAX_LIBRARIES} libraries", "use fewer libraries"
            )
        place = f"the library `{name}`"
        if users:
            place += f" ({need.place})"
        with errors_at(place):
            self.pins[name], self.contents[name] = self._pinned(name, first.source, users)
        for inner, inner_need in self.project.needs_of(name, first.source, self.contents[name]).items():
            self.visit(inner, inner_need, (*users, name))

    def _pinned(self, name: str, source: LibrarySource, users: tuple[str, ...]) -> tuple[Pin, Content]:
        commit = self._commit_of_user(source, users)
        old = self.project.pins.get(name)
        if old and name not in self.moving:
            has_same_source = old.source.is_same(source, self.project.folder)
            if has_same_source and commit in ("", old.commit):
                return Pin(source, old.hash, old.commit), self._kept(name, old)
        if source.kind == "git":
            content, commit = git.fetch(source, self.project.folder, commit)
        else:
            content = self._local(source)
            commit = ""
        if not any(file.endswith(".eval") for file in content.files):
            raise EvaldslError(f"{source} contains no .eval file", "check the source, the tag and the subfolder")
        return Pin(source, content.hash(), commit), content

    def _commit_of_user(self, source: LibrarySource, users: tuple[str, ...]) -> str:
        """The commit of the library that needs this one, if both are folders of one repository at one tag."""
        if not users:
            return ""
        user = self.pins[users[-1]]
        if user.source.location == source.location and user.source.tag == source.tag:
            return user.commit
        return ""

    def _kept(self, name: str, pin: Pin) -> Content:
        """The content of a pin that stays. A copy that is absent or changed is fetched again."""
        if self.project.is_vendored:
            content = self.project.vendor.content_of(name)
            if content.hash() == pin.hash:
                return content
        if not pin.commit:
            return self._local(pin.source)
        copy = self.project.copy_of(name, pin.hash)
        if copy.is_dir():
            content = Content.of(copy)
            if content.hash() == pin.hash:
                return content
        return self.project.fetch(name, pin)

    def _local(self, source: LibrarySource) -> Content:
        folder = source.folder(self.project.folder)
        if self.project.folder.is_relative_to(folder):
            message = f"{source} contains this project, so each edit would change the library"
            raise EvaldslError(
                message,
                'name a folder next to the project or inside it, or use a file by its path: `use "./tone.eval"`',
            )
        if vendor_folder_of(folder) == self.project.vendor.path:
            raise EvaldslError(f"{source} is one of this project's copies", "name the library's own source")
        return Content.of(folder)


def _write_together(texts: Mapping[Path, str]) -> None:
    """Writes the files that change, drafting all before any is replaced. Each keeps its line ends and its BOM."""
    with ExitStack() as stack:
        drafts = {path: stack.enter_context(draft_of(path)) for path, text in texts.items() if text != text_of(path)}
        for path, draft in drafts.items():
            old = path.read_bytes() if path.exists() else b""
            encoding = "utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8"
            draft.write_text(texts[path], encoding, newline="\r\n" if b"\r\n" in old else "\n")
        for path, draft in drafts.items():
            put_in_place(draft, path)
