"""The examples in specs/, run as they stand. Hosted models are reached through litellm, at a server on loopback."""

import csv
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support.provider import Answer

SPECS = Path(__file__).parents[2] / "specs"


@pytest.fixture
def example(project, hosted, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # the retrieval application imports litellm itself

    def run(name, *flags):
        shutil.copytree(SPECS / name, project.folder / name, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
        # Importing litellm takes seconds, so only the example that does so before evaldsl gets its own process.
        command = project.process if name == "rag" else project.cli
        return command("run", name, "--json", "--out", "rows.jsonl", *flags)

    return run


def test_every_example_checks_without_a_warning(project):
    ran = project.cli("check", SPECS)
    assert (ran.code, ran.err) == (0, "")


def test_support(example, provider, project):
    def answer(seen):
        if seen.format == "anthropic":
            return "Let me see. <answer>Returns are open for 30 days.</answer>"
        verdict = "incorrect" if "60 days" in seen.prompt else "correct"
        return f"<thinking>Compared with the golden answer.</thinking><correctness>{verdict}</correctness>"

    provider.answer = answer
    ran = example("support")
    assert ran.code == 0, ran.err
    assert ran.metrics()["accuracy"]["value"] == pytest.approx(21 / 22)
    assert ran.metrics()["median_latency"]["value"] > 0
    assert [row["key"] for row in project.rows() if not row["scores"]["correct"]["value"]] == ["13"]
    assert project.rows()[0]["output"] == "Returns are open for 30 days."
    assert Counter(seen.format for seen in provider.requests) == {"anthropic": 22, "openai": 22}
    again = example("support")
    assert (again.json["usage"]["calls"], again.metrics(), len(provider.requests)) == (0, ran.metrics(), 44)


def test_translation(example, provider, project):
    scores = {}

    def answer(seen):
        if seen.format == "openai":
            return f"Voici : {seen.prompt.splitlines()[-1]}"
        if "throughout" in seen.prompt:
            return "REASONING: All of it is.\nSCORE: yes"
        score = next(scores.setdefault(seen.prompt, iter([5, 3, 4])))
        return f"REASONING: Worth {score} points.\nSCORE: {score}"

    provider.answer = answer
    ran = example("translation")
    assert ran.code == 0, ran.err
    assert (ran.metrics()["quality"]["value"], ran.metrics()["consistent"]["value"]) == (4, 1)
    assert {row["scores"]["quality"]["reasoning"] for row in project.rows()} == {"Worth 4 points."}
    assert len(provider.requests) == 21 * 5


@pytest.mark.slow
def test_rag(example, provider, project):
    def answer(seen):
        if "response_format" not in seen.body:
            return "Bananas." if seen.format == "ollama" else "The context says so."
        return json.dumps({"reasoning": "Read it.", "verdict": "no" if "Bananas." in seen.prompt else "yes"})

    provider.answer = answer
    ran = example("rag")
    assert ran.code == 0, ran.err
    assert [ran.metrics(target)["relevance"]["value"] for target in ("hosted", "ollama")] == [1, 0.5]
    assert ran.metrics("ollama")["answer_in_context"]["change"]["value"] == -1
    assert "On Saturday it closes at two." in project.rows()[0]["output"]["context"]


def test_agent(example, provider):
    """The agent refunds every order, unless its prompt has the policy."""

    def answer(seen):
        said, order = [message["content"] for message in seen.messages], re.search(r"\d{4}", seen.prompt)
        if "gpt" in seen.model:
            return "<verdict>yes</verdict>"
        if "tools" not in seen.body:
            return "###STOP###" if len(said) > 2 else f"Refund order {order[0]}, please."
        if len(said) == 4:
            found = json.loads(seen.body["messages"][-1]["content"][0]["content"])
            if "30 days" in said[0] and (found["days_since_delivery"] > 30 or found["final_sale"]):
                return "I cannot."
        tool = {2: "look_up", 4: "refund"}.get(len(said))
        return Answer(tool_calls=[{"name": tool, "arguments": {"order": int(order[0])}}]) if tool else "Refunded."

    provider.answer = answer
    ran = example("agent", "--limit", 6)
    assert ran.code == 0, ran.err
    for target, solved in (("bare", 0.5), ("with_policy", 1)):
        assert [ran.metrics(target)[name]["value"] for name in ("solved", "path", "reliable")] == [solved, 1, solved]


def test_service(example):
    command = [sys.executable, SPECS / "service" / "server.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            ran = example("service", "--set", f"address={server.stdout.readline().strip()}")
        finally:
            server.kill()
    assert ran.code == 0, ran.err
    assert ran.metrics()["accuracy"]["value"] == pytest.approx(18 / 21)
    assert ran.metrics()["accuracy"]["by"]["account"]["value"] == 1


def test_quickstart_on_a_hosted_model(example, project, provider):
    with (SPECS / "quickstart" / "questions.csv").open(encoding="utf-8") as file:
        answers = {row["context"]: row["answer"] for row in csv.DictReader(file)}

    def answer(seen):
        if "verdict" in seen.prompt:
            return "<verdict>yes</verdict>"
        return answers.get(seen.prompt.partition("\n")[0], "No idea.")

    provider.answer = answer
    ran = example("quickstart", "--model", "small=openai/gpt-6-luna")
    assert (ran.code, ran.metrics("open_book")["judged"]["value"]) == (0, 1)
    # Even with a judge that passes everything.
    audit = project.cli("audit", "quickstart", "--model", "small=openai/gpt-6-luna", "--sample", 6)
    assert audit.code == 0 and "No weakness found" in audit.out


@pytest.mark.slow
@pytest.mark.model
def test_quickstart_on_the_real_model_prints_what_the_readme_shows(example, project):
    ran = example("quickstart")
    assert ran.code == 0, ran.err
    assert ran.metrics("open_book")["matches"]["value"] > 0.8
    assert [ran.metrics("open_book")[name]["change"]["direction"] for name in ("matches", "judged")] == ["higher"] * 2
    readme = (SPECS.parent / "README.md").read_text(encoding="utf-8")
    spec, printed = re.findall(r"```(?:eval fragment|text)\n(.*?)```", readme, re.DOTALL)
    assert spec in (SPECS / "quickstart" / "quickstart.eval").read_text(encoding="utf-8")
    # A likelihood's third decimal may differ between processors.
    said = project.cli("run", "quickstart").out.splitlines()
    assert [line for line in printed.splitlines() if line not in said and not re.match("judged| ", line)] == []


@pytest.mark.slow
def test_code(example, project, bubblewrap):
    ran = example("code", "--limit", "4")
    assert ran.code == 0, ran.err
    rows = project.rows()
    assert len(rows) == 4 * 3 * 2
    assert all(row["files"] == ["shop.py"] for row in rows)
    assert all(row["scores"]["solved"]["value"] for row in rows if row["target"] == "with_skill")
    change = ran.metrics()["solved"]["change"]
    assert change["low"] < change["value"] == pytest.approx(1 - ran.metrics("bare")["solved"]["value"])
    assert ran.metrics()["in_three_tries"]["value"] == 1
    plan = project.cli("plan", "code")
    assert "[runs python3 in the sandbox]" in plan.said
