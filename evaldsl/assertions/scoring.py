"""Running a row's checks, and whether the row passed. These are promptfoo's rules, but for a check that has no result.

Without a threshold, every check with a weight must pass. With one, the weighted mean of their scores must reach it. A
check with no result leaves the row undecided only if its result could have changed that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from evaldsl.assertions.check import Check, CheckedOutput, CheckOutcome
from evaldsl.core.values import CheckResult, Unscored
from evaldsl.functions.declaring import CannotCompute

CheckRunner = Callable[[Check], CheckOutcome | Unscored | None]


@dataclass
class Scored:
    """Of one check, or of several together."""

    passed: bool | Unscored
    low: float  # its score lies between these, which are equal unless a check has no result
    high: float
    results: list[CheckResult] = field(default_factory=list)

    def as_result(
        self, name: str, threshold: float | None, metric: str | None = None, weight: float = 1
    ) -> CheckResult:
        score = self.low if self.low == self.high else None
        reason = "a check has no result" if score is None else f"the checks score {score:.4g}"
        reason += "" if threshold is None else f", and {threshold:g} is needed to pass"
        return CheckResult(
            name, metric, weight, None if isinstance(self.passed, Unscored) else self.passed, score, reason
        )


def run_check(check: Check, subject: CheckedOutput) -> CheckOutcome | Unscored | None:
    assert check.type
    try:
        outcome = check.type.run(check, subject)
    except CannotCompute as error:
        return error.failure
    return outcome.negated(check.type.inverts_score) if outcome and check.negated else outcome


def combine(checks: Sequence[Check], threshold: float | None, run: CheckRunner) -> Scored | None:
    """None if no check applies to the row."""
    parts = [(check, part) for check in checks if (part := _scored(check, run))]
    if not parts:
        return None
    counted = [(check.weight, part) for check, part in parts if check.weight]
    total = sum(weight for weight, _ in counted) or 1
    # Weights of 0.7 and 0.1 must reach a threshold of 0.8, which their sum in floating point does not.
    low = round(sum(weight * part.low for weight, part in counted) / total, 12)
    high = round(sum(weight * part.high for weight, part in counted) / total, 12)
    failure = next((part.passed for _, part in counted if isinstance(part.passed, Unscored)), None)
    if threshold is None:
        passed = False if any(part.passed is False for _, part in counted) else failure or True
    elif low >= threshold or high < threshold:
        passed = low >= threshold
    else:  # a set may be decided while its score is not
        unknown = (it.failure for _, part in counted for it in part.results if it.failure)
        passed = failure or next(unknown)
    return Scored(passed, low, high, [result for _, part in parts for result in part.results])


def _scored(check: Check, run: CheckRunner) -> Scored | None:
    if check.type is None:
        return _scored_set(check, run)
    outcome = run(check)
    if isinstance(outcome, Unscored):
        low, high = check.type.scores
        result = CheckResult(check.name, check.metric, check.weight, None, None, outcome.reason, outcome)
        return Scored(outcome, *((1 - high, 1 - low) if check.negated else (low, high)), results=[result])
    if outcome is None:
        return None
    result = CheckResult(check.name, check.metric, check.weight, outcome.passed, outcome.score, outcome.reason)
    return Scored(outcome.passed, outcome.score, outcome.score, [result])


def _scored_set(check: Check, run: CheckRunner) -> Scored | None:
    if (scored := combine(check.members, check.threshold, run)) is None:
        return None
    if check.metric or check.threshold is not None:
        scored.results.append(scored.as_result(check.name, check.threshold, check.metric, check.weight))
    return scored
