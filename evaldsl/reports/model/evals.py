"""One eval's part of a report."""

from typing import Literal, NamedTuple, TypeAlias

from evaldsl.analysis.notes import shows_changes
from evaldsl.core.errors import counted
from evaldsl.records.summary import EvalResult, Summary
from evaldsl.reports.model.figures import FigureLine, MetricReport, RankingReport, metric_reports, ranking_report
from evaldsl.reports.model.notices import notes_of
from evaldsl.reports.model.rows import BriefRow
from evaldsl.reports.model.tables import (
    ReportTable,
    change_table,
    figure_table,
    hidden_slice_notes,
    ranking_table,
    tabled_lines,
)
from evaldsl.reports.text import one_line

RequirementOutcome: TypeAlias = Literal["passed", "failed", "not shown", "not checked"]

_BY_URGENCY = ("passed", "not checked", "not shown", "failed")


class RequirementLine(NamedTuple):
    text: str
    target: str
    outcome: RequirementOutcome
    reason: str | None


class RequirementGroup(NamedTuple):
    """A requirement, with all the targets for which it has one outcome."""

    text: str
    outcome: RequirementOutcome
    reason: str | None


class TargetFailure(NamedTuple):
    """One kind of failure of one target, with the scores that it cost."""

    target: str
    scores: list[str]
    rows: int
    amount: str  # as in "3 rows"
    key: str  # of the first row
    reason: str


class FailureGroup(NamedTuple):
    """A failure, with all the scores and targets that it affected in the same way."""

    message: str
    detail: str | None  # a traceback, unless an earlier group has the same


class EvalReport(NamedTuple):
    name: str
    description: str
    size: str  # as in "40 rows, 3 repeats each"
    subtitle: str  # its size and, if it has only one, its target
    baseline: str | None
    metrics: list[MetricReport]
    figures: list[FigureLine]  # the lines of `metrics` that a table has room for
    ranking: RankingReport | None
    shows_changes: bool  # among many targets, the ranking takes their place
    ranking_table: ReportTable | None
    figure_table: ReportTable
    change_table: ReportTable | None
    failures: list[TargetFailure]
    failure_groups: list[FailureGroup]
    notes: list[str]
    table_notes: list[str]  # what the tables leave out
    worst_rows: list[BriefRow]
    has_requirements: bool  # even if none of them applies
    requirements: list[RequirementLine]
    requirement_groups: list[RequirementGroup]  # what needs attention comes last


def eval_report(summary: Summary, name: str, worst_rows: list[BriefRow]) -> EvalReport:
    result = summary.evals[name]
    metrics = metric_reports(result)
    figures = tabled_lines(metrics)
    ranking = ranking_report(result)
    with_changes = shows_changes(summary, result)
    requirements = [
        RequirementLine(checked.text, checked.target, checked.outcome, checked.reason)
        for checked in result.requirements
        if checked.applies
    ]
    return EvalReport(
        name=name,
        description=result.description,
        size=_size_in_words(result),
        subtitle=_subtitle(result),
        baseline=result.baseline,
        metrics=metrics,
        figures=figures,
        ranking=ranking,
        shows_changes=with_changes,
        ranking_table=ranking_table(ranking, result) if ranking else None,
        figure_table=figure_table(figures, result, ranking),
        change_table=change_table(figures, result, summary.against) if with_changes else None,
        failures=_target_failures(result),
        failure_groups=_failure_groups(result),
        notes=notes_of(summary, name),
        table_notes=hidden_slice_notes(metrics),
        worst_rows=worst_rows,
        has_requirements=bool(result.requirements),
        requirements=requirements,
        requirement_groups=_requirement_groups(requirements, result),
    )


def _size_in_words(result: EvalResult) -> str:
    used = max(target.rows for target in result.targets.values())
    size = counted(used, "row")
    if result.until_decided:
        planned = max(result.until_decided.planned.values())
        if used < planned:
            size = f"{used:,} of {counted(planned, 'row')}"
    if result.repeats > 1:
        size += f", {result.repeats} repeats each"
    return size


def _subtitle(result: EvalResult) -> str:
    subtitle = _size_in_words(result)
    if len(result.targets) == 1:
        [target] = result.targets
        subtitle += f", target {one_line(target)}"
    return subtitle


def _target_failures(result: EvalResult) -> list[TargetFailure]:
    failures: dict[tuple[str, int, str, str], TargetFailure] = {}
    for target, target_result in result.targets.items():
        for score, health in target_result.health.items():
            for trouble in health.unscored:
                amount = counted(trouble.rows, "row")
                if trouble.count > trouble.rows:
                    amount += f" ({trouble.count:,} of their repeats)"
                failure = TargetFailure(target, [], trouble.rows, amount, trouble.key, trouble.reason)
                failure = failures.setdefault((target, trouble.count, trouble.key, trouble.reason), failure)
                failure.scores.append(score)
    return list(failures.values())


class _FailedRows(NamedTuple):
    rows: int
    repeats: int
    key: str
    reason: str
    detail: str | None


def _failure_groups(result: EvalResult) -> list[FailureGroup]:
    targets_of: dict[tuple[_FailedRows, str], list[str]] = {}
    for target, target_result in result.targets.items():
        scores_of: dict[_FailedRows, list[str]] = {}
        for score, health in target_result.health.items():
            for trouble in health.unscored:
                failed = _FailedRows(trouble.rows, trouble.count, trouble.key, trouble.reason, trouble.detail)
                scores_of.setdefault(failed, []).append(score)
        for failed, scores in scores_of.items():
            targets_of.setdefault((failed, ", ".join(scores)), []).append(target)

    groups = []
    seen_details = set()
    for (failed, subject), targets in targets_of.items():
        if len(targets) < len(result.targets):
            subject += f" ({', '.join(targets)})"
        elif len(targets) > 1:
            subject += " (each target)"
        message = f"{subject}: {_rows_in_words(failed, result)}: {one_line(failed.reason, 500)}"
        groups.append(FailureGroup(message, None if failed.detail in seen_details else failed.detail))
        seen_details.add(failed.detail)
    return groups


def _rows_in_words(failed: _FailedRows, result: EvalResult) -> str:
    repeats = ""
    if result.repeats > 1:
        repeats = f" ({counted(failed.repeats, 'repeat')})"
    first_row = f"row {one_line(failed.key, 40)}"
    if failed.rows > 1:
        return f"{failed.rows:,} rows{repeats}, such as {first_row}"
    return first_row + repeats


def _requirement_groups(requirements: list[RequirementLine], result: EvalResult) -> list[RequirementGroup]:
    targets_of: dict[RequirementGroup, list[str]] = {}
    for line in sorted(requirements, key=lambda line: _BY_URGENCY.index(line.outcome)):
        reason = None if line.outcome == "not shown" else line.reason  # which the blockers give
        targets_of.setdefault(RequirementGroup(line.text, line.outcome, reason), []).append(line.target)
    if len(result.targets) == 1:
        return list(targets_of)
    return [group._replace(text=f"{group.text}  ({', '.join(targets)})") for group, targets in targets_of.items()]
