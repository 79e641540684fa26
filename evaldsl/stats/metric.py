"""A named figure, with what it was measured by. A run keeps these, so that it can be compared without its spec."""

from dataclasses import dataclass, field

from evaldsl.core.values import Scale
from evaldsl.stats.algebra import TOTALS, parts_of
from evaldsl.stats.formula import Aggregate, Arithmetic, Formula


@dataclass(frozen=True)
class Metric:
    name: str
    text: str  # as the spec wrote it
    formula: Formula
    by: tuple[str, ...] = ()
    expression: str = ""  # a hash of all that it is written with
    rubrics: dict[str, str] = field(default_factory=dict)  # the fingerprint of each rubric and prompt, by name
    judges: tuple[str, ...] = ()
    better: str | None = None  # "higher" or "lower", where the spec shows which
    is_score: bool = False  # it is the mean of the score of its name
    scale: Scale | None = None
    needs_baseline: bool = False  # so it is skipped for the baseline itself
    has_breakdown: bool = False  # it also has a figure for each field or each kind of check
    reads_output: bool = False
    resource: str | None = None  # "latency", "tokens" or "cost", if it is an amount of one
    span: float | None = None  # from its least to its greatest possible value, where both are known

    @property
    def sign(self) -> int:
        """1 if a higher value is better, -1 if a lower one is, and 0 if that is not known."""
        return {"higher": 1, "lower": -1}.get(self.better or "", 0)

    @property
    def columns(self) -> list[str]:
        """The columns that its formula reads."""
        return list(dict.fromkeys(_columns_of(self.formula)))

    @property
    def has_slices(self) -> bool:
        """Whether it also has a figure for each group of rows, each field or each kind of check."""
        return bool(self.by) or self.has_breakdown

    @property
    def tie(self) -> float | None:
        """The middle of its scale, if it is a judge's choice between a target and the baseline."""
        return (self.scale.low + self.scale.high) / 2 if self.scale and self.needs_baseline else None

    @property
    def is_total(self) -> bool:
        """Whether a row that its `where` leaves out still counts, as a zero."""
        return all(part.function in TOTALS and part.where for part in parts_of(self.formula).values())

    @property
    def has_change_interval(self) -> bool:
        return not any(part.function in ("min", "max") for part in parts_of(self.formula).values())


def _columns_of(formula: Formula) -> list[str]:
    if isinstance(formula, Arithmetic):
        return _columns_of(formula.left) + _columns_of(formula.right)
    if isinstance(formula, Aggregate):
        return [column.name for column in formula.columns] + ([formula.where] if formula.where else [])
    return []
