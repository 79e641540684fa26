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
        points = installed_backends()
        found = [_described(name, points) for name in sorted(points)]
        if as_json:
            show_json({"format": FORMAT, "backends": found}, results)
            return
        columns = ["name", "status", "package", "version"]
        show(table(columns, [[one_line(it[column] or "") for column in columns] for it in found]), results)
        for it in (it for it in found if it["problem"]):
            show(["", *wrapped(it["problem"], width(), "", "  ")], results)


def _described(name: str, points: dict[str, Any]) -> dict[str, Any]:
    package, status, problem = points[name].dist, "ready", None
    try:
        _try_out(load_backend(name, points))
    except EvaldslError as error:
        status = "needs an extra" if isinstance(error, MissingExtra) else "broken"
        problem = f"{error.message}; {error.hint}"
    source = {"package": package and package.name, "version": package and package.version, "class": points[name].value}
    return {"name": name, "status": status, **source, "problem": problem}


def _try_out(kind: Any) -> None:
    """Only a missing package counts: any other complaint is about the made-up model."""
    try:
        kind(Endpoint("model")).check()
    except MissingExtra:
        raise
    except Exception:
        return
