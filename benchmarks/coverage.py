"""How often each 95% interval holds the truth, how wide it is, and how often targets are called different.

Run `python benchmarks/coverage.py`; it prints Markdown tables. Everything is seeded.
"""

import argparse
import math
import multiprocessing
import os
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from coverage_cases import BOUNDED, CHANGES, HOLM, LARGE, LEVELS, NEW_ZEROS, ORDINARY, STARS, Case, frames
from tabulate import tabulate

from evaldsl.stats import adjust, compare, estimate
from evaldsl.stats.algebra import growth
from evaldsl.stats.comparison import p_within
from evaldsl.stats.formula import Frame

SIZES = (20, 30, 50, 100, 200, 1000)
POPULATION = 400_000  # rows from which a truth without a formula is taken
LOSS = 0.2  # the share of a score's range that equal targets should rule out


def population(case: Case, random: np.random.Generator, *lifts: float) -> Iterator[Frame]:
    """Many independent rows, since clusters and repeats do not alter the true value."""
    return frames(replace(case, clusters=None, repeats=1), random, POPULATION, *lifts)


def holds(found, truth: float) -> bool | None:
    """Whether an interval holds the truth. None where there is none. An end that is unbounded holds."""
    if found.method is None:
        return None
    return (found.low is None or found.low <= truth) and (found.high is None or truth <= found.high)


def level_trial(case: Case, random: np.random.Generator) -> Callable[[int], bool | None]:
    truth = case.truth
    if truth is None:
        truth = estimate(case.formula, *population(case, random, 0)).value

    def trial(rows):
        figure = estimate(case.formula, *frames(case, random, rows, 0))
        return holds(figure.by.get("2", figure), truth)

    return trial


def change_trial(case: Case, random: np.random.Generator) -> Callable[[int], bool | None]:
    truth = compare(case.formula, *population(case, random, case.lift, 0)).value

    def trial(rows):
        share = rows / POPULATION if growth(case.formula) else 1
        return holds(compare(case.formula, *frames(case, random, rows, case.lift, 0)), truth * share)

    return trial


def power_trial(case: Case, random: np.random.Generator) -> Callable[[int], bool]:
    return lambda rows: compare(case.formula, *frames(case, random, rows, case.lift, 0)).direction == "higher"


def ruled_out_trial(case: Case, random: np.random.Generator) -> Callable[[int], bool]:
    loss = LOSS * range_of(case)
    return lambda rows: p_within(compare(case.formula, *frames(case, random, rows, 0, 0)), loss, -1) < 0.05


def level_width(case: Case, random: np.random.Generator) -> Callable[[int], float]:
    return lambda rows: width(case, estimate(case.formula, *frames(case, random, rows, 0)))


def change_width(case: Case, random: np.random.Generator) -> Callable[[int], float]:
    return lambda rows: width(case, compare(case.formula, *frames(case, random, rows, case.lift, 0)))


def width(case: Case, found) -> float:
    return (found.high - found.low) / range_of(case)


def range_of(case: Case) -> float:
    return 4 if case.formula.columns[0] == STARS else 1


def alarm_trial(case: Case, random: np.random.Generator) -> Callable[[int], bool]:
    def trial(rows):
        baseline, *others = frames(case, random, rows, *[0] * (case.targets + 1))
        changes = [compare(case.formula, frame, baseline) for frame in others]
        adjust(changes)
        return any(change.direction for change in changes)

    return trial


def misses(rate: float, aim: float | None, trials: int) -> bool:
    """Whether coverage is under its aim, or false alarms are two standard errors over theirs."""
    if aim is None:
        return False
    if aim > 0.5:
        return rate < aim
    return rate > aim + 2 * math.sqrt(aim * (1 - aim) / trials)


def line(job: tuple[int, int, int]) -> list[str]:
    """One line of a table, with each miss in bold."""
    table, place, trials = job
    _, make_trial, cases, aim = TABLES[table]
    case = cases[place]
    random = np.random.default_rng([table, zlib.crc32(case.name.encode())])
    ours, theirs = frames(case, random, 50, 0, 0)
    probe = estimate(case.formula, ours) if make_trial is level_trial else compare(case.formula, ours, theirs)
    if probe.method not in ("bootstrap", None):
        trials *= 5
    trial = make_trial(case, random)
    cells = []
    for rows in SIZES:
        outcomes = [trial(rows) for _ in range(trials)]
        outcomes = [outcome for outcome in outcomes if outcome is not None]
        rate = sum(outcomes) / len(outcomes)
        cell = f"{100 * rate:.1f}"
        if misses(rate, aim, trials):
            cell = f"**{cell}**"
        cells.append(cell)
    return [case.name, *cells, f"{trials:,}"]


TABLES = [
    ("Coverage of a figure, %", level_trial, LEVELS, 0.92),
    ("Coverage of a change, %", change_trial, [*CHANGES, *NEW_ZEROS], 0.92),
    ("False alarms, %", alarm_trial, [*CHANGES, HOLM], 0.05),
    ("Width for a figure, % of the range", level_width, [case for case in LEVELS if case.name in ORDINARY], None),
    ("Width for a change, % of the range", change_width, BOUNDED + LARGE, None),
    ("A real gain is clear, %", power_trial, BOUNDED + LARGE, None),
    ("Equal targets rule out a loss of 0.2, %", ruled_out_trial, BOUNDED + LARGE, None),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500, help="for each cell; five times as many without a bootstrap")
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    parser.add_argument("--processes", type=int, help="one for each core by default")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the workers already fill the cores
    with multiprocessing.get_context("spawn").Pool(options.processes) as pool:
        for table, (title, _, cases, _) in enumerate(TABLES):
            jobs = [(table, place, options.trials) for place, case in enumerate(cases) if options.only in case.name]
            if not jobs:
                continue
            headers = [title, *(f"{rows:,} rows" for rows in SIZES), "Trials"]
            print(tabulate(pool.map(line, jobs, 1), headers, "github", disable_numparse=True), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
