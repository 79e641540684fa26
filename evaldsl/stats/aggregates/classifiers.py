"""How well one column predicts another: precision, recall, F1 and the area under the ROC curve."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from evaldsl.core.signatures import Kind, Parameter, Signature
from evaldsl.core.values import Scale
from evaldsl.stats.aggregates.counting import WEIGHTED
from evaldsl.stats.aggregates.definition import AggregateDefinition, Interval, LabelReading
from evaldsl.stats.inference.observations import Observations

if TYPE_CHECKING:
    from evaldsl.stats.inference.measure import Measure

_GROUP = "Classifiers"
_PARAMETERS = (
    Parameter("predicted"),
    Parameter("truth"),
    Parameter("positive", default=None, option=True),
    Parameter("average", Kind.TEXT, default=None, option=True, choices=("macro",)),
)
_WHICH_CLASS = (
    'The positive label is `true` unless `positive` names another. `average: "macro"` averages over all labels.'
)


def _names_its_classes(options: Mapping[str, Any], scale: Scale) -> bool:
    """Whether the classes are labels. A positive class that is given as a value needs the labels' values."""
    if options["average"]:
        return True
    positive = options["positive"]
    return isinstance(positive, str) and scale.point_named(positive) is not None


def _classifier(name: str, doc: str, out_of: Callable[[Any, Any], Any], undefined: str) -> AggregateDefinition:
    """A class's hits as a share of `out_of`, which is given how often the class is predicted and how often it is true.

    `undefined` is the note where there is nothing to divide by, with `{}` for the positive label.
    """

    def measure(observations: Observations) -> "Measure":
        from evaldsl.stats.measures import classifiers

        return classifiers.share_of_hits(observations, out_of, undefined)

    return AggregateDefinition(
        signature=Signature(name, _PARAMETERS, Kind.NUMBER, f"{doc} {_WHICH_CLASS}", _GROUP),
        counting=WEIGHTED,
        labels=LabelReading(is_nominal=lambda _: True, by_name=_names_its_classes),
        value=None,
        measure=measure,
        interval=Interval.BOOTSTRAP,
        change=Interval.BOOTSTRAP,
        range=lambda _: (0, 1),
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


PRECISION = _classifier(
    "precision",
    "The share of the rows predicted positive that really are positive.",
    out_of=lambda predicted, _: predicted,
    undefined="no row is predicted to be {}",
)
RECALL = _classifier(
    "recall",
    "The share of the really positive rows that are predicted positive.",
    out_of=lambda _, true: true,
    undefined="no row has the true label {}",
)
F1 = _classifier(
    "f1",
    "The harmonic mean of precision and recall.",
    out_of=lambda predicted, true: (predicted + true) / 2,
    undefined="no row has {} as its predicted or true label",
)


def _auc_measure(observations: Observations) -> "Measure":
    from evaldsl.stats.measures import classifiers

    return classifiers.auc(observations)


AUC = AggregateDefinition(
    signature=Signature(
        "auc",
        (Parameter("predicted", Kind.NUMBER), Parameter("truth", Kind.TRUTH)),
        Kind.NUMBER,
        "The area under the ROC curve: the chance that a positive row is rated above a negative one. A tie counts as "
        "half.",
        _GROUP,
    ),
    counting=WEIGHTED,
    labels=None,
    value=None,
    measure=_auc_measure,
    interval=Interval.BOOTSTRAP,
    change=Interval.BOOTSTRAP,
    range=lambda _: (0, 1),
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

DEFINITIONS = [PRECISION, RECALL, F1, AUC]
