"""What happens before a command begins."""

import os

import pytest


@pytest.mark.parametrize("module", ["click", "pydantic"])
def test_ctrl_c_during_the_imports_is_a_quiet_exit(project, module):
    project.write(f"first/{module}.py", "import signal\nsignal.raise_signal(signal.SIGINT)\n")
    ran = project.process("run", "spec.eval", env=os.environ | {"PYTHONPATH": str(project.folder / "first")})
    assert (ran.code, ran.said) == (130, "")


@pytest.mark.parametrize("command", ["run", "report"])
def test_against_completes_paths(project, command):
    words = {"_EVALDSL_COMPLETE": "bash_complete", "COMP_WORDS": f"evaldsl {command} --against ma", "COMP_CWORD": "3"}
    assert project.process(env=os.environ | words).said == "file,ma"
