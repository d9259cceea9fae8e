"""Any text gives a schedule or a typed error. --hypothesis-profile=long gives the long form."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from croniter import croniter
from hypothesis import given
from hypothesis import strategies as st

from legato.durable import Schedule
from legato.errors import ConfigError

ANY_TEXT = st.text(st.characters() | st.sampled_from("\0\ud800²٣"), max_size=4)
PIECES = ["*", "/", "-", ",", "#", "?", "0", "1", "5", "31", "60", "2099", "l", "w", "h", "r", "(", ")", "mon", "feb"]
ODD_FIELDS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join) | ANY_TEXT


@st.composite
def crons(draw):
    fields = draw(st.lists(st.sampled_from(["*", "1", "*/5", "2-4"]), min_size=5, max_size=7))
    for place in draw(st.sets(st.integers(0, len(fields) - 1), max_size=2)):
        fields[place] = draw(ODD_FIELDS)
    return " ".join(fields)


@given(crons() | ODD_FIELDS | st.sampled_from(["@daily", "@reboot", "r r * * *"]))
def test_a_cron_expression_that_is_taken_fires_at_the_same_time_on_every_worker(cron):
    try:
        schedule = Schedule(cron)
    except ConfigError:
        return
    now = datetime.now(UTC)
    assert len({croniter(schedule.cron, now, second_at_beginning=True).get_next(datetime) for _ in range(3)}) == 1
    assert Schedule(schedule.cron) == schedule


@given(st.lists(st.sampled_from(["europe", "/", "Paris", "utc", " ", "..", "Etc/GMT", "+1"]) | ANY_TEXT, max_size=3))
def test_a_time_zone_that_is_taken_exists(pieces):
    try:
        schedule = Schedule("0 7 * * *", timezone="".join(pieces))
    except ConfigError:
        return
    ZoneInfo(schedule.timezone)
