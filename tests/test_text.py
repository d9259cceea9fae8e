import contextlib
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from legato._text import decode_text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-8", ""),
        ("utf-8", "é"),
        ("utf-8", "\x1b[31mERROR\x1b[0m café"),
        ("utf-8", '<meta charset="iso-8859-1">café'),
        ("utf-8", "a+b-c +AGE- ~{ab~}"),
        ("utf-8-sig", "café"),
        ("utf-16", "café"),
        ("utf-32", "café"),
        ("utf-16-le", "Refunds take five days."),
        ("utf-16-be", "Refunds take five days."),
        ("cp1252", "input,expected\r\nWhat is a café?,A shop\r\n"),
        ("cp1252", "name,city\nRené,Paris\nBob,London\n"),
        ("cp1252", "It’s “fine” – 5 €."),
        ("cp1250", "Zwrot pieniędzy trwa pięć dni roboczych."),
        ("cp1251", "Возврат занимает пять рабочих дней."),
        ("big5", "退款將在五個工作天內處理完畢，請保留收據。"),
        ("gbk", "退款将在五个工作日内处理完毕，请保留收据。"),
        ("euc-kr", "환불은 영업일 기준 5일 이내에 처리됩니다."),
        ("cp932", "名前,年齢,住所\n佐藤太郎,30,東京\n"),
    ],
)
def test_text_as_people_save_it(encoding, text):
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_is_in_the_last_line_of_a_long_file(encoding):
    text = "what is two plus two,four\n" * 15_000 + "café,coffee\n"
    assert decode_text(text.encode(encoding)) == text


def test_noise_is_not_text():
    with pytest.raises(ValueError, match="not text"):
        decode_text(random.Random(0).randbytes(3000))


SAMPLES = [text.encode(encoding) for text in ("a,b\n", "café", "名前") for encoding in ("utf-8", "utf-16", "utf-32")]
MARKS = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"\x1b[", b"\x1b$B", b"\x00", b"<meta charset=", b"# coding: "]
NAMES = [b"utf-16", b"rot13", b"hex", b"idna", b"none", b">"]


@given(st.lists(st.sampled_from(SAMPLES + MARKS + NAMES) | st.binary(max_size=6), max_size=8).map(b"".join))
def test_any_bytes_give_text_or_a_value_error(data):
    with contextlib.suppress(ValueError):
        assert type(decode_text(data)) is str
