from pathlib import Path

import click

from evaldsl.cli import flags
from evaldsl.cli.console import show
from evaldsl.core.errors import RunAborted
from evaldsl.records.run import Run
from evaldsl.reports.files import check_writable, write_files
from evaldsl.reports.text import harmless
from evaldsl.store import Database, History, store_folder


@click.command()
@click.argument("wanted", metavar="[RUN]", default="last")
@flags.out
@flags.export
@flags.against
@flags.store
def command(wanted: str, out: tuple[Path, ...], export: str | None, against: str | None, store: Path | None) -> None:
    """Write a run to files, or send it to an OpenTelemetry collector. Each file's extension sets its format.

    RUN is an id, a name, a .jsonl file written by --out, or `last` (the default).
    """
    if not (out or export):
        raise click.UsageError("give `--out FILE` or `--export otlp`")
    for path in out:
        check_writable(path)
    with Database(store_folder(store)) as database:
        history = History(database)
        run = history.find(wanted)
        earlier = None
        if against:
            earlier = history.find(against)
        elif out:
            earlier = history.earlier_of(run.summary)
    write_files(out, _measured_from(earlier, run), earlier)
    show(harmless(f"Wrote {path}") for path in out)
    if export:
        _export(run, store)


def _measured_from(earlier: Run | None, run: Run) -> Run:
    if earlier is None:
        return run
    # These bring in the compiler, which a report of one run has no use for.
    from evaldsl.analysis.stored_runs import compared
    from evaldsl.comparison.pair import RunPair

    return compared(RunPair.of(earlier, run), run)


def _export(run: Run, store: Path | None) -> None:
    """Send a run with the spec's `.env`, so that the rows go where `run` would have sent them."""
    from evaldsl.export.otlp.exporting import Exporter

    delivery = Exporter(run.summary.spec_folder).send(run, ["--store", str(store)] if store else [])
    if delivery.reason:
        raise RunAborted(delivery.message, delivery.hint)
    show([harmless(delivery.message)])
