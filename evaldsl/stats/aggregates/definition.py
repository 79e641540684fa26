"""The record that says all there is to know about an aggregate. Other code reads its fields, and never its name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Literal

from evaldsl.core.signatures import Signature
from evaldsl.core.values import Scale
from evaldsl.stats.aggregates.counting import Counting
from evaldsl.stats.formula import Aggregate
from evaldsl.stats.inference.intervals import Ends, Estimate
from evaldsl.stats.inference.observations import Observations

if TYPE_CHECKING:
    from evaldsl.stats.inference.measure import Measure


class Interval(Enum):
    """What an aggregate has in place of a method of its own."""

    BOOTSTRAP = auto()  # its `measure` is resampled
    NONE = auto()


@dataclass(frozen=True, kw_only=True)
class LabelReading:
    """How an aggregate reads labels. Each function is given the options of the call."""

    # Whether labels are only equal or different, with no distance between them.
    is_nominal: Callable[[Mapping[str, Any]], bool]
    # Whether two labels of this scale are told apart even if they have the same value.
    by_name: Callable[[Mapping[str, Any], Scale], bool]


@dataclass(frozen=True, kw_only=True)
class AggregateDefinition:
    """No field has a default, so that one that is forgotten is an error.

    `check` and `plan` read these records, and must not load numpy. So a function imports `stats.measures` when called.
    """

    signature: Signature
    counting: Counting
    labels: LabelReading | None  # None if it reads no labels

    value: Callable[[Observations], float] | None  # None if its `measure` gives the value
    # The form that is resampled, for a bootstrap and in any formula of several aggregates. None if no interval of it
    # could be honest.
    measure: "Callable[[Observations], Measure] | None"
    interval: Callable[[Observations], Estimate] | Interval
    change: Callable[[Observations, Observations], Estimate] | Interval  # the first less the second, on the same rows

    range: Callable[[Aggregate], Ends]  # the least and the greatest possible value, where they are known
    better: Literal["higher", "lower"] | None  # None if that depends on what its columns hold
    rises: bool  # it rises with its first column, so a gap is at its worst at an end of that column
    is_prediction: bool  # it says how well two columns agree, so a gap is at its worst as a wrong prediction

    is_mean: bool  # it is the average of its observations, so a run can stop early on it
    is_total: bool  # it grows with the number of rows, and a row that `where` leaves out adds a zero
    has_row_values: bool  # each observation has a value of its own, so a change counts those that rose and fell
    has_human_labels: bool  # its second column has people's labels for a sample of the rows
    is_by_name: bool  # it gives a value for each of the names in its second and later columns
    is_by_label: bool  # it has no value, but a share for each label of its column, and `options["labels"]` lists some
    is_whole: bool  # a whole value of it is exact, and is shown without decimals
    keeps_unit: bool  # of an amount of time, tokens or money, it is an amount of the same

    def __post_init__(self) -> None:
        if self.measure is not None and self.change is not Interval.NONE:
            return
        has_only_a_value = self.measure is None and self.interval is Interval.NONE and self.change is Interval.NONE
        if not (has_only_a_value and self.value):
            raise TypeError(f"`{self.name}` needs a `measure` and a `change`, or else a `value` and no interval at all")

    @property
    def name(self) -> str:
        return self.signature.name


def range_of_column(aggregate: Aggregate) -> Ends:
    """The range of an aggregate that lies among the values of its first column."""
    column = aggregate.columns[0]
    return column.low, column.high
