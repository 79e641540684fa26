"""`--workers` and `--cluster`, on a real scheduler with two worker processes."""

import asyncio
import os
import py_compile
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import suppress

import pytest

import evaldsl
from evaldsl.runtime.transports.dask.pool import WorkerPool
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
        return {"double": 2 * n, "process": os.getppid(), "setting": os.environ.get("APP_SETTING")}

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
ECHO = """
    dataset numbers { rows: [{ n: n } for n in [1, 2, 3, 4, 5, 6, 7, 8]] }
    target said { python: "app.py:answer" }
    eval main { dataset: numbers, targets: [said], score same = output == n }
"""
# It never lets go of the interpreter.
BUSY = """
    import os, pathlib, re

    def answer(n):
        pathlib.Path(__file__).with_name(f"{os.getpid()}.busy").touch()
        re.match("(a+)+$", "a" * 40 + "b")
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


def messages_in(err):
    """The lines other than those of progress, which a slow start prints."""
    return [line for line in err.splitlines() if not line[:1].isdigit()]


def have_ended(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, processes))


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
    assert "key refused" in project.run(None, *joined).json["stopped"]


def test_code_that_a_worker_cannot_load_is_refused_before_any_call(project, joined):
    project.write("app.py", f"\n    import os; assert os.getpid() == {os.getpid()}, 'not here'" + APP)
    ran = project.run(FUNCTIONS, *joined)
    assert ran.code == 2
    assert "a worker cannot be used" in ran.err and "not here" in ran.err


@pytest.mark.slow
def test_each_run_has_the_code_as_it_is_now(project, joined):
    """Even after an edit that bytecode would hide, since it keeps the file's size and time."""
    app = "import helper\n\ndef answer(n):\n    from parts import late\n    return helper.WORD + late.WORD\n"
    project.write("app.py", app)
    project.write("spec.eval", ECHO)
    for word in ("old", "new"):
        for name in ("helper.py", "parts/late.py"):
            os.utime(path := project.write(name, f"WORD = {word!r}\n"), (1e9, 1e9))
            if word == "old":
                py_compile.compile(path)
        project.run(None, *joined)
        assert {row["output"] for row in project.rows()} == {word * 2}


@pytest.mark.slow
def test_two_runs_at_once_each_have_their_own_modules(project, joined):
    app = """
        import pathlib, time

        def answer(n):
            here = pathlib.Path(__file__).parent
            (here / "begun").touch()
            while len(list(here.parent.glob("*/begun"))) < 2:
                time.sleep(0.01)
            import helper
            return helper.WORD
    """
    runs = {}
    for name in ("one", "two"):
        for file, text in {"app.py": app, "helper.py": f"WORD = {name!r}\n", "spec.eval": ECHO}.items():
            project.write(f"{name}/{file}", text)
        runs[name] = project.start("run", f"{name}/spec.eval", "--store", name, "--out", f"{name}.jsonl", *joined)
    errors = [process.communicate(timeout=120)[1] for process in runs.values()]
    assert [{row["output"] for row in project.rows(f"{name}.jsonl")} for name in runs] == [{"one"}, {"two"}], errors


def test_a_function_from_python_reaches_the_workers(project, cluster, joined):
    project.write("app.py", "def answer(n):\n    return 0\n")
    spec, out = project.write("spec.eval", ECHO), project.folder / "rows.jsonl"
    evaldsl.run(spec, targets={"said": lambda n: os.getppid()}, cluster=joined[1], out=out)
    assert {row["output"] for row in project.rows()} == processes_of(cluster)


@pytest.mark.slow
def test_a_crash_costs_only_its_own_row(project, provider, cluster, joined):
    """Both functions and models have calls in hand at the crash, and a model's call may not be retried."""
    app = """
        import os, time

        def check(question):
            time.sleep(0.01 if question == "question 7" else 0.1)
            return question != "question 7" or os._exit(1)
    """
    project.write("app.py", app)
    provider.answer = lambda seen: Answer(echo(seen), delay=0.3 if seen.prompt in ("question 1", "question 2") else 0)
    write_spec(project, provider.url, rows=12, fields="retries: 0", score="check(output)")
    before, spec = processes_of(cluster), (project.folder / "spec.eval").read_text()
    project.run('function check { python: "app.py:check" }\n' + spec, *joined)
    (unscored,) = [row for row in project.rows() if row["scores"]["good"]["status"] == "unscored"]
    assert (unscored["output"], "crashed its process" in str(unscored["scores"])) == ("question 7", True)
    assert processes_of(cluster) == before


@pytest.mark.slow
@pytest.mark.parametrize("local", [False, True])
def test_a_functions_process_exits_in_good_order_and_leaves_no_other(project, joined, local):
    app = """
        import atexit, pathlib, subprocess, sys

        kept = []

        def answer(n):
            here = pathlib.Path(__file__).parent
            kept.append(log := open(here / f"{n}.log", "w"))
            log.write("buffered")
            atexit.register((here / f"{n}.exited").touch)
            return [subprocess.Popen(["sleep", "120"]).pid, sys.argv]
    """
    project.write("app.py", app)
    project.run(ECHO.replace(", 3, 4, 5, 6, 7, 8", ""), *(["--workers", 1] if local else joined))
    assert [it.read_text() for it in project.folder.glob("*.log")] == ["buffered"] * 2
    assert len(list(project.folder.glob("*.exited"))) == 2
    for child, arguments in (row["output"] for row in project.rows()):
        with suppress(psutil.NoSuchProcess):
            wait_until(lambda child=child: have_ended([psutil.Process(child)]), seconds=10)
        assert arguments == sys.argv or not local


@pytest.mark.slow
def test_a_killed_driver_leaves_no_process_on_the_workers(project, joined):
    project.write("app.py", BUSY.replace('re.match("(a+)+$", "a" * 40 + "b")', "__import__('time').sleep(600)"))
    project.write("spec.eval", ECHO)
    process = project.start("run", "spec.eval", *joined)
    wait_until(lambda: len(list(project.folder.glob("*.busy"))) == 2, process)
    callers = [psutil.Process(int(it.stem)) for it in project.folder.glob("*.busy")]
    process.kill()
    process.communicate()
    wait_until(lambda: have_ended(callers), seconds=20)


def test_a_cluster_with_calls_in_flight_is_not_idle(project, provider, cluster, joined):
    """These are what an idle timeout and adaptive scaling go by."""

    def answer(seen):
        scheduler = cluster.scheduler
        wait_until(lambda: all(worker.long_running for worker in scheduler.workers.values()), seconds=20)
        wait_until(lambda: scheduler.check_idle() is None and not scheduler.workers_to_close(), seconds=20)
        return echo(seen)

    provider.answer = answer
    write_spec(project, provider.url, rows=1, fields="retries: 0")
    assert project.run(None, *joined).code == 0


@pytest.mark.slow
@pytest.mark.skipif(os.sysconf("SC_OPEN_MAX") < 4096, reason="needs several open files for each call")
def test_more_calls_than_dask_has_connections_by_default_are_in_flight_at_once(project, provider, joined):
    all_arrived = threading.Barrier(520, timeout=60)

    def answer(seen):
        all_arrived.wait()
        return echo(seen)

    provider.answer = answer
    write_spec(project, provider.url, rows=520, fields="concurrency: 520, retries: 0")
    assert project.run(None, *joined).metrics()["good"]["n"] == 520


def test_an_unreachable_model_is_said_to_be_so_from_the_worker(project, joined):
    with closed_port_url() as url:
        write_spec(project, url, fields="retries: 0")
        assert "its own proxy and certificate variables" in project.run(None, *joined).json["stopped"]


@pytest.mark.slow
def test_a_lost_scheduler_is_named(project, provider):
    serve = """if True:
        import asyncio, distributed
        async def serve():
            local = {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
            async with distributed.Scheduler(**local) as it, distributed.Worker(it.address, **local):
                print(it.address, flush=True)
                await it.finished()
        asyncio.run(serve())
    """
    with subprocess.Popen([sys.executable, "-c", serve], stdout=subprocess.PIPE, text=True) as scheduler:
        try:
            address = scheduler.stdout.readline().strip()
            provider.answer = lambda seen: scheduler.kill() or Answer(hang=True)
            write_spec(project, provider.url)
            ran = project.run(None, "--cluster", address)
        finally:
            scheduler.kill()
    assert (ran.code, ran.json["stopped"].startswith(f"the cluster at {address} is unreachable")) == (3, True), ran.err


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_worker_that_joins_takes_part(project, cluster, joined):
    """The one call kills its worker, and then the other, so only a new one can finish it."""
    app = """
        import os

        def answer(n):
            if os.getppid() in {}:
                os.kill(os.getppid(), 9)
                os._exit(1)
            return n
    """
    project.write("app.py", app.format(processes_of(cluster)))
    spec = 'dataset d { rows: [{ n: 1 }] }\ntarget t { python: "app.py:answer" }\n'
    assert project.run(spec + "eval e { dataset: d, targets: [t], score same = output == n }", *joined).code == 0


def test_a_cluster_that_is_not_there_or_not_installed_is_a_mistake(project, provider, monkeypatch):
    monkeypatch.setattr("evaldsl.runtime.transports.dask.pool._CONNECTING", 0.2)
    write_spec(project, provider.url)
    with closed_port_url() as url:
        closed = url.replace("http", "tcp").removesuffix("/v1")
        for address in (closed, closed.replace("tcp", "nonsense")):
            ran = project.run(None, "--cluster", address)
            assert (ran.code, f"cannot use the cluster at {address}" in ran.err) == (2, True)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "needs the `cluster` extra" in project.run(None, "--workers", 2).err
    assert provider.requests == []


@pytest.mark.slow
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
    assert (process.returncode, out, len(messages_in(err))) == (130, "", 2), err
    assert "--workers 2" in err
    assert project.cli("cache", "info", "--json").json["entries"] == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("busy", "number"), [(False, signal.SIGINT), (False, signal.SIGTERM), (True, signal.SIGINT)], ids=str
)
def test_local_workers_end_quietly_while_they_start_or_compute(project, busy, number):
    project.write("app.py", BUSY)
    project.write("spec.eval", ECHO)
    process = project.start("run", "spec.eval", "--workers", 2, start_new_session=True)
    driver = psutil.Process(process.pid)
    wait_until(lambda: len(list(project.folder.glob("*.busy")) if busy else driver.children()) == 2, process)
    family = driver.children(recursive=True)
    os.killpg(process.pid, number)
    _, err = process.communicate(timeout=60)
    assert (process.returncode, len(messages_in(err)) <= 2) == (130, True), err
    wait_until(lambda: have_ended(family), seconds=10)


@pytest.mark.parametrize("turns", range(4))
def test_an_interruption_is_not_lost_just_as_the_scheduler_answers(cluster, turns):
    async def interrupted():
        pool = WorkerPool(None, cluster.scheduler_address)
        opening = asyncio.create_task(pool.open([], []))
        while not (hasattr(pool, "_client") and pool._client.status == "running"):
            await asyncio.sleep(0)
        for _ in range(turns):
            await asyncio.sleep(0)
        opening.cancel()
        await asyncio.wait([opening])
        await pool.close()
        return opening.cancelled()

    assert asyncio.run(interrupted())


@pytest.mark.slow
def test_a_local_worker_that_is_killed_is_replaced(project):
    app = """
        import os, pathlib

        def answer(n):
            if not (mark := pathlib.Path(__file__).with_name("killed")).exists():
                mark.touch()
                os.kill(os.getppid(), 9)
                os._exit(1)
            return n
    """
    project.write("app.py", app)
    assert project.run(ECHO, "--workers", 1).metrics()["same"]["n"] == 8


def test_local_workers_have_the_environment_and_keep_off_the_results(project):
    project.write("app.py", APP)
    project.write(".env", "APP_SETTING=shared\n")
    project.write("spec.eval", FUNCTIONS)
    ran = project.process("run", "spec.eval", "--workers", 2, "--json", "--out", "rows.jsonl")
    assert (ran.code, ran.metrics()["fourfold"]["n"], "Traceback" in ran.err) == (3, 7, False)
    outputs = [row["output"] for row in project.rows() if row["output"]]
    assert (len({it["process"] for it in outputs}), outputs[0]["setting"]) == (2, "shared")
