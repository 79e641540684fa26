"""A `function` with a `command`."""

import pytest

from tests.support.sandbox import outcomes, scored, write_rows


def test_it_gives_what_the_program_did(project, bubblewrap):
    scripts = {
        "fine": "cat; echo warning >&2",
        "fails": "echo first >&2; echo last >&2; exit 3",
        "killed": "kill -9 $$",
        "slow": "echo begun; sleep 20",
        "not text": "printf '\\377'",
    }
    write_rows(project, [{"id": name, "script": script} for name, script in scripts.items()])
    ran = project.run("""
        dataset d { from: "data.jsonl", key: id }
        function shell(script, given: "a {{ text }}") { command: ["sh", "-c", script], stdin: given, timeout: 2 }
        eval e {
          dataset: d
          let result = shell(script)
          score ok = result.ok
          score tested = 1 if result else 0
        }
    """)
    assert ran.code == 0, ran.err
    rows = {row["key"]: row for row in project.rows()}
    results = {name: tuple(row["lets"]["result"].values()) for name, row in rows.items()}
    assert list(rows["fine"]["lets"]["result"]) == ["ok", "exit", "stdout", "stderr", "timed_out"]
    assert results["fine"] == (True, 0, "a {{ text }}", "warning\n", False)
    assert results["fails"] == (False, 3, "", "first\nlast\n", False)
    assert results["killed"][:2] == (False, 137)
    assert results["slow"] == (False, 137, "begun\n", "", True)
    assert results["not text"][2] == "\ufffd"
    assert rows["fails"]["scores"]["ok"]["reasoning"] == "`shell` exited with status 3: first\nlast"
    assert ran.metrics()["ok"]["value"] == ran.metrics()["tested"]["value"] == 0.4


def test_it_can_run_a_script_beside_the_spec_on_files_that_it_is_given(project, bubblewrap):
    project.write("check.py", "import sys\nsys.exit(open('src/answer.txt').read() != open('expected').read())")
    function = """function check(text) {
      command: ["python3", "check.py"], files: { "src/answer.txt": text, expected: "{{ a }}" }
    }"""
    cases = {"right": {"answer": "{{ a }}"}, "wrong": {"answer": "b"}}
    assert outcomes(scored(project, "check(output).ok", cases, function)) == {"right": True, "wrong": False}


def test_it_sees_a_program_elsewhere_only_through_reads(project, bubblewrap):
    project.write("tools/bin/own-tool", '#!/bin/sh\n! touch "$0"').chmod(0o755)
    spec = """
        dataset d { rows: [{ n: 1 }] }
        function f() { command: ["own-tool"] %s }
        eval e { dataset: d, score s = f().ok }
    """
    ran = project.run(spec % "")
    assert ran.code == 2
    assert "`f` needs `own-tool`, which is not in the sandbox" in ran.said
    assert project.run(spec % ', reads: ["tools"]').metrics()["s"]["value"] == 1


def test_a_python_tool_that_is_not_installed_stops_the_run(project, bubblewrap):
    ran = project.run("""
        dataset d { rows: [{ n: 1 }] }
        function f() { command: ["python3", "-m", "pylint"] }
        eval e { dataset: d, score s = f().ok }
    """)
    assert ran.code == 2
    assert "`f` needs `pylint`" in ran.said


def test_a_reply_cannot_name_a_folder_or_a_file_outside(project, bubblewrap):
    project.write("private/notes", "private")
    function = 'function f(given) { command: ["cat", "notes"], files: given }'
    answers = {"files": '{"notes": "mine"}', "a folder": '"private"', "outside": '{"../notes": "x"}'}
    scores = scored(project, "f(json(output)).ok", {name: {"answer": text} for name, text in answers.items()}, function)
    assert outcomes(scores) == {"files": True, "a folder": "unscored", "outside": "unscored"}


MISTAKES = {
    "a record as a score": ('f(w) { command: ["echo", w] }', "score s = f(n)", "use one of its fields"),
    "an unknown field": ('f(w) { command: ["echo", w] }', "score s = f(n).okay", "did you mean `ok`?"),
    "a column in its command": ('f(w) { command: ["echo", w, n] }', "score s = f(n).ok", "has no parameter `n`"),
    "a program from a row": ("f(w) { command: [w] }", "score s = f(n).ok", "starts with the program's name"),
    "a key": ('f(w) { command: ["echo", w], env: ["A"] }', "score s = f(n).ok", "a check gets no keys"),
    "an aggregate": ('f(w) { command: ["echo", w] }', "metric m = f(n)", "is no aggregate"),
    "parameters for Python": ('f(w) { python: "check.py:f" }', "score s = f(n)", "does not list its parameters"),
    "a limit for Python": ('f { python: "check.py:f", memory: 100 }', "score s = f(n)", "no effect without `command`"),
    "a missing folder": ('f(w) { command: ["true"], files: w }', "score s = f(n).ok", 'there is no folder "hidden"'),
    "a file outside": ('f(w) { command: ["true"], files: { "../a": w } }', "score s = f(n).ok", "not a path inside"),
    "the project": ('f(w) { command: ["echo", w], workspace: "." }', "score s = f(n).ok", "contains the spec"),
    "an output as a folder": ('f(w) { command: ["true"], workspace: w }', "score s = f(output).ok", "as its workspace"),
    "a workspace that no target has": ('f(w) { command: ["ls", w] }', "score s = f(workspace).ok", "no target of this"),
    "a script that the workspace lacks": (
        'f(w) { command: ["python3", "check.py"], workspace: w }',
        "score s = true",
        "`check.py` is beside the spec, but the command runs in the workspace",
    ),
}


@pytest.mark.parametrize(("function", "statement", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_found_by_check(project, function, statement, message):
    project.write("check.py", "def f(w):\n    return True")
    spec = f"""
        dataset d {{ rows: [{{ n: "hidden" }}] }}
        target t {{ output: n }}
        function {function}
        eval e {{ dataset: d, targets: [t], {statement} }}
    """
    ran = project.cli("check", project.write("spec.eval", spec))
    assert (ran.code, ran.err.count("error:")) == (2, 1), ran.err
    assert message in ran.said
