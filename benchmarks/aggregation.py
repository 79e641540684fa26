"""The time to aggregate two targets' rows, as a share of the time to read them as JSON lines."""

import argparse
import json
import random
import tempfile
import time
import tracemalloc
from pathlib import Path

from evaldsl.stats import attach_change, estimate
from evaldsl.stats.formula import Aggregate, Arithmetic, Column, Frame

A, B = (Aggregate("mean", (Column(name),)) for name in "ab")
DERIVED = Arithmetic("/", Arithmetic("+", A, B), 2.0)


def write(path: Path, rows: int) -> None:
    draw = random.Random(0).random
    with path.open("w") as file:
        for row in range(rows):
            cells = {"a_old": draw() < 0.7, "a_new": draw() < 0.71, "b_old": draw(), "b_new": draw()}
            print(json.dumps({"id": f"row-{row}", **cells}), file=file)


def read(path: Path) -> list[Frame]:
    keys = []
    columns = {name: [] for name in ("a_old", "a_new", "b_old", "b_new")}
    with path.open() as file:
        for row in map(json.loads, file):
            keys.append(row["id"])
            for name, cells in columns.items():
                cells.append(row[name])
    return [Frame([*keys], columns={name: columns[f"{name}_{side}"] for name in "ab"}) for side in ("old", "new")]


def aggregate(old: Frame, new: Frame) -> None:
    estimate(DERIVED, old)
    attach_change(estimate(DERIVED, new), DERIVED, new, old)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.jsonl")
        write(path, rows)
        start = time.process_time()
        frames = read(path)
        reading = time.process_time() - start
    aggregate(*frames)
    aggregating = time.process_time() - start - reading
    tracemalloc.start()
    aggregate(*frames)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    print(f"{rows:,} rows, in processor time: read in {reading:.2f} s")
    print(f"(mean(a) + mean(b)) / 2 for both targets, and its change: {aggregating:.2f} s, {peak:.0f} MB at the peak")
    print(f"ratio {aggregating / reading:.2f}")


if __name__ == "__main__":
    main()
