import os
import shlex
from dataclasses import dataclass
from pathlib import Path

import click

from evaldsl.cli import flags
from evaldsl.cli.console import show
from evaldsl.core.errors import EvaldslError
from evaldsl.reports.text import harmless

STARTER = Path(__file__).with_name("starter")


@dataclass(frozen=True)
class Starter:
    """The files of one folder of `starter/`. They are listed, because installers add `__pycache__` to the folder."""

    spec: str
    other_files: tuple[str, ...]
    key: str | None = None  # the environment variable that the spec needs in order to run


TEMPLATES = {
    "basic": Starter("answers.eval", ("questions.csv",)),
    "rag": Starter("rag.eval", ("app.py", "documents.csv", "questions.csv")),
    "agent": Starter("agent.eval", ("shop.py", "policy.md", "cases.jsonl"), key="OPENAI_API_KEY"),
    "judge": Starter("judge.eval", ("answers.csv",), key="OPENAI_API_KEY"),
}


@click.command()
@click.argument("folder", metavar="[DIR]", type=flags.PATH, default=".")
@click.option(
    "--template",
    "name",
    type=click.Choice(list(TEMPLATES)),
    default="basic",
    help="The job to start from. basic (the default) compares recorded answers and rag evaluates a retriever; "
    "neither needs an API key. agent evaluates an agent with tools and judge measures a judge; both call a model.",
)
def command(folder: Path, name: str) -> None:
    """Write a small working spec and its data into DIR, or into the current folder. No file is overwritten."""
    template = TEMPLATES[name]
    paths = [folder / file for file in (template.spec, *template.other_files)]
    contents = {path: (STARTER / name / path.name).read_bytes() for path in paths}
    if taken := [path for path in paths if os.path.lexists(path)]:
        raise EvaldslError(f"{taken[0]} already exists, so nothing was written", "name a new folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in contents.items():
            path.write_bytes(content)
    except OSError as error:
        raise EvaldslError(f"{folder} cannot be written: {error.strerror}", "name another folder") from error
    needs = "This spec runs without an API key."
    if template.key:
        needs = f"This spec calls a model. Set {template.key} in the environment or in {folder / '.env'}."
    next_command = shlex.join(["evaldsl", "run", str(paths[0])])
    show(map(harmless, [*(f"Wrote {path}" for path in paths), needs, f"Next: {next_command}"]))
