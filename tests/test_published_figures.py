"""Figures that others published or computed, from specs alone."""

import pytest

GSM8K = {
    "ft_6b": (286, 0.2168, 0.1954, 0.2399),
    "ver_6b": (515, 0.3904, 0.3645, 0.4171),
    "ft_175b": (458, 0.3472, 0.3220, 0.3733),
    "ver_175b": (742, 0.5625, 0.5356, 0.5891),
}


def to_four_places(expected):
    return pytest.approx(expected, abs=0.00005)


def gsm8k(public_data, systems):
    targets = "\n".join(f"target {it} {{ output: {it}_output }}" for it in systems)
    return f"""
        dataset problems {{ from: "{public_data}/gsm8k_four_systems.jsonl", key: "id" }}
        {targets}
        eval gsm8k {{
          dataset: problems
          targets: [{", ".join(systems)}]
          score correct = replace(find_all(output, 'A: (.*)')[-1], ",", "") == replace(answer, ",", "")
          metric solved = count(correct)
        }}
    """


def test_gsm8k_accuracies(project, public_data):
    ran = project.run(gsm8k(public_data, GSM8K))
    assert ran.code == 0
    for system, (solved, *figures) in GSM8K.items():
        correct = ran.metrics(system)["correct"]
        assert (ran.metrics(system)["solved"]["value"], correct["n"]) == (solved, 1319)
        assert [correct["value"], correct["low"], correct["high"]] == to_four_places(figures)
    assert all(row["scores"]["correct"]["value"] == row["row"][f"{row['target']}_correct"] for row in project.rows())


def test_gsm8k_paired_change(project, public_data):
    change = project.run(gsm8k(public_data, ["ft_175b", "ver_6b"])).metrics()["correct"]["change"]
    assert [change["value"], change["low"], change["high"]] == to_four_places([0.0432, 0.0150, 0.0713])
    assert (change["rose"], change["fell"], change["direction"]) == (209, 152, "higher")
    assert change["p"] == pytest.approx(0.003151, abs=0.0000005)


def test_tau_bench_pass_rates(project, public_data):
    metrics = "\n".join(f"metric {it}_{k} = pass_{it}(won, {k})" for it in ("all", "any") for k in (1, 2, 3, 4))
    figures = project.run(f"""
        dataset trials {{ from: "{public_data}/taubench_airline_trials.jsonl", cluster: "task_id" }}
        eval airline {{
          dataset: trials
          score won = reward == 1
          {metrics}
        }}
    """).metrics()
    assert [figures[f"all_{k}"]["value"] for k in (1, 2, 3, 4)] == to_four_places([0.42, 41 / 150, 0.22, 0.2])
    assert round(figures["all_2"]["value"], 3) == 0.273
    assert [figures[f"any_{k}"]["value"] for k in (1, 2, 3, 4)] == to_four_places([0.42, 0.5667, 0.66, 0.72])
    reach = 1.96 * 0.0522  # from the standard error over tasks
    assert figures["won"]["high"] - figures["won"]["low"] == pytest.approx(2 * reach, rel=0.03)


def test_prometheus_means_and_agreement(project, public_data):
    figures = project.run(f"""
        dataset answers {{ from: "{public_data}/prometheus_vicuna_rubrics.jsonl" }}
        eval vicuna {{
          dataset: answers
          score graded = mean([gpt4_score_1, gpt4_score_2, gpt4_score_3])
          metric quality = mean(graded) by system
          metric ordinal = alpha([gpt4_score_1, gpt4_score_2, gpt4_score_3], level: "ordinal")
          metric interval = alpha([gpt4_score_1, gpt4_score_2, gpt4_score_3], level: "interval")
        }}
    """).metrics()
    means = {name: it["value"] for name, it in figures["quality"]["by"].items()}
    assert means == to_four_places({"llama-2-chat": 4.3208, "chat_gpt": 4.2833, "wizard": 4.1292, "vicuna": 3.85})
    assert [figures["ordinal"]["value"], figures["interval"]["value"]] == to_four_places([0.7234, 0.8075])
