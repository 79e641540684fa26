"""Real browsers for the tests of the pages. `python -m tests.support.browser KIND` installs one where it can."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

SETTINGS = {"chromium": "EVALDSL_TEST_BROWSER", "firefox": "EVALDSL_TEST_FIREFOX"}

_PACKAGES = {"chromium": "chromium", "firefox": "firefox-esr"}
_PROGRAMS = {
    "chromium": (
        *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "microsoft-edge"),
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
        "/Applications/Chromium.app/Contents/MacOS/Chromium",
        "C:/Program Files/Google/Chrome/Application/chrome.exe",
        "C:/Program Files (x86)/Microsoft/Edge/Application/msedge.exe",
    ),
    "firefox": (
        *("firefox-esr", "firefox"),
        "/Applications/Firefox.app/Contents/MacOS/firefox",
        "C:/Program Files/Mozilla Firefox/firefox.exe",
    ),
}
# A browser is to ask nothing of any other machine.
_OPTIONS = {
    "chromium": {
        "args": ("--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    },
    # This channel drives an ordinary Firefox through WebDriver BiDi.
    "firefox": {"channel": "moz-firefox", "firefox_user_prefs": {"network.dns.disabled": True}},
}


def advice(kind="chromium"):
    return f"install {kind.capitalize()}, or set {SETTINGS[kind]} to its path"


def find_browser(kind="chromium"):
    if given := os.environ.get(SETTINGS[kind]):
        return shutil.which(given)
    found = next(filter(None, map(shutil.which, _PROGRAMS[kind])), None)
    if not found and kind == "chromium":
        return _playwrights_own()
    return found


def _playwrights_own():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        path = playwright.chromium.executable_path
    return path if Path(path).exists() else None


def launch(playwright, path, kind="chromium"):
    return getattr(playwright, kind).launch(executable_path=path, **_OPTIONS[kind])


@contextmanager
def launched(path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, launch(playwright, path) as browser:
        yield browser


def _ways_to_install(kind):
    if shutil.which("apt-get") and os.geteuid() == 0:
        yield [["apt-get", "update"], ["apt-get", "install", "--yes", _PACKAGES[kind], "fonts-dejavu-core"]]
    if kind == "chromium":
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


def _installed(kind):
    for commands in _ways_to_install(kind):
        if all(map(_succeeds, commands)) and find_browser(kind):
            break
    return find_browser(kind)


def main(kind):
    found = find_browser(kind)
    if not found and not os.environ.get(SETTINGS[kind]):
        found = _installed(kind)
    print(f"The browser tests use {found}" if found else f"The browser tests cannot run: {advice(kind)}")


if __name__ == "__main__":
    main(sys.argv[1])
