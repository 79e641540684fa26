"""The aggregates of one column of numbers: its mean, percentiles, total, extremes and spread."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from evaldsl.core.signatures import Kind, Parameter, Signature
from evaldsl.stats.aggregates.counting import AVERAGED, COUNTED, SEPARATE, TOTALLED
from evaldsl.stats.aggregates.definition import AggregateDefinition, Interval, range_of_column
from evaldsl.stats.formula import Aggregate, Column
from evaldsl.stats.inference import intervals, means, percentiles, sequential
from evaldsl.stats.inference.intervals import Ends, Estimate, Undefined
from evaldsl.stats.inference.observations import Observations

if TYPE_CHECKING:
    from evaldsl.stats.inference.measure import Measure

_X = Parameter("x", Kind.NUMBER)


def _signature(name: str, doc: str, *parameters: Parameter) -> Signature:
    return Signature(name, parameters, Kind.NUMBER, doc, "Plain aggregates")


def _mean_measure(observations: Observations) -> "Measure":
    from evaldsl.stats.measures import plain

    return plain.mean(observations)


MEAN = AggregateDefinition(
    signature=_signature(
        "mean", "The average over the rows. For true or false values, it is the share that are true.", _X
    ),
    counting=AVERAGED,
    labels=None,
    value=lambda observations: intervals.mean(observations.values),
    measure=_mean_measure,
    interval=sequential.estimate_mean,
    change=sequential.compare_means,
    range=range_of_column,
    better=None,
    rises=True,
    is_prediction=False,
    is_mean=True,
    is_total=False,
    has_row_values=True,
    has_human_labels=False,
    is_by_name=False,
    is_by_label=False,
    is_whole=False,
    keeps_unit=True,
)


def _percentile(signature: Signature, share_below: Callable[[Aggregate], float]) -> AggregateDefinition:
    def value(observations: Observations) -> float:
        return intervals.percentile(sorted(observations.values), share_below(observations.aggregate))

    def measure(observations: Observations) -> "Measure":
        from evaldsl.stats.measures import plain

        return plain.percentile(observations, share_below(observations.aggregate))

    def interval(observations: Observations) -> Estimate:
        return percentiles.estimate(observations, share_below(observations.aggregate))

    return AggregateDefinition(
        signature=signature,
        counting=SEPARATE,
        labels=None,
        value=value,
        measure=measure,
        interval=interval,
        change=Interval.BOOTSTRAP,
        range=range_of_column,
        better=None,
        rises=True,
        is_prediction=False,
        is_mean=False,
        is_total=False,
        has_row_values=True,
        has_human_labels=False,
        is_by_name=False,
        is_by_label=False,
        is_whole=True,
        keeps_unit=True,
    )


MEDIAN = _percentile(_signature("median", "The middle value: half of the values are below it.", _X), lambda _: 0.5)
PERCENTILE = _percentile(
    _signature(
        "percentile",
        "The value below which `rank` percent of the values fall, interpolated between the two nearest.",
        _X,
        Parameter("rank", Kind.NUMBER, option=True, bounds=(0, 100)),
    ),
    lambda aggregate: float(aggregate.options["rank"] / 100),
)


def _sum(observations: Observations) -> float:
    return math.fsum(observations.values)


def _sum_change(ours: Observations, theirs: Observations) -> Estimate:
    return means.compare_totals(ours, theirs, _sum, ours.aggregate.columns[0])


def _sum_range(aggregate: Aggregate) -> Ends:
    if aggregate.columns[0].low == 0:
        return 0, None
    return None, None


def _total_measure(observations: Observations) -> "Measure":
    from evaldsl.stats.measures import plain

    return plain.total(observations)


SUM = AggregateDefinition(
    signature=_signature("sum", "The total over the rows, for one repeat on average. It has no interval.", _X),
    counting=TOTALLED,
    labels=None,
    value=_sum,
    measure=_total_measure,
    interval=Interval.NONE,
    change=_sum_change,
    range=_sum_range,
    better=None,
    rises=True,
    is_prediction=False,
    is_mean=False,
    is_total=True,
    has_row_values=True,
    has_human_labels=False,
    is_by_name=False,
    is_by_label=False,
    is_whole=True,
    keeps_unit=True,
)


def _extreme(signature: Signature, pick: Callable[[list[float]], float]) -> AggregateDefinition:
    return AggregateDefinition(
        signature=signature,
        counting=SEPARATE,
        labels=None,
        value=lambda observations: float(pick(observations.values)),
        measure=None,
        interval=Interval.NONE,
        change=Interval.NONE,
        range=range_of_column,
        better=None,
        rises=True,
        is_prediction=False,
        is_mean=False,
        is_total=False,
        has_row_values=True,
        has_human_labels=False,
        is_by_name=False,
        is_by_label=False,
        is_whole=True,
        keeps_unit=True,
    )


MIN = _extreme(_signature("min", "The smallest value. It has no interval.", _X), min)
MAX = _extreme(_signature("max", "The largest value. It has no interval.", _X), max)


def _stdev(observations: Observations) -> float:
    values = observations.values
    if len(observations.rows.values) < 2:
        raise Undefined("a standard deviation needs more than one row")
    return intervals.standard_error(values, None) * math.sqrt(len(values))


def _stdev_measure(observations: Observations) -> "Measure":
    from evaldsl.stats.measures import plain

    return plain.stdev(observations)


STDEV = AggregateDefinition(
    signature=_signature("stdev", "The sample standard deviation: how far the values spread around their mean.", _X),
    counting=SEPARATE,
    labels=None,
    value=_stdev,
    measure=_stdev_measure,
    interval=Interval.BOOTSTRAP,
    change=Interval.BOOTSTRAP,
    range=lambda _: (0, None),
    better=None,
    rises=False,
    is_prediction=False,
    is_mean=False,
    is_total=False,
    has_row_values=True,
    has_human_labels=False,
    is_by_name=False,
    is_by_label=False,
    is_whole=False,
    keeps_unit=True,
)


def _count(observations: Observations) -> float:
    total = math.fsum(observations.values)
    return int(total) if total.is_integer() else total


def _count_change(ours: Observations, theirs: Observations) -> Estimate:
    return means.compare_totals(ours, theirs, _count, Column("count", "truth", 0, 1))


COUNT = AggregateDefinition(
    signature=_signature(
        "count",
        "The number of rows for which `test` is true or not 0, or of all rows without a test. With `repeats`, it "
        "is the average for one repeat. It has no interval.",
        Parameter("test", Kind.TRUTH, default=True),
    ),
    counting=COUNTED,
    labels=None,
    value=_count,
    measure=_total_measure,
    interval=Interval.NONE,
    change=_count_change,
    range=lambda _: (0, None),
    better=None,
    rises=True,
    is_prediction=False,
    is_mean=False,
    is_total=True,
    has_row_values=True,
    has_human_labels=False,
    is_by_name=False,
    is_by_label=False,
    is_whole=True,
    keeps_unit=False,
)

DEFINITIONS = [MEAN, MEDIAN, PERCENTILE, SUM, MIN, MAX, STDEV, COUNT]
