"""A row whose key has changed is still compared, if it asks the same."""

import pytest

from tests.support.reports import jsonl

GATE = "require no_regression()"


def write_documents(project, folder, numbers, target='python: "app.py:answer"', hard=()):
    project.write("app.py", f"def answer(text):\n    return not any(f'item {{n}}.' in text for n in {hard})")
    for number in numbers:
        project.write(f"{folder}/{number}.md", f"# Use\n\nAbout item {number}.\n\n# Terms\n\nThe same everywhere.")
    project.write(
        "spec.eval",
        f"""
        dataset d {{ files: "{folder}/*.md", split: "headings" }}
        target bot {{ {target} }}
        eval e {{ dataset: d, targets: [bot]
          score right = output == true
          {GATE}
        }}
        """,
    )


def store_baseline(project):
    assert project.run(None, "--baseline", "--out", "main.jsonl").code == 0


def against(project):
    """The exit code, the number of pairs, and whether rows count as removed."""
    ran = project.run(None, "--against", "main.jsonl")
    change = ran.metrics()["right"]["change"]
    is_removed = any(notice["code"] == "rows-removed" for notice in ran.json["notices"])
    return ran.code, change["n"] if change else 0, is_removed


@pytest.mark.parametrize(("hard", "code"), [((), 0), (tuple(range(15)), 1)])
def test_moved_documents_are_compared(project, hard, code):
    write_documents(project, "docs", range(20))
    store_baseline(project)
    write_documents(project, "manual", range(20), hard=hard)
    assert against(project) == (code, 40, False)


def test_documents_that_are_replaced_during_a_move_count_as_removed(project):
    write_documents(project, "docs", range(20))
    store_baseline(project)
    write_documents(project, "manual", range(15, 35))
    assert against(project) == (3, 25, True)


@pytest.mark.parametrize("parameters", ["text, path", "text, **cells"])
def test_a_target_that_gets_the_path_is_asked_something_else(project, parameters):
    project.write("other.py", f"def answer({parameters}):\n    return True")
    write_documents(project, "docs", range(20), 'python: "other.py:answer"')
    store_baseline(project)
    write_documents(project, "manual", range(20), 'python: "other.py:answer"')
    assert against(project) == (3, 0, True)


@pytest.mark.parametrize(("target", "pairs"), [('python: "app.py:answer"', 20), ("output: question", 0)])
def test_renumbered_rows_are_paired_only_where_their_input_is_known(project, target, pairs):
    project.write("app.py", "def answer(question):\n    return question")
    project.write(
        "spec.eval",
        f"""
        dataset d {{ from: "d.jsonl", key: id }}
        target bot {{ {target} }}
        eval e {{ dataset: d, targets: [bot]
          score right = output == gold
          {GATE}
        }}
        """,
    )
    rows = [{"id": number, "question": f"q{number}", "gold": f"q{number}"} for number in range(20)]
    project.write("d.jsonl", jsonl(rows))
    store_baseline(project)
    project.write("d.jsonl", jsonl([row | {"id": row["id"] + 100} for row in rows]))
    assert against(project)[1] == pairs


@pytest.mark.parametrize(
    ("moved", "required", "code"),
    [(range(20), "eu", 3), (range(20, 23), "west", 0), (range(0), "eu", 1)],
)
def test_failing_rows_cannot_leave_a_required_slice_unnoticed(project, moved, required, code):
    def run(rows, area, *flags):
        project.write("areas.jsonl", jsonl(rows))
        spec = f"""
            dataset d {{ from: "areas.jsonl", key: id }}
            target bot {{ output: said }}
            eval e {{ dataset: d, targets: [bot], metric m = mean(output == "ok") by area, require m["{area}"] >= 0.9 }}
        """
        return project.run(spec, *flags)

    run([{"id": n, "area": "eu", "said": "ok"} for n in range(50)], "eu")
    rows = [{"id": n, "area": "west" if n in moved else "eu", "said": "bad" if n < 20 else "ok"} for n in range(50)]
    ran = run(rows, required, "--against", "last")
    assert (ran.code, ran.notices("blocker")) == (code, {"rows-moved"} if code == 3 else set())
