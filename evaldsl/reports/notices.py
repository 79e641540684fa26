"""A run's notices and its verdict in words, the same in every report."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from evaldsl.core.errors import counted
from evaldsl.records.notices import UNSCORED, Notice, Severity, is_acceptable
from evaldsl.records.summary import Summary

_MOST_WARNINGS = 2  # in a closing line
_REASON = "Why this is acceptable."


@dataclass(frozen=True)
class NoticeLine:
    """What one notice says, or several that differ only in their target."""

    message: str
    hint: str | None

    @property
    def text(self) -> str:
        return f"{self.message}; {self.hint}" if self.hint else self.message


def blockers_of(summary: Summary) -> list[NoticeLine]:
    """Those that leave the run without all of its results come first."""
    blockers = _with_severity(summary, "blocker")
    return _lines(summary, sorted(blockers, key=lambda blocker: blocker.code != UNSCORED), names_eval=True)


def warnings_of(summary: Summary) -> list[NoticeLine]:
    return _lines(summary, _with_severity(summary, "warning"), names_eval=True)


def accepted_of(summary: Summary) -> list[NoticeLine]:
    """Each accepted blocker, with its id and the spec's reason."""
    notices = [
        notice.model_copy(update={"hint": f"accepted as `{notice.id}`: {notice.accepted}"})
        for notice in summary.notices
        if notice.accepted
    ]
    return _lines(summary, notices, names_eval=True)


def notes_of(summary: Summary, eval_name: str | None) -> list[str]:
    """One eval's notes or, for None, those of the whole run."""
    notes = [note for note in _with_severity(summary, "note") if note.eval == eval_name and not note.accepted]
    return [line.text for line in _lines(summary, notes, names_eval=False)]


def accept_lines(summary: Summary) -> Iterator[tuple[str, str]]:
    """For each eval with blockers that can be accepted, what to do, and the line to paste."""
    for name in summary.evals:
        # What is not about one of today's evals, such as a removed one, may be accepted in any of them.
        owners = (name, None) if name == next(iter(summary.evals)) else (name,)
        notices = [notice for notice in summary.notices if notice.eval in owners]
        new = {notice.id: _REASON for notice in notices if notice.blocks and is_acceptable(notice.id)}
        if new:
            reasons = {notice.id: notice.accepted for notice in notices if notice.accepted} | new
            entries = [f"{_quoted(notice_id)}: {_quoted(reason)}" for notice_id, reason in reasons.items()]
            advice = f"To accept this, put this line in the eval `{name}` with your reasons, replacing any `accept`:"
            yield advice, f"accept: {{ {', '.join(entries)} }}"


def labelled_lines(summary: Summary) -> Iterator[str]:
    """All but the notes, for a report that has only plain lines."""
    yield from (f"blocker: {line.text}" for line in blockers_of(summary))
    yield from (f"{advice} {line}" for advice, line in accept_lines(summary))
    yield from (f"accepted: {line.text}" for line in accepted_of(summary))
    yield from (f"warning: {line.text}" for line in warnings_of(summary))


def status_in_words(summary: Summary) -> str:
    """Why a run has its status."""
    if summary.stopped:
        return "it was interrupted" if summary.stopped == "interrupted" else "it stopped before the end"
    if summary.seconds is None:
        return "it was killed, or is still running"
    parts = [_blocked_in_words(summary) if summary.status == "incomplete" else _requirements_in_words(summary)]
    accepted = {notice.id for notice in summary.notices if notice.accepted}
    if accepted and summary.status != "incomplete":
        parts[0] += f", with {counted(len(accepted), 'accepted blocker')}"
    warnings = [line.message for line in warnings_of(summary)]
    parts += warnings[:_MOST_WARNINGS]
    if len(warnings) > _MOST_WARNINGS:
        parts.append(counted(len(warnings) - _MOST_WARNINGS, "more warning"))
    if warnings and summary.status == "passed":
        return f"{parts[0]}, but {'; '.join(parts[1:])}"
    return "; ".join(parts)


def _blocked_in_words(summary: Summary) -> str:
    first, *others = [line.message for line in blockers_of(summary)] or ["an eval has no figures"]
    return f"{first}, and {counted(len(others), 'other reason')}" if others else first


def _requirements_in_words(summary: Summary) -> str:
    outcomes = [checked.outcome for checked in summary.requirements]
    failed, unchecked = outcomes.count("failed"), outcomes.count("not checked")
    total = counted(len(outcomes) - unchecked, "requirement")
    if failed:
        message = f"{failed} of {total} not met"
    elif len(outcomes) > unchecked:
        message = f"{outcomes.count('passed')} of {total} met"
    else:
        message = "the run is complete"
    if not_shown := outcomes.count("not shown"):
        message += f", and {not_shown} not shown"
    if unchecked:
        message += f"; {counted(unchecked, 'requirement')} {'was' if unchecked == 1 else 'were'} not checked"
    return message


def _with_severity(summary: Summary, severity: Severity) -> list[Notice]:
    return [notice for notice in summary.notices if notice.severity == severity]


def _lines(summary: Summary, notices: Iterable[Notice], names_eval: bool) -> list[NoticeLine]:
    targets: dict[tuple[str | None, str, str | None], list[str]] = {}
    for notice in notices:
        own = targets.setdefault((notice.eval, notice.message, notice.hint), [])
        if notice.target and notice.target not in own:
            own.append(notice.target)
    lines = []
    for (eval_name, message, hint), names in targets.items():
        result = summary.evals.get(eval_name or "")
        if names and result and len(result.targets) > 1:
            message += f" ({', '.join(names)})"
        if names_eval and eval_name and len(summary.evals) > 1:
            message = f"in `{eval_name}`, {message}"
        lines.append(NoticeLine(message, hint))
    return lines


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
