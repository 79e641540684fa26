from pathlib import Path

import click

from evaldsl.cli import flags
from evaldsl.cli.console import show
from evaldsl.reports.files import check_writable, write_files
from evaldsl.reports.pairing import compared, reference_of
from evaldsl.reports.text import harmless
from evaldsl.store import Database, History, store_folder


@click.command()
@click.argument("wanted", metavar="[RUN]", default="last")
@click.option(
    "--out",
    metavar="FILE",
    multiple=True,
    required=True,
    type=flags.PATH,
    help="Write .html, .md, .xml, .csv, .json or .jsonl.",
)
@click.option("--against", metavar="RUN", type=flags.RUN, help="Measure changes from an earlier run, or its .jsonl.")
@flags.store
def command(wanted: str, out: tuple[Path, ...], against: str | None, store: Path | None) -> None:
    """Write a run to files, each in the format that its name ends in.

    RUN is an id, a name, `last` (the default), or a .jsonl that `--out` wrote.
    """
    for path in out:
        check_writable(path)
    folder = store_folder(store)
    with Database(folder) as database:
        history = History(database)
        run = history.find(wanted)
        earlier = history.find(against) if against else reference_of(run, folder)
    write_files(out, compared(earlier, run) if earlier else run, earlier)
    show(harmless(f"Wrote {path}") for path in out)
