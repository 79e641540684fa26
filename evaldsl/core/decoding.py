"""Bytes to text: by the byte order mark, or else in the declared encoding or UTF-8. Nothing is guessed.

A short file has too little text to tell code pages apart, and a wrong guess would change rows silently.
"""

import codecs
import io
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import webencodings

from evaldsl.core.errors import EvaldslError, backslash_hint, escaped, shown_path, suggest

MAX_TEXT_BYTES = 16_000_000
SAVE_AS_UTF_8 = "save the file as UTF-8"

_HEAD_BYTES = 4096
_BAD_BYTES = "\udc80"  # no valid text contains half a surrogate pair
_ZERO_IN_FIRST_LINE = re.compile(rb"\s*+[^\r\n\0]*+[\r\n]?\0")
# The web has no UTF-32, so webencodings would take the first of these for the mark of UTF-16.
_UTF_32_MARKS = {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be"}
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive",
    b"PK\x05\x06": "a zip archive",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF document",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office document",
    b"SQLite format 3\0": "a database",
}

codecs.register_error("evaldsl.mark", lambda error: (_BAD_BYTES, getattr(error, "end", 0)))


class BinaryFile(EvaldslError):
    """A file in a known format that is not text."""


class ZeroBytes(EvaldslError):
    """A file whose first line has zero bytes. They are valid UTF-8, but mean binary data or UTF-16 without a mark."""


class UnknownEncoding(EvaldslError):
    """A name that is no text encoding."""


def read_text(path: Path, newline: str | None = None) -> str:
    """Return the text of a spec, prompt or configuration file.

    Every line end reads as `\\n`, unless `newline` is empty.
    """
    name = shown_path(path)
    with open_bytes(path) as file:
        data = file.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        _refuse_binary(data, name)  # being binary says more than being large
        raise EvaldslError(f"`{name}` is larger than {MAX_TEXT_BYTES // 10**6} MB, the limit for a text file")
    return decode(data, name, newline)


def decode(data: bytes, name: str, newline: str | None = None) -> str:
    """Decode bytes, and drop the byte order mark. `name` is what messages call them."""
    return "".join(decoded_lines(io.BytesIO(data), name, newline)).lstrip("\ufeff")


def decoded_lines(file: BinaryIO, name: str, newline: str | None = None) -> Iterator[str]:
    """Yield a file's lines, one at a time. A byte order mark is left in the first."""
    encoding = encoding_of(file, name)
    try:
        with _as_text(file, encoding, "strict", newline) as text:
            yield from iter(text.readline, "")
    except UnicodeError:
        message = f"line {first_bad_line(file, encoding)} of `{name}` is not valid {encoding.upper()}"
        raise EvaldslError(message, SAVE_AS_UTF_8) from None


def encoding_of(file: BinaryIO, name: str, declared: str | None = None) -> str:
    """Name the codec that reads a file: that of its byte order mark, or else the declared one or UTF-8."""
    unmarked = _encoding_named(declared or "utf-8")
    head = file.read(_HEAD_BYTES)
    _refuse_binary(head, name)
    if head[:4] in _UTF_32_MARKS:
        return _UTF_32_MARKS[head[:4]]
    _, encoding = webencodings.decode(head, unmarked)
    codec: str = encoding.codec_info.name
    if _ZERO_IN_FIRST_LINE.match(head) and not codec.startswith(("utf-16", "utf-32")):
        message = f"line 1 of `{name}` has zero bytes, so it is binary or UTF-16 without a byte order mark"
        raise ZeroBytes(message, SAVE_AS_UTF_8)
    return codec


def first_bad_line(file: BinaryIO, encoding: str) -> int | None:
    with _as_text(file, encoding, "evaldsl.mark") as text:
        for number, line in enumerate(text, 1):
            if _BAD_BYTES in line:
                return number
    return None


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """Open a regular file. Whatever the system refuses becomes an error that a user can act on."""
    if "\0" in str(path):
        raise EvaldslError(f"{str(path)!r} cannot be the name of a file")
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):  # opening a pipe would wait for ever
            kind = "a folder" if stat.S_ISDIR(mode) else "a device or a pipe"
            raise EvaldslError(f"`{shown_path(path)}` is {kind}, not a file")
        with path.open("rb") as file:
            yield file
    except (FileNotFoundError, NotADirectoryError):
        raise EvaldslError(f"there is no file `{escaped(shown_path(path))}`", nearest_file(path)) from None
    except OSError as error:
        reason = error.strerror or str(error)
        raise EvaldslError(f"cannot read `{shown_path(path)}`: {reason.lower()}") from None
    except UnicodeEncodeError:
        raise EvaldslError(
            f"the current locale cannot encode the file name `{shown_path(path)}`", "set PYTHONUTF8=1"
        ) from None


def nearest_file(path: Path) -> str | None:
    """Return a hint for a path that does not exist: the name nearest to its first step that is not found."""
    if hint := backslash_hint(path):
        return hint
    try:
        while not path.parent.exists() and path != path.parent:
            path = path.parent
        return suggest(path.name, sorted(entry.name for entry in path.parent.iterdir()))
    except (OSError, ValueError):
        return None


def _refuse_binary(head: bytes, name: str) -> None:
    kind = next((kind for signature, kind in _SIGNATURES.items() if head.startswith(signature)), None)
    if kind is None:
        return
    if kind == "a zip archive" and name.lower().endswith(".eval"):
        raise BinaryFile(
            f"`{name}` is a binary file, not a spec: probably a log of Inspect AI, which uses the same extension"
        )
    raise BinaryFile(f"`{name}` is a binary file ({kind}), not text")


def _encoding_named(name: str) -> webencodings.Encoding:
    """Look up an encoding by its name in Python. The web's labels lack `cp437`, and give `latin1` another meaning."""
    try:
        codec = codecs.lookup(name)
        b"\xff".decode(name, "replace")  # refuses the codecs that are not for text
    except (LookupError, ValueError):
        usual = ["utf-8", "utf-16", "cp1250", "cp1251", "cp1252", "windows-1252", "shift_jis", "gbk", "mac-roman"]
        raise UnknownEncoding(f"there is no encoding `{name}`", suggest(name, usual, "common encodings")) from None
    if codec.name in ("utf-16", "utf-32"):  # without a mark these are little-endian, as on Windows and the web
        codec = codecs.lookup(f"{codec.name}-le")
    return webencodings.Encoding(codec.name, codec)


@contextmanager
def _as_text(file: BinaryIO, encoding: str, errors: str, newline: str | None = None) -> Iterator[io.TextIOWrapper]:
    """Open a binary file as text from its start, and leave it open afterwards."""
    file.seek(0)
    text = io.TextIOWrapper(file, encoding, errors, newline)
    try:
        yield text
    finally:
        if not file.closed:
            text.detach()
