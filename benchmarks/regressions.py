"""How often `no_regression` fails two equal systems, and how often it catches a real fall.

Run `python benchmarks/regressions.py`; it prints a Markdown table. Everything is seeded.
"""

import argparse
import math
import multiprocessing
import zlib
from dataclasses import dataclass

import numpy as np
from evaldsl.results.regressions import find_regressions
from scipy.special import ndtri
from tabulate import tabulate

from evaldsl.stats import attach_change, estimate
from evaldsl.stats.formula import Aggregate, Column, Frame
from evaldsl.stats.metric import Metric

METRICS, SLICES = 20, 4


@dataclass(frozen=True)
class Case:
    rows: int
    rate: float  # the baseline's pass rate on every check
    fall: float = 0  # of the first metric
    correlation: float = 0  # between the two systems' results on a row
    samples: int = 1  # a row's value is the share of these that pass


CASES = [
    *(Case(rows, 0.6) for rows in (40, 200, 1000)),
    Case(200, 0.9),
    Case(200, 0.6, correlation=0.7),
    Case(200, 0.6, samples=3),
    Case(200, 0.6, fall=0.2),
    Case(200, 0.8, fall=0.2),
    Case(200, 0.9, fall=0.2),
    Case(200, 0.6, fall=0.2, correlation=0.7),
]


def frame(case: Case, random: np.random.Generator, difficulty: np.ndarray, fall: float) -> Frame:
    noise = random.standard_normal((METRICS, case.rows, case.samples))
    quality = math.sqrt(case.correlation) * difficulty + math.sqrt(1 - case.correlation) * noise
    rates = np.array([case.rate - fall, *[case.rate] * (METRICS - 1)])
    shares = (quality < ndtri(rates)[:, None, None]).mean(axis=2)
    columns = {f"m{index}": values.tolist() for index, values in enumerate(shares)}
    topics = [str(row % SLICES) for row in range(case.rows)]
    return Frame([*map(str, range(case.rows))], None, None, columns | {"topic": topics})


def trial(case: Case, random: np.random.Generator) -> tuple[bool, bool]:
    """Whether `no_regression` fails, and whether any of the same changes' own intervals lies below 0."""
    difficulty = random.standard_normal((METRICS, case.rows, 1))
    before, after = frame(case, random, difficulty, 0), frame(case, random, difficulty, case.fall)
    metrics, figures = [], {}
    for name in (f"m{index}" for index in range(METRICS)):
        metric = Metric(name, name, Aggregate("mean", (Column(name, "share"),), {}), by=("topic",))
        figures[name] = estimate(metric.formula, after, metric.by)
        attach_change(figures[name], metric.formula, after, before, metric.by)
        metrics.append(metric)
    changes = [part.change for figure in figures.values() for part in (figure, *figure.by.values())]
    return bool(find_regressions(metrics, figures, margin=0).clear), any(change.high < 0 for change in changes)


def line(job: tuple[Case, int]) -> list[str]:
    case, trials = job
    random = np.random.default_rng(zlib.crc32(repr(case).encode()))
    failed = np.mean([trial(case, random) for _ in range(trials)], axis=0)
    settings = case.fall, case.rows, case.rate, case.correlation, case.samples
    return [*(f"{value:,g}" for value in settings), *(f"{100 * share:.1f}" for share in failed)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="for each line")
    trials = parser.parse_args().trials
    with multiprocessing.get_context("spawn").Pool() as pool:
        lines = pool.map(line, [(case, trials) for case in CASES], 1)
    headers = ["Fall", "Rows", "Rate", "Correlation", "Samples", "`no_regression` fails, %", "Any interval below 0, %"]
    print(tabulate(lines, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
