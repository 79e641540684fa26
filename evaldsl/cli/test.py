import asyncio
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from evaldsl.cli import flags
from evaldsl.cli.console import reserved_stdout, show, show_json, tell, width
from evaldsl.cli.progress import ProgressDisplay
from evaldsl.compiler.catalogue import Catalogue, model_of, of_file, of_reference
from evaldsl.compiler.spec import Model, Overrides
from evaldsl.core.environment import exported, load_environment
from evaldsl.core.errors import EvaldslError, listing, suggest
from evaldsl.libraries.library import STD
from evaldsl.libraries.project import Project, project_folder
from evaldsl.reports.files import check_writable, write_text
from evaldsl.reports.terminal.rubric_tests import RubricTestReport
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
    help="The judge: a model id, the name of a declared model, or NAME=ID. Repeat it to compare judges.",
)
@click.option("--backend", metavar="NAME", help="Use this backend for every judge.")
@click.option(
    "--concurrency", metavar="N", type=flags.COUNT, help="The maximum number of concurrent calls for each judge."
)
@click.option(
    "--min-pass",
    metavar="RATE",
    type=float,
    default=1.0,
    show_default=True,
    help="The share of each rubric's tests that each judge must pass, from 0 to 1.",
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
    catalogues = list({it.name: it for path in paths or [Path()] for it in _catalogues(path, overrides)}.values())
    tests = _tests(catalogues, given, overrides)
    # The keys and the store are the user's, never those that lie beside a library.
    beside = next((it.module.path for it in catalogues if not it.module.library), Path.cwd() / "spec.eval")
    environment = load_environment(beside.parent)
    with reserved_stdout() as results:
        with Database(store_folder(store, beside), create=True) as database:
            tried = asyncio.run(_shown(tests, environment, database, verbose))
        untested = [rubric.name for it in catalogues for rubric in it.rubrics if not rubric.tests]
        report = RubricTestReport(tried, min_pass, untested)
        if as_json:
            show_json(report.as_json(), results)
        else:
            show(report.lines(width()), results)
    if out:
        write_text(out, [report.as_junit()])
        tell(f"Wrote {out}")
    sys.exit(report.exit_code)


def _catalogues(path: Path, overrides: Overrides) -> list[Catalogue]:
    if not (path.exists() or path.is_absolute()):
        project = Project.at(project_folder(Path.cwd()))
        if path.parts[0] in (STD.name, *project.needs):
            return list(of_reference(path.as_posix(), project))
    return [of_file(file, overrides) for file in flags.spec_files([path])]


def _tests(catalogues: Sequence[Catalogue], given: Sequence[str], overrides: Overrides) -> list[RubricTest]:
    tested = [(it, rubric) for it in catalogues for rubric in it.rubrics if rubric.tests]
    if not tested:
        raise EvaldslError("no rubric with tests was found", 'add `tests: [{ answer: "…", verdict: "yes" }]` to one')
    declared = {model.name: it for it in reversed(catalogues) for model in it.module.of_kind("model")}
    if not given and len(declared) != 1:
        choice = f", or name {listing(declared, 'or')}" if declared else ""
        raise EvaldslError("no judge was given", f"add `--model ID`, such as `--model openai/gpt-6-sol`{choice}")
    models: dict[tuple[str, str], Model] = {}
    tests = []
    for judge in dict.fromkeys(given or declared):
        name, sign, id_ = judge.partition("=")
        if not name or (sign and not id_):
            raise EvaldslError(
                f"`--model {judge}` does not name a model", "give an id, a declared model's name, or NAME=ID"
            )
        suffix = next((end for end in (".id", ".provider") if sign and name.endswith(end)), "")
        name = name.removesuffix(suffix)
        if suffix and name not in declared:
            raise EvaldslError(f"no file declares a model `{name}`", suggest(name, declared, "models"))
        for catalogue, rubric in tested:
            owner = catalogue if name in (it.name for it in catalogue.module.of_kind("model")) else declared.get(name)
            if (key := (judge, owner.name if owner else "")) not in models:
                models[key] = (
                    owner.model(name, id_, suffix) if owner else replace(model_of(id_ or name, overrides), name=name)
                )
            tests += [
                RubricTest(catalogue.name, rubric, n, judge, models[key]) for n in range(1, len(rubric.tests) + 1)
            ]
    return tests


async def _shown(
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
