import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from evaldsl.analysis.browsing import Focus, RowRanking, first_of, rows_with_key
from evaldsl.analysis.worst import is_only_baseline
from evaldsl.cli import flags
from evaldsl.cli.console import show, show_json, width
from evaldsl.core.errors import EvaldslError, counted, shown_path
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.transcript import exported
from evaldsl.reports.model.report import report_of, run_heading
from evaldsl.reports.model.rows import brief_row
from evaldsl.reports.model.whole_row import whole_row
from evaldsl.reports.terminal.history import heading_lines
from evaldsl.reports.terminal.rows import brief_row_lines
from evaldsl.reports.terminal.summary import report_lines
from evaldsl.reports.terminal.whole_row import whole_row_lines
from evaldsl.reports.text import block, harmless, one_line, styled, wrapped
from evaldsl.store import Database, History, store_folder

LISTED = 10

focusing = flags.together(
    click.option("--eval", "evals", metavar="NAME", multiple=True, help="Show only this eval."),
    click.option("--target", "targets", metavar="NAME", multiple=True, help="Show only this target."),
    click.option(
        "--score", "scores", metavar="NAME", multiple=True, help="Show only this score and the metrics that use it."
    ),
    click.option("--limit", metavar="N", type=flags.COUNT, help="The maximum number of rows to list."),
)


@click.command()
@click.argument("wanted", metavar="[RUN]", default="last")
@focusing
@click.option("--failed", is_flag=True, help="List the rows that did not get the best possible score, worst first.")
@click.option("--unscored", is_flag=True, help="List the rows that could not be scored, with the reasons.")
@click.option("--all", "every", is_flag=True, help="List all rows, in the order of the dataset.")
@click.option("--row", metavar="KEY", help="Show one row in full: its prompts, replies, reasoning and tracebacks.")
@click.option("--spec", is_flag=True, help="Print the spec as it was at the time of the run.")
@click.option("--out", metavar="FILE", type=flags.PATH, help="Add the listed rows to a .jsonl or .csv dataset.")
@click.option(
    "--keep",
    metavar="[COLUMN=]NAME",
    multiple=True,
    help="With --out, add this let, score or `output` as a column. Rows that have no value for it are left out.",
)
@flags.store
@flags.as_json
def command(
    wanted: str,
    limit: int | None,
    failed: bool,
    unscored: bool,
    every: bool,
    row: str | None,
    spec: bool,
    out: Path | None,
    keep: tuple[str, ...],
    store: Path | None,
    as_json: bool,
    **names: Any,
) -> None:
    """Show a run's results and its worst rows.

    RUN is an id, a name, a .jsonl file written by --out, or `last` (the default).
    """
    is_list = failed or unscored or every
    if [failed or unscored, every, row is not None, spec].count(True) > 1:
        raise click.UsageError("these cannot be combined: `--row`, `--spec`, `--all`, and `--failed` or `--unscored`")
    if keep and not out:
        raise click.UsageError("`--keep` adds a column to a dataset, so it needs `--out FILE`")
    if out and not (is_list or keep) and row is None:
        raise click.UsageError(
            "`--out` needs to know which rows to write: add `--failed`, `--unscored`, `--all` or `--row KEY`"
        )
    with Database(store_folder(store)) as database:
        run = History(database).find(wanted)
    focus = Focus(**names)
    focus.check(run)
    if out:
        from evaldsl.cli.show_out import write_dataset

        ranking = RowRanking(run, focus.scores) if failed else None
        records = _matching(run, focus, ranking, unscored) if row is None else rows_with_key(run, focus, row)
        write_dataset(run, _keys_of(records, ranking, limit), focus, keep, out, as_json)
        return
    if spec and not as_json:
        show(_spec_lines(run))
        return
    if row is not None:
        rows, count = first_of(rows_with_key(run, focus, row), limit)
    elif is_list:
        if limit is None and not as_json:
            limit = 2 * LISTED
        rows, count = _listed(run, focus, failed, unscored, limit)
    else:
        rows, count = _worst(run, focus, limit or LISTED)
    if as_json:
        more = {"rows": list(map(exported, rows)), "rows_matched": count, "sources": run.sources}
        show_json(focus.narrowed(run.summary).model_dump(mode="json") | more)
        return
    show([*heading_lines(run_heading(run.summary), width()), ""])
    if row is None and not is_list:
        show(_overview(run, focus, rows))
    else:
        show(_row_list(run, focus, rows, brief=row is None))
    if row is None or count > len(rows):
        show(_closing(run, rows, count, store, unscored))


def _listed(run: Run, focus: Focus, failed: bool, unscored: bool, most: int | None) -> tuple[list[RowRecord], int]:
    if not failed:
        return first_of(_matching(run, focus, None, unscored), most)
    ranking = RowRanking(run, focus.scores)
    return first_of(_matching(run, focus, ranking, unscored), most, ranking.shortfall)


def _matching(run: Run, focus: Focus, failed: RowRanking | None, unscored: bool) -> Iterator[RowRecord]:
    """Give the rows that have failed by this ranking, and those that are unscored. If neither is asked for, all."""
    wants_all = not (failed or unscored)
    for record in filter(focus.has, run.rows()):
        if wants_all or (failed and failed.is_bad(record)) or (unscored and focus.is_unscored(record)):
            yield record


def _keys_of(records: Iterable[RowRecord], ranking: RowRanking | None, most: int | None) -> list[tuple[str, str]]:
    """List each row's eval and key. A row counts once towards the limit, by the worst of its targets and repeats."""
    ranks: dict[tuple[str, str], float] = {}
    for record in records:
        row = record["eval"], record["key"]
        ranks.setdefault(row, 0)
        if ranking:
            ranks[row] = max(ranks[row], ranking.shortfall(record))
    keys, _ = first_of(ranks, most, ranks.__getitem__)
    return keys


def _worst(run: Run, focus: Focus, most: int) -> tuple[list[RowRecord], int]:
    """Find the worst rows. A run that has no figures has no worst end either, and shows its first rows."""
    if not run.summary.evals:
        return _listed(run, focus, False, False, most)
    narrowed = focus.narrowed(run.summary)
    ranking = RowRanking(run, focus.scores)

    def is_wanted(record: RowRecord) -> bool:
        if not focus.has(record) or is_only_baseline(narrowed, record["eval"], record["target"]):
            return False
        return ranking.is_bad(record)

    return first_of(filter(is_wanted, run.rows()), most, ranking.shortfall)


def _overview(run: Run, focus: Focus, rows: list[RowRecord]) -> Iterator[str]:
    without_figures = [record for record in rows if record["eval"] not in run.summary.evals]
    yield from _row_list(run, focus, without_figures, brief=True)
    yield from report_lines(report_of(focus.narrowed(run.summary), rows, run.summary), width())


def _row_list(run: Run, focus: Focus, rows: list[RowRecord], brief: bool) -> Iterator[str]:
    by_eval: dict[str, list[RowRecord]] = {}
    for record in rows:
        by_eval.setdefault(record["eval"], []).append(record)
    for name, records in by_eval.items():
        if len(by_eval) > 1 or len(run.summary.evals) > 1:
            yield styled(one_line(name), "bold")
        result = run.summary.evals.get(name)
        for record in records:
            if brief:
                yield from brief_row_lines(brief_row(record, result, focus.scores), width())
            else:
                yield from whole_row_lines(whole_row(record, result), width())
            yield ""


def _closing(run: Run, rows: list[RowRecord], count: int, store: Path | None, unscored: bool) -> Iterator[str]:
    def line(purpose: str, *arguments: str) -> str:
        words = ["evaldsl", *arguments]
        if store:
            words += ["--store", str(store)]
        return harmless(f"{purpose}: {shlex.join(words)}")

    if count > len(rows):
        yield from wrapped(
            f"Showing {len(rows):,} of {counted(count, 'matching row')}; `--limit` lists more.", width(), ""
        )
    if run.summary.seconds is None and not run.summary.is_imported:
        yield line("To continue", "run", shown_path(Path(run.summary.spec)), "--resume", run.summary.run)
    if not unscored and run.summary.has_unscored_rows:
        yield line("To see the unscored rows", "show", run.address, "--unscored")
    if rows:
        yield line("To see a row in full", "show", run.address, "--row", rows[0]["key"])
    elif next(run.rows(), None) is None:
        yield "No row of this run was finished."
    else:
        yield line("No rows match. To see all rows", "show", run.address, "--all")


def _spec_lines(run: Run) -> Iterator[str]:
    if not run.sources:
        raise EvaldslError(
            f"{run.address} has rows and figures, but not the spec, which older row files lack",
            "write the file again from the store that made the run, with `evaldsl report RUN --out FILE`",
        )
    for index, (name, text) in enumerate(run.sources.items()):
        if index:
            yield ""
            yield styled(f"# ---- {one_line(name)} ----", "bold")
        yield from block(text.removesuffix("\n"), "")
