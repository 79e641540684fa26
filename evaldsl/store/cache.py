"""Replies, and the results of targets, under a hash of what was asked."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from evaldsl.store.database import Database, StoreError
from evaldsl.store.texts import Texts

_canonical = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def _raise(error: StoreError) -> None:
    raise error


class Cache:
    """The cache of one run. With `shared` off, and for a key that is `private`, an entry serves only that run.

    A run must end in good order when its store fails, so it gives a `failed` that does not raise.
    """

    def __init__(
        self, database: Database, run: str = "", shared: bool = True, failed: Callable[[StoreError], object] = _raise
    ) -> None:
        self._database = database
        self._run = run
        self._shared = shared
        self._failed = failed
        self._texts = Texts(database)
        self._unflushed: dict[bytes, Any] = {}

    def key(self, asked: Any, private: bool = False) -> bytes:
        owner = self._run if private or not self._shared else ""
        return hashlib.sha256((owner + _canonical(asked)).encode()).digest()[:20]

    def get(self, key: bytes) -> Any:
        if key in self._unflushed:
            return self._unflushed[key]
        try:
            found = self._database.look_up("SELECT CAST(body AS BLOB) FROM replies WHERE key = ?", key)
            if found is None:
                return None
            return json.loads(self._texts.unpack(found[0].decode()))
        except ValueError:  # a damaged entry is asked for again
            return None
        except StoreError as error:
            self._failed(error)
            return None

    def put(self, key: bytes, model: str, body: Any, private: bool = False) -> None:
        self._unflushed[key] = body
        owner = self._run if private or not self._shared else None
        statement = "INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?)"
        self._database.write(statement, key, model, owner, self._texts.pack(body, paid_for=True), paid_for=True)

    def flush(self, wait: bool = True) -> None:
        try:
            if self._database.flush(wait):
                self._unflushed.clear()
        except StoreError as error:
            self._failed(error)

    def contents(self) -> dict[str, int]:
        """How many entries each model or target has, of those that serve any run."""
        query = "SELECT model, count(*) FROM replies WHERE run IS NULL GROUP BY model ORDER BY 2 DESC, 1"
        return dict(self._database.each(query))

    def kept_to_resume(self) -> int:
        return int(self._database.one("SELECT count(*) FROM replies WHERE run IS NOT NULL")[0])

    def clear(self, model: str | None = None) -> None:
        self._database.write("DELETE FROM replies WHERE ? IS NULL OR (model = ? AND run IS NULL)", model, model)
        self.flush()
        self._texts.delete_unused()
        self._database.shrink()
