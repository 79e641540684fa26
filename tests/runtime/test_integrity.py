"""A run is what it says it is, whatever the user's code, the files and other runs do meanwhile."""

import asyncio
import os
import sqlite3
from contextlib import closing

import pytest

import evaldsl
from tests.support.project import Project
from tests.support.provider import Answer

SPEC = """
dataset d {{ from: "data.csv", key: id }}
target bot {{ {target} }}
eval e {{ dataset: d, targets: [bot], score s = output == "right", require s >= 0.9 }}
"""
KEY = "sk-" + "".join(f"{number:x}Qz" for number in range(300, 332))


def write(project, app, target='python: "app.py:answer"', rows=3):
    project.write("data.csv", "id,q\n" + "".join(f"{i},question {i}\n" for i in range(rows)))
    project.write("app.py", app)
    project.write("spec.eval", SPEC.format(target=target))


@pytest.mark.parametrize("awaited", ["asyncio.wait_for(step(q), 5)", "asyncio.gather(step(q))", "step(q)"])
def test_an_exit_in_a_task_costs_only_its_row(project, awaited):
    step = "async def step(q): return sys.exit() if q == 'question 1' else 'wrong'"
    write(project, f"import asyncio, sys\n{step}\nasync def answer(q): return await {awaited}")
    ran = project.run()
    assert (ran.code, ran.metrics()["s"]["n"], ran.metrics()["s"]["unscored"]) == (3, 2, 1)


@pytest.mark.parametrize("leave", ["asyncio.get_running_loop().call_soon(sys.exit)", "os._exit(0)"])
def test_an_exit_that_ends_the_run_is_no_success(project, leave):
    write(project, f"import asyncio, os, sys\nasync def answer(q):\n    {leave}\n    await asyncio.sleep(1)")
    ran = project.process("run", "spec.eval")
    assert (ran.code, "your code ended the run" in ran.err, "Traceback" in ran.err) == (3, True, False)


def test_the_callers_loop_is_left_as_it_was(project):
    write(project, "async def answer(q): return 'right'")

    async def main():
        return await evaldsl.arun(project.folder / "spec.eval"), asyncio.get_running_loop().get_task_factory()

    result, factory = asyncio.run(main())
    assert (result.passed, factory) == (True, None)


@pytest.mark.parametrize(
    ("deed", "message"),
    [
        ("data.write_text('id,q\\n0,other\\n')", "data.csv was changed while the run was reading it"),
        ("data.unlink(missing_ok=True)", "data.csv was changed while the run was reading it"),
        ("shutil.rmtree(data.with_name('.evaldsl'), ignore_errors=True)", "was removed during the run"),
        ("data.touch()", None),
    ],
)
def test_files_that_change_under_a_run(project, deed, message):
    head = "import pathlib, shutil\ndata = pathlib.Path(__file__).with_name('data.csv')\n"
    write(project, f"{head}def answer(q):\n    {deed}\n    return 'right'")
    ran = project.run()
    assert (ran.code, message in ran.json["stopped"]) == (3, True) if message else ran.code == 0


@pytest.mark.parametrize(
    "damage", ["UPDATE rows SET body = substr(body, 1, 50)", "UPDATE rows SET body = '{}'", "DELETE FROM rows"]
)
@pytest.mark.parametrize("command", ["show", "compare last", "report --out rows.jsonl", "run spec.eval --against last"])
def test_a_damaged_row_is_a_clear_error(project, damage, command):
    write(project, "def answer(q): return 'right'")
    project.run()
    with closing(sqlite3.connect(project.folder / ".evaldsl" / "store.sqlite")) as store, store:
        store.execute(f"{damage} WHERE rowid = 2")
    ran = project.cli(*command.split())
    assert (ran.code, "is damaged" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("file", "old", "new", "code"),
    [
        ("app.py", "'right'", "'other'", 2),
        ("app.py", "def answer", "# A comment.\ndef answer", 3),
        ("spec.eval", 'answer"', 'answer", concurrency: 2, timeout: 9', 3),
        ("spec.eval", "0.9", "0.8", 2),
    ],
)
def test_resume_takes_new_limits_but_not_new_code(project, file, old, new, code):
    write(project, "def answer(q): return 'right' if q != 'question 1' else None")
    assert project.run().code == 3
    project.write(file, (project.folder / file).read_text().replace(old, new))
    ran = project.run(None, "--resume")
    assert (ran.code, "changed since run" in ran.err) == (code, code == 2)


def test_a_resumed_run_is_against_the_run_that_it_began_with(project):
    write(project, "def answer(q): return 'right' if q != 'question 1' else None")
    first = project.run().json["run"]
    project.run(None, "--against", "last")
    assert project.run(None, "--resume").json["against"] == first


@pytest.mark.parametrize("padding", [0, 100, 450, 540])
@pytest.mark.parametrize("kind", ["function", "cut by the function", "program", "service", "import"])
def test_no_part_of_a_key_is_stored_or_shown(project, provider, monkeypatch, kind, padding):
    monkeypatch.setenv("SERVICE_API_KEY", KEY)
    provider.answer = Answer("y" * padding + KEY, status=401)
    said = f"'y' * {padding} + os.environ['SERVICE_API_KEY']" + "[:40]" * kind.startswith("cut")
    target = {
        "program": 'command: ["python3", "app.py"]',
        "service": f'http: "{provider.url}/chat/completions", body: {{ model: "x", messages: [] }}',
    }.get(kind, 'python: "app.py:answer"')
    at_once = "answer('')" * (kind in ("program", "import"))
    write(project, f"import os\ndef answer(q): raise SystemExit({said})\n{at_once}", target)
    ran = project.run()
    stored = "".join(path.read_text("latin-1") for path in project.folder.rglob("*") if path.is_file())
    assert "[secret]" in ran.said + stored
    assert not [at for at in range(len(KEY) - 5) if KEY[at : at + 6] in ran.said + stored]


@pytest.mark.parametrize("kind", ["model", "function"])
def test_two_runs_at_once_each_use_their_own_env_file(tmp_path, provider, kind):
    provider.answer = Answer("right", delay=0.1)
    specs = []
    for name in ("one", "two"):
        project = Project(tmp_path / name)
        project.write(".env", f"OWN_KEY=key-of-{name}\nOWN_NAME={name}\n")
        app = (
            "import asyncio, os\nasync def answer(q):\n    await asyncio.sleep(0.1)\n    return os.environ['OWN_NAME']"
        )
        write(project, app, 'model: m, user: env("OWN_NAME") + q' if kind == "model" else 'python: "app.py:answer"')
        model = f'model m {{ id: "x", backend: "direct", base_url: "{provider.url}", api_key: secret("OWN_KEY") }}\n'
        specs.append(project.write("spec.eval", model + (project.folder / "spec.eval").read_text()))

    async def both():
        return await asyncio.gather(*map(evaldsl.arun, specs))

    results = asyncio.run(both())
    if kind == "model":
        sent = {(seen.prompt[:3], seen.headers["authorization"]) for seen in provider.requests}
        assert (sent, provider.peak) == ({("one", "Bearer key-of-one"), ("two", "Bearer key-of-two")}, 6)
    else:
        assert [{row["output"] for row in result.rows()} for result in results] == [{"one"}, {"two"}]
    assert "OWN_KEY" not in os.environ


def test_model_drops_a_gateway_only_when_asked_to(project, hosted):
    write(project, "", "model: m, user: q", rows=1)
    model = f'model m {{ id: "openai/a", backend: "direct", base_url: "{hosted.url}", headers: {{ Team: "t" }} }}\n'
    spec = model + (project.folder / "spec.eval").read_text()
    ran = project.run(spec, "--model", "m=openai/b", "--backend", "direct")
    assert f"discards the `base_url` and `headers` of `m`, so its rows will go to {hosted.url}" in ran.err
    assert (ran.code, hosted.requests) == (2, [])
    assert "`--model m.provider=openai/b`" in ran.err
    assert "warning" not in project.run(spec, "--model", "m.provider=openai/b", "--backend", "direct").err
    assert "warning" not in project.run(spec, "--model", "m.id=openai/c").err
    assert [(seen.model, seen.headers.get("team")) for seen in hosted.requests] == [("b", None), ("c", "t")]
