import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import click

from evaldsl.cli import flags
from evaldsl.cli.console import show, show_error, show_json, tell, width
from evaldsl.core.errors import EvaldslError, counted, listing, shown_path
from evaldsl.records.summary import Summary
from evaldsl.reports.model.history import listed_run
from evaldsl.reports.terminal.history import run_list_lines
from evaldsl.reports.text import harmless
from evaldsl.store import Database, History, StoreError, remove_from_store, store_folder
from evaldsl.store.finding import jsonl_files
from evaldsl.store.importing import ImportedFile, Outcome, import_row_file
from evaldsl.store.row_files import looks_like_row_file

_LISTED = 20

filters = flags.together(
    click.option("--name", metavar="NAME", help="Include only the runs with this name."),
    click.option(
        "--tag", metavar="KEY=VALUE", multiple=True, callback=flags.pairs, help="Include only the runs with this tag."
    ),
    flags.store,
    flags.as_json,
)


@click.group(invoke_without_command=True, subcommand_metavar="[import ... | delete ...]")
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
    if limit is None and not as_json:
        limit = _LISTED
    with Database(store_folder(store)) as database:
        history = History(database)
        summaries = list(islice(history.all_summaries(name, tag), limit))
        total = history.count(name, tag)
    if as_json:
        show_json([_listed_json(summary) for summary in summaries])
    elif not summaries:
        nothing = "No such runs" if name or tag else "No runs"
        show([harmless(f"{nothing} in {shown_path(database.folder)}.")])
    else:
        _show_list(summaries)
        if total > len(summaries):
            tell(f"Showing {len(summaries):,} of {counted(total, 'run')}; `--limit` lists more.")


@command.command("import")
@click.argument(
    "paths", metavar="FILE_OR_FOLDER...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False)
)
@flags.store
@flags.as_json
def import_runs(paths: tuple[Path, ...], **own: Any) -> None:
    """Add the runs in row files to the store. `--out FILE.jsonl` writes such files. Each run is added once.

    A folder is searched, with its subfolders. If a file is refused, the others are still imported, and the exit code
    is 2.
    """
    given = _with_outer_flags(own)
    if given["name"] or given["tag"] or given["limit"]:
        raise click.UsageError("`--name`, `--tag` and `--limit` do not apply to `import`")
    store = store_folder(given["store"])
    imported: list[ImportedFile] = []
    passed_over: list[str] = []
    refused: list[dict[str, str]] = []
    for path, is_named in jsonl_files(paths).items():
        try:
            if is_named or looks_like_row_file(path):
                imported.append(import_row_file(path, store))
            else:
                passed_over.append(str(path))
        except StoreError:
            raise
        except EvaldslError as error:
            show_error(error)
            refused.append({"file": str(path), "error": error.message})
    if not (imported or refused):
        raise EvaldslError("no row file was found", "`evaldsl run SPEC --out rows.jsonl` writes one")
    if given["as_json"]:
        runs = {
            outcome: [file.summary.run for file in imported if file.outcome == outcome] for outcome in get_args(Outcome)
        }
        show_json(runs | {"passed_over": passed_over, "refused": refused})
    else:
        show(map(harmless, _import_lines(imported, passed_over, len(refused), store)))
    if refused:
        click.get_current_context().exit(EvaldslError.exit_code)


def _import_lines(imported: Sequence[ImportedFile], passed_over: list[str], refused: int, store: Path) -> Iterator[str]:
    for file in imported:
        if file.outcome != "already_there":
            yield f"{file.outcome.capitalize()} run {file.summary.run} from {file.path}"
    counts = Counter(file.outcome for file in imported)
    total = f"Imported {counted(counts['added'] + counts['updated'], 'run')} into {shown_path(store)}"
    if counts["already_there"]:
        total += f"; it already had the run of {counted(counts['already_there'], 'file')}"
    yield f"{total}."
    if passed_over:
        yield f"Passed over {counted(len(passed_over), 'file')} without a run: {listing(passed_over, most=3)}."
    if refused:
        yield f"Refused {counted(refused, 'file')}."


@command.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@click.option(
    "--older-than", metavar="DAYS", type=click.FloatRange(min=0), help="Delete the runs older than DAYS days."
)
@click.option(
    "--keep",
    metavar="N",
    type=click.IntRange(min=0),
    help="Delete all runs except the latest N of your own and N imported.",
)
@click.option("--dry-run", is_flag=True, help="List what would be deleted, but delete nothing.")
@filters
def delete(runs: tuple[str, ...], older_than: float | None, keep: int | None, dry_run: bool, **own: Any) -> None:
    """Delete runs and their rows. Cached replies are kept.

    If you give both --older-than and --keep, only the runs that meet both conditions are deleted.
    """
    given = _with_outer_flags(own)
    is_by_age = older_than is not None or keep is not None
    is_filtered = bool(given["name"] or given["tag"])
    if (runs and (is_by_age or is_filtered)) or not (runs or is_by_age):
        raise EvaldslError("say which runs to delete", "name the runs, or select them with `--older-than` or `--keep`")
    with Database(store_folder(given["store"])) as database:
        history = History(database)
        if runs:
            chosen = list({summary.run: summary for summary in map(history.summary, runs)}.values())
        else:
            older = _all_but_latest(history.all_summaries(given["name"], given["tag"]), keep or 0)
            chosen = [summary for summary in older if _days_old(summary) >= (older_than or 0)]
        needed = history.needed({summary.run for summary in chosen})
    for run, reason in needed.items():
        tell(f"warning: run {run} is not deleted, because {reason}")
    chosen = [summary for summary in chosen if summary.run not in needed]
    ids = [summary.run for summary in chosen]
    if chosen and not dry_run:
        remove_from_store(database.folder, lambda opened: History(opened).delete(ids))
    if given["as_json"]:
        show_json({"deleted": ids, "dry_run": dry_run})
        return
    if chosen:
        _show_list(chosen)
    show([f"{'Would delete' if dry_run else 'Deleted'} {counted(len(chosen), 'run')}."])


def _with_outer_flags(own: dict[str, Any]) -> dict[str, Any]:
    """Add the flags that stand before the subcommand's name."""
    outer = click.get_current_context().parent
    assert outer
    return outer.params | {name: value for name, value in own.items() if value}


def _all_but_latest(summaries: Iterable[Summary], keep: int) -> Iterator[Summary]:
    """Imported runs are counted apart, so that an import never pushes out a run that was made here."""
    counts: Counter[bool] = Counter()
    for summary in summaries:
        counts[summary.is_imported] += 1
        if counts[summary.is_imported] > keep:
            yield summary


def _listed_json(summary: Summary) -> dict[str, Any]:
    fields = summary.model_dump(mode="json")
    if summary.is_imported:
        fields["imported"] = True
    return fields


def _show_list(summaries: list[Summary]) -> None:
    show(run_list_lines([listed_run(summary) for summary in summaries], width()))


def _days_old(summary: Summary) -> float:
    return (time.time() - summary.start_time) / 86_400
