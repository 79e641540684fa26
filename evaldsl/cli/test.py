import asyncio
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import click

from evaldsl.cli import flags
from evaldsl.cli.console import reserved_stdout, show, show_json, tell, width
from evaldsl.cli.progress import ProgressDisplay
from evaldsl.compiler.catalogue import Catalogue, model_of, of_file, of_reference
from evaldsl.compiler.given_judges import given_judge
from evaldsl.compiler.spec import Model, Overrides
from evaldsl.core.environment import exported, load_environment
from evaldsl.core.errors import EvaldslError, listing, suggest
from evaldsl.data.paths import project_folder
from evaldsl.libraries.library import STD
from evaldsl.libraries.project import Project
from evaldsl.records.summary import EXIT_CODES
from evaldsl.reports.files import check_writable, write_text
from evaldsl.reports.junit import rubric_test_junit
from evaldsl.reports.model.rubric_tests import rubric_test_report
from evaldsl.reports.terminal.rubric_tests import rubric_test_json, rubric_test_lines
from evaldsl.runtime.progress import Progress
from evaldsl.runtime.rubric_tests import RubricTest, TestedRubrics, run_rubric_tests
from evaldsl.store import Database, store_folder


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, type=flags.PATH)
@click.option(
    "--model",
    "given",
    metavar="ID",
    multiple=True,
    help="The judge: a model id, the name of a declared model, NAME=ID, or 'cascade(FIRST, SECOND, sure: 0.9)'. "
    "Repeat it to compare judges.",
)
@flags.backend
@flags.concurrency
@click.option(
    "--min-pass",
    metavar="RATE",
    type=float,
    default=1.0,
    show_default=True,
    help="The share of each rubric's tests that each judge must pass.",
)
@click.option("--out", metavar="FILE.xml", type=flags.PATH, help="Write the results to this JUnit XML file.")
@flags.verbose
@flags.store
@flags.as_json
def command(
    paths: tuple[Path, ...],
    given: tuple[str, ...],
    backend: str | None,
    concurrency: int | None,
    min_pass: float,
    out: Path | None,
    verbose: bool,
    store: Path | None,
    as_json: bool,
) -> None:
    """Run the tests of rubrics against a judge. If you give several judges, each is compared with the first.

    PATH is a file, a folder, or a path in a library, such as std, std/rag or std/rag.groundedness.

    \b
    Exit codes:
      0  every rubric reached the pass rate
      1  a rubric did not reach the pass rate
      2  a mistake was found before any call was made
      3  a test could not be scored
    """
    if not 0 <= min_pass <= 1:
        raise EvaldslError("`--min-pass` must be a share, from 0 to 1", "write 80% as 0.8")
    if out and out.suffix.lower() != ".xml":
        raise EvaldslError("`--out` writes JUnit, so the file's name must end in `.xml`", "for JSON, add `--json`")
    if out:
        check_writable(out)
    overrides = Overrides(backend=backend, concurrency=concurrency)
    catalogues = _all_catalogues(paths or [Path()], overrides)
    tests = _tests(catalogues, given, overrides)
    beside = _users_spec(catalogues)
    environment = load_environment(beside.parent)
    with reserved_stdout() as results:
        with Database(store_folder(store, beside), create=True) as database:
            tested = asyncio.run(_run_with_progress(tests, environment, database, verbose))
        untested = [rubric.name for catalogue in catalogues for rubric in catalogue.rubrics if not rubric.tests]
        report = rubric_test_report(tested, min_pass, untested)
        if as_json:
            show_json(rubric_test_json(report), results)
        else:
            show(rubric_test_lines(report, width()), results)
    if out:
        write_text(out, [rubric_test_junit(report)])
        tell(f"Wrote {out}")
    sys.exit(EXIT_CODES[report.status])


def _all_catalogues(paths: Sequence[Path], overrides: Overrides) -> list[Catalogue]:
    by_name = {}
    for path in paths:
        for catalogue in _catalogues(path, overrides):
            by_name[catalogue.name] = catalogue
    return list(by_name.values())


def _catalogues(path: Path, overrides: Overrides) -> list[Catalogue]:
    if not (path.exists() or path.is_absolute()):
        project = Project.at(project_folder(Path.cwd()))
        if path.parts[0] in (STD.name, *project.needs):
            return list(of_reference(path.as_posix(), project))
    return [of_file(file, overrides) for file in flags.spec_files([path])]


def _users_spec(catalogues: Sequence[Catalogue]) -> Path:
    """Find the file beside which the keys and the store lie. They are the user's, never those of a library."""
    for catalogue in catalogues:
        if not catalogue.module.library:
            return catalogue.module.path
    return Path.cwd() / "spec.eval"


def _tests(catalogues: Sequence[Catalogue], given: Sequence[str], overrides: Overrides) -> list[RubricTest]:
    tested = [(catalogue, rubric) for catalogue in catalogues for rubric in catalogue.rubrics if rubric.tests]
    if not tested:
        raise EvaldslError("no rubric with tests was found", 'add `tests: [{ answer: "…", verdict: "yes" }]` to one')
    declared = {name: catalogue for catalogue in reversed(catalogues) for name in _model_names(catalogue)}
    if not given and len(declared) != 1:
        hint = "add `--model ID`, such as `--model openai/gpt-6-sol`"
        if declared:
            hint += f", or name {listing(declared, 'or')}"
        raise EvaldslError("no judge was given", hint)

    @cache
    def model_for(owner: str | None, name: str, model_id: str, suffix: str) -> Model:
        if owner is None:
            return replace(model_of({"id": model_id or name}, overrides), name=name)
        return next(catalogue for catalogue in catalogues if catalogue.name == owner).model(name, model_id, suffix)

    def model_seen_from(catalogue: Catalogue, written: str) -> Model:
        name, model_id, suffix = _parsed_judge(written, declared)
        owner = catalogue if name in _model_names(catalogue) else declared.get(name)
        return model_for(owner.name if owner else None, name, model_id, suffix)

    tests = []
    for written in dict.fromkeys(given or declared):
        for catalogue, rubric in tested:
            judge = given_judge(written, partial(model_seen_from, catalogue))
            for number in range(1, len(rubric.tests) + 1):
                tests.append(RubricTest(catalogue.name, rubric, number, written, judge))
    return tests


def _model_names(catalogue: Catalogue) -> list[str]:
    return [model.name for model in catalogue.module.of_kind("model")]


def _parsed_judge(judge: str, declared: Mapping[str, Catalogue]) -> tuple[str, str, str]:
    """Split a `--model` into its name, its id, and the `.id` or `.provider` that the name may end in."""
    name, sign, model_id = judge.partition("=")
    if not name or (sign and not model_id):
        hint = "give an id, a declared model's name, or NAME=ID"
        raise EvaldslError(f"`--model {judge}` does not name a model", hint)
    for suffix in (".id", ".provider"):
        if sign and name.endswith(suffix):
            name = name.removesuffix(suffix)
            if name not in declared:
                raise EvaldslError(f"no file declares a model `{name}`", suggest(name, declared, "models"))
            return name, model_id, suffix
    return name, model_id, ""


async def _run_with_progress(
    tests: Sequence[RubricTest], environment: dict[str, str], database: Database, verbose: bool
) -> TestedRubrics:
    progress = Progress(total=len(tests))
    async with exported(environment):
        running = asyncio.create_task(run_rubric_tests(tests, environment, database, progress))
        with ProgressDisplay(verbose) as display:
            while not running.done():
                display.advanced(progress)
                await asyncio.wait([running], timeout=0.1)
    return running.result()
