"""The report of a run, which is built once from its summary and then laid out in any number of formats."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from evaldsl.analysis import wording
from evaldsl.analysis.notes import findings_on, shares_in_words, usage_in_words
from evaldsl.records.rows import RowRecord
from evaldsl.records.summary import Summary
from evaldsl.reports.model.evals import EvalReport, eval_report
from evaldsl.reports.model.notices import RunNotices, notices_of, status_in_words
from evaldsl.reports.model.rows import brief_row

RunStatus: TypeAlias = Literal["passed", "failed", "incomplete"]


class RunHeading(NamedTuple):
    id: str
    name: str | None
    status: RunStatus
    reason: str  # why it has that status
    state: str  # its status, or else "interrupted" or "unfinished"
    stopped: str | None  # why it ended early
    tags: list[str]  # as in "branch=main"
    spec: str  # its path
    started: str  # in UTC, as ISO 8601
    seconds: float | None
    commit: str | None
    against: str | None  # the id of the run that its changes are measured from

    @property
    def problem(self) -> str | None:
        """What stopped it, unless that was the user."""
        return None if self.stopped == "interrupted" else self.stopped


class UsageLine(NamedTuple):
    """The calls of one model for one purpose."""

    purpose: str
    model: str
    cost: str
    calls: str
    cached: str
    input_tokens: str
    output_tokens: str


class UsageReport(NamedTuple):
    is_known: bool  # only once the run has ended
    total: str
    shares: list[str]  # the lines as sentences, where they say more than the total
    lines: list[UsageLine]


class FindingLine(NamedTuple):
    subject: str  # as in "new against old"
    text: str


class Report(NamedTuple):
    run: RunHeading
    findings: list[FindingLine]
    notices: RunNotices
    evals: list[EvalReport]
    usage: UsageReport


def report_of(summary: Summary, worst: Sequence[RowRecord] = (), whole: Summary | None = None) -> Report:
    """Build the report of a run, with the `worst` records as its worst rows.

    If `summary` has been narrowed to some evals, targets or scores, `whole` is the run's own summary.
    """
    whole = whole or summary
    evals = []
    for name in summary.evals:
        rows = [brief_row(record, whole.evals[name]) for record in worst if record["eval"] == name]
        evals.append(eval_report(summary, name, rows))
    return Report(
        run=run_heading(whole),
        findings=[FindingLine(subject, text) for subject, text in findings_on(summary)],
        notices=notices_of(summary),
        evals=evals,
        usage=_usage_report(summary),
    )


def run_heading(summary: Summary) -> RunHeading:
    return RunHeading(
        id=summary.run,
        name=summary.name,
        status=summary.status,
        reason=status_in_words(summary),
        state=_state_of(summary),
        stopped=summary.stopped,
        tags=[f"{name}={value}" for name, value in summary.tags.items()],
        spec=summary.spec,
        started=summary.started,
        seconds=summary.seconds,
        commit=summary.commit,
        against=summary.against,
    )


def _state_of(summary: Summary) -> str:
    if summary.stopped == "interrupted":
        return "interrupted"
    if summary.seconds is None:
        return "unfinished"
    return summary.status


def _usage_report(summary: Summary) -> UsageReport:
    usage = summary.usage
    lines = [
        UsageLine(
            purpose=f"{share.role} {share.name}",
            model=share.model,
            cost=wording.money(share.cost),
            calls=_count_in_words(share.calls),
            cached=_count_in_words(share.cached),
            input_tokens=_count_in_words(share.input_tokens),
            output_tokens=_count_in_words(share.output_tokens),
        )
        for share in usage.by
    ]
    return UsageReport(summary.has_ended, usage_in_words(usage), shares_in_words(usage), lines)


def _count_in_words(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,}"
