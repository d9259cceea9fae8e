"""The user's say between steps: `prepare_step`, `stop_when`, `on_step_finish` and `on_finish`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from legato._checks import parse_keys
from legato._tasks import maybe_await
from legato.loop.config.merge import merge
from legato.loop.config.plan import AUTO, ToolChoice
from legato.loop.config.values import parse_instructions, parse_tool_choice
from legato.loop.contracts.operations import CallbackOperation
from legato.loop.contracts.result import Result, Step
from legato.loop.contracts.steering import NextStep, StepOptions
from legato.loop.guards.exits import StepCallback
from legato.loop.parts.agent import StepPlan, check_active_tools, findable_tools, select_tools
from legato.loop.state import Run
from legato.messages import Message
from legato.models import Usage
from legato.models.resolve import parse_models
from legato.tools import Tool
from legato.tools.tool import parse_tools


async def prepare_step(run: Run, choice: ToolChoice) -> tuple[StepPlan, ToolChoice]:
    """The settings and the tool choice of the next step, as `prepare_step` leaves them."""
    return await _prepare(run, choice, run.step_number, run.transcript.steps, run.transcript.conversation)


async def tools_of_paused_step(run: Run, number: int) -> Mapping[str, Tool]:
    """Ask `prepare_step` again about the step of an earlier run that left calls waiting."""
    conversation = run.transcript.conversation
    replies = [index for index, message in enumerate(conversation) if message.role == "assistant"]
    before = conversation[: replies[-1]] if replies else conversation
    step, _ = await _prepare(run, AUTO, number, _rebuild_steps(before, count=number - 1), before)
    return step.with_found(run.transcript).tools


def _rebuild_steps(conversation: Sequence[Message], count: int) -> list[Step]:
    """The last steps of a conversation, as far as its messages tell. Their models and usage are not stored."""
    results = {result.tool_call_id: result for message in conversation for result in message.tool_results}
    replies = [message for message in conversation if message.role == "assistant"]
    steps = []
    for number, reply in enumerate(replies[max(len(replies) - count, 0) :], start=1):
        step = Step(
            number=number,
            message=reply,
            tool_results=[results[call.tool_call_id] for call in reply.tool_calls if call.tool_call_id in results],
            finish_reason="tool-calls",
            usage=Usage(),
            model="",
            attempts=1,
            warnings=[],
        )
        steps.append(step)
    return steps


async def _prepare(
    run: Run, choice: ToolChoice, number: int, steps: Sequence[Step], messages: Sequence[Message]
) -> tuple[StepPlan, ToolChoice]:
    assert run.plan.prepare_step
    next_step = NextStep(
        number=number,
        steps=list(steps),
        messages=list(messages),
        request_context=run.request_context,
        agent_name=run.agent_name,
    )
    returned = await maybe_await(run.plan.prepare_step(next_step))
    if returned is None:
        return run.agent.step, choice
    changes = parse_keys("What prepare_step returns", returned, StepOptions.__annotations__)
    step = _changed_step(run, changes)
    if "tool_choice" in changes:
        choice = parse_tool_choice(changes["tool_choice"])
    step.with_found(run.transcript).check_choice(choice)
    return step, choice


def _changed_step(run: Run, changes: dict[str, Any]) -> StepPlan:
    agent = run.agent
    plan = merge(
        agent.plan, {name: changes.get(name) for name in ("active_tools", "model_settings", "provider_options")}
    )
    step = replace(agent.step, settings=plan.settings, headers=plan.headers, provider_options=plan.provider_options)
    if "model" in changes:
        step = replace(step, models=run.runtime.choose_models(parse_models(changes["model"])))
    if "instructions" in changes:
        step = replace(step, instructions=parse_instructions(changes["instructions"]))
    tools = list(parse_tools("prepare_step's tools", changes["tools"])) if "tools" in changes else agent.all_tools
    if "active_tools" in changes and not run.plan.handoffs:
        check_active_tools(tools, plan.active_tools)
    offered, provider_tools = select_tools(tools, plan.active_tools)
    return replace(
        step, tools=offered, provider_tools=provider_tools, findable=findable_tools(tools, plan.active_tools)
    )


async def should_stop(run: Run) -> bool:
    """Whether any `stop_when` condition holds."""

    async def ask() -> bool:
        for condition in run.plan.stop_when:
            if await maybe_await(condition(list(run.transcript.steps))):
                return True
        return False

    return await run.perform(CallbackOperation("stop_when"), ask)


def step_callback(run: Run) -> StepCallback | None:
    """What calls `on_step_finish`, if the run has one."""
    callback = run.plan.on_step_finish
    if callback is None:
        return None

    async def notify(step: Step) -> None:
        await run.perform(CallbackOperation("on_step_finish"), partial(_call, callback, step))

    return notify


async def report_finish(run: Run, result: Result[Any]) -> None:
    """Call `on_finish`. The turn is stored by now, so a failure there is a warning, and the result stands."""
    assert run.plan.on_finish
    try:
        await run.perform(CallbackOperation("on_finish"), partial(_call, run.plan.on_finish, result))
    except Exception as error:
        run.raise_if_cancelled(error)
        run.exits.log_exception("on_finish", error)
        run.warn(f"on_finish raised {type(error).__name__}.", logged=False)


async def _call(callback: Callable[[Any], Any], argument: object) -> None:
    await maybe_await(callback(argument))
