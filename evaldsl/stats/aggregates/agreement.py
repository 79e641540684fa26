"""How well raters agree: Cohen's kappa, Krippendorff's alpha and the correlations."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from evaldsl.core.signatures import Kind, Parameter, Signature
from evaldsl.stats.aggregates.counting import AVERAGED, WEIGHTED, Counting, weighted_repeats
from evaldsl.stats.aggregates.definition import AggregateDefinition, Interval, LabelReading
from evaldsl.stats.inference.observations import Observations
from evaldsl.stats.states import NEEDS_ANY, SCORED, SKIPPED, merged

if TYPE_CHECKING:
    from evaldsl.stats.inference.measure import Measure


def _signature(name: str, doc: str, *parameters: Parameter) -> Signature:
    return Signature(name, parameters, Kind.NUMBER, doc, "Agreement")


def _by_name_if(is_nominal: Callable[[Mapping[str, Any]], bool]) -> LabelReading:
    """Read labels by name where they are nominal. A distance between them needs their values."""
    return LabelReading(is_nominal=is_nominal, by_name=lambda options, _: is_nominal(options))


def _kappa_measure(observations: Observations) -> "Measure":
    from evaldsl.stats.measures import agreement

    return agreement.kappa(observations)


KAPPA = AggregateDefinition(
    signature=_signature(
        "kappa",
        "Cohen's kappa: the agreement of two raters, where 0 is chance and 1 is perfect. With `weights`, a small "
        "disagreement on a scale counts less than a large one.",
        Parameter("a"),
        Parameter("b"),
        Parameter("weights", Kind.TEXT, default=None, option=True, choices=("linear", "quadratic")),
    ),
    counting=WEIGHTED,
    labels=_by_name_if(lambda options: not options.get("weights")),
    value=None,
    measure=_kappa_measure,
    interval=Interval.BOOTSTRAP,
    change=Interval.BOOTSTRAP,
    range=lambda _: (-1, 1),
    better="higher",
    rises=False,
    is_prediction=True,
    is_mean=False,
    is_total=False,
    has_row_values=False,
    has_human_labels=False,
    is_by_name=False,
    is_by_label=False,
    is_whole=False,
    keeps_unit=False,
)


def _two_ratings(states: list[bytes]) -> list[bytes]:
    """An entry needs two raters' values, and no rater's failure."""
    rated = bytes(SCORED if entry.count(SCORED) >= 2 else SKIPPED for entry in zip(*states, strict=True))
    return [rated, merged(NEEDS_ANY, states)]


def _alpha_measure(observations: Observations) -> "Measure":
    from evaldsl.stats.measures import agreement

    return agreement.alpha(observations)


ALPHA = AggregateDefinition(
    signature=_signature(
        "alpha",
        "Krippendorff's alpha: the agreement of a list of raters, where 0 is chance and 1 is perfect. A row is "
        "included if at least two raters rated it.",
        Parameter("ratings", Kind.LIST),
        Parameter("level", Kind.TEXT, "nominal", option=True, choices=("nominal", "ordinal", "interval")),
    ),
    counting=Counting(needs=_two_ratings, observations=weighted_repeats, has_tries=False),
    labels=_by_name_if(lambda options: options["level"] == "nominal"),
    value=None,
    measure=_alpha_measure,
    interval=Interval.BOOTSTRAP,
    change=Interval.BOOTSTRAP,
    range=lambda _: (-1, 1),
    better="higher",
    rises=False,
    is_prediction=False,
    is_mean=False,
    is_total=False,
    has_row_values=False,
    has_human_labels=False,
    is_by_name=False,
    is_by_label=False,
    is_whole=False,
    keeps_unit=False,
)


def _correlation(name: str, doc: str, measure: "Callable[[Observations], Measure]") -> AggregateDefinition:
    return AggregateDefinition(
        signature=_signature(name, doc, Parameter("a", Kind.NUMBER), Parameter("b", Kind.NUMBER)),
        counting=AVERAGED,
        labels=None,
        value=None,
        measure=measure,
        interval=Interval.BOOTSTRAP,
        change=Interval.BOOTSTRAP,
        range=lambda _: (-1, 1),
        better=None,
        rises=False,
        is_prediction=True,
        is_mean=False,
        is_total=False,
        has_row_values=False,
        has_human_labels=False,
        is_by_name=False,
        is_by_label=False,
        is_whole=False,
        keeps_unit=False,
    )


def _pearson_measure(observations: Observations) -> "Measure":
    from evaldsl.stats.measures import correlations

    return correlations.pearson(observations)


def _spearman_measure(observations: Observations) -> "Measure":
    from evaldsl.stats.measures import correlations

    return correlations.spearman(observations)


def _kendall_measure(observations: Observations) -> "Measure":
    from evaldsl.stats.measures import correlations

    return correlations.kendall(observations)


PEARSON = _correlation(
    "pearson",
    "Pearson's correlation: how close the relation between `a` and `b` is to a straight line, from -1 to 1.",
    _pearson_measure,
)
SPEARMAN = _correlation(
    "spearman", "Spearman's correlation: Pearson's correlation of the ranks of `a` and `b`.", _spearman_measure
)
KENDALL = _correlation(
    "kendall",
    "Kendall's tau-b: how consistently `a` and `b` put pairs of rows in the same order, from -1 to 1.",
    _kendall_measure,
)

DEFINITIONS = [KAPPA, ALPHA, PEARSON, SPEARMAN, KENDALL]
