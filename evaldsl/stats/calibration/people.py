"""How well people agree with each other, and how well a judge does in the place of one of them.

A majority is steadier than a rater, and has no answer for the hardest outputs. So a judge's agreement with a majority
is never set against people's agreement. Here both sides are agreements with single raters, on the same outputs.

The judge's alpha is that of the pairs (judge, rater), with each output weighted as in people's alpha. An abstention is
a missing rating. A judge with less noise than one rater can be above the ceiling.
"""

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import zip_longest

from evaldsl.core.values import Scale
from evaldsl.stats import methods
from evaldsl.stats.calibration.ratings import Ratings, clusters_among
from evaldsl.stats.comparison import filled
from evaldsl.stats.estimation import estimate
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Aggregate, Cell, Column, Frame
from evaldsl.stats.inference.observations import Observations

MARGIN = 0.1  # the share of people's alpha by which a judge that matches them may fall short

_SHARE = Column("share", "share", 0, 1)
_GAIN = Column("gain", "number", -1, 0.5)  # it is largest where two raters differ and the judge agrees with one


@dataclass(frozen=True)
class RatedOutput:
    """One output that at least two people rated independently. The values are those that `compared_values` gives."""

    cluster: str
    people: Sequence[float]
    judge: float | None


@dataclass(frozen=True)
class PeopleAgreement:
    raters: int
    n: int = 0  # the outputs that at least two of them rated
    agreement: Figure | None = None  # the chance that two raters give an output the same label; needs points
    alpha: Figure | None = None


@dataclass(frozen=True)
class AgainstPeople:
    people: Figure  # of a rater with another rater
    judge: Figure  # of the judge with a rater
    difference: Change


class Finding(StrEnum):
    NO_CEILING = "no-ceiling"  # people are not shown to agree beyond chance
    BELOW = "below"
    UNCLEAR = "unclear"
    MATCHES = "matches"
    ABOVE = "above"


@dataclass(frozen=True)
class Ceiling:
    """The judge against people's own agreement, on the outputs that it and at least two people rated."""

    n: int
    agreement: AgainstPeople | None
    alpha: AgainstPeople
    finding: Finding


def level_of(scale: Scale) -> str:
    """The level of Krippendorff's alpha that fits a scale."""
    if scale.kind == "real":
        return "interval"
    if len(scale.values) > 2:
        return "ordinal"
    return "nominal"


def compared_values(ratings: Ratings) -> list[float]:
    """What alpha reads: which answer was given or, where distances count, its value."""
    if level_of(ratings.scale) == "nominal":
        return ratings.answers
    return ratings.points


def people_agreement(outputs: Sequence[RatedOutput], raters: int, scale: Scale) -> PeopleAgreement:
    if not outputs:
        return PeopleAgreement(raters)
    agreement = None
    if scale.kind != "real":
        agreement = _mean(_SHARE, outputs, [_share_of_pairs(output) for output in outputs])
    return PeopleAgreement(raters, len(outputs), agreement, _alpha(_among_people(outputs, scale), len(outputs)))


def ceiling_of(outputs: Sequence[RatedOutput], scale: Scale) -> Ceiling | None:
    """Measure the judge against people's own agreement. None if it rated none of these outputs."""
    outputs = [output for output in outputs if output.judge is not None]
    if not outputs:
        return None
    alpha = _compared_alphas(outputs, scale)
    agreement = None
    if scale.kind != "real":
        agreement = _compared_shares(outputs)
    return Ceiling(len(outputs), agreement, alpha, _finding(alpha))


def _finding(alpha: AgainstPeople) -> Finding:
    """Decide by alpha. By the share of agreement, a judge that always gives the common label can beat people."""
    people, difference = alpha.people, alpha.difference
    if people.value is None or people.low is None or people.low <= 0:
        return Finding.NO_CEILING
    if difference.direction == "lower":
        return Finding.BELOW
    if difference.direction == "higher":
        return Finding.ABOVE
    if difference.low is not None and difference.low >= -MARGIN * people.value:
        return Finding.MATCHES
    return Finding.UNCLEAR


def _share_of_pairs(output: RatedOutput) -> float:
    """The share of the pairs of raters that agree."""
    raters = len(output.people)
    agreeing = sum(count * (count - 1) for count in Counter(output.people).values())
    return agreeing / (raters * (raters - 1))


def _share_of_raters(output: RatedOutput) -> float:
    """The share of the raters who agree with the judge."""
    return output.people.count(output.judge) / len(output.people)


def _compared_shares(outputs: Sequence[RatedOutput]) -> AgainstPeople:
    people = [_share_of_pairs(output) for output in outputs]
    judge = [_share_of_raters(output) for output in outputs]
    # The judge gains a little on each output that splits people, and loses much on a few. A t test misses those few.
    gain = _mean(_GAIN, outputs, list(map(operator.sub, judge, people)))
    difference = Change(gain.value, gain.low, gain.high, n=gain.n, method=gain.method, note=gain.note)
    return AgainstPeople(_mean(_SHARE, outputs, people), _mean(_SHARE, outputs, judge), difference)


def _mean(column: Column, outputs: Sequence[RatedOutput], values: list[float]) -> Figure:
    keys = [str(place) for place in range(len(outputs))]
    clusters = clusters_among([output.cluster for output in outputs])
    return estimate(Aggregate("mean", (column,)), Frame(keys, None, clusters, {column.name: values}))


def _among_people(outputs: Sequence[RatedOutput], scale: Scale) -> Observations:
    """Alpha does not ask who gave a rating. So the k-th column has each output's k-th rating, or a gap."""
    points = scale.values if level_of(scale) == "ordinal" else ()
    aggregate = Aggregate("alpha", (Column("ratings", "label", points=points),), {"level": level_of(scale)})
    columns = [list(column) for column in zip_longest(*(output.people for output in outputs))]
    units = [output.cluster for output in outputs]
    return Observations(aggregate, columns, units, clustered=clusters_among(units) is not None)


def _compared_alphas(outputs: Sequence[RatedOutput], scale: Scale) -> AgainstPeople:
    people = _among_people(outputs, scale)
    verdicts: list[Cell] = []
    ratings: list[Cell] = []
    units = []
    for output in outputs:
        verdicts += [output.judge] * len(output.people)
        ratings += output.people
        units += [output.cluster] * len(output.people)
    # A pair has two values. At half weight, an output counts for as much as it does in people's alpha.
    judge = replace(people, columns=[verdicts, ratings], units=units, weights=[0.5] * len(units))

    alpha = people.aggregate
    found = methods.guarded(lambda: methods.difference(alpha, {repr(alpha): judge}, {repr(alpha): people}))
    n = len(outputs)
    return AgainstPeople(_alpha(people, n), _alpha(judge, n), filled(Change(n=n), found))


def _alpha(observations: Observations, n: int) -> Figure:
    alpha = observations.aggregate
    found = methods.guarded(lambda: methods.level(alpha, {repr(alpha): observations}))
    return Figure(found.value, found.low, found.high, found.method, n, note=found.note)
