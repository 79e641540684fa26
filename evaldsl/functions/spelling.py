"""Brings the ways to write one text to one spelling: Unicode forms, case and LaTeX."""

import re
import unicodedata
from functools import lru_cache

# Characters that a reader cannot see, or cannot tell from a space or a hyphen.
_LOOKALIKES = str.maketrans(
    dict.fromkeys("\u00ad\u061c\u200b\u200e\u200f\u202a\u202b\u202c\u2060\u2066\u2067\u2068\u2069\ufe0f\ufeff", "")
    | dict.fromkeys("\u00a0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f", " ")
    | dict.fromkeys("\u2010\u2011", "-")
)
_VARIANTS = dict(zip("‒–−‘’ʼ“”⁄\u066a\u066b\u066c", "---'''\"\"/%.,", strict=True))
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})++(?!,?\d)")
_ONE_CHARACTER_FRACTION = re.compile("[¼-¾⅐-⅞]")

_STYLED = re.compile(
    r"\\(?:boxed|fbox|mbox|text(?:bf|it|rm|tt|sf|normal)?|math(?:bf|rm|it|sf|tt)|boldsymbol|bm|emph|underline)"
    r"\s*+\{((?:[^{}]|\{[^{}]*+\})*+)\}"
)
_FRACTION = re.compile(r"\\[dtc]?frac\s*+(\{[^{}]*+\}|\d)\s*+(\{[^{}]*+\}|\d)")
# As in Pandoc, the dollar signs of "$5 or $6" enclose no formula.
_FORMULA = re.compile(r"(?<!\\)(\$\$?)(?!\s)((?:[^$\\]|\\.)++)(?<!\s)\1(?!\d)|^\s*+(\$\$?)([^$]++)\3[\s.]*+$")
_SIDE_BY_SIDE = re.compile(r"(?<=\d[}$])\s*+(?=\\boxed|\$\d)")  # two answers, whose digits must not run together
_DEGREES = re.compile(r"\^\s?(?:\\circ|\{\\circ\})")
_COMMAND = re.compile(r"\\(?:[a-zA-Z]++|.)|\{,\}")
_COMMANDS = {
    **dict.fromkeys(("(", ")", "[", "]", "!", "left", "right", "displaystyle"), ""),
    **dict.fromkeys((",", ";", ":", " ", "quad", "qquad"), " "),
    **{sign: sign for sign in "$%&#_"},
    "degree": "°", "euro": "€", "pounds": "£", "pi": "π", "infty": "∞", "sqrt": "√", "times": "×", "pm": "±",
    "le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠",
}  # fmt: skip
_MOST_NESTING = 4


def canonical(text: str) -> str:
    """Return one spelling for texts that look identical."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text.translate(_LOOKALIKES))


def folded(text: str, ignore_case: bool = False) -> str:
    """Return one spelling for texts that read alike: also full-width letters, any script's digits, and curly quotes."""
    if text.isascii():
        return text.lower() if ignore_case else text
    text = _BEYOND_ASCII.sub(lambda found: _plain_character(found[0]), canonical(text))
    if ignore_case:
        text = text.casefold().replace("i\u0307", "i")
    return unicodedata.normalize("NFC", text)


@lru_cache(maxsize=8192)
def _plain_character(character: str) -> str:
    if character.isdecimal():
        return str(int(character))
    # NFKC alone would make 102 of 10², and 11/2 of 1½.
    if unicodedata.decomposition(character).startswith(("<super>", "<sub>", "<fraction>")):
        return character
    return _VARIANTS.get(character) or unicodedata.normalize("NFKC", character)


def without_thousands_marks(text: str) -> str:
    return _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)


def without_latex(text: str) -> str:
    r"""Return a folded text with its formulas as plain text: `$\boxed{\frac{1}{2}}$` is `1/2`.

    Unknown commands stay.
    """
    text = _ONE_CHARACTER_FRACTION.sub(_as_latex, _SIDE_BY_SIDE.sub("; ", text))
    if "$" in text:
        text = _FORMULA.sub(lambda formula: formula[2] or formula[4], text)
    if "\\" not in text and "{,}" not in text:
        return text
    text = _COMMAND.sub(_command_text, _DEGREES.sub("°", text))
    for _ in range(_MOST_NESTING):
        text = _STYLED.sub(r"\1", _FRACTION.sub(_divided, text))
    return text


def _command_text(command: re.Match[str]) -> str:
    if command[0] == "{,}":
        return ","
    return _COMMANDS.get(command[0][1:], command[0])


def _as_latex(fraction: re.Match[str]) -> str:
    above, below = unicodedata.normalize("NFKC", fraction[0]).split("⁄")
    return rf"\frac{{{above}}}{{{below}}}"


def _divided(fraction: re.Match[str]) -> str:
    written = "/".join(map(_fraction_part, fraction.groups()))
    # The space keeps 2\frac{1}{2} from becoming 21/2.
    start, end = fraction.span()
    if fraction.string[start - 1 : start].isdigit():
        written = " " + written
    if fraction.string[end : end + 1].isdigit():
        written += " "
    return written


def _fraction_part(part: str) -> str:
    part = part.strip("{} ")
    if re.fullmatch(r"-?[\w.,]+", part):
        return part
    return f"({part})"
