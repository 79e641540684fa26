"""The CPU time that `evaldsl report` takes to write a page, by rows and by variants.

python -m benchmarks.report_writing           beside writing the row file, and beside fewer variants
python -m benchmarks.report_writing COMMAND   also beside the `evaldsl` command of an older installation
"""

import resource
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

from tabulate import tabulate

from benchmarks.report_sample import Script, write_project
from tests.support.provider import Provider

ROWS = 10_000
ROWS_OF_VARIANTS = 400  # enough that the time of 25 variants stands out from the start-up
TRIES = 5
THIS = [sys.executable, "-m", "evaldsl"]

VARIANTS_SPEC = """\
dataset d {{ from: "d.csv", key: id }}
target t {{ output: text(number(id) * (k + 37)), vary: {{ k: {values} }} }}
eval e {{ dataset: d, targets: [t], score g = contains(output, "1"), rank: g }}
"""


def cpu_seconds(command, folder):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert finished.returncode in (0, 1), finished.stderr
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run_judged(command, folder):
    folder.mkdir()
    with Provider(Script()) as provider:
        write_project(folder, provider.url, ROWS)
        cpu_seconds([*command, "run", "support.eval"], folder)


def run_variants(command, folder, variants):
    folder.mkdir()
    (folder / "d.csv").write_text("id\n" + "".join(f"{number}\n" for number in range(1, ROWS_OF_VARIANTS + 1)))
    (folder / "s.eval").write_text(VARIANTS_SPEC.format(values=list(range(1, variants + 1))))
    cpu_seconds([*command, "run", "s.eval"], folder)


def least_times(commands, folders, file):
    """Time each command writing a file in each folder, all in turns. Each has its own store, which it may upgrade."""
    copies = {}
    for name, folder in product(commands, folders):
        copies[name, folder.name] = shutil.copytree(folder, f"{folder}-{name}")
    times = {key: [] for key in copies}
    for _ in range(TRIES):
        for (name, case), copy in copies.items():
            times[name, case].append(cpu_seconds([*commands[name], "report", "--out", file], copy))
    for copy in copies.values():
        shutil.rmtree(copy)
    return {key: min(seconds) for key, seconds in times.items()}


def measure(commands, scratch):
    oldest = commands.get("older", THIS)
    run_judged(oldest, scratch / "judged")
    page = least_times(commands, [scratch / "judged"], "report.html")
    row_file = least_times(commands, [scratch / "judged"], "rows.jsonl")
    folders = [scratch / str(variants) for variants in (2, 25, 100)]
    for folder in folders:
        run_variants(oldest, folder, int(folder.name))
    by_variants = least_times(commands, folders, "report.html")

    def per_variant(name, variants):
        """The page of two variants stands for the start-up."""
        return (by_variants[name, str(variants)] - by_variants[name, "2"]) / (variants - 2)

    figures = {
        f"a page of {ROWS:,} rows, s": {name: page[name, "judged"] for name in commands},
        "the same, over its row file": {name: page[name, "judged"] / row_file[name, "judged"] for name in commands},
        "a page of 100 variants, s": {name: by_variants[name, "100"] for name in commands},
        "each variant among 100, over each among 25": {
            name: per_variant(name, 100) / per_variant(name, 25) for name in commands
        },
    }
    headers = ["CPU time", *commands]
    lines = [[title, *values.values()] for title, values in figures.items()]
    if "older" in commands:
        headers.append("ratio")
        for line, values in zip(lines, figures.values(), strict=True):
            line.append(values["this"] / values["older"])
    print(tabulate(lines, headers, "github", floatfmt=".2f"))


if __name__ == "__main__":
    installations = {"this": THIS}
    if len(sys.argv) > 1:
        installations["older"] = [str(Path(sys.argv[1]).absolute())]
    with tempfile.TemporaryDirectory() as temporary:
        measure(installations, Path(temporary))
