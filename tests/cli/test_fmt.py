import os
import stat
import subprocess
from pathlib import Path

import pytest
import yaml

UNTIDY = 'model  bot {id:"é"\n}\n'
TIDY = 'model bot {\n  id: "é"\n}\n'


def test_formats_a_folder_and_leaves_tidy_files_alone(project):
    untidy, tidy = project.write("a/one.eval", UNTIDY), project.write("two.eval", TIDY)
    log = project.write("log.eval", b"PK\x03\x04 another tool's")
    inode = tidy.stat().st_ino
    ran = project.cli("fmt")
    assert (ran.code, ran.out, ran.err) == (0, f"Formatted {Path('a/one.eval')}\n", "Read 2 files: 1 formatted.\n")
    assert untidy.read_bytes() == TIDY.encode()
    assert tidy.stat().st_ino == inode
    assert log.read_bytes() == b"PK\x03\x04 another tool's"
    assert list(untidy.parent.iterdir()) == [untidy]


def test_check_names_the_file_and_writes_nothing(project):
    spec = project.write("spec.eval", UNTIDY)
    ran = project.cli("fmt", "--check", "spec.eval")
    assert (ran.code, ran.out) == (1, "Would format spec.eval\n")
    assert spec.read_bytes() == UNTIDY.encode()
    project.write("spec.eval", TIDY)
    assert project.cli("fmt", "--check", "spec.eval").code == 0


def test_the_diff_is_a_patch(project):
    spec = project.write("spec.eval", UNTIDY.rstrip())
    ran = project.cli("fmt", "--diff")
    assert ran.code == 1
    assert spec.read_bytes() == UNTIDY.rstrip().encode()
    subprocess.run(["git", "apply", "-p0"], input=ran.out.encode(), cwd=project.folder, check=True)
    assert spec.read_bytes() == TIDY.encode()


def test_the_diff_cannot_style_the_terminal(project):
    project.write("spec.eval", 'let a="\x1b]0;title"')
    assert '+let a = "\\x1b]0;title"' in project.cli("fmt", "--diff").out


def test_standard_input(project):
    for text in (UNTIDY, TIDY):
        ran = project.cli("fmt", "-", input=text)
        assert (ran.code, ran.out, ran.err) == (0, TIDY, "")
    assert project.cli("fmt", "--check", "-", input=UNTIDY).code == 1
    broken = project.cli("fmt", "-", input="model {")
    assert (broken.code, broken.out) == (2, "")
    assert "<stdin>:1:7: error" in broken.err
    assert "cannot be combined with other paths" in project.cli("fmt", "-", "spec.eval").err


def test_a_file_that_does_not_parse_is_untouched_and_stops_no_other(project):
    broken, other = project.write("a.eval", "model  bot { id = 1 }"), project.write("b.eval", UNTIDY)
    ran = project.cli("fmt", "a.eval", "absent.eval", "b.eval")
    assert ran.code == 2
    assert "a.eval:1:17: error: a field takes `:`, not `=`" in ran.err
    assert "there is no file `absent.eval`" in ran.err
    assert "Read 3 files: 1 formatted, 2 left with errors." in ran.err
    assert broken.read_text() == "model  bot { id = 1 }"
    assert other.read_bytes() == TIDY.encode()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be"), ("\ufeff", "utf-32-le")],
)
def test_the_encoding_the_mark_and_the_line_ends_are_kept(project, mark, encoding, line_end):
    untidy, tidy = ((mark + text.replace("\n", line_end)).encode(encoding) for text in (UNTIDY, TIDY))
    spec = project.write("spec.eval", untidy)
    assert project.cli("fmt").code == 0
    assert spec.read_bytes() == tidy
    assert project.cli("fmt", "--check").code == 0


def test_the_mode_and_links_are_kept(project):
    real, linked = project.write("real.txt", UNTIDY), project.write("linked.eval", UNTIDY)
    real.chmod(0o750)
    (project.folder / "soft.eval").symlink_to(real)
    (project.folder / "hard.txt").hardlink_to(linked)
    assert project.cli("fmt").code == 0
    assert (project.folder / "soft.eval").is_symlink()
    assert stat.S_IMODE(real.stat().st_mode) == 0o750
    assert real.read_bytes() == (project.folder / "hard.txt").read_bytes() == TIDY.encode()
    assert not list(project.folder.glob(".*"))


def test_a_read_only_file_is_left(project):
    spec = project.write("spec.eval", UNTIDY)
    spec.chmod(0o444)
    ran = project.cli("fmt")
    assert (ran.code, spec.read_bytes()) == (2, UNTIDY.encode())
    assert "read-only" in ran.err


def test_a_write_that_fails_loses_nothing(project):
    resource = pytest.importorskip("resource")
    spec = project.write("spec.eval", UNTIDY * 100)
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    project.process("fmt", "--check")  # the parser's tables are written while there is room
    ran = project.process("fmt", env=env, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    assert ran.code == 2
    assert "spec.eval cannot be written" in ran.err
    assert spec.read_bytes() == UNTIDY.encode() * 100
    assert list(project.folder.iterdir()) == [spec]


def test_the_pre_commit_hooks_run_real_commands(project):
    hooks = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    project.write("spec.eval", "let a = 1\n")
    assert [hook["id"] for hook in hooks] == ["check", "fmt"]
    for hook in hooks:
        assert project.cli(*hook["entry"].split()[1:], "spec.eval").code == 0
