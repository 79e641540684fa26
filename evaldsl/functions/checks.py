"""Functions that say yes or no about a value."""

import math
import re
import unicodedata

from evaldsl.core.content import text_if_parts
from evaldsl.core.values import Missing, Unscored, Value, as_number, to_plain, to_text
from evaldsl.functions.declaring import CannotCompute, Group, Pattern, needed_list, plain
from evaldsl.functions.lists import decided
from evaldsl.functions.patterns import first_match
from evaldsl.functions.schemas import follows, validator_of
from evaldsl.functions.spelling import folded, without_latex, without_thousands_marks

group = Group("checks")

# "A" is an article only before a word: not in "vitamin A", nor as the answer to a multiple-choice question.
_ARTICLE = re.compile(r"(?<![\w.'’-])(?:an?|the)\s++(?=[\"'“‘*_]{0,3}\w)")
_LETTER_A = re.compile(r"(?<=\w )A(?= )|\b[Aa](?=\s++[A-Za-z](?![\w'-]|\.\w| [a-z]{2}))")
_INTERVAL = re.compile(r"([\[(])\s*+[-+]?(?:[\d./]++|∞|inf)\s*+[,;]\s*+[-+]?(?:[\d./]++|∞|inf)\s*+([\])])")
# In a text without words: a factorial, and the brackets that change what is multiplied.
_NOTATION = re.compile(r"(?<=[\d)])!|[\d*/×^]\s?\(|\)\s?[*/×^(]")
_PIECE = re.compile(
    r"""(?P<kept>
        [^\W_]+
      | (?<=\d)[.,:/*](?=\d)              # 1.5 is not 15, nor 1/2 1.2
      | (?<![\w.])\.(?=\d)                # .5
      | (?<!\w)-(?=[$€£]?\.?\d)           # a minus sign
      | (?<=\b[a-z])[-\#](?!\w) | %       # B-, C#, 5%
    ) | (?P<gap>(?<=\d)[\s,;_-]++(?<!\s-)(?=\d)) | \S""",
    re.VERBOSE,
)


@group.declare
def contains(text: Value, part: Value, ignore_case: bool = False) -> bool:
    """Whether a text contains a substring, or a list contains an item.

    `contains("In Paris", "paris", ignore_case: true)` is `true`. Different Unicode forms of the same letter, digit,
    space, hyphen or quote are treated as equal, unless `part` is only punctuation.
    """
    text = needed_list(text)
    if not isinstance(part, dict):
        text, part = text_if_parts(text), text_if_parts(part)
    if isinstance(text, list):
        return any(items_equal(plain(item), part, ignore_case) for item in text)
    if isinstance(part, list) and isinstance(text, str):
        raise CannotCompute("`contains` takes one part: for a list, use `contains_any`", "bad argument")
    text, part = to_text(text), to_text(part)
    if not any(map(str.isalnum, part)):  # a check for a curly quote or a no-break space means that very character
        return part in text
    return folded(part, ignore_case) in folded(text, ignore_case)


def items_equal(a: Value, b: Value, ignore_case: bool) -> bool:
    if isinstance(a, str) and isinstance(b, str):
        return folded(a, ignore_case) == folded(b, ignore_case)
    if isinstance(a, int | float) or isinstance(b, int | float):
        return bool(as_number(a, "an item") == as_number(b, "an item"))
    return bool(to_plain(a) == to_plain(b))


@group.declare
def contains_any(text: Value, parts: list[Value], ignore_case: bool = False) -> bool | Unscored | None:
    """Whether a text or a list contains at least one of the parts. `contains_any("red", ["red", "blue"])` is `true`."""
    return decided(True, _contained(text, parts, ignore_case), parts)


@group.declare
def contains_all(text: Value, parts: list[Value], ignore_case: bool = False) -> bool | Unscored | None:
    """Whether a text or a list contains all of the parts. `contains_all("red", ["red", "blue"])` is `false`."""
    return decided(False, _contained(text, parts, ignore_case), parts)


def _contained(text: Value, parts: list[Value], ignore_case: bool) -> list[bool | Missing]:
    found: list[bool | Missing] = []
    for part in parts:
        if isinstance(part, Missing):
            found.append(part)
        elif part not in (None, ""):
            found.append(contains(text, part, ignore_case))
    return found


@group.declare
def starts_with(text: str, start: str) -> bool:
    """Whether a text starts with exactly `start`. `starts_with("Dear Ann", "Dear")` is `true`."""
    return text.startswith(start)


@group.declare
def ends_with(text: str, end: str) -> bool:
    """Whether a text ends with exactly `end`. `ends_with("Why?", "?")` is `true`."""
    return text.endswith(end)


@group.declare
def matches(text: str, pattern: Pattern) -> bool:
    """Whether the pattern matches anywhere in the text. `matches("Order 66", '[0-9]+')` is `true`.

    Put the pattern between `^` and `$` to match the whole text.
    """
    return first_match(pattern, text) is not None


@group.declare
def is_json(text: str, schema: Value = None) -> bool:
    """Whether the whole text is JSON, and follows the JSON Schema if one is given. `is_json("[1, 2]")` is `true`.

    JSON inside a code fence gives false; to allow a fence, write `is_json(json(output))`. The schema is a record or
    JSON text. Its `$ref`s must point inside the schema, because nothing is fetched.
    """
    from evaldsl.data import parse_json

    validator = None
    if schema is not None:
        validator = validator_of(to_text(schema))
    try:
        value = parse_json(text)
    except ValueError:
        return False
    return validator is None or follows(value, validator)


@group.declare
def same(a: str, b: str) -> bool:
    """Whether two texts are equal, ignoring case, spacing, articles and punctuation.

    `same("The U.S.", "us")` is `true`. Signs, symbols, decimal points, factorials and an interval's brackets are not
    ignored: `same("-1.5", "15")` is `false`. Markdown, LaTeX around an answer, and differences between Unicode forms of
    the same character are ignored.
    """
    if a == b:
        return True
    a = without_latex(folded(a))
    b = without_latex(folded(b))
    if _notation(a) != _notation(b):
        return False
    a_brackets = _INTERVAL.findall(a)
    b_brackets = _INTERVAL.findall(b)
    if a_brackets and b_brackets:
        if a_brackets != b_brackets:
            return False
        a = _INTERVAL.sub(_without_spaces, a)
        b = _INTERVAL.sub(_without_spaces, b)
    if _comparable(_without_articles(a)) == _comparable(_without_articles(b)):
        return True
    return _comparable(a) == _comparable(b)


def _without_spaces(match: re.Match[str]) -> str:
    return "".join(match[0].split())


def _notation(text: str) -> list[str]:
    """Return the marks that change a formula's meaning. A text with words has none."""
    if re.search(r"[^\W\d]{2}", text):
        return []
    return [_without_spaces(mark) for mark in _NOTATION.finditer(text)]


def _without_articles(text: str) -> str:
    """Remove the articles. The letter of "vitamin A deficiency" or of "A B" stays, as the only capital."""
    return _ARTICLE.sub("", "A".join(folded(part, True) for part in _LETTER_A.split(text)))


def _comparable(text: str) -> str:
    """Return the characters that count in a text. If it is all punctuation, that counts."""
    text = without_thousands_marks(folded(text, True))
    return "".join(map(_significant, _PIECE.finditer(text))) or "".join(text.split())


def _significant(piece: re.Match[str]) -> str:
    if piece.lastgroup:
        return piece["kept"] or " "
    character = piece[0]
    is_symbol_or_mark = unicodedata.category(character)[0] in "SM"
    if is_symbol_or_mark and character != "`":
        return character
    return ""


@group.declare
def close(a: float, b: float, within: float = 0.01) -> bool:
    """Whether two numbers differ by no more than `within`. `close(3.14, 3.1416)` is `true`."""
    gap = abs(a - b)
    # In binary, 1.01 - 1 is a hair over 0.01.
    return gap <= within or (within > 0 and math.isclose(gap, within, rel_tol=1e-9))
