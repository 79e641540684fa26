import json
from contextlib import chdir
from pathlib import Path
from typing import Any

import click

from evaldsl.api import check_not_read, resolved_paths
from evaldsl.audit.results import Audit
from evaldsl.audit.run import AuditColumns, AuditWatcher, audit_spec
from evaldsl.cli import flags
from evaldsl.cli.console import reserved_stdout, show, show_json, tell, width
from evaldsl.cli.progress import ProgressDisplay
from evaldsl.compiler.plan import Plan
from evaldsl.core.errors import EvaldslError
from evaldsl.reports.files import check_writable, write_text
from evaldsl.reports.markdown import audit_markdown
from evaldsl.reports.model.audit import audit_report
from evaldsl.reports.terminal.audit import audit_lines
from evaldsl.reports.terminal.plan import total_in_words
from evaldsl.runtime.options import Options
from evaldsl.runtime.process.exits import no_silent_exit
from evaldsl.runtime.process.interrupts import run_interruptibly
from evaldsl.runtime.transports.dry_run import RunEstimate


class _AuditDisplay(ProgressDisplay, AuditWatcher):
    def __init__(self, verbose: bool, out: tuple[Path, ...]) -> None:
        super().__init__(verbose)
        self._out_files = resolved_paths(out)

    def planned(self, plan: Plan) -> None:
        check_not_read(self._out_files, plan)
        super().planned(plan)

    def estimated(self, estimate: RunEstimate) -> None:
        tell(f"About {total_in_words(estimate)}")


@click.command()
@flags.spec
@flags.audit_columns
@flags.choices
@flags.real_answers
@flags.budget
@flags.offline
@click.option("--out", metavar="FILE", multiple=True, type=flags.PATH, help="Write the audit to a .md or .json file.")
@flags.verbose
@flags.store
@flags.as_json
def command(
    spec: Path,
    input: str | None,
    answer: str | None,
    out: tuple[Path, ...],
    verbose: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Score answers that cannot be right, to find out whether an eval lets them pass.

    It needs no labels, and calls no target. An eval with a judge is audited on a sample, with at most 300 calls of
    each rubric, unless you give --sample.

    \b
    Exit codes:
      0  no weakness was found
      1  an eval has a weakness
      2  a mistake was found before any call was made
      3  the audit is incomplete
    """
    options = Options(**given)
    for path in out:
        if path.suffix.lower() not in (".md", ".json"):
            raise EvaldslError(f"an audit cannot be written to {path}", "use the extension `.md` or `.json`")
        check_writable(path)
    with reserved_stdout() as results:
        try:
            # A function may change the directory.
            with _AuditDisplay(verbose, out) as display, no_silent_exit(), chdir("."):
                audit = run_interruptibly(audit_spec(spec, options, AuditColumns(input, answer), display))
        except KeyboardInterrupt:
            tell("Interrupted. A new audit will not pay again for the replies that are cached.")
            raise
        for path in out:  # first, since a closed pipe ends the command
            write_text(path, [_file_text(audit, path)])
        if as_json:
            show_json(audit.model_dump(mode="json"), results)
        else:
            show(audit_lines(audit_report(audit), width()), results)
    for path in out:
        tell(f"Wrote {path}")
    raise SystemExit(audit.exit_code)


def _file_text(audit: Audit, path: Path) -> str:
    if path.suffix.lower() == ".md":
        return audit_markdown(audit_report(audit))
    return json.dumps(audit.model_dump(mode="json"), indent=2) + "\n"
