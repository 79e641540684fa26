"""How a row's texts are shown and searched, and what the address keeps."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.project import Project
from tests.support.reports import jsonl
from tests.support.viewing import expect_rows, report_of

LONG = "".join(f"Sentence {number} is the same in both. " for number in range(400))
MARKDOWN = """# Steps
1. Open **the `box`**
   - with *care*
2. See [the site](javascript:alert(1)) and ![a cat](http://127.0.0.1:9/cat.png) <img src=x onerror=alert(1)>

| a | b |
|---|---|
| 1 | snake_case_name |

> quoted

```python
print("**not bold**")
```"""
WIDE_TABLE = "| column" * 40 + "|\n" + "|---" * 40 + "|\n"
STEPS = "".join(f"\n\n\n- Step {number}" for number in range(200))
RECORD = {"name": "Ada", "orders": [{"id": 1, "note": "a note that is long enough to need its own line"}]}
PAIRS = [
    (RECORD, RECORD | {"name": "Bo"}),
    ("plain", MARKDOWN),
    ("x", "Hello.\nשלום עולם."),
    (LONG + "It is red. " + LONG, LONG + "It is zebra. " + LONG),
    ("same", "def f(x):\n    return x"),
    ("x", "*a [b `c **d " * 10_000),
    *[("filler", "filler")] * 40,
    ("x", WIDE_TABLE + STEPS),
]


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("texts"))
    rows = ({"id": f"r{at}", "expected": "same", "before": a, "after": b} for at, (a, b) in enumerate(PAIRS))
    project.write("d.jsonl", jsonl(rows))
    project.write(
        "spec.eval",
        """dataset d { from: "d.jsonl", key: id }
        target old { output: before }
        target new { output: after }
        eval e { dataset: d, targets: [old, new], score s = output == expected
                 metric m = mean(s) by expected == "x" }""",
    )
    return report_of(project)


def font(locator):
    return locator.evaluate("(it) => getComputedStyle(it).fontFamily")


def test_a_record_is_indented_and_code_has_a_fixed_font(visit, texts):
    page = visit(texts)
    record, prose, code = (page.locator(".row").nth(it).locator(".output").last for it in (0, 1, 4))
    assert record.text_content().startswith('{\n  "name": "Bo",\n  "orders": [\n    {\n      "id": 1,')
    assert ["monospace" in font(it) for it in (record, code, prose.locator("code").last, prose)] == [True] * 3 + [False]
    assert prose.text_content() == MARKDOWN


def test_markdown_is_rendered_on_request_and_can_do_nothing(visit, texts):
    page = visit(texts, "#row=r1")
    page.click("dialog >> text=Markdown")
    output = page.locator("dialog .output").last
    expect(output.locator("ol > li > .text > strong > code")).to_have_text("box")
    shown = [output.locator(it).all_text_contents() for it in (".heading", "li li em", "td", "blockquote", "pre")]
    assert shown == [["Steps"], ["care"], ["1", "snake_case_name"], ["quoted"], ['print("**not bold**")']]
    assert "<img src=x onerror=alert(1)>" in output.text_content()
    assert page.locator(".output :is(a, img, script)").count() == 0
    assert "markdown=on" in page.url
    expect(visit(texts, "#row=r5&markdown=on").locator("dialog .markdown").last).to_contain_text("a [b")


def test_each_paragraph_takes_its_own_direction(visit, texts):
    edges = """(output) => {
      const [walker, range, found] = [document.createTreeWalker(output, NodeFilter.SHOW_TEXT), new Range(), {}];
      for (let node; (node = walker.nextNode()); ) {
        for (const letter of ["H", "ש"].filter((it) => node.data.includes(it))) {
          range.setStart(node, node.data.indexOf(letter));
          range.setEnd(node, node.data.indexOf(letter) + 1);
          const [own, box] = [range.getBoundingClientRect(), output.getBoundingClientRect()];
          found[letter] = (own.left - box.left) / box.width;
        }
      }
      return found;
    }"""
    page = visit(texts, "#row=r2")
    for output in (page.locator("dialog .output").last, page.locator(".row").nth(2).locator(".output").last):
        found = output.evaluate(edges)
        assert found["H"] < 0.05 < 0.9 < found["ש"]


def test_a_recorded_output_is_not_also_an_input_but_an_equal_expected_answer_is(visit, texts):
    page = visit(texts, "#row=r4")
    expect(page.locator("dialog dt")).to_have_text(["id", "expected"])
    assert page.locator(".row").nth(4).locator("dt").all_text_contents() == ["expected"]


def test_a_cut_text_shows_the_part_that_differs(visit, texts):
    page = visit(texts)
    row = page.locator(".row").nth(3)
    assert row.locator("del, ins").all_text_contents() == ["red", "zebra"]
    output, mark = row.locator(".output").last.bounding_box(), row.locator("ins").bounding_box()
    assert output["y"] <= mark["y"] < output["y"] + output["height"]
    row.locator(".key").click()
    expect(page.locator("dialog :is(del, ins)")).to_have_text(["red", "zebra"])


def test_search_covers_whole_texts(visit, texts):
    page = visit(texts)
    page.get_by_label("Search").fill("ZEBRA")
    expect_rows(page, [3])
    expect(page.locator(".status")).to_contain_text("but not the exact prompts")


def test_a_copied_address_opens_at_its_rows_in_the_same_state(visit, texts):
    page = visit(texts)
    page.click(".metric summary")
    page.get_by_label("Search").fill("filler")
    expect_rows(page, range(6, 26))
    page.click("text=Show 20 more")
    expect_rows(page, range(6, 46))
    copy = visit(page.url)
    expect_rows(copy, range(6, 46))
    expect(copy.locator(".row").first).to_be_in_viewport()
    expect(copy.locator(".metric details")).to_have_attribute("open", "")
    copy.reload()
    expect(copy.locator(".row").first).to_be_in_viewport()
    copy.click("#bar >> text=Health")
    expect(visit(copy.url).locator("#health h2")).to_be_in_viewport()


def test_back_leaves_a_list_and_the_same_count_leads_to_it_again(visit, texts):
    page = visit(texts)
    for _ in range(2):
        page.click(".metric a:text-is('1 fell')")
        expect_rows(page, [4])
        expect(page.locator(".row")).to_be_in_viewport()
        page.evaluate("scrollTo(0, 0)")
    page.go_back()
    expect_rows(page, range(20))


def top_of(locator):
    return locator.evaluate("(it) => it.getBoundingClientRect().top")


def test_arrow_keys_scroll_a_wide_table_and_elsewhere_change_the_row(visit, texts):
    page = visit(texts, "#row=r46&markdown=on")
    page.locator("dialog th").first.click()
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowRight")
    page.wait_for_function("() => document.querySelector('dialog .scroll')?.scrollLeft > 0")
    expect(page.locator("dialog h2")).to_have_text("Row r46")
    page.locator("dialog li").first.click()
    page.keyboard.press("ArrowLeft")
    expect(page.locator("dialog h2")).to_have_text("Row r45")


def test_the_markdown_button_and_back_keep_the_place_in_a_row(visit, texts):
    page = visit(texts, "#shown=60")
    link = page.locator(".row .key").last
    link.click()
    page.locator("dialog .output").last.evaluate("(it) => it.closest('.opened').scrollTo(0, it.offsetHeight / 2)")
    page.click("dialog >> text=Markdown")
    middle = page.locator("dialog li").nth(100)
    expect(middle).to_be_in_viewport()
    top = top_of(middle)
    page.keyboard.press("Escape")
    expect(link).to_be_focused()
    expect(link).to_be_in_viewport()
    page.go_back()
    expect(middle).to_be_in_viewport()
    assert top_of(middle) == pytest.approx(top, abs=2)


def test_back_and_a_reload_return_to_the_place_in_the_list(visit, texts):
    page = visit(texts, "#q=filler&shown=40")
    page.click("#setup summary")
    link = page.get_by_role("link", name="Row r40")
    link.focus()
    top = top_of(link)
    page.evaluate("location.hash = 'q=zebra'")
    expect_rows(page, [3])
    for return_there in (page.go_back, page.reload):
        return_there()
        expect(link).to_be_focused()
        expect(page.locator("#setup pre")).to_be_visible()
        assert top_of(link) == pytest.approx(top, abs=2)


def test_the_address_names_the_section_that_is_being_read(visit, texts):
    page = visit(texts, "#at=health")
    page.locator(".row .key").nth(9).click()
    expect(page).to_have_url(re.compile("#(at=rows&)?row=r9$"))
    page = visit(texts, "#q=filler")
    page.evaluate("document.getElementById('scores').scrollIntoView()")
    expect(page).to_have_url(re.compile("#q=filler&at=scores$"))
    page.evaluate("location.hash = 'markdown=on'")
    expect(page.locator("h1")).to_be_in_viewport()


def test_the_top_bar_is_whole_on_a_phone(visit, texts):
    page = visit(texts, viewport={"width": 375, "height": 700})
    boxes = [it.bounding_box() for it in page.locator("#bar button").all()]
    assert len(boxes) > 5
    assert all(box["x"] >= 0 and box["x"] + box["width"] <= 375 for box in boxes)
    assert page.evaluate("[...document.querySelectorAll('#bar *')].every((it) => it.scrollWidth <= it.clientWidth + 1)")


def test_a_card_hides_no_difference(visit, project):
    rows = [
        {"id": 1, "side": "a", "expected": "nine", "said": "if x:\n    a()\n    b()"},
        {"id": 1, "side": "b", "expected": "ten", "said": "if x:\n    a()\n        b()"},
        {"id": 2, "side": "a", "expected": "one", "said": '{"a": 1, "a": 2}'},
    ]
    project.write("d.jsonl", jsonl(rows))
    project.write(
        "spec.eval",
        """dataset d { from: "d.jsonl", key: id }
        target a { output: said, where: side == "a" }
        target b { output: said, where: side == "b" }
        eval e { dataset: d, targets: [a, b], score s = contains(output, expected) }""",
    )
    page = visit(report_of(project))
    assert page.locator(".row").first.locator(".side dd").all_text_contents() == ["a", "nine", "b", "ten"]
    assert page.locator(".row ins").all_text_contents() == [" " * 8]
    assert page.locator(".row .output").last.text_content() == rows[2]["said"]


def test_a_row_has_a_tag_for_each_of_its_slices_and_does_not_repeat_them(visit, project):
    project.write("data.jsonl", jsonl([{"id": "r0", "topic": "post", "kinds": ["late", "lost"], "question": "Where?"}]))
    project.write(
        "spec.eval",
        """
        dataset d { from: "data.jsonl", key: id }
        eval e { dataset: d, score s = true, metric a = mean(s) by topic, metric b = mean(s) by kinds }
        """,
    )
    page = visit(report_of(project))
    expect(page.locator(".row .tag")).to_have_text(["post", "late", "lost"])
    expect(page.locator(".row dt")).to_have_text(["kinds", "question"])
