"""The fewest and most tokens that a model may count for an image or a PDF, by the providers' published rules."""

import re
from functools import lru_cache
from math import ceil

from evaldsl.backend import Request
from evaldsl.core.content import Attachment, attachments_in
from evaldsl.core.limited import ResourcesExceeded
from evaldsl.data.attachments import bytes_of, image_header
from evaldsl.data.pdfs import count_pages, measure_text

_UNKNOWN_IMAGE = (8192, 3072)  # pixels; large, and in the shape that takes the most tiles
_UNKNOWN_PAGES = 100
_PAGE = (1700, 2200)  # pixels, of a letter page at 200 dpi
_PAGE_TEXT = 3000  # tokens; a provider may also read text that a page has only as a picture
_LARGEST_CONTEXT = 10_000_000  # tokens; no model takes more, so no call is billed for more
_FEWEST = 64  # tokens, for an image or a page at the lowest detail
_TILED = re.compile(r"gpt-4o|gpt-4\.1(?!-mini|-nano)|gpt-4-turbo")


def attachment_tokens(request: Request, model_id: str) -> tuple[int, int]:
    ranges = [_tokens(attachment, model_id.lower()) for attachment in attachments_in(request.messages)]
    return sum(low for low, _ in ranges), sum(high for _, high in ranges)


@lru_cache(maxsize=8)  # a row's attachments come back in each of its calls
def _tokens(attachment: Attachment, model_id: str) -> tuple[int, int]:
    try:
        if attachment.kind == "image":
            return _image_range(bytes_of(attachment), model_id)
        return _pdf_range(bytes_of(attachment), model_id)
    except ResourcesExceeded:
        return _FEWEST, _LARGEST_CONTEXT


def _image_range(data: bytes, model_id: str) -> tuple[int, int]:
    header = image_header(data)
    width, height = header.size if header else _UNKNOWN_IMAGE
    return min(_FEWEST, _patches(width, height, 32)), image_tokens(width, height, model_id)


def _pdf_range(data: bytes, model_id: str) -> tuple[int, int]:
    page = image_tokens(*_PAGE, model_id)
    pages = count_pages(data)
    if not pages:
        return _FEWEST, _UNKNOWN_PAGES * (page + _PAGE_TEXT)
    text = measure_text(data)  # no token is shorter than a byte
    return pages * _FEWEST, pages * page + max(text, pages * _PAGE_TEXT)


def image_tokens(width: int, height: int, model_id: str) -> int:
    """Return the most that any version of the model counts, at any level of detail."""
    if "gpt-4o-mini" in model_id:
        return 2833 + 5667 * _tiles(width, height)
    tiled = 85 + 170 * _tiles(width, height)
    if _TILED.search(model_id):
        return tiled
    if "claude" in model_id:
        return min(4784, max(_patches(width, height, 28), ceil(width * height / 750)))
    if "gemini" in model_id:
        side = min(768, max(256, int(min(width, height) / 1.5)))
        return max(2240, 258 * _patches(width, height, side))
    if re.search(r"gpt-\d|(^|/)o\d", model_id):
        patches = _patches(width, height, 32)
        return ceil(max(tiled, 2.46 * min(patches, 1536), 1.2 * patches))
    return max(6404, _patches(width, height, 28))


def _patches(width: float, height: float, side: int) -> int:
    return ceil(width / side) * ceil(height / side)


def _tiles(width: int, height: int) -> int:
    """Count the tiles of 512 pixels, once the short side is 768 and the long one at most 2048."""
    scale = min(768 / min(width, height), 2048 / max(width, height))
    return _patches(max(1, round(width * scale)), max(1, round(height * scale)), 512)
