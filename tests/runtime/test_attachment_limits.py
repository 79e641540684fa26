"""Small files that take very long to read."""

import io
import zlib

import pytest
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from evaldsl.backend import Request
from evaldsl.core.errors import EvaldslError
from evaldsl.data import attachments
from evaldsl.data.paths import ProjectPaths
from evaldsl.runtime.callees.attachment_tokens import attachment_tokens
from tests.support.attachments import image

PAGE = 765  # tokens, for the picture of a page


def pdf(pages, content):
    font = DictionaryObject(
        {NameObject("/Subtype"): NameObject("/Type1"), NameObject("/BaseFont"): NameObject("/Courier")}
    )
    fonts = DictionaryObject({NameObject("/F1"): font})
    writer, file = PdfWriter(), io.BytesIO()
    for _ in range(pages):
        page = writer.add_blank_page(612, 792)
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        stream = ContentStream(None, None)
        stream.set_data(content)
        page.replace_contents(stream.flate_encode())
    writer.write(file)
    return file.getvalue()


def most_tokens(folder, data):
    (folder / "file").write_bytes(data)
    part = attachments.read_attachment("file", ProjectPaths(folder, folder))
    return attachment_tokens(Request(kind="chat", messages=[{"role": "user", "content": [part]}]), "gpt-4o")[1]


def test_a_pdfs_text_is_counted(tmp_path):
    assert most_tokens(tmp_path, pdf(2, b"BT /F1 9 Tf (%s) Tj ET" % (b"a" * 5000))) == 2 * (PAGE + 5000)


def test_a_pdf_that_unpacks_to_too_much_counts_as_the_most_that_a_model_takes(tmp_path):
    assert most_tokens(tmp_path, pdf(3, b"0 0 m\n" * 1_000_000)) == 10_000_000


def test_an_image_whose_header_takes_too_long_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(attachments, "_TO_READ_HEADER", 0.05)
    profile = b"iCCPa\0\0" + zlib.compress(bytes(10**6))
    chunk = (len(profile) - 4).to_bytes(4) + profile + zlib.crc32(profile).to_bytes(4)
    png = image()
    with pytest.raises(EvaldslError, match="too much time or memory"):
        most_tokens(tmp_path, png[:33] + chunk * 5000 + png[33:])
