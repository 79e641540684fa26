"""`--workers` and `--cluster`, on a real scheduler with two worker processes."""

import os
import signal
import sys
from collections import Counter

import pytest

from tests.support.calls import echo, results, wait_until, write_spec
from tests.support.provider import Answer, closed_port_url

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

APP = """
    import asyncio, os, time

    def answer(n):
        time.sleep(0.02)
        print("working")
        if n == 3:
            raise ValueError("three")
        return {"double": 2 * n, "process": os.getpid(), "setting": os.environ.get("APP_SETTING")}

    async def grade(value):
        await asyncio.sleep(0)
        return value % 4 == 0
"""
FUNCTIONS = """
    dataset numbers { rows: [{ n: n } for n in [1, 2, 3, 4, 5, 6, 7, 8]] }
    target doubled { python: "app.py:answer" }
    function grade { python: "app.py:grade" }
    eval main { dataset: numbers, targets: [doubled], score fourfold = grade(output.double) }
"""


@pytest.fixture(scope="module")
def cluster():
    settings = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **settings) as running:
        yield running


@pytest.fixture
def joined(cluster):
    cluster.wait_for_workers(2, timeout=120)
    return "--cluster", cluster.scheduler_address


def processes_of(cluster):
    return {nanny.pid for nanny in cluster.workers.values()}


def test_results_equal_a_local_runs_and_share_its_cache(project, provider, joined):
    refused = Counter()

    def answer(seen):
        refused[seen.prompt] += 1
        if seen.prompt == "question 5" and refused[seen.prompt] % 2:
            return Answer(status=503, headers={"retry-after": "0"})
        return Answer(status=400) if seen.prompt == "question 7" else echo(seen)

    provider.answer = answer
    write_spec(project, provider.url, rows=60, fields="concurrency: 3", score="fits(output, samples: 2)")
    local = project.run(None, "--no-cache")
    expected, remote = results(project), project.run(None, *joined)
    assert (results(project), remote.metrics(), remote.json["usage"]) == (
        expected,
        local.metrics(),
        local.json["usage"],
    )
    assert (remote.json["usage"]["retries"], remote.json["usage"]["failed"]) == (1, 1)
    assert provider.peak <= 6
    assert project.run().json["usage"]["calls"] == 0


def test_the_users_code_runs_on_every_worker(project, cluster, joined):
    project.write("app.py", APP)
    local = project.run(FUNCTIONS)
    expected = [row["scores"] for row in project.rows()]
    assert project.run(None, *joined).metrics() == local.metrics()
    assert [row["scores"] for row in project.rows()] == expected
    assert {row["output"]["process"] for row in project.rows() if row["output"]} == processes_of(cluster)


def test_a_key_reaches_the_workers_but_no_other_variable(project, provider, joined):
    project.write(".env", f"OPENAI_API_KEY=sk-from-the-file\nOPENAI_BASE_URL={provider.url}\nAPP_SETTING=private\n")
    project.write("app.py", APP)
    model = 'model bot { id: "openai/bot", backend: "direct" }\nprompt ask() { model: bot, user: "Hello" }'
    project.run(model + FUNCTIONS.replace("score fourfold", "let said = ask(), score fourfold"), *joined)
    assert [seen.headers["authorization"] for seen in provider.requests] == ["Bearer sk-from-the-file"]
    assert project.rows()[0]["output"]["setting"] is None


def test_the_budget_deadlines_and_stops_hold_on_a_cluster(project, provider, joined):
    provider.answer = lambda seen: Answer(seen.prompt, usage=(1, 100), hang=seen.prompt == "question 1")
    fields = "max_tokens: 100, price: { input: 0, output: 1000 }, timeout: 1, retries: 0"
    write_spec(project, provider.url, rows=20, fields=fields)
    ran = project.run(None, "--budget", 0.55, *joined)
    assert ("is spent" in ran.json["stopped"], len(provider.requests), ran.metrics()["good"]["n"]) == (True, 5, 4)
    provider.answer = Answer(status=401)
    assert "check its key" in project.run(None, *joined).json["stopped"]


def test_code_that_a_worker_cannot_load_is_refused_before_any_call(project, joined):
    project.write("app.py", f"\n    import os; assert os.getpid() == {os.getpid()}, 'not here'" + APP)
    ran = project.run(FUNCTIONS, *joined)
    assert ran.code == 2
    assert "a worker cannot take part" in ran.err and "not here" in ran.err


def test_a_killed_worker_loses_nothing(project, provider, cluster, joined):
    doomed = [min(processes_of(cluster))]

    def answer(seen):
        if seen.prompt == "question 30" and doomed:
            os.kill(doomed.pop(), signal.SIGKILL)
        return Answer(echo(seen), delay=0.03)

    provider.answer = answer
    project.write("app.py", "import time\n\ndef slow(text):\n    time.sleep(0.05)\n    return len(text) > 0\n")
    write_spec(project, provider.url, rows=100, score="slow(output)")
    ran = project.run('function slow { python: "app.py:slow" }\n' + (project.folder / "spec.eval").read_text(), *joined)
    assert (ran.code, ran.metrics()["good"]["n"], ran.metrics()["good"]["value"]) == (0, 100, 1)
    assert 0 < ran.json["usage"]["retries"] <= 16
    assert len(provider.requests) <= 100 + ran.json["usage"]["retries"]


def test_a_worker_that_joins_takes_part(project, cluster, joined):
    """The one call kills its worker, and then the other, so only a new one can finish it."""
    app = "import os\n\ndef answer(n):\n    if os.getpid() in {}:\n        os._exit(1)\n    return n\n"
    project.write("app.py", app.format(processes_of(cluster)))
    spec = 'dataset d { rows: [{ n: 1 }] }\ntarget t { python: "app.py:answer" }\n'
    assert project.run(spec + "eval e { dataset: d, targets: [t], score same = output == n }", *joined).code == 0


def test_a_cluster_that_is_not_there_or_not_installed_is_a_mistake(project, provider, monkeypatch):
    monkeypatch.setattr("evaldsl.runtime.workers._CONNECTING", 0.2)
    write_spec(project, provider.url)
    with closed_port_url() as url:
        closed = url.replace("http", "tcp").removesuffix("/v1")
        for address in (closed, closed.replace("tcp", "nonsense")):
            ran = project.run(None, "--cluster", address)
            assert (ran.code, f"cannot use the cluster at {address}" in ran.err) == (2, True)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "needs the `cluster` extra" in project.run(None, "--workers", 2).err
    assert provider.requests == []


def test_local_workers_listen_on_loopback_and_end_with_ctrl_c(project, provider):
    provider.answer = lambda seen: Answer(seen.prompt, hang=seen.prompt == "question 3")
    write_spec(project, provider.url, fields="concurrency: 1")
    process = project.start("run", "spec.eval", "--workers", 2, start_new_session=True)
    wait_until(lambda: len(provider.requests) == 3, process)
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    listening = [it.laddr for member in family for it in member.net_connections() if it.status == "LISTEN"]
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    out, err = process.communicate(timeout=60)
    assert {it.ip for it in listening} == {"127.0.0.1"}
    assert 8787 not in {it.port for it in listening}
    assert (process.returncode, out, len(err.splitlines())) == (130, "", 2), err
    assert "--workers 2" in err
    assert project.cli("cache", "info", "--json").json["entries"] == 2


def test_local_workers_have_the_environment_and_keep_off_the_results(project):
    project.write("app.py", APP)
    project.write(".env", "APP_SETTING=shared\n")
    project.write("spec.eval", FUNCTIONS)
    ran = project.process("run", "spec.eval", "--workers", 2, "--json", "--out", "rows.jsonl")
    assert (ran.code, ran.metrics()["fourfold"]["n"], "Traceback" in ran.err) == (3, 7, False)
    outputs = [row["output"] for row in project.rows() if row["output"]]
    assert (len({it["process"] for it in outputs}), outputs[0]["setting"]) == (2, "shared")
