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
    then: str | None = None  # a command to run in the folder after the spec


TEMPLATES = {
    "basic": Starter("answers.eval", ("questions.csv",)),
    "rag": Starter("rag.eval", ("app.py", "documents.csv", "questions.csv")),
    "agent": Starter("agent.eval", ("shop.py", "policy.md", "cases.jsonl"), key="OPENAI_API_KEY"),
    "judge": Starter("judge.eval", ("answers.csv",), key="OPENAI_API_KEY"),
    "questions": Starter(
        "questions.eval",
        ("docs/borrowing.md", "docs/services.md", "docs/visiting.md"),
        key="OPENAI_API_KEY",
        then="evaldsl show --out questions.jsonl --keep question --keep answer",
    ),
}


@click.command()
@click.argument("folder", metavar="[DIR]", type=flags.PATH, default=".")
@click.option(
    "--template",
    "name",
    type=click.Choice(list(TEMPLATES)),
    default="basic",
    help="The job to start from. basic (the default) and rag need no API key. agent, judge and questions, which "
    "drafts a test set from documents, call a model.",
)
def command(folder: Path, name: str) -> None:
    """Write a small working spec and its data into DIR, or into the current folder. No file is overwritten."""
    template = TEMPLATES[name]
    contents = {folder / file: (STARTER / name / file).read_bytes() for file in (template.spec, *template.other_files)}
    paths = list(contents)
    if taken := [path for path in paths if os.path.lexists(path)]:
        raise EvaldslError(f"{taken[0]} already exists, so nothing was written", "name a new folder")
    try:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise EvaldslError(f"{folder} cannot be written: {error.strerror}", "name another folder") from error
    needs = "This spec runs without an API key."
    if template.key:
        needs = f"This spec calls a model. Set {template.key} in the environment or in {folder / '.env'}."
    next_command = shlex.join(["evaldsl", "run", str(paths[0])])
    lines = [*(f"Wrote {path}" for path in paths), needs, f"Next: {next_command}"]
    if template.then:
        lines.append(f"Then, in that folder: {template.then}")
    show(map(harmless, lines))
