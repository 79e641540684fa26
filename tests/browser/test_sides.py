"""What the page says of one target is not taken from the other, or from its judge."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.project import Project
from tests.support.provider import Answer, Provider
from tests.support.viewing import expect_rows, report_of

SPEC = """
    model first { id: "openai/old", backend: "direct", base_url: "URL", retries: 0 }
    model second extends first { id: "openai/new" }
    model grader extends first { id: "openai/judge" }
    dataset d { from: "d.csv", key: id }
    rubric good(text) { scale: yes_no, criteria: "Is it good?" }
    target old { model: first, user: question }
    target new { model: second, user: question }
    eval e {
      dataset: d, targets: [old, new], judge: grader, lower_is_better: [errors]
      let reply = json(output)
      score fine = good(reply.text)
      score errors = reply.errors
      score size = reply.size
      metric by_kind = mean(errors) by reply.kind
    }
"""


def answer(seen):
    """`new` fails on row 1 and the judge on row 2. `new` has fewer errors than `old`, except on row 5."""
    row = int(re.search(r"Number (\d)", seen.prompt)[1])
    if (seen.model, row) in (("new", 1), ("judge", 2)):
        return Answer(status=500)
    if seen.model == "judge":
        return "<verdict>yes</verdict>"
    reply = {"text": f"Number {row}", "kind": "other", "errors": 2, "size": 10}
    if seen.model == "new":
        reply["errors"] = 3 if row == 5 else 0
        if row == 3:
            reply |= {"kind": "refund", "size": 5}
    return json.dumps(reply)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("sides"))
    project.write("d.csv", "id,question\n" + "".join(f"r{row},Number {row}\n" for row in range(6)))
    with Provider(answer) as provider:
        project.write("spec.eval", SPEC.replace("URL", provider.url))
        return report_of(project)


def test_health_tells_the_targets_failures_from_the_judges_and_opens_the_one_that_failed(visit, report):
    page = visit(report, "#target=old", viewport={"width": 400, "height": 720})
    causes = ["all causes", "judge: server error", "all causes", "target: server error", "judge: server error"]
    expect(page.locator(".unscored td:nth-child(2)")).to_have_text(causes)
    page.click(".unscored tr:has-text('target: server error') .key")
    expect(page.locator("dialog .failure")).to_be_in_viewport()
    old, new = (side.bounding_box() for side in page.locator("dialog .side").all())
    assert new["y"] < old["y"]


def test_a_slice_by_an_outputs_field_is_named_beside_the_side_that_is_in_it(visit, report):
    page = visit(report, "#slice=0:refund")
    expect_rows(page, [3])
    expect(page.locator(".row .side .tag")).to_have_text(["other", "refund"])
    expect(page.locator(".row header .tag")).to_have_count(0)


def test_rows_are_worse_or_better_by_their_scores_direction(visit, report):
    page = visit(report)
    buttons = ["All 6", "Worse 1", "Better 4", "Fell 1", "Rose 0", "Unscored 2"]  # only `size` has no direction
    expect(page.locator(".segments button")).to_have_text(buttons)
    expect(page.locator(".metric .said a", has_text="(")).to_have_text(["1 rose (worse)", "4 fell (better)"])
    page.get_by_label("Sort").select_option(label="Most worsened")
    expect_rows(page, [5, 0, 1, 2, 3, 4])
    page.click("button:has-text('Worse')")
    expect_rows(page, [5])
    expect(page.locator(".row .chip.worse")).to_have_text(["errors: 3 ▲ rose (worse)"])
