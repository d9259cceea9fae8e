"""What a long run keeps, in the run and in its thread."""

import itertools
import json
import signal

import pytest

from legato import Agent
from legato.messages.tokens import message_tokens
from legato.processors import CompactionProcessor
from legato.testing import ScriptedModel, call
from tests.support import python

THREAD = {"thread": "t", "resource": "r"}
TASK, RULE = "Read the whole book.", "Always count the pages twice."


def read(page: int, words: int = 100) -> str:
    return f"page {page} " * words


def reading(pages):
    return [call("read", page=page) for page in pages]


def text_of(request):
    return repr(request.messages)


@pytest.fixture
def skills(tmp_path):
    (tmp_path / "count").mkdir()
    (tmp_path / "count/SKILL.md").write_text(f"---\nname: count\ndescription: Counting.\n---\n{RULE}\n")
    return tmp_path / "count"


@pytest.fixture
def writer():
    return ScriptedModel(f"Summary {number}." for number in range(500))


def summarised_pages(writer, pages):
    """How often each page was sent to be summarised."""
    return [sum(f'"page":{page}}}' in request.messages[-1].text for request in writer.requests) for page in pages]


@pytest.mark.parametrize("first_stop", [8, 60])
@pytest.mark.parametrize("settings", [{}, {"history_tokens": 1000}, "observational"])
async def test_the_task_the_corrections_and_the_skill_stay(first_stop, settings, skills, writer, new_memory):
    model = ScriptedModel([call("skill", name="count"), *reading(range(120)), "Done.", "You are welcome."])
    compactors = [CompactionProcessor(4000, model=writer)]
    if settings == "observational":
        settings, compactors = {"observational_memory": {"model": writer, "observation": {"message_tokens": 2500}}}, []
    agent = Agent(model=model, tools=[read], skills=skills, input_processors=compactors, memory=new_memory(**settings))
    said = []
    for message, steps in ((TASK, first_stop), ("Skip the index.", 20), ("Skip the notes.", 200)):
        said.append(message)
        first = len(model.requests)
        await agent.generate(message, memory=THREAD, max_steps=steps)
        for request in model.requests[max(first, 1) :]:
            assert [words for words in (*said, RULE) if words not in text_of(request)] == []
            assert message_tokens(request.messages) <= 4200
    await agent.generate("Thanks.", memory=THREAD)
    assert f"Summary {len(writer.requests) - 1}." in text_of(model.requests[-1])
    assert max(summarised_pages(writer, range(120))) == 1
    assert all(
        f"page {page} " in text_of(model.requests[-1]) or summarised_pages(writer, [page])[0] for page in range(120)
    )


async def test_most_of_each_prompt_repeats_the_one_before(writer):
    model = ScriptedModel([*reading(range(200)), "Done."])
    agent = Agent(model=model, tools=[read], input_processors=[CompactionProcessor(5000, model=writer)])
    await agent.generate(TASK, max_steps=300)
    repeated = total = 0
    for earlier, later in itertools.pairwise(request.messages for request in model.requests):
        same = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(earlier, later, strict=False))
        repeated += message_tokens(message for message, _ in same)
        total += message_tokens(later)
    assert repeated / total > 0.8


async def test_a_result_that_is_too_long_by_itself_is_summarised(writer):
    model = ScriptedModel([call("read", page=1, words=5000), "Done."])
    await Agent(model=model, tools=[read], input_processors=[CompactionProcessor(3000, model=writer)]).generate(TASK)
    assert message_tokens(model.requests[-1].messages) < 3000


async def test_a_long_chat_keeps_its_first_and_its_latest_questions(writer, new_memory):
    model = ScriptedModel(["Yes."] * 60)
    compactor = CompactionProcessor(3000, model=writer)
    agent = Agent(model=model, input_processors=[compactor], memory=new_memory(last_messages=500))
    for number in range(60):
        await agent.generate(f"Question {number}. " + "word " * 150, memory=THREAD)
    assert max(message_tokens(request.messages) for request in model.requests) <= 3000
    assert [f"Question {n}." in text_of(model.requests[-1]) for n in (0, 20, 58, 59)] == [True, False, True, True]
    assert len(writer.requests) < 20


async def test_deleting_a_summarised_message_deletes_the_summary(writer, new_memory):
    model = ScriptedModel([*reading(range(30)), "Done.", "Yes.", "Yes."])
    memory = new_memory()
    agent = Agent(model=model, tools=[read], input_processors=[CompactionProcessor(3000, model=writer)], memory=memory)
    await agent.generate(TASK, memory=THREAD, max_steps=50)
    latest = f"Summary {len(writer.requests) - 1}."
    await agent.clone(input_processors=[]).generate("Without compaction?", memory=THREAD)
    assert latest not in text_of(model.requests[-1])
    await memory.delete_messages("t", [(await memory.messages("t", resource="r"))[2].id], resource="r")
    await agent.generate("And now?", memory=THREAD)
    assert latest not in text_of(model.requests[-1])


async def test_a_summary_of_text_that_a_result_guard_removes_is_not_stored(writer, new_memory):
    class Redactor:
        def process_output_result(self, messages, context):
            return [message.map_text(lambda text: text.replace("page 1 ", "")) for message in messages]

    model = ScriptedModel([*reading(range(30)), "Done.", "Yes."])
    compactor = CompactionProcessor(3000, model=writer)
    agent = Agent(
        model=model, tools=[read], input_processors=[compactor], output_processors=[Redactor()], memory=new_memory()
    )
    await agent.generate(TASK, memory=THREAD, max_steps=50)
    latest = f"Summary {len(writer.requests) - 1}."
    await agent.generate("And now?", memory=THREAD)
    assert latest not in text_of(model.requests[-1])


LONG_RUN = """
import asyncio, os, re, signal, sys
from pathlib import Path
from legato import Agent, Memory
from legato._json import dumps
from legato.durable import DurableAgent
from legato.messages.tokens import message_tokens
from legato.processors import CompactionProcessor
from legato.runs import Runs
from legato.testing import ScriptedModel, call

async def read(page: int) -> str:
    if page in (100, 200) and not Path(f"sent{page}").exists():
        Path(f"sent{page}").touch()
        await runs.send("r", f"Skip chapter {page}.")
    if page == 300 and not Path("killed").exists():
        Path("killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return f"page {page} " * 100

def reply(request):
    with open("requests", "a") as file:
        print(dumps([(message_tokens([each]), repr(each.parts)) for each in request.messages]), file=file)
    calls = [each for message in request.messages for each in message.tool_calls]
    page = calls[-1].args.get("page", 0) + 1 if calls else 0
    return "Done." if page > 500 else call("read", page=page) if calls else call("skill", name="count")

compactor = CompactionProcessor(6000, model=ScriptedModel(["A summary."] * 500))
agent = Agent(name="reader", model=ScriptedModel([reply] * 600), tools=[read], skills="count",
              input_processors=[compactor], memory=Memory("sqlite:///app.db"))
durable = DurableAgent(agent, "sqlite:///app.db")
runs = Runs("sqlite:///app.db", [durable])
print(asyncio.run(durable.generate(sys.argv[1], run_id="r", memory={"thread": "t", "resource": "r"}, max_steps=600)).text)
"""


@pytest.mark.slow
def test_five_hundred_steps_with_two_corrections_and_a_kill(skills, tmp_path):
    assert python(LONG_RUN, TASK, cwd=tmp_path, strict=False).returncode == -signal.SIGKILL
    done = python(LONG_RUN, TASK, cwd=tmp_path, strict=False)
    assert done.stdout == "Done.\n", done.stderr
    prompts = [json.loads(line) for line in (tmp_path / "requests").read_text().splitlines()]
    assert len(prompts) == 502
    for number, prompt in enumerate(prompts[1:], 1):
        wanted = [TASK, RULE, *(f"Skip chapter {page}." for page in (100, 200) if number > page + 1)]
        assert [words for words in wanted if words not in str(prompt)] == [], number
        assert sum(tokens for tokens, _ in prompt) <= 6000
    repeated = sum(
        earlier[0]
        for pair in itertools.pairwise(prompts)
        for earlier, _ in itertools.takewhile(lambda both: both[0] == both[1], zip(*pair, strict=False))
    )
    assert repeated / sum(tokens for prompt in prompts for tokens, _ in prompt) >= 0.8
