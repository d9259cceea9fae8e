"""Any question about runs gives an answer or a typed error. --hypothesis-profile=long gives the long form."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from legato.errors import ConfigError, RunNotFoundError
from legato.runs import Runs
from legato.workflows import Workflow

ANY_TEXT = st.text(st.characters() | st.sampled_from("\0\ud800\\"), max_size=6) | st.just("x" * 300)
TIMES = st.datetimes(timezones=st.sampled_from([None, UTC])) | st.sampled_from([datetime.min, datetime.max])
JUNK = st.none() | st.integers() | st.floats() | ANY_TEXT | TIMES | st.lists(ANY_TEXT, max_size=1)
OPTIONS = {
    "list": ["status", "name", "thread", "resource", "tenant", "limit", "before"],
    "waits": ["tenant", "resource", "approver", "limit"],
    "get": ["run_id"],
}


def echo(text: str) -> str:
    return text


@pytest.fixture
def hosted(database_url):
    runs = Runs(database_url, [Workflow("echo").then(echo)])
    with asyncio.Runner() as runner:
        yield runs, runner.run
        runner.run(runs.aclose())


@given(place=st.sampled_from([(method, name) for method, names in OPTIONS.items() for name in names]), value=JUNK)
def test_any_filter(hosted, place, value):
    (runs, run), (method, name) = hosted, place
    with suppress(ConfigError, RunNotFoundError):
        run(getattr(runs, method)(**{name: value}))


@given(run_id=ANY_TEXT)
def test_a_run_keeps_any_id_that_is_taken(hosted, run_id):
    runs, run = hosted
    try:
        started = run(runs.start("echo", "hi", run_id=run_id))
    except ConfigError:
        return
    assert run(runs.wait(started.id)).run_id == run(runs.get(started.id)).id == started.id
