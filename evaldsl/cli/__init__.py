"""The `evaldsl` command: one thin module for each subcommand, imported only when it is the one asked for."""

import gc
import sys
from importlib import import_module
from typing import Any

import click

from evaldsl.cli.console import show_error
from evaldsl.errors import EvaldslError, suggest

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


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            command: click.Command = import_module(f"evaldsl.cli.{cmd_name}").command
            command.name, command.short_help = cmd_name, COMMANDS[cmd_name]
            return command
        if ctx.resilient_parsing:
            return None
        hint = (
            f"did you mean `evaldsl run {cmd_name}`?"
            if cmd_name.endswith(".eval")
            else suggest(cmd_name, COMMANDS, "commands")
        )
        raise click.UsageError(f"there is no command `{cmd_name}`; {hint}", ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EvaldslError as error:
            show_error(error)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group("evaldsl", Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="evaldsl")
def cli() -> None:
    """Evaluate LLM applications: is it better, by how much, and can the judge be trusted?"""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    # What the imports make lasts, and a run makes few cycles, so collecting often only costs time.
    gc.disable()
    if sys.argv[1:] and sys.argv[1] in COMMANDS:
        import_module(f"evaldsl.cli.{sys.argv[1]}")
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    gc.enable()
    try:
        cli(prog_name="evaldsl")
    finally:
        gc.freeze()  # spares the collections at exit
