"""Running one case once, and scoring the run."""

from __future__ import annotations

import inspect
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from legato._tasks import maybe_await
from legato.agent.runner import Runner
from legato.agent.scoring import RunScorer
from legato.context import RequestContext
from legato.errors import ConfigError, LegatoError, MessageError
from legato.evals.cases import Case
from legato.evals.results import Spending, Trial
from legato.loop.config.request import NewRun
from legato.loop.contracts.result import SUCCESSFUL_ENDINGS, Result
from legato.messages import parse_messages
from legato.models.prices import Charge, total_cost
from legato.scorers.scorer import parse_score


@dataclass
class _Grades:
    """What the scorers have said of one run so far."""

    scores: dict[str, float]
    reasons: dict[str, str] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    judge_charges: list[Charge] = field(default_factory=list)


async def run_trial(runner: Runner, case: Case, scorers: Mapping[str, RunScorer]) -> Trial:
    """Run the case and score it. A run that gives no whole answer is not shown to the scorers, and scores 0."""
    messages = parse_messages(case.input)
    plan = runner.plan_call("evaluate", {"request_context": _own_context(case.request_context)})
    execution = runner.prepare(NewRun(replace(plan, resource=case.resource), messages))
    grades = _Grades(scores=dict.fromkeys(scorers, 0.0))
    started = time.perf_counter()
    try:
        result = await execution.run()
    except Exception as error:
        if isinstance(error, ConfigError) and not isinstance(error, MessageError):
            raise  # Such as a missing key, which would fail every case alike.
        result = execution.result_so_far("error")
        grades.errors.append(_describe_error(error))
    else:
        if result.finish_reason not in SUCCESSFUL_ENDINGS:
            grades.errors.append(_describe_ending(result))
    seconds = time.perf_counter() - started

    if not grades.errors:
        arguments = {
            "input": messages,
            "output": result,
            "ground_truth": case.expected,
            "request_context": execution.request_context,
        }
        for name, scorer in scorers.items():
            await _grade(grades, name, scorer, arguments)
    return Trial(
        scores=grades.scores,
        reasons=grades.reasons,
        errors=grades.errors,
        answer=result.text,
        finish_reason=result.finish_reason,
        model=result.steps[-1].model if result.steps else None,
        warnings=result.warnings,
        run_id=result.run_id,
        seconds=seconds,
        spending=_spending(result.charges),
        judge_spending=_spending(grades.judge_charges),
    )


def _own_context(given: object) -> object:
    """A copy of a dict, so that what one run's tools write there does not reach the case's other runs."""
    if type(given) is dict or type(given) is RequestContext:
        return RequestContext(given)
    return given


async def _grade(grades: _Grades, name: str, scorer: RunScorer, arguments: Mapping[str, Any]) -> None:
    try:
        verdict = await maybe_await(scorer.run(**_accepted_arguments(scorer, arguments)))
        grades.judge_charges += getattr(verdict, "charges", ())
        grades.scores[name] = parse_score(verdict)
    except Exception as error:
        grades.judge_charges += getattr(error, "charges", ())
        grades.errors.append(_describe_error(error))
        return
    reason = verdict.get("reason") if isinstance(verdict, Mapping) else getattr(verdict, "reason", None)
    if reason:
        grades.reasons[name] = str(reason)


def _accepted_arguments(scorer: RunScorer, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """A scorer may be any object with a `run` method, which need not take a ground truth or a request context."""
    parameters = inspect.signature(scorer.run).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return arguments
    return {name: value for name, value in arguments.items() if name in parameters}


def _spending(charges: Sequence[Charge]) -> Spending:
    return Spending(
        input_tokens=sum(charge.usage.input_tokens for charge in charges),
        output_tokens=sum(charge.usage.output_tokens for charge in charges),
        cost=total_cost(charges),
    )


def _describe_error(error: Exception) -> str:
    return str(error) if isinstance(error, LegatoError) else f"{type(error).__name__}: {error}"


def _describe_ending(result: Result[Any]) -> str:
    ending = f"The run ended with {result.finish_reason}."
    if result.tripwire:
        return f"{ending} {result.tripwire.reason}"
    if result.pending_tool_calls:
        names = ", ".join(call.tool_name for call in result.pending_tool_calls)
        return f"{ending} It waits for an answer to {names}."
    return ending
