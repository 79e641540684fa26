"""Bytes to text, for files as people save them: any byte order mark, UTF-16 or UTF-32 without one, Windows-1252."""

import codecs
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from evaldsl.errors import EvaldslError, shown_path, suggest

MAX_TEXT_BYTES = 16_000_000
SAMPLE_BYTES = 1 << 16

_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # before UTF-16's, which it starts with
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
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
_CONTROLS = bytes([*range(9), *range(14, 26), *range(28, 32)])
# What other code pages look like when taken for Windows-1252: unassigned bytes, signs inside words, whole words of
# accented letters.
_NOT_WESTERN = (
    rb"[\x81\x8d\x8f\x90\x9d]|[a-z][\x82\x83\x86-\x8a\x8c\x8e\x9f\xa3\xa5\xb3\xb9\xbe\xbf][a-z]|[a-z][\x8e\x9f]"
    rb"|[\xc0-\xff][\xa1-\xff]{2}[\xc0-\xff]|(?:[\x82\x83][\x40-\xf1]){3}"
)


class BinaryFile(EvaldslError):
    """A file that holds no text."""


class UnknownEncoding(EvaldslError):
    """Text that cannot be decoded without a guess."""


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text of a spec, prompt or configuration file, with `\\n` for every line end."""
    with open_bytes(path) as file:
        data = file.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        detect_encoding(data[:SAMPLE_BYTES], shown_path(path), encoding)  # being binary says more than being large
        raise EvaldslError(
            f"`{shown_path(path)}` is larger than {MAX_TEXT_BYTES // 10**6} MB, the limit for a text file"
        )
    return decode(data, shown_path(path), encoding)


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """Bytes as text, with `\\n` for every line end. `name` is what messages call them."""
    encoding = detect_encoding(data, name, encoding)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = _unify_line_ends(data[: error.start].decode(encoding, "replace")).count("\n") + 1
        raise UnknownEncoding(
            f"line {line} of `{name}` is not valid {encoding.upper()}", "save the file again as UTF-8"
        ) from None
    return _unify_line_ends(text.lstrip("\ufeff"))


@contextmanager
def open_bytes(path: Path) -> Iterator[BufferedReader]:
    """Opens a regular file. Whatever the system refuses becomes an error that a user can act on."""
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
        raise EvaldslError(f"there is no file `{shown_path(path)}`", nearest_file(path)) from None
    except OSError as error:
        raise EvaldslError(f"cannot read `{shown_path(path)}`: {(error.strerror or str(error)).lower()}") from None
    except UnicodeEncodeError:
        raise EvaldslError(f"this locale cannot spell the file name `{shown_path(path)}`", "set PYTHONUTF8=1") from None


def nearest_file(path: Path) -> str | None:
    """The fix for a path that leads nowhere: the nearest name at the step where it goes astray."""
    try:
        while not path.parent.exists() and path != path.parent:
            path = path.parent
        return suggest(path.name, sorted(entry.name for entry in path.parent.iterdir()))
    except (OSError, ValueError):
        return None


def detect_encoding(sample: bytes, name: str, declared: str | None = None) -> str:
    """The codec for bytes that may be cut off at the end. A byte order mark outranks what was declared."""
    if declared:
        declared = _codec_named(declared)
    if marked := next((codec for mark, codec in _MARKS if sample.startswith(mark)), None):
        return marked
    if kind := next((kind for start, kind in _SIGNATURES.items() if sample.startswith(start)), None):
        if kind == "a zip archive" and name.lower().endswith(".eval"):
            raise BinaryFile(
                f"`{name}` is a binary file, not a spec: probably a log of Inspect AI, which uses the same extension"
            )
        raise BinaryFile(f"`{name}` is a binary file ({kind}), not text")
    if declared in ("utf-16", "utf-32"):  # these leave the byte order open
        return _wide_encoding(sample[:SAMPLE_BYTES]) or f"{declared}-le"
    if found := declared or (b"\0" in sample and _wide_encoding(sample[:SAMPLE_BYTES])):
        return found
    controls = len(sample) - len(sample.translate(None, _CONTROLS))
    if controls > max(1, len(sample) // 16):
        raise BinaryFile(f"`{name}` is a binary file, not text")
    return narrow_encoding(sample, name)


def narrow_encoding(sample: bytes, name: str) -> str:
    """UTF-8 or Windows-1252. Any other code page is refused, since a wrong guess would garble text unseen."""
    if _decoded(sample, "utf-8") is not None and not re.search(rb"(?<![\x80-\xff])[\xc2-\xf4]\Z", sample[-2:]):
        return "utf-8"
    if b"\0" in sample:
        raise BinaryFile(f"`{name}` is a binary file, not text")
    readable = sample.decode("utf-8", "ignore")
    valid = len(readable) - len(readable.encode("ascii", "ignore"))
    invalid = len(sample) - len(readable.encode())
    if valid > 2 * invalid or re.search(rb"\xe2\x80[\x90-\xa6]|[A-Za-z]\xc3[\x9f-\xbf]", sample):
        return "utf-8"  # damaged, or mixed with another encoding: decoding it will name the line
    if not re.search(_NOT_WESTERN, sample):
        return "cp1252"

    from charset_normalizer import from_bytes

    guess = from_bytes(sample[:SAMPLE_BYTES]).best()
    likely = f" (it may be `{guess.encoding}`)" if guess else ""
    raise UnknownEncoding(f"`{name}` is neither UTF-8 nor Windows-1252{likely}", "save the file again as UTF-8")


def _wide_encoding(sample: bytes) -> str | None:
    """UTF-16 or UTF-32 without a mark: the reading in which the zero bytes belong to ASCII characters."""
    shares = {}
    for codec in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        if (text := _decoded(sample, codec)) and text.count("\0") <= len(text) // 16:
            plain = len(text.encode("ascii", "ignore").translate(None, _CONTROLS))
            if plain > len(text) / 3 or (plain > 2 and "\n" in text):
                shares[codec] = plain / len(text)
    return max(shares, key=shares.__getitem__, default=None)


def _decoded(sample: bytes, codec: str) -> str | None:
    try:
        return codecs.getincrementaldecoder(codec)().decode(sample)
    except UnicodeError:
        return None


def _codec_named(name: str) -> str:
    try:
        codec = codecs.lookup(name).name
        b"    ".decode(codec, "replace")  # refuses the codecs that are not for text
    except (LookupError, ValueError):
        usual = ["utf-8", "utf-16", "windows-1250", "windows-1251", "windows-1252", "shift_jis", "gbk", "mac-roman"]
        raise UnknownEncoding(f"there is no encoding `{name}`", suggest(name, usual, "usual ones")) from None
    return codec


def _unify_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
