import shlex
from pathlib import Path

import click

from evaldsl.cli import flags
from evaldsl.cli.console import show
from evaldsl.errors import EvaldslError
from evaldsl.reports.text import harmless

STARTER = Path(__file__).with_name("starter")


@click.command()
@click.argument("folder", metavar="[DIR]", type=flags.PATH, default=".")
def command(folder: Path) -> None:
    """Write a small spec and its dataset into DIR, or here. It runs as it is, with no key."""
    copies = {folder / source.name: source for source in sorted(STARTER.iterdir())}
    if taken := [path for path in copies if path.exists()]:
        raise EvaldslError(f"{taken[0]} is already there, so nothing was written", "name a new folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, source in copies.items():
            path.write_bytes(source.read_bytes())
    except OSError as error:
        raise EvaldslError(f"{folder} cannot be written: {error.strerror}", "name another folder") from error
    spec = shlex.quote(str(next(path for path in copies if path.suffix == ".eval")))
    show(map(harmless, [*(f"Wrote {path}" for path in copies), f"Next: evaldsl run {spec}"]))
