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


def change_after(project, target, before, after, dataset="key: id"):
    """The exit code, and the pairs that there are, that rose and that fell."""
    project.write("app.py", "def answer(question):\n    return question")
    spec = f"""
        dataset d {{ from: "d.jsonl", {dataset} }}
        target bot {{ {target} }}
        eval e {{ dataset: d, targets: [bot]
          score right = output == gold
          {GATE}
        }}
    """
    project.write("d.jsonl", jsonl(before))
    project.run(spec, "--baseline", "--out", "main.jsonl")
    project.write("d.jsonl", jsonl(after))
    ran = project.run(None, "--against", "main.jsonl")
    return ran.code, *(ran.metrics()["right"]["change"][part] for part in ("n", "rose", "fell"))


@pytest.mark.parametrize("target", ['python: "app.py:answer"', "output: question"])
@pytest.mark.parametrize("new_id", [lambda id: id + 100, lambda id: 19 - id], ids=["new keys", "other order"])
def test_renumbered_rows_are_paired(project, target, new_id):
    rows = [{"id": number, "question": f"q{number}", "gold": f"q{number}"} for number in range(20)]
    assert change_after(project, target, rows, [row | {"id": new_id(row["id"])} for row in rows]) == (0, 20, 0, 0)


def test_renumbered_rows_that_ask_the_same_are_paired(project):
    rows = [{"id": number, "question": f"q{number % 2}", "gold": f"q{number % 3}"} for number in range(30)]
    renumbered = [row | {"id": (row["id"] + 5) % 31} for row in rows]
    assert change_after(project, 'python: "app.py:answer"', rows, renumbered) == (0, 30, 0, 0)


def test_a_column_that_agrees_by_chance_does_not_override_the_key(project):
    before = [{"id": number, "said": number % 2, "gold": 1, "ms": number} for number in range(40)]
    after = [row | {"ms": row["ms"] + 31} for row in before]
    assert change_after(project, "output: said", before, after) == (0, 40, 0, 0)


@pytest.mark.parametrize("target", ['python: "app.py:answer", args: { question: [gold, size][0] }', "output: gold"])
def test_rows_without_a_key_are_paired_after_a_spreadsheet_rewrites_their_numbers(project, target):
    before = [{"gold": f"q{number}", "size": "10.0", "name": number} for number in range(30)]
    assert change_after(project, target, before, [row | {"size": "10"} for row in before], "") == (0, 30, 0, 0)
