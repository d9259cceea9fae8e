"""Trying an agent against faults, offline."""

from __future__ import annotations

import asyncio
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, Unpack

from legato._checks import check_number
from legato.agent import Agent
from legato.errors import ConfigError, LegatoError, ToolError
from legato.messages import MessagesLike, parse_messages
from legato.run.config.options import Options
from legato.run.contracts.result import Result
from legato.run.contracts.runtime import Operation, Runtime
from legato.run.loop import execute
from legato.run.state import Run
from legato.run.stream import Stream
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
        lines = [
            f"{each.problem} (seed {each.seed}; faults: {', '.join(each.faults) or 'none'})" for each in self.findings
        ]
        return "\n".join([f"{self.endings.total()} runs: {endings}.", *(lines or ["Nothing broke."])])


class _Offline(Runtime):
    """Every model is the faulty one, and a wait before a retry takes no time."""

    def __init__(self, model: Faulty, problems: list[str]) -> None:
        self._model, self._problems = model, problems
        self.unfinished: list[str] = []

    def choose_models(self, models: Sequence[Any]) -> Sequence[Any]:
        return [self._model] * len(models)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(0)

    async def perform(self, run: Run, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        self.unfinished.append(label := f"{operation.kind} {operation.name!r}")
        try:
            outcome: Any = await work()
        except Exception:
            self.unfinished.remove(label)
            raise
        self.unfinished.remove(label)
        error = operation.kind == "tool" and outcome.result and outcome.result.error
        if error and not isinstance(error, ToolError):
            self._problems.append(f"The tool {operation.name!r} raised {type(error).__name__}: {error}")
        return outcome  # type: ignore[no-any-return]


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
    merged = {
        name: value for name, value in agent._merged("stress", options).items() if name not in ("memory", "store")
    }
    report, given = StressReport(), parse_messages(messages)
    for own_seed in range(seed, seed + runs):
        problems: list[str] = []
        model = inject_faults(Improviser(random.Random(own_seed)), seed=own_seed, faults=faults)
        runtime, tasks = _Offline(model, problems), asyncio.all_tasks()
        try:
            async with asyncio.timeout(timeout):
                result = await _run(agent._new_run(given, merged, runtime=runtime), streamed=own_seed % 2 == 1)
            ending: str = result.finish_reason
            if result.tripwire and " raised " in result.tripwire.reason:
                problems.append(f"{result.tripwire.processor_id}: {result.tripwire.reason}")
            problems += [warning for warning in result.warnings if warning.startswith("after_tool_call raised")]
        except Exception as error:
            ending = type(error).__name__
            if isinstance(error, TimeoutError) and runtime.unfinished:
                problems.append(f"The {runtime.unfinished[-1]} did not end in {timeout:g} s.")
            elif isinstance(error, ConfigError) or not isinstance(error, LegatoError):
                problems.append(f"The run raised {ending}: {error}")
        left = asyncio.all_tasks() - tasks
        problems += [f"A task outlived its run: {getattr(task.get_coro(), '__qualname__', task)}" for task in left]
        report.endings[ending] += 1
        known = {finding.problem for finding in report.findings}
        report.findings += [
            Finding(each, own_seed, model.injected) for each in dict.fromkeys(problems) if each not in known
        ]
    return report


async def _run(run: Run, *, streamed: bool) -> Result[Any]:
    if not streamed:
        return await execute(run)
    async with Stream(run, execute) as stream:
        return await stream.result()
