"""Working memory, and observational memory."""

import asyncio
import datetime

import pytest
from pydantic import BaseModel

from legato import Agent, wait_for_background
from legato.errors import ConfigError, ModelError
from legato.testing import ScriptedModel, call

HERE = {"thread": "t", "resource": "u"}


class Profile(BaseModel):
    name: str
    city: str
    likes: list[str]


async def update(memory, document, thread="t", barrier=None, **options):
    async def reply(_):
        await (barrier.wait() if barrier else asyncio.sleep(0))
        return call("updateWorkingMemory", memory=document)

    agent = Agent(model=ScriptedModel([reply, "Noted."]), memory=memory)
    return await agent.generate("hi", memory=HERE | {"thread": thread}, **options)


@pytest.mark.parametrize(("scope", "shared"), [("resource", True), ("thread", False)])
async def test_the_scope_decides_who_sees_it(scope, shared, new_memory):
    await update(memory := new_memory(working_memory={"scope": scope}), "- Name: Ada")
    model = ScriptedModel(["ok"])
    await Agent(model=model, memory=memory).generate(
        "hi", memory=HERE | {"thread": "t2", "options": {"read_only": True}}
    )
    assert ("Ada" in model.requests[0].messages[0].text, model.requests[0].tools) == (shared, ())


async def test_concurrent_markdown_updates_are_merged(new_memory):
    memory, barrier = new_memory(working_memory={"template": "- Name:\n- City:\n- Pet:"}), asyncio.Barrier(3)
    edits = ["- Name: Ada\n- City:\n- Pet:", "- Name:\n- City: Oslo\n- Pet: cat", "- Name:\n- City:\n- Pet: dog"]
    await asyncio.gather(*(update(memory, edit, f"t{n}", barrier) for n, edit in enumerate(edits)))
    name, city, *pets = (await memory.working_memory(resource="u")).splitlines()
    assert (name, city, sorted(pets)) == ("- Name: Ada", "- City: Oslo", ["- Pet: cat", "- Pet: dog"])


async def test_concurrent_updates_of_a_schema_are_merged_and_checked(new_memory):
    memory, barrier = new_memory(working_memory={"schema": Profile}), asyncio.Barrier(2)
    await update(memory, {"city": "Rome", "likes": ["tea", "jazz"]})
    edits = [{"name": "Ada", "likes": ["jazz", "chess"]}, {"city": None, "likes": ["tea", "jazz", "rain"]}]
    await asyncio.gather(*(update(memory, edit, f"t{n}", barrier) for n, edit in enumerate(edits)))
    assert "name" in (await update(memory, {"name": 7})).tool_results[0].output
    document = await memory.working_memory(resource="u")
    assert document | {"likes": sorted(document["likes"])} == {"name": "Ada", "likes": ["chess", "jazz", "rain"]}


async def test_an_update_waits_for_a_result_only_guard(new_memory):
    class Blocks:
        def process_output_result(self, messages, context):
            context.abort("no")

    await update(memory := new_memory(working_memory=True), "CANARY", output_processors=[Blocks()])
    assert await memory.working_memory(resource="u") is None


async def converse(memory, turns):
    model = ScriptedModel(["Fine, " * 20] * turns)
    for number in range(turns):
        result = await Agent(model=model, memory=memory).generate(f"Fact {number}. " * 10, memory=HERE)
        await wait_for_background()
    return model.requests, result


async def test_observations_bound_the_prompt_and_keep_its_start(new_memory):
    def observer(request):
        return "Condensed." if "Rewrite" in request.messages[0].text else "A note about the facts."

    limits = {"observation": {"messageTokens": 300}, "reflection": {"observationTokens": 35}}
    memory = new_memory(observational_memory={"model": ScriptedModel([observer] * 99), **limits})
    requests, result = await converse(memory, 40)
    assert max(len(request.messages) for request in requests) <= 12
    assert len({request.messages[0].text for request in requests}) <= 10
    notes = await memory.observations("t", resource="u")
    assert "Condensed." in notes
    assert f"{datetime.datetime.now(datetime.UTC):%Y}" in "".join(request.messages[0].text for request in requests)
    assert (len(messages := await memory.messages("t", resource="u")), result.usage.requests) == (80, 1)
    await memory.delete_messages("t", [messages[0].id], resource="u")
    assert await memory.observations("t", resource="u") == ""


@pytest.mark.parametrize("reply", [ModelError("no", status=400), "", {"text": "Cut", "finish_reason": "length"}])
async def test_a_failed_observer_loses_nothing(reply, new_memory):
    options = {"model": ScriptedModel([reply] * 99), "observation": {"message_tokens": 100}}
    requests, result = await converse(new_memory(observational_memory=options), 8)
    assert (len(requests[-1].messages), "notes" in result.warnings[0]) == (15, True)


async def test_the_same_new_line_in_two_places_is_kept_in_both(new_memory):
    memory, barrier = new_memory(working_memory={"template": "# Ann\n- ?\n# Bo\n- ?\n# End"}), asyncio.Barrier(2)
    edits = ["# Ann\n- vegan\n# Bo\n- ?\n# End", "# Ann\n- ?\n# Bo\n- vegan\n# End"]
    await asyncio.gather(*(update(memory, edit, f"t{n}", barrier) for n, edit in enumerate(edits)))
    assert await memory.working_memory(resource="u") == "# Ann\n- vegan\n# Bo\n- vegan\n# End"


async def test_an_update_in_the_input_is_not_applied(new_memory):
    earlier = await update(memory := new_memory(working_memory=True), "- City: Rome")
    await update(memory, "- City: Oslo")
    agent = Agent(model=ScriptedModel(["ok"]), memory=memory)
    await agent.generate([*earlier.messages, "Go on."], memory=HERE | {"thread": "branch"})
    assert await memory.working_memory(resource="u") == "- City: Oslo"


async def test_a_threads_id_is_read_as_everywhere_else(new_memory):
    await (memory := new_memory()).set_working_memory("mine", resource="u", thread=0)
    assert await memory.working_memory(resource="u", thread="0") == "mine"
    with pytest.raises(ConfigError):
        await memory.set_working_memory("mine", resource="u", thread="")


async def test_a_calls_schema_replaces_the_memorys_template(new_memory):
    memory, model = new_memory(working_memory={"template": "- Name:"}), ScriptedModel(["ok"])
    options = {"workingMemory": {"schema": Profile}}
    await Agent(model=model, memory=memory).generate("hi", memory=HERE | {"options": options})
    assert "JSON Schema" in model.requests[0].messages[0].text


def observed(new_memory, replies):
    return new_memory(observational_memory={"model": ScriptedModel(replies), "observation": {"message_tokens": 50}})


async def test_an_observed_turn_can_be_answered_again(new_memory):
    model = ScriptedModel(["Fine, " * 30] * 5)
    agent = Agent(model=model, memory=observed(new_memory, ["A note."] * 9))
    for number in (0, 1, 2, 3, 0):
        await agent.generate({"role": "user", "content": f"q{number}", "id": f"m{number}"}, memory=HERE)
    assert model.requests[-1].messages[-1].text == "q0"


@pytest.mark.parametrize("reply", ["A note.", ModelError("down")])
async def test_a_turn_too_long_for_the_prompt_becomes_notes_or_a_warning(reply, new_memory):
    agent = Agent(model=(model := ScriptedModel(["ok"] * 2)), memory=observed(new_memory, [reply] * 9))
    await agent.generate("word " * 40_000, memory=HERE)
    warned = "left out" in str((await agent.generate("And?", memory=HERE)).warnings)
    assert ("A note." in model.requests[1].messages[0].text, warned) == (reply == "A note.", reply != "A note.")
