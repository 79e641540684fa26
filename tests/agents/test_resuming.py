"""A resumed episode repeats no effect, and scores as it would have without the break."""

import signal
from itertools import count

import pytest

from tests.support.agents import call, scripted, write_agent
from tests.support.calls import wait_until
from tests.support.mcp import write_server
from tests.support.provider import Answer

PAYING = [call("pay", order=1), call("pay", order=2), "Done."]
PAY = """
    import os, time

    def pay(order: int):
        print(order, file=open("paid", "a"))
        {then}
        return "ok"
"""


def write_payer(project, provider, then="", fields="", scores='score done = output == "Done."'):
    project.write("bank.py", PAY.format(then=then))
    more = f'tool pay {{ python: "bank.py:pay", {fields} }}'
    write_agent(project, provider.url, "model: bot, user: wish, tools: [pay]", scores, more)


def paid(project):
    return (project.folder / "paid").read_text().split()


def stopping_after(requests, answer):
    """The provider refuses its key after so many requests, which stops the run."""
    made = count()
    return lambda seen: answer(seen) if next(made) < requests else Answer(status=401)


def run_stopped_and_resumed(project, provider, requests, answer):
    provider.answer = stopping_after(requests, answer)
    assert project.run().code == 3
    provider.answer = answer
    return project.run(None, "--resume")


def test_an_application_that_keeps_sessions_gets_an_unfinished_episode_from_its_start(project, provider):
    app = """
        def chat(session, messages):
            print(session, file=open("sessions", "a"))
            return f"turn {len(messages) // 2 + 1}"
    """
    project.write("app.py", app)
    target = 'python: "app.py:chat", simulated_user: { model: customer, goal: "{{ wish }}", max_turns: 3 }'
    write_agent(project, provider.url, target, "score fine = polite(output)", POLITE)
    answer = scripted([], ["Hello.", "More.", "Bye."])
    assert run_stopped_and_resumed(project, provider, 2, answer).code == 0
    first, _, *again = sessions = (project.folder / "sessions").read_text().split()
    assert (len(again), len(set(again)), first in again) == (3, 1, False)

    # Only the judge's call is left, so the finished episode is not played again.
    assert project.cli("cache", "clear").code == 0
    assert run_stopped_and_resumed(project, provider, 3, answer).code == 0
    assert len((project.folder / "sessions").read_text().split()) == len(sessions) + 3


POLITE = 'rubric polite(answer) { scale: yes_no, criteria: "Is it polite?" }'
CART = 'def called(name): items.append(name); print(name, file=open("paid", "a")); return text(str(len(items)))'
LASTING = 'tools("move", annotations={"readOnlyHint": False})'
ADDING = scripted([call("first"), call("first"), "Done."])


def test_an_unfinished_episode_starts_again_on_the_new_server(project, provider):
    pytest.importorskip("mcp")
    write_server(project, provider.url, CART)
    assert run_stopped_and_resumed(project, provider, 1, ADDING).code == 0
    assert [use["result"] for use in project.rows()[0]["tool_calls"]] == ["1", "2"]


def test_an_episode_that_made_a_lasting_change_through_a_server_is_not_played_twice(project, provider):
    pytest.importorskip("mcp")
    code = f'{CART}\ndef listed(cursor): return {{"tools": tools("look")["tools"] + {LASTING}["tools"]}}'
    write_server(project, provider.url, code)
    assert run_stopped_and_resumed(project, provider, 2, scripted([call("look"), call("move"), "Done."])).code == 3
    assert (project.rows()[0]["failure"]["cause"], paid(project)) == ("ran before", ["look", "move"])


def test_an_episode_that_starts_again_and_goes_another_way_does_not_repeat_a_python_tool(project, provider):
    pytest.importorskip("mcp")
    write_server(project, provider.url, "def called(name): return text(str(os.getpid()))")
    project.write("bank.py", PAY.format(then=""))
    spec = (project.folder / "spec.eval").read_text().replace("[shop]", "[shop, pay]")
    project.write("spec.eval", spec + 'tool pay { python: "bank.py:pay" }')

    def answer(seen):
        return call("first") if len(seen.messages) == 1 else call("pay", order=int(seen.messages[2]["content"]))

    assert (run_stopped_and_resumed(project, provider, 2, answer).code, len(paid(project))) == (3, 1)


def test_a_tools_error_is_not_cached_but_its_own_run_keeps_it(project, provider):
    then = 'if os.path.exists("down"): raise ConnectionError("restarting")'
    write_payer(project, provider, then, "cache: true", "score errors = sum([use.error for use in tool_calls])")
    down = project.write("down", "")
    provider.answer = stopping_after(2, scripted(PAYING))
    assert project.run().code == 3
    down.unlink()
    provider.answer = scripted(PAYING)
    assert (project.run(None, "--resume").metrics()["errors"]["value"], paid(project)) == (2, ["1", "2"])
    assert project.run().metrics()["errors"]["value"] == 0


def test_an_empty_reply_that_was_scored_is_not_asked_for_again_by_its_own_run(project, provider):
    write_payer(project, provider, scores="score n = len(tool_calls), score fine = polite(wish)")
    project.write("spec.eval", (project.folder / "spec.eval").read_text() + POLITE)
    provider.answer = stopping_after(1, scripted([""]))
    assert project.run().code == 3
    provider.answer = scripted(PAYING)
    assert project.run(None, "--resume").metrics()["n"]["value"] == 0
    assert project.run().metrics()["n"]["value"] == 2


def test_clearing_the_cache_leaves_an_unfinished_run_its_replies_and_a_new_run_none(project, provider):
    write_payer(project, provider)
    provider.answer = stopping_after(1, scripted(PAYING))
    assert project.run().code == 3
    stopped = project.run().json["run"]  # it has only read the first reply from the cache
    (project.folder / "paid").unlink()
    assert project.cli("cache", "clear", "--json").json["removed"] == 1

    provider.answer = scripted([call("pay", order=9), *PAYING[1:]])
    assert (project.run(None, "--resume", stopped).code, paid(project)) == (0, ["2"])
    assert (project.run().code, paid(project)) == (0, ["2", "9", "2"])


@pytest.mark.parametrize(("number", "seconds", "code"), [(signal.SIGKILL, 600, 3), (signal.SIGINT, 0.3, 0)])
def test_a_tool_that_was_running_at_the_break_is_not_run_again(project, provider, number, seconds, code):
    write_payer(project, provider, f"time.sleep({seconds} if order == 1 else 0)")
    provider.answer = scripted(PAYING)
    process = project.start("run", "spec.eval")
    wait_until(lambda: (project.folder / "paid").exists() and paid(project), process)
    process.send_signal(number)
    process.communicate(timeout=60)
    assert (project.run(None, "--resume").code, paid(project).count("1")) == (code, 1)


@pytest.mark.slow
def test_a_tool_whose_process_is_lost_on_a_worker_is_not_run_again(project, provider):
    pytest.importorskip("distributed")
    write_payer(project, provider, "os._exit(1)")
    provider.answer = scripted(PAYING)
    assert (project.run(None, "--workers", 1).code, paid(project)) == (3, ["1"])


def test_a_run_that_another_process_finished_meanwhile_is_not_resumed(project, provider):
    loader = """
        import os, subprocess, sys

        def rows():
            if os.path.exists("race"):
                os.remove("race")
                subprocess.run([sys.executable, "-m", "evaldsl", "run", "spec.eval", "--resume"], check=True)
            return [{"wish": "Pay."}]
    """
    project.write("loader.py", loader)
    write_payer(project, provider)
    spec = (project.folder / "spec.eval").read_text().replace("dataset: cases", "dataset: loaded")
    provider.answer = stopping_after(1, scripted(PAYING))
    assert project.run(spec + 'dataset loaded { python: "loader.py:rows" }').code == 3
    project.write("race", "")
    provider.answer = scripted(PAYING)
    ran = project.run(None, "--resume")
    assert (ran.code, "nothing to resume" in ran.err, paid(project)) == (2, True, ["1", "2"])


def test_the_baseline_of_an_unfinished_run_is_deleted_only_with_it(project, provider):
    write_payer(project, provider)
    provider.answer = scripted(PAYING)
    baseline = project.run().json["run"]
    provider.answer = Answer(status=401)
    stopped = project.run(None, "--no-cache", "--against", baseline).json["run"]
    ran = project.cli("runs", "delete", "--keep", 1, "--json")
    assert (ran.json["deleted"], f"{stopped} needs it" in ran.err) == ([], True)
    assert project.cli("runs", "delete", "--keep", 0, "--json").json["deleted"] == [stopped, baseline]


BLOCKING = """
    import time

    async def pay(order: int):
        print(order, file=open("paid", "a"))
        while order == 1:
            try:
                time.sleep(600)
            except Exception:
                pass
        return "ok"
"""


def test_an_async_tool_that_blocks_times_out_and_other_rows_go_on(project, provider):
    write_payer(project, provider, fields="timeout: 0.2, concurrency: 1")
    project.write("bank.py", BLOCKING)
    provider.answer = lambda seen: "Done." if len(seen.messages) > 1 else call("pay", order=int(seen.prompt))
    spec = (project.folder / "spec.eval").read_text().replace("dataset: cases", "dataset: two")
    project.write("spec.eval", spec + "dataset two { rows: [{ wish: 1 }, { wish: 2 }] }")
    assert project.process("run", "spec.eval", "--out", "rows.jsonl").code == 3
    assert [row.get("failure", {}).get("cause") for row in project.rows()] == ["timed out", None]


def test_ctrl_c_is_heard_while_an_async_tool_blocks(project, provider):
    write_payer(project, provider)
    project.write("bank.py", BLOCKING)
    provider.answer = scripted(PAYING)
    process = project.start("run", "spec.eval")
    wait_until((project.folder / "paid").exists, process)
    process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=60)
    assert (process.returncode, err.startswith("Interrupted")) == (130, True)
