"""Reading the images and PDFs that `attach` names."""

import base64
import hashlib
import io
import stat
import warnings
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from evaldsl.core.content import Attachment
from evaldsl.core.errors import EvaldslError
from evaldsl.core.limited import ResourcesExceeded, run_limited
from evaldsl.core.values import Missing, Value, preview, to_json
from evaldsl.data.paths import ProjectPaths
from evaldsl.data.pdfs import count_pages

MAX_SIZE = 20_000_000  # bytes
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_PDF = "application/pdf"
_TO_READ_HEADER = 2  # seconds of processor time; an ordinary image takes a thousandth of that


class ImageHeader(NamedTuple):
    format: str
    size: tuple[int, int]  # pixels


def check_attachment(written: Value, paths: ProjectPaths) -> tuple[Path, str]:
    """Return the file that a path names, and its media type. Raises EvaldslError if it may not be attached."""
    if written is None or isinstance(written, Missing) or (isinstance(written, str) and not written.strip()):
        hint = "leave such rows out with `where`, or write `attach(path) if path else …`"
        raise EvaldslError("the path to attach is blank", hint)
    if not isinstance(written, str) or "\0" in written:
        raise EvaldslError(f"{preview(written)} is not a path", "for a list, write `[attach(path) for path in paths]`")
    name = preview(written, 200)
    if "://" in written or written.startswith("data:"):
        hint = 'download the file, or write `{ type: "image_url", image_url: { url: … } }`'
        raise EvaldslError(f"{name} is a URL, and `attach` takes a path", hint)
    try:
        path = paths.resolved(written)
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise EvaldslError(f"{name} is not a file", "name an image or a PDF")
        if status.st_size > MAX_SIZE:
            raise EvaldslError(f"{name} is larger than the limit of {MAX_SIZE // 10**6} MB", "shrink it, or split it")
        media_type = _media_type(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "it is not a valid path"
        raise EvaldslError(f"{name} cannot be read: {reason}", "a path is relative to the spec's folder") from None
    except ResourcesExceeded:
        raise EvaldslError(f"{name} takes too much time or memory to open", "repair it, or split it") from None
    if media_type is None:
        hint = "convert it, repair it or remove its password; for a text file, use `file()`"
        raise EvaldslError(f"{name} is not a readable PNG, JPEG, GIF, WebP or PDF", hint)
    return path, media_type


def read_attachment(written: Value, paths: ProjectPaths) -> dict[str, Value]:
    """Return the file as a content part."""
    path, media_type = check_attachment(written, paths)
    try:
        data = base64.b64encode(path.read_bytes()).decode()
    except OSError as error:
        raise EvaldslError(f"{preview(written, 200)} cannot be read: {error.strerror}") from None
    attachment = Attachment("pdf" if media_type == _PDF else "image", f"data:{media_type};base64,{data}")
    return attachment.part | {"name": written}


def content_hash(part: dict[str, Value]) -> str:
    """Hash a part that `read_attachment` gave, whatever the file's name."""
    return hashlib.sha256(to_json(part | {"name": None}).encode()).hexdigest()


@lru_cache(maxsize=4096)
def _media_type(path: Path, version: tuple[int, ...]) -> str | None:
    """Find a file's media type from its content. `version` changes when the file does, and keeps the cache true."""
    with path.open("rb") as file:
        if file.read(5) == b"%PDF-":
            return _PDF if count_pages(path.read_bytes()) else None
    header = image_header(path)
    if header is None:
        return None
    # Many cameras write a JPEG with a second picture in it, which Pillow calls MPO.
    return "image/" + header.format.lower().replace("mpo", "jpeg")


def image_header(image: Path | bytes) -> ImageHeader | None:
    """Read an image's header. None if it is not an image in a supported format. Raises ResourcesExceeded."""
    return run_limited(_image_header, image, seconds=_TO_READ_HEADER, library="PIL.Image")


def _image_header(image: Path | bytes) -> ImageHeader | None:
    from PIL import Image

    file = io.BytesIO(image) if isinstance(image, bytes) else image
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=_FORMATS) as opened:
            return ImageHeader(str(opened.format), opened.size)
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def bytes_of(attachment: Attachment) -> bytes:
    """Return an attachment's bytes. There are none if it is given by address, or if its base64 is damaged."""
    try:
        return base64.b64decode(attachment.data or "")
    except ValueError:
        return b""
