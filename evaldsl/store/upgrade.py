"""Reading a stored summary, and giving one of an earlier release what it lacks."""

import re
from collections.abc import Iterator
from typing import Any

from evaldsl.analysis.notes import figure_notes, run_notes
from evaldsl.records.notices import UNSCORED, Notice, notice
from evaldsl.records.summary import EvalResult, Summary


def read_summary(fields: Any) -> Summary:
    """Raises pydantic's ValidationError if the fields are not those of a summary."""
    summary = Summary.model_validate(fields)
    if "notices" not in fields:
        for result in summary.evals.values():
            _read_requirements(result)
        summary.notices = list(dict.fromkeys(_notices_of(summary)))
    return summary


def _read_requirements(result: EvalResult) -> None:
    """Only a requirement's text says which figures it gated, and whether it read a change."""
    for checked in result.requirements:
        words = set(re.findall(r"\w+", checked.text))
        checked.compares = not words.isdisjoint(("no_regression", "change"))
        tests_all = re.search(r"no_regression(?!\s*\(\s*(?!margin\s*:)[^\s)])", checked.text)
        if target_result := result.targets.get(checked.target):
            gated = [name for name in result.definitions if tests_all or name in words]
            target_result.gated = list(dict.fromkeys(target_result.gated + gated))


def _notices_of(summary: Summary) -> Iterator[Notice]:
    for name, result in summary.evals.items():
        for target, target_result in result.targets.items():
            for message in target_result.lacks:
                yield notice("blocker", UNSCORED, message, eval=name, target=target)
        for message in result.caveats:
            yield notice("warning", "caution", message, eval=name)
        yield from figure_notes(name, result, summary.against is not None)
    has_reason = any(target.lacks for result in summary.evals.values() for target in result.targets.values())
    if summary.status == "incomplete" and summary.is_finished and not has_reason:
        yield notice("blocker", UNSCORED, "some rows are unscored")
    for message in summary.warnings:
        yield notice("warning", "caution", message)
    yield from run_notes(summary)
