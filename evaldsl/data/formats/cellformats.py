"""A spreadsheet's cell as the sheet shows it, in English: 3 is "3", 0.5 may be "50%" and 42 may be "00042"."""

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
    """A format that is not understood gives the plain value: a number in full, or a date as ISO 8601."""
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        number = Decimal(f"{value:.15g}") if abs(value) < 1e15 else Decimal(repr(value))  # a sheet shows 15 digits
        return (code and number.is_finite() and _number(number, code)) or _general(number)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        text = f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}"
        return text if code and "s" not in code.lower() else f"{text}:{seconds:02}"
    if isinstance(value, datetime.date | datetime.time):
        return (code and _moment(value, code)) or str(value)
    return str(value)


def _general(number: Decimal) -> str:
    return f"{number.normalize():f}" if number.is_finite() and -10 < number.adjusted() < 21 else f"{number:E}"


@lru_cache(maxsize=256)
def _tokens(code: str) -> list[str]:
    """Those of the code's first section, which is the one for positive numbers."""
    return list(takewhile(";".__ne__, (token[0] for token in _TOKEN.finditer(code))))


def _literal(token: str) -> str | None:
    """What a token shows whatever the value, or None if it is not that kind."""
    if token[0] in '"\\':
        return token[1:-1] if token[0] == '"' else token[1:]
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token[0] in "_*" or re.fullmatch(r"\[(?:[a-z]{3,}|color\d+)\]", token, re.IGNORECASE):  # padding and colours
        return ""
    return token if re.fullmatch(r"[^\w#?@\[]|[.,]+", token) else None


def _number(number: Decimal, code: str) -> str | None:
    # A negative number keeps its minus rather than take brackets or red, so that it still reads as a number.
    tokens = _tokens(code)
    size = abs(number) * 100 ** tokens.count("%")
    pieces = [_literal(token) for token in tokens]
    slots = [index for index, piece in enumerate(pieces) if piece is None]
    if len(slots) == 1 and (digits := _digits(size, tokens[slots[0]])):
        pieces[slots[0]] = digits
    elif slots and all(not tokens[index].strip("0") for index in slots) and size == int(size):
        digits = str(int(size)).zfill(sum(len(tokens[index]) for index in slots))  # such as 000-00-0000
        for index in reversed(slots[1:]):
            digits, pieces[index] = digits[: -len(tokens[index])], digits[-len(tokens[index]) :]
        pieces[slots[0]] = digits
    else:
        return None
    text = "".join(piece or "" for piece in pieces).strip()
    return f"-{text}" if number < 0 and re.search("[1-9]", text) else text


def _digits(size: Decimal, pattern: str) -> str | None:
    if not (parts := _DIGITS.fullmatch(pattern)):
        return None
    whole, fixed, optional, exponent = (part or "" for part in parts.groups())
    places = len(fixed + optional)
    if exponent:
        mantissa, power = f"{float(size):.{places}E}".split("E")
        return f"{mantissa}E{int(power):+0{len(exponent) + 1}}"
    rounded = size.quantize(Decimal(1).scaleb(-places), context=_ROUNDING)
    before, _, after = format(rounded, ",f" if "," in whole else "f").partition(".")
    after = after.rstrip("0").ljust(len(fixed), "0")
    return before.zfill(whole.count("0")) + (f".{after}" if after else "")


def _moment(value: datetime.date | datetime.time, code: str) -> str | None:
    if isinstance(value, datetime.time):
        moment = datetime.datetime.combine(datetime.date(1899, 12, 31), value)
    else:
        moment = value if isinstance(value, datetime.datetime) else datetime.datetime.combine(value, datetime.time())
    tokens = _tokens(code)
    fields = [token.lower() for token in tokens if token[0] in "ymdhsYMDHS"]
    half_days = any(token.upper() == "AM/PM" for token in tokens)
    pieces, seen = [], 0
    for token in tokens:
        if token[0] in "ymdhsYMDHS":
            before, after = fields[seen - 1] if seen else "", "".join(fields[seen + 1 : seen + 2])
            pieces.append(_field(moment, token.lower(), "h" in before or "s" in after, half_days))
            seen += 1
        elif token.upper() == "AM/PM":
            pieces.append("AM" if moment.hour < 12 else "PM")
        elif re.fullmatch(r"\.0{1,6}", token):
            pieces.append(f".{moment.microsecond:06}"[: len(token)])
        elif (literal := token if token in "TZ年月日" else _literal(token)) is not None:
            pieces.append(literal)
        else:
            return None
    return "".join(pieces)


def _field(moment: datetime.datetime, token: str, among_times: bool, half_days: bool) -> str:
    letter, width = token[0], len(token)
    if letter == "y":
        return f"{moment.year:04}" if width > 2 else f"{moment.year % 100:02}"
    if letter in "md" and width > 2:
        name = _MONTHS.split()[moment.month - 1] if letter == "m" else _DAYS.split()[moment.weekday()]
        return name[:3] if width == 3 else name
    numbers = {
        "m": moment.minute if among_times else moment.month,
        "d": moment.day,
        "h": (moment.hour % 12 or 12) if half_days else moment.hour,
        "s": moment.second,
    }
    return str(numbers[letter]).zfill(min(width, 2))
