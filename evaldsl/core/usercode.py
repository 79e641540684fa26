"""The user's Python functions: found by reference, and imported as a script would be."""

import ast
import hashlib
import importlib
import importlib.util
import inspect
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import machinery
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, cast

from evaldsl.core.errors import EvaldslError, suggest
from evaldsl.core.values import Unscored

_importing = threading.RLock()
_loaded: dict[Path, tuple[bytes, ModuleType]] = {}
_folders: list[Path] = []


@dataclass(frozen=True)
class Function:
    reference: str  # "app.py:answer" or "package.module:answer"
    folder: Path
    given: Callable[..., Any] | None = None  # passed from Python, in place of the reference

    @property
    def name(self) -> str:
        return self.reference.rpartition(":")[2]

    @property
    def file(self) -> Path | None:
        where = self.reference.rpartition(":")[0]
        return (self.folder / where).resolve() if where.endswith(".py") else None

    def fingerprint(self) -> str:
        """A hash of its file and of the neighbours that the file imports, apart from comments and layout."""
        digest = hashlib.sha256(self.name.encode())
        if self.given is not None:
            given = inspect.unwrap(self.given.func if isinstance(self.given, partial) else self.given)
            code = getattr(given, "__code__", None) or getattr(type(given).__call__, "__code__", None)
            digest.update(repr(_instructions(code)).encode())
        else:
            module = self.reference.rpartition(":")[0]
            files = [self.file] if self.file else _files_of(module, self.folder)
            for source in _sources(files, self.file.parent if self.file else self.folder):
                digest.update(source.encode(errors="replace"))
        return digest.hexdigest()[:12]

    def load(self) -> Callable[..., Any]:
        if self.given is not None:
            return self.given
        try:
            with _importing:
                module = _import_file(self.file) if self.file else self._import_module()
        except (Exception, SystemExit) as error:
            failure = failure_of(error, "importing it")
            raise EvaldslError(f"`{self.reference}` could not be loaded: {failure.reason}\n{failure.detail}") from error
        found: Any = module
        for name in self.name.split("."):
            found = getattr(found, name, None)
        if not callable(found):
            names = [name for name, value in vars(module).items() if inspect.isfunction(value)]
            raise EvaldslError(
                f"`{self.reference}` is not a function", suggest(self.name, names, "functions in that file")
            )
        return cast(Callable[..., Any], found)

    def _import_module(self) -> ModuleType:
        _put_first_on_path(self.folder)
        return importlib.import_module(self.reference.rpartition(":")[0])


def _instructions(code: object) -> object:
    if not isinstance(code, CodeType):
        return sorted(map(repr, code)) if isinstance(code, frozenset) else code
    return code.co_code, code.co_names, [_instructions(constant) for constant in code.co_consts]


def _files_of(module: str, folder: Path) -> list[Path]:
    base = folder.joinpath(*module.split("."))
    return [file for file in (base.parent / f"{base.name}.py", base / "__init__.py") if file.is_file()]


def _sources(files: list[Path], folder: Path) -> Iterator[str]:
    """The syntax of these files, and of all that they import from the folder. Nothing is run."""
    for file in files:
        try:
            with warnings.catch_warnings(action="ignore"):
                parsed = ast.parse(file.read_bytes())
            yield ast.dump(parsed)
        except (OSError, SyntaxError, ValueError, RecursionError):
            continue  # loading it reports that
        for node in ast.walk(parsed):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
                names = [package, *(f"{package}.{alias.name}" for alias in node.names)]
                start = file.parents[min(level, len(file.parents)) - 1] if level else folder
                found = (path for name in names if name for path in _files_of(name, start))
                files.extend(path for path in dict.fromkeys(found) if path not in files)


def failure_of(error: BaseException, doing: str) -> Unscored:
    """An exception in the user's code, with a traceback that holds their frames and none of ours."""
    report = traceback.TracebackException.from_exception(error)
    ours = (str(Path(__file__).parents[1]), "<frozen importlib")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    said = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    detail = "".join(report.format()).rstrip()
    return Unscored(f"{doing} raised {said}", "raised", detail, isinstance(error, AssertionError))


def with_scoring_advice(failure: Unscored) -> Unscored:
    """The failure of a function that scores. A failed `assert` there is often meant as a wrong answer."""
    if not failure.is_assertion:
        return failure
    advice = "if this means a wrong answer, return false, or use `fallback(…, false)`"
    # Before the message of the `assert`, which may be long enough to be cut off.
    raised, _, message = failure.reason.partition(": ")
    return replace(failure, reason=f"{raised} ({advice}): {message}" if message else f"{raised} ({advice})")


def ignore_bytecode(folder: Path) -> None:
    """For good, so only in a process of our own. Bytecode hides an edit that keeps a file's size and second."""
    from_source = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_SourceOnly, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )

    def hook(entry: str) -> Any:
        path = Path(entry).resolve()
        installed = "site-packages" in path.parts or path.is_relative_to(Path(inspect.__file__).parent)
        if installed or not path.is_relative_to(folder.resolve()):
            raise ImportError  # leaves it to the next hook
        return from_source(entry)

    sys.path_hooks.insert(0, hook)
    sys.path_importer_cache.clear()


class _SourceOnly(machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def _import_file(path: Path) -> ModuleType:
    """Import a file once, and again when it has changed, as it may between two runs in a notebook."""
    source = path.read_bytes()
    _put_first_on_path(path.parent)
    if path in _loaded and _loaded[path][0] == source:
        return _loaded[path][1]
    # A file called json.py must not take the place of the real module.
    taken = getattr(sys.modules.get(path.stem), "__file__", "") if path.stem in sys.modules else str(path)
    name = path.stem if taken == str(path) else f"_evaldsl_{len(_loaded)}_{path.stem}"
    module = ModuleType(name)
    module.__file__ = str(path)
    module.__spec__ = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module
    try:
        exec(compile(source, path, "exec"), vars(module))  # not through the loader, whose bytecode may be stale
    except BaseException:
        del sys.modules[name]
        raise
    _loaded[path] = (source, module)
    return module


def _put_first_on_path(folder: Path) -> None:
    """Let modules in this folder import their neighbours, and not another project's of the same name."""
    if _folders and _folders[-1] == folder:
        return
    for neighbour in folder.glob("*.py"):
        origin = Path(getattr(sys.modules.get(neighbour.stem), "__file__", None) or neighbour)
        if origin != neighbour and origin.parent in _folders:
            del sys.modules[neighbour.stem]
    _folders.append(folder)
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
