"""Datasets for an editor: each file is read once, and a large one by another process, so that typing never waits."""

import asyncio
import pickle
import subprocess
import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass

from evaldsl.core.errors import EvaldslError
from evaldsl.data import DataError, Source, Table, open_table
from evaldsl.data.files import find_files
from evaldsl.data.source import header_key
from evaldsl.lsp import heads
from evaldsl.lsp.heads import Heads, read_heads

_SMALL = 32_000  # bytes that the slowest format reads between two keystrokes
_MOST_KEPT = 64


@dataclass(slots=True)
class _Reading:
    sought: frozenset[str]
    heads: Heads | None = None
    task: asyncio.Task[None] | None = None
    header_in_doubt: bool = False  # the spec seeks names that this reading neither sought nor found

    @property
    def names(self) -> set[str]:
        """The names in the headers that were found."""
        if not isinstance(self.heads, list):
            return set()
        found: set[str] = set()
        for part in self.heads:
            for _, names in part.headers:
                found.update(map(header_key, names))
        return found


class Tables:
    def __init__(self, on_read: Callable[[], None]) -> None:
        self._on_read = on_read
        self._readings: dict[Hashable, _Reading] = {}
        self._asked: set[Hashable] = set()
        self._one_at_a_time = asyncio.Lock()

    def open(self, source: Source) -> Table | None:
        """The head of a dataset, or None while it is being read."""
        if source.records is not None:
            return open_table(source)
        found = self._reading(source).heads
        if isinstance(found, EvaldslError):
            raise found.with_traceback(None)
        if found is None:
            return None
        return Table(source, found)

    def _reading(self, source: Source) -> _Reading:
        """The reading of a dataset's files as they are on disk. It is started if there is none."""
        sources = [source]
        if source.join:
            sources.append(source.join.source)
        try:
            statuses = {path: path.stat() for part in sources for path in find_files(part)}
        except OSError as error:
            raise DataError(f"cannot read `{error.filename}`", field="from") from None
        is_small = sum(status.st_size for status in statuses.values()) <= _SMALL
        stamps = tuple((path, status.st_mtime_ns, status.st_size) for path, status in statuses.items())
        options = source.delimiter, source.decimal, source.encoding, source.sheet, source.header, source.each
        sought = source.sought if is_small else None  # a large file is not read again for each name that is typed
        key = (stamps, options, source.content, source.split, repr(source.join), sought)
        reading = self._readings.pop(key, None) or _Reading(source.sought)
        self._readings[key] = reading  # last, as the most recently used
        self._asked.add(key)
        if reading.heads is None and is_small:
            reading.heads = read_heads(source)
        elif reading.heads is None and reading.task is None:
            reading.task = asyncio.create_task(self._read_in_subprocess(source, reading))
        reading.header_in_doubt = bool(source.sought - reading.sought - reading.names)
        return reading

    async def _read_in_subprocess(self, source: Source, reading: _Reading) -> None:
        async with self._one_at_a_time:
            # -P keeps the working directory, and so the user's code, off the module path.
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", heads.__name__, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            try:
                output, _ = await process.communicate(pickle.dumps(source))
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
        if process.returncode:
            hint = "run `evaldsl check` for details"
            reading.heads = DataError("the editor could not read this dataset", hint, field="from")
        else:
            reading.heads = pickle.loads(output)
        self._on_read()

    def sweep(self) -> None:
        """Stop the readings that nothing has asked for since the last sweep, and forget the oldest."""
        for age, (key, reading) in enumerate(reversed(list(self._readings.items()))):
            if key not in self._asked and (reading.heads is None or age >= _MOST_KEPT):
                del self._readings[key]
                if reading.task:
                    reading.task.cancel()
        self._asked = set()

    def reconsider(self) -> None:
        """Forget the readings that lack names which a spec seeks, since those help to find a file's header."""
        for key, reading in list(self._readings.items()):
            if reading.heads is not None and reading.header_in_doubt:
                del self._readings[key]
