"""The one loop. `generate`, `generate_legacy`, `stream` and `resume` all come here."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import count
from typing import Any

from legato._tasks import log
from legato.errors import AbortError, ConfigError, ForgottenError, LegatoError, ModelError, StoreError
from legato.loop.config.plan import AUTO, WITHOUT_TOOLS, ToolChoice
from legato.loop.config.request import ResumedRun
from legato.loop.contracts.events import RunFinish, RunStart, StepStart
from legato.loop.contracts.operations import Reply, RunOperation
from legato.loop.contracts.processor import Trip
from legato.loop.contracts.result import FinishReason, Result, Step
from legato.loop.state import Run
from legato.loop.steps import background, hosting, sending, steering
from legato.loop.steps.admission import admit, admit_again
from legato.loop.steps.agents import accept_handoff, hand_over
from legato.loop.steps.calls import answer_calls
from legato.loop.steps.cleanup import clean_up
from legato.loop.steps.closing import check_result, leave_carryover
from legato.loop.steps.prompt import open_prompt
from legato.loop.steps.reply import next_reply
from legato.loop.steps.saving import finish_turn, save, save_ending, save_progress
from legato.loop.steps.structured import ObjectReader
from legato.messages import ProviderPart, Source


def execute(run: Run) -> Awaitable[Result[Any]]:
    """Run to the end. However that end comes, what finished is stored, and a Legato error carries it."""
    operation = RunOperation(run.plan.agent_name)
    return run.perform(operation, partial(_execute, run, operation))


async def _execute(run: Run, operation: RunOperation) -> Result[Any]:
    run.exits.announce(RunStart(run.run_id))
    try:
        result = await _run_and_store(run)
    except BaseException as error:
        operation.result = await _fail(run, error)
        raise
    finally:
        run.has_ended = True
        if run.thread:
            await run.thread.turn.close()
    operation.result = result
    if run.plan.on_finish:
        await steering.report_finish(run, result)
    run.exits.announce(RunFinish(result))
    return result


async def _run_and_store(run: Run) -> Result[Any]:
    try:
        try:
            with _stopped_by_signal(run):
                finish_reason = await _answer(run)
        finally:
            if run.children.running:
                await background.stop_children(run)
            await clean_up(run)
    except Trip as trip:
        _end_early(run)
        if run.transcript.messages:  # Input that got no answer past the guards may be what they object to.
            await save(run, ending="tripwire", cause=trip.tripwire.processor_id)
        else:
            await hosting.take_back_input(run)
            await save_ending(run, "tripwire", trip.tripwire.processor_id)
        return run.result("tripwire", trip.tripwire)
    if run.thread:
        await save(run, ending=finish_reason)
        with _stopped_by_signal(run):
            await finish_turn(run)
    return run.result(finish_reason)


async def _answer(run: Run) -> FinishReason:
    """Everything from the input to the guarded answer and its object."""
    admission = await admit(run)
    run.inbox.open()
    if run.host and await run.host.accept(admission):
        admission = await admit_again(run, admission)
    await open_prompt(run, admission)
    if run.host:
        await hosting.open_to_readers(run)
    output = run.plan.output
    reader = ObjectReader(run, output) if output else None
    finish_reason: FinishReason = "tool-calls" if run.transcript.pauses else await _take_steps(run, reader)
    if run.children.running:
        await background.collect(run, wait=True)
        finish_reason = "tool-calls" if run.transcript.pauses else finish_reason

    run.inbox.close()
    if run.inbox.unread:  # The run has paused, so the request after the answer gets these.
        await sending.read_inbox(run)
    run.signal.raise_if_aborted()
    if not run.exits.is_checked:
        await check_result(run)
    if finish_reason == "tool-calls":
        leave_carryover(run)
    elif reader:
        run.object = await reader.read_object(finish_reason)
    return finish_reason


async def _take_steps(run: Run, reader: ObjectReader | None) -> FinishReason:
    """A message that the user has sent meanwhile always gets a further step, even past the limit."""
    plan = run.plan
    choice = _opening_choice(run)
    for number in count(1):
        run.step_number = number
        if run.inbox.unread:
            await sending.read_inbox(run)
        agent = run.agent
        step = await _take_step(run, choice, reader)
        if run.transcript.pauses:
            return "tool-calls"

        finish_reason: FinishReason | None = None
        has_news = step.finish_reason == "stop" and step.tool_results  # Sub-agents have answered since the reply.
        if step.finish_reason != "tool-calls" and not has_news:
            finish_reason = step.finish_reason
        elif plan.stop_when and await steering.should_stop(run):
            finish_reason = "stop-condition"
        elif number >= plan.max_steps:
            finish_reason = "max-steps"
        if finish_reason and not run.inbox.unread:
            break
        if choice is not AUTO and (choice.is_met_by(step.tool_calls) or run.agent is not agent):
            choice = AUTO

    if finish_reason == "max-steps":
        run.warn(
            f"The run stopped at max_steps={plan.max_steps} without an answer. Raise it, or pass answer_at_limit=True."
        )
    assert finish_reason
    return finish_reason


async def _take_step(run: Run, choice: ToolChoice, reader: ObjectReader | None) -> Step:
    """Get a reply, answer its calls, and report the step."""
    run.signal.raise_if_aborted()
    step_plan = run.agent.step
    if run.plan.prepare_step:
        step_plan, choice = await steering.prepare_step(run, choice)
    step_plan = step_plan.with_found(run.transcript)
    choice = _choice_at_the_limit(run, choice)

    run.exits.emit(StepStart(run.step_number))
    reply = await next_reply(run, step_plan, choice)
    run.summary = reply.summary or run.summary  # A replayed reply brings the summary of its prompt.
    if reader and not run.children.running:
        reply = await reader.repair(reply, step_plan, choice)
    step = _step_of(reply, run.step_number)
    run.transcript.add_step(step)

    if calls := step.message.tool_calls:
        for call in calls:
            run.exits.emit(call)
        if run.host:
            await hosting.keep_input(run)
        await answer_calls(run, calls, step_plan.tools if choice.mode != "none" else {})
    elif choice.mode == "required" and step.finish_reason != "tool-calls" and not _used_provider_tool(step):
        run.warn("tool_choice demanded a tool call, but the model answered without one.")
    if run.children.running:
        await background.collect(run, wait=_needs_all_children(run, step))

    await _finish_step(run, step)
    return step


async def _finish_step(run: Run, step: Step) -> None:
    next_agent = await accept_handoff(run, step.tool_results) if run.agent.handoffs else None
    saves_now = run.thread and run.plan.save_per_step and run.thread.turn.saves_per_step
    if saves_now and not run.transcript.pauses:
        await save_progress(run)
    elif run.host and step.tool_results and not run.transcript.pauses:
        await hosting.keep_steps(run)
    await run.exits.finish_step(step, steering.step_callback(run))
    if next_agent:
        hand_over(run, next_agent)


def _needs_all_children(run: Run, step: Step) -> bool:
    """Whether the agent has nothing else to do, has only one step left, or is handing over."""
    if step.finish_reason != "tool-calls" or run.step_number >= run.plan.max_steps - 1:
        return True
    return any(call.tool_name in run.agent.handoffs for call in step.tool_calls)


def _opening_choice(run: Run) -> ToolChoice:
    """A forced choice holds until it is met, which may have happened before a pause. A handoff ends it too."""
    choice = run.plan.tool_choice
    if choice.tool_name and run.agent.path and choice.tool_name not in run.agent.step.tools:
        run.warn(f"tool_choice was ignored: the agent {run.agent_name!r} has no tool named {choice.tool_name!r}.")
        return AUTO
    if isinstance(run.request, ResumedRun) and choice.is_met_by(run.transcript.calls_of_the_turn()):
        return AUTO
    return choice


def _choice_at_the_limit(run: Run, choice: ToolChoice) -> ToolChoice:
    plan = run.plan
    if not plan.answer_at_limit or run.step_number < plan.max_steps:
        return choice
    if run.transcript.steps or choice.mode == "required":
        run.warn(f"The run reached max_steps={plan.max_steps}, so its last step had to answer without tools.")
    return WITHOUT_TOOLS


def _step_of(reply: Reply, number: int) -> Step:
    """A reply that the provider paused goes on in the next step, as a reply with calls does."""
    finish_reason: FinishReason = "tool-calls"
    if reply.finish_reason != "paused" and not reply.message.tool_calls:
        finish_reason = reply.finish_reason
    return Step(
        number=number,
        message=reply.message,
        tool_results=[],
        finish_reason=finish_reason,
        usage=reply.usage,
        model=reply.model,
        attempts=reply.attempts,
        warnings=reply.warnings,
        raw_finish_reason=reply.raw_finish_reason,
        request=reply.request,
    )


def _used_provider_tool(step: Step) -> bool:
    return any(isinstance(part, ProviderPart | Source) for part in step.message.parts)


def _stopped_by_signal(run: Run) -> AbstractContextManager[None]:
    """A block that the caller's signal interrupts. A child run needs none: it is cancelled with its parent."""
    signal = run.plan.abort_signal
    return signal.interrupting() if signal else nullcontext()


def _end_early(run: Run) -> None:
    if not run.parent and not run.plan.abort_signal:
        run.signal.abort("the run ended")  # This tells the sync tools that are still running.
    run.transcript.close_pauses()
    sending.close_inbox(run)


async def _fail(run: Run, error: BaseException) -> Result[Any]:
    """Store what a failed run finished, and give the run so far."""
    _end_early(run)
    ending: FinishReason = "aborted" if isinstance(error, AbortError | asyncio.CancelledError) else "error"
    # Input that a provider refuses would be refused on every later turn too, so it is not kept without an answer.
    was_refused = isinstance(error, ConfigError) or (isinstance(error, ModelError) and not error.retryable)
    try:
        if run.transcript.messages or not was_refused:
            await save(run, ending=ending, cause=type(error).__name__)
        else:
            await hosting.take_back_input(run)
    except ForgottenError:
        pass  # Nothing of the run is meant to stay.
    except StoreError as failure:
        log.error("The failed run %s could not be stored: %s", run.run_id, failure)
    except Exception:
        log.exception("The failed run %s could not be stored", run.run_id)
    result = run.result(ending)
    if isinstance(error, LegatoError):
        error.result = result
    return result
