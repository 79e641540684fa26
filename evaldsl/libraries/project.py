"""A folder with an `evaldsl.toml`, and the libraries that its lock pins."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from evaldsl.core.decoding import decode, read_text
from evaldsl.core.errors import EvaldslError, shown_path, suggest
from evaldsl.core.vendored import VENDOR_FOLDER
from evaldsl.data.paths import MANIFEST
from evaldsl.libraries import git
from evaldsl.libraries.content import Content
from evaldsl.libraries.formats import LOCK, Pin, errors_at, parse_lock, parse_manifest
from evaldsl.libraries.library import Library
from evaldsl.libraries.sources import LibrarySource, Need
from evaldsl.libraries.vendor import VendorFolder

COPIES = Path(".evaldsl", "libraries")

_WITHOUT_NETWORK = "to need no network, run `evaldsl lib vendor` where there is one, and commit its folder"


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

    @property
    def vendor(self) -> VendorFolder:
        return VendorFolder(self.folder / VENDOR_FOLDER)

    @property
    def is_vendored(self) -> bool:
        return self.vendor.is_in_use(self.pins)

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
            command = "vendor" if self.is_vendored else "lock"
            raise EvaldslError(message, f"run `evaldsl lib {command}`")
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
        if self.is_vendored and not self.superseded:
            root, content = self._vendored(name, pin)
        else:
            root, content = self._fetched_or_local(name, pin)
        return Library(name, root, self.trusts(name), self.folder, self.needs_of(name, pin.source, content))

    def _vendored(self, name: str, pin: Pin) -> tuple[Path, Content]:
        content = self.vendor.checked(name, pin)
        self.check_source(name, pin, content)
        return (self.vendor.path / name).resolve(), content

    def check_source(self, name: str, pin: Pin, content: Content) -> None:
        """Raise if the content to vendor is not what is pinned, or if its folder in this project has been edited.

        A folder outside the project may be at any version, and a clone may lack files of one inside it.
        """
        if content.hash() != pin.hash:
            raise _changed(name, pin.source.folder(self.folder), pin)
        source = pin.source.path(self.folder)
        is_in_project = pin.source.kind == "path" and source.is_relative_to(self.folder) and source.is_dir()
        if is_in_project and Content.of(source).files_unlike(content):
            raise _changed(name, source, pin)

    def _fetched_or_local(self, name: str, pin: Pin) -> tuple[Path, Content]:
        copy = self.copy_of(name, pin.hash)
        if pin.commit and not copy.exists():
            self.keep(name, self.fetch(name, pin))
        is_copy = pin.commit or self.superseded
        root = copy.resolve() if is_copy else pin.source.folder(self.folder)
        content = Content.of(root)
        if content.hash() != pin.hash:
            raise _changed(name, root, pin)
        return root, content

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
        return user.kind == "path" and Library(name, user.path(self.folder)).holds(source.path(self.folder))

    def copy_of(self, name: str, hash_: str) -> Path:
        return self.folder / COPIES / f"{name}-{hash_.partition(':')[2][:16]}"

    def fetch(self, name: str, pin: Pin) -> Content:
        if not self.fetches:
            raise EvaldslError(
                f"the library `{name}` has not been fetched yet", f"run `evaldsl lib lock`; {_WITHOUT_NETWORK}"
            )
        try:
            content, _ = git.fetch(pin.source, self.folder, pin.commit)
        except EvaldslError as error:
            raise EvaldslError(error.message, f"{error.hint}; {_WITHOUT_NETWORK}") from None
        if content.hash() != pin.hash:
            message = f"the fetched copy of the library `{name}` does not match its hash in {LOCK}"
            raise EvaldslError(
                message, f"restore the lock file from version control, or run `evaldsl lib update {name}`"
            )
        return content

    def keep(self, name: str, content: Content) -> Path:
        copy = self.copy_of(name, content.hash())
        content.write(copy)
        with suppress(OSError), (self.folder / COPIES.parent / ".gitignore").open("x") as ignored:
            ignored.write("*\n")
        return copy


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
