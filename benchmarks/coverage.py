"""How often each 95% interval holds the truth, and how often two equal targets are called different.

Run `python benchmarks/coverage.py`; it prints Markdown tables. Everything is seeded.
"""

import argparse
import math
import multiprocessing
import os
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri
from tabulate import tabulate

from evaldsl.stats import adjust, compare, estimate
from evaldsl.stats.formula import Aggregate, Arithmetic, Column, Formula, Frame

SIZES = (20, 50, 200, 1000)
POPULATION = 400_000  # rows from which a truth without a formula is taken
CLUSTER = 4  # rows in each


@dataclass(frozen=True)
class Case:
    """`columns` makes a target's columns from a standard normal quality for each row."""

    name: str
    formula: Formula
    columns: Callable[[np.random.Generator, np.ndarray], dict[str, np.ndarray]]
    truth: float | None = None
    clustered: bool = False
    targets: int = 1  # beside the baseline


def of(function, *columns, **options):
    return Aggregate(function, columns, options)


X, Y = Column("x"), Column("y")
SHARE, STARS = Column("x", "share"), Column("x", "number", 1, 5, (1, 2, 3, 4, 5))


def mixed(random, quality, correlation):
    return correlation * quality + math.sqrt(1 - correlation**2) * random.standard_normal(len(quality))


def passes(rate):
    return lambda random, quality: {"x": quality > ndtri(1 - rate)}


def sampled(rate):
    return lambda random, quality: {"x": np.mean([mixed(random, quality, 0.8) > ndtri(1 - rate) for _ in range(3)], 0)}


def stars(*shares):
    return lambda random, quality: {"x": 1 + np.searchsorted(np.cumsum(shares), ndtr(quality))}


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


def contests(random, quality):
    """Three names of strength -0.5, 0 and 0.5, of which the last is followed."""
    first = random.integers(3, size=len(quality))
    second = (first + random.integers(1, 3, size=len(quality))) % 3
    return {"x": ndtr(quality) < 1 / (1 + np.exp((second - first) / 2)), "y": first, "z": second}


AVERAGE = Arithmetic("/", Arithmetic("+", of("mean", X), of("mean", Y)), 2.0)
RATES = (0.02, 0.5, 0.95)
LEVELS = [
    *(Case(f"share, rate {rate}", of("mean", X), passes(rate), rate) for rate in RATES),
    Case("share of 3 samples, rate 0.95", of("mean", SHARE), sampled(0.95), 0.95),
    *(Case(f"share in clusters, rate {rate}", of("mean", X), passes(rate), rate, True) for rate in RATES),
    Case("mean of 1..5", of("mean", STARS), stars(0.05, 0.1, 0.2, 0.35), 3.75),
    Case("mean of 1..5, 90% fives", of("mean", STARS), stars(0.02, 0.02, 0.02, 0.04), 4.78),
    Case("mean of 1..5 in clusters", of("mean", STARS), stars(0.05, 0.1, 0.2, 0.35), 3.75, True),
    Case("mean latency", of("mean", X), latency, math.exp(0.5)),
    Case("median latency", of("median", X), latency, 1.0),
    Case("median latency in clusters", of("median", X), latency, 1.0, True),
    Case("95th percentile of latency", of("percentile", X, rank=95), latency, math.exp(ndtri(0.95))),
    Case("stdev, normal", of("stdev", X), normal, 1.0),
    Case("stdev of latency", of("stdev", X), latency, math.sqrt((math.e - 1) * math.e)),
    *(Case(f"average of two shares, rate {rate}", AVERAGE, two_checks(rate), rate) for rate in (0.5, 0.95)),
    Case("average of two shares in clusters", AVERAGE, two_checks(0.8), 0.8, True),
    Case("precision", of("precision", X, Y), classified(0.3, 0.9)),
    Case("f1", of("f1", X, Y), classified(0.3, 0.9)),
    Case("f1 near 1", of("f1", X, Y), classified(0.5, 0.99)),
    Case("auc", of("auc", X, Y), rated),
    Case("kappa", of("kappa", X, Y), classified(0.7, 0.9)),
    Case("kappa, quadratic", of("kappa", STARS, Y, weights="quadratic"), two_raters),
    Case("alpha, ordinal", of("alpha", STARS, Y, level="ordinal"), two_raters),
    Case("pearson", of("pearson", X, Y), correlated, 0.7),
    Case("spearman", of("spearman", X, Y), correlated, 6 / math.pi * math.asin(0.35)),
    Case("kendall, 1..5", of("kendall", X, Y), two_raters),
    *(Case(f"corrected, rate {rate}", of("corrected", X, Y), labelled(rate), rate) for rate in (0.5, 0.9)),
    Case("strength", of("strength", X, Y, Column("z")), contests, 0.5),
]
CHANGES = [
    *(Case(f"share, rate {rate}", of("mean", X), passes(rate)) for rate in (0.5, 0.95)),
    Case("share of 3 samples, rate 0.95", of("mean", SHARE), sampled(0.95)),
    *(Case(f"share in clusters, rate {rate}", of("mean", X), passes(rate), None, True) for rate in (0.5, 0.95)),
    Case("mean of 1..5", of("mean", STARS), stars(0.05, 0.1, 0.2, 0.35)),
    Case("mean latency", of("mean", X), latency),
    Case("median latency", of("median", X), latency),
    Case("average of two shares", AVERAGE, two_checks(0.8)),
    Case("f1", of("f1", X, Y), classified(0.3, 0.9)),
]
HOLM = Case("mean of 1..5, any of 3 targets", of("mean", STARS), stars(0.05, 0.1, 0.2, 0.35), targets=3)


def frames(case: Case, random: np.random.Generator, rows: int, *lifts: float) -> Iterator[Frame]:
    """A frame for each target. They share each row's difficulty, and a lift raises a target's quality."""
    difficulty = random.standard_normal(rows)
    clusters = None
    if case.clustered:
        difficulty = mixed(random, random.standard_normal(rows // CLUSTER + 1).repeat(CLUSTER)[:rows], 0.9)
        clusters = [str(row // CLUSTER) for row in range(rows)]
    for lift in lifts:
        columns = case.columns(random, mixed(random, difficulty, 0.8) + lift)
        yield Frame([*map(str, range(rows))], None, clusters, {name: cells.tolist() for name, cells in columns.items()})


def holds(found, truth: float) -> bool | None:
    """None where no interval was given. An end that is unbounded holds."""
    if found.method is None:
        return None
    return (found.low is None or found.low <= truth) and (found.high is None or truth <= found.high)


def level_trial(case: Case, random: np.random.Generator) -> Callable[[int], bool | None]:
    truth = case.truth if case.truth is not None else estimate(case.formula, *frames(case, random, POPULATION, 0)).value

    def trial(rows):
        figure = estimate(case.formula, *frames(case, random, rows, 0))
        return holds(figure.by.get("2", figure), truth)

    return trial


def change_trial(case: Case, random: np.random.Generator) -> Callable[[int], bool | None]:
    truth = compare(case.formula, *frames(case, random, POPULATION, 0.3, 0)).value
    return lambda rows: holds(compare(case.formula, *frames(case, random, rows, 0.3, 0)), truth)


def alarm_trial(case: Case, random: np.random.Generator) -> Callable[[int], bool]:
    def trial(rows):
        baseline, *others = frames(case, random, rows, *[0] * (case.targets + 1))
        changes = [compare(case.formula, frame, baseline) for frame in others]
        adjust(changes)
        return any(change.direction for change in changes)

    return trial


def line(job: tuple[int, int, int]) -> list[str]:
    """One line of a table. In bold: coverage under its aim, and false alarms two standard errors over theirs."""
    table, place, trials = job
    _, make_trial, cases, aim = TABLES[table]
    case = cases[place]
    random = np.random.default_rng([table, zlib.crc32(case.name.encode())])
    ours, theirs = frames(case, random, 50, 0, 0)
    probe = estimate(case.formula, ours) if make_trial is level_trial else compare(case.formula, ours, theirs)
    trials *= 1 if probe.method in ("bootstrap", None) else 5
    trial, cells = make_trial(case, random), []
    for rows in SIZES:
        outcomes = [outcome for _ in range(trials) if (outcome := trial(rows)) is not None]
        rate = sum(outcomes) / len(outcomes)
        misses = rate < aim if aim > 0.5 else rate > aim + 2 * math.sqrt(aim * (1 - aim) / trials)
        cells.append(f"**{100 * rate:.1f}**" if misses else f"{100 * rate:.1f}")
    return [case.name, *cells, f"{trials:,}"]


TABLES = [
    ("Coverage of a figure, %", level_trial, LEVELS, 0.92),
    ("Coverage of a change, %", change_trial, CHANGES, 0.92),
    ("False alarms, %", alarm_trial, [*CHANGES, HOLM], 0.05),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500, help="for each cell; five times as many without a bootstrap")
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the workers already fill the cores
    with multiprocessing.get_context("spawn").Pool() as pool:
        for table, (title, _, cases, _) in enumerate(TABLES):
            jobs = [(table, place, options.trials) for place, case in enumerate(cases) if options.only in case.name]
            headers = [title, *(f"{rows:,} rows" for rows in SIZES), "Trials"]
            print(tabulate(pool.map(line, jobs, 1), headers, "github", disable_numparse=True), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
