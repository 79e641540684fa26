"""The ways in which a row can lack real evidence for a figure, other than by the dataset's choice."""

from enum import StrEnum


class Gap(StrEnum):
    """Each value is also the code of the blocker that gaps of this kind can cause."""

    FAILURE = "failures"
    FALLBACK = "fallback"
    ABSTAINED = "abstained"
    NO_RESULT = "no-result"
    EMPTY_RETRIEVAL = "empty-retrieval"
    MISSING_VALUE = "missing-value"
    NO_ANSWER = "no-answer"
    CUT_OFF = "cut-off"
    UNLABELLED = "unlabelled"
    DISPUTED = "disputed"
    NOT_RESCORED = "not-rescored"
    ROWS_REMOVED = "rows-removed"
    ROWS_SKIPPED = "rows-skipped"
    INPUT_EDITED = "input-edited"
