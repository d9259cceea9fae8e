"""Memory while its database is down, locked, pooled or restricted."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import psycopg
import pytest

from legato import AbortSignal, Agent, Memory
from legato._tasks import in_thread
from legato.errors import AbortError, StoreError
from legato.storage import Database, TransientError
from legato.testing import ScriptedModel, call
from tests.support import legato, weather

HERE = {"thread": "t", "resource": "u"}


def constant(texts):
    return [[1.0]] * len(texts)


@pytest.mark.slow
async def test_turns_that_end_while_postgres_is_down_are_stored_once(postgres):
    memory, runs = Memory(postgres.new_database()), 20
    all_waiting, is_down = asyncio.Barrier(runs + 1), asyncio.Event()

    async def last_reply(_):
        await all_waiting.wait()
        await is_down.wait()
        return "done"

    async def run(name):
        agent = Agent(model=ScriptedModel([call("weather", city="a"), last_reply]), tools=[weather], memory=memory)
        await agent.generate("go", memory={"thread": name, "resource": name})
        return len(await memory.messages(name, resource=name))

    counts = asyncio.gather(*(run(str(number)) for number in range(runs)))
    await all_waiting.wait()
    postgres.stop()
    try:
        is_down.set()
        with pytest.raises(StoreError):
            await memory.served.database.ping(timeout=0.5)
    finally:
        await asyncio.to_thread(postgres.start)
    assert await counts == [4] * runs
    await memory.served.database.ping(timeout=60)
    await memory.aclose()


async def test_a_save_waits_for_a_free_connection(postgres):
    owner = Memory(url := postgres.new_database())
    await owner.threads(resource="u")
    await owner.aclose()
    memory = Memory(restricted := postgres.restricted_url(url))
    role = psycopg.conninfo.conninfo_to_dict(restricted)["user"]
    with psycopg.connect(url, autocommit=True) as admin:

        def run_out_of_connections(_):
            admin.execute(f"ALTER ROLE {role} CONNECTION LIMIT 0")
            admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", [role])
            lift.start()
            return "done"

        lift = threading.Timer(0.5, admin.execute, [f"ALTER ROLE {role} CONNECTION LIMIT -1"])
        await Agent(model=ScriptedModel([run_out_of_connections]), memory=memory).generate("go", memory=HERE)
        lift.join()
    assert [message.text for message in await memory.messages("t", resource="u")] == ["go", "done"]
    await memory.aclose()


@pytest.mark.parametrize("is_committed", [False, True])
async def test_a_write_that_loses_its_connection_counts_once(is_committed, new_memory, monkeypatch):
    memory = new_memory(working_memory=True)
    await memory.set_working_memory("- Name:", resource="u")
    transact, tried = Database.transact, set()

    def lose_each_first_attempt(database, work, lock, synced=True):
        if lock is None or work in tried:
            return transact(database, work, lock)
        tried.add(work)
        transact(database, work if is_committed else lambda db: (work(db), lose()), lock)
        lose()

    def lose():
        raise TransientError("lost")

    monkeypatch.setattr(Database, "transact", lose_each_first_attempt)
    agent = Agent(model=ScriptedModel([call("updateWorkingMemory", memory="- Name: Ada"), "ok"]), memory=memory)
    await agent.generate("I am Ada.", memory=HERE)
    assert [message.role for message in await memory.messages("t", resource="u")] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    assert await memory.working_memory(resource="u") == "- Name: Ada"


async def test_an_abort_ends_the_wait_for_a_locked_file(tmp_path, monkeypatch):
    monkeypatch.setattr("legato.storage.deadline.GRACE_SECONDS", 0.1)
    memory = Memory(f"sqlite:///{tmp_path}/a.db", timeout=3600)
    await memory.create_thread("t", resource="u", agent="desk")
    with closing(sqlite3.connect(tmp_path / "a.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        agent = Agent(name="desk", model=ScriptedModel(["ok"] * 3), memory=memory)
        runs = [agent.generate("hi", memory=HERE, abort_signal=AbortSignal.timeout(0.2)) for _ in range(3)]
        errors = await asyncio.wait_for(asyncio.gather(*runs, return_exceptions=True), 30)
    assert all(isinstance(error, AbortError | StoreError) for error in errors)


async def test_the_store_works_while_every_shared_thread_is_stuck():
    release = threading.Event()
    stuck = [in_thread(release.wait) for _ in range(600)]
    try:
        memory = Memory("sqlite://")
        await asyncio.wait_for(memory.append("t", "hi", resource="u"), 30)
        assert len(await asyncio.wait_for(memory.messages("t", resource="u"), 30)) == 1
    finally:
        release.set()
        await asyncio.gather(*stuck, return_exceptions=True)


@pytest.mark.slow
async def test_conversations_through_pgbouncer(postgres):
    async def converse(memory, name):
        agent = Agent(model=ScriptedModel([call("weather", city="a"), "ok"] * 8), tools=[weather], memory=memory)
        for _ in range(8):
            await agent.generate("hi", memory={"thread": name, "resource": name})
        return len(await memory.messages(name, resource=name))

    with postgres.pgbouncer(postgres.new_database()) as url:
        memory = Memory(url, semantic_recall=True, embedder=constant)
        assert await asyncio.gather(*(converse(memory, name) for name in "abcd")) == [32] * 4
        await memory.aclose()


async def test_a_restricted_role_needs_legato_migrate_and_no_extension(postgres):
    url = postgres.new_database()
    early = Memory(postgres.restricted_url(url))
    with pytest.raises(StoreError, match="legato migrate"):
        await early.threads(resource="u")
    await early.aclose()
    assert "memory: created at version 3" in legato("migrate", url, "--only", "memory").stderr
    memory = Memory(postgres.restricted_url(url), semantic_recall=True, embedder=constant)
    await memory.append("t", "tea", resource="u")
    assert [message.text for message in await memory.recall("tea", resource="u")] == ["tea"]
    assert await memory.delete_thread("t", resource="u")
    assert await memory._read("u", lambda db: db.rows("SELECT 1 FROM pg_extension WHERE extname = 'vector'")) == []
    await memory.aclose()
