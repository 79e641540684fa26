"""The point on a scale that a few words spell. The words must be the point, never merely hold it."""

import re
from collections.abc import Sequence
from typing import TypeAlias

from evaldsl.core.values import Point, Scale, plain_name, preview
from evaldsl.judging.formats import allowed

# A value and its label. An abstention has no value, and a number between the points no label.
Reading: TypeAlias = tuple[float | None, str | None]

LONGEST = 400  # characters of a verdict and its comment that are looked at

EMOJI = "\u2600-\u27bf\u2b50\ufe0f\U0001f300-\U0001faff"
INLINE_TAGS = "b|i|em|strong|code|p|br|value|label"
_MARKUP = re.compile(
    rf"\\(?:boxed|text\w*|math\w+)|\\(?=[_*()\[\]])|</?(?:{INLINE_TAGS})>|<!\[CDATA\[|\]\]>|[{EMOJI}]"
    r"|(?<!\w)\*+|\*+(?!\w)|[`$]"
)
_AROUND = " \t\r\n_\"'“”‘’«»「」[](){}"
_CAPTION = re.compile(r"(?:final )?(?:verdict|answer|label|score|rating|grade): *", re.IGNORECASE)
_CAPITAL_WITHIN = re.compile(r"(?<=[a-z])(?=[A-Z])")
_EMPHASIS = " *_`\"'“”."
_ANGLED = re.compile(r"<([^<>]+)>")
_COMMENT = re.compile(r"[(;:|—\n。]|[.,](?!\d)|!|\s[-–=]+\s|\s(?:because|since)\b|\s(?://|#)")

_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_DIGITS = r"(?:\d+(?:[.,]\d+)?|\.\d+)"
_NUMBER = rf"[-+−]?{_DIGITS}(?:e[-+]?\d+)?|(?a:{'|'.join(_WORDS)})"
_UNIT = r"(?: (?:points?|stars?))?"
_SCORE = re.compile(rf"({_NUMBER})[\])]*(?:\s*(%)|{_UNIT}(?:\s*(?:/|out of|of)\s*({_NUMBER}))?{_UNIT})", re.IGNORECASE)
_TOP = re.compile(
    rf"(?:out of|^\W*(?:/|of|max\w*:?))\s*({_NUMBER})\b"
    rf"|(?:scale\b[a-z ]{{0,10}}|^\W*(?:from |on an? )?)({_NUMBER})\s*(?:-|–|to|\.\.)\s*({_NUMBER})\b"
    rf"|({_DIGITS})[- ]point scale",
    re.IGNORECASE,
)
_HEDGE = re.compile(
    r"\b(?:or|if|unless|maybe|perhaps|possibly|probably|arguably|borderline|depending|otherwise|leaning|"
    r"(?:could|might) be)\b",
    re.IGNORECASE,
)
_OPENING_HEDGE = re.compile(
    r"\W*(?:(?:or|if|unless|assuming|provided|wait|actually|placeholder|default|n/a)\b"
    r"|(?:(?:but|only) )*(?:partly|partially|in part|mostly|somewhat|maybe|not(?: really| quite)?|no|false)\W*$)"
    r"|.*\b(?:(?:cannot|can['’]t|could not|unable to) (?:judge|tell|assess|evaluate|grade|rate|say)|not sure|unsure)\b",
    re.IGNORECASE,
)
_ARTICLE = re.compile(r"\b(?:the|an?) $", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"\W*|[<\[{(].*[>\]})]\W*|\W*(?:x+|n|your \w+.*|number|integer|string|label|value|score|verdict)(?:/\d+)?\W*",
    re.IGNORECASE,
)


class Unreadable(Exception):
    """Why a reply has no verdict, in words fit for both the user and the judge."""


def agreed(readings: Sequence[tuple[str, Reading | None]], scale: Scale) -> Reading:
    """Return the one point that all of a reply's verdicts spell, each given with its words."""
    points: dict[Reading, str] = {}
    for words, reading in readings:
        if reading is None:
            raise Unreadable(f"the verdict {preview(words)} is not {allowed(scale)}")
        points.setdefault(reading, words)
    if len(points) > 1:
        first, second, *_ = map(preview, points.values())
        raise Unreadable(f"the reply gives verdicts that disagree, {first} and {second}")
    return next(iter(points))


def read_point(words: str, scale: Scale, *, comment: bool = True) -> Reading | None:
    """Read the point that the words spell, markup aside. A `comment` may follow it, if that takes nothing back."""
    for point in scale.points:
        if point.label == words:
            return point.value, point.label
    bare = _MARKUP.sub("", words[:LONGEST]).strip()
    if angled := _ANGLED.fullmatch(bare):
        bare = angled[1]
    if caption := _CAPTION.match(bare):
        bare = bare[caption.end() :]
    bare = bare.lstrip(_AROUND)
    if len(words) <= LONGEST:
        reading = _exact(words, scale) or _exact(bare, scale)
        if reading:
            return reading
    if comment:
        return _before_comment(bare, scale)
    return None


def _before_comment(words: str, scale: Scale) -> Reading | None:
    marks = list(_COMMENT.finditer(words))[:4]
    # A label may itself hold a comma or a bracket, so the longest one wins.
    for mark in reversed(marks):
        reading = _exact(words[: mark.start()], scale)
        if reading is None:
            continue
        if _takes_back(words[mark.start() :], reading, scale):
            return None
        return reading
    return None


def _exact(words: str, scale: Scale) -> Reading | None:
    bare = words.strip(_AROUND).rstrip(_AROUND + ".,;!。")
    if scale.kind != "labels":
        return _exact_number(bare, scale)
    for spelling in (words, words.strip(_EMPHASIS), bare.removeprefix("- "), _CAPITAL_WITHIN.sub(" ", bare)):
        if point := scale.point_named(spelling):
            return point.value, point.label
    return None


def _exact_number(words: str, scale: Scale) -> Reading | None:
    score = _SCORE.fullmatch(words)
    if score is None:
        return None
    numeral, percent, out_of = score.groups()
    value = _number(numeral)
    if percent and scale.high != 100:
        return None
    if out_of and _number(out_of) != scale.high:
        return None
    if not scale.low <= value <= scale.high:
        return None
    if scale.high >= 1000 and re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", numeral):
        return None  # thousands, or a decimal comma
    if scale.kind != "whole":
        return value, scale.label_of(value)
    if value % 1:
        return None
    return int(value), scale.label_of(value)


def _number(text: str) -> float:
    text = text.lower()
    if text in _WORDS:
        return _WORDS.index(text)
    return float(text.replace(",", ".").replace("−", "-"))


def _takes_back(comment: str, reading: Reading, scale: Scale) -> bool:
    """Whether a comment hedges, names another scale, or offers another point."""
    if _OPENING_HEDGE.match(comment) or names_other_scale(comment, scale):
        return True
    comment = _TOP.sub(" ", comment)
    return any(_HEDGE.search(comment) or _is_offered(other, scale) for other in other_points(comment, reading, scale))


def _is_offered(point: re.Match[str], scale: Scale) -> bool:
    """Whether a comment offers a point as a verdict. In "the correct year" and "with 2 slips" it only describes."""
    before = point.string[: point.start()]
    after = point.string[point.end() :]
    describes = re.match(r" (?!(?:for|on|in|at|is|as|would|overall)\b)[^\W\d]", after)
    if scale.kind == "labels":  # "no" and "a" need no article
        return not (describes and (len(point[0]) <= 2 or _ARTICLE.search(before)))
    if not re.search(r"[\w(]", before):  # it opens the comment
        return True
    return not describes and scale.low <= _number(point[0]) <= scale.high


def names_other_scale(text: str, scale: Scale) -> bool:
    """Whether the text says "out of 10" or "1-10" where the scale is another."""
    if scale.kind == "labels":
        return False
    for match in _TOP.finditer(text):
        out_of, low, high, points = match.groups()
        if _number(out_of or high or points) != scale.high:
            return True
        if low and _number(low) != scale.low:
            return True
    return False


def other_points(text: str, reading: Reading, scale: Scale) -> list[re.Match[str]]:
    """Return each place where a short text names a label, or any number, other than the one read."""
    if scale.kind != "labels":
        numbers = re.finditer(rf"(?<![\w.]){_DIGITS}", text)
        return [number for number in numbers if _number(number[0]) != reading[0]]
    longest_first = sorted(scale.points, key=lambda point: -len(point.label))
    labels = re.finditer(rf"(?<!\w)(?:{'|'.join(map(_spellings, longest_first))})(?!\w)", text, re.IGNORECASE)
    return [label for label in labels if plain_name(label[0]) != plain_name(reading[1] or "")]


def _spellings(point: Point) -> str:
    return r"[\s_-]".join(map(re.escape, plain_name(point.label).split("_")))


def is_placeholder(words: str, scale: Scale) -> bool:
    """Whether words that spell no point are the format's own blank: `...`, `<1-5>`, `yes/no`."""
    words = words[:LONGEST].strip()
    if _PLACEHOLDER.fullmatch(words):
        return True
    named = {plain_name(match[0]) for match in other_points(words, (None, None), scale)}
    if scale.kind == "labels":
        return len(named) == len(scale.points)
    return {_number(number) for number in named} == {scale.low, scale.high}
