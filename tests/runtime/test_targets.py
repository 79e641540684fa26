import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.provider import Answer, closed_port_url


def run(project, target, rows=({"q": "Why?"},), statements="score s = len(text(output))", head="", flags=()):
    project.write("data.jsonl", "".join(json.dumps(row) + "\n" for row in rows).encode())
    spec = f'{head}\ndataset d {{ from: "data.jsonl" }}\ntarget t {{ {target} }}\n'
    ran = project.run(spec + f"eval e {{\ndataset: d, targets: [t]\n{statements}\n}}", *flags)
    assert ran.code in (0, 3), ran.err
    return ran, project.rows()


def outputs(*arguments, **options):
    return [row["output"] for row in run(*arguments, **options)[1]]


def reasons(*arguments, **options):
    return [row["scores"]["s"].get("reason") for row in run(*arguments, **options)[1]]


@pytest.fixture(params=["litellm", "direct"])
def model(request, provider):
    fields = f'id: "openai/x", base_url: "{provider.url}", backend: "{request.param}"'
    return f"model m {{ {fields}, price: {{ input: 2, output: 10 }} }}"


class TestPrompts:
    def test_history_and_turns_make_one_conversation(self, project, provider, model):
        provider.answer = lambda seen: f"reply {len(seen.messages)}"
        row = {"earlier": [{"role": "user", "content": "{{ q }}"}, {"role": "assistant", "content": "Hi"}], "q": "Why?"}
        target = 'model: m, system: "Be brief.", history: earlier, turns: ["{{ q }}", "And then?"]'
        _, rows = run(project, target, [row], "let all = replies\nscore s = true", model)
        contents = [message["content"] for message in provider.requests[-1].messages]
        assert contents == ["Be brief.", "{{ q }}", "Hi", "Why?", "reply 4", "And then?"]
        assert (rows[0]["output"], rows[0]["lets"]["all"]) == ("reply 6", ["reply 4", "reply 6"])

    def test_tools_are_offered_and_never_run(self, project, provider, model):
        call = {"name": "find", "arguments": {"id": 7}}
        provider.answer = lambda seen: Answer(None, tool_calls=[call]) if "7" in seen.prompt else "None."
        target = 'model: m, user: q, tools: [{ name: "find", parameters: { type: "object" } }]'
        _, rows = run(project, target, [{"q": "Order 7"}, {"q": "Hi"}], "let c = tool_calls\nscore s = true", model)
        assert [(row["output"], row["lets"]["c"]) for row in rows] == [("", [call]), ("None.", [])]
        parameters = {"type": "object", "properties": {}}
        offered = [{"type": "function", "function": {"name": "find", "parameters": parameters}}]
        assert [seen.body["tools"] for seen in provider.requests] == [offered, offered]

    def test_with_a_schema_the_reply_is_a_record(self, project, provider, model):
        provider.answer = lambda seen: '{"city": "Oslo"}' if seen.prompt == "a" else "Oslo"
        target = 'model: m, user: q, schema: { type: "object" }, extract: reply.city'
        _, rows = run(project, target, [{"q": "a"}, {"q": "b"}], head=model)
        assert [row["output"] for row in rows] == ["Oslo", None]
        assert rows[1]["scores"]["s"]["reason"] == 'the reply is not JSON: "Oslo"'
        assert provider.requests[0].body["response_format"]["json_schema"]["schema"] == {"type": "object"}

    def test_latency_tokens_and_cost_stay_as_first_measured(self, project, provider, model):
        provider.answer = Answer("Hi", usage=(100, 20), delay=0.05)
        statements = "score s = latency\nscore n = tokens\nscore c = cost"
        first, again = (run(project, "model: m, user: q", statements=statements, head=model)[0] for _ in range(2))
        assert first.metrics() == again.metrics()
        assert first.metrics()["s"]["value"] >= 0.05
        assert (first.metrics()["n"]["value"], first.metrics()["c"]["value"]) == (120, pytest.approx(0.0004))
        assert len(provider.requests) == 1

    def test_a_list_of_models_makes_a_target_of_each(self, project, provider, model):
        provider.answer = lambda seen: seen.model
        head = model + '\nmodel n extends m { id: "openai/y" }'
        _, rows = run(project, "model: [m, n], user: q", statements="repeats: 2, score s = true", head=head)
        found = [(row["target"], row["repeat"], row["output"]) for row in rows]
        assert found == [("t.m", 1, "x"), ("t.m", 2, "x"), ("t.n", 1, "y"), ("t.n", 2, "y")]
        assert len(provider.requests) == 4
        assert list(project.run(None, "--target", "t.n").json["evals"]["e"]["targets"]) == ["t.n"]

    def test_an_eval_may_name_each_of_them(self, project, provider, model):
        rest = 'model n extends m { }\ndataset d { rows: [{ q: 1 }] }\ntarget t { model: [m, n], user: "Hi" }\n'
        ran = project.run(f"{model}\n{rest}eval e {{ dataset: d, targets: [t.n, t.m], score s = true }}")
        assert (list(ran.json["evals"]["e"]["targets"]), ran.json["evals"]["e"]["baseline"]) == (["t.n", "t.m"], "t.n")

    def test_a_reply_that_is_cut_off_is_scored_with_a_warning(self, project, provider, model):
        provider.answer = Answer("It is", finish="length")
        ran, rows = run(project, "model: m, user: q", head=model)
        assert (ran.code, rows[0]["output"], rows[0]["calls"][0]["truncated"]) == (0, "It is", True)
        assert ran.notices("warning") == {"cut-off"}

    def test_a_target_that_always_fails_is_noticed_though_no_score_reads_it(self, project, provider, model):
        provider.answer = Answer("No", status=400)
        assert run(project, "model: m, user: q", statements="score s = len(q)", head=model)[0].code == 3

    def test_a_reply_with_no_text_is_a_failure_if_it_was_cut_off_or_filtered(self, project, provider, model):
        answers = {"a": Answer(None), "b": Answer("", finish="length"), "c": Answer("x", finish="content_filter")}
        provider.answer = lambda seen: answers[seen.prompt]
        _, rows = run(project, "model: m, user: q", [{"q": q} for q in answers], head=model)
        assert (rows[0]["output"], [row["failure"]["cause"] for row in rows[1:]]) == ("", ["truncated", "filtered"])


class TestFunctions:
    def test_parameters_are_filled_from_columns_or_args(self, project):
        project.write("app.py", "async def answer(golden_answer, k=1):\n    return [golden_answer, k]\n")
        rows = [{"Golden Answer": "a", "other": 1}]
        assert outputs(project, 'python: "app.py:answer"', rows) == [["a", 1]]
        assert outputs(project, 'python: "app.py:answer", args: { golden_answer: "{{ other }}!", k: 4 }', rows) == [
            ["1!", 4]
        ]

    def test_it_imports_its_neighbours_and_may_return_objects(self, project):
        project.write("app/shapes.py", "import pydantic\nclass Source(pydantic.BaseModel):\n    title: str\n")
        project.write(
            "app/main.py",
            """
            from __future__ import annotations
            import dataclasses
            from shapes import Source

            @dataclasses.dataclass
            class Result:
                answer: str
                source: Source

            def answer(q):
                return Result(q, Source(title="FAQ"))
            """,
        )
        target = 'python: "app/main.py:answer", extract: reply.source.title'
        assert outputs(project, target) == ["FAQ"]

    def test_one_that_raises_keeps_its_own_traceback_and_the_run_goes_on(self, project):
        project.write(
            "app.py", "import sys\ndef answer(q):\n    if q == 'exit':\n        sys.exit(1)\n    return 1 / q\n"
        )
        ran, rows = run(project, 'python: "app.py:answer"', [{"q": 0}, {"q": "exit"}, {"q": 2}])
        assert [row["scores"]["s"]["status"] for row in rows] == ["unscored", "unscored", "ok"]
        traceback = rows[0]["failure"]["detail"]
        assert 'app.py", line 5, in answer' in traceback
        assert traceback.count("File ") == 1
        assert traceback.endswith("ZeroDivisionError: division by zero")
        assert ran.code == 3

    def test_none_and_nan_are_no_output(self, project):
        project.write("app.py", "def answer(q):\n    if q:\n        return float(q)\n")
        found = reasons(project, 'python: "app.py:answer"', [{"q": ""}, {"q": "nan"}, {"q": "0"}])
        assert found == ["`app.py:answer` returned None", "`app.py:answer` returned nan", None]

    def test_one_that_does_not_import_stops_the_run_before_any_call(self, project):
        project.write("app.py", "import no_such_package\ndef answer(q): ...\n")
        project.write("data.jsonl", '{"q": 1}')
        spec = 'dataset d { from: "data.jsonl" }\ntarget t { python: "app.py:answer" }\n'
        ran = project.run(spec + "eval e { dataset: d, targets: [t], score s = output }")
        assert ran.code == 2
        assert "No module named 'no_such_package'" in ran.err

    def test_slow_ones_run_side_by_side_up_to_their_concurrency(self, project):
        project.write(
            "app.py",
            """
            import threading
            meeting, inside = threading.Barrier(4), threading.Semaphore(4)
            def answer(q):
                assert inside.acquire(blocking=False)
                meeting.wait(20)
                inside.release()
                return q
            """,
        )
        rows = [{"q": n} for n in range(12)]
        assert outputs(project, 'python: "app.py:answer", concurrency: 4', rows) == list(range(12))

    def test_a_hang_ends_at_the_timeout_and_what_is_printed_spoils_no_json(self, project):
        project.write(
            "app.py",
            """
            import os, time
            print("loading")
            def answer(q):
                os.write(1, b"noise")
                time.sleep(3600 * q)
                return "done"
            """,
        )
        project.write("data.jsonl", '{"q": 0}\n{"q": 1}\n')
        spec = 'dataset d { from: "data.jsonl" }\ntarget t { python: "app.py:answer", timeout: 1.5 }\n'
        project.write("spec.eval", spec + "eval e { dataset: d, targets: [t], score s = len(output) }")
        ran = project.process("run", "spec.eval", "--json")
        assert (ran.code, ran.metrics()["s"]["n"], ran.metrics()["s"]["unscored"]) == (3, 1, 1)
        assert "noise" in ran.err

    @pytest.mark.parametrize(("cache", "calls"), [("false", 4), ("true", 2)])
    def test_it_runs_anew_unless_cached(self, project, cache, calls):
        project.write("app.py", "def answer(q):\n    print(q, file=open('calls', 'a'), flush=True)\n    return 1.5\n")
        for _ in range(2):
            assert outputs(project, f'python: "app.py:answer", cache: {cache}', [{"q": 1}, {"q": 2}]) == [1.5, 1.5]
        assert len((project.folder / "calls").read_text().split()) == calls

    def test_a_function_in_a_score_gets_one_rows_values(self, project):
        project.write(
            "checks.py",
            """
            async def grade(text, most=3):
                return None if text == "skip" else len(text) / most if text else {}["boom"]
            """,
        )
        rows = [{"q": "abcd"}, {"q": "skip"}, {"q": ""}]
        _, rows = run(
            project,
            "output: q",
            rows,
            "score s = grade(output, most: 8)",
            'function grade { python: "checks.py:grade" }',
        )
        assert [(row["scores"]["s"]["status"], row["scores"]["s"]["value"]) for row in rows] == [
            ("ok", 0.5),
            ("skipped", None),
            ("unscored", None),
        ]
        assert "KeyError" in rows[2]["scores"]["s"]["detail"]

    def test_one_that_raises_in_a_metric_leaves_the_run_incomplete(self, project):
        project.write("checks.py", "def spread(values):\n    raise ValueError('no')\n")
        ran, _ = run(
            project, "output: q", statements="metric m = f(q)", head='function f { python: "checks.py:spread" }'
        )
        assert (ran.code, ran.metrics()["m"]["value"]) == (3, None)

    def test_a_dataset_may_be_a_generator_that_is_called_once(self, project):
        project.write(
            "data.py", "def rows():\n    open('calls', 'a').write('x')\n    yield from ({'n': n} for n in range(4))\n"
        )
        evals = "eval a { dataset: d, score s = n }\neval b { dataset: d, score s = n * 2 }"
        ran = project.run('dataset d { python: "data.py:rows", where: n > 0 }\n' + evals)
        assert (ran.metrics(eval="a")["s"]["value"], ran.metrics(eval="b")["s"]["value"]) == (2, 4)
        assert (project.folder / "calls").read_text() == "x"


@pytest.fixture
def service():
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append((self.command, self.path, self.headers, body))
            time.sleep(3 * ("slow" in self.path))
            text = "<html>" if "page" in self.path else json.dumps({"answer": "Hi", "key": self.headers["X-Key"]})
            self.send_response(503 if "down" in self.path else 200)
            if "encoded" in self.path:  # /encoded/ACTUAL/DECLARED
                actual, declared = self.path.split("/")[2:]
                self.send_header("Content-Type", "application/json" + f"; charset={declared}" * bool(declared))
            self.end_headers()
            self.wfile.write('"Kış"'.encode(actual) if "encoded" in self.path else text.encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.url, server.seen = f"http://127.0.0.1:{server.server_port}", seen
        yield server
        server.shutdown()


class TestServices:
    def test_row_values_stay_values(self, project, service):
        nasty = '../a b?x=1&y=#é"%2F'
        target = 'http: "{{ base }}/ask/{{ q }}?q={{ q }}", body: { q: q, all: ["{{ n }}", n] }, headers: { "X-N": n }'
        found = outputs(
            project, target + ", extract: reply.answer", [{"q": nasty, "n": 2}], head=f'let base = "{service.url}"'
        )
        method, path, headers, body = service.seen[0]
        assert (found, method, headers["X-N"]) == (["Hi"], "POST", "2")
        assert urlsplit(path).path.count("/") == 2
        assert parse_qs(urlsplit(path).query) == {"q": [nasty]}
        assert json.loads(body) == {"q": nasty, "all": ["2", 2]}

    def test_a_line_break_cannot_add_a_header(self, project, service):
        found = reasons(project, f'http: "{service.url}", headers: {{ "X-Q": q }}', [{"q": "a\r\nX-Admin: 1"}])
        assert ("line break" in found[0], service.seen) == (True, [])

    def test_each_failure_leaves_its_row_unscored(self, project, service):
        rows = [{"q": q} for q in ("down", "page", "slow", "fine")]
        down, page, slow, fine = reasons(project, f'http: "{service.url}/{{{{ q }}}}", timeout: 1.5', rows)
        assert ("503" in down, "not JSON" in page, "1.5 s" in slow, fine) == (True, True, True, None)
        with closed_port_url() as url:
            assert "could not be reached" in reasons(project, f'http: "{url}"')[0]

    def test_a_secret_header_is_sent_and_kept_nowhere(self, project, service, monkeypatch):
        monkeypatch.setenv("EVALDSL_SERVICE", "hunter2-hunter2")
        target = f'http: "{service.url}", headers: {{ "X-Key": "Bearer " + secret("EVALDSL_SERVICE") }}, cache: true'
        ran, rows = run(project, target)
        assert service.seen[0][2]["X-Key"] == "Bearer hunter2-hunter2"
        assert rows[0]["output"]["key"] == "Bearer [secret]"
        assert not any(b"hunter2" in path.read_bytes() for path in project.folder.rglob("*") if path.is_file())
        assert "hunter2" not in ran.said
        monkeypatch.setenv("EVALDSL_SERVICE", "another-key-entirely")
        run(project, target)
        assert len(service.seen) == 1


class TestPrograms:
    def command(self, project, code, arguments="q"):
        project.write("bot.py", "import json, sys, time\n" + code)
        return f'command: [{json.dumps(sys.executable)}, "bot.py", {arguments}]'

    def test_arguments_reach_it_without_a_shell(self, project):
        target = self.command(project, "print(json.dumps([sys.argv[1:], sys.stdin.read()]))", 'q, "n={{ n }}"')
        nasty = "a b; $(touch pwned) `id` *"
        assert outputs(project, target + ", stdin: { n: n }", [{"q": nasty, "n": 1}]) == [[[nasty, "n=1"], '{"n": 1}']]

    def test_what_is_not_json_is_text(self, project):
        assert outputs(project, self.command(project, "print('[draft]', sys.argv[1])")) == ["[draft] Why?"]

    def test_a_crash_and_a_hang_leave_their_rows_unscored(self, project):
        code = "time.sleep(3600) if sys.argv[1] == 'hang' else sys.exit('no such order')"
        crash, hang = reasons(project, self.command(project, code) + ", timeout: 3", [{"q": "crash"}, {"q": "hang"}])
        assert crash.endswith("exited with status 1: no such order")
        assert "did not reply in 3 s" in hang

    def test_one_that_is_not_there_is_named_before_any_call(self, project):
        spec = 'dataset d { rows: [{ a: 1 }] }\ntarget t { command: ["./bot"] }\n'
        ran = project.run(spec + "eval e { dataset: d, targets: [t], score s = output }")
        assert (ran.code, "`./bot`" in ran.err) == (2, True)


class TestRecorded:
    SPEC = """
        dataset d { from: "data.csv", key: "id" }
        target a { output: answer, where: system == "a" }
        target b extends a { where: system == "b" }
        eval e { dataset: d, targets: [a, b], score s = output == "right", score slow = latency }
    """

    @pytest.fixture(autouse=True)
    def data(self, project):
        rows = [f"{n},a,{'right' if n < 2 else 'wrong'},1" for n in range(6)] + [
            f"{n},b,right,2" for n in (5, 4, 3, 2, 1, 0)
        ]
        project.write("data.csv", "\n".join(["id,system,answer,latency", *rows]))

    def test_targets_pair_on_the_key_and_a_latency_column_is_theirs(self, project):
        metrics = project.run(self.SPEC).metrics()
        assert (metrics["s"]["change"]["rose"], metrics["s"]["change"]["n"], metrics["slow"]["value"]) == (4, 6, 2)

    @pytest.mark.parametrize("flags", [("--limit", 3), ("--sample", 3), ("--sample", 3, "--seed", 9)])
    def test_fewer_rows_still_pair(self, project, flags):
        change = project.run(self.SPEC, *flags).metrics()["s"]["change"]
        assert (change["n"], change["unmatched"]) == (3, 0)

    def test_a_key_must_be_unique_within_a_target(self, project):
        ran = project.run(self.SPEC.replace('system == "b"', "true"))
        assert (ran.code, "both here and at" in ran.err) == (2, True)


class TestSimilarity:
    def test_embeddings_are_cached_like_any_call(self, project, provider, model):
        vectors = {"a": [1, 0], "b": [0.6, 0.8], "ref": [1, 0]}
        provider.answer = lambda seen: Answer(embedding=vectors[seen.prompt])
        for _ in range(2):
            _, rows = run(
                project, "output: q", [{"q": "a"}, {"q": "b"}], 'score s = similarity(output, "ref", model: m)', model
            )
            assert [row["scores"]["s"]["value"] for row in rows] == pytest.approx([1, 0.6])
        assert len(provider.requests) == 3


@pytest.mark.parametrize(
    ("actual", "declared", "output"),
    [
        ("cp1254", "windows-1254", "Kış"),
        ("utf-16", "UTF-16", "Kış"),
        ("utf-8-sig", "", "Kış"),
        ("cp1254", "", None),
        ("utf-8", "nonsense", None),
    ],
)
def test_a_services_reply_follows_its_declared_charset(project, service, actual, declared, output):
    target = f'target t {{ http: "{service.url}/encoded/{actual}/{declared}" }}'
    project.run(
        f"dataset d {{ rows: [{{ n: 1 }}] }}\n{target}\neval e {{ dataset: d, targets: [t], score s = len(output) }}"
    )
    (row,) = project.rows()
    assert (row["output"], row.get("failure", {}).get("cause")) == (output, None if output else "bad encoding")
