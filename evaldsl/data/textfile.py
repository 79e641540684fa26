"""A data file's text, unpacked and decoded a block at a time and taken out of any Markdown fence."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, cast

from evaldsl.core.decoding import SAVE_AS_UTF_8, UnknownEncoding, ZeroBytes, encoding_of, first_bad_line, open_bytes
from evaldsl.core.errors import EvaldslError
from evaldsl.data.source import MAX_CELL, MAX_DOCUMENT, DataError, too_large

_BLOCK = 1 << 16
_OPENING_FENCE = re.compile(r"\A(\s*+)(`{3,}+|~{3,}+)[\w +-]*+$", re.MULTILINE)
_ADD_ENCODING = f'{SAVE_AS_UTF_8}, or add the encoding of all its text to the dataset: usually `encoding: "cp1252"`'
_ADD_UTF_16 = f'{SAVE_AS_UTF_8}, or add `encoding: "utf-16-le"` or `encoding: "utf-16-be"` to the dataset'


@contextmanager
def as_data_error(path: Path) -> Iterator[None]:
    """Turn a failure to open or decode a file into a DataError."""
    try:
        yield
    except DataError:
        raise
    except EvaldslError as error:
        message = error.message.replace(f"`{path}`", "the file")
        if isinstance(error, ZeroBytes):
            raise DataError(message, _ADD_UTF_16, path, field="encoding") from None
        field = "encoding" if isinstance(error, UnknownEncoding) else "from"
        raise DataError(message, error.hint, path, field=field) from None


@contextmanager
def outside_a_dataset() -> Iterator[None]:
    """Correct the advice for a file that no dataset declares, and so has no `encoding` to set."""
    try:
        yield
    except DataError as error:
        if error.field == "encoding":
            raise DataError(error.message, SAVE_AS_UTF_8, error.path, error.line) from None
        raise


class TextFile:
    """A data file that is read as text. Every line end reads as `\\n`, and lines keep their numbers."""

    def __init__(self, path: Path, encoding: str | None = None, errors: str = "strict") -> None:
        self.path = path
        self.suffix = Path(path.name.lower().removesuffix(".gz")).suffix  # that of its format
        self._errors = errors
        with self._opened() as file:
            self._size = self._measured(file)
            self.encoding = encoding_of(file, str(path), encoding)

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        with as_data_error(self.path), open_bytes(self.path) as file:
            if not file.peek(2).startswith(b"\x1f\x8b"):
                yield file
                return
            try:
                with gzip.open(file) as unpacked:
                    yield cast(BinaryIO, unpacked)
            except (gzip.BadGzipFile, EOFError, zlib.error):
                hint = "download it or pack it again"
                raise DataError("the gzip file is damaged or cut off", hint, self.path, field="from") from None

    def _measured(self, file: BinaryIO) -> int:
        """Measure the text. A small gzip file can unpack to any size, so it is held to a limit at once."""
        if not isinstance(file, gzip.GzipFile):
            return self.path.stat().st_size
        if file.read(262).endswith(b"ustar"):
            raise DataError("the file is a tar archive", "unpack it, and name the files in it", self.path, field="from")
        while file.read(_BLOCK):
            if file.tell() > MAX_DOCUMENT:
                message = f"unpacked, the file is larger than the limit of {MAX_DOCUMENT // 10**6} MB"
                raise DataError(message, "unpack it first, or split it", self.path, field="from")
        size = file.tell()
        file.seek(0)
        return size

    def head(self) -> str:
        """Return the first whole lines, for finding the layout."""
        blocks = self.blocks()
        head = next(blocks, "")
        for block in islice(blocks, 32):
            if head.count("\n") >= 100 and head.count('"') % 2 == 0:  # an odd quote may open a long cell
                break
            head += block
        return head

    def blocks(self, longest_line: int = MAX_CELL) -> Iterator[str]:
        """Yield the text, in pieces of whole lines."""
        return _unfenced(self._blocks(longest_line))

    def whole(self, limit: int) -> str:
        if self._size > limit:
            raise too_large("the file", limit, self.path)
        return "".join(_unfenced(self._blocks(limit)))

    def prose(self) -> str:
        """Return all the text as one cell. A fence is part of it."""
        if self._size > MAX_CELL:
            message = f"the file is larger than the limit of {MAX_CELL // 10**6} MB"
            raise DataError(message, "split it into several files", self.path)
        return "".join(self._blocks(MAX_CELL))

    def start(self) -> str:
        """Return the first few characters that are not spaces, even of a file that is one huge line."""
        return "".join(_unfenced(iter([self._first_block()]))).lstrip()[:100]

    def is_fenced(self) -> bool:
        return _OPENING_FENCE.match(self._first_block()) is not None

    def _first_block(self) -> str:
        with self._opened() as file:
            return io.TextIOWrapper(file, self.encoding, "replace").read(_BLOCK).lstrip("\ufeff")

    def _blocks(self, longest: int) -> Iterator[str]:
        with self._opened() as file, io.TextIOWrapper(file, self.encoding, self._errors) as text:
            line = 1
            try:
                while block := text.read(_BLOCK):
                    rest = text.readline(longest + 1)
                    last_line_length = len(block) - block.rfind("\n") - 1 + len(rest)
                    if rest.endswith("\n"):
                        last_line_length -= 1
                    if last_line_length > longest:
                        message = f"the line is longer than the limit of {longest:,} characters"
                        raise DataError(message, None, self.path, line + block.count("\n"))
                    if line == 1:
                        block = block.lstrip("\ufeff")
                    block += rest
                    line += block.count("\n")
                    yield block
            except UnicodeError:
                raise self._undecodable(file) from None

    def _undecodable(self, file: BinaryIO) -> DataError:
        line = first_bad_line(file, self.encoding)
        file.seek(0)
        if file.read(4).decode(self.encoding, "replace").startswith("\ufeff"):
            hint = "the file's byte order mark names that encoding, so correct the line or export the file again"
        elif self.encoding == "utf-8":
            hint = _ADD_ENCODING
        else:
            hint = f"correct `encoding` in the dataset, or remove it and {SAVE_AS_UTF_8}"
        return DataError(f"the line is not valid {self.encoding.upper()}", hint, self.path, line, "encoding")


def lines_of(blocks: Iterable[str]) -> Iterator[str]:
    """Yield lines with their ends. Unlike `splitlines`, this leaves a form feed or U+2028 inside its cell."""
    return chain.from_iterable(map(io.StringIO, blocks))


def _unfenced(blocks: Iterator[str]) -> Iterator[str]:
    """Blank the lines of a code fence around the text, and drop the end-of-file mark of old Windows programs."""
    held = next(blocks, "")
    if fence := _OPENING_FENCE.match(held):
        held = fence[1] + held[fence.end() :]
    for block in blocks:
        if block.isspace() and len(held) < 4 * _BLOCK:
            held += block
        else:
            yield held
            held = block
    held = held.removesuffix("\x1a")
    if fence:
        body, end, last = held.rstrip().rpartition("\n")
        if last.strip() == fence[2]:
            held = body + end
    yield held
