"""A sample of every stored format still opens. Never edit a sample."""

import shutil
import sqlite3
from contextlib import closing

import psycopg
import pytest

from legato import Agent, Approve, Memory, tool
from legato.testing import ScriptedModel, record
from tests.support import ROOT

SAMPLES = ROOT / "tests" / "released"


@tool(requires_approval=True)
def refund(amount: int) -> str:
    """Refund an order."""
    return f"refunded {amount}"


def by_letters(texts):
    return [[text.count("a"), text.count("e"), 1] for text in texts]


by_letters.name = "letters"


def restore(sample, url):
    script = (SAMPLES / sample).read_text()
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(script)
    else:
        with psycopg.connect(url) as connection:
            connection.execute(script)


@pytest.mark.parametrize("exported", [False, True], ids=["database", "export"])
async def test_memory_version_1(exported, database_url, caplog):
    memory, model = Memory(database_url, embedder=by_letters), ScriptedModel(["Done."])
    if exported:
        assert await memory.import_jsonl(SAMPLES / "export-v1.jsonl") == 6
    else:
        restore(f"memory-v1.{database_url.partition(':')[0]}.sql", database_url)
    [thread], messages = await memory.threads(resource="ada"), await memory.messages("t", resource="ada")
    assert (thread.title, thread.metadata, messages[0].id, messages[0].text) == (
        "Refunds",
        {"tab": 1},
        "m1",
        "I like tea. \0\ud83d",
    )
    assert (len(messages), messages[0].parts[1].data, messages[-1].parts[0].provider_data) == (
        6,
        "AAAA",
        {"acme": {"signature": "s"}},
    )
    assert await memory.working_memory(resource="ada") == "- Name: Ada"
    assert "Likes tea." in await memory.observations("t", resource="ada")
    assert ([found.id for found in await memory.recall("tea", resource="ada", limit=1)], caplog.text) == (["m1"], "")
    result = await Agent(model=model, tools=[refund], memory=memory).resume(
        {"c1": Approve()}, memory={"thread": "t", "resource": "ada"}
    )
    assert (result.tool_results[0].output, result.text) == ("refunded 5", "Done.")
    await memory.aclose()


async def test_a_paused_state_version_1():
    model, state = ScriptedModel(["Done."]), (SAMPLES / "state-v1.json").read_text()
    result = await Agent(model=model, tools=[refund]).resume({"c1": Approve()}, state=state)
    assert (result.tool_results[0].output, model.requests[0].messages[0].text) == ("refunded 5", "Refund.")


async def test_a_recording_version_1(tmp_path):
    model = record(shutil.copy(SAMPLES / "recording-v1.json", tmp_path), ScriptedModel([]))
    assert (await Agent(model=model, tools=[refund]).generate("Refund.")).pending_tool_calls[0].args == {"amount": 5}
