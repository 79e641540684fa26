"""What a comparison shows beside the changes of its figures: slices that got worse, rows, and edits to the spec."""

from dataclasses import asdict

from evaldsl.analysis.slices import worse_slices
from evaldsl.comparison.spec_changes import spec_changes
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult
from evaldsl.reports.html.counts import RowSets
from evaldsl.reports.html.figures import plotted_change
from evaldsl.reports.html.page import Data
from evaldsl.reports.html.survey import EvalSurvey, PageTarget

_ROW_CHANGES = {
    "lost": "became unscored",
    "recovered": "recovered",
    "reworded": "changed text at the same score",
}


def slices_of_note(result: EvalResult) -> list[Data]:
    return [
        {
            "target": target,
            "metric": it.metric.name,
            "slice": it.name,
            "clear": it.is_clear,
            "pairs": it.change.n,
            "change": plotted_change(it.change, it.metric),
        }
        for target, part in result.targets.items()
        for it in worse_slices(result, part)
    ]


def row_changes_of(survey: EvalSurvey, sets: RowSets) -> list[Data]:
    """For each target that is compared with an earlier run, the rows whose change no figure shows."""
    sides = (side for side in survey.sides.values() if side.reference and side.reference.earlier)
    return [{"target": side.target, "counts": counts} for side in sides if (counts := _counts(survey, side, sets))]


def _counts(survey: EvalSurvey, side: PageTarget, sets: RowSets) -> list[Data]:
    keys: dict[str, set[str]] = {kind: set() for kind in _ROW_CHANGES}
    for key, facts in survey.rows.items():
        for kind in [*side.status_changes(facts.place).values(), *["reworded"] * side.is_reworded(facts.place)]:
            keys[kind].add(key)
    return [
        sets.count(f"{len(keys[kind]):,} {words}", len(keys[kind]), keys[kind], side, [kind], words)
        for kind, words in _ROW_CHANGES.items()
        if keys[kind]
    ]


def spec_changes_of(earlier: Run, run: Run) -> Data:
    found = spec_changes(earlier, run)
    return {"changes": [asdict(it) for it in found.changes], "note": found.note}
