"""`passes_tests`."""

import pytest
from human_eval.data import read_problems

import evaldsl
from tests.support.sandbox import outcomes, scored, write_rows

RIGHT = "def add(a, b):\n    return a + b\n"
WRONG = "def add(a, b):\n    return a - b\n"
TESTS = "assert add(0, 0) == 0\nassert add(1, 2) == 3"
CASE = "import unittest\nclass Add(unittest.TestCase):\n  def test_it(self):\n    self.assertEqual(add(1, 2), 3)\n"

FAILING = {
    "wrong": (WRONG, "AssertionError, at line 2 of the tests: `assert add(1, 2) == 3`"),
    "raises": (
        "def add(a, b):\n    return a / b",
        "division by zero, at line 2 of the code: `return a / b`, at line 1",
    ),
    "syntax": ("def add(a, b)\n    return a + b", "SyntaxError: expected ':', at line 1 of the code"),
    "exits first": (RIGHT + "exit(0)", "exited before the tests had ended"),
    "exits when called": ("import sys\ndef add(a, b):\n    sys.exit(0)", "exited before the tests had ended"),
    "exits at once": ("import os\nprint('passed', flush=True)\nos._exit(0)", "exited before the tests had ended"),
    "hides its status": (WRONG + "import atexit, os\natexit.register(os._exit, 0)", "AssertionError"),
    "crashes": ("import os\nos.abort()", "exited before the tests had ended"),
    "asks for input": ("input()", "EOFError"),
    "lacks a module": ("import no_such_module", "ModuleNotFoundError"),
    "huge allocation": ("x = bytearray(10**11)", "ran out of memory"),
    "grows": ("import time\nx = b'x' * 300_000_000\ntime.sleep(20)", "used more than 200 MB of memory"),
    "prints": ("while True:\n    print('x' * 10_000)", "printed more than 10 MB"),
    "forks": (
        "import subprocess\nrunning = [subprocess.Popen(['sleep', '20']) for _ in range(300)]\nrunning[0].wait()",
        "256 processes",
    ),
}
PASSING = {
    "right": RIGHT,
    "fenced": f"Here:\n```python\n{RIGHT}```",
    "with a main": RIGHT + "if __name__ == '__main__':\n    print(add(int(input()), 1))",
    "prints": RIGHT + "print('failed', end='')",
    "writes": RIGHT + "import tempfile\nopen('a', 'w').write('a')\ntempfile.mkstemp()",
    "leaves a thread": RIGHT + "import threading, time\nthreading.Thread(target=time.sleep, args=[100]).start()",
    "uses a library": "import numpy\ndef add(a, b):\n    return numpy.add(a, b)",
    "uses processes": RIGHT + "import multiprocessing\nassert multiprocessing.Pool(2).starmap(add, [(1, 2)]) == [3]",
    "follows a prompt": "import os\nfrom __future__ import annotations\ndef add(a: Unknown, b):\n    return a + b",
    "has a dataclass": RIGHT + "import dataclasses\n@dataclasses.dataclass\nclass Point:\n    x: 'int'",
}
FORMS_OF_TESTS = {
    "a list": TESTS.split("\n"),
    "indented": "    assert add(1, 2) == 3\n    assert add(0, 0) == 0",
    "a called function": "def check(candidate):\n    assert candidate(1, 2) == 3\ncheck(add)",
    "pytest's functions": "def test_zero():\n    assert add(0, 0) == 0\ndef test_it():\n    assert add(1, 2) == 3",
    "pytest's class": "class TestAdd:\n def setup_method(s): s.n = 3\n def test_it(s): assert add(1, 2) == s.n",
    "async": "async def test_it():\n    assert add(1, 2) == 3",
    "unittest": CASE,
    "unittest's main": CASE + "if __name__ == '__main__':\n    unittest.main()",
    "unittest's runner": CASE + "unittest.TextTestRunner().run(unittest.TestLoader().loadTestsFromTestCase(Add))",
    "subtests": CASE.replace("self.assertEqual", "with self.subTest(): self.assertEqual"),
    "an import": "from solution import add\nassert add(1, 2) == 3",
    "an exit at the end": "import sys\nsys.exit(0 if add(1, 2) == 3 else 1)",
}
UNUSABLE_TESTS = {
    "def check(candidate):\n    assert candidate(1, 2) == 3": "nothing calls `check`",
    "add(1, 2) == 3": "the tests check nothing",
    "print(add(1, 2) == 3)\nexit(0)": "the tests check nothing",
    "assert add(1, 2) = 3": "not valid Python",
    "def test_it(tmp_path):\n    assert add(1, 2) == 3": "`test_it` takes arguments",
    "assert add(0, 0) == 0\ndef check(candidate):\n    assert candidate(1, 2) == 3": "would never run",
    "assert (add(1, 2) == 3, 'sum')": "asserts a tuple",
    "assert add(0, 0) == 0\nadd(1, 2) == 3": "line 2 of the tests checks nothing",
    'assert add\n["assert add(1, 2) == 3"]': "a list was turned into text",
    "def test_it():\n    yield\n    assert add(1, 2) == 3": "`test_it` yields",
    "class TestA:\n def test_a(s): assert add\n class TestB:\n  def test_b(s): assert 0": "has a test class in it",
    "import pytest\n@pytest.mark.xfail\ndef test_it():\n    assert 0": "use `pytest.mark.xfail`",
    "tests.py": 'file("tests.py")',
}


def test_only_code_whose_tests_run_to_their_end_passes(project, bubblewrap):
    cases = {f"bad, {name}": {"answer": code} for name, (code, _) in FAILING.items()}
    cases |= {name: {"answer": code} for name, code in PASSING.items()}
    cases |= {"bad, refuses": {"answer": "I cannot help with that."}, "bad, empty": {"answer": ""}}
    scores = scored(
        project, "passes_tests(code(output), tests, memory: 200)", cases, f"let tests = {TESTS!r}".replace("'", '"')
    )
    assert outcomes(scores) == {name: not name.startswith("bad") for name in cases}
    for name, (_, reason) in FAILING.items():
        assert reason in scores[f"bad, {name}"]["reasoning"]
    assert "assert add(1, 2) == 3" in project.cli("show", "last", "--row", "bad, wrong").said


def test_code_that_takes_too_long_fails(project, bubblewrap):
    cases = {"loop": {"answer": "while True: pass", "tests": TESTS}}
    score = scored(project, "passes_tests(output, tests, timeout: 1)", cases)["loop"]
    assert (score["value"], score["reasoning"]) == (False, "the code did not finish in 1 s")


def test_every_usual_form_of_tests_tells_right_from_wrong(project, bubblewrap):
    cases = {}
    for name, tests in FORMS_OF_TESTS.items():
        cases[f"right, {name}"] = {"answer": RIGHT, "tests": tests}
        cases[f"wrong, {name}"] = {"answer": WRONG, "tests": tests}
    cases["wrong, skips"] = {"answer": "import unittest\ndef add(a, b):\n    raise unittest.SkipTest", "tests": CASE}
    assert outcomes(scored(project, "passes_tests(output, tests)", cases)) == {name: "right" in name for name in cases}


def test_tests_that_cannot_show_anything_leave_their_row_unscored(project, bubblewrap):
    cases = {str(number): {"answer": RIGHT, "tests": tests} for number, tests in enumerate(UNUSABLE_TESTS)}
    cases["import"] = {"answer": RIGHT, "tests": "import no_such_module\n" + TESTS}
    cases["all skipped"] = {"answer": RIGHT, "tests": CASE.replace("class", "@unittest.skip('')\nclass")}
    expected = dict.fromkeys(cases, "unscored") | {"blank": "skipped", "good": True}
    cases |= {"blank": {"answer": RIGHT, "tests": None}, "good": {"answer": RIGHT, "tests": TESTS}}
    assert outcomes(scored(project, "passes_tests(output, tests)", cases)) == expected
    assert "data.jsonl:1: the tests check nothing" in project.cli("check", "spec.eval").said


@pytest.mark.parametrize(("tests", "message"), UNUSABLE_TESTS.items())
def test_such_tests_on_every_row_are_a_mistake(project, tests, message):
    write_rows(project, [{"answer": RIGHT, "tests": tests}])
    ran = project.run('dataset d { from: "data.jsonl" }\neval e { dataset: d, score s = passes_tests(answer, tests) }')
    assert ran.code == 2
    assert message in ran.said


@pytest.mark.parametrize("call", ['passes_tests(output, setup + "\\n" + tests)', "passes_tests(whole, tests)"])
def test_a_blank_part_of_the_code_or_the_tests_does_not_skip_a_row(project, call):
    project.write("data.csv", "setup,tests,answer\nimport os,assert x,x = 1\n,assert x,x = 0\n")
    ran = project.run(f"""
        dataset d {{ from: "data.csv" }}
        target t {{ output: answer }}
        eval e {{ dataset: d, targets: [t], let whole = setup + "\\n" + output, score s = {call} }}
    """)
    assert ran.code == 2
    assert "data.csv:3: a blank cell is joined" in ran.said


@pytest.mark.parametrize("tests", ['fallback(setup, "") + "\\n" + tests', "[setup, tests]"])
def test_a_part_of_the_tests_may_be_blank(project, bubblewrap, tests):
    cases = {"with": {"setup": "y = 0", "answer": "x = 1"}, "without": {"setup": None, "answer": "x = 0"}}
    scores = scored(project, f"passes_tests(output, {tests})", cases, 'let tests = "assert x"')
    assert outcomes(scores) == {"with": True, "without": False}


@pytest.mark.slow
def test_every_reference_solution_of_humaneval_passes_and_every_empty_body_fails(project, bubblewrap):
    write_rows(project, read_problems().values())
    ran = project.run("""
        dataset problems { from: "data.jsonl", key: task_id }
        target reference { output: text(prompt) + text(canonical_solution) }
        target empty { output: prompt + "    pass" }
        eval e {
          dataset: problems, targets: [reference, empty]
          score works = passes_tests(code(output), test + "\\ncheck(" + entry_point + ")")
        }
    """)
    assert ran.code == 0, ran.err
    figures = [ran.metrics(target)["works"] for target in ("reference", "empty")]
    assert [(figure["value"], figure["n"]) for figure in figures] == [(1, 164), (0, 164)]


def test_a_scorer_runs_code_too(project, bubblewrap):
    write_rows(project, [{"answer": RIGHT, "tests": TESTS}])
    spec = """
        dataset d { from: "data.jsonl" }
        target t { output: answer }
        eval e { dataset: d, targets: [t], score works = passes_tests(code(output), tests) }
    """
    score = evaldsl.scorer(project.write("spec.eval", spec))
    assert [score({"tests": TESTS}, output=code)["works"] for code in (RIGHT, WRONG)] == [True, False]
