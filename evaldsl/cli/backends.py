from typing import Any

import click

from evaldsl.backend import Endpoint, installed_backends, load_backend
from evaldsl.cli import flags
from evaldsl.cli.console import reserved_stdout, show, show_json, width
from evaldsl.core.errors import EvaldslError, MissingExtra
from evaldsl.records.summary import FORMAT
from evaldsl.reports.text import one_line, table, wrapped


@click.command()
@flags.as_json
def command(as_json: bool) -> None:
    """List the installed backends, and show which of them cannot be used."""
    with reserved_stdout() as results:  # a plug-in may print as it loads
        entry_points = installed_backends()
        backends = [_described(name, entry_points) for name in sorted(entry_points)]
        if as_json:
            show_json({"format": FORMAT, "backends": backends}, results)
            return
        columns = ["name", "status", "package", "version"]
        rows = [[one_line(backend[column] or "") for column in columns] for backend in backends]
        show(table(columns, rows), results)
        for backend in backends:
            if backend["problem"]:
                show(["", *wrapped(backend["problem"], width(), "", "  ")], results)


def _described(name: str, entry_points: dict[str, Any]) -> dict[str, Any]:
    status = "ready"
    problem = None
    try:
        _try_out(load_backend(name, entry_points))
    except EvaldslError as error:
        status = "needs an extra" if isinstance(error, MissingExtra) else "broken"
        problem = f"{error.message}; {error.hint}"
    package = entry_points[name].dist
    return {
        "name": name,
        "status": status,
        "package": package.name if package else None,
        "version": package.version if package else None,
        "class": entry_points[name].value,
        "problem": problem,
    }


def _try_out(kind: Any) -> None:
    """Raises if a backend lacks a package. Any other complaint is about the made-up model."""
    try:
        kind(Endpoint("model")).check()
    except MissingExtra:
        raise
    except Exception:
        return
