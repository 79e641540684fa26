"""Precision, recall, F1 and the area under the ROC curve."""

import numpy as np

from evaldsl.core.values import preview
from evaldsl.stats.intervals import Undefined
from evaldsl.stats.labels import coded, read_label, with_phantoms
from evaldsl.stats.measure import Array, Measure, midranks, numbers, ranked
from evaldsl.stats.selection import Observations

_WITHOUT_POSITIVES = {
    "precision": "no row is predicted to be {}",
    "recall": "no row has the true label {}",
    "f1": "no row has {} as its predicted or true label",
}


def classifier(selection: Observations) -> Measure:
    function, options = selection.aggregate.function, selection.aggregate.options
    labels, (predicted, truth) = coded(selection.columns)
    macro, positive = options.get("average") == "macro", options.get("positive")
    if macro and positive is not None:
        raise Undefined("give `positive` or `average`, not both")
    if macro:
        classes = max(len(labels), 2)
    else:
        if positive is None and not set(labels) <= {0, 1}:
            raise Undefined(
                "the labels are not true or false, so name the positive label with `positive:`, or use `average: "
                '"macro"`'
            )
        positive = True if positive is None else positive
        is_positive = np.array([label == read_label(positive) for label in labels], dtype=int)
        predicted, truth, classes = is_positive[predicted], is_positive[truth], 2
    predicted, truth, phantoms = with_phantoms(predicted, truth, classes)

    def finish(table: Array) -> Array:
        hits, said, true = np.split(table, 3)
        shares: Array = hits / {"precision": said, "recall": true, "f1": (said + true) / 2}[function]
        return np.nan_to_num(shares[: len(labels)]).mean(0) if macro else shares[1]  # type: ignore[no-any-return]

    terms = [(truth, predicted == truth), (classes + predicted, 1.0), (2 * classes + truth, 1.0)]
    undefined = _WITHOUT_POSITIVES[function].format(preview(positive))
    return Measure(3 * classes, terms, finish, phantoms, ends=(0, 1), undefined=undefined)


def auc(selection: Observations) -> Measure:
    """A truth between 0 and 1, as a judge's samples give, counts as that much of a true row."""
    rated = numbers(selection.columns[0])
    # Phantoms of both kinds stand at even steps through the ratings, and just beyond both ends.
    steps = [rated.min() - 1, *np.quantile(rated, [0.25, 0.5, 0.75]), rated.max() + 1]
    truth = numbers(selection.columns[1], [0] * len(steps) + [1] * len(steps))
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
