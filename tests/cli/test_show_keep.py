"""`show --out FILE --keep NAME`."""

import pytest

from tests.support.provider import Answer

SPEC = """
model writer {{ id: "openai/writer", retries: 0, backend: "direct" }}
dataset d {{ rows: [{{ id: 1, topic: "tea" }}, {{ id: 2, topic: "fails" }}, {{ id: 3, topic: "jam" }}], {fields} }}
target asks {{ model: writer, user: "Ask about {{{{ topic }}}}" }}
target copies {{ output: topic }}
eval e {{
  dataset: d
  targets: [{targets}]
  let loud = upper(topic)
  let question = output if topic != "jam" else none
  score long = len(output) > 3
  {more}
}}
"""


@pytest.fixture
def run(project, hosted):
    hosted.answer = lambda seen: Answer(status=500) if "fails" in seen.prompt else f"Why {seen.prompt[10:]}?"

    def run(fields="key: id", targets="asks", more=""):
        return project.run(SPEC.format(fields=fields, targets=targets, more=more))

    return run


def keep(project, *names, flags=(), out="kept.jsonl"):
    return project.cli("show", "--out", out, *flags, *(f"--keep={name}" for name in names))


@pytest.mark.parametrize("fields", ["key: id", ""])
@pytest.mark.parametrize("more", ["", "repeats: 2"])
def test_rows_without_the_value_are_left_out_and_counted(project, run, fields, more):
    run(fields, more=more)
    ran = keep(project, "question", "long")
    assert (ran.code, ran.err) == (0, "")
    assert ran.out.splitlines()[:3] == [
        "Added 1 row to kept.jsonl.",
        "Left out 1 row on which `question` failed.",
        "Left out 1 row on which `question` has no value.",
    ]
    assert project.rows("kept.jsonl") == [
        {"id": 1, "topic": "tea", "question": "Why tea?", "long": True, "written_by": "openai/writer"}
    ]
    again = keep(project, "question", "long", flags=["--json"]).json
    assert (again["added"], again["already_there"], again["left_out"]) == (0, 1, 2)


def test_only_what_a_model_wrote_is_marked(project, run):
    run(targets="asks, copies")
    keep(project, "loud", flags=["--target", "copies"])
    assert project.rows("kept.jsonl")[0] == {"id": 1, "topic": "tea", "loud": "TEA"}
    keep(project, "loud", flags=["--target", "asks"], out="loud.jsonl")
    assert "written_by" not in project.rows("loud.jsonl")[0]
    keep(project, "reply=output", flags=["--target", "asks"], out="replies.csv")
    assert (project.folder / "replies.csv").read_text("utf-8-sig").splitlines() == [
        '"id","topic","reply","written_by"',
        '"1","tea","Why tea?","openai/writer"',
        '"3","jam","Why jam?","openai/writer"',
    ]


def test_a_reply_that_was_cut_off_is_not_kept(project, run, hosted):
    hosted.answer = Answer("Why would a", finish="length")
    run()
    assert "Left out 3 rows on which `output` was cut off; raise `max_tokens`." in keep(project, "output").out
    assert not (project.folder / "kept.jsonl").exists()


def test_a_reviewed_row_is_never_replaced(project, run):
    run()
    project.write("kept.jsonl", '{"id": 1, "topic": "tea", "output": "Corrected?"}\n')
    assert "Added 1 row to kept.jsonl; it already had 1 more." in keep(project, "output").out
    assert [row["output"] for row in project.rows("kept.jsonl")] == ["Corrected?", "Why jam?"]
    ran = keep(project, "loud")
    assert (ran.code, "has no column for these rows' `loud`" in ran.said) == (2, True)


def test_what_is_unclear_is_refused(project, run):
    run(targets="asks, copies")
    for names, message in [
        (["output"], "choose one with `--target NAME`"),
        (["questoin"], "did you mean `question`?"),
        (["Topic=loud"], "the dataset already has a column `Topic`"),
        (["loud", "loud=output"], "does not name a new column"),
    ]:
        ran = keep(project, *names)
        assert (ran.code, message in ran.said) == (2, True), ran.said
    assert "needs `--out FILE`" in project.cli("show", "--keep", "loud").said
    assert not (project.folder / "kept.jsonl").exists()


def test_a_column_named_output_is_shown_apart_from_the_output(project):
    project.run("""
        dataset d { rows: [{ id: 1, output: "from the file", said: "from the app" }], key: id }
        target recorded { output: said }
        eval e { dataset: d, targets: [recorded], score ok = contains(output, "refund") }
    """)
    for flags in (["--failed"], ["--row", "1"]):
        said = project.cli("show", *flags).said
        assert "row.output: from the file" in said
        assert said.count(" output:") == 1
