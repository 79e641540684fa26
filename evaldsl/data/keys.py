"""Telling rows apart in little memory.

Digests are packed end to end in buckets and found by a byte search: a few bytes a row, where a set takes seventy.
"""

import re
import struct
from collections import Counter, defaultdict
from collections.abc import Sequence
from hashlib import blake2b

from evaldsl.core.values import DecimalComma, Value, to_text
from evaldsl.data.columns import Layout

_WITH_POINT = str.maketrans({",": ".", ".": None})
_TRUTHS = {"TRUE": "true", "True": "true", "FALSE": "false", "False": "false"}


class ContentKeys:
    """Keys for rows without a key column: a hash of the content, then `-2`, `-3` for its later occurrences.

    Runs pair on these keys, so what goes into the hash must never change.
    """

    def __init__(self) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._repeats: Counter[bytes] = Counter()

    def next_key(self, layout: Layout, cells: Sequence[Value]) -> str:
        content = []
        for label, position in layout.labels:
            text = cells[position]
            if type(text) is not str:
                text = _as_written_anywhere(text)
            elif len(text) < 6:
                text = _TRUTHS.get(text, text)
            if text:
                content.append(label + text)
        digest = blake2b("\x1e".join(content).encode(errors="replace"), digest_size=6).digest()
        bucket = self._buckets[digest[0] << 8 | digest[1]]
        if digest not in bucket:
            bucket += digest
            return digest.hex()
        self._repeats[digest] += 1
        return f"{digest.hex()}-{self._repeats[digest] + 1}"


def is_content_key(key: str) -> bool:
    """Whether a key has the form that `ContentKeys` gives."""
    return re.fullmatch(r"[0-9a-f]{12}(-\d+)?", key) is not None


def is_repeated_key(key: str) -> bool:
    """Whether `ContentKeys` gave it to a row that equals an earlier one."""
    return key[12:13] == "-" and is_content_key(key)


def _as_written_anywhere(value: Value) -> str:
    """Return the text that a plain CSV file would hold for a value."""
    if type(value) is int or type(value) is float:
        return repr(value)
    if isinstance(value, DecimalComma):
        return value.translate(_WITH_POINT)
    return to_text(value)


class Sightings:
    """Where each key was met, as three small numbers."""

    _ENTRY = struct.Struct("<10sIII")

    def __init__(self) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)

    def add(self, key: str, groups: int, part: int, line: int) -> list[tuple[int, int, int]]:
        """Note where a key was met, and return the groups, part and line of each earlier sighting."""
        digest = blake2b(key.encode(errors="replace"), digest_size=10).digest()
        bucket = self._buckets[digest[0] << 8 | digest[1]]
        earlier = []
        if digest in bucket:
            earlier = [entry[1:] for entry in self._ENTRY.iter_unpack(bytes(bucket)) if entry[0] == digest]
        bucket += self._ENTRY.pack(digest, groups, part, line)
        return earlier


def seeded_hash(seed: int, name: str) -> bytes:
    """Return a key that sorts names into a random order, which depends on the seed alone."""
    return blake2b(f"{seed}:{name}".encode(errors="replace"), digest_size=8).digest()
