import json
import shutil
import subprocess
import sys

import openpyxl
import pytest
from lsprotocol import types

MISSPELT = 'dataset d {{ from: "{}" }}\neval e {{ dataset: d, score s = len({}) }}'


def messages(diagnostics):
    return [it.message for it in diagnostics]


def test_mistakes_come_and_go_as_the_text_changes(editor, spec):
    found = editor.diagnostics(spec, MISSPELT.format("tickets.csv", "qestion") + "\nmodel m {\n  id: ")
    assert found[0].message == "there is no column or name `qestion`\nhelp: did you mean `question`?"
    assert found[0].range == types.Range(types.Position(1, 35), types.Position(1, 42))
    assert found[0].severity == types.DiagnosticSeverity.Error
    assert "never closed" in found[1].message
    assert editor.diagnostics(spec, MISSPELT.format("tickets.csv", "question")) == []


def test_positions_count_utf16_and_only_real_line_ends(editor, spec):
    assert editor.capabilities.position_encoding == "utf-16"
    (found,) = editor.diagnostics(spec, '\ufeff# a\u2028b\x0c\r\nlet é = "😀語" + 𝒳y')
    assert found.range == types.Range(types.Position(1, 16), types.Position(1, 19))


def test_positions_in_utf8_for_an_editor_that_prefers_it(new_editor, spec):
    editor = new_editor(encodings=["utf-8", "utf-16"])
    (found,) = editor.diagnostics(spec, 'let é = "😀語" + 𝒳y')
    assert found.range == types.Range(types.Position(0, 21), types.Position(0, 26))
    assert "lower(text)" in editor.hover(spec, 'let é = "😀語😀語😀語" + ‸lower("A")')


def test_an_edit_just_before_the_end_is_not_checked_after_it(new_editor, spec):
    editor = new_editor()
    editor.type(spec, "let x = y")
    assert editor.shut_down(linger=0.5) == {}


def test_an_unsaved_library_counts_until_it_is_closed(editor, spec):
    library = spec.with_name("team.eval")
    assert editor.diagnostics(spec, 'use "./team.eval" as team\nmodel m extends team.shared {}') == []
    editor.type(library, 'model shard { id: "x" }')
    assert "has no model `shared`" in editor.until(spec, lambda it: it.diagnostics)[0].message
    editor.close(library.as_uri())
    editor.until(spec, lambda it: not it.diagnostics)


def test_a_mistake_in_another_file_is_shown_there(editor, project, spec):
    prompt = project.write("my prompt é.md", "Hello\n{{ nobody }}")
    editor.type(spec, 'prompt p(a) { user: file("my prompt é.md") }')
    assert editor.until(prompt, lambda it: it.diagnostics)[0].range.start == types.Position(1, 3)
    editor.close(spec.as_uri())
    editor.until(prompt, lambda it: not it.diagnostics)


@pytest.mark.parametrize("rows", [3, 3000], ids=["small", "large"])
@pytest.mark.parametrize("suffix", ["csv", "json", "yaml", "xlsx"])
def test_columns_are_checked_in_each_format(editor, project, spec, suffix, rows):
    records, path = [{"question": f"Why {n * 7919**3}?"} for n in range(rows)], spec.with_name(f"data.{suffix}")
    if suffix == "xlsx":
        book = openpyxl.Workbook()
        for cells in [["question"], *(list(it.values()) for it in records)]:
            book.active.append(cells)
        book.save(path)
    else:
        csv = "\n".join(["question", *(it["question"] for it in records)])
        path.write_text(csv if suffix == "csv" else json.dumps(records))
    editor.type(spec, MISSPELT.format(path.name, "qestion"))
    assert "did you mean `question`?" in editor.until(spec, lambda it: it.diagnostics)[0].message


def test_a_large_file_is_read_once_and_again_when_it_changes(editor, project, spec):
    project.write("data.json", json.dumps([{"question": "Why?"}] * 5000))
    editor.type(spec, MISSPELT.format("data.json", "q"))
    editor.until(spec, lambda it: it.diagnostics)
    # While a file is being read every name passes for a column, so a mistake found at once shows that it was kept.
    for name in ("qu", "que", "answer"):
        assert f"`{name}`" in editor.diagnostics(spec, MISSPELT.format("data.json", name))[0].message
    project.write("data.json", json.dumps([{"answer": "So."}] * 5000))
    editor.type(spec, MISSPELT.format("data.json", "answr"))
    editor.until(spec, lambda it: "did you mean `answer`?" in "".join(messages(it.diagnostics)))


def test_saving_looks_again_for_the_rows_that_the_spec_now_means(editor, project, spec):
    project.write("data.json", json.dumps({"old": [{"question": "Why?"}] * 5000, "new": [{"answer": "So."}]}))
    editor.type(spec, MISSPELT.format("data.json", "question + nothing"))
    editor.until(spec, lambda it: it.diagnostics)
    assert "`answer`" in editor.diagnostics(spec, MISSPELT.format("data.json", "answer + answr"))[0].message
    editor.save(spec)
    editor.until(spec, lambda it: "did you mean `answer`?" in "".join(messages(it.diagnostics)))


def test_a_large_broken_file_is_reported(editor, project, spec):
    project.write("data.json", json.dumps([{"question": "Why?"}] * 5000)[:-5])
    editor.type(spec, MISSPELT.format("data.json", "question"))
    (found,) = editor.until(spec, lambda it: it.diagnostics)
    assert "data.json:1: " in found.message


def test_no_value_of_the_environment_is_shown(editor, project, spec):
    project.write(".env", "HIDDEN=swordfish\nKEY=sk-swordfish\nDATA=tickets.csv\nHEAT=0.5\n")
    text = """
        let word = upper(env("HIDDEN"))
        model m { id: "x", api_key: secret("KEY"), temperature: number(env("HEAT")), backend: word, seed: env("KEY") }
        dataset absent { from: env("HIDDEN") + ".csv" }
        dataset d { from: env("DATA") }
        rubric r(a, b: env("KEY")) { scale: yes_no, criteria: "Say {{ word }} {{ b }} " + env("HIDDEN") }
        eval one { dataset: absent, score s = 1 }
        eval two { dataset: d, judge: m, score s = ‸r(qestion) }
    """
    found = editor.diagnostics(spec, text)
    assert [it.range.start.line for it in found] == [1, 1, 2, 6]
    assert "`$HIDDEN.csv`" in found[2].message
    assert "did you mean `question`?" in found[3].message
    hover, offered = editor.hover(spec, text), editor.completion(spec, text)
    assert "Say $HIDDEN $KEY $HIDDEN" in hover
    assert "question" in offered
    assert "swordfish" not in repr([found, hover, offered]).lower()


def test_a_broken_env_file_is_reported_beside_the_rest(editor, project, spec):
    project.write(".env", 'KEY="swordfish\n')
    first, second = messages(editor.diagnostics(spec, "let a = b"))
    assert ".env:1" in first
    assert "`b`" in second


def test_it_runs_no_user_code_and_calls_no_model(new_editor, project, spec, provider):
    trap = f"open({str(project.folder / 'ran')!r}, 'w')\ndef answer(question, k=4): ...\n"
    for name in ("app.py", "pickle.py", "json.py"):
        project.write(name, trap)
    project.write("large.csv", "question\n" + "Why?\n" * 10_000)
    text = f"""
        model m {{ id: "x", backend: "direct", base_url: "{provider.url}" }}
        dataset made {{ python: "app.py:answer" }}
        dataset large {{ from: "large.csv" }}
        function f {{ python: "app.py:answer" }}
        target t {{ model: m, user: "Hello" }}
        eval one {{ dataset: made, targets: [t], score s = ‸f(output) }}
        eval two {{ dataset: large, score s = len(qestion) }}
    """
    editor = new_editor()
    assert "function f(question, k: 4)" in editor.hover(spec, text)
    editor.until(spec, lambda it: it.diagnostics)
    assert not (project.folder / "ran").exists()
    assert not provider.requests


def test_without_pygls_it_says_what_to_install(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    ran = project.cli("lsp")
    assert ran.code == 2
    assert "needs the `lsp` extra" in ran.err


def test_a_library_is_followed_once_it_is_here_and_never_fetched(editor, project, spec):
    project.write("remote/tone.eval", '# Tone\n\nrubric warm(answer) { scale: yes_no, criteria: "Is it warm?" }')
    git = ["git", "-C", project.folder / "remote", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in ("init -q", "add .", "commit -q -m first", "tag v1"):
        subprocess.run([*git, *step.split()], check=True)
    assert project.cli("lib", "add", "acme", (project.folder / "remote").as_uri(), "--tag", "v1").code == 0
    text = 'use "acme/tone" as tone\nrubric mine extends tone.wa‸rm {}'
    assert editor.diagnostics(spec, text) == []
    found = editor.definition(spec, text)
    assert (found.uri.rpartition("/")[2], found.range.start) == ("tone.eval", types.Position(2, 7))
    shutil.rmtree(project.folder / ".evaldsl")
    assert "has not been fetched yet" in editor.diagnostics(spec, text)[0].message
    assert not (project.folder / ".evaldsl").exists()


def test_the_standard_library_is_followed(editor, spec):
    text = 'use "std/rag" as rag\nrubric mine extends rag.ground‸edness {}'
    assert editor.definition(spec, text).uri.endswith("/std/rag.eval")
    assert "rubric rag.groundedness(" in editor.hover(spec, text)
