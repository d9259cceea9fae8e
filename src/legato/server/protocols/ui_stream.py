"""The AI SDK's UI message stream. What it has no chunk for goes in `data-` parts, and in the message's metadata."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from legato import events
from legato._json import to_data
from legato.loop.contracts.pause import Approve, Deny, PendingCall
from legato.loop.contracts.result import Result, Step
from legato.messages import File, Message, Part, Reasoning, Text, ToolCall, ToolResult
from legato.messages.parts import new_id
from legato.server.access.receipts import receipt_of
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
from legato.server.protocols.sse import DONE, EVENT_STREAM, server_sent
from legato.server.protocols.ui_messages import approval_descriptor, source_part

OWN_METADATA = "legato"
"""The key of Legato's own entry in a part's `providerMetadata`."""
REPLY_PART = "data-reply"
"""A reply's parts as the provider needs them back, for a step whose blocks cannot carry that."""

_KNOWN_FINISH_REASONS = ("stop", "length", "content-filter", "tool-calls")


class UiStream(Encoder):
    """See `Encoder`. With `continues`, the run adds to the client's last message."""

    HEADERS: ClassVar[Mapping[str, str]] = {**EVENT_STREAM, "x-vercel-ai-ui-message-stream": "v1"}

    def __init__(self, run: LegFacts, *, continues: bool, shows_steps: bool) -> None:
        self._run = run
        self._continues = continues
        self._shows_steps = shows_steps or run.keeps_requests
        # AI SDK 6 has no chunk that takes text back, and fails on a chunk that it does not know.
        self._chunks = _RunChunks(is_kept_by_client=not run.has_thread, holds_steps=run.may_reset_steps)
        self._unanswered = dict(run.decisions) if continues else {}
        """The decided calls that the client still shows as waiting for their results."""
        self._unshown = set() if continues else {call_id.partition(":")[0] for call_id in run.decisions}
        """The decided calls that are in an earlier message, and so have no part in this one."""

    def go_on(self, leg: LegFacts) -> None:
        """See `Encoder`."""
        self._unanswered.update(leg.decisions)

    def encode(self, event: events.Event) -> str:
        """See `Encoder`."""
        if self._unshown and getattr(event, "tool_call_id", None) in self._unshown:
            return ""
        chunks = self._chunks.of(event)
        if type(event) is not events.TextDelta:
            chunks = [*self._before(event), *chunks]
        return "".join(map(server_sent, chunks))

    def finish(self, result: Result[Any], earlier: Sequence[Message]) -> str:
        """See `Encoder`."""
        return self.encode(events.RunFinish(result)) + DONE

    def fail(self, message: str, result: Result[Any]) -> str:
        """See `Encoder`."""
        return self._end({"type": "error", "errorText": message}, result)

    def abort(self, result: Result[Any]) -> str:
        """See `Encoder`."""
        return self._end({"type": "abort"}, result)

    def _end(self, last: Data, result: Result[Any]) -> str:
        metadata = {"type": "message-metadata", "messageMetadata": shapes.ending_data(result)}
        return "".join(map(server_sent, [*self._chunks.close(), metadata, last])) + DONE

    def _before(self, event: events.Event) -> Iterator[Data]:
        """The chunks that only the outermost run has."""
        match event:
            case events.RunStart():
                start = {"type": "start", "messageMetadata": {"runId": event.run_id}}
                yield start if self._continues else {**start, "messageId": self._run.message_id}
            case ToolResult():
                decision = self._unanswered.pop(event.tool_call_id, None)
                if isinstance(decision, Approve) and decision.args is not None:
                    yield _input_chunk(ToolCall(event.tool_call_id, event.tool_name, dict(decision.args)))
            case events.ChildEvent():
                yield from self._inner_result(event)
            case events.ApprovalRequest():
                self._unanswered.pop(event.call.tool_call_id, None)
            case events.StepStart() | events.RunFinish():
                yield from self._close_inner_calls()
            case events.StepFinish() if self._shows_steps:
                yield {"type": "data-step", "data": event.step.to_dict(), "transient": True}

    def _inner_result(self, event: events.ChildEvent) -> Iterator[Data]:
        """A sub-agent's call was shown as a part of this message for its approval, so it gets its result here too."""
        path = []
        inner: events.Event = event
        while isinstance(inner, events.ChildEvent):
            path.append(inner.tool_call_id)
            inner = inner.event
        if isinstance(inner, ToolResult):
            shown_id = ":".join([*path, inner.tool_call_id])
            if self._unanswered.pop(shown_id, None):
                yield {**_output_chunk(inner), "toolCallId": shown_id}

    def _close_inner_calls(self) -> Iterator[Data]:
        """Guards hide a sub-agent's events, and a workflow's question has no result. Show that each was answered."""
        for call_id, decision in self._unanswered.items():
            if isinstance(decision, Deny):
                yield {"type": "tool-output-denied", "toolCallId": call_id}
            else:
                yield {"type": "tool-output-available", "toolCallId": call_id, "output": {"approved": True}}
        self._unanswered.clear()


class _RunChunks:
    """The chunks of one run, which may be a sub-agent's."""

    def __init__(self, *, is_kept_by_client: bool, holds_steps: bool) -> None:
        self._is_kept_by_client = is_kept_by_client
        self._blocks = Blocks(holds_steps=holds_steps)
        self._sources = shapes.NewSources()
        self._run_id = ""
        self._tool_names: dict[str, str] = {}
        self._sub_agents: dict[str, _SubAgent] = {}
        self._late_ends: list[BlockEnd] = []
        """Blocks that have ended, and wait for the signatures that come with the end of their step."""

    def of(self, event: events.Event) -> list[Data]:
        """The chunks for the next event."""
        if type(event) is events.TextDelta and (block_id := self._blocks.extend_text(event)):
            return [{"type": "text-delta", "id": block_id, "delta": event.text}]
        chunks: list[Data] = []
        for item in self._blocks.items(event):
            if self._late_ends and self._late_ends[-1].kind == "text" and not isinstance(item, events.StepFinish):
                chunks.append(_end_chunk(self._late_ends.pop()))  # Only reasoning waits while tools run.
            chunks += self._chunks(item)
        return chunks

    def close(self) -> list[Data]:
        """The ends of all that is open."""
        chunks = [chunk for item in self._blocks.close() for chunk in self._chunks(item)]
        chunks += map(_end_chunk, self._late_ends)
        self._late_ends.clear()
        return chunks

    def _chunks(self, item: Item) -> Iterator[Data]:
        match item:
            case BlockDelta():
                yield {"type": f"{item.kind}-delta", "id": item.id, "delta": item.text}
            case BlockStart():
                yield {"type": f"{item.kind}-start", "id": item.id}
            case BlockEnd() if self._is_kept_by_client:
                self._late_ends.append(item)
            case BlockEnd():
                yield _end_chunk(item)
            case events.RunStart():
                self._run_id = item.run_id
            case events.StepStart():
                yield {"type": "start-step"}
            case events.MessageReceived():
                yield {"type": "data-user-message", "data": {"id": item.message.id, "text": item.message.text}}
            case events.StepReset():
                yield {"type": "reset-step"}
            case InputStart():
                yield {"type": "tool-input-start", "toolCallId": item.tool_call_id, "toolName": item.tool_name}
            case events.ToolCallDelta():
                yield {"type": "tool-input-delta", "toolCallId": item.tool_call_id, "inputTextDelta": item.text}
            case InputEnd():
                self._tool_names[item.call.tool_call_id] = item.call.tool_name
                yield _input_chunk(item.call)
            case InputDropped():
                names = {"toolCallId": item.tool_call_id, "toolName": item.tool_name}
                yield {"type": "tool-input-error", **names, "input": {}, "errorText": shapes.NOT_COMPLETED}
            case ToolResult():
                yield from self._result(item)
                yield from map(source_part, self._sources.among(item.sources))
            case events.ToolProgress():
                yield {"type": "data-progress", "id": item.tool_call_id, "data": shapes.progress_data(item)}
            case events.ChildEvent():
                yield from self._sub_agent(item.tool_call_id).chunks(item.event)
            case events.ApprovalRequest():
                yield from self._approval_request(item.call)
            case events.Handoff():
                yield {"type": "data-handoff", "data": shapes.handoff_data(item)}
            case events.StepFinish():
                yield from self._step_finish(item.step)
            case events.RunFinish():
                yield from self.close()
                yield from _ending(item.result)

    def _result(self, result: ToolResult) -> Iterator[Data]:
        self._sub_agents.pop(result.tool_call_id, None)
        chunk = _output_chunk(result)
        model_view = shapes.model_view_data(result) if self._is_kept_by_client else {}
        if model_view and not result.is_error:
            chunk["providerMetadata"] = {OWN_METADATA: model_view}
        yield chunk
        if result.is_error and (receipt := receipt_of(result)):  # A denial's chunk has no place for metadata.
            yield {"type": "data-receipt", "data": receipt}

    def _sub_agent(self, call_id: str) -> _SubAgent:
        if call_id not in self._sub_agents:
            tool_name = self._tool_names.get(call_id)
            # A sub-agent that goes on after a pause gets a new part, so that its earlier steps stay in the message.
            part_id = call_id if tool_name else f"{call_id}:{new_id()}"
            self._sub_agents[call_id] = _SubAgent(call_id, part_id, shapes.agent_name_in(tool_name))
        return self._sub_agents[call_id]

    def _approval_request(self, call: PendingCall) -> Iterator[Data]:
        if call.tool_call_id not in self._tool_names:  # It is a sub-agent's call.
            yield _input_chunk(call)
        yield {
            "type": "tool-approval-request",
            "approvalId": shapes.approval_id(self._run_id, call.tool_call_id),
            "toolCallId": call.tool_call_id,
            "approvalDescriptor": approval_descriptor(call),
        }

    def _step_finish(self, step: Step) -> Iterator[Data]:
        parts = shapes.content_parts(step.message)
        if self._is_kept_by_client:
            yield from self._signed_ends(parts)
        for part in parts:
            if isinstance(part, File):
                yield {"type": "file", "url": part.as_url, "mediaType": part.media_type}
        yield from map(source_part, self._sources.among(parts))
        yield {"type": "finish-step"}

    def _signed_ends(self, parts: Sequence[Part]) -> Iterator[Data]:
        """End the waiting blocks, each with what its provider has to get back."""
        signed = [part for part in parts if part.provider_data]
        for end in self._late_ends:
            chunk = _end_chunk(end)
            for part in signed:
                if isinstance(part, Text | Reasoning) and (part.type, part.text) == (end.kind, end.text):
                    chunk["providerMetadata"] = part.provider_data
                    signed.remove(part)
                    break
            yield chunk
        self._late_ends.clear()
        if signed:
            yield {"type": REPLY_PART, "data": {"parts": to_data(parts)}}


class _SubAgent:
    """A sub-agent's run: each of its chunks as it happens, and one lasting part with its steps so far."""

    def __init__(self, call_id: str, part_id: str, name: str) -> None:
        self._chunks = _RunChunks(is_kept_by_client=False, holds_steps=False)
        self._part_id = part_id
        self._names = {"toolCallId": call_id, "agentName": name}
        self._steps: list[Data] = []

    def chunks(self, event: events.Event) -> Iterator[Data]:
        for chunk in self._chunks.of(event):
            yield {"type": "data-child", "data": {**self._names, "chunk": chunk}, "transient": True}
        if isinstance(event, events.StepFinish):
            self._steps.append(shapes.step_data(event.step))
            yield self._part({})
        elif isinstance(event, events.RunFinish):
            yield self._part(shapes.ending_data(event.result))

    def _part(self, ending: Data) -> Data:
        return {"type": "data-agent", "id": self._part_id, "data": {**self._names, **ending, "steps": [*self._steps]}}


def _end_chunk(end: BlockEnd) -> Data:
    return {"type": f"{end.kind}-end", "id": end.id}


def _input_chunk(call: ToolCall | PendingCall) -> Data:
    chunk = {
        "type": "tool-input-available",
        "toolCallId": call.tool_call_id,
        "toolName": call.tool_name,
        "input": call.args,
    }
    if isinstance(call, ToolCall) and call.provider_data:
        return {**chunk, "providerMetadata": call.provider_data}
    return chunk


def _output_chunk(result: ToolResult) -> Data:
    if result.outcome == "denied":
        return {"type": "tool-output-denied", "toolCallId": result.tool_call_id}
    if result.is_error:
        error = {"type": "tool-output-error", "toolCallId": result.tool_call_id, "errorText": result.text}
        return {**error, "providerMetadata": {OWN_METADATA: {"outcome": result.outcome}}} if result.outcome else error
    return {"type": "tool-output-available", "toolCallId": result.tool_call_id, "output": result.output}


def _ending(result: Result[Any]) -> Iterator[Data]:
    if result.object is not None:
        yield {"type": "data-object", "data": shapes.object_data(result)}
    if result.tripwire:
        reason = {"reason": result.tripwire.reason, "processorId": result.tripwire.processor_id}
        yield {"type": "data-tripwire", "data": reason}
    finish_reason = result.finish_reason if result.finish_reason in _KNOWN_FINISH_REASONS else "other"
    yield {"type": "finish", "finishReason": finish_reason, "messageMetadata": shapes.ending_data(result)}
