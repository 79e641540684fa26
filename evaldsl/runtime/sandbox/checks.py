"""`passes_tests` and `same_rows`: what their scripts are given, and what their reports mean.

Code passes only by a random mark that the script prints with its verdict, because the code under test can choose the
exit status.
"""

import json
import os
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path

from evaldsl.compiler.python_tests import parse_tests
from evaldsl.core.decoding import read_text
from evaldsl.core.values import Unscored, Value
from evaldsl.runtime.sandbox.jobs import Job, JobResult, SandboxFailure
from evaldsl.runtime.sandbox.sandboxes import Sandbox

# So that a check gives one result every time, and a library's threads fit in its memory.
CHECK_VARIABLES = {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_DATABASE = "database.db"


def passes_tests(code: str, tests: Value, sandbox: Sandbox, job: Job) -> Value:
    """`job` has the folder and the limits. The result is a record of `pass` and `reason`, or Unscored."""
    parsed = parse_tests(tests)
    (job.folder / "solution.py").write_bytes(code.encode(errors="replace"))
    (job.folder / "tests.py").write_bytes(parsed.source.encode(errors="replace"))
    mark = _new_mark()
    stdin = " ".join([mark, str(parsed.last_statement), str(job.memory), *parsed.uncalled])
    job = replace(job, command=[sandbox.python, "-c", _source_of("run_tests.py")], stdin=stdin)
    result = sandbox.run(job)
    status, reason = _last_report(result, mark)
    if status == "started":
        ending = job.describe(result.exceeded) if result.exceeded else "exited before the tests had ended"
        return _failed(f"the code {ending}")
    return _outcome(status, reason, f"the tests cannot run: {reason}")


def same_rows(query: str, expected: str, database: Path, sandbox: Sandbox, job: Job) -> Value:
    mark = _new_mark()
    request = {"mark": mark, "query": query, "expected": expected}
    given = {}
    if database.suffix.lower() == ".sql":
        request["script"] = read_text(database)
    else:
        request["database"] = _DATABASE
        given[_DATABASE] = database
        if (log := Path(f"{database}-wal")).is_file() and not log.is_symlink():  # it has the latest changes
            given[f"{_DATABASE}-wal"] = log
    command = [sandbox.python, "-S", "-X", "utf8", "-c", _source_of("compare_rows.py")]
    job = replace(job, command=command, stdin=json.dumps(request), given_files=given)
    result = sandbox.run(job)
    status, reason = _last_report(result, mark)
    if status == "expected":
        return Unscored(f"the expected query {result.how_it_failed(job)}", "bad data")
    if status == "started":
        return _failed(f"the query {result.how_it_failed(job)}")
    return _outcome(status, reason, reason)


@cache
def _source_of(script: str) -> str:
    return files("evaldsl.runtime.sandbox.scripts").joinpath(script).read_text(encoding="utf-8")


def _new_mark() -> str:
    """The code that is checked cannot print this by chance."""
    return os.urandom(12).hex()


def _last_report(result: JobResult, mark: str) -> tuple[str, str]:
    _, found, report = result.stdout.rpartition(f"\n{mark} ")
    if not found:
        last_line = result.stderr.strip().rpartition("\n")[2]
        raise SandboxFailure(f"Python did not start in it: {last_line or 'it reached a limit first'}")
    status, _, reason = report.partition("\n")[0].partition(" ")
    return status, reason


def _outcome(status: str, reason: str, why_broken: str) -> Value:
    if status == "passed":
        return {"pass": True}
    if status == "failed":
        return _failed(reason)
    return Unscored(why_broken, "bad data")


def _failed(reason: str) -> Value:
    return {"pass": False, "reason": reason}
