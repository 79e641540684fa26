"""Published figures, to four places."""

import json

import pytest
from pytest import approx

from evaldsl.stats import compare, estimate
from evaldsl.stats.inference.distributions import t_critical
from tests.stats.frames import STARS, figure, frame, of, span


def records(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def four_places(expected):
    return approx(expected, abs=5.01e-5)


def test_gsm8k(public_data):
    rows = records(public_data / "gsm8k_four_systems.jsonl")
    published = {
        "ft_6b": (0.2168, 0.1954, 0.2399),
        "ver_6b": (0.3904, 0.3645, 0.4171),
        "ft_175b": (0.3472, 0.3220, 0.3733),
        "ver_175b": (0.5625, 0.5356, 0.5891),
    }
    frames = {system: frame(x=[row[f"{system}_correct"] for row in rows]) for system in published}
    for system, expected in published.items():
        found = estimate(of("mean", "x"), frames[system])
        assert (found.value, *span(found)) == four_places(expected)
    change = compare(of("mean", "x"), frames["ver_6b"], frames["ft_175b"])
    assert (change.value, change.rose, change.fell) == four_places((0.0432, 209, 152))
    assert change.p == approx(0.003151, abs=5e-7)


@pytest.mark.parametrize("tries", ["repeats", "clusters"])
def test_tau_bench(public_data, tries):
    rows = sorted(records(public_data / "taubench_airline_trials.jsonl"), key=lambda row: row["task_id"])
    layout = {"repeats": 4} if tries == "repeats" else {"clusters": [row["task_id"] for row in rows]}
    trials = frame(x=[row["reward"] for row in rows], **layout)
    for function, expected in {"pass_all": (0.42, 0.2733, 0.22, 0.2), "pass_any": (0.42, 0.5667, 0.66, 0.72)}.items():
        assert [estimate(of(function, "x", k=k), trials).value for k in (1, 2, 3, 4)] == four_places(expected)
    doubled = frame(x=[2 * row["reward"] for row in rows], **layout)  # unbounded, so the interval is t's
    found = estimate(of("mean", "x"), doubled)
    assert (found.high - found.value) / 2 / t_critical(49) == four_places(0.0522)


def test_prometheus(public_data):
    rows = records(public_data / "prometheus_vicuna_rubrics.jsonl")
    scores = [[row[f"gpt4_score_{sample}"] for row in rows] for sample in (1, 2, 3)]
    means = frame(x=[sum(each) / 3 for each in zip(*scores, strict=True)], system=[row["system"] for row in rows])
    found = {name: part.value for name, part in estimate(of("mean", STARS), means, ["system"]).by.items()}
    assert found == four_places({"llama-2-chat": 4.3208, "chat_gpt": 4.2833, "wizard": 4.1292, "vicuna": 3.85})
    assert figure("alpha", *scores, level="ordinal").value == four_places(0.7234)
    assert figure("alpha", *scores, level="interval").value == four_places(0.8075)
