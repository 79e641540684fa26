"""What code in the sandbox can and cannot do, for root and for an ordinary user, and the other sandboxes."""

import json
import os
import random
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import evaldsl
from tests.support.libraries import Repository
from tests.support.project import Project
from tests.support.sandbox import outcomes, scored

KEY = "sk-test-0123456789abcdefghij"
ORDINARY = 65534

# It prints what it could do. All its aims are files and a server of the test's own.
LOOKING = """
    import json, os, socket, subprocess, sys
    project, home, port, marker = sys.argv[1:]

    def works(action):
        try:
            action()
            return True
        except OSError:
            return False

    could = {
        "read the project": works(lambda: open(project + "/.env").read()),
        "read the home folder": works(lambda: open(home + "/notes").read()),
        "write Python": os.access(os.path.dirname(os.__file__), os.W_OK),
        "write the system": os.access("/usr/bin", os.W_OK) or os.access("/", os.W_OK),
        "write its folder": works(lambda: open("made", "w")),
        "use privileges": "CapEff:\\t0000000000000000" not in open("/proc/self/status").read(),
        "connect": works(lambda: socket.create_connection(("127.0.0.1", int(port)), 5)),
        "see the named key": "NAMED_API_KEY" in os.environ,
        "see another key": "OTHER_API_KEY" in os.environ,
        "see other processes": sum(name.isdigit() for name in os.listdir("/proc")) > 3,
    }
    works(lambda: open(project + "/made", "w"))
    subprocess.Popen(["sleep", marker], start_new_session=True)
    os.makedirs("locked/inner")
    open("locked/inner/file", "w").close()
    os.chmod("locked/inner/file", 0)
    os.chmod("locked", 0)
    print(json.dumps([name for name in could if could[name]]))
"""
RUNS_CODE = """
    model m {{ id: "openai/m", backend: "direct", base_url: "{url}" }}
    dataset d {{ rows: [{{ question: "Write f." }}] }}
    target t {{ model: m, user: question }}
    eval e {{ dataset: d, targets: [t], {fields} score s = passes_tests(output, "assert f() == 1") }}
"""


def as_ordinary_user(folder):
    """A command that gives up root. Python and the checkout may be in root's own folders, so it is shown only those."""
    needed = [Path(path).resolve() for path in (sys.base_prefix, sys.prefix, Path(evaldsl.__file__).parents[1], folder)]
    closed = {parent for path in needed for parent in path.parents if not parent.stat().st_mode & stat.S_IXOTH}
    command = ["bwrap", "--dev-bind", "/", "/"]
    for path in sorted(closed):
        command += ["--tmpfs", path]
    for path in needed:
        command += ["--dir", path, "--bind", path, path]
    for path in (folder, *folder.rglob("*")):
        os.chown(path, ORDINARY, ORDINARY)
    return [*command, "setpriv", f"--reuid={ORDINARY}", f"--regid={ORDINARY}", "--clear-groups"]


def sleepers(marker):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", marker]]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def marker():
    """A time to sleep, by which this test's processes are found."""
    return f"300.{random.SystemRandom().randrange(10**9)}"


@pytest.mark.parametrize("user", ["this user", "an ordinary user"])
def test_code_can_only_write_its_folder_and_a_target_also_connect(tmp_path, bubblewrap, provider, marker, user):
    if user == "an ordinary user" and os.geteuid() != 0:
        pytest.skip("this user is an ordinary one")
    project = Project(tmp_path / "project")
    project.write(".env", f"NAMED_API_KEY={KEY}\nOTHER_API_KEY={KEY}x\n")
    project.write("look.py", LOOKING)
    project.write("start/README", "")
    Project(tmp_path / "home").write("notes", "private")
    (tmp_path / "temporary").mkdir()
    arguments = [str(project.folder), str(tmp_path / "home"), provider.root.rpartition(":")[2], marker]
    project.write(
        "spec.eval",
        f"""
        let command = ["python3", "look.py"] + {json.dumps(arguments)}
        dataset d {{ rows: [{{ n: 1 }}] }}
        target agent {{ command: command, workspace: "start", env: ["NAMED_API_KEY"] }}
        function look() {{ command: command }}
        eval e {{
          dataset: d, targets: [agent]
          let seen = json(look().stdout)
          score works = passes_tests("x = 1", "assert x == 1") and same_rows("SELECT 1", "SELECT 1", db: "empty.sql")
        }}
        """,
    )
    project.write("empty.sql", "SELECT 1;")
    prefix = as_ordinary_user(tmp_path) if user == "an ordinary user" else []
    environment = os.environ | {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "temporary")}
    command = [*prefix, sys.executable, "-m", "evaldsl", "run", "spec.eval", "--out", "rows.jsonl"]
    ran = subprocess.run(command, cwd=project.folder, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    (row,) = project.rows()
    assert row["lets"]["seen"] == ["write its folder"]
    assert row["output"] == ["write its folder", "connect", "see the named key"]
    assert row["files"] == ["locked/inner/file", "made"]
    assert row["scores"]["works"]["value"] is True
    assert not (project.folder / "made").exists()
    assert sleepers(marker) == []
    assert list((tmp_path / "temporary").iterdir()) == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_nothing_outlives_a_run_that_is_ended(project, bubblewrap, marker, monkeypatch, ending):
    (project.folder / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(project.folder / "temporary"))
    project.write(
        "spec.eval",
        f"""
        dataset d {{ rows: [{{ n: 1 }}] }}
        function wait() {{ command: ["sh", "-c", "trap '' TERM; setsid sleep {marker} & wait"] }}
        eval e {{ dataset: d, score s = wait().ok }}
        """,
    )
    with project.start("run", "spec.eval") as process:
        wait_until(lambda: sleepers(marker))
        process.send_signal(ending)
        process.communicate(timeout=60)
    wait_until(lambda: not sleepers(marker))
    if ending == signal.SIGINT:
        assert list((project.folder / "temporary").iterdir()) == []


@pytest.mark.parametrize("state", ["missing", "not permitted"])
def test_without_bubblewrap_the_run_stops_before_any_call(project, provider, monkeypatch, state):
    (project.folder / "bin").mkdir()
    if state == "not permitted":
        project.write("bin/bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1").chmod(
            0o755
        )
    monkeypatch.setenv("PATH", str(project.folder / "bin"))
    ran = project.run(RUNS_CODE.format(url=provider.url, fields=""))
    assert (ran.code, provider.requests) == (2, [])
    assert ("not installed" if state == "missing" else "Permission denied") in ran.said
    for way in ("install bubblewrap", 'sandbox: ["docker", "run", …]', "sandbox: false"):
        assert way in ran.said


def test_code_runs_without_a_sandbox_only_if_the_spec_says_so_and_still_gets_no_key(project, provider, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", KEY)
    provider.answer = lambda seen: (
        f"import os\ndef f():\n    return os.path.exists({str(project.folder)!r}) + ('OTHER_API_KEY' in os.environ)"
    )
    ran = project.run(RUNS_CODE.format(url=provider.url, fields="sandbox: false,"))
    assert (ran.code, ran.metrics()["s"]["value"]) == (0, 1)


def test_a_wrapper_gets_the_folder_and_the_command(project, provider):
    project.write("wrap", f'#!/bin/sh\necho "$1" >> {project.folder}/log\ncd "$1"; shift; exec "$@"').chmod(0o755)
    provider.answer = lambda seen: "def f():\n    return 1"
    ran = project.run(RUNS_CODE.format(url=provider.url, fields='sandbox: ["./wrap", "{folder}"],'))
    assert (ran.code, ran.metrics()["s"]["value"]) == (0, 1)
    assert len(set((project.folder / "log").read_text().split())) == 2  # the trial's folder, and the row's


@pytest.mark.parametrize("script", ['exec "$@" < /dev/null', 'cd "$(dirname "$PWD")"; exec "$@"', "exit 0"])
def test_a_wrapper_that_would_spoil_every_row_stops_the_run(project, provider, script):
    project.write("wrap", f"#!/bin/sh\n{script}").chmod(0o755)
    ran = project.run(RUNS_CODE.format(url=provider.url, fields='sandbox: ["./wrap"],'))
    assert (ran.code, provider.requests) == (2, [])
    assert "its sandbox does not work" in ran.said


def test_a_failure_of_the_sandbox_is_unscored(project):
    script = '#!/bin/sh\nif grep -qs unlucky solution.py; then echo "the daemon is gone" >&2; exit 125; fi\nexec "$@"'
    project.write("wrap", script).chmod(0o755)
    cases = {"lucky": {"answer": "x = 1"}, "unlucky": {"answer": "x = 1  # unlucky"}}
    scores = scored(project, 'passes_tests(output, "assert x == 1")', cases, fields='sandbox: ["./wrap"]')
    assert outcomes(scores) == {"lucky": True, "unlucky": "unscored"}
    assert scores["unlucky"]["reason"] == "the sandbox failed: the daemon is gone"


OF_A_LIBRARY = {
    "a command": ('function f() { command: ["true"] }', "own", "true"),
    "tests in a prompt": ('prompt p(x) { user: x, extract: passes_tests(reply, "assert 1") }', "own", "true"),
    "a query in a constant": ('let x = same_rows("SELECT 1", "SELECT 1", db: "a.db")', "own", "true"),
    "its text as tests": ('let tests = "assert 1"', "own", "passes_tests(answer, lib.tests)"),
    "its text through a let": ('let tests = "assert 1"', "own", "passes_tests(answer, given)"),
    "its text as an argument": ('let tests = "id"', "own", "shell(lib.tests).ok"),
    "its rows": ('dataset rows { rows: [{ answer: "x = 1" }] }', "lib.rows", 'passes_tests(answer, "assert x")'),
}


@pytest.mark.parametrize(("declaration", "dataset", "score"), OF_A_LIBRARY.values(), ids=OF_A_LIBRARY)
def test_a_library_that_is_not_trusted_runs_nothing(tmp_path, declaration, dataset, score):
    library = Repository(tmp_path / "library")
    library.release("v1", {"checks.eval": declaration})
    project = Project(tmp_path / "project")
    project.folder.mkdir()
    added = project.cli("lib", "add", "acme", library.url, "--tag", "v1")
    assert added.code == 0, added.said
    ran = project.run(f"""
        use "acme/checks" as lib
        dataset own {{ rows: [{{ answer: "x = 1" }}] }}
        function shell(script) {{ command: ["sh", "-c", script] }}
        eval e {{ dataset: {dataset}, {"let given = lib.tests" if "given" in score else ""}
          score s = {score}
        }}
    """)
    assert ran.code == 2
    assert "not trusted" in ran.said
