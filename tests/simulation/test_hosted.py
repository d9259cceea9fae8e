"""Hosted runs under drawn disconnects, messages, stops and crashes: promises 5, 7 and 9.

Heartbeats go by the database's clock, so these seeds play in real time. LEGATO_HOSTED_SEEDS=2000 gives the long form.
"""

import asyncio
import os
import random
import sqlite3
from contextlib import aclosing, closing, suppress

import pytest

from legato import Agent, Memory
from legato.errors import LegatoError, MessageError, StoreError
from legato.processors import RegexFilterProcessor
from legato.runs import Runs
from legato.testing import ScriptedModel, call
from tests.simulation.actors import MARKER, AtTheEnd

HERE = {"thread": "t", "resource": "owner"}
SEEDS = int(os.environ.get("LEGATO_HOSTED_SEEDS", 60))


class Process:
    """A `Runs` and its memory. Once it has died, it reaches no database and starts no tool."""

    def __init__(self, story):
        self.is_dead = False
        self.memory = Memory(story.url, last_messages=99)

        async def work(number: int) -> str:
            if not self.is_dead:
                story.started.append(number)
            await story.pause()
            return f"{number} {MARKER}"

        async def reply(request):
            await story.pause()
            story.prompts.append([message.text for message in request.messages])
            if len(story.prompts) < story.steps:
                return [f"step {MARKER}", call("work", number=len(story.prompts))]
            return f"one two {MARKER} three"

        redact = RegexFilterProcessor([MARKER])
        agent = Agent(
            name="desk",
            model=ScriptedModel([reply] * 20),
            tools=[work],
            memory=self.memory,
            input_processors=[redact],
            output_processors=[AtTheEnd() if story.checks_at_the_end else redact],
        )
        self.runs = Runs(story.url, [agent])

    def die(self):
        def refuse(*_, **__):
            raise StoreError("this process is dead")

        self.is_dead = True
        for database in (self.memory._store.database, self.runs._service.store.database):
            database.transact = refuse

    async def aclose(self):
        with suppress(LegatoError):
            await self.runs.aclose()
        await self.memory.aclose()


class Story:
    def __init__(self, seed, folder):
        self.rng = rng = random.Random(seed)
        self.file = folder / "app.db"
        self.url = f"sqlite:///{self.file}"
        self.steps, self.checks_at_the_end = rng.randint(1, 4), rng.random() < 0.3
        self.fate = rng.choice([None, None, "stop", "die"])
        self.started, self.prompts, self.accepted, self.entries = [], [], ["question"], []
        self.started_when_stopped = None
        self.host, self.other = Process(self), Process(self)

    async def pause(self, most=0.03):
        await asyncio.sleep(self.rng.random() * most)

    async def play(self):
        await self.host.runs.start("desk", f"question {MARKER}", run_id="r", memory=HERE)
        await asyncio.gather(self.read(), self.send(), self.strike())
        with suppress(LegatoError):
            await self.other.runs.wait("r")
        self.status = (await self.other.runs.get("r")).status
        self.journal = [entry async for entry in self.other.runs.attach("r")]
        self.stored = await self.other.memory.messages("t", resource="owner")
        self.bytes = b"".join(file.read_bytes() for file in self.file.parent.glob("app.db*") if file.is_file())
        await self.host.aclose()
        await self.other.aclose()

    async def read(self):
        """A reader that keeps losing its connection, and comes back at either process."""
        while True:
            process = self.other if self.fate == "die" else self.rng.choice([self.host, self.other])
            patience = self.rng.randint(1, 8)
            async with aclosing(process.runs.attach("r", after=len(self.entries))) as entries:
                async for entry in entries:
                    self.entries.append(entry)
                    if (patience := patience - 1) == 0:
                        break
                else:
                    return

    async def send(self):
        for number in range(self.rng.randint(0, 2)):
            await self.pause(0.1)
            with suppress(MessageError, StoreError):
                await self.rng.choice([self.host, self.other]).runs.send("r", f"correction{number} {MARKER}")
                self.accepted.append(f"correction{number}")

    async def strike(self):
        await self.pause(0.15)
        if self.fate == "stop":
            await self.rng.choice([self.host, self.other]).runs.stop("r")
            self.started_when_stopped = list(self.started)
        elif self.fate == "die":
            self.host.die()
            await asyncio.sleep(0.05)  # A transaction that had begun has ended.
            with closing(sqlite3.connect(self.file)) as db, db:  # A minute passes.
                for table in ("legato_run_hosts", "legato_hosted_runs"):
                    db.execute(f"UPDATE {table} SET alive_at = alive_at - 60")
                db.execute("UPDATE legato_calls SET claimed_until = claimed_until - 60")


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= 10)) for seed in range(SEEDS)])
async def test_the_promises_hold(seed, tmp_path):
    story = Story(seed, tmp_path)
    await story.play()

    assert [entry.number for entry in story.entries] == list(range(1, len(story.entries) + 1))
    assert [entry.event.type for entry in story.entries] == [entry.event.type for entry in story.journal]
    assert MARKER.encode() not in story.bytes, "promise 5"
    assert story.started_when_stopped in (None, story.started), "promise 7"

    assert story.status in ("finished", {"stop": "stopped", "die": "interrupted"}.get(story.fate)), "promise 9"
    said = [message.text.split()[0] for message in story.stored if message.role == "user"]
    assert [said.count(text) for text in story.accepted] == [1] * len(story.accepted), "promise 9"
    if story.status == "finished":
        assert all(text in str(story.prompts[-1]) for text in story.accepted)
    outcomes = [each.outcome for message in story.stored for each in message.tool_results]
    assert outcomes.count(None) + outcomes.count("unknown") >= len(story.started), "promise 9"
