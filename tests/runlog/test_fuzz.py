"""Any filter gives records or a typed error. --hypothesis-profile=long gives the long form."""

import asyncio
from contextlib import suppress
from datetime import UTC, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from legato.errors import ConfigError, OptionError
from legato.observing.log.filters import parse_rating_tests
from legato.runlog import RunLog
from tests.runlog.support import scripted

ANY_TEXT = st.text(st.characters() | st.sampled_from("\0\ud800\\%_'\"*$"), max_size=8)
NUMBERS = st.floats() | st.integers() | st.just(10**400)
JUNK = st.none() | st.booleans() | NUMBERS | ANY_TEXT | st.binary(max_size=2) | st.lists(ANY_TEXT, max_size=1)


def joined(*pieces):
    return st.lists(st.sampled_from(pieces) | ANY_TEXT, max_size=5).map("".join)


ZONES = st.sampled_from([None, UTC, timezone(timedelta(hours=23)), timezone(timedelta(hours=-23))])
TIMES = st.one_of(
    st.datetimes(timezones=ZONES),
    st.datetimes(timezones=ZONES).map(str),
    st.dates(),
    st.timedeltas(),
    st.from_regex(r"\d{1,20}(\.\d+)? ?[smhdwM]", fullmatch=True),
    joined("0001-01-01", "9999-12-31", "2026-W09", "T", "23:59", "24:00", "Z", "+23:59", "-", "today", " "),
)
VALUES = JUNK | st.sampled_from(["1", "nan", "1e999"])
RATINGS = st.dictionaries(
    st.just("thumbs") | ANY_TEXT, VALUES | st.dictionaries(st.sampled_from(["$lt", "$gte", "$x"]), VALUES), max_size=2
)
FILTERS = {
    **dict.fromkeys(["agent", "resource", "tenant", "thread", "run_id"], ANY_TEXT),
    **dict.fromkeys(["since", "until"], TIMES),
    **dict.fromkeys(["feedback", "score"], RATINGS),
    "status": st.sampled_from(["running", "queued", "interrupted", " Failed"]),
    "finish_reason": st.sampled_from(["stop", "error"]),
    "text": joined("refund", " ", "NOT", "OR", "NEAR(", "-", "退款"),
    "evaluations": st.booleans(),
}
GOOD_OR_BAD = {name: st.one_of(values, values, values, JUNK) for name, values in FILTERS.items()}
SOME_FILTERS = st.lists(st.sampled_from(sorted(FILTERS)), min_size=1, max_size=3).flatmap(
    lambda names: st.fixed_dictionaries({name: GOOD_OR_BAD[name] for name in names})
)


@pytest.fixture
def asked(database_url):
    """Asks a log that has one rated run. A refusal gives None."""

    async def fill():
        result = await scripted(log, "Refunded.").generate("Refund A17")
        await log.add_feedback(result.run_id, 0)

    def ask(method, *args, **options):
        with suppress(ConfigError):
            return runner.run(getattr(log, method)(*args, **options))

    log = RunLog(database_url)
    with asyncio.Runner() as runner:
        runner.run(fill())
        yield ask
        runner.run(log.aclose())


@given(filters=SOME_FILTERS, by=st.sampled_from(["day", "hour", "model", "tenant"]))
def test_a_page_and_the_totals_agree_on_any_filters(asked, filters, by):
    records, totals = asked("runs", spans=False, **filters), asked("totals", by, **filters)
    assert (records is None) == (totals is None)
    assert len(records or ()) == sum(total.runs for total in totals or ())


@given(before=TIMES | JUNK, text=st.sampled_from([None, "refund"]))
def test_any_end_of_a_page(asked, before, text):
    asked("runs", before=before, text=text)


@given(tests=st.lists(joined("thumbs", "<", ">", "=", " ", "0", ".5", "nan", "1e999"), max_size=3))
def test_any_rating_test(asked, tests):
    with suppress(OptionError):
        asked("runs", feedback=parse_rating_tests(tests))


@given(value=VALUES, name=st.sampled_from(["thumbs", " a ", "\0\ud800", "", 1]))
def test_feedback_that_is_taken_is_found_again(asked, value, name):
    [record] = asked("runs", spans=False)
    if asked("add_feedback", record.run_id, value, name=name):
        assert len(asked("runs", spans=False, feedback={name: value})) == 1


def test_a_rating_test_may_have_spaces_and_a_double_sign():
    assert parse_rating_tests(["thumbs == 0", "stars < 3"]) == {"thumbs": "0", "stars": {"$lt": 3}}


def test_a_label_may_have_a_sign():
    assert parse_rating_tests(["why=a=b"]) == {"why": "a=b"}


@pytest.mark.parametrize("test", ["thumbs!=1", "thumbs<>1", "thumbs=", "=1", "stars=<3", ""])
def test_a_rating_test_that_would_match_nothing_is_refused(test):
    with pytest.raises(OptionError, match="is not a test"):
        parse_rating_tests([test])


def test_two_tests_of_one_name_must_make_a_range():
    assert parse_rating_tests(["stars>1", "stars<=3"]) == {"stars": {"$gt": 1, "$lte": 3}}
    for tests in (["stars>3", "stars>0"], ["stars=1", "stars=2"], ["stars>3", "stars"]):
        with pytest.raises(OptionError, match="two tests"):
            parse_rating_tests(tests)
