from pathlib import Path

import click

from evaldsl.cli import flags
from evaldsl.cli.console import show, show_json
from evaldsl.core.errors import EvaldslError, counted, shown_path, suggest
from evaldsl.records.summary import FORMAT
from evaldsl.reports.text import one_line, table
from evaldsl.store import Cache, Database, store_folder


@click.group()
def command() -> None:
    """Inspect or clear the cache of replies."""


@command.command()
@flags.store
@flags.as_json
def info(store: Path | None, as_json: bool) -> None:
    """Count the cached replies of each model."""
    with Database(store_folder(store)) as database:
        cache = Cache(database)
        models = cache.contents()
        to_resume = cache.kept_to_resume()
        size = database.size()
    entries = sum(models.values())
    if as_json:
        found = {"entries": entries, "models": models, "to_resume": to_resume, "bytes": size}
        show_json({"format": FORMAT, "store": str(database.folder), **found})
        return
    if models:
        rows = [[one_line(model, 80), f"{count:,}"] for model, count in models.items()]
        show([*table(["model or target", "results"], rows, ["results"]), ""])
    place = one_line(shown_path(database.folder))
    if not size:
        show([f"There is no store at {place}."])
        return
    show([f"{counted(entries, 'result')} in the cache of {place}, which takes {size / 1e6:,.1f} MB with its runs."])
    if to_resume:
        show([f"{to_resume:,} more are kept only for `--resume`."])


@command.command()
@click.option("--model", metavar="ID", help="Remove only this model's replies. Use the name that `cache info` shows.")
@flags.store
@flags.as_json
def clear(model: str | None, store: Path | None, as_json: bool) -> None:
    """Empty the cache. Stored runs are kept."""
    with Database(store_folder(store)) as database:
        cache = Cache(database)
        models = cache.contents()
        if model is None:
            removed = sum(models.values()) + cache.kept_to_resume()
        elif model in models:
            removed = models[model]
        else:
            raise EvaldslError(f"the cache has no results for `{model}`", suggest(model, models, "cached models"))
        if removed:
            cache.clear(model)
    if as_json:
        show_json({"format": FORMAT, "store": str(database.folder), "removed": removed})
    else:
        show([f"Removed {counted(removed, 'result')} from the cache of {one_line(shown_path(database.folder))}."])
