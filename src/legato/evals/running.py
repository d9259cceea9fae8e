"""Running an agent, a workflow or a function on every case."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypedDict, Unpack, get_args

from legato._checks import as_list, check_function, check_number, check_type, parse_choice, parse_keys
from legato._json import dumps, jsonable
from legato._tasks import call_off_loop, for_each, in_thread, maybe_await, run_sync
from legato.agent.scoring import RunScorer, Scorers, parse_scorers
from legato.errors import ConfigError, MessageError
from legato.evals.cases import Case, Cases, case_keys, is_conversation, messages_of, parse_cases
from legato.evals.results import CaseResult, Evaluation, Trial
from legato.evals.targets import OnApproval, Target, target_for
from legato.evals.trial import run_trial
from legato.messages import File
from legato.models.resolve import ModelLike
from legato.scorers import Score, checks

_NOTHING_EXPECTED = "The case has no expected answer, so its score shows only that the run did not fail."


class EvaluateOptions(TypedDict, total=False):
    """The keywords of `evaluate`."""

    scorers: Scorers | RunScorer | None
    """By default the agent's scorers, or else a check that the answer includes `expected`. A dict names them."""
    model: ModelLike | None
    """Replaces the agent's model."""
    instructions: str | None
    """Replaces the agent's instructions."""
    on_approval: OnApproval
    """`"score"`, the default, ends a case where it waits. `"approve"` and `"deny"` answer, and go on."""
    replay: bool
    """False lets the tools really run, also for a case with `recorded_calls`. Default True."""
    request_context: Callable[[Case], Any] | None
    """Gives the request context of a case that has none, such as an exported one."""
    repeat: int
    """How often each case is run. Default 1."""
    concurrency: int
    """Runs at once. Default 4."""
    on_trial: Callable[[Trial], object] | None
    """Gets each run's outcome as soon as the run is scored."""


async def evaluate(agent: object, cases: Cases, **options: Unpack[EvaluateOptions]) -> Evaluation:
    """Run an agent, a workflow or a function on each case, and score the answers.

    `cases` is a file, or a list of `Case`s, dicts or texts. A case that fails scores 0, and the others go on. Only a
    `ConfigError`, such as a missing key, stops the evaluation. The runs touch no customer's memory or budget.
    """
    given = parse_keys("evaluate()", options, EvaluateOptions.__annotations__)
    target = target_for(agent, model=given.get("model"), instructions=given.get("instructions"))
    on_approval: Any = parse_choice("on_approval", given.get("on_approval", "score"), get_args(OnApproval))
    replays = given.get("replay", True)
    context_for = given.get("request_context")
    repeat = given.get("repeat", 1)
    concurrency = given.get("concurrency", 4)
    check_type("replay", replays, bool, "True or False")
    check_number("repeat", repeat, 1, whole=True)
    check_number("concurrency", concurrency, 1, whole=True)
    if context_for is not None:
        check_function("request_context", context_for)
    parsed_cases = await in_thread(parse_cases, cases)
    _check_fit(target, parsed_cases)
    keys = case_keys(parsed_cases)
    scorers = choose_scorers(target, given.get("scorers"), parsed_cases)
    trials: list[list[Trial]] = [[] for _ in parsed_cases]

    async def run_case(index: int) -> None:
        case = parsed_cases[index]
        if context_for and case.request_context is None:
            case = replace(case, request_context=await call_off_loop(context_for, case))
        trial = await run_trial(target, case, scorers, on_approval=on_approval, replays=replays)
        if _NOTHING_EXPECTED in trial.reasons.values():
            trial.warnings.append(_NOTHING_EXPECTED)
        trials[index].append(trial)
        if "on_trial" in given:
            await maybe_await(given["on_trial"](trial))

    started_at = datetime.now(UTC)
    started = time.perf_counter()
    indexes = list(range(len(parsed_cases))) * repeat
    await for_each(indexes, run_case, min(concurrency, len(indexes)))
    return Evaluation(
        agent=target.name,
        setup=target.setup,
        started_at=started_at,
        seconds=time.perf_counter() - started,
        scorers=list(scorers),
        cases=list(map(_case_result, parsed_cases, keys, trials)),
    )


def evaluate_sync(agent: object, cases: Cases, **options: Unpack[EvaluateOptions]) -> Evaluation:
    """`evaluate` for sync code, such as an ordinary test."""
    return run_sync(evaluate(agent, cases, **options))


def _check_fit(target: Target, cases: Sequence[Case]) -> None:
    """Refuse a bad input before any case has cost money."""
    for case in cases:
        try:
            target.input_of(case)
        except (MessageError, ConfigError) as error:
            raise ConfigError(f"{str(case.place).capitalize()}: {error}") from None


class _DefaultCheck:
    """`checks.includes()`. A logged run may have no answer to expect, and then it is enough not to fail."""

    id = "includes"

    async def run(self, *, input: Any, output: Any, ground_truth: Any = None, request_context: Any = None) -> Score:
        if ground_truth is None:
            return Score(self.id, 1.0, _NOTHING_EXPECTED)
        return await checks.includes().run(input=input, output=output, ground_truth=ground_truth)


def choose_scorers(target: Target, given: Scorers | RunScorer | None, cases: Sequence[Case]) -> dict[str, RunScorer]:
    """The scorers by name: the given ones, or else the agent's, or else a check for the expected answer."""
    if given and isinstance(given, Mapping) and "scorer" not in given:
        return {str(name): entry.scorer for name, entry in zip(given, parse_scorers(given), strict=True)}
    if scorers := [entry.scorer for entry in parse_scorers(as_list(given or []))] or target.scorers:
        return _name_scorers(scorers)
    for case in cases:
        if case.expected is None and case.recorded_calls is None:
            raise ConfigError(
                f"The case at {case.place}: it has no 'expected', and no scorer is named. Pass --scorer, or scorers=."
            )
    return _name_scorers([_DefaultCheck()])


def _name_scorers(scorers: Sequence[RunScorer]) -> dict[str, RunScorer]:
    named: dict[str, RunScorer] = {}
    for position, scorer in enumerate(scorers, 1):
        name = str(getattr(scorer, "id", type(scorer).__name__))
        if name in named:
            name = f"{name} ({position})"
        named[name] = scorer
    return named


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
    if not is_conversation(case):
        return dumps(jsonable(case.input))
    lines = []
    for message in (message for turn in messages_of(case) for message in turn):
        names = [f"[{part.filename}]" for part in message.parts if isinstance(part, File) and part.filename]
        lines.append(" ".join(filter(None, [message.text, *names])))
    return "\n".join(lines)
