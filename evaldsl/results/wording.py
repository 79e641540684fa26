"""Figures in words, the same in every report."""

import math

from evaldsl.errors import counted
from evaldsl.stats.figures import Change, Figure


def number(value: float | None, signed: bool = False) -> str:
    """Three decimals, or as many as a small number needs."""
    if value is None:
        return "undefined"
    size = abs(value)
    decimals = 3 if size == 0 or 0.01 <= size < 10 else 2 if 10 <= size < 100 else 1 if 100 <= size < 1000 else 0
    if 0 < size < 0.01:
        decimals = min(8, max(3, 1 - math.floor(math.log10(size))))
    return f"{value:{'+' if signed and value else ''},.{decimals}f}"


def interval(part: Figure | Change, signed: bool = False) -> str:
    if part.low is None and part.high is None:
        return "-"
    low, high = ("?" if end is None else number(end, signed) for end in (part.low, part.high))
    return f"{low} to {high}"


def p_value(change: Change) -> str:
    p = change.p if change.p_adjusted is None else change.p_adjusted
    return "-" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def scored(figure: Figure) -> str:
    total = figure.n + figure.unscored
    return f"{figure.n:,} of {total:,} scored" if figure.unscored else f"{figure.n:,} scored"


def conclusion(change: Change, better: str | None) -> str:
    """What a change says. It is called better or worse only where the spec shows which way is wanted."""
    if change.direction:
        return change.direction + ("" if better is None else " (better)" if better == change.direction else " (worse)")
    if change.value is None:
        return "no rows in common" if change.n == 0 else "undefined"
    if change.rows_needed:
        return f"no clear change; about {counted(_rounded_up(change.rows_needed), 'row')} would show one this size"
    return "no change" if change.rose == change.fell == 0 else "no clear change"


def money(dollars: float | None) -> str:
    return (
        "unknown" if dollars is None else f"${dollars:,.2f}" if dollars >= 0.1 or not dollars else f"${number(dollars)}"
    )


def _rounded_up(count: int) -> int:
    step = 10 ** max(0, len(str(count)) - 2)
    return int(math.ceil(count / step) * step)
