"""`use`: finding the file that a path names, beside the spec, in the standard library or in a named one."""

import os
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from evaldsl.compiler.loading.modules import Declared, Module
from evaldsl.core.errors import EvaldslError
from evaldsl.data.paths import project_folder
from evaldsl.libraries.library import STD, Library
from evaldsl.syntax import tree

if TYPE_CHECKING:
    from evaldsl.libraries.project import Project


def compile_use(declared: Declared) -> Module | None:
    assert isinstance(declared.node, tree.Use)
    written = declared.node.path
    try:
        return _load(str(written.value), declared.module, prefix=declared.name + ".")
    except EvaldslError as error:
        declared.module.error(written.span, error.message, error.hint)
        return None


def _load(written: str, module: Module, prefix: str) -> Module:
    compilation = module.compilation
    path, library = _locate(written, module)
    real_path = Path(os.path.realpath(path))
    using = compilation.files_being_used()
    if real_path in using:
        circle = " → ".join(link.name for link in [*using[using.index(real_path) :], real_path])
        raise EvaldslError(f"these files use each other: {circle}", "move what they share into a third file")
    if library is None:
        return compilation.load(real_path, prefix)
    used = compilation.load_from(library, path, prefix)
    if used is None:
        message = f"`{written}` does something that only a trusted library may do"
        raise EvaldslError(message, "see the errors reported for that file")
    return used


def _locate(written: str, module: Module) -> tuple[Path, Library | None]:
    """Find the file that a `use` names, and its library.

    A path that starts with a dot or ends in `.eval` is a file's. Any other starts with a library's name.
    """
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
    if name == STD.name:
        return STD.file(written), STD
    library = _project_of(module).named(name, module.library)
    return library.file(written), library


def _project_of(module: Module) -> "Project":
    from evaldsl.libraries.project import Project

    compilation = module.compilation
    folder = module.library.project if module.library else None
    if folder is None:
        folder = project_folder(module.path.parent)
    if folder not in compilation.projects:
        compilation.projects[folder] = Project.at(folder, compilation.fetches)
    return compilation.projects[folder]
