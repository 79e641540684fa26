"""Checks that are valid, but hardly what their writer meant. Most of these could never fail, or never pass."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from evaldsl.assertions.cells import read_cell
from evaldsl.assertions.check import Check
from evaldsl.core.values import Value, to_text

_SHARES = ("bleu", "gleu", "rouge-n", "rouge-l", "rouge-s", "tool-call-f1")
_OF_PLAIN_TEXT = ("contains", "icontains", "starts-with")


@dataclass(frozen=True)
class CheckMistake:
    message: str
    hint: str | None
    is_error: bool = True  # false where the check may well be what was meant


def mistakes_of_check(check: Check) -> Iterator[CheckMistake]:
    name = check.name.removeprefix("not-")
    literal = None
    if name == "regex":
        literal = re.fullmatch(r"/(.+)/[gimsu]*", to_text(check.value))
    if literal:
        # JavaScript has no bare slash within a literal, so `/api/users/` is more likely a path.
        is_path = "/" in re.sub(r"\\.|\[[^\]]*\]", "", literal[1])
        yield CheckMistake(
            "the slashes around a `regex` are matched as text",
            "remove the slashes, or write the first as `[/]` if it is meant; to ignore case, start with `(?i)`",
            is_error=not is_path,
        )
    if name in _SHARES and check.threshold_or(0) > 1:
        yield CheckMistake(
            f"the threshold of `{check.name}` is above 1, but its score is never above 1",
            "give the threshold as a fraction, such as 0.75",
        )


def mistakes_of_cell(record: dict[str, Value]) -> Iterator[CheckMistake]:
    value = record.get("value")
    if not isinstance(value, str):
        return
    as_record = f'write the check as a record: `{{"type": "{record["type"]}", "value": …}}`'
    if record["type"].removeprefix("not-") in _OF_PLAIN_TEXT and re.fullmatch(r"([\"'])[^\"']+\1", value):
        # A quoted key of JSON is often meant. If it is not, only a check with `not-` passes unnoticed.
        yield CheckMistake(
            f"the quotes in a `{record['type']}` cell are part of the text to find",
            f"remove the quotes; if the text really contains them, {as_record}",
            is_error=record["type"].startswith("not-"),
        )
    if any(read_cell(line).get("value") != line.strip() for line in value.splitlines()[1:] if ":" in line):
        yield CheckMistake(
            "the later lines of a cell look like checks, but are read as part of the first check's value",
            f"put each check in its own column, or use a list; if they are one value, {as_record}",
        )
