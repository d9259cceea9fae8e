"""The phone rules take any text. --hypothesis-profile=long gives the long form."""

import asyncio

import phonenumbers
from hypothesis import given
from hypothesis import strategies as st

from legato.processors import PIIDetector
from tests.processors.test_redaction import redacted

REGIONS = st.sampled_from(sorted(phonenumbers.SUPPORTED_REGIONS))
PIECES = st.sampled_from(
    [
        *"+()./-,: \n\xa0\u3000\u2212\uff0d0٣３²",
        *[
            "+1",
            "+44 ",
            "+800",
            "+999",
            "(0)",
            "00",
            "12",
            "020",
            "7946",
            "2030-01-02",
            "phone ",
            "電話",
            " €",
            "x" * 30,
        ],
    ]
)


@given(REGIONS, st.data())
def test_a_changed_number_is_masked_alike_however_it_is_split(region, data):
    style = data.draw(
        st.sampled_from([phonenumbers.PhoneNumberFormat.NATIONAL, phonenumbers.PhoneNumberFormat.INTERNATIONAL])
    )
    pieces = list(phonenumbers.format_number(phonenumbers.example_number(region), style) * data.draw(st.integers(1, 3)))
    for place, piece in data.draw(st.lists(st.tuples(st.integers(0, len(pieces)), PIECES), max_size=8)):
        pieces.insert(place, piece)
    guard = PIIDetector(detection_types=["phone"], phone_regions=[region, "US"])
    masked = asyncio.run(redacted(guard, *pieces))
    assert all(shown in (written, "*") for shown, written in zip(masked, "".join(pieces), strict=True))
