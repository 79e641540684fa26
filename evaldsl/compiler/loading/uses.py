"""`use`: finding the file that a path names, beside the spec, in the standard library or in a named one."""

import os
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from evaldsl.compiler.loading.modules import Declared, Module
from evaldsl.core.errors import EvaldslError
from evaldsl.libraries.library import STD, Library
from evaldsl.syntax import tree

if TYPE_CHECKING:
    from evaldsl.libraries.project import Project


def compile_use(declared: Declared) -> Module | None:
    assert isinstance(declared.node, tree.Use)
    module, written = declared.module, declared.node.path
    compilation = module.compilation
    try:
        path, library = _locate(str(written.value), module)
        using, real = compilation.files_being_used(), Path(os.path.realpath(path))
        if real in using:
            circle = " → ".join(link.name for link in [*using[using.index(real) :], real])
            raise EvaldslError(f"these files use each other: {circle}", "move what they share into a third file")
        prefix = declared.name + "."
        used = compilation.load_from(library, path, prefix) if library else compilation.load(real, prefix)
        if used is None:
            message = f"`{written.value}` does something that only a trusted library may do"
            raise EvaldslError(message, "see the errors reported for that file")
        return used
    except EvaldslError as error:
        module.error(written.span, error.message, error.hint)
        return None


def _locate(written: str, module: Module) -> tuple[Path, Library | None]:
    """A path that starts with a dot or ends in `.eval` is a file's. Any other starts with a library's name."""
    name, slash, _ = written.partition("/")
    path = module.path.parent / written
    if written.startswith(".") or PurePath(written).is_absolute() or written.endswith(".eval"):
        if "\0" in written:
            raise EvaldslError(f"{written!r} cannot be the name of a file", "remove the null character")
        if slash and name.isidentifier() and not os.path.lexists(module.path.parent / name):
            hint = f'name a library\'s file without the extension: "{written.removesuffix(".eval")}"'
            raise EvaldslError(f"there is no folder `{name}` next to this file", hint)
        return path, module.library
    if not slash and os.path.lexists(f"{path}.eval"):
        raise EvaldslError(f"`{written}` names neither a file nor a library's file", f'write "./{written}.eval"')
    library = STD if name == STD.name else _project_of(module).named(name, module.library)
    return library.file(written), library


def _project_of(module: Module) -> "Project":
    from evaldsl.libraries.project import Project, project_folder

    compilation = module.compilation
    folder = (module.library and module.library.project) or project_folder(module.path.parent)
    if folder not in compilation.projects:
        compilation.projects[folder] = Project.at(folder, compilation.fetches)
    return compilation.projects[folder]
