"""The shares of labels on the page."""

from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

SPEC = """
dataset d {
  rows: [{ id: 1, a: "late", b: "fine" }, { id: 2, a: "late", b: "Late" }, { id: 3, a: "fine", b: "fine" }]
  key: id
  cluster: a
}
target old { output: a }
target new { output: b }
eval e { dataset: d, targets: [old, new], metric kinds = share(output) }
"""


def test_each_label_is_shown_and_leads_to_its_rows(visit, project):
    with ThreadPoolExecutor(1) as thread:  # the browser has this thread's event loop
        thread.submit(project.run, SPEC, "--out", "page.html").result()
    page = visit(project.folder / "page.html")
    expect(page.locator(".metric .line.slice")).to_have_text(["fine", "late"])
    expect(page.locator(".metric .level b")).to_have_text(["0.333", "0.667", "0.667", "0.333"])
    page.locator(".metric a:has-text('2 with this label')").first.click()
    expect(page.locator("#rows article header a")).to_have_text(["Row 1", "Row 3"])


def test_a_label_that_should_be_rare_is_better_when_it_falls(visit, project):
    spec = SPEC.replace("share(output)", 'share(output), require kinds["late"] <= 0.5 for new')
    with ThreadPoolExecutor(1) as thread:
        thread.submit(project.run, spec.replace("cluster: a", ""), "--out", "page.html").result()
    page = visit(project.folder / "page.html")
    expect(page.locator(".metric a", has_text="(")).to_have_text(["1 fell (better)"])
