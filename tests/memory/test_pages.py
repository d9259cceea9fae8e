"""Pages of messages and of threads."""

import random

import pytest

from legato import Agent, Memory
from legato.errors import ConfigError, ThreadAccessError
from legato.loop.contracts.memory import ThreadRequest
from legato.memory.serving import ThreadQuery
from legato.memory.tables import paging
from legato.messages import Message, Text
from legato.testing import ScriptedModel


def grouped(messages):
    groups = []
    for message in messages:
        if groups and message.role == groups[-1][0].role == "assistant":
            groups[-1].append(message)
        else:
            groups.append([message])
    return groups


async def test_pages_and_totals_stay_right_through_any_change(new_memory, monkeypatch):
    monkeypatch.setattr(paging, "_LANDMARK_SPACING", 3)
    monkeypatch.setattr(paging, "_TURNS_BETWEEN_CHECKS", 2)
    monkeypatch.setattr(paging, "_POSITIONS_BETWEEN_CHECKS", 4)
    rng, memory = random.Random(1), new_memory()
    served = memory.served
    turn = await memory.open_turn(ThreadRequest("t", "u", None, {}, {}), "run")
    stored, turns = [], []
    for _ in range(60):
        new = [Message(rng.choice(["user", "assistant", "assistant"]), (Text("a"),)) for _ in range(rng.randint(1, 3))]
        change = rng.choice(["add", "add", "continue", "delete", "edit"]) if stored else "add"
        if change == "add":
            turns.append(await turn.save(new, [], None))
        elif change == "continue":
            await turn.save(new, [], rng.choice(turns))
        elif change == "delete":
            await memory.delete_messages("t", [rng.choice(stored).id for _ in range(3)], resource="u")
        else:
            await memory.edit_message("t", rng.choice(stored).id, "b", resource="u")
        stored = await memory.messages("t", resource="u")
        groups, page, size = grouped(stored), rng.randint(0, 8), rng.randint(1, 6)
        wanted = slice(page * size, (page + 1) * size)
        assert await memory.messages("t", resource="u", page=page, per_page=size) == stored[wanted]
        oldest = await served.message_page("t", resource="u", page=page, per_page=size, from_newest=False)
        newest = await served.message_page("t", resource="u", page=page, per_page=size)
        assert (oldest.groups, newest.groups, newest.total) == (groups[wanted], groups[::-1][wanted][::-1], len(groups))
    await turn.close()


async def test_the_servers_lookups(new_memory):
    served = (memory := new_memory()).served
    roles = {"a": "user", "b": "assistant", "c": "assistant", "d": "user"}
    await memory.append(
        "t", [{"role": role, "content": name, "id": name} for name, role in roles.items()], resource="u"
    )
    assert [await served.ids_shown_as("t", [name], resource="u") for name in "abcdx"] == [
        ["a"],
        ["b", "c"],
        ["c"],
        ["d"],
        [],
    ]
    assert [message.id for message in await served.messages_from("t", "c", resource="u")] == ["c", "d"]
    assert (await served.owner_of("t"), await served.owner_of("other")) == ("u", None)
    assert [await served.threads_with_message("a", resource=each) for each in (None, "u", "v")] == [
        [("t", "u")],
        [("t", "u")],
        [],
    ]
    for attempt in (
        served.message_page("t", resource="v", page=0, per_page=1),
        served.messages_from("t", "a", resource="v"),
        served.ids_shown_as("t", ["a"], resource="v"),
    ):
        with pytest.raises(ThreadAccessError):
            await attempt


async def test_a_thread_belongs_to_its_first_agent(new_memory):
    memory = new_memory()
    await memory.append("unclaimed", "hi", resource="u")
    await memory.append("older", "hi", resource="u")
    await memory.create_thread("made", resource="u", agent="sales")
    for name, thread in [("sales", "older"), ("support", "new"), ("sales", "new")]:
        agent = Agent(name=name, model=ScriptedModel(["ok"]), memory=memory)
        await agent.generate("hi", memory={"thread": thread, "resource": "u"})
    listed = await memory.threads(resource="u", agent="support")
    assert [(thread.id, thread.agent, thread.metadata) for thread in listed] == [
        ("new", "support", {}),
        ("unclaimed", None, {}),
    ]
    assert [thread.id for thread in await memory.threads(resource="u", agent="sales")] == ["older", "made", "unclaimed"]


async def test_titles_are_searched_as_people_type(new_memory):
    memory = new_memory()
    titles = ["Straße in MÜNCHEN", "100% cotton_shirt!", "1000 cottonXshirt", "退款 \0\ud83d"]
    for number, title in enumerate(titles):
        await memory.create_thread(str(number), resource="u", title=title)
    await memory.create_thread("theirs", resource="v", title=titles[0])
    for search, found in [
        (" münchen  STRASSE ", [0]),
        ("0%", [1]),
        ("n_s", [1]),
        ("!", [1]),
        ("退款", [3]),
        ("'; --", []),
    ]:
        assert [thread.title for thread in await memory.threads(resource="u", search=search)] == [
            titles[n] for n in found
        ]
    query = ThreadQuery(search="cotton", order_by="created_at", descending=False)
    page = await memory.served.thread_page(query, resource="u", page=1, per_page=1)
    assert ([thread.id for thread in page.threads], page.total) == (["2"], 2)


async def test_a_search_that_is_too_long_is_refused():
    with pytest.raises(ConfigError, match="at most 500"):
        await Memory("sqlite://").threads(resource="u", search="a " * 1000)


async def test_postgres_reads_little_more_than_the_page_whatever_its_statistics(postgres):
    memory = Memory(postgres.new_database())
    await memory.append("t", ["hi"] * 3000, resource="u")

    def rows_read(db):
        read = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname LIKE 'legato_messages%'"
        before = db.value(read)
        assert len(paging.groups(db, "t", 2950, 2990)) == len(paging.messages(db, "t", 10, 50)) == 40
        assert len(paging.groups(db, "t", 1500, 1540)) == len(paging.messages(db, "t", 1000, 1040)) == 40
        return db.value(read) - before

    assert await memory._read("u", rows_read) < 1000
    await memory.aclose()
