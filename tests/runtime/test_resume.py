"""Runs that are interrupted or killed, each a real process."""

import os
import pty
import re
import select
import shlex
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from tests.support.calls import echo, results, wait_until, write_spec
from tests.support.provider import Answer

AT_ONCE = "concurrency: 4"


def stalling(after, provider):
    """Answers so many requests, and leaves the later ones in flight."""
    count = iter(range(10**6))
    provider.answer = lambda seen: echo(seen) if next(count) < after else Answer(hang=True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_keeps_every_reply_and_prints_how_to_resume(project, provider, number):
    stalling(10, provider)
    write_spec(project, provider.url, rows=30, fields=AT_ONCE)
    process = project.start("run", "spec.eval", "--out", "rows.jsonl")
    wait_until(lambda: len(provider.requests) == 14, process)
    process.send_signal(number)
    out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (130, "")
    said, command = err.splitlines()
    assert said.startswith("Interrupted")
    provider.answer = echo
    assert project.cli(*shlex.split(command)[1:]).code == 0
    assert (len(project.rows()), len(provider.requests)) == (30, 34)


def test_ctrl_c_is_heard_while_the_run_is_busy_by_itself(project):
    project.write("data.py", "import time\n\ndef rows():\n    open('began', 'w').close()\n    time.sleep(600)\n")
    project.write("spec.eval", 'dataset d { python: "data.py:rows" }\neval e { dataset: d, score s = x == 1 }')
    process = project.start("run", "spec.eval")
    wait_until((project.folder / "began").exists, process)
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=60), process.returncode) == (("", ""), 130)


@pytest.mark.parametrize("flags", [[], ["--no-cache"]])
def test_after_a_kill_only_the_calls_in_flight_are_repeated(project, provider, flags):
    stalling(10, provider)
    write_spec(project, provider.url, rows=30, fields=AT_ONCE)
    process = project.start("run", "spec.eval", *flags)

    def kept():
        info = project.cli("cache", "info", "--json").json
        return info["entries"] + info["to_resume"]

    wait_until(lambda: len(provider.requests) == 14 and kept() == 10, process)
    second = project.run(None, "--resume")
    assert (second.code, "still running" in second.err) == (2, True)
    process.kill()
    process.communicate()
    provider.answer = echo
    usage = project.run(None, "--resume").json["usage"]
    assert (usage["cached"], usage["calls"], len(project.rows())) == (10, 20, 30)
    assert not list(project.folder.glob(".evaldsl/*.lock"))


@pytest.mark.slow
def test_kills_at_any_moment_leave_the_store_whole_and_the_results_the_same(project, provider):
    provider.answer = echo
    write_spec(project, provider.url, rows=200, fields=AT_ONCE, score="fits(output)")
    unbroken = project.run(None, "--store", "other").metrics(), results(project)
    for flags, more in [([], 1), (["--resume"], 70), (["--resume"], 130)]:
        process, enough = project.start("run", "spec.eval", *flags), len(provider.requests) + more
        wait_until(lambda enough=enough: len(provider.requests) >= enough, process)
        process.kill()
        process.communicate()
        with closing(sqlite3.connect(project.folder / ".evaldsl" / "store.sqlite")) as store:
            assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert (project.run(None, "--resume").metrics(), results(project)) == unbroken


def test_resume_keeps_the_results_of_functions_and_the_runs_flags(project, provider):
    project.write("app.py", "def answer(question):\n    open('ran', 'a').write('x')\n    return question\n")
    provider.answer = Answer(status=401)
    write_spec(project, provider.url, rows=9, score="fits(output)")
    spec = re.sub(r"model: bot.*", 'python: "app.py:answer" }', (project.folder / "spec.eval").read_text())
    stopped = project.run(spec, "--limit", 4, "--name", "first")
    provider.answer = echo
    resumed = project.run(None, "--resume", "first")
    assert (resumed.code, resumed.json["run"], resumed.json["name"]) == (0, stopped.json["run"], "first")
    assert (len(project.rows()), (project.folder / "ran").read_text()) == (4, "xxxx")
    project.run(None, "--limit", 4)
    assert (project.folder / "ran").read_text() == "x" * 8


@pytest.mark.parametrize(("file", "added"), [("rows.csv", "4,another\n"), ("spec.eval", "let more = 1\n")])
def test_resume_refuses_a_changed_spec_or_dataset(project, provider, file, added):
    provider.answer = Answer(status=401)
    write_spec(project, provider.url)
    project.run()
    project.write(file, (project.folder / file).read_text() + added)
    ran = project.run(None, "--resume")
    assert (ran.code, "have changed" in ran.err) == (2, True)


def test_resume_needs_an_unfinished_run(project, provider):
    write_spec(project, provider.url)
    assert "there is no run" in project.run(None, "--resume").err
    project.run()
    assert "nothing to resume" in project.run(None, "--resume").err


@pytest.mark.slow
def test_the_bar_shows_loading_then_waits_retries_and_spend_until_ctrl_c(project, provider):
    refusal = Answer(status=429, headers={"retry-after": "300"})
    provider.answer = lambda seen: refusal if seen.prompt == "question 3" else Answer("ok", usage=(500, 500))
    write_spec(project, provider.url, "litellm", 3, "price: { input: 1000, output: 1000 }")
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    process, shown = project.start("run", "spec.eval", stderr=theirs, env=environment), bytearray()

    def showing(text):
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 1 << 16))
        return text in shown

    try:
        wait_until(lambda: showing(b"loading openai/bot"), process)
        seen_at = time.monotonic()
        wait_until(lambda: showing(b"2 calls, 1 retried, 1 waiting up to ") and b" s, $2.00" in shown, process)
        assert seen_at < provider.requests[0].time
        process.send_signal(signal.SIGINT)
        wait_until(lambda: showing(b"--resume"))
        assert (process.wait(60), showing(b"Traceback"), showing(b"Warning")) == (130, False, False)
    finally:
        process.kill()
        process.communicate()
        os.close(ours)
        os.close(theirs)
