"""The aggregates of the language, as the checker, the editor and the reference page see them."""

import math

from evaldsl.core.signatures import Kind, Parameter, Signature

_X = Parameter("x", Kind.NUMBER)
_NUMBERS = (Parameter("a", Kind.NUMBER), Parameter("b", Kind.NUMBER))
_TRIES = (Parameter("x", Kind.TRUTH), Parameter("k", Kind.NUMBER, option=True, bounds=(1, math.inf)))
_CLASSES = (
    Parameter("predicted"),
    Parameter("truth"),
    Parameter("positive", default=None, option=True),
    Parameter("average", Kind.TEXT, default=None, option=True, choices=("macro",)),
)
_WHICH_CLASS = (
    ' The positive label is `true` unless `positive` names another. `average: "macro"` averages over all labels.'
)

_GROUPS: dict[str, list[tuple[str, tuple[Parameter, ...], str]]] = {
    "Plain aggregates": [
        ("mean", (_X,), "The average over the rows. For true or false values, it is the share that are true."),
        ("median", (_X,), "The middle value: half of the rows are below it."),
        (
            "percentile",
            (_X, Parameter("rank", Kind.NUMBER, option=True, bounds=(0, 100))),
            "The value below which `rank` percent of the rows fall, interpolated between the two nearest values.",
        ),
        ("sum", (_X,), "The total over the rows. It has no interval."),
        ("min", (_X,), "The smallest value of any row. It has no interval."),
        ("max", (_X,), "The largest value of any row. It has no interval."),
        ("stdev", (_X,), "The sample standard deviation: how far the rows spread around their mean."),
        (
            "count",
            (Parameter("test", Kind.TRUTH, default=True),),
            "The number of rows for which `test` is true, or of all rows if no test is given. It has no interval.",
        ),
    ],
    "Several tries": [
        (
            "pass_any",
            _TRIES,
            "pass@k: the chance that at least one of `k` tries passes. The tries are a row's repeats or, if `repeats` "
            "is not set, the rows of a cluster.",
        ),
        (
            "pass_all",
            _TRIES,
            "pass^k: the chance that all of `k` tries pass. The tries are a row's repeats or, if `repeats` is not "
            "set, the rows of a cluster.",
        ),
    ],
    "Classifiers": [
        ("precision", _CLASSES, "The share of the rows predicted positive that really are positive." + _WHICH_CLASS),
        ("recall", _CLASSES, "The share of the really positive rows that are predicted positive." + _WHICH_CLASS),
        ("f1", _CLASSES, "The harmonic mean of precision and recall." + _WHICH_CLASS),
        (
            "auc",
            (Parameter("predicted", Kind.NUMBER), Parameter("truth", Kind.TRUTH)),
            "The area under the ROC curve: the chance that a positive row is rated above a negative one. A tie counts "
            "as half.",
        ),
    ],
    "Agreement": [
        (
            "kappa",
            (
                Parameter("a"),
                Parameter("b"),
                Parameter("weights", Kind.TEXT, default=None, option=True, choices=("linear", "quadratic")),
            ),
            "Cohen's kappa: the agreement of two raters, where 0 is chance and 1 is perfect. With `weights`, a small "
            "disagreement on a scale counts less than a large one.",
        ),
        (
            "alpha",
            (
                Parameter("ratings", Kind.LIST),
                Parameter("level", Kind.TEXT, "nominal", option=True, choices=("nominal", "ordinal", "interval")),
            ),
            "Krippendorff's alpha: the agreement of a list of raters, where 0 is chance and 1 is perfect. A row is "
            "included if at least two raters rated it.",
        ),
        (
            "pearson",
            _NUMBERS,
            "Pearson's correlation: how close the relation between `a` and `b` is to a straight line, from -1 to 1.",
        ),
        ("spearman", _NUMBERS, "Spearman's correlation: Pearson's correlation of the ranks of `a` and `b`."),
        (
            "kendall",
            _NUMBERS,
            "Kendall's tau-b: how consistently `a` and `b` put pairs of rows in the same order, from -1 to 1.",
        ),
    ],
    "Judge error": [
        (
            "corrected",
            (Parameter("judged", Kind.NUMBER), Parameter("human", Kind.NUMBER)),
            "Estimates the mean that people would have given, from the judge's values on all rows and human labels on "
            "some rows. The labelled rows must be a random sample.",
        ),
    ],
    "Pairs": [
        (
            "strength",
            (Parameter("win", Kind.NUMBER), Parameter("first_name"), Parameter("second_name")),
            "Bradley–Terry strengths from pairwise results, with one slice per name. They are natural log-odds with a "
            "mean of zero. `win` is 1 if the first won, 0 if the second won, and 0.5 for a tie.",
        ),
    ],
}

AGGREGATES: dict[str, Signature] = {
    name: Signature(name, parameters, Kind.NUMBER, doc, group)
    for group, entries in _GROUPS.items()
    for name, parameters, doc in entries
}
