"""Reading and writing `evaldsl.toml` and `evaldsl.lock`."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from evaldsl.core.errors import EvaldslError, listing, suggest
from evaldsl.libraries.sources import KINDS, LibrarySource, Need, check_name

LOCK = "evaldsl.lock"
FORMAT = 1

_SOURCE_KEYS = (*KINDS, "tag", "subfolder")
_HASH = re.compile(r"sha256:[0-9a-f]{64}")
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_RESTORE = "restore it from version control, or delete it and run `evaldsl lib lock`"


@dataclass(frozen=True)
class Pin:
    source: LibrarySource
    hash: str
    commit: str = ""  # of a git library

    @property
    def version(self) -> str:
        return (self.commit or self.hash.partition(":")[2])[:12]


@contextmanager
def errors_at(place: str, hint: str | None = None) -> Iterator[None]:
    """Puts a place before the message of an error in the block."""
    try:
        yield
    except EvaldslError as error:
        raise EvaldslError(f"{place}: {error.message}", hint or error.hint) from None


def parse_manifest(text: str, file: str) -> dict[str, Need]:
    needs = {}
    for name, entry, place in _entries(text, file, None):
        with errors_at(place):
            source = _source(name, entry, ("trusted",))
            trusted = entry.get("trusted", False)
            if not isinstance(trusted, bool):
                raise EvaldslError("`trusted` must be `true` or `false`", "write it without quotes")
            needs[name] = Need(source, trusted, place)
    return needs


def parse_lock(text: str, file: str) -> dict[str, Pin]:
    pins = {}
    for name, entry, place in _entries(text, file, _RESTORE):
        with errors_at(place, _RESTORE):
            pin = Pin(_source(name, entry, ("commit", "hash")), str(entry.get("hash")), str(entry.get("commit", "")))
            if not _HASH.fullmatch(pin.hash) or (pin.source.kind == "git" and not _COMMIT.fullmatch(pin.commit)):
                raise EvaldslError(f"the lock entry for `{name}` is damaged")
            pins[name] = pin
    return pins


def _entries(text: str, file: str, hint: str | None) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each library's name and table, with its file and line. `hint` replaces that of most errors."""
    document = _document(text, file, hint)
    libraries = document.get("libraries", {})
    if not (isinstance(libraries, dict) and all(isinstance(entry, dict) for entry in libraries.values())):
        example = 'write `[libraries.NAME]`, and under it `git = "URL"` and `tag = "v1"`'
        raise EvaldslError(f"{file}: each library must be a table", hint or example)
    for name, entry in libraries.items():
        yield name, entry, f"{file}:{_line_of(name, text)}"


def _document(text: str, file: str, hint: str | None) -> dict[str, Any]:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        problem = str(error)[:1].lower() + str(error)[1:]
        if "\n=======" in text:
            problem = "the file contains a merge conflict"
        raise EvaldslError(f"{file} is not valid TOML: {problem}", hint or "fix that line") from None
    version = document.get("format", FORMAT)
    if type(version) is not int:
        raise EvaldslError(f"{file}: `format` must be a whole number", f"write `format = {FORMAT}`")
    if version > FORMAT:
        raise EvaldslError(f"{file} has format {version}, and this evaldsl reads up to {FORMAT}", "upgrade evaldsl")
    settings = ("format", "libraries")
    for key in sorted(document):
        if key not in settings:
            raise EvaldslError(f"{file} has no setting `{key}`", hint or suggest(key, settings, "settings"))
    return document


def _line_of(name: str, text: str) -> int:
    """The line where a library's entry starts, which tomllib does not tell."""
    start = re.search(rf"(?m)^[^\S\n]*(\[ *libraries *\. *)?[\"']?{re.escape(name)}[\"']? *[\]=.]", text)
    if not start:
        return 1
    return text.count("\n", 0, start.start()) + 1


def _source(name: str, entry: Mapping[str, Any], other_keys: tuple[str, ...]) -> LibrarySource:
    check_name(name)
    known = (*_SOURCE_KEYS, *other_keys)
    for key, value in entry.items():
        if key not in known:
            raise EvaldslError(f"a library has no key `{key}`", suggest(key, known, "keys"))
        if key in _SOURCE_KEYS and not isinstance(value, str):
            raise EvaldslError(f"`{key}` must be text", "put it in quotes")
    kinds = [kind for kind in KINDS if kind in entry]
    if len(kinds) != 1:
        raise EvaldslError(f"the library `{name}` needs exactly one source", f"give {listing(KINDS, 'or')}")
    return LibrarySource(kinds[0], entry[kinds[0]], entry.get("tag", ""), entry.get("subfolder", ""))


def manifest_with(text: str, name: str, need: Need) -> str:
    """The manifest with one library added or changed. The user's comments and layout stay."""
    import tomlkit

    document: Any = tomlkit.parse(text or f"format = {FORMAT}\n")
    libraries = document.setdefault("libraries", tomlkit.table(is_super_table=True))
    fields: dict[str, Any] = need.source.fields()
    if need.trusted:
        fields["trusted"] = True
    if name not in libraries:
        libraries[name] = fields
    else:
        for key in set(libraries[name]) - set(fields):
            del libraries[name][key]
        libraries[name].update(fields)
    return tomlkit.dumps(document)


def lock_text(pins: Mapping[str, Pin]) -> str:
    import tomlkit

    document: dict[str, Any] = {"format": FORMAT}
    if pins:
        document["libraries"] = {name: _lock_entry(pins[name]) for name in sorted(pins)}
    header = "# Written by `evaldsl lib`. Keep it in version control, and do not edit it.\n"
    return header + tomlkit.dumps(document)


def _lock_entry(pin: Pin) -> dict[str, str]:
    entry = pin.source.fields()
    if pin.commit:
        entry["commit"] = pin.commit
    entry["hash"] = pin.hash
    return entry
