"""JUnit XML, as the schema of Jenkins's xUnit plugin describes it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evaldsl.reports.text import harmless

Outcome = Literal["passed", "failed", "error", "skipped"]

_ELEMENTS = {"failed": "failure", "error": "error", "skipped": "skipped"}
_NOT_CHARACTERS = re.compile("[\ufffe\uffff]")  # XML has no way to write these


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    classname: str
    outcome: Outcome
    message: str = ""
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Suite:
    name: str
    cases: Sequence[Case]


def junit_xml(suites: Sequence[Suite]) -> str:
    root = Element("testsuites", name="evaldsl", attrib=_counts([case for suite in suites for case in suite.cases]))
    for suite in suites:
        skipped = sum(case.outcome == "skipped" for case in suite.cases)
        attributes = {"name": _legal(suite.name), **_counts(suite.cases), "skipped": str(skipped)}
        SubElement(root, "testsuite", attributes).extend(map(_element, suite.cases))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _element(case: Case) -> Element:
    element = Element("testcase", name=_legal(case.name), classname=_legal(case.classname))
    if case.outcome in _ELEMENTS:
        # Some readers show only the attribute, and others only the text.
        inner = SubElement(element, _ELEMENTS[case.outcome], message=_legal(case.message))
        inner.text = _legal(case.detail or case.message)
    elif case.detail:
        SubElement(element, "system-out").text = _legal(case.detail)
    return element


def _counts(cases: Sequence[Case]) -> dict[str, str]:
    outcomes = [case.outcome for case in cases]
    counts = {"tests": len(outcomes), "failures": outcomes.count("failed"), "errors": outcomes.count("error")}
    return {name: str(count) for name, count in counts.items()}


def _legal(text: str) -> str:
    return _NOT_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], harmless(text))
