"""Writes the commands and flags into the manual, from the commands' own definitions: `make reference`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from evaldsl.cli.group import cli

START = "<!-- `make reference` writes this. -->"
END = "<!-- End -->"

# The page that explains each command, relative to docs/reference/.
_PAGES = {
    "import": "../guides/promptfoo.md",
    **dict.fromkeys(("plan", "run", "cache", "backends"), "running.md"),
    **dict.fromkeys(("runs", "show", "compare", "report", "view"), "results.md"),
    **dict.fromkeys(("audit", "label", "calibrate", "tune"), "trust.md"),
    **dict.fromkeys(("test", "lib"), "libraries.md"),
    **dict.fromkeys(("fmt", "lsp"), "language.md#formatting-and-editors"),
}


def with_commands(page: str) -> str:
    """Return the page with the commands and flags between its two marks. The text around them is kept."""
    before = page[: page.index(START)]
    after = page[page.index(END) :]
    commands = dict(_commands(cli))
    flags = _flags_by_commands(commands)
    lines = [START, "", "## Commands", ""]
    for name, command in commands.items():
        lines.append(_command_entry(name, command))
        lines += [f"  {entry}" for entry in flags.pop((name,), [])]
    lines += ["", "## Shared flags"]
    for names in sorted(flags, key=len, reverse=True):
        lines += ["", f"**{', '.join(names)}**", "", *flags[names]]
    return before + "\n".join(lines) + "\n\n" + after


def _commands(group: click.Group, prefix: str = "") -> Iterator[tuple[str, click.Command]]:
    """Yield each command that can be run, with its full name, such as `lib add`."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if command is None or command.hidden:
            continue
        if not isinstance(command, click.Group) or command.invoke_without_command:
            yield prefix + name, command
        if isinstance(command, click.Group):
            yield from _commands(command, f"{prefix}{name} ")


def _flags_by_commands(commands: dict[str, click.Command]) -> dict[tuple[str, ...], list[str]]:
    """Group the flags' entries by the commands that have them. Flags with the same entry are one flag."""
    users: dict[str, list[str]] = {}
    for name, command in commands.items():
        for parameter in command.params:
            if isinstance(parameter, click.Option) and not parameter.hidden:
                users.setdefault(_flag_entry(parameter, command), []).append(name)
    groups: dict[tuple[str, ...], list[str]] = {}
    for entry, names in users.items():
        groups.setdefault(tuple(names), []).append(entry)
    return groups


def _command_entry(name: str, command: click.Command) -> str:
    words = [name]
    for parameter in command.params:
        words += parameter.get_usage_pieces(click.Context(command))
    usage = f"**`{' '.join(words)}`**"
    page = _PAGES.get(name.split()[0])
    if page:
        usage = f"[{usage}]({page})"
    return f"- {usage}: {command.get_short_help_str(limit=200)}"


def _flag_entry(option: click.Option, command: click.Command) -> str:
    spelling = option.opts[0]
    if not option.is_flag:
        spelling += f" {option.make_metavar(click.Context(command))}"
    label = f"`{spelling}`"
    if option.multiple:
        label += "…"
    if option.show_default:
        label += f" (default `{option.default}`)"
    effect = (option.help or "").removesuffix(" Can be repeated.")
    return f"- {label}: {effect}"


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_commands(path.read_text(encoding="utf-8")), encoding="utf-8")
