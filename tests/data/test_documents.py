import pytest

from evaldsl.core.values import to_json, to_text

ROWS = [{"q": "a", "n": 1}, {"q": "b", "n": 2}]
A, B = '{"q": "a", "n": 1}', '{"q": "b", "n": 2}'


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("t.json", f"[\n{A},\n\n{B}\n]", [2, 4]),
        ("t.json", f'{{"tags": ["x"], "errors": [], "rows": [\n{A},\n{B}]}}', [2, 3]),
        ("t.json", f'{{"authors": [{{"name": "x"}}], "result": {{"found": [{A},\n{B}]}}}}', [1, 2]),
        ("t.json", f"{A}\n{B}\n", [1, 2]),
        ("t.json", '{"q": ["a",\n"b"], "n": [1, 2]}', [1, 2]),
        ("t.json", '{"q": {"0": "a", "1": "b"}, "n": {"0": 1, "1": 2}}', [1, 1]),
        ("t.JSON", f"```json\n[{A},\n{B}]\n```".encode("utf-16"), [2, 3]),
        ("t.jsonl", f"\ufeff{A}\r\n\r\n\ufeff{B}", [1, 3]),
        ("t.jsonl", f"[{A},\n{B}]", [1, 2]),
        ("t.jsonl", f'{{\n "q": "a",\n "n": 1\n}}\n{B}', [1, 5]),
        ("t.log", f'{A}\n{{"N": 2, " Q": "b"}}', [1, 2]),
        ("t.yaml", "# rows\n- q: a\n  n: 1\n- {q: b, n: 2}\n", [2, 4]),
        ("t.yml", "name: x\ncases:\n  - &first {q: a, n: 1}\n  - {<<: *first, q: b, n: 2}\n", [3, 4]),
        ("t.yaml", "q: a\nn: 1\n---\nq: b\nn: 2\n---\n", [1, 4]),
    ],
)
def test_rows_are_found_with_their_lines(files, name, text, lines):
    rows = list(files.table(text, name, wanted=["q"]).rows())
    assert [row.values for row in rows] == ROWS
    assert [row.place for row in rows] == [f"{name}:{line}" for line in lines]


def test_a_list_in_a_row_is_one_list(files):
    text = '{"q": "a", "chunks": [{"id": 1}, {"id": 2}]}'
    assert (
        files.values(text, "t.jsonl")
        == files.values(text, "t.json", wanted=["q"])
        == [{"q": "a", "chunks": [{"id": 1}, {"id": 2}]}]
    )


def test_json_values_keep_their_spelling(files):
    text = '{"a": 1.10, "b": [1e3, -0, 12345678901234567890, 2.0], "c": {"é": true, "d": null}, "e": ""}'
    assert to_json(files.values(text, "t.jsonl")[0]) == text


def test_yaml_values_keep_their_spelling(files):
    words = ["no", "On", "007", "1.10", "0x1F", "1_000", "1e3", "12:30", "2024-03-05", ".inf", "None", "TRUE", "+1"]
    rows = files.values("".join(f"- no: {word}\n" for word in words), "t.yaml")
    assert [to_text(row["no"]) for row in rows] == words
    assert files.values("- {a: 1.10, b: true, c: ~, d: 'null', e: !!str 3}", "t.yaml") == [
        {"a": 1.1, "b": True, "c": None, "d": "null", "e": "3"}
    ]


@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
def test_what_python_writes_beyond_json_is_read(files, name):
    assert files.values(r'{"a": NaN, "b": ["cut \ud83d", "\ud83d\ude00"]}', name) == [{"a": None, "b": ["cut �", "😀"]}]


def test_columns_grow_as_later_rows_bring_them(files):
    table = files.table('{"a": 1}\n' * 20_000 + '{"A": null, "late": 2}\n', "t.jsonl")
    assert (table.columns, table.complete) == (("a",), False)
    first, *_, last = table.rows()
    assert (table.columns, table.complete) == (("a", "late"), True)
    assert (first.values, last.values) == ({"a": 1}, {"a": None, "late": 2})
    assert files.open("t.jsonl", rename={"b": "late"}).columns == ("a", "b")


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("name", "text", "line", "words"),
    [
        ("t.jsonl", f'{A}\n{{"q": "cut', 2, "cut off"),
        ("t.jsonl", f"{A}\n{A} {B}", 2, "one record on the line"),
        ("t.jsonl", f"{A}\n[1]", 2, "not a record"),
        ("t.jsonl", f"{A}\n{{'q': 1}}", 2, "double quotes"),
        ("t.jsonl", f'{A}\n{{"q": 1, "q": 2}}', 2, "two fields named `q`"),
        ("t.jsonl", f'{A}\n{{"q": 1, "Q": 2}}', 2, "the same name"),
        ("t.jsonl", '{"q": ' + "[" * 101 + "]" * 101 + "}", 1, "more than 100 deep"),
        ("t.jsonl", "\n", 1, "empty"),
        ("t.json", "\n" + "[" * 1_000_000, 2, "more than 100 deep"),
        ("t.json", f"[{A},\n]", 2, "remove the trailing comma"),
        ("t.json", f"[{A},\n3]", 2, "not a record"),
        ("t.json", f'{{"train": [{A}],\n"test": [{B}]}}', 2, "`train` or `test`"),
        ("t.json", "[]", 1, "no rows"),
        ("t.yaml", "- q: a: b\n", 1, "put quotes"),
        ("t.yaml", "- q: a\n\tn: 1\n", 2, "not tabs"),
        ("t.yaml", "- q: a\n  n:\u00a01\n", 2, "no-break space"),
        ("t.yaml", "- q: a\n  q: b\n", 2, "two fields named `q`"),
        ("t.yaml", "- q: é\n- q: \x1b\n", 2, "U+001B"),
        ("t.yaml", "- q: {{ city }}\n", 1, "put quotes"),
        ("t.yaml", "- q: !important now\n", 1, "put quotes"),
        ("t.yaml", "- &a {q: *a}\n", 1, "`*a`"),
        ("t.yaml", "- " * 200, 1, "more than 100 deep"),
        ("t.yaml", "[" * 100_000, 1, " nest"),
        ("t.yaml", BOMB, 7, "aliases expand"),
    ],
    ids=lambda case: repr(case)[:30],
)
def test_a_fault_names_its_line(files, name, text, line, words):
    problem = files.problem(text, name)
    assert (problem.path.name, problem.line) == (name, line)
    assert words in str(problem)
