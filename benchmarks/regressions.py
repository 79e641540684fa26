"""How often `no_regression` blocks two equal systems, and how often it lets a real fall pass.

Run `python benchmarks/regressions.py`; it prints Markdown tables. Everything is seeded.
"""

import argparse
import math
import multiprocessing
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from tabulate import tabulate

from evaldsl.analysis.appended import AppendedRows
from evaldsl.analysis.regressions import comparisons_of, find_regressions
from evaldsl.analysis.tally import Tally
from evaldsl.analysis.unpaired import Sides
from evaldsl.stats import attach_change, estimate
from evaldsl.stats.formula import Aggregate, Column, Frame
from evaldsl.stats.metric import Metric

SIZES = (30, 100, 200, 1000)
RATE, FALL, SLICES = 0.8, 0.2, 4
SLICED_RATE = Metric("m", "m", Aggregate("mean", (Column("m", "truth", 0, 1),)), by=("topic",), better="higher")


@dataclass(frozen=True)
class Case:
    metrics: int
    correlation: float  # between the two systems' results on a row


CASES = [Case(metrics, correlation) for correlation in (1, 0.95, 0.7, 0) for metrics in (1, 5, 20)]


def results(case: Case, random: np.random.Generator, difficulty: np.ndarray, fall: float) -> np.ndarray:
    """Whether each row passes each check. Only the first check's rate falls."""
    noise = random.standard_normal(difficulty.shape)
    quality = math.sqrt(case.correlation) * difficulty + math.sqrt(1 - case.correlation) * noise
    rates = np.array([RATE - fall, *[RATE] * (case.metrics - 1)])
    return quality < ndtri(rates)[:, None]


def frame_of(passes: np.ndarray) -> Frame:
    rows = range(passes.shape[1])
    columns = {f"m{index}": values.tolist() for index, values in enumerate(passes)}
    return Frame([*map(str, rows)], None, None, columns | {"topic": [str(row % SLICES) for row in rows]})


def trial(case: Case, rows: int, fall: float, random: np.random.Generator) -> tuple[bool, bool, float]:
    """Whether `no_regression` fails, whether it does not pass, and the share of results that differ."""
    difficulty = random.standard_normal((case.metrics, rows))
    old, new = results(case, random, difficulty, 0), results(case, random, difficulty, fall)
    before, after = frame_of(old), frame_of(new)
    metrics = []
    figures = {}
    for index in range(case.metrics):
        name = f"m{index}"
        metric = Metric(name, name, Aggregate("mean", (Column(name, "truth", 0, 1),)), by=("topic",), better="higher")
        figures[name] = estimate(metric.formula, after, metric.by)
        attach_change(figures[name], metric.formula, after, before, metric.by)
        metrics.append(metric)
    found = find_regressions(list(comparisons_of(metrics, figures, None, (after, before))))
    return bool(found.worse), bool(found.worse or found.inconclusive), float(np.mean(old != new))


def lines(job: tuple[Case, int]) -> tuple[list[str], list[str]]:
    """The case's line in each of the two tables."""
    case, trials = job
    random = np.random.default_rng(zlib.crc32(repr(case).encode()))
    equal, fallen = [], []
    for rows in SIZES:
        fails, blocked, flips = np.mean([trial(case, rows, 0, random) for _ in range(trials)], axis=0)
        equal.append(f"{100 * blocked:.1f} ({100 * fails:.1f})")
        _, blocked, _ = np.mean([trial(case, rows, FALL, random) for _ in range(trials)], axis=0)
        fallen.append(f"{100 * (1 - blocked):.1f}")
    settings = [f"{100 * flips:.0f}%", str(case.metrics)]
    return settings + equal, settings + fallen


def random_frame(rows: int, rate: float, scored: float, random: np.random.Generator) -> Frame:
    """A random share of the rows is scored, and each row is in a random slice."""
    cells = [bool(random.random() < rate) if random.random() < scored else None for _ in range(rows)]
    topics = [str(topic) for topic in random.integers(SLICES, size=rows)]
    return Frame([*map(str, range(rows))], None, None, {"m": cells, "topic": topics})


def has_unpaired_loss(rows: int, fall: float, random: np.random.Generator) -> bool:
    tallies = []
    for rate in (RATE - fall, RATE):
        tally = Tally([SLICED_RATE], 1, False)
        tally.frame = random_frame(rows, rate, 0.5, random)
        tallies.append(tally)
    return bool(Sides(SLICED_RATE, *tallies).losses(None, 1).suspects)


def has_appended_loss(rows: int, fall: float, random: np.random.Generator) -> bool:
    """As many rows are appended as there were."""
    new, old = (random_frame(rows, rate, 1, random) for rate in (RATE - fall, RATE))
    columns = {name: cells + old.columns[name] for name, cells in new.columns.items()}
    frame = Frame([*map(str, range(2 * rows))], None, None, columns)
    return bool(AppendedRows(range(rows), range(rows, 2 * rows)).losses(SLICED_RATE, frame, None, 1))


def blocker_line(is_blocked: Callable[[int, float, np.random.Generator], bool], fall: float, trials: int) -> list[str]:
    random = np.random.default_rng(0)
    shares = [np.mean([is_blocked(rows, fall, random) for _ in range(trials)]) for rows in SIZES]
    return [str(fall), *(f"{100 * share:.1f}" for share in shares)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="for each cell")
    trials = parser.parse_args().trials
    with multiprocessing.get_context("spawn").Pool() as pool:
        tables = zip(*pool.map(lines, [(case, trials) for case in CASES], 1), strict=True)
    headers = ["Flips", "Metrics", *(f"{rows:,} rows" for rows in SIZES)]
    titles = ["Equal systems that are blocked (that fail), %", f"Falls of {FALL} that pass, %"]
    for title, table in zip(titles, tables, strict=True):
        print(title, tabulate(table, headers, "github", disable_numparse=True), sep="\n\n", end="\n\n")
    for blocker, is_blocked in (("unpaired-loss", has_unpaired_loss), ("appended-loss", has_appended_loss)):
        table = [blocker_line(is_blocked, fall, trials) for fall in (0, FALL, 2 * FALL)]
        print(f"Runs with the blocker `{blocker}`, %", end="\n\n")
        print(tabulate(table, ["Fall", *headers[2:]], "github", disable_numparse=True), end="\n\n")


if __name__ == "__main__":
    main()
