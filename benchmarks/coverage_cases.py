"""The figures and kinds of data that `coverage.py` simulates."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from evaldsl.stats.formula import Aggregate, Arithmetic, Column, Formula, Frame

CLUSTER = 4  # rows in each
LIFT = 0.3  # of a better target's quality


@dataclass(frozen=True)
class Case:
    """`columns` makes a target's columns from a standard normal quality for each row."""

    name: str
    formula: Formula
    columns: Callable[[np.random.Generator, np.ndarray], dict[str, np.ndarray]]
    truth: float | None = None
    clusters: Callable[[int], np.ndarray] | None = None  # each row's cluster, given the number of rows
    targets: int = 1  # beside the baseline
    baseline: Callable[[np.random.Generator, np.ndarray], dict[str, np.ndarray]] | None = None  # if unlike `columns`
    lift: float = LIFT
    repeats: int = 1


def of(function, *columns, **options):
    return Aggregate(function, columns, options)


X, Y = Column("x"), Column("y")
SHARE, STARS = Column("x", "share"), Column("x", "number", 1, 5, (1, 2, 3, 4, 5))
FRACTION = Column("x", "number", 0, 1)


def equal(rows):
    return np.arange(rows) // CLUSTER


def one_large(rows):
    """Half of the rows are in one cluster, and the others in pairs."""
    return np.maximum(np.arange(rows) - rows // 2 + 2, 0) // 2


def few_large(rows):
    """Five clusters hold three quarters of the rows, and the other rows are alone."""
    size = rows * 3 // 20
    return np.concatenate([np.arange(5 * size) // size, np.arange(5, 5 + rows - 5 * size)])


def uneven(rows):
    """The k-th largest cluster has about 1/k as many rows as the largest."""
    return np.unique(np.floor((rows / 4) ** (np.arange(rows) / rows)), return_inverse=True)[1]


def mixed(random, quality, correlation):
    return correlation * quality + math.sqrt(1 - correlation**2) * random.standard_normal(len(quality))


def passes(rate):
    return lambda random, quality: {"x": quality > ndtri(1 - rate)}


def weighted(rate):
    """A fifth of the rows weigh ten times as much as the others."""

    def columns(random, quality):
        weights = np.where(np.arange(len(quality)) % 5, 1.0, 10.0)
        return {"x": weights * (quality > ndtri(1 - rate)), "y": weights}

    return columns


def sampled(rate):
    return lambda random, quality: {"x": np.mean([mixed(random, quality, 0.8) > ndtri(1 - rate) for _ in range(3)], 0)}


def stars(*shares):
    return lambda random, quality: {"x": 1 + np.searchsorted(np.cumsum(shares), ndtr(quality))}


def overlap(random, quality):
    """A score such as token F1, spread over much of 0..1."""
    return {"x": ndtr(0.6 + 0.7 * quality)}


def near_top(zeros):
    """Scores near 0.9, of which a share are 0 whatever the row's quality."""
    return lambda random, quality: {"x": np.where(random.random(len(quality)) < zeros, 0, ndtr(1.3 + 0.2 * quality))}


def hardest_fail(random, quality):
    """Scores near 0.9, but 0 on the hardest 4% of rows. In clusters, those rows come together."""
    return {"x": np.where(quality > ndtri(0.04), ndtr(1.3 + 0.2 * quality), 0)}


def normal(random, quality):
    return {"x": quality}


def latency(random, quality):
    return {"x": np.exp(quality)}


def two_checks(rate):
    return lambda random, quality: {name: mixed(random, quality, 0.7) > ndtri(1 - rate) for name in "xy"}


def classified(rate, correlation):
    cut = ndtri(1 - rate)
    return lambda random, quality: {"x": mixed(random, quality, correlation) > cut, "y": quality > cut}


def rated(random, quality):
    return {"x": mixed(random, quality, 0.8), "y": quality > 0}


def correlated(random, quality):
    return {"x": mixed(random, quality, 0.7), "y": quality}


def two_raters(random, quality):
    return {name: np.clip(np.rint(3.5 + mixed(random, quality, 0.9)), 1, 5) for name in "xy"}


def labelled(rate):
    """A lenient judge on all rows, and people on the first half."""

    def columns(random, quality):
        human = np.where(np.arange(len(quality)) < len(quality) // 2, quality > ndtri(1 - rate), None)
        return {"x": mixed(random, quality, 0.95) > ndtri(1 - rate) - 0.3, "y": human}

    return columns


def labelled_at_random(random, quality):
    human = np.where(random.permutation(len(quality)) % 2, quality > 0, None)
    return {"x": mixed(random, quality, 0.95) > -0.3, "y": human}


def contests(random, quality):
    """Three names of strength -0.5, 0 and 0.5, of which the last is followed."""
    first = random.integers(3, size=len(quality))
    second = (first + random.integers(1, 3, size=len(quality))) % 3
    return {"x": ndtr(quality) < 1 / (1 + np.exp((second - first) / 2)), "y": first, "z": second}


AVERAGE = Arithmetic("/", Arithmetic("+", of("mean", X), of("mean", Y)), 2.0)
MEAN_SCORE = of("mean", FRACTION)
SQUARE = Arithmetic("*", MEAN_SCORE, MEAN_SCORE)
WEIGHTED = Arithmetic("/", of("sum", X), of("sum", Y))
P95 = of("percentile", X, rank=95)
RATES = (0.02, 0.5, 0.95)
LEVELS = [
    *(Case(f"share, rate {rate}", of("mean", X), passes(rate), rate) for rate in RATES),
    Case("share of 3 samples, rate 0.95", of("mean", SHARE), sampled(0.95), 0.95),
    *(Case(f"share in clusters, rate {rate}", of("mean", X), passes(rate), rate, equal) for rate in RATES),
    Case("mean of 1..5", of("mean", STARS), stars(0.05, 0.1, 0.2, 0.35), 3.75),
    Case("mean of 1..5, 90% fives", of("mean", STARS), stars(0.02, 0.02, 0.02, 0.04), 4.78),
    Case("mean of 1..5 in clusters", of("mean", STARS), stars(0.05, 0.1, 0.2, 0.35), 3.75, equal),
    Case("0..1 score", MEAN_SCORE, overlap),
    Case("0..1 score, 4% zeros", MEAN_SCORE, near_top(0.04)),
    Case("0..1 score, 10% zeros", MEAN_SCORE, near_top(0.1)),
    Case("undeclared score, 4% zeros", of("mean", X), near_top(0.04)),
    Case("0..1 score, 4% zeros, in clusters", MEAN_SCORE, hardest_fail, None, equal),
    Case("0..1 score, 4% zeros, in a formula", SQUARE, near_top(0.04)),
    *(
        Case(f"share, rate {rate}, one large cluster", of("mean", X), passes(rate), rate, one_large)
        for rate in (0.5, 0.9)
    ),
    Case("share, rate 0.8, uneven clusters", of("mean", X), passes(0.8), 0.8, uneven),
    Case("share, rate 0.8, five large clusters", of("mean", X), passes(0.8), 0.8, few_large),
    Case("mean of 1..5, one large cluster", of("mean", STARS), stars(0.05, 0.1, 0.2, 0.35), 3.75, one_large),
    Case("unbounded mean, one large cluster", of("mean", X), normal, 0.0, one_large),
    Case("unbounded mean, uneven clusters", of("mean", X), normal, 0.0, uneven),
    Case("mean latency", of("mean", X), latency, math.exp(0.5)),
    Case("median latency", of("median", X), latency, 1.0),
    Case("median latency in clusters", of("median", X), latency, 1.0, equal),
    Case("median latency, one large cluster", of("median", X), latency, 1.0, one_large),
    Case("95th percentile of latency", P95, latency, math.exp(ndtri(0.95))),
    Case("median latency, 3 repeats", of("median", X), latency, 1.0, repeats=3),
    Case("95th percentile of latency, 3 repeats", P95, latency, math.exp(ndtri(0.95)), repeats=3),
    Case("stdev, normal, 3 repeats", of("stdev", X), normal, 1.0, repeats=3),
    Case("stdev, normal", of("stdev", X), normal, 1.0),
    Case("stdev of latency", of("stdev", X), latency, math.sqrt((math.e - 1) * math.e)),
    *(Case(f"average of two shares, rate {rate}", AVERAGE, two_checks(rate), rate) for rate in (0.5, 0.95)),
    Case("average of two shares in clusters", AVERAGE, two_checks(0.8), 0.8, equal),
    Case("average of two shares, one large cluster", AVERAGE, two_checks(0.8), 0.8, one_large),
    Case("average of two shares, five large clusters", AVERAGE, two_checks(0.8), 0.8, few_large),
    *(Case(f"weighted share, rate {rate}", WEIGHTED, weighted(rate), rate) for rate in (0.5, 0.95)),
    Case("precision", of("precision", X, Y), classified(0.3, 0.9)),
    Case("f1", of("f1", X, Y), classified(0.3, 0.9)),
    Case("f1, one large cluster", of("f1", X, Y), classified(0.3, 0.9), None, one_large),
    Case("f1 near 1", of("f1", X, Y), classified(0.5, 0.99)),
    Case("auc", of("auc", X, Y), rated),
    Case("kappa", of("kappa", X, Y), classified(0.7, 0.9)),
    Case("kappa, quadratic", of("kappa", STARS, Y, weights="quadratic"), two_raters),
    Case("alpha, ordinal", of("alpha", STARS, Y, level="ordinal"), two_raters),
    Case("pearson", of("pearson", X, Y), correlated, 0.7),
    Case("spearman", of("spearman", X, Y), correlated, 6 / math.pi * math.asin(0.35)),
    Case("kendall, 1..5", of("kendall", X, Y), two_raters),
    *(Case(f"corrected, rate {rate}", of("corrected", X, Y), labelled(rate), rate) for rate in (0.5, 0.9)),
    Case("corrected, one large cluster", of("corrected", X, Y), labelled_at_random, 0.5, one_large),
    Case("strength", of("strength", X, Y, Column("z")), contests, 0.5),
]
CHANGES = [
    *(Case(f"share, rate {rate}", of("mean", X), passes(rate)) for rate in (0.5, 0.95)),
    Case("share of 3 samples, rate 0.95", of("mean", SHARE), sampled(0.95)),
    *(Case(f"share in clusters, rate {rate}", of("mean", X), passes(rate), None, equal) for rate in (0.5, 0.95)),
    Case("mean of 1..5", of("mean", STARS), stars(0.05, 0.1, 0.2, 0.35)),
    Case("0..1 score", MEAN_SCORE, overlap),
    Case("0..1 score near 0.9", MEAN_SCORE, near_top(0)),
    Case("0..1 score, 4% zeros", MEAN_SCORE, near_top(0.04)),
    Case("share, rate 0.5, one large cluster", of("mean", X), passes(0.5), None, one_large),
    Case("share, rate 0.8, uneven clusters", of("mean", X), passes(0.8), None, uneven),
    Case("share, rate 0.8, five large clusters", of("mean", X), passes(0.8), None, few_large),
    Case("mean of 1..5, one large cluster", of("mean", STARS), stars(0.05, 0.1, 0.2, 0.35), None, one_large),
    Case("unbounded mean, one large cluster", of("mean", X), normal, None, one_large),
    Case("count, one large cluster", of("count", X), passes(0.5), None, one_large),
    Case("mean latency", of("mean", X), latency),
    Case("median latency", of("median", X), latency),
    Case("median latency, one large cluster", of("median", X), latency, None, one_large),
    Case("median latency, 3 repeats", of("median", X), latency, repeats=3),
    Case("average of two shares", AVERAGE, two_checks(0.8)),
    Case("average of two shares, one large cluster", AVERAGE, two_checks(0.8), None, one_large),
    Case("average of two shares, five large clusters", AVERAGE, two_checks(0.8), None, few_large),
    Case("weighted share, rate 0.95", WEIGHTED, weighted(0.95)),
    Case("f1", of("f1", X, Y), classified(0.3, 0.9)),
]
# Only the new target has zeros. On its other rows it is as good as the baseline, or better.
NEW_ZEROS = [
    Case(name, formula, near_top(0.04), baseline=near_top(0), lift=lift)
    for name, formula, lift in [
        ("4% new zeros", MEAN_SCORE, 0),
        ("4% new zeros, in a sum", of("sum", FRACTION), 0),
        ("4% new zeros, in a formula", SQUARE, 0),
        ("4% new zeros, other rows up 0.06", MEAN_SCORE, 2.5),
        ("4% new zeros, other rows up 0.02", MEAN_SCORE, 0.6),
    ]
]
HOLM = Case("mean of 1..5, any of 3 targets", of("mean", STARS), stars(0.05, 0.1, 0.2, 0.35), targets=3)
ORDINARY = ("share of 3 samples, rate 0.95", "share in clusters, rate 0.5", "mean of 1..5", "0..1 score")
BOUNDED = [case for case in CHANGES if case.name in (*ORDINARY, "share, rate 0.5", "0..1 score near 0.9")]
LARGE = [case for case in CHANGES if case.name == "share, rate 0.5, one large cluster"]


def frames(case: Case, random: np.random.Generator, rows: int, *lifts: float) -> Iterator[Frame]:
    """A frame for each target. They share each row's difficulty, and a lift raises a target's quality."""
    difficulty = random.standard_normal(rows)
    clusters = None
    if case.clusters:
        places = case.clusters(rows)
        difficulty = mixed(random, random.standard_normal(places.max() + 1)[places], 0.9)
        clusters = [*map(str, places.tolist())]
    keys = [*map(str, np.arange(rows).repeat(case.repeats).tolist())]
    repeats = [*range(1, case.repeats + 1)] * rows if case.repeats > 1 else None
    difficulty = difficulty.repeat(case.repeats)
    for target, lift in enumerate(lifts):
        quality = mixed(random, difficulty, 0.8)
        if case.clusters in (one_large, few_large, uneven):  # a target is also better or worse on whole clusters
            own = mixed(random, random.standard_normal(places.max() + 1)[places], 0.7)
            quality = 0.8 * difficulty + 0.6 * own
        make_columns = case.columns
        if case.baseline and target:
            make_columns = case.baseline
        columns = make_columns(random, quality + lift)
        yield Frame(keys, repeats, clusters, {name: cells.tolist() for name, cells in columns.items()})
