"""The first steps, and the contract of `run`: its exit codes, its streams and its JSON."""

import os
import pty
import shlex
import subprocess
from contextlib import suppress

import pytest

from evaldsl.cli import COMMANDS
from tests.support.provider import Answer

SPEC = """
let least = 0.5
model bot { id: "openai/bot", retries: 0 }
dataset d { rows: [{ id: 7, q: "a" }, { id: 8, q: "b" }, { id: 9, q: "c" }], key: "id" }
target t { model: bot, user: q }
rubric r(answer) { scale: yes_no, criteria: "Good?" }
eval e { dataset: d, targets: [t], judge: bot, score good = r(output), require good >= least }
eval other { dataset: d, score named = q != "b" }
"""


def judged(seen):
    if "Good?" not in seen.prompt:
        return seen.prompt.upper()
    return f"<reasoning>Because.</reasoning><verdict>{'no' if chr(10) + 'B' in seen.prompt else 'yes'}</verdict>"


@pytest.fixture
def ready(project, provider):
    provider.answer = judged
    project.write(".env", f"OPENAI_API_KEY=not-a-real-key\nOPENAI_BASE_URL={provider.url}\n")
    project.write("spec.eval", SPEC)
    return project


def test_init_writes_what_runs_with_no_key_and_overwrites_nothing(project):
    next_step = project.cli("init", "new one").out.splitlines()[-1].removeprefix("Next: evaldsl ")
    assert project.cli(*shlex.split(next_step)).code == 0
    spec = project.write("new one/answers.eval", "# mine")
    assert project.cli("init", "new one").code == 2
    assert spec.read_text() == "# mine"


def test_what_the_starter_suggests_works(ready):
    ready.cli("init")
    text = (ready.folder / "answers.eval").read_text().replace("[old, new]", "[old, new, live]")
    ready.write(
        "answers.eval", text.replace("  score brief", "  score judged = agrees(output, expected)\n  score brief")
    )
    assert ready.cli("check", "answers.eval").code == 0


def test_the_summary_and_the_rows_keep_their_contract(ready):
    summary = ready.run().json
    assert {key: summary[key] for key in ("format", "status")} == {"format": 1, "status": "passed"}
    target = summary["evals"]["e"]["targets"]["t"]
    expected = {"value": 2 / 3, "low": 0.2077, "high": 0.9385, "method": "wilson", "n": 3, "unscored": 0, "skipped": 0}
    assert {key: target["metrics"]["good"][key] for key in expected} == pytest.approx(expected, abs=1e-4)
    assert target["rows"] == 3
    assert (
        summary["evals"]["e"]["requirements"][0].items()
        >= {"text": "good >= least", "target": "t", "passed": True}.items()
    )
    assert summary["usage"].items() >= {"calls": 6, "cached": 0, "cost": None}.items()
    assert [(row["eval"], row["target"], row["key"]) for row in ready.rows()[2:4]] == [
        ("e", "t", "9"),
        ("other", "data", "7"),
    ]
    assert ready.rows()[1].items() >= {"repeat": 1, "row": {"id": 8, "q": "b"}, "output": "B"}.items()
    assert ready.rows()[1]["scores"] == {"good": {"status": "ok", "value": 0, "label": "no", "reasoning": "Because."}}


def test_the_exit_codes(ready, provider):
    assert ready.run().code == 0
    assert ready.run(None, "--set", "least=0.9").code == 1
    assert ready.run(None, "--eval", "othr").code == 2
    provider.answer = Answer("Down", status=500)
    ran = ready.run(None, "--no-cache")
    assert (ran.code, ran.json["status"], ran.metrics()["good"]["value"]) == (3, "incomplete", None)


def test_a_missing_key_is_named_before_any_call_and_only_where_it_is_needed(ready, provider):
    ready.write(".env", f"OPENAI_BASE_URL={provider.url}\n")
    ran = ready.run()
    assert (ran.code, "OPENAI_API_KEY" in ran.err, provider.requests) == (2, True, [])
    assert ready.run(None, "--eval", "other").code == 0


def test_the_table_has_intervals_counts_and_the_judges_reasoning(ready):
    said = ready.cli("run", "spec.eval", "--eval", "e").said
    assert "0.667 0.208 to 0.939 3 scored" in said
    assert "Because." in said


@pytest.mark.parametrize("elsewhere", [False, True])
def test_the_printed_command_shows_the_run(ready, elsewhere):
    ran = ready.cli("run", "spec.eval", "--limit", "2", *["--store", "my store"] * elsewhere)
    shown = ready.cli(*shlex.split(ran.out.splitlines()[-1].partition("evaldsl ")[2]), "--json")
    assert shown.json["evals"]["e"]["targets"]["t"]["rows"] == 2


def test_out_never_overwrites_the_dataset(project):
    data = project.write("rows.jsonl", '{"a": 1}\n')
    assert project.run('dataset d { from: "rows.jsonl" }\neval e { dataset: d, score s = a }').code == 2
    assert data.read_text() == '{"a": 1}\n'


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_gets_a_bar_and_colour(ready, provider, no_colour):
    provider.answer = lambda seen: Answer(judged(seen), delay=0.5)
    reader, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": no_colour}
    streams = {"stdout": terminal, "stderr": terminal, "stdin": subprocess.DEVNULL}
    process = ready.start("run", "spec.eval", "--backend", "direct", env=environment, **streams)
    os.close(terminal)
    shown = b""
    with os.fdopen(reader, "rb", buffering=0) as screen, suppress(OSError):  # how Linux says that the terminal closed
        while chunk := screen.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert b"0/6" in shown
    assert (b"\x1b[32mPassed" in shown) == (not no_colour)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(project, name):
    ran = project.cli(name, "--help")
    assert (ran.code, ran.out.startswith(f"Usage: evaldsl {name}")) == (0, True)


def test_a_misspelt_command_gets_a_suggestion(project):
    ran = project.cli("chek")
    assert (ran.code, "did you mean `check`?" in ran.err) == (2, True)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_reader_that_stops_early_changes_neither_the_files_nor_the_exit_code(project, flags):
    project.write("spec.eval", "dataset d { rows: [{ n: 1 }] }\neval e { dataset: d, score s = n == 1 }")
    reading, writing = os.pipe()
    os.close(reading)
    with project.start("run", "spec.eval", "--out", "rows.jsonl", *flags, stdout=writing, stderr=writing) as process:
        os.close(writing)
    assert (process.returncode, len(project.rows())) == (0, 1)
