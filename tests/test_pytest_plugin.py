"""`pytest --evaldsl`, as a session within this one."""

import asyncio
import importlib
import re
import shlex
import sys
from contextlib import chdir
from dataclasses import dataclass, field
from xml.etree import ElementTree

import pytest

from tests.support.calls import echo, write_spec
from tests.support.provider import Answer

ROWS = """
dataset rows {
  key: id
  rows: [
    { id: 1, topic: "a", want: "x", got: "x" },
    { id: 2, topic: "a", want: "x", got: "wrong in a" },
    { id: 3, topic: "b", want: "x", got: "wrong in b" },
    { id: 4, topic: "b", want: "x", got: "x" }
  ]
}
"""
APP = """
from pathlib import Path

def answer(id):
    with Path(__file__).with_name("calls").open("a") as calls:
        calls.write(f"{id}\\n")
    return "x"
"""
PYTHON = 'target app { python: "plugin_app.py:answer", concurrency: 1 }'
OPTIONS = ["-p", "evaldsl", "-p", "no:unraisableexception", "-p", "no:faulthandler", "--assert=plain", "--capture=sys"]
COMPLETE = "the run is complete"


def spec(*lines, targets="old, new", more=""):
    return f"""{ROWS}
        target old {{ output: want }}
        target new {{ output: got }}
        {more}
        eval main {{
          dataset: rows, targets: [{targets}]
          score right = output == want
          {", ".join(lines)}
        }}
    """


def write_app(project, code=APP, name="spec.eval"):
    project.write("plugin_app.py", code)
    project.write(name, spec("require right >= 0.5", "require right.n >= 4", targets="app", more=PYTHON))


def calls(project):
    file = project.folder / "calls"
    return len(file.read_text().split()) if file.exists() else 0


@dataclass(eq=False)
class Session:
    code: int = -1
    out: str = ""
    collected: list = field(default_factory=list)
    outcomes: dict = field(default_factory=dict)  # by node id
    texts: dict = field(default_factory=dict)

    def pytest_collection_finish(self, session):
        self.collected = [item.nodeid for item in session.items]

    def pytest_runtest_logreport(self, report):
        if report.when == "call":
            self.outcomes[report.nodeid] = report.outcome
            self.texts[report.nodeid] = report.longreprtext

    @property
    def summary(self):
        return " ".join(re.split("=+ evaldsl =+", self.out)[1].partition("\n==")[0].split())


@pytest.fixture
def run_pytest(project, capsys, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(sys, "path", [*sys.path])
    project.write("pytest.ini", "[pytest]\nnorecursedirs = none")

    def run(*arguments, flags="", enabled=True):
        session = Session()
        options = [*OPTIONS, f"--evaldsl-args={flags}"]
        if enabled:
            options.append("--evaldsl")
        with chdir(project.folder):
            session.code = pytest.main([*options, *arguments], plugins=[session])
        session.out = "".join(capsys.readouterr())
        return session

    yield run
    sys.modules.pop("plugin_app", None)


@pytest.mark.parametrize("arguments", [[], ["spec.eval"]])
def test_without_the_flag_nothing_is_collected(project, run_pytest, arguments):
    write_app(project)
    session = run_pytest(*arguments, flags="--no-such-flag", enabled=False)
    assert (session.collected, calls(project)) == ([], 0)
    assert session.code != 0 and "--no-such-flag" not in session.out


@pytest.mark.parametrize("enabled", [False, True])
def test_no_code_of_a_vendored_library_is_run(project, run_pytest, enabled):
    write_app(project)
    project.write("test_own.py", "def test_own(): pass")
    for name in ("conftest.py", "test_theirs.py"):
        project.write(f"evaldsl-vendor/acme/{name}", "raise RuntimeError('imported')")
    session = run_pytest("--import-mode=importlib", "--collect-only", enabled=enabled)
    assert (session.code, "test_own.py::test_own" in session.collected) == (0, True)


def test_each_requirement_and_target_has_a_test(project, run_pytest):
    variants = 'target bot { vary: { k: [1, 2] }, output: "{{ k }}" }'
    lines = ["require right >= 0.9", "require right >= 0.9", "require right.change >= 0", "require right > 0 for bot"]
    project.write("evals/a.eval", spec(*lines, targets="old, new, bot", more=variants))
    assert run_pytest("--collect-only").collected == [
        "evals/a.eval::main::right >= 0.9 (old)",
        "evals/a.eval::main::right >= 0.9 (new)",
        "evals/a.eval::main::right >= 0.9 (bot.k=1)",
        "evals/a.eval::main::right >= 0.9 (bot.k=2)",
        "evals/a.eval::main::right.change >= 0 (new)",
        "evals/a.eval::main::right.change >= 0 (bot.k=1)",
        "evals/a.eval::main::right.change >= 0 (bot.k=2)",
        "evals/a.eval::main::right > 0 for bot (bot.k=1)",
        "evals/a.eval::main::right > 0 for bot (bot.k=2)",
        f"evals/a.eval::{COMPLETE}",
    ]
    assert run_pytest("--collect-only", "-k", "change and new").collected == [
        "evals/a.eval::main::right.change >= 0 (new)"
    ]


def test_every_id_selects_its_test(project, run_pytest):
    project.write("spec.eval", spec("metric m = mean(right) by topic", 'require m["a::b"] > 0 for new'))
    ids = run_pytest("--collect-only").collected
    assert ids == ['spec.eval::main::m("a:b") > 0 for new (new)', f"spec.eval::{COMPLETE}"]
    for node_id in ids:
        assert run_pytest("--collect-only", node_id).collected == [node_id]


@pytest.mark.parametrize("arguments", [["--collect-only"], ["--setup-only"], ["-k", "other"]])
def test_tests_that_do_not_run_call_nothing(project, run_pytest, arguments):
    write_app(project, "open('calls', 'w').write('1')\ndef rows(): ...\ndef answer(id): ...")
    project.write(
        "rows.eval", 'dataset rows { python: "plugin_app.py:rows" }\neval e { dataset: rows, score a = b > 0 }'
    )
    project.write("test_other.py", "def test_other(): ...")
    session = run_pytest(*arguments, "--import-mode=importlib")
    assert (session.code, calls(project), (project.folder / ".evaldsl").exists()) == (0, 0, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (spec("require rihgt > 0.5"), "did you mean `right`?"),
        (spec().replace("id: 2", "id: 1"), "z.eval:2:8: error:"),
        ("rubric fits(answer) { scale: ", "z.eval:1:"),
    ],
)
def test_a_mistake_in_any_spec_stops_all_of_them(project, run_pytest, text, message):
    write_app(project)
    project.write("z.eval", text)
    session = run_pytest()
    assert (session.code, calls(project)) == (2, 0)
    assert "ERROR collecting z.eval" in session.out and message in session.out and ".py:" not in session.out


def test_only_specs_with_an_eval_are_collected_and_each_is_run_once(project, run_pytest):
    write_app(project, name="used.eval")
    project.write("user.eval", 'use "./used.eval" as used\nuse "./shared.eval" as shared\n' + spec())
    project.write("shared.eval", 'rubric fits(answer) { scale: yes_no, criteria: "Does it fit?" }')
    project.write(".hidden/old.eval", spec())
    project.write("logs/other_tool.eval", b"PK\x03\x04" + bytes(100))
    session = run_pytest(".", "used.eval", "shared.eval", "--keep-duplicates")
    assert {node_id.partition("::")[0] for node_id in session.collected} == {"used.eval", "user.eval"}
    assert (session.code, calls(project)) == (0, 4)


def test_finding_no_spec_is_an_error(project, run_pytest):
    project.write("shared.eval", "let least = 0.5")
    project.write("test_other.py", "def test_other(): ...")
    session = run_pytest("--import-mode=importlib")
    assert session.code == 2 and "found no spec with an eval" in session.out


def test_the_last_failures_run_their_spec_once_and_no_other(project, run_pytest):
    write_app(project, APP.replace('"x"', '"y"'))
    project.write("passing.eval", spec())
    assert run_pytest().code == 1
    session = run_pytest("--lf")
    assert (session.code, session.outcomes) == (1, {"spec.eval::main::right >= 0.5 (app)": "failed"})
    assert calls(project) == 8 and "passing.eval" not in session.summary


BROKEN = "score odd = 1 / (id - 2) > 0"
AGREEMENT = {
    "no requirement": ([], "", 0),
    "met": (["require right >= 0.5"], "", 0),
    "failed": (["require right >= 0.9"], "", 1),
    "failed and not shown": (["require right >= 0.9", "require no_regression()"], "", 1),
    "inconclusive": (["require no_regression()"], "", 3),
    "unscored": ([BROKEN], "", 3),
    "unscored beside a requirement that is met": ([BROKEN, "require right >= 0.5"], "", 3),
    "a gap": ([BROKEN, "tolerate: 0.5", "require odd >= 0.6"], "", 3),
    "a limit and a change": (["require right >= 0.5 and right.change >= -0.6"], "", 0),
    "a limit that the baseline misses": (["require right.n >= 5 and right.change >= -0.6"], "", 1),
    "a target that is left out": (["require right >= 0.9 for new"], "--target old", 0),
    "the same, strictly": (["require right >= 0.9 for new"], "--target old --strict", 3),
    "no earlier run": (["require right.change >= 0 for old"], "", 3),
    "a baseline": (["require right.change >= 0 for old"], "--baseline", 0),
    "against an earlier run": (["score gone = output == got", "require right.change >= 0"], "--against main.jsonl", 0),
    "a required figure is gone": ([], "--against main.jsonl --target new", 3),
    "a missing earlier run": (["require right.change >= 0"], "--against gone.jsonl", 2),
    "a file that cannot be written": (["require right >= 0.5"], "--out none/a.html", 2),
}


@pytest.mark.parametrize(("lines", "flags", "code"), AGREEMENT.values(), ids=AGREEMENT)
def test_it_fails_when_the_command_does_and_in_the_same_cases(project, run_pytest, lines, flags, code):
    if "main.jsonl" in flags:
        project.write("spec.eval", spec("score gone = output == got", "require gone > 0"))
        project.cli("run", "spec.eval", "--out", "main.jsonl")
    project.write("spec.eval", spec(*lines))
    assert project.cli("run", "spec.eval", "--out", "junit.xml", *shlex.split(flags)).code == code
    session = run_pytest(flags=flags)
    assert session.code == min(code, 1)
    if code == 2:
        assert set(session.outcomes.values()) == {"failed"} and "error: " in session.summary
        return
    expected = {}
    for case in ElementTree.parse(project.folder / "junit.xml").iter("testcase"):
        eval_name, _, target = case.get("classname").partition(".")
        name = f"{eval_name}::{case.get('name')} ({target})" if target else COMPLETE
        problem = case.find("*[@message]")
        if problem is None:
            expected[f"spec.eval::{name}"] = "passed"
            continue
        expected[f"spec.eval::{name}"] = "skipped" if problem.tag == "skipped" else "failed"
        assert problem.get("message") in session.texts[f"spec.eval::{name}"]
        if problem.tag == "skipped":
            assert f"not checked: {case.get('name')} ({target}): {problem.get('message')}" in session.summary
    applying = {name: outcome for name, outcome in session.outcomes.items() if "not apply" not in session.texts[name]}
    assert applying == expected


@pytest.mark.parametrize(
    ("line", "left_out"), [("require right >= 0.9 for new", "right >= 0.9 for new (new)"), (BROKEN, COMPLETE)]
)
def test_selecting_the_tests_that_pass_does_not_hide_a_run_that_did_not(project, run_pytest, line, left_out):
    project.write("spec.eval", spec(line, "require right >= 0.5"))
    session = run_pytest("-k", "old")
    assert (session.code, list(session.outcomes.values())) == (1, ["passed"])
    assert "tests that were not selected" in session.out and f"{left_out}: " in session.out


def test_a_failure_shows_the_rows_of_its_target_scores_and_slice(project, run_pytest):
    lines = ["score long = len(output) > 50", "metric m = mean(right) by topic", 'require m["B"] >= 0.9']
    project.write("spec.eval", spec(*lines, "require right >= 0.9", "require long >= 0.5 for old"))
    texts = run_pytest().texts
    shown = {name.partition("main::")[2]: re.findall(r"row (\d), (\w+)", text) for name, text in texts.items() if text}
    assert shown == {
        'm("B") >= 0.9 (new)': [("3", "new")],
        "right >= 0.9 (new)": [("2", "new"), ("3", "new")],
        "long >= 0.5 for old (old)": [("1", "old"), ("2", "old"), ("3", "old")],
    }
    assert "output: wrong in a\n    right: false\n  row 3" in texts["spec.eval::main::right >= 0.9 (new)"]


def test_a_models_text_stays_text(project, provider, run_pytest):
    provider.answer = "\x1b[2J\x1b[31m]]><b>&\ufffe\u202e\rgone"
    write_spec(project, provider.url, more="require good >= 0.5")
    session = run_pytest("--junitxml=junit.xml")
    failure = ElementTree.parse(project.folder / "junit.xml").find(".//failure")
    for text in (session.out, failure.text):
        assert r"output: \x1b[2J\x1b[31m]]><b>&" in text and not re.search("[\x1b\u202e\r]", text)


def test_the_commands_flags_apply_and_the_summary_names_the_run_and_its_cost(project, provider, run_pytest):
    provider.answer = lambda seen: Answer(echo(seen), usage=(1000, 1000))
    write_spec(project, provider.url, fields="price: { input: 10, output: 10 }", more="require good >= least")
    project.write("spec.eval", "let least = 2\n" + (project.folder / "spec.eval").read_text())
    session = run_pytest("--evaldsl-args=--store 'my store'", flags="--set least=1 --model bot.id=openai/b --out a.md")
    [run] = project.cli("runs", "--store", "my store", "--json").json
    assert (session.code, {seen.model for seen in provider.requests}) == (0, {"b"})
    assert session.summary.startswith(f"spec.eval: run {run['run']} 3 calls made")
    assert "cost $0.060" in session.summary and "Passed: 1 of 1 requirement met. Wrote a.md" in session.summary


@pytest.mark.parametrize("flags", ["--bugdet 5", "--limit 0", "--json", "--resume", "--help", "'a", "--budget -1"])
def test_bad_flags_are_a_usage_error(project, run_pytest, flags):
    write_app(project)
    session = run_pytest(flags=flags)
    assert (session.code, calls(project)) == (4, 0) and "ERROR: --evaldsl-args: " in session.out


@pytest.mark.parametrize("flags", ["--out a.html", "--against a.jsonl", "--against last", "--outputs-from main"])
def test_specs_cannot_share_a_file_or_an_earlier_run(project, run_pytest, flags):
    write_app(project)
    project.write("z.eval", spec())
    session = run_pytest(flags=flags)
    assert (session.code, calls(project)) == (2, 0) and "put `{spec}` in the value" in session.out


def test_each_spec_has_its_own_name_in_the_flags(project, run_pytest):
    project.write("a/spec.eval", spec("require right.change >= 0", targets="old"))
    project.write("b/spec.eval", spec("require right.change >= 0", targets="new"))
    assert run_pytest(flags="--baseline --out {spec}.jsonl").code == 0
    assert [project.rows(name)[0]["target"] for name in ("a-spec.jsonl", "b-spec.jsonl")] == ["old", "new"]
    assert list(run_pytest(flags="--against {spec}.jsonl").outcomes.values()) == ["passed"] * 4


@pytest.mark.parametrize(("budget", "made", "code"), [(1, 9, 0), (0.45, 4, 1), (0.25, 2, 1)])
def test_the_budget_is_for_all_specs_together(project, provider, run_pytest, budget, made, code):
    provider.answer = lambda seen: Answer(echo(seen), usage=(0, 100))
    write_spec(project, provider.url, fields="price: { input: 0, output: 1000 }, max_tokens: 100")
    for name in ("two.eval", "three.eval"):
        project.write(name, (project.folder / "spec.eval").read_text())
    session = run_pytest(flags=f"--budget {budget} --no-cache")
    assert (session.code, len(provider.requests)) == (code, made)
    assert ("Earlier specs left $" in session.summary) == bool(code)


def test_a_spec_that_the_budget_is_too_small_for_leaves_it_to_the_others(project, provider, run_pytest):
    write_spec(project, provider.url, fields="price: { input: 0, output: 1000 }, max_tokens: 100")
    project.write("a.eval", (project.folder / "spec.eval").read_text().replace("max_tokens: 100", "max_tokens: 9000"))
    session = run_pytest(flags="--budget 5")
    assert (session.code, len(provider.requests)) == (1, 3)
    assert "Earlier specs left" not in session.summary


def test_warnings_are_shown_and_never_end_a_run(project, run_pytest):
    warning = (
        'import warnings\ndef answer(id):\n    warnings.warn("old call")\n    warnings.warn("noise")\n    return "x"'
    )
    write_app(project, warning)
    unpaired = "target a { output: x, where: x == 1 }\ntarget b { output: x, where: x == 2 }"
    rows = "dataset rows { rows: [{ x: 1 }, { x: 2 }] }"
    project.write("z.eval", f"{rows}\n{unpaired}\neval e {{ dataset: rows, targets: [a, b], score s = output == 1 }}")
    session = run_pytest("-W", "error", "-W", "ignore:noise")
    assert session.code == 0
    assert "UserWarning: old call" in session.out and "noise" not in session.out
    assert "z.eval:1:22: warning: the targets of `e` have different rows" in session.summary


def test_an_interrupt_ends_the_session_and_says_how_to_continue(project, run_pytest):
    interrupt = "import asyncio, signal\nasync def answer(id):\n    signal.raise_signal(2)\n    await asyncio.sleep(99)"
    write_app(project, interrupt)
    project.write("z.eval", spec())
    interval = sys.getswitchinterval()
    session = run_pytest()
    sys.setswitchinterval(interval)
    [run] = project.cli("runs", "--json").json
    assert (session.code, session.outcomes) == (2, {})
    assert f"To continue: evaldsl run spec.eval --resume {run['run']}" in session.summary


def test_a_run_that_raises_is_not_tried_again(project, run_pytest):
    write_app(project, APP + "answer(0)\nraise KeyError('no setting')")
    session = run_pytest()
    assert (session.code, calls(project), list(session.outcomes.values())) == (1, 1, ["failed"] * 3)
    assert all("importing it raised KeyError" in text for text in session.texts.values())


def test_an_async_target_runs_while_another_plugin_keeps_a_loop_running(project, run_pytest):
    write_app(project, APP.replace("def answer", "async def answer"))

    async def within_a_loop():
        return run_pytest()

    assert (asyncio.run(within_a_loop()).code, calls(project)) == (0, 4)


def test_a_run_leaves_other_tests_their_modules_and_directory(project, run_pytest, monkeypatch):
    write_app(project, "import os\ndef answer(id):\n    os.chdir('/')\n    return 'x'")
    monkeypatch.syspath_prepend(project.folder)
    imported = importlib.import_module("plugin_app")
    assert run_pytest(flags="--out rows.jsonl").code == 0
    assert sys.modules["plugin_app"] is imported and len(project.rows()) == 4


@pytest.mark.slow
def test_workers_share_one_run_even_if_its_process_dies(project, run_pytest):
    write_app(project)
    project.write("dying/plugin_dying.py", APP + "answer(0)\nimport os\nos._exit(0)")
    project.write("dying/spec.eval", spec(targets="app", more=PYTHON.replace("plugin_app", "plugin_dying")))
    session = run_pytest("-p", "xdist", "-n", "2", "--dist=each", "--max-worker-restart=0", "spec.eval", "dying")
    assert (session.code, calls(project), (project.folder / "dying" / "calls").read_text()) == (1, 4, "0\n")
    assert session.summary.count("spec.eval: run ") == 1 and "ended before the run did" in session.summary


def test_workers_run_nothing_after_a_mistake(project, run_pytest):
    write_app(project)
    project.write("z.eval", spec("require rihgt > 0.5"))
    session = run_pytest("-p", "xdist", "-n", "1")
    assert (session.code, calls(project)) == (1, 0) and "did you mean `right`?" in session.out
