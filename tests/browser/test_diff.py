"""A workspace's diff on the page."""

from playwright.sync_api import expect

SPEC = """
    dataset d { rows: [{ id: "a" }], key: id }
    target idle { command: ["true"], workspace: "repo", sandbox: false }
    target agent extends idle { command: ["sh", "-c", "sed -i s/old/new/ page.html; echo made > notes"] }
    eval e { dataset: d, targets: [idle, agent], score changed = len(files) }
"""


def test_a_row_names_the_changed_files_and_opens_on_their_diff(visit, project):
    project.write("repo/page.html", "<b>kept</b>\n<i>the old text</i>\n")
    project.write("spec.eval", SPEC)
    assert project.cli_in_thread("run", "spec.eval", "--out", "page.html").code == 0
    page = visit(project.folder / "page.html", "#row=a&q=made")
    expect(page.locator("article.row .episode")).to_have_text(
        ["no file was changed", "notes (new, +1), page.html (+1 -1)"]
    )
    expect(page.locator("dialog .diff .removed")).to_have_text(["- <i>the old text</i>"])
    expect(page.locator("dialog .diff .added")).to_have_text(["+ made", "+ <i>the new text</i>"])
