"""Records that can be looked up by their row, without holding a whole run in memory."""

import json
import tempfile
import weakref
from collections import defaultdict
from typing import Any

from evaldsl.records.rows import RowRecord

_IN_MEMORY = 8_000_000  # bytes of an index; more wait on disk


class RecordIndex:
    def __init__(self) -> None:
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 (it is closed with the index)
        self._places: dict[tuple[str, str, int], dict[str, int]] = defaultdict(dict)
        self.headers: dict[str, set[str]] = defaultdict(set)  # by eval, the columns of its rows
        weakref.finalize(self, self._spool.close)

    def add(self, record: RowRecord, value: object) -> None:
        """Keep a value of JSON under the record's eval, target, key and repeat."""
        self._places[record["eval"], record["target"], record["repeat"]][record["key"]] = self._spool.seek(0, 2)
        self.headers[record["eval"]].update(record["row"])
        self._spool.write(json.dumps(value).encode() + b"\n")

    def has(self, eval_name: str, target: str, key: str, repeat: int) -> bool:
        return key in self._places[eval_name, target, repeat]

    def keys(self, eval_name: str, target: str) -> set[str]:
        return set(self._places[eval_name, target, 1])

    def get(self, eval_name: str, target: str, key: str, repeat: int) -> Any:
        place = self._places[eval_name, target, repeat].get(key)
        if place is None:
            return None
        self._spool.seek(place)
        return json.loads(self._spool.readline())
