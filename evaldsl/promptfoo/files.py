"""The files that a config refers to: by `file://`, by a glob, or by `$ref`. All are read through `Files`."""

import glob
import os
import re
from contextlib import AbstractContextManager
from io import BufferedReader
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from evaldsl.core.decoding import open_bytes, read_text
from evaldsl.core.errors import EvaldslError, shown_path
from evaldsl.data.paths import MANIFEST, project_folder
from evaldsl.libraries.content import is_content
from evaldsl.promptfoo.document import MAX_DEPTH, MAX_SIZE, VALUE_SIZE, PlacedText, Record, as_list, parse
from evaldsl.promptfoo.findings import ConfigError, ConfigTooLarge, Place, excerpt
from evaldsl.promptfoo.keys import Keys

SCHEME = "file://"
DATA_SUFFIXES = (".json", ".yaml", ".yml")
_CODE = re.compile(r"(.+\.(py|[cm]?[jt]s|rb|go))(?::([\w.:]+))?")
_GLOB = re.compile(r"[*?\[{]")
_SCRIPT_SUFFIXES = {"python": ("py",), "javascript": ("js", "ts")}
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "schema", "json_schema")  # their `$ref`s are JSON Schema's own


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(SCHEME)


def is_code(reference: str) -> bool:
    return bool(_CODE.fullmatch(reference))


class Files:
    def __init__(self, config: Path) -> None:
        self.folder = config.parent  # what paths are relative to
        self._config = config
        self._real_folder = Path(os.path.realpath(self.folder))
        self._project = _project_of(self._real_folder)
        self.keys = Keys()
        self._texts: dict[Path, PlacedText] = {}
        self._parsed: dict[Path, Any] = {}
        self._size = 0

    def matching(self, reference: str, folder: Path | None = None) -> list[Path]:
        """The file, or the files of a glob in order of name."""
        name = reference.removeprefix(SCHEME)
        folder = folder or self.folder
        if "{{" in name or "://" in name or "\0" in name:
            raise EvaldslError(
                f"{excerpt(name)} is not the path of a local file", "save it as a file next to the config"
            )
        try:
            if (folder / name).exists() or not _GLOB.search(name):
                return [folder / name]
            found: set[Path] = set()
            for pattern in _alternatives(name):
                self._check_in_project(folder / pattern)  # before it is searched
                matches = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
                found.update(folder / match for match in matches)
        except OSError as error:
            raise EvaldslError(f"{excerpt(name)} cannot be read: {error.strerror}") from None
        if files := sorted(path for path in found if path.is_file()):
            return files
        raise EvaldslError(f"no file matches {excerpt(name)}")

    def script(self, reference: str, language: Literal["python", "javascript"]) -> tuple[Path, str | None] | None:
        """The file and the function of `file://app.py:name`, or None if it is not in this language."""
        match = _CODE.fullmatch(reference.removeprefix(SCHEME))
        if not match or not match[2].endswith(_SCRIPT_SUFFIXES[language]):
            return None
        return self.folder / match[1], match[3]

    def open(self, path: Path) -> AbstractContextManager[BufferedReader]:
        return open_bytes(self._allowed(path))

    def text(self, path: Path) -> PlacedText:
        """The text of a file, with its keys hidden."""
        if path not in self._texts:
            self._texts[path] = self.keys.hidden(PlacedText.at(Place(path), self.source(path)))
        return self._texts[path]

    def source(self, path: Path) -> str:
        """The text of a file with any keys, and with its own line ends, since promptfoo sends those."""
        return read_text(self._allowed(path), newline="")

    def data(self, path: Path, is_provider: bool = False) -> Any:
        """A YAML, JSON or JSONL file, with its `$ref`s written out."""
        root = self._parse(path)
        return self.keys.hidden(self._dereferenced(root, path, 0), is_provider)

    def loaded(self, value: Any, is_provider: bool = False, depth: int = 0) -> Any:
        """A value with the content of each file that it names, but for code."""
        self._count_size(value, self.folder)
        if depth > MAX_DEPTH:
            raise EvaldslError("these files refer to each other in a cycle")
        if isinstance(value, Record):
            copy = Record(value.place)
            for name, item in value.items():
                copy.put(name, self.loaded(item, is_provider, depth + 1), value.field_place(name))
            return copy
        if isinstance(value, list):
            return [self.loaded(item, is_provider, depth + 1) for item in value]
        if not is_reference(value) or is_code(value):
            return value
        contents = [self._content(path, is_provider, depth) for path in self.matching(value)]
        if "*" not in value:
            return contents[0]
        return [item for content in contents for item in as_list(content)]

    def _allowed(self, path: Path) -> Path:
        """The path of a file that the config may name: with its links followed, in the project and not hidden.

        The config itself may be anywhere, and the folders that it is in do not count as hidden.
        """
        if path == self._config:
            return path
        real = self._check_in_project(path)
        shared = os.path.commonpath([real, self._real_folder])
        if not is_content(real.relative_to(shared).parts):
            hint = "copy what the tests need into a file that is not hidden, and name that"
            raise EvaldslError(f"`{shown_path(path)}` is or leads to a hidden file, so it is not read", hint)
        return path

    def _check_in_project(self, path: Path) -> Path:
        """Returns the path with its links followed."""
        try:
            real = Path(os.path.realpath(path))
        except ValueError:
            raise EvaldslError(f"{str(path)!r} cannot be the name of a file") from None
        if real.is_relative_to(self._project):
            return real
        if not os.path.lexists(path) and not _GLOB.search(str(path)):
            raise EvaldslError(f"there is no file `{path}`", "name a file in the project, by a path from the config")
        hint = f"copy it into the project, or put an {MANIFEST} in a folder that contains both the file and the config"
        raise EvaldslError(f"`{shown_path(path)}` is or leads outside the project's folder, so it is not read", hint)

    def _content(self, path: Path, is_provider: bool, depth: int) -> Any:
        if path.suffix in DATA_SUFFIXES:
            return self.loaded(self.data(path, is_provider), is_provider, depth + 1)
        return self.text(path)

    def _parse(self, path: Path) -> Any:
        if path not in self._parsed:
            text = read_text(self._allowed(path))
            if path.suffix == ".jsonl":
                lines = enumerate(text.split("\n"), 1)
                self._parsed[path] = [parse(line, path, number) for number, line in lines if line.strip()]
            else:
                self._parsed[path] = parse(text, path)
        return self._parsed[path]

    def _count_size(self, value: Any, path: Path) -> None:
        self._size += VALUE_SIZE
        if isinstance(value, str):
            self._size += len(value)
        if self._size > 2 * MAX_SIZE:
            raise ConfigTooLarge(
                Place(path), f"the files and `$ref`s expand to more than the limit of {2 * MAX_SIZE // 10**6} MB"
            )

    def _dereferenced(self, value: Any, path: Path, depth: int) -> Any:
        self._count_size(value, path)
        if depth > MAX_DEPTH:
            raise ConfigTooLarge(
                Place(path), f"values are nested more than {MAX_DEPTH} deep", "does a `$ref` lead back to itself?"
            )
        if isinstance(value, list):
            return [self._dereferenced(item, path, depth + 1) for item in value]
        if not isinstance(value, Record):
            return value
        copy = Record(value.place)
        has_ref = isinstance(value.get("$ref"), str)
        for name, item in value.items():
            if name == "$ref" and has_ref:
                continue
            if not _is_inline_schema(value, name):
                item = self._dereferenced(item, path, depth + 1)
            copy.put(name, item, value.field_place(name))
        if not has_ref:
            return copy
        target, target_path = self._follow(value["$ref"], path)
        target = self._dereferenced(target, target_path, depth + 1)
        if copy and isinstance(target, Record):
            return copy.merged_over(target)
        return target

    def _follow(self, reference: PlacedText, path: Path) -> tuple[Any, Path]:
        """The value that a `$ref` points to, and the file that it is in."""
        name, _, pointer = reference.partition("#")
        try:
            if name:
                path = self.matching(name, path.parent)[0]
            found = self._parse(path)
            for step in pointer.split("/")[1:]:
                step = unquote(step).replace("~1", "/").replace("~0", "~")
                found = found[int(step) if isinstance(found, list) else step]
        except (LookupError, TypeError, ValueError):
            raise ConfigError(reference.place, "this `$ref` cannot be resolved", "check its spelling") from None
        except ConfigError:
            raise
        except EvaldslError as error:
            raise ConfigError(reference.place, f"this `$ref` cannot be followed: {error.message}", error.hint) from None
        return found, path


def _project_of(folder: Path) -> Path:
    """The project's folder, as for `attach`. Until it has an evaldsl.toml, that is the config's git repository."""
    project = project_folder(folder)
    if os.path.lexists(project / MANIFEST):
        return project
    for parent in (folder, *folder.parents):
        if os.path.lexists(parent / ".git"):
            return parent
    return folder


def _is_inline_schema(record: Record, name: str) -> bool:
    """Whether a field is a JSON Schema that is written out there, and not just a `$ref` to one."""
    is_schema = name in _SCHEMAS or (name == "value" and str(record.get("type")).endswith("-json"))
    is_only_a_ref = isinstance(record[name], Record) and list(record[name]) == ["$ref"]
    return is_schema and not is_only_a_ref


def _alternatives(pattern: str) -> list[str]:
    """`*.{a,b}` as `*.a` and `*.b`."""
    if match := re.fullmatch(r"(.*?)\{([^{}]*)\}(.*)", pattern):
        return [match[1] + choice + match[3] for choice in match[2].split(",")]
    return [pattern]
