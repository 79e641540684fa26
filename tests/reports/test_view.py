"""`evaldsl view`, as a process of its own."""

import http.client
import signal
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from evaldsl.reports.html.server import Viewer
from tests.support.project import Project
from tests.support.reports import write_pair


@contextmanager
def viewing(project):
    with project.start("view", "--no-browser") as process:
        try:
            yield process.stdout.readline().strip()
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 0
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("view"))
    write_pair(project)
    project.process("run", "spec.eval", "--set", "second=a", "--name", "main", "--tag", "by=<b>night</b>")
    project.process("run", "spec.eval", "--name", "branch", "--out", "rows.jsonl")
    with viewing(project) as address:
        yield address


def get(url, path="/", **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=20)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_it_listens_on_loopback_alone(tmp_path):
    with Viewer(tmp_path, 0) as viewer:
        assert viewer.socket.getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize("host", ["example.invalid", "localhost.example.invalid", "127.0.0.1.example.invalid:80", ""])
def test_a_foreign_host_is_refused(url, host):
    status, text = get(url, Host=host)
    assert (status, "branch" in text) == (403, False)


@pytest.mark.parametrize("host", ["localhost:9000", "127.0.0.1"])
def test_its_own_names_are_served(url, host):
    status, text = get(url, Host=host)
    assert (status, "branch" in text) == (200, True)


@pytest.mark.parametrize("path", ["/runs/rows.jsonl", "/spec.eval", "/runs/..%2Fspec.eval", "/compare/main/absent"])
def test_it_serves_runs_and_no_files(url, path):
    assert get(url, path)[0] == 404


def test_a_port_that_is_taken_is_a_clear_error(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = project.cli("view", "--no-browser", "--port", taken.getsockname()[1])
    assert ran.code == 2
    assert "cannot be used" in ran.said


def test_it_lists_filters_plots_and_opens_runs(visit, url):
    page = visit(url)
    assert page.locator(".runs a").all_inner_texts() == ["branch", "main"]
    assert page.inner_text(".runs .tag") == "by=<b>night</b>"
    assert page.locator(".legend > span").all_inner_texts() == ["● old 0.925", "■ new 0.692"]
    assert (page.locator(".chart .mark").count(), page.locator(".chart .path").count()) == (4, 2)
    page.get_by_label("Filter").fill("night")
    expect(page.locator(".chart .mark")).to_have_count(2)
    page.click(".runs a")
    expect(page.locator("h1")).to_contain_text("Passed")
    page.click("text=All runs")
    expect(page.locator("h1")).to_have_text("Runs")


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
