"""A target that works in a copy of a folder."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from evaldsl.runtime.sandbox.diffs import unified_diff
from tests.support.sandbox import write_rows

KEY = "sk-test-0123456789abcdefghij"
FIX = "sed -i s/-/+/ calc.py"
SPEC = """
    dataset d {{ from: "data.jsonl", key: id }}
    target agent {{ command: ["sh", "-c", script], workspace: "repo", {target} }}
    function suite(work) {{ command: ["python3", "-m", "unittest"], workspace: work, files: "hidden" }}
    {declarations}
    eval e {{
      dataset: d, targets: [agent]
      {statements}
    }}
"""
SOLVED = "score solved = suite(workspace).ok"
TEST = (
    "import calc, unittest\nclass T(unittest.TestCase):\n    def test_add(self):\n        assert calc.add(1, 2) == {}\n"
)


@pytest.fixture
def run(project, bubblewrap):
    project.write("repo/calc.py", "def add(a, b):\n    return a - b\n")
    project.write("repo/docs/notes.txt", "one\ntwo\n")
    project.write("hidden/test_calc.py", TEST.format(3))

    def run(scripts, *flags, target="", declarations="", statements=SOLVED):
        write_rows(project, [{"id": name, "script": script} for name, script in scripts.items()])
        ran = project.run(SPEC.format(target=target, declarations=declarations, statements=statements), *flags)
        assert ran.code in (0, 1, 3), ran.err
        ran.rows = {row["key"]: row for row in project.rows()}
        ran.values = {key: next(iter(row["scores"].values()))["value"] for key, row in ran.rows.items()}
        return ran

    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_each_row_and_repeat_has_a_fresh_copy_and_hidden_tests_stay_hidden(run, project):
    before = contents(project.folder / "repo")
    scripts = {
        "fixes": f"ls; {FIX}; python3 -m compileall -q .; echo a >> count",
        "idle": "true",
        "rewrites the tests": "echo > test_calc.py",
        "tidies": "rm -r docs; mkdir new; chmod +x calc.py; printf '\\0\\377' > data; ln -s calc.py link; mkfifo pipe",
    }
    ran = run(scripts, statements=f"repeats: 2\n{SOLVED}\nscore small = len(lines(diff)) < 8\nscore n = len(files)")
    assert ran.code == 0
    assert ran.values == {"fixes": True, "idle": False, "rewrites the tests": False, "tidies": False}
    assert contents(project.folder / "repo") == before
    fixes = [row for row in project.rows() if row["key"] == "fixes"]
    assert [(row["output"], row["files"]) for row in fixes] == [("calc.py\ndocs", ["calc.py", "count"])] * 2
    assert fixes[1]["diff"] == (
        "--- a/calc.py\n+++ b/calc.py\n@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a - b\n+    return a + b\n"
        "--- /dev/null\n+++ b/count\n@@ -0,0 +1,1 @@\n+a\n"
    )
    assert (ran.rows["idle"]["diff"], ran.rows["idle"]["files"]) == ("", [])
    assert ran.rows["tidies"]["files"] == ["calc.py", "data", "docs/notes.txt", "link"]
    assert "Binary files differ" in ran.rows["tidies"]["diff"]


def test_a_function_gets_all_that_the_target_left_in_a_copy_of_its_own(run, project):
    project.write(
        "look.py",
        "import os\ndef names(work):\n    open(work + '/mine', 'w').close()\n    return sorted(os.listdir(work))",
    )
    script = "rm -r docs calc.py; mkdir -p calc.py/empty; printf '\\377' > docs; chmod +x docs; ln -s docs link"
    declarations = """
        function names { python: "look.py:names" }
        let listing = "find . -printf '%y%m %p\\n' | grep -v ^d | sort; ls calc.py; od -An -tx1 link"
        function look(work) { command: ["sh", "-c", listing], workspace: work }
    """
    statements = "let python = names(workspace)\nlet program = look(workspace).stdout\nscore s = true"
    lets = run({"a": script}, declarations=declarations, statements=statements).rows["a"]["lets"]
    assert lets == {"python": ["calc.py", "docs", "link", "mine"], "program": "f755 ./docs\nl777 ./link\nempty\n ff\n"}


def test_added_files_are_there_at_the_start_and_are_no_change(run, project):
    project.write("SKILL.md", "Use {{ plus }}.\n")
    scripts = {"reads": "cat .skills/SKILL.md", "edits": "echo More. >> .skills/SKILL.md"}
    rows = run(scripts, target='files: { ".skills/SKILL.md": file("SKILL.md") }').rows
    assert (rows["reads"]["output"], rows["reads"]["files"]) == ("Use {{ plus }}.", [])
    assert rows["edits"]["diff"].endswith("@@ -1,1 +1,2 @@\n Use {{ plus }}.\n+More.\n")


def test_no_link_leads_outside(run, project):
    outside = project.write("outside/notes.txt", "private").parent
    (project.folder / "repo" / "given").symlink_to(outside)
    project.write("hidden/tests/added.txt", "added")
    project.write(
        "look.py",
        "import pathlib\ndef read(work):\n    return [p.read_text() for p in pathlib.Path(work).glob('*/notes.txt')]",
    )
    scripts = {
        "to a file": f"ln -s {outside}/notes.txt test_calc.py",
        "to a folder": f"ln -s {outside} tests; rm -r docs; ln -s {outside} docs",
    }
    statements = f"{SOLVED}\nlet read = read_all(workspace)"
    ran = run(scripts, declarations='function read_all { python: "look.py:read" }', statements=statements)
    assert ran.values == {"to a file": False, "to a folder": False}
    assert contents(outside) == {outside / "notes.txt": b"private"}
    assert "private" not in (project.folder / "rows.jsonl").read_text()


@pytest.mark.parametrize("path", ["../escaped", "{folder}/escaped"])
def test_a_row_file_cannot_write_outside(run, project, path):
    run({"a": FIX})
    (row,) = project.rows()
    row["workspace"]["changes"][path.format(folder=project.folder)] = {"text": ""}
    write_rows(project, [row], "edited.jsonl")
    score = run({"a": FIX}, "--outputs-from", "edited.jsonl").rows["a"]["scores"]["solved"]
    assert "is not a path inside the workspace" in score["reason"]


def test_changes_past_the_limit_are_unscored_unless_they_are_ignored(run):
    scripts = {
        "large": f"{FIX}; mkdir build; truncate -s 900M build/a",
        "many": f"{FIX}; mkdir build; cd build; seq 2001 | xargs touch",
    }
    rows = run(scripts).rows
    for row in rows.values():
        assert (
            "limit of 2,000 files or 10 MB; name what need not be kept in `ignore`" in row["scores"]["solved"]["reason"]
        )
    assert run(scripts, target='ignore: ["build/"]').values == {"large": True, "many": True}


def test_a_target_that_fails_is_unscored(run):
    rows = run({"crashes": f"{FIX}; echo no credit >&2; exit 1", "slow": "sleep 20"}, target="timeout: 1").rows
    assert rows["crashes"]["scores"]["solved"]["reason"] == "`sh` exited with status 1: no credit"
    assert rows["slow"]["failure"] == {
        "reason": "`sh` did not finish in 1 s: raise its `timeout`",
        "cause": "timed out",
    }


def test_a_key_that_the_target_writes_down_is_not_stored(run, project, monkeypatch):
    monkeypatch.setenv("AGENT_API_KEY", KEY)
    script = "echo $AGENT_API_KEY | tee text; printf '\\377%s' $AGENT_API_KEY > binary"
    assert run({"a": script}, target='env: ["AGENT_API_KEY"], cache: true').rows["a"]["output"] == "[secret]"
    assert [path for path, data in contents(project.folder).items() if KEY.encode() in data] == []


def test_changed_files_are_stored_once(run, project):
    run(
        {"a": "seq 100000 100100 | tr '\\n' ' ' | tr 1 '\\000' > data; seq -s x 500 >> data"},
        statements=f"repeats: 3\n{SOLVED}",
    )
    store = project.folder / ".evaldsl" / "store.sqlite"
    with closing(sqlite3.connect(store)) as database:
        assert "\n".join(database.iterdump()).count("x498x499x500") == 1


def test_stored_workspaces_are_scored_again_without_the_target(run, project):
    scripts = {"adds": FIX, "multiplies": "sed -i 's/-/*/' calc.py"}
    assert run(scripts).values == {"adds": True, "multiplies": False}
    project.write("hidden/test_calc.py", TEST.format(2))
    again = run(scripts, "--outputs-from", "last")
    assert again.values == {"adds": False, "multiplies": True}
    assert again.rows["adds"]["files"] == ["calc.py"]

    project.write("repo/calc.py", "def add(a, b):\n    return 2\n")
    score = run(scripts, "--outputs-from", "last").rows["adds"]["scores"]["solved"]
    assert "the folder `repo` has been edited since" in score["reason"]


def test_against_checks_the_earlier_work_with_todays_tests(run, project):
    scripts = dict.fromkeys("abc", "true")
    first = run(scripts).json["run"]
    project.write("hidden/test_calc.py", TEST.format(-1))
    ran = run(scripts, "--against", first)
    assert (ran.values["a"], ran.rows["a"]["against"]["scores"]["solved"]["value"]) == (True, True)


def test_against_measures_an_edit_of_the_folder_itself(run, project):
    scripts = dict.fromkeys("abc", f"if test -e AGENTS.md; then {FIX}; fi")
    first = run(scripts).json["run"]
    project.write("repo/AGENTS.md", "Use plus.")
    ran = run(scripts, "--against", first)
    assert (ran.code, ran.values["a"], "against" in ran.rows["a"]) == (0, True, False)
    assert "input-edited" in ran.notices("warning")

    project.write("hidden/test_calc.py", TEST.format("3 or True"))
    ran = run(scripts, "--against", first)
    assert ran.rows["a"]["against"]["scores"]["solved"]["status"] == "unscored"
    assert "repaired" not in ran.notices("note")

    ran = run(scripts, "--against", first, statements=f"{SOLVED}\nrequire no_regression()")
    assert (ran.code, list(ran.notices("blocker"))) == (3, ["not-rescored"])
    assert "the folder `repo` has been edited since" in ran.said


def test_a_check_can_tell_which_files_are_newer(run, project):
    """As `make` does, to decide what to build again."""
    project.write("repo/old.o", "")
    os.utime(project.folder / "repo/old.o", (1e9, 1e9))
    scripts = {
        "builds last": "echo a > z.c; sleep 0.05; echo b > a.o",
        "edits last": "echo b > z.o; sleep 0.05; echo a > a.c",
        "undoes an edit": "echo b > z.o; sleep 0.05; touch calc.py",
    }
    newest = 'function newest(work) { command: ["sh", "-c", "ls -t *.*"], workspace: work }'
    statements = "let order = lines(newest(workspace).stdout)\nscore s = true"
    expected = {"builds last": ["a.o", "z.c"], "edits last": ["a.c", "z.o"], "undoes an edit": ["calc.py", "z.o"]}
    for flags in ([], ["--outputs-from", "last"]):
        rows = run(scripts, *flags, declarations=newest, statements=statements).rows
        assert {key: row["lets"]["order"][:2] for key, row in rows.items()} == expected
        assert {row["lets"]["order"][-1] for row in rows.values()} == {"old.o"}
        assert rows["undoes an edit"]["files"] == ["z.o"]
        (project.folder / "repo/calc.py").touch()  # as a new checkout does


def test_an_agent_can_commit_and_make_a_python_environment(run):
    script = f"{FIX}; git init -q; git add .; git commit -qm Fix && python3 -m venv --without-pip env"
    ran = run({"a": script})
    assert (ran.values["a"], ran.rows["a"]["files"]) == (True, ["calc.py"])


def test_an_edit_of_what_the_agent_reads_makes_its_results_stale(project, bubblewrap):
    project.write("repo/a", "")
    project.write("agent/main.py", "import sys, part\nprint(part.WORD)\nsys.exit(sys.argv[1] == 'bad')")
    project.write("agent/part.py", "WORD = 'good'")
    spec = """
        dataset d { rows: [{ id: "a" }, { id: "bad" }], key: id }
        target agent { command: ["python3", "agent/main.py", id], workspace: "repo", reads: ["agent"], cache: true }
        eval e { dataset: d, targets: [agent], score s = output == "good", require s == 1 }
    """
    assert "only if `reads` names them" in project.run(spec.replace('reads: ["agent"],', "")).said
    first = project.run(spec).json["run"]
    project.write("agent/part.py", "WORD = 'poor'")
    assert "the code of `agent` has changed" in project.run(None, "--resume").said
    assert "stale-outputs" in project.run(None, "--outputs-from", first).notices("blocker")
    assert project.run().metrics()["s"]["value"] == 0


def test_a_passed_variable_is_redacted_unless_it_is_a_setting(run, project, monkeypatch):
    keys = {"GH_PAT": "ghp_0123456789abcdefghij", "DB_URL": "postgres://me:made-up-4711@127.0.0.1/db"}
    settings = {"AGENT_MODEL": "a-model-of-2026-10-01", "BASE_URL": "http://127.0.0.1/v1/chat", "MODE": "fast-1"}
    for name, value in (keys | settings).items():
        monkeypatch.setenv(name, value)
    diff = run({"a": "env > log"}, target=f"env: {json.dumps([*keys, *settings])}").rows["a"]["diff"]
    assert "GH_PAT=[secret]" in diff
    assert "DB_URL=postgres://me:[secret]@" in diff
    assert all(value in diff for value in settings.values())


def test_a_variable_that_only_looks_like_a_key_still_changes_the_target(run, monkeypatch):
    fields = 'env: ["CHOICE"], cache: true'
    for choice, is_solved in (("the-larger-of-2-models", True), ("the-smaller-of-2-models", False)):
        monkeypatch.setenv("CHOICE", choice)
        assert run({"a": f"case $CHOICE in *larger*) {FIX};; esac"}, target=fields).values["a"] is is_solved


def test_an_edit_of_the_folder_and_of_one_scores_tests_leaves_the_other_score(run, project):
    settings = {
        "declarations": 'function builds(work) { command: ["python3", "calc.py"], workspace: work }',
        "statements": f"{SOLVED}\nscore built = builds(workspace).ok",
    }
    run({"a": FIX}, **settings)
    project.write("repo/README", "")
    project.write("hidden/test_calc.py", TEST.format("3  # edited"))
    assert list(run({"a": FIX}, "--against", "last", **settings).rows["a"]["against"]["scores"]) == ["solved"]


def test_deleting_or_skipping_the_tests_does_not_pass_them(run, project):
    project.write("repo/test_calc.py", TEST.format(3))
    own = 'function own(work) { command: ["python3", "-m", "unittest"], workspace: work }'
    skip = "printf 'import unittest\\ndef add(a, b): raise unittest.SkipTest()' > calc.py"
    scripts = {"fixes": FIX, "deletes": "rm test_calc.py", "skips": skip}
    ran = run(scripts, declarations=own, statements="score s = own(workspace).ok")
    assert ran.values == {"fixes": True, "deletes": False, "skips": False}


def test_a_parameter_that_the_program_never_gets_is_a_mistake(project):
    project.write("spec.eval", 'function suite(work) { command: ["pytest"] }')
    assert "add `workspace: work`" in project.cli("check", "spec.eval").said


def test_a_cached_result_lasts_until_the_folder_or_the_script_is_edited(project, bubblewrap):
    project.write("repo/a", "")
    project.write("agent.sh", "date +%N > a")
    spec = """
        dataset d { rows: [{ n: 1 }] }
        target agent { command: ["sh", "agent.sh"], workspace: "repo", cache: true }
        eval e { dataset: d, targets: [agent], score s = len(files) }
    """
    diffs = []
    for edited in (None, None, "repo/b", "agent.sh"):
        if edited:
            project.write(edited, "date +%N > a # edited")
        assert project.run(spec).code == 0
        diffs.append(project.rows()[0]["diff"])
    assert diffs[0] == diffs[1]
    assert len(set(diffs)) == 3


def test_an_agent_that_is_installed_in_the_home_folder_is_found(project, bubblewrap, monkeypatch):
    project.write("home/share/agent-1.0", "#!/bin/sh\necho done").chmod(0o755)
    (project.folder / "home/bin").mkdir()
    (project.folder / "home/bin/my-agent").symlink_to("../share/agent-1.0")
    monkeypatch.setenv("PATH", f"{project.folder}/home/bin:{os.environ['PATH']}")
    project.write("repo/a", "")
    ran = project.run("""
        dataset d { rows: [{ n: 1 }] }
        target agent { command: ["my-agent"], workspace: "repo" }
        eval e { dataset: d, targets: [agent], score s = output == "done" }
    """)
    assert ran.metrics()["s"]["value"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(("expected", "is_weak"), [(3, False), (-1, True)])
def test_an_audit_finds_tests_that_an_untouched_workspace_passes(run, project, expected, is_weak):
    project.write("hidden/test_calc.py", TEST.format(expected))
    run(dict.fromkeys("abcdef", FIX))
    ran = project.cli("audit", "spec.eval", "--json")
    idle = ran.json["evals"]["e"]["probes"]["idle"]
    assert (ran.code, idle["weakness"], idle["accepted"]["value"], idle["accepted"]["n"]) == (
        is_weak,
        is_weak,
        is_weak,
        6,
    )


def test_reports_show_the_diff_as_text(run, project):
    project.write("repo/query.sql", "-- a/old\nSELECT 1;\n")
    script = "printf '++ b/new\\nSELECT 1;\\n' > query.sql; printf '```\\n\\033[2J@all\\n' > new.md; rm docs/notes.txt"
    run({"a": script}, "--out", "report.md")
    summary = "docs/notes.txt (deleted, -2), new.md (new, +2), query.sql (+1 -1)"
    assert f"changes: {summary}" in project.cli("show", "last").said
    whole = project.cli("show", "last", "--row", "a")
    assert "query.sql (+1 -1) @@ -1,2 +1,2 @@ --- a/old +++ b/new SELECT 1;" in whole.said
    assert "\033" not in whole.out
    tokens = MarkdownIt().parse((project.folder / "report.md").read_text(encoding="utf-8"))
    (block,) = [token.content for token in tokens if token.type == "fence"]
    assert "+```\n" in block
    assert block.endswith("+++ b/new\n SELECT 1;\n")


MISTAKES = {
    "a missing folder": ("workspace: folder", "len(files)", 'data.jsonl:2: there is no folder "repos"'),
    "the project": ('workspace: "."', "len(files)", "contains the spec"),
    "outside": ('workspace: ".."', "len(files)", "is outside the project's folder"),
    "variables without a workspace": ('env: ["A"]', "true", "`env` has no effect without `workspace`"),
    "a variable that is not set": ('workspace: "repo", env: ["NOT_SET"]', "true", "needs `NOT_SET`, which is not set"),
    "a column in the way": ('workspace: "repo"', "len(workspace)", "`workspace` refers to the column here"),
}


@pytest.mark.parametrize(("fields", "score", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_stops_the_run(project, fields, score, message):
    project.write("repo/a", "")
    write_rows(project, [{"folder": name, "workspace": name} for name in ("repo", "repos")])
    ran = project.run(f"""
        dataset d {{ from: "data.jsonl" }}
        target agent {{ command: ["true"], {fields} }}
        eval e {{ dataset: d, targets: [agent], score s = {score} }}
    """)
    assert ran.code == 2
    assert message in ran.said


def test_columns_keep_the_names_of_the_new_results(project):
    ran = project.run("""
        dataset d { rows: [{ workspace: "a", diff: "b", files: "c", code: "d" }] }
        target t { command: ["echo", code] }
        eval e { dataset: d, targets: [t], score s = join([workspace, diff, files, output], "") == "abcd" }
    """)
    assert (ran.code, "warning" in ran.err, ran.metrics()["s"]["value"]) == (0, False, 1)


TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "c\n", "c\n", "\n", "d\r\n", "e"]), min_size=1, max_size=30).map(
    "".join
)


@given(old=TEXTS, new=TEXTS)
def test_git_can_apply_the_diff(tmp_path_factory, old, new):
    if old == new:
        return
    file = tmp_path_factory.mktemp("diff") / "file"
    file.write_bytes(old.encode())
    diff = unified_diff({"file": {"text": old}}, {"file": {"text": new}})
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff.encode(), cwd=file.parent, check=True)
    assert file.read_bytes() == new.encode()
