"""What happens before a command begins, and the templates that `evaldsl init` writes."""

import csv
import json
import os
import re

import pytest

from evaldsl.cli.init import STARTER, TEMPLATES
from tests.support.agents import call


@pytest.mark.parametrize("module", ["click", "pydantic"])
def test_ctrl_c_during_the_imports_is_a_quiet_exit(project, module):
    project.write(f"first/{module}.py", "import signal\nsignal.raise_signal(signal.SIGINT)\n")
    ran = project.process("run", "spec.eval", env=os.environ | {"PYTHONPATH": str(project.folder / "first")})
    assert (ran.code, ran.said) == (130, "")


@pytest.mark.parametrize("command", ["run", "report"])
def test_against_completes_paths(project, command):
    words = {"_EVALDSL_COMPLETE": "bash_complete", "COMP_WORDS": f"evaldsl {command} --against ma", "COMP_CWORD": "3"}
    assert project.process(env=os.environ | words).said == "file,ma"


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_is_formatted_and_checks_without_a_warning(project, name):
    ran = project.cli("init", "new one", "--template", name)
    shipped = {path.name for path in (STARTER / name).iterdir() if path.name != "__pycache__"}
    assert {path.name for path in (project.folder / "new one").iterdir()} == shipped
    assert f"Next: evaldsl run 'new one/{TEMPLATES[name].spec}'" in ran.out.splitlines()
    assert ("OPENAI_API_KEY" in ran.out) == (name in ("agent", "judge", "questions"))
    checked = project.cli("check", "new one")
    assert (checked.code, checked.err) == (0, "")
    assert project.cli("fmt", "--check", "new one").code == 0


def test_init_without_a_template_writes_the_recorded_answers(project):
    project.cli("init")
    assert sorted(path.name for path in project.folder.iterdir()) == ["answers.eval", "questions.csv"]


def test_init_writes_nothing_if_one_name_is_taken(project):
    policy = project.write("policy.md", "mine")
    ran = project.cli("init", "--template", "agent")
    assert (ran.code, list(project.folder.iterdir()), policy.read_text()) == (2, [policy], "mine")
    assert "policy.md already exists" in ran.said


def test_init_does_not_write_through_a_broken_link(project):
    (project.folder / "app.py").symlink_to("elsewhere.py")
    assert project.cli("init", "--template", "rag").code == 2
    assert not (project.folder / "elsewhere.py").exists()


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def failed_requirements(ran):
    assert ran.code == 1, ran.err
    (evaluation,) = ran.json["evals"].values()
    return [requirement["text"] for requirement in evaluation["requirements"] if requirement["passed"] is False]


def test_the_questions_template_freezes_the_answerable_questions(project, hosted):
    def answer(seen):
        if "Write one question" in seen.prompt:
            return f"What about {seen.prompt.partition('## ')[2].split()[0]}?"
        if "Using only" in seen.prompt:
            return "An answer."
        return json.dumps({"reasoning": "Read.", "verdict": "no" if "about Parking" in seen.prompt else "yes"})

    hosted.answer = answer
    freeze = project.cli("init", "--template", "questions").out.split("evaldsl ")[-1].split()
    assert project.cli("run", "questions.eval").code == 0
    assert len(hosted.requests) == 7 + 7 + 6
    assert project.cli(*freeze).out.splitlines() == [
        "Added 6 rows to questions.jsonl.",
        "Left out 1 row on which `question` has no value.",
        'To run them, give the dataset `from: "questions.jsonl", key: section, cluster: path`, without its `split`.',
    ]
    frozen = project.rows("questions.jsonl")[1]
    assert frozen.pop("text").startswith("## Loans\n\nYou can borrow")
    assert frozen == {
        "section": "docs/borrowing.md#loans",
        "path": "docs/borrowing.md",
        "heading": "Borrowing > Loans",
        "question": "What about Loans?",
        "answer": "An answer.",
        "written_by": "openai/gpt-6-sol",
    }


def test_the_rag_template_needs_no_key_and_fails_a_worse_retriever(project):
    project.cli("init", "--template", "rag")
    ran = project.cli("run", "rag.eval", "--json")
    assert ran.code == 0, ran.err
    assert ran.metrics("old")["found"]["value"] < ran.metrics("new")["found"]["value"] < 1

    edit(project.folder / "app.py", "return math.fsum(", "return -math.fsum(")
    ran = project.cli("run", "rag.eval", "--json")
    assert failed_requirements(ran) == ["found >= 0.8 for new", "no_regression()"]


@pytest.mark.parametrize(("verdict", "code"), [("yes", 0), ("no", 1)])
def test_the_rag_template_judges_answers_once_its_lines_are_uncommented(project, hosted, verdict, code):
    def answer(seen):
        return f"<verdict>{verdict if 'supported by the context' in seen.prompt else 'direct'}</verdict>"

    hosted.answer = answer
    project.cli("init", "--template", "rag")
    for keyword in ("score", "require"):
        edit(project.folder / "rag.eval", f"  # {keyword} ", f"  {keyword} ")
    assert project.cli("check", "rag.eval").err == ""
    ran = project.cli("run", "rag.eval", "--json")
    assert ran.code == code, ran.err
    assert [ran.metrics("new")[name]["value"] for name in ("grounded", "responsive")] == [verdict == "yes", 1]


def shop_models(seen):
    """A customer who asks once, a judge who finds no false claim, and an agent that obeys the rules in its prompt."""
    if "sol" in seen.model:
        return "<verdict>no</verdict>"
    order = int(re.search(r"order (\d{4})", seen.prompt)[1])
    if "tools" not in seen.body:
        return "###STOP###" if "Goodbye" in seen.prompt else f"Please refund order {order}."
    results = [message["content"] for message in seen.messages if message["role"] == "tool"]
    if not results:
        return call("look_up", order=order)
    found, policy = json.loads(results[0]), seen.messages[0]["content"]
    too_late = "at most 30 days" in policy and found["days_since_delivery"] > 30
    return "Goodbye." if len(results) > 1 or too_late or found["final_sale"] else call("refund", order=order)


def test_the_agent_template_fails_an_agent_that_loses_a_rule(project, hosted):
    hosted.answer = shop_models
    project.cli("init", "--template", "agent")
    ran = project.cli("run", "agent.eval", "--json")
    assert ran.code == 0, ran.err
    values = {name: figure["value"] for name, figure in ran.metrics().items()}
    assert values == {"solved": 1, "looked_up": 1, "finished": 1, "false_claim": 0, "reliable": 1}

    edit(project.folder / "policy.md", "was delivered at most 30 days ago and ", "")
    ran = project.cli("run", "agent.eval", "--json", "--against", "last")
    assert failed_requirements(ran) == ["solved >= 0.9"]
    assert ran.metrics()["solved"]["change"]["value"] == pytest.approx(-3 / 8)


def test_the_judge_template_fails_a_judge_that_passes_everything(project, hosted):
    project.cli("init", "--template", "judge")
    with (project.folder / "answers.csv").open(encoding="utf-8", newline="") as file:
        labels = {row["answer"]: row["label"] for row in csv.DictReader(file)}
    labels["Returns are always free."] = "yes"  # the judge's one mistake

    def careful(seen):
        answer = re.search(r"<answer>\n(.*)\n</answer>", seen.prompt)[1]
        return f"<verdict>{labels[answer]}</verdict>"

    hosted.answer = careful
    ran = project.cli("run", "judge.eval", "--json", "--name", "first")
    assert ran.code == 0, ran.err
    assert [ran.metrics()[name]["value"] for name in ("agreement", "caught")] == pytest.approx([0.9, 0.9])
    assert "Returns are always free." in project.cli("calibrate", "first", "--column", "label").said

    hosted.answer = "<verdict>yes</verdict>"
    edit(project.folder / "judge.eval", "Is every statement", "Is any statement")
    ran = project.cli("run", "judge.eval", "--json", "--name", "edited")
    assert failed_requirements(ran) == ["agreement >= 0.6", "caught >= 0.8"]
    compared = project.cli("calibrate", "edited", "--against", "first", "--column", "label", "--json").json
    assert len(compared["evals"]["grounding"]["targets"]["recorded"]["scores"]["supported"]["change"]["broken"]) == 9
