"""The rows on which a score differs between two runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from evaldsl.comparison.changes import obstacle
from evaldsl.comparison.pair import RunPair
from evaldsl.records.rows import RowRecord, ScoreRecord
from evaldsl.records.run import Run

# "status": it has a value on one side at most, and is skipped or unscored on the other.
Move: TypeAlias = Literal["rose", "fell", "status"]


@dataclass(frozen=True)
class ChangedRow:
    before: RowRecord
    after: RowRecord
    moves: dict[str, Move]  # by score, for those that differ


def changed_rows(pair: RunPair, after: Run) -> Iterator[ChangedRow]:
    """The paired rows on which a score differs. A score whose rubric or judge changed does not count."""
    comparable = {}
    for name, old in pair.rescored(after).summary.evals.items():
        metrics = after.summary.evals[name].definitions.values()
        comparable[name] = [metric.name for metric in metrics if metric.is_score and not obstacle(metric, old)]
    for earlier, later in pair.rows(after):
        moves: dict[str, Move] = {}
        for name in comparable[later["eval"]]:
            if name not in earlier["scores"] or name not in later["scores"]:
                continue
            if move := _move_of(earlier["scores"][name], later["scores"][name]):
                moves[name] = move
        if moves:
            yield ChangedRow(earlier, later, moves)


def _move_of(before: ScoreRecord, after: ScoreRecord) -> Move | None:
    old, new = before["value"], after["value"]
    if old is None or new is None:
        if before["status"] == after["status"]:
            return None
        return "status"
    if new == old:
        return None
    return "rose" if new > old else "fell"
