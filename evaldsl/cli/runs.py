from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import click

from evaldsl.cli import flags
from evaldsl.cli.console import show, show_json, tell, width
from evaldsl.core.errors import EvaldslError, counted, shown_path
from evaldsl.records.summary import Summary
from evaldsl.reports.terminal.history import run_list_lines
from evaldsl.reports.text import harmless
from evaldsl.store import Database, History, store_folder

_LISTED = 20

filters = flags.together(
    click.option("--name", metavar="NAME", help="Include only the runs with this name."),
    click.option(
        "--tag", metavar="KEY=VALUE", multiple=True, callback=flags.pairs, help="Include only the runs with this tag."
    ),
    flags.store,
    flags.as_json,
)


@click.group(invoke_without_command=True, subcommand_metavar="[delete ...]")
@click.option(
    "--limit",
    metavar="N",
    type=flags.COUNT,
    help=f"List the latest N runs. The default is {_LISTED}, or all runs with --json.",
)
@filters
@click.pass_context
def command(
    context: click.Context, limit: int | None, name: str | None, tag: dict[str, str], store: Path | None, as_json: bool
) -> None:
    """List the stored runs, newest first, with the results of each eval's last target."""
    if context.invoked_subcommand:
        return
    with Database(store_folder(store)) as database:
        history = History(database)
        found = list(islice(history.summaries(name, tag), limit or (None if as_json else _LISTED)))
        total = history.count(name, tag)
    if as_json:
        show_json([summary.model_dump(mode="json") for summary in found])
    elif not found:
        show([harmless(f"No {'such ' if name or tag else ''}runs in {shown_path(database.folder)}.")])
    else:
        show(run_list_lines(found, width()))
        if total > len(found):
            tell(f"Showing {len(found):,} of {counted(total, 'run')}; `--limit` lists more.")


@command.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@click.option(
    "--older-than", metavar="DAYS", type=click.FloatRange(min=0), help="Delete the runs that are older than DAYS days."
)
@click.option("--keep", metavar="N", type=click.IntRange(min=0), help="Delete all runs except the latest N.")
@click.option("--dry-run", is_flag=True, help="List what would be deleted, but delete nothing.")
@filters
def delete(runs: tuple[str, ...], older_than: float | None, keep: int | None, dry_run: bool, **own: Any) -> None:
    """Delete runs and their rows. Cached replies are kept.

    If you give both --older-than and --keep, only the runs that meet both conditions are deleted.
    """
    outer = click.get_current_context().parent  # the filters may stand before `delete` too
    given = (outer.params if outer else own) | {name: value for name, value in own.items() if value}
    if bool(runs) == (older_than is not None or keep is not None) or (runs and (given["name"] or given["tag"])):
        raise EvaldslError("say which runs to delete", "name the runs, or select them with `--older-than` or `--keep`")
    with Database(store_folder(given["store"])) as database:
        history = History(database)
        if runs:
            doomed = list({summary.run: summary for summary in map(history.summary, runs)}.values())
        else:
            older = list(history.summaries(given["name"], given["tag"]))[keep or 0 :]
            doomed = [it for it in older if _days_old(it) >= (older_than or 0)]
        if running := [it.run for it in doomed if history.progress(it)]:
            tell(f"warning: not deleted, because still running: {', '.join(running)}")
            doomed = [it for it in doomed if it.run not in running]
        if doomed and not dry_run:
            history.delete([summary.run for summary in doomed])
    if given["as_json"]:
        show_json({"deleted": [summary.run for summary in doomed], "dry_run": dry_run})
        return
    show(run_list_lines(doomed, width()) if doomed else ())
    show([f"{'Would delete' if dry_run else 'Deleted'} {counted(len(doomed), 'run')}."])


def _days_old(summary: Summary) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(summary.started)).total_seconds() / 86_400
