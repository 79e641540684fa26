"""Replies, and the results of targets, under a hash of what was asked."""

import hashlib
import json
from typing import Any

from evaldsl.store.database import Database

_encode = json.JSONEncoder(separators=(",", ":")).encode


class Cache:
    """With `shared` off, and for a key that is `private`, an entry serves only the run that made it."""

    def __init__(self, database: Database, run: str = "", shared: bool = True) -> None:
        self._database, self._run, self._shared = database, run, shared
        self._unflushed: dict[bytes, Any] = {}

    def key(self, asked: Any, private: bool = False) -> bytes:
        owner = self._run if private or not self._shared else ""
        return hashlib.sha256((owner + _encode(asked)).encode()).digest()[:20]

    def get(self, key: bytes) -> Any:
        if key in self._unflushed:
            return self._unflushed[key]
        found = self._database.one("SELECT body FROM replies WHERE key = ?", key)
        try:
            return json.loads(found[0]) if found else None
        except ValueError:  # a damaged entry is asked for again
            return None

    def put(self, key: bytes, model: str, body: Any, private: bool = False) -> None:
        self._unflushed[key] = body
        owner = self._run if private or not self._shared else None
        self._database.write("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?)", key, model, owner, _encode(body))

    def flush(self) -> None:
        self._database.flush()
        self._unflushed.clear()

    def contents(self) -> dict[str, int]:
        """How many entries each model or target has."""
        return dict(self._database.each("SELECT model, count(*) FROM replies GROUP BY model ORDER BY 2 DESC"))

    def clear(self) -> None:
        self._database.write("DELETE FROM replies")
        self.flush()
        self._database.shrink()
