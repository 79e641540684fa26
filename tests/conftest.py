import gc
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import Project
from tests.support.provider import Provider
from tests.support.sandbox import why_no_bubblewrap

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The test processes already use every core, and the idle threads of numpy and torch would spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"
SLOW_FOLDERS = ["specs", "tuning", "traces", "runtime", "backends", "gates", "browser", "sandbox", "tests"]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collect garbage as the command does. The default goes over every test and imported library again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000, 20, 100)
        gc.enable()


def pytest_collection_modifyitems(items):
    """Start the slowest folders first, so that no core is idle at the end."""

    def place(item):
        folder = item.path.parent.name
        return SLOW_FOLDERS.index(folder) if folder in SLOW_FOLDERS else len(SLOW_FOLDERS)

    items.sort(key=place)


def pytest_sessionfinish():
    gc.freeze()  # pytest goes over all objects several times before it exits


@pytest.fixture(scope="module", autouse=True)
def short_import_path(tmp_path_factory):
    """Take projects' folders off `sys.path` again. Hundreds of them would slow every import, also in workers."""
    yield
    temporary = str(tmp_path_factory.getbasetemp())
    sys.path[:] = [entry for entry in sys.path if not str(entry).startswith(temporary)]


@pytest.fixture(scope="session")
def public_data():
    """The folder of public datasets, which is no part of the repository."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public data (../shared/data) is not here")
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def lacking():
    """A missing tool skips a test, except in CI, where the tests must all run."""
    return lambda why: (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(why)


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    """A developer's own keys and store stay out of the tests."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")) or name == "EVALDSL_STORE":
            monkeypatch.delenv(name)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def provider():
    """A model provider on loopback. Set its `answer`."""
    with Provider() as running:
        yield running


@pytest.fixture
def hosted(provider, monkeypatch):
    """The provider, standing in for OpenAI, Anthropic and Ollama wherever a spec names no address."""
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    for name in ("ANTHROPIC_BASE_URL", "OLLAMA_API_BASE"):
        monkeypatch.setenv(name, provider.root)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "not-a-real-key")
    return provider


@pytest.fixture
def bubblewrap(lacking):
    if why := why_no_bubblewrap():
        lacking(why)
