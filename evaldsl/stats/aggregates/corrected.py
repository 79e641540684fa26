"""A judge's mean, corrected by people's labels for some of the rows."""

from typing import TYPE_CHECKING

from evaldsl.core.signatures import Kind, Parameter, Signature
from evaldsl.stats.aggregates.counting import Counting, ScoredEntries
from evaldsl.stats.aggregates.definition import AggregateDefinition, Interval, range_of_column
from evaldsl.stats.inference import intervals
from evaldsl.stats.inference.intervals import Estimate
from evaldsl.stats.inference.observations import Observations
from evaldsl.stats.states import SCORED, SKIPPED, replaced

if TYPE_CHECKING:
    from evaldsl.stats.inference.measure import Measure


def _optional_label(states: list[bytes]) -> list[bytes]:
    """An entry needs the judge's value, and may lack a label."""
    judged, human = states
    return [judged, replaced(human, SKIPPED, SCORED)]


def _labelled_repeats(entries: ScoredEntries) -> Observations:
    if not entries.frame.repeats:
        return entries.by_entry()
    judged, human = entries.columns
    rows = [_labelled_row(judged[row], human[row]) for row in entries.rows()]
    return entries.by_row([[value for value, _ in rows], [label for _, label in rows]])


def _labelled_row(judged: list[float], human: list[float | None]) -> tuple[float, float | None]:
    """Average one row's repeats. A label is of one output, so it is set against the judge's value for that alone."""
    labels = [label for label in human if label is not None]
    if not labels:
        return intervals.mean(judged), None
    of_labelled = [value for value, label in zip(judged, human, strict=True) if label is not None]
    return intervals.mean(of_labelled), intervals.mean(labels)


def _measure(observations: Observations) -> "Measure":
    from evaldsl.stats.measures import corrected

    return corrected.measure(observations)


def _interval(observations: Observations) -> Estimate:
    from evaldsl.stats.measures import corrected

    return corrected.estimate(observations)


CORRECTED = AggregateDefinition(
    signature=Signature(
        "corrected",
        (Parameter("judged", Kind.NUMBER), Parameter("human", Kind.NUMBER)),
        Kind.NUMBER,
        "Estimates the mean that people would have given, from the judge's values on all rows and human labels on "
        "some rows. The labelled rows must be a random sample.",
        "Judge error",
    ),
    counting=Counting(needs=_optional_label, observations=_labelled_repeats, has_tries=False),
    labels=None,
    value=None,
    measure=_measure,
    interval=_interval,
    change=Interval.BOOTSTRAP,
    range=range_of_column,
    better=None,
    rises=True,
    is_prediction=False,
    is_mean=False,
    is_total=False,
    has_row_values=False,
    has_human_labels=True,
    is_by_name=False,
    is_by_label=False,
    is_whole=False,
    keeps_unit=False,
)

DEFINITIONS = [CORRECTED]
