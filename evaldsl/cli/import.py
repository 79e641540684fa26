import shlex
from pathlib import Path

import click

from evaldsl.cli import flags
from evaldsl.cli.console import show
from evaldsl.core.errors import counted
from evaldsl.promptfoo import import_config
from evaldsl.reports.text import harmless

INCOMPLETE = 3


@click.command()
@click.argument("config", type=flags.PATH)
@click.option("--out", metavar="DIR", type=flags.PATH, required=True, help="The folder for the spec and its data.")
def command(config: Path, out: Path) -> None:
    """Convert a promptfoo config into a spec and its data. This runs none of the config's code and overwrites no files.

    Exits with 0 if everything was converted. Otherwise it lists what was not converted and exits with 3.
    """
    imported = import_config(config, out)
    spec = shlex.quote(str(imported.paths[0]))
    lines = [f"Wrote {path}" for path in imported.paths] + [f"note: {note}" for note in imported.notes]
    size = counted(imported.rows, "row")
    if imported.targets:
        size += f", {counted(len(imported.targets), 'target')}"
    if not imported.omissions:
        show(map(harmless, [*lines, f"Everything was carried over: {size}.", f"Next: evaldsl plan {spec}"]))
        return
    lines += ["", "Not carried over:"]
    for omission in imported.omissions:
        lines.append(f"  {omission.place}: {omission.message}")
        if omission.remedy:
            lines.append(f"    help: {omission.remedy}")
    lines += ["", f"Incomplete: {size}, and {counted(len(imported.omissions), 'thing')} not carried over."]
    lines.append(f"They are listed at the top of {spec}, and no run passes until that list is empty.")
    show(map(harmless, lines))
    raise SystemExit(INCOMPLETE)
