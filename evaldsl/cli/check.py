from collections import Counter
from pathlib import Path

import click

from evaldsl.cli import flags
from evaldsl.cli.console import show, tell
from evaldsl.compiler.plan import check_spec
from evaldsl.compiler.spec import Overrides
from evaldsl.core.errors import EvaldslError, counted


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, type=flags.PATH)
@flags.constants
def command(paths: tuple[Path, ...], set: dict[str, str]) -> None:
    """Compile specs and check them against their data. This makes no calls and runs none of your code.

    PATH is a file, or a folder to search for .eval files. The default is the current folder.
    """
    files = flags.spec_files(paths or [Path()])
    severities: dict[str, str] = {}  # by each diagnostic's text, so that a file that several use is reported once
    for file in files:
        try:
            severities |= {str(diagnostic): diagnostic.severity for diagnostic in check_spec(file, Overrides(set))}
        except EvaldslError as error:
            severities[f"error: {error}"] = "error"
    for text in severities:
        tell(text + "\n")
    counts = Counter(severities.values())
    outcome = counted(counts["error"], "error") if counts["error"] else "no errors"
    if counts["warning"]:
        outcome += f", {counted(counts['warning'], 'warning')}"
    summary = f"Checked {counted(len(files), 'file')}: {outcome}."
    if counts["error"]:
        tell(summary)
        raise SystemExit(2)
    show([summary])
