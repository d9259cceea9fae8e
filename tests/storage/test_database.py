"""Transactions, migrations and waits, on both databases."""

import asyncio
import threading
from contextlib import asynccontextmanager

import pytest

from legato import AbortSignal
from legato.errors import StoreError
from legato.storage import Component, Database


def create_notes(db):
    db.execute(f"CREATE TABLE notes (seq {db.dialect.serial}, text TEXT UNIQUE, data {db.dialect.blob})")


def add_author(db):
    db.execute("ALTER TABLE notes ADD COLUMN author TEXT DEFAULT 'who?; 100%'")


NOTES = Component("notes", "notes_schema", [create_notes], erase=None)


def add(text):
    return lambda db: db.execute("INSERT INTO notes (text) VALUES ($1) ON CONFLICT DO NOTHING", text).rowcount


def texts(db):
    return [text for (text,) in db.rows("SELECT text FROM notes ORDER BY seq")]


@pytest.fixture
async def open_database():
    opened = []

    def open_database(url, component=NOTES, **options):
        opened.append(Database(url, component, **options))
        return opened[-1]

    yield open_database
    for database in opened:
        await database.aclose()


@asynccontextmanager
async def held(database, lock=""):
    """A write that stays open."""
    started, release = threading.Event(), threading.Event()
    write = asyncio.create_task(database.write(lambda db: (started.set(), release.wait()), lock=lock))
    await asyncio.to_thread(started.wait)
    try:
        yield
    finally:
        release.set()
        await write


async def test_sql_is_sent_as_written(database_url, open_database):
    database = open_database(database_url)
    rows = [("a", b"\0\xff"), ("b", None)]
    await database.write(lambda db: db.execute_many("INSERT INTO notes (data, text) VALUES ($2, $1)", rows))
    sql = "SELECT '?; %s $1', data FROM notes WHERE text = $2 OR text = $1 OR text = $2"
    assert await database.read(lambda db: db.rows(sql, "x", "a")) == [("?; %s $1", b"\0\xff")]


async def test_a_failed_write_changes_nothing(database_url, open_database):
    database = open_database(database_url)
    with pytest.raises(StoreError, match="nowhere"):
        await database.write(lambda db: (add("a")(db), db.execute("SELECT * FROM nowhere")))
    assert await database.read(texts) == []


async def test_components_are_migrated_apart_and_once(database_url, open_database):
    await open_database(database_url).write(add("a"))
    other = Component("other", "other_schema", [lambda db: db.execute("CREATE TABLE other (a TEXT)")], erase=None)
    assert await open_database(database_url, other).migrate() == 0
    newer = [
        open_database(database_url, Component("notes", "notes_schema", [create_notes, add_author], erase=None))
        for _ in "abc"
    ]
    assert sorted(await asyncio.gather(*(database.migrate() for database in newer))) == [1, 2, 2]
    assert await newer[0].read(lambda db: db.rows("SELECT text, author FROM notes")) == [("a", "who?; 100%")]
    with pytest.raises(StoreError, match="Upgrade Legato"):
        await open_database(database_url).ping(timeout=60)


async def test_a_failed_migration_leaves_the_old_version(database_url, open_database):
    await open_database(database_url).migrate()
    broken = Component("notes", "notes_schema", [create_notes, add_author, create_notes], erase=None)
    with pytest.raises(StoreError, match="already exists"):
        await open_database(database_url, broken).migrate()
    assert await open_database(database_url).read(lambda db: db.rows("SELECT * FROM notes_schema")) == [(1,)]


async def test_waiting_writes_share_one_deadline(database_url, open_database):
    waiting = open_database(database_url, timeout=0.3)
    async with held(open_database(database_url)):
        errors = await asyncio.gather(*(waiting.write(add(str(n))) for n in range(500)), return_exceptions=True)
    assert all("timeout of 0.3 s" in str(error) for error in errors)


@pytest.mark.parametrize("how", ["abort", "cancel"])
async def test_stopping_shortens_the_wait(how, database_url, open_database, monkeypatch):
    monkeypatch.setattr("legato.storage.deadline.GRACE_SECONDS", 0.1)
    waiting, signal = open_database(database_url, timeout=3600), AbortSignal()
    async with held(open_database(database_url)):
        write = asyncio.create_task(waiting.write(add("a"), abort_signal=signal))
        await asyncio.sleep(0.05)
        signal.abort() if how == "abort" else write.cancel()
        with pytest.raises(StoreError if how == "abort" else asyncio.CancelledError):
            await write


async def test_a_cancelled_write_is_still_stored(database_url, open_database):
    database = open_database(database_url)
    async with held(database):
        write = asyncio.create_task(database.write(add("a")))
        await asyncio.sleep(0)
        write.cancel()
    with pytest.raises(asyncio.CancelledError):
        await write
    assert await database.read(texts) == ["a"]


@pytest.mark.parametrize("same_process", [True, False])
async def test_a_queue_for_one_lock_holds_up_no_other(same_process, postgres, open_database):
    url = postgres.new_database()
    database = open_database(url, pool_size=2)
    async with held(database if same_process else open_database(url), lock="noisy"):
        queue = asyncio.gather(*(database.write(add(str(n)), lock="noisy") for n in range(12)))
        await asyncio.sleep(0.05)
        await database.write(add("quiet"), lock="quiet")
        assert await database.read(texts) == ["quiet"]
    assert await queue == [1] * 12


@pytest.mark.slow
async def test_a_write_outlasts_a_restart(postgres, open_database):
    database = open_database(postgres.new_database())
    await database.write(add("before"))
    postgres.stop()
    try:
        write = asyncio.create_task(database.write(add("during")))
        with pytest.raises(StoreError, match="did not answer"):
            await database.ping(timeout=0.3)
    finally:
        await asyncio.to_thread(postgres.start)
    await write
    assert await database.read(texts) == ["before", "during"]


async def test_a_role_that_cannot_create_tables(postgres, open_database):
    url = postgres.new_database()
    with pytest.raises(StoreError, match="legato migrate"):
        await open_database(postgres.restricted_url(url)).read(texts)
    await open_database(url).migrate()
    assert await open_database(postgres.restricted_url(url)).write(add("a")) == 1


@pytest.mark.slow
async def test_through_pgbouncer(postgres, open_database):
    def add_many(db, prefix):
        db.execute_many("INSERT INTO notes (text) VALUES ($1)", [(f"{prefix}a",), (f"{prefix}b",)])

    with postgres.pgbouncer(postgres.new_database()) as url:
        database = open_database(url)
        await asyncio.gather(*(database.write(lambda db, n=n: add_many(db, n), lock=str(n % 5)) for n in range(60)))
        assert len(await database.read(texts)) == 120
