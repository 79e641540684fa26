"""What a tuning's report says."""

from collections.abc import Iterator
from typing import NamedTuple

from evaldsl.analysis import wording
from evaldsl.analysis.notes import usage_in_words
from evaldsl.core.errors import counted, listing
from evaldsl.reports.model.calibration import worded_cost
from evaldsl.reports.model.calibration_conclusions import figure_title
from evaldsl.reports.model.tables import ReportTable
from evaldsl.reports.text import one_line
from evaldsl.stats.calibration.ratings import PairedFigure
from evaldsl.stats.calibration.thresholds import CONFIDENCE, MOST_CHANGED
from evaldsl.stats.figures import Change, Figure
from evaldsl.tuning.results import HeldOut, Tuning

_MOST_LISTED = 12  # candidates
_HEADINGS = {
    "gain": ("passed", "Clear gain"),
    "no clear gain": ("incomplete", "No clear gain"),
    "rejected": ("failed", "Not recommended"),
    "incomplete": ("incomplete", "Incomplete"),
}


class TuningReport(NamedTuple):
    name: str
    subtitle: str
    tables: list[ReportTable]
    costs: list[str]
    notes: list[str]
    diff: str | None
    usage: str | None
    status: str  # as in a run's report
    heading: str
    reason: str


def tuning_report(tuning: Tuning) -> TuningReport:
    subtitle = f"the judge of `{tuning.score}`"
    if tuning.target:
        subtitle = f"the system prompt of `{tuning.target}`, for `{tuning.score}`"
    tables = [table for table in (_search_table(tuning), _cascade_table(tuning), _change_table(tuning)) if table]
    costs = [f"{side}: {worded_cost(cost)}" for side, cost in tuning.cost_per_1000.items()]
    usage = usage_in_words(tuning.usage) if tuning.usage.by else None
    status, heading = _HEADINGS[tuning.status]
    notes = list(_notes(tuning))
    return TuningReport(
        tuning.eval, subtitle, tables, costs, notes, tuning.diff, usage, status, heading, _reason(tuning)
    )


def _search_table(tuning: Tuning) -> ReportTable | None:
    if not tuning.search:
        return None
    rows = []
    for searched in tuning.search[: _MOST_LISTED + 1]:
        without_result = f"{searched.without_result:,}" if searched.without_result else ""
        rows.append([one_line(searched.name, 60), *_cells(searched.figure), without_result])
    title = f"Search half: {one_line(figure_title(tuning.figure or ''))} on {counted(tuning.search_outputs, 'output')}"
    remark = ""
    if len(tuning.search) > 2:
        remark = "The best of several looks better here than it is."
    if len(tuning.search) > len(rows):
        remark += f" `--json` has the other {len(tuning.search) - len(rows):,}."
    return ReportTable(title, ["candidate", "value", "95% interval", "no result"], rows, remark)


def _cascade_table(tuning: Tuning) -> ReportTable | None:
    if not (tuning.changed and tuning.passed_on):
        return None
    rows = [["verdicts changed", *_cells(tuning.changed)], ["passed on to the second judge", *_cells(tuning.passed_on)]]
    remark = f"That is the lowest at which at most {MOST_CHANGED:.0%} change, with {CONFIDENCE:.0%} confidence."
    title = f"With `sure: {tuning.sure}`, on {counted(tuning.changed.n, 'sampled row')}"
    return ReportTable(title, ["share", "value", "95% interval"], rows, remark)


def _change_table(tuning: Tuning) -> ReportTable | None:
    if not (tuning.figure and tuning.before and tuning.after and tuning.change):
        return None
    deciding = PairedFigure(tuning.before, tuning.after, tuning.change, tuning.better)
    rows = []
    for name, figure in {tuning.figure: deciding, **tuning.other_figures}.items():
        change = figure.change
        levels = [wording.number(figure.before.value), wording.number(figure.after.value)]
        size = [wording.number(change.value, signed=True), wording.interval(change, signed=True)]
        title = name if name == tuning.score else figure_title(name)
        rows.append([one_line(title), *levels, *size, wording.p_value(change)])
    headers = ["figure", "before", "after", "change", "95% interval", "p"]
    if tuning.held_out is None:
        return ReportTable("The score on those rows", headers, rows)
    title = f"Held-out half: {one_line(tuning.chosen, 60)}, on {counted(tuning.held_out.outputs, 'output')}"
    return ReportTable(title, headers, rows, _uses_in_words(tuning.held_out))


def _uses_in_words(held_out: HeldOut) -> str:
    text = f"This half has been used {counted(held_out.uses, 'time')}."
    if held_out.attempt > 1:
        text += f" This is attempt {held_out.attempt} to beat the present spec, and p allows for that."
    return text


def _cells(figure: Figure) -> list[str]:
    return [wording.number(figure.value), wording.interval(figure)]


def _notes(tuning: Tuning) -> Iterator[str]:
    audit = tuning.audit
    if audit and not (audit.weaknesses or audit.problems):
        tried = [name for name, probe in audit.probes.items() if probe.accepted]
        if tried:
            yield f"an audit of the new judge on {counted(audit.rows, 'row')} found no weakness to {listing(tried)}"
        else:
            yield "the new judge was not audited, because no probe could be made"
    if tuning.change and tuning.change.note:
        yield tuning.change.note
    yield from tuning.notes


def _reason(tuning: Tuning) -> str:
    if tuning.reasons:
        return "; ".join(tuning.reasons)
    assert tuning.change
    assert tuning.figure
    figure = f"`{tuning.score}`" if tuning.target else figure_title(tuning.figure)
    change = f"{wording.number(tuning.change.value, signed=True)} ({wording.interval(tuning.change, signed=True)})"
    found = f"{tuning.chosen} changes {figure} by {change}"
    if tuning.status != "gain":
        return found + _why_no_gain(tuning.change, tuning.better)
    if tuning.saved is not None:
        found = f"{tuning.chosen} saves {tuning.saved:.0%} of the second judge's calls"
    if tuning.written:
        return f"{found}. The spec has been changed"
    return f"{found}. To apply it, add `--write`"


def _why_no_gain(change: Change, better: str) -> str:
    if change.direction:
        return ", which is worse"
    if not change.value or (change.value > 0) != (better == "higher"):
        return ""
    if change.rows_needed:  # only half of them are held out
        return (
            f"; about {wording.rounded_up(2 * change.rows_needed):,} rows would be needed to show a gain of this size"
        )
    if change.p != change.p_adjusted:
        return ", which this many attempts could find by chance"
    return ""
