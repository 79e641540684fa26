"""Reads a run's records twice, the second time from a temporary copy, which is faster than the store."""

import pickle
import weakref
from array import array
from collections.abc import Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile

from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run

MOST_COPIED = 200_000_000  # bytes; a larger run is read from where it is both times
MOST_IN_MEMORY = 1_000_000  # bytes

_BUFFER = 256 * 1024  # bytes
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))  # in UTF-8, all of a character's bytes but the first


class TwiceReadRun:
    def __init__(self, run: Run) -> None:
        self.summary = run.summary
        self._run = run
        self._copy = SpooledTemporaryFile(MOST_IN_MEMORY, buffering=_BUFFER)  # noqa: SIM115 (closed with this object)
        self._lengths = array("L")  # of the records in the copy
        self._discard_copy = weakref.finalize(self, _discard, self._copy)

    def first_reading(self) -> Iterator[tuple[RowRecord, int]]:
        """Give each record, with about how many characters it has."""
        copied = 0
        for record in self._run.rows():
            pickled = pickle.dumps(record)
            copied += len(pickled)
            if copied > MOST_COPIED:
                self._discard_copy()
            self._write(pickled)
            yield record, len(pickled.translate(None, _CONTINUATION_BYTES))

    def second_reading(self) -> Iterator[RowRecord]:
        try:
            self._copy.seek(0)
        except (OSError, ValueError):  # the copy could not be finished, or was discarded
            yield from self._run.rows()
        else:
            for length in self._lengths:
                yield pickle.loads(self._copy.read(length))
        self._discard_copy()

    def _write(self, pickled: bytes) -> None:
        if self._copy.closed:
            return
        self._lengths.append(len(pickled))
        try:
            self._copy.write(pickled)
        except OSError:  # there is no room for temporary files
            self._discard_copy()


def _discard(copy: "SpooledTemporaryFile[bytes]") -> None:
    with suppress(OSError):  # from writing what it still buffers
        copy.close()
