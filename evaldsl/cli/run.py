import shlex
import sys
from contextlib import chdir
from dataclasses import dataclass
from decimal import ROUND_DOWN, Context
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import click

from evaldsl.api import exporter_for, perform, write_out
from evaldsl.cli import flags
from evaldsl.cli.console import reserved_stdout, show, show_json, tell, width
from evaldsl.cli.progress import ProgressDisplay
from evaldsl.core.errors import RunAborted, shown_path
from evaldsl.records.run import Run
from evaldsl.records.summary import Summary
from evaldsl.reports.model.report import report_of
from evaldsl.reports.terminal.summary import report_lines
from evaldsl.reports.text import harmless
from evaldsl.runtime.options import Options
from evaldsl.runtime.process.exits import no_silent_exit
from evaldsl.runtime.process.interrupts import run_interruptibly
from evaldsl.runtime.progress import Progress
from evaldsl.store import StoreError, store_folder

if TYPE_CHECKING:
    from evaldsl.export.otlp.exporting import Exporter


@click.command()
@flags.spec
@flags.choices
@flags.offline
@click.option(
    "--resume",
    metavar="[RUN]",
    is_flag=False,
    flag_value="",
    help="Continue an unfinished run, by default the latest.",
)
@flags.budget
@flags.until_decided
@flags.batch
@click.option("--name", metavar="NAME", help="Give this run a name.")
@click.option(
    "--tag",
    metavar="KEY=VALUE",
    multiple=True,
    callback=flags.pairs,
    help="Store a tag with this run. Can be repeated.",
)
@flags.earlier
@click.option(
    "--baseline",
    is_flag=True,
    help="Make a first run, in which a requirement on a change needs nothing to compare with.",
)
@click.option(
    "--strict",
    is_flag=True,
    help="Also exit with 3 if a required figure is new since the earlier run, or a requirement's target was not run.",
)
@click.option("--workers", metavar="N", type=flags.COUNT, help="Make the calls in N local worker processes.")
@click.option("--cluster", metavar="ADDRESS", help="Make the calls on this Dask cluster.")
@flags.verbose
@flags.store
@flags.as_json
@flags.out
@flags.export
def command(**given: Any) -> None:
    """Run a spec and report the results.

    \b
    Exit codes:
        0  the run is complete and every requirement is met
        1  the run is complete, but a requirement is not met
        2  a mistake was found before any call was made
        3  the run is incomplete, or a requirement is not shown
      130  the run was interrupted
    """
    request = RunRequest.of_flags(**given)
    exporter = exporter_for(request.spec, request.export)
    with reserved_stdout() as results:
        try:
            # A target may change the directory.
            with ProgressDisplay(request.verbose) as display, no_silent_exit(), chdir("."):
                run = run_interruptibly(perform(request.spec, request.options, request.out, display))
        except KeyboardInterrupt:
            if display.progress.run:
                tell(request.interruption(display.progress))
            raise
        summary = run.summary
        report = None
        if request.as_json:
            show_json(summary.model_dump(mode="json"), results)
        else:
            report = report_of(summary, display.worst.records(summary))
            show(report_lines(report, width()), results)
        try:
            write_out(run, request.spec, request.options, request.out, report)
        except StoreError as error:
            raise RunAborted(error.message, error.hint) from error

        closing = [f"Wrote {path}" for path in request.out]
        if exporter:
            closing += _export(exporter, run, request.store_flag)
        if summary.stopped and request.as_json:
            closing.append(f"stopped: {summary.stopped}")
        closing += request.next_steps(summary, display.progress)
        show(map(harmless, closing), sys.stderr if request.as_json else results)
    raise SystemExit(summary.exit_code)


@dataclass(frozen=True)
class RunRequest:
    """What the flags of `run` ask for. The pytest plugin takes the same flags."""

    spec: Path
    options: Options
    out: tuple[Path, ...]
    export: str | None
    as_json: bool
    verbose: bool

    @classmethod
    def of_flags(
        cls,
        spec: Path,
        out: tuple[Path, ...],
        export: str | None,
        as_json: bool,
        verbose: bool,
        resume: str | None,
        **given: Any,
    ) -> Self:
        return cls(spec, Options(resume=_run_to_resume(resume), **given), out, export, as_json, verbose)

    @property
    def store_flag(self) -> list[str]:
        """`--store` and its value, unless a command in this folder finds the same store by itself."""
        used = store_folder(self.options.store, self.spec)
        if used.resolve() == store_folder(None).resolve():
            return []
        return ["--store", shown_path(used)]

    def interruption(self, progress: Progress) -> str:
        again = self._resume_command(progress)
        return f"Interrupted. Finished calls are kept. {_how_to_continue(progress)}\n  {again}"

    def next_steps(self, summary: Summary, progress: Progress) -> list[str]:
        """Say how to continue a run that stopped, and how to see its rows."""
        lines = []
        if summary.stopped:
            again = "fix the problem and run again"
            if summary.resumable:
                again = self._resume_command(progress)
            lines.append(f"{_how_to_continue(progress)} {again}")
        show_command = ["evaldsl", "show", summary.run, *self.store_flag]
        if summary.has_unscored_rows:
            show_command.append("--unscored")
        return [*lines, f"To see its rows: {shlex.join(show_command)}"]

    def _resume_command(self, progress: Progress) -> str:
        """Write the command that resumes a run, with the flags that a resumed run does not take over."""
        kept = {name: getattr(self.options, name) for name in ("store", "budget", "concurrency", "workers", "cluster")}
        if progress.budget != self.options.budget:
            kept["budget"] = "DOLLARS" if progress.budget is None else _rounded_down(progress.budget)
        words = ["evaldsl", "run", str(self.spec), "--resume", progress.run]
        for name, value in kept.items():
            if value is not None:
                words += [f"--{name}", str(value)]
        for path in self.out:
            words += ["--out", str(path)]
        if self.export:
            words += ["--export", self.export]
        return shlex.join(words)


def _run_to_resume(flag: str | None) -> str | bool:
    """Read `--resume`. Without a value, it gives True, which stands for the latest run."""
    if flag is None:
        return False
    if flag == "":
        return True
    return flag


def _export(exporter: "Exporter", run: Run, store: list[str]) -> list[str]:
    """Send a run, and return the closing line if all was sent.

    A failure is only a warning: the run is stored, and its exit code stands.
    """
    try:
        delivery = exporter.send(run, store, hurried=True)
    except KeyboardInterrupt:
        tell(f"Interrupted. The run is kept. To send its rows: {exporter.command(run, store)}")
        raise
    if delivery.reason:
        tell(f"warning: {delivery.message}\n  help: {delivery.hint}")
        return []
    return [delivery.message]


def _how_to_continue(progress: Progress) -> str:
    count = len(progress.batches)
    if count == 0:
        return "To continue:"
    if count == 1:
        return "A batch is still running at the provider and will be billed. To collect it and continue:"
    return f"{count} batches are still running at the provider and will be billed. To collect them and continue:"


def _rounded_down(dollars: float) -> str:
    return f"{Context(4, ROUND_DOWN).create_decimal(repr(dollars)):f}"
