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
    middle = sorted(values)[(len(values) - 1) // 2 : len(values) // 2 + 1]  # one value or two
    return _mean(middle)


_REDUCERS: dict[str, Callable[[Sequence[float]], float]] = {"mean": _mean, "median": _median, "min": min, "max": max}


def mirror(sample: Sample, scale: Scale) -> Sample:
    """Return a sample from the second order of `swap`, as it reads in the first."""
    if sample.value is None:
        return replace(sample, swapped=True)
    vote = _vote(sample, scale)
    opposite = _mirrored(vote, scale)
    label = sample.label
    if opposite != vote:
        label = scale.label_of(opposite)
    return replace(sample, value=_mirrored(sample.value, scale), label=label, swapped=True)


def combine(samples: Sequence[Sample], how: str, scale: Scale) -> Verdict | Unscored:
    """Return the verdict of one or more samples. With `swap`, each order is combined and the two are averaged."""
    if scale.is_nominal:
        how = "majority"
    if len(samples) == 1 and how != "majority":
        only = samples[0]
        return only.failure or Verdict(only.value, only.label, only.reasoning, scale, (only,))
    orders: list[Sample] = []
    for swapped in (False, True):
        if asked := [sample for sample in samples if sample.swapped == swapped]:
            orders.append(_combine_order(asked, how, scale))
    for order in orders:
        if order.failure:
            return order.failure
    result = orders[0]
    flipped = None
    if len(orders) == 2:
        first, second = orders
        flipped = _leaning(first, scale) != _leaning(second, scale)
        result = _averaged(first, second, samples, scale)
    return Verdict(result.value, result.label, result.reasoning, scale, tuple(samples), flipped)


def _averaged(first: Sample, second: Sample, samples: Sequence[Sample], scale: Scale) -> Sample:
    """Average the two orders. If either abstains, both do: one alone would have the bias that `swap` removes."""
    if first.value is None:
        return first
    if second.value is None:
        return second
    value = _snapped(_mean([first.value, second.value]), scale)
    return Sample(value, _label(value, [first, second], scale), _nearest(value, samples).reasoning)


def _combine_order(samples: Sequence[Sample], how: str, scale: Scale) -> Sample:
    if how == "majority":
        return _majority(samples, scale)
    for sample in samples:
        if sample.failure:
            return sample
    values = [sample.value for sample in samples if sample.value is not None]
    if not values:
        return samples[0]
    value = _snapped(_REDUCERS[how](values), scale)
    return Sample(value, _label(value, samples, scale), _nearest(value, samples).reasoning)


def _majority(samples: Sequence[Sample], scale: Scale) -> Sample:
    """Return the verdict of more than half of those that did not abstain, whatever the failed ones would have said.

    If most abstained, so does the result.
    """
    failed = [sample for sample in samples if sample.failure]
    abstained = [sample for sample in samples if sample.value is None and not sample.failure]
    voters = [sample for sample in samples if sample.value is not None]
    if 2 * len(abstained) > len(samples):
        return abstained[0]
    ballots = [_ballot(sample, scale) for sample in voters]
    votes = Counter(ballots)
    if 2 * len(voters) >= len(samples):
        (value, label), count = votes.most_common(1)[0]
        if 2 * count > len(voters) + len(failed):
            winners = [sample for sample, ballot in zip(voters, ballots, strict=True) if ballot == (value, label)]
            return Sample(value, _label(value, winners, scale), _nearest(value, winners).reasoning)
    if failed:
        return failed[0]
    tally = []
    for (value, label), count in sorted(votes.items(), key=lambda vote: vote[0][0]):
        name = label or scale.label_of(value) or f"{value:g}"
        tally.append(f"{count} for {name}")
    reason = f"no verdict has a majority ({', '.join(tally)})"
    if not scale.is_nominal:
        reason += '; `combine: "median"` or `"mean"` always gives one'
    return Sample(None, failure=Unscored(reason, "no majority"))


def _ballot(sample: Sample, scale: Scale) -> tuple[float, str | None]:
    """Return what a sample votes for. Its label counts only where two labels share a value."""
    if scale.shares_values:
        return _vote(sample, scale), sample.label
    return _vote(sample, scale), None


def _vote(sample: Sample, scale: Scale) -> float:
    """Return the value of the point that a sample names: for weighted likelihoods, the likeliest."""
    if sample.label:
        point = scale.point_named(sample.label)
        if point is not None:
            assert point.value is not None
            return point.value
    assert sample.value is not None
    return sample.value


def _label(value: float, samples: Sequence[Sample], scale: Scale) -> str | None:
    """Return the label that the samples share, else the one at the value.

    Weighted samples share one even between points.
    """
    voters = [sample for sample in samples if sample.value is not None]
    at_value = [sample for sample in voters if sample.value == value]
    for group in (voters, at_value):
        labels = {sample.label for sample in group}
        if len(labels) == 1 and None not in labels:
            return labels.pop()
    counts = Counter(sample.label for sample in at_value if sample.label)
    if not counts:
        return scale.label_of(value)
    for label, count in counts.items():
        if 2 * count > counts.total():
            return label
    return None


def _nearest(value: float, samples: Sequence[Sample]) -> Sample:
    """Return the sample nearest to a value.

    Of two as near, that is the one asked in the first order, whose reasoning names the answers the right way round.
    """

    def distance(sample: Sample) -> float:
        if sample.value is None:
            return math.inf
        return round(abs(sample.value - value), 12)

    return min(samples, key=lambda sample: (distance(sample), sample.swapped))


def _leaning(order: Sample, scale: Scale) -> object:
    """Return what two orders must share to agree: the nearest points or, on a real scale, the side of the middle."""
    if order.value is None:
        return None
    if scale.kind == "real":
        offset = round(order.value - (scale.low + scale.high) / 2, 12)
        if offset == 0:
            return "middle"
        return "above" if offset > 0 else "below"
    vote = _vote(order, scale)
    distances = {value: round(abs(value - vote), 12) for value in scale.values}
    least = min(distances.values())
    return {value for value, distance in distances.items() if distance == least}


def _mirrored(value: float, scale: Scale) -> float:
    return _snapped(round(scale.low + scale.high - value, 15), scale)


def _snapped(value: float, scale: Scale) -> float:
    """Move a value to a point of the scale, if only rounding keeps them apart."""
    for point in scale.values:
        if math.isclose(point, value, rel_tol=1e-14):
            return point
    return value
