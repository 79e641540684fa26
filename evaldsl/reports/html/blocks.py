"""A page's rows in blocks. Their details are packed, and the page unpacks a block only when it needs one."""

import base64
import gzip
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from pydantic_core import PydanticSerializationError, to_json

from evaldsl.records.texts import LONG, pieces_of
from evaldsl.reports.html.data import PackedRows, PieceNumbers, RowBlock
from evaldsl.reports.html.page import compact_json
from evaldsl.reports.model.listing.parts import RowDetails, RowEntry

_BLOCK = 200_000  # characters of details that are packed, and so unpacked, together
_SHORT_PARTS = 300  # about how many characters a record or a call takes, apart from its texts

_TextPlace: TypeAlias = tuple[Any, Any]  # a list or a record, and a key in it


def row_blocks(records: Iterable[tuple[RowEntry, RowDetails]]) -> Iterator[RowBlock]:
    """Gather records into blocks. Their details are changed in place, so they are of no other use afterwards."""
    block = _OpenBlock()
    for entry, details in records:
        if block.size > _BLOCK and block.entries[-1]["key"] != entry["key"]:  # a row's targets share most texts
            yield block.packed()
            block = _OpenBlock()
        block.add(entry, details)
    if block.entries:
        yield block.packed()


class _OpenBlock:
    """Entries, and their details in the same order. Long texts are kept as pieces, which all the details share."""

    def __init__(self) -> None:
        self.entries: list[RowEntry] = []
        self.size = 0
        self._details: list[RowDetails] = []
        self._pieces: dict[str, int] = {}

    def add(self, entry: RowEntry, details: RowDetails) -> None:
        self.entries.append(entry)
        self._details.append(details)
        self.size += _SHORT_PARTS * (1 + len(details["calls"]))
        long_texts = []
        for holder, key in _text_places(details):
            text = holder[key] or ""
            if len(text) < LONG:
                self.size += len(text)
            else:
                long_texts.append((holder, key, text))
        references = {}
        for text, pieces in pieces_of([text for _, _, text in long_texts]).items():
            references[text] = PieceNumbers(pieces=[self._number_of(piece) for piece in pieces])
        for holder, key, text in long_texts:
            holder[key] = references[text]

    def packed(self) -> RowBlock:
        rows = PackedRows(pieces=list(self._pieces), records=self._details)
        compressed = gzip.compress(_encoded(rows), compresslevel=6, mtime=0)
        return {"entries": self.entries, "packed": base64.b64encode(compressed).decode()}

    def _number_of(self, piece: str) -> int:
        if piece not in self._pieces:
            self._pieces[piece] = len(self._pieces)
            self.size += len(piece)
        return self._pieces[piece]


def _encoded(rows: PackedRows) -> bytes:
    """Encode rows as JSON. pydantic takes a third of the time that the standard library does."""
    try:
        return to_json(rows)
    except PydanticSerializationError:  # a text has half of a surrogate pair
        return compact_json(rows).encode(errors="backslashreplace")


def _text_places(details: RowDetails) -> list[_TextPlace]:
    """Find where a record has texts that may be long. A text that is not found here is only not shared.

    The parts that most records have are named one by one, since a search of them all would take much of the time.
    """
    places: list[_TextPlace] = [(value, "text") for value in details["inputs"] + details["lets"]]
    if details["output"]:
        places.append((details["output"], "text"))
    for score in details["scores"]:
        places += [(score, "why"), (score, "detail")]
        places += [(sample, "why") for sample in score["samples"]]
    for call in details["calls"]:
        places += [(turn, 1) for turn in call["turns"]]
    for part in (details["failure"], details["unscored"], details["attachments"], details.get("episode")):
        if part:
            places += _all_text_places(part)
    return places


def _all_text_places(holder: Any) -> Iterator[_TextPlace]:
    """Find every text in a list or a record. Tuples become lists, so that their texts can be replaced."""
    keys = list(holder) if isinstance(holder, dict) else range(len(holder))
    for key in keys:
        if isinstance(holder[key], tuple):
            holder[key] = list(holder[key])
        if isinstance(holder[key], str):
            yield holder, key
        elif isinstance(holder[key], dict | list):
            yield from _all_text_places(holder[key])
