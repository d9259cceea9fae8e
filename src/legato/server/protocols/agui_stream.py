"""The events of AG-UI, the protocol that CopilotKit speaks. What it has no event for goes in `CUSTOM` events."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from legato import events
from legato._json import dumps, to_data
from legato.loop.contracts.answers import answer_schema_of
from legato.loop.contracts.pause import PendingCall
from legato.loop.contracts.result import Result, Step
from legato.messages import File, Message, Part, ToolResult
from legato.server.data import Data
from legato.server.protocols import shapes
from legato.server.protocols.blocks import (
    BlockDelta,
    BlockEnd,
    Blocks,
    BlockStart,
    InputDropped,
    InputEnd,
    InputStart,
    Item,
)
from legato.server.protocols.encoder import Encoder, LegFacts
from legato.server.protocols.sse import EVENT_STREAM, server_sent


class AguiStream(Encoder):
    """See `Encoder`. A call that waits for a decision ends the run with an interrupt."""

    HEADERS: ClassVar[Mapping[str, str]] = EVENT_STREAM

    def __init__(self, run: LegFacts, *, thread_id: str, run_id: str | None) -> None:
        self._ids = {"threadId": thread_id, "runId": run_id or run.run_id}  # To the client, each leg is a run.
        self._events = _RunEvents(
            name=run.agent_name,
            message_id=run.message_id,
            call_path=None,
            is_kept_by_client=not run.has_thread,
            holds_steps=run.may_reset_steps,
        )

    def encode(self, event: events.Event) -> str:
        """See `Encoder`."""
        if isinstance(event, events.RunStart):
            return server_sent({"type": "RUN_STARTED", **self._ids})
        return "".join(map(server_sent, self._events.of(event)))

    def finish(self, result: Result[Any], earlier: Sequence[Message]) -> str:
        """See `Encoder`."""
        if result.tripwire:
            return self._error(result.tripwire.reason, "tripwire", result)
        ending = {**shapes.ending_data(result), "object": shapes.object_data(result)}
        finished = {"type": "RUN_FINISHED", **self._ids, "result": ending, "outcome": _outcome(result)}
        return "".join(map(server_sent, [*self._events.close(), finished]))

    def fail(self, message: str, result: Result[Any]) -> str:
        """See `Encoder`."""
        return self._error(message, "error", result)

    def abort(self, result: Result[Any]) -> str:
        """See `Encoder`."""
        return self._error("The run was aborted.", "abort", result)

    def _error(self, message: str, code: str, result: Result[Any]) -> str:
        error = {"type": "RUN_ERROR", "message": message, "code": code, "metadata": shapes.ending_data(result)}
        return "".join(map(server_sent, [*self._events.close(), error]))


def _outcome(result: Result[Any]) -> Data:
    interrupts = [_interrupt(result.run_id, call) for call in result.pending_tool_calls if call.needs_approval]
    return {"type": "interrupt", "interrupts": interrupts} if interrupts else {"type": "success"}


def _interrupt(run_id: str, call: PendingCall) -> Data:
    is_approval = call.answer_schema is None
    return {
        "id": shapes.approval_id(run_id, call.tool_call_id),
        "reason": "tool_call" if is_approval else "input_required",
        "message": f"Allow the call of {call.tool_name}?" if is_approval else f"{call.tool_name} needs an answer.",
        "toolCallId": call.tool_call_id,
        "responseSchema": answer_schema_of(call),
        "metadata": {
            "toolName": call.tool_name,
            "args": call.args,
            "argsText": dumps(call.args),
            **shapes.approver_data(call),
        },
    }


class _RunEvents:
    """The events of one run. Each step is one assistant message.

    `call_path` is None for the outermost run. For a sub-agent it is the id of the call that runs it, which also serves
    as its `subagentRunId`, and as the start of the ids of its own calls.
    """

    def __init__(
        self, *, name: str, message_id: str, call_path: str | None, is_kept_by_client: bool, holds_steps: bool
    ) -> None:
        self._name = name
        self._first_message_id = message_id
        self._message_id = message_id
        self._call_path = call_path
        self._is_kept_by_client = is_kept_by_client
        self._blocks = Blocks(holds_steps=holds_steps)
        self._sources = shapes.NewSources()
        self._open_step: str | None = None
        self._tool_names: dict[str, str] = {}
        self._sub_agents: dict[str, _RunEvents] = {}

    def of(self, event: events.Event) -> list[Data]:
        """The AG-UI events for the run's next event."""
        return self._own([found for item in self._blocks.items(event) for found in self._events(item)])

    def close(self) -> list[Data]:
        """The ends of all that is open. The client refuses a run that finishes without them."""
        found = [each for item in self._blocks.close() for each in self._events(item)]
        for call_id in list(self._sub_agents):
            found += self._end_sub_agent(call_id, result=None)
        return self._own([*found, *self._end_step()])

    def _own(self, found: list[Data]) -> list[Data]:
        if self._call_path is None:
            return found
        return [{"subagentRunId": self._call_path, **each} for each in found]

    def _shown_id(self, call_id: str) -> str:
        return call_id if self._call_path is None else f"{self._call_path}:{call_id}"

    def _events(self, item: Item) -> Iterator[Data]:
        match item:
            case BlockDelta() | BlockStart() | BlockEnd():
                yield from self._text(item) if item.kind == "text" else self._reasoning(item)
            case events.StepStart():
                self._message_id = f"{self._first_message_id}-step{item.number}"
                self._open_step = self._shown_id(f"step {item.number}")
                yield {"type": "STEP_STARTED", "stepName": self._open_step}
            case InputStart():
                yield self._call_start(item.tool_call_id, item.tool_name)
            case events.ToolCallDelta():
                yield {"type": "TOOL_CALL_ARGS", "toolCallId": self._shown_id(item.tool_call_id), "delta": item.text}
            case InputEnd():
                yield from self._call_end(item)
            case InputDropped():
                yield {"type": "TOOL_CALL_END", "toolCallId": self._shown_id(item.tool_call_id)}
                yield from self._result(
                    ToolResult(item.tool_call_id, item.tool_name, shapes.NOT_COMPLETED, is_error=True)
                )
            case ToolResult():
                yield from self._result(item)
            case events.ToolProgress():
                progress = {**shapes.progress_data(item), "toolCallId": self._shown_id(item.tool_call_id)}
                yield _custom("tool-progress", progress)
            case events.ChildEvent():
                yield from self._child(item)
            case events.Handoff():
                self._name = item.agent_name
                yield _custom("handoff", shapes.handoff_data(item))
            case events.StepReset():
                yield _custom("step-reset", {"messageId": self._message_id})
            case events.StepFinish():
                yield from self._step_finish(item.step)

    def _text(self, item: BlockStart | BlockDelta | BlockEnd) -> Iterator[Data]:
        message = {"messageId": self._message_id}
        if isinstance(item, BlockDelta):
            yield {"type": "TEXT_MESSAGE_CONTENT", **message, "delta": item.text}
        elif isinstance(item, BlockStart):
            yield {"type": "TEXT_MESSAGE_START", **message, "role": "assistant", "name": self._name}
        else:
            yield {"type": "TEXT_MESSAGE_END", **message}

    def _reasoning(self, item: BlockStart | BlockDelta | BlockEnd) -> Iterator[Data]:
        message = {"messageId": f"{self._message_id}-reasoning{item.id}"}
        if isinstance(item, BlockDelta):
            yield {"type": "REASONING_MESSAGE_CONTENT", **message, "delta": item.text}
        elif isinstance(item, BlockStart):
            yield {"type": "REASONING_START", **message}
            yield {"type": "REASONING_MESSAGE_START", **message, "role": "reasoning"}
        else:
            yield {"type": "REASONING_MESSAGE_END", **message}
            yield {"type": "REASONING_END", **message}

    def _call_start(self, call_id: str, tool_name: str) -> Data:
        names = {"toolCallId": self._shown_id(call_id), "toolCallName": tool_name}
        return {"type": "TOOL_CALL_START", **names, "parentMessageId": self._message_id}

    def _call_end(self, end: InputEnd) -> Iterator[Data]:
        call = end.call
        shown_id = self._shown_id(call.tool_call_id)
        self._tool_names[call.tool_call_id] = call.tool_name
        if end.streamed is None:
            yield self._call_start(call.tool_call_id, call.tool_name)
        if not end.streamed:
            yield {"type": "TOOL_CALL_ARGS", "toolCallId": shown_id, "delta": dumps(call.args)}
        yield {"type": "TOOL_CALL_END", "toolCallId": shown_id}
        if call.provider_data and self._is_kept_by_client:
            yield _kept_for_the_model("tool-call", shown_id, {"providerOptions": call.provider_data})

    def _result(self, result: ToolResult) -> Iterator[Data]:
        if result.tool_call_id in self._sub_agents:
            yield from self._end_sub_agent(result.tool_call_id, result=None)
        shown_id = self._shown_id(result.tool_call_id)
        message_id = f"{self._first_message_id}-result-{shown_id}"
        content = result.output if isinstance(result.output, str) else dumps(result.output)
        event: Data = {"messageId": message_id, "toolCallId": shown_id, "content": content, "role": "tool"}
        model_view = shapes.model_view_data(result)
        if result.is_error:
            event["metadata"] = {"isError": True, "outcome": result.outcome}
            model_view["isError"] = True
        yield {"type": "TOOL_CALL_RESULT", **event}
        if model_view and self._is_kept_by_client:
            yield _kept_for_the_model("message", message_id, model_view)
        yield from self._new_sources(result.sources)

    def _child(self, event: events.ChildEvent) -> Iterator[Data]:
        call_id = event.tool_call_id
        if call_id not in self._sub_agents:
            yield self._start_sub_agent(call_id)
        if isinstance(event.event, events.RunFinish):
            yield from self._end_sub_agent(call_id, event.event.result)
        else:
            yield from self._sub_agents[call_id].of(event.event)

    def _start_sub_agent(self, call_id: str) -> Data:
        name = shapes.agent_name_in(self._tool_names.get(call_id))
        path = self._shown_id(call_id)
        self._sub_agents[call_id] = _RunEvents(
            name=name,
            message_id=f"{self._first_message_id}-{call_id}",
            call_path=path,
            is_kept_by_client=False,
            holds_steps=False,
        )
        started = {"type": "SUBAGENT_STARTED", "subagentRunId": path, "name": name, "parentToolCallId": path}
        return started if self._call_path is None else {**started, "parentSubagentRunId": self._call_path}

    def _end_sub_agent(self, call_id: str, result: Result[Any] | None) -> Iterator[Data]:
        """A sub-agent that raised has no result."""
        yield from self._sub_agents.pop(call_id).close()
        sub_agent = {"subagentRunId": self._shown_id(call_id)}
        if result is None:
            yield {"type": "SUBAGENT_ERROR", **sub_agent, "message": "The agent did not finish."}
            return
        outcome = {"type": "suspended" if result.pending_tool_calls else "success"}
        yield {"type": "SUBAGENT_FINISHED", **sub_agent, "result": shapes.ending_data(result), "outcome": outcome}

    def _new_sources(self, parts: Sequence[Part]) -> Iterator[Data]:
        for source in self._sources.among(parts):
            yield _custom("source", shapes.source_data(source))

    def _step_finish(self, step: Step) -> Iterator[Data]:
        parts = shapes.content_parts(step.message)
        yield from self._new_sources(parts)
        for part in parts:
            if isinstance(part, File):
                yield _custom("file", {"url": part.as_url, "mediaType": part.media_type})
        is_shown = bool(step.text or step.tool_calls)
        if self._is_kept_by_client and is_shown and any(part.provider_data for part in parts):
            yield _kept_for_the_model("message", self._message_id, {"parts": to_data(parts)})
        yield from self._end_step()

    def _end_step(self) -> Iterator[Data]:
        if self._open_step is not None:
            yield {"type": "STEP_FINISHED", "stepName": self._open_step}
            self._open_step = None


def _custom(name: str, value: object) -> Data:
    return {"type": "CUSTOM", "name": name, "value": value}


def _kept_for_the_model(subtype: str, entity_id: str, data: Data) -> Data:
    """AG-UI's place for a value that the client stores unread and sends back. Legato's value is plain JSON."""
    return {
        "type": "REASONING_ENCRYPTED_VALUE",
        "subtype": subtype,
        "entityId": entity_id,
        "encryptedValue": dumps(data),
    }
