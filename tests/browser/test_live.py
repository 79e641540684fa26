"""The viewer follows the store."""

import pytest
from playwright.sync_api import expect

from tests.support.viewing import viewing

SOON = {"timeout": 30_000}


@pytest.fixture
def waiting(project, provider):
    """A run whose last two rows wait for a file."""
    provider.answer = "<reasoning>It is.</reasoning><verdict>yes</verdict>"
    project.write(
        "app.py",
        """
        import asyncio, pathlib

        async def answer(id):
            while id > 2 and not pathlib.Path(__file__).with_name(f"go{id}").exists():
                await asyncio.sleep(0.05)
            return "fine"
        """,
    )
    project.write(
        "spec.eval",
        """dataset d { rows: [{ id: 1 }, { id: 2 }, { id: 3 }, { id: 4 }], key: id }
        model m { id: "openai/m", backend: "direct", base_url: "URL" }
        rubric fine(output) { scale: yes_no, criteria: "Is it fine?" }
        target t { python: "app.py:answer" }
        eval e { dataset: d, targets: [t], judge: m, score s = fine(output) }""".replace("URL", provider.url),
    )
    started = []
    yield lambda *flags: started.append(project.start("run", "spec.eval", "--name", "slow", *flags)) or started[-1]
    for process in started:
        process.kill()
        process.communicate()


def test_a_new_run_appears_and_its_page_follows_it_to_its_end(visit, project, waiting):
    with viewing(project) as url:
        runs = visit(url)
        expect(runs.locator("h1:visible")).to_have_text("No runs yet")
        waiting()
        expect(runs.locator(".runs tbody tr")).to_contain_text("Running2 of 4 outputs so far", **SOON)
        runs.get_by_role("link", name="slow").focus()
        page = visit(url + "runs/last")
        expect(page.locator("h1")).to_have_text("Running 2 of 4 outputs so far.")
        assert "resume" not in page.inner_text("#answer") and page.locator("#answer .notice").count() == 0
        bar = page.locator("a.bar").get_attribute("href")
        page.get_by_label("Score", exact=True).select_option("s")
        page.get_by_label("Value").select_option("1")  # the finished run calls it "yes (1)"
        page.get_by_label("Search").fill("fine")
        page.evaluate("getSelection().selectAllChildren(document.querySelector('.status'))")
        project.write("go3", "")
        expect(page.get_by_role("alert")).to_contain_text("Updates are paused while text is selected", **SOON)
        page.evaluate("getSelection().removeAllRanges()")
        page.get_by_label("Search").select_text()
        expect(page.locator(".status")).to_contain_text("3 of 3 rows", **SOON)
        expect(page.get_by_label("Search")).to_be_focused()
        expect(page.locator(".trouble")).to_be_empty()
        project.write("go4", "")
        expect(page.locator("h1")).to_contain_text("Passed", **SOON)
        expect(page.locator(".metric .level b")).to_have_text("1.000")
        expect(page.locator(".status")).to_contain_text("4 of 4 rows")
        expect(page.get_by_label("Value")).to_have_value("yes (1)")
        expect(visit(url + "runs/last", bar).locator(".status")).to_contain_text("4 of 4 rows")
        runs.bring_to_front()
        expect(runs.locator(".runs .outcome")).to_have_text("Passed", **SOON)
        expect(runs.get_by_role("link", name="slow", exact=True)).to_be_focused()
    expect(runs.get_by_role("alert")).to_contain_text("not being updated", **SOON)


def test_a_killed_run_stops_looking_alive_until_it_is_resumed(visit, project, waiting):
    process = waiting()
    with viewing(project) as url:
        page = visit(url)
        expect(page.locator(".runs .outcome")).to_have_text("Running", **SOON)
        process.kill()
        expect(page.locator(".runs tbody tr")).to_contain_text("Incompleteit was killed before it ended", **SOON)
        expect(page.locator(".runs td").last).to_have_text("unknown")
        killed = visit(url + "runs/last")
        resumed = waiting("--resume")
        expect(killed.locator("h1")).to_contain_text("Running", **SOON)
        resumed.kill()
