"""How many rows `--until-decided` needs, and how often it is wrong. Each trial is a whole run on recorded outputs.

python benchmarks/deciding.py [--seeds 200] [--gsm8k FILE] [PART ...]
"""

import argparse
import json
import random
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean, median

import evaldsl
from evaldsl.records.summary import EvalResult

GSM8K = Path(__file__).parents[2] / "shared" / "data" / "gsm8k_four_systems.jsonl"
BETTER = "require right.change.low > 0"

Rows = list[dict[str, int]]


def run(rows: Rows, statements: str, seed: int, until_decided: bool = True) -> EvalResult:
    """Each column but `group` is a recorded target."""
    names = [name for name in rows[0] if name != "group"]
    with tempfile.TemporaryDirectory() as folder:
        lines = (json.dumps(row | {"id": key}) for key, row in enumerate(rows))
        Path(folder, "rows.jsonl").write_text("\n".join(lines))
        cluster = ", cluster: group" if "group" in rows[0] else ""
        spec = Path(folder, "trial.eval")
        spec.write_text(
            f'dataset rows {{ from: "rows.jsonl", key: id{cluster} }}\n'
            + "".join(f"target {name} {{ output: row.{name} }}\n" for name in names)
            + f"eval trial {{\ndataset: rows, targets: [{', '.join(names)}]\n"
            + f"score right = output == 1\n{statements}\n}}"
        )
        return evaldsl.run(spec, until_decided=until_decided, seed=seed, store=folder).evals["trial"]


def passed(result: EvalResult) -> bool:
    return all(checked.passed for checked in result.requirements if checked.applies)


def gsm8k_trial(rows: Rows, seed: int) -> tuple[int, bool]:
    result = run(rows, BETTER, seed)
    return result.targets["new"].rows, passed(result)


def equal_rows(rate: float, clustered: bool, draw: random.Random) -> Rows:
    """The results of two systems that pass at the same rate."""
    rows: Rows = []
    while len(rows) < 500:
        if not clustered:
            rows.append({name: int(draw.random() < rate) for name in ("old", "new")})
            continue
        # Within a cluster each system has a rate of its own, whose mean is `rate`.
        rates = {name: draw.betavariate(2 * rate, 2 * (1 - rate)) for name in ("old", "new")}
        group = {"group": len(rows)}
        for _ in range(draw.randint(1, 9)):
            rows.append({name: int(draw.random() < own) for name, own in rates.items()} | group)
    return rows


def equal_trial(rate: float, clustered: bool, seed: int) -> tuple[bool, ...]:
    """Whether the gate passed, the change was called clear, and the interval of the change missed zero."""
    rows = equal_rows(rate, clustered, random.Random(seed))
    result = run(rows, BETTER, seed)
    change = result.targets["new"].metrics["right"].change
    assert change and change.low is not None and change.high is not None
    # A gate at exactly the true rate can only be decided by chance, which is the hardest case for a stopped interval.
    only_new = [{name: cell for name, cell in row.items() if name != "old"} for row in rows]
    alone = run(only_new, f"require right.low > {rate}", seed)
    level = alone.targets["new"].metrics["right"]
    assert level.low is not None and level.high is not None
    return passed(result), not change.low <= 0 <= change.high, passed(alone), not level.low <= rate <= level.high


def ranking_trial(rates: list[float], until_decided: bool, seed: int) -> tuple[float, bool]:
    """The share of the calls, and whether the last target, which is the best, is kept."""
    draw = random.Random(seed)
    rows = [{f"t{place}": int(draw.random() < rate) for place, rate in enumerate(rates)} for _ in range(1000)]
    result = run(rows, "rank: right", seed, until_decided)
    kept = {entry.target for entry in result.ranking if entry.may_be_best}
    return fmean(target.rows for target in result.targets.values()) / len(rows), f"t{len(rates) - 1}" in kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["gsm8k", "equal", "ranking"])
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--gsm8k", type=Path, default=GSM8K)
    given = parser.parse_args()

    def trials(trial: Callable[..., tuple[float, ...]], *arguments: object) -> Iterator[tuple[float, ...]]:
        with ProcessPoolExecutor() as pool:
            return zip(*pool.map(partial(trial, *arguments), range(given.seeds)), strict=True)

    if "gsm8k" in given.parts:
        problems = list(map(json.loads, given.gsm8k.read_text().splitlines()))
        for new, old in (("ver_175b", "ft_6b"), ("ft_175b", "ft_6b"), ("ver_6b", "ft_175b")):
            rows = [{"old": int(row[f"{old}_correct"]), "new": int(row[f"{new}_correct"])} for row in problems]
            used, passes = trials(gsm8k_trial, rows)
            print(f"{new} over {old}: median {median(used):g} of {len(rows)} rows, passes {fmean(passes):.1%}")
    if "equal" in given.parts:
        for clustered, rate in product((False, True), (0.05, 0.5, 0.95)):
            shares = map(fmean, trials(equal_trial, rate, clustered))
            figures = "change: passes {:.1%}, misses {:.1%}; level: passes {:.1%}, misses {:.1%}".format(*shares)
            where = ", in clusters" if clustered else ""
            print(f"equal at {rate}{where}: {figures}", flush=True)
    if "ranking" in given.parts:
        spread = [0.5 + 0.4 * place / 19 for place in range(20)]
        cases = [
            ("20 from 0.5 to 0.9", spread, True),
            ("5 equal", [0.7] * 5, True),
            ("5 equal, all rows", [0.7] * 5, False),
        ]
        for name, rates, until_decided in cases:
            calls, kept = map(fmean, trials(ranking_trial, rates, until_decided))
            print(f"{name}: {calls:.1%} of the calls, the best is kept {kept:.1%}", flush=True)


if __name__ == "__main__":
    main()
