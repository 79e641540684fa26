"""Replies, and the results of targets, under a hash of what was asked.

A run also keeps here what it would need to be resumed: results that no other run may use, the episodes that it has
finished, and the keys of the shared entries that it has read. These are deleted when the run is complete.
"""

import hashlib
import json
import os
from collections.abc import Callable
from typing import Any

from evaldsl.core.redaction import Redactor
from evaldsl.store.database import Database, StoreError
from evaldsl.store.texts import Texts

NO_RESULT = ""  # the label of an entry in which a run notes how far it has come

_KEY_SIZE = 20  # bytes
_USED = "used keys"  # the label of an entry that lists shared entries which its run has used
_PUT = "INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?)"
_GET = (
    "SELECT CAST(coalesce((SELECT body FROM replies WHERE key = ?), (SELECT body FROM replies WHERE key = ?)) AS BLOB)"
)
_SHARED = "run IS NULL AND (?1 IS NULL OR model = ?1)"
_canonical = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Cache:
    """The cache of one run. With `shared` off, and for a key that is `private`, an entry serves only that run.

    A run must end in good order when its store fails, so it gives a `failed` that does not raise.
    """

    def __init__(
        self, database: Database, run: str, shared: bool, redactor: Redactor, failed: Callable[[StoreError], object]
    ) -> None:
        self.is_resumable = False  # whether the run is stored, so that clearing the cache must leave what it has used
        self._database = database
        self._run = run
        self._shared = shared
        self._redactor = redactor
        self._failed = failed
        self._texts = Texts(database)
        self._unflushed: dict[bytes, Any] = {}
        self._used: list[bytes] = []

    def key(self, asked: Any, private: bool = False) -> bytes:
        owner = self._run if private or not self._shared else ""
        return hashlib.sha256((owner + _canonical(asked)).encode()).digest()[:_KEY_SIZE]

    def get(self, key: bytes) -> Any:
        if key in self._unflushed:
            return self._unflushed[key]
        try:
            (stored,) = self._database.look_up(_GET, _key_of_copy(key, self._run), key)
            if stored is None:
                return None
            self._used.append(key)
            body = json.loads(self._texts.unpack(stored.decode()))
            if isinstance(body, dict) and "marks" in body:
                return self._redactor.restored(body["redacted"], body["marks"])
            return body
        except ValueError:  # a damaged entry is asked for again
            return None
        except StoreError as error:
            self._failed(error)
            return None

    def put(self, key: bytes, label: str, body: Any, private: bool = False) -> None:
        """Store an entry. It is stored without keys and read back with them, so it scores as it did at first."""
        self._unflushed[key] = body
        owner = None
        if private or not self._shared:
            owner = self._run
        else:
            self._used.append(key)
        label = self._redactor.value(label)
        body, marks = self._redactor.marked(body)
        if marks:
            body = {"redacted": body, "marks": marks}
        self._database.write(_PUT, key, label, owner, self._texts.pack(body, paid_for=True), paid_for=True)

    def drop_own(self) -> None:
        """Delete the entries that serve only this run, for one that will never be resumed."""
        self._database.write("DELETE FROM replies WHERE run = ?", self._run)
        self.flush()

    def flush(self, wait: bool = True) -> None:
        if self._used and self.is_resumable:
            keys = json.dumps(b"".join(self._used).hex())
            self._database.write(_PUT, os.urandom(_KEY_SIZE), _USED, self._run, keys, paid_for=True)
        self._used.clear()
        try:
            if self._database.flush(wait):
                self._unflushed.clear()
        except StoreError as error:
            self._failed(error)


class CacheContents:
    """The entries of all runs."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def shared(self) -> dict[str, int]:
        """How many entries each model or target has, of those that serve any run."""
        query = "SELECT model, count(*) FROM replies WHERE run IS NULL GROUP BY model ORDER BY 2 DESC, 1"
        return dict(self._database.each(query))

    def kept_to_resume(self) -> int:
        query = "SELECT count(*) FROM replies WHERE run IS NOT NULL AND model NOT IN (?, ?)"
        return int(self._database.one(query, NO_RESULT, _USED)[0])

    def clear(self, model: str | None = None) -> None:
        """Remove the shared entries. Each unfinished run gets its own copies of those that it has used."""
        database = self._database
        with database.exclusively():
            copies = self._copies_for_runs(model)
            database.one(f"DELETE FROM replies WHERE {_SHARED}", model)
            if model is None:
                database.one("DELETE FROM replies WHERE run IS NOT NULL AND model = ?", _USED)
            for copy in copies:
                database.one("INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?)", *copy)
        Texts(database).delete_unused()

    def _copies_for_runs(self, model: str | None) -> list[tuple[bytes, str, str, str]]:
        copies = []
        query = f"SELECT model, CAST(body AS BLOB) FROM replies WHERE {_SHARED} AND key = ?2"
        lists = self._database.each("SELECT run, body FROM replies WHERE run IS NOT NULL AND model = ?", _USED)
        for run, listed in lists:
            keys = bytes.fromhex(json.loads(listed))
            for start in range(0, len(keys), _KEY_SIZE):
                key = keys[start : start + _KEY_SIZE]
                if found := self._database.one(query, model, key):
                    label, body = found
                    copies.append((_key_of_copy(key, run), label, run, body.decode(errors="replace")))
        return copies


def _key_of_copy(key: bytes, run: str) -> bytes:
    return run.encode() + key
