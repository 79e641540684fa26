"""The files of a spec and the names that they declare. Each declaration is compiled once, when first needed."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaldsl.backend import installed_backends
from evaldsl.compiler.loading.counterparts import counterpart
from evaldsl.compiler.loading.guards import check_path, violations
from evaldsl.compiler.spec import Overrides
from evaldsl.core.decoding import read_text
from evaldsl.core.errors import EvaldslError, shown_path, suggest
from evaldsl.core.vendored import vendor_folder_of
from evaldsl.data import Source, Table, open_table
from evaldsl.data.paths import ProjectPaths, project_paths
from evaldsl.libraries.library import Library
from evaldsl.syntax import tree
from evaldsl.syntax.diagnostics import Diagnostics
from evaldsl.syntax.parser import parse
from evaldsl.syntax.source import SourceFile, SourceSpan

if TYPE_CHECKING:
    from evaldsl.libraries.project import Project

MAX_CHAIN = 40  # declarations, or files, that each need the next
_TOO_MANY_TO_LIST = 20  # known names, in a hint
INHERITED = "inherited"


@dataclass(frozen=True, eq=False)
class Declared:
    module: "Module"
    node: tree.Declaration

    @property
    def kind(self) -> str:
        if isinstance(self.node, tree.Block):
            return self.node.kind
        return {tree.Use: "library", tree.Let: "constant", tree.ScaleBlock: "scale"}[type(self.node)]

    @property
    def name(self) -> str:
        """Its name as the spec that is being run would write it."""
        return self.module.prefix + self.node.name.text

    @property
    def block(self) -> tree.Block:
        assert isinstance(self.node, tree.Block)
        return self.node

    @property
    def is_only_extended(self) -> bool:
        """Whether it is only a base for others. Such a base may be incomplete: its fields are checked as part of them.

        A rubric that is complete stands on its own too, since its tests are its own.
        """
        siblings = (sibling.node for sibling in self.module.of_kind(self.kind))
        is_extended = any(isinstance(node, tree.Block) and node.parent == self.node.name for node in siblings)
        if not is_extended or self.block.parent:
            return False
        given = {field.name.text for field in self.block.fields}
        is_complete_rubric = self.kind == "rubric" and "scale" in given and ("criteria" in given or "user" in given)
        return not is_complete_rubric

    def compiled(self, used_at: SourceSpan | None = None) -> Any:
        """What it compiles to; None if that needs itself, or a mistake left nothing of it."""
        return self.module.compilation.compile(self, used_at or self.node.name.span)


@dataclass(frozen=True)
class Inherited(tree.Expression):
    """A parent's expression, where a child wrote `inherited`. Its names are those of its author's file.

    Its repr is part of a target's fingerprint, so it cannot be renamed.
    """

    value: tree.Expression
    author: Declared = field(compare=False, repr=False)


def inherited_parts(node: tree.Node) -> list[Inherited]:
    """The parent's expressions in this one, without those that they contain in turn."""
    if isinstance(node, Inherited):
        return [node]
    parts = []
    for _, child in node.children():
        parts += inherited_parts(child)
    return parts


@dataclass(eq=False)
class Compilation:
    """What all the files of one spec share."""

    builders: Mapping[str, Callable[[Declared], Any]]  # by kind of declaration
    environment: Mapping[str, str]
    overrides: Overrides = field(default_factory=Overrides)
    runs_code: bool = False  # whether Python datasets are called to learn their columns
    needs_data: bool = True  # whether it is a mistake if a dataset's files are not there
    reads_all_rows: bool = True  # whether a whole JSON file may be read to learn its columns
    unsaved: Mapping[Path, str] = field(default_factory=dict)  # an editor's text, in place of the file's
    open_table: Callable[[Source], Table | None] = open_table  # an editor gives None while it is still reading
    fetches: bool = True  # whether a locked library that is not here yet is fetched
    projects: dict[Path, "Project"] = field(default_factory=dict)  # by folder
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    modules: dict[Path, "Module"] = field(default_factory=dict)
    library_modules: dict[tuple[Path, Library], "Module | None"] = field(default_factory=dict)  # None if refused
    sources: dict[Path, SourceFile] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)  # what `env()` read
    spent: int = 0  # the size of all the constants that libraries which are not trusted have built or named
    secrets: set[str] = field(default_factory=set)
    _compiled: dict[Declared, Any] = field(default_factory=dict)
    _under_way: list[Declared] = field(default_factory=list)

    @cached_property
    def backends(self) -> dict[str, Any]:
        return installed_backends()

    @property
    def project_paths(self) -> ProjectPaths:
        """Paths are relative to the spec that is run, also in a file that it uses."""
        return project_paths(next(iter(self.sources)).parent)

    @contextmanager
    def muted(self, muted: bool = True) -> Iterator[None]:
        before = self.diagnostics.muted
        self.diagnostics.muted = muted
        yield
        self.diagnostics.muted = before

    def source(self, path: Path) -> SourceFile:
        if path not in self.sources:
            text = self.unsaved[path] if path in self.unsaved else read_text(path)
            self.sources[path] = SourceFile(path, text)
        return self.sources[path]

    def load(self, path: Path, prefix: str = "") -> "Module":
        """Parse a file of the user's own, and all that it uses."""
        if path not in self.modules:
            if vendor := vendor_folder_of(path):
                reference = Path(os.path.realpath(path)).relative_to(vendor).as_posix().removesuffix(".eval")
                message = f"{shown_path(path)} is a copy of a library's file, which cannot be used by its path"
                raise EvaldslError(message, f'name it as a library\'s file: "{reference}"')
            self.modules[path] = Module(self, parse(self.source(path), self.diagnostics), prefix)
            self.modules[path].load_uses()
        return self.modules[path]

    def load_from(self, library: Library, path: Path, prefix: str = "") -> "Module | None":
        """Parse a library's file and all that it uses. None if it does what the library is not trusted to."""
        if not library.trusted:
            check_path(library, path, path.name)
        real_path = Path(os.path.realpath(path))
        key = (real_path, library)
        if key in self.library_modules:
            return self.library_modules[key]
        document = parse(self.source(real_path), self.diagnostics)
        errors = [] if library.trusted else list(violations(document, library))
        for error in errors:
            self.diagnostics.add(error)
        if errors:
            self.library_modules[key] = None
            return None
        module = Module(self, document, prefix, library)
        self.library_modules[key] = module
        module.load_uses()
        return module

    def guarded_modules(self) -> list["Module"]:
        return [module for module in self.library_modules.values() if module and module.guarded]

    def compile(self, declared: Declared, used_at: SourceSpan) -> Any:
        if declared not in self._compiled:
            if not self.may_need(self._under_way, declared, used_at):
                return None
            self._under_way.append(declared)
            with self.muted(False):  # this is the only time that its mistakes are seen
                self._compiled[declared] = self.builders[declared.kind](declared)
            self._under_way.pop()
        return self._compiled[declared]

    def may_need(self, chain: list[Declared], declared: Declared, used_at: SourceSpan) -> bool:
        """Whether the last of a chain of declarations may depend on this one. If not, it reports why."""
        if declared in chain:
            circle = " → ".join(link.node.name.text for link in [*chain[chain.index(declared) :], declared])
            message = f"`{declared.node.name.text}` depends on itself: {circle}"
            self.diagnostics.error(used_at, message, "remove one of these references")
            return False
        if len(chain) >= MAX_CHAIN:
            message = f"more than {MAX_CHAIN} declarations depend on each other in a chain"
            self.diagnostics.error(used_at, message, "shorten the chain")
            return False
        return True

    def files_being_used(self) -> list[Path]:
        return [link.module.path for link in self._under_way if link.kind == "library"]


class Module:
    """One file of a spec, and the names that it declares."""

    def __init__(
        self, compilation: Compilation, document: tree.Document, prefix: str, library: Library | None = None
    ) -> None:
        self.compilation = compilation
        self.document = document
        self.prefix = prefix
        self.library = library
        self.guarded: Library | None = None  # its library, if that is not trusted
        if library and not library.trusted:
            self.guarded = library
        self.path = document.file.path
        self.declared: dict[str, Declared] = {}
        for node in document.declarations:
            if first := self.declared.get(node.name.text):
                message = f"`{node.name.text}` is already the name of the {first.kind} on line {first.node.span.line}"
                self.error(node.name.span, message, "rename one of them")
            else:
                self.declared[node.name.text] = Declared(self, node)

    def load_uses(self) -> None:
        for declared in self.of_kind("library"):
            declared.compiled()

    def error(self, span: SourceSpan, message: str, hint: str | None = None) -> None:
        self.compilation.diagnostics.error(span, message, hint)

    def warning(self, span: SourceSpan, message: str, hint: str | None = None) -> None:
        self.compilation.diagnostics.warning(span, message, hint)

    def unknown(self, name: tree.Name, message: str, hint: str | None) -> None:
        """Report a name that is not there, unless a syntax error may have hidden it."""
        if name.text not in self.document.unparsed:
            self.error(name.span, message, hint)

    def of_kind(self, *kinds: str) -> list[Declared]:
        return [declared for declared in self.declared.values() if declared.kind in kinds]

    def names(self, *kinds: str) -> list[str]:
        """How this file can write the declarations of these kinds, those of the files that it uses included."""
        names = [declared.node.name.text for declared in self.of_kind(*kinds)]
        for use in self.of_kind("library"):
            if used := use.compiled():
                names += [f"{use.node.name.text}.{other.node.name.text}" for other in used.of_kind(*kinds)]
        return names

    def is_qualified(self, node: tree.Expression) -> bool:
        """Whether this is `library.name`."""
        if not (isinstance(node, tree.Attribute) and isinstance(node.base, tree.Name)):
            return False
        return node.base.text in self.declared and self.declared[node.base.text].kind == "library"

    def find(self, node: tree.Expression, *kinds: str, also: tuple[str, ...] = ()) -> Declared | None:
        """The declaration that `name` or `library.name` refers to. If there is none of these kinds, it reports that.

        `also` has the built-in names that a hint may suggest.
        """
        if isinstance(node, Inherited):
            return node.author.module.find(node.value, *kinds, also=also)
        if isinstance(node, tree.Name):
            return self._find_in(self, node, kinds, also)
        if isinstance(node, tree.Attribute) and isinstance(node.base, tree.Name):
            use = self.find(node.base, "library")
            module = use.compiled() if use else None
            if module is None:
                return None
            return self._find_in(module, node.name, kinds, also)
        if not isinstance(node, tree.Hole):
            self.error(node.span, f"this must be the name of a {kinds[0]}", self._how_to_name(node, kinds[0]))
        return None

    def _find_in(
        self, module: "Module", name: tree.Name, kinds: tuple[str, ...], also: tuple[str, ...]
    ) -> Declared | None:
        declared = module.declared.get(name.text)
        if declared and declared.kind in kinds:
            return declared
        noun = kinds[0]
        known = module.names(*kinds)
        if module is self:
            known += also
        plural = f"{noun}s".replace("ys", "ies")
        hint = suggest(name.text, known, plural if len(known) < _TOO_MANY_TO_LIST else None)
        if declared:
            self.error(name.span, f"`{name.text}` is {with_article(declared.kind)}, not {with_article(noun)}", hint)
        elif module is self:
            if noun == "function":
                hint = counterpart(name.text) or hint
            self.unknown(name, f"there is no {noun} `{name.text}`", hint or _how_to_declare(noun, name.text))
        else:
            module.unknown(name, f"{shown_path(module.path)} has no {noun} `{name.text}`", hint)
        return None

    def _how_to_name(self, node: tree.Expression, noun: str) -> str:
        """The hint for a value that stands where a declaration's name belongs."""
        if not (isinstance(node, tree.Literal) and isinstance(node.value, str)):
            return _how_to_declare(noun, "name")
        if node.value in self.declared:
            return f"remove the quotes: `{node.value}`"
        if noun == "model":
            return f"declare `model name {{ id: {node.span.text} }}` and write its name here"
        if noun == "dataset":
            return f"declare `dataset name {{ from: {node.span.text} }}` and write its name here"
        return _how_to_declare(noun, "name")


def with_article(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeiou" else f"a {noun}"


def _how_to_declare(noun: str, name: str) -> str:
    if noun == "library":
        return f'declare it: `use "./{name}.eval" as {name}`'
    if noun == "constant":
        return f"declare it: `let {name} = …`"
    return f"declare it: `{noun} {name} {{ … }}`"
