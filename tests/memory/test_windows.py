"""Which messages a prompt has, and how much of its start stays the same."""

import random
from itertools import pairwise

import pytest

from legato import Agent, Memory, Tool
from legato.errors import ConfigError
from legato.messages.tokens import message_tokens
from legato.testing import ScriptedModel, call
from tests.support import weather

HERE = {"thread": "t", "resource": "u"}


def history_of(request):
    return request.messages[:-1]


@pytest.mark.parametrize("limit", [{}, {"history_tokens": 120}])
async def test_the_window_keeps_the_task_of_a_long_turn(limit, new_memory):
    model = ScriptedModel([*(call("weather", city=f"city {n}") for n in range(8)), "Half done.", "More.", "Done."])
    agent = Agent(model=model, tools=[weather], memory=new_memory(**limit))
    await agent.generate("TASK: compare the cities", memory=HERE, max_steps=9)
    await agent.generate("Continue", memory=HERE)
    await agent.generate("Continue", memory=HERE)
    for request in model.requests[-2:]:
        assert request.messages[0].text == "TASK: compare the cities"
        assert len(request.messages) < 14
        assert "Half done." in [message.text for message in request.messages]


async def test_history_tokens_drops_old_turns_in_blocks(new_memory):
    model = ScriptedModel(["answer " * 10] * 40)
    for number in range(40):  # a new Memory each time, since any process may take the next turn
        memory = new_memory(history_tokens=600)
        await Agent(model=model, memory=memory).generate(f"question {number}", memory=HERE)
        await memory.aclose()
    histories = [history_of(request) for request in model.requests[1:]]
    assert all(message_tokens(history) <= 600 and history[0].role == "user" for history in histories)
    assert all(message_tokens(history) >= 300 for history in histories[20:])
    assert 2 <= len({history[0].text for history in histories}) <= 4


@pytest.mark.parametrize("seed", range(8))
async def test_history_tokens_holds_for_messages_of_any_size(seed):
    rng, memory = random.Random(seed), Memory("sqlite://", history_tokens=300)
    for number in range(25):
        sizes = [rng.choice([1, 1, 10, 60, 200, 400]) for _ in range(rng.randint(1, 4))]
        replies = [{"role": "assistant", "content": "abc " * size} for size in sizes[1:]]
        await memory.append("t", [f"{number} " + "abc " * sizes[0], *replies], resource="u")
        model = ScriptedModel(["ok"])
        result = await Agent(model=model, memory=memory).generate("next", memory=HERE)
        history, stored = history_of(model.requests[0]), await memory.messages("t", resource="u")
        assert message_tokens(history) <= 300
        assert not history or history[0].role == "user"
        has_the_last_message = bool(history) and history[-1].id == stored[-3].id
        assert has_the_last_message != bool(result.warnings)


async def test_a_continued_turn_is_whole_whatever_the_limit(new_memory):
    model = ScriptedModel([call("pick_date"), "Fine."])
    tools = [Tool(name="pick_date", parameters={"type": "object"})]
    agent = Agent(model=model, tools=tools, memory=new_memory(history_tokens=5))
    [pending] = (await agent.generate("When? " * 50, memory=HERE)).pending_tool_calls
    result = await agent.generate({"role": "tool", "tool_call_id": pending.tool_call_id, "content": "2"}, memory=HERE)
    assert ([message.role for message in model.requests[1].messages], result.warnings) == (
        ["user", "assistant", "tool"],
        [],
    )


async def test_a_call_may_choose_either_limit():
    model, memory = ScriptedModel(["ok"] * 3), Memory("sqlite://", history_tokens=10_000, read_only=True)
    await memory.append("t", [f"note {number}" for number in range(30)], resource="u")
    for options in ({}, {"lastMessages": 2}, {"historyTokens": 22}):
        await Agent(model=model, memory=memory).generate("hi", memory=HERE | {"options": options})
    assert [len(history_of(request)) for request in model.requests] == [30, 2, 2]


@pytest.mark.parametrize("value", [0, -1, 1.5, "100", True])
def test_a_bad_history_tokens_is_refused(value):
    with pytest.raises(ConfigError, match="history_tokens"):
        Memory("sqlite://", history_tokens=value)


async def test_recalled_times_are_in_one_named_zone():
    model = ScriptedModel(["ok"])
    memory = Memory("sqlite://", semantic_recall=True, embedder=lambda texts: [[1.0]] * len(texts))
    times = ["2025-03-04T08:00:00+09:00", "2025-03-04T02:00:00Z"]
    await memory.append("old", [{"role": "user", "content": "tea", "createdAt": time} for time in times], resource="u")
    await Agent(model=model, memory=memory).generate("tea", memory=HERE)
    recalled = model.requests[0].messages[0].text
    assert all(text in recalled for text in ["2025-03-03 23:00", "2025-03-04 02:00", "UTC"])


async def test_recall_comes_after_the_history_so_the_start_of_the_prompt_repeats():
    model = ScriptedModel(["ok"] * 18)
    memory = Memory("sqlite://", history_tokens=8000, semantic_recall=True, embedder=lambda texts: [[1.0]] * len(texts))
    await memory.append("old", [f"fact {number}" for number in range(100)], resource="u")
    for number in range(18):
        await Agent(model=model, instructions="Be brief.", memory=memory).generate(f"{number * 5}?", memory=HERE)
    prompts = [[(message.role, message.text) for message in request.messages] for request in model.requests]
    assert len({prompt[-2] for prompt in prompts}) == 18
    for previous, current in pairwise(prompts):
        assert (current[-2][0], "<recalled>" in current[-2][1]) == ("user", True)
        assert current[: len(previous) - 2] == previous[:-2]


@pytest.mark.parametrize(
    ("options", "recalled_count"),
    [
        ({"semantic_recall": True}, 12),
        ({"semantic_recall": True, "history_tokens": 100_000}, 12),
        ({"semantic_recall": True, "history_tokens": 7000}, 5),
        ({"semantic_recall": True, "history_tokens": 100}, 3),
        ({"semantic_recall": {"top_k": 8, "message_range": 0}, "history_tokens": 100}, 8),
    ],
)
async def test_default_recall_takes_a_tenth_of_history_tokens(options, recalled_count):
    model = ScriptedModel(["ok"])
    memory = Memory("sqlite://", embedder=lambda texts: [[1.0]] * len(texts), **options)
    await memory.append("old", [f"fact {number} {'word ' * 80}" for number in range(30)], resource="u")
    await Agent(model=model, memory=memory).generate("17?", memory=HERE)
    recalled = model.requests[0].messages[0].text
    assert recalled.count("fact ") == recalled_count
    assert "fact 17 " in recalled


async def test_save_per_step_under_observational_memory_warns(tmp_path):
    memory = Memory(f"sqlite:///{tmp_path}/m.db", observational_memory=True)
    thread = {"thread": "t", "resource": "r"}
    result = await Agent(model=ScriptedModel(["Hi."]), memory=memory).generate("Hi", memory=thread, save_per_step=True)
    assert "save_per_step was ignored" in result.warnings[0]
