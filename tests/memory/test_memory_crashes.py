"""Processes that write to one thread, and are killed at random. LEGATO_KILLS=100 gives the long form."""

import os
import random
import subprocess
import sys
import time

import pytest

from legato import Agent

KILLS = int(os.environ.get("LEGATO_KILLS", 6))
WRITERS = 8 if KILLS >= 100 else 3
WRITER = """
import asyncio, itertools, os, sys
from legato import Agent, Memory
from legato.testing import ScriptedModel

async def echo(text: str) -> str:
    return text

async def main():
    memory = Memory(sys.argv[1])
    for number in itertools.count():
        name = f"{os.getpid()}-{number}"
        model = ScriptedModel([[{"id": "same", "name": "echo", "args": {"text": name}}], f"done {name}"])
        agent = Agent(model=model, tools=[echo], memory=memory)
        await agent.generate(name, memory={"thread": "t", "resource": "u"}, save_per_step=bool(number % 2))
        os.write(1, f"{name}\\n".encode())

asyncio.run(main())
"""


@pytest.mark.slow
async def test_every_acknowledged_turn_is_whole(new_memory, database_url, provider, tmp_path):
    rng, log = random.Random(0), tmp_path / "acknowledged"
    with log.open("ab") as output:

        def start():
            return subprocess.Popen([sys.executable, "-c", WRITER, database_url], stdout=output)

        writers = [start() for _ in range(WRITERS)]
        try:
            for _ in range(KILLS):
                victim = rng.choice(writers)
                while f"{victim.pid}-" not in log.read_text():
                    assert victim.poll() is None
                    time.sleep(0.02)
                time.sleep(rng.random() / 20)
                assert all(writer.poll() is None for writer in writers)
                victim.kill()
                victim.wait()
                writers[writers.index(victim)] = start()
        finally:
            for writer in writers:
                writer.kill()
                writer.wait()
    turns = {}
    for message in await (memory := new_memory(last_messages=500)).messages("t", resource="u"):
        if message.role == "user":
            turn = turns[message.text] = []
        else:
            part = message.parts[0]
            turn.append(message.text or (part.args["text"] if message.tool_calls else part.output))
    acknowledged = set(log.read_text().split())
    assert acknowledged <= turns.keys()
    for name, turn in turns.items():
        assert turn == [name, name, f"done {name}"] or (turn == [name, name] and name not in acknowledged)
    provider.script("ok")
    result = await Agent(model=provider.model(), memory=memory).generate("hi", memory={"thread": "t", "resource": "u"})
    assert result.text == "ok"
