"""A real browser for the tests of the page. `python -m tests.support.browser` installs one where it can."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

SETTING = "EVALDSL_TEST_BROWSER"
ADVICE = f"install Chromium or Chrome, or set {SETTING} to the path of one"

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "microsoft-edge")
_PLACES = (
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "C:/Program Files/Google/Chrome/Application/chrome.exe",
    "C:/Program Files (x86)/Microsoft/Edge/Application/msedge.exe",
)
# The browser is to ask nothing of any other machine.
_QUIET = ("--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")


def find_browser():
    if given := os.environ.get(SETTING):
        return shutil.which(given)
    return next(filter(None, map(shutil.which, (*_NAMES, *_PLACES))), None) or _playwrights_own()


def _playwrights_own():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        path = playwright.chromium.executable_path
    return path if Path(path).exists() else None


@contextmanager
def launched(path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        yield browser
        browser.close()


def _ways_to_install():
    if shutil.which("apt-get") and os.geteuid() == 0:
        yield [["apt-get", "update"], ["apt-get", "install", "--yes", "chromium", "fonts-dejavu-core"]]
    yield [[sys.executable, "-m", "playwright", "install", "chromium"]]


def _succeeds(command):
    print("No browser yet, so:", *command, flush=True)
    try:
        settings = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        return (
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=600, env=settings).returncode
            == 0
        )
    except (OSError, subprocess.TimeoutExpired):
        return False


def main():
    found = find_browser()
    for commands in () if found or os.environ.get(SETTING) else _ways_to_install():
        if all(map(_succeeds, commands)) and (found := find_browser()):
            break
    print(f"The page's tests use {found}" if found else f"No browser, so the page's tests cannot run: {ADVICE}")


if __name__ == "__main__":
    main()
