"""The adapters' contract, on the clouds."""

import pytest

from legato import Agent, Memory
from legato.errors import ModelError
from tests.models import test_adapters as contract
from tests.support import streamed, weather
from tests.support.cloud_wire import CLOUD_MODELS
from tests.support.provider import calling, failing
from tests.support.wire import SIGNATURE

NOVA = "bedrock/us.amazon.nova-pro-v1:0"
LLAMA = "bedrock/us.meta.llama4-maverick-17b-instruct-v1:0"
ask = contract.ask
every_cloud = pytest.mark.parametrize("name", CLOUD_MODELS)


@every_cloud
async def test_parallel_calls_with_reasoning(name, provider, ask):
    provider.script(calling(contract.OSLO, contract.ROME, text="Checking.", reasoning="Two cities."), "Both are warm.")
    result = await ask(Agent(model=provider.model(name), instructions="Be brief.", tools=[weather]))
    assert (result.text, result.finish_reason, result.warnings) == ("Both are warm.", "stop", [])
    assert [call.args["city"] for call in result.tool_calls] == ["Oslo", "Rome"]
    assert result.steps[0].reasoning == "Two cities."
    assert (result.usage.input_tokens, result.usage.output_tokens, list(result.usage.by_model)) == (20, 10, [name])
    assert (SIGNATURE in provider.sent()) == (not name.startswith("azure/"))
    assert len(provider.ports) == 1


@every_cloud
@pytest.mark.parametrize(
    "test",
    [
        contract.test_missing_and_repeated_ids_become_unique,
        contract.test_a_schema_works_beside_tools,
        contract.test_limits,
    ],
)
async def test_the_contract_holds(test, name, provider, ask):
    await test(name, provider, ask)


@every_cloud
@pytest.mark.parametrize(("finish", "reason"), [("length", "length"), ("refusal", "content-filter")])
async def test_an_unfinished_reply_shows(name, finish, reason, provider, ask):
    await contract.test_an_unfinished_reply_shows_and_runs_no_tool(name, finish, reason, provider, ask)


@every_cloud
@pytest.mark.parametrize(("status", "requests"), [(401, 1), (429, 3), (503, 3)])
async def test_only_what_can_succeed_later_is_retried(name, status, requests, provider, waits, ask):
    await contract.test_only_what_can_succeed_later_is_retried(name, status, requests, provider, waits, ask)


@pytest.mark.parametrize("name", CLOUD_MODELS[:3])
@pytest.mark.parametrize("body", ["<html><h1>Bad gateway</h1></html>", "", "[]", '{"output": 3}', "null"])
async def test_a_reply_in_no_protocol_is_a_model_error(name, body, provider, ask):
    await contract.test_a_reply_in_no_protocol_is_a_model_error(name, body, provider, ask)


@every_cloud
async def test_a_stream_that_just_ends_is_an_error(name, provider):
    provider.script({"text": "Do not do it", "cut": 3})
    with pytest.raises(ModelError, match="cut off") as caught:
        await streamed(Agent(model=provider.model(name)), max_retries=0)
    assert "Do not do it".startswith(caught.value.result.text)


@every_cloud
async def test_a_refused_schema_goes_into_the_prompt(name, provider):
    provider.script(failing(400, body={"message": "This model doesn't support the outputConfig field."}))
    provider.script('{"mood": "bad"}')
    result = await Agent(model=provider.model(name)).generate("hi", structured_output={"schema": contract.Verdict})
    assert result.object.mood == "bad"
    assert "refused the output schema" in result.warnings[0]


async def test_a_thread_moves_between_providers(provider, tmp_path):
    names = [*CLOUD_MODELS[:3], "anthropic/claude-sonnet-4-6", NOVA, "openai/gpt-5-mini", LLAMA, CLOUD_MODELS[0]]
    memory = Memory(f"sqlite:///{tmp_path}/chat.db", last_messages=100)
    thread = {"thread": "t", "resource": "ada"}
    own_thoughts = {}
    for turn, name in enumerate(names):
        thought = f"Thought number {turn}."
        provider.script(calling((f"odd id.{turn}" * 9, *contract.OSLO), reasoning=thought), f"Answer {turn}.")
        agent = Agent(model=provider.model(name), tools=[weather], memory=memory)
        result = await agent.generate({"role": "user", "content": ["Look:", *contract.FILES]}, memory=thread)
        assert result.text == f"Answer {turn}."
        own_thoughts.setdefault(name, set()).add(turn)
        sent = provider.sent()
        assert all(f"Answer {earlier}." in sent for earlier in range(turn))
        assert {n for n in range(turn + 1) if f"Thought number {n}." in sent} <= own_thoughts[name]
    assert "Thought number 0." in sent

    provider.script("Bye.")  # with no tools, though the thread has calls
    assert (await Agent(model=provider.model(NOVA), memory=memory).generate("Bye.", memory=thread)).text == "Bye."
    await memory.aclose()
