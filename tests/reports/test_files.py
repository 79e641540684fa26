import json

import pytest

from evaldsl.core.errors import EvaldslError
from evaldsl.reports.files import WRITERS, write_text
from tests.support.reports import write_hostile, write_pair


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    def pieces():
        yield "half"
        raise KeyboardInterrupt

    path = tmp_path / "out.md"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_text(path, pieces())
    assert [(it.name, it.read_text()) for it in tmp_path.iterdir()] == [("out.md", "old")]


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    real, link = tmp_path / "real.md", tmp_path / "link.md"
    real.touch(0o600)
    link.symlink_to(real)
    write_text(link, ["new"])
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_a_folder_in_the_way_is_a_clear_error(tmp_path):
    (tmp_path / "out.md").mkdir()
    with pytest.raises(EvaldslError, match="cannot be written"):
        write_text(tmp_path / "out.md", ["text"])
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(("name", "said"), [("absent/out.html", "cannot be written"), ("out.pdf", "`.html`")])
def test_an_unwritable_path_is_found_before_any_call(project, provider, name, said):
    write_hostile(project, provider)
    ran = project.run(None, "--out", name)
    assert (ran.code, provider.requests) == (2, [])
    assert said in ran.said


def test_report_writes_what_run_wrote(project):
    write_pair(project)
    project.run(None, *(word for suffix in WRITERS for word in ("--out", f"run{suffix}")))
    ran = project.cli("report", *(word for suffix in WRITERS for word in ("--out", f"report{suffix}")))
    assert ran.code == 0  # whatever the run's own was
    for suffix in WRITERS:
        assert (project.folder / f"report{suffix}").read_bytes() == (project.folder / f"run{suffix}").read_bytes()


def test_report_takes_a_name_another_store_and_a_row_file(project):
    write_pair(project)
    first = project.run(None, "--name", "first", "--store", "elsewhere").json["run"]
    for arguments in (["rows.jsonl"], ["first", "--store", "elsewhere"]):
        project.cli("report", *arguments, "--out", "out.json")
        assert json.loads((project.folder / "out.json").read_text())["run"] == first
        (project.folder / "out.json").unlink()


def test_report_measures_from_a_file_that_it_then_replaces(project):
    write_pair(project)
    before = project.run(None, "--set", "second=a").json["run"]
    project.cli("run", "spec.eval")
    project.cli("report", "--against", "rows.jsonl", "--out", "rows.jsonl", "--out", "out.html", "--out", "out.json")
    summary = json.loads((project.folder / "out.json").read_text())
    assert summary["against"] == before
    assert summary["evals"]["parcels"]["targets"]["new"]["metrics"]["right"]["change"]["fell"] == 10
    assert (project.folder / "out.html").read_text(encoding="utf-8").count('"move":-1') == 10


def test_report_without_runs_says_what_to_do(project):
    ran = project.cli("report", "--out", "out.html")
    assert (ran.code, list(project.folder.iterdir())) == (2, [])
    assert "there are no runs" in ran.said
