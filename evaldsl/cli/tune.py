from contextlib import chdir
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from evaldsl.cli import flags
from evaldsl.cli.console import reserved_stdout, show, show_json, tell, width
from evaldsl.cli.progress import ProgressDisplay
from evaldsl.core.decoding import read_text
from evaldsl.core.errors import EvaldslError
from evaldsl.core.saving import check_not_read_only, rewrite_text
from evaldsl.reports.model.tuning import tuning_report
from evaldsl.reports.terminal.tuning import tuning_lines
from evaldsl.runtime.options import Options
from evaldsl.runtime.process.exits import no_silent_exit
from evaldsl.runtime.process.interrupts import run_interruptibly
from evaldsl.tuning.request import ROUNDS, TuningRequest
from evaldsl.tuning.run import Tuned, tune_spec


@click.command()
@flags.spec
@click.option("--score", metavar="NAME", help="The score to improve.")
@click.option("--judge", "judges", metavar="MODEL", multiple=True, help="Try this model as the judge. Can be repeated.")
@click.option("--rubric", "rubrics", metavar="NAME", multiple=True, help="Try this rubric. Can be repeated.")
@click.option(
    "--writer",
    metavar="MODEL",
    help="Let this model rewrite the rubric's criteria or, with --target, that target's system prompt.",
)
@click.option("--rounds", metavar="N", type=flags.COUNT, default=ROUNDS, show_default=True, help="Try N rewrites.")
@click.option("--cascade", metavar="MODEL", help="Ask this cheaper model first, and find how sure it must be.")
@click.option("--write", is_flag=True, help="Apply a clear gain to the spec.")
@flags.labels
@flags.real_answers
@flags.audit_columns
@flags.choices
@flags.budget
@flags.offline
@flags.verbose
@flags.store
@flags.as_json
def command(spec: Path, write: bool, verbose: bool, as_json: bool, **given: Any) -> None:
    """Try other judges, rubrics or prompts, and say whether the best one is really better.

    The rows are split in two. Candidates are tried on one half, and the winner is measured against the present spec on
    the other. A judge is measured against human labels, except that --cascade needs none.

    \b
    Exit codes:
      0  it finished, with or without a gain
      2  a mistake was found before any call was made
      3  it is incomplete, as when the budget is spent
    """
    request = TuningRequest(**{field.name: given.pop(field.name) for field in fields(TuningRequest)})
    flags.check_labels(request.labels, request.columns, request.renamed)
    options = Options(**given)
    if write and (options.model or options.set):
        message = (
            "`--write` cannot be combined with `--model` or `--set`, because the spec would not be what was measured"
        )
        raise EvaldslError(message, "put those values in the spec first")
    if write and spec.exists():
        check_not_read_only(spec)
    with reserved_stdout() as results:
        try:
            # A function may change the directory.
            with ProgressDisplay(verbose) as display, no_silent_exit(), chdir("."):
                tuned = run_interruptibly(tune_spec(spec, options, request, display))
        except KeyboardInterrupt:
            tell("Interrupted, and the spec is unchanged. The same command will not pay again for cached replies.")
            raise
        try:
            if write and tuned.result.diff:
                _apply(tuned, spec)
        finally:  # the result is shown even if it cannot be saved
            if as_json:
                show_json(tuned.result.model_dump(mode="json"), results)
            else:
                show(tuning_lines(tuning_report(tuned.result), width()), results)
    raise SystemExit(tuned.result.exit_code)


def _apply(tuned: Tuned, spec: Path) -> None:
    if read_text(spec) != tuned.before:
        message = f"{spec} was edited while it was being tuned, so it was not changed"
        raise EvaldslError(message, "run the same command again, which reads the replies from the cache")
    rewrite_text(spec, tuned.after)
    tuned.result.written = True
