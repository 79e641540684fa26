"""An agent's row on the page, in a real browser."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support.agents import AGENT, REFUNDED, REFUNDING, call, scripted, write_agent
from tests.support.project import Project
from tests.support.provider import Answer, Provider

MARKUP = "<img src=x onerror=alert(1)>" + "x" * 200


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    """`brief` runs out of steps before it can refund."""
    project = Project(tmp_path_factory.mktemp("agents"))
    project.write("policy.md", "\n".join(f"Rule {n}." for n in range(40)))
    target = AGENT.replace('"The policy."', 'file("policy.md")')
    with Provider() as provider:
        provider.answer = scripted([call(MARKUP, note=MARKUP), *REFUNDING[:2], MARKUP])
        write_agent(project, provider.url, target, more=f"target brief {{ {target}, max_steps: 2 }}")
        spec = (project.folder / "spec.eval").read_text()
        project.write("spec.eval", spec.replace("[agent]", "[brief, agent], repeats: 2"))
        assert project.cli_in_thread("run", "spec.eval", "--out", "out.html").code == 0
    return project.folder / "out.html"


def test_two_episodes_stand_side_by_side(visit, agents):
    page = visit(agents)
    expect(page.locator(".row .episode").first).to_contain_text("2 steps, 1 tool error, ran out of steps")
    page.click(".row .key")
    turns = page.locator(".turns")
    expect(turns).to_have_count(2)  # the second repeat is folded
    left, right = (it.bounding_box() for it in turns.all())
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]
    expect(turns.last.locator(".use > summary code")).to_have_text([MARKUP, "look_up", "refund"])
    expect(turns.last.locator(".erred .chip")).to_have_text(["error"])
    expect(page.locator(".state").first).to_have_text('["7"].status "paid" → "refunded"')
    expect(page.locator(".agent").first).to_contain_text("The state is unchanged.")
    assert "tool_calls" not in page.inner_text("dialog") and page.locator("dialog img").count() == 0


def test_folds_work_by_keyboard(visit, agents):
    page = visit(agents, "#row=1")
    policy, result = page.locator(".by-system .said").first, page.locator(".use dl").first
    expect(result).to_be_visible()
    expect(policy).to_be_hidden()
    page.locator("summary:has-text('Conversation')").first.focus()
    for key in ("Tab", "Enter", "Tab", "Space"):
        page.keyboard.press(key)
    expect(policy).to_be_visible()
    expect(result).to_be_hidden()


def test_the_exact_requests_hold_the_history_once(visit, agents):
    side = visit(agents, "#row=1").locator(".agent").nth(1)
    side.get_by_text("Exact requests").click()
    requests = side.locator("summary:has-text('target, openai/bot')")
    expect(requests).to_have_count(4)
    for request in requests.all():
        request.click()
    expect(side.locator(".turn").last).to_contain_text(MARKUP)
    expect(side.locator(".turn:has-text('of the previous request')")).to_have_count(3)
    expect(side.locator(".turn:has-text('Rule 39.')")).to_have_count(1)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone(visit, agents, scheme):
    page = visit(agents, "#row=1", viewport={"width": 375, "height": 740}, color_scheme=scheme)
    expect(page.locator(".turns")).to_have_count(2)
    assert page.locator(".opened").evaluate("it => it.scrollWidth - it.clientWidth") == 0


def test_a_row_leads_with_the_episode_that_failed_and_has_its_traceback_beside_a_mock(visit, project, provider):
    calls = [
        {"name": "weather", "arguments": {}},
        {"name": "refund", "arguments": [8]},  # which is never run
        {"name": "refund", "arguments": {"order": 8}},
    ]
    first_steps = [call("refund", order=7), Answer(tool_calls=calls), call("refund", order=7)]
    provider.answer = lambda seen: "Done." if seen.messages[-1]["role"] == "tool" else first_steps.pop(0)
    mock = 'tool weather { description: "The weather.", returns: "sunny" }'
    target = AGENT.replace("look_up", "weather")
    write_agent(project, provider.url, target, f"{REFUNDED}, repeats: 3", mock, model="concurrency: 1")
    with ThreadPoolExecutor(1) as thread:  # the browser has this thread's event loop
        thread.submit(project.run, None, "--out", "out.html").result()
    page = visit(project.folder / "out.html", "#row=1")
    expect(page.locator("article.row .episode")).to_contain_text("2 tool errors")
    expect(page.locator("dialog .score").first).to_have_text("solved: false")
    expect(page.locator("dialog .use")).to_have_count(3)
    expect(page.locator("dialog .use").last).to_contain_text("shop.py")
    expect(page.locator("dialog dt:text-is('traceback')")).to_have_count(1)

    page = visit(project.folder / "out.html", "#score=solved&value=true")
    expect(page.locator(".row .episode")).to_have_text("2 steps, ended with an answer; called refund")


def test_a_log_is_drawn_once_beside_a_target_that_is_no_agent(visit, project):
    log = [{"role": "user", "content": "Where is it?"}, {"role": "assistant", "content": "Here."}]
    project.write("logs.jsonl", json.dumps({"id": 1, "log": log}))
    project.write(
        "spec.eval",
        """dataset logs { from: "logs.jsonl", key: id }
        target plain { output: "There." }
        target logged { conversation: log }
        eval e { dataset: logs, targets: [plain, logged], score here = output == "Here." }""",
    )
    assert project.cli_in_thread("run", "spec.eval", "--out", "out.html").code == 0
    page = visit(project.folder / "out.html", "#row=1")
    expect(page.locator(".turns .said")).to_have_text(["Where is it?", "Here."])
    assert page.inner_text("dialog").count("Where is it?") == 1
