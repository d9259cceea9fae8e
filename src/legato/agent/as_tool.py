"""An agent as another agent's tool."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from legato.errors import ToolError
from legato.messages import Message, ToolCall, parse_messages
from legato.run.call import Call, Paused
from legato.run.contracts.events import ChildEvent, Event
from legato.run.contracts.pause import Pause, PendingCall
from legato.run.pipeline import as_message, as_same_messages
from legato.run.state import Run, Sink
from legato.tools import Tool, ToolContext

if TYPE_CHECKING:
    from legato.agent.agent import Agent

_PARAMETERS = {
    "type": "object",
    "properties": {"prompt": {"type": "string", "description": "The task, with all that is needed to do it."}},
    "required": ["prompt"],
    "additionalProperties": False,
}


class _UnderCall:
    """Passes a child's events to its parent's reader."""

    def __init__(self, sink: Sink, call_id: str) -> None:
        self._sink, self._call_id = sink, call_id

    def put(self, event: Event) -> bool:
        return self._sink.put(ChildEvent(self._call_id, event))

    async def room(self) -> None:
        await self._sink.room()


def agent_tool(agent: Agent, name: str, description: str, options: Mapping[str, Any]) -> Tool:
    """The tool that runs `agent` with these options."""

    async def ask(prompt: str, context: ToolContext[Any]) -> Any:
        call: Call = context._caller
        child = _child_run(agent, call, prompt, {**options, "request_context": context.request_context})
        parent = call.run
        if parent.sink and not parent.plan.pipeline.guards_output:  # else they would get past the parent's guards
            child.sink = _UnderCall(parent.sink, context.tool_call_id)
        result = await agent._execute(child)
        for warning in result.warnings:  # one may quote the child, past the parent's guards
            said = "the text is withheld." if parent.plan.pipeline.guards_output else warning
            parent.warn(f"The agent {agent.name!r} gave a warning: {said}", logged=False)
        pending = tuple(result.pending_tool_calls)
        if pending and all(waiting.needs_approval for waiting in pending):
            await _check_shown(parent, pending)
            raise Paused(Pause(call.call, True, pending, result.state))
        if result.finish_reason != "stop":
            raise ToolError(f"The agent {agent.name!r} did not finish: it ended with {result.finish_reason}.")
        return result.text if result.object is None else result.object

    return Tool(name=name, description=description, parameters=_PARAMETERS, execute=ask)


async def _check_shown(parent: Run, pending: Sequence[PendingCall]) -> None:
    """An approval covers exactly the arguments shown, so one that the parent's guards would edit is not asked for."""
    pipeline = parent.plan.pipeline
    shown = Message("assistant", tuple(ToolCall(call.tool_call_id, call.tool_name, call.args) for call in pending))
    checked = await pipeline.apply(parent, "process_output_step", shown, as_message)
    if await pipeline.apply(parent, "process_output_result", [checked], as_same_messages) != [shown]:
        raise ToolError("The agent's call needs an approval, but its arguments may not be shown, so it was not run.")


def _child_run(agent: Agent, call: Call, prompt: str, options: Mapping[str, Any]) -> Run:
    pause, decisions = call.resumed, call.run.decisions
    if not pause or not pause.inner:
        if not prompt.strip():
            raise ToolError("The prompt is empty. Say what the agent should do.")
        return agent._new_run(parse_messages(prompt), options, call.run)
    ids = zip(pause.inner, pause.pending, strict=True)
    inner = {own.tool_call_id: decisions[shown.tool_call_id] for own, shown in ids if shown.tool_call_id in decisions}
    return agent._resumed_run(inner, pause.inner_state, None, options, call.run)
