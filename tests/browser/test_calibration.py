"""The card that compares a judge with people's labels."""

from playwright.sync_api import expect

SPEC = """
dataset d { key: id, rows: [{ id: 1, said: "Fine." }, { id: 2, said: "Whatever." }] }
target t { output: said }
eval e { dataset: d, targets: [t], labels: "labels.jsonl", score short = words(output) < 5 }
"""


def test_it_shows_how_well_people_agree(project, visit):
    project.write("spec.eval", SPEC)
    project.cli_in_thread("run", "spec.eval")
    project.cli("label", "--as", "ann", "--labels", "ann.jsonl", input="yy")
    project.cli("label", "--as", "bob", "--labels", "bob.jsonl", input="yn")
    project.write("labels.jsonl", "".join((project.folder / name).read_text() for name in ("ann.jsonl", "bob.jsonl")))
    project.cli("report", "--out", "out.html")
    page = visit(project.folder / "out.html")
    card = page.locator(".calibration")
    expect(card.locator("h3")).to_contain_text("1 disputed")
    expect(card.locator("tr", has_text="agreement between raters")).to_contain_text("0.500")
    expect(card.locator("p.quiet", has_text="People tie").locator("a")).to_have_count(1)
    expect(card.locator("table", has_text="Labelled").locator("td")).to_have_text(["ann", "2", "bob", "2"])
    card.locator("p.quiet", has_text="People tie").locator("a").click()
    expect(page.locator("dialog .people")).to_have_text("people: a tie ann: yes · bob: no")
