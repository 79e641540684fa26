"""One verdict from several samples, judges and orders."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from evaldsl.core.values import Sample, Scale, Unscored, Verdict

COMBINERS = ("mean", "median", "majority", "min", "max")


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def _median(values: Sequence[float]) -> float:
    return _mean(sorted(values)[(len(values) - 1) // 2 : len(values) // 2 + 1])


_REDUCERS: dict[str, Callable[[Sequence[float]], float]] = {"mean": _mean, "median": _median, "min": min, "max": max}


def mirror(sample: Sample, scale: Scale) -> Sample:
    """A sample from the second order of `swap`, as it reads in the first."""
    if sample.value is None:
        return replace(sample, swapped=True)
    vote = _vote(sample, scale)
    opposite = _mirrored(vote, scale)
    label = sample.label if opposite == vote else scale.label_of(opposite)
    return replace(sample, value=_mirrored(sample.value, scale), label=label, swapped=True)


def combine(samples: Sequence[Sample], how: str, scale: Scale) -> Verdict | Unscored:
    """The verdict of one or more samples. With `swap`, each order is combined and the two are averaged."""
    if len(samples) == 1 and how != "majority":
        only = samples[0]
        return only.failure or Verdict(only.value, only.label, only.reasoning, scale, (only,))
    orders: list[Sample] = []
    for swapped in (False, True):
        if asked := [sample for sample in samples if sample.swapped == swapped]:
            orders.append(_combine_order(asked, how, scale))
    if failure := next((order.failure for order in orders if order.failure), None):
        return failure
    result, flipped = orders[0], None
    if len(orders) == 2:
        flipped = _leaning(orders[0], scale) != _leaning(orders[1], scale)
        values = [order.value for order in orders if order.value is not None]
        if len(values) == 2:
            value = _snapped(_mean(values), scale)
            result = Sample(value, _label(value, orders, scale), _nearest(value, samples).reasoning)
        else:  # one order alone would bring back the bias that swapping removes
            result = next(order for order in orders if order.value is None)
    return Verdict(result.value, result.label, result.reasoning, scale, tuple(samples), flipped)


def _combine_order(samples: Sequence[Sample], how: str, scale: Scale) -> Sample:
    if how == "majority":
        return _majority(samples, scale)
    if failed := next((sample for sample in samples if sample.failure), None):
        return failed
    values = [sample.value for sample in samples if sample.value is not None]
    if not values:
        return samples[0]
    value = _snapped(_REDUCERS[how](values), scale)
    return Sample(value, _label(value, samples, scale), _nearest(value, samples).reasoning)


def _majority(samples: Sequence[Sample], scale: Scale) -> Sample:
    """More than half of those that did not abstain, whatever the failed ones would have said; or most abstained."""
    failed = [sample for sample in samples if sample.failure]
    abstained = [sample for sample in samples if sample.value is None and not sample.failure]
    voters = [sample for sample in samples if sample.value is not None]
    if 2 * len(abstained) > len(samples):
        return abstained[0]
    ballots = [(_vote(sample, scale), sample.label if scale.shares_values else None) for sample in voters]
    votes = Counter(ballots)
    if 2 * len(voters) >= len(samples):
        (value, label), count = votes.most_common(1)[0]
        if 2 * count > len(voters) + len(failed):
            winners = [sample for sample, ballot in zip(voters, ballots, strict=True) if ballot == (value, label)]
            return Sample(value, _label(value, winners, scale), _nearest(value, winners).reasoning)
    if failed:
        return failed[0]
    tally = ", ".join(
        f"{count} for {label or scale.label_of(value) or f'{value:g}'}"
        for (value, label), count in sorted(votes.items(), key=lambda vote: vote[0][0])
    )
    reason = f'no verdict has a majority ({tally}); `combine: "median"` or `"mean"` always gives one'
    return Sample(None, failure=Unscored(reason, "no majority"))


def _vote(sample: Sample, scale: Scale) -> float:
    """The value of the point that a sample names: for weighted likelihoods, the likeliest."""
    point = scale.point_named(sample.label) if sample.label else None
    value = sample.value if point is None else point.value
    assert value is not None
    return value


def _label(value: float, samples: Sequence[Sample], scale: Scale) -> str | None:
    """The label that the samples share, else the one at the value. Weighted samples share one even between points."""
    voters = [sample for sample in samples if sample.value is not None]
    for group in (voters, [sample for sample in voters if sample.value == value]):
        labels = {sample.label for sample in group}
        if len(labels) == 1 and None not in labels:
            return labels.pop()
    at_value = Counter(sample.label for sample in voters if sample.value == value and sample.label)
    majority = (label for label, count in at_value.items() if 2 * count > at_value.total())
    return next(majority, None if at_value else scale.label_of(value))


def _nearest(value: float, samples: Sequence[Sample]) -> Sample:
    """Of two as near, the one asked in the first order, whose reasoning names the answers the right way round."""
    return min(samples, key=lambda s: (math.inf if s.value is None else round(abs(s.value - value), 12), s.swapped))


def _leaning(order: Sample, scale: Scale) -> object:
    """What two orders must share to agree: the nearest points or, on a real scale, the side of the middle."""
    if order.value is None:
        return None
    if scale.kind == "real":
        offset = round(order.value - (scale.low + scale.high) / 2, 12)
        return (offset > 0) - (offset < 0)
    vote = _vote(order, scale)
    distances = {value: round(abs(value - vote), 12) for value in scale.values}
    least = min(distances.values())
    return {value for value, distance in distances.items() if distance == least}


def _mirrored(value: float, scale: Scale) -> float:
    return _snapped(round(scale.low + scale.high - value, 15), scale)


def _snapped(value: float, scale: Scale) -> float:
    """The value of a point that rounding alone keeps a value from, else the value."""
    return next((point for point in scale.values if math.isclose(point, value, rel_tol=1e-14)), value)
