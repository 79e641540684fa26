from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from evaldsl.analysis.browsing import Focus, RowRanking, first_of
from evaldsl.analysis.comparing import comparable_pair, compare_runs, with_fresh_figures
from evaldsl.cli import flags
from evaldsl.cli.console import show, show_json, width
from evaldsl.cli.show import LISTED, focusing
from evaldsl.comparison.pair import RunPair
from evaldsl.comparison.rows import ChangedRow, changed_rows
from evaldsl.comparison.spec_changes import spec_changes
from evaldsl.records.run import Run
from evaldsl.records.transcript import exported
from evaldsl.reports.terminal.history import changed_row_lines, comparison_lines, conclusion_lines, spec_change_lines
from evaldsl.reports.terminal.summary import section
from evaldsl.store import Database, History, store_folder


@click.command()
@click.argument("earlier", metavar="RUN")
@click.argument("later", metavar="[RUN]", default="last")
@focusing
@flags.store
@flags.as_json
def command(earlier: str, later: str, limit: int | None, store: Path | None, as_json: bool, **names: Any) -> None:
    """Compare two runs row by row: how each figure changed, what changed in the spec, and which rows changed.

    RUN is a run's id or name, a .jsonl file written by --out, or `last`. The first RUN is the earlier one, and the
    second is `last` by default. Rows that got worse are listed first.
    """
    with Database(store_folder(store)) as database:
        before, after = map(History(database).find, (earlier, later))
    pair = comparable_pair(before, after)
    before = pair.rescored(after)
    edits = spec_changes(before, after)
    focus = Focus(**names)
    focus.check(after)
    compared = focus.narrowed(compare_runs(pair, after))
    loss = partial(_loss, ranking=RowRanking(after, earlier=before))
    rows, count = first_of(_changed(pair, after, focus), limit if as_json else limit or LISTED, loss)
    if as_json:
        more = {
            "before": with_fresh_figures(before).model_dump(mode="json"),
            "rows": [{"before": exported(it.before), "after": exported(it.after), "moves": it.moves} for it in rows],
            "rows_matched": count,
            "spec_changes": [asdict(it) for it in edits.changes],
        }
        show_json(compared.model_dump(mode="json") | more)
        return
    show(comparison_lines(with_fresh_figures(before), compared, width()))
    show(section("What changed in the spec", spec_change_lines(edits, width())))
    for name, result in after.summary.evals.items():
        own = (line for it in rows if it.after["eval"] == name for line in changed_row_lines(it, result, width()))
        show(section("Changed rows" + (f" of {name}" if len(compared.evals) > 1 else ""), own))
    if count > len(rows):
        show([f"  These are {len(rows):,} of {count:,} changed rows; `--limit` lists more."])
    show(conclusion_lines(compared, width()))


def _changed(pair: RunPair, after: Run, focus: Focus) -> Iterator[ChangedRow]:
    for row in changed_rows(pair, after):
        if focus.has(row.after) and (moves := {name: it for name, it in row.moves.items() if focus.has_score(name)}):
            yield replace(row, moves=moves)


def _loss(row: ChangedRow, ranking: RowRanking) -> float:
    """How much worse a row got, on the scores that moved. To become unscored is a loss too."""
    moved = Focus(scores=list(row.moves))
    now, then = (ranking.shortfall(side, row.moves) + 2 * moved.is_unscored(side) for side in (row.after, row.before))
    return now - then
