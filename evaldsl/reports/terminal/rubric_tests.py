"""What `evaldsl test` prints, as text or as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from evaldsl.analysis.wording import conclusion, interval, money, number, p_value
from evaldsl.core.errors import counted
from evaldsl.core.values import Unscored, to_plain
from evaldsl.reports.model.rubric_tests import JudgedRubric, RubricTestLine, RubricTestReport, count_with_status
from evaldsl.reports.terminal.summary import STATUS_STYLES
from evaldsl.reports.text import harmless, one_line, styled, table, wrapped
from evaldsl.runtime.rubric_tests import RubricTestResult
from evaldsl.stats.figures import Figure

FORMAT = 1


def rubric_test_lines(report: RubricTestReport, width: int) -> Iterator[str]:
    for test in report.misses:
        yield from _miss_lines(test, width)
        yield ""
    rows = []
    for name, by_judge in report.rubrics.items():
        rows.append([one_line(name), *(judged.summary for judged in by_judge.values())])
    yield from table(["rubric", *map(one_line, report.judges)], rows)
    yield ""
    headers = ["judge", "pass rate", "95% interval", "tests", "change", "its interval", "p", "finding"]
    rows = [_judge_cells(judge, figure) for judge, figure in report.judges.items()]
    yield from table(headers, rows, ("pass rate", "change", "p"))
    yield ""
    if report.untested:
        yield from wrapped(", ".join(report.untested), width, "Without tests: ", "  ")
    usage = report.usage
    yield f"{counted(usage.calls, 'call')} made, {usage.cached:,} from the cache, cost {money(usage.cost)}"
    status = styled(f"{report.status.capitalize()}:", STATUS_STYLES[report.status])
    yield f"{status} {harmless(report.reason)}"


def _miss_lines(test: RubricTestLine, width: int) -> Iterator[str]:
    title = f"{test.rubric}, test {test.number}, judged by {test.judge}"
    yield f"{styled(test.status, 'red')} {styled(one_line(title), 'bold')}"
    yield from wrapped(test.message, width)
    for name, text in test.details:
        yield from wrapped(one_line(text), width, f"  {styled(one_line(name) + ':', 'dim')} ", "    ")


def _judge_cells(judge: str, figure: Figure) -> list[str]:
    tests = f"{figure.n:,} scored"
    if figure.unscored:
        tests += f", {figure.unscored:,} not"
    cells = [one_line(judge), number(figure.value), interval(figure), tests]
    change = figure.change
    if not change:
        return [*cells, "", "", "", ""]
    finding = conclusion(change, "higher").replace(" row", " test")
    return [*cells, number(change.value, signed=True), interval(change, signed=True), p_value(change), finding]


def rubric_test_json(report: RubricTestReport) -> dict[str, Any]:
    rubrics = {}
    for name, by_judge in report.rubrics.items():
        rubrics[name] = {judge: _judged_json(judged) for judge, judged in by_judge.items()}
    return {
        "format": FORMAT,
        "status": report.status,
        "stopped": report.stopped,
        "min_pass": report.min_pass,
        "judges": {judge: asdict(figure) for judge, figure in report.judges.items()},
        "rubrics": rubrics,
        "untested": list(report.untested),
        "usage": report.usage.model_dump(mode="json"),
    }


def _judged_json(judged: JudgedRubric) -> dict[str, Any]:
    counts = {status: count_with_status(judged.tests, status) for status in ("passed", "missed", "unscored")}
    results = [test.result for test in judged.tests]
    return {"fingerprint": results[0].test.rubric.fingerprint, **counts, "tests": list(map(_result_json, results))}


def _result_json(result: RubricTestResult) -> dict[str, Any]:
    example = result.test.example
    verdict = result.verdict
    asked = {"status": result.status, "arguments": to_plain(dict(example.arguments)), "expected": example.verdict}
    if isinstance(verdict, Unscored):
        return asked | {"value": None, "reason": verdict.reason}
    return asked | {"value": verdict.value, "label": verdict.label, "reasoning": verdict.reasoning}
