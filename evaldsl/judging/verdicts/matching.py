"""Reading a verdict with the rubric's own regular expression."""

import re

from evaldsl.core.values import Sample, Scale
from evaldsl.functions.patterns import all_matches, captured, quoted
from evaldsl.judging.formats import ReplyFormat
from evaldsl.judging.verdicts.echoes import Judged
from evaldsl.judging.verdicts.points import Unreadable, agreed, read_point
from evaldsl.judging.verdicts.statements import MOST_STATEMENTS, TextRange
from evaldsl.judging.verdicts.voice import is_quoted

_NUMBER_GOES_ON = re.compile(r"\d*(?:[.,]\d+)?(?:%| ?(?:/|out of|or|to|[-–]) ?\d+(?:\.\d+)?)?")
_NUMBER_BEGAN = re.compile(r"(?:(?<!\w)[-−])?[\d.]{0,20}$")
_WITHIN_WORD = re.compile(r"(?<=[A-Za-z])[A-Za-z]")


def read_pattern(text: str, cut: bool, scale: Scale, reply: ReplyFormat, judged: Judged) -> Sample:
    """Read a verdict by the rubric's pattern. Raises Unreadable.

    Every match must give the same point, and one at least must be finished and surely the judge's own.
    """
    pattern = reply.pattern or ""
    matches = all_matches(pattern, text)
    if len(matches) > MOST_STATEMENTS:
        raise Unreadable(f"the pattern matches more than {MOST_STATEMENTS} times")
    readings = []
    sure = False
    for match in matches:
        span = captured(match)
        if span is None or any(edge in match.span() and _WITHIN_WORD.match(text, edge) for edge in span):
            continue
        # A bare label or number is in many a text by chance. With the pattern's own marks around it, it was planted.
        repeated = judged.holds_text(match[0])
        planted = repeated and match[0].strip() != text[span[0] : span[1]]
        if repeated and (is_quoted(text, match.start()) or judged.copied_at(text, *match.span())):
            continue
        start, end = _whole_number(text, span, match.span())
        readings.append((text[start:end], read_point(text[start:end], scale)))
        opens_line = _opens_line(text, match.start())
        if cut:
            is_finished = text[end : end + 2].strip(".,")
            if not planted and is_finished and (opens_line or _ends_line(text, match.end())):
                sure = True
        elif not planted or (opens_line and match.end() == len(text) and not judged.holds_text(text)):
            sure = True
    if not sure:
        raise Unreadable(f"the reply has no verdict of its own that matches {quoted(pattern)}")
    return Sample(*agreed(readings, scale), text)


def _opens_line(text: str, start: int) -> bool:
    before = text[max(start - 80, 0) : start].rpartition("\n")[2]
    return not before.strip(" *#")


def _ends_line(text: str, end: int) -> bool:
    after = text[end : end + 80].partition("\n")[0]
    return not after.strip(" *.\r")


def _whole_number(text: str, span: TextRange, match: TextRange) -> TextRange:
    """Widen a captured number by whatever the pattern left of it: the 0 of 10, the sign of -1, the rest of 3/10."""
    start, end = span
    if start == match[0] and text[start : start + 1].isdigit():
        began = _NUMBER_BEGAN.search(text, max(start - 21, 0), start)
        if began:
            start = began.start()
    if end == match[1] and text[end - 1 : end].isdigit():
        rest = _NUMBER_GOES_ON.match(text, end)
        if rest:
            end = rest.end()
    return start, end
