"""The ranking on the page, in a real browser."""

from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.support.project import Project
from tests.support.viewing import report_of

# Variants of one size tie on cost, and those that differ only in their note tie on quality too.
SPEC = """
    dataset d { from: "d.csv", key: id }
    target t {
      output: id < { free: 10, nano: 20, mini: 39, large: 40 }[size] and note != ""
      cost: { free: 0, nano: 0.0001, mini: 0.001, large: 0.1 }[size]
      vary: { size: ["free", "nano", "mini", "large"], note: ["a", "b", "a_rather_long_note"] }
    }
    target same { output: id < 20 + k - k, cost: 0.001, vary: { k: [1, 2, 3] } }
    eval e { dataset: d, targets: [t], score right = output, rank: right }
    eval tied { dataset: d, targets: [same], score right = output, rank: right }
"""


@pytest.fixture(scope="module")
def ranked(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("ranked"))
    project.write("d.csv", "id\n" + "\n".join(map(str, range(50))))
    project.write("spec.eval", SPEC)
    return report_of(project)


def test_it_leads_the_page_and_marks_the_target_that_the_advice_chooses(ranked, visit):
    page = visit(ranked)
    ranking, tied = page.locator("#answer .ranking").all()
    rows = ranking.locator("tbody tr")
    assert " ".join(rows.first.inner_text().split()) == "1 t.size=large,note=a 50 scored 0.800 0.670 to 0.888 yes $0.10"
    assert (rows.count(), page.locator("#answer .changes").count()) == (12, 0)
    expect(ranking.locator(".advice")).to_contain_text("t.size=mini,note=a is the cheapest")
    expect(page.locator(":is(.ranking, .trade-off) b:has(+ .recommended)")).to_have_text(["t.size=mini,note=a"] * 2)
    expect(tied.locator(".advice")).to_contain_text("no reason to prefer one")
    assert "+0.255" in page.locator(".effects tr", has=page.get_by_text("large", exact=True)).inner_text()


@pytest.mark.parametrize("width", [1280, 400])
def test_the_plot_names_every_variant_and_none_covers_another(ranked, visit, width):
    page = visit(ranked, viewport={"width": width, "height": 720})
    assert sorted(page.locator(".trade-off .name b").all_inner_texts()) == sorted(
        page.locator(".ranking").first.locator("td:nth-child(2) b").all_inner_texts()
    )
    dots = page.locator(".trade-off .dot").evaluate_all("all => all.map(it => it.getBoundingClientRect().toJSON())")
    quality, cost = dots[0::2], dots[1::2]
    assert all(upper["bottom"] < lower["top"] for upper, lower in pairwise(quality))
    assert quality[0]["x"] < quality[3]["x"] < quality[6]["x"]
    free, nano, mini, large = (dot["x"] for dot in cost[0::3])
    assert free + 10 < nano and large - mini == pytest.approx(2 * (mini - nano), abs=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
