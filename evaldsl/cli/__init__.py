"""The `evaldsl` command: one thin module for each subcommand, imported only when it is the one asked for."""

import gc
import os
import signal
import sys
from importlib import import_module

INTERRUPTED = 130

COMMANDS = {
    "init": "Write a small working spec and dataset.",
    "check": "Find the mistakes in specs, calling nothing.",
    "plan": "Show the steps of a run, and what it would cost.",
    "run": "Run a spec.",
    "runs": "List the stored runs, or delete some.",
    "show": "Show a run and its rows.",
    "compare": "Pair two runs, and list the rows that changed.",
    "report": "Write a run as HTML, Markdown, JUnit, CSV or JSON.",
    "view": "Browse the runs.",
    "label": "Take a person's labels for a random sample.",
    "calibrate": "Measure a judge against people's labels.",
    "test": "Run rubrics' own tests against a judge.",
    "lib": "Manage rubric libraries.",
    "fmt": "Format specs.",
    "lsp": "Serve an editor.",
    "cache": "Inspect or clear the cache.",
    "backends": "List the installed backends.",
}


def main() -> None:
    # Nothing needs tidying yet, and an import may turn a KeyboardInterrupt into some other error.
    if heeded := signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    # What the imports make lasts, and a run makes few cycles, so collecting often only costs time.
    gc.disable()
    from evaldsl.cli.group import cli

    if sys.argv[1:] and sys.argv[1] in COMMANDS:
        import_module(f"evaldsl.cli.{sys.argv[1]}")
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    gc.enable()
    try:
        if heeded:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        cli(prog_name="evaldsl")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # spares the collections at exit
