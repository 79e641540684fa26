"""A backend in a separate package, really installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from evaldsl.backend import installed_backends, load_backend
from evaldsl.core.errors import EvaldslError
from tests.support.attachments import image

SPEC = """
    model parrot { id: "echo", backend: "echo" }
    dataset words { rows: [{ word: "one" }, { word: "two" }] }
    target said { model: parrot, user: "{{ word }}" }
    eval main { dataset: words, targets: [said], score same = output == word }
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(Path(__file__).with_name("plugin"), folder / "source")
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", *install, "--target", folder / "site", source], check=True)
    shutil.copy(source / "contract.py", folder)
    return folder / "site"


def run_contract(site):
    command = [sys.executable, "-m", "pytest", "-q", "-rf", "--tb=line", "contract.py"]
    environment = os.environ | {"PYTHONPATH": str(site), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"}
    return subprocess.run(command, cwd=site.parent, env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_an_installed_backend_passes_the_contract(site):
    done = run_contract(site)
    assert done.returncode == 0, done.stdout
    assert "skipped" not in done.stdout


def test_the_contract_catches_a_careless_backend(site, tmp_path):
    careless = shutil.copytree(site, tmp_path / "site", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(site.parent / "contract.py", tmp_path)
    module = careless / "evaldsl_echo.py"
    source = module.read_text().replace('[-1]["content"])', '.pop()["content"], input_tokens=0)')
    module.write_text("import aiohttp\n" + source.replace("Fault.UNSUPPORTED", "Fault.SERVER"))
    failed = [line for line in run_contract(careless).stdout.splitlines() if line.startswith("FAILED")]
    for name in ("nothing_heavy", "each_kind[chat]", "each_kind[embedding]", "leaves_the_request"):
        assert any(name in line for line in failed), name


def test_a_broken_plug_in_breaks_no_other(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    assert {"broken", "echo", "direct", "litellm", "local"} <= set(installed_backends())
    with pytest.raises(
        EvaldslError, match="`broken` could not be loaded: ImportError: a library that it needs is gone"
    ):
        load_backend("broken")
    assert [load_backend(name).__name__ for name in ("echo", "direct")] == ["EchoBackend", "DirectBackend"]


def test_backends_lists_a_broken_plug_in_as_broken(site, project, monkeypatch):
    monkeypatch.syspath_prepend(site)
    listed = {it["name"]: it for it in project.cli("backends", "--json").json["backends"]}
    assert [listed[name]["status"] for name in ("broken", "echo", "direct")] == ["broken", "ready", "ready"]
    ran = project.cli("backends")
    assert ran.code == 0
    assert "echo ready evaldsl-echo 1.0" in ran.said
    assert "a library that it needs is gone" in ran.said


def test_a_run_uses_a_plug_in_beside_a_broken_one(site, project, monkeypatch):
    monkeypatch.syspath_prepend(site)
    ran = project.run(SPEC, "--budget", 0)
    assert (ran.code, ran.metrics()["same"]["value"], ran.json["usage"]["cost"]) == (0, 1, 0)
    assert "`broken` could not be loaded" in project.run(None, "--backend", "broken").err
    assert "could not start" in project.run(SPEC.replace('id: "echo"', 'id: "other"')).json["stopped"]


@pytest.mark.parametrize(
    ("member", "code", "said"),
    [
        ("def check(self): raise KeyError('region')", 2, "the backend `echo` failed for `echo`: KeyError: 'region'"),
        ("secrets = None", 2, "the backend `echo` failed for `echo`: TypeError"),
        ("async def send(self, request): return 'one'", 3, "`send` must return a Reply"),
        ("async def send(self, request): return Reply(1)", 3, "`send` must return a Reply"),
        ("async def close(self): raise OSError('stuck')", 0, "the backend `echo` did not close: OSError: stuck"),
    ],
)
def test_a_faulty_plug_in_is_named_without_a_traceback(site, project, member, code, said):
    faulty = shutil.copytree(site, project.folder / "site", ignore=shutil.ignore_patterns("__pycache__"))
    with (faulty / "evaldsl_echo.py").open("a") as module:
        module.write(f"\n    {member}\n")
    project.write("spec.eval", SPEC)
    ran = project.process("run", "spec.eval", env=os.environ | {"PYTHONPATH": str(faulty)})
    assert (ran.code, said in ran.said, "Traceback" in ran.said) == (code, True, False), ran.said


def test_a_plug_in_that_declares_no_attachments_gets_text_only(site, project, monkeypatch):
    monkeypatch.syspath_prepend(site)
    project.write("a.png", image())
    ran = project.run(SPEC.replace('"{{ word }}"', '[word, attach("a.png")]'))
    assert ran.code == 2 and "the backend `echo` of the model `parrot` does not support images" in ran.said
    assert project.run(SPEC.replace('"{{ word }}"', '[{ type: "text", text: word }]')).metrics()["same"]["value"] == 1
