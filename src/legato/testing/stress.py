"""Trying an agent against faults, offline."""

from __future__ import annotations

import asyncio
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, Unpack

from msgspec.structs import replace

from legato._checks import check_number
from legato.agent import Agent, runner_of
from legato.agent.runner import Runner
from legato.errors import ConfigError, LegatoError, ToolError
from legato.loop.config.options import Options
from legato.loop.config.request import NewRun
from legato.loop.contracts.operations import CallOutcome, Operation
from legato.loop.contracts.result import Result
from legato.loop.contracts.runtime import Runtime, RunView
from legato.loop.execution import Execution
from legato.loop.stream import Stream
from legato.messages import MessagesLike, parse_messages
from legato.models import Model
from legato.testing.faults import FAULTS, Faulty, inject_faults
from legato.testing.improviser import Improviser

T = TypeVar("T")


class Finding(NamedTuple):
    """Something that broke: the first seed that shows it, and the faults of that run."""

    problem: str
    seed: int
    faults: list[str]


@dataclass
class StressReport:
    """`findings` has what broke, each once. `endings` counts how runs ended: under faults, often with an error."""

    findings: list[Finding] = field(default_factory=list)
    endings: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        endings = ", ".join(f"{count} {ending}" for ending, count in self.endings.most_common())
        lines = [f"{self.endings.total()} runs: {endings}."]
        for finding in self.findings:
            faults = ", ".join(finding.faults) or "none"
            lines.append(f"{finding.problem} (seed {finding.seed}; faults: {faults})")
        if not self.findings:
            lines.append("Nothing broke.")
        return "\n".join(lines)


class _Offline(Runtime):
    """Every model is the faulty model, and a wait before a retry takes no time."""

    def __init__(self, model: Faulty) -> None:
        self.model = model
        self.problems: list[str] = []
        self.unfinished: list[Operation] = []
        """The operations under way. Those that a time limit cancels stay in the list."""

    def choose_models(self, models: Sequence[Model]) -> Sequence[Model]:
        return [self.model] * len(models)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(0)

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        self.unfinished.append(operation)
        try:
            outcome = await super().perform(run, operation, work)
        except Exception:
            self.unfinished.remove(operation)
            raise
        self.unfinished.remove(operation)
        if isinstance(outcome, CallOutcome) and outcome.result:
            error = outcome.result.error
            if error and not isinstance(error, ToolError):
                self.problems.append(f"The tool {operation.name!r} raised {type(error).__name__}: {error}")
        return outcome


async def stress(
    agent: Agent,
    messages: MessagesLike = "Hello.",
    *,
    runs: int = 50,
    seed: int = 0,
    faults: Sequence[str] = FAULTS,
    timeout: float = 10,
    **options: Unpack[Options],
) -> StressReport:
    """Run the agent on made-up replies with faults in them, and report what broke in its own code.

    That is a tool, a guard, a hook or a callback that raises, hangs past `timeout` seconds, or leaves a task behind.
    Its tools really run, with made-up arguments. No provider is called, and its memory and scorers are left out.
    Run number n has the seed `seed + n`, so `runs=1` with a finding's seed shows it again.
    """
    check_number("runs", runs, 1, whole=True)
    plan = replace(runner_of(agent).plan_call("stress", options), memory=None, thread=None)
    request = NewRun(plan, parse_messages(messages))
    report = StressReport()
    for run_seed in range(seed, seed + runs):
        runtime = _Offline(inject_faults(Improviser(random.Random(run_seed)), seed=run_seed, faults=faults))
        execution = Runner(plan).prepare(request, runtime=runtime)
        ending = await _try(execution, runtime, timeout, streamed=run_seed % 2 == 1)
        report.endings[ending] += 1
        for problem in runtime.problems:
            if all(finding.problem != problem for finding in report.findings):
                report.findings.append(Finding(problem, run_seed, runtime.model.injected))
    return report


async def _try(execution: Execution, runtime: _Offline, timeout: float, *, streamed: bool) -> str:
    """Make one run, and add what broke to `runtime.problems`. Gives how the run ended."""
    problems = runtime.problems
    tasks_before = asyncio.all_tasks()
    try:
        async with asyncio.timeout(timeout):
            result = await _run(execution, streamed=streamed)
    except Exception as error:
        ending = type(error).__name__
        if isinstance(error, TimeoutError) and runtime.unfinished:
            innermost = runtime.unfinished[-1]
            problems.append(f"The {innermost.kind} {innermost.name!r} did not end in {timeout:g} s.")
        elif isinstance(error, ConfigError) or not isinstance(error, LegatoError):
            problems.append(f"The run raised {ending}: {error}")
    else:
        ending = result.finish_reason
        if result.tripwire and " raised " in result.tripwire.reason:
            problems.append(f"{result.tripwire.processor_id}: {result.tripwire.reason}")
        problems += [
            text for text in result.warnings if text.startswith(("after_tool_call raised", "on_finish raised"))
        ]
    for task in asyncio.all_tasks() - tasks_before:
        problems.append(f"A task outlived its run: {getattr(task.get_coro(), '__qualname__', task)}")
    return ending


async def _run(execution: Execution, *, streamed: bool) -> Result[Any]:
    if not streamed:
        return await execution.run()
    async with Stream[Any](execution) as stream:
        return await stream.result()
