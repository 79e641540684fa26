import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaldsl.core.decoding import MAX_TEXT_BYTES, BinaryFile, decode, read_text
from evaldsl.core.errors import EvaldslError

MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
ENGLISH = "Where is my order? It ships today.\n"


def refusal(data):
    with pytest.raises(EvaldslError) as caught:
        decode(data, "a.md")
    assert caught.value.hint == "save the file as UTF-8"
    return caught.value.message


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", MARKED)
@pytest.mark.parametrize("text", ["", 'let a = "Größe – “5 €”"\n# café', "你好，请问我的订单在哪里？😀\n"])
def test_a_byte_order_mark_names_the_encoding(text, encoding, end):
    saved = text.replace("\n", end)
    data = ("\ufeff" + saved).encode(encoding)
    assert decode(data, "a.md") == text
    assert decode(data, "a.md", newline="") == saved


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")), st.sampled_from([1, 4095, 65_535]))
def test_valid_utf_8_is_read_as_it_is(text, before):
    text = "x" * before + text
    assert decode(text.encode(), "a.md") == text


@pytest.mark.parametrize(
    "text", ["\x1b[1mbold\x1b[0m", "# coding: cp1251\né", "a +AGEAYg- ~{<:Ky2;S{#~}", "title\na\0b\né"]
)
def test_valid_utf_8_that_resembles_something_else_is_read_as_it_is(text):
    assert decode(text.encode(), "a.md") == text


@pytest.mark.parametrize("before", [0, 50_000])
@pytest.mark.parametrize(
    ("line", "encoding"), [("Déjà payé", "cp1252"), ("Где мой заказ?", "cp1251"), ("注文した商品", "shift_jis")]
)
def test_another_encoding_is_refused_at_its_first_line(line, encoding, before):
    data = (ENGLISH * before + line + "\n" + ENGLISH + line).encode(encoding)
    assert refusal(data) == f"line {before + 1} of `a.md` is not valid UTF-8"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_file_that_is_cut_inside_a_character_names_the_line(encoding):
    data = "\ufeffcafé\rthé\r\n5 €".encode(encoding)[:-1]
    assert refusal(data) == f"line 3 of `a.md` is not valid {encoding.upper()}"


@pytest.mark.parametrize("encoding", MARKED[1:])
@pytest.mark.parametrize("text", [ENGLISH, "\n\n" + ENGLISH, "你好\n"])
def test_utf_16_without_a_mark_is_not_taken_for_utf_8(text, encoding):
    assert refusal(text.encode(encoding)).startswith("line 1 of `a.md` has zero bytes")


def test_a_zip_named_like_a_spec_is_taken_for_an_inspect_log(tmp_path):
    for size in (10, MAX_TEXT_BYTES):
        (tmp_path / "run.eval").write_bytes(b"PK\x03\x04" + bytes(size))
        with pytest.raises(BinaryFile, match="Inspect AI"):
            read_text(tmp_path / "run.eval")


@pytest.mark.parametrize("data", [bytes(range(256)), bytes(64), b"%PDF-1.7\n"], ids=len)
def test_binary_content_is_named(data):
    with pytest.raises(EvaldslError, match="binary"):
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
        text = decode(data, "a.md")
    except EvaldslError as error:
        assert "a.md" in error.message
    else:
        assert b"\r" not in text.encode()
