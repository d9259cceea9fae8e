"""Running one case once, and scoring the run."""

from __future__ import annotations

import inspect
import time
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from legato._json import dumps
from legato._tasks import maybe_await
from legato.agent.scoring import RunScorer
from legato.context import RequestContext
from legato.errors import ConfigError, LegatoError, MessageError, ResumeError
from legato.evals.cases import Case
from legato.evals.replay import RecordedCall, Replay
from legato.evals.results import Spending, Trial
from legato.evals.stage import Stage
from legato.evals.targets import Answerer, OnApproval, Target
from legato.evals.wording import shorten
from legato.loop.contracts.result import SUCCESSFUL_ENDINGS, Result
from legato.models.prices import Charge, total_cost
from legato.scorers.scorer import answer_text, parse_score
from legato.workflows import WorkflowResult

_SCORED_ENDINGS = (*SUCCESSFUL_ENDINGS, "tool-calls", "success", "suspended")


@dataclass
class _Grades:
    """What the scorers have said of one run so far."""

    scores: dict[str, float]
    reasons: dict[str, str] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


async def run_trial(
    target: Target, case: Case, scorers: Mapping[str, RunScorer], *, on_approval: OnApproval, replays: bool
) -> Trial:
    """Run the case and score it. A run that neither answers nor waits is not shown to the scorers, and scores 0."""
    request_context = target.context_over(_own_context(case.request_context))
    replay = Replay(case.recorded_calls) if replays and case.recorded_calls is not None else None
    grades = _Grades(scores=dict.fromkeys(scorers, 0.0))
    started = time.perf_counter()
    async with aclosing(Stage(case.resource, case.tenant, replay)) as stage:
        try:
            with stage.entered():
                output = await target.play(case, request_context, Answerer(on_approval, case.answers))
        except Exception as error:
            _raise_if_every_case_would(error)
            output = error.result if isinstance(error, LegatoError) else None
            ending = "error"
            grades.errors.append(_describe_error(error))
        else:
            ending = _ending_of(output)
            if ending not in _SCORED_ENDINGS:
                grades.errors.append(_describe_ending(output, ending))
    seconds = time.perf_counter() - started

    async with aclosing(Stage(case.resource, case.tenant)) as judges:
        if not grades.errors:
            arguments = {
                "input": target.input_of(case),
                "output": output,
                "ground_truth": case.expected,
                "request_context": request_context,
                "trajectory": stage.trajectory,
            }
            with judges.entered():
                judge_charges = [await _grade(grades, name, scorer, arguments) for name, scorer in scorers.items()]
        else:
            judge_charges = []
    # A scorer may report requests that it made without an agent.
    by_id = {id(charge): charge for charges in (judges.charges, *judge_charges) for charge in charges}

    unrecorded = [RecordedCall(call.tool_name, call.args) for call in replay.unrecorded] if replay else []
    run = output if isinstance(output, Result | WorkflowResult) else None
    return Trial(
        scores=grades.scores,
        reasons=grades.reasons,
        errors=grades.errors,
        answer="" if output is None else answer_text(output),
        finish_reason=ending,
        model=output.steps[-1].model if isinstance(output, Result) and output.steps else stage.model,
        warnings=[*(run.warnings if run else ()), *map(_describe_unrecorded, unrecorded)],
        unrecorded_calls=unrecorded,
        run_id=run.run_id if run else None,
        seconds=seconds,
        spending=_spending(stage.charges),
        judge_spending=_spending(list(by_id.values())),
    )


def _own_context(given: object) -> object:
    """A copy of a dict, so that what one run's tools write there does not reach the case's other runs."""
    if type(given) is dict or type(given) is RequestContext:
        return RequestContext(given)
    return given


def _raise_if_every_case_would(error: Exception) -> None:
    """Such as a missing key."""
    if isinstance(error, ConfigError) and not isinstance(error, MessageError | ResumeError):
        raise error


async def _grade(grades: _Grades, name: str, scorer: RunScorer, arguments: Mapping[str, Any]) -> Sequence[Charge]:
    """Note a scorer's verdict, and give the requests that it reports."""
    verdict = None
    try:
        verdict = await maybe_await(scorer.run(**_accepted_arguments(scorer, arguments)))
        grades.scores[name] = parse_score(verdict)
    except Exception as error:
        grades.errors.append(_describe_error(error))
        return getattr(verdict or error, "charges", ())
    reason = verdict.get("reason") if isinstance(verdict, Mapping) else getattr(verdict, "reason", None)
    if reason:
        grades.reasons[name] = str(reason)
    return getattr(verdict, "charges", ())


def _accepted_arguments(scorer: RunScorer, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """A scorer may be any object with a `run` method, which need take no more than the input and the output."""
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


def _ending_of(output: object) -> str:
    if isinstance(output, WorkflowResult):
        return output.status
    return output.finish_reason if isinstance(output, Result) else "stop"


def _describe_error(error: Exception) -> str:
    return str(error) if isinstance(error, LegatoError) else f"{type(error).__name__}: {error}"


def _describe_ending(output: Result[Any] | WorkflowResult[Any], ending: str) -> str:
    sentence = f"The run ended with {ending}."
    if output.tripwire:
        return f"{sentence} {output.tripwire.reason}"
    if isinstance(output, WorkflowResult) and output.error:
        return f"{sentence} {output.error}"
    return sentence


def _describe_unrecorded(call: RecordedCall) -> str:
    return f"The call {call.name}({shorten(dumps(call.args), 200)}) was not run, because the case has no result for it."
