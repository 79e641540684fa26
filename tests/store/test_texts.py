"""Long texts are stored once, by content."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaldsl.records.texts import pieces_of
from evaldsl.store import Database
from evaldsl.store.texts import Texts
from tests.support.calls import YES

SPEC = """
    model bot {{ id: "openai/bot", backend: "direct", base_url: "{0}" }}
    model judge extends bot {{ id: "openai/judge" }}
    dataset d {{ from: "data.jsonl", key: id }}
    target a {{ model: bot, user: "{{{{ context }}}} {{{{ id }}}}" }}
    target b {{ model: bot, system: file("policy.md"), turns: ["B {{{{ context }}}}", "Sure?", "Really?"] }}
    rubric ok(context, answer) {{ scale: yes_no, criteria: "Good?" }}
    eval e {{ dataset: d, targets: [a, b], judge: judge, score good = ok(context, output, samples: 3) }}
"""
PARTS = st.lists(st.text(st.characters(), min_size=1, max_size=8).map(lambda text: text * 60), min_size=1, max_size=4)


def noise(seed, letters, length):
    return "".join(random.Random(seed).choices(letters, k=length))


def size_of_store(project):
    return sum(file.stat().st_size for file in (project.folder / ".evaldsl").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("letters", ["abcdefgh ", 'абвгдежз \n"'], ids=["one line", "many lines of Cyrillic"])
def test_a_run_adds_little_more_than_its_data_a_rerun_almost_nothing_and_deleting_frees_it(project, provider, letters):
    provider.answer = lambda seen: YES if "judge" in seen.model else f"Answer {len(seen.prompt)}"
    rows = [{"id": number, "context": noise(number, letters, 100_000)} for number in range(10)]
    data = project.write("data.jsonl", "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)).stat().st_size
    project.write("policy.md", noise("policy", "xyz \n", 30_000))
    first = project.run(SPEC.format(provider.url)).json["run"]
    stored, written = size_of_store(project), project.rows()
    assert stored < 2 * data
    project.run()
    assert size_of_store(project) - stored < data / 20
    assert project.cli("report", "last", "--out", "page.html").code == 0
    assert (project.folder / "page.html").stat().st_size < data
    project.cli("runs", "delete", first)
    assert project.cli("report", "last", "--out", "rows.jsonl").code == 0
    assert project.rows()[1:] == written[1:]
    assert [row["row"] for row in written[::2]] == rows
    project.cli("runs", "delete", "last")
    assert size_of_store(project) < data / 5
    assert project.run().json["usage"]["calls"] == 0


@given(PARTS, st.lists(st.lists(st.integers(0, 3), max_size=12), max_size=5))
def test_any_value_comes_back_as_it_was(tmp_path_factory, parts, recipes):
    texts = [*parts, *("\n".join(parts[at % len(parts)] for at in recipe) for recipe in recipes)]
    assert all("".join(pieces) == text for text, pieces in pieces_of(texts).items())
    value = {"texts": texts, parts[0]: ["\x01" + "a" * 20, 1.5, None]}
    with Database(tmp_path_factory.mktemp("store"), create=True) as database:
        body = Texts(database).pack(value)
        database.flush()
        assert json.loads(Texts(database).unpack(body)) == json.loads(json.dumps(value))


def test_a_long_template_is_shared_by_prompts_that_differ_in_a_short_value():
    policy = noise(1, "abc def\n", 50_000)
    one, other = (pieces_of([f"Hi {name}.\n{policy}\nBye {name}."]).popitem()[1] for name in ("Ann", "Bo"))
    assert sum(map(len, set(other) - set(one))) < len(policy) / 4


def test_a_lost_text_is_a_clear_error_in_a_run_and_a_miss_in_the_cache(project, provider):
    provider.answer = lambda seen: YES if "judge" in seen.model else "long " * 200
    project.write("data.jsonl", '{"id": 1, "context": "short"}')
    project.write("policy.md", "Be kind.")
    project.run(SPEC.format(provider.url))
    with Database(project.folder / ".evaldsl") as database:
        database.one("DELETE FROM texts WHERE body LIKE 'long %'")
    assert "is damaged" in project.cli("show").err
    assert project.run().json["usage"]["calls"] == 4
