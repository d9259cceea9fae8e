"""What can be evaluated: an agent, a workflow or a function. Each plays a case to its end."""

from __future__ import annotations

import copy
import dataclasses
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, Protocol

from msgspec.structs import replace

from legato._json import jsonable, loads
from legato._tasks import call_off_loop
from legato.agent import Agent
from legato.agent.agent import runner_of
from legato.agent.scoring import RunScorer
from legato.context import RequestContext
from legato.errors import ConfigError, MessageError, OptionError
from legato.evals.cases import Case, messages_of
from legato.evals.results import Setup
from legato.loop.config.merge import merge
from legato.loop.config.plan import Plan
from legato.loop.config.request import NewRun, resumed_run
from legato.loop.contracts.memory import parse_memory_option
from legato.loop.contracts.pause import Answer, Approve, Decision, Deny
from legato.loop.contracts.result import Result
from legato.messages import Message
from legato.models.contract import name_of
from legato.models.resolve import ModelLike
from legato.workflows import Workflow, WorkflowResult

OnApproval = Literal["score", "approve", "deny"]

_MOST_PAUSES = 50
_NOBODY = "evaluation"  # the resource of a conversation whose case names none


class Answerer:
    """Stands in for the people whom one trial waits for."""

    def __init__(self, on_approval: OnApproval, answers: Sequence[Any]) -> None:
        self._on_approval = on_approval
        self._answers = deque(answers)
        self._pauses = 0

    def decide(self, waits: Mapping[str, Mapping[str, Any] | None], *, can_decline: bool) -> dict[str, Decision]:
        """The decisions for one pause, whose waits are given by id: a question's schema, or None for an approval.

        They are empty if the case ends at this pause. An agent's question can be declined, and a workflow's cannot.
        """
        decisions = {}
        for wait_id, schema in waits.items():
            decision = self._decide_one(schema, can_decline)
            if decision is None:
                return {}
            decisions[wait_id] = decision
        self._pauses += 1
        if self._pauses > _MOST_PAUSES:
            raise RuntimeError(f"The case was given up after {_MOST_PAUSES} pauses.")
        return decisions

    def _decide_one(self, schema: Mapping[str, Any] | None, can_decline: bool) -> Decision | None:
        if schema is not None and self._answers:
            return Answer(self._answers.popleft())
        if self._on_approval == "score":
            return None
        says_yes = self._on_approval == "approve"
        if schema and (fields := schema.get("properties")):  # a form such as {"approved": bool}
            boxes = {name: says_yes for name, field in fields.items() if field.get("type") == "boolean"}
            is_yes_or_no = bool(boxes) and boxes.keys() >= set(schema.get("required", ()))
            if is_yes_or_no or says_yes or not can_decline:
                return Answer(boxes)
        return Approve() if says_yes else Deny()


class Target(Protocol):
    """The thing that is evaluated."""

    name: str
    setup: Setup
    scorers: Sequence[RunScorer]
    """Its own scorers."""

    def input_of(self, case: Case) -> Any:
        """What the scorers are given as the input. Raises `MessageError` or `ConfigError` if the case does not fit."""

    def context_over(self, given: Any) -> Any:
        """The request context of one trial, which its runs and its scorers share."""
        return RequestContext() if given is None else given

    async def play(self, case: Case, request_context: Any, answerer: Answerer) -> Any:
        """Run the case, and give the output for the scorers."""


def target_for(given: object, *, model: ModelLike | None, instructions: str | None) -> Target:
    """A durable agent or workflow is evaluated as a plain one, so that an evaluation leaves no job behind."""
    given = getattr(given, "agent", None) or getattr(given, "flow", None) or given
    if isinstance(given, Agent):
        return _AgentTarget(given, model, instructions)
    if model is not None or instructions is not None:
        raise OptionError("model and instructions replace an agent's. For a workflow or a function, change its agents.")
    if isinstance(given, Workflow):
        return _WorkflowTarget(given)
    if callable(given):
        return _FunctionTarget(given)
    raise OptionError(f"evaluate() takes an Agent, a Workflow or a function, not {type(given).__name__}.")


class _AgentTarget(Target):
    def __init__(self, agent: Agent, model: ModelLike | None, instructions: str | None) -> None:
        runner = runner_of(agent)
        plan = merge(runner.plan, {"model": model, "instructions": instructions})
        self._runner = replace(runner, plan=plan, scorers=())  # The evaluation runs the agent's scorers itself.
        self.name = agent.name
        self.setup = _setup_of(plan)
        self.scorers: Sequence[RunScorer] = [entry.scorer for entry in runner.scorers]

    def input_of(self, case: Case) -> list[Message]:
        return [message for turn in messages_of(case) for message in turn]

    def context_over(self, given: Any) -> Any:
        return super().context_over(self._runner.plan_call("evaluate", {"request_context": given}).request_context)

    async def play(self, case: Case, request_context: Any, answerer: Answerer) -> Result[Any]:
        plan = replace(self._runner.plan_call("evaluate", {}), request_context=request_context)
        plan = replace(plan, thread=None, resource=case.resource or plan.resource, tenant=case.tenant or plan.tenant)
        if case.turns and plan.memory is not None:
            plan = replace(plan, thread=parse_memory_option({"thread": "case", "resource": plan.resource or _NOBODY}))
        history: list[Message] = []
        results: list[Result[Any]] = []
        for turn in messages_of(case):
            turn_results = await self._take_turn(plan, [*history, *turn], answerer)
            results += turn_results
            if results[-1].finish_reason not in ("stop", "stop-condition"):
                break
            if not plan.uses_thread:
                history += [*turn, *(message for result in turn_results for message in result.messages)]
        return _joined(results)

    async def _take_turn(self, plan: Plan, messages: list[Message], answerer: Answerer) -> list[Result[Any]]:
        results = [await self._runner.prepare(NewRun(plan, messages)).run()]
        while pending := results[-1].pending_tool_calls:
            if not all(call.needs_approval for call in pending):  # Nobody can stand in for a client's tool.
                break
            waits = {call.tool_call_id: call.answer_schema for call in pending}
            decisions = answerer.decide(waits, can_decline=True)
            if not decisions:
                break
            results.append(await self._runner.prepare(resumed_run(plan, decisions, None, results[-1].state)).run())
        return results


def _joined(results: Sequence[Result[Any]]) -> Result[Any]:
    """The last result, with the steps, messages and spending of all."""
    first, *later = results
    return dataclasses.replace(
        results[-1],
        steps=[step for result in results for step in result.steps],
        messages=[message for result in results for message in result.messages],
        usage=sum((result.usage for result in later), first.usage),
        warnings=list(dict.fromkeys(warning for result in results for warning in result.warnings)),
        charges=[charge for result in results for charge in result.charges],
    )


def _setup_of(plan: Plan) -> Setup:
    """What a function of the request context gives is not kept, since it may hold that context's secrets."""
    instructions, models = plan.instructions, plan.model
    return Setup(
        instructions=_describe(instructions) if callable(instructions) else "\n\n".join(m.text for m in instructions),
        models=[_describe(models)] if callable(models) else [name_of(model) for model in models],
        model_settings=jsonable(dict(plan.settings)),
    )


def _describe(function: Callable[..., object]) -> str:
    return f"(the function {_name_of(function)})"


def _name_of(function: Callable[..., object]) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


class _WorkflowTarget(Target):
    def __init__(self, flow: Workflow[Any, Any]) -> None:
        self._flow = flow
        self.name = flow.graph.id
        self.setup = Setup()
        self.scorers: Sequence[RunScorer] = ()

    def input_of(self, case: Case) -> Any:
        """A spreadsheet's cell holds an object or a list as JSON."""
        given = _single_input(case)
        try:
            self._flow.graph.input_type.validate(given)
        except ValueError as error:
            if isinstance(given, str):
                with suppress(ValueError):
                    self._flow.graph.input_type.validate(loads(given))
                    return loads(given)
            raise MessageError(f"the workflow does not take its input: {error}") from None
        return given

    async def play(self, case: Case, request_context: Any, answerer: Answerer) -> WorkflowResult[Any]:
        result = await self._flow.start(self.input_of(case), request_context=request_context)
        while result.status == "suspended":
            waits = {
                wait.id: (wait.answer_schema or {}) if wait.kind == "question" else None for wait in result.suspended
            }
            decisions = answerer.decide(waits, can_decline=False)
            if not decisions:
                break
            result = await self._flow.resume_many(decisions, snapshot=result.snapshot, request_context=request_context)
        return result


class _FunctionTarget(Target):
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self.name = _name_of(function)
        self.setup = Setup()
        self.scorers: Sequence[RunScorer] = ()

    def input_of(self, case: Case) -> Any:
        return _single_input(case)

    async def play(self, case: Case, request_context: Any, answerer: Answerer) -> Any:
        return await call_off_loop(self._function, copy.deepcopy(case.input))  # A repeat gets the same input.


def _single_input(case: Case) -> Any:
    if case.turns:
        raise ConfigError("it has turns, which only an agent can take.")
    return case.input
