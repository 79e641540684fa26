"""Arguments and flags that several commands share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from evaldsl.cli.console import tell
from evaldsl.core.errors import EvaldslError, listing
from evaldsl.core.vendored import VENDOR_FOLDER, vendor_folder_of

C = TypeVar("C", bound=Callable[..., Any])

_SKIPPED_FOLDERS = {"node_modules", "__pycache__", "site-packages", VENDOR_FOLDER}


def pairs(_: click.Context, parameter: click.Parameter, given: Iterable[str]) -> dict[str, str]:
    """Reads the values of a repeated flag, each written as NAME=VALUE."""
    values = {}
    for text in given:
        name, sign, value = text.partition("=")
        if not (name and sign):
            raise click.BadParameter(f"`{name}{sign}` is not {parameter.metavar}")
        values[name.strip()] = value
    return values


def check_labels(files: Sequence[Path], columns: Sequence[str], renamed: Mapping[str, str]) -> None:
    """A missing file would read as empty. One that is named twice could pass for two raters who always agree."""
    if columns and files:
        message = "`--column` and `--labels` cannot be used together, because both say where the labels are"
        raise EvaldslError(message, "keep one of them")
    if renamed and not columns:
        raise EvaldslError("`--map` translates the values of a column, so it needs `--column`", "add `--column NAME`")
    for path in files:
        if not path.exists():
            raise EvaldslError(f"there is no labels file {path}", "check the path that `--labels` gives")
    if len({path.resolve() for path in files}) < len(files):
        raise EvaldslError("`--labels` names one file twice", "give each file once")


def together(*decorators: Callable[[C], C]) -> Callable[[C], C]:
    def decorate(command: C) -> C:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def spec_in(path: Path) -> Path:
    """The spec at a path, which may be a folder that holds just one."""
    if not path.is_dir():
        return path
    found = sorted(file for file in path.glob("*.eval") if file.is_file())
    if not found:
        raise EvaldslError(f"{path} is a folder with no .eval files", "`evaldsl init` creates one")
    if len(found) > 1:
        hint = f"name one: {listing(map(str, found), 'or')}"
        raise EvaldslError(f"{path} is a folder with {len(found)} .eval files", hint)
    return found[0]


def spec_files(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the specs in the folders named. A binary `.eval` file in a folder is another tool's."""
    files: list[Path] = []
    has_copies = False
    for path in paths:
        if vendor_folder_of(path):  # a commit hook names every file that changed
            tell(f"Skipped {path}, which `evaldsl lib vendor` wrote.")
            has_copies = True
        elif path.is_dir():
            files += [file for file in _specs_under(path) if not _is_binary(file)]
        else:
            files.append(path)
    if not (files or has_copies):
        raise EvaldslError("no .eval file was found", "`evaldsl init` creates one")
    return list(dict.fromkeys(files))


def _is_binary(path: Path) -> bool:
    from evaldsl.core.decoding import BinaryFile, read_text

    try:
        read_text(path)
    except BinaryFile:
        return True
    except EvaldslError:
        pass  # whoever reads it next reports that
    return False


def _specs_under(folder: Path) -> list[Path]:
    """The `.eval` files in a folder, then those in its subfolders."""
    here = []
    below = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in _SKIPPED_FOLDERS:
            continue
        if path.is_dir() and not path.is_symlink():
            below += _specs_under(path)
        elif path.suffix == ".eval" and path.is_file():
            here.append(path)
    return here + below


def _spec_argument(_context: click.Context, _parameter: click.Parameter, path: Path | None) -> Path | None:
    return spec_in(path) if path else None


COUNT = click.IntRange(min=1)
PATH = click.Path(path_type=Path)
RUN = click.Path(readable=False)  # it may be a file, so a shell completes paths

spec = click.argument("spec", type=PATH, callback=_spec_argument)
store = click.option(
    "--store", metavar="DIR", type=PATH, help="The folder that contains the cache and the stored runs."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
constants = click.option(
    "--set",
    metavar="NAME=VALUE",
    multiple=True,
    callback=pairs,
    help="Override a constant of the spec. Can be repeated.",
)
evals = click.option("--eval", metavar="NAME", multiple=True, help="Use only this eval. Can be repeated.")
backend = click.option("--backend", metavar="NAME", help="Use this backend for every model.")
concurrency = click.option(
    "--concurrency", metavar="N", type=COUNT, help="The maximum number of concurrent calls for each model or target."
)

# What to run, and with what.
choices: Callable[[Any], Any] = together(
    evals,
    click.option(
        "--target",
        metavar="NAME",
        multiple=True,
        help="Use only this target, plus its baseline if it needs one. Can be repeated.",
    ),
    click.option("--limit", metavar="N", type=COUNT, help="Use only the first N rows, or an earlier run's first N."),
    click.option("--sample", metavar="N", type=COUNT, help="Use a random sample of N rows."),
    click.option("--seed", metavar="N", type=int, default=0, help="The seed for a random choice of rows."),
    constants,
    click.option(
        "--model",
        metavar="NAME=ID",
        multiple=True,
        callback=pairs,
        help=(
            "Replace the model NAME with the model ID. NAME.id=ID changes only its id. NAME.provider=ID drops its "
            "base_url and calls ID's own provider."
        ),
    ),
    backend,
    concurrency,
    click.option("--no-cache", is_flag=True, help="Do not read or write the cache."),
)

# The earlier runs that a run reads.
against = click.option(
    "--against", metavar="RUN", type=RUN, help="Compare with an earlier run: an id, a name or a .jsonl file."
)
earlier: Callable[[Any], Any] = together(
    against,
    click.option(
        "--outputs-from",
        metavar="RUN",
        type=RUN,
        help="Score the stored outputs of an earlier run instead of calling the targets.",
    ),
)

# Which outputs of a run people label.
labelled: Callable[[Any], Any] = together(
    click.option("--score", metavar="NAME", multiple=True, help="Use only this score."),
    evals,
    click.option("--target", metavar="NAME", multiple=True, help="Use only this target's outputs."),
)

# Where people's labels are.
labels: Callable[[Any], Any] = together(
    click.option(
        "--labels",
        metavar="FILE",
        type=PATH,
        multiple=True,
        help="Read the labels from this file, not the eval's. Can be repeated.",
    ),
    click.option(
        "--column",
        "columns",
        metavar="NAME",
        multiple=True,
        help="Read a rater's labels from this column. Repeat it for each rater.",
    ),
    click.option(
        "--map",
        "renamed",
        metavar="TEXT=LABEL",
        multiple=True,
        callback=pairs,
        help="Read TEXT in those columns as LABEL. Can be repeated.",
    ),
)

audit_columns: Callable[[Any], Any] = together(
    click.option("--input", metavar="COLUMN", help="The column that the audit's probe `echo` repeats."),
    click.option("--answer", metavar="COLUMN", help="In an eval without targets, the column that holds the answer."),
)

real_answers = click.option(
    "--outputs-from",
    metavar="RUN",
    type=RUN,
    help="Take the outputs from this run. By default, they are the recorded ones or those of the last run.",
)
budget = click.option("--budget", metavar="DOLLARS", type=float, help="The maximum amount to spend.")
offline = click.option("--offline", is_flag=True, help="Use only cached results, and make no new calls.")
batch = click.option("--batch", is_flag=True, help="Call models through their batch APIs, at half price.")
until_decided = click.option(
    "--until-decided",
    is_flag=True,
    help="Run the rows in random order until the result is statistically clear.",
)
out = click.option(
    "--out",
    metavar="FILE",
    multiple=True,
    type=PATH,
    help="Write the run to a .html, .md, .xml (JUnit), .csv, .json or .jsonl file.",
)
export = click.option("--export", type=click.Choice(["otlp"]), help="Send the rows to an OpenTelemetry collector.")
verbose = click.option("--verbose", is_flag=True, help="Log each call, retry and wait.")
