import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaldsl.decoding import MAX_TEXT_BYTES, BinaryFile, decode, read_text
from evaldsl.errors import EvaldslError

WIDE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", [*WIDE, "cp1252"])
def test_any_usual_encoding_and_line_end_gives_the_same_text(encoding, end):
    text = 'let a = "Größe – “5 €”"\n# café'
    assert decode(text.replace("\n", end).encode(encoding), "a.eval") == text


@pytest.mark.parametrize("encoding", WIDE)
@pytest.mark.parametrize("text", ["", "a", "# 你好，请问我的订单在哪里？一直没有收到😀\n"])
def test_short_or_mostly_chinese_text_is_read(encoding, text):
    assert decode(text.encode(encoding), "a.eval") == text


@pytest.mark.parametrize("text", ["café", "AÇÃO não", "„Gruß“", "l’été à 20°C", "¿Qué? ¡Sí!", "5 m³, œuvre"])
def test_western_text_is_taken_for_windows_1252(text):
    assert decode(text.encode("cp1252"), "a.md") == text


@pytest.mark.parametrize(("text", "encoding"), [("Привет", "cp1251"), ("你好世界", "gbk"), ("café", "mac-roman")])
def test_another_code_page_must_be_named(text, encoding):
    with pytest.raises(EvaldslError, match="neither UTF-8 nor Windows-1252"):
        decode(text.encode(encoding), "a.md")
    assert decode(text.encode(encoding), "a.md", encoding) == text


def test_mixed_encodings_name_the_line():
    with pytest.raises(EvaldslError, match=r"line 2 of `a\.md` is not valid UTF-8"):
        decode("café\r".encode() + "café\n".encode("cp1252"), "a.md")


def test_a_zip_named_like_a_spec_is_taken_for_an_inspect_log(tmp_path):
    for size in (10, MAX_TEXT_BYTES):
        (tmp_path / "run.eval").write_bytes(b"PK\x03\x04" + bytes(size))
        with pytest.raises(BinaryFile, match="Inspect AI"):
            read_text(tmp_path / "run.eval")


@pytest.mark.parametrize("data", [bytes(range(256)), bytes(64), b"\x00\x01\x02", b"%PDF-1.7\n"], ids=len)
def test_binary_content_is_named(data):
    with pytest.raises(BinaryFile):
        decode(data, "a.eval")


def test_what_cannot_be_read_says_why(tmp_path):
    (tmp_path / "prompt.md").write_bytes(b"x" * (MAX_TEXT_BYTES + 1))
    reasons = {"prompt.md": "larger than 16 MB", "promt.md": "did you mean `prompt.md`", ".": "a folder"}
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        reasons["pipe"] = "a device or a pipe"
    for name, words in reasons.items():
        with pytest.raises(EvaldslError, match=words):
            read_text(tmp_path / name)


@given(st.binary(max_size=40))
def test_any_bytes_give_storable_text_or_an_error(data):
    try:
        text = decode(data, "a.eval")
    except EvaldslError as error:
        assert "a.eval" in error.message
    else:
        assert b"\r" not in text.encode()
