"""One seed's agent, faults and runs."""

import asyncio
import contextvars
import itertools
import logging
import random
import sys
import traceback
from dataclasses import dataclass, field
from functools import partial

from legato import AbortSignal, Agent, Approve, Deny, Memory
from legato.agent import legacy, runner_of
from legato.errors import StoreError
from legato.loop.contracts.runtime import Runtime, using
from legato.processors import RegexFilterProcessor, TokenCostControl
from legato.runlog import RunLog
from legato.storage import TransientError
from legato.testing import ScriptedModel
from tests.simulation import awkward
from tests.simulation.actors import MARKER, AtTheEnd, Watched, make_guards, make_tools, playing
from tests.simulation.clock import Stuck, VirtualLoop

HERE = {"thread": "t", "resource": "owner"}
SCHEMA = {"type": "object", "properties": {"said": {"type": "string"}}, "required": ["said"]}
sys.addaudithook(lambda event, _: event.startswith("socket.") and getattr(playing, "sockets", []).append(event))


@dataclass(repr=False)
class Observed:
    """One run, seen from outside. It is also the run's request context."""

    tag: str
    method: str
    exchanges: list = field(default_factory=list)
    finished_calls: list = field(default_factory=list)
    events: list = field(default_factory=list)
    callbacks: list = field(default_factory=list)
    finishes: list = field(default_factory=list)
    task: object = None
    open: int = 0  # model calls and tools under way
    open_at_the_end: int = 0
    stopped: bool = False
    result: object = None
    error: object = None

    @property
    def ending(self):
        return type(self.error).__name__ if self.error else self.result.finish_reason if self.result else "left"


# An agent that has no function of the request context names this model, and gets those of the run that is played.
STAND_IN = ScriptedModel([])
played_run = contextvars.ContextVar("played_run")


class Seeded(Runtime):
    def __init__(self, rng):
        self.rng = rng

    def choose_models(self, models):
        return played_run.get().models if models[0] is STAND_IN else models

    def new_id(self):
        return f"{self.rng.getrandbits(96):024x}"

    def jitter(self):
        return self.rng.random()


class World(logging.Handler):
    def __init__(self, seed):
        super().__init__()
        self.rng = rng = random.Random(seed)
        self.numbers, self.started, self.runs, self.logs, self.models = itertools.count(1), [], [], [], []
        self.sockets, self.loop_errors, self.store_failures, self.stuck = [], [], 0, None
        self.forbidden, self.refusals, self.notes, self.own_tasks = set(), [], {}, set()
        self.outage, self.outages_met = (0, 0), 0
        self.setup = {
            "guard": rng.choice(["none", "none", "redact", "block", "by step", "crashing", "at the end", "moderation"]),
            "memory": rng.random() < 0.7,
            "store failure rate": rng.choice([0, 0, 0, 0.15]),
            "fault rate": rng.choice([0, 0.2, 0.5]),
            "models": rng.randint(1, 2),
            "second run": rng.random() < 0.3,
            "child": rng.random() < 0.25,
            "team": rng.random() < 0.3,
            "steering": rng.random() < 0.3,
            "run log": rng.random() < 0.2,
            "outage": rng.random() < 0.3,
            "strategy": rng.choice([None, None, None, "strict", "warn", "fallback"]),
            "max_retries": rng.randint(0, 2),
            "max_steps": rng.randint(1, 4),
            "plain input": rng.random() < 0.25,  # Memory then reads the history together with the thread's owner.
            "max_tokens": rng.choice([None, None, None, 15, 30, 60]),
        }
        self.input_marker = "plainly" if self.setup["plain input"] else MARKER

    def emit(self, record):
        self.logs.append(self.format(record))

    def faults(self):
        of_models = [fault for model in self.models for fault in model.faulty.injected]
        return of_models + ["store"] * self.store_failures + ["outage"] * self.outages_met

    def play(self):
        log, loop = logging.getLogger("legato"), VirtualLoop(self.rng)
        loop.set_exception_handler(lambda _, context: self.loop_errors.append(context["message"]))
        log.addHandler(self)
        playing.world = self
        log.propagate, playing.sockets = False, self.sockets
        try:
            with using(Seeded(self.rng)):
                loop.run_until_complete(self._story())
        except Stuck as stuck:
            self.stuck = stuck
        finally:
            log.removeHandler(self)
            log.propagate, playing.sockets = True, []
            loop.close()
        self.records = asyncio.run(self._read_log()) if self.setup["run log"] else []

    async def _read_log(self):
        """The log writes from a thread of its own, so it is read in real time."""
        log = self.agent.run_log
        await log.flush()
        records = [await log.run(listed.key) for listed in await log.runs()]
        await log.aclose()
        return records

    def _agent(self):
        rng, setup = self.rng, self.setup
        tools = rng.sample(everything := make_tools(), rng.randint(0, 5)) + everything[:1]
        if setup["child"]:
            child = Agent(name="child", model=lambda run: run.childs, tools=[everything[0], everything[2]])
            tools.append(child.as_tool(max_steps=2, history=rng.random() < 0.3))
        self.options = {name: setup[name] for name in ("max_retries", "max_steps")}
        self.options |= {"save_per_step": rng.random() < 0.5, "tool_concurrency": rng.choice([1, 10])}
        self.options |= {"answer_at_limit": rng.random() < 0.2, "memory": HERE if setup["memory"] else None}
        if strategy := setup["strategy"]:
            fallback = {"fallback_value": {"said": "fallback"}} if strategy == "fallback" else {}
            self.options["structured_output"] = {
                "schema": SCHEMA,
                "error_strategy": strategy,
                "repair_attempts": rng.randint(0, 1),
                **fallback,
            }
        specialist = Agent(
            name="specialist",
            model=lambda run: run.models,
            tools=rng.sample(everything, 3),
            handoffs=lambda _: [self.agent],
            output_processors=rng.choice([[], [AtTheEnd()], [RegexFilterProcessor([MARKER])]]),
        )
        caps = [TokenCostControl(max_tokens=setup["max_tokens"])] if setup["max_tokens"] else []
        return Agent(
            model=STAND_IN if setup["plain input"] else lambda run: run.models,
            tools=tools,
            run_log=RunLog("sqlite://") if setup["run log"] else None,
            handoffs=[specialist] if setup["team"] else None,
            memory=Memory("sqlite://", last_messages=rng.choice([2, 3, 50])) if setup["memory"] else None,
            input_processors=caps if setup["plain input"] else [RegexFilterProcessor([MARKER]), *caps],
            output_processors=make_guards(setup["guard"], rng),
        )

    def _steering(self, run):
        def prepare(step):
            active = self.rng.sample(["plain", "approved", "blocking", "client", "transfer_to_specialist"], 3)
            own = {"active_tools": active} if self.setup["team"] else {"tools": self.rng.sample(make_tools(), 3)}
            return self.rng.choice([None, own, {"instructions": f"Step {step.number}."}, {"tool_choice": "none"}])

        return {
            "prepare_step": prepare,
            "stop_when": lambda _: self.rng.random() < 0.2,
            "on_finish": run.finishes.append,
        }

    async def _story(self):
        self.own_tasks.add(asyncio.current_task())
        self.agent = agent = self._agent()
        if agent.memory:
            await agent.memory.create_thread("t", resource="owner")
            if earlier := awkward.earlier_turns(self.rng):
                await agent.memory.append("t", earlier, resource="owner")
            if self.setup["outage"]:  # It is shorter than the time that even a stopped run waits for its store.
                start = asyncio.get_running_loop().time() + self.rng.random() * 3
                self.outage = start, start + self.rng.random()
            database = agent.memory._store.database
            database.transact = partial(self._unreliably, database.transact)
        asking = [
            self._run(self.rng.choice(["generate", "generate_legacy", "stream"]))
            for _ in range(1 + self.setup["second run"])
        ]
        latest = (await asyncio.gather(*asking))[0]
        for _ in range(self.rng.randint(0, 3)):
            if latest.result and latest.result.pending_tool_calls:
                latest = await self._answer(latest.result)
        self.tasks_left = len(asyncio.all_tasks()) - 1
        await asyncio.sleep(60)
        if agent.memory:
            del database.transact
            await self._afterwards()

    def _unreliably(self, transact, *arguments):
        if self.outage[0] <= asyncio.get_running_loop().time() < self.outage[1]:
            self.outages_met += 1
            raise TransientError("an injected outage")
        if self.rng.random() < self.setup["store failure rate"]:
            self.store_failures += 1
            raise StoreError("an injected failure")
        return transact(*arguments)

    async def _answer(self, paused):
        """With memory, the same answer may come twice at once."""
        rng, decisions, results = self.rng, {}, []
        for call in rng.sample(paused.pending_tool_calls, rng.randint(1, len(paused.pending_tool_calls))):
            if call.needs_approval:
                decisions[call.tool_call_id] = rng.choice([Approve(), Approve(), Deny(), self._edited(call)])
            else:
                results.append({"role": "tool", "tool_call_id": call.tool_call_id, "content": self.input_marker})
        times = 1 if paused.state else rng.randint(1, 2)
        answer = {"decisions": decisions, "messages": results, "state": paused.state}
        runs = await asyncio.gather(
            *(self._run(rng.choice(["resume", "resume_stream"]), **answer) for _ in range(times))
        )
        return next((run for run in runs if run.result), runs[0])

    def _edited(self, call):
        """An approval with other arguments. They have the same number, since they are the same call."""
        return Approve(args=call.args | {"note": "edited"})

    def _shut_down(self):
        """Cancel every task, as the end of asyncio.run does."""
        for run in self.runs:
            run.stopped = run.stopped or not run.task.done()
        tasks = asyncio.all_tasks() - self.own_tasks
        for task in sorted(tasks, key=lambda task: int(task.get_name().rpartition("-")[2])):
            task.cancel()

    async def _run(self, method, **arguments):
        self.own_tasks.add(asyncio.current_task())
        rng, rate = self.rng, self.setup["fault rate"]
        self.runs.append(run := Observed(f"run{len(self.runs)}", method))
        run.judge, run.childs, *run.models = (
            Watched(self, run, name, rate) for name in ["judge", "child", "first", "second"][: 2 + self.setup["models"]]
        )
        self.models += [run.judge, run.childs, *run.models]
        signal, how = AbortSignal(), rng.choice([None] * 5 + ["abort", "cancel", "leave", "shut down"])
        arguments = (
            arguments or {"messages": [awkward.question(rng, f"{run.tag} asks {self.input_marker}")]}
        ) | self.options
        if self.setup["steering"] and method != "generate_legacy":
            arguments |= self._steering(run)
        arguments |= {
            "request_context": run,
            "run_id": run.tag,
            "abort_signal": signal,
            "on_step_finish": run.callbacks.append,
        }
        run.task = task = asyncio.create_task(
            self._call(run, arguments, rng.randint(1, 12) if how == "leave" else None)
        )

        def stop():
            run.stopped = run.stopped or not task.done()
            (signal.abort if how == "abort" else task.cancel)()

        for _ in range(rng.randint(1, 2) if how in ("abort", "cancel") else 0):
            asyncio.get_running_loop().after_turns(rng.randint(1, rng.choice([15, 80])), stop)
        if how == "shut down":
            asyncio.get_running_loop().after_turns(rng.randint(1, 80), lambda: task.done() or self._shut_down())
        await asyncio.wait([task])
        if task.cancelled() and not run.error:
            run.error = asyncio.CancelledError()
        return run

    async def _call(self, run, arguments, leave_after):
        played_run.set(run)
        try:
            called = getattr(self.agent, run.method)
            if run.method == "generate_legacy":  # past the DeprecationWarning
                run.result = await legacy.generate(runner_of(self.agent), arguments.pop("messages"), arguments)
            elif "stream" not in run.method:
                run.result = await called(**arguments)
            else:
                async with called(**arguments) as stream:
                    async for event in stream:
                        run.events.append(event)
                        if len(run.events) == leave_after:
                            run.stopped = True
                            return
                    run.result = await stream.result()
        except Exception as error:
            run.error, run.traceback = error, "".join(traceback.format_exception(error))
        finally:
            run.open_at_the_end = run.open

    async def _afterwards(self):
        """Someone else tries the thread, and then its owner goes on with it."""
        self.intruder, self.follower = ScriptedModel(["let in"]), ScriptedModel(["still here"])
        memory = self.agent.memory
        attempts = [
            Agent(model=self.intruder, memory=memory).generate("hi", memory=HERE | {"resource": "intruder"}),
            memory.messages("t", resource="intruder"),
            Agent(model=self.follower, memory=memory).generate(
                "last", memory=HERE | {"options": {"last_messages": 99}}
            ),
        ]
        *self.intrusions, self.continued = await asyncio.gather(*attempts, return_exceptions=True)
        self.stored = await memory.messages("t", resource="owner")
        await memory.aclose()
