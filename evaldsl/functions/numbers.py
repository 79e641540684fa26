"""Functions of one number."""

import math
from fractions import Fraction

from evaldsl.functions.declaring import CannotCompute, Group, needed_number

group = Group("numbers")

_MAX_DIGITS = 100


@group.declare
def abs_(number: float) -> float:
    """The absolute value of a number. `abs(-2.5)` is `2.5`."""
    return abs(number)


@group.declare
def round_(number: float, digits: int = 0) -> float:
    """A number rounded to `digits` decimal places. `round(3.14159, 2)` is `3.14`, and `round(1234, -2)` is `1200`.

    Halves round away from zero, as in a spreadsheet: `round(2.5)` is `3`, and `round(-2.5)` is `-3`. The number is
    rounded as it is written in decimal, so `round(2.675, 2)` is `2.68`.
    """
    if not (abs(digits) <= _MAX_DIGITS and digits % 1 == 0):
        wanted = f"a whole number from -{_MAX_DIGITS} to {_MAX_DIGITS}"
        raise CannotCompute(f"`digits` of `round` must be {wanted}, not {digits:g}", "bad argument")
    number = needed_number(number, "the argument `number` of `round`")
    is_float = isinstance(number, float)
    exact = Fraction(repr(number) if is_float else number)
    unit = Fraction(10) ** -int(digits)
    rounded = math.floor(abs(exact) / unit + Fraction(1, 2)) * unit
    if exact < 0:
        rounded = -rounded
    if is_float and digits > 0:
        return float(rounded)
    return int(rounded)
