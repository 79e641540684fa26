import os

import pytest

from tests.support.browser import ADVICE, find_browser, launched


@pytest.fixture(scope="session")
def lacking():
    """A missing tool skips a test, except in CI, where the tests must all run."""
    return lambda why: (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(why)


@pytest.fixture(scope="module")
def browser(lacking):
    """Playwright holds the thread's event loop meanwhile, so a module that uses this runs specs as processes."""
    with launched(find_browser() or lacking(f"there is no browser: {ADVICE}")) as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a file or an address. A script's error, a breach of the policy or a request for anything else fails."""
    pages, problems = [], []

    def open_page(place, fragment="", **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.set_default_timeout(15_000)
        page.on("pageerror", problems.append)
        page.on("console", lambda it: "status of 404" in it.text or problems.append(it.text))
        page.on("request", lambda it: it.is_navigation_request() or problems.append(it.url))
        page.goto((place if isinstance(place, str) else place.as_uri()) + fragment)
        return page

    open_page.problems = problems
    yield open_page
    for page in pages:
        page.close()
    assert problems == []
