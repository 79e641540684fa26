import codecs

import pytest

from evaldsl.compiler.program import compile_spec
from evaldsl.compiler.spec import Overrides
from evaldsl.core.errors import EvaldslError

EVAL = """
dataset d { rows: [{ q: "Why?" }] }
target t { model: m, user: "{{ q }}" }
eval e { dataset: d, targets: [t], score s = words(output) }
"""


def model_of(project, text, **overrides):
    path = project.write("spec.eval", text + EVAL)
    return compile_spec(path, Overrides(**overrides)).evals["e"].targets[0].kind.model


def constant(project, written, given):
    model = model_of(project, f'let x = {written}\nmodel m {{ id: "a/b", extra: {{ x: x }} }}', constants={"x": given})
    return model.extra["x"]


def test_declarations_come_in_any_order_and_a_field_given_again_replaces_the_old_one_whole(project):
    model = model_of(
        project,
        """
        model m extends base { extra: { b: 2 }, max_tokens: limit * 2, }
        model base { id: "openai/" + name, temperature: 0, extra: { a: 1 } }
        let limit = 8
        let name = "x"
        """,
    )
    assert (model.id, model.settings, model.extra) == ("openai/x", {"temperature": 0, "max_tokens": 16}, {"b": 2})


def test_only_what_the_spec_sets_is_sent(project, provider):
    project.run(f'model m {{ id: "openai/x", base_url: "{provider.url}" }}' + EVAL)
    assert provider.requests[0].body == {"model": "x", "messages": [{"role": "user", "content": "Why?"}]}


@pytest.mark.parametrize(
    ("written", "given", "expected"),
    [
        ("3", "5", 5),
        ("0.5", "-1e-2", -0.01),
        ("true", "false", False),
        ('"a"', "007", "007"),
        ('"a"', "two words, #1", "two words, #1"),
        ('"a"', '"quoted"', "quoted"),
        ('"a"', "", ""),
        ("[1]", '[2, "b"]', [2, "b"]),
        ('env("EVALDSL_UNSET")', "given", "given"),
        ("3", 4.5, 4.5),
    ],
)
def test_set_replaces_a_constant(project, written, given, expected):
    assert constant(project, written, given) == expected


def test_set_refuses_text_for_a_number_and_an_unknown_name(project):
    with pytest.raises(EvaldslError, match="`x` is a number, but this value is not"):
        constant(project, "3", "many")
    with pytest.raises(EvaldslError, match="did you mean `limit`"):
        model_of(project, 'let limit = 1\nmodel m { id: "a/b" }', constants={"limt": "2"})


def test_model_drops_the_backend_the_address_and_the_key(project):
    text = 'model m { id: "x", backend: "direct", base_url: "http://localhost:1", api_key: secret("K"), seed: 1 }'
    model = model_of(project, text, models={"m.provider": "openai/y"})
    assert (model.id, model.backend, model.base_url, model.secrets.unset) == ("openai/y", "litellm", None, ())
    assert model.settings == {"seed": 1}
    assert model_of(project, text, models={"m.provider": "openai/y"}, backend="direct").backend == "direct"


def test_a_judge_stays_the_same_under_another_token_limit(project):
    identities = [
        model_of(project, f'model m {{ id: "a/b", {it} }}').identity for it in ("", "max_tokens: 9", "seed: 1")
    ]
    assert identities == ["a/b", "a/b", 'a/b {"seed": 1}']


def test_env_reads_the_environment_over_dotenv(project, monkeypatch):
    project.write(".env", "EVALDSL_A=file\nEVALDSL_B=file\n")
    monkeypatch.setenv("EVALDSL_A", "process")
    text = 'model m { id: env("EVALDSL_A") + env("EVALDSL_B") + env("EVALDSL_C", "default") }'
    assert model_of(project, text).id == "processfiledefault"


def test_a_missing_secret_passes_check_and_stops_run(project, provider):
    ran = project.run(
        f'model m {{ id: "openai/x", base_url: "{provider.url}", api_key: secret("EVALDSL_KEY") }}' + EVAL
    )
    assert (ran.code, provider.requests) == (2, [])
    assert "`EVALDSL_KEY`" in ran.err
    assert project.cli("check").code == 0
    project.write(".env", "EVALDSL_KEY=from-the-file\n")
    assert project.run().code == 0
    assert provider.requests[0].headers["authorization"] == "Bearer from-the-file"


def test_paths_are_relative_to_the_file_that_holds_them(project, provider):
    project.write("team/rows.csv", "q\nWhy?\n")
    project.write("team/prompt.md", "{{ tone }}: {{ q }}")
    project.write(
        "team/base.eval",
        f"""
        let tone = "Kindly"
        model m {{ id: "openai/x", base_url: "{provider.url}", backend: "direct" }}
        dataset d {{ from: "rows.csv" }}
        target t {{ model: m, user: file("prompt.md") }}
        """,
    )
    spec = """
        use "./team/base.eval" as team
        target mine extends team.t { system: team.tone + "!" }
        eval e { dataset: team.d, targets: [team.t, mine], score s = words(output) }
    """
    ran = project.run(spec, "--set", "team.tone=Briefly")
    assert list(ran.json["evals"]["e"]["targets"]) == ["team.t", "mine"]
    assert sorted(seen.messages[0]["content"] for seen in provider.requests) == ["Briefly!", "Briefly: Why?"]


def test_a_base_may_be_incomplete_and_a_child_may_change_its_kind(project):
    spec = """
        dataset d { rows: [{ a: " x " }] }
        target trimmed { extract: trim(reply) }
        model m { id: "openai/x" }
        target asked extends trimmed { model: m, user: "Hi" }
        target kept extends asked { output: a }
        eval e { dataset: d, targets: [kept], score s = output == "x" }
    """
    assert project.run(spec).metrics()["s"]["value"] == 1


def test_keywords_are_names_away_from_the_start_of_a_statement(project):
    spec = """
        scale score { true = 1, false = 0 }
        dataset dataset { rows: [{ score: 1, model: 2, target: 3, let: 4, require: 5, letter: 6, index: 7 }] }
        eval eval {
          dataset: dataset
          score metric = score + model + target + let + require + letter + index
          metric use = mean(metric)
            by model
            where score == 1
          require use == 28
        }
    """
    assert project.run(spec).code == 0


@pytest.mark.parametrize("column", ["ticket_id", '"Ticket ID"', '"ticket_id"', "row.ticket_id", 'row["Ticket ID"]'])
def test_a_field_that_takes_a_column_takes_it_however_it_is_written(project, column):
    project.write("data.csv", "Ticket ID,n\nA,1\nB,0\n")
    ran = project.run(
        f"""
        dataset d {{ from: "data.csv", key: {column}, cluster: {column} }}
        target t {{ output: {column} }}
        eval e {{ dataset: d, targets: [t], metric m = mean(n) by {column} }}
        """
    )
    assert [(row["key"], row["cluster"], row["output"]) for row in project.rows()] == [("A",) * 3, ("B",) * 3]
    assert list(ran.metrics()["m"]["by"]) == ["A", "B"]


SAVED = {
    "byte order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "tabs and no last line end": lambda text: text.replace("  ", "\t").rstrip().encode(),
    "no-break spaces": lambda text: text.replace(": ", ":\u00a0").encode(),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_spec_as_people_save_it(project, saved):
    text = "dataset d { rows: [{ a: 1 }] }\neval e {\n  dataset: d # café\n"
    text += '  let t = """\n  né\n  ici\n  """\n  score s = a\n}\n'
    project.write("spec.eval", SAVED[saved](text))
    assert project.run().code == 0
    assert project.rows()[0]["lets"] == {"t": "né\nici"}


def test_a_binary_eval_file_is_named_as_such_and_skipped_in_a_folder(project):
    project.write("logs/run.eval", b"PK\x03\x04\x14\x00\x00\x00\x08\x00" + bytes(range(256)))
    project.write("logs/good.eval", "let a = 1")
    named = project.cli("check", "logs/run.eval")
    assert named.code == 2
    assert "Inspect" in named.err
    assert project.cli("check", "logs").out == "Checked 1 file: no errors.\n"


def test_check_runs_none_of_the_users_code(project):
    project.write("app.py", "open('ran', 'w')\ndef rows(): return [{'a': 1}]\ndef answer(a): return a\n")
    project.write(
        "spec.eval",
        """
        dataset d { python: "app.py:rows" }
        target t { python: "app.py:answer" }
        eval e { dataset: d, targets: [t], score s = output == b }
        """,
    )
    assert project.cli("check").code == 0
    assert not (project.folder / "ran").exists()
    ran = project.run()
    assert ran.code == 2
    assert "there is no column or name `b`" in ran.err


def test_bad_rows_are_reported_beside_the_specs_own_mistakes(project):
    project.write("data.csv", "a,b\n1,2\n1,2,3\n")
    project.write("spec.eval", 'dataset d { from: "data.csv" }\neval e { dataset: d, score s = c }')
    said = project.cli("check").err
    assert "data.csv:3" in said
    assert "no column or name `c`" in said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("let a = " + "(" * 5000 + "1" + ")" * 5000, "nested more than"),
        ("let a = " + "1 + " * 5000 + "1", "nested more than"),
        ("".join(f"let a{n} = a{n + 1}\n" for n in range(500)) + "let a500 = 1", "each other in a chain"),
        ('let a0 = "xx"\n' + "".join(f"let a{n + 1} = a{n} + a{n}\n" for n in range(60)), "larger than the limit"),
        ("let a0 = [1]\n" + "".join(f"let a{n + 1} = [a{n}, a{n}]\n" for n in range(60)), "larger than the limit"),
        ("scale s 1..999999999", "more than 1,001 points"),
        ("#" * 2_000_001, "longer than the limit"),
    ],
    ids=["brackets", "operators", "chain", "text", "lists", "scale", "file"],
)
def test_past_a_limit_a_spec_is_refused(project, text, message):
    project.write("spec.eval", text)
    ran = project.cli("check")
    assert ran.code == 2
    assert message in ran.err
