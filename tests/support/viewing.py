"""Reports and `evaldsl view`, made apart from the thread whose event loop Playwright holds."""

import http.client
import signal
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect


def report_of(project, *flags, name="out.html"):
    ran = project.cli_in_thread("run", "spec.eval", "--out", name, *flags)
    assert ran.code != 2, ran.said
    return project.folder / name


def expect_rows(page, numbers):
    expect(page.locator(".row .key")).to_have_text([f"Row r{number}" for number in numbers])


@contextmanager
def viewing(project, *flags):
    with project.start("view", "--no-browser", *flags) as process:
        try:
            yield process.stdout.readline().strip()
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 0
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()


def request(url, path="/", body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=20)
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    return response.status, response.read().decode()
