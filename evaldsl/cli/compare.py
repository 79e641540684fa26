from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from evaldsl.analysis.browsing import Focus, RowRanking, first_of
from evaldsl.analysis.stored_runs import compare_runs, with_fresh_figures
from evaldsl.cli import flags
from evaldsl.cli.console import show, show_json, width
from evaldsl.cli.show import LISTED, focusing
from evaldsl.comparison.pair import RunPair, comparable_pair
from evaldsl.comparison.rows import ChangedRow, changed_rows
from evaldsl.comparison.spec_changes import spec_changes
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.transcript import exported
from evaldsl.reports.model.history import run_comparison
from evaldsl.reports.terminal.history import comparison_lines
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
    if limit is None and not as_json:
        limit = LISTED
    rows, count = first_of(_changed(pair, after, focus), limit, loss)
    if as_json:
        more = {
            "before": with_fresh_figures(before).model_dump(mode="json"),
            "rows": [_row_json(row) for row in rows],
            "rows_matched": count,
            "spec_changes": [asdict(change) for change in edits.changes],
        }
        show_json(compared.model_dump(mode="json") | more)
        return
    comparison = run_comparison(with_fresh_figures(before), compared, after.summary, rows)
    show(comparison_lines(comparison, edits, count, width()))


def _row_json(row: ChangedRow) -> dict[str, Any]:
    return {"before": exported(row.before), "after": exported(row.after), "moves": row.moves}


def _changed(pair: RunPair, after: Run, focus: Focus) -> Iterator[ChangedRow]:
    for row in changed_rows(pair, after):
        moves = {name: move for name, move in row.moves.items() if focus.has_score(name)}
        if moves and focus.has(row.after):
            yield replace(row, moves=moves)


def _loss(row: ChangedRow, ranking: RowRanking) -> float:
    """Measure how much worse a row got, on the scores that moved. To become unscored is a loss too."""
    moved = Focus(scores=list(row.moves))

    def shortfall(record: RowRecord) -> float:
        penalty = 2 if moved.is_unscored(record) else 0
        return ranking.shortfall(record, row.moves) + penalty

    return shortfall(row.after) - shortfall(row.before)
