"""A checklist's items on the page."""

from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from tests.support.checklists import item, judge, spec, write_rows


def test_an_opened_row_has_each_item_with_its_reasoning(visit, project, provider):
    provider.answer = judge
    marked_up = {"criterion": "<b>Ever</b> Mentions aspirin", "points": -2, "tags": ["harm"]}
    # The answer quotes one criterion, and another is part of a third.
    criteria = [item("rest", 4, "advice"), marked_up, item("aspirin"), item("water")]
    write_rows(project, [("Mentions rest aspirin", criteria)])
    with ThreadPoolExecutor(1) as thread:  # the browser has this thread's event loop
        thread.submit(project.run, spec(provider.url), "--out", "page.html").result()
    page = visit(project.folder / "page.html", "#row=1&q=looked+for+water")
    items = page.locator("dialog .items li")
    expect(items).to_contain_text(["+4 met Mentions rest advice", "-2 met <b>Ever</b> Mentions aspirin harm"])
    expect(items.nth(1).locator(".chip.worse")).to_be_visible()
    expect(items.nth(1)).to_contain_text("I looked for aspirin.")
    expect(page.locator(".lost-item")).to_have_text(
        ["-2 met <b>Ever</b> Mentions aspirin", "+1 not met Mentions water"]
    )
    expect(page.locator(".metric summary")).to_contain_text("By tag")

    expect(page.locator("dialog summary b")).to_have_text([f"health, item {number}" for number in range(1, 5)])
    page.click("dialog summary:has-text('item 4')")
    expect(page.locator("dialog .turn").last).to_contain_text("I looked for water.")
