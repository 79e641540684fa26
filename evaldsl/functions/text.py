"""Functions that measure and reshape text."""

import re

from evaldsl.core.content import text_if_parts
from evaldsl.core.values import DecimalComma, ListCell, Missing, SheetNumber, Value, preview, read_number, to_text
from evaldsl.functions.declaring import CannotCompute, Group, needed_list
from evaldsl.functions.spelling import folded, without_latex

group = Group("text")

# These scripts put no spaces between words, so each character is taken as one, with its marks. Compiled at first use.
_CHARACTER_WORD = (
    r"([\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*)"
)
_WIDE_PUNCTUATION = re.compile("[\u3001-\u3003\u3008-\u3011\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f]")

_WRAPPED = re.compile(r"(\*\*?|__?|`|\$\$?|\"|')(.+)\1")
_AMOUNT = re.compile(r"([-+]?)([$€£¥₹₩]\s?)?(.+?)\s?([%$€£¥₹₩°])?")
_FRACTION = re.compile(r"([-+]?\d+)\s?/\s?([1-9]\d*)", re.ASCII)
_FULL_STOPS = str.maketrans("。।۔", "...")
_POINT_OR_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def split_words(text: str) -> list[str]:
    if not text.isascii():
        import regex

        text = regex.sub(_CHARACTER_WORD, r" \1 ", _WIDE_PUNCTUATION.sub(" ", text))
    return text.split()


@group.declare
def lower(text: str) -> str:
    """The text in lower case. `lower("Yes")` is `"yes"`."""
    return text.lower()


@group.declare
def upper(text: str) -> str:
    """The text in upper case. `upper("Yes")` is `"YES"`."""
    return text.upper()


@group.declare
def trim(text: str) -> str:
    """The text without leading and trailing whitespace. `trim(" yes ")` is `"yes"`."""
    if isinstance(text, SheetNumber):
        return text
    if isinstance(text, DecimalComma):
        return DecimalComma(text.strip())
    return text.strip()


@group.declare
def len_(value: Value) -> int:
    """The number of characters in a text, items in a list or fields in a record. `len("four")` is `4`."""
    value = needed_list(value)
    if isinstance(value, (str, list, dict)):
        return len(value)
    return len(to_text(value))


@group.declare
def words(text: str) -> int:
    """The number of words, separated by whitespace. `words("It opens at 9.")` is `4`.

    In scripts without spaces, such as Chinese, Japanese and Thai, each character counts as a word.
    """
    return len(split_words(text))


@group.declare
def split(text: str, sep: str) -> list[str]:
    """Splits a text at each `sep`, without trimming the parts. `split("a;b", ";")` is `["a", "b"]`."""
    if not sep:
        raise CannotCompute("the argument `sep` of `split` is empty", "bad argument")
    return text.split(sep)


@group.declare
def join(items: list[Value], sep: str) -> str | Missing:
    """Joins the items into one text with `sep` between them, leaving out `none`. `join(["a", 2], "-")` is `"a-2"`."""
    for item in items:
        if isinstance(item, Missing):
            return item
    return sep.join(to_text(item) for item in items if item is not None)


@group.declare
def replace(text: str, old: str, new: str) -> str:
    """Replaces every `old` in the text with `new`. `replace("a-b", "-", " ")` is `"a b"`."""
    if not old:
        return text
    return text.replace(old, new)


@group.declare
def number(text: Value) -> float | Missing:
    """Parses a text as a number, or gives missing if it is not one. `number("$2,125.")` is `2125`.

    A currency, percent or degree sign, a full stop, and Markdown or LaTeX around the number are ignored, and nothing is
    rescaled: `number("50%")` is `50`. A fraction is divided: `number("3/4")` is `0.75`. The digits may be in any
    script. Words are never ignored, because "2 million" is not 2; extract the number with `find` first.
    """
    if isinstance(text, bool):
        return int(text)
    if isinstance(text, (int, float)):
        return text
    if isinstance(text, str):
        found = read_number(text)
        if found is None:
            found = _decorated_number(text)
        if found is not None:
            return found
    return Missing(f"{preview(text)} is not a number; `find` can pick one out of longer text")


def _decorated_number(text: str) -> float | None:
    """Read a number that has a sign such as `$`, Markdown, LaTeX or a full stop around it, or that is a fraction."""
    bare = text.strip()
    if len(bare) > 200:
        return None
    bare = without_latex(folded(bare)).translate(_FULL_STOPS).strip().removesuffix(".").rstrip()
    while wrapped := _WRAPPED.fullmatch(bare):
        bare = wrapped[2].strip().removesuffix(".")
    amount = _AMOUNT.fullmatch(bare)
    if amount is None:
        return None
    sign, before, digits, after = amount.groups("")
    if digits.endswith("."):
        return None  # "18..." goes on
    if fraction := _FRACTION.fullmatch(sign + digits):
        return int(fraction[1]) / int(fraction[2])
    if isinstance(text, DecimalComma):
        return read_number(DecimalComma(sign + digits))
    if "€" in before + after and _POINT_OR_THOUSANDS.fullmatch(digits) and ("." in digits or after):
        return None  # where euros are spent, 1.250 is as often 1250
    return read_number(sign + digits)


@group.declare
def text(value: Value) -> str:
    """Converts a value to the text that a prompt would show, with lists and records as JSON.

    `text([1, true])` is `"[1, true]"`. For content parts, the result is their text.
    """
    if isinstance(value, ListCell | SheetNumber):
        return str(value)
    return to_text(text_if_parts(value))
