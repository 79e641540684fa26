from evaldsl.reports.pairing import reference_of
from evaldsl.results.run import read_row_file
from tests.support.reports import write_pair


def test_only_the_very_run_that_it_was_made_against_is_its_reference(project):
    write_pair(project)
    before = project.run(None, "--out", "main.jsonl").json["run"]
    project.run(None, "--against", "last")
    run, folder = read_row_file(project.folder / "rows.jsonl"), project.folder
    assert reference_of(run, folder / ".evaldsl", "last").summary.run == before
    assert reference_of(run, folder / "empty", str(folder / "main.jsonl")).summary.run == before
    assert reference_of(run, folder / "empty", str(folder / "rows.jsonl")) is None
    assert reference_of(run, folder / "empty", str(folder / "gone.jsonl")) is None
