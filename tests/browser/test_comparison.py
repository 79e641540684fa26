"""The page of a run that is compared with an earlier one."""

import pytest
from playwright.sync_api import expect

from tests.support.project import Project
from tests.support.reports import jsonl
from tests.support.viewing import expect_rows, report_of

SPEC = """
    dataset d { from: "d.jsonl", key: id }
    target bot { output: COLUMN }
    eval e {
      dataset: d, targets: [bot], tolerate: 1
      score right = 1 / number(output) == 1
      metric share = mean(right) by topic
    }
"""


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """Twelve rows of `refunds` fall and twelve others rise, so the whole does not change."""
    pairs = [("0", "1"), ("1", "0"), ("1", "1.0"), ("1", "1"), *[("1", "2")] * 12, *[("2", "1")] * 12]
    project = Project(tmp_path_factory.mktemp("compared"))
    rows = (
        {"id": f"r{at}", "topic": "refunds" if b == "2" else f"topic {at % 3}", "first": a, "second": b}
        for at, (a, b) in enumerate(pairs)
    )
    project.write("d.jsonl", jsonl(rows))
    project.write("spec.eval", SPEC.replace("COLUMN", "first"))
    report_of(project, "--name", "main")
    project.write("spec.eval", SPEC.replace("COLUMN", "second"))
    return report_of(project, "--against", "main")


def test_the_first_screen_names_a_slice_that_clearly_fell(visit, compared):
    page = visit(compared, viewport={"width": 1200, "height": 700})
    expect(page.locator(".changes")).to_contain_text("no clear change")
    expect(page.locator(".changes .slice")).to_contain_text(["share of bot fell in the slice refunds▼ -1.000"])
    expect(page.locator(".changes .slice")).to_be_in_viewport(ratio=1)
    page.click(".changes >> text=12 fell")
    expect_rows(page, range(4, 16))


def test_rows_that_recovered_became_unscored_or_only_changed_their_text_are_listed(visit, compared):
    page = visit(compared)
    for row, count in enumerate(["1 recovered", "1 became unscored", "1 changed text at the same score"]):
        page.click(f".changes >> text={count}")
        expect_rows(page, [row])
    page.click("text=Reset")
    for row, title in enumerate(["Recovered", "Became unscored", "New text, same score"]):
        page.click(f".segments >> text={title}")
        expect_rows(page, [row])


def test_it_shows_a_blocker_with_its_line_and_an_accepted_reason_as_text(visit, project):
    gated = SPEC.replace("COLUMN", "said").replace("tolerate: 1", "tolerate: 1, require right >= 0.9")
    project.write("d.jsonl", jsonl({"id": number, "topic": "a", "said": "1"} for number in range(40)))
    project.write("spec.eval", gated)
    report_of(project, "--name", "main")
    project.write("d.jsonl", jsonl({"id": number, "topic": "a", "said": str(number % 2)} for number in range(20)))
    project.write(
        "spec.eval", gated.replace("tolerate: 1", 'tolerate: 1, accept: { "failures:right": "<b>Known</b>" }')
    )
    page = visit(report_of(project, "--against", "main"))
    expect(page.locator(".blockers li")).to_contain_text("no longer has 20 rows")
    expect(page.locator(".accept pre")).to_contain_text('"failures:right": "<b>Known</b>", "rows-removed:')
    expect(page.locator(".blockers li .tag")).to_contain_text("rows-removed:")
    expect(page.locator("#answer h2")).to_contain_text(["Blockers", "Accepted blockers", "Requirements"])
    expect(page.locator(".accepted li")).to_contain_text("<b>Known</b>")


def test_it_shows_what_changed_in_the_spec(visit, compared):
    edits = visit(compared).locator(".edits")
    assert edits.locator("summary").all_text_contents() == ["spec.eval changed"]
    assert edits.locator(".removed, .added").all_text_contents() == [
        "- target bot { output: first }",
        "+ target bot { output: second }",
    ]
    assert edits.locator("del, ins").all_text_contents() == ["first", "second"]
