"""Figures in words, the same in every report."""

import math

from evaldsl.core.errors import counted
from evaldsl.stats.catalog import definitions_in
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.metric import Metric

FEW_ROWS = 30


def is_whole(metric: Metric) -> bool:
    """Whether a whole value of it is exact, as a count's is and a mean's is not."""
    return all(definition.is_whole for definition in definitions_in(metric.formula))


def number(value: float | None, signed: bool = False, whole: bool = False) -> str:
    """A number with three decimals, or as many as a small one needs. With `whole`, a whole number has none."""
    if value is None:
        return "undefined"
    value = round(value, 12) or 0  # without the noise of floating point, and without a negative zero
    size = abs(value)
    sign = "+" if signed and value else ""
    if size >= 1e15 or 0 < size < 1e-7:
        return f"{value:{sign}.2e}"
    if whole and value == int(value):
        return f"{value:{sign},.0f}"
    return f"{value:{sign},.{_decimals(size)}f}"


def _decimals(size: float) -> int:
    if 0 < size < 0.01:
        return max(3, 1 - math.floor(math.log10(size)))
    if size < 10:
        return 3
    if size < 100:
        return 2
    if size < 1000:
        return 1
    return 0


def interval(part: Figure | Change, signed: bool = False, whole: bool = False) -> str:
    if part.low is None and part.high is None:
        return "-"
    coarse = whole and float(part.value or 0).is_integer()  # a count's change needs no thousandths
    widest = max(abs(part.low or 0), abs(part.high or 0))
    sign = "+" if signed else ""

    def shown(end: float | None) -> str:
        if end is None:
            return "?"
        if coarse and 1 <= abs(end) < 1000 and end != int(end):
            return f"{end:{sign}.1f}"
        if 0.001 <= abs(end) < 0.01 <= widest:  # nor does an end need more decimals than the other
            return f"{end:{sign}.3f}"
        return number(end, signed, whole)

    return f"{shown(part.low)} to {shown(part.high)}"


def p_value(change: Change) -> str:
    p = change.p if change.p_adjusted is None else change.p_adjusted
    if p is None:
        return "-"
    if p < 0.001:
        return "<0.001"
    return f"{p:.3f}"


def scored(figure: Figure) -> str:
    if figure.unscored:
        return f"{figure.n:,} of {figure.n + figure.unscored:,} scored"
    return f"{figure.n:,} scored"


def counts(figure: Figure) -> str:
    """All that a figure counts: "38 scored, 4 missed, 2 skipped"."""
    text = scored(figure)
    if figure.missed:
        text += f", {figure.missed:,} missed"
    if figure.skipped:
        text += f", {figure.skipped:,} skipped"
    return text


def pairs(figure: Figure) -> str:
    """What a figure's change rests on, where that is not the figure's own rows."""
    if figure.change is None or figure.change.n == figure.n:
        return ""
    return counted(figure.change.n, "pair")


def are_few(paired: int, rows: int) -> bool:
    """Whether so many rows lack a partner that a change may not speak for the whole."""
    return paired < 0.8 * rows


def finding(change: Change, better: str | None) -> str:
    """What a change says. It is called better or worse only where the spec shows which way is wanted."""
    if change.direction:
        if better is None:
            return change.direction
        worth = "better" if better == change.direction else "worse"
        return f"{change.direction} ({worth})"
    if change.value is None and change.n == 0:
        return "no rows in common"
    if change.value is None:
        return "undefined"
    if change.rose == change.fell == 0:
        return "no change"
    if change.p is None:
        return "not tested"
    return "no clear change"


def conclusion(change: Change, better: str | None) -> str:
    """The finding and, where it is not clear, the rows that it would take."""
    text = finding(change, better)
    if change.rows_needed:
        rows = counted(rounded_up(change.rows_needed), "row")
        text += f"; about {rows} would be needed to detect a change of this size"
    return text


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    if dollars >= 0.1 or not dollars:
        return f"${dollars:,.2f}"
    return f"${number(dollars)}"


def seconds(amount: float | None) -> str:
    if amount is None:
        return "-"
    if amount >= 0.095:
        return f"{amount:,.2f} s"
    return f"{amount:.3f} s"


def rounded_up(count: int) -> int:
    """A count rounded up to two digits, since an estimate of the rows needed is no more exact."""
    step: int = 10 ** max(0, len(str(count)) - 2)
    return -(-count // step) * step
