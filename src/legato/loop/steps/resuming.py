"""Answering the calls that an earlier run left waiting."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from legato._json import jsonable
from legato.errors import MessageError, ToolError
from legato.loop.contracts.operations import AmendOperation
from legato.loop.contracts.pause import Approve, Decisions, Pause
from legato.loop.guards.stages import passes_unchanged
from legato.loop.parts.transcript import RUN_ENDED
from legato.loop.state import Run
from legato.loop.steps.agents import resolve_path
from legato.loop.steps.calls import answer_calls
from legato.loop.steps.saving import give_back, save_progress
from legato.loop.steps.steering import tools_of_paused_step
from legato.messages import ToolCall
from legato.tools import Tool
from legato.tools.arguments import parse_arguments


async def resume_calls(run: Run, pauses: Sequence[Pause]) -> None:
    """Run or deny the calls that were decided. The other calls stay paused."""
    decisions = run.decisions
    decided = [pause for pause in pauses if pause.is_decided(decisions)]
    if decided:
        await _answer(run, decided, decisions)
    run.transcript.add_undecided([pause for pause in pauses if not pause.is_decided(decisions)])
    await save_progress(run)  # The calls are claimed, so a crash must not take their results with it.


async def _answer(run: Run, pauses: Sequence[Pause], decisions: Decisions) -> None:
    """The calls run as the agent that made them, which may have handed over in the same step."""
    answering = run.agent
    try:
        if pauses[0].agent_path != answering.path:
            run.activate(await resolve_path(run, pauses[0].agent_path))
        tools = await _tools_for(run, pauses)
        edited = await _edited_calls(run, pauses, decisions, tools)
        if run.host:
            await run.host.open(is_input_kept=False)
    except BaseException:
        await give_back(run, pauses)
        raise
    resumed = {pause.call.tool_call_id: pause for pause in pauses}
    calls = [edited.get(call_id, pause.call) for call_id, pause in resumed.items()]
    try:
        await _store_edits(run, list(edited.values()))
    except BaseException:  # The edits may or may not be stored, so the calls cannot go on waiting as they were shown.
        run.transcript.add_results([pause.unanswered(RUN_ENDED, "not-run") for pause in pauses])
        raise
    await answer_calls(run, calls, tools, resumed)
    run.activate(answering)


async def _tools_for(run: Run, pauses: Sequence[Pause]) -> Mapping[str, Tool]:
    """The agent's tools and, if a call needs them, those that `prepare_step` gives for the step that paused."""
    tools = run.agent.step.with_found(run.transcript).tools
    numbers = [pause.prepared_step for pause in pauses if pause.prepared_step]
    if numbers and run.plan.prepare_step:
        return {**tools, **await tools_of_paused_step(run, numbers[0])}
    return tools


async def _edited_calls(
    run: Run, pauses: Sequence[Pause], decisions: Decisions, tools: Mapping[str, Tool]
) -> dict[str, ToolCall]:
    """The calls that were approved with other arguments, by id. Arguments that cannot be used are refused."""
    edited = {}
    for pause in pauses:
        call_id = pause.call.tool_call_id
        decision = decisions.get(call_id)
        if not isinstance(decision, Approve) or decision.args is None:
            continue
        call = replace(pause.call, args=jsonable(dict(decision.args)))
        if call.tool_name not in tools:
            raise MessageError(f"The arguments of {call_id!r} cannot be edited: {call.tool_name!r} is not a tool here.")
        try:
            parse_arguments(tools[call.tool_name], call)
        except ToolError as error:
            raise MessageError(f"The edited arguments of {call_id!r} were refused. {error}") from None
        if not await passes_unchanged(run, run.pipeline, [call]):
            raise MessageError(f"The edited arguments of {call_id!r} hold text that an output guard removes.")
        edited[call_id] = call
    return edited


async def _store_edits(run: Run, calls: Sequence[ToolCall]) -> None:
    if not calls:
        return
    run.transcript.amend_calls(calls)
    if run.thread:
        await run.perform(AmendOperation(), partial(run.thread.turn.amend, calls))
