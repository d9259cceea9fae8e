"""Metadata takes any text that looks like a time. --hypothesis-profile=long gives the long form."""

from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime

from hypothesis import given
from hypothesis import strategies as st

from legato.knowledge.fields import comparable

ZONES = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
TIMES = st.datetimes(datetime(1000, 1, 2), datetime(9999, 12, 30), timezones=ZONES).map(
    lambda time: time.replace(microsecond=0)
)
NOTATIONS = st.sampled_from([datetime.isoformat, str, format_datetime, lambda time: str(time).replace("-", "/", 2)])
PIECES = st.sampled_from([*"09:.,+-/ TZ(\0\ud800٣", "", "UTC", "EST", "0001", "9999", "9" * 25, "24:00"])


@given(TIMES, NOTATIONS, TIMES, NOTATIONS)
def test_times_keep_their_order_in_any_notation(first, write_first, second, write_second):
    one, other = comparable(write_first(first)), comparable(write_second(second))
    assert one == comparable(first.astimezone(UTC).isoformat())
    assert (one.as_text < other.as_text) == (first < second)


@given(TIMES, NOTATIONS, st.lists(st.tuples(st.integers(0, 32), st.integers(0, 4), PIECES), max_size=3))
def test_a_damaged_time_is_a_time_or_is_text(time, write, changes):
    text = write(time)
    for start, length, piece in changes:
        text = text[:start] + piece + text[start + length :]
    value = comparable(text)
    assert comparable(value.as_text.decode(errors="surrogatepass")) == value
