"""The group of subcommands, which turns an error into its message and its exit code."""

from importlib import import_module
from typing import Any

import click

from evaldsl.cli import COMMANDS, INTERRUPTED
from evaldsl.cli.console import show_error
from evaldsl.core.errors import EvaldslError, suggest


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            command: click.Command = import_module(f"evaldsl.cli.{cmd_name}").command
            command.name = cmd_name
            command.short_help = COMMANDS[cmd_name]
            return command
        if ctx.resilient_parsing:
            return None
        hint = suggest(cmd_name, COMMANDS, "commands")
        if cmd_name.endswith(".eval"):
            hint = f"did you mean `evaldsl run {cmd_name}`?"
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
            ctx.exit(INTERRUPTED)


@click.group("evaldsl", Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="evaldsl")
def cli() -> None:
    """Evaluate LLM applications: is it better, by how much, and can the judge be trusted?"""
