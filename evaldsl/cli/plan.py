import asyncio
from pathlib import Path
from typing import Any

import click

from evaldsl.cli import flags
from evaldsl.cli.console import reserved_stdout, show, show_json, tell, width
from evaldsl.compiler.plan import make_plan
from evaldsl.compiler.program import compile_spec
from evaldsl.records.rows import RowRecord
from evaldsl.records.transcript import events_of, exported
from evaldsl.reports.model.whole_row import call_report
from evaldsl.reports.terminal.plan import plan_as_json, plan_lines
from evaldsl.reports.terminal.whole_row import call_lines
from evaldsl.reports.text import one_line, styled
from evaldsl.runtime.estimates import DryRun
from evaldsl.runtime.options import Options
from evaldsl.store import Database, store_folder


@click.command()
@flags.spec
@click.option(
    "--row",
    metavar="KEY",
    help="Print one row's prompts. Without a key column, give the row's number.",
)
@flags.choices
@flags.until_decided
@flags.batch
@flags.earlier
@flags.store
@flags.as_json
def command(spec: Path, row: str | None, as_json: bool, **given: Any) -> None:
    """Show the steps of a run and the calls that it still needs, with their estimated tokens and cost.

    No model or target is called.
    """
    options = Options(**given)
    with reserved_stdout() as results, Database(store_folder(options.store, spec)) as database:
        plan = make_plan(compile_spec(spec, options.overrides, runs_code=True), options.selection).with_evals()
        if options.outputs_from:
            plan = plan.with_stored_targets()
        dry_run = DryRun(plan, options, database)
        for warning in plan.warnings:
            tell(f"{warning}\n")
        if row is None:
            estimate = asyncio.run(dry_run.estimate())
            if as_json:
                show_json(plan_as_json(dry_run.plan, estimate), results)
            else:
                show(plan_lines(dry_run.plan, estimate, width()), results)
            return
        records = asyncio.run(dry_run.prompts_of_row(row))
        if as_json:
            show_json([_prompts_json(record) for record in records], results)
            return
        for record in records:
            show(_prompt_lines(record), results)


def _prompts_json(record: RowRecord) -> dict[str, Any]:
    public = exported(record)
    return {name: public.get(name, []) for name in ("eval", "target", "key", "calls")}


def _prompt_lines(record: RowRecord) -> list[str]:
    title = one_line(f"{record['eval']}, target {record['target']}, row {record['key']}")
    calls = list(dict.fromkeys("\n".join(call_lines(call_report(event))) for event in events_of(record)))
    if not calls:
        calls = ["no model is called"]
    return [styled(title, "bold"), *calls, ""]
