"""The page of a run, in a real browser."""

import json
import re
from collections import defaultdict
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.project import Project
from tests.support.provider import Answer, Provider
from tests.support.reports import HOSTILE, interrupt, write_hostile, write_pair
from tests.support.viewing import expect_rows, report_of

PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pair"))
    write_pair(project)
    return report_of(project, "--name", "nightly", "--tag", "team=post")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("hostile"))
    with Provider() as provider:
        write_hostile(project, provider)
        return report_of(project, "--name", HOSTILE[1], "--tag", f"note={HOSTILE[0]}")


def test_the_answer_comes_first(visit, pair):
    page = visit(pair)
    assert page.text_content("h1") == "Failed 1 of 1 requirement not met."
    assert re.search(r"nightly.*spec\.eval.*40 rows.*team=post", page.text_content(".facts"))
    assert "right of new is 0.692▼ -0.231lower (worse), 39 of 40 scored" in page.text_content(".changes")
    assert "new fails" in page.text_content(".requirements")
    assert page.locator(".requirements").bounding_box()["y"] < page.locator("#metrics").bounding_box()["y"] < 500


def test_a_plot_puts_each_mark_where_its_number_is(visit, pair):
    def middle(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2

    page = visit(pair)
    ticks = page.locator(".change-plot .axis span").all()
    (first, left), (last, right) = ((float(it.text_content()), middle(it)) for it in (ticks[0], ticks[-1]))
    plot, numbers = page.locator(".changed .change-plot"), page.inner_text(".changed .change")
    box = plot.locator(".range").bounding_box()
    places = [middle(plot.locator(".dot")), box["x"], box["x"] + box["width"], middle(plot.locator(".zero"))]
    values = [first + (place - left) / (right - left) * (last - first) for place in places]
    assert values == pytest.approx([*map(float, re.findall(r"[-+][\d.]+", numbers)), 0], abs=0.005)


def test_counts_slices_and_bars_lead_to_their_rows(visit, pair):
    page = visit(pair)
    page.click("text=10 fell")
    expect_rows(page, range(10))
    expect(page.locator(".row").first).to_be_in_viewport()
    page.click(".metric summary")
    page.click(".metric details a:text-is('1 rose')")
    expect_rows(page, [12])
    page.click(".spread a:has-text('12')")
    expect_rows(page, range(12))
    page.click("#health a:text-is('1 row')")
    expect_rows(page, [20])


def test_rows_are_filtered_searched_and_sorted(visit, pair):
    page = visit(pair)
    assert page.locator(".segments button").all_inner_texts() == ["All 40", "Worse 10", "Better 1", "Unscored 1"]
    page.click("text=Show 20 more")
    expect_rows(page, range(40))
    page.click("button:has-text('Worse')")
    page.get_by_label("Slice").select_option(label="odd")
    expect_rows(page, [1, 3, 5, 7, 9])
    page.get_by_label("Search").press_sequentially("LOST 7")
    expect_rows(page, [7])
    page.reload()
    expect_rows(page, [7])
    page.click("text=Reset")
    expect(page.get_by_label("Search")).to_have_value("")
    page.get_by_label("Sort").select_option(label="Lowest score")
    expect_rows(page, [10, 11, *range(10), *range(12, 20)])
    page.get_by_label("Target").select_option("old")
    page.get_by_label("Value").select_option("0")
    expect_rows(page, [10, 11, 12])


def test_a_range_that_a_run_in_progress_offered_still_finds_its_rows(visit, pair):
    page = visit(pair, "#" + urlencode({"set": "old:right:is:-1,000 to 0.5"}))
    expect_rows(page, [10, 11, 12])
    expect(page.get_by_label("Value")).to_have_value("-1,000 to 0.5")


def test_targets_stand_side_by_side_with_their_differences_marked(visit, pair):
    row = visit(pair).locator(".row").first
    old, new = (it.bounding_box() for it in row.locator(".side").all())
    assert (old["y"], old["x"] < new["x"]) == (new["y"], True)
    assert row.locator("del").all_inner_texts() == ["here", "1"]
    assert row.locator("ins").all_inner_texts() == ["lost", "0"]
    assert row.locator(".chip").all_inner_texts() == ["right: 1", "right: 0 ▼ fell"]


def test_the_keyboard_opens_steps_through_and_closes_rows(visit, pair):
    page = visit(pair, "#show=worse")
    page.get_by_label("Sort").focus()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("dialog[open] h2")).to_have_text("Row r0")
    page.keyboard.press("ArrowRight")
    expect(page.locator("dialog header")).to_contain_text("Row r12 of 10")
    assert page.url.endswith("row=r1")
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile(r"show=worse$"))
    expect(page.locator(".row .key").first).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("dialog[open] h2")).to_have_text("Row r0")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()


def test_a_mistyped_link_does_no_harm(visit, pair):
    page = visit(pair, "#eval=x&show=constructor&sort=toString&score=y&value=z&row=absent")
    expect(page.locator("dialog")).to_contain_text("does not contain that row")


def test_it_follows_the_readers_theme_and_can_be_switched(visit, pair):
    def brightness():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    page = visit(pair, color_scheme="dark")
    first = brightness()
    page.get_by_label("Switch between light and dark").click()
    is_dark = page.evaluate("matchMedia('(prefers-color-scheme: dark)').matches")  # Firefox ignores `color_scheme`
    dark, light = (first, brightness()) if is_dark else (brightness(), first)
    assert dark < 50 < 200 < light


def test_it_fits_a_phone(visit, pair, hostile):
    for path in (pair, hostile):
        page = visit(path, viewport=PHONE)
        page.click(".metric summary")
        page.click(".row .key")
        expect(page.locator("dialog")).to_be_visible()
        overflow = "(it) => it.scrollWidth - it.clientWidth"
        assert [page.locator(it).evaluate(overflow) for it in ("html", ".opened")] == [0, 0]


def test_data_stays_text(visit, hostile):
    page = visit(hostile)
    shown = [r"\x1b[31mred\x1b[0m \x00\x07 \u202eback " + "\uffff" if "\x1b" in it else it for it in HOSTILE]
    assert page.locator(".row .output").all_text_contents() == shown
    page.click(".metric summary")
    expect(page.locator(".line.slice")).to_have_count(len(shown))
    assert sorted(page.locator(".line.slice").all_text_contents()) == sorted(shown)
    for key, text in zip(HOSTILE, shown, strict=True):
        page.evaluate("(link) => (location.hash = link)", urlencode({"row": key, "slice": f"0:{key}"}))
        page.wait_for_function("(text) => document.querySelector('dialog h2').textContent === text", arg=f"Row {text}")
        assert page.locator("dialog .samples .why").all_text_contents() == [text, text]
        assert page.locator(".row .output").all_text_contents() == [text]
    assert page.locator("main img, main script").count() == 0
    assert page.title().startswith("Incomplete: </script><img")


def test_the_policy_stops_markup_and_requests(visit, pair):
    page = visit(pair)
    attempts = """async () => {
      const refused = (attempt) => Promise.resolve().then(attempt).then(() => false, () => true);
      return [await refused(() => (document.body.innerHTML = "<b>")), await refused(() => fetch("data:,"))];
    }"""
    assert page.evaluate(attempts) == [True, True]
    page.close()
    visit.problems.clear()


def test_a_judged_row_opens_to_its_prompts_and_samples_and_the_judge_is_examined(visit, project, provider):
    verdicts = defaultdict(lambda: iter(["yes", "no", "yes"]))

    def answer(seen):
        if "Judge" in seen.prompt:
            verdict = next(verdicts[seen.prompt])
            return f"<reasoning>Because {verdict}.</reasoning><verdict>{verdict}</verdict>"
        return Answer("refused", status=400) if "q3" in seen.prompt else "An answer " + "x" * 2000 + " ends"

    provider.answer = answer
    project.write("data.csv", "id,question\n" + "".join(f"{it},q{it}\n" for it in range(6)))
    spec = f"""
        model m {{ id: "openai/m", backend: "direct", base_url: "{provider.url}" }}
        dataset d {{ from: "data.csv", key: "id" }}
        target bot {{ model: m, system: "Be  kind.\\nAlways.", user: "{{{{ question }}}}" }}
        rubric fine(question) {{ scale: yes_no, user: "Judge {{{{ question }}}}" }}
        eval judged {{ dataset: d, targets: [bot], judge: m, labels: "labels.jsonl"
                       score good = fine(question, samples: 3, combine: "majority") }}
        eval plain {{ dataset: d, score short = len(question) < 3 }}
    """
    project.write("spec.eval", spec)
    project.cli_in_thread("run", "spec.eval")
    assert project.cli("label", "--eval", "judged", input="y\n" * 5).code == 0
    project.cli("report", "--out", "out.html")
    page = visit(project.folder / "out.html", "#row=1")
    expect(page.locator("dialog .output")).to_contain_text("x ends")
    assert sorted(page.locator("dialog .samples .why").all_inner_texts()) == ["Because no.", *["Because yes."] * 2]
    page.click("dialog summary")
    expect(page.locator("dialog pre")).to_have_count(3)
    assert page.locator("dialog pre").all_text_contents()[:2] == ["Be  kind.\nAlways.", "q1"]
    page.click("text=Close")
    health = page.inner_text("#health")
    assert "samples disagreed on" in health
    assert "5 outputs rated by both" in health
    assert "judge fine" in page.inner_text("#cost")
    assert "Seconds to answer" in page.inner_text("#cost")
    page.click(".tabs >> text=plain")
    expect(page.locator(".metric h3")).to_contain_text("short")


def test_a_row_that_only_a_metric_failed_on_is_found_among_the_unscored(visit, project):
    project.write("d.csv", "x\n1\none\n")
    project.write(
        "spec.eval",
        'dataset d { from: "d.csv", key: "x" }\neval e { dataset: d, metric m = sum(x) }',
    )
    page = visit(report_of(project))
    page.click(".metric a.warned")
    expect(page.locator(".row .key")).to_have_text(["Row one"])
    page.click(".row .key")
    expect(page.locator("dialog")).to_contain_text("not a number")


def test_an_interrupted_run_shows_the_rows_that_it_finished(visit, project):
    write_pair(project)
    project.cli_in_thread("run", "spec.eval")
    interrupt(project)
    project.cli("report", "--out", "out.html")
    page = visit(project.folder / "out.html")
    assert page.text_content("h1").startswith("Incomplete")
    assert "before its figures were made" in page.inner_text(".notice")
    expect_rows(page, range(20))


def test_a_sliced_score_keeps_both_of_its_names(visit, pair):
    assert "right and share" in visit(pair).text_content("#metrics")


def test_a_pass_with_an_unchecked_requirement_has_a_warning_sign(visit, project):
    spec = "dataset d { rows: [{ n: 1 }] }\neval e { dataset: d, score s = n > 0, require s.change >= 0 }"
    project.write("spec.eval", spec)
    expect(visit(report_of(project)).locator("h1 .icon.incomplete")).to_be_visible()


def test_long_texts_that_share_pieces_are_shown_whole(visit, project):
    context = "".join(f"Line {number} of the context.\n" for number in range(400))
    project.write("data.jsonl", json.dumps({"id": 1, "context": context}))
    spec = 'dataset d { from: "data.jsonl", key: id }\ntarget t { output: "First. " + context + " Last." }\n'
    project.write("spec.eval", spec + "eval e { dataset: d, targets: [t], score s = len(output) }")
    assert project.cli_in_thread("run", "spec.eval", "--out", "page.html").code == 0
    page = visit(project.folder / "page.html", "#row=1")
    page.wait_for_function("(text) => document.body.textContent.includes(text)", arg=f"First. {context} Last.")
