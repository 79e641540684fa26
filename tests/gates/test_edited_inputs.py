"""A row that keeps its key but asks something else is no evidence that the system still handles the earlier one."""

import pytest

from tests.support.reports import jsonl

ROWS = 100
HARD = 30
AGAINST = "--against", "main.jsonl"


def write_app(project, fails_on="nothing"):
    project.write("app.py", f"def answer(question):\n    return {fails_on!r} not in question")


def write_rows(project, edit=lambda number, question: question, first_id=0):
    questions = [f"{'hard' if number < HARD else 'easy'} question {number}" for number in range(ROWS)]
    rows = [{"id": first_id + number, "question": edit(number, text)} for number, text in enumerate(questions)]
    project.write("d.jsonl", jsonl(rows))


def spec(gate="no_regression()", accepted=None, source='from: "d.jsonl", key: id'):
    accept = f'accept: {{ "{accepted}": "Checked." }}' if accepted else ""
    return f"""
        dataset d {{ {source} }}
        target bot {{ python: "app.py:answer" }}
        eval e {{ dataset: d, targets: [bot]
          {accept}
          score right = output == true
          higher_is_better: [right]
          require {gate}
        }}
    """


def easier(number, question):
    return question.replace("hard", "simple")


def misspelt(number, question):
    return question.replace("question", "qeustion")


def blockers(ran):
    return [notice["id"] for notice in ran.json["notices"] if notice["severity"] == "blocker"]


@pytest.fixture
def main(project):
    write_app(project)
    write_rows(project)
    assert project.run(spec(), "--baseline", "--out", "main.jsonl").code == 0


@pytest.mark.parametrize("gate", ["no_regression()", "right >= 0.9", "right.change >= -0.05"])
@pytest.mark.parametrize("flags", [(), ("--until-decided",), ("--sample", 60)], ids=str)
def test_a_worse_system_cannot_pass_on_rewritten_rows(project, main, gate, flags):
    write_app(project, "hard")
    write_rows(project, easier)
    ran = project.run(spec(gate), *AGAINST, *flags)
    assert (ran.code, ran.notices("blocker")) == (3, {"input-edited"})
    assert f"the input `question` has been edited on {HARD} rows" in ran.said


@pytest.mark.parametrize(("fails_on", "edit", "code"), [("hard", easier, 3), ("nothing", lambda _, text: text, 0)])
def test_a_renamed_input_is_compared_with_what_it_was(project, main, fails_on, edit, code):
    write_app(project, fails_on)
    write_rows(project, edit)
    project.write("d.jsonl", (project.folder / "d.jsonl").read_text().replace('"question"', '"prompt"'))
    ran = project.run(spec().replace('answer"', 'answer", args: { question: prompt }'), *AGAINST)
    assert ran.code == code
    assert (f"the input `prompt` has been edited on {HARD} rows" in ran.said) == bool(code)


def test_a_new_input_is_an_edit_of_the_rows_that_have_it(project, main):
    project.write("app.py", "def answer(question, hint=None):\n    return bool(hint) or 'hard' not in question")
    project.write(
        "d.jsonl", (project.folder / "d.jsonl").read_text().replace('"question": "h', '"hint": 1, "question": "h')
    )
    ran = project.run(None, *AGAINST)
    assert (ran.code, f"the input `hint` has been added to {HARD} rows" in ran.said) == (3, True)


@pytest.mark.parametrize("metric", ["count(not right)", "count() where not right", "sum(1) where not right"])
def test_rewritten_and_removed_rows_count_against_a_total(project, metric):
    gate = f"wrong <= 5, metric wrong = {metric}"
    write_app(project)
    write_rows(project)
    assert project.run(spec(gate), "--out", "main.jsonl").code == 0
    write_app(project, "hard")
    write_rows(project, easier)
    assert project.run(None, *AGAINST).notices("blocker") == {"input-edited"}
    project.write("d.jsonl", "".join((project.folder / "d.jsonl").read_text().splitlines(True)[HARD:]))
    assert project.run(None, *AGAINST).notices("blocker") == {"rows-removed"}
    write_app(project)
    write_rows(project, lambda number, question: misspelt(number, question) if number < 1 else question)
    assert project.run(None, *AGAINST).code == 0


def test_easier_rows_do_not_show_a_gain(project):
    write_app(project, "hard")
    write_rows(project)
    project.run(spec(), "--baseline", "--out", "main.jsonl")
    write_rows(project, easier)
    ran = project.run(spec("right.change.low > 0"), *AGAINST)
    assert (ran.code, ran.notices("blocker")) == (3, {"input-edited"})


def test_stored_answers_to_easier_rows_do_not_pass_for_the_hard_ones(project, main):
    write_app(project, "hard")
    write_rows(project, easier)
    project.run(None, "--baseline", "--out", "easy.jsonl")
    write_rows(project)
    ran = project.run(None, *AGAINST, "--outputs-from", "easy.jsonl")
    assert (ran.code, ran.notices("blocker")) == (3, {"input-edited"})


def test_a_few_corrections_pass(project, main):
    write_rows(project, lambda number, question: misspelt(number, question) if number < 4 else question)
    ran = project.run(None, *AGAINST)
    assert (ran.code, ran.metrics()["right"]["change"]["n"]) == (0, ROWS)
    assert "input-edited" in ran.notices("note")


def test_accepted_corrections_are_compared_and_cover_no_other_edit(project, main):
    write_rows(project, misspelt)
    [blocker] = blockers(project.run(None, *AGAINST, "--sample", 50))
    ran = project.run(spec(accepted=blocker), *AGAINST)
    assert (ran.code, ran.metrics()["right"]["change"]["n"]) == (0, ROWS)

    write_app(project, "hard")
    assert project.run(None, *AGAINST).code == 1
    write_rows(project, lambda number, question: easier(number, misspelt(number, question)))
    assert project.run(None, *AGAINST).code == 3


@pytest.mark.parametrize(("edit", "code"), [(misspelt, 0), (lambda number, question: "broken " + question, 1)])
def test_an_input_that_is_part_of_the_system_is_accepted_by_its_name(project, main, edit, code):
    write_app(project, "broken")
    write_rows(project, edit)
    ran = project.run(spec(accepted="input-edited:question"), *AGAINST)
    assert ran.code == code
    assert [notice["id"] for notice in ran.json["notices"] if "accepted" in notice] == ["input-edited:question"]


@pytest.mark.parametrize(("fails_on", "code", "fell"), [("nothing", 0, 0), ("hard", 1, HARD)])
def test_rows_whose_keys_have_shifted_are_not_edits(project, main, fails_on, code, fell):
    write_app(project, fails_on)
    write_rows(project, first_id=1)
    ran = project.run(None, *AGAINST)
    change = ran.metrics()["right"]["change"]
    assert (ran.code, change["n"], change["fell"]) == (code, ROWS, fell)
    assert "edited" not in ran.said


@pytest.mark.parametrize("function", ["answer(text)", "answer(path)"])
@pytest.mark.parametrize("text", ["Easy item 39.", "Another item {}."], ids=["copies", "new documents"])
def test_overwritten_documents_are_edits(project, function, text):
    def write(texts, fails_on):
        read = "text" if "text" in function else "(Path(__file__).parent / path).read_text()"
        project.write("app.py", f"from pathlib import Path\ndef {function}:\n    return {fails_on!r} not in {read}")
        for number, content in enumerate(texts):
            project.write(f"docs/{number}.md", content)

    write([f"{'Hard' if number < 15 else 'Easy'} item {number}." for number in range(40)], "nothing")
    project.run(spec(source='files: "docs/*.md"'), "--baseline", "--out", "main.jsonl")
    write([text.format(number) for number in range(15)], "Hard")
    ran = project.run(None, *AGAINST)
    assert (ran.code, ran.notices("blocker")) == (3, {"input-edited"})


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("id,question,vip,amount,tags", '{},"Café:\r\nwhy?",TRUE,1.50,"[""a"", ""b""]"'),
        ("id;question;vip;amount;tags", "{};\"Café:\nwhy?\";True;1,5;['a', 'b']"),
        ("id,question,vip,amount,tags", '{},"Cafe\u0301:\nwhy?",true,1.5,"[""a"",""b""]"'),
    ],
)
def test_a_file_that_is_only_saved_in_another_way_has_no_edits(project, header, line):
    project.write("app.py", "def answer(question, vip, amount, tags):\n    return True")
    cells = {"question": "Café:\nwhy?", "vip": True, "amount": 1.5, "tags": ["a", "b"]}
    project.write("d.jsonl", jsonl({"id": number} | cells for number in range(30)))
    project.run(spec(), "--baseline", "--out", "main.jsonl")
    project.write("d.csv", "\r\n".join([header, *map(line.format, range(30))]).encode("utf-8-sig"))
    ran = project.run(spec(source='from: "d.csv", key: id'), *AGAINST)
    assert (ran.code, ran.json["notices"]) == (0, [])
