"""`evaldsl view`, as a process of its own."""

import re
import socket

import pytest
from playwright.sync_api import expect

from evaldsl.viewer.server import Viewer
from tests.support.project import Project
from tests.support.reports import write_pair
from tests.support.viewing import request, viewing

LONG_TAG = "image=sha256:" + "0123456789abcdef" * 12


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("view"))
    write_pair(project)
    tags = ["--tag", "by=<b>night</b>", "--tag", "build=1", "--tag", "note=two words"]
    project.cli_in_thread("run", "spec.eval", "--set", "second=a", "--name", "main", *tags)
    tags = ["--tag", "build=10", "--tag", "rebuild=1", "--tag", LONG_TAG]
    project.cli_in_thread("run", "spec.eval", "--name", "branch", "--out", "rows.jsonl", *tags)
    with viewing(project) as address:
        yield address


def test_it_listens_on_loopback_alone(tmp_path):
    with Viewer(tmp_path, 0) as viewer:
        assert viewer.socket.getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize("host", ["example.invalid", "localhost.example.invalid", "127.0.0.1.example.invalid:80", ""])
def test_a_foreign_host_is_refused(url, host):
    status, text = request(url, Host=host)
    assert (status, "branch" in text) == (403, False)


@pytest.mark.parametrize("host", ["localhost:9000", "127.0.0.1"])
def test_its_own_names_are_served(url, host):
    status, text = request(url, Host=host)
    assert (status, "branch" in text) == (200, True)


@pytest.mark.parametrize("path", ["/runs/rows.jsonl", "/spec.eval", "/runs/..%2Fspec.eval", "/compare/main/absent"])
def test_it_serves_runs_and_no_files(url, path):
    assert request(url, path)[0] == 404


def test_a_port_that_is_taken_is_a_clear_error(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = project.cli("view", "--no-browser", "--port", taken.getsockname()[1])
    assert ran.code == 2
    assert "cannot be used" in ran.said


def test_it_lists_filters_plots_and_opens_runs(visit, url):
    page = visit(url)
    assert page.locator(".runs a").all_inner_texts() == ["branch", "main"]
    assert "by=<b>night</b>" in page.locator(".runs .tag").all_inner_texts()
    assert page.locator(".legend > span").all_inner_texts() == ["● old 0.925", "■ new 0.692"]
    assert (page.locator(".chart .mark").count(), page.locator(".chart .path").count()) == (4, 2)
    page.get_by_label("Filter").fill("night")
    expect(page.locator(".chart .mark")).to_have_count(2)
    page.click(".runs a")
    expect(page.locator(".answer h1")).to_contain_text("Passed")
    page.click("text=All runs")
    expect(page.locator("h1:visible")).to_have_text("Runs")


def test_a_tag_in_the_filter_is_matched_whole(visit, url):
    page = visit(url)
    found = {"build=1": ["main"], "build=": ["branch", "main"], "note=two": [], "mai note=Two words": ["main"]}
    for typed, names in found.items():
        page.get_by_label("Filter").fill(typed)
        expect(page.locator(".runs a")).to_have_text(names)


def test_a_long_tag_leaves_every_column_in_view(visit, url):
    page = visit(url)
    assert page.locator(".runs .scroll").evaluate("(it) => it.scrollWidth - it.clientWidth") == 0
    expect(page.get_by_text(LONG_TAG)).to_have_attribute("title", LONG_TAG)


def test_any_two_runs_are_compared_the_later_from_the_earlier(visit, url):
    page = visit(url)
    for box in page.get_by_role("checkbox").all():
        box.check()
    page.click("text=Compare two runs")
    expect(page.locator(".changes")).to_contain_text("right of new is 0.692▼ -0.231")
    page.click("text=10 fell")
    expect(page.locator(".status")).to_contain_text("10 of 40 rows")
    assert page.locator(".row").first.locator("h4").all_inner_texts() == ["new, before", "new"]


def test_an_unknown_run_and_an_empty_store_say_what_to_do(visit, url, project):
    assert "Did you mean main?" in visit(url + "runs/mainn").inner_text("main")
    with viewing(project) as address:
        assert "No runs yet" in visit(address).inner_text("main")
    assert list(project.folder.iterdir()) == []


@pytest.fixture(scope="module")
def two_specs(tmp_path_factory):
    """Two specs of one name, and three runs of the first."""
    project = Project(tmp_path_factory.mktemp("specs"))
    for folder, names in (("shop", ["one", "two", "three"]), ("bank", ["other"])):
        write_pair(Project(project.folder / folder))
        for name in names:
            project.cli_in_thread("run", f"{folder}/spec.eval", "--name", name, "--store", ".evaldsl")
    with viewing(project) as address:
        yield address


def test_after_back_the_list_is_as_it_was_left(visit, two_specs):
    page = visit(two_specs)
    page.get_by_label("Filter").fill("shop")
    for place in (0, 1, 2):
        page.get_by_role("checkbox").nth(place).check()
    for _ in range(2):
        page.click("text=Compare two runs")
        expect(page.locator(".facts")).to_contain_text(re.compile("^two.*against one"))
        page.go_back()
        for it in (page, visit(page.url)):
            expect(it.locator(".runs a b")).to_have_text(["three", "two", "one"])
            assert [box.is_checked() for box in it.get_by_role("checkbox").all()] == [False, True, True]
            expect(it.get_by_label("Filter")).to_have_value("shop")


def test_the_theme_lasts_from_page_to_page(visit, two_specs):
    page = visit(two_specs)
    page.get_by_label("Switch between light and dark").click()
    theme = page.locator("html").get_attribute("data-theme")
    page.click(".runs a")
    expect(page.locator(".answer")).to_be_visible()
    assert page.locator("html").get_attribute("data-theme") == theme is not None


def test_each_spec_has_its_own_trend_which_the_keyboard_reads(visit, two_specs):
    page = visit(two_specs)
    assert page.locator(".trend h3 code").all_inner_texts() == [
        "parcels in bank/spec.eval",
        "parcels in shop/spec.eval",
    ]
    page.get_by_role("link", name="one", exact=True).focus()
    readout = page.locator(".readout").last
    for keys, said in [(["Tab", "Tab"], "three.*old 0.925"), (["ArrowLeft", "ArrowDown"], r"two.*new 0.692 \(0.5")]:
        for key in keys:
            page.keyboard.press(key)
        expect(readout).to_have_text(re.compile(said))
    page.keyboard.press("Enter")
    expect(page.locator(".facts b")).to_have_text("two")
