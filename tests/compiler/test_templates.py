"""Data is never code: what a row holds reaches the model as it was written."""

import json

import pytest


@pytest.fixture
def prompts(project, provider):
    def sent(user, data, name="data.jsonl", head=""):
        project.write(name, data.encode() if isinstance(data, str) else data)
        ran = project.run(
            f"""{head}
            model m {{ id: "openai/x", base_url: "{provider.url}", backend: "direct" }}
            dataset d {{ from: "{name}" }}
            target t {{ model: m, user: {user} }}
            eval e {{ dataset: d, targets: [t], score s = true }}
            """
        )
        assert ran.code == 0, ran.err
        assert {it["calls"][0]["messages"][0]["content"] for it in project.rows()} == {
            s.prompt for s in provider.requests
        }
        return [row["calls"][0]["messages"][0]["content"] for row in project.rows()]

    return sent


def test_cells_reach_the_prompt_as_written(prompts):
    cells = ["00420", "None", "TRUE", "1e3", "Explain {{ city }} and ${#arr[@]}", "a < b && c", "{% if x %}"]
    data = "id,q\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)) + '9,"a 12"" pipe"\n'
    assert prompts('"{{ q }}"', data, "data.csv") == [*cells, 'a 12" pipe']


def test_a_long_cell_over_many_lines_is_one_cell(prompts):
    cell = "a line, with a comma\n" * 10_000
    assert prompts('"{{ q }}"', f'id,q\n1,"{cell}"\n', "data.csv") == [cell]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("data.jsonl", '{"a": 1.50, "b": 1e3, "c": true, "d": "007"}\n'),
        ("data.json", '{"rows": [{"a": 1.50, "b": 1e3, "c": true, "d": "007"}]}'),
        ("data.yaml", "- {a: 1.50, b: 1e3, c: true, d: 007}\n"),
        ("data.tsv", "a\tb\tc\td\n1.50\t1e3\ttrue\t007\n"),
    ],
)
def test_no_value_changes_its_spelling(prompts, name, data):
    assert prompts('"{{ a }} {{ b }} {{ c }} {{ d }}"', data, name) == ["1.50 1e3 true 007"]


ROW = {"order": {"items": ["tea", None], "paid": True, "note": "é<b>"}, "tags": ["a", {"b": 1}], "none_": None, "n": 2}
ORDER = '{"items": ["tea", null], "paid": true, "note": "é<b>"}'


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ order }}", ORDER),
        ("{{ order | tojson }}", ORDER),
        ("{{ order | trim }}", ORDER),
        ("{{ '' ~ order ~ order.paid }}", ORDER + "true"),
        ("{{ order.items }}", '["tea", null]'),
        ("{{ tags | join('; ') }}", 'a; {"b": 1}'),
        ("{{ tags[-1].b }} {{ row.n }} {{ row['n'] + 1 }}", "1 2 3"),
        ("[{{ none_ }}{{ order.absent.deeper }}{{ tags[5] }}{{ order.keys }}{{ n.__class__ }}]", "[]"),
        ("{{ none_ | default('-') }}{% if none_ %}x{% endif %}", "-"),
        ("{% for t in tags %}{{ loop.index }}={{ t }};{% endfor %}", '1=a;2={"b": 1};'),
        ("{% for k, v in order | items %}{{ k }} {% endfor %}", "items paid note "),
        ("{% raw %}{{ n }}{% endraw %}\n", "{{ n }}\n"),
    ],
)
def test_lists_and_records_become_json(prompts, template, expected):
    assert prompts(json.dumps(template), json.dumps(ROW) + "\n") == [expected]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ id * 2 }} {{ id + 1 }} {{ 10 - id }} {{ '-' * 3 }} {{ id ~ 1 }}", "4 3 8 --- 21"),
        (
            "{{ id == 2 }} {{ id > 1 }} {{ id in [1, 2] }} {{ flag == false }} {{ flag != 'no' }}",
            "true true true true false",
        ),
        ("{{ blank > 1 }} {{ blank != 'x' }} {{ blank == none }} {{ blank is none }}", "false true true true"),
        ("{% if flag %}filled{% endif %}{% if blank %}blank{% endif %}", "filled"),
        ("{{ '%s %s' | format([flag], blank) }}|{{ '%s' % {'a': true} }}", '["no"] |{"a": true}'),
    ],
)
def test_a_cell_that_meets_a_number_is_read_as_one(prompts, template, expected):
    assert prompts(json.dumps(template), "id,flag,blank\n2,no,\n", "data.csv") == [expected]


def test_a_run_warns_of_a_field_that_is_empty_in_every_prompt(project, prompts):
    assert prompts('"Q{{ a.qestion }}{{ a.b }}"', '{"a": {"question": 1}}\n{"a": {"b": 2}}\n') == ["Q", "Q2"]
    warnings = [it for it in project.run().json["warnings"] if "missing" in it]
    assert warnings == ["`{{ ….qestion }}` is missing on every row of `t`"]


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ("q", "{{ n }}"),
        ('"{{ n }}: " + q', "1: {{ n }}"),
        ('"{{ n }} is odd" if n == 1 else q', "1 is odd"),
        ('opening + "{{ q }}"', "No. 1 {{ n }}"),
    ],
)
def test_only_the_specs_own_text_is_a_template(prompts, user, expected):
    assert prompts(user, '{"q": "{{ n }}", "n": 1}\n', head='let opening = "No. {{ n }} "') == [expected]


def test_the_columns_that_a_spec_names_find_the_header_under_a_title(prompts):
    data = "Support export;March\n\nTicket ID;Customer Question\n1;Größe?\n".encode("utf-16")
    assert prompts('"{{ customer_question }}"', data, "data.csv") == ["Größe?"]
