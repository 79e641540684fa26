"""A notice: something that a reader must know about a run, beside its figures."""

import hashlib
import json
from collections.abc import Iterable
from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from evaldsl.records.gaps import Gap

# A blocker keeps a requirement from passing, a warning needs an action, and a note needs none.
Severity: TypeAlias = Literal["blocker", "warning", "note"]

UNSCORED = "unscored"  # the code of the blocker that leaves a run without all of its results

# The codes of the blockers that a spec can accept. The others have a remedy of their own, such as `tolerate`.
_ACCEPTABLE = {
    *Gap,
    "eval-removed",
    "target-removed",
    "figure-removed",
    "requirement-removed",
    "rescored-worse",
    "earlier-unscored",
    "not-compared",
    "uneven-skips",
    "lost-field",
    "data-edited",
    "rows-moved",
    "unpaired-loss",
    "appended-loss",
    "partial-total",
    "skipped-as-zero",
    "new-figure",
    "untested",
    "inconclusive",
    "no-direction",
    "tool-failed",
    "uncounted-faults",
    "stale-outputs",
}


class Notice(BaseModel):
    """A notice is about its `eval`, `target` and `metric`. One of those that is None covers them all."""

    model_config = ConfigDict(defer_build=True, frozen=True)

    id: str
    code: str
    severity: Severity
    eval: str | None = None
    target: str | None = None
    metric: str | None = None
    message: str
    hint: str | None = None
    # The spec's reason, on a blocker that it accepts. That is then a note.
    accepted: Annotated[str | None, Field(exclude_if=lambda reason: reason is None)] = None

    @property
    def text(self) -> str:
        if not self.hint:
            return self.message
        return f"{self.message}; {self.hint}"

    @property
    def blocks(self) -> bool:
        return self.severity == "blocker"

    def covers(self, target: str, metrics: Iterable[str]) -> bool:
        """Whether it is about this target and one of these figures."""
        return self.target in (None, target) and self.metric in (None, *metrics)


def notice(
    severity: Severity,
    code: str,
    message: str,
    hint: str | None = None,
    *,
    eval: str | None = None,
    target: str | None = None,
    metric: str | None = None,
    subject: str | None = None,
) -> Notice:
    """Make a notice. Its id is its code and its `subject`, which is its metric unless one is given."""
    subject = subject or metric
    notice_id = f"{code}:{subject}" if subject else str(code)
    return Notice(
        id=notice_id,
        code=str(code),
        severity=severity,
        eval=eval,
        target=target,
        metric=metric,
        message=message,
        hint=hint,
    )


def hash_of_loss(*lost: object) -> str:
    """The subject of a loss's id, so that accepting it covers no further loss."""
    return hashlib.sha256(json.dumps(lost).encode()).hexdigest()[:4]


def is_acceptable(notice_id: str) -> bool:
    code, _, subject = notice_id.partition(":")
    return bool(subject) and code in _ACCEPTABLE


def accepted(blocker: Notice, reason: str) -> Notice:
    return blocker.model_copy(update={"severity": "note", "accepted": reason, "hint": None})
