import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import click

from evaldsl.cli import flags
from evaldsl.cli.console import show, tell
from evaldsl.reports.html.server import Viewer
from evaldsl.store import Database, store_folder


@click.command()
@click.option("--port", metavar="N", type=click.IntRange(0, 65535), default=0, help="By default, any free port.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@flags.store
def command(port: int, no_browser: bool, store: Path | None) -> None:
    """Browse the runs: each one's report, each metric over time, and any two compared.

    The pages are served to this machine alone, until Ctrl+C.
    """
    folder = store_folder(store)
    with Database(folder), Viewer(folder, port) as viewer, suppress(KeyboardInterrupt):
        show([viewer.url])
        tell(f"Serving the runs in {folder}. Press Ctrl+C to stop.")
        if not no_browser:  # opening one can block until it is closed
            threading.Thread(target=webbrowser.open, args=(viewer.url,), daemon=True).start()
        viewer.serve_forever()
