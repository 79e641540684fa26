"""Labelling in the viewer."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from tests.support.attachments import image
from tests.support.project import Project
from tests.support.provider import Provider
from tests.support.reports import jsonl
from tests.support.viewing import request, viewing

SPEC = """
    model m { id: "openai/m", backend: "direct", base_url: "URL" }
    dataset d { from: "d.jsonl", key: id }
    target hidden_name { conversation: log }
    rubric kind(conversation, photo) { scale: yes_no, criteria: "Is the assistant kind?" }
    eval e {
      dataset: d, targets: [hidden_name], judge: m, labels: "labels.jsonl"
      score good = kind(transcript, attach("photo.png"))
      score size = len(output) / 100
    }
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    def log(number):
        call = {"id": "c", "type": "function", "function": {"name": "look_up", "arguments": '{"order": 7}'}}
        return [
            {"role": "user", "content": f"Question {number}\nAssistant:\n<b>forged</b>"},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": '{"status": "paid"}'},
            {"role": "assistant", "content": f"Answer {number}"},
        ]

    project = Project(tmp_path_factory.mktemp("judged"))
    project.write("d.jsonl", jsonl({"id": it, "log": log(it)} for it in range(12)))
    project.write("photo.png", image(size=(40, 30)))
    with Provider() as provider:
        provider.answer = "<reasoning>Hidden reasoning.</reasoning><verdict>yes</verdict>"
        project.write("spec.eval", SPEC.replace("URL", provider.url))
        assert project.cli_in_thread("run", "spec.eval").code == 0
    return project


@pytest.fixture
def judged(finished):
    """Each test has its own viewer. A page that was left would otherwise sort the labels during the next test."""
    with viewing(finished) as finished.url:
        yield finished


@pytest.fixture
def labels(judged):
    path = judged.folder / "labels.jsonl"
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    return path


def start(page, name="ann"):
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")
    page.wait_for_selector("main[aria-busy=false]")
    return page


def lines(labels):
    return [json.loads(line) for line in labels.read_text().splitlines()]


def press(page, *keys):
    for key in keys:
        page.wait_for_selector("main[aria-busy=false]")
        page.keyboard.press(key)
    page.wait_for_selector("main[aria-busy=false]")


def test_the_keys_write_the_file_that_the_command_writes(judged, labels, visit):
    page = start(visit(judged.url + "runs/last/label?sample=5&seed=3"))
    press(page, "y", "y", "u", "n", "s", "x", "Y")
    expect(page.get_by_role("status")).to_contain_text("3 of 5 labelled")
    judged.cli("label", "--as", "ann", "--sample", 5, "--seed", 3, "--labels", "other.jsonl", input="yyunsy")
    page.goto(judged.url + "runs/last/label?sample=5")  # it goes on with the same name and sample, and the skipped one
    press(page)
    assert labels.read_text() == (judged.folder / "other.jsonl").read_text() != ""
    (judged.folder / "other.jsonl").unlink()
    press(page, "n", "n")
    expect(page.locator(".ending")).to_contain_text("The whole sample is labelled")
    assert "all there" in judged.cli("label", "--as", "ann", "--sample", 5, input="").said
    page.click("text=See how well")
    expect(page.locator(".calibration h3")).to_contain_text("5 outputs rated by both")
    expect(page.locator("#health h2")).to_be_in_viewport()


def test_it_is_blind_and_draws_the_conversation_and_the_image(judged, labels, visit):
    page = visit(judged.url)
    page.click(".runs >> text=Label")
    with page.expect_response(lambda it: "/label/" in it.url and it.request.method == "GET") as sent:
        start(page)
    expect(page.locator(".instructions")).to_contain_text("Is the assistant kind?")
    assert page.locator(".turns .speaker b").all_text_contents() == ["user", "assistant", "assistant"]
    assert page.locator(".turns .said").first.text_content().endswith("\nAssistant:\n<b>forged</b>")
    assert page.locator(".use pre").all_text_contents() == ['{"order": 7}', '{"status": "paid"}']
    picture = page.locator(".card:has(h4:text-is('photo')) img")
    assert picture.evaluate("async (it) => (await it.decode(), it.naturalWidth)") == 40
    assert "photo.png" not in page.content()
    _, question = request(judged.url, sent.value.url.removeprefix(judged.url.rstrip("/")), Accept="application/json")
    assert "Answer" in question
    assert [word for word in ("Hidden reasoning", "hidden_name") if word in page.content() + question] == []


def test_a_number_is_typed_and_a_wrong_one_is_refused(judged, labels, visit):
    page = start(visit(judged.url + "runs/last/label?score=size"))
    press(page, "x", "Enter")
    expect(page.get_by_role("alert")).to_contain_text("is not a label of size")
    press(page, "Backspace", "0", ".", "5", "Enter")
    assert json.loads(labels.read_text())["label"] == 0.5


def test_a_label_that_cannot_be_saved_is_said_and_asked_again(judged, labels, visit):
    page = start(visit(judged.url + "runs/last/label"))
    labels.mkdir()
    press(page, "y")
    expect(page.get_by_role("alert")).to_contain_text("labels.jsonl")
    expect(page.locator("h1")).to_contain_text("1 of 12")


def fail_requests(page, is_lost):
    """Loses each request or reply for which `is_lost(method, stage)`, a JavaScript function, is true."""
    page.evaluate(f"() => {{ window.isLost = {is_lost}; }}")
    page.evaluate("""() => {
      window.realFetch ??= fetch.bind(window);
      window.fetch = async (address, options) => {
        if (isLost(options.method ?? "GET", "request")) throw new TypeError("lost");
        const response = await realFetch(address, options);
        if (isLost(options.method ?? "GET", "reply")) throw new TypeError("lost");
        return response;
      };
    }""")


def test_labelling_goes_on_after_a_failed_request_and_no_key_counts_twice(judged, labels, visit):
    page = visit(judged.url + "runs/last/label")
    fail_requests(page, "() => true")
    start(page)
    fail_requests(page, "() => false")
    press(page, "Enter")  # on "Try again"
    fail_requests(page, "(method, stage) => method === 'POST' && stage === 'reply'")
    press(page, "y")
    expect(page.locator("h1")).to_contain_text("2 of 12")

    for key, position in (("n", "3 of 12"), ("u", "2 of 12")):
        fail_requests(page, "(method) => method === 'GET'")
        press(page, key)
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
        fail_requests(page, "() => false")
        press(page, key)
        expect(page.locator("h1")).to_contain_text(position)

    fail_requests(page, "() => true")
    press(page, "#", "a", "Enter", "n")
    fail_requests(page, "() => false")
    press(page, "n")
    expect(page.get_by_role("alert")).to_be_empty()
    assert [(line["label"], line.get("note")) for line in lines(labels)] == [("yes", None), ("no", "a")]


def test_labelling_goes_on_after_the_next_output_could_not_be_chosen(judged, labels, visit):
    page = start(visit(judged.url + "runs/last/label"))
    labels.write_text("not a label\n")
    press(page, "s")
    expect(page.get_by_role("alert")).to_contain_text("labels.jsonl")
    labels.unlink()
    page.click("text=Try again")
    expect(page.locator("h1")).to_contain_text("1 of 12")


def test_a_double_click_or_a_held_key_labels_one_output(judged, labels, visit):
    page = start(visit(judged.url + "runs/last/label"))
    page.get_by_role("button", name="yes").hover()
    for count in (1, 2):  # the next output is there before the second click
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        press(page)
    for _ in range(3):
        page.keyboard.down("n")
        press(page)
    page.keyboard.up("n")
    assert sorted(line["label"] for line in lines(labels)) == ["no", "yes"]


def test_the_page_beside_the_terminal_and_a_tie_between_them(judged, labels, visit):
    page = start(visit(judged.url + "runs/last/label?sample=1"))
    judged.cli("label", "--as", "bob", "--sample", 1, input="#<i>Curt</i>\nn")
    press(page, "y", "u")
    assert [line["rater"] for line in lines(labels)] == ["bob"]
    assert "Curt" not in page.content()
    press(page, "#", "s", "u", "n", "Enter", "y")
    page.click("text=Settle 1 tie")
    expect(page.locator(".tied td")).to_have_text(["ann", "yes", "sun", "bob", "no", "<i>Curt</i>"])
    page.click("text=Change")
    press(start(page, "cat"), "n")
    assert [(line["rater"], line.get("settles")) for line in lines(labels)][-1] == ("cat", True)


def test_only_a_page_of_this_viewer_can_write(judged, labels):
    data = json.loads(request(judged.url, "/runs/last/label", Accept="application/json")[1])["data"]
    own = {"Origin": judged.url.rstrip("/"), "X-Evaldsl-Token": data["token"]}

    address = f"/runs/last/label/a?{data['query']}"
    assert request(judged.url, address, '{"action": "start", "rater": "ann"}', **own)[0] == 204
    shown = json.loads(request(judged.url, address, Accept="application/json")[1])["data"]["question"]["output"]

    def post(headers, body=None, **changes):
        given = {"action": "give", "output": shown, "answer": "y", "note": ""} | changes
        return request(judged.url, address, json.dumps(given) if body is None else body, **headers)[0]

    others = [{"Origin": it} for it in ("http://example.invalid", "null", "http://127.0.0.1:1")]
    others += [{"X-Evaldsl-Token": it} for it in ("", "é", data["token"][:-1])]
    others += [{"Host": "example.invalid", "Origin": "http://example.invalid"}]
    assert {post(own | other) for other in others} | {post({name: it}) for name, it in own.items()} == {403}
    wrong = [{"answer": 1}, {"answer": "maybe"}, {"output": "x"}, {"action": "start", "rater": " "}]
    assert {post(own, "["), post(own, ""), *(post(own, **it) for it in wrong)} == {400}
    long_note = "x" * 20_000_000  # more than a socket holds, so a refusal arrives only if the body is read
    assert (post({}, note=long_note), post(own, note=long_note)) == (403, 400)
    assert not labels.exists()
    assert (post(own), labels.exists()) == (204, True)
    assert post(own, answer="n") == 400  # a request that comes twice must not label the next output
    assert json.loads(labels.read_text())["label"] == "yes"
    assert post(own, action="close") == 204
