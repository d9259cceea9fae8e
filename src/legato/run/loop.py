"""The one loop. `generate`, `generate_legacy`, `stream` and `resume` all come here."""

from __future__ import annotations

import asyncio
from functools import partial
from itertools import takewhile
from typing import Any

from legato._tasks import log, maybe_await
from legato.errors import AbortError, ConfigError, LegatoError, ModelError
from legato.messages import ToolCall
from legato.run import holding
from legato.run.abort import stopped_by_signal
from legato.run.calls import answer_calls
from legato.run.contracts.events import RunFinish, RunStart, StepFinish, StepStart
from legato.run.contracts.processor import RunContext, Trip
from legato.run.contracts.result import FinishReason, Result
from legato.run.contracts.runtime import Operation
from legato.run.prompt import open_prompt
from legato.run.reply import Choice, Reply, next_reply
from legato.run.saving import save
from legato.run.state import Run


async def execute(run: Run) -> Result[Any]:
    """Run to the end. However that comes, what finished is stored, and a Legato error carries it."""
    return await run.perform(Operation("run", run.plan.agent_name), partial(_execute, run))


async def _execute(run: Run) -> Result[Any]:
    run.cancels_before = asyncio.current_task().cancelling()  # type: ignore[union-attr]
    if run.sink:
        run.sink.put(RunStart(run.run_id))
    try:
        try:
            with stopped_by_signal(run):
                await open_prompt(run)
                finish = "tool-calls" if run.pauses else await _take_steps(run)
                await _conclude(run, finish)
        except Trip as trip:
            finish, run.tripwire = "tripwire", trip.tripwire
            _end_early(run)
        if run.turn:
            # Input that got no answer past the guards is not kept: it may be what they object to.
            await save(run, ending=finish, with_input=bool(run.messages) or not run.tripwire)
            if not run.tripwire:
                with stopped_by_signal(run):
                    work = partial(run.turn.finish, [*run.input, *run.messages], RunContext(run))
                    await run.perform(Operation("memory", "finish"), work)
    except BaseException as error:
        await _fail(run, error)
        raise
    result = run.result(finish)
    if run.sink:
        run.sink.put(RunFinish(result))
    return result


async def _take_steps(run: Run) -> FinishReason:
    plan = run.plan
    choice = Choice(plan.tool_choice, plan.required_tool)
    if run.is_resumed and choice.is_met_by(_calls_of_the_turn(run)):
        choice = Choice("auto")
    for run.step_number in range(1, plan.max_steps + 1):
        run.signal.raise_if_aborted()
        if plan.answer_at_limit and run.step_number == plan.max_steps:
            if run.steps or choice.mode == "required":
                run.warn(f"The run reached max_steps={plan.max_steps}, so its last step had to answer without tools.")
            choice = Choice("none", offer_tools=False)
        run.emit(StepStart(run.step_number))
        reply = await next_reply(run, choice)
        if plan.output:
            reply = await plan.output._repaired(run, reply, choice)
        await _act_on(run, reply, choice)
        calls = reply.message.tool_calls
        if run.pauses:
            return "tool-calls"
        if not calls and reply.finish_reason != "paused":
            searched = any(part.type in ("provider", "source") for part in reply.message.parts)
            if choice.mode == "required" and not searched:
                run.warn("tool_choice demanded a tool call, but the model answered without one.")
            return reply.finish_reason
        if choice.is_met_by(calls):
            choice = Choice("auto")
    run.warn(
        f"The run stopped at max_steps={plan.max_steps} without an answer. Raise it, or pass answer_at_limit=True."
    )
    return "max-steps"


def _calls_of_the_turn(run: Run) -> list[ToolCall]:
    turn = takewhile(lambda message: message.role != "user", reversed(run.conversation))
    return [call for message in turn for call in message.tool_calls]


async def _act_on(run: Run, reply: Reply, choice: Choice) -> None:
    """Record a reply, run its calls, and report the step."""
    message, calls = reply.message, reply.message.tool_calls
    run.steps.append(step := reply.as_step(run.step_number))
    if message.parts:
        run.add(message)
    if calls:
        run.call_ids.update([call.tool_call_id for call in calls])
        for call in calls:
            run.emit(call)
        await answer_calls(run, calls, step.tool_results, offered=choice.mode != "none")
    if run.turn and run.plan.save_per_step and run.turn.saves_per_step and run.checked and not run.pauses:
        await save(run)
    if not run.holding:
        if run.sink and run.sink.put(StepFinish(step)):
            await run.sink.room()
        if run.plan.on_step_finish:
            await maybe_await(run.plan.on_step_finish(step))


async def _conclude(run: Run, finish: FinishReason) -> None:
    run.signal.raise_if_aborted()
    if not run.checked:
        await holding.check_and_release(run)
    if run.plan.output and finish != "tool-calls":
        await run.plan.output._set_object(run, finish)


def _end_early(run: Run) -> None:
    if not run.parent and not run.plan.signal:
        run.signal.abort("the run ended")  # tells the sync tools that are still running
    holding.withhold_unchecked(run)


async def _fail(run: Run, error: BaseException) -> None:
    stopped = isinstance(error, AbortError | asyncio.CancelledError)
    _end_early(run)
    # Input that a provider refuses would be refused on every later turn too.
    refused = isinstance(error, ConfigError) or (isinstance(error, ModelError) and not error.retryable)
    try:
        if run.turn:
            await save(run, ending="error", with_input=bool(run.messages) or not refused)
    except Exception:
        log.exception("The failed run %s could not be stored", run.run_id)
    if isinstance(error, LegatoError):
        error.result = run.result("aborted" if stopped else "error")
