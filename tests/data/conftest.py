import pytest

from evaldsl.data import DataError, Source, open_table, survey


class Files:
    """Writes a file and reads it as a dataset."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def open(self, *paths, wanted=(), **options):
        return open_table(Source(paths=paths, folder=self.folder, wanted=frozenset(wanted), **options))

    def table(self, content, name="t.csv", **options):
        self.write(name, content)
        return self.open(name, **options)

    def values(self, content, name="t.csv", **options):
        return [row.values for row in self.table(content, name, **options).rows()]

    def problems(self, content, name="t.csv", **options):
        try:
            return survey(self.table(content, name, **options)).problems
        except DataError as error:
            return [error]

    def problem(self, content, name="t.csv", **options):
        (problem,) = self.problems(content, name, **options)
        return problem


@pytest.fixture(scope="session")
def session_files(tmp_path_factory):
    """For property-based tests, which write the same file again for each example."""
    return Files(tmp_path_factory.mktemp("data"))


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
