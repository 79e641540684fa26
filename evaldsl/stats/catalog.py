"""The aggregates of the language, as the checker, the editor and the reference page see them."""

import math

from evaldsl.signatures import Kind, Parameter, Signature

_X = Parameter("x", Kind.NUMBER)
_NUMBERS = (Parameter("a", Kind.NUMBER), Parameter("b", Kind.NUMBER))
_TRIES = (Parameter("x", Kind.TRUTH), Parameter("k", Kind.NUMBER, option=True, bounds=(1, math.inf)))
_CLASSES = (
    Parameter("predicted"),
    Parameter("truth"),
    Parameter("positive", default=None, option=True),
    Parameter("average", Kind.TEXT, default=None, option=True, choices=("macro",)),
)
_WHICH_CLASS = ' The positive label is true unless `positive` names another; `average: "macro"` averages over all.'

_GROUPS: dict[str, list[tuple[str, tuple[Parameter, ...], str]]] = {
    "Plain aggregates": [
        ("mean", (_X,), "The average over the rows. Of truth values, the share that is true."),
        ("median", (_X,), "The middle value: half of the rows lie below it."),
        (
            "percentile",
            (_X, Parameter("rank", Kind.NUMBER, option=True, bounds=(0, 100))),
            "The value that `rank` percent of the rows lie below, interpolated between its neighbours.",
        ),
        ("sum", (_X,), "The total over the rows. It has no interval."),
        ("min", (_X,), "The least value of any row. It has no interval."),
        ("max", (_X,), "The greatest value of any row. It has no interval."),
        ("stdev", (_X,), "The sample standard deviation: how far the rows spread around their mean."),
        (
            "count",
            (Parameter("test", Kind.TRUTH, default=True),),
            "How many rows pass the test or, without one, how many rows there are. It has no interval.",
        ),
    ],
    "Several tries": [
        (
            "pass_any",
            _TRIES,
            "pass@k: the chance that at least one of `k` tries passes. "
            "The tries are a row's repeats or, without `repeats`, a cluster's rows.",
        ),
        (
            "pass_all",
            _TRIES,
            "pass^k: the chance that all of `k` tries pass. "
            "The tries are a row's repeats or, without `repeats`, a cluster's rows.",
        ),
    ],
    "Classifiers": [
        ("precision", _CLASSES, "Of the rows predicted positive, the share that truly is." + _WHICH_CLASS),
        ("recall", _CLASSES, "Of the truly positive rows, the share predicted so." + _WHICH_CLASS),
        ("f1", _CLASSES, "The harmonic mean of precision and recall." + _WHICH_CLASS),
        (
            "auc",
            (Parameter("predicted", Kind.NUMBER), Parameter("truth", Kind.TRUTH)),
            "The area under the ROC curve: the chance that a true row is rated above a false one. A tie counts half.",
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
            "Cohen's kappa: the agreement of two raters, where 0 is chance and 1 is perfect. "
            "With `weights`, a near miss on a scale counts less than a far one.",
        ),
        (
            "alpha",
            (
                Parameter("ratings", Kind.LIST),
                Parameter("level", Kind.TEXT, "nominal", option=True, choices=("nominal", "ordinal", "interval")),
            ),
            "Krippendorff's alpha: the agreement of a list of raters, where 0 is chance and 1 is perfect. "
            "A row counts if at least two of them rated it.",
        ),
        ("pearson", _NUMBERS, "Pearson's correlation: how near two numbers lie to a straight line, from -1 to 1."),
        ("spearman", _NUMBERS, "Spearman's correlation: Pearson's, of the ranks."),
        ("kendall", _NUMBERS, "Kendall's tau-b: how often two numbers put a pair of rows in one order, from -1 to 1."),
    ],
    "Judge error": [
        (
            "corrected",
            (Parameter("judged", Kind.NUMBER), Parameter("human", Kind.NUMBER)),
            "The mean that people would have given, from a judge's values on all rows and people's on some. "
            "The labelled rows must be a random sample.",
        ),
    ],
    "Pairs": [
        (
            "strength",
            (Parameter("win", Kind.NUMBER), Parameter("first_name"), Parameter("second_name")),
            "Bradley–Terry strengths, as a slice for each name: natural log-odds with a mean of zero. "
            "`win` is 1 where the first won, 0 where the second did and 0.5 for a tie.",
        ),
    ],
}

AGGREGATES: dict[str, Signature] = {
    name: Signature(name, parameters, Kind.NUMBER, doc, group)
    for group, entries in _GROUPS.items()
    for name, parameters, doc in entries
}
