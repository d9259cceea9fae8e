import pytest

from legato.runlog import RunLog


@pytest.fixture
async def log(tmp_path):
    """A log on SQLite. It must lose nothing."""
    run_log = RunLog(f"sqlite:///{tmp_path}/runs.db")
    yield run_log
    await run_log.aclose()
    assert run_log.dropped == 0


@pytest.fixture
async def each_log(database_url):
    """A log on each kind of database."""
    run_log = RunLog(database_url)
    yield run_log
    await run_log.aclose()
    assert run_log.dropped == 0
