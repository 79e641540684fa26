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
    found: dict[str, str] = {}  # a file that several use is reported once
    for file in files:
        try:
            found |= {str(diagnostic): diagnostic.severity for diagnostic in check_spec(file, Overrides(set))}
        except EvaldslError as error:
            found[f"error: {error}"] = "error"
    for text in found:
        tell(text + "\n")
    errors, warnings = (list(found.values()).count(severity) for severity in ("error", "warning"))
    counts = (counted(errors, "error") if errors else "no errors") + f", {counted(warnings, 'warning')}" * bool(
        warnings
    )
    if errors:
        tell(f"Checked {counted(len(files), 'file')}: {counts}.")
        raise SystemExit(2)
    show([f"Checked {counted(len(files), 'file')}: {counts}."])
