"""Trying a sandbox before any call, so that a run never pays for outputs that it cannot check."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evaldsl.core.errors import EvaldslError
from evaldsl.runtime.sandbox.jobs import Job, SandboxFailure
from evaldsl.runtime.sandbox.sandboxes import Sandbox

_TIMEOUT = 600  # seconds; a wrapper may have to fetch its image
_ECHO = 'read -r word && read -r other < given && echo "$word $other" > made && echo "$word"'
# A check that names one of these would fail on every row without it. Another module may be the workspace's own.
_PYTHON_TOOLS = ("pytest", "nose2", "tox", "nox", "mypy", "pyright", "ruff", "flake8", "pylint", "black", "coverage")
_FIND_MODULE = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"


def check_works(sandbox: Sandbox, job: Job) -> None:
    """Raise EvaldslError unless a program in the sandbox gets its input, and reads and writes the job's folder."""
    (job.folder / "given").write_text("folder\n")
    try:
        result = sandbox.run(replace(job, command=["sh", "-c", _ECHO], stdin="input\n", timeout=_TIMEOUT))
        if result.stdout.strip() != "input" or not (job.folder / "made").exists():
            raise SandboxFailure("a program in it does not get its standard input and its folder")
    except SandboxFailure as failure:
        message = f"this eval runs code, and its sandbox does not work: {failure}"
        raise EvaldslError(message, sandbox.how_to_start) from None


def check_finds(sandbox: Sandbox, job: Job, words: Sequence[str], files: Sequence[Path], owner: str) -> None:
    """Raise EvaldslError if a command's program, or a file that it names, is not in the sandbox."""
    tests = {str(file): ["test", "-r", str(file)] for file in files}
    program = words[0]
    if program.startswith("/") or "/" not in program:  # another may be the workspace's own
        tests[program] = ["sh", "-c", 'test -x "$(command -v "$1")" || type "$1" | grep -q builtin', "sh", program]
    if Path(program).name.startswith("python") and len(words) > 2 and words[1] == "-m" and words[2] in _PYTHON_TOOLS:
        tests[words[2]] = [program, "-c", _FIND_MODULE, words[2]]
    for name, command in tests.items():
        if not sandbox.run(replace(job, command=command, timeout=_TIMEOUT)).ok:
            raise EvaldslError(f"{owner} needs `{name}`, which is not in the sandbox", sandbox.how_to_show)
