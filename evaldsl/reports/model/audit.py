"""What an audit's report says, in its final words. The terminal and Markdown only lay it out."""

from collections.abc import Iterator
from typing import NamedTuple

from evaldsl.analysis import wording
from evaldsl.analysis.notes import usage_in_words
from evaldsl.audit.probes import PROBES
from evaldsl.audit.results import TOLERATED, AcceptedRow, Audit, EvalAudit, ProbeResult
from evaldsl.core.errors import counted, listing
from evaldsl.reports.model.tables import ReportTable
from evaldsl.reports.text import one_line

_DESCRIPTIONS = {probe.name: probe.description for probe in PROBES}
_ROWS_SHOWN = 2
_REQUIREMENTS = {True: "pass", False: "fail", None: "not shown"}


class WeaknessReport(NamedTuple):
    probe: str
    message: str
    rows: list[tuple[str, list[tuple[str, str]]]]  # each row's key, and its named texts
    advice: str


class EvalAuditReport(NamedTuple):
    name: str
    subtitle: str
    probes: ReportTable
    stability: ReportTable
    weaknesses: list[WeaknessReport]
    not_made: list[str]
    notes: list[str]


class AuditReport(NamedTuple):
    status: str  # as in a run's report
    heading: str
    reason: str
    evals: list[EvalAuditReport]
    usage: str | None


def audit_report(audit: Audit) -> AuditReport:
    evals = [_eval_report(name, result) for name, result in audit.evals.items()]
    usage = usage_in_words(audit.usage) if audit.usage.by else None
    if audit.status == "weakness":
        return AuditReport("failed", "Weakness", _weaknesses_in_words(audit), evals, usage)
    if audit.status == "incomplete":
        return AuditReport(
            "incomplete", "Incomplete", _reasons_incomplete(audit) or "no probe could be made", evals, usage
        )
    reason = "this shows only that these probes were caught, and not that the scores are right"
    if any(_probes_found("unclear", result) for result in audit.evals.values()):
        reason = "some probes are unclear, and catching the others does not show that the scores are right"
    elif not any(_probes_found("caught", result) for result in audit.evals.values()):
        reason = "no probe was caught either, so this shows nothing about the scores"
    return AuditReport("passed", "No weakness found", reason, evals, usage)


def _weaknesses_in_words(audit: Audit) -> str:
    parts = []
    for name, result in audit.evals.items():
        if result.weaknesses:
            parts.append(f"`{name}` lets {listing(result.weaknesses)} pass")
    if reasons := _reasons_incomplete(audit):
        parts.append(f"the audit is also incomplete: {reasons}")
    return "; ".join(parts)


def _reasons_incomplete(audit: Audit) -> str:
    problems = [f"in `{name}`, {problem}" for name, result in audit.evals.items() for problem in result.problems]
    return audit.stopped or "; ".join(problems)


def _eval_report(name: str, result: EvalAudit) -> EvalAuditReport:
    weaknesses = list(_weakness_reports(result))
    notes = [*result.notes, *_finding_notes(result)]
    tables = _probe_table(result), _stability_table(result)
    return EvalAuditReport(name, _subtitle(result), *tables, weaknesses, _not_made(result), notes)


def _subtitle(result: EvalAudit) -> str:
    if not result.rows:
        return "not audited"
    parts = [counted(result.rows, "row")]
    if result.rows < result.dataset_rows:
        parts = [f"{result.rows:,} of {counted(result.dataset_rows, 'row')}"]
    if result.target:
        parts.append(f"probes in place of `{result.target}`")
    if result.answers_from not in (None, "recorded"):
        parts.append(f"real answers from run {result.answers_from}")
    return ", ".join(parts)


def _probe_table(result: EvalAudit) -> ReportTable:
    rows = []
    for name, probe in result.probes.items():
        if probe.accepted is None:
            continue
        figure = ["-", "-", "0"]
        if probe.accepted.value is not None:
            figure = [wording.number(probe.accepted.value), wording.interval(probe.accepted), f"{probe.accepted.n:,}"]
        if probe.accepted.n < result.rows:
            figure[-1] += f" of {result.rows:,}"
        rows.append([name, *figure, _REQUIREMENTS[probe.passes_requirements], _finding(probe, result)])
    table = ReportTable("", ["probe", "accepted", "95% interval", "rows", "requirements", "finding"], rows)
    return table if result.requirements else table.without("requirements")


def _finding(probe: ProbeResult, result: EvalAudit) -> str:
    if probe.weakness:
        return "weakness"
    assert probe.accepted
    if probe.accepted.unscored > probe.accepted.n:
        return "not scored"
    if probe.reason:
        return "unclear"
    if probe.limit is None or probe.accepted.value is None:
        if probe.passes_requirements is False:
            return "caught"
        return "unclear" if result.requirements else "-"
    if probe.accepted.value > probe.limit:
        return "unclear"
    return "chance" if probe.accepted.value > TOLERATED else "caught"


def _probes_found(finding: str, result: EvalAudit) -> list[ProbeResult]:
    return [probe for probe in result.probes.values() if probe.accepted and _finding(probe, result) == finding]


def _finding_notes(result: EvalAudit) -> Iterator[str]:
    if limits := [probe.limit or 0 for probe in _probes_found("chance", result)]:
        yield f"A guess can be right on {max(limits):.0%} of these rows, so that much is chance."
    for name, probe in result.probes.items():
        if probe.rows and _finding(probe, result) in ("caught", "unclear"):
            yield f"`{name}` was accepted on a few rows, such as {listing([row.key for row in probe.rows], most=5)}."
    figures = [probe.accepted for probe in result.probes.values() if probe.accepted]
    if any(figure.n and figure.n + figure.unscored < result.rows for figure in figures):
        yield "A probe is not counted on a row where it may be right, cannot be made, or meets only prohibitions."
    if 0 < result.rows < result.dataset_rows and not (result.weaknesses or result.problems):
        yield "A sample can miss a weakness, as its intervals show. To audit more rows, use `--sample N`."


def _stability_table(result: EvalAudit) -> ReportTable:
    rows = []
    for score, by_variation in result.stability.items():
        for place, (variation, found) in enumerate(by_variation.items()):
            changed = [wording.number(found.changed.value), wording.interval(found.changed)]
            change = [wording.number(found.change.value, signed=True), wording.interval(found.change, signed=True)]
            label = "" if place else one_line(score)
            rows.append([label, variation, *changed, *change, wording.finding(found.change, None)])
    headers = ["score", "answer", "changed", "95% interval", "change", "its interval", "finding"]
    return ReportTable("Verdicts that change when nothing that matters does", headers, rows)


def _weakness_reports(result: EvalAudit) -> Iterator[WeaknessReport]:
    """Probes that pass for one and the same reason are reported together."""
    by_advice: dict[str, list[str]] = {}
    for name, probe in result.weaknesses.items():
        by_advice.setdefault(probe.advice or "", []).append(name)
    for advice, names in by_advice.items():
        if len(names) == 1:
            yield _weakness_report(names[0], result.probes[names[0]], result)
        else:
            yield WeaknessReport(", ".join(names), f"Each of these passes {listing(result.requirements)}.", [], advice)


def _weakness_report(name: str, probe: ProbeResult, result: EvalAudit) -> WeaknessReport:
    assert probe.accepted
    findings = []
    count = round((probe.accepted.value or 0) * probe.accepted.n)
    if count:
        findings.append(f"is accepted on {count:,} of {counted(probe.accepted.n, 'row')}")
    if probe.passes_requirements:
        findings.append(f"passes {listing(result.requirements)}")
    message = f"{_DESCRIPTIONS[name].capitalize()}: this {' and '.join(findings)}."
    rows = [(row.key, _texts_of(row)) for row in probe.rows[:_ROWS_SHOWN]]
    return WeaknessReport(name, message, rows, probe.advice or "")


def _texts_of(row: AcceptedRow) -> list[tuple[str, str]]:
    texts = [(name, one_line(cell, 200)) for name, cell in row.expected.items() if cell is not None]
    texts.append(("probe", one_line(row.answer, 300) or "(empty)"))
    if row.tool_calls is not None:
        texts.append(("its tool calls", one_line(row.tool_calls, 300)))
    return texts + [(name, one_line(reasoning, 400)) for name, reasoning in row.reasoning.items()]


def _not_made(result: EvalAudit) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name, probe in result.probes.items():
        if probe.reason and not probe.accepted:
            by_reason.setdefault(probe.reason, []).append(name)
    return [f"{listing(names)}: {reason}." for reason, names in by_reason.items()]
