"""The share of the rows that has each label."""

from dataclasses import replace

from evaldsl.core.signatures import Kind, Parameter, Signature
from evaldsl.stats.aggregates.counting import WEIGHTED
from evaldsl.stats.aggregates.definition import Interval
from evaldsl.stats.aggregates.plain import MEAN
from evaldsl.stats.inference.intervals import Undefined
from evaldsl.stats.inference.observations import Observations

MOST_LABELS = 100


def _no_value(_: Observations) -> float:
    raise Undefined("each label has a share of its own")


# Each label's share is a mean of its own: see `stats/shares.py`.
SHARE = replace(
    MEAN,
    signature=Signature(
        "share",
        (Parameter("label"),),
        Kind.NUMBER,
        "The share of the rows that has each label, with one slice per label. `label` is a verdict, or any text.",
        "Plain aggregates",
    ),
    counting=WEIGHTED,
    value=_no_value,
    measure=None,
    interval=Interval.NONE,
    change=Interval.NONE,
    range=lambda _: (0, 1),
    rises=False,
    is_mean=False,
    has_row_values=False,
    is_by_label=True,
    keeps_unit=False,
)

DEFINITIONS = [SHARE]
