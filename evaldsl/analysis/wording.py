"""Figures in words, the same in every report."""

import math

from evaldsl.core.errors import counted
from evaldsl.stats.algebra import parts_of
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.metric import Metric

FEW_ROWS = 30

_KEEP_WHOLE = {"count", "sum", "min", "max", "median", "percentile"}


def is_whole(metric: Metric) -> bool:
    """Whether a whole value of it is exact, as a count's is and a mean's is not."""
    return {part.function for part in parts_of(metric.formula).values()} <= _KEEP_WHOLE


def number(value: float | None, signed: bool = False, whole: bool = False) -> str:
    """Three decimals, or as many as a small number needs. With `whole`, a whole number has none."""
    if value is None:
        return "undefined"
    value = round(value, 12) or 0  # without the noise of floating point, and without a negative zero
    size, sign = abs(value), "+" if signed and value else ""
    if size >= 1e15 or 0 < size < 1e-7:
        return f"{value:{sign}.2e}"
    decimals = 3 if size < 10 else 2 if size < 100 else 1 if size < 1000 else 0
    if 0 < size < 0.01:
        decimals = max(3, 1 - math.floor(math.log10(size)))
    return f"{value:{sign},.{0 if whole and value == int(value) else decimals}f}"


def interval(part: Figure | Change, signed: bool = False, whole: bool = False) -> str:
    if part.low is None and part.high is None:
        return "-"
    coarse = whole and float(part.value or 0).is_integer()  # a count's change needs no thousandths
    widest = max(abs(part.low or 0), abs(part.high or 0))

    def shown(end: float | None) -> str:
        if end is None:
            return "?"
        if coarse and 1 <= abs(end) < 1000 and end != int(end):
            return f"{end:{'+' if signed else ''}.1f}"
        if 0.001 <= abs(end) < 0.01 <= widest:  # nor does an end need more decimals than the other
            return f"{end:{'+' if signed else ''}.3f}"
        return number(end, signed, whole)

    return f"{shown(part.low)} to {shown(part.high)}"


def p_value(change: Change) -> str:
    p = change.p if change.p_adjusted is None else change.p_adjusted
    return "-" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def scored(figure: Figure) -> str:
    total = figure.n + figure.unscored
    return f"{figure.n:,} of {total:,} scored" if figure.unscored else f"{figure.n:,} scored"


def counts(figure: Figure) -> str:
    """All that a figure counts: "38 scored, 4 missed, 2 skipped"."""
    others = (f"{count:,} {word}" for count, word in ((figure.missed, "missed"), (figure.skipped, "skipped")) if count)
    return ", ".join([scored(figure), *others])


def pairs(figure: Figure) -> str:
    """What a figure's change rests on, where that is not the figure's own rows."""
    return counted(figure.change.n, "pair") if figure.change and figure.change.n != figure.n else ""


def are_few(paired: int, rows: int) -> bool:
    """Whether so many rows lack a partner that a change may not speak for the whole."""
    return paired < 0.8 * rows


def finding(change: Change, better: str | None) -> str:
    """What a change says. It is called better or worse only where the spec shows which way is wanted."""
    if change.direction:
        return change.direction + ("" if better is None else " (better)" if better == change.direction else " (worse)")
    if change.value is None:
        return "no rows in common" if change.n == 0 else "undefined"
    if change.rose == change.fell == 0:
        return "no change"
    return "not tested" if change.p is None else "no clear change"


def conclusion(change: Change, better: str | None) -> str:
    """The finding and, where it is not clear, the rows that it would take."""
    needed = (
        f"; about {counted(rounded_up(change.rows_needed), 'row')} would be needed to detect a change of this size"
        if change.rows_needed
        else ""
    )
    return finding(change, better) + needed


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    return f"${dollars:,.2f}" if dollars >= 0.1 or not dollars else f"${number(dollars)}"


def seconds(amount: float | None) -> str:
    return "-" if amount is None else f"{amount:,.2f} s" if amount >= 0.095 else f"{amount:.3f} s"


def rounded_up(count: int) -> int:
    """To two digits, since an estimate of the rows needed is no more exact."""
    step: int = 10 ** max(0, len(str(count)) - 2)
    return -(-count // step) * step
