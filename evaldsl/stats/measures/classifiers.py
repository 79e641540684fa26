"""Precision, recall, F1 and the area under the ROC curve."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evaldsl.core.values import preview
from evaldsl.stats.inference.intervals import Undefined
from evaldsl.stats.inference.measure import Array, Measure, midranks, numbers, ranked
from evaldsl.stats.inference.observations import Observations
from evaldsl.stats.measures.labels import coded, read_label, with_phantoms


def share_of_hits(observations: Observations, out_of: Callable[[Array, Array], Any], undefined: str) -> Measure:
    """The hits of the positive class, or of each class on average, as a share of `out_of(predicted, true)`."""
    options = observations.aggregate.options
    labels, (predicted, truth) = coded(observations.columns)
    is_macro = options.get("average") == "macro"
    positive = options.get("positive")
    if is_macro and positive is not None:
        raise Undefined("give `positive` or `average`, not both")
    if is_macro:
        classes = max(len(labels), 2)
    else:
        if positive is None:
            _require_truth_values(labels)
            positive = True
        is_positive = np.array([label == read_label(positive) for label in labels], dtype=int)
        predicted, truth = is_positive[predicted], is_positive[truth]
        classes = 2
    predicted, truth, phantoms = with_phantoms(predicted, truth, classes)

    def finish(table: Array) -> Array:
        hits, times_predicted, times_true = np.split(table, 3)
        shares = hits / out_of(times_predicted, times_true)
        if is_macro:
            return np.asarray(np.nan_to_num(shares[: len(labels)]).mean(0))
        return np.asarray(shares[1])

    terms = [(truth, predicted == truth), (classes + predicted, 1.0), (2 * classes + truth, 1.0)]
    return Measure(3 * classes, terms, finish, phantoms, ends=(0, 1), undefined=undefined.format(preview(positive)))


def _require_truth_values(labels: list[float | str]) -> None:
    if not set(labels) <= {0, 1}:
        raise Undefined(
            'the labels are not true or false, so name the positive label with `positive:`, or use `average: "macro"`'
        )


def auc(observations: Observations) -> Measure:
    """The area under the ROC curve. A truth between 0 and 1, as from a judge, counts as that much of a true row."""
    rated = numbers(observations.columns[0])
    # Phantoms of both kinds stand at even steps through the ratings, and just beyond both ends.
    steps = [rated.min() - 1, *np.quantile(rated, [0.25, 0.5, 0.75]), rated.max() + 1]
    truth = numbers(observations.columns[1], [0] * len(steps) + [1] * len(steps))
    if truth.min() < 0 or truth.max() > 1:
        raise Undefined("`auc` needs true or false values for `truth`, but found numbers outside 0 to 1")
    distinct, places = ranked(np.concatenate([rated, steps, steps]))

    def finish(table: Array) -> Array:
        false, true = np.split(table, 2)
        area: Array = (true * midranks(false)).sum(0) / (true.sum(0) * false.sum(0))
        return area

    terms = [(places, 1 - truth), (len(distinct) + places, truth)]
    undefined = "`auc` needs both true and false rows"
    return Measure(2 * len(distinct), terms, finish, [0.15] * (2 * len(steps)), ends=(0, 1), undefined=undefined)
