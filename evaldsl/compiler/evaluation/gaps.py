"""Tells a row that the dataset excuses from one that lacks evidence, and scores a row that has no answer.

An expression adds a mark to its scope where a gap may begin. The marks of a finished step then say what its value is
worth.
"""

from collections.abc import Sequence

from evaldsl.compiler.evaluation.operators import is_none
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.core.checklists import EarnedShare
from evaldsl.core.values import NO_ANSWER, Missing, Unscored, Value, Verdict, is_blank_text
from evaldsl.records.gaps import Gap

ABSENCE_TEST = "absence test"  # the mark of a test for an empty output, such as `output == ""`

# These are gaps only if they leave the step without a value. The others are gaps whatever the value is.
_SKIPPING = (Gap.ABSTAINED, Gap.NO_RESULT, Gap.EMPTY_RETRIEVAL)


class NeverReported(Unscored):
    """A result that this kind of target never has, so that a `fallback` for it hides nothing."""

    __slots__ = ()


def gap_of(value: Value, marks: Sequence[str]) -> Gap | None:
    """Why a finished step's value is no evidence. A failure needs no mark."""
    if isinstance(value, Unscored):
        return None
    for mark in marks:
        if mark != ABSENCE_TEST and (mark not in _SKIPPING or is_none(value)):
            return Gap(mark)
    return None


def mark_answer(scope: Scope, answer: Value) -> None:
    """Note that a judge abstained, or that a function or a prompt gave nothing."""
    if isinstance(answer, Verdict):
        if answer.value is None:
            scope.marks += (Gap.ABSTAINED,)
    elif _lacks_a_value(answer):
        scope.marks += (Gap.NO_RESULT,)


def mark_default(scope: Scope, replaced: Value, marks_before: int) -> None:
    """Note that a default stands in for a value, unless the dataset left that value blank."""
    has_failed = isinstance(replaced, Unscored) and not isinstance(replaced, NeverReported)
    was_skipped = is_none(replaced) and any(mark in _SKIPPING for mark in scope.marks[marks_before:])
    if has_failed or was_skipped:
        scope.marks += (Gap.FALLBACK,)


def mark_condition(scope: Scope, tested: Value, marks_before: int) -> None:
    """Drop the marks of a tested value that was skipped, and note it if the test read an abstention as "no".

    A condition may rightly ask whether a function found anything, so that is no gap.
    """
    new_marks = scope.marks[marks_before:]
    scope.marks = scope.marks[:marks_before] + tuple(mark for mark in new_marks if mark not in _SKIPPING)
    if is_none(tested) and Gap.ABSTAINED in new_marks:
        scope.marks += (Gap.FALLBACK,)


def mark_check(scope: Scope, operands: Sequence[Value], is_equality: bool) -> None:
    """Note a check that had a missing value to check, or that found an empty text to be empty."""
    if is_equality and (operands[0] is None or operands[1] is None):
        return  # nothing is expected, so the row is skipped whatever the target gave
    for operand in operands:
        if type(operand) is Missing:
            scope.marks += (Gap.MISSING_VALUE,)
    if is_equality and is_blank_text(operands[0]) and is_blank_text(operands[1]):
        scope.marks += (ABSENCE_TEST,)


def without_answer(value: Value, worst: float | None, reason: str, scope: Scope) -> Value:
    """What a step that reads the output gives on a row with no finished answer: its worst value, or a failure."""
    if isinstance(value, Unscored) or ABSENCE_TEST in scope.marks:
        return value
    if value is None and gap_of(value, scope.marks) is None:
        return None
    if isinstance(value, str):  # labels have no worst, so such rows get a share of their own
        scope.marks = (Gap.NO_ANSWER,)
        return NO_ANSWER
    if _is_worst(value, worst):
        scope.marks = (Gap.NO_ANSWER,)
        return value
    return Unscored(reason, "no answer")


def _is_worst(value: Value, worst: float | None) -> bool:
    """A checklist's worst differs from row to row, so it is enough that it earned nothing."""
    if isinstance(value, EarnedShare) and worst != 1:
        return value <= 0
    return worst is not None and _point_of(value) == worst


def _point_of(value: Value) -> Value:
    """The value of a verdict's label, since a likelihood keeps the verdict's own value off the end of its scale."""
    if not isinstance(value, Verdict):
        return value
    if value.label:
        point = value.scale.point_named(value.label)
        if point:
            return point.value
    return value.value


def _lacks_a_value(answer: Value) -> bool:
    if isinstance(answer, dict):
        return any(map(_lacks_a_value, answer.values()))
    if isinstance(answer, list):
        return not answer or any(map(_lacks_a_value, answer))
    return answer is None
