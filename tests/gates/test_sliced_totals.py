"""A slice of a total changes as the total would with that slice as its `where`."""

import pytest

from tests.support.reports import jsonl

SPEC = """
dataset d {{ from: "d.jsonl", key: id }}
target bot {{ {target} }}
eval e {{ dataset: d, targets: [bot], {settings}
  metric sliced = {total} by {status}
  metric errors = {total} where {status} == "error"
  lower_is_better: [sliced]
  require no_regression([sliced])
}}
"""
CALLED = {"target": 'python: "app.py:answer"', "status": "output"}
LOGGED = {"target": "output: id", "status": "status"}


def run(project, errors, *flags, total="count()", settings="", source=CALLED):
    statuses = ["error"] * errors + ["fine"] * (80 - errors)
    project.write("app.py", f"async def answer(id):\n    return {statuses}[id]")
    logged = statuses if source is LOGGED else [""] * 80
    project.write("d.jsonl", jsonl({"id": n, "size": n % 7, "status": status} for n, status in enumerate(logged)))
    return project.run(SPEC.format(total=total, settings=settings, **source), *flags)


@pytest.mark.parametrize(
    "form",
    [{}, {"total": "sum(size)"}, {"total": "2 * count(size > 1)"}, {"settings": "repeats: 2"}, {"source": LOGGED}],
    ids=["count", "sum", "formula", "repeats", "logged"],
)
@pytest.mark.parametrize(("before", "after"), [(10, 50), (0, 30), (30, 0)])
def test_rows_that_join_or_leave_a_slice_change_its_total(project, form, before, after):
    run(project, before, "--baseline", "--out", "main.jsonl", **form)
    ran = run(project, after, "--against", "main.jsonl", **form)
    sliced, errors = ran.metrics()["sliced"]["by"]["error"], ran.metrics()["errors"]
    assert sliced["value"] == errors["value"]
    for part in ("value", "low", "high"):
        assert sliced["change"][part] == pytest.approx(errors["change"][part])
    assert (sliced["change"]["direction"], ran.code) == ("higher" if after > before else "lower", 1)


def run_with_blanks(project, body, *flags):
    """Half the rows have a label, and a tenth of those are wrong."""
    rows = [{"id": n, "old": "a", "new": "a" if n % 20 else "b", "gold": None if n % 2 else "a"} for n in range(200)]
    project.write("d.jsonl", jsonl(row | {"group": "all"} for row in rows))
    spec = f"""
        dataset d {{ from: "d.jsonl", key: id }}
        target before {{ output: old }}
        target after {{ output: new }}
        eval e {{ dataset: d, targets: [before, after], {body} }}
    """
    return project.run(spec, *flags)


@pytest.mark.parametrize("test", ["m <= 0.08", "m.change <= 0.08", 'm["all"] <= 0.08'])
@pytest.mark.parametrize(
    ("formula", "blockers"),
    [
        ("count(output != gold) / count()", {"skipped-as-zero"}),
        ("1 * sum((output != gold) * id) / sum(id)", {"skipped-as-zero"}),
        ("count(fallback(output != gold, false)) / count()", set()),
        ("count(output == gold and id == 2) / count()", set()),
        ("1 - (count() - count(output != gold)) / count()", {"skipped-as-zero"}),
    ],
)
def test_a_limit_on_a_ratio_must_hold_without_its_skipped_rows(project, formula, blockers, test):
    ran = run_with_blanks(project, f"metric m = {formula} by group, require {test} for after")
    assert (ran.code, ran.notices("blocker")) == (3 if blockers else 0, blockers)


@pytest.mark.parametrize("test", ["wrong / every <= 0.08", "wrong <= 0.08 * every"])
def test_the_ratio_may_be_in_the_requirement(project, test):
    body = f"metric wrong = count(output != gold), metric every = count(), require {test} for after"
    assert run_with_blanks(project, body).notices("blocker") == {"skipped-as-zero"}


@pytest.mark.parametrize("formula", ['mean(output == "b")', 'count(output == "b") / count()'])
def test_a_rare_rate_that_is_unchanged_passes_however_it_is_written(project, formula):
    body = f"metric m = {formula}, lower_is_better: [m], require no_regression() for after"
    flags = "--target", "after", "--limit", 60
    run_with_blanks(project, body, "--baseline", *flags)
    assert run_with_blanks(project, body, "--against", "last", *flags).code == 0
