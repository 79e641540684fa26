"""`released/` holds a spec, with its store and its row file in version 1 of their formats. Never remake them."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from evaldsl.store.database import MIGRATIONS
from tests.support.calls import echo, write_batch_spec
from tests.support.project import obey_permissions

RELEASED = Path(__file__).with_name("released")


@pytest.fixture(autouse=True)
def released(project):
    shutil.copytree(RELEASED, project.folder, dirs_exist_ok=True)
    (project.folder / "rows.jsonl").rename(project.folder / "released.jsonl")
    (project.folder / ".evaldsl").mkdir()
    with closing(sqlite3.connect(project.folder / ".evaldsl" / "store.sqlite")) as store:
        store.executescript((RELEASED / "store.sql").read_text(encoding="utf-8"))


def without_summary(rows):
    return [{name: value for name, value in row.items() if name != "about"} for row in rows]


def includes(new, old):
    """Whether a JSON value has all that an older one has. A record may have gained keys."""
    if isinstance(old, dict):
        return all(key in new and includes(new[key], part) for key, part in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(includes, new, old))
    return new == old


def test_its_cache_answers_every_call_with_the_same_results(project):
    ran = project.run(None, "--offline")
    assert (ran.code, ran.json["usage"]["cached"]) == (0, 14)
    expected = without_summary(project.rows("released.jsonl"))
    for row in expected:
        row["calls"].sort(key=lambda call: ["plain", *"abcd"].index(call["step"]))
    assert includes(project.rows(), expected)


@pytest.mark.parametrize("version", [1, 2])
def test_a_store_from_before_batches_takes_them_and_keeps_its_cache(project, provider, version):
    with closing(sqlite3.connect(project.folder / ".evaldsl" / "store.sqlite")) as store:
        statements = [it for migration in MIGRATIONS[1:version] for it in migration]
        store.executescript(";".join([*statements, f"PRAGMA user_version = {version}"]))
    assert project.run(None, "--offline").json["usage"]["cached"] == 14
    provider.answer = echo
    write_batch_spec(project, provider)
    assert (project.run(None, "--batch").code, provider.batches.sizes) == (0, [3])


def test_its_run_opens_whole(project):
    assert project.cli("report", "released", "--out", "rows.jsonl").code == 0
    assert without_summary(project.rows()) == without_summary(project.rows("released.jsonl"))
    assert includes(project.rows()[0]["about"], project.rows("released.jsonl")[0]["about"])


@pytest.mark.parametrize("earlier", ["released", "released.jsonl"])
def test_its_rows_and_rubrics_pair_with_a_new_runs(project, earlier):
    metrics = project.run(None, "--offline", "--against", earlier).metrics()
    assert {name: it["change"]["value"] for name, it in metrics.items()} == dict.fromkeys("abcd", 0)


def test_a_read_only_copy_opens_whole_and_is_left_as_it_is(project):
    store = project.folder / ".evaldsl" / "store.sqlite"
    before = store.read_bytes()
    store.chmod(0o444)
    store.parent.chmod(0o555)
    assert project.process("report", "released", "--out", "rows.jsonl", preexec_fn=obey_permissions).code == 0
    assert without_summary(project.rows()) == without_summary(project.rows("released.jsonl"))
    assert store.read_bytes() == before


def test_its_row_file_opens_whole(project):
    assert project.cli("report", "released.jsonl", "--out", "rows.jsonl").code == 0
    assert without_summary(project.rows()) == without_summary(project.rows("released.jsonl"))


def test_a_figure_that_it_gated_cannot_be_removed(project):
    rows = project.rows("released.jsonl")
    checked = {"text": "d >= 0.5", "target": "plain", "passed": True, "reason": None, "applies": True}
    rows[0]["about"]["evals"]["support"]["requirements"] = [checked]
    project.write("gated.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    lines = (project.folder / "spec.eval").read_text(encoding="utf-8").splitlines()
    spec = "\n".join(line for line in lines if "score d " not in line)
    assert project.run(spec, "--offline", "--against", "gated.jsonl").notices("blocker") == {"figure-removed"}
