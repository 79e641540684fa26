import pytest

from evaldsl.data import Source, open_table
from tests.support.spans import jsonl


@pytest.fixture
def table(project):
    """Opens files of spans, each given as bytes or as a list of documents."""

    def opened(*files, used=()):
        for number, content in enumerate(files):
            project.write(f"spans/{number}.json", content if isinstance(content, bytes) else jsonl(content))
        return open_table(Source(("spans/*",), project.folder, key="trace_id", wanted=frozenset(used), content="spans"))

    return opened


@pytest.fixture
def row(table):
    """The one row that some spans make."""

    def only(*spans):
        (found,) = table(spans).rows()
        return found.values

    return only
