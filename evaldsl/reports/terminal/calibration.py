"""What `evaldsl calibrate` prints, as text or JSON: how a judge compares with people, or with an earlier judge."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from evaldsl.analysis.wording import interval, number, p_value
from evaldsl.core.errors import counted
from evaldsl.core.values import Point
from evaldsl.labels.calibrations import Calibrated
from evaldsl.labels.changes import TUNING_WARNING, JudgeChange, MovedRow
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import FORMAT
from evaldsl.reports.model.calibration import (
    CalibrationReport,
    LabelledRow,
    calibration_report,
    change_conclusion,
    figure_title,
    labelled_row,
)
from evaldsl.reports.model.rows import score_in_words
from evaldsl.reports.terminal.rows import labelled, title_line
from evaldsl.reports.text import harmless, one_line, styled, table, wrapped
from evaldsl.stats.calibration.judges import Confusion


def calibration_lines(run: Run, calibrations: Sequence[Calibrated], worst: int, width: int) -> Iterator[str]:
    for place, calibrated in enumerate(calibrations):
        report = calibration_report(calibrated)
        if place:
            yield ""
        yield f"{_title(report)}: {', '.join([report.size, *report.left_out])}"
        if report.figures:
            yield from ["", *_figure_lines(report)]
        if report.confusion:
            yield from ["", *_confusion_lines(report.confusion)]
        disagreements = calibrated.disagreements[:worst]
        if disagreements:
            yield ""
            yield styled(f"Worst disagreements ({len(disagreements)} of {len(calibrated.disagreements):,})", "bold")
        for disagreement in disagreements:
            record = disagreement.record
            yield from _row_lines(labelled_row(record, run.summary.evals[report.eval], disagreement.human), width)
            yield from labelled("judge", score_in_words(record["scores"][report.score]), width, 6 * width, "cyan")
        yield from ["", *wrapped(report.conclusion, width, "")]
        yield from _warning_lines(report.notes, width)


def judge_change_lines(before: Run, after: Run, changes: Sequence[JudgeChange], most: int, width: int) -> Iterator[str]:
    for change in changes:
        yield f"{_title(change)}: change from run {before.summary.run}, on {counted(change.n, 'labelled output')}"
        if change.figures:
            yield from ["", *_changed_figure_lines(change)]
        for heading, rows in (("Broken", change.broken), ("Fixed", change.mended)):
            shown = rows[:most]
            if not shown:
                continue
            amount = f"{len(shown)} of {len(rows):,}"
            if len(shown) < len(rows):
                amount += "; `--worst` lists more"
            yield from ["", styled(f"{heading} ({amount})", "bold")]
            for row in shown:
                yield from _row_lines(labelled_row(row.after, after.summary.evals[change.eval], row.human), width)
                for name, record in (("judge before", row.before), ("judge after", row.after)):
                    yield from labelled(name, score_in_words(record["scores"][change.score]), width, 3 * width, "cyan")
        yield from ["", *wrapped(change_conclusion(change), width, "")]
        yield from _warning_lines(change.notes, width)
        yield ""
    yield from _warning_lines([TUNING_WARNING], width)


def _title(subject: CalibrationReport | JudgeChange) -> str:
    return styled(harmless(f"{subject.eval}: {subject.score}, {subject.target}"), "bold")


def _warning_lines(warnings: Iterable[str], width: int) -> Iterator[str]:
    for warning in warnings:
        yield from wrapped(warning, width, styled("warning: ", "yellow"), "  ")


def _row_lines(row: LabelledRow, width: int) -> Iterator[str]:
    yield title_line(row.title)
    for name, text in row.texts:
        yield from labelled(name, text, width, 2 * width)
    yield from labelled("people", row.label, width, width, "cyan")


def _figure_lines(report: CalibrationReport) -> list[str]:
    rows = []
    for name, figure in report.figures.items():
        rows.append([name, "undefined" if figure.value is None else figure.text, figure.interval])
    return table(["figure", "value", "95% interval"], rows, ["value"])


def _changed_figure_lines(change: JudgeChange) -> list[str]:
    rows = []
    for name, figure in change.figures.items():
        values = [number(figure.before.value), number(figure.after.value), number(figure.change.value, signed=True)]
        rows.append([figure_title(name), *values, interval(figure.change, signed=True), p_value(figure.change)])
    return table(["figure", "before", "after", "change", "95% interval", "p"], rows, ["before", "after", "change", "p"])


def _confusion_lines(confusion: Confusion) -> list[str]:
    names = [one_line(label, 20) for label in confusion.labels]
    rows = [[name, *(f"{count:,}" for count in counts)] for name, counts in zip(names, confusion.counts, strict=True)]
    if confusion.ties:
        names.append("(tie)")
        for row, ties in zip(rows, confusion.ties, strict=True):
            row.append(f"{ties:,}")
    return table(["people \\ judge", *names], rows, names)


def calibration_json(run: Run, calibrations: Sequence[Calibrated], worst: int) -> dict[str, Any]:
    evals: dict[str, Any] = {}
    for calibrated in calibrations:
        targets = evals.setdefault(calibrated.eval, {"targets": {}})["targets"]
        scores = targets.setdefault(calibrated.target, {"scores": {}})["scores"]
        rows = [
            _row_json(disagreement.record, disagreement.human, judge=disagreement.record["scores"][calibrated.score])
            for disagreement in calibrated.disagreements[:worst]
        ]
        scores[calibrated.score] = asdict(calibrated.calibration) | {
            "disagreements": len(calibrated.disagreements),
            "worst": rows,
            "conclusion": calibration_report(calibrated).conclusion,
            "notes": calibrated.notes,
        }
    return {"format": FORMAT, "run": run.summary.run, "evals": evals}


def with_judge_changes(document: dict[str, Any], before: Run, changes: Sequence[JudgeChange]) -> dict[str, Any]:
    """Add the changes to what `calibration_json` gives."""
    for change in changes:
        document["evals"][change.eval]["targets"][change.target]["scores"][change.score]["change"] = {
            "n": change.n,
            "unmatched": change.unmatched,
            "unrated": change.unrated,
            "figures": {name: asdict(figure) for name, figure in change.figures.items()},
            "mended": [_moved_row_json(row, change.score) for row in change.mended],
            "broken": [_moved_row_json(row, change.score) for row in change.broken],
            "conclusion": change_conclusion(change),
            "notes": change.notes,
        }
    return document | {"against": before.summary.run, "warnings": [TUNING_WARNING]}


def _moved_row_json(row: MovedRow, score: str) -> dict[str, Any]:
    return _row_json(row.after, row.human, before=row.before["scores"][score], after=row.after["scores"][score])


def _row_json(record: RowRecord, human: Point, **verdicts: object) -> dict[str, Any]:
    return {
        "key": record["key"],
        "repeat": record["repeat"],
        "output": record.get("output"),
        "human": {"value": human.value, "label": human.label},
        **verdicts,
    }
