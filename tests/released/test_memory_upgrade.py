"""Memory's tables: the upgrade from version 1, and the samples of version 2. Never edit a sample."""

import struct
from dataclasses import replace

import psycopg
import pytest

from legato import Agent, Approve, Memory
from legato.loop.contracts.memory import ThreadRequest
from legato.memory.tables.schema import MEMORY
from legato.storage import Database
from legato.testing import ScriptedModel
from tests.released.test_released import by_letters, refund, restore
from tests.support import legato

HERE = {"thread": "t", "resource": "ada"}


def sample(version, url):
    return f"memory-v{version}.{url.partition(':')[0]}.sql"


async def assert_pages_and_search_work(memory):
    messages = await memory.messages("t", resource="ada")
    page = await memory.served.message_page("t", resource="ada", page=0, per_page=100)
    assert [message for group in page.groups for message in group] == messages
    assert page.total == len(page.groups) == 6
    assert await memory.messages("t", resource="ada", page=1, per_page=4) == messages[4:8]
    assert [thread.id for thread in await memory.threads(resource="ada", search="REFUND", agent="desk")] == ["t"]
    assert [found.id for found in await memory.recall("tea", resource="ada", limit=1)] == ["m1"]


async def test_legato_migrate_upgrades_version_1(database_url, caplog):
    restore(sample(1, database_url), database_url)
    assert "memory: upgraded from version 1 to 3" in legato("migrate", database_url, "--only", "memory").stderr
    memory = Memory(database_url, embedder=by_letters)
    await assert_pages_and_search_work(memory)
    assert caplog.text == ""
    await memory.aclose()


async def test_vectors_leave_pgvector_unchanged_wherever_it_is_installed(postgres):
    restore(sample(1, url := postgres.new_database()), url)
    with psycopg.connect(url) as connection:
        before = connection.execute("SELECT embedding::real[] FROM legato_vectors ORDER BY seq").fetchall()
        connection.execute("CREATE SCHEMA extensions; ALTER EXTENSION vector SET SCHEMA extensions")
    memory = Memory(url, embedder=by_letters)
    await assert_pages_and_search_work(memory)
    await memory.aclose()
    with psycopg.connect(url) as connection:
        connection.execute("DROP EXTENSION vector")
        after = connection.execute("SELECT embedding FROM legato_vectors ORDER BY seq").fetchall()
    assert len(before) > 0
    for (numbers,), (data,) in zip(before, after, strict=False):
        assert struct.unpack(">3f", data) == pytest.approx(numbers)


async def test_memory_version_2(database_url, caplog):
    restore(sample(2, database_url), database_url)
    memory = Memory(database_url, embedder=by_letters)
    await assert_pages_and_search_work(memory)
    handed_off = await memory.open_turn(ThreadRequest("handed-off", "ada", None, {}, {}, agent="desk"), "run")
    await handed_off.close()
    assert (handed_off.agent_path, (await memory.thread("handed-off", resource="ada")).agent) == (("billing",), "desk")
    result = await Agent(model=ScriptedModel(["Done."]), tools=[refund], memory=memory).resume(
        {"c1": Approve()}, memory=HERE
    )
    assert (result.tool_results[0].output, caplog.text) == ("refunded 5", "")
    await memory.aclose()


async def test_the_upgrade_finds_the_steps_that_are_shown_as_one_message(database_url):
    restore(sample(1, database_url), database_url)
    old = Database(database_url, replace(MEMORY, migrations=MEMORY.migrations[:1]))
    sql = "INSERT INTO legato_messages (thread, resource, id, turn, position, body) VALUES ('t', 'ada', $1, 9, $2, $3)"
    roles = ["user", "assistant", "tool", "assistant", "system", "assistant"]
    rows = [(f"x{n}", n, f'{{"role":"{role}","parts":[],"id":"x{n}"}}') for n, role in enumerate(roles)]
    await old.write(lambda db: db.execute_many(sql, rows))
    await old.aclose()
    page = await (memory := Memory(database_url)).served.message_page("t", resource="ada", page=0, per_page=4)
    assert ([len(group) for group in page.groups], page.total) == ([1, 3, 1, 1], 10)
    await memory.aclose()
