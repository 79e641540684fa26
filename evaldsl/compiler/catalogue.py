"""The rubrics of a file or of a library, compiled without any eval, for `evaldsl test` and `evaldsl lib`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from evaldsl.compiler.loading.modules import Compilation, Module
from evaldsl.compiler.program import BUILDERS, check_libraries
from evaldsl.compiler.spec import Model, Overrides, Prompt, Rubric
from evaldsl.core.environment import load_environment
from evaldsl.core.errors import EvaldslError, shown_path, suggest
from evaldsl.core.values import to_json
from evaldsl.libraries.library import STD, Library
from evaldsl.libraries.project import Project
from evaldsl.syntax.diagnostics import SpecError


@dataclass(frozen=True)
class Catalogue:
    name: str  # a file's path, or `acme/tone`
    module: Module
    entries: dict[str, Rubric | Prompt]

    @property
    def rubrics(self) -> list[Rubric]:
        return [entry for entry in self.entries.values() if isinstance(entry, Rubric)]

    def model(self, name: str, id_: str | None = None, suffix: str = "") -> Model:
        """A model that the file declares, with another id as `run --model` would give it.

        The `suffix` is `.id` or `.provider`, if the flag has one.
        """
        compilation = self.module.compilation
        overrides = replace(compilation.overrides, models={name + suffix: id_} if id_ else {})
        anew = Compilation(BUILDERS, compilation.environment, overrides, projects=compilation.projects)
        model: Model = anew.load(self.module.path).declared[name].compiled()
        _raise_mistakes(anew)
        return model

    def source_of(self, name: str) -> str:
        return self.module.declared[name].node.span.text


def of_file(path: Path, overrides: Overrides) -> Catalogue:
    compilation = Compilation(BUILDERS, load_environment(path.absolute().parent), overrides)
    return _catalogue(shown_path(path), compilation, path.absolute(), None)


def of_library_file(reference: str, library: Library, project: Project) -> Catalogue:
    compilation = Compilation(BUILDERS, load_environment(project.folder), projects={project.folder: project})
    return _catalogue(reference, compilation, library.file(reference), library)


def of_reference(reference: str, project: Project) -> Iterable[Catalogue]:
    """What `acme`, `acme/tone` or `acme/tone.polite` names: a library, a file of it, or one rubric or prompt."""
    name, _, inner = reference.removesuffix(".eval").partition("/")
    library = STD if name == STD.name else project.named(name)
    if not inner:
        return (of_library_file(file, library, project) for file in library.files())
    file, entry = f"{name}/{inner}", ""
    if file not in library.files() and (cut := max(inner.rfind("."), inner.rfind("/"))) > 0:
        file, entry = f"{name}/{inner[:cut]}", inner[cut + 1 :]
    found = of_library_file(file, library, project)
    if entry and entry not in found.entries:
        raise EvaldslError(f"`{file}` has no rubric `{entry}`", suggest(entry, found.entries, "rubrics"))
    return [replace(found, entries={entry: found.entries[entry]}) if entry else found]


def model_of(id_: str, overrides: Overrides) -> Model:
    """A model that no file declares."""
    path = Path("--model")
    compilation = Compilation(BUILDERS, {}, overrides, unsaved={path: f"model judge {{ id: {to_json(id_)} }}"})
    model: Model = compilation.load(path).declared["judge"].compiled()
    _raise_mistakes(compilation)
    return model


def _catalogue(name: str, compilation: Compilation, path: Path, library: Library | None) -> Catalogue:
    try:
        module = compilation.load_from(library, path) if library else compilation.load(path)
        declarations = module.of_kind("rubric", "prompt") if module else []
        entries = {it.name: it.compiled() for it in declarations if not it.is_only_extended}
        check_libraries(compilation)
    except RecursionError:
        raise EvaldslError(f"{name} is nested too deeply to compile", "simplify its longest expressions") from None
    _raise_mistakes(compilation)
    assert module
    return Catalogue(name, module, entries)


def _raise_mistakes(compilation: Compilation) -> None:
    if compilation.diagnostics.failed:
        raise SpecError(compilation.diagnostics)
