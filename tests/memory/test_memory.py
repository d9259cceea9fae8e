"""Threads, on both stores: promises 3 and 4."""

import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from datetime import date

import pytest

from legato import AbortSignal, Agent, Memory, Tool
from legato.errors import AbortError, ConfigError, MessageError, ModelError, StoreError, ThreadAccessError
from legato.processors import RegexFilterProcessor
from legato.testing import ScriptedModel, call
from tests.support import legato, python, weather
from tests.support.postgres import everything_stored, free_port
from tests.support.provider import MODELS, calling, failing
from tests.support.wire import SIGNATURE

HERE = {"thread": "t", "resource": "u"}
OSLO = ("weather", {"city": "Oslo"})


async def stored(memory):
    return [message.text or message.parts[0].type for message in await memory.messages("t", resource="u")]


def result_of(call_id, result):
    return {"role": "tool", "content": [{"type": "tool-result", "toolCallId": call_id, "result": result}]}


@pytest.mark.parametrize("name", MODELS)
async def test_a_turn_is_stored_whole_and_signatures_come_back(name, new_memory, provider):
    provider.script(*[calling(OSLO, reasoning="Hm."), "Mild."] * 2)
    first = await Agent(model=provider.model(name), tools=[weather], memory=new_memory()).generate_legacy(
        {"role": "user", "content": "one", "id": "m1", "metadata": {"tabId": 1}}, memory=HERE
    )
    await Agent(model=provider.model(name), tools=[weather], memory=(memory := new_memory())).generate(
        "two", memory=HERE
    )
    messages = await memory.messages("t", resource="u")
    assert (messages[0].id, messages[0].metadata) == ("m1", {"tabId": 1})
    assert [message.parts for message in messages[1:4]] == [message.parts for message in first.messages]
    assert len({call.tool_call_id for message in messages for call in message.tool_calls}) == 2
    assert (SIGNATURE in provider.sent(2)) == (name != MODELS[0])


async def test_the_order_of_the_prompt(new_memory):
    model, memory = ScriptedModel(["ok"]), new_memory(working_memory=True)
    await memory.append("t", "history", resource="u")
    agent = Agent(model=model, instructions="instructions", memory=memory)
    await agent.generate(["new", {"role": "system", "content": "system"}], context="context", memory=HERE)
    texts = [message.text[:12] for message in model.requests[0].messages]
    assert texts == ["instructions", "system", "Your working", "history", "context", "new"]
    assert await stored(memory) == ["history", "new", "ok"]


async def test_no_window_splits_a_call_from_its_result(new_memory, provider):
    provider.script(calling(OSLO), "Mild.").otherwise = "ok"
    agent = Agent(model=provider.model(), tools=[weather], memory=new_memory())
    await agent.generate("one", memory=HERE)
    for count in range(6):
        await agent.generate("two", memory=HERE | {"options": {"lastMessages": count, "readOnly": True}})
    assert [len(body["messages"]) for body in provider.requests[2:]] == [1, 3, 3, 5, 5, 5]
    assert len(await stored(agent.memory)) == 4


async def test_a_client_tool_continues_from_its_result_alone(new_memory, provider):
    provider.script(calling(("pick_date", {"month": 4})), "April 2.")
    options = {"memory": HERE, "client_tools": [Tool(name="pick_date", parameters={"type": "object"})]}
    await Agent(model=provider.model(), memory=new_memory()).generate_legacy("When?", **options)
    agent = Agent(model=provider.model(), memory=new_memory(last_messages=1))
    with pytest.raises(MessageError, match="answers no call"):
        await agent.generate(result_of("never", 2), **options)
    await agent.generate_legacy(result_of("c1", 2), **options)
    asked, made, answered = provider.requests[1]["messages"]
    assert (asked["content"], made["tool_calls"][0]["function"]["arguments"], answered["content"]) == (
        "When?",
        '{"month":4}',
        "2",
    )
    assert await stored(agent.memory) == ["When?", "tool-call", "tool-result", "April 2."]


async def test_a_resent_transcript_stores_nothing_twice(new_memory):
    model = ScriptedModel(["a0", "a1", "a2", "again"])
    agent, transcript = Agent(model=model, memory=new_memory()), []
    for number in range(3):
        transcript.append({"role": "user", "content": "same", "id": f"m{number}"})
        transcript += (await agent.generate(transcript, memory=HERE)).messages
    assert await stored(agent.memory) == ["same", "a0", "same", "a1", "same", "a2"]
    await agent.generate(transcript[:-1], memory=HERE)
    assert (
        [m.text for m in model.requests[2].messages]
        == [m.text for m in model.requests[3].messages]
        == ["same", "a0", "same", "a1", "same"]
    )


async def test_cancelling_during_a_tool_keeps_what_finished(new_memory, provider):
    started = asyncio.Event()

    async def fast() -> str:
        return "done"

    async def slow() -> None:
        started.set()
        await asyncio.Event().wait()

    provider.script(calling(("fast", {}), ("slow", {})), "ok")
    agent = Agent(model=provider.model(), tools=[fast, slow], memory=new_memory())
    task = asyncio.create_task(agent.generate("one", memory=HERE))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await agent.generate("two", memory=HERE)
    fast_result, slow_result = (m["content"] for m in provider.requests[1]["messages"] if m["role"] == "tool")
    assert (fast_result, "unknown" in slow_result) == ("done", True)


async def test_an_abort_keeps_the_text_that_was_delivered(new_memory, provider):
    provider.script({"chunks": ["Step one is", " never"], "cut": 1, "stall": True})
    agent, signal = Agent(model=provider.model(), memory=new_memory()), AbortSignal()
    async with agent.stream("go", memory=HERE, abort_signal=signal) as run:
        await anext(run.text_stream)
        signal.abort()
        with pytest.raises(AbortError):
            await run.result()
    _, said = await agent.memory.messages("t", resource="u")
    assert (said.text, said.metadata) == ("Step one is", {"interrupted": True})


async def test_a_failed_run_stores_its_finished_steps_but_not_refused_input(new_memory, provider):
    provider.script(failing(400), calling(OSLO), failing(400))
    agent = Agent(model=provider.model(), tools=[weather], memory=new_memory())
    for text in ("refused", "half done"):
        with pytest.raises(ModelError):
            await agent.generate(text, memory=HERE)
    assert await stored(agent.memory) == ["half done", "tool-call", "tool-result"]


@pytest.mark.parametrize(("options", "seen"), [({}, 3), ({"observational_memory": True}, 0)])
async def test_save_per_step(options, seen, new_memory):
    memory = new_memory(**options)

    async def count(_):
        return str(len(await stored(memory)))

    agent = Agent(model=ScriptedModel([call("weather", city="a"), count]), tools=[weather], memory=memory)
    assert (await agent.generate_legacy("hi", memory=HERE, save_per_step=True)).text == str(seen)
    assert len(await stored(memory)) == 4


async def test_concurrent_turns_are_never_interleaved(new_memory):
    barrier = asyncio.Barrier(6)

    async def turn(number):
        async def together(_):
            await barrier.wait()
            return f"answer {number}"

        model = ScriptedModel([[{"id": "same", "name": "weather", "args": {"city": "a"}}], together])
        agent = Agent(model=model, tools=[weather], memory=new_memory())
        await agent.generate(f"question {number}", memory=HERE, save_per_step=True)

    await asyncio.gather(*map(turn, range(6)))
    texts = await stored(memory := new_memory())
    assert sorted(texts[start : start + 4] for start in range(0, 24, 4)) == [
        [f"question {n}", "tool-call", "tool-result", f"answer {n}"] for n in range(6)
    ]
    assert len({c.tool_call_id for m in await memory.messages("t", resource="u") for c in m.tool_calls}) == 6


async def test_another_resources_thread_is_refused_everywhere(new_memory):
    memory = new_memory(embedder=lambda texts: [[1.0]] * len(texts))
    await memory.append("t", {"role": "user", "content": "my locker code is 7712", "id": "m"}, resource="owner-1")
    attempts = [
        Agent(model=ScriptedModel([]), memory=memory).generate(
            "hi", memory={"thread": {"id": "t", "title": "x"}, "resource": "u"}
        ),
        memory.recall("locker", thread="t", resource="u"),
        memory.append("t", "hi", resource="u"),
        memory.update_thread("t", title="mine", resource="u"),
        memory.edit_message("t", "m", "mine", resource="u"),
        memory.delete_messages("t", ["m"], resource="u"),
        memory.working_memory(thread="t", resource="u"),
        memory.set_working_memory("mine", thread="t", resource="u"),
        *(f("t", resource="u") for f in (memory.messages, memory.thread, memory.create_thread, memory.delete_thread)),
        *(f("t", resource="u") for f in (memory.observations, memory.pending_tool_calls)),
    ]
    for error in await asyncio.gather(*attempts, return_exceptions=True):
        assert isinstance(error, ThreadAccessError)
        assert "owner-1" not in str(error)
    assert await memory.recall("locker", resource="u") == await memory.threads(resource="u") == []
    assert [m.text for m in await memory.messages("t", resource="owner-1")] == ["my locker code is 7712"]


@pytest.mark.parametrize("strategy", ["redact", "block"])
@pytest.mark.parametrize("per_step", [False, True])
async def test_what_a_guard_removes_is_not_stored(strategy, per_step, new_memory, database_url):
    embedded = []
    titler = ScriptedModel([lambda request: request.messages[-1].text])
    memory = new_memory(
        semantic_recall=True,
        embedder=lambda texts: embedded.extend(texts) or [[1.0]] * len(texts),
        generate_title={"model": titler},
    )
    model = ScriptedModel([call("weather", city="a"), "It is CANARY.", "ok"])
    guards = {
        "input_processors": [RegexFilterProcessor("CANARY")],
        "output_processors": [RegexFilterProcessor("CANARY", strategy=strategy)],
    }
    agent = Agent(model=model, tools=[weather], memory=memory, **guards)
    await agent.generate("my CANARY", memory=HERE, save_per_step=per_step)
    await agent.generate("next", memory=HERE)
    assert "CANARY" not in repr([model.requests, embedded]) + everything_stored(database_url)
    assert "celsius" in repr(model.requests[-1])


async def test_any_str_can_be_stored(new_memory):
    memory = new_memory()
    for text in ["\0", "half \ud83d", "'; DROP TABLE x; -- %s ?", "back\\slash \\x00 é", "😀" * 200]:
        message = {"role": "user", "content": text + "!", "id": text * 9, "metadata": {text: text}}
        await memory.append(text, message, resource=text)
        await memory.update_thread(text, resource=text, title=text, metadata={text: text})
        [thread], [read] = await memory.threads(resource=text), await memory.messages(text, resource=text)
        assert (thread.id, thread.resource, thread.title, thread.metadata) == (text, text, text, {text: text})
        assert (read.text, read.id, read.metadata) == (text + "!", text * 9, {text: text})


async def test_titles_metadata_and_pages(new_memory):
    model = ScriptedModel(["a", '"The  title"\n', "b", "c"])
    agent = Agent(model=model, memory=(memory := new_memory(generate_title=True)))
    assert (
        await agent.generate("one", memory=HERE | {"thread": {"id": "t", "metadata": {"a": 1}}})
    ).usage.requests == 2
    await agent.generate("two", memory=HERE | {"thread": {"id": "t", "title": "late", "metadata": {"b": 2}}})
    await agent.generate("new", memory=HERE | {"thread": {"id": "t2", "title": "Given"}})
    listed = [(thread.title, thread.metadata) for thread in await memory.threads(resource="u")]
    assert listed == [("Given", {}), ("The title", {"a": 1, "b": 2})]
    assert [thread.id for thread in await memory.threads(resource="u", page=1, per_page=1)] == ["t"]
    assert [message.text for message in await memory.messages("t", resource="u", page=1, per_page=3)] == ["b"]


@dataclass
class Holder:
    held: object


@pytest.mark.parametrize("wrap", [lambda value: value, lambda value: [Holder(value)], lambda value: {"\ud83d": value}])
async def test_an_object_that_is_not_data_is_refused_and_not_stored_as_its_repr(wrap):
    memory, data = Memory("sqlite://"), {"a": wrap(object())}
    await memory.create_thread("t", resource="u")
    agent = Agent(model=ScriptedModel([]), memory=memory)
    for attempt in [
        memory.set_working_memory(data, resource="u"),
        memory.create_thread("t", resource="u", metadata=data),
        memory.update_thread("t", resource="u", metadata=data),
        agent.generate("hi", memory=HERE | {"thread": {"id": "t", "metadata": data}}),
    ]:
        with pytest.raises(ConfigError, match="a value of type object"):
            await attempt
    assert await memory.working_memory(resource="u") is None
    assert (await memory.thread("t", resource="u")).metadata == {}


async def test_models_dates_and_objects_with_a_text_of_their_own_are_stored_as_data():
    class Key:
        def __str__(self):
            return "65a1"

    given = {"a": Holder(date(2027, 1, 2)), "b": Key(), "c": (n for n in (1, 2)), "\ud83d": 1}
    thread = await Memory("sqlite://").create_thread("t", resource="u", metadata=given)
    assert thread.metadata == {"a": {"held": "2027-01-02"}, "b": "65a1", "c": [1, 2], "\ud83d": 1}


async def test_a_failed_title_is_a_warning(new_memory):
    agent = Agent(model=ScriptedModel(["a", ModelError("no", status=400)]), memory=new_memory(generate_title=True))
    assert "title" in (await agent.generate("one", memory=HERE)).warnings[0]
    assert await stored(agent.memory) == ["one", "a"]


async def test_deleting_a_resource_leaves_nothing(new_memory, database_url):
    memory = new_memory(semantic_recall=True, embedder=lambda texts: [[1.0]] * len(texts))
    await memory.append("t", "CANARY", resource="u")
    await memory.set_working_memory("CANARY", resource="u")
    await memory.append("other", "kept", resource="v")
    assert await memory.recall("CANARY", resource="u")
    await memory.delete_resource("u")
    assert await memory.recall("CANARY", resource="u") == []
    await memory.aclose()
    assert ("CANARY" in everything_stored(database_url), "kept" in everything_stored(database_url)) == (False, True)


async def test_export_and_import(new_memory, database_url, tmp_path):
    source = Memory(f"sqlite:///{tmp_path}/source.db")
    agent = Agent(model=ScriptedModel([call("weather", city="\ud83d")]), memory=source)
    await agent.generate("one", client_tools=[weather], memory=HERE | {"thread": {"id": "t", "title": "T"}})
    await source.set_working_memory({"name": "Ada"}, resource="u")
    assert legato("memory", "export", f"sqlite:///{tmp_path}/source.db", path := tmp_path / "all.jsonl").returncode == 0
    assert "Imported 2" in legato("memory", "import", database_url, path).stderr
    assert await (target := new_memory()).import_jsonl(path) == 0
    for read in (lambda m: m.messages("t", resource="u"), lambda m: m.pending_tool_calls("t", resource="u")):
        assert await read(target) == await read(source) != []
    assert await target.threads(resource="u") == await source.threads(resource="u")
    assert await target.working_memory(resource="u") == {"name": "Ada"}
    await target.delete_resource("u")
    path.write_text(path.read_text() + "{")
    with pytest.raises(ConfigError, match="line 6"):
        await target.import_jsonl(path)
    assert await target.threads(resource="u") == []


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"thread": "t"}, "needs a resource"),
        ({"resource": "u"}, "needs a thread"),
        (HERE | {"options": {"lastMessage": 1}}, "last_messages"),
    ],
)
async def test_a_bad_memory_option_is_refused(option, cause):
    with pytest.raises(ConfigError, match=cause):
        await Agent(model=ScriptedModel([]), memory=Memory("sqlite://")).generate("hi", memory=option)


async def test_a_bad_database_is_named_without_its_password():
    with pytest.raises(ConfigError, match="mysql") as unknown:
        Memory("mysql://ada:hunter2@localhost/db")
    memory = Memory(f"postgresql://ada:hunter2@127.0.0.1:{free_port()}/db")
    with pytest.raises(StoreError, match="refused") as unreachable:
        await memory.threads(resource="u")
    assert "hunter2" not in repr([unknown.value, unreachable.value, unreachable.value.__cause__, memory])


@pytest.mark.parametrize("kind", ["text", "foreign", "newer"])
async def test_a_file_that_is_not_ours_is_left_as_it_is(kind, tmp_path):
    memory = Memory(f"sqlite:///{(path := tmp_path / 'a.db')}")
    if kind == "text":
        path.write_text("not a database, " * 20)
    else:
        if kind == "newer":
            await memory.threads(resource="u")
            await memory.aclose()
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            connection.execute(
                "CREATE TABLE mine (a)" if kind == "foreign" else "UPDATE legato_schema SET version = 99"
            )
    before = path.read_bytes()
    with pytest.raises(
        StoreError, match={"text": "not a database", "foreign": "another program", "newer": "Upgrade"}[kind]
    ):
        await memory.append("t", "hi", resource="u")
    assert path.read_bytes() == before


async def test_a_restarted_postgres_is_found_again(postgres):
    memory = Memory(postgres.new_database())
    await memory.append("t", "one", resource="u")
    postgres.stop()
    postgres.start()
    assert await stored(memory) == ["one"]


def test_a_program_exits_cleanly_without_closing(database_url):
    program = (
        "import asyncio, sys, legato; m = legato.Memory(sys.argv[1]); asyncio.run(m.append('t', 'hi', resource='u'))"
    )
    done = python(f"{program}; print(*sys.modules)", database_url)
    assert (done.returncode, done.stderr) == (0, "")
    assert "numpy" not in done.stdout.split()


async def test_a_resent_transcript_is_recognised_where_ids_are_missing(new_memory):
    model = ScriptedModel([call("pick_date", month=4), "April 2.", "Yes.", "Bye."])
    agent = Agent(model=model, tools=[Tool(name="pick_date", parameters={"type": "object"})], memory=new_memory())
    call_id = (await agent.generate("When?", memory=HERE)).pending_tool_calls[0].tool_call_id
    made = {"role": "assistant", "tool_calls": [{"id": call_id, "function": {"name": "pick_date", "arguments": "{}"}}]}
    transcript = ["When?", made, result_of(call_id, 2)]
    transcript += (await agent.generate(transcript, memory=HERE)).messages
    transcript += [{"role": "user", "content": "When?", "id": "m2"}]
    await agent.generate(transcript, memory=HERE)
    await agent.generate([*transcript, {"role": "assistant", "content": "Yes."}, "When?"], memory=HERE)
    expected = ["When?", "tool-call", "tool-result", "April 2.", "When?", "Yes.", "When?", "Bye."]
    assert (await stored(agent.memory), len(model.requests[-1].messages)) == (expected, 7)


async def test_a_result_that_comes_after_the_next_turn_is_refused(new_memory):
    model = ScriptedModel([call("pick_date"), "Fine.", "Fine again."])
    agent = Agent(model=model, tools=[Tool(name="pick_date", parameters={"type": "object"})], memory=new_memory())
    [pending] = (await agent.generate("When?", memory=HERE)).pending_tool_calls
    await agent.generate("Never mind.", memory=HERE)
    with pytest.raises(MessageError, match="not pending"):
        await agent.generate(result_of(pending.tool_call_id, 2), memory=HERE)


async def test_a_run_does_not_write_to_a_new_thread_of_its_deleted_threads_id(new_memory):
    memory = new_memory()

    async def start_afresh(_):
        await memory.delete_thread("t", resource="u")
        await memory.create_thread("t", resource="u")
        return "late"

    agent = Agent(model=ScriptedModel([call("weather", city="a"), start_afresh, "b"]), tools=[weather], memory=memory)
    with pytest.raises(StoreError, match="deleted"):
        await agent.generate("one", memory=HERE, save_per_step=True)
    await agent.generate("two", memory=HERE)
    assert await stored(memory) == ["two", "b"]


FORKER = """
import asyncio, os, sys
from legato import Memory

memory, (reading, writing), (awaited, told) = Memory(sys.argv[1]), os.pipe(), os.pipe()
asyncio.run(memory.append("t", "parent", resource="u"))
if not os.fork():
    asyncio.run(memory.append("t", "child", resource="u"))
    os.write(told, b".")
    os.read(reading, 1)
    asyncio.run(memory.append("t", "child alone", resource="u"))
    os._exit(0)
os.close(told)
os.read(awaited, 1)
asyncio.run(memory.aclose())
os.write(writing, b".")
sys.exit(os.wait()[1])
"""


async def test_a_forked_child_loses_nothing_when_its_parent_closes(new_memory, database_url):
    subprocess.run([sys.executable, "-c", FORKER, database_url], check=True, timeout=60)
    assert await stored(new_memory()) == ["parent", "child", "child alone"]


def test_a_forked_child_has_a_copy_of_a_store_in_memory():
    subprocess.run([sys.executable, "-c", FORKER, "sqlite:///:memory:"], check=True, timeout=60)


async def test_a_write_does_not_wait_for_ever_on_a_stuck_process(postgres):
    stuck, other = Memory(url := postgres.new_database()), Memory(url, timeout=1)
    with pytest.raises(StoreError, match="lock timeout"):
        await stuck._write("u", lambda _: asyncio.run(other.append("t", "hi", resource="u")))
    await asyncio.gather(stuck.aclose(), other.aclose())


@pytest.mark.parametrize("rest", ["me@corp:hunter2@db/x", "me@db/x?sslpassword=hunter2", "me:a  hunter2@db/x"])
def test_no_form_of_password_is_shown(rest):
    assert "hunter2" not in repr(Memory(f"postgresql://{rest}"))


@pytest.mark.parametrize("url", ["sqlite:///a.db?mode=ro", "sqlite:///a\0.db", "postgresql://u:\ud83d@127.0.0.1/x"])
def test_a_url_that_would_be_misread_is_refused(url):
    with pytest.raises(ConfigError):
        Memory(url)


@pytest.mark.parametrize(("old", "new"), [('"id":"v"', '"id":""'), ('"id":"t2"', '"id":"t"')])
async def test_an_import_checks_every_owner_first(old, new, new_memory, tmp_path):
    source, file = Memory("sqlite:///:memory:"), tmp_path / "all.jsonl"
    await source.append("t", "one", resource="u")
    await source.append("t2", "two", resource="v")
    await source.export_jsonl(file)
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(ConfigError, match="Nothing was imported"):
        await (memory := new_memory()).import_jsonl(file)
    assert await stored(memory) == []


async def test_a_failed_export_leaves_no_file(tmp_path):
    (folder := tmp_path / "taken").mkdir()
    with pytest.raises(ConfigError, match="Cannot write"):
        await Memory("sqlite:///:memory:").export_jsonl(folder)
    assert [*tmp_path.iterdir()] == [folder]


def test_a_mistyped_path_is_not_exported_as_an_empty_store(tmp_path):
    done = legato("memory", "export", f"sqlite:///{tmp_path}/typo.db", f"{tmp_path}/all.jsonl")
    assert (done.returncode != 0, [*tmp_path.iterdir()]) == (True, [])


async def test_a_fault_in_the_choice_of_a_titles_model_does_not_fail_the_stored_turn(new_memory):
    memory = new_memory(generate_title={"model": lambda context: context["hunter2"]})
    [warning] = (await Agent(model=ScriptedModel(["ok"]), memory=memory).generate("hi", memory=HERE)).warnings
    assert ("KeyError" in warning, "hunter2" in warning) == (True, False)


async def test_an_appended_call_waits_although_an_earlier_one_had_its_id(new_memory):
    made = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": "{}"}}]}
    await (memory := new_memory()).append("t", ["a", made, result_of("c", 1), "b", made], resource="u")
    assert len(await memory.pending_tool_calls("t", resource="u")) == 1


async def test_a_schema_without_its_version_is_named(new_memory):
    await new_memory()._write("u", lambda db: db.execute("DELETE FROM legato_schema"))
    with pytest.raises(StoreError, match="lost its version"):
        await new_memory().threads(resource="u")


async def test_an_export_over_a_private_file_stays_private(new_memory, tmp_path):
    path = tmp_path / "private.jsonl"
    path.touch(mode=0o600)
    mode = path.stat().st_mode
    memory = new_memory()
    await memory.append("t", "hello", resource="u")
    assert await memory.export_jsonl(path) == 1
    assert path.stat().st_mode == mode
