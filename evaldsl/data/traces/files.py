"""The spans of a file, which holds a JSON document on each line, or documents spread over lines."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evaldsl.data.formats.jsonfiles import json_fault
from evaldsl.data.source import MAX_DOCUMENT, DataError
from evaldsl.data.textfile import TextFile, lines_of
from evaldsl.data.traces.spans import NotSpans, Span, spans_in

_FORMATS = "save the traces with the Collector's file exporter and `format: json`, or from Tempo or Jaeger"
_BETWEEN = re.compile(r"[\s\ufeff]*")  # files that were joined keep their byte order marks
_DECODER = json.JSONDecoder()


def read_spans(path: Path) -> Iterator[tuple[int, list[Span]]]:
    """Yield each document's line and spans."""
    try:
        for line, document in _documents(TextFile(path)):
            try:
                yield line, spans_in(document)
            except (ValueError, RecursionError) as error:
                fault = json_fault(error, path, line)
                hint = _FORMATS if isinstance(error, NotSpans) else None
                raise DataError(fault.message, hint, path, line) from None
    except DataError as error:
        if error.field == "encoding":  # also protobuf, or a compression other than gzip
            hint = f"if it is JSON, save it as UTF-8; otherwise {_FORMATS}"
            raise DataError("the file is not JSON in UTF-8", hint, path, error.line or 1) from None
        raise


def _documents(file: TextFile) -> Iterator[tuple[int, Any]]:
    start = file.start()
    if start and not start.startswith(("{", "[")):
        raise DataError("the file is not JSON", _FORMATS, file.path, 1)
    is_first = True
    for number, line in enumerate(lines_of(file.blocks(MAX_DOCUMENT)), 1):
        if is_first and line.strip():
            is_first = False
            if _is_unfinished(line):
                yield from _parsed(file.whole(MAX_DOCUMENT), 1, file.path)
                return
        yield from _parsed(line.rstrip(), number, file.path)


def _is_unfinished(line: str) -> bool:
    """Whether it starts a document that goes on in the next line."""
    return line.rstrip().endswith(("{", "[", ","))


def _parsed(text: str, first_line: int, path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each JSON document in a text, with the line on which it starts."""
    line = first_line
    start = end = 0
    while gap := _BETWEEN.match(text, end):
        if gap.end() == len(text):
            return
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            document, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            if isinstance(error, json.JSONDecodeError):
                line = first_line + error.lineno - 1
            raise json_fault(error, path, line) from None
        yield line, document
