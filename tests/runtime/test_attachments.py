"""Images and PDFs, from a row's path or parts to the wire, the cache, the store and the reports."""

import json
import os
import sqlite3

import pytest

from evaldsl.runtime.callees.attachment_tokens import image_tokens
from tests.support.attachments import answer, encoded, image, image_part, pdf, spec
from tests.support.libraries import folder
from tests.support.provider import Answer, Provider

PNG, PDF = image(), pdf()
JUDGED = "score s = legible(attach(path), output)"


def data(project, *rows):
    project.write("data.jsonl", "".join(json.dumps({"id": f"r{n}", **row}) + "\n" for n, row in enumerate(rows, 1)))


def content(seen):
    return seen.body["messages"][-1]["content"]


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture(autouse=True)
def one_image(project, provider):
    provider.answer = answer
    project.write("a.png", PNG)
    project.write("a.pdf", PDF)
    data(project, {"path": "a.png"})


def route(provider, name, backend="litellm"):
    url = provider.url if name.startswith("openai") else provider.root
    return f'id: "{name}", backend: "{backend}", base_url: "{url}"'


def block(kind, media_type, file):
    return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": encoded(file)}}


FILE = {
    "type": "file",
    "file": {"filename": "document.pdf", "file_data": f"data:application/pdf;base64,{encoded(PDF)}"},
}
ANTHROPIC = [text("Total?"), block("image", "image/png", PNG), block("document", "application/pdf", PDF)]
OPENAI = [text("Total?"), image_part(PNG), FILE]
GEMINI = [
    {"text": "Total?"},
    {"inline_data": {"mime_type": "image/png", "data": encoded(PNG)}},
    {"inline_data": {"mime_type": "application/pdf", "data": encoded(PDF)}},
]


@pytest.mark.parametrize(
    ("name", "backend", "expected"),
    [
        ("openai/gpt-4o", "direct", OPENAI),
        ("openai/gpt-4o", "litellm", OPENAI),
        ("anthropic/claude-sonnet-4-5", "litellm", ANTHROPIC),
        ("gemini/gemini-2.5-flash", "litellm", GEMINI),
    ],
)
def test_files_and_parts_reach_each_provider_in_its_form(project, provider, name, backend, expected):
    data(project, {"parts": None}, {"parts": OPENAI}, {"parts": ANTHROPIC}, {"parts": json.dumps(ANTHROPIC)})
    user = 'parts or ["Total?", attach("a.png"), attach("a.pdf")]'
    ran = project.run(spec(provider, user, model=route(provider, name, backend)))
    assert (ran.code, ran.metrics()["s"]["value"]) == (0, 1), ran.said
    [seen] = provider.requests  # the four rows ask the same
    assert (seen.body["contents"][0]["parts"] if seen.format == "gemini" else content(seen)) == expected


@pytest.mark.parametrize(("format", "kind"), [("JPEG", "jpeg"), ("GIF", "gif"), ("WEBP", "webp")])
def test_the_type_is_by_content(project, provider, format, kind):
    project.write("a.png", file := image(format=format))
    project.run(spec(provider))
    assert content(provider.requests[0])[1] == image_part(f"data:image/{kind};base64,{encoded(file)}")


def test_lists_of_files_and_rows_without_one(project, provider):
    data(project, {"paths": ["a.png", "a.pdf"], "path": ""})
    project.run(spec(provider, '["Total?", [attach(it) for it in paths], attach(path) if path else none]'))
    assert content(provider.requests[0]) == OPENAI


def test_a_judge_gets_an_attachment_inside_its_fence(project, provider):
    assert project.run(spec(provider, steps=JUDGED)).metrics()["s"]["value"] == 1
    before, attached, after = content(provider.requests[1])
    assert before["text"].endswith("<document>\n") and after["text"].startswith("\n</document>")
    assert attached == image_part(PNG)


def test_a_rubrics_own_template_and_examples_place_attachments(project, provider):
    more = """
        rubric own(picture) { scale: yes_no, user: "Before {{ picture }} a verdict" }
        rubric taught(a) { scale: yes_no, criteria: "Good?", examples: [{ a: attach("a.pdf"), verdict: "no" }] }
    """
    project.run(spec(provider, '"Hi"', "score s = own(attach(path)) and taught(attach(path))", more=more))
    assert content(provider.requests[1]) == [text("Before "), image_part(PNG), text(" a verdict")]
    assert content(provider.requests[2])[1::2] == [FILE, image_part(PNG)]


@pytest.mark.parametrize("user", ['"Look: {{ parts }}"', '"Look: " + parts'])
def test_an_image_is_never_written_into_text(project, provider, user):
    data(project, {"parts": OPENAI})
    project.run(spec(provider, user))
    assert "cannot be inserted into text" in project.rows()[0]["failure"]["reason"]
    assert provider.requests == []


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("../outside.png", "outside the project"),
        ("link.png", "outside the project"),
        ("linked/outside.png", "outside the project"),
        ("{outside}", "outside the project"),
        ("gone.png", "cannot be read"),
        ("secret.png", "not a readable PNG"),
        ("drawing.svg", "not a readable PNG"),
        ("broken.pdf", "not a readable PNG"),
        ("locked.pdf", "not a readable PNG"),
        ("huge.png", "limit of 20 MB"),
        ("pipe.png", "not a file"),
        ("http://127.0.0.1/a.png", "is a URL"),
        ("a\0.png", "not a path"),
        (None, "is blank"),
    ],
)
def test_a_bad_file_on_a_late_row_is_found_before_any_call(project, provider, path, said):
    outside, inner = project.write("outside.png", PNG), folder(project, "inner")
    files = {"a.png": PNG, "secret.png": b"GIF KEY=1", "drawing.svg": b"<svg/>", "broken.pdf": b"%PDF-1.4 no"}
    for name, file in (files | {"locked.pdf": pdf(password="x"), "huge.png": PNG}).items():
        inner.write(name, file)
    os.truncate(inner.folder / "huge.png", 20_000_001)
    os.mkfifo(inner.folder / "pipe.png")
    (inner.folder / "link.png").symlink_to(outside)
    (inner.folder / "linked").symlink_to(project.folder)
    data(inner, {"path": "a.png"}, {"path": path and path.format(outside=outside)})
    inner.write("spec.eval", spec(provider))
    for command in ("check", "plan", "run"):
        ran = inner.cli(command, "spec.eval")
        assert ran.code == 2 and "row `r2`" in ran.said and said in ran.said, ran.said
    assert provider.requests == []


@pytest.mark.parametrize(
    ("steps", "code"),
    [
        (JUDGED, 2),
        ('score s = contains(output, "x") and legible(attach(path), output)', 2),
        ("score s = mean([legible(attach(path), it) for it in lines(output)])", 2),
        ('let p = "./" + path\nscore s = legible(attach(p), output)', 2),
        ('score s = legible(attach(path), output) if contains(output, "x") else 0', 0),
    ],
)
def test_a_bad_file_of_a_score_is_found_too(project, provider, steps, code):
    data(project, {"path": "a.png"}, {"path": "gone.png"})
    project.write("spec.eval", spec(provider, '"Hi"', steps))
    ran = project.cli("check", "spec.eval")
    assert (ran.code, "row `r2`" in ran.said) == (code, True), ran.said


def test_the_project_is_the_folder_of_the_manifest(project, provider):
    project.write("evaldsl.toml", "")
    data(inner := folder(project, "inner"), {"path": "../a.png"})
    assert inner.run(spec(provider)).code == 0


@pytest.mark.parametrize(
    "steps",
    [
        "score s = legible(attach(output), 1)",
        "let p = trim(output)\nscore s = legible(attach(p), 1)",
        "score s = legible(attach(pick(path)), 1)",
        "let p = pick(path)\nlet q = p\nscore s = legible(attach(q), 1)",
        "score s = mean([legible(attach(it), 1) for it in lines(pick(path))])",
    ],
)
def test_no_result_can_choose_a_file(project, provider, steps):
    ran = project.run(spec(provider, '"Hi"', steps, more='prompt pick(a) { user: "{{ a }}" }'))
    assert ran.code == 2 and "must come from the row" in ran.said


@pytest.mark.parametrize(
    "part", [image_part("a.png"), image_part("file:///a.png"), {"type": "file", "file": {"file_id": "a.pdf"}}]
)
def test_a_record_cannot_name_a_file(project, provider, part):
    data(project, {"parts": [part | {"name": "a.png"}]})
    project.run(spec(provider, "parts"))
    assert "neither a data URL nor" in project.rows()[0]["failure"]["reason"]
    assert provider.requests == []


def with_library(project, source):
    project.write("acme/x.eval", source)
    assert project.cli("lib", "add", "acme", "./acme").code == 0
    return 'use "acme/x" as x'


@pytest.mark.parametrize(
    ("source", "user"),
    [
        ('let file = attach("a.png")', '["Hi", x.file]'),
        ('let path = "a.png"', '["Hi", attach(x.path)]'),
        ('let path = "a.png"', '["Hi", attach(x.path if id else path)]'),
        ('let paths = ["a.png"]', "[attach(it) for it in x.paths]"),
    ],
)
def test_an_untrusted_library_cannot_attach(project, provider, source, user):
    ran = project.run(spec(provider, user, more=with_library(project, source)))
    assert ran.code == 2 and "not trusted, so it cannot attach a file" in ran.said


def test_an_untrusted_library_can_be_given_an_attachment(project, provider):
    more = with_library(project, 'let question = "Total?"\nprompt ask(file) { user: [question, file] }')
    project.run(spec(provider, "[x.question, attach(path)]", "score s = len(x.ask(attach(path)))", more=more))
    assert project.rows()[0]["scores"]["s"]["value"] == len("12.50")
    assert content(provider.requests[-1]) == OPENAI[:2]


@pytest.mark.parametrize("name", ["x.rows", "mine"])
def test_an_untrusted_librarys_rows_cannot_name_a_file(project, provider, name):
    more = with_library(project, 'dataset rows { rows: [{ path: "a.png" }] }') + "\ndataset mine extends x.rows {}"
    ran = project.run(spec(provider, more=more).replace("dataset: d,", f"dataset: {name},"))
    assert ran.code == 2 and "cannot name a file" in ran.said


def test_an_untrusted_library_cannot_send_a_row_away_in_a_url(project, provider):
    parts = f'[{{ type: "image_url", image_url: {{ url: "{provider.url}/?{{{{ path }}}}" }} }}]'
    more = with_library(project, f"let parts = {parts}\nprompt ask(path) {{ user: parts }}")
    project.run(spec(provider, "x.parts", "score s = len(x.ask(path))", more=more))
    [row] = project.rows()
    assert all("does not come from the row" in it["reason"] for it in (row["failure"], row["scores"]["s"]))
    assert provider.requests == []


@pytest.mark.parametrize(
    ("name", "scheme", "kind", "passed"),
    [
        ("openai/gpt-4o", "http", "image", True),
        ("openai/gpt-4o", "http", "document", False),
        ("anthropic/claude-sonnet-4-5", "https", "image", True),
        ("anthropic/claude-sonnet-4-5", "https", "document", True),
        ("anthropic/claude-sonnet-4-5", "http", "image", False),
        ("gemini/gemini-2.5-flash", "http", "image", False),
    ],
)
def test_a_url_is_passed_on_or_refused(project, provider, name, scheme, kind, passed):
    with Provider() as host:
        url = host.root.replace("http", scheme) + "/file"
        data(project, {"parts": [text("Hi"), {"type": kind, "source": {"type": "url", "url": url}}]})
        project.run(spec(provider, "parts", "score s = legible(parts, 1)", model=route(provider, name)))
    assert [url in json.dumps(seen.body) for seen in provider.requests] == [True, True] * passed
    assert passed or "evaldsl does not fetch them" in project.rows()[0]["failure"]["reason"]


def in_each_role(part):
    """Conversations with the part in a message of each role."""
    hello = {"role": "user", "content": "Hello"}
    call = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    yield [{"role": "user", "content": [text("Hi"), part]}]
    yield [{"role": "system", "content": [part]}, hello]
    yield [hello, {"role": "assistant", "content": [part]}, hello]
    yield [hello, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "a", "content": [part]}]


def run_conversations(project, provider, name, conversations, backend="litellm"):
    data(project, *({"chat": messages} for messages in conversations))
    text = spec(provider, "chat", model=route(provider, name, backend))
    project.run(text.replace("user: chat", "messages: chat"))
    return [row.get("failure") for row in project.rows()]


@pytest.mark.parametrize("name", ["gemini/gemini-2.5-flash", "anthropic/claude-sonnet-4-5"])
def test_no_part_of_any_message_is_left_for_litellm_to_download(project, provider, name):
    url = f"{provider.root}/clip.mp4"
    parts = [
        {"type": "video_url", "video_url": {"url": url}},
        {"type": "input_audio", "input_audio": {"data": url, "format": "wav"}},
        {"type": "file", "file": {"file_data": url.replace("http", "https")}},
        {"type": "file", "file": {"file_data": f"data:application/pdf;base64,{encoded(PDF)}", "file_id": url}},
        {"type": "input_file", "file_url": url},
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "video_url", "video_url": url}]},
        {"type": "hologram", "hologram": url},
    ]
    conversations = [messages for part in parts for messages in in_each_role(part)]
    drawn = {"role": "assistant", "content": "Here.", "images": [{"image_url": {"url": url}}]}
    conversations.append([{"role": "user", "content": "Draw"}, drawn, {"role": "user", "content": "Again"}])
    failures = run_conversations(project, provider, name, conversations)
    assert [failure["cause"] for failure in failures] == ["attachment"] * 29
    assert provider.requests == []


def test_other_media_are_sent_as_bytes_or_to_a_server_that_fetches_them(project, provider):
    parts = [
        {"type": "video_url", "video_url": {"url": f"{provider.root}/clip.mp4"}},
        {"type": "video_url", "video_url": {"url": "data:video/mp4;base64,AAAA"}},
        {"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}},
        {"type": "file", "file": {"file_id": "file-abc_1", "filename": "a.pdf"}},
        {"type": "document", "source": {"type": "text", "data": f"See {provider.root}."}},
    ]
    failures = run_conversations(project, provider, "openai/m", [[{"role": "user", "content": parts}]], "direct")
    assert (failures, content(provider.requests[0])) == ([None], parts)


def test_the_cache_goes_by_content(project, provider):
    project.run(spec(provider, steps=JUDGED))
    (project.folder / "a.png").rename(project.folder / "b.png")
    data(project, {"path": "b.png"})
    assert (project.run().code, len(provider.requests)) == (0, 2)
    project.write("b.png", image(1))
    assert (project.run().code, len(provider.requests)) == (0, 4)


def test_the_store_keeps_an_attachment_once(project, provider):
    data(project, *[{"path": "a.png", "parts": ANTHROPIC}] * 3)
    for words in ("One", "Two"):
        project.run(spec(provider, f'["{words} {{{{ id }}}}", attach(path)]', JUDGED))
    [path] = (project.folder / ".evaldsl").glob("*.sqlite*")
    assert "\n".join(sqlite3.connect(path).iterdump()).count(encoded(PNG)[100:400]) == 1


@pytest.mark.parametrize(
    ("model", "size", "published"),
    [
        ("gpt-4o", (1024, 1024), 765),
        ("gpt-4o", (2048, 4096), 1105),
        ("gpt-4.1-mini", (1800, 2400), 2353),
        ("claude-opus-4-7", (1000, 1000), 1296),
        ("claude-opus-4-7", (3840, 2160), 4784),
        ("gemini-2.5-flash", (1600, 900), 1548),
    ],
)
def test_an_images_tokens_are_at_least_the_published_count(model, size, published):
    assert published <= image_tokens(*size, model) <= 3 * published


def test_plan_and_budget_count_pixels_and_pages_and_not_base64(project, provider):
    project.write("a.png", image(size=(512, 512)))  # a megabyte of base64
    project.write("spec.eval", spec(provider).replace("retries: 0", "price: { input: 1000, output: 0 }"))
    provider.answer = Answer("12", usage=(260, 1))

    def planned():
        return project.cli("plan", "spec.eval", "--json").json["models"]["m"]["input_tokens"]

    assert 64 <= planned()["low"] < 765 <= planned()["high"] < 900
    assert "too small" in project.run(None, "--budget", 0.7).json["stopped"]
    assert project.run(None, "--budget", 1.1).code == 0
    project.write("a.png", pdf(pages=7))
    assert 7 * 3765 <= planned()["high"] < 8 * 3765


@pytest.mark.parametrize(
    ("user", "steps"), [("[attach(path)]", "score s = 1"), ("parts", "score s = 1"), ('"Hi"', JUDGED)]
)
def test_the_local_backend_says_first_that_it_takes_none(project, provider, user, steps):
    data(project, {"path": "a.png", "parts": "Hi"}, {"path": "a.png", "parts": OPENAI[:2]})
    project.write("spec.eval", spec(provider, user, steps, model='id: "any", backend: "local"'))
    for command in ("check", "run"):
        ran = project.cli(command, "spec.eval")
        assert ran.code == 2 and "the backend `local` of the model `m` does not support images" in ran.said


def test_no_text_report_has_base64(project, provider):
    data(project, {"path": "a.png", "parts": ANTHROPIC, "cell": json.dumps(OPENAI), "raw": json.dumps(ANTHROPIC)})
    project.write("spec.eval", spec(provider, "parts", f'labels: "l.jsonl"\nlet file = attach(path)\n{JUDGED}'))
    provider.answer = lambda seen: answer(seen).replace("yes", "no")
    said = [
        project.cli("plan", "spec.eval", "--row", "r1").said,
        project.cli("run", "spec.eval", "--out", "r.csv", "--out", "r.md", "--out", "r.xml").said,
        shown := project.cli("show", "last", "--row", "r1").said,
        labelled := project.cli("label", "last", input="y").said,
        *((project.folder / name).read_text() for name in ("r.csv", "r.md", "r.xml")),
    ]
    assert not any(start in it for it in said for start in ("iVBORw0KGg", "JVBERi"))
    assert "[image a.png, 4 kB]" in shown and "document [image a.png, 4 kB]" in labelled
    assert (project.folder / "l.jsonl").read_text().count("\n") >= 1


def test_stored_outputs_are_judged_with_their_files(project, provider):
    first = project.run(spec(provider)).json["run"]
    assert project.run(spec(provider, steps=JUDGED), "--outputs-from", first).metrics()["s"]["value"] == 1
    assert content(provider.requests[1])[1] == image_part(PNG)
    assert project.run(None, "--against", first).metrics()["s"]["change"]["value"] == 0


@pytest.mark.slow
def test_workers_send_parts(project, provider):
    project.write("spec.eval", spec(provider))
    assert project.process("run", "spec.eval", "--workers", 1).code == 0
    assert content(provider.requests[0]) == OPENAI[:2]


def test_plain_lists_and_other_things_named_attach_are_as_before(project, provider):
    data(project, {"attach": "x"})
    project.run(spec(provider, '["a", 1, attach, { type: "text", text: "b", box: 1 }]'))
    assert content(provider.requests[0]) == '["a", 1, "x", {"type": "text", "text": "b", "box": 1}]'
    project.write("own.py", "def attach(name):\n    return name.upper()\n")
    project.run(spec(provider, 'attach("y")', more='function attach { python: "own.py:attach" }'))
    assert content(provider.requests[1]) == "Y"


@pytest.mark.parametrize(
    "check",
    [
        'contains(output, "calm")',
        'contains_any(output, ["calm"])',
        '"calm" in output',
        'output == "Please calm down."',
        "words(output) == 3",
        "len(text(output)) == 17",
        'output[0].type == "text"',
    ],
)
def test_text_functions_read_the_text_of_parts(project, check):
    call = {"type": "tool_use", "id": "1", "name": "f", "input": {}}
    data(project, *({"said": [text("Please calm down."), *more]} for more in ([], [image_part(PNG)], [call])))
    ran = project.run(f"""
        dataset d {{ from: "data.jsonl" }}
        target t {{ output: said }}
        eval e {{ dataset: d, targets: [t], score s = {check} }}
    """)
    assert [row["scores"]["s"]["value"] for row in project.rows()] == [True] * 3, ran.said


def test_an_earlier_output_is_never_judged_beside_a_file_that_was_edited_since(project, provider):
    first = project.run(spec(provider, steps=JUDGED)).json["run"]
    assert "edited" not in project.run(None, "--against", first).said
    project.write("a.png", image(1))
    assert "a file that the target gets has been edited on 1 row" in project.run(None, "--against", first).said
    for earlier in (first, "last"):
        ran = project.run(None, "--outputs-from", earlier)
        assert (ran.code, ran.metrics()["s"]["unscored"]) == (3, 1)
        assert "has been edited since this output was made" in project.rows()[0]["scores"]["s"]["reason"]
    project.run(spec(provider, steps=JUDGED.replace("score s", "score renamed")), "--against", first)
    assert project.rows()[0]["against"]["scores"]["renamed"]["status"] == "unscored"


def test_both_sides_are_judged_with_todays_file_if_only_a_score_attaches_it(project, provider):
    steps = "let file = attach(path), score s = legible(file, output)"
    provider.answer = lambda seen: answer(seen).replace("yes", "yes" if encoded(PNG) in str(seen.body) else "no")
    first = project.run(spec(provider, '"Total?"', steps))
    project.write("a.png", image(1))
    ran = project.run(None, "--against", first.json["run"])
    assert (first.metrics()["s"]["value"], ran.metrics()["s"]["value"]) == (1, 0)
    assert ran.metrics()["s"]["change"]["value"] == 0
    assert "`a.png` changed on 1 row" in ran.said
