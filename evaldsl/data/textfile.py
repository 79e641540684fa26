"""A data file's text, decoded a block at a time and taken out of any Markdown fence."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path

from evaldsl.data.source import MAX_CELL, DataError, too_large
from evaldsl.decoding import SAMPLE_BYTES, UnknownEncoding, detect_encoding, narrow_encoding, open_bytes
from evaldsl.errors import EvaldslError

_BLOCK = 1 << 16
_OPENING_FENCE = re.compile(r"\A(\s*+)(`{3,}+|~{3,}+)[\w +-]*+$", re.MULTILINE)
_ENCODING_HINT = 'save the file again as UTF-8, or name its encoding in the dataset, as in `encoding: "windows-1251"`'


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turns a failure to open or decode a file into the dataset's fault."""
    try:
        yield
    except DataError:
        raise
    except EvaldslError as error:
        message = error.message.replace(f"`{path}`", "the file")
        if isinstance(error, UnknownEncoding):
            hint = error.hint if message == error.message else _ENCODING_HINT
            raise DataError(message, hint, path, field="encoding") from None
        raise DataError(message, error.hint, path, field="from") from None


class TextFile:
    """Every line end reads as `\\n`, and lines keep their numbers."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        with blaming(path), open_bytes(path) as file:
            sample = file.read(SAMPLE_BYTES)
            sample += file.readline(SAMPLE_BYTES)
            self._head_encoding = detect_encoding(sample, str(path), encoding)
        self._undecided = encoding is None and self._head_encoding == "utf-8" and sample.isascii()

    @cached_property
    def encoding(self) -> str:
        """A head of plain ASCII leaves the encoding to the first other character, however late it comes."""
        if self._undecided:
            with blaming(self.path), open_bytes(self.path) as file:
                for chunk in iter(partial(file.read, _BLOCK), b""):
                    if not chunk.isascii():
                        return narrow_encoding(chunk + file.read(_BLOCK) + file.readline(_BLOCK), str(self.path))
        return self._head_encoding

    def head(self) -> str:
        """The first whole lines, for finding the layout. Faults are left for the full reading to report."""
        blocks = _unfenced(self._blocks(self._head_encoding, "replace"))
        head = next(blocks, "")
        for block in islice(blocks, 32):
            if head.count("\n") >= 100 and head.count('"') % 2 == 0:  # an odd quote may open a long cell
                break
            head += block
        return head

    def blocks(self) -> Iterator[str]:
        """The text, in pieces of whole lines."""
        return _unfenced(self._blocks(self.encoding, "strict"))

    def whole(self, limit: int) -> str:
        if self.path.stat().st_size > limit:
            raise too_large("the file", limit, self.path)
        return "".join(_unfenced(self._blocks(self.encoding, "strict", longest=limit)))

    def start(self) -> str:
        """The first few characters that are not spaces, even of a file that is one huge line."""
        with blaming(self.path), open_bytes(self.path) as file:
            text = io.TextIOWrapper(file, self._head_encoding, "replace").read(_BLOCK).lstrip("\ufeff")
        return "".join(_unfenced(iter([text]))).lstrip()[:100]

    def _blocks(self, encoding: str, errors: str, longest: int = MAX_CELL) -> Iterator[str]:
        with blaming(self.path), open_bytes(self.path) as file, io.TextIOWrapper(file, encoding, errors) as text:
            line = 1
            try:
                while block := text.read(_BLOCK):
                    rest = text.readline(longest + 1)
                    if len(rest) + len(block) - block.rfind("\n") - 2 > longest - (not rest.endswith("\n")):
                        message = f"the line is longer than the limit of {longest:,} characters"
                        raise DataError(message, None, self.path, line + block.count("\n"))
                    block = (block.lstrip("\ufeff") if line == 1 else block) + rest
                    line += block.count("\n")
                    yield block
            except UnicodeError:
                message = f"the line is not valid {encoding.upper()}"
                raise DataError(message, _ENCODING_HINT, self.path, self._bad_line(encoding), "encoding") from None

    def _bad_line(self, encoding: str) -> int | None:
        with self.path.open(encoding=encoding, errors="evaldsl.mark") as text:
            return next((number for number, line in enumerate(text, 1) if "\udc00" in line), None)


codecs.register_error("evaldsl.mark", lambda error: ("\udc00", getattr(error, "end", 0)))


def lines_of(blocks: Iterable[str]) -> Iterator[str]:
    """Lines with their ends. Unlike `splitlines`, this leaves a form feed or U+2028 inside its cell."""
    return chain.from_iterable(map(io.StringIO, blocks))


def _unfenced(blocks: Iterator[str]) -> Iterator[str]:
    """Blanks the lines of a code fence around the text, and drops the end-of-file mark of old Windows programs."""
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
