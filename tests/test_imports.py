"""Start-up time is mostly imports, so the commands that call no model must do without the heavy ones."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.calls import echo, write_spec

HEAVY = {
    "PIL",
    "pypdf",
    "litellm",
    "openai",
    "anthropic",
    "torch",
    "transformers",
    "numpy",
    "scipy",
    "aiohttp",
    "distributed",
    "rich",
    "jsonschema",
}
FOR_INTERVALS = {"numpy", "scipy"}


def imported(project, *arguments):
    ran = project.process(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert ran.code == 0, ran.err
    return set(re.findall(r"(?m)^import time:.*\| +(\w+)", ran.err))


@pytest.mark.parametrize("command", ["check", "plan", "run"])
def test_check_plan_and_a_cached_run_import_nothing_heavy(project, provider, command):
    provider.answer = echo
    write_spec(project, provider.url, "litellm", score="fits(output)", id="openai/gpt-4o-mini")
    project.run(None, "--limit", 3 if command == "run" else 1)
    modules = imported(project, command, "spec.eval")
    assert "lark" in modules
    assert modules & HEAVY <= (FOR_INTERVALS if command == "run" else set())


def test_the_direct_backend_needs_only_aiohttp(project, provider):
    write_spec(project, provider.url, id="openai/gpt-4o-mini")
    assert imported(project, "run", "spec.eval") & HEAVY - FOR_INTERVALS == {"aiohttp"}


def test_a_workers_process_for_functions_loads_no_compiler():
    code = "import sys, evaldsl.runtime.transports.dask.function_process; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "evaldsl.core.usercode" in modules and "evaldsl.compiler" not in modules


def test_help_loads_no_compiler(project):
    assert imported(project, "--help") & {"lark", "pydantic", "jinja2", *HEAVY} == set()


def test_the_pytest_plugin_loads_nothing_without_its_flag(project):
    project.write("spec.eval", "eval main {}")
    code = "import pytest, sys; pytest.main(['-p', 'evaldsl']); print(*sys.modules)"
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=project.folder, env=environment, text=True)
    modules = set(printed.splitlines()[-1].split())
    ours = {name for name in modules if name.startswith("evaldsl.")}
    assert ours == {"evaldsl.core", "evaldsl.core.vendored", "evaldsl.pytest_plugin"}
    assert modules & {"click", "lark", "pydantic", *HEAVY} == set()
