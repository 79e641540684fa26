"""Bradley–Terry strengths from pairwise verdicts."""

from typing import TYPE_CHECKING

from evaldsl.core.signatures import Kind, Parameter, Signature
from evaldsl.stats.aggregates.counting import WEIGHTED
from evaldsl.stats.aggregates.definition import AggregateDefinition
from evaldsl.stats.inference.intervals import Estimate
from evaldsl.stats.inference.observations import Observations

if TYPE_CHECKING:
    from evaldsl.stats.inference.measure import Measure


def _measure(observations: Observations) -> "Measure":
    from evaldsl.stats.measures import strength

    return strength.measure(observations)


def _interval(observations: Observations) -> Estimate:
    from evaldsl.stats.measures import strength

    return strength.estimate(observations)


def _change(ours: Observations, theirs: Observations) -> Estimate:
    from evaldsl.stats.measures import strength

    return strength.compare(ours, theirs)


STRENGTH = AggregateDefinition(
    signature=Signature(
        "strength",
        (Parameter("win", Kind.NUMBER), Parameter("first_name"), Parameter("second_name")),
        Kind.NUMBER,
        "Bradley–Terry strengths from pairwise results, with one slice per name. They are natural log-odds with a "
        "mean of zero. `win` is 1 if the first won, 0 if the second won, and 0.5 for a tie.",
        "Pairs",
    ),
    counting=WEIGHTED,
    labels=None,
    value=None,
    measure=_measure,
    interval=_interval,
    change=_change,
    range=lambda _: (None, None),
    better=None,
    rises=False,
    is_prediction=False,
    is_mean=False,
    is_total=False,
    has_row_values=False,
    has_human_labels=False,
    is_by_name=True,
    is_by_label=False,
    is_whole=False,
    keeps_unit=False,
)

DEFINITIONS = [STRENGTH]
