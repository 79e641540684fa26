"""What `evaldsl test` found."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from evaldsl.analysis.wording import number
from evaldsl.core.content import display_text
from evaldsl.core.errors import counted
from evaldsl.core.values import Unscored, to_text
from evaldsl.records.summary import TotalUsage
from evaldsl.reports.model.report import RunStatus
from evaldsl.reports.model.rows import NamedText
from evaldsl.runtime.rubric_tests import RubricTestResult, TestedRubrics
from evaldsl.stats import adjust, compare, estimate
from evaldsl.stats.figures import Figure
from evaldsl.stats.formula import Aggregate, Column, Frame

_PASS_RATE = Aggregate("mean", (Column("passed", "truth", 0, 1),))


class RubricTestLine(NamedTuple):
    rubric: str
    number: int
    judge: str
    status: Literal["passed", "missed", "unscored"]
    message: str
    details: list[NamedText]
    result: RubricTestResult


class JudgedRubric(NamedTuple):
    """One judge's results on one rubric's tests."""

    tests: list[RubricTestLine]
    falls_short: bool
    summary: str  # as in "3 of 4 passed"


class RubricTestReport(NamedTuple):
    status: RunStatus
    reason: str  # a sentence
    stopped: str | None
    min_pass: float
    misses: list[RubricTestLine]  # the tests that did not pass, without repeats of one failure
    rubrics: dict[str, dict[str, JudgedRubric]]  # by rubric, then by judge
    judges: dict[str, Figure]  # each one's pass rate and, after the first, its paired change from the first's
    untested: Sequence[str]  # the rubrics that have no tests
    usage: TotalUsage


def rubric_test_report(tested: TestedRubrics, min_pass: float, untested: Sequence[str]) -> RubricTestReport:
    tests = [_test_line(result) for result in tested.outcomes]
    grouped: dict[str, dict[str, list[RubricTestLine]]] = {}
    for test in tests:
        grouped.setdefault(test.rubric, {}).setdefault(test.judge, []).append(test)
    rubrics = {}
    failed = 0
    for name, by_judge in grouped.items():
        rubrics[name] = {judge: _judged_rubric(own, min_pass) for judge, own in by_judge.items()}
        if any(judged.falls_short for judged in rubrics[name].values()):
            failed += 1

    status: RunStatus
    unscored = count_with_status(tests, "unscored")
    if tested.stopped or unscored:
        status = "incomplete"
        reason = f"{counted(unscored, 'test')} could not be scored."
        if tested.stopped:
            reason += f" Stopped: {tested.stopped}"
    elif failed:
        status = "failed"
        reason = f"{failed} of {counted(len(rubrics), 'rubric')} fell below a pass rate of {min_pass:g}."
    else:
        status = "passed"
        reason = f"every rubric reached a pass rate of {min_pass:g}."
    return RubricTestReport(
        status, reason, tested.stopped, min_pass, _misses(tests), rubrics, _pass_rates(tests), untested, tested.usage
    )


def count_with_status(tests: Iterable[RubricTestLine], status: str) -> int:
    return sum(test.status == status for test in tests)


def _test_line(result: RubricTestResult) -> RubricTestLine:
    test = result.test
    verdict = result.verdict
    values = [*test.example.arguments.items(), ("the test's reason", test.example.because)]
    if isinstance(verdict, Unscored):
        message = verdict.reason
    else:
        values.append(("the judge's reasoning", verdict.reasoning))
        message = f"expected {to_text(test.example.verdict)}, got {verdict.label or number(verdict.value)}"
        if verdict.flipped:
            message += " (the two orders disagreed)"
    texts = [NamedText(name, display_text(value)) for name, value in values]
    details = [detail for detail in texts if detail.text]
    rubric = f"{test.file.removesuffix('.eval')}.{test.rubric.name}"
    return RubricTestLine(rubric, test.number, test.judge, result.status, message, details, result)


def _judged_rubric(tests: list[RubricTestLine], min_pass: float) -> JudgedRubric:
    passed = count_with_status(tests, "passed")
    unscored = count_with_status(tests, "unscored")
    falls_short = passed / len(tests) < min_pass
    summary = f"{passed} of {len(tests)} passed"
    if unscored:
        summary += f", {unscored} unscored"
    elif falls_short:
        summary += ", below the required rate"
    return JudgedRubric(tests, falls_short, summary)


def _misses(tests: Iterable[RubricTestLine]) -> list[RubricTestLine]:
    misses = []
    messages = set()  # a server that is down fails every test in the same words
    for test in tests:
        if test.status == "missed" or (test.status == "unscored" and test.message not in messages):
            misses.append(test)
            messages.add(test.message)
    return misses


def _pass_rates(tests: Iterable[RubricTestLine]) -> dict[str, Figure]:
    frames: dict[str, Frame] = defaultdict(lambda: Frame(columns={"passed": []}))
    for test in tests:
        frame = frames[test.judge]
        frame.keys.append(f"{test.rubric} {test.number}")
        if isinstance(test.result.verdict, Unscored):
            frame.columns["passed"].append(test.result.verdict)
        else:
            frame.columns["passed"].append(test.status == "passed")
    figures = {judge: estimate(_PASS_RATE, frame) for judge, frame in frames.items()}
    first, *others = frames
    for judge in others:
        figures[judge].change = compare(_PASS_RATE, frames[judge], frames[first])
    adjust([figure.change for figure in figures.values() if figure.change])
    return figures
