"""A file that is not UTF-8 is refused, with its line and the fix, wherever it is read."""

import pytest

import evaldsl
from evaldsl.core.errors import EvaldslError

PAID = "Déjà payé"
FILES = {
    "data.csv": "q,n\n{},1\n",
    "note.md": "Note\n{}\n",
    "spec.eval": 'dataset d {{ from: "data.csv" }}\n# {}\n'
    'eval e {{\n  dataset: d\n  score s = contains(file("note.md"), q)\n}}\n',
}


def write(project, legacy=None):
    for name, text in FILES.items():
        project.write(name, text.format(PAID).encode("cp1252" if name == legacy else "utf-8"))


@pytest.mark.parametrize("command", ["check", "plan", "run"])
@pytest.mark.parametrize("legacy", FILES)
def test_a_command_names_the_line_and_the_fix_once(project, legacy, command):
    write(project, legacy)
    ran = project.cli(command, "spec.eval")
    is_dataset = legacy == "data.csv"
    place = "data.csv:2: the line" if is_dataset else f"line 2 of `{legacy}`"
    assert ran.code == 2
    assert ran.said.count(f"{place} is not valid UTF-8") == 1
    assert "save the file as UTF-8" in ran.said
    assert ('`encoding: "cp1252"`' in ran.said) == is_dataset


@pytest.mark.parametrize("legacy", FILES)
def test_the_python_api_raises_the_error(project, legacy):
    write(project, legacy)
    with pytest.raises(EvaldslError, match="is not valid UTF-8"):
        evaldsl.load(project.folder / "spec.eval")


def test_the_field_that_the_error_suggests_reads_the_text(project):
    write(project, "data.csv")
    project.write("spec.eval", FILES["spec.eval"].format("").replace('.csv"', '.csv", encoding: "cp1252"'))
    assert project.cli("check").said == "Checked 1 file: no errors."
    assert project.run().metrics()["s"]["value"] == 1
    assert project.rows()[0]["row"]["q"] == PAID


@pytest.mark.parametrize("command", ["check", "fmt"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_a_spec_in_a_folder_is_neither_skipped_nor_changed(project, encoding, command):
    data = f"let  a = 1 # {PAID}".encode(encoding)
    spec = project.write("spec.eval", data)
    ran = project.cli(command)
    assert (ran.code, spec.read_bytes()) == (2, data)
    assert "line 1 of `spec.eval`" in ran.said


def test_the_error_about_a_dotenv_file_does_not_show_its_line(project):
    write(project)
    project.write(".env", "A=1\nPASSWORD=hunter2é\n".encode("cp1252"))
    ran = project.cli("run", "spec.eval")
    assert ran.code == 2
    assert "line 2 of `.env` is not valid UTF-8" in ran.err
    assert "hunter2" not in ran.said


def test_an_import_names_the_line_of_a_table(project):
    project.write("promptfooconfig.yaml", "prompts: ['{{q}}']\nproviders: [echo]\ntests: file://tests.csv\n")
    project.write("tests.csv", f"q\n{PAID}\n".encode("cp1252"))
    ran = project.cli("import", "promptfooconfig.yaml", "--out", "imported")
    assert ran.code != 0
    assert "line 2 of `tests.csv` is not valid UTF-8" in ran.said


def test_a_damaged_row_file_names_the_line(project):
    write(project)
    project.run()
    line = (project.folder / "rows.jsonl").read_bytes()
    project.write("rows.jsonl", b"\xef\xbb\xbf" + line + line.replace(b"pay", b"p\xffy"))
    ran = project.cli("show", "rows.jsonl")
    assert ran.code == 2
    assert "line 2 of `rows.jsonl` is not valid UTF-8" in ran.err
