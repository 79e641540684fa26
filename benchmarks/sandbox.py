"""What a row costs in the sandbox, beside a bare call of bubblewrap, as a Markdown table. Exit 1 means a missed target.

Usage: python benchmarks/sandbox.py. It needs bubblewrap, and the `human-eval` package from the `dev` extra.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from harness import Bench, Timing
from human_eval.data import read_problems
from speed import Result

ROUNDS = 5
BARE = ("bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
SCRIPT = "open('made', 'w').write('done')"

CHECK = """
dataset problems { from: "problems.jsonl" }
eval e { dataset: problems, score works = passes_tests(solution, tests), require works == 1 }
"""
NOTHING = """
dataset problems { from: "problems.jsonl" }
function nothing() { command: ["true"] }
eval e { dataset: problems, score works = nothing().ok, require works == 1 }
"""
AGENT = f"""
dataset problems {{ from: "problems.jsonl" }}
target agent {{ command: ["python3", "-c", "{SCRIPT}"], workspace: "repo" }}
function suite(work) {{ command: ["python3", "-c", "open('made')"], workspace: work }}
eval e {{ dataset: problems, targets: [agent], score works = suite(workspace).ok, require works == 1 }}
"""


def bare(bench: Bench, commands: Sequence[list[str]]) -> Timing:
    folder = str(bench.folder)
    began = time.perf_counter()
    for command in commands:
        subprocess.run([*BARE, "--bind", folder, folder, *command], cwd=folder, env={}, capture_output=True, check=True)
    return Timing(time.perf_counter() - began, 0)


def compare(bench: Bench, case: str, spec: str, rows: int, floor: Callable[[], Timing], most: float | None) -> Result:
    """A row's time is that of a whole run, less that of a run of one row."""
    (bench.folder / "spec.eval").write_text(spec)
    took = bench.medians(
        floor=floor,
        whole=lambda: bench.run("--concurrency", 1, calls=0),
        first=lambda: bench.run("--concurrency", 1, "--limit", 1, calls=0),
    )
    own = 1000 * (took["whole"] - took["first"]) / (rows - 1)
    least = 1000 * took["floor"] / rows
    return Result(case, f"{own:.1f} ms against {least:.1f} ms", own / least, "× bare bubblewrap", most)


def main() -> None:
    # On two cores a row's steps would overlap, and hide their cost.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    rows = []
    for problem in read_problems().values():
        tests = f"{problem['test']}\ncheck({problem['entry_point']})"
        rows.append({"solution": problem["prompt"] + problem["canonical_solution"], "tests": tests})
    programs = [f"{row['solution']}\n{row['tests']}" for row in rows]
    checks = [[sys.executable, "-c", program] for program in programs]
    steps = [[sys.executable, "-c", SCRIPT], [sys.executable, "-c", "open('made')"]] * len(rows)
    nothing = [["true"]] * len(rows)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), ROUNDS)
        (bench.folder / "problems.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        (bench.folder / "repo").mkdir()
        for number, program in enumerate(programs[:20]):
            (bench.folder / "repo" / f"module_{number}.py").write_text(program)
        results = [
            compare(bench, "`passes_tests` on HumanEval", CHECK, len(rows), lambda: bare(bench, checks), 1.5),
            compare(bench, "A target and a function", AGENT, len(rows), lambda: bare(bench, steps), 1.5),
            compare(bench, "A function that runs `true`", NOTHING, len(rows), lambda: bare(bench, nothing), 1.5),
        ]
    print("| Case | Measured | Result | Goal |\n|---|---|---|---|", *results, sep="\n")
    raise SystemExit(not all(result.met for result in results))


if __name__ == "__main__":
    main()
