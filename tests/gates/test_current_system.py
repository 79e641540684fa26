"""Evidence is about the system as it is now, and not as the cache remembers it."""

import sys

import pytest

from tests.support.provider import Answer
from tests.support.results import judged, write_spec

ROWS = ", ".join(f'{{ q: "GOOD{number}" }}' for number in range(4))
GATE = "require s >= 0.9"


def write(project, provider, model='id: "openai/tuned"', body=GATE, rows=ROWS, score="output == q", head=""):
    spec = f"""
        {head}
        model m {{ {model}, backend: "direct", base_url: "{provider.url}" }}
        dataset d {{ rows: [{rows}] }}
        target t {{ model: m, user: q }}
        eval e {{ dataset: d, targets: [t], score s = {score}
          {body} }}
    """
    project.write("spec.eval", spec)


@pytest.mark.parametrize(
    ("model", "body", "flags", "is_fresh"),
    [
        ('id: "openai/tuned"', GATE, [], True),
        ('id: "openai/tuned"', "", ["--against", "last"], True),
        ('id: "openai/tuned"', "", [], False),
        ('id: "openai/tuned"', GATE, ["--offline"], False),
        ('id: "openai/tuned", version: "7"', GATE, [], False),
        ('id: "openai/gpt-4o-mini"', GATE, [], False),
    ],
)
def test_a_gated_model_at_ones_own_address_is_called_afresh(project, provider, model, body, flags, is_fresh):
    provider.answer = lambda seen: seen.prompt
    write(project, provider, model, body)
    project.run()
    provider.answer = "broken"
    ran = project.run(None, *flags)
    assert (ran.metrics()["s"]["value"], "called-afresh" in ran.notices("note")) == (not is_fresh, is_fresh)


def test_a_new_version_misses_the_cache(project, provider):
    for version in ("7", "7", "8"):
        write(project, provider, f'id: "openai/tuned", version: "{version}"')
        project.run()
    assert len(provider.requests) == 8


def test_a_judge_stays_cached(project, provider):
    head, judge = judged(provider), provider.answer
    provider.answer = lambda seen: judge(seen) if seen.model == "one" else seen.prompt
    write(project, provider, body=f"judge: grader, {GATE}", score="sound(output)", head=head)
    assert [project.run().json["usage"]["calls"] for _ in range(2)] == [8, 4]


def test_both_sides_have_todays_price(project, provider):
    provider.answer = Answer("ok", usage=(1000, 1000))
    for price, flags in ((1, []), (5, ["--against", "last"])):
        model = f'id: "openai/tuned", version: "1", price: {{ input: {price}, output: {price} }}'
        write(project, provider, model, "metric spent = mean(cost)")
        spent = project.run(None, *flags).metrics()["spent"]
    assert (spent["value"], spent["change"]["value"]) == (pytest.approx(0.01), 0)


def test_rows_that_shared_one_reply_count_as_one(project, provider):
    provider.answer = lambda seen: seen.prompt
    copies = ", ".join(f'{{ id: {number}, q: "GOOD{number % 3}" }}' for number in range(60))
    write(project, provider, body="require s.low >= 0.9", rows=copies)
    ran = project.run()
    assert (ran.code, len(provider.requests), ran.metrics()["s"]["low"] < 0.5) == (1, 3, True)


APP = """
    import pathlib
    def answer(q):
        here = pathlib.Path(__file__).parent
        with open(here / "calls.log", "a") as log:
            log.write(".")
        return (here / "prompt.txt").read_text() + q
    if __name__ == "__main__":
        print(answer("a"))
"""
FUNCTION = 'python: "app.py:answer"'


@pytest.mark.parametrize(
    ("target", "file", "text", "calls"),
    [
        (FUNCTION, "app.py", APP + "    # a comment\n", 1),
        (FUNCTION, "notes.txt", "never read", 1),
        (FUNCTION, "app.py", APP.replace("+ q", "+ q + q"), 2),
        (FUNCTION, "prompt.txt", "Be rude. ", 2),
        (f'command: ["{sys.executable}", "app.py"]', "notes.txt", "never read", 1),
        (f'command: ["{sys.executable}", "app.py"]', "app.py", APP.replace("+ q", "+ q + q"), 2),
    ],
    ids=["a comment", "another file", "the code", "a file that it read", "no script", "the script"],
)
def test_an_edit_misses_the_cache(project, target, file, text, calls):
    project.write("app.py", APP)
    project.write("prompt.txt", "Be kind. ")
    spec = f'dataset d {{ rows: [{{ q: "a" }}] }}\ntarget t {{ {target}, cache: true }}\n'
    project.run(spec + "eval e { dataset: d, targets: [t], score s = len(output) }")
    project.write(file, text)
    project.run()
    assert len((project.folder / "calls.log").read_text()) == calls


def test_stored_outputs_of_an_edited_target_pass_no_gate(project, provider):
    provider.answer = lambda seen: seen.prompt
    write(project, provider)
    project.run(None, "--name", "main")
    assert project.run(None, "--outputs-from", "main").code == 0
    write(project, provider, 'id: "openai/other"')
    assert project.run(None, "--outputs-from", "main").notices("blocker") == {"stale-outputs"}
    assert project.run(None, "--outputs-from", "last").notices("blocker") == {"stale-outputs"}


def test_stored_outputs_of_edited_code_pass_no_gate(project):
    project.write("app.py", "def answer(q):\n    return q\n")
    spec = f"dataset d {{ rows: [{ROWS}] }}\ntarget t {{ {FUNCTION} }}\n"
    project.run(spec + f"eval e {{ dataset: d, targets: [t], score s = output == q, {GATE} }}", "--out", "main.jsonl")
    project.write("app.py", "def answer(q):\n    return q  # as it is\n")
    assert project.run(None, "--outputs-from", "main.jsonl").code == 0
    project.write("app.py", "def answer(q):\n    return 'no'\n")
    assert project.run(None, "--outputs-from", "main.jsonl").notices("blocker") == {"stale-outputs"}


def test_a_gated_service_is_called_afresh_despite_its_cache(project, provider):
    provider.answer = "GOOD"
    body = '{ model: "m", messages: [{ role: "user", content: q }] }'
    request = f'http: "{provider.url}/chat/completions", body: {body}'
    project.run(f"""
        dataset d {{ rows: [{ROWS}] }}
        target t {{ {request}, extract: reply.choices[0].message.content, cache: true }}
        eval e {{ dataset: d, targets: [t], score s = output == "GOOD", {GATE} }}
    """)
    provider.answer = "broken"
    assert project.run(None, "--offline").code == 0
    ran = project.run()
    assert (ran.code, "called-afresh" in ran.notices("note")) == (1, True)


def test_a_function_beside_a_judge_reads_todays_file_on_both_sides(project, provider):
    project.write("f.py", "def known(text):\n    return text[-1] in open(__file__ + '.txt').read()\n")
    head = judged(provider) + 'function known { python: "f.py:known" }'
    body = 'judge: grader, score s = known(output) and sound(output) == "yes", require no_regression()'
    project.write("f.py.txt", "a")
    write_spec(project, body, [{"bot": "GOOD" + "ab"[number % 2]} for number in range(100)], ["bot"], head=head)
    project.run(None, "--baseline", "--out", "main.jsonl")
    project.write("f.py.txt", "ab")
    write_spec(project, body, [{"bot": "GOOD" + "ac"[number % 2]} for number in range(100)], ["bot"], head=head)
    ran = project.run(None, "--against", "main.jsonl")
    assert (ran.code, ran.metrics()["s"]["change"]["value"]) == (1, -0.5)
