"""Cells that are more than their text: lists, and a workbook's numbers."""

import json

import numpy as np
import pandas as pd
import pytest

from evaldsl.data.lists import read_list
from tests.data.test_workbook import workbook

LISTS = [
    [],
    ["it's", 'a "b" c', "x' 'y", "a\nb\\", "é"],
    [f"document number {n}" for n in range(30)],
    [1, -20, 3],
    [0.5, -1.0, 1e-9],
    [True, False],
    [[1, 2], [3, 4]],
    [{"role": "user", "content": "Hi there"}, {"role": "assistant", "content": None}],
]


@pytest.mark.parametrize("items", LISTS, ids=range(len(LISTS)))
@pytest.mark.parametrize("form", [json.dumps, list, np.array, lambda items: list(np.array(items))])
def test_a_list_is_read_as_pandas_writes_it(files, items, form):
    (row,) = files.values(pd.DataFrame({"a": [form(items)], "b": [1]}).to_csv(index=False))
    assert row["a"].parsed == items


@pytest.mark.parametrize(
    "text",
    [
        "[citation needed]",
        "[1 2 ... 9]",
        "[1] and [2]",
        "[1], [2]",
        "[1 - 2]",
        "[exit(1)]",
        "['a]",
        "[" * 999 + "]" * 999,
    ],
    ids=range(8),
)
def test_other_text_is_no_list(text):
    assert read_list(text) is None


def test_a_column_holds_lists_if_most_of_its_cells_do(files):
    table = files.table("a,b,c\n[1],[1],\n[2],x,\ny,z,\n" + ",z,\n" * 2000 + ",,[3]\n", wanted="abc")
    assert table.list_columns == {"a", "c"}


def lets(project, file, *expressions):
    steps = "\n".join(f"let v{at} = {it}" for at, it in enumerate(expressions))
    ran = project.run(f'dataset d {{ from: "{file}" }}\neval e {{ dataset: d\n{steps}\nscore s = 1 }}')
    assert ran.code == 0, ran.said
    return [list(row["lets"].values()) for row in project.rows()]


def test_a_list_cell_is_a_list_wherever_one_can_stand(project):
    project.write("t.csv", 'ids,same,nums,nothing\n[\'d12\' \'d7\'],"[""d12"",""d7""]",[1 3],[]\n')
    expected = {
        '"d1" in ids': False,
        '"d7" in ids': True,
        'contains(ids, "d1")': False,
        'contains_any(ids, ["d1"])': False,
        'contains_any("see d7", ids)': True,
        'index(ids, "d7")': 1,
        "len(ids)": 2,
        "ids[1]": "d7",
        "ids[:1]": ["d12"],
        "[upper(id) for id in ids]": ["D12", "D7"],
        'ids + ["x"] + same': ["d12", "d7", "x", "d12", "d7"],
        "ids == same": True,
        'ids == ["d12", "d7"]': True,
        "json(ids)": ["d12", "d7"],
        "mean(nums)": 2,
        'called(["d7", "d12"], ids)': True,
        "1 if nothing else 0": 0,
        "not nothing": True,
        'nothing or "x"': "x",
        '"d1" in text(ids)': True,
        '"Ids: " + ids': "Ids: ['d12' 'd7']",
    }
    assert dict(zip(expected, lets(project, "t.csv", *expected)[0], strict=True)) == expected


def test_a_cell_without_a_list_among_lists_is_unscored(project):
    project.write("t.csv", "ids\n['d1']\n['d2']\n['d1' 'd\n")
    results = lets(project, "t.csv", '"d1" in ids', "len(ids)", "[id for id in ids]")[2]
    reasons = project.rows()[2]["unscored_lets"].values()
    assert results == [None] * 3
    assert ["is not a list, though" in reason for reason in reasons] == [True] * 3
    assert lets(project, "t.csv", "1 if ids else 0")[2] == [1]


def test_list_cells_in_a_prompt(project, provider):
    history, tools = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}], [{"name": "find"}]
    cells = {"ids": [["a", "b"]], "nothing": [[]], "past": [history], "offered": [tools], "asks": [["One", "Two"]]}
    project.write("t.csv", pd.DataFrame(cells).to_csv(index=False))
    template = (
        "{{ ids }} {% for i in ids %}<{{ i }}>{% endfor %} {{ ids | join('+') }} {{ ids | length }} {{ ids[1:] }}"
    )
    ran = project.run(f"""
        model m {{ id: "openai/m", base_url: "{provider.url}", api_key: env("HOME") }}
        dataset d {{ from: "t.csv" }}
        target t {{
          model: m, history: past, tools: offered, turns: asks
          system: "{template}{{% if ids and nothing %}}!{{% endif %}}"
        }}
        eval e {{ dataset: d, targets: [t], score s = 1 }}
    """)
    assert ran.code == 0, ran.said
    body = provider.requests[-1].body
    said = [message["content"] for message in body["messages"]]
    assert said[:4] + said[-1:] == ["""['a', 'b'] <a><b> a+b 2 ["b"]""", "Hi", "Yes?", "One", "Two"]
    assert body["tools"][0]["function"]["name"] == "find"


def sheet(rows, code):
    def set_formats(book):
        for cells in book["data"].iter_rows(min_row=2):
            for cell in cells:
                cell.number_format = code

    return workbook(set_formats, data=rows)


@pytest.mark.parametrize(("code", "shown"), [("0", "0"), ("0%", "46%"), ('"$"0.0', "$0.5"), ("0E+00", "5E-01")])
def test_a_workbooks_number_counts_at_its_true_value(project, code, shown):
    project.write("t.xlsx", sheet([["a", "b", "one"], [0.456, 0.455, 1]], code))
    expressions = "a * 1", "number(trim(a))", "a == b", 'a == "0.456"', "a > 0.4", "1 if a else 0", "one * 1", "text(a)"
    assert lets(project, "t.xlsx", *expressions) == [[0.456, 0.456, False, True, True, 1, 1, shown]]


SCORED = """
    dataset d { from: "t.xlsx", key: id }
    target t { output: { ids: found, rating: rating, other: other } }
    eval plain { dataset: d, score hit = "d1" in found, score value = rating * 1 }
    eval recorded { dataset: d, targets: [t], score hit = "d1" in output.ids, score value = output.rating * 1 }
"""
ROWS = [["id", "found", "other", "rating"], ["a", "['d12']", 0.1, 0.4], ["b", "['d1']", 0.1, 0.2]]


def scores(project):
    return [[score["value"] for score in row["scores"].values()] for row in project.rows()]


def test_stored_rows_score_as_fresh_ones_do(project):
    project.write("t.xlsx", sheet(ROWS, "0"))
    first = project.run(SCORED).json["run"]
    assert scores(project) == [[False, 0.4], [True, 0.2]] * 2
    project.write("t.xlsx", sheet([[0.3 if cell == 0.4 else cell for cell in row] for row in ROWS], "0"))
    project.run(None, "--outputs-from", first)
    assert scores(project)[2:] == [[False, 0.4], [True, 0.2]]
    project.run(SCORED.replace("* 1", "* 2"), "--against", first)
    assert [row["against"]["scores"]["value"]["value"] for row in project.rows()] == [0.8, 0.4] * 2


def test_rows_stored_without_true_values_take_todays(project):
    project.write("t.xlsx", sheet(ROWS, "0"))
    project.run(SCORED)
    rows = [{name: it for name, it in row.items() if name != "numbers"} for row in project.rows()]
    rows[0]["about"]["rules"] = 2
    project.write("old.jsonl", "\n".join(map(json.dumps, rows)))
    project.run(None, "--outputs-from", "old.jsonl")
    assert scores(project) == [[False, 0.4], [True, 0.2]] * 2
