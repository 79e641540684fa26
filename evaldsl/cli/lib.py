from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click

from evaldsl.cli.console import show, width
from evaldsl.compiler.catalogue import Catalogue, of_library_file, of_reference
from evaldsl.core.errors import EvaldslError, shown_path, suggest
from evaldsl.core.vendored import VENDOR_FOLDER
from evaldsl.data.paths import MANIFEST, project_folder
from evaldsl.libraries import git
from evaldsl.libraries.formats import LOCK, Pin
from evaldsl.libraries.library import STD, Library
from evaldsl.libraries.locking import Relocked, relock
from evaldsl.libraries.project import Project
from evaldsl.libraries.sources import Need, check_name, source_given
from evaldsl.libraries.vendor import INDEX
from evaldsl.reports.terminal.libraries import brief_lines, change_lines, full_lines
from evaldsl.reports.text import harmless, one_line, styled


@click.group()
def command() -> None:
    """Manage the rubric libraries listed in the nearest evaldsl.toml. Their versions are pinned in evaldsl.lock."""


@command.command()
@click.argument("name")
@click.argument("source")
@click.option("--tag", metavar="TAG", default="", help="The git tag, branch or commit to use.")
@click.option("--subfolder", metavar="DIR", default="", help="The folder inside SOURCE that contains the library.")
@click.option(
    "--trusted", is_flag=True, help="Allow the library to run code, choose models, and read your files and keys."
)
def add(name: str, source: str, tag: str, subfolder: str, trusted: bool) -> None:
    """Add a library to the project.

    SOURCE is a git URL, a folder or an installed Python package. NAME is the name by which specs use the library.
    """
    check_name(name)
    project = _project()
    need = Need(source_given(source, tag, subfolder, project.folder), trusted)
    old = project.needs.get(name)
    if old and old.trusted and old.source.location == need.source.location:
        need = replace(need, trusted=True)
    locked = _show_changes(project, relock(project, {name: need}))
    file = locked.locked(name).files()[0]
    alias = file.rpartition("/")[2].replace("-", "_")
    if not alias.isidentifier():
        alias = "name"
    show([harmless(f'To use it: use "{file}" as {alias}')])


@command.command()
def lock() -> None:
    """Pin and fetch the libraries in evaldsl.toml.

    Versions that are already pinned do not change.
    """
    project = _project(must_exist=True)
    locked = _show_changes(project, relock(project, {}))
    for name in locked.pins:
        locked.locked(name)  # raises if it does not match its pin


@command.command()
def vendor() -> None:
    """Copy the locked libraries into evaldsl-vendor/. A fresh clone then needs no network.

    Commit the folder. From then on only the copies are used, and the other commands keep them up to date. Run this
    again to restore a copy that was edited.
    """
    project = _project(must_exist=True)
    relocked = relock(project, {}, vendors=True)
    locked = relocked.project
    if locked.pins != project.pins:
        show(_changes(project, locked))
    show(_copy_changes(relocked))
    show(map(harmless, _how_to_commit(locked)))


@command.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--tag", metavar="TAG", help="Update to this tag. Name exactly one library.")
def update(names: tuple[str, ...], tag: str | None) -> None:
    """Update libraries from their sources.

    This pins the current version of each source and shows which rubrics changed.
    """
    project = _project(must_exist=True)
    known = {**project.pins, **project.needs}
    for name in names:
        if name not in known:
            raise EvaldslError(f"there is no library `{name}`", suggest(name, known, "libraries"))
    changed = {}
    if tag is not None:
        if len(names) != 1 or names[0] not in project.needs:
            raise EvaldslError(
                f"`--tag` needs the name of exactly one library from {MANIFEST}", f"write `lib update NAME --tag {tag}`"
            )
        need = project.needs[names[0]]
        changed[names[0]] = replace(need, source=replace(need.source, tag=tag))
    _show_changes(project, relock(project, changed, names or known))


@command.command("list")
def list_() -> None:
    """List the libraries, with their rubrics."""
    project = _project()
    for name in dict.fromkeys([*project.needs, *project.pins, STD.name]):
        try:
            library = _library(name, project)
        except EvaldslError as error:
            show([styled(harmless(name), "bold"), *_problem(name, error), ""])
            continue
        show([f"{styled(name, 'bold')}: {_origin(library, project)}"])
        catalogues, problems = _catalogues(library, project)
        for catalogue in catalogues.values():
            show(brief_lines(catalogue, width()))
        show([*problems, ""])


@command.command("show")
@click.argument("path")
def show_(path: str) -> None:
    """Show rubrics with their scales and prompts.

    PATH is a library (std), a file in a library (std/rag) or a single rubric (std/rag.groundedness).
    """
    for catalogue in of_reference(path, _project()):
        if catalogue.entries:
            show(full_lines(catalogue, width()))
        else:
            show([harmless(f"{catalogue.name} has no rubrics\n")])


def _library(name: str, project: Project) -> Library:
    if name == STD.name:
        return STD
    if name in project.needs:
        return project.named(name)
    return project.locked(name)


def _origin(library: Library, project: Project) -> str:
    if library is STD:
        return "ships with evaldsl"
    origin = _described(project.pins[library.name])
    if library.trusted:
        origin += ", trusted"
    if project.is_vendored:
        origin += ", vendored"
    if library.name not in project.needs:
        origin += ", needed by another library"
    return origin


def _project(must_exist: bool = False) -> Project:
    folder = project_folder(Path.cwd())
    if must_exist and not (folder / MANIFEST).exists():
        raise EvaldslError(
            f"there is no {MANIFEST} in this folder or any parent folder", "`evaldsl lib add NAME SOURCE` creates one"
        )
    return Project.at(folder)


def _show_changes(before: Project, relocked: Relocked) -> Project:
    show(_changes(before, relocked.project))
    show(_copy_changes(relocked))
    return relocked.project


def _copy_changes(relocked: Relocked) -> Iterator[str]:
    for copy in relocked.copies:
        path = shown_path(relocked.project.vendor.path / copy.name)
        if copy.new.names():
            yield harmless(f"Copied {copy.name} to {path}")
        else:
            yield harmless(f"Removed {path}")
        if copy.name in relocked.edits:
            yield harmless(f"  The edited copy is kept in {shown_path(relocked.edits[copy.name])}")


def _how_to_commit(project: Project) -> Iterator[str]:
    yield f"{shown_path(project.vendor.path)} matches {LOCK}. Commit both, with {MANIFEST}."
    files = {f"{VENDOR_FOLDER}/": f"{VENDOR_FOLDER}/{INDEX}", LOCK: LOCK, MANIFEST: MANIFEST}
    for name, file in files.items():
        if git.is_ignored(project.folder / file):
            yield f"git ignores {name}, so a clone would lack it. Add the line `!{name}` at the end of .gitignore."


def _changes(before: Project, after: Project) -> Iterator[str]:
    """Lines on what changed. An unchanged library is compared too, since its rubrics may extend those of another."""
    if before.pins == after.pins:
        yield harmless(f"No pinned version changed in {shown_path(after.folder / LOCK)}.")
        return
    superseded = Project(before.folder, before.needs, before.pins, superseded=True)
    for name in dict.fromkeys([*after.pins, *before.pins]):
        old = before.pins.get(name)
        new = after.pins.get(name)
        title = styled(name, "bold")
        if not new:
            yield f"Removed {title}"
        elif not old:
            yield f"Added {title}: {_described(new)}"
        elif old != new:
            line = f"Updated {title}: {_described(new)}, from {old.source.tag} {old.version}"
            yield line.replace("  ", " ")  # the tag may be empty
            changes, problems = _rubric_changes(name, superseded, after)
            yield from changes
            yield from problems
            if not (changes or problems):
                yield "  No rubric or prompt changed."
        else:
            changes, _ = _rubric_changes(name, superseded, after)
            if changes:
                yield f"Through the libraries that it uses, {title} changed:"
                yield from changes


def _rubric_changes(name: str, before: Project, after: Project) -> tuple[list[str], list[str]]:
    """Lines on the rubrics and prompts that changed, and lines on what could not be compared."""
    try:
        new, problems = _catalogues(after.locked(name), after)
        old, _ = _catalogues(before.locked(name), before)
    except EvaldslError as error:
        return [], [f"  The two versions cannot be compared: {one_line(error.message)}"]
    return list(change_lines(old, new)), problems


def _catalogues(library: Library, project: Project) -> tuple[dict[str, Catalogue], list[str]]:
    """The catalogues of the files that can be used, and lines on each of the others."""
    catalogues = {}
    problems = []
    for file in library.files():
        try:
            catalogues[file] = of_library_file(file, library, project)
        except EvaldslError as error:
            problems += _problem(file, error)
    return catalogues, problems


def _problem(name: str, error: EvaldslError) -> list[str]:
    diagnostics = getattr(error, "diagnostics", ())
    first = next((diagnostic for diagnostic in diagnostics if diagnostic.severity == "error"), error)
    lines = [f"  {styled('unusable', 'red')} {one_line(name)}: {one_line(first.message)}"]
    if first.hint:
        lines.append(f"      {one_line(first.hint)}")
    return lines


def _described(pin: Pin) -> str:
    pinned_by = "commit" if pin.commit else "hash"
    return one_line(f"{pin.source}, {pinned_by} {pin.version}")
