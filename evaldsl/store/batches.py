"""The batches that were sent to providers, and their requests whose results have not been collected."""

import os
import time
from collections.abc import Collection
from dataclasses import dataclass

from evaldsl.store.database import Database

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


class Batches:
    """Requests are known by their keys in the cache, so any run that makes the same call finds its batch.

    Changes are committed by the database's next `flush`.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._of_key: dict[bytes, Batch] = {}
        self.ids: set[str] = set()  # also of batches that have been collected

    def load(self) -> None:
        query = "SELECT label, model, size, created, id, missing FROM batches WHERE created > ?"
        batches = {row[0]: Batch(*row) for row in self._database.each(query, time.time() - _KEPT_FOR)}
        self.ids = {batch.id for batch in batches.values() if batch.id}
        requests = self._database.each(
            "SELECT key, label FROM batch_requests WHERE key NOT IN (SELECT key FROM replies)"
        )
        self._of_key = {key: batches[label] for key, label in requests if label in batches}

    def of(self, key: bytes | None) -> Batch | None:
        if key is None:
            return None
        return self._of_key.get(key)

    def uncollected(self, models: Collection[str]) -> int:
        return sum(batch.model in models for batch in self._of_key.values())

    def add(self, model: str, keys: Collection[bytes]) -> Batch:
        batch = Batch(os.urandom(8).hex(), model, len(keys), time.time(), is_new=True)
        self._database.write(
            "INSERT INTO batches VALUES (?, ?, ?, ?, NULL, 0)", batch.label, model, batch.size, batch.created
        )
        for key in keys:
            self._of_key[key] = batch
            self._database.write("INSERT OR REPLACE INTO batch_requests VALUES (?, ?)", key, batch.label)
        return batch

    def identify(self, batch: Batch, id: str) -> None:
        batch.id = id
        self.ids.add(id)
        self._database.write("UPDATE batches SET id = ? WHERE label = ?", id, batch.label, paid_for=True)

    def note_missing(self, batch: Batch) -> None:
        self._database.write("UPDATE batches SET missing = 1 WHERE label = ?", batch.label)

    def remove(self, key: bytes) -> None:
        if batch := self._of_key.pop(key, None):
            self._database.write("DELETE FROM batch_requests WHERE key = ? AND label = ?", key, batch.label)

    def remove_expired(self) -> None:
        self._database.write("DELETE FROM batches WHERE created <= ?", time.time() - _KEPT_FOR)
        self._database.write("DELETE FROM batch_requests WHERE label NOT IN (SELECT label FROM batches)")
