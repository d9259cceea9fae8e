"""A durable run is crashed at any await, and recovered by code with other options. No tool may run twice.

Run many seeds with: python -m tests.simulation.recovery FIRST LAST
"""

import asyncio
import json
import logging
import random
import sys
from collections import Counter

from legato import Agent, tool
from legato.agent import runner_of
from legato.durable.checkpoints.checkpointing import Checkpointing
from legato.durable.checkpoints.log import CheckpointLog
from legato.errors import StoreError
from legato.loop.config.request import NewRun
from legato.loop.contracts.runtime import Runtime
from legato.messages import Text, ToolCall, parse_messages
from legato.models import ModelResponse, Usage
from legato.processors import RegexFilterProcessor
from tests.simulation.clock import VirtualLoop

MAX_CRASHES = 5


class World:
    """What outlives the processes: the stored steps, and the effects of the tools."""

    def __init__(self, seed):
        self.seed = seed
        self.rng = random.Random(seed)
        self.is_guarded = self.rng.random() < 0.2
        self.steps = []
        self.payments = Counter()

    def reply_to(self, task, number):
        """The same for every process. A task's name says how deep among sub-agents it is."""
        rng = random.Random(f"{self.seed} {task} {number}")
        if number == 2 or (number and rng.random() < 0.3):
            return [Text(f"{task} done")]
        calls = []
        for index in range(rng.randint(1, 4)):
            name = f"{task}/{number}.{index}"
            if task.count("/") < 2 and rng.random() < 0.3:
                calls.append(ToolCall(f"c{number}{index}", "agent-clerk", {"prompt": name}))
            else:
                calls.append(ToolCall(f"c{number}{index}", "pay", {"item": name}))
        return calls

    def requests_for(self, task):
        """How many requests a run makes that nothing interrupts."""
        total = 0
        for number in range(3):
            parts = self.reply_to(task, number)
            total += 1
            if isinstance(parts[0], Text):
                break
            total += sum(self.requests_for(call.args["prompt"]) for call in parts if "prompt" in call.args)
        return total


class Process:
    """One life of the program. Once it has crashed, nothing that it does reaches the world."""

    name = "drawn"

    def __init__(self, world, *, may_ask):
        self.world = world
        self.may_ask = may_ask
        self.has_crashed = False

    async def pause(self):
        await asyncio.sleep(self.world.rng.choice([0, 0.01, 0.1]))

    async def respond(self, request):
        await self.pause()
        replies = sum(message.role == "assistant" for message in request.messages)
        yield ModelResponse(tuple(self.world.reply_to(request.messages[0].text, replies)), usage=Usage(1, 1))

    async def write(self, checkpoints):
        await self.pause()
        if self.has_crashed:
            raise StoreError("crashed")
        self.world.steps.append(json.loads(json.dumps(checkpoints)))
        await self.pause()

    def new_agent(self, depth):
        rng = self.world.rng

        @tool(requires_approval=self.may_ask and rng.random() < 0.3)
        async def pay(item: str) -> str:
            await self.pause()
            if not self.has_crashed:
                self.world.payments[item] += 1
            await self.pause()
            return f"paid {item}"

        async def before_tool_call(event):
            await self.pause()

        return Agent(
            name="clerk",
            model=self,
            tools=[pay] if rng.random() < 0.9 else [],
            agents=[self.new_agent(depth + 1)] if depth < 2 else [],
            hooks={"before_tool_call": before_tool_call} if rng.random() < 0.5 else None,
            output_processors=[RegexFilterProcessor(["secret"])] if self.world.is_guarded and not depth else [],
            default_options={"tool_concurrency": rng.choice([1, 2, 10])},
        )

    async def run(self):
        log = CheckpointLog(self.write)
        for checkpoints in self.world.steps:
            log.remember(checkpoints)
        runtime = Checkpointing(Runtime(), log, job_key="key")
        runner = runner_of(self.new_agent(0))
        return await runner.prepare(NewRun(runner.plan, parse_messages("task")), runtime=runtime).run()


async def _live(world):
    loop = asyncio.get_running_loop()
    may_ask = world.rng.random() < 0.4
    for life in range(world.rng.randint(1, MAX_CRASHES)):
        process = Process(world, may_ask=may_ask and life > 0)
        task = asyncio.create_task(process.run())

        def crash(process=process, task=task):
            process.has_crashed = True
            task.cancel()

        loop.after_turns(world.rng.randint(1, 150), crash)
        await asyncio.wait([task])
        if not task.cancelled() and not process.has_crashed:
            task.result()
        elif not task.cancelled():
            task.exception()
    return await Process(world, may_ask=may_ask).run(), await Process(world, may_ask=may_ask).run(), may_ask


def simulate_recovery(seed):
    """Gives the number of calls whose outcome was reported as unknown."""
    world = World(seed)
    with asyncio.Runner(loop_factory=lambda: VirtualLoop(world.rng)) as runner:
        result, replayed, may_ask = runner.run(_live(world))
    assert set(world.payments.values()) <= {1}, f"a tool ran twice: {world.payments}"
    assert (replayed.messages, replayed.usage) == (result.messages, result.usage)
    assert result.finish_reason == "stop" or may_ask
    if not may_ask and not world.is_guarded:
        assert result.usage.requests == world.requests_for("task"), "a sub-agent was lost, or counted twice"
    for call, outcome in zip(result.tool_calls, result.tool_results, strict=False):
        if call.tool_name == "pay" and outcome.tool_call_id == call.tool_call_id and outcome.outcome != "unknown":
            assert world.payments[call.args["item"]] == (0 if outcome.is_error else 1)
    return sum(outcome.outcome == "unknown" for outcome in result.tool_results)


if __name__ == "__main__":
    logging.disable()
    first, last = map(int, sys.argv[1:])
    print(sum(simulate_recovery(seed) for seed in range(first, last)), "calls of unknown outcome, and no tool twice")
