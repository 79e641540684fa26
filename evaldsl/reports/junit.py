"""JUnit XML, as the schema of Jenkins's xUnit plugin describes it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evaldsl.records.summary import EvalResult, Summary
from evaldsl.reports.digest import losses_of
from evaldsl.reports.notices import labelled_lines, notes_of, status_in_words
from evaldsl.reports.text import harmless

CaseStatus = Literal["passed", "failed", "error", "skipped"]

_ELEMENTS = {"failed": "failure", "error": "error", "skipped": "skipped"}
_OUTCOMES: dict[str, CaseStatus] = {
    "passed": "passed",
    "failed": "failed",
    "not shown": "error",
    "not checked": "skipped",
}
_NOT_CHARACTERS = re.compile("[\ufffe\uffff]")  # XML has no way to write these


@dataclass(frozen=True)
class JUnitCase:
    name: str
    classname: str
    outcome: CaseStatus
    message: str = ""
    detail: str = ""
    seconds: float = 0  # some readers refuse a case without a time


@dataclass(frozen=True)
class Suite:
    name: str
    cases: Sequence[JUnitCase]


def junit_of(summary: Summary) -> str:
    """A case for each requirement and one for completeness, so that they fail exactly when the exit code does."""
    suites = [Suite(name, list(_requirements(name, it))) for name, it in summary.evals.items() if it.requirements]
    return junit_xml([*suites, Suite("evaldsl", [_completeness(summary)])])


def _requirements(name: str, result: EvalResult) -> Iterator[JUnitCase]:
    for it in result.requirements:
        if it.applies:
            yield JUnitCase(it.text, f"{name}.{it.target}", _OUTCOMES[it.outcome], it.reason or "")


def _completeness(summary: Summary) -> JUnitCase:
    losses = (
        f"{name}, {it.target}, {', '.join(it.scores)}: {it.amount} unscored, first row {it.trouble.key}: "
        + it.trouble.reason
        for name, result in summary.evals.items()
        for it in losses_of(result)
    )
    notes = [f"note: {note}" for name in (*summary.evals, None) for note in notes_of(summary, name)]
    detail = "\n".join(filter(None, [summary.stopped, *losses, *labelled_lines(summary), *notes]))
    outcome: CaseStatus = "error" if summary.status == "incomplete" else "passed"
    return JUnitCase("the run is complete", "evaldsl", outcome, status_in_words(summary), detail, summary.seconds or 0)


def junit_xml(suites: Sequence[Suite]) -> str:
    root = Element("testsuites", name="evaldsl", attrib=_counts([case for suite in suites for case in suite.cases]))
    for suite in suites:
        skipped = sum(case.outcome == "skipped" for case in suite.cases)
        attributes = {"name": _legal(suite.name), **_counts(suite.cases), "skipped": str(skipped)}
        SubElement(root, "testsuite", attributes).extend(map(_element, suite.cases))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _element(case: JUnitCase) -> Element:
    element = Element("testcase", name=_legal(case.name), classname=_legal(case.classname), time=_time([case]))
    if case.outcome in _ELEMENTS:
        # Some readers show only the attribute, and others only the text.
        inner = SubElement(element, _ELEMENTS[case.outcome], message=_legal(case.message))
        inner.text = _legal(case.detail or case.message)
    elif case.detail:
        SubElement(element, "system-out").text = _legal(case.detail)
    return element


def _counts(cases: Sequence[JUnitCase]) -> dict[str, str]:
    outcomes = [case.outcome for case in cases]
    counts = {"tests": len(outcomes), "failures": outcomes.count("failed"), "errors": outcomes.count("error")}
    return {name: str(count) for name, count in counts.items()} | {"time": _time(cases)}


def _time(cases: Sequence[JUnitCase]) -> str:
    return f"{sum(case.seconds for case in cases):.3f}"


def _legal(text: str) -> str:
    return _NOT_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], harmless(text))
