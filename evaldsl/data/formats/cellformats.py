"""A spreadsheet's cell as the sheet shows it, in English: 3 is "3", 0.5 may be "50%" and 42 may be "00042".

The libraries for Excel's number formats miss common ones, so the formats are applied here.
"""

import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from itertools import takewhile

# The codes that a workbook refers to by number. Dates that follow the reader's locale are left out, and come as ISO.
BUILT_IN = {
    1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00",
    15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM", 19: "h:mm:ss AM/PM", 20: "h:mm", 21: "h:mm:ss",
    22: "yyyy-mm-dd hh:mm", 37: "#,##0", 38: "#,##0", 39: "#,##0.00", 40: "#,##0.00", 45: "mm:ss", 46: "[h]:mm:ss",
}  # fmt: skip

_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|AM/PM|[0#?.,]+(?:E[+-]0+)?|([ymdhs])\1*|.', re.IGNORECASE)
_DIGITS = re.compile(r"([#,]*[0,]*0|[#,]*#|)(?:\.(0*)(#*))?(?:[eE]\+(0+))?")
_ROUNDING = Context(prec=700, rounding=ROUND_HALF_UP)


def shown(value: object, code: str | None) -> str:
    """Return a cell's text under a format code.

    A format that is not understood gives the plain value: a number in full, or a date as ISO 8601.
    """
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return _shown_number(value, code)
    if isinstance(value, datetime.timedelta):
        return _duration(value, code)
    if code and isinstance(value, datetime.date | datetime.time):
        return _moment(value, code) or str(value)
    return str(value)


def _shown_number(value: float, code: str | None) -> str:
    digits = f"{value:.15g}" if abs(value) < 1e15 else repr(value)  # a sheet shows 15 digits
    number = Decimal(digits)
    if code and number.is_finite():
        return _number(number, code) or _general(number)
    return _general(number)


def _duration(value: datetime.timedelta, code: str | None) -> str:
    minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
    text = f"{minutes // 60}:{minutes % 60:02}"
    if value.days < 0:
        text = f"-{text}"
    if code and "s" not in code.lower():
        return text
    return f"{text}:{seconds:02}"


def _general(number: Decimal) -> str:
    if number.is_finite() and -10 < number.adjusted() < 21:
        return f"{number.normalize():f}"
    return f"{number:E}"


@lru_cache(maxsize=256)
def _tokens(code: str) -> list[str]:
    """Return the tokens of the code's first section, which is the one for positive numbers."""
    tokens = (token[0] for token in _TOKEN.finditer(code))
    return list(takewhile(lambda token: token != ";", tokens))


def _literal(token: str) -> str | None:
    """Return what a token shows whatever the value, or None if it is not that kind."""
    if token[0] == '"':
        return token[1:-1]
    if token[0] == "\\":
        return token[1:]
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token[0] in "_*" or re.fullmatch(r"\[(?:[a-z]{3,}|color\d+)\]", token, re.IGNORECASE):  # padding and colours
        return ""
    if re.fullmatch(r"[^\w#?@\[]|[.,]+", token):
        return token
    return None


def _number(number: Decimal, code: str) -> str | None:
    # A negative number keeps its minus rather than take brackets or red, so that it still reads as a number.
    tokens = _tokens(code)
    size = abs(number) * 100 ** tokens.count("%")
    pieces = [_literal(token) for token in tokens]
    slots = [index for index, piece in enumerate(pieces) if piece is None]
    digits = None
    if len(slots) == 1:
        digits = _digits(size, tokens[slots[0]])
    if digits:
        pieces[slots[0]] = digits
    elif slots and all(not tokens[index].strip("0") for index in slots) and size == int(size):
        digits = str(int(size)).zfill(sum(len(tokens[index]) for index in slots))  # such as 000-00-0000
        for index in reversed(slots[1:]):
            width = len(tokens[index])
            pieces[index] = digits[-width:]
            digits = digits[:-width]
        pieces[slots[0]] = digits
    else:
        return None
    text = "".join(piece or "" for piece in pieces).strip()
    if number < 0 and re.search("[1-9]", text):
        return f"-{text}"
    return text


def _digits(size: Decimal, pattern: str) -> str | None:
    parts = _DIGITS.fullmatch(pattern)
    if not parts:
        return None
    whole, fixed, optional, exponent = (part or "" for part in parts.groups())
    places = len(fixed + optional)
    if exponent:
        mantissa, power = f"{float(size):.{places}E}".split("E")
        return f"{mantissa}E{int(power):+0{len(exponent) + 1}}"
    rounded = size.quantize(Decimal(1).scaleb(-places), context=_ROUNDING)
    layout = ",f" if "," in whole else "f"
    before, _, after = format(rounded, layout).partition(".")
    before = before.zfill(whole.count("0"))
    after = after.rstrip("0").ljust(len(fixed), "0")
    if after:
        return f"{before}.{after}"
    return before


def _moment(value: datetime.date | datetime.time, code: str) -> str | None:
    if isinstance(value, datetime.time):
        moment = datetime.datetime.combine(datetime.date(1899, 12, 31), value)
    elif isinstance(value, datetime.datetime):
        moment = value
    else:
        moment = datetime.datetime.combine(value, datetime.time())
    tokens = _tokens(code)
    fields = [token.lower() for token in tokens if token[0] in "ymdhsYMDHS"]
    half_days = any(token.upper() == "AM/PM" for token in tokens)
    pieces = []
    seen = 0
    for token in tokens:
        if token[0] in "ymdhsYMDHS":
            follows_hours = seen > 0 and "h" in fields[seen - 1]
            precedes_seconds = seen + 1 < len(fields) and "s" in fields[seen + 1]
            pieces.append(_field(moment, token.lower(), follows_hours or precedes_seconds, half_days))
            seen += 1
        elif token.upper() == "AM/PM":
            pieces.append("AM" if moment.hour < 12 else "PM")
        elif re.fullmatch(r"\.0{1,6}", token):
            pieces.append(f".{moment.microsecond:06}"[: len(token)])
        elif token in "TZ年月日":
            pieces.append(token)
        else:
            literal = _literal(token)
            if literal is None:
                return None
            pieces.append(literal)
    return "".join(pieces)


def _field(moment: datetime.datetime, token: str, among_times: bool, half_days: bool) -> str:
    """Show one field of a date or a time. Next to hours or seconds, `m` is the minute and not the month."""
    letter, width = token[0], len(token)
    if letter == "y":
        if width > 2:
            return f"{moment.year:04}"
        return f"{moment.year % 100:02}"
    if letter == "m" and width > 2:
        return _name(_MONTHS.split()[moment.month - 1], width)
    if letter == "d" and width > 2:
        return _name(_DAYS.split()[moment.weekday()], width)
    if letter == "m":
        number = moment.minute if among_times else moment.month
    elif letter == "d":
        number = moment.day
    elif letter == "s":
        number = moment.second
    elif half_days:
        number = moment.hour % 12 or 12
    else:
        number = moment.hour
    return str(number).zfill(min(width, 2))


def _name(name: str, width: int) -> str:
    """Three letters in a code, as in `mmm`, ask for a short name."""
    return name[:3] if width == 3 else name
