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
