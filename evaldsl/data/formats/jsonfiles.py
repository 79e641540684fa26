"""JSONL, read a line at a time, and JSON, read whole."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from evaldsl.core.values import Value
from evaldsl.data.convert import TOO_DEEP, checked_json, json_decoder
from evaldsl.data.formats.documents import ParsedFile, as_record, first_headers, read_document
from evaldsl.data.source import MAX_DEPTH, MAX_DOCUMENT, DataError, DatasetPart, Record, Source
from evaldsl.data.textfile import TextFile, lines_of

_HEAD_ROWS = 1000
_SPACE = re.compile(r"\s*")


def _record(fields: list[tuple[str, Value]]) -> dict[str, Value]:
    record = dict(fields)
    if len(record) < len(fields):
        ((name, _),) = Counter(name for name, _ in fields).most_common(1)
        raise ValueError(f"a record has two fields named `{name}`")
    return record


# Python and pandas write NaN for a blank, and Infinity, though JSON has neither.
_DECODER = json_decoder(lambda name: None if name == "NaN" else name, _record)


def read_json_lines(file: TextFile, source: Source) -> DatasetPart:
    if re.match(r"\[|\{[ \t]*\n", file.start()):  # an array, or records spread over lines, whatever the extension
        return read_json(file, source)
    headers = first_headers(islice(_records([file.head()], file.path), _HEAD_ROWS))
    if not headers:
        raise DataError("the file is empty", None, file.path, 1, "from")
    return DatasetPart(file.path, headers, False, lambda: _records(file.blocks(), file.path))


def _records(blocks: Iterable[str], path: Path) -> Iterator[Record]:
    parse = _DECODER.raw_decode
    for number, line in enumerate(lines_of(blocks), 1):
        text = line.strip().lstrip("\ufeff")  # files that were joined keep their marks
        if not text:
            continue
        try:
            value, end = parse(text)
            if end < len(text) and text[end:] != ",":
                raise json.JSONDecodeError("Expecting one record on the line", text, end)
            yield as_record(checked_json(value, text), path, number)
        except (ValueError, RecursionError) as error:
            yield json_fault(error, path, number)


def json_fault(error: Exception, path: Path, line: int) -> DataError:
    if isinstance(error, RecursionError):
        return DataError(TOO_DEEP, None, path, line)
    if not isinstance(error, json.JSONDecodeError):
        return DataError(str(error), None, path, line)
    found = error.doc[error.pos : error.pos + 1]
    hint = None
    if not found or error.msg.startswith("Unterminated"):
        hint = "the text ends too soon: was it cut off?"
    elif found in "'“”‘’":
        hint = "JSON puts text in straight double quotes"
    elif found in "]}" and error.doc[: error.pos].rstrip().endswith(","):
        hint = "remove the trailing comma"
    elif found in "/#":
        hint = "JSON has no comments"
    reason = error.msg[0].lower() + re.sub(r"( starting)? at$", "", error.msg[1:])
    return DataError(f"this is not valid JSON: {reason} at column {error.colno}", hint, path, line)


def read_json(file: TextFile, source: Source) -> DatasetPart:
    walker = _Walker(file.whole(MAX_DOCUMENT))
    try:
        document = walker.document()
    except (ValueError, RecursionError) as error:
        raise json_fault(error, file.path, getattr(error, "lineno", None) or walker.line()) from None
    return read_document(document, file.path, source)


class _Walker:
    """Steps through the outer objects and arrays to learn each row's line. The json module parses the rows."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._line = 1
        self._counted = 0  # the position up to which `_line` has counted
        self._document = ParsedFile()

    def document(self) -> ParsedFile:
        values = self._document.values
        lines = []
        while self._peek():
            lines.append(self.line())
            if values:
                values.append(self._whole())
            else:
                values.append(self._outer(MAX_DEPTH // 10))
        self._document.lines[id(values)] = lines
        return self._document

    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _outer(self, levels: int) -> Value:
        if self._peek() == "[":
            items, lines = [], []
            for _ in self._members("]"):
                lines.append(self.line())
                items.append(self._whole())
            self._document.lines[id(items)] = lines
            return items
        if self._peek() != "{" or not levels:
            return self._whole()
        fields = []
        for _ in self._members("}"):
            if self._peek() != '"':
                raise json.JSONDecodeError("Expecting a name in double quotes", self._text, self._at)
            name = self._whole()
            self._expect(":")
            fields.append((name, self._outer(levels - 1)))
        return _record(fields)

    def _members(self, closer: str) -> Iterator[None]:
        """Stop at the start of each member of an array or an object, which the caller then reads."""
        self._at += 1
        if self._peek() != closer:
            yield
            while self._peek() == ",":
                self._at += 1
                self._peek()
                yield
        self._expect(closer)

    def _whole(self) -> Value:
        value, end = _DECODER.raw_decode(self._text, self._at)
        value = checked_json(value, self._text[self._at : end])
        self._at = end
        return value

    def _expect(self, mark: str) -> None:
        if self._peek() != mark:
            expected = "':'" if mark == ":" else f"',' or '{mark}'"
            raise json.JSONDecodeError(f"Expecting {expected}", self._text, self._at)
        self._at += 1

    def _peek(self) -> str:
        """Move to the next character that is not a space, and return it."""
        if space := _SPACE.match(self._text, self._at):
            self._at = space.end()
        return self._text[self._at : self._at + 1]
