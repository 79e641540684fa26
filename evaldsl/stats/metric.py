"""A named figure, with what it was measured by. A run keeps these, so that it can be compared without its spec."""

from dataclasses import dataclass, field

from evaldsl.core.checklists import Checklist
from evaldsl.core.values import NO_ANSWER, Scale
from evaldsl.stats.aggregates.definition import Interval
from evaldsl.stats.algebra import is_plain_mean
from evaldsl.stats.catalog import definition_of, definitions_in
from evaldsl.stats.formula import Aggregate, Arithmetic, Formula, parts_of
from evaldsl.stats.shares import is_share, label_in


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
    label_signs: dict[str, int] = field(default_factory=dict)  # of a share: 1 or -1 for each label that is required
    is_score: bool = False  # it is the mean of the score of its name
    scale: Scale | None = None
    needs_baseline: bool = False  # so it is skipped for the baseline itself
    has_breakdown: bool = False  # it also has a figure for each field, kind of check or tag
    reads_output: bool = False
    fields: tuple[str, ...] = ()  # those of a target's results that it reads by name
    resource: str | None = None  # "latency", "tokens" or "cost", if it is an amount of one
    span: float | None = None  # from its least to its greatest possible value, where both are known
    steps: tuple[str, ...] = ()  # of a score in a run: itself, and the lets and scores that it rests on

    @property
    def sign(self) -> int:
        """1 if a higher value is better, -1 if a lower one is, and 0 if that is not known."""
        if self.better == "higher":
            return 1
        if self.better == "lower":
            return -1
        return 0

    def sign_of(self, slice_name: str | None) -> int:
        """The sign of one slice. Each label of a share has its own."""
        if not (self.is_share and slice_name):
            return self.sign
        signs = {NO_ANSWER: -1} | self.label_signs
        label = label_in(slice_name, signs, bool(self.by))
        return signs[label] if label else 0

    def better_of(self, slice_name: str | None) -> str | None:
        return {1: "higher", -1: "lower"}.get(self.sign_of(slice_name))

    @property
    def columns(self) -> list[str]:
        """The columns that its formula reads."""
        return list(dict.fromkeys(_columns_of(self.formula)))

    @property
    def has_slices(self) -> bool:
        """Whether it also has a figure for each group of rows, or for each field, kind of check, tag or label."""
        return bool(self.by) or self.has_breakdown or self.is_share

    @property
    def is_share(self) -> bool:
        """Whether it has only a figure for each label. No direction is better for all of them."""
        return is_share(self.formula)

    @property
    def checklist(self) -> Checklist | None:
        """The checklist whose value it is, if it is such a score. People's labels of one have no items."""
        if self.is_score and self.rubrics and isinstance(self.formula, Aggregate):
            return self.formula.columns[0].checklist
        return None

    @property
    def tie(self) -> float | None:
        """The middle of its scale, if it is a judge's choice between a target and the baseline."""
        if not (self.scale and self.needs_baseline):
            return None
        return (self.scale.low + self.scale.high) / 2

    @property
    def is_plain_mean(self) -> bool:
        """Whether it is the mean of one column over the rows, and nothing more."""
        return is_plain_mean(self.formula)

    @property
    def is_total(self) -> bool:
        """Whether a row that its `where` leaves out still counts, as a zero."""
        return all(definition_of(part).is_total and part.where for part in parts_of(self.formula).values())

    @property
    def has_change_interval(self) -> bool:
        if self.is_share:
            return True
        return all(definition.change is not Interval.NONE for definition in definitions_in(self.formula))


def _columns_of(formula: Formula) -> list[str]:
    if isinstance(formula, Arithmetic):
        return _columns_of(formula.left) + _columns_of(formula.right)
    if not isinstance(formula, Aggregate):
        return []
    names = [column.name for column in formula.columns]
    if formula.where:
        names.append(formula.where)
    return names
