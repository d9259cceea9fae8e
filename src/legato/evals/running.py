"""Running an agent on every case."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TypedDict, Unpack

from msgspec.structs import replace

from legato._checks import as_list, check_number, check_type, parse_keys
from legato._json import jsonable
from legato._tasks import for_each, in_thread, maybe_await, run_sync
from legato.agent import Agent
from legato.agent.agent import runner_of
from legato.agent.runner import Runner
from legato.agent.scoring import RunScorer, Scorers, parse_scorers
from legato.errors import ConfigError
from legato.evals.cases import Case, Cases, case_keys, parse_cases
from legato.evals.results import CaseResult, Evaluation, Trial
from legato.evals.trial import run_trial
from legato.loop.config.merge import merge
from legato.messages import File, parse_messages
from legato.models.resolve import ModelLike
from legato.scorers import checks


class EvaluateOptions(TypedDict, total=False):
    """The keywords of `evaluate`."""

    scorers: Scorers | RunScorer | None
    """By default the agent's scorers, or else a check that the answer includes `expected`. A dict names them."""
    model: ModelLike | None
    """Replaces the agent's model."""
    instructions: str | None
    """Replaces the agent's instructions."""
    repeat: int
    """How often each case is run. Default 1."""
    concurrency: int
    """Runs at once. Default 4."""
    on_trial: Callable[[Trial], object] | None
    """Gets each run's outcome as soon as the run is scored."""


async def evaluate(agent: Agent, cases: Cases, **options: Unpack[EvaluateOptions]) -> Evaluation:
    """Run the agent on each case, and score the answers.

    `cases` is a file, or a list of `Case`s, dicts or texts. A case that fails scores 0, and the others go on. Only a
    `ConfigError`, such as a missing key, stops the evaluation.
    """
    check_type("agent", agent, Agent, "an Agent")
    given = parse_keys("evaluate()", options, EvaluateOptions.__annotations__)
    repeat = given.get("repeat", 1)
    concurrency = given.get("concurrency", 4)
    check_number("repeat", repeat, 1, whole=True)
    check_number("concurrency", concurrency, 1, whole=True)
    parsed_cases = await in_thread(parse_cases, cases)
    keys = case_keys(parsed_cases)
    scorers = choose_scorers(agent, given.get("scorers"), parsed_cases)
    runner = _runner_for(agent, model=given.get("model"), instructions=given.get("instructions"))
    trials: list[list[Trial]] = [[] for _ in parsed_cases]

    async def run_case(index: int) -> None:
        trial = await run_trial(runner, parsed_cases[index], scorers)
        trials[index].append(trial)
        if "on_trial" in given:
            await maybe_await(given["on_trial"](trial))

    started_at = datetime.now(UTC)
    started = time.perf_counter()
    indexes = list(range(len(parsed_cases))) * repeat
    await for_each(indexes, run_case, min(concurrency, len(indexes)))
    return Evaluation(
        agent=agent.name,
        started_at=started_at,
        seconds=time.perf_counter() - started,
        scorers=list(scorers),
        cases=list(map(_case_result, parsed_cases, keys, trials)),
    )


def evaluate_sync(agent: Agent, cases: Cases, **options: Unpack[EvaluateOptions]) -> Evaluation:
    """`evaluate` for sync code, such as an ordinary test."""
    return run_sync(evaluate(agent, cases, **options))


def choose_scorers(agent: Agent, given: Scorers | RunScorer | None, cases: Sequence[Case]) -> dict[str, RunScorer]:
    """The scorers by name: the given ones, or else the agent's, or else a check for the expected answer."""
    if given and isinstance(given, Mapping) and "scorer" not in given:
        return {str(name): entry.scorer for name, entry in zip(given, parse_scorers(given), strict=True)}
    entries = parse_scorers(as_list(given or [])) or runner_of(agent).scorers
    if entries:
        return _name_scorers([entry.scorer for entry in entries])
    for case in cases:
        if case.expected is None:
            raise ConfigError(
                f"The case at {case.place}: it has no 'expected', and no scorer is named. Pass --scorer, or scorers=."
            )
    return _name_scorers([checks.includes()])


def _name_scorers(scorers: Sequence[RunScorer]) -> dict[str, RunScorer]:
    named: dict[str, RunScorer] = {}
    for position, scorer in enumerate(scorers, 1):
        name = str(getattr(scorer, "id", type(scorer).__name__))
        if name in named:
            name = f"{name} ({position})"
        named[name] = scorer
    return named


def _runner_for(agent: Agent, *, model: ModelLike | None, instructions: str | None) -> Runner:
    """The agent's runner with these replacements, and without the agent's scorers, which the evaluation runs itself."""
    runner = runner_of(agent)
    plan = merge(runner.plan, {"model": model, "instructions": instructions})
    return replace(runner, plan=plan, scorers=())


def _case_result(case: Case, key: str, trials: list[Trial]) -> CaseResult:
    return CaseResult(
        key=key,
        place=case.place or "",
        id=None if case.id is None else str(case.id),
        input=_input_text(case),
        expected=jsonable(case.expected),
        metadata=jsonable(case.metadata),
        trials=trials,
    )


def _input_text(case: Case) -> str:
    """The input for reports: each message's text, and the names of its files."""
    lines = []
    for message in parse_messages(case.input):
        names = [f"[{part.filename}]" for part in message.parts if isinstance(part, File) and part.filename]
        lines.append(" ".join(filter(None, [message.text, *names])))
    return "\n".join(lines)
