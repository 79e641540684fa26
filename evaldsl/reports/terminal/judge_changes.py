"""Whether a judge agrees better with people than an earlier run's did: for the terminal, and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from evaldsl.analysis.wording import interval, number, p_value, rounded_up
from evaldsl.core.errors import counted
from evaldsl.labels.changes import TUNING_WARNING, JudgeChange, MovedRow
from evaldsl.records.run import Run
from evaldsl.reports.terminal.calibration import labelled_row_lines
from evaldsl.reports.terminal.rows import labelled, score_in_words
from evaldsl.reports.text import harmless, styled, table, wrapped

_NAMES = {"spearman": "Spearman"}


def add_changes(document: dict[str, Any], before: Run, found: Sequence[JudgeChange]) -> dict[str, Any]:
    """Adds to what `calibration_json` gives."""
    for it in found:
        document["evals"][it.eval]["targets"][it.target]["scores"][it.score]["change"] = {
            "n": it.n,
            "unmatched": it.unmatched,
            "unrated": it.unrated,
            "figures": {name: asdict(figure) for name, figure in it.figures.items()},
            "mended": [_row_json(row, it.score) for row in it.mended],
            "broken": [_row_json(row, it.score) for row in it.broken],
            "conclusion": conclusion(it),
            "notes": it.notes,
        }
    return document | {"against": before.summary.run, "warnings": [TUNING_WARNING]}


def _row_json(row: MovedRow, score: str) -> dict[str, Any]:
    return {
        "key": row.after["key"],
        "repeat": row.after["repeat"],
        "output": row.after.get("output"),
        "human": {"value": row.human.value, "label": row.human.label},
        "before": row.before["scores"][score],
        "after": row.after["scores"][score],
    }


def change_lines(before: Run, after: Run, found: Sequence[JudgeChange], most: int, width: int) -> Iterator[str]:
    for it in found:
        title = styled(harmless(f"{it.eval}: {it.score}, {it.target}"), "bold")
        yield f"{title}: change from run {before.summary.run}, on {counted(it.n, 'labelled output')}"
        yield from ["", *_figure_lines(it)] if it.figures else ()
        for heading, rows in (("Broken", it.broken), ("Fixed", it.mended)):
            if shown := rows[:most]:
                more = "; `--worst` lists more" * (len(shown) < len(rows))
                yield from ["", styled(f"{heading} ({len(shown)} of {len(rows):,}{more})", "bold")]
            for row in shown:
                yield from labelled_row_lines(row.after, after.summary.evals[it.eval], row.human, width)
                for name, record in (("judge before", row.before), ("judge after", row.after)):
                    yield from labelled(name, score_in_words(record["scores"][it.score]), width, 3 * width, "cyan")
        yield from ["", *wrapped(conclusion(it), width, "")]
        for note in it.notes:
            yield from wrapped(note, width, styled("warning: ", "yellow"), "  ")
        yield ""
    yield from wrapped(TUNING_WARNING, width, styled("warning: ", "yellow"), "  ")


def _name(figure: str) -> str:
    return _NAMES.get(figure, figure.replace("_", " "))


def _figure_lines(found: JudgeChange) -> list[str]:
    rows = [
        [
            _name(name),
            number(it.before.value),
            number(it.after.value),
            number(it.change.value, signed=True),
            interval(it.change, signed=True),
            p_value(it.change),
        ]
        for name, it in found.figures.items()
    ]
    return table(["figure", "before", "after", "change", "95% interval", "p"], rows, ["before", "after", "change", "p"])


def conclusion(found: JudgeChange) -> str:
    """It rests on the first figure, and names any other that clearly says something else."""
    if not found.figures:
        return "The two judges cannot be compared."
    said = {
        name: it.change.direction and ("better" if it.change.direction == it.better else "worse")
        for name, it in found.figures.items()
    }
    first, *others = said
    moved = f"it fixed {counted(len(found.mended), 'row')} and broke {len(found.broken):,}"
    if said[first]:
        sentence = f"The judge now agrees {said[first]} with these labels: {moved}."
    elif not (found.mended or found.broken):
        sentence = "The judge agrees with exactly the same labels as before."
    else:
        sentence = f"There is no clear change in {_name(first)}: {moved}."
        if needed := found.figures[first].change.rows_needed:
            sentence += (
                f" About {counted(rounded_up(needed), 'label')} would be needed to detect a change of this size."
            )
    for name in others:
        figure = found.figures[name]
        if said[name] and said[name] != said[first]:
            sentence += f" But its {_name(name)} is clearly {said[name]}."
        elif said[first] == "better" and (figure.change.value or 0) <= 0:
            sentence += (
                f" But its {_name(name)} did not rise, so the judge may just be giving a common label more often."
            )
    return sentence
