"""Regular expressions that cannot hang a run, whatever text a model writes."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from evaldsl.functions.declaring import CannotCompute

if TYPE_CHECKING:
    from regex import Match, Pattern

TIMEOUT = 2.0  # seconds for one pattern on one text
MOST_REPEATS = 100_000

_PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{(\d{1,12})(?:,\d*)?\}|.", re.DOTALL)


def pattern_problem(pattern: str) -> str | None:
    """Say why a regular expression cannot be used, if it cannot."""
    try:
        _compiled(pattern)
    except CannotCompute as error:
        return error.failure.reason
    return None


def first_match(pattern: str, text: str) -> "Match[str] | None":
    try:
        return _compiled(pattern).search(text, timeout=TIMEOUT)
    except (TimeoutError, MemoryError):
        raise _runaway(pattern) from None


def all_matches(pattern: str, text: str) -> "list[Match[str]]":
    try:
        return list(_compiled(pattern).finditer(text, timeout=TIMEOUT))
    except (TimeoutError, MemoryError):
        raise _runaway(pattern) from None


def captured(match: "Match[str]") -> tuple[int, int] | None:
    """Return the span of the first group that took part, or of the whole match if the pattern has no groups."""
    groups = match.re.groups
    if not groups:
        return match.span()
    for group in range(1, groups + 1):
        if match.start(group) >= 0:
            return match.span(group)
    return None


@lru_cache(maxsize=512)
def _compiled(pattern: str) -> "Pattern[str]":
    import regex

    if _unrolled_length(pattern) > MOST_REPEATS:
        problem = f"its repetition counts require more than {MOST_REPEATS:,} repeats"
    else:
        try:
            return regex.compile(pattern)
        except RecursionError:
            problem = "it nests too deeply"
        except Exception as error:  # besides its own error, the parser lets ValueError, KeyError and others out
            problem = str(error)
    raise CannotCompute(f"{quoted(pattern)} is not a valid regular expression: {problem}", "bad pattern")


def _unrolled_length(pattern: str) -> int:
    """Estimate a pattern's length with each `x{n}` written out n times. The engine does that, with no timeout."""
    groups = [0]  # the length so far of each group that is open
    last = 0  # the length of the piece that a count would repeat
    for piece in _PIECE.finditer(pattern):
        if piece[1]:
            groups[-1] += last * max(int(piece[1]) - 1, 0)
        elif piece[0] == "(":
            groups.append(0)
        elif piece[0] == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        else:
            last = 1
            groups[-1] += 1
        if groups[-1] > MOST_REPEATS:
            break
    return sum(groups)


def _runaway(pattern: str) -> CannotCompute:
    return CannotCompute(
        f"the pattern {quoted(pattern)} was stopped after {TIMEOUT:g} s; avoid repeats that can match the same text "
        "in many ways, as `(a|aa)+` does",
        "slow pattern",
    )


def quoted(pattern: str) -> str:
    """Return a pattern as a spec spells it, short enough for a message."""
    if len(pattern) > 60:
        pattern = pattern[:59] + "…"
    return f"'{pattern}'"
