"""The config's tests as cases: one for each row of the dataset, with `defaultTest` and scenarios merged in."""

import os
from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from evaldsl.core.errors import EvaldslError
from evaldsl.promptfoo.document import Date, Record, place_of, texts_in
from evaldsl.promptfoo.draft import Case, Draft
from evaldsl.promptfoo.files import DATA_SUFFIXES, SCHEME, is_code, is_reference
from evaldsl.promptfoo.findings import ConfigTooLarge, Place, excerpt
from evaldsl.promptfoo.tables import read_table, test_of_row
from evaldsl.promptfoo.variables import resolved

MAX_ROWS = 100_000

_FIELDS = (
    "description",
    "vars",
    "assert",
    "options",
    "metadata",
    "threshold",
    "prompts",
    "providers",
    "providerOutput",
)
_REMEDIES = {
    "provider": "declare a target for it, and give the targets a `where`",
    "assertScoringFunction": "write the rule as a `score`",
}


def read_cases(config: Record, draft: Draft) -> list[Case]:
    default = Record(config.at("defaultTest"))
    with draft.findings.attempt(default.place):
        default = next(_tests(config.get("defaultTest"), default.place, draft), default)
    tests = list(_tests(config.get("tests"), config.at("tests"), draft))
    for scenario in _records(config.get("scenarios"), config.at("scenarios"), draft):
        scenario.report_others(draft.findings, "a scenario", ("config", "tests"), ("description",))
        own = list(_tests(scenario.get("tests"), scenario.place, draft)) or [Record(scenario.place)]
        shared = list(_tests(scenario.get("config"), scenario.place, draft))
        _check_count(len(tests) + len(own) * len(shared), scenario.place)
        tests += [_merged(test, data) for data in shared for test in own]
    cases: list[Case] = []
    for test in tests if config.get("tests") or config.get("scenarios") else [Record(default.place)]:
        with draft.findings.attempt(test.place):
            skips = test.record("options").over(default.record("options")).get("disableDefaultAsserts")
            whole = _merged(test, Record(default.place, [("assert", [])]).over(default) if skips else default)
            for date in (it for it in texts_in([whole["vars"], whole["assert"]]) if isinstance(it, Date)):
                message = f"`{date}` is kept as text, where promptfoo reads a date and prints something else"
                draft.findings.omit(date.place, message, "if the text is what you meant, nothing needs changing")
            inherited = len(whole["assert"]) - len(test.get("assert") or [])
            for variables in _combinations(whole, len(cases), draft):
                cases.append(Case(whole, *resolved(variables, test.place, draft), inherited))
                draft.count(cases[-1].variables, whole["assert"], place=test.place)
    return cases


def _merged(test: Record, base: Record) -> Record:
    merged = Record(test.place, ((name, it) for name, it in test.items() if it is not None))
    merged.places = test.places
    merged = merged.over(base)
    for name in ("vars", "options", "metadata"):
        merged[name] = test.record(name).over(base.record(name))
    merged["assert"] = [*(base.get("assert") or []), *(test.get("assert") or [])]
    return merged


def _tests(value: Any, place: Place, draft: Draft) -> Iterator[Record]:
    for test in _records(value, place, draft):
        with draft.findings.attempt(test.place):
            if "path" in test:
                yield from _tests(test.of("path", str), test.place, draft)
                continue
            test.report_others(draft.findings, "a test", _FIELDS, remedies=_REMEDIES)
            test = Record(test.place).over(test)
            if isinstance(test.get("vars"), str | list):
                parts = _records(test["vars"], test.at("vars"), draft, test.place.path.parent)
                test["vars"] = Record(test.at("vars"), (field for part in parts for field in part.items()))
            if test.get("assert"):
                test["assert"] = list(_records(test["assert"], test.at("assert"), draft))
            for name in ("vars", "options", "metadata"):
                test.record(name)
            yield test


def _records(value: Any, place: Place, draft: Draft, folder: Path | None = None, depth: int = 0) -> Iterator[Record]:
    """The mappings that a field holds, or that the files named in it do."""
    with draft.findings.attempt(place := place_of(value, place)):
        if isinstance(value, Record):
            yield value
        elif isinstance(value, list):
            yield from (record for item in value for record in _records(item, place, draft, folder, depth))
        elif isinstance(value, str) and depth < 3:
            yield from _records(_in_files(value, draft, folder), place, draft, folder, depth + 1)
        elif value is not None:
            raise EvaldslError(f"expected a mapping or a file, but found {excerpt(value)}")


def _in_files(reference: str, draft: Draft, folder: Path | None) -> list[Any]:
    if is_code(reference):
        remedy = "save the tests that it generates as JSON, name that file in the config, and import again"
        raise EvaldslError(f"{excerpt(reference)} is code, which is not run", remedy)
    name, sheet = reference.split("#", 1) if ".xlsx#" in reference or ".xls#" in reference else (reference, "")
    found: list[Any] = []
    for path in draft.files.matching(name, folder):
        if path.suffix in (".csv", ".xlsx", ".xls"):
            found += map(test_of_row, read_table(path, draft.files, sheet))
        elif path.suffix in (*DATA_SUFFIXES, ".jsonl"):
            found.append(draft.files.data(path))
        else:
            raise EvaldslError(f"{excerpt(reference)} is not a CSV, Excel, JSON, JSONL or YAML file")
    return found


def _combinations(test: Record, before: int, draft: Draft) -> Iterator[dict[str, Any]]:
    """A list of texts, or a glob, gives a case for each of its items."""
    variables, expands = test["vars"], not test["options"].get("disableVarExpansion")
    choices = []
    for value in variables.values():
        is_texts = isinstance(value, list) and value and isinstance(value[0], str)
        choices.append(value if expands and is_texts else [value])
        if expands and is_reference(value) and "*" in value:
            with draft.findings.attempt(place_of(value, test.place)):
                choices[-1] = [SCHEME + os.path.relpath(it, draft.files.folder) for it in draft.files.matching(value)]
    _check_count(before + prod(map(len, choices)), test.place)
    return (dict(zip(variables, values, strict=True)) for values in product(*choices))


def _check_count(count: int, place: Place) -> None:
    if count > MAX_ROWS:
        raise ConfigTooLarge(place, f"the tests expand to more than the limit of {MAX_ROWS:,} rows", "split the config")
