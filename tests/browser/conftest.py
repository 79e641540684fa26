import pytest
from playwright.sync_api import sync_playwright

from tests.support.browser import SETTINGS, advice, find_browser, launch

WINDOW = {"width": 1280, "height": 720}


@pytest.fixture(scope="package")
def browsers(lacking):
    """Gives a browser and its idle pages, which are reused because a new one costs more than most tests do.

    Playwright holds the thread's event loop meanwhile, so these tests run specs in other threads or processes.
    """
    paths, started = {kind: find_browser(kind) for kind in SETTINGS}, {}

    def browser_of(kind):
        if kind not in started:
            path = paths[kind] or lacking(f"there is no browser: {advice(kind)}")
            started[kind] = launch(playwright, path, kind), []
        return started[kind]

    with sync_playwright() as playwright:
        yield browser_of
        for browser, _ in started.values():
            browser.close()


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.firefox)])
def visit(request, browsers):
    """Opens a file or an address. A script's error, a breach of the policy or a request to anywhere else fails."""
    browser, idle = browsers(request.param)
    pages, problems = [], []

    def open_page(place, fragment="", viewport=WINDOW, color_scheme="light"):
        address = place if isinstance(place, str) else place.as_uri()
        own = ("data:", "/".join(address.split("/")[:3]) + "/" if isinstance(place, str) else address)
        listeners = {
            "pageerror": lambda it: problems.append(it),
            "console": lambda it: "Failed to load resource" in it.text or problems.append(it.text),
            "request": lambda it: it.is_navigation_request() or it.url.startswith(own) or problems.append(it.url),
        }
        page = idle.pop() if idle else browser.new_page()
        pages.append((page, listeners))
        page.bring_to_front()
        page.set_default_timeout(15_000)
        page.set_viewport_size(viewport)
        page.emulate_media(color_scheme=color_scheme)
        for event, listener in listeners.items():
            page.on(event, listener)
        page.goto(address + fragment)
        page.wait_for_selector("main > section", state="attached")
        return page

    open_page.problems = problems
    yield open_page
    for page, listeners in pages:
        if not page.is_closed():
            for event, listener in listeners.items():
                page.remove_listener(event, listener)
            page.evaluate("localStorage.clear()")
            page.goto("about:blank")
            idle.append(page)
    assert problems == []
