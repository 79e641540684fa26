"""A run's notices, and the reason for its status, in words."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from evaldsl.core.errors import counted
from evaldsl.records.notices import UNSCORED, Notice, Severity, is_acceptable
from evaldsl.records.summary import Summary

_MOST_WARNINGS = 2  # in the reason for a status
_REASON = "Why this is acceptable."


class NoticeLine(NamedTuple):
    """What one notice says, or several that differ only in their target."""

    message: str
    hint: str | None
    accept_ids: tuple[str, ...] = ()  # by which a spec can accept it, if it is a blocker

    @property
    def text(self) -> str:
        return f"{self.message}; {self.hint}" if self.hint else self.message


class AcceptLine(NamedTuple):
    """How to accept one eval's blockers."""

    advice: str
    line: str  # to paste into the spec


class RunNotices(NamedTuple):
    blockers: list[NoticeLine]  # first those that leave the run without all of its results
    accept_lines: list[AcceptLine]
    accepted: list[NoticeLine]  # each with its id and the spec's reason
    warnings: list[NoticeLine]
    notes: list[str]  # those that are about no one eval

    def labelled_lines(self) -> Iterator[str]:
        """Give all but the notes, for a report that has only plain lines."""
        for blocker in self.blockers:
            yield f"blocker: {blocker.text}"
        for advice, line in self.accept_lines:
            yield f"{advice} {line}"
        for accepted in self.accepted:
            yield f"accepted: {accepted.text}"
        for warning in self.warnings:
            yield f"warning: {warning.text}"


def notices_of(summary: Summary) -> RunNotices:
    return RunNotices(
        blockers=_blockers(summary),
        accept_lines=list(_accept_lines(summary)),
        accepted=_accepted(summary),
        warnings=_warnings(summary),
        notes=notes_of(summary, None),
    )


def notes_of(summary: Summary, eval_name: str | None) -> list[str]:
    """Return one eval's notes or, for None, those of the whole run."""
    notes = [note for note in _with_severity(summary, "note") if note.eval == eval_name and not note.accepted]
    return [line.text for line in _lines(summary, notes, names_eval=False)]


def status_in_words(summary: Summary) -> str:
    """Say why a run has its status."""
    if summary.stopped == "interrupted":
        return "it was interrupted"
    if summary.stopped:
        return "it stopped before the end"
    if summary.seconds is None:
        return "it was killed, or is still running"

    if summary.status == "incomplete":
        reason = _blockers_in_words(summary)
    else:
        reason = _requirements_in_words(summary)
        accepted = {notice.id for notice in summary.notices if notice.accepted}
        if accepted:
            reason += f", with {counted(len(accepted), 'accepted blocker')}"

    warnings = [line.message for line in _warnings(summary)]
    if not warnings:
        return reason
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [counted(len(warnings) - _MOST_WARNINGS, "more warning")]
    if summary.status == "passed":
        return f"{reason}, but {'; '.join(warnings)}"
    return "; ".join([reason, *warnings])


def _blockers(summary: Summary) -> list[NoticeLine]:
    blockers = sorted(_with_severity(summary, "blocker"), key=lambda blocker: blocker.code != UNSCORED)
    return _lines(summary, blockers, names_eval=True)


def _warnings(summary: Summary) -> list[NoticeLine]:
    return _lines(summary, _with_severity(summary, "warning"), names_eval=True)


def _accepted(summary: Summary) -> list[NoticeLine]:
    notices = [
        notice.model_copy(update={"hint": f"accepted as `{notice.id}`: {notice.accepted}"})
        for notice in summary.notices
        if notice.accepted
    ]
    return _lines(summary, notices, names_eval=True)


def _accept_lines(summary: Summary) -> Iterator[AcceptLine]:
    for place, name in enumerate(summary.evals):
        owners: list[str | None] = [name]
        if place == 0:  # what is not about one of this run's evals, such as a removed one, may be accepted in any
            owners.append(None)
        notices = [notice for notice in summary.notices if notice.eval in owners]
        new = {notice.id: _REASON for notice in notices if notice.blocks and is_acceptable(notice.id)}
        if not new:
            continue
        reasons = {notice.id: notice.accepted for notice in notices if notice.accepted} | new
        entries = [f"{_quoted(notice_id)}: {_quoted(reason)}" for notice_id, reason in reasons.items()]
        advice = f"To accept this, put this line in the eval `{name}` with your reasons, replacing any `accept`:"
        yield AcceptLine(advice, f"accept: {{ {', '.join(entries)} }}")


def _blockers_in_words(summary: Summary) -> str:
    blockers = _blockers(summary)
    if not blockers:
        return "an eval has no figures"
    if len(blockers) == 1:
        return blockers[0].message
    return f"{blockers[0].message}, and {counted(len(blockers) - 1, 'other reason')}"


def _requirements_in_words(summary: Summary) -> str:
    outcomes = [checked.outcome for checked in summary.requirements]
    failed = outcomes.count("failed")
    not_shown = outcomes.count("not shown")
    unchecked = outcomes.count("not checked")
    total = counted(len(outcomes) - unchecked, "requirement")
    if failed:
        message = f"{failed} of {total} not met"
    elif len(outcomes) > unchecked:
        message = f"{outcomes.count('passed')} of {total} met"
    else:
        message = "the run is complete"
    if not_shown:
        message += f", and {not_shown} not shown"
    if unchecked:
        message += f"; {counted(unchecked, 'requirement')} {'was' if unchecked == 1 else 'were'} not checked"
    return message


def _with_severity(summary: Summary, severity: Severity) -> list[Notice]:
    return [notice for notice in summary.notices if notice.severity == severity]


def _lines(summary: Summary, notices: Iterable[Notice], names_eval: bool) -> list[NoticeLine]:
    targets_of: dict[tuple[str | None, str, str | None], list[str]] = {}
    ids_of: dict[tuple[str | None, str, str | None], list[str]] = {}
    for notice in notices:
        wording = notice.eval, notice.message, notice.hint
        ids = ids_of.setdefault(wording, [])
        if notice.blocks and is_acceptable(notice.id) and notice.id not in ids:
            ids.append(notice.id)
        targets = targets_of.setdefault(wording, [])
        if notice.target and notice.target not in targets:
            targets.append(notice.target)
    lines = []
    for wording, targets in targets_of.items():
        eval_name, message, hint = wording
        result = summary.evals.get(eval_name or "")
        if targets and result and len(result.targets) > 1:
            message += f" ({', '.join(targets)})"
        if names_eval and eval_name and len(summary.evals) > 1:
            message = f"in `{eval_name}`, {message}"
        lines.append(NoticeLine(message, hint, tuple(ids_of[wording])))
    return lines


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
