"""The batches that were sent to providers, and their requests whose results have not been collected.

A request is paid for once: it joins a batch in a transaction, before the provider is asked. A batch is created and
collected under its lock file, so only one run reports its cost.
"""

import os
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from evaldsl.store.database import Database

if TYPE_CHECKING:
    from filelock import BaseFileLock

_KEPT_FOR = 29 * 86_400  # seconds; OpenAI keeps results for 30 days, and Anthropic for 29


@dataclass(eq=False)
class Batch:
    label: str  # ours, which is stored before the provider is asked
    model: str
    size: int
    created: float  # Unix time
    id: str | None = None  # the provider's, once it is known
    missing: bool = False  # whether a run has failed to find it at the provider
    is_new: bool = False  # whether this run sent it

    @property
    def name(self) -> str:
        return self.id or self.label


class Batches:
    """Requests are known by their keys in the cache, so any run that makes the same call finds its batch.

    Runs may share the store. A request is added to a batch in a transaction, so only one run sends it. A batch is
    created and collected under its lock, so only one run reports its cost. Other changes wait for the next `flush`.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._of_key: dict[bytes, Batch] = {}
        self._by_label: dict[str, Batch] = {}  # also those that have been collected
        self._locks: dict[Batch, BaseFileLock] = {}

    def load(self) -> None:
        self._load_batches()
        requests = self._database.each(
            "SELECT key, label FROM batch_requests WHERE key NOT IN (SELECT key FROM replies)"
        )
        self._of_key = {key: self._by_label[label] for key, label in requests if label in self._by_label}

    def refresh(self, keys: Iterable[bytes]) -> set[bytes]:
        """Find the batches that other runs have put these requests in. Returns those that no run has collected yet."""
        self._load_batches()
        uncollected = set()
        for key in keys:
            row = self._database.one("SELECT label FROM batch_requests WHERE key = ?", key)
            if row and row[0] in self._by_label:
                self._of_key[key] = self._by_label[row[0]]
                uncollected.add(key)
        return uncollected

    def of(self, key: bytes | None) -> Batch | None:
        if key is None:
            return None
        return self._of_key.get(key)

    def uncollected(self, models: Collection[str]) -> int:
        return sum(batch.model in models for batch in self._of_key.values())

    def has_id(self, id: str) -> bool:
        return any(batch.id == id for batch in self._by_label.values())

    def add(self, model: str, keys: Collection[bytes], is_answered: Callable[[bytes], bool]) -> Batch | None:
        """Store and lock a batch of the requests that are in no batch and have no answer. None if there are none."""
        database = self._database
        with database.exclusively():
            self.refresh(keys)
            unsent = [key for key in keys if key not in self._of_key and not is_answered(key)]
            if not unsent:
                return None
            batch = Batch(os.urandom(8).hex(), model, len(unsent), time.time(), is_new=True)
            self.lock(batch)
            row = (batch.label, model, batch.size, batch.created)
            database.one("INSERT INTO batches VALUES (?, ?, ?, ?, NULL, 0)", *row)
            for key in unsent:
                database.one("INSERT OR REPLACE INTO batch_requests VALUES (?, ?)", key, batch.label)
        self._by_label[batch.label] = batch
        self._of_key |= dict.fromkeys(unsent, batch)
        return batch

    def lock(self, batch: Batch) -> bool:
        """Take the batch's lock, or return False if it is held. It ends with the process at the latest."""
        from filelock import FileLock, Timeout

        lock = FileLock(self._database.folder / f"{batch.label}.batch", blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            return False
        self._locks[batch] = lock
        return True

    def unlock(self, batch: Batch) -> None:
        lock = self._locks.pop(batch)
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()

    def identify(self, batch: Batch, id: str) -> None:
        batch.id = id
        self._database.write("UPDATE batches SET id = ? WHERE label = ?", id, batch.label, paid_for=True)

    def note_missing(self, batch: Batch) -> None:
        self._database.write("UPDATE batches SET missing = 1 WHERE label = ?", batch.label)

    def remove(self, key: bytes) -> None:
        if batch := self._of_key.pop(key, None):
            self._database.write("DELETE FROM batch_requests WHERE key = ? AND label = ?", key, batch.label)

    def remove_expired(self) -> None:
        self._database.write("DELETE FROM batches WHERE created <= ?", time.time() - _KEPT_FOR)
        self._database.write("DELETE FROM batch_requests WHERE label NOT IN (SELECT label FROM batches)")

    def _load_batches(self) -> None:
        query = "SELECT label, model, size, created, id, missing FROM batches WHERE created > ?"
        for row in self._database.each(query, time.time() - _KEPT_FOR):
            stored = Batch(*row)
            known = self._by_label.setdefault(stored.label, stored)
            known.id = known.id or stored.id
