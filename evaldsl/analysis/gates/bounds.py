"""Testing a requirement's comparison on given figures, and saying why it does not hold."""

from collections.abc import Mapping

from evaldsl.analysis import wording
from evaldsl.compiler.clauses import Clause, Reference
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.core.errors import counted
from evaldsl.stats.comparison import disagreement
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.frames import slice_named
from evaldsl.stats.metric import Metric

COUNTS = ("n", "skipped", "unscored")
_P_VALUES = ("p", "p_adjusted")


def part_of(whole: Figure, reference: Reference) -> Figure | Change:
    """The slice or the change that a reference reads. It is empty if there is none."""
    figure = slice_of(whole, reference) or Figure()
    if reference.change:
        return figure.change or Change()
    return figure


def slice_of(whole: Figure, reference: Reference) -> Figure | None:
    """The figure or the slice that a reference names, if there is one."""
    if reference.slice is None:
        return whole
    return slice_named(whole.by, reference.slice)


def shortfall(clause: Clause, values: dict[str, float], definitions: Mapping[str, Metric]) -> str:
    """The values that a failed clause read, and how far they are from its limit."""
    wholes = {}
    for text, reference in clause.references.items():
        is_whole = reference.part not in _P_VALUES and wording.is_whole(definitions[reference.metric])
        wholes[text] = is_whole or reference.part in COUNTS
    message = ", ".join(f"{text} is {wording.number(value, whole=wholes[text])}" for text, value in values.items())
    left, right = _sides(clause, values)
    if left is None or right is None or left == right:
        return message
    return f"{message}, which misses the limit by {wording.number(abs(left - right), whole=all(wholes.values()))}"


def unlike_finding(clause: Clause, parts: Mapping[str, Figure | Change]) -> str | None:
    """Why the report finds no clear change where this test, by its interval or its p, does."""
    for text, part in parts.items():
        if not (isinstance(part, Change) and clause.references[text].part in ("low", "high", "p")):
            continue
        if why := disagreement(part):
            return f"the change is not reported as clear: {why}"
    return None


def _sides(clause: Clause, values: dict[str, float]) -> list[float | None]:
    """The numbers on the two sides of a comparison."""
    if not clause.sides:
        return [None, None]
    sides = [side(Scope({}, values)) for side in clause.sides]
    return [side if isinstance(side, int | float) else None for side in sides]


def rounded(clause: Clause, values: dict[str, float]) -> dict[str, float]:
    """The values to 12 digits. A mean of 0.1s may come out as 0.10000000000000002, which must not fail `<= 0.1`."""
    left, right = _sides(clause, values)
    if left is not None and left == right:
        return values
    fractions = {text: float(f"{value:.12g}") for text, value in values.items() if value != int(value)}
    return values | fractions


def cause_of(clause: Clause, parts: Mapping[str, Figure | Change], values: dict[str, float]) -> str:
    """Whether a worse result or too few rows is to blame: would the test hold at the estimate, or in its interval?"""

    def holds_with(moved: dict[str, float]) -> bool:
        return clause.test(Scope({}, values | moved)) is True

    def holds_at(end: str) -> bool:
        ends = {text: getattr(part, end) for text, part in parts.items()}
        return holds_with({text: value for text, value in ends.items() if value is not None})

    read = {reference.part for reference in clause.references.values()}
    if read == {"n"} and holds_with(dict.fromkeys(values, 10**12)):
        return ": too few rows"
    if read & set(COUNTS):
        return ""
    if read & set(_P_VALUES):
        if not holds_with({text: 0 for text, reference in clause.references.items() if reference.part in _P_VALUES}):
            return ": the difference is clear"
        if any(part.value for part in parts.values()):
            return ": there are too few rows to show that this difference is not due to chance"
        return ": there is no difference"
    if holds_at("value"):
        return ": the estimate itself passes, so the cause is too few rows"
    if holds_at("low") or holds_at("high"):
        rows = counted(min(part.n for part in parts.values()), "row")
        return f": the result is worse than required, though with {rows} that may be due to chance"
    return ": the result is worse than required"
